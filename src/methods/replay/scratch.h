/*
 * Memory that a graph both allocates and frees, as cuBLAS does in a capture. It is gone when the
 * graph is replayed, and nothing in it outlives the graph, so a replay gets memory of ours in its
 * place.
 */
#ifndef CH_SCRATCH_H
#define CH_SCRATCH_H

#include "backup/backup.h"

struct ch_scratch {
    CUdeviceptr base, ours;
    size_t size;
};

typedef CH_VECTOR(struct ch_scratch) ch_scratch_list;

#define CH_SCRATCH_IS_LOST                                                                         \
    "the graph allocates memory, and has pointers to it that a replay cannot follow: count it "    \
    "with a single-pass event set"

/* Fails unless every pointer to such memory can be trusted to be found. */
ch_status ch_scratch_check(void);

/* Changes a clone's pointers to such memory. Ours lasts as long as the backup. */
ch_status ch_scratch_move(ch_scratch_list *moved, const struct ch_backup *backup, struct ch_op *op);

/* Whether the bytes of an upload hold such a pointer. */
bool ch_scratch_is_named_in(const void *bytes, size_t size);

#endif
