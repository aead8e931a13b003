/* cudahook doctor */
#include "commands/command.h"
#include "commands/library.h"
#include "commands/options.h"
#include "commands/papi_probe.h"
#include "commands/trial.h"
#include "events/event.h"
#include "events/plan.h"
#include "vendor/cupti.h"
#include "vendor/device.h"
#include "vendor/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "Usage: cudahook doctor\n"
    "Checks the driver, CUPTI, the permission to read counters and PAPI, and prints the fix for\n"
    "each problem. Exits with 1 if there is one.\n";

static int problems;

__attribute__((format(printf, 2, 3))) static void pass(const char *subject, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    printf("ok       %-11s ", subject);
    vprintf(format, args);
    putchar('\n');
    va_end(args);
}

/* Error texts end in their remedy: "cause (detail): remedy". */
static bool check(const char *subject, ch_status status)
{
    if (status == CH_OK)
        return true;
    const char *text = ch_error_text(), *remedy = NULL;
    int depth = 0;
    for (const char *at = text; *at; at++) {
        depth += (*at == '(') - (*at == ')');
        remedy = depth <= 0 && !strncmp(at, ": ", 2) ? at : remedy;
    }
    printf("PROBLEM  %-11s %.*s\n", subject, (int)(remedy ? (size_t)(remedy - text) : strlen(text)),
           text);
    printf("%21sfix: %s\n", "", remedy ? remedy + 2 : "see docs/troubleshooting.md");
    problems++;
    return false;
}

static void check_library(void)
{
    char path[PATH_MAX];
    if (check("library", ch_library_find(path)))
        pass("library", "%s (timelines %s, instruction traces %s)", path,
             CH_WITH_TRACE ? "on" : "off", CH_WITH_SASS ? "on" : "off");
}

static ch_status try_driver(int *count, int *version)
{
    CH_TRY(ch_device_count(count));
    CH_TRY(ch_device_check_driver());
    return CH_DRIVER(cuDriverGetVersion, version);
}

static int check_driver(void)
{
    int count = 0, version = 0;
    if (!check("driver", try_driver(&count, &version)))
        return 0;
    pass("driver", "for CUDA %d.%d, with %d GPU%s", version / 1000, version % 1000 / 10, count,
         count == 1 ? "" : "s");
    return count;
}

static bool check_cupti(void)
{
    if (!check("CUPTI", ch_cupti_load_profiler()))
        return false;
    pass("CUPTI", "%s, API version %u", ch_cupti_path(), ch_cupti_version());
    (void)check("checkpoints", ch_cupti_load_checkpoint());
    return true;
}

/* Only starting a pass shows for certain whether the counters are allowed, and free. */
static ch_status try_counters(int ordinal, const char **chip)
{
    char name[64];
    const struct ch_event *event;
    struct ch_plan *plan;
    snprintf(name, sizeof name, "sm__cycles_elapsed.sum:device=%d", ordinal);
    CH_TRY(ch_device_check_counters(ordinal));
    CH_TRY(ch_device_chip(ordinal, chip));
    CH_TRY(ch_event_lookup(name, &event));
    CH_TRY(ch_plan_create(*chip, &event, 1, &plan));
    ch_status status = ch_trial_run(ordinal, plan);
    ch_plan_destroy(plan);
    return status;
}

static void check_permission(int ordinal)
{
    char name[256] = "";
    const char *chip = "";
    CUdevice device = 0;
    if (CH_DRIVER_RAW(cuDeviceGet, &device, ordinal) == CUDA_SUCCESS)
        (void)CH_DRIVER_RAW(cuDeviceGetName, name, sizeof name - 1, device);
    ch_status status = try_counters(ordinal, &chip);
    if (status != CH_OK)
        ch_error_set("device %d, %s, %s", ordinal, name, ch_error_text());
    if (check("permission", status))
        pass("permission", "the counters of device %d, %s (%s), can be read", ordinal, name, chip);
}

static void check_papi(void)
{
    char found[PATH_MAX];
    if (!check("PAPI", ch_papi_probe(found)))
        return;
    if (*found)
        pass("PAPI", "%s has the cudahook component", found);
    else
        printf("skipped  %-11s no libpapi was found. Only PAPI programs need one: for those, run "
               "./quickstart, or add its folder to LD_LIBRARY_PATH\n",
               "PAPI");
}

int ch_command_doctor(int argc, char **argv)
{
    if (argc > 1) {
        if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0)
            return ch_option_fail(ch_fail(CH_EINVAL, "doctor takes no arguments"));
        fputs(usage, stdout);
        return ch_option_finish_output();
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    check_library();
    int devices = check_driver();
    bool has_cupti = check_cupti();
    for (int ordinal = 0; has_cupti && ordinal < devices; ordinal++)
        check_permission(ordinal);
    if (!devices || !has_cupti)
        printf("skipped  %-11s cannot be tried without a working driver and CUPTI\n", "permission");
    check_papi();
    return ch_option_finish_output() == EXIT_SUCCESS && !problems ? EXIT_SUCCESS : EXIT_FAILURE;
}
