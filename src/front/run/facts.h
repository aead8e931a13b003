/* The values of the events that describe a launch or its device, such as launch__grid_size. */
#ifndef CH_RUN_FACTS_H
#define CH_RUN_FACTS_H

#include "events/event.h"
#include "format/records.h"

/* Unscaled, for an event of CH_SOURCE_LAUNCH. A NaN where it is not known. */
double ch_fact_value(const struct ch_event *event, const struct ch_record_launch *launch);

#endif
