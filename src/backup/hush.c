#include "backup/hush.h"

#include "base/clock.h"
#include "base/tally.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

/* glibc's own stream, which is never freed. One that the program has put in its place is left be.
 */
extern FILE
    standard_output __asm__("_IO_2_1_stdout_"); // NOLINT(cert-fio38-c,misc-non-copyable-objects)
static FILE *const real_output = &standard_output;

/* Never closed: another thread may have taken a copy of `stdout` while this was it. */
static FILE *filter;
static _Thread_local bool is_hushed;
static atomic_bool is_wanted;
static ch_tally syncs;
static _Thread_local ch_tally_stamp own_sync;

static ssize_t write_unless_hushed(void *unused, const char *bytes, size_t size)
{
    (void)unused;
    if (is_hushed)
        return (ssize_t)size;
    /* The writer's own fflush would not reach the real stream. */
    size_t written = fwrite(bytes, 1, size, real_output);
    fflush(real_output);
    return (ssize_t)written;
}

/* Other threads may lock one of the two streams and unlock the other, so they share a lock. */
static bool open_filter(void)
{
    filter = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_unless_hushed});
    if (!filter)
        return false;
    setvbuf(filter, NULL, _IONBF, 0);
    filter->_lock = real_output->_lock;
    return true;
}

bool ch_hush_enter_sync(void)
{
    ch_tally_enter(&syncs, &own_sync);
    if (!is_wanted)
        return true;
    ch_hush_leave_sync();
    return false;
}

void ch_hush_leave_sync(void)
{
    ch_tally_leave(&syncs, &own_sync);
}

void ch_hush_forget_syncs(void)
{
    ch_tally_forget(&syncs);
}

/* The device is drained, so they are about to return. */
static ch_status wait_for_syncs(void)
{
    for (uint64_t start = ch_now_ns(); ch_tally_has_others(&syncs, 0); sched_yield())
        if (ch_now_ns() - start > CH_NS_PER_SECOND)
            return ch_fail(CH_ETIMEOUT, "it may print, and another thread was waiting for a GPU, "
                                        "which would print a replay's output too: count it with a "
                                        "single-pass event set");
    return CH_OK;
}

ch_status ch_hush_begin(void)
{
    FILE *expected = real_output;
    is_wanted = true;
    CH_TRY(wait_for_syncs());
    if (!filter && !open_filter())
        return ch_fail_memory();
    filter->_fileno = real_output->_fileno; /* for fileno(stdout); writes do not use it */
    is_hushed = __atomic_compare_exchange_n(&stdout, &expected, filter, false, __ATOMIC_RELEASE,
                                            __ATOMIC_RELAXED);
    if (!is_hushed)
        return ch_fail(CH_ENOSUPPORT, "it may print, and the program has assigned to stdout, so a "
                                      "replay's output could not be held back: use freopen()");
    return CH_OK;
}

void ch_hush_end(void)
{
    FILE *expected = filter;
    if (is_hushed)
        __atomic_compare_exchange_n(&stdout, &expected, real_output, false, __ATOMIC_RELEASE,
                                    __ATOMIC_RELAXED);
    is_hushed = false;
    is_wanted = false;
}
