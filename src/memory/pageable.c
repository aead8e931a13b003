#include "memory/pageable.h"

#include "base/proc.h"
#include "base/vector.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

long ch_pageable_faults(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_majflt;
}

/* Under HMM, a page that is on a GPU looks as if it were swapped out. */
static bool has_swapped_page(const struct ch_mapping *mapping, void *argument)
{
    enum { SWAPPED_BIT = 62 };
    const int *pagemap = argument;
    uint64_t entries[512], page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t page = mapping->start / page_size, end = mapping->end / page_size;
    for (; mapping->is_writable && !mapping->is_shared && page < end;
         page += CH_COUNT_OF(entries)) {
        ssize_t bytes =
            pread(*pagemap, entries, CH_MIN(end - page, CH_COUNT_OF(entries)) * 8, (off_t)page * 8);
        for (ssize_t i = 0; i < bytes / 8; i++)
            if (entries[i] >> SWAPPED_BIT & 1)
                return true;
    }
    return false;
}

static bool has_processors(const char *nodes, unsigned long node)
{
    char list[16];
    ch_proc_read(list, sizeof list, "%s/node%lu/cpulist", nodes, node);
    return *list != '\n';
}

/* Under ATS, a GPU's memory is a NUMA node with no processors. A mapping's line has "N1=7" for 7
 * pages on node 1. */
static bool has_page_on_gpu_node(const char *process, const char *nodes)
{
    char line[PATH_MAX + 256];
    snprintf(line, sizeof line, "%s/numa_maps", process);
    FILE *maps = fopen(line, "re");
    uint64_t checked = 0;
    bool found = false;
    while (maps && !found && fgets(line, sizeof line, maps)) {
        for (char *at = strstr(line, "/dev/nvidia") ? NULL : line; at && (at = strstr(at, " N"));) {
            unsigned long node = strtoul(at + 2, &at, 10);
            if (*at != '=' || (node < 64 && checked >> node & 1))
                continue;
            checked |= node < 64 ? UINT64_C(1) << node : 0;
            found |= !has_processors(nodes, node);
        }
    }
    if (maps)
        fclose(maps);
    return found;
}

bool ch_pageable_has_left_host(const char *process, const char *nodes)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/pagemap", process);
    int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        return true; /* for all we know */
    bool has_left = ch_proc_any_mapping(process, has_swapped_page, &pagemap);
    close(pagemap);
    return has_left || has_page_on_gpu_node(process, nodes);
}
