/*
 * The symbols of each cubin that the driver has loaded since we attached. The driver cannot list a
 * module's variables, so this is how a backup learns of them. Has its own leaf lock.
 */
#ifndef CH_CUBINS_H
#define CH_CUBINS_H

#include "base/vector.h"
#include "code/polling.h"

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

/* What a kernel's machine code may do. */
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
    uint32_t id;
    unsigned references;
    CH_VECTOR(struct ch_cubin_kernel) kernels;
    CH_VECTOR(char *) variables;
    bool imports_printf, imports_heap;
    bool has_polling_function; /* that its kernels may call */
    bool any_may_wait, is_unreadable;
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

/* The kernel must be the cubin's. */
struct ch_habits ch_cubin_habits(const struct ch_cubin *cubin, uint64_t symbol_hash);

/* Of all the cubins that a context has. */
struct ch_cubin_survey {
    bool any_unreadable, any_may_wait;
    bool had_heap; /* one imported malloc; the heap outlasts it */
};

struct ch_cubin_survey ch_cubins_survey(CUcontext context);

/* Changes whenever a cubin is loaded. */
uint64_t ch_cubins_generation(void);

#endif
