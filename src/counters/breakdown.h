/* A throughput metric is the greatest of several shares of a peak. Needs no GPU. */
#ifndef CH_BREAKDOWN_H
#define CH_BREAKDOWN_H

#include "base/vector.h"
#include "events/catalogue.h"

/* Each once. A throughput among them stands for counters that NVIDIA does not name. */
typedef CH_VECTOR(const struct ch_metric *) ch_metric_list;

/* Free the list after a failure too. */
ch_status ch_throughput_breakdown(const struct ch_catalogue *catalogue,
                                  const struct ch_metric *throughput, ch_metric_list *parts);

#endif
