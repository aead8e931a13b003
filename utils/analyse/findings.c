#include "analyse/findings.h"

#include "analyse/signals.h"
#include "read/shell.h"

#include <stdio.h>
#include <string.h>

enum { MOST_CONDITIONS = 5 };
enum { WORTH_ANOTHER_RUN = 10 }; /* percent of the kernels' time */
enum kind { CAUSE, BOUND, RUN };
enum answer { NO, UNDECIDED, YES };

static const struct rule {
    const char *id;
    enum kind kind;
    const char *title;
    struct condition {
        enum { NONE, AT_LEAST, BELOW, UNLESS } test;
        size_t signal;
        double limit;
    } conditions[MOST_CONDITIONS];
    struct {
        size_t signal;
        bool is_rest; /* what the signal leaves of 100% */
    } stake;
    const char *evidence, *advice;
    enum ch_blame blame;
} rules[] = {
// clang-format off
#define RULE(name, ...) {.id = #name, __VA_ARGS__},
#define ALL(...) {__VA_ARGS__}
#define AT_LEAST(signal, limit) {AT_LEAST, offsetof(struct ch_signals, signal), limit}
#define BELOW(signal, limit) {BELOW, offsetof(struct ch_signals, signal), limit}
#define UNLESS(signal, limit) {UNLESS, offsetof(struct ch_signals, signal), limit}
#define SHARE(signal) {offsetof(struct ch_signals, signal), false}
#define REST(signal) {offsetof(struct ch_signals, signal), true}
#include "analyse/rules.def"
    // clang-format on
};

static double value_at(const struct ch_signals *signals, size_t offset)
{
    double value;
    memcpy(&value, (const char *)signals + offset, sizeof value);
    return value;
}

static enum answer test(const struct condition *condition, const struct ch_signals *signals)
{
    double value = value_at(signals, condition->signal);
    if (isnan(value))
        return condition->test == UNLESS ? YES : UNDECIDED;
    return (value >= condition->limit) == (condition->test == AT_LEAST) ? YES : NO;
}

static enum answer decide(const struct rule *rule, const struct ch_signals *signals)
{
    enum answer least = YES;
    for (size_t i = 0; i < MOST_CONDITIONS && rule->conditions[i].test != NONE; i++) {
        enum answer answer = test(&rule->conditions[i], signals);
        least = CH_MIN(least, answer);
    }
    return least;
}

/* What a rule is applied to: one shape of a kernel's launches, or with no kernel, the run. */
struct subject {
    const struct ch_report_kernel *kernel;
    struct ch_signals signals;
    double ns;
    bool is_estimate, has_fired, is_undecided;
};

static const struct ch_report_group *find_line(const struct ch_report *report,
                                               const struct rule *rule,
                                               const struct ch_report_kernel *kernel)
{
    if (kernel)
        return kernel->longest_site ? kernel->longest_site->key.line : NULL;
    const struct ch_report_group *worst = NULL;
    for (size_t i = 0; i < report->lines.list.count; i++) {
        const struct ch_report_group *line = report->lines.list.items[i];
        if (line->blame[rule->blame] > (worst ? worst->blame[rule->blame] : 0))
            worst = line;
    }
    return worst;
}

/* A kernel's stakes add up over its shapes. The longest comes first, and gives the evidence. */
static ch_status add_finding(struct ch_report *report, const struct rule *rule,
                             const struct subject *subject)
{
    struct ch_finding_key key = {rule->id, subject->kernel};
    struct ch_finding *finding = CH_KEYED_FIND(&report->findings, key, struct ch_finding);
    if (!finding)
        return ch_fail_memory();
    double percent = fmin(value_at(&subject->signals, rule->stake.signal), 100);
    finding->stake_ns += subject->ns * (rule->stake.is_rest ? 100 - percent : percent) / 100;
    finding->is_estimate |= subject->is_estimate;
    if (finding->title)
        return CH_OK;
    finding->title = rule->title;
    finding->line = find_line(report, rule, subject->kernel);
    finding->evidence =
        ch_texts_adopt(&report->texts, ch_signals_fill_in(&subject->signals, rule->evidence));
    finding->advice =
        ch_texts_adopt(&report->texts, ch_signals_fill_in(&subject->signals, rule->advice));
    return finding->evidence && finding->advice ? CH_OK : ch_fail_memory();
}

static ch_status apply(struct ch_report *report, enum kind kind, struct subject *subject)
{
    for (const struct rule *rule = rules; rule < rules + CH_COUNT_OF(rules); rule++) {
        enum answer answer = rule->kind == kind ? decide(rule, &subject->signals) : NO;
        subject->is_undecided |= answer == UNDECIDED;
        subject->has_fired |= answer == YES;
        if (answer == YES)
            CH_TRY(add_finding(report, rule, subject));
    }
    return CH_OK;
}

