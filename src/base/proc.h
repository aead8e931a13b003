/* Reading the kernel's small text files under /proc and /sys. */
#ifndef CH_PROC_H
#define CH_PROC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As much of the file as fits, with a terminator. False, with no text, if it cannot be read. */
bool ch_proc_read(char *text, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* The number that follows `label` at the start of a line, or SIZE_MAX. */
size_t ch_proc_number(const char *folder, const char *name, const char *label);

struct ch_mapping {
    uint64_t start, end, inode;
    bool is_readable, is_writable, is_executable, is_shared;
    const char *path; /* empty for anonymous memory */
};

/* Whether any mapping of the process whose folder this is matches. It stops at the first. */
bool ch_proc_any_mapping(const char *process,
                         bool (*matches)(const struct ch_mapping *mapping, void *argument),
                         void *argument);

/* Whether any process or thread in the folder matches. If they cannot be listed, that holds too. */
bool ch_proc_any_id(const char *folder, bool (*matches)(long id, void *argument), void *argument);

/* Whether the process was forked and has not called exec since. */
bool ch_proc_is_fork(const char *process);

/* The path of libcudahook, to be freed. NULL where it is linked into a program, which cannot be
 * loaded again. */
char *ch_proc_own_library(void);

#endif
