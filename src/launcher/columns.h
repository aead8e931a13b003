/* The events of PAPI_CUDAHOOK_EVENTS, each of which is a column of the run's kernels. */
#ifndef CH_COLUMNS_H
#define CH_COLUMNS_H

#include "engine/engine.h"

/* Looks a name up, and fails unless it has a value for each launch. */
ch_status ch_column_lookup(const char *name, const struct ch_event **event);

struct ch_columns {
    size_t count;
    /* Those that can be counted, and the column of each. The others stay empty. */
    const struct ch_event *events[CH_MAX_SET_EVENTS];
    size_t places[CH_MAX_SET_EVENTS];
    size_t event_count;
};

/* Writes the events to the store, and an error for each that cannot be counted. */
void ch_columns_load(struct ch_columns *columns);

/* Scales one value for each of `events`, and fills in a value for each column. */
void ch_columns_fill(const struct ch_columns *columns, const double *values, double *row);

#endif
