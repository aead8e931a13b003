#include "analyse/diff.h"

#include "analyse/names.h"
#include "analyse/wording.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A change counts from three standard errors on. Clocks and caches differ between runs in ways that
 * no single run shows, so it must pass a share of the time as well. */
static const double standard_errors = 3, least_share = 0.02;
static const double least_lone_share = 0.1, least_lone_ns = 2000; /* where no spread is known */
static const double least_counter_change = 0.1, least_points = 5;

static double growth_ns(const struct ch_change *change)
{
    return (double)change->ns[1] - (double)change->ns[0];
}

/* 0 where the launches that were not traced could make up a change. */
static uint64_t time_of(const struct ch_tally *tally)
{
    bool is_whole = (double)tally->time.count >= (1 - least_share) * (double)tally->launches;
    return is_whole ? tally->time.total_ns : 0;
}

/* A side whose variance is not known is taken to have that of the other. */
static void judge(struct ch_change *change, const double *variances)
{
    double sum = variances[0] + variances[1];
    change->spread_ns =
        standard_errors * sqrt(isnan(sum) ? 2 * fmax(variances[0], variances[1]) : sum);
    double least_ns = isnan(change->spread_ns)
                          ? fmax(least_lone_ns, least_lone_share * (double)change->ns[0])
                          : fmax(change->spread_ns, least_share * (double)change->ns[0]);
    if (!change->counts[0] != !change->counts[1])
        change->verdict = change->counts[1] ? CH_VERDICT_NEW : CH_VERDICT_GONE;
    else if (change->counts[0] && (!change->ns[0] || !change->ns[1]))
        change->verdict = CH_VERDICT_UNTIMED;
    else if (fabs(growth_ns(change)) > least_ns)
        change->verdict = growth_ns(change) > 0 ? CH_VERDICT_SLOWER : CH_VERDICT_FASTER;
}

static double size_of(const struct ch_counter_change *counter)
{
    const double *values = counter->values;
    double scale = strcmp(counter->event->unit, "percent") ? fmax(values[0], values[1]) : 100;
    return fabs(values[1] - values[0]) / scale;
}

static int by_size(const void *left, const void *right)
{
    double a = size_of(left), b = size_of(right);
    const struct ch_counter_change *first = left, *second = right;
    return a != b ? (a < b) - (a > b)
                  : (first->event > second->event) - (first->event < second->event);
}

static size_t find_event(const struct ch_run *run, const char *name)
{
    for (size_t i = 0; i < run->events.count; i++)
        if (!strcmp(run->events.items[i].name, name))
            return i;
    return SIZE_MAX;
}

static double per_launch(const struct ch_stat *stat, bool is_ratio)
{
    return ch_stat_value(stat, is_ratio) / (is_ratio ? 1 : (double)stat->count);
}

/* Traffic of under a byte a nanosecond comes and goes with the state of the caches. */
static bool is_notable(const struct ch_counter_change *counter, const struct ch_change *change)
{
    const char *unit = counter->event->unit;
    double launch_ns = (double)change->ns[0] / (double)change->counts[0];
    if (!strcmp(unit, "byte") && !(counter->event->flags & CH_EVENT_RATIO) &&
        fabs(counter->values[1] - counter->values[0]) < launch_ns)
        return false;
    return size_of(counter) >=
           (strcmp(unit, "percent") ? least_counter_change : least_points / 100);
}

