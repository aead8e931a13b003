/*
 * Memory that a graph both allocates and frees, as cuBLAS does in a capture. It is gone when the graph
 * is replayed, and nothing in it outlives the graph, so a replay gets memory of ours in its place.
 */
#ifndef CH_SCRATCH_H
#define CH_SCRATCH_H

#include "backup/backup.h"

struct ch_scratch {
    CUdeviceptr base, ours;
    size_t size;
};

typedef CH_VECTOR(struct ch_scratch) ch_scratch_list;

/* Changes a clone's pointers to such memory. Ours lasts as long as the backup. */
ch_status ch_scratch_move(ch_scratch_list *moved, const struct ch_backup *backup, struct ch_op *op);

#endif
