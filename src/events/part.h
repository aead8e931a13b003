/* One part of a plan, and its counter data. */
#ifndef CH_EVENTS_PART_H
#define CH_EVENTS_PART_H

#include <stddef.h>
#include <stdint.h>

/* What CUPTI counts under one configuration. */
struct ch_plan_part {
    const char **metrics; /* a run of the plan's */
    size_t metric_count;
    uint8_t *config; /* CUPTI's configuration image */
    size_t config_size;
    unsigned passes;
};

/* Its metrics and one more, which may be NULL, with no configuration. The caller frees the list,
 * which is NULL if there was no memory for it. */
struct ch_plan_part ch_part_with(const struct ch_plan_part *part, const char *metric);

struct ch_image {
    const uint8_t *bytes;
    size_t size;
};

#endif
