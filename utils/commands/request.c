#include "commands/request.h"

#include "commands/name_frames.h"
#include "commands/options.h"
#include "services/sass/sass.h"

#include <stdio.h>
#include <string.h>

const char ch_run_usage[] =
    "Usage: cudahook run [OPTION]... [--] PROGRAM [ARGUMENT]...\n"
    "Runs a program, and records each kernel launch with the values of the events. With none\n"
    "given, it reads eventNames.ini and metricNames.ini in the working folder, or only traces.\n\n"
    "  -o, --output DIR        the run folder; by default "
    "cudahook-PROGRAM-N\n"
    "      --replace           remove the run that the folder holds, instead of "
    "stopping\n" CH_EVENT_OPTIONS_HELP
    "      --keep-going        give an unknown event an empty column, instead of stopping\n"
    "      --chip CHIP         check the names for this chip, where the program runs elsewhere\n"
    "      --method METHOD     count only by sample, live, replay or rotate; by default auto\n"
    "      --call-stacks       record where each launch, copy and allocation comes from\n"
    "      --lines             sample where kernels spend their time and why, by source line\n"
    "  -q, --quiet             print no summary\n"
    "\nWhich launches, in each process:\n"
    "      --kernel REGEX      only kernels whose name matches\n"
    "      --exclude REGEX     not kernels whose name matches; they are never replayed\n"
    "      --nvtx RANGE        only inside this NVTX range: NAME, NAME/ or DOMAIN@NAME\n"
    "      --profile-from-start on|off\n"
    "                          off: only after cudaProfilerStart\n"
    "      --skip N            not the first N of those\n"
    "      --per-range         totals for each NVTX range, in place of values for each launch\n"
    "      --per-class N       at most N with the same kernel, device, geometry and resources\n"
    "      --count N           at most N in all\n"
    "\nInstruction traces:\n"
    "      --sass              trace every instruction that the selected launches execute\n"
    "      --sass-range B:E    only the static instructions from index B to E - 1\n"
    "      --sass-limit N      at most N records a launch\n";

enum { OPTION_KEEP_GOING = CH_FIRST_OWN_OPTION, OPTION_REPLACE, FIRST_SETTING_OPTION };

#define SETTING(flag, has_value, name)                                                             \
    {                                                                                              \
        flag, has_value, NULL, FIRST_SETTING_OPTION + CH_SETTING_##name                            \
    }

static const struct option options[] = {
    CH_COMMON_OPTIONS,
    CH_EVENT_OPTIONS,
    {"output", required_argument, NULL, 'o'},
    {"quiet", no_argument, NULL, 'q'},
    {"keep-going", no_argument, NULL, OPTION_KEEP_GOING},
    {"replace", no_argument, NULL, OPTION_REPLACE},
    SETTING("method", required_argument, METHOD),
    SETTING("kernel", required_argument, KERNEL),
    SETTING("exclude", required_argument, EXCLUDE),
    SETTING("nvtx", required_argument, NVTX),
    SETTING("profile-from-start", required_argument, PROFILE_FROM_START),
    SETTING("skip", required_argument, SKIP),
    SETTING("per-range", no_argument, PER_RANGE),
    SETTING("per-class", required_argument, PER_CLASS),
    SETTING("count", required_argument, LAUNCHES),
    SETTING("call-stacks", no_argument, CALL_STACKS),
    SETTING("lines", no_argument, LINES),
    SETTING("sass", no_argument, SASS),
    SETTING("sass-range", required_argument, SASS_RANGE),
    SETTING("sass-limit", required_argument, SASS_LIMIT),
    {0}};

/* A pattern that is given again adds to the first. */
static ch_status add_pattern(const char *flag, enum ch_setting setting, const char *value,
                             bool is_repeat)
{
    char *both = NULL;
    value = ch_option_kernel_pattern(value);
    if (is_repeat && *value && asprintf(&both, "%s|%s", ch_setting_text(setting), value) < 0)
        return ch_fail_memory();
    ch_status status = ch_option_set(flag, setting, both ? both : value);
    free(both);
    return status;
}

static ch_status set_range(const char *flag, const char *value)
{
    char *name;
    CH_TRY(ch_option_range_name(value, &name));
    ch_status status = ch_option_set(flag, CH_SETTING_NVTX, name);
    free(name);
    return status;
}

