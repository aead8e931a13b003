/* cudahook plan */
#include "events/plan.h"
#include "commands/command.h"
#include "commands/fit.h"
#include "commands/options.h"
#include "events/formula.h"
#include "events/layouts.h"
#include "events/metric.h"
#include "events/sampling.h"
#include "front/control.h"

#include <stdio.h>
#include <string.h>

static const char usage[] =
    "Usage: cudahook plan [OPTION]...\n"
    "Shows the passes and the time that the events take, and which cost them. With none given, it\n"
    "reads eventNames.ini and metricNames.ini in the working folder.\n\n" CH_EVENT_OPTIONS_HELP
    "      --chip CHIP         plan for this chip, such as GH100, with no GPU present\n";

/* Each figure takes a plan, and a plan takes milliseconds. So a list longer than MOST_SINGLE_STEPS
 * is added up in FEW_STEPS runs of events, and one longer than MOST_ALONE has no figures alone. */
enum { MOST_SINGLE_STEPS = 48, FEW_STEPS = 8, MOST_ALONE = 256 };

struct costs {
    const char *chip;
    const struct ch_event *events[CH_MAX_SET_EVENTS];
    int added[CH_MAX_SET_EVENTS], alone[CH_MAX_SET_EVENTS];
    size_t count, step;
    int passes;
    int added_us[CH_MAX_SET_EVENTS], us; /* for a launch of a long window */
    int lean_us, single_us;              /* with no tensor work; and for a window of one launch */
    bool is_replayed_when_traced, is_for_sampler;
};

static ch_status cost_alone(struct costs *costs, size_t index, const char *name)
{
    CH_TRY(ch_event_lookup(name, &costs->events[index]));
    if (costs->events[index]->source != CH_SOURCE_COUNTERS || costs->count > MOST_ALONE)
        return CH_OK;
    struct ch_plan *plan;
    CH_TRY(ch_plan_create(costs->chip, &costs->events[index], 1, &plan));
    costs->alone[index] = (int)plan->passes;
    ch_plan_destroy(plan);
    return CH_OK;
}

/* The engine replays these while it traces, as `run` always does: see count_claimed(). */
static bool upsets_tracing(const struct ch_event *event)
{
    for (size_t i = 0; event->formula && i < event->formula->step_count; i++) {
        const char *metric = event->formula->steps[i].metric;
        if (metric && (ch_metric_counts_gaps(metric) || ch_metric_patches_kernels(metric)))
            return true;
    }
    return false;
}

static bool ends_step(const struct costs *costs, size_t index)
{
    return (index + 1) % costs->step == 0 || index + 1 == costs->count;
}

static int us_a_launch(const struct ch_layouts *layouts, size_t launches, bool has_tensor_work)
{
    const struct ch_layout *best = ch_layouts_cheapest(layouts, launches, 0, has_tensor_work);
    return (int)(ch_layout_cost_us(best, launches, launches) / launches);
}

static void estimate(struct costs *costs, size_t index, const struct ch_plan *plan)
{
    struct ch_layouts layouts;
    ch_layouts_make(plan, &layouts);
    int before = costs->us;
    costs->us = us_a_launch(&layouts, plan->most_ranges, true);
    costs->added_us[index] = costs->us - before;
    costs->lean_us = us_a_launch(&layouts, plan->most_ranges, false);
    costs->single_us = us_a_launch(&layouts, 1, true);
    ch_layouts_free(&layouts);
}

static ch_status cost_up_to(struct costs *costs, size_t index)
{
    struct ch_plan *plan;
    CH_TRY(ch_plan_create(costs->chip, costs->events, index + 1, &plan));
    costs->added[index] = (int)plan->passes - costs->passes;
    costs->passes = (int)plan->passes;
    costs->is_for_sampler = plan->is_for_sampler;
    costs->is_replayed_when_traced =
        plan->passes == 1 && (plan->needs_kernel_ranges || plan->patches_kernels);
    estimate(costs, index, plan);
    ch_plan_destroy(plan);
    return CH_OK;
}

static ch_status work_out(const ch_event_list *list, struct costs *costs)
{
    size_t refused = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (cost_alone(costs, i, list->items[i].name) != CH_OK) {
            ch_asked_event_log_error(&list->items[i]);
            refused++;
        }
    }
    if (refused)
        return ch_fail(CH_ENOEVENT, "%s cannot count %zu of the %zu events", costs->chip, refused,
                       list->count);
    costs->step = list->count <= MOST_SINGLE_STEPS ? 1 : (list->count + FEW_STEPS - 1) / FEW_STEPS;
    bool needs_counters = false;
    for (size_t i = 0; i < list->count; i++) {
        needs_counters |= costs->events[i]->source == CH_SOURCE_COUNTERS;
        if (needs_counters && ends_step(costs, i))
            CH_TRY(cost_up_to(costs, i));
    }
    return CH_OK;
}

static bool can_be_sampled(const struct costs *costs, size_t first, size_t count)
{
    return ch_sampling_check(costs->chip, costs->events + first, count, CH_SAMPLE_LAUNCHES) ==
           CH_OK;
}

static bool is_sampled(const struct costs *costs)
{
    return costs->is_for_sampler && can_be_sampled(costs, 0, costs->count);
}

