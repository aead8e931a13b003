#include "base/host_memory.h"

#include "base/proc.h"
#include "base/vector.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t ch_host_memory_free(void)
{
    size_t kilobytes = ch_proc_number("/proc", "meminfo", "MemAvailable:");
    return kilobytes == SIZE_MAX ? 0 : kilobytes * 1024;
}

struct cgroup_files {
    const char *folder, *limit, *usage, *cache_labels[2];
};

static const struct cgroup_files version_1 = {"/memory",
                                              "memory.limit_in_bytes",
                                              "memory.usage_in_bytes",
                                              {"total_active_file ", "total_inactive_file "}};
static const struct cgroup_files version_2 = {
    "", "memory.max", "memory.current", {"active_file ", "inactive_file "}};

/* The kernel drops cached files before it lets a cgroup run out. */
static size_t cgroup_usage(const char *folder, const struct cgroup_files *files)
{
    size_t usage = ch_proc_number(folder, files->usage, "");
    for (size_t i = 0; usage != SIZE_MAX && i < CH_COUNT_OF(files->cache_labels); i++) {
        size_t cache = ch_proc_number(folder, "memory.stat", files->cache_labels[i]);
        usage -= cache == SIZE_MAX ? 0 : CH_MIN(cache, usage);
    }
    return usage;
}

/* A limit may be set on any ancestor, as batch systems do for a whole job. */
static size_t room_in(const char *mount, const struct cgroup_files *files, const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", mount, files->folder, path);
    size_t room = SIZE_MAX;
    while (strlen(folder) >= strlen(mount) + strlen(files->folder)) {
        size_t limit = ch_proc_number(folder, files->limit, "");
        size_t usage = limit == SIZE_MAX ? SIZE_MAX : cgroup_usage(folder, files);
        if (usage != SIZE_MAX)
            room = CH_MIN(room, limit - CH_MIN(limit, usage));
        *strrchr(folder, '/') = 0;
    }
    return room;
}

size_t ch_host_memory_cgroup_room(const char *mount, char *memberships)
{
    size_t least = SIZE_MAX;
    for (const char *line; (line = strsep(&memberships, "\n"));) {
        const char *controller = strstr(line, ":memory:");
        size_t room = SIZE_MAX;
        if (!strncmp(line, "0::", 3))
            room = room_in(mount, &version_2, line + 3);
        else if (controller)
            room = room_in(mount, &version_1, controller + strlen(":memory:"));
        least = CH_MIN(least, room);
    }
    return least;
}

size_t ch_host_memory_allowed(void)
{
    char memberships[PATH_MAX];
    ch_proc_read(memberships, sizeof memberships, "/proc/self/cgroup");
    size_t available = ch_host_memory_free();
    size_t room = ch_host_memory_cgroup_room("/sys/fs/cgroup", memberships);
    return CH_MIN(available, room);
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
