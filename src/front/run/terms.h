/*
 * What lets a reader work out the ratio of any group of launches. A term is a quantity that adds up
 * over launches, and a recipe makes a ratio from summed terms (read/recipe.h). The metrics behind
 * the terms are counted as further events, which need no counter that the ratio did not.
 */
#ifndef CH_TERMS_H
#define CH_TERMS_H

#include "base/vector.h"
#include "front/control.h"

struct ch_term {
    char *name;
    char operation; /* '*' or '/' between the two events, or 0 for the first alone */
    size_t events[2];
};

struct ch_terms {
    const struct ch_event *events[CH_MAX_SET_EVENTS]; /* the caller's, and then those added */
    size_t event_count;
    CH_VECTOR(struct ch_term) list;
};

/* Adds the terms that a ratio needs, and gives its recipe, which is to be freed. Gives NULL, and
 * adds nothing, if the event is not a function of sums or there is no room. */
char *ch_terms_add_ratio(struct ch_terms *terms, const struct ch_event *ratio);

/* Adds the most that the L2 could have moved, if the events are those of a roofline. */
void ch_terms_add_l2_peak(struct ch_terms *terms);

/* From an unscaled value for each of the events. */
double ch_term_value(const struct ch_term *term, const double *values);

void ch_terms_free(struct ch_terms *terms);

#endif
