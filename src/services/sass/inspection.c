#include "services/sass/inspection.h"

#include "base/log.h"
#include "base/settings.h"
#include "record/writer.h"
#include "services/sass/sass.h"

#include <string.h>

struct expected {
    struct ch_sass_job job;
    char name[];
};

static bool is_on;
static struct ch_map expected_by_ticket;

static void report(ch_status status, const char *kernel)
{
    if (status == CH_OK)
        return;
    ch_store_error("no instruction trace", kernel, *kernel != '\0', ch_error_text());
    ch_log_once(ch_error_text(), "no instruction trace: %s", ch_error_text());
}

/* Only under the command, which chooses the launches. A failure does not stop the counting. */
static ch_status attach(void)
{
    if (is_on || !ch_setting_number(CH_SETTING_SASS) || !ch_store_is_open())
        return CH_OK;
    ch_status status = ch_sass_start();
    report(status, "");
    is_on = status == CH_OK;
    return CH_OK;
}

const struct ch_service ch_sass_service = {.attach = attach};

bool ch_inspection_is_on(void)
{
    return is_on;
}

bool ch_inspection_expect(uint64_t ticket, const struct ch_record_launch *launch, const char *name)
{
    static uint64_t last_id;
    if (!is_on)
        return false;
    struct expected *expected = malloc(sizeof *expected + strlen(name) + 1);
    if (!expected || ch_map_put(&expected_by_ticket, ticket, expected) != CH_OK) {
        free(expected);
        report(ch_fail_memory(), name);
        return false;
    }
    expected->job = (struct ch_sass_job){.launch = ++last_id,
                                         .stream = launch->stream,
                                         .correlation = launch->correlation,
                                         .index_in_graph = launch->index_in_graph,
                                         .device = launch->device};
    strcpy(expected->name, name);
    return true;
}

static struct expected *take(uint64_t ticket)
{
    struct expected *expected = ch_map_take(&expected_by_ticket, ticket);
    if (expected)
        expected->job.folder = ch_setting_text(CH_SETTING_TRACE);
    return expected;
}

void ch_inspection_run(uint64_t ticket, const struct ch_launch *launch,
                       const struct ch_rerun *rerun)
{
    struct expected *expected = take(ticket);
    if (expected)
        report(ch_sass_trace(&expected->job, launch, rerun), expected->name);
    free(expected);
}

void ch_inspection_abandon(uint64_t ticket, const char *cause)
{
    struct expected *expected = take(ticket);
    if (expected && cause)
        report(ch_sass_refuse(&expected->job, expected->name, cause), expected->name);
    free(expected);
}
