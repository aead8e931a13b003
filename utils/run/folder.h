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
    bool is_named_by_us;
    int descriptor; /* holds a shared lock while the program runs */
};

/* Creates the folder. With no name given, all ranks of one job come to the same one. */
ch_status ch_folder_open(struct ch_folder *folder, const char *given, const char *program);

/* Says that this rank is done. Rank 0 may wait a little for the others. */
void ch_folder_close(struct ch_folder *folder, bool wait_for_others);

bool ch_folder_has_run(const struct ch_folder *folder);

/* Before the program starts. Of a job's ranks, only rank 0 can tell. */
bool ch_folder_has_earlier_run(const struct ch_folder *folder);

#endif
