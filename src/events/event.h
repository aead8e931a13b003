/* An event: a name with its qualifiers, resolved against the catalogue. Safe from any thread. */
#ifndef CH_EVENT_H
#define CH_EVENT_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

enum ch_event_source { CH_SOURCE_COUNTERS, CH_SOURCE_BOOKKEEPING, CH_SOURCE_TRACE };

enum ch_bookkeeping {
    CH_LAUNCHES_MEASURED,
    CH_LAUNCHES_UNMEASURED,
    CH_REPLAY_PASSES,
    CH_OVERHEAD_NS,
    CH_BOOKKEEPING_COUNT
};

enum { CH_ALL_DEVICES = -1 };

struct ch_formula;

struct ch_event {
    const char *name; /* as it was asked for, without "cudahook:::" */
    enum ch_event_source source;
    int field;  /* enum ch_bookkeeping, for that source */
    int device; /* an ordinal, or CH_ALL_DEVICES */
    double scale;
    bool as_double;
    bool is_ratio;                    /* can fall, and cannot be summed */
    const struct ch_formula *formula; /* over CUPTI metrics, for CH_SOURCE_COUNTERS */
};

/* The event lasts as long as the process, and one name always gives the same one. */
ch_status ch_event_lookup(const char *name, const struct ch_event **event);

/* Scales a value and gives it as PAPI carries it: rounded to nearest, or the bits of a double. */
int64_t ch_event_encode(const struct ch_event *event, double value);

#endif
