/* What is known of each kernel of a context, worked out at its first launch. */
#ifndef CH_KERNEL_H
#define CH_KERNEL_H

#include "base/map.h"
#include "base/vector.h"
#include "code/cubins.h"
#include "vendor/driver.h"

#include <stdbool.h>

struct ch_context;
struct ch_cubin_list;

struct ch_parameter {
    size_t offset, size;
};

/* A module as one context has loaded it. */
struct ch_module {
    CH_VECTOR(CUdeviceptr) variables; /* its __device__, __constant__ and __managed__ data */
    uint64_t cleared_in;              /* the backup that has them all, and found nothing in them */
    bool is_known;                    /* we saw its code, and found all its variables */
};

/* What watching the program's own runs of a kernel has shown of its use of host memory. */
enum ch_host_use {
    CH_HOST_USE_UNWATCHED,
    CH_HOST_USE_NONE,
    CH_HOST_USE_NONE_DESPITE_POINTER,
    CH_HOST_USE_SUSPECTED, /* it, or another kernel of its window */
    CH_HOST_USE_SEEN,
};

struct ch_kernel {
    CUfunction handle;   /* as the program names it: a function, or a library's CUkernel */
    CUfunction function; /* loaded in this context */
    const char *symbol;
    uint64_t symbol_hash;
    char *name; /* demangled */
    struct ch_module *module;
    CH_VECTOR(struct ch_parameter) parameters;
    size_t argument_size;
    size_t local_bytes; /* a thread */
    int registers, static_shared_bytes;
    bool is_excluded;
    bool uses_tensors; /* as far as is known or likely, which only guides the choice of passes */
    bool has_stalled;  /* so it is not waited for again */
    struct ch_habits habits;
    enum ch_host_use host_use;
    void **argument_slots; /* scratch space, so that running a launch allocates nothing */
};

/* Reads the settings that exclude kernels. */
ch_status ch_kernel_load_exclusions(void);

/* Needs no lock while the engine is attached. */
bool ch_kernel_is_excluded(const char *name, const char *symbol);

/* Loads the kernel into the context if the driver has put that off. */
ch_status ch_kernel_find(struct ch_context *context, CUfunction handle, struct ch_kernel **kernel);

/* Registers its variables, if it is new. The candidates are the cubins that it may be. */
ch_status ch_module_find(struct ch_context *context, CUmodule handle,
                         const struct ch_cubin_list *candidates, struct ch_module **found);

/* For when code is unloaded, since handles are then used again. */
void ch_kernel_forget_all(struct ch_context *context);

/* The runtime passes a CUkernel where the driver's signature has a CUfunction. This takes either,
 * and gives the current context's function. */
CUfunction ch_kernel_function(CUfunction handle);

#endif