static ch_status add_counters(const struct ch_diff *diff, struct ch_change *change,
                              const struct ch_tally *before, const struct ch_tally *after)
{
    const struct ch_run *run = diff->reports[0]->run;
    for (size_t i = 0; before->measured && after->measured && i < run->events.count; i++) {
        const struct ch_run_event *event = &run->events.items[i];
        size_t other = find_event(diff->reports[1]->run, event->name);
        if (other == SIZE_MAX)
            continue;
        const struct ch_stat *a = ch_tally_stat(before, i), *b = ch_tally_stat(after, other);
        bool is_ratio = event->flags & CH_EVENT_RATIO;
        struct ch_counter_change counter = {event,
                                            {per_launch(a, is_ratio), per_launch(b, is_ratio)}};
        if (is_notable(&counter, change) &&
            (a->is_of_ranges || b->is_of_ranges || a->max < b->min || b->max < a->min))
            CH_TRY(ch_vector_push(&change->counters, counter));
    }
    if (change->counters.count)
        qsort(change->counters.items, change->counters.count, sizeof *change->counters.items,
              by_size);
    return CH_OK;
}

/* Kernels are paired by their full names. What is left is paired by each of the later keys in turn,
 * where just one kernel of each run has it, so that a new parameter or lambda loses nothing. */
enum { BY_NAME, BY_SHORT_NAME, BY_FUNCTION, KEY_COUNT };

struct match {
    const char *key;
    size_t counts[2];
    const struct ch_report_kernel *kernels[2];
};

struct pairing {
    struct ch_texts texts;
    struct ch_map partners; /* of the kernels of both runs */
};

static const char *key_of(struct pairing *pairing, const struct ch_report_kernel *kernel, int kind)
{
    if (kind == BY_SHORT_NAME)
        return ch_texts_adopt(&pairing->texts, ch_name_short(kernel->name));
    return ch_texts_share(&pairing->texts, kind == BY_NAME ? kernel->name : kernel->function->name);
}

static const struct ch_report_kernel *partner_of(const struct pairing *pairing,
                                                 const struct ch_report_kernel *kernel)
{
    return ch_map_get(&pairing->partners, (uintptr_t)kernel);
}

static ch_status pair_by(const struct ch_diff *diff, struct pairing *pairing, int kind,
                         struct ch_keyed *matches)
{
    for (int side = 0; side < 2; side++) {
        const struct ch_keyed *kernels = &diff->reports[side]->kernels;
        for (size_t i = 0; i < kernels->list.count; i++) {
            const struct ch_report_kernel *kernel = kernels->list.items[i];
            if (partner_of(pairing, kernel))
                continue;
            const char *key = key_of(pairing, kernel, kind);
            struct match *match = key ? CH_KEYED_FIND(matches, key, struct match) : NULL;
            if (!match)
                return ch_fail_memory();
            match->counts[side]++;
            match->kernels[side] = kernel;
        }
    }
    for (size_t i = 0; i < matches->list.count; i++) {
        const struct match *match = matches->list.items[i];
        for (int side = 0; side < 2 && match->counts[0] == 1 && match->counts[1] == 1; side++)
            CH_TRY(ch_map_put(&pairing->partners, (uintptr_t)match->kernels[side],
                              (void *)match->kernels[!side]));
    }
    return CH_OK;
}

static ch_status add_kernel(struct ch_diff *diff, const struct ch_report_kernel *before,
                            const struct ch_report_kernel *after)
{
    struct ch_change change = {.domain = "", .kernels = {before, after}};
    double variances[2] = {0};
    for (int side = 0; side < 2; side++) {
        const struct ch_report_kernel *kernel = change.kernels[side];
        if (!kernel)
            continue;
        change.name = kernel->short_name;
        change.counts[side] = kernel->tally.launches;
        change.ns[side] = time_of(&kernel->tally);
        variances[side] = kernel->variance;
    }
    judge(&change, variances);
    CH_TRY(ch_vector_push(&diff->kernels, change));
    struct ch_change *added = &diff->kernels.items[diff->kernels.count - 1];
    return before && after ? add_counters(diff, added, &before->tally, &after->tally) : CH_OK;
}

