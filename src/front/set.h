/* The inside of an event set: its plans, and what it has counted on each device. */
#ifndef CH_SET_H
#define CH_SET_H

#include "counters/totals.h"
#include "events/event.h"
#include "vendor/device.h"

struct ch_set_device {
    const struct ch_plan *plan; /* NULL if no counter event covers the device */
    struct ch_totals *totals;
    double *metrics;
    struct ch_meter *meter; /* only while a set runs that counts the whole device */
    bool is_metered;        /* so the metrics are not those of the totals */
    bool has_counts;
    bool is_in_batch; /* has launches in the open window or live pass */
    uint64_t books[CH_BOOKKEEPING_COUNT];
    uint64_t launches_read; /* those in the books at the last read */
};

struct ch_set {
    const struct ch_event **events;
    size_t count;
    double *values;
    int64_t *encoded;
    int device_count; /* 0 until it is planned */
    struct ch_set_device devices[CH_MAX_DEVICES];
    bool has_source[CH_SOURCE_TRACE + 1];
    bool is_running, takes_estimates;
    uint64_t thread, ticket; /* the latter is new at each start */
    struct ch_set_read {
        uint64_t thread, work, ns; /* the reader, how much it had queued, and the time */
    } last_read;
    char cause[768]; /* why the first launch since it was cleared is unmeasured */
    size_t pending;  /* launches whose values are still to come */
    bool is_stale;   /* `values` is behind the totals */
};

ch_status ch_set_replace_events(struct ch_set *set, const struct ch_event *const *events,
                                size_t count);
ch_status ch_set_plan(struct ch_set *set);
void ch_set_clear(struct ch_set *set);
void ch_set_free(struct ch_set *set);

/* Brings `encoded` up to date. */
ch_status ch_set_evaluate(struct ch_set *set);

/* What its launches are counted with. NULL for no set too. */
static inline const struct ch_plan *ch_set_plan_for(const struct ch_set *set, int device)
{
    return set && !set->devices[device].meter ? set->devices[device].plan : NULL;
}

static inline void ch_set_book(struct ch_set *set, int device, enum ch_bookkeeping what,
                               uint64_t amount)
{
    set->devices[device].books[what] += amount;
    set->is_stale = true;
}

#endif
