#include "events/part.h"

#include <stdlib.h>
#include <string.h>

struct ch_plan_part ch_part_with(const struct ch_plan_part *part, const char *metric)
{
    struct ch_plan_part with = {.metrics = calloc(part->metric_count + 1, sizeof *with.metrics)};
    for (size_t i = 0; with.metrics && i < part->metric_count; i++)
        if (!metric || strcmp(part->metrics[i], metric) != 0)
            with.metrics[with.metric_count++] = part->metrics[i];
    if (with.metrics && metric)
        with.metrics[with.metric_count++] = metric;
    return with;
}
