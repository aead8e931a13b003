/* Event sets under PAPI_CUDAHOOK_METHOD=sample, which count whole devices and claim no launch. Each
 * function does nothing for any other set, and needs the gate. */
#ifndef CH_METERING_H
#define CH_METERING_H

#include "front/set.h"
#include "vendor/driver.h"

/* For a set that is planned and about to run beside those others. */
ch_status ch_metering_start(struct ch_set *set, struct ch_set *const *running, size_t count);
void ch_metering_stop(struct ch_set *set);

/* Before any launch on the device. */
void ch_metering_expect(struct ch_set *set, CUcontext context, int device);

/* Brings the metrics of the set's devices up to date. */
void ch_metering_read(struct ch_set *set);
void ch_metering_reset(struct ch_set *set, bool from_last_read);

#endif
