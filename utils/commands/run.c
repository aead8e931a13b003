/* cudahook run */
#include "base/log.h"
#include "commands/check.h"
#include "commands/child.h"
#include "commands/claim.h"
#include "commands/command.h"
#include "commands/disassemble.h"
#include "commands/library.h"
#include "commands/name_frames.h"
#include "commands/options.h"
#include "commands/request.h"
#include "commands/summary.h"
#include "front/run/columns.h"
#include "record/writer.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CUDA_INJECTION "CUDA_INJECTION64_PATH"
#define NVTX_INJECTION "NVTX_INJECTION64_PATH"

static ch_status check_no_other_tool(void)
{
    const char *other = getenv(CUDA_INJECTION);
    if (other && *other && !strstr(other, "libcudahook"))
        return ch_fail(CH_EBUSY,
                       "another tool is injected already (" CUDA_INJECTION "=%.200s), and CUDA "
                       "takes only one: run without it",
                       other);
    return CH_OK;
}

static ch_status set_variables(const struct ch_run_request *request, const char *library,
                               const struct ch_folder *folder)
{
    char *events = ch_event_list_join(&request->events);
    bool is_set = events && !setenv(ch_setting_variable(CH_SETTING_EVENTS), events, 1) &&
                  !setenv(ch_setting_variable(CH_SETTING_TRACE), folder->path, 1) &&
                  !setenv(CUDA_INJECTION, library, 1) &&
                  (!CH_WITH_TRACE || !setenv(NVTX_INJECTION, library, 1));
    free(events);
    return is_set ? CH_OK : ch_fail_memory();
}

/* The program never started the driver, so the unknown names have not been written yet. */
static int record_columns(const void *folder)
{
    struct ch_columns columns = {0};
    if (ch_settings_load() != CH_OK || ch_store_open(folder) != CH_OK)
        return EXIT_FAILURE;
    unsetenv(CUDA_INJECTION);
    ch_columns_load(&columns);
    ch_store_close();
    return EXIT_SUCCESS;
}

static void conclude(const struct ch_run_request *request, const struct ch_folder *folder)
{
    if (!ch_folder_has_run(folder)) {
        if (!request->is_quiet)
            ch_log("nothing was recorded, as the program never started CUDA");
        if (request->keeps_going && request->events.count)
            (void)ch_child_call(record_columns, folder->path);
        return;
    }
    if (ch_setting_number(CH_SETTING_LINES) && ch_disassemble_run(folder->path) != CH_OK)
        ch_log(
            "some samples have no instruction's text, and inlined code keeps its header's line: %s",
            ch_error_text());
    if (request->is_quiet)
        return;
    if (ch_report_print_summary(folder->name, stderr) != CH_OK)
        ch_log("%s", ch_error_text());
}

static int profile(const struct ch_run_request *request, const char *library)
{
    struct ch_folder folder;
    ch_status status = ch_folder_open(&folder, request->folder, request->program[0]);
    if (status == CH_OK)
        status = set_variables(request, library, &folder);
    if (status == CH_OK)
        status = ch_folder_claim(&folder, request->replaces);
    if (status != CH_OK)
        return ch_option_fail(status);
    struct ch_ending ending = ch_child_run(request->program);
    if (ch_setting_number(CH_SETTING_CALL_STACKS) && ending.has_started &&
        ch_name_frames(folder.path, folder.rank) != CH_OK)
        ch_log("some call sites have no names: %s", ch_error_text());
    /* A failed rank must end at once, so that the job does. */
    ch_folder_close(&folder, ending.status == 0 && !request->is_quiet);
    if (!ending.has_started)
        ch_log("%s", ch_error_text());
    else if (folder.rank <= 0)
        conclude(request, &folder);
    if (folder.is_named_by_us && folder.rank < 0)
        rmdir(folder.path); /* only if it is empty */
    return ch_child_mirror(ending);
}

static int run(struct ch_run_request *request, int argc, char **argv)
{
    char library[PATH_MAX];
    ch_status status = ch_run_request_parse(request, argc, argv);
    if (status == CH_OK && request->wants_help) {
        fputs(ch_run_usage, stdout);
        return ch_option_finish_output();
    }
    if (status == CH_OK)
        status = check_no_other_tool();
    if (status == CH_OK)
        status = ch_library_find(library);
    if (status != CH_OK)
        return ch_option_fail(status);
    int verdict = ch_run_check_events(request);
    return verdict == EXIT_SUCCESS ? profile(request, library) : verdict;
}

int ch_command_run(int argc, char **argv)
{
    struct ch_run_request request = {0};
    int status = run(&request, argc, argv);
    ch_event_list_free(&request.events);
    return status;
}
