/*
 * The symbols of each cubin that the driver has loaded since we attached. The driver cannot list a
 * module's variables, so this is how a backup learns of them. Has its own leaf lock.
 */
#ifndef CH_CUBINS_H
#define CH_CUBINS_H

#include "base/vector.h"

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

struct ch_cubin {
    CUcontext context;
    uint32_t id;
    unsigned references;
    CH_VECTOR(uint64_t) function_hashes;
    CH_VECTOR(char *) variables;
    bool may_print, uses_heap;
};

struct ch_cubin_list {
    CH_VECTOR(struct ch_cubin *) cubins;
};

void ch_cubins_add(CUcontext context, uint32_t id, const void *bytes, size_t size);
void ch_cubins_remove(CUcontext context, uint32_t id);

/* With NULL, of every context. */
void ch_cubins_forget(CUcontext context);

/* Lists the cubins that define a kernel. Release the list whatever the result. */
ch_status ch_cubins_find(CUcontext context, uint64_t symbol_hash, struct ch_cubin_list *list);
void ch_cubins_release(struct ch_cubin_list *list);

/* Whether any kernel may have called malloc, whose heap only the driver can see. */
bool ch_cubins_use_heap(void);

/* Changes whenever a cubin is loaded. */
uint64_t ch_cubins_generation(void);

#endif
