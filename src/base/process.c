#include "base/process.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_HANDLERS = 16 };

typedef void (*handler_function)(void);

static _Atomic(handler_function) handlers[CH_PROCESS_STEP_COUNT][MAX_HANDLERS];
static atomic_uint started, started_before_fork;

void ch_process_note_start(enum ch_facility facility)
{
    started |= facility;
}

bool ch_process_forked_after(enum ch_facility facility)
{
    return started_before_fork & facility;
}

void ch_process_on(enum ch_process_step step, void (*handler)(void))
{
    for (size_t i = 0; i < MAX_HANDLERS; i++) {
        handler_function found = NULL;
        if (atomic_compare_exchange_strong(&handlers[step][i], &found, handler) || found == handler)
            return;
    }
    abort(); /* the number of handlers is fixed when the library is built */
}

static void take_step(enum ch_process_step step)
{
    int saved_errno = errno;
    handler_function handler;
    for (size_t i = 0; i < MAX_HANDLERS && (handler = handlers[step][i]); i++)
        handler();
    errno = saved_errno;
}

/* No lock is taken before a fork, where it could deadlock with the program's own handlers. */
static void in_forked_child(void)
{
    started_before_fork = atomic_load(&started);
    take_step(CH_IN_FORKED_CHILD);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, in_forked_child);
}

static void at_exit(void)
{
    take_step(CH_AT_EXIT_SETTLE_LAUNCHES);
    take_step(CH_AT_EXIT_COLLECT_RECORDS);
}

void ch_process_watch_exit(enum ch_exit_watch stage)
{
    static atomic_bool is_watching[CH_WATCH_COUNT];
    if (!is_watching[stage] && !atomic_exchange(&is_watching[stage], true))
        is_watching[stage] = atexit(at_exit) == 0;
}

static void at_exit_begin(void *unused)
{
    (void)unused;
    take_step(CH_AT_EXIT_BEGIN);
}

/* The C library runs a thread's destructors first of all, and offers this call to C++ for them. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *in_library);

void ch_process_watch_main_thread(void)
{
    static _Thread_local bool is_known;
    if (!is_known && syscall(SYS_gettid) == getpid())
        __cxa_thread_atexit_impl(at_exit_begin, NULL, &started);
    is_known = true;
}

/* The lowest priority runs last. */
__attribute__((destructor(101))) static void at_end(void)
{
    take_step(CH_AT_END_WRITE_RECORDS);
    take_step(CH_AT_END_CLOSE_FILE);
}
