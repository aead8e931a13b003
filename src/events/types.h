/* An event: a name with its qualifiers, resolved against the catalogue. */
#ifndef CH_EVENTS_TYPES_H
#define CH_EVENTS_TYPES_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

enum ch_event_source {
    CH_SOURCE_COUNTERS,
    CH_SOURCE_BOOKKEEPING,
    CH_SOURCE_LAUNCH, /* a fact of one launch, so never part of an event set */
    CH_SOURCE_TRACE
};

enum ch_bookkeeping {
    CH_LAUNCHES_MEASURED,
    CH_LAUNCHES_UNMEASURED,
    CH_LAUNCHES_ESTIMATED,
    CH_REPLAY_PASSES,
    CH_OVERHEAD_NS,
    CH_BOOKKEEPING_COUNT
};

enum ch_trace_field {
    CH_TRACE_KERNEL_COUNT,
    CH_TRACE_KERNEL_NS,
    CH_TRACE_MEMCPY_COUNT,
    CH_TRACE_MEMCPY_BYTES,
    CH_TRACE_MEMCPY_NS,
    CH_TRACE_MEMSET_BYTES
};

/* The values of the :kind qualifier. */
enum ch_event_kind {
    CH_KIND_ANY,
    CH_KIND_HTOD,
    CH_KIND_DTOH,
    CH_KIND_DTOD,
    CH_KIND_HTOH,
    CH_KIND_PEER,
    CH_KIND_COUNT
};

enum { CH_ALL_DEVICES = -1, CH_MAX_EVENT_NAME = 255, CH_MAX_SET_EVENTS = 512 };

/* What encoding gives for a value that is not a number. As a double it is a NaN. */
#define CH_NO_VALUE INT64_C(-1)

struct ch_formula;

struct ch_event {
    const char *name; /* as it was asked for, without a prefix */
    enum ch_event_source source;
    int field;               /* enum ch_bookkeeping, ch_fact or ch_trace_field, by source */
    enum ch_event_kind kind; /* which copies a trace.memcpy event covers */
    int device;              /* an ordinal, or CH_ALL_DEVICES */
    double scale;
    bool as_double;
    bool is_ratio;                    /* can fall, and cannot be summed */
    const struct ch_formula *formula; /* over CUPTI metrics, for CH_SOURCE_COUNTERS */
};

#endif
