#include "analyse/wording.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct ch_words ch_say(const char *format, ...)
{
    struct ch_words words;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words.text, sizeof words.text, format, arguments);
    va_end(arguments);
    return words;
}

struct ch_words ch_say_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct ch_words words = {""};
    char *end = words.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return words;
}

struct ch_words ch_say_number(double value)
{
    if (isnan(value))
        return ch_say("-");
    if (value >= 1000 && value < 1e18)
        return ch_say_count((uint64_t)llround(value));
    return ch_say("%.4g", value);
}

/* Three digits, in steps of 1000. */
static struct ch_words say_in_steps(double value, const char *const *steps, size_t step_count,
                                    const char *unit)
{
    if (!isfinite(value))
        return ch_say("-");
    size_t step = 0;
    for (; value >= 999.5 && step + 1 < step_count; step++)
        value /= 1000;
    int decimals = value >= 99.95 || (!step && value == floor(value)) ? 0 : value >= 9.995 ? 1 : 2;
    return ch_say("%.*f %s%s", decimals, value, steps[step], unit);
}

struct ch_words ch_say_time(double ns)
{
    static const char *const steps[] = {"n", "u", "m", ""};
    return say_in_steps(ns, steps, CH_COUNT_OF(steps), "s");
}

struct ch_words ch_say_scaled(double value, const char *unit)
{
    static const char *const steps[] = {"", "k", "M", "G", "T", "P"};
    return say_in_steps(value, steps, CH_COUNT_OF(steps), unit);
}

struct ch_words ch_say_launches(uint64_t count)
{
    return ch_say("%s launch%s", ch_say_count(count).text, count == 1 ? "" : "es");
}

struct ch_words ch_say_extent(const uint32_t *extent)
{
    if (extent[2] > 1)
        return ch_say("%ux%ux%u", extent[0], extent[1], extent[2]);
    return extent[1] > 1 ? ch_say("%ux%u", extent[0], extent[1]) : ch_say("%u", extent[0]);
}

struct ch_words ch_say_process(const struct ch_process *process)
{
    const struct ch_record_process *info = &process->info;
    if (info->rank == CH_NO_RANK)
        return ch_say("pid %u on %s", info->pid, info->host);
    return ch_say("rank %d (pid %u on %s)", info->rank, info->pid, info->host);
}

bool ch_is_limiter(const struct ch_stored_occupancy *occupancy, enum ch_limiter limiter)
{
    return occupancy->percent < 100 && occupancy->limits[limiter] <= occupancy->blocks_per_sm;
}

struct ch_words ch_say_limiters(const struct ch_stored_occupancy *occupancy)
{
    static const char *const names[CH_LIMITER_COUNT] = {
        [CH_LIMITER_BLOCK_SIZE] = "block size",
        [CH_LIMITER_REGISTERS] = "registers",
        [CH_LIMITER_SHARED_MEMORY] = "shared memory",
        [CH_LIMITER_BLOCKS] = "blocks an SM",
    };
    struct ch_words words = {""};
    for (int i = 0; i < CH_LIMITER_COUNT; i++)
        if (ch_is_limiter(occupancy, i))
            words = ch_say("%s%s%s", words.text, *words.text ? ", " : "", names[i]);
    return *words.text ? words : ch_say("%s", occupancy->percent < 100 ? "unknown" : "nothing");
}

struct ch_words ch_say_verdict(const struct ch_report_class *class)
{
    uint64_t short_launches = class->too_small + class->large_enough;
    if (!short_launches)
        return ch_say("%s", "");
    struct ch_words share = {""};
    if (short_launches < class->achieved.count)
        share = ch_say(" (in %" PRIu64 " of %" PRIu64 " measured launches)", short_launches,
                       class->achieved.count);
    if (class->is_at_a_roof)
        return ch_say("no matter: the kernel is near a peak all the same");
    if (!class->too_small)
        return ch_say("the grid is large enough: look for uneven or very short work%s", share.text);

    const struct ch_record_device *device = class->key.device->record;
    const uint32_t *grid = class->key.grid;
    uint64_t room = device ? (uint64_t)device->sm_count * class->occupancy.blocks_per_sm : 0;
    return ch_say("the grid is too small: it fills %s of the GPU's %s block slots%s",
                  ch_say_count((uint64_t)grid[0] * grid[1] * grid[2]).text, ch_say_count(room).text,
                  share.text);
}

struct listener {
    void (*take)(void *context, const char *sentence);
    void *context;
};

__attribute__((format(printf, 2, 3))) static void tell(struct listener listener, const char *format,
                                                       ...)
{
    char sentence[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    listener.take(listener.context, sentence);
}

static void warn_of_gaps(const struct ch_run *run, struct listener listener)
{
    enum { MOST_NAMED = 5 };
    for (size_t i = 0; i < CH_MIN(run->gaps.count, MOST_NAMED); i++)
        tell(listener, "The run is incomplete: %s.", run->gaps.items[i].message);
    if (run->gaps.count > MOST_NAMED)
        tell(listener, "The errors name the %zu more that are missing.",
             run->gaps.count - MOST_NAMED);
}

static void warn_incomplete(const struct ch_run *run, struct listener listener)
{
    const struct ch_process *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < run->processes.count; i++)
        if (!run->processes.items[i].complete && !count++)
            first = &run->processes.items[i];
    if (first)
        tell(listener,
             "The run is incomplete, so its last work is missing: the file of %s%s has no end, "
             "because " CH_INCOMPLETE_REASON ".",
             ch_say_process(first).text,
             count > 1 ? ch_say(", like %zu more,", count - 1).text : "");
}

