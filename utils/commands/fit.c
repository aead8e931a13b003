#include "commands/fit.h"

#include "base/log.h"
#include "commands/options.h"
#include "events/builtin.h"
#include "events/listing.h"
#include "events/metric.h"
#include "events/name.h"
#include "front/control.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct fitting {
    const struct ch_catalogue *catalogue;
    struct ch_listing listing; /* made for the first pattern */
    ch_event_list fitted;
    bool keeps_going;
};

struct pattern {
    const struct ch_asked_event *asked;
    bool is_regex;
    regex_t regex;
    char stars[CH_MAX_EVENT_NAME + 1];
    const char *qualifiers; /* after a pattern with stars; each match gets them */
    size_t found;
};

static bool is_regex(const char *name)
{
    return !strncasecmp(name, CH_REGEX_PREFIX, strlen(CH_REGEX_PREFIX));
}

bool ch_name_is_pattern(const char *name)
{
    name = ch_name_without_prefix(name);
    return is_regex(name) || memchr(name, '*', strcspn(name, ":"));
}

static bool matches(const struct pattern *pattern, const char *name)
{
    return pattern->is_regex ? !regexec(&pattern->regex, name, 0, NULL, 0)
                             : !fnmatch(pattern->stars, name, FNM_CASEFOLD);
}

static ch_status add_match(struct fitting *fitting, struct pattern *pattern, const char *base,
                           const char *suffix)
{
    char name[CH_MAX_METRIC_NAME + CH_MAX_EVENT_NAME + 1];
    snprintf(name, sizeof name, "%s%s%s", base, suffix, pattern->qualifiers);
    pattern->found++;
    if (fitting->fitted.count == CH_MAX_SET_EVENTS)
        return ch_fail(
            CH_EINVAL,
            "\"%s\" matches too many events, as at most %d can be counted at once: narrow it",
            pattern->asked->name, CH_MAX_SET_EVENTS);
    return ch_event_list_add(&fitting->fitted, name, *pattern->asked);
}

/* A metric that matches by its base name is taken once, and not with each of its 44 suffixes. */
static ch_status offer_metric(struct fitting *fitting, struct pattern *pattern,
                              const struct ch_metric *metric)
{
    if (matches(pattern, metric->name))
        return add_match(fitting, pattern, metric->name, ch_metric_default_suffix(metric));
    const struct ch_suffixes *suffixes = &fitting->catalogue->suffixes[metric->type];
    for (size_t i = 0; i < suffixes->count; i++) {
        char name[CH_MAX_METRIC_NAME];
        snprintf(name, sizeof name, "%s%s", metric->name, suffixes->names[i]);
        if (matches(pattern, name))
            CH_TRY(add_match(fitting, pattern, metric->name, suffixes->names[i]));
    }
    return CH_OK;
}

/* Passes over the totals of an event set, and the sampler's copies of metrics. */
static ch_status offer(struct fitting *fitting, struct pattern *pattern, const char *name)
{
    const struct ch_builtin *builtin = ch_builtin_find(name);
    if (!builtin)
        return ch_metric_is_for_sampling(name)
                   ? CH_OK
                   : offer_metric(fitting, pattern, ch_catalogue_find(fitting->catalogue, name));
    bool is_of_a_launch =
        builtin->source == CH_SOURCE_COUNTERS || builtin->source == CH_SOURCE_LAUNCH;
    return is_of_a_launch && matches(pattern, name) ? add_match(fitting, pattern, name, "") : CH_OK;
}

static ch_status compile(struct pattern *pattern)
{
    const char *name = ch_name_without_prefix(pattern->asked->name);
    if (strlen(pattern->asked->name) > CH_MAX_EVENT_NAME)
        return ch_fail(CH_EINVAL, "the pattern \"%.40s...\" is too long: give at most %d bytes",
                       name, CH_MAX_EVENT_NAME);
    pattern->is_regex = is_regex(name);
    pattern->qualifiers = pattern->is_regex ? "" : name + strcspn(name, ":");
    if (pattern->is_regex)
        return ch_option_compile("the pattern", name + strlen(CH_REGEX_PREFIX), REG_ICASE,
                                 &pattern->regex);
    snprintf(pattern->stars, sizeof pattern->stars, "%.*s", (int)strcspn(name, ":"), name);
    return CH_OK;
}

static ch_status expand(struct fitting *fitting, const struct ch_asked_event *asked)
{
    if (!fitting->listing.names)
        CH_TRY(ch_listing_create(fitting->catalogue, CH_FOR_THE_COMMAND, &fitting->listing));
    struct pattern pattern = {.asked = asked};
    CH_TRY(compile(&pattern));
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < fitting->listing.count; i++)
        status = offer(fitting, &pattern, fitting->listing.names[i]);
    if (pattern.is_regex)
        regfree(&pattern.regex);
    if (status != CH_OK || pattern.found)
        return status;
    return ch_fail(CH_ENOEVENT, "\"%s\" matches no event of %s: `cudahook list` shows them",
                   asked->name, fitting->catalogue->chip);
}

static ch_status fit_pattern(struct fitting *fitting, const struct ch_asked_event *asked)
{
    ch_status status = expand(fitting, asked);
    if (status == CH_OK)
        return CH_OK;
    ch_asked_event_log_error(asked);
    if (status == CH_ENOEVENT && fitting->keeps_going)
        return CH_OK;
    return ch_fail(status, "nothing was counted or planned: correct the pattern");
}

static ch_status fit(struct fitting *fitting, const struct ch_asked_event *asked)
{
    const struct ch_event *event;
    if (ch_name_is_pattern(asked->name))
        return fit_pattern(fitting, asked);
    if (!asked->group || ch_event_lookup(asked->name, &event) != CH_ENOEVENT)
        return ch_event_list_add(&fitting->fitted, asked->name, *asked);
    ch_log("--group %s leaves out %s, which %s lacks", asked->group, asked->name,
           fitting->catalogue->chip);
    return CH_OK;
}

ch_status ch_event_list_fit(ch_event_list *list, const struct ch_catalogue *catalogue,
                            bool keeps_going)
{
    struct fitting fitting = {.catalogue = catalogue, .keeps_going = keeps_going};
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < list->count; i++)
        status = fit(&fitting, &list->items[i]);
    ch_listing_free(&fitting.listing);
    ch_event_list_free(status == CH_OK ? list : &fitting.fitted);
    if (status == CH_OK)
        *list = fitting.fitted;
    return status;
}
