/* What a CUPTI metric divides by. CUPTI does not tell, but its names are regular. */
#ifndef CH_DENOMINATOR_H
#define CH_DENOMINATOR_H

#include "events/catalogue.h"

/* For a whole name that is a quotient of two sums, gives an additive metric that is proportional to
 * the second, and needs no further counter. Returns false for any other, and for a throughput. */
bool ch_metric_denominator(const struct ch_catalogue *catalogue, const char *metric,
                           char denominator[CH_MAX_METRIC_NAME]);

#endif
