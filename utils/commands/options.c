#include "commands/options.h"

#include "base/log.h"
#include "commands/command.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static ch_status fail_unknown(char **argv)
{
    bool is_long = !optopt || !strncmp(argv[optind - 1], "--", 2);
    const char letter[] = {'-', (char)optopt, '\0'};
    return ch_fail(CH_EINVAL, "unknown or ambiguous option %.80s: see `cudahook %s --help`",
                   is_long ? argv[optind - 1] : letter, argv[0]);
}

ch_status ch_option_take(int option, char **argv, ch_event_list *events)
{
    switch (option) {
    case 'e':
        return ch_event_list_add_names(events, optarg, "-e");
    case CH_OPTION_EVENTS_FILE:
        return ch_event_list_add_file(events, optarg);
    case CH_OPTION_GROUP:
        return ch_event_list_add_groups(events, optarg);
    case CH_OPTION_CHIP:
        return ch_option_set("chip", CH_SETTING_CHIP, optarg);
    case ':':
        return ch_fail(CH_EINVAL, "%.80s needs a value", argv[optind - 1]);
    default:
        return fail_unknown(argv);
    }
}

ch_status ch_option_set(const char *flag, enum ch_setting setting, const char *value)
{
    if (!*value)
        return ch_fail(CH_EINVAL, "--%s needs a value", flag);
    if (setenv(ch_setting_variable(setting), value, 1) != 0)
        return ch_fail_memory();
    if (ch_settings_load() != CH_OK)
        return ch_fail(CH_EINVAL, "--%s: %s", flag, ch_error_text());
    return CH_OK;
}

const char *ch_option_kernel_pattern(const char *value)
{
    size_t length = strlen(CH_REGEX_PREFIX);
    return strncmp(value, CH_REGEX_PREFIX, length) ? value : value + length;
}

ch_status ch_option_range_name(const char *value, char **name)
{
    if (ch_option_kernel_pattern(value) != value)
        return ch_fail(CH_EINVAL, "--nvtx takes no pattern: give the name of one range");
    char *end = *name = calloc(strlen(value) + 1, 1);
    if (!end)
        return ch_fail_memory();
    for (; *value && strcmp(value, "/") != 0; value++) {
        value += *value == '\\' && value[1] && strchr("/,[]*+@", value[1]);
        *end++ = *value;
    }
    return CH_OK;
}

ch_status ch_option_compile(const char *flag, const char *pattern, int flags, regex_t *regex)
{
    int failure = regcomp(regex, pattern, REG_EXTENDED | REG_NOSUB | flags);
    if (!failure)
        return CH_OK;
    char reason[128];
    regerror(failure, regex, reason, sizeof reason);
    return ch_fail(CH_EINVAL, "%s \"%.80s\": %s; give an extended regular expression", flag,
                   pattern, reason);
}

ch_status ch_option_catalogue(const struct ch_catalogue **catalogue)
{
    ch_status status = ch_catalogue_of_device(0, catalogue);
    if (status == CH_OK || !strstr(ch_error_text(), "PAPI_CUDAHOOK_CHIP=GH100"))
        return status;
    return ch_fail(status, "%s (the same as --chip GH100)", ch_error_text());
}

int ch_option_fail(ch_status status)
{
    ch_log("%s", ch_error_text());
    bool is_mistake = status == CH_EINVAL || status == CH_ENOEVENT || status == CH_EFORMAT;
    return is_mistake ? CH_EXIT_USAGE : EXIT_FAILURE;
}

int ch_option_finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    return ch_option_fail(ch_fail(CH_ESYSTEM, "cannot write the output: %s", strerror(errno)));
}