/* `run --nvtx` would not find a range whose numbers have been taken out. */
static ch_status add_next_step(struct ch_report *report, const char *why, const char *options)
{
    const char *range = report->options.range;
    char *command = NULL;
    size_t size;
    FILE *out = open_memstream(&command, &size);
    if (!out)
        return ch_fail_memory();
    fprintf(out, "cudahook run %s", options);
    if (range && !strchr(range, '#')) {
        fputs("--nvtx ", out);
        ch_print_for_shell(out, range);
        fputc(' ', out);
    }
    fprintf(out, "-- %s", ch_run_main_process(report->run)->quoted_command);
    if (fclose(out) != 0) {
        free(command);
        return ch_fail_memory();
    }
    struct ch_next_step step = {ch_texts_adopt(&report->texts, strdup(why)),
                                ch_texts_adopt(&report->texts, command)};
    return step.why && step.command ? ch_vector_push(&report->next_steps, step) : ch_fail_memory();
}

static ch_status judge_kernels(struct ch_report *report)
{
    bool lacks_events = !ch_signals_are_all_measured(report);
    uint64_t undecided_ns = 0;
    for (size_t i = 0; i < report->classes.list.count; i++) {
        struct ch_report_class *class = report->classes.list.items[i];
        struct subject subject = {.kernel = class->key.kernel,
                                  .signals = ch_signals_of_class(report, class),
                                  .ns = (double)class->tally.time.total_ns,
                                  .is_estimate = ch_tally_is_estimated(&class->tally)};
        CH_TRY(apply(report, CAUSE, &subject));
        if (!subject.has_fired)
            CH_TRY(apply(report, BOUND, &subject));
        class->is_at_a_roof = subject.signals.nearest_roof >= CH_NEAR_ROOF;
        /* If it was selected with all the events, the same command would tell no more. */
        if (subject.is_undecided && (lacks_events || !class->was_selected))
            undecided_ns += class->tally.time.total_ns;
    }
    double share = 100.0 * (double)undecided_ns / (double)report->total.time.total_ns;
    if (!(share >= WORTH_ANOTHER_RUN))
        return CH_OK;
    return add_next_step(
        report,
        ch_say("Kernels with %.0f%% of the time lack the counters that show what limits them.",
               share)
            .text,
        "--group diagnose --per-class 1 ");
}

static ch_status judge_run(struct ch_report *report)
{
    struct subject subject = {.signals = ch_signals_of_run(report),
                              .ns = (double)ch_wall_judged_ns(&report->wall)};
    if (!(subject.ns > 0))
        return CH_OK;
    CH_TRY(apply(report, RUN, &subject));
    if (ch_run_time_caveat(report->run))
        return add_next_step(report, "A run with no events has the program's own times.", "");
    if (!ch_wall_is_disturbed(&report->wall) || !report->run->events.count)
        return CH_OK;
    return add_next_step(
        report, "Counting held the host up, so idle time is judged only in a run with no events.",
        "");
}

static int by_stake(const void *left, const void *right)
{
    const struct ch_finding *a = left, *b = right;
    return (a->stake_ns < b->stake_ns) - (a->stake_ns > b->stake_ns);
}

static int by_joint_stake(const void *left, const void *right)
{
    const struct ch_conclusion *a = left, *b = right;
    return (a->stake_ns < b->stake_ns) - (a->stake_ns > b->stake_ns);
}

static ch_status join_findings(struct ch_report *report)
{
    for (size_t i = 0; i < report->findings.list.count; i++) {
        const struct ch_finding *finding = report->findings.list.items[i];
        struct ch_conclusion_key key = {finding->key.rule,
                                        finding->key.kernel ? finding->key.kernel->function : NULL};
        struct ch_conclusion *conclusion =
            CH_KEYED_FIND(&report->conclusions, key, struct ch_conclusion);
        if (!conclusion)
            return ch_fail_memory();
        CH_TRY(ch_vector_push(&conclusion->findings, finding));
        conclusion->stake_ns += finding->stake_ns;
        conclusion->is_estimate |= finding->is_estimate;
    }
    ch_keyed_sort(&report->conclusions, by_joint_stake);
    return CH_OK;
}

ch_status ch_findings_find(struct ch_report *report)
{
    CH_TRY(ch_signals_find_events(report));
    CH_TRY(judge_kernels(report));
    if (!ch_report_is_filtered(report))
        CH_TRY(judge_run(report));
    ch_keyed_sort(&report->findings, by_stake);
    return join_findings(report);
}
