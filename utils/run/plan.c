/* cudahook plan */
#include "events/plan.h"
#include "command/command.h"
#include "engine/engine.h"
#include "run/options.h"

#include <stdio.h>
#include <string.h>

static const char usage[] =
    "Usage: cudahook plan [OPTION]...\n"
    "Shows how many passes the events take, and which event costs them. With none given, it\n"
    "reads eventNames.ini and metricNames.ini in the working folder.\n\n" CH_EVENT_OPTIONS_HELP
    "      --chip CHIP         plan for this chip, such as GH100, with no GPU present\n";

struct costs {
    const char *chip;
    const struct ch_event *events[CH_MAX_SET_EVENTS];
    int added[CH_MAX_SET_EVENTS], alone[CH_MAX_SET_EVENTS];
    bool upsets_tracing[CH_MAX_SET_EVENTS]; /* worked out only for a single pass */
    int passes;
    bool is_replayed_when_traced;
};

static ch_status cost_alone(struct costs *costs, size_t index, const char *name)
{
    CH_TRY(ch_event_lookup(name, &costs->events[index]));
    return ch_plan_added_passes(costs->chip, &costs->events[index], 1, &costs->alone[index]);
}

/* The engine replays these while it traces, as `run` always does: see count_claimed(). */
static ch_status check_against_tracing(struct costs *costs, size_t index)
{
    if (costs->events[index]->source != CH_SOURCE_COUNTERS)
        return CH_OK;
    struct ch_plan *plan;
    CH_TRY(ch_plan_create(costs->chip, &costs->events[index], 1, &plan));
    costs->upsets_tracing[index] = plan->needs_kernel_ranges || plan->patches_kernels;
    costs->is_replayed_when_traced |= costs->upsets_tracing[index];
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
    CH_TRY(ch_plan_added_passes(costs->chip, costs->events, list->count, costs->added));
    for (size_t i = 0; i < list->count; i++)
        costs->passes += costs->added[i];
    for (size_t i = 0; costs->passes == 1 && i < list->count; i++)
        CH_TRY(check_against_tracing(costs, i));
    return CH_OK;
}

static const char *way_of_counting(const struct costs *costs)
{
    static const char *const ways[] = {"no counters are needed", "counted live, with no replay",
                                       "counted by replay"};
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
        if (costs->upsets_tracing[i])
            printf("  %s\n", list->items[i].name);
}

static void print_costs(const ch_event_list *list, const struct costs *costs)
{
    printf("%d pass%s on %s: %s.\n\n", costs->passes, costs->passes == 1 ? "" : "es", costs->chip,
           way_of_counting(costs));
    puts(" adds  alone  event");
    for (size_t i = 0; i < list->count; i++)
        printf("%+5d  %5d  %s\n", costs->added[i], costs->alone[i], list->items[i].name);
    puts("\nadds: passes on top of those of the events above it. alone: passes by itself.");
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
    struct costs costs = {.chip = catalogue->chip};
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
