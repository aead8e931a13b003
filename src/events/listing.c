#include "events/listing.h"

#include "events/builtin.h"
#include "events/metric.h"
#include "events/name.h"
#include "events/plan.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_available(const struct ch_builtin *builtin, const struct ch_catalogue *catalogue)
{
    if (builtin->source != CH_SOURCE_COUNTERS)
        return ch_builtin_check(builtin) == CH_OK;
    struct ch_formula *formula = NULL;
    const char *text;
    ch_status status = ch_builtin_compile(builtin, catalogue, &formula, &text);
    ch_formula_destroy(formula);
    return status == CH_OK;
}

/* A sampler's throughput may join the counters of a link with others, which no pass can count. */
static bool is_countable(const struct ch_metric *metric, const struct ch_catalogue *catalogue)
{
    if (metric->type != CH_METRIC_THROUGHPUT || !ch_metric_is_of_a_link(metric->name))
        return true;
    char name[CH_MAX_METRIC_NAME];
    snprintf(name, sizeof name, "%s%s", metric->name, ch_metric_default_suffix(metric));
    return ch_plan_check_metric(catalogue->chip, name) == CH_OK;
}

ch_status ch_listing_create(const struct ch_catalogue *catalogue, enum ch_audience audience,
                            struct ch_listing *listing)
{
    *listing = (struct ch_listing){
        .names = calloc(ch_builtin_count + catalogue->metric_count, sizeof *listing->names)};
    if (!listing->names)
        return ch_fail_memory();
    for (size_t i = 0; i < ch_builtin_count; i++)
        if ((ch_builtins[i].source != CH_SOURCE_LAUNCH || audience == CH_FOR_THE_COMMAND) &&
            is_available(&ch_builtins[i], catalogue))
            listing->names[listing->count++] = ch_builtins[i].name;
    for (size_t i = 0; i < catalogue->metric_count; i++)
        if (is_countable(&catalogue->metrics[i], catalogue))
            listing->names[listing->count++] = catalogue->metrics[i].name;
    return CH_OK;
}

void ch_listing_free(struct ch_listing *listing)
{
    free(listing->names);
    *listing = (struct ch_listing){0};
}

__attribute__((format(printf, 2, 3))) static void say(struct ch_description *description,
                                                      const char *format, ...)
{
    size_t used = strlen(description->text);
    va_list args;
    va_start(args, format);
    vsnprintf(description->text + used, sizeof description->text - used, format, args);
    va_end(args);
}

/* Counters have 44 suffixes, which are four statistics with the same endings. */
static void say_suffixes(struct ch_description *description, const struct ch_catalogue *catalogue,
                         const struct ch_metric *metric)
{
    bool has_stats = metric->type != CH_METRIC_RATIO;
    const struct ch_suffixes *suffixes = &catalogue->suffixes[metric->type];
    say(description, " Suffixes (default %s):", ch_metric_default_suffix(metric));
    if (has_stats)
        say(description, " .sum .avg .min .max, each %swith",
            metric->type == CH_METRIC_COUNTER ? "alone or " : "");
    for (size_t i = 0; i < suffixes->count; i++) {
        if (!has_stats)
            say(description, " %s", suffixes->names[i]);
        else if (!strncmp(suffixes->names[i], ".sum.", strlen(".sum.")))
            say(description, " %s", suffixes->names[i] + strlen(".sum"));
    }
}

/* Names the counts that a tool which adds or subtracts values should use. */
static void say_counts(struct ch_description *description, const char *resolved,
                       const struct ch_metric *metric)
{
    const char *rate = strstr(metric->name, "_hit_rate");
    int unit = (int)strcspn(metric->name, "_");
    if (metric->type == CH_METRIC_COUNTER && strstr(resolved, "per_second"))
        say(description, "%s.sum and gpu__time_duration.sum", metric->name);
    else if (metric->type == CH_METRIC_COUNTER && strstr(resolved + strlen(metric->name), "_"))
        say(description, "%s.sum and the unit's cycles_%s", metric->name,
            strstr(resolved + strlen(metric->name), "elapsed") ? "elapsed" : "active");
    else if (metric->type == CH_METRIC_COUNTER)
        say(description, "%s.sum", metric->name);
    else if (rate && strstr(metric->name, "__t_sector"))
        say(description, "the %.*s__t_sectors counts with and without _lookup_hit", unit,
            metric->name);
    else
        say(description, "the .sum of the counters that it relates");
}

static void say_ratio(struct ch_description *description, const struct ch_formula *formula)
{
    say(description, " Not additive, so meaningless to PAPI_accum, TAU and Score-P: there use ");
    const struct ch_step *step = formula->steps;
    while (!step->metric)
        step++;
    if (ch_metric_is_additive(step->metric))
        say(description, "the counts in its formula");
    else
        say_counts(description, step->metric, ch_catalogue_find(formula->catalogue, step->metric));
    say(description, ".");
}

static ch_status describe_metric(const struct ch_event *event, struct ch_description *description)
{
    const struct ch_catalogue *catalogue = event->formula->catalogue;
    const char *resolved = event->formula->steps[0].metric;
    const struct ch_metric *metric = ch_catalogue_find(catalogue, resolved);
    const char *text;
    CH_TRY(ch_catalogue_describe(catalogue, resolved, &text, description->unit));
    say(description, "%s.", *text ? text : resolved);
    if (event->is_ratio)
        say_ratio(description, event->formula);
    description->qualifiers =
        1U << CH_QUALIFIER_DEVICE | 1U << CH_QUALIFIER_SCALE | 1U << CH_QUALIFIER_TYPE;
    if (strlen(event->name) == strlen(metric->name)) {
        const char *stats[] = {"sum", ch_metric_default_suffix(metric) + 1, "avg"};
        say_suffixes(description, catalogue, metric);
        description->stat = stats[metric->type];
        description->qualifiers |= 1U << CH_QUALIFIER_STAT;
    }
    return CH_OK;
}

static ch_status describe_builtin(const struct ch_event *event, const struct ch_builtin *builtin,
                                  struct ch_description *description)
{
    snprintf(description->unit, sizeof description->unit, "%s", builtin->unit);
    description->qualifiers = ch_builtin_qualifiers(builtin);
    if (!event->formula) {
        say(description, "%s.", builtin->note);
        return CH_OK;
    }
    struct ch_formula *formula;
    const char *text;
    CH_TRY(ch_builtin_compile(builtin, event->formula->catalogue, &formula, &text));
    ch_formula_destroy(formula);
    if (builtin->is_nvprofs)
        say(description, "nvprof's %s%s", builtin->name, *builtin->note ? ", " : "");
    say(description, "%s: %s.", builtin->note, text);
    if (event->is_ratio)
        say_ratio(description, event->formula);
    return CH_OK;
}

ch_status ch_event_describe(const struct ch_event *event, struct ch_description *description)
{
    *description = (struct ch_description){0};
    const struct ch_builtin *builtin = ch_builtin_find(event->name);
    CH_TRY(builtin ? describe_builtin(event, builtin, description)
                   : describe_metric(event, description));
    if (strchr(event->name, ':'))
        description->qualifiers = 0;
    if (event->scale != 1) {
        size_t used = strlen(description->unit);
        snprintf(description->unit + used, sizeof description->unit - used, "%sx %g",
                 used ? " " : "", event->scale);
    }
    return CH_OK;
}
