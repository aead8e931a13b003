/* Finds operations, bytes and time among a run's events, under any of their usual names. */
#ifndef CH_ANALYSE_ROOFLINE_EVENTS_H
#define CH_ANALYSE_ROOFLINE_EVENTS_H

#include "analyse/roofline.h"
#include "read/rows.h"

/* After one for each precision. */
enum ch_quantity {
    CH_TENSOR_INSTRUCTIONS = CH_PRECISION_COUNT,
    CH_DRAM_BYTES,
    CH_L2_BYTES,
    CH_DURATION,
    CH_CYCLES,
    CH_CYCLES_PER_SECOND,
    CH_QUANTITY_COUNT
};

enum { CH_MOST_ADDENDS = 3 };

/* Of one process. */
struct ch_roofline_events {
    struct ch_addends {
        size_t count; /* 0 if it was not measured */
        size_t events[CH_MOST_ADDENDS];
        double factors[CH_MOST_ADDENDS];
    } quantities[CH_QUANTITY_COUNT];
    const struct ch_record_term *l2_peak;
};

/* Whether an event, as the user named it, is the wanted one or its sum. Any other qualifier, such
 * as :scale, makes it a different quantity. */
bool ch_event_is(const char *name, const char *wanted);
bool ch_roofline_reads_event(const char *name);

struct ch_roofline_events ch_roofline_find_events(const struct ch_run *run,
                                                  const struct ch_process *process);

/* What one launch adds. Its `launches` is 0 if it lacks operations, bytes or a time. */
struct ch_roofline_sum ch_roofline_of_row(const struct ch_roofline_events *events,
                                          const struct ch_kernel_row *row);

void ch_roofline_add(struct ch_roofline_sum *sum, const struct ch_roofline_sum *more);
void ch_roofline_scale(struct ch_roofline_sum *sum, double factor); /* all but `launches` */

#endif