static void print_sampling(const ch_event_list *list, const struct costs *costs)
{
    if (can_be_sampled(costs, 0, costs->count)) {
        puts("`--method sample` can count them all, with no replay.");
        return;
    }
    size_t refused = 0;
    for (size_t i = 0; list->count <= MOST_SINGLE_STEPS && i < list->count; i++)
        if (!can_be_sampled(costs, i, 1))
            printf("%s%s", refused++ ? ", " : "`--method sample` cannot count ",
                   list->items[i].name);
    if (refused)
        puts(".");
    else if (!can_be_sampled(costs, 0, costs->count))
        printf("`--method sample` cannot count them together: %s.\n", ch_error_text());
}

static const char *way_of_counting(const struct costs *costs)
{
    static const char *const ways[] = {"no counters are needed", "counted live, with no replay",
                                       "counted by replay"};
    if (is_sampled(costs))
        return "sampled under `cudahook run`";
    if (costs->is_replayed_when_traced)
        return "counted by replay under `cudahook run`, and live through PAPI";
    return ways[CH_MIN(costs->passes, 2)];
}

static void print_reasons_for_replay(const ch_event_list *list, const struct costs *costs)
{
    if (!costs->is_replayed_when_traced) {
        puts("`cudahook run` always traces, and so replays graphs even for one pass.");
        return;
    }
    puts(
        "`cudahook run` always traces, and so replays metrics of elapsed time and `sass` metrics:");
    for (size_t i = 0; i < list->count; i++)
        if (upsets_tracing(costs->events[i]))
            printf("  %s\n", list->items[i].name);
}

static void print_estimate(const ch_event_list *list, const struct costs *costs)
{
    size_t dearest = 0;
    for (size_t i = 1; i < list->count; i++)
        dearest = costs->added_us[i] > costs->added_us[dearest] ? i : dearest;
    printf("`cudahook run` takes about %.2f ms a launch in long windows", costs->us / 1e3);
    if (costs->lean_us < costs->us)
        printf(" (%.2f with no tensor work)", costs->lean_us / 1e3);
    printf(", and %.1f ms for a launch alone,\nbeside the kernel's own time in each pass.",
           costs->single_us / 1e3);
    if (list->count > 1 && costs->step == 1)
        printf(" The dearest event is %s.", list->items[dearest].name);
    else if (list->count > 1)
        printf(" The dearest run of events ends with %s.", list->items[dearest].name);
    puts("");
}

static void print_costs(const ch_event_list *list, const struct costs *costs)
{
    printf("%d pass%s on %s: %s.\n\n", costs->passes, costs->passes == 1 ? "" : "es", costs->chip,
           way_of_counting(costs));
    puts(" adds  alone     ms  event");
    for (size_t i = 0; i < list->count; i++) {
        char added[16] = "", alone[16] = "", ms[16] = "";
        if (costs->count <= MOST_ALONE)
            snprintf(alone, sizeof alone, "%d", costs->alone[i]);
        if (ends_step(costs, i)) {
            snprintf(added, sizeof added, "%+d", costs->added[i]);
            snprintf(ms, sizeof ms, "%+.2f", costs->added_us[i] / 1e3);
        }
        printf("%5s  %5s %6s  %s\n", added, alone, ms, list->items[i].name);
    }
    puts("\nadds: passes on top of those of the events above it. alone: passes by itself.\n"
         "ms: the estimated time that it adds to each launch.");
    if (costs->step > 1)
        puts("In so long a list, each figure under adds also covers the blank rows above it.");
    if (costs->count > MOST_ALONE)
        printf("For the figures under alone, plan at most %d events.\n", MOST_ALONE);
    if (is_sampled(costs))
        return;
    if (costs->passes) {
        print_estimate(list, costs);
        print_sampling(list, costs);
    }
    if (costs->passes == 1)
        print_reasons_for_replay(list, costs);
}

static ch_status plan(ch_event_list *list)
{
    const struct ch_catalogue *catalogue;
    if (!list->count)
        CH_TRY(ch_event_list_add_usual_files(list));
    if (!list->count)
        return ch_fail(CH_EINVAL, "give the events with -e, --events-file or --group");
    CH_TRY(ch_option_catalogue(&catalogue));
    CH_TRY(ch_event_list_fit(list, catalogue, false));
    struct costs costs = {.chip = catalogue->chip, .count = list->count};
    CH_TRY(work_out(list, &costs));
    print_costs(list, &costs);
    return CH_OK;
}

static ch_status parse_and_plan(int argc, char **argv, ch_event_list *list)
{
    static const struct option options[] = {CH_COMMON_OPTIONS, CH_EVENT_OPTIONS, {0}};
    for (int option; (option = getopt_long(argc, argv, ":he:", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return CH_OK;
        }
        CH_TRY(ch_option_take(option, argv, list));
    }
    if (optind < argc)
        return ch_fail(CH_EINVAL, "unexpected \"%.80s\": give events as -e NAME,NAME",
                       argv[optind]);
    return plan(list);
}

int ch_command_plan(int argc, char **argv)
{
    ch_event_list list = {0};
    ch_status status = parse_and_plan(argc, argv, &list);
    ch_event_list_free(&list);
    return status == CH_OK ? ch_option_finish_output() : ch_option_fail(status);
}
