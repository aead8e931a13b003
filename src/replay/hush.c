#include "replay/hush.h"

#include "base/log.h"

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

void ch_hush_begin(void)
{
    FILE *expected = real_output;
    if (!filter && !open_filter())
        return;
    filter->_fileno = real_output->_fileno; /* for fileno(stdout); writes do not use it */
    is_hushed = __atomic_compare_exchange_n(&stdout, &expected, filter, false, __ATOMIC_RELEASE,
                                            __ATOMIC_RELAXED);
    if (!is_hushed)
        ch_log_once("other stdout", "the program has assigned to stdout, so whatever its kernels "
                                    "print appears again for each pass: use freopen() instead");
}

void ch_hush_end(void)
{
    FILE *expected = filter;
    if (is_hushed)
        __atomic_compare_exchange_n(&stdout, &expected, real_output, false, __ATOMIC_RELEASE,
                                    __ATOMIC_RELAXED);
    is_hushed = false;
}
