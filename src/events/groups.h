/* Ready sets of events. A chip may lack some of a group's events, which are then left out. */
#ifndef CH_GROUPS_H
#define CH_GROUPS_H

#include <stddef.h>

struct ch_group {
    const char *name;
    const char *const *events; /* ends with NULL */
};

extern const struct ch_group ch_groups[];
extern const size_t ch_group_count;

#endif
