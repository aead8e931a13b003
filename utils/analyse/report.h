/* A run, summed over all its processes. The text, the JSON and the page all show this. */
#ifndef CH_ANALYSE_REPORT_H
#define CH_ANALYSE_REPORT_H

#include "analyse/instructions.h"
#include "analyse/keyed.h"
#include "analyse/roofline.h"
#include "analyse/source.h"
#include "analyse/tally.h"
#include "analyse/wall.h"

#include <math.h>
#include <regex.h>

/* From this percentage of its peak on, a unit holds a kernel back. */
enum { CH_NEAR_ROOF = 70 };

struct ch_report_options {
    bool omits_ranges;
    bool joins_ranges;     /* those whose names differ only in running numbers */
    uint64_t module_depth; /* how many parts of a module's dotted name count; 0 is all */
    /* Each may be NULL, and must outlast the report. */
    const char *kernel, *range;
    const regex_t *kernel_regex;
};

struct ch_volume {
    uint64_t count, bytes, ns;
};

/* What a rule about the run counts to find the line that is most to blame. */
enum ch_blame {
    CH_BLAME_NOTHING,
    CH_BLAME_LAUNCHES,
    CH_BLAME_SMALL_COPIES,
    CH_BLAME_PAGEABLE_BYTES,
    CH_BLAME_ALLOCATIONS, /* and frees */
    CH_BLAME_COUNT
};

/* Each struct begins with its key. */

/* All devices of one name. */
struct ch_report_device {
    const char *name;
    const struct ch_record_device *record; /* NULL if none was recorded */
    double l2_peak_bytes, l2_peak_ns;      /* over the launches for which the peak was measured */
};

/* The launches of a function's kernels, of an operator or of a module; or the launches and copies
 * of a line of the program. */
struct ch_report_group {
    const char *name;
    struct ch_tally tally;
    uint64_t kernels;
    const struct ch_report_kernel *longest_kernel; /* or NULL */
    struct ch_volume copies;
    uint64_t blame[CH_BLAME_COUNT];
};

struct ch_report_kernel {
    const char *name;
    char *short_name; /* no other kernel's */
    struct ch_report_group *function;
    size_t number;       /* from 1, by time */
    bool is_whole_graph; /* no kernel: it holds the values of graphs whose kernels are listed too */
    struct ch_tally tally;
    struct ch_roofline_sum rates; /* with whatever its launches have; estimated if its tally is */
    const struct ch_report_device *device;
    bool has_several_devices;
    /* These may be NULL. */
    const struct ch_report_class *longest_class;
    const struct ch_report_site *longest_site;
    double variance; /* of its total time, from that within each class; or NaN */
};

/* The launches of one kernel from one line, or with no kernel, that line's copies and fills. */
struct ch_report_site {
    struct ch_site_key {
        struct ch_report_group *line;
        struct ch_report_kernel *kernel;
    } key;
    struct ch_durations time;
};

/* The launches of a kernel with one geometry and one set of resources, on one kind of device. */
struct ch_report_class {
    struct ch_class_key {
        struct ch_report_kernel *kernel;
        struct ch_report_device *device;
        uint32_t grid[3], block[3], cluster[3];
        uint32_t registers, shared_bytes;
        /* A change of the cache's configuration can change it from launch to launch. */
        uint32_t blocks_per_sm;
    } key;
    struct ch_tally tally;
    struct ch_roofline_sum rates;
    bool was_selected, is_at_a_roof;
    bool has_model;          /* a launch that stands for the rest */
    double rotated_coverage; /* of its last rotated launch, which has that of them all */
    struct ch_stored_occupancy occupancy;
    struct ch_stat achieved;
    uint64_t too_small, large_enough; /* launches with each verdict on their grid */
};

/* The launches of one class, in one tally, whose values were not counted. */
struct ch_lack {
    struct ch_lack_key {
        struct ch_tally *tally;
        const struct ch_report_class *class;
    } key;
    uint64_t uncounted;
    uint64_t rotated;
    double early_coverage; /* the sum of what those had at their time */
};

struct ch_report_roofline {
    struct ch_roofline_key {
        struct ch_report_kernel *kernel;
        struct ch_report_device *device;
    } key;
    struct ch_roofline_sum sum;
    bool is_estimate;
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
    uint64_t innermost_ns; /* of the kernels that are in no range inside it */
    uint64_t copies, copied_bytes;
    double variance; /* as a kernel's, but known only with `joins_ranges` */
};

/* The launches of one class, or kernel if they have none, in one range. */
struct ch_range_part {
    struct ch_range_part_key {
        struct ch_report_range *range;
        const void *class;
    } key;
    struct ch_durations time;
};

