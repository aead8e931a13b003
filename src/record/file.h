/* A new file that is only appended to, inside a program that may close any descriptor. */
#ifndef CH_FILE_H
#define CH_FILE_H

#include "base/status.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct ch_file {
    char path[PATH_MAX];
    int descriptor;
    dev_t device;
    ino_t inode;
};

/* Makes the folder and its parents, if they are missing. */
ch_status ch_folder_create(const char *folder);

/* Creates FOLDER/STEM.cudahook, or if that is taken, STEM.2.cudahook and so on. */
ch_status ch_file_create(struct ch_file *file, const char *folder, const char *stem);

/* Returns 0, or an errno value. */
int ch_file_append(struct ch_file *file, const char *bytes, size_t size);

void ch_file_close(struct ch_file *file);

/* Whether any process has a file there. */
bool ch_folder_holds_files(const char *folder);

/* Gives another run a copy of a file that ch_file_create() made. */
ch_status ch_file_copy(const char *path, const char *folder);

#endif
