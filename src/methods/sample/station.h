/*
 * One device's sampler, with its thread and what that feeds: the ledger and the tracks, or totals.
 * The gate guards it, except where it says otherwise. The set-up is kept until another user needs
 * the hardware, since it takes a fifth of a second.
 */
#ifndef CH_STATION_H
#define CH_STATION_H

#include "engine/site.h"
#include "methods/sample/gauges.h"
#include "methods/sample/ledger.h"
#include "methods/sample/reader.h"

struct ch_station {
    uint64_t plan_id;
    enum ch_sampling_use use;
    struct ch_sampling *sampling; /* for that plan and use */
    double *sums, *values;        /* room for one launch's */
    unsigned meters;              /* while there are any, the plan cannot change */
    ch_status refusal;            /* of that plan, or of the hardware */
    char refusal_text[512];
    uint64_t retry_at;

    struct ch_sampler sampler;
    bool is_set_up; /* for that plan, and has not failed */
    bool has_tried_links, links_are_off;
    struct ch_reader *reader;
    unsigned doublings; /* of the interval, since the reader could not keep up */
    unsigned losses;    /* failures, each of which lost samples */

    struct ch_ledger ledger; /* these need the lock */
    struct ch_gauges gauges;
    double *totals;
    unsigned holes; /* between samples, which the reader has gone on after */
};

struct ch_station *ch_station_of(int device);

/* After the gate, and before the locks of the run's file. Safe from any thread. */
void ch_station_lock(void);
void ch_station_unlock(void);

/* Fails if the plan cannot be sampled, or the hardware is known to refuse. Another plan's launches
 * must have been settled. */
ch_status ch_station_plan(int device, const struct ch_plan *plan, enum ch_sampling_use use);

/* Has the sampler run for the plan, and sets it up if need be. That waits for the site's work. */
ch_status ch_station_run(struct ch_site *site);

/* Whether the interval should be doubled before samples are lost, and doing so. The launches must
 * have been settled in between. */
bool ch_station_is_behind(int device);
void ch_station_slow_down(int device);

/* Whether the program has chosen a stretch to be counted, which is then taken to be short. */
bool ch_station_is_in_region(void);

/* Waits for the device's work, unless some of it must not be waited for. Says whether it has ended.
 */
bool ch_station_drain(int device);

/* Waits until the samples up to that time have been fed in. A failure counts among the losses. */
void ch_station_catch_up(int device, uint64_t time_ns);

/* Writes what the tracks have so far. With `begins_anew`, their next points are short again. */
void ch_station_end_point(int device, bool begins_anew);

/* Stops sampling, and frees the hardware if the device is idle. */
void ch_station_close(int device);

/* Frees the plan if nothing needs it. */
void ch_station_tidy(int device);

#endif
