/* What the name of a CUPTI metric tells about it. */
#ifndef CH_METRIC_H
#define CH_METRIC_H

#include "events/catalogue.h"

/* Turns a name in any letter case, with or without suffixes, and a :stat qualifier (or "") into
 * the whole name as CUPTI spells it. */
ch_status ch_metric_resolve(const struct ch_catalogue *catalogue, const char *name,
                            const char *stat, char resolved[CH_MAX_METRIC_NAME]);

/* Such as ".sum": what the base name alone stands for. */
const char *ch_metric_default_suffix(const struct ch_metric *metric);

/* Whether the values of a resolved metric over two ranges add up to its value over both. */
bool ch_metric_is_additive(const char *resolved);

/* Whether one range around many kernels could give another value than a range for each. */
bool ch_metric_counts_gaps(const char *resolved);

/* Whether it is in a named group such as TriageCompute, which repeats metrics for the sampler. */
bool ch_metric_is_for_sampling(const char *metric);

/* Whether it is counted outside the GPU's core, as the traffic of PCIe and NVLink is. CUPTI cannot
 * put such a metric and an ordinary one into one configuration. */
bool ch_metric_is_of_a_link(const char *metric);

bool ch_metric_counts_tensor_operations(const char *resolved);

/* Whether it is 0 unless tensor cores work. FP64 is left out, as some chips run its matrix
 * instructions in another pipe. */
bool ch_metric_needs_tensor_work(const char *resolved);

/* Whether CUPTI counts it by adding code to the kernel. */
bool ch_metric_patches_kernels(const char *metric);

#endif