enum { CH_SIZE_BUCKETS = 64 };

struct ch_report_transfer {
    struct ch_transfer_key {
        const char *direction; /* or "fill" */
        const char *memory;    /* of the host's side, or "" */
    } key;
    struct ch_volume total, by_size[CH_SIZE_BUCKETS]; /* by the highest bit of the size */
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

/* What a rule of rules.def says about a kernel, or with none, about the run. */
struct ch_finding {
    struct ch_finding_key {
        const char *rule;
        const struct ch_report_kernel *kernel;
    } key;
    const char *title, *evidence, *advice;
    const struct ch_report_group *line; /* the call site with most of that work, or NULL */
    double stake_ns;                    /* the most that a fix can save */
    bool is_estimate;                   /* its evidence is */
};

/* What a report shows as one finding: those of one rule, about the kernels of one function. */
struct ch_conclusion {
    struct ch_conclusion_key {
        const char *rule;
        const struct ch_report_group *function; /* or NULL */
    } key;
    CH_VECTOR(const struct ch_finding *) findings; /* the greatest stake first */
    double stake_ns;
    bool is_estimate;
};

/* A command that measures what this run cannot tell. */
struct ch_next_step {
    const char *why, *command;
};

struct ch_report {
    struct ch_report_options options;
    uint64_t filtered_out;                         /* launches */
    uint64_t all_kernels_ns;                       /* with those */
    struct ch_wall wall;                           /* of the whole run, whatever the filters */
    struct ch_volume paging[CH_PAGING_KIND_COUNT]; /* a fault has no bytes */
    struct ch_keyed findings, conclusions;         /* the greatest stake first */
    CH_VECTOR(struct ch_next_step) next_steps;
    CH_VECTOR(size_t) signal_events; /* for each line of signals.def; SIZE_MAX if there is none */
    struct ch_run *run;
    struct ch_tally total;
    uint64_t unmeasured;      /* selected, and with no values */
    uint64_t unselected;      /* in a run with events */
    uint64_t parents;         /* launches of kernels that can launch others */
    uint64_t in_whole_graphs; /* measured, but only together with the rest of their graph */
    uint64_t in_ranges;       /* measured, but only together with the rest of their NVTX range */
    bool has_estimates;
    struct ch_keyed lacks;
    bool has_tensor_flops; /* some process measured them */
    uint64_t overhead_ns;  /* summed over processes; work that overlaps in one counts once */
    /* The longest first. */
    struct ch_keyed kernels, classes, rooflines, ranges, transfers, calls, overheads;
    struct ch_keyed functions, lines, sites, ops, modules;
    struct ch_keyed devices, range_parts;
    struct ch_keyed causes, drops, errors; /* of struct ch_report_problem, the commonest first */
    struct ch_sass_analysis instructions;
    struct ch_sass_gaps instruction_gaps;
    char *instructions_error; /* why none could be read, or NULL */
    struct ch_source source;  /* empty until it is added */
    struct ch_texts texts;
};

void ch_report_free(struct ch_report *report);

/* Bytes a second while copying, or NaN. */
static inline double ch_volume_bandwidth(const struct ch_volume *volume)
{
    return volume->ns ? 1e9 * (double)volume->bytes / (double)volume->ns : NAN;
}

/* In bytes a nanosecond, or NaN. */
static inline double ch_report_l2_peak(const struct ch_report_device *device)
{
    return device->l2_peak_bytes / device->l2_peak_ns;
}

static inline bool ch_report_is_complete(const struct ch_report *report)
{
    const struct ch_run *run = report->run;
    for (size_t i = 0; i < run->processes.count; i++)
        if (!run->processes.items[i].complete || run->processes.items[i].dropped)
            return false;
    return !run->gaps.count && !report->instructions_error &&
           !report->instruction_gaps.unreadable.count;
}

static inline bool ch_report_is_filtered(const struct ch_report *report)
{
    return report->options.kernel || report->options.range;
}

/* From 0 to 1. Kernels that overlap share the time that they took. */
static inline double ch_stake_share(const struct ch_report *report, double ns, bool is_of_kernels)
{
    double overlap = (double)report->all_kernels_ns / (double)report->wall.ns[CH_USE_KERNEL];
    return ns / (is_of_kernels ? overlap : 1) / (double)ch_wall_judged_ns(&report->wall);
}

static inline bool ch_report_is_ratio(const struct ch_report *report, size_t event)
{
    return report->run->events.items[event].flags & CH_EVENT_RATIO;
}

#endif
