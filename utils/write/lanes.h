/*
 * Trace viewers and OTF2 want the slices of one row in order, and either apart or nested. Real ones
 * also overlap: a graph's branches share a stream, and NVTX ranges may cross. So a track has as
 * many lanes as it takes.
 */
#ifndef CH_WRITE_LANES_H
#define CH_WRITE_LANES_H

#include "base/map.h"
#include "base/vector.h"

#include <stdbool.h>

/* In the order that they are shown. */
enum ch_track_kind {
    CH_TRACK_STREAM,
    CH_TRACK_THREAD,
    CH_TRACK_THREAD_RANGES,
    CH_TRACK_DOMAIN_RANGES,
    CH_TRACK_CONTROL,
    CH_TRACK_OVERHEAD,
    CH_TRACK_MEMORY,
    CH_TRACK_PAGING,
    CH_TRACK_GAUGE,
};

struct ch_track_key {
    enum ch_track_kind kind;
    int32_t device;
    uint32_t id;        /* the stream, the thread, the kind of memory or the gauge */
    const char *domain; /* by its text, since one text can have several ids */
};

struct ch_lane {
    struct ch_track *track;
    size_t number;    /* within the track */
    uint64_t id;      /* among all lanes, or 0 until its user gives it one */
    uint64_t last_ns; /* the latest start */
    CH_VECTOR(uint64_t) open_ends;
    bool has_levels;       /* of a gauge */
    uint64_t level_end_ns; /* of the last of those, until that is written */
};

struct ch_track {
    struct ch_track_key key;
    CH_VECTOR(struct ch_lane *) lanes;
    size_t hand;
    uint64_t bytes_in_use; /* of a memory track */
};

/* A zeroed one is empty. */
struct ch_tracks {
    struct ch_map by_key;
};

/* Finds room for a slice. Slices of ranges and overhead may nest, and the others may not. */
ch_status ch_tracks_place(struct ch_tracks *tracks, const struct ch_track_key *key,
                          uint64_t start_ns, uint64_t end_ns, struct ch_lane **lane);

void ch_tracks_free(struct ch_tracks *tracks);

#endif
