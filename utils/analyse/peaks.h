/* The kinds of arithmetic, and a device's nominal rates. */
#ifndef CH_ANALYSE_PEAKS_H
#define CH_ANALYSE_PEAKS_H

#include "format/records.h"

enum ch_precision {
    CH_FP16,
    CH_FP32,
    CH_FP64,
    CH_TENSOR_FP64,
    CH_TENSOR_TF32,
    CH_TENSOR_BF16,
    CH_TENSOR_FP16,
    CH_TENSOR_FP8,
    CH_TENSOR_INT8,
    CH_TENSOR_OTHER, /* floating-point, of a type that was not measured by itself */
    CH_PRECISION_COUNT
};

const char *ch_precision_word(enum ch_precision precision); /* "fp32", "tensor_bf16" */

/* Operations and bytes a second, or a NaN. Tensor peaks are dense. `device` may be NULL. */
double ch_device_peak(const struct ch_record_device *device, enum ch_precision precision);
double ch_device_dram_peak(const struct ch_record_device *device);

#endif
