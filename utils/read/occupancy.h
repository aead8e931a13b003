#ifndef CH_READ_OCCUPANCY_H
#define CH_READ_OCCUPANCY_H

#include "vendor/occupancy.h"

/* That of a kernel that was only traced. The device may be NULL. */
struct ch_stored_occupancy ch_occupancy_of_kernel(const struct ch_record_device *device,
                                                  const struct ch_record_kernel *kernel);

#endif
