#ifndef CH_HOST_MEMORY_H
#define CH_HOST_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the machine has free, and how much of that this process's cgroup lets it take. */
size_t ch_host_memory_free(void);
size_t ch_host_memory_allowed(void);

/* What the cgroups allow, given the text of /proc/self/cgroup; SIZE_MAX if they set no limit. */
size_t ch_host_memory_cgroup_room(const char *mount, char *memberships);

/* Whether this process can read the address. Never faults. */
bool ch_host_memory_is_readable(uint64_t address);

#endif
