/* Turns a launch that is offered into its record. */
#ifndef CH_DESCRIBE_H
#define CH_DESCRIBE_H

#include "format/records.h"
#include "front/observer.h"

struct ch_kernel_shape ch_describe_shape(const struct ch_offer *offer);
struct ch_record_launch ch_describe_launch(const struct ch_offer *offer,
                                           const struct ch_kernel_shape *shape);

#endif
