/* Holds the recipes of ratios against CUPTI's own evaluation of the summed counters. */
#ifndef SUMMED_RATIOS_H
#define SUMMED_RATIOS_H

#include "base/hash.h"
#include "counters/totals.h"
#include "front/run/terms.h"
#include "read/recipe.h"
#include "unit/event_sets.h"

#include <math.h>

struct ratios {
    size_t count;
    char *recipes[CH_MAX_SET_EVENTS];
    struct ch_terms terms;
    struct ch_plan *plan;
};

static inline struct ratios *ratios_of(const char *chip, const char *const *names)
{
    struct ratios *ratios = calloc(1, sizeof *ratios);
    tap_require(ratios);
    for (; names[ratios->count]; ratios->count++)
        ratios->terms.events[ratios->terms.event_count++] = event_of(names[ratios->count]);
    for (size_t i = 0; i < ratios->count; i++)
        ratios->recipes[i] = ch_terms_add_ratio(&ratios->terms, ratios->terms.events[i]);
    ch_terms_add_l2_peak(&ratios->terms);
    must(ch_plan_create(chip, ratios->terms.events, ratios->terms.event_count, &ratios->plan));
    return ratios;
}

static inline void ratios_free(struct ratios *ratios)
{
    for (size_t i = 0; i < ratios->count; i++)
        free(ratios->recipes[i]);
    ch_terms_free(&ratios->terms);
    ch_plan_destroy(ratios->plan);
    free(ratios);
}

static inline double follow_recipe(const struct ch_terms *terms, const char *text,
                                   const double *sums)
{
    static struct ch_record_term records[CH_MAX_SET_EVENTS];
    double taken[CH_MAX_SET_EVENTS];
    struct ch_process process = {0};
    struct ch_recipe recipe;
    for (uint32_t i = 0; i < terms->list.count; i++) {
        records[i].index = i;
        must(ch_map_put(&process.terms, ch_hash_text(terms->list.items[i].name), &records[i]));
    }
    must(ch_recipe_parse(&process, text, &recipe));
    for (size_t i = 0; i < recipe.places.count; i++)
        taken[i] = sums[recipe.places.items[i]];
    double value = ch_recipe_evaluate(&recipe, taken);
    ch_recipe_free(&recipe);
    ch_map_free(&process.terms, NULL);
    return value;
}

/* Fills `got` from the recipes and `want` from CUPTI, for the first ranges of the image together.
 */
static inline void sum_both_ways(const struct ratios *ratios, const uint8_t *image, size_t size,
                                 size_t range_count, double *got, double *want)
{
    const struct ch_terms *terms = &ratios->terms;
    double metrics[2 * CH_MAX_SET_EVENTS], values[CH_MAX_SET_EVENTS], sums[CH_MAX_SET_EVENTS] = {0};
    struct ch_totals *totals = NULL;
    tap_require(terms->list.count <= CH_MAX_SET_EVENTS);
    must(ch_totals_create(ratios->plan, &totals));
    for (size_t range = 0; range < range_count; range++) {
        must(ch_totals_add(totals, image, size, &range, 1));
        must(ch_plan_evaluate(ratios->plan, image, size, range, metrics));
        for (size_t i = 0; i < terms->event_count; i++)
            values[i] = ch_plan_event_value(ratios->plan, terms->events[i], metrics);
        for (size_t i = 0; i < terms->list.count; i++)
            sums[i] += ch_term_value(&terms->list.items[i], values);
    }
    must(ch_totals_evaluate(totals, metrics));
    for (size_t i = 0; i < ratios->count; i++) {
        const struct ch_event *event = terms->events[i];
        got[i] = ratios->recipes[i] ? follow_recipe(terms, ratios->recipes[i], sums) : NAN;
        want[i] = event->scale * ch_plan_event_value(ratios->plan, event, metrics);
    }
    ch_totals_destroy(totals);
}

#endif
