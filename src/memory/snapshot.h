/* A copy of all pinned memory, which the CPU makes and compares. That is quick for a little of it,
 * and does not get in the way of the program's kernels. The gate guards it. */
#ifndef CH_SNAPSHOT_H
#define CH_SNAPSHOT_H

#include "memory/registry.h"

struct ch_snapshot_span {
    const void *live;
    size_t size;
};

struct ch_snapshot {
    CH_VECTOR(struct ch_snapshot_span) spans;
    char *bytes; /* NULL if none has been taken */
};

bool ch_snapshot_is_possible(void);

/* It must be dropped before any of that memory is freed. */
ch_status ch_snapshot_take(struct ch_snapshot *snapshot);
void ch_snapshot_drop(struct ch_snapshot *snapshot);

/* False if none has been taken. */
bool ch_snapshot_matches(const struct ch_snapshot *snapshot);

#endif
