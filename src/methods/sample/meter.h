/*
 * Totals of a whole device from its samples, whatever ran on it and whoever queued that. No launch
 * is touched, and none is waited for that may not end. All of it needs the gate.
 */
#ifndef CH_METER_H
#define CH_METER_H

#include "engine/site.h"

struct ch_meter;

/* Counts from the first ch_meter_run(). The plan must outlive it. Several meters of a device must
 * have the same plan. */
ch_status ch_meter_open(int device, const struct ch_plan *plan, struct ch_meter **meter);
void ch_meter_close(struct ch_meter *meter);

/* Before the site's device gets work. After a failure, there are no values until a reset. */
ch_status ch_meter_run(struct ch_meter *meter, struct ch_site *site);

/* Gives the plan's metrics for all the work since the reset, or NaNs if samples were lost. Returns
 * false if the device has not been sampled in that time. */
bool ch_meter_read(struct ch_meter *meter, double *metrics);

/* Begins anew, from now or from the last read. */
void ch_meter_reset(struct ch_meter *meter, bool from_last_read);

#endif
