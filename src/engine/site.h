/* A site is one of the program's contexts, with whatever is being counted in it: a window, a live
 * pass, or neither. Its memory lasts until shutdown. */
#ifndef CH_SITE_H
#define CH_SITE_H

#include "counters/session.h"
#include "engine/claims.h"
#include "engine/state.h"
#include "replay/backup.h"

struct ch_entry {
    struct ch_op op;
    struct ch_claim claim;
};

/* How a window keeps its replay from being seen in pinned, managed and other visible memory. */
struct ch_guard {
    bool is_watched;     /* counters on the program's own run must show no traffic to it */
    bool is_solo;        /* the window has one call's work */
    bool must_close;     /* before that call returns, since the host may then change the input */
    bool watches_replay; /* host memory changed, and only that shows whether a kernel used it */
    bool had_pointer;    /* that work points to host memory */
    long faults;         /* of ch_pageable_faults(), at the start */
};

struct ch_window {
    bool is_open;
    struct ch_backup backup; /* may outlast the window, if the device is blocked */
    struct ch_reach reach;
    struct ch_guard guard;
    CH_VECTOR(struct ch_entry) entries;
    size_t committed; /* the entries after these belong to a call that has not returned */
    size_t launches, ranges, argument_bytes, unclaimed_run;
    bool is_full, may_print, is_rolled_back;
    uint64_t opened_at, own_ns;
};

struct ch_live {
    const struct ch_plan *plan; /* NULL if no pass is running */
    bool is_paused;
    bool is_untraced; /* the launch that is being made must not be serialised */
    uint64_t call_began_at;
    ch_range_list ranges;
};

struct ch_site {
    struct ch_context context;
    struct ch_session session;
    struct ch_window window;
    struct ch_live live;
    const struct ch_plan *watch_plan;
    bool always_watches; /* rolling visible memory back instead has failed once */
    bool has_had_counters;
    uint64_t retry_at; /* after the counters were refused */
    ch_status refusal;
    char refusal_text[512];
};

typedef CH_VECTOR(struct ch_site *) ch_site_list;
extern ch_site_list ch_sites; /* the living ones */

ch_status ch_site_find(CUcontext handle, struct ch_site **site);

/* Prepares the session, taking the counters from any other context of the device. */
ch_status ch_site_prepare_round(struct ch_site *site, const struct ch_plan *plan, bool per_kernel,
                                size_t ranges);
ch_status ch_site_start_pass(struct ch_site *site);

/* Fails if the counters were refused a moment ago, since asking costs as much as a pass. */
ch_status ch_site_check_refusal(const struct ch_site *site);

/* Waits for other threads' calls and for the device: this site's, or with NULL every site's. Fails
 * at once if there is anything that must not be waited for. */
ch_status ch_sites_drain(struct ch_site *site);

/* Before a call that is not on the allow-list: closes windows, and ends live ranges. */
void ch_site_interrupt(struct ch_site *site, const char *why);
void ch_sites_interrupt(const char *why);

/* Also ends live passes, so that every launch has its values. */
void ch_site_flush(struct ch_site *site, const char *why);
void ch_sites_flush(const char *why);

#endif
