/* The events of PAPI_CUDAHOOK_EVENTS, each of which is a column of the run's kernels. */
#ifndef CH_COLUMNS_H
#define CH_COLUMNS_H

#include "base/map.h"
#include "format/records.h"
#include "front/control.h"

/* Looks a name up, and fails unless it has a value for each launch. */
ch_status ch_column_lookup(const char *name, const struct ch_event **event);

struct ch_columns {
    size_t count;
    /* Those that can be counted, and the column of each. The others stay empty. */
    const struct ch_event *events[CH_MAX_SET_EVENTS];
    size_t places[CH_MAX_SET_EVENTS];
    size_t event_count;
    /* For each column, its event if that is a fact of the launch, which needs no counter. */
    const struct ch_event *facts[CH_MAX_SET_EVENTS];
    bool has_facts;
    struct ch_map launches; /* by ticket, those that wait for their counters */
};

/* Writes the events to the store, and an error for each that cannot be counted. */
void ch_columns_load(struct ch_columns *columns);

/* Keeps what the facts of a launch need until its counters arrive, or it is forgotten. These three
 * are for the observer's functions, which have the gate. */
void ch_columns_expect(struct ch_columns *columns, uint64_t ticket,
                       const struct ch_record_launch *launch);
void ch_columns_forget(struct ch_columns *columns, uint64_t ticket);

/* Scales one value for each of `events`, and fills in a value for each column. */
void ch_columns_fill(struct ch_columns *columns, uint64_t ticket, const double *values,
                     double *row);

/* Fills in the facts of the launch, which may be NULL, and leaves the other columns empty. */
void ch_columns_fill_facts(const struct ch_columns *columns, const struct ch_record_launch *launch,
                           double *row);

#endif
