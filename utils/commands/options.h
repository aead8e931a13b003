/* What the options of `run`, `plan` and `list` have in common. */
#ifndef CH_OPTIONS_H
#define CH_OPTIONS_H

#include "base/settings.h"
#include "commands/event_list.h"
#include "events/catalogue.h"

#include <getopt.h>
#include <regex.h>

enum { CH_OPTION_CHIP = 256, CH_OPTION_EVENTS_FILE, CH_OPTION_GROUP, CH_FIRST_OWN_OPTION };

// clang-format off
#define CH_COMMON_OPTIONS \
    {"help", no_argument, NULL, 'h'}, \
    {"chip", required_argument, NULL, CH_OPTION_CHIP}
#define CH_EVENT_OPTIONS \
    {"events", required_argument, NULL, 'e'}, \
    {"events-file", required_argument, NULL, CH_OPTION_EVENTS_FILE}, \
    {"group", required_argument, NULL, CH_OPTION_GROUP}
// clang-format on

#define CH_EVENT_OPTIONS_HELP                                                                      \
    "  -e, --events LIST       events or patterns, with commas between them\n"                     \
    "      --events-file FILE  events, one name a line\n"                                          \
    "      --group LIST        ready sets: overview, flops, memory, occupancy, stalls, "           \
    "roofline,\n"                                                                                  \
    "                          diagnose\n"

/* Takes what getopt_long() returned, having been given ':' first: one of the options above, or its
 * word for a mistake. */
ch_status ch_option_take(int option, char **argv, ch_event_list *events);

/* Sets the setting's variable, for this process and the programs that it starts. */
ch_status ch_option_set(const char *flag, enum ch_setting setting, const char *value);

/* These take out what ncu wants: "regex:" before a pattern; a slash after the name of a pushed
 * range, and a backslash before its own signs. The caller frees the name. */
const char *ch_option_kernel_pattern(const char *value);
ch_status ch_option_range_name(const char *value, char **name);

ch_status ch_option_compile(const char *flag, const char *pattern, int flags, regex_t *regex);

/* That of --chip, or else of the first GPU. */
ch_status ch_option_catalogue(const struct ch_catalogue **catalogue);

/* Prints the error text, and gives the exit status for it. */
int ch_option_fail(ch_status status);

/* Gives the exit status of a command whose output is complete. */
int ch_option_finish_output(void);

#endif
