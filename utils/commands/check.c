#include "commands/check.h"

#include "commands/child.h"
#include "commands/command.h"
#include "commands/fit.h"
#include "commands/options.h"
#include "events/event.h"
#include "events/plan.h"
#include "events/sampling.h"
#include "front/run/columns.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* What the process that does the check hands back. */
struct answer {
    bool is_fitted;
    size_t count;
    char names[CH_MAX_SET_EVENTS][CH_MAX_EVENT_NAME + 2];
};

struct question {
    struct ch_run_request *request;
    struct answer *answer;
};

static ch_status check_names(const struct ch_run_request *request, const char *chip)
{
    const struct ch_event *events[CH_MAX_SET_EVENTS];
    bool is_here = !*ch_setting_text(CH_SETTING_CHIP);
    size_t known = 0;
    bool needs_counters = false;
    for (size_t i = 0; i < request->events.count; i++) {
        ch_status status = ch_column_lookup(request->events.items[i].name, &events[known]);
        if (status == CH_OK && is_here)
            status = ch_event_check_machine(events[known]);
        if (status == CH_EPERM)
            return status;
        if (status == CH_OK)
            needs_counters |= events[known++]->source == CH_SOURCE_COUNTERS;
        else
            ch_asked_event_log_error(&request->events.items[i]);
    }
    if (known < request->events.count && !request->keeps_going)
        return ch_fail(CH_ENOEVENT, "the program was not started: correct the events, or give "
                                    "--keep-going to leave their columns empty");
    struct ch_plan *plan = NULL;
    if (needs_counters)
        CH_TRY(ch_plan_create(chip, events, known, &plan));
    ch_plan_destroy(plan);
    if (ch_setting_is(CH_SETTING_METHOD, "sample") &&
        ch_sampling_check(chip, events, known, CH_SAMPLE_LAUNCHES) != CH_OK)
        return ch_fail(CH_EINVAL,
                       "--method sample cannot take these events, as %s: `cudahook plan` shows "
                       "which it can",
                       ch_error_text());
    return CH_OK;
}

/* Mistakes that need no catalogue to be found are worth hearing of on a machine with no GPU. */
static void log_foreign_names(const ch_event_list *events)
{
    const struct ch_event *event;
    for (size_t i = 0; i < events->count; i++)
        if (!ch_name_is_pattern(events->items[i].name) &&
            !ch_event_name_is_ours(events->items[i].name) &&
            ch_event_lookup(events->items[i].name, &event) != CH_OK)
            ch_asked_event_log_error(&events->items[i]);
}

static ch_status fit_and_check(const struct question *question,
                               const struct ch_catalogue *catalogue)
{
    ch_event_list *events = &question->request->events;
    struct answer *answer = question->answer;
    CH_TRY(ch_event_list_fit(events, catalogue, question->request->keeps_going));
    for (answer->count = 0; answer->count < events->count; answer->count++)
        snprintf(answer->names[answer->count], sizeof *answer->names, "%s",
                 events->items[answer->count].name);
    answer->is_fitted = true;
    return check_names(question->request, catalogue->chip);
}

/* Runs in a process of its own, and gives an exit status. */
static int check_events(const void *argument)
{
    const struct question *question = argument;
    const struct ch_catalogue *catalogue = NULL;
    unsetenv("CUDA_INJECTION64_PATH");
    ch_status status = ch_option_catalogue(&catalogue);
    if (status == CH_OK)
        status = fit_and_check(question, catalogue);
    int exit_status = status == CH_OK ? EXIT_SUCCESS : ch_option_fail(status);
    if (!catalogue)
        log_foreign_names(&question->request->events);
    return question->request->keeps_going && exit_status != CH_EXIT_USAGE ? EXIT_SUCCESS
                                                                          : exit_status;
}

static ch_status take_answer(const struct answer *answer, ch_event_list *events)
{
    ch_event_list_free(events);
    for (size_t i = 0; i < answer->count; i++)
        CH_TRY(
            ch_event_list_add(events, answer->names[i], (struct ch_asked_event){.source = "-e"}));
    return CH_OK;
}

int ch_run_check_events(struct ch_run_request *request)
{
    if (!request->events.count)
        return EXIT_SUCCESS;
    struct answer *answer =
        mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (answer == MAP_FAILED)
        return ch_option_fail(ch_fail_memory());
    int verdict = ch_child_call(check_events, &(struct question){request, answer});
    if (verdict == EXIT_SUCCESS && answer->is_fitted &&
        take_answer(answer, &request->events) != CH_OK)
        verdict = ch_option_fail(CH_ENOMEM);
    munmap(answer, sizeof *answer);
    return verdict;
}
