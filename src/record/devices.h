/* The limits and peak rates of the visible GPUs. */
#ifndef CH_DEVICES_H
#define CH_DEVICES_H

#include "format/records.h"

/* Asks the driver, which must have started, and writes each to the store. */
void ch_devices_record(void);

/* The same for a new file, which lacks those that are known. */
void ch_devices_record_again(void);

/* NULL for one that was not recorded. */
const struct ch_record_device *ch_devices_find(int ordinal);

/* A CUdevice_attribute of a recorded device, or a NaN if the driver does not know it. */
double ch_devices_attribute(int ordinal, int which);

#endif
