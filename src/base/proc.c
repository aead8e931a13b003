#include "base/proc.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool ch_proc_read(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, text, size - 1);
    if (file >= 0)
        close(file);
    text[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

size_t ch_proc_number(const char *folder, const char *name, const char *label)
{
    char text[8192], *rest = text;
    ch_proc_read(text, sizeof text, "%s/%s", folder, name);
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, label, strlen(label)) != 0)
            continue;
        char *start = line + strlen(label), *end;
        unsigned long long found = strtoull(start, &end, 10);
        if (end != start)
            return found;
    }
    return SIZE_MAX;
}

static const char *skip_fields(const char *text, int count)
{
    for (; count > 0; count--) {
        text += strcspn(text, " ");
        text += strspn(text, " ");
    }
    return text;
}

static struct ch_mapping parse_mapping(char *line)
{
    char *dash;
    line[strcspn(line, "\n")] = '\0';
    const char *access = skip_fields(line, 1);
    uint64_t start = strtoull(line, &dash, 16);
    return (struct ch_mapping){.start = start,
                               .end = *dash ? strtoull(dash + 1, NULL, 16) : start,
                               .inode = strtoull(skip_fields(line, 4), NULL, 10),
                               .is_readable = memchr(access, 'r', strcspn(access, " ")),
                               .is_writable = memchr(access, 'w', strcspn(access, " ")),
                               .is_executable = memchr(access, 'x', strcspn(access, " ")),
                               .is_shared = memchr(access, 's', strcspn(access, " ")),
                               .path = skip_fields(line, 5)};
}

bool ch_proc_any_mapping(const char *process,
                         bool (*matches)(const struct ch_mapping *mapping, void *argument),
                         void *argument)
{
    char line[PATH_MAX + 128];
    snprintf(line, sizeof line, "%s/maps", process);
    FILE *maps = fopen(line, "re");
    bool found = false;
    while (maps && !found && fgets(line, sizeof line, maps)) {
        struct ch_mapping mapping = parse_mapping(line);
        found = matches(&mapping, argument);
    }
    if (maps)
        fclose(maps);
    return found;
}

bool ch_proc_any_id(const char *folder, bool (*matches)(long id, void *argument), void *argument)
{
    DIR *ids = opendir(folder);
    bool found = !ids;
    for (const struct dirent *entry; !found && (entry = readdir(ids));) {
        long id = strtol(entry->d_name, NULL, 10);
        found = id && matches(id, argument);
    }
    if (ids)
        closedir(ids);
    return found;
}

bool ch_proc_is_fork(const char *process)
{
    enum { FIELDS_FROM_NAME_TO_FLAGS = 7, FORKED_WITHOUT_EXEC = 0x40 };
    char text[512];
    ch_proc_read(text, sizeof text, "%s/stat", process);
    const char *name_end = strrchr(text, ')');
    return name_end && strtoul(skip_fields(name_end, FIELDS_FROM_NAME_TO_FLAGS), NULL, 10) &
                           FORKED_WITHOUT_EXEC;
}

char *ch_proc_own_library(void)
{
    static const char name[] = "libcudahook.so";
    Dl_info self;
    return dladdr(name, &self) && strstr(self.dli_fname, name) ? realpath(self.dli_fname, NULL)
                                                               : NULL;
}
