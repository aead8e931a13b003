/* What the replay method keeps for a site. */
#ifndef CH_REPLAY_STATE_H
#define CH_REPLAY_STATE_H

#include "backup/backup.h"
#include "engine/request.h"
#include "memory/snapshot.h"
#include "methods/replay/host_copies.h"
#include "methods/replay/scratch.h"

struct ch_entry {
    struct ch_op op;
    struct ch_claim claim;
    bool is_in_graph;
    double *held; /* its metrics, while those of tensor cores are still to be counted */
};

/* How a window keeps its replay from being seen in pinned, managed and other visible memory. */
struct ch_guard {
    bool is_watched;  /* counters on the program's own run must show no traffic to it */
    bool is_solo;     /* the window has one call's work */
    bool must_close;  /* before that call returns, since the host may then change the input */
    bool had_pointer; /* that work points to host memory */
    const struct ch_plan *watched_beside; /* the plan whose session the watch shares, or NULL */
    long faults;                          /* of ch_pageable_faults(), at the start */
};

struct ch_escort {
    struct ch_snapshot pinned; /* as the window found it */
    bool is_under_way;         /* for a kernel that may wait */
    size_t end;                /* of the entries up to the last kernel, or 0 */
};

struct ch_window {
    bool is_open;
    struct ch_backup backup; /* may outlast the window, if the device is blocked */
    struct ch_reach reach;
    struct ch_guard guard;
    struct ch_escort escort;
    struct ch_host_copies host_copies;
    ch_scratch_list scratch;
    CH_VECTOR(struct ch_entry) entries;
    size_t committed; /* the entries after these belong to a call that has not returned */
    size_t launches, ranges, recorded_bytes, unclaimed_run;
    size_t synchronised_at;             /* after so many of those launches */
    const struct ch_plan *filled_round; /* if the last launch has filled a round of this plan */
    unsigned extra_rounds;
    unsigned allocations, saved_allocations; /* that the program has made since it opened */
    const struct ch_plan *single_plan;       /* of the launches that have ranges to themselves */
    const char *obstacle; /* to its replay, which showed only after a call had returned */
    bool is_full, may_print, has_tensor_work, is_rolled_back, defers_signals;
    uint64_t opened_at, own_ns;
};

struct ch_replay {
    struct ch_site *site;
    struct ch_window window;
    const struct ch_plan *watch_plan;
    uint64_t regret_us; /* what keeping the session has lost against a better one */
    uint64_t last_own_ns;
    unsigned short_windows;             /* in a row, that a watch would have kept open */
    unsigned wasted_watches, solos_due; /* see weigh_watch() */
    bool probes_host;    /* for good, since other layouts would need another session */
    bool had_threads;    /* when the last window opened; one look can find a busy thread asleep */
    bool always_watches; /* rolling visible memory back instead has failed, or does not pay */
};

#endif
