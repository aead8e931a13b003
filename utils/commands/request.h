/* What `cudahook run` was asked for. Most flags go straight into the environment. */
#ifndef CH_COMMANDS_REQUEST_H
#define CH_COMMANDS_REQUEST_H

#include "commands/event_list.h"

struct ch_run_request {
    ch_event_list events;
    const char *folder; /* NULL if none was named */
    bool wants_help, keeps_going, is_quiet, replaces;
    char **program;
};

extern const char ch_run_usage[];

/* Reads the command line, and checks all of it that needs neither the driver nor CUPTI. */
ch_status ch_run_request_parse(struct ch_run_request *request, int argc, char **argv);

#endif
