#include "commands/command.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/vector.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", ch_command_run, "profile a program, with no recompiling"},
    {"report", ch_command_report, "explain a run, in the terminal, as JSON or as a page"},
    {"diff", ch_command_diff, "compare two runs: times, counters and findings"},
    {"export", ch_command_export, "write a run as CSV, or for a trace viewer or a simulator"},
    {"list", ch_command_list, "search the events"},
    {"plan", ch_command_plan, "show how many passes a list of events takes"},
    {"doctor", ch_command_doctor, "check the driver, CUPTI, permission and PAPI"},
};

static void print_usage(FILE *out)
{
    fputs("Usage: cudahook COMMAND [OPTION]...\n\n", out);
    for (size_t i = 0; i < CH_COUNT_OF(commands); i++)
        fprintf(out, "  %-8s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`cudahook COMMAND --help` describes each, and `cudahook --settings` the variables.\n",
          out);
}

static void print_settings(void)
{
    for (int i = 0; i < CH_SETTING_COUNT; i++)
        ch_setting_print(i, stdout);
}

static int run_command(int argc, char **argv)
{
    for (size_t i = 0; i < CH_COUNT_OF(commands); i++) {
        if (strcmp(argv[0], commands[i].name) != 0)
            continue;
        if (ch_settings_load() == CH_OK)
            return commands[i].run(argc, argv);
        ch_log("%s", ch_error_text());
        return CH_EXIT_USAGE;
    }
    ch_log("there is no command \"%.80s\"", argv[0]);
    print_usage(stderr);
    return CH_EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return CH_EXIT_USAGE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
        print_usage(stdout);
    else if (!strcmp(argv[1], "--version"))
        puts("cudahook " CH_VERSION);
    else if (!strcmp(argv[1], "--settings"))
        print_settings();
    else
        return run_command(argc - 1, argv + 1);
    return EXIT_SUCCESS;
}
