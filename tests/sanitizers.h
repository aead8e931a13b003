/* Lets the real CUPTI run inside a test that is built with ASan or TSan. Part of tap.h. */
#ifndef SANITIZERS_H
#define SANITIZERS_H

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#else
#define __lsan_disable() /* NOLINT(*-reserved-identifier) */
#define __lsan_enable()  /* NOLINT(*-reserved-identifier) */
#endif

#if (defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)) && !defined(__cplusplus)
#include <dlfcn.h>

/* CUPTI opens its helper libraries with RTLD_DEEPBIND, on which the sanitizers abort. */
__attribute__((weak, visibility("default"))) void *dlopen(const char *file, int flags)
{
    __typeof__(dlopen) *next = __extension__(__typeof__(next)) dlsym(RTLD_NEXT, "dlopen");
    return next(file, flags & ~RTLD_DEEPBIND);
}

#define SANITIZER_OPTIONS(sanitizer, options)                                                      \
    __attribute__((weak, visibility("default")))                                                   \
    const char *__##sanitizer##_default_options(void);                                             \
    const char *__##sanitizer##_default_options(void)                                              \
    {                                                                                              \
        return options;                                                                            \
    }

/* LeakSanitizer misreads the thread-local storage of CUPTI, which is loaded late, and crashes. */
SANITIZER_OPTIONS(asan, "intercept_tls_get_addr=0")
/* Some cases print and exit in a signal handler, as programs do. */
SANITIZER_OPTIONS(tsan, "atexit_sleep_ms=0:die_after_fork=0:report_signal_unsafe=0")

/* A snapshot reads the program's pinned memory before cudahook looks for other threads. If there
 * was one to race with, the window is not replayed, whatever was read. */
__attribute__((weak, visibility("default"))) const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "race:ch_snapshot_take\nrace:ch_snapshot_matches\n";
}
#endif

#endif
