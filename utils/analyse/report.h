/* A run, summed over all its processes. The text, the JSON and the page all show this. */
#ifndef CH_ANALYSE_REPORT_H
#define CH_ANALYSE_REPORT_H

#include "analyse/instructions.h"
#include "analyse/keyed.h"
#include "analyse/roofline.h"
#include "analyse/tally.h"

#include <math.h>

/* Each struct begins with its key. */

/* All devices of one name. */
struct ch_report_device {
    const char *name;
    const struct ch_record_device *record; /* NULL if none was recorded */
    double l2_peak_bytes, l2_peak_ns;      /* over the launches for which the peak was measured */
};

struct ch_report_kernel {
    const char *name;
    size_t number;       /* from 1, by time */
    bool is_whole_graph; /* no kernel: it holds the values of graphs whose kernels are listed too */
    struct ch_tally tally;
};

/* The launches of a kernel with one geometry and one set of resources, on one kind of device. */
struct ch_report_class {
    struct ch_class_key {
        const struct ch_report_kernel *kernel;
        const struct ch_report_device *device;
        uint32_t grid[3], block[3], cluster[3];
        uint32_t registers, shared_bytes;
        /* A change of the cache's configuration can change it from launch to launch. */
        uint32_t blocks_per_sm;
    } key;
    uint64_t launches, total_ns;
    struct ch_stored_occupancy occupancy;
    struct ch_stat achieved;
    uint64_t too_small, large_enough; /* launches with each verdict on their grid */
};

struct ch_report_roofline {
    struct ch_roofline_key {
        const struct ch_report_kernel *kernel;
        struct ch_report_device *device;
    } key;
    struct ch_roofline_sum sum;
};

/* All NVTX ranges of one name, with all that was launched while one was open. */
struct ch_report_range {
    struct ch_range_key {
        const char *domain, *name;
    } key;
    struct ch_durations host;
    struct ch_durations net_host; /* without our own work */
    uint64_t unfinished;
    struct ch_tally tally;
    uint64_t copies, copied_bytes;
};

enum { CH_SIZE_BUCKETS = 64 };

struct ch_report_transfer {
    struct ch_transfer_key {
        const char *direction; /* or "fill" */
        const char *memory;    /* of the host's side, or "" */
    } key;
    struct ch_volume {
        uint64_t count, bytes, ns;
    } total, by_size[CH_SIZE_BUCKETS]; /* by the highest bit of the size */
};

/* A CUDA call, or a kind of work of our own. */
struct ch_report_activity {
    const char *name;
    struct ch_durations time;
};

struct ch_report_problem {
    struct ch_problem_key {
        const char *kind, *subject, *message;
    } key;
    uint64_t count;
};

struct ch_report {
    struct ch_run *run;
    struct ch_tally total;
    uint64_t unmeasured;      /* selected, and with no values */
    uint64_t unselected;      /* in a run with events */
    uint64_t parents;         /* launches of kernels that can launch others */
    uint64_t in_whole_graphs; /* measured, but only together with the rest of their graph */
    bool has_tensor_flops;    /* some process measured them */
    uint64_t overhead_ns;     /* summed over processes; work that overlaps in one counts once */
    /* The longest first. */
    struct ch_keyed kernels, classes, rooflines, ranges, transfers, calls, overheads;
    struct ch_keyed devices;
    struct ch_keyed causes, drops, errors; /* of struct ch_report_problem, the commonest first */
    struct ch_sass_analysis instructions;
    struct ch_sass_gaps instruction_gaps;
    char *instructions_error; /* why none could be read, or NULL */
    struct ch_texts texts;
};

/* The report is to be freed after a failure too. It has no instructions until they are added. */
ch_status ch_report_build(const char *folder, bool omits_ranges, struct ch_report *report);
void ch_report_free(struct ch_report *report);

/* Reads the instruction traces. Each that cannot be read becomes one of the errors. */
ch_status ch_report_add_instructions(struct ch_report *report, const char *folder);

/* NULL stands for a fill. */
struct ch_transfer_key ch_transfer_key_of(const struct ch_record_copy *copy);

/* Bytes a second while copying, or NaN. */
static inline double ch_volume_bandwidth(const struct ch_volume *volume)
{
    return volume->ns ? 1e9 * (double)volume->bytes / (double)volume->ns : NAN;
}

static inline bool ch_report_is_ratio(const struct ch_report *report, size_t event)
{
    return report->run->events.items[event].flags & CH_EVENT_RATIO;
}

#endif
