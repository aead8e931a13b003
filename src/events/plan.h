/* How one chip counts a list of events: the metrics, and their schedule in passes. Needs no GPU. */
#ifndef CH_PLAN_H
#define CH_PLAN_H

#include "events/part.h"
#include "events/types.h"

#include <stddef.h>

enum { CH_MAX_PLAN_PARTS = 2 };

/* From the SMs alone, so copies do not count. Blackwell has a separate L2 for this traffic. */
#define CH_TRAFFIC_TO(place) "lts__t_sectors_srcunit_tex_aperture_" place ".sum"
#define CH_BLACKWELL_TRAFFIC_TO(place) "sys" CH_TRAFFIC_TO(place)

struct ch_plan {
    uint64_t id; /* never reused in a process */
    const char *chip;
    const char **metrics; /* each once, with its suffixes */
    size_t metric_count;
    /* One, unless there are metrics of links beside ordinary ones. Those then come second. */
    struct ch_plan_part parts[CH_MAX_PLAN_PARTS];
    size_t part_count;
    unsigned passes;          /* of all parts */
    size_t most_ranges;       /* of a round, which bounds the counter data */
    bool needs_kernel_ranges; /* some metric would also count the gaps between kernels */
    bool patches_kernels;     /* some metric is counted by code that CUPTI adds to the kernel */
    bool is_for_sampler;      /* some metric is one of the sampler's own */
    bool sees_transfers;      /* some metric would also count a copy or a fill */
    /* Metrics that show whether tensor cores have worked, if some of the plan's are 0 otherwise. */
    const char **probes;
    size_t probe_count;
    const char
        *host_probe; /* shows whether kernels used host memory; NULL if it cannot go beside */
    struct ch_plan_state *state;
};

/* Takes the events of CH_SOURCE_COUNTERS, of which there must be one, and ignores the others. */
ch_status ch_plan_create(const char *chip, const struct ch_event *const *events, size_t count,
                         struct ch_plan **plan);
void ch_plan_destroy(struct ch_plan *plan);
uint64_t ch_plan_new_id(void);

/* Fails if the chip lists the metric, but cannot count it. */
ch_status ch_plan_check_metric(const char *chip, const char *metric);

/* The counter data of a plan of one part is CUPTI's image. With more parts it starts with this
 * table of where their images lie in it. All of them have the same ranges. */
struct ch_image_table {
    size_t offsets[CH_MAX_PLAN_PARTS], sizes[CH_MAX_PLAN_PARTS];
};

/* CUPTI's image of one part, within a plan's counter data. */
struct ch_image ch_plan_part_image(const struct ch_plan *plan, size_t part, const uint8_t *image,
                                   size_t image_size);

/* As ch_plan_evaluate(), for the metrics of one part. They go to the same places. */
ch_status ch_plan_evaluate_part(const struct ch_plan *plan, size_t part, struct ch_image image,
                                size_t range, double *metric_values);

/* Fills `metric_values`, in the order of plan->metrics, from one range of counter data. */
ch_status ch_plan_evaluate(const struct ch_plan *plan, const uint8_t *image, size_t image_size,
                           size_t range, double *metric_values);

/* For counter data of a layout that skips the tensor cores: false only if they were idle. */
bool ch_plan_has_tensor_work(const struct ch_plan *plan, struct ch_image image, size_t range);

/* For counter data of a layout that probes for that: false only if no host memory was used. */
bool ch_plan_has_host_traffic(const struct ch_plan *plan, struct ch_image image, size_t range);

/* The unscaled value of one of the plan's events. */
double ch_plan_event_value(const struct ch_plan *plan, const struct ch_event *event,
                           const double *metric_values);

#endif
