#include "base/host_memory.h"

#include "base/vector.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The number that follows `label` at the start of a line, or SIZE_MAX. */
static size_t read_number(const char *folder, const char *name, const char *label)
{
    char text[PATH_MAX + 64];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    size_t number = SIZE_MAX;
    while (file && number == SIZE_MAX && fgets(text, sizeof text, file)) {
        if (strncmp(text, label, strlen(label)) != 0)
            continue;
        char *start = text + strlen(label), *end;
        unsigned long long found = strtoull(start, &end, 10);
        if (end != start)
            number = found;
    }
    if (file)
        fclose(file);
    return number;
}

size_t ch_host_memory_free(void)
{
    size_t kilobytes = read_number("/proc", "meminfo", "MemAvailable:");
    return kilobytes == SIZE_MAX ? 0 : kilobytes * 1024;
}

/* A limit may be set on any ancestor, as batch systems do for a whole job. */
static size_t cgroup_room(const char *root, const char *path, const char *limit_file,
                          const char *usage_file)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%.*s", root, (int)strcspn(path, "\n"), path);
    size_t room = SIZE_MAX;
    while (strlen(folder) >= strlen(root)) {
        size_t limit = read_number(folder, limit_file, "");
        size_t usage = read_number(folder, usage_file, "");
        if (limit != SIZE_MAX && usage != SIZE_MAX)
            room = CH_MIN(room, limit - CH_MIN(limit, usage));
        *strrchr(folder, '/') = 0;
    }
    return room;
}

size_t ch_host_memory_allowed(void)
{
    size_t allowed = ch_host_memory_free();
    FILE *file = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX / 2];
    while (file && fgets(line, sizeof line, file)) {
        const char *version_1 = strstr(line, ":memory:");
        size_t room = SIZE_MAX;
        if (!strncmp(line, "0::", 3))
            room = cgroup_room("/sys/fs/cgroup", line + 3, "memory.max", "memory.current");
        else if (version_1)
            room = cgroup_room("/sys/fs/cgroup/memory", version_1 + strlen(":memory:"),
                               "memory.limit_in_bytes", "memory.usage_in_bytes");
        allowed = CH_MIN(allowed, room);
    }
    if (file)
        fclose(file);
    return allowed;
}

bool ch_host_memory_is_readable(uint64_t address)
{
    /* The kernel reads the mask before it rejects the operation, so the call changes nothing. */
    const long invalid_operation = -1, mask_size = 8;
    return address >= 8 &&
           syscall(SYS_rt_sigprocmask, invalid_operation, address & ~UINT64_C(7), NULL, mask_size) <
               0 &&
           errno != EFAULT;
}
