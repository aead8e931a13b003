#include "memory/solitude.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/proc.h"
#include "base/settings.h"
#include "base/thread.h"
#include "memory/neighbours.h"
#include "memory/registry.h"

#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* OpenMP's threads spin for some milliseconds before they sleep. */
enum { SETTLING_NS = 30000000, NAP_NS = 200000 };

struct census {
    long self;
    size_t switches; /* of all the sleepers together */
    bool has_runner;
};

/* The driver's own run a function of the program's only for a stream, and those are drained. */
static bool is_helper(const char *folder)
{
    char name[32];
    ch_proc_read(name, sizeof name, "%s/comm", folder);
    name[strcspn(name, "\n")] = '\0';
    size_t digits = strncmp(name, "cuda", 4) ? 0 : strspn(name + 4, "0123456789abcdef");
    return !strcmp(name, CH_THREAD_NAME) || !strcmp(name, CH_CONTEXT_THREAD_NAME) ||
           (digits >= 8 && !name[4 + digits]);
}

static bool is_cupti_code(const struct ch_mapping *mapping, void *found)
{
    bool matches = mapping->is_executable && strstr(mapping->path, "/libcupti");
    if (matches)
        *(struct ch_mapping *)found = *mapping;
    return matches;
}

/*
 * CUPTI's threads have the name of whichever thread was in the driver when they were started, so
 * they are known by their start routine. The C library keeps that in the thread's descriptor, a
 * little after the list of robust mutexes, whose place the kernel tells.
 */
static bool is_cuptis(long thread)
{
    static struct ch_mapping code;
    uint64_t words[176];
    struct iovec ours = {words, sizeof words}, theirs;
    if ((!code.end && !ch_proc_any_mapping("/proc/self", is_cupti_code, &code)) ||
        syscall(SYS_get_robust_list, thread, &theirs.iov_base, &theirs.iov_len))
        return false;
    theirs.iov_len = sizeof words;
    ssize_t bytes = process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0);
    for (ssize_t i = 0; i < bytes / 8; i++)
        if (words[i] >= code.start && words[i] < code.end)
            return true;
    return false;
}

/* pthread_join() waits on a futex that is not private, for as long as that holds the thread's id.
 */
static bool is_thread_id(unsigned long long value)
{
    return value && !syscall(SYS_tgkill, getpid(), (pid_t)value, 0);
}

/* The kernel gives the number of the call that a thread is blocked in, and then its arguments. */
static bool waits_for_a_thread(char *call)
{
    enum { NUMBER, ADDRESS, OPERATION, VALUE, TIMEOUT, FIELDS };
    unsigned long long field[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        field[i] = strtoull(call, &call, 0);
    int command = (int)field[OPERATION] & FUTEX_CMD_MASK;
    return field[NUMBER] == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
           !field[TIMEOUT] && (field[OPERATION] & FUTEX_PRIVATE_FLAG || is_thread_id(field[VALUE]));
}

static bool may_act(long thread, void *argument)
{
    struct census *census = argument;
    char folder[48], call[256];
    snprintf(folder, sizeof folder, "/proc/self/task/%ld", thread);
    if (thread == census->self || is_helper(folder) || is_cuptis(thread))
        return false;
    ch_proc_read(call, sizeof call, "%s/syscall", folder);
    /* A thread that is just ending has no call to show. */
    census->has_runner = !*call || *call == '-' || !strncmp(call, "running", strlen("running"));
    census->switches += ch_proc_number(folder, "status", "voluntary_ctxt_switches:") + 1;
    if (waits_for_a_thread(call))
        return false;
    ch_log_debug("thread %ld may act: its system call is %.*s", thread, (int)strcspn(call, "\n"),
                 call);
    return true;
}

/* One look is not enough: a thread may wake one that has been seen, and then fall asleep itself. */
static bool have_all_settled(uint64_t patience_ns)
{
    size_t before = 0;
    for (uint64_t start = ch_now_ns(), looks = 0;; looks++) {
        struct census census = {.self = syscall(SYS_gettid)};
        bool is_awake = ch_proc_any_id("/proc/self/task", may_act, &census);
        if (!is_awake && census.switches == before)
            return true;
        if ((is_awake && !census.has_runner) || (looks && ch_now_ns() - start > patience_ns))
            return false;
        before = is_awake ? 0 : census.switches;
        if (is_awake && patience_ns)
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
}

bool ch_solitude_has_threads(void)
{
    static bool had_threads;
    had_threads =
        !ch_setting_number(CH_SETTING_ALONE) && !have_all_settled(had_threads ? 0 : SETTLING_NS);
    return had_threads;
}

const char *ch_solitude_company(bool knows_all)
{
    static char clause[64];
    if (ch_setting_number(CH_SETTING_ALONE))
        return NULL;
    if (ch_solitude_has_threads())
        return "another thread was awake or could wake";
    if (ch_registry.shared_host_count)
        return "a network card, another device or another process had been given pinned memory";
    /* Host memory is not searched, and may hold a pointer to it. */
    if (ch_registry_shares_any())
        return "device memory was shared with another process, GPU or network card";
    const char *library = ch_neighbours_communication_library();
    if (library) {
        snprintf(clause, sizeof clause, "%s was in use", library);
        return clause;
    }
    /* Memory that was exported before the attach leaves no trace in this process. */
    if (!knows_all && ch_neighbours_have_other_cuda_process("/proc"))
        return "another CUDA process, which may have opened this one's memory, was running";
    return ch_neighbours_share_host_memory(knows_all)
               ? "another process shared memory with this one"
               : NULL;
}
