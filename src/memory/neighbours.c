#include "memory/neighbours.h"

#include "base/log.h"
#include "base/proc.h"
#include "memory/registry.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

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

/* What maps one of these can have a process, a card or the kernel write to pinned memory. */
static bool shows_a_writer(const struct ch_mapping *mapping, void *name)
{
    static const char *const signs[][2] = {
        {"/dev/shm/nccl-", "NCCL"},         {"/dev/infiniband/", "InfiniBand"},
        {"/dev/cxi", "Slingshot"},          {"/dev/hfi1", "Omni-Path"},
        {"[io_uring]", "asynchronous I/O"}, {"[aio]", "asynchronous I/O"}};
    for (size_t i = 0; i < CH_COUNT_OF(signs); i++) {
        if (strstr(mapping->path, signs[i][0])) {
            *(const char **)name = signs[i][1];
            return true;
        }
    }
    return false;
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
    const char *name = NULL;
    ch_proc_any_mapping("/proc/self", shows_a_writer, (void *)&name);
    return name;
}

/* The driver hands out its address space in blocks of this size, each from its start. */
static bool has_allocation(const struct ch_mapping *mapping, void *unused)
{
    (void)unused;
    const uint64_t block = 2 << 20;
    const uint64_t most_probed = UINT64_C(1) << 43; /* AddressSanitizer's heap is half of that */
    uint64_t start = mapping->start, end = mapping->end;
    bool is_reserved = !mapping->is_readable && !*mapping->path;
    if (!is_reserved && !strstr(mapping->path, "/dev/"))
        return false;
    struct ch_allocation found = {0};
    for (uint64_t at = start; at < end; at = (at / block + 1) * block) {
        if (end - start > most_probed || ch_allocation_query(at, &found) != CH_OK || found.size) {
            ch_log_debug("%zu bytes at %#llx are older than the attach", found.size,
                         (unsigned long long)at);
            return true;
        }
    }
    return false;
}

static bool is_driver_mapping(const struct ch_mapping *mapping, void *unused)
{
    (void)unused;
    return !strcmp(mapping->path, "/dev/nvidia-uvm");
}

/* The driver keeps such a mapping of its own. Small allocations share one, whose first may be free.
 */
static bool has_managed(const struct ch_mapping *mapping, void *unused)
{
    enum { ALIGNMENT = 256 };
    struct ch_allocation found;
    if (!is_driver_mapping(mapping, unused))
        return false;
    for (uint64_t at = mapping->start; at < mapping->end; at += ALIGNMENT)
        if (ch_allocation_query(at, &found) != CH_OK || found.is_managed)
            return true;
    return false;
}

bool ch_neighbours_have_managed(void)
{
    return ch_proc_any_mapping("/proc/self", has_managed, NULL);
}

bool ch_neighbours_have_allocations(void)
{
    return ch_proc_any_mapping("/proc/self", has_allocation, NULL) || ch_neighbours_have_managed();
}

/* Pinned memory is a shared mapping of this too, but only a fork can pass that on. */
static bool is_anonymous(const struct ch_mapping *mapping)
{
    return !strncmp(mapping->path, "/dev/zero", strlen("/dev/zero"));
}

struct sharing_search {
    bool knows_all;
    CH_VECTOR(uint64_t) inodes;
};

/* Any part of a mapping may have been registered before the attach. */
static bool may_be_known_to_driver(const struct ch_mapping *mapping)
{
    enum { PAGE = 4096, MOST_PROBED = 64 << 20 };
    struct ch_allocation found;
    for (uint64_t at = mapping->start; at < mapping->end; at += PAGE)
        if (at - mapping->start > MOST_PROBED || ch_allocation_query(at, &found) != CH_OK ||
            found.size)
            return true;
    return false;
}

static bool is_open_to_others(const struct ch_mapping *mapping, void *argument)
{
    struct sharing_search *search = argument;
    if (!mapping->is_shared || !mapping->is_writable || strstr(mapping->path, "/dev/nvidia"))
        return false;
    const struct ch_allocation *known =
        ch_registry_find(mapping->start, mapping->end - mapping->start);
    if (!known && (search->knows_all || !may_be_known_to_driver(mapping)))
        return false;
    /* Anonymous memory that the program shares itself may have gone to any relative. */
    return (known && known->is_registered) || !is_anonymous(mapping) ||
           ch_vector_push(&search->inodes, mapping->inode) != CH_OK;
}

static bool is_also_ours(const struct ch_mapping *mapping, void *argument)
{
    const struct sharing_search *search = argument;
    for (size_t i = 0; mapping->is_shared && is_anonymous(mapping) && i < search->inodes.count; i++)
        if (search->inodes.items[i] == mapping->inode)
            return true;
    return false;
}

static bool maps_ours(long process, struct sharing_search *search)
{
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%ld", process);
    return ch_proc_any_mapping(folder, is_also_ours, search);
}

static bool is_child_with_ours(long process, void *search)
{
    siginfo_t unused;
    return !waitid(P_PID, (id_t)process, &unused, WEXITED | WNOHANG | WNOWAIT) &&
           maps_ours(process, search);
}

static bool has_child_with_ours(struct sharing_search *search)
{
    siginfo_t unused;
    return !waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) &&
           ch_proc_any_id("/proc", is_child_with_ours, search);
}

bool ch_neighbours_share_host_memory(bool knows_all)
{
    struct sharing_search search = {.knows_all = knows_all};
    bool shares = ch_proc_any_mapping("/proc/self", is_open_to_others, &search);
    if (!shares && search.inodes.count)
        shares = has_child_with_ours(&search) ||
                 (ch_proc_is_fork("/proc/self") && maps_ours(getppid(), &search));
    ch_vector_free(&search.inodes);
    return shares;
}

static bool uses_cuda(long process, const char *proc)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%ld", proc, process);
    return ch_proc_any_mapping(folder, is_driver_mapping, NULL);
}

static bool is_other_user_of_cuda(long process, void *proc)
{
    return process != getpid() && uses_cuda(process, *(const char **)proc);
}

bool ch_neighbours_have_other_cuda_process(const char *proc)
{
    return uses_cuda(getpid(), proc) && ch_proc_any_id(proc, is_other_user_of_cuda, (void *)&proc);
}

static bool count_context(long thread, void *count)
{
    char name[32];
    ch_proc_read(name, sizeof name, "/proc/self/task/%ld/comm", thread);
    *(size_t *)count += !strcmp(name, CH_CONTEXT_THREAD_NAME "\n");
    return false;
}

size_t ch_neighbours_count_contexts(void)
{
    size_t count = 0;
    ch_proc_any_id("/proc/self/task", count_context, &count);
    return count;
}