static ch_status add_kernels(struct ch_diff *diff, const struct pairing *pairing)
{
    const struct ch_keyed *before = &diff->reports[0]->kernels, *after = &diff->reports[1]->kernels;
    for (size_t i = 0; i < before->list.count; i++)
        CH_TRY(add_kernel(diff, before->list.items[i], partner_of(pairing, before->list.items[i])));
    for (size_t i = 0; i < after->list.count; i++)
        if (!partner_of(pairing, after->list.items[i]))
            CH_TRY(add_kernel(diff, NULL, after->list.items[i]));
    return CH_OK;
}

static ch_status add_findings(struct ch_diff *diff, const struct pairing *pairing)
{
    for (int side = 1; side >= 0; side--) {
        const struct ch_keyed *findings = &diff->reports[side]->findings;
        for (size_t i = 0; i < findings->list.count; i++) {
            const struct ch_finding *finding = findings->list.items[i], *other = NULL;
            struct ch_finding_key key = {finding->key.rule,
                                         partner_of(pairing, finding->key.kernel)};
            if (key.kernel || !finding->key.kernel)
                other = ch_keyed_get(&diff->reports[!side]->findings, &key, sizeof key);
            if (side || !other)
                CH_TRY(ch_vector_push(
                    &diff->findings,
                    (struct ch_finding_change){{side ? other : finding, side ? finding : NULL}}));
        }
    }
    return CH_OK;
}

static ch_status compare_kernels(struct ch_diff *diff)
{
    struct pairing pairing = {0};
    ch_status status = CH_OK;
    for (int kind = 0; status == CH_OK && kind < KEY_COUNT; kind++) {
        struct ch_keyed matches = {0};
        status = pair_by(diff, &pairing, kind, &matches);
        ch_keyed_free(&matches, NULL);
    }
    if (status == CH_OK)
        status = add_kernels(diff, &pairing);
    if (status == CH_OK)
        status = add_findings(diff, &pairing);
    ch_map_free(&pairing.partners, NULL);
    ch_texts_free(&pairing.texts);
    return status;
}

static double variance_of_kernels(const struct ch_report *report)
{
    double sum = NAN;
    for (size_t i = 0; i < report->kernels.list.count; i++) {
        const struct ch_report_kernel *kernel = report->kernels.list.items[i];
        sum = ch_add_known(sum, kernel->variance);
    }
    return sum;
}

static void compare_totals(struct ch_diff *diff)
{
    double variances[2];
    struct ch_change *kernels = &diff->totals[CH_TOTAL_KERNELS];
    struct ch_change *copies = &diff->totals[CH_TOTAL_COPIES];
    *kernels = (struct ch_change){.name = "all kernels", .domain = ""};
    *copies = (struct ch_change){.name = "all copies and fills", .domain = ""};
    for (int side = 0; side < 2; side++) {
        const struct ch_report *report = diff->reports[side];
        kernels->counts[side] = report->total.launches;
        kernels->ns[side] = time_of(&report->total);
        variances[side] = variance_of_kernels(report);
        for (size_t i = 0; i < report->transfers.list.count; i++) {
            const struct ch_report_transfer *transfer = report->transfers.list.items[i];
            copies->counts[side] += transfer->total.count;
            copies->ns[side] += transfer->total.ns;
        }
    }
    judge(kernels, variances);
    judge(copies, (double[]){NAN, NAN});
}

struct range_pair {
    struct ch_range_key key;
    const struct ch_report_range *ranges[2];
};

static ch_status add_range(struct ch_diff *diff, const struct range_pair *pair)
{
    struct ch_change change = {.name = pair->key.name, .domain = pair->key.domain};
    double variances[2] = {0};
    for (int side = 0; side < 2; side++) {
        if (!pair->ranges[side])
            continue;
        const struct ch_tally *tally = &pair->ranges[side]->tally;
        change.counts[side] = tally->launches;
        change.ns[side] = time_of(tally);
        variances[side] = pair->ranges[side]->variance;
    }
    if (!change.counts[0] && !change.counts[1])
        return CH_OK;
    judge(&change, variances);
    CH_TRY(ch_vector_push(&diff->ranges, change));
    if (!pair->ranges[0] || !pair->ranges[1])
        return CH_OK;
    return add_counters(diff, &diff->ranges.items[diff->ranges.count - 1], &pair->ranges[0]->tally,
                        &pair->ranges[1]->tally);
}

