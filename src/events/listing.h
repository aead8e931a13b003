/* Every event of a chip once, with what is said about it, for whatever lists or explains events. */
#ifndef CH_LISTING_H
#define CH_LISTING_H

#include "events/catalogue.h"
#include "events/event.h"

/* cudahook's own events, then nvprof's names, then the base metrics: those that can be counted. */
struct ch_listing {
    const char **names;
    size_t count;
};

enum ch_audience { CH_FOR_EVENT_SETS, CH_FOR_THE_COMMAND /* adds the facts of a launch */ };

ch_status ch_listing_create(const struct ch_catalogue *catalogue, enum ch_audience audience,
                            struct ch_listing *listing);
void ch_listing_free(struct ch_listing *listing);

struct ch_description {
    char text[1000]; /* never empty */
    char unit[CH_MAX_UNIT];
    const char *stat;    /* the :stat that the name stands for, if it takes one */
    unsigned qualifiers; /* a bit for each enum ch_qualifier that could be added to the name */
};

ch_status ch_event_describe(const struct ch_event *event, struct ch_description *description);

#endif
