/* Every allocation that the program has made since we attached. The gate guards it. */
#ifndef CH_REGISTRY_H
#define CH_REGISTRY_H

#include "base/vector.h"
#include "vendor/driver.h"

#include <stdbool.h>
#include <stdint.h>

enum ch_memory_kind {
    CH_MEMORY_DEVICE,
    CH_MEMORY_HOST,  /* pinned, registered or managed: the host can change it at any time */
    CH_MEMORY_GRAPH, /* a graph's allocation node: mapped only some of the time */
};

/* How the program got it. */
enum ch_allocator {
    CH_ALLOCATOR_NONE, /* a variable, an import, or a graph's node */
    CH_ALLOCATOR_PLAIN,
    CH_ALLOCATOR_POOL,
    CH_ALLOCATOR_MAPPING,
    CH_ALLOCATOR_ARRAY, /* whose base is its handle, so it is kept apart from the rest */
};

struct ch_allocation {
    CUdeviceptr base;
    size_t size;
    enum ch_memory_kind kind;
    enum ch_allocator allocator;
    CUcontext context; /* that it ends with; NULL for pools, mappings and managed variables */
    CUdevice device;
    bool is_shared; /* with another process, GPU or network card */
    bool is_variable, is_managed, is_registered, is_read_only;
    bool is_plain_pinned;   /* the CPU can read it quickly, for as long as it is here */
    bool is_scratch;        /* its graph also frees it */
    bool is_wanted;         /* kernels have used it, so it is saved first when room is short */
    unsigned ipc_opens;     /* it stays mapped until as many closes */
    uint64_t mapped_handle; /* of a virtual memory mapping */
    uint64_t saved_in;      /* the backup that has a copy of it */
    bool leads_to_host, leads_to_shared; /* that backup found such a pointer in it */
};

struct ch_surface {
    CUcontext context;
    CUsurfObject object;
    CUarray array;
};

/* All memory of the owner is shared with the user. */
struct ch_peer_access {
    CUcontext owner, user;
};

struct ch_registry {
    CH_VECTOR(struct ch_surface) surfaces;
    CH_VECTOR(struct ch_peer_access) peer_accesses;
    size_t host_count, shared_count, shared_host_count, plain_pinned_count, managed_count,
        host_bytes, managed_bytes, scratch_bytes;
    CUdeviceptr lowest, highest; /* bounds on all that has ever been in it */
    bool pools_are_shared;
    bool program_allocates_in_graphs; /* and not only its libraries */
    bool has_foreign_arrays;          /* of a graphics library */
    bool reaches_peers;               /* kernels may use another GPU's memory */
};

extern struct ch_registry ch_registry;

/* Notes that the context, or with NULL any, may have memory that is not registered. `reason` is a
 * literal, and ends the sentence "only a checkpoint can back it up, since". */
void ch_registry_doubt(CUcontext context, const char *reason);
#define CH_LOST_TRACK "an allocation could not be recorded"
#define CH_UNKNOWN_VARIABLES "the variables of a module could not be found"
#define CH_LATE_ATTACH "the program used CUDA before cudahook attached"

/* The reason, or NULL. */
const char *ch_registry_doubt_of(CUcontext context);

/* Replaces whatever it overlaps. A failure puts its context in doubt. */
ch_status ch_registry_add(const struct ch_allocation *allocation);

/* Asks the driver what kind of memory a module's variable is. */
ch_status ch_registry_add_variable(CUdeviceptr address, size_t size, CUcontext context);

/* Any allocation that overlaps the range, or NULL. */
struct ch_allocation *ch_registry_find(CUdeviceptr address, size_t size);

void ch_registry_remove(struct ch_allocation *allocation);
void ch_registry_share(struct ch_allocation *allocation);

/* For shared memory that could not be recorded. Only refusing every backup is then safe. */
void ch_registry_lose_shared(CUcontext context);
bool ch_registry_is_shared(const struct ch_allocation *allocation);
bool ch_registry_shares_any(void);

/* All allocations by address; good until the next change. */
ch_status ch_registry_list(struct ch_allocation *const **allocations, size_t *count);

/* Drops the variables that an unloaded module or a context has taken with it. */
void ch_registry_prune_variables(void);

/* Drops what ends with a context; with NULL, everything. */
void ch_registry_forget(CUcontext context);

/* What the driver says of an address. The size is 0 if it knows nothing. */
ch_status ch_allocation_query(CUdeviceptr address, struct ch_allocation *allocation);

#endif