static void tell_matches(const struct ch_run *run, const char *filter, struct listener listener)
{
    uint64_t matched = 0, all = 0;
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct ch_process *process = &run->processes.items[i];
        if (process->filter && !strcmp(process->filter, filter)) {
            matched += process->counts[CH_RECORD_LAUNCH];
            all += process->counts[CH_RECORD_KERNEL];
        }
    }
    /* A run with no timeline knows nothing of the launches that were passed over. */
    if (all && all >= matched)
        tell(listener, "%s of %s launches matched %s.",
             matched ? ch_say_count(matched).text : "None", ch_say_count(all).text, filter);
    else if (matched)
        tell(listener, "%s matched %s.", ch_say_launches(matched).text, filter);
    else
        tell(listener, "No launch matched %s.", filter);
}

static void warn_filters(const struct ch_run *run, struct listener listener)
{
    for (size_t i = 0; i < run->processes.count; i++) {
        const char *filter = run->processes.items[i].filter;
        bool is_new = filter != NULL;
        for (size_t j = 0; is_new && j < i; j++)
            is_new = !run->processes.items[j].filter ||
                     strcmp(filter, run->processes.items[j].filter) != 0;
        if (is_new)
            tell_matches(run, filter, listener);
    }
}

static void warn_of_report_filters(const struct ch_report *report, struct listener listener)
{
    const char *kernel = report->options.kernel, *range = report->options.range;
    tell(listener,
         "%s%.300s%s%s%.300s: the tables have %s of %s. The wall time and the timeline are the "
         "whole run's.",
         kernel ? "--kernel " : "", kernel ? kernel : "", kernel && range ? " " : "",
         range ? "--nvtx " : "", range ? range : "", ch_say_count(report->total.launches).text,
         ch_say_launches(report->total.launches + report->filtered_out).text);
}

/* Those for which not even a refusal could be written have only an error. */
static uint64_t count_unwritten_traces(const struct ch_report *report)
{
    uint64_t count = 0;
    for (size_t i = 0; i < report->errors.list.count; i++) {
        const struct ch_report_problem *error = report->errors.list.items[i];
        count += strcmp(error->key.kind, "no instruction trace") ? 0 : error->count;
    }
    return count;
}

static void warn_of_trace_gaps(const struct ch_report *report, struct listener listener)
{
    const struct ch_sass_gaps *gaps = &report->instruction_gaps;
    uint64_t refused = count_unwritten_traces(report), executed = 0, reported = 0;
    for (size_t i = 0; i < report->instructions.kernels.count; i++) {
        const struct ch_sass_kernel *kernel = &report->instructions.kernels.items[i];
        refused += kernel->refusal ? kernel->launches : 0;
        executed += kernel->executed;
        reported += kernel->reported;
    }
    if (refused)
        tell(listener, "Instructions could not be traced in %s.", ch_say_launches(refused).text);
    if (gaps->cut_launches)
        tell(listener,
             "The instruction trace is cut in %s: the traces hold %s of %s warp instructions.",
             ch_say_launches(gaps->cut_launches).text, ch_say_count(reported).text,
             ch_say_count(executed).text);
    if (gaps->unreadable.count)
        tell(listener, "The instruction trace cannot be read, and is left out, for %s.",
             ch_say_launches(gaps->unreadable.count).text);
    if (report->instructions_error)
        tell(listener, "The instruction traces are left out: %s.", report->instructions_error);
}

void ch_report_each_warning(const struct ch_report *report,
                            void (*take)(void *context, const char *sentence), void *context)
{
    struct listener listener = {take, context};
    const struct ch_tally *total = &report->total;
    warn_of_gaps(report->run, listener);
    warn_incomplete(report->run, listener);
    for (size_t i = 0; i < report->drops.list.count; i++) {
        const struct ch_report_problem *drop = report->drops.list.items[i];
        tell(listener, "Records were dropped, so counts and times are too low: %s (%s).",
             ch_say_count(drop->count).text, drop->key.message);
    }
    if (ch_run_time_caveat(report->run))
        tell(listener, "The kernels' times and the wall time are not the program's own: %s.",
             ch_run_time_caveat(report->run));
    warn_filters(report->run, listener);
    if (ch_report_is_filtered(report))
        warn_of_report_filters(report, listener);
    if (report->in_ranges)
        tell(listener,
             "Counters are totals of NVTX ranges (--per-range), so the kernels of %s have none of "
             "their own%s.",
             ch_say_launches(report->in_ranges).text,
             report->options.kernel ? ", and --kernel leaves them out" : "");
    if (report->run->events.count &&
        total->measured + (report->options.kernel ? report->in_ranges : 0) < total->launches)
        tell(listener, "The counters cover %s of %s: %s not selected, %s unmeasured.",
             ch_say_count(total->measured).text, ch_say_launches(total->launches).text,
             ch_say_count(report->unselected).text, ch_say_count(report->unmeasured).text);
    if (report->has_estimates)
        tell(listener, "~ marks an estimate: launches with no count are taken to be like the "
                       "counted ones of their class.");
    if (report->in_whole_graphs)
        tell(
            listener,
            "Whole graphs were counted as one, so their kernels have no counters of their own: %s.",
            ch_say_launches(report->in_whole_graphs).text);
    if (report->parents)
        tell(listener,
             "Child kernels are not shown, and %s can have them: see launches_kernels in the "
             "kernels table.",
             ch_say_launches(report->parents).text);
    if (total->time.count < total->launches)
        tell(listener, "GPU times cover %s of %s: the rest were not traced.",
             ch_say_count(total->time.count).text, ch_say_launches(total->launches).text);
    warn_of_trace_gaps(report, listener);
}