static ch_status pair_ranges(const struct ch_diff *diff, struct ch_texts *texts,
                             struct ch_keyed *pairs)
{
    for (int side = 0; side < 2; side++) {
        const struct ch_keyed *ranges = &diff->reports[side]->ranges;
        for (size_t i = 0; i < ranges->list.count; i++) {
            const struct ch_report_range *range = ranges->list.items[i];
            struct ch_range_key key = {ch_texts_share(texts, range->key.domain),
                                       ch_texts_share(texts, range->key.name)};
            struct range_pair *pair =
                key.domain && key.name ? CH_KEYED_FIND(pairs, key, struct range_pair) : NULL;
            if (!pair)
                return ch_fail_memory();
            pair->ranges[side] = range;
        }
    }
    return CH_OK;
}

static ch_status compare_ranges(struct ch_diff *diff)
{
    struct ch_texts texts = {0};
    struct ch_keyed pairs = {0};
    ch_status status = pair_ranges(diff, &texts, &pairs);
    for (size_t i = 0; status == CH_OK && i < pairs.list.count; i++)
        status = add_range(diff, pairs.list.items[i]);
    ch_keyed_free(&pairs, NULL);
    ch_texts_free(&texts);
    return status;
}

__attribute__((format(printf, 2, 3))) static ch_status warn(struct ch_diff *diff,
                                                            const char *format, ...)
{
    CH_TRY(ch_vector_reserve(&diff->warnings, 1));
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&diff->warnings.items[diff->warnings.count], format, arguments);
    va_end(arguments);
    diff->warnings.count += length >= 0;
    return length < 0 ? ch_fail_memory() : CH_OK;
}

static struct ch_words say_devices(const struct ch_report *report)
{
    struct ch_words words = {""};
    for (size_t i = 0; i < report->devices.list.count; i++)
        words = ch_say("%s%s%s", words.text, i ? " and " : "",
                       ((const struct ch_report_device *)report->devices.list.items[i])->name);
    return *words.text ? words : ch_say("not known");
}

static struct ch_words say_method(const struct ch_report *report)
{
    if (!report->total.measured)
        return ch_say("not counted");
    return ch_say("counted (%s)",
                  *report->total.method ? report->total.method : "method not known");
}

static bool has_events_of(const struct ch_run *run, const struct ch_run *other)
{
    for (size_t i = 0; i < other->events.count; i++)
        if (find_event(run, other->events.items[i].name) == SIZE_MAX)
            return false;
    return true;
}

static ch_status warn_of_differences(struct ch_diff *diff)
{
    const struct ch_report *a = diff->reports[0], *b = diff->reports[1];
    if (strcmp(say_devices(a).text, say_devices(b).text) != 0)
        CH_TRY(warn(diff, "The GPUs differ: A's is %s, and B's is %s.", say_devices(a).text,
                    say_devices(b).text));
    if (strcmp(say_method(a).text, say_method(b).text) != 0)
        CH_TRY(warn(diff, "The methods differ, which can change times: A is %s, and B is %s.",
                    say_method(a).text, say_method(b).text));
    if (!has_events_of(a->run, b->run) || !has_events_of(b->run, a->run))
        CH_TRY(warn(
            diff,
            "The events differ, so a finding may come or go only because of what was measured."));
    if (a->run->processes.count != b->run->processes.count)
        CH_TRY(warn(diff, "The number of processes differs: %zu in A, and %zu in B.",
                    a->run->processes.count, b->run->processes.count));
    for (int side = 0; side < 2; side++) {
        if (!ch_report_is_complete(diff->reports[side]))
            CH_TRY(warn(diff,
                        "Run %c is incomplete, so its times are too low: its report says why.",
                        'A' + side));
        const char *caveat = ch_run_time_caveat(diff->reports[side]->run);
        if (caveat)
            CH_TRY(warn(diff, "The times of run %c are not the program's own: %s.", 'A' + side,
                        caveat));
    }
    return CH_OK;
}

