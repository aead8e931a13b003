#include "replay/hush.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

/* Never closed: another thread may have taken a copy of `stdout` while this was it. */
static FILE *filter;
static _Atomic(FILE *) real_output;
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

void ch_hush_begin(void)
{
    if (!filter) {
        filter = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_unless_hushed});
        if (!filter)
            return;
        setvbuf(filter, NULL, _IONBF, 0);
    }
    if (stdout != filter)
        real_output = stdout;
    filter->_fileno = real_output->_fileno; /* for fileno(stdout); writes do not use it */
    is_hushed = true;
    __atomic_store_n(&stdout, filter, __ATOMIC_RELEASE);
}

void ch_hush_end(void)
{
    FILE *expected = filter;
    if (is_hushed)
        __atomic_compare_exchange_n(&stdout, &expected, real_output, false, __ATOMIC_RELEASE,
                                    __ATOMIC_RELAXED);
    is_hushed = false;
}
