/* The run folder, as the command that starts one process or rank of the run sees it. */
#ifndef CH_FOLDER_H
#define CH_FOLDER_H

#include "base/status.h"

#include <limits.h>
#include <stdbool.h>

struct ch_folder {
    char name[PATH_MAX]; /* as it is shown */
    char path[PATH_MAX]; /* absolute, since the program may change its directory */
    int rank;            /* -1 outside a parallel job */
    unsigned rank_count; /* 0 if not known */
    char job[96];        /* the same in all its ranks, and as far as is known, in no others */
    bool is_named_by_us;
    int descriptor; /* holds a shared lock once the folder is claimed */
};

/* Creates the folder. With no name given, all ranks of one job come to the same one. */
ch_status ch_folder_open(struct ch_folder *folder, const char *given, const char *program);

bool ch_folder_has_run(const struct ch_folder *folder);

#endif
