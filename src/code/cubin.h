/* What one cubin holds, and what its kernels' machine code may do. */
#ifndef CH_CUBIN_H
#define CH_CUBIN_H

#include "base/map.h"
#include "base/vector.h"
#include "code/elf.h"
#include "code/polling.h"

#include <cuda.h>

struct ch_habits {
    bool may_wait; /* for the host or another kernel */
    bool may_print, uses_heap;
};

struct ch_cubin_kernel {
    uint64_t symbol_hash;
    struct ch_polling code;
    bool uses_heap;
};

struct ch_cubin {
    CUcontext context;
    uint32_t id;     /* CUPTI's */
    CUmodule handle; /* NULL until it is bound */
    unsigned references;
    struct ch_elf elf; /* has bytes only after ch_cubin_keep_bytes() */
    CH_VECTOR(struct ch_cubin_kernel) kernels;
    CH_VECTOR(char *) variables;
    bool imports_printf, imports_heap;
    bool has_polling_function; /* that its kernels may call */
    bool any_may_wait, is_unreadable;
    /* These are the instruction tracer's. */
    bool is_rewritten; /* so it is not the program's, and is never bound */
    _Atomic bool is_nvidias;
    struct ch_map listings;
    void (*free_listing)(void *listing);
};

/* Also notes its kernels' traits. */
ch_status ch_cubin_read(struct ch_cubin *cubin, const struct ch_elf *elf);

/* Copies the bytes into `cubin->elf`, unless it has them. */
ch_status ch_cubin_keep_bytes(struct ch_cubin *cubin, const struct ch_elf *elf);

void ch_cubin_free(struct ch_cubin *cubin);

/* NULL if it has none of that name. */
const struct ch_cubin_kernel *ch_cubin_kernel(const struct ch_cubin *cubin, uint64_t symbol_hash);

/* The kernel must be the cubin's. */
struct ch_habits ch_cubin_habits(const struct ch_cubin *cubin, uint64_t symbol_hash);

#endif