static int by_change(const void *left, const void *right)
{
    const struct ch_change *a = left, *b = right;
    if ((a->verdict == CH_VERDICT_SAME) != (b->verdict == CH_VERDICT_SAME))
        return a->verdict == CH_VERDICT_SAME ? 1 : -1;
    double first = fabs(growth_ns(a)), second = fabs(growth_ns(b));
    return first != second ? (first < second) - (first > second) : strcmp(a->name, b->name);
}

static double greater_stake(const struct ch_finding_change *change)
{
    return fmax(change->findings[0] ? change->findings[0]->stake_ns : 0,
                change->findings[1] ? change->findings[1]->stake_ns : 0);
}

static int by_greater_stake(const void *left, const void *right)
{
    return (greater_stake(left) < greater_stake(right)) -
           (greater_stake(left) > greater_stake(right));
}

ch_status ch_diff_build(const struct ch_report *before, const struct ch_report *after,
                        struct ch_diff *diff)
{
    *diff = (struct ch_diff){.reports = {before, after}};
    compare_totals(diff);
    CH_TRY(compare_kernels(diff));
    CH_TRY(compare_ranges(diff));
    if (diff->kernels.count)
        qsort(diff->kernels.items, diff->kernels.count, sizeof(struct ch_change), by_change);
    if (diff->ranges.count)
        qsort(diff->ranges.items, diff->ranges.count, sizeof(struct ch_change), by_change);
    if (diff->findings.count)
        qsort(diff->findings.items, diff->findings.count, sizeof *diff->findings.items,
              by_greater_stake);
    return warn_of_differences(diff);
}

void ch_diff_free(struct ch_diff *diff)
{
    for (size_t i = 0; i < diff->kernels.count; i++)
        ch_vector_free(&diff->kernels.items[i].counters);
    for (size_t i = 0; i < diff->ranges.count; i++)
        ch_vector_free(&diff->ranges.items[i].counters);
    for (size_t i = 0; i < diff->warnings.count; i++)
        free(diff->warnings.items[i]);
    ch_vector_free(&diff->kernels);
    ch_vector_free(&diff->ranges);
    ch_vector_free(&diff->findings);
    ch_vector_free(&diff->warnings);
}

double ch_change_percent(const struct ch_change *change)
{
    return change->ns[1] ? 100 * growth_ns(change) / (double)change->ns[0] : NAN;
}

const char *ch_verdict_key(enum ch_verdict verdict)
{
#define X(NAME, key, words) key,
    static const char *const keys[] = { CH_VERDICTS(X) };
#undef X
    return keys[verdict];
}

const char *ch_verdict_words(enum ch_verdict verdict)
{
#define X(NAME, key, words) words,
    static const char *const all[] = { CH_VERDICTS(X) };
#undef X
    return all[verdict];
}

static bool is_slower_by(const struct ch_change *change, double percent)
{
    return change->verdict == CH_VERDICT_SLOWER && ch_change_percent(change) > percent;
}

const struct ch_change *ch_diff_find_regression(const struct ch_diff *diff, double percent)
{
    const struct ch_change *total = &diff->totals[CH_TOTAL_KERNELS];
    for (size_t i = 0; i < diff->kernels.count; i++)
        if (is_slower_by(&diff->kernels.items[i], percent) &&
            diff->kernels.items[i].ns[1] >= total->ns[1] / 100)
            return &diff->kernels.items[i];
    return is_slower_by(total, percent) ? total : NULL;
}
