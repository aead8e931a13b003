/* How one chip counts a list of events: the metrics, and their schedule in passes. Needs no GPU. */
#ifndef CH_PLAN_H
#define CH_PLAN_H

#include "events/event.h"

#include <stddef.h>

struct ch_plan {
    uint64_t id; /* never reused in a process */
    const char *chip;
    const char **metrics; /* each once, with its suffixes */
    size_t metric_count;
    uint8_t *config; /* CUPTI's configuration image */
    size_t config_size;
    unsigned passes;
    bool needs_kernel_ranges; /* some metric would also count the gaps between kernels */
    bool patches_kernels;     /* some metric is counted by code that CUPTI adds to the kernel */
    struct ch_plan_state *state;
};

/* Takes the events of CH_SOURCE_COUNTERS, of which there must be one, and ignores the others. */
ch_status ch_plan_create(const char *chip, const struct ch_event *const *events, size_t count,
                         struct ch_plan **plan);
void ch_plan_destroy(struct ch_plan *plan);

/* For each event, the passes that it adds to those of the events before it. Slow: it makes a plan
 * for each. */
ch_status ch_plan_added_passes(const char *chip, const struct ch_event *const *events, size_t count,
                               int *added);

/* Fills `metric_values`, in the order of plan->metrics, from one range of counter data. */
ch_status ch_plan_evaluate(const struct ch_plan *plan, const uint8_t *image, size_t image_size,
                           size_t range, double *metric_values);

/* The unscaled value of one of the plan's events. */
double ch_plan_event_value(const struct ch_plan *plan, const struct ch_event *event,
                           const double *metric_values);

#endif