static ch_status take_setting(const struct option *option, bool *was_given)
{
    enum ch_setting setting = (enum ch_setting)(option->val - FIRST_SETTING_OPTION);
    const char *value = optarg ? optarg : "1";
    bool is_repeat = was_given[setting];
    was_given[setting] = true;
    if (setting == CH_SETTING_KERNEL || setting == CH_SETTING_EXCLUDE)
        return add_pattern(option->name, setting, value, is_repeat);
    if (is_repeat && optarg)
        return ch_fail(CH_EINVAL, "--%s can be given only once", option->name);
    if (setting == CH_SETTING_NVTX)
        return set_range(option->name, value);
    bool is_cap = setting == CH_SETTING_LAUNCHES || setting == CH_SETTING_PER_CLASS;
    if (is_cap && (strtoll(value, NULL, 10) < 1 || value[strspn(value, "0123456789")]))
        return ch_fail(CH_EINVAL, "--%s %.80s: give a whole number from 1 up", option->name, value);
    return ch_option_set(option->name, setting, value);
}

static ch_status take_options(struct ch_run_request *request, int argc, char **argv)
{
    bool was_given[CH_SETTING_COUNT] = {0};
    for (int option, index;
         (option = getopt_long(argc, argv, "+:he:o:q", options, &index)) != -1;) {
        if (option == 'h')
            request->wants_help = true;
        else if (option == 'o' && request->folder)
            return ch_fail(CH_EINVAL, "-o can be given only once");
        else if (option == 'o')
            request->folder = optarg;
        else if (option == 'q')
            request->is_quiet = true;
        else if (option == OPTION_KEEP_GOING)
            request->keeps_going = true;
        else if (option == OPTION_REPLACE)
            request->replaces = true;
        else if (option >= FIRST_SETTING_OPTION)
            CH_TRY(take_setting(&options[index], was_given));
        else
            CH_TRY(ch_option_take(option, argv, &request->events));
    }
    /* Most kernels that are excluded by the flag are just slow or dull, and do end. */
    if (was_given[CH_SETTING_EXCLUDE] && !*ch_setting_text(CH_SETTING_GRACE_MS))
        return ch_option_set("exclude", CH_SETTING_GRACE_MS, "5000");
    return CH_OK;
}

static ch_status check_pattern(const char *flag, enum ch_setting setting)
{
    regex_t regex;
    CH_TRY(ch_option_compile(flag, ch_setting_text(setting), 0, &regex));
    regfree(&regex);
    return CH_OK;
}

static ch_status check_sass(void)
{
    if (!ch_setting_number(CH_SETTING_SASS)) {
        if (*ch_setting_text(CH_SETTING_SASS_RANGE) || *ch_setting_text(CH_SETTING_SASS_LIMIT))
            return ch_fail(CH_EINVAL, "--sass-range and --sass-limit need --sass");
        return CH_OK;
    }
    return ch_sass_check_settings();
}

static ch_status check_settings(void)
{
    CH_TRY(check_pattern("--kernel", CH_SETTING_KERNEL));
    CH_TRY(check_pattern("--exclude", CH_SETTING_EXCLUDE));
    bool wants_stacks = ch_setting_number(CH_SETTING_CALL_STACKS);
    if (wants_stacks)
        CH_TRY(ch_name_frames_check());
    if (!CH_WITH_TRACE && (wants_stacks || *ch_setting_text(CH_SETTING_NVTX) ||
                           ch_setting_is(CH_SETTING_PROFILE_FROM_START, "off")))
        return ch_fail(CH_EINVAL, "--call-stacks, --nvtx and --profile-from-start need a build "
                                  "that was configured without --disable-trace");
    return check_sass();
}

ch_status ch_run_request_parse(struct ch_run_request *request, int argc, char **argv)
{
    CH_TRY(take_options(request, argc, argv));
    if (request->wants_help)
        return CH_OK;
    if (optind == argc)
        return ch_fail(CH_EINVAL, "name a program, as in `cudahook run -e ipc -- ./app`");
    if (request->folder && !*request->folder)
        return ch_fail(CH_EINVAL, "-o needs a value");
    request->program = argv + optind;
    CH_TRY(check_settings());
    if (!request->events.count && *ch_setting_text(CH_SETTING_EVENTS))
        return ch_event_list_add_names(&request->events, ch_setting_text(CH_SETTING_EVENTS),
                                       ch_setting_variable(CH_SETTING_EVENTS));
    return request->events.count ? CH_OK : ch_event_list_add_usual_files(&request->events);
}
