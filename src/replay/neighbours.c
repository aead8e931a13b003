#include "replay/neighbours.h"

#include "base/log.h"
#include "replay/registry.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

struct loaded_libraries {
    char mpi_path[PATH_MAX];
    bool has_ucx;
};

static int note_library(struct dl_phdr_info *info, size_t size, void *result)
{
    (void)size;
    struct loaded_libraries *loaded = result;
    const char *slash = strrchr(info->dlpi_name, '/');
    const char *name = slash ? slash + 1 : info->dlpi_name;
    if (!loaded->mpi_path[0] && !strncmp(name, "libmpi", strlen("libmpi")))
        snprintf(loaded->mpi_path, sizeof loaded->mpi_path, "%s", info->dlpi_name);
    loaded->has_ucx |= !strncmp(name, "libuct_cuda", strlen("libuct_cuda"));
    return 0;
}

typedef int mpi_initialized_function(int *);
static _Atomic(mpi_initialized_function *) mpi_initialized;

/* Python loads its MPI privately, where the default search does not look. The library is kept
 * open, and the name is the one that tools do not wrap. */
static void find_mpi(const char *path)
{
    void *library = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    mpi_initialized = __extension__(mpi_initialized_function *)
        dlsym(library ? library : RTLD_DEFAULT, "PMPI_Initialized");
}

void ch_neighbours_prepare(void)
{
    struct loaded_libraries loaded = {0};
    if (mpi_initialized)
        return;
    dl_iterate_phdr(note_library, &loaded);
    find_mpi(loaded.mpi_path);
}

static bool mpi_has_started(const char *path)
{
    if (!mpi_initialized && *path)
        find_mpi(path);
    mpi_initialized_function *initialized = mpi_initialized;
    int has_started = 0;
    if (initialized)
        initialized(&has_started);
    return has_started;
}

static bool any_mapping(bool (*matches)(const char *line))
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[PATH_MAX + 128];
    bool found = false;
    while (maps && !found && fgets(line, sizeof line, maps))
        found = matches(line);
    if (maps)
        fclose(maps);
    return found;
}

static bool is_nccl_segment(const char *line)
{
    return strstr(line, "/dev/shm/nccl-");
}

const char *ch_neighbours_communication_library(void)
{
    /* UCX loads its CUDA transport when it starts. NCCL is loaded by many programs that never use
     * it, but a communicator maps shared memory. */
    struct loaded_libraries loaded = {0};
    dl_iterate_phdr(note_library, &loaded);
    if (mpi_has_started(loaded.mpi_path))
        return "MPI";
    if (loaded.has_ucx)
        return "UCX";
    return any_mapping(is_nccl_segment) ? "NCCL" : NULL;
}

static bool is_pinned(const char *line)
{
    struct ch_allocation found;
    return strstr(line, "/dev/zero") &&
           ch_allocation_query(strtoull(line, NULL, 16), &found) == CH_OK && found.size &&
           found.kind == CH_MEMORY_HOST;
}

bool ch_neighbours_have_pinned_memory(void)
{
    return ch_registry.host_count || any_mapping(is_pinned);
}

/* The driver hands out its address space in blocks of this size, each from its start. */
static bool has_allocation(const char *line)
{
    const uint64_t block = 2 << 20, most_probed = UINT64_C(1) << 40;
    char *rest;
    uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
    bool is_reserved = strstr(line, " ---p ") && !strchr(line, '/');
    if (!is_reserved && !strstr(line, "/dev/"))
        return false;
    struct ch_allocation found = {0};
    for (uint64_t at = start; at < end; at = (at / block + 1) * block) {
        if (at - start > most_probed || ch_allocation_query(at, &found) != CH_OK || found.size) {
            ch_log_debug("%zu bytes at %#llx are older than the attach", found.size,
                         (unsigned long long)at);
            return true;
        }
    }
    return false;
}

bool ch_neighbours_have_allocations(void)
{
    return any_mapping(has_allocation);
}
