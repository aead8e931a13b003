/*
 * The registry of loaded code: each cubin that the driver has loaded since we attached. The driver
 * cannot list a module's variables or give back its code, so this is how a backup or a service
 * learns of them. Has its own leaf lock.
 */
#ifndef CH_CUBINS_H
#define CH_CUBINS_H

#include "code/cubin.h"

/* Sees each readable cubin on the thread that loads it, before any other thread can. The driver may
 * hold its own locks. `elf` is good only during the call: ch_cubin_keep_bytes() keeps it. */
typedef void (*ch_cubin_watcher)(struct ch_cubin *cubin, const struct ch_elf *elf);

/* For the life of the process. Adding a watcher again does nothing. */
ch_status ch_cubins_watch(ch_cubin_watcher watcher);

struct ch_cubin_list {
    CH_VECTOR(struct ch_cubin *) cubins;
};

void ch_cubins_add(CUcontext context, uint32_t id, const void *bytes, size_t size);
void ch_cubins_remove(CUcontext context, uint32_t id);

/* With NULL, of every context. */
void ch_cubins_forget(CUcontext context);

/* List the cubins that define a kernel or a variable. Release the list whatever the result. */
ch_status ch_cubins_find(CUcontext context, uint64_t symbol_hash, struct ch_cubin_list *list);
ch_status ch_cubins_find_variable(CUcontext context, const char *name, struct ch_cubin_list *list);
void ch_cubins_release(struct ch_cubin_list *list);

/* A cubin that is held outlasts its unloading. Dropping NULL does nothing. */
void ch_cubins_hold(struct ch_cubin *cubin);
void ch_cubins_drop(struct ch_cubin *cubin);

/*
 * CUPTI does not say which handle a cubin becomes, and names are not unique: Triton gives one to
 * all the variants of a kernel. So a cubin is bound to a handle when cuModuleLoad returns it, or
 * when it is the only unbound one that defines a kernel of that module. The second gives it held.
 */
void ch_cubins_bind_id(CUcontext context, uint32_t id, CUmodule handle);
ch_status ch_cubins_bind(CUcontext context, CUmodule handle, uint64_t symbol_hash,
                         struct ch_cubin **cubin);

/* Of all the cubins that a context has. */
struct ch_cubin_survey {
    bool any_unreadable, any_may_wait;
    bool had_heap; /* one imported malloc; the heap outlasts it */
};

struct ch_cubin_survey ch_cubins_survey(CUcontext context);

/* Changes whenever a cubin is loaded. */
uint64_t ch_cubins_generation(void);

#endif
