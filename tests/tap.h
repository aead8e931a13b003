/* The Test Anything Protocol for a C or CUDA test. Call from one thread, and end main() with
 * `return tap_done();`. Each check takes a printf format for its name and returns its result. */
#ifndef TAP_H
#define TAP_H

#include "sanitizers.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TAP_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))
#define TAP_HERE __FILE__, __LINE__

#define tap_ok(condition, ...) tap_ok_at(TAP_HERE, (condition), __VA_ARGS__)
#define tap_equal(got, want, ...)                                                                  \
    tap_equal_at(TAP_HERE, (long long)(got), (long long)(want), __VA_ARGS__)
/* The tolerance is a fraction of `want`. */
#define tap_near(got, want, tolerance, ...)                                                        \
    tap_near_at(TAP_HERE, (double)(got), (double)(want), (tolerance), __VA_ARGS__)
#define tap_contains(text, part, ...) tap_contains_at(TAP_HERE, (text), (part), __VA_ARGS__)
/* For set-up that the rest of the test cannot do without: silent if true, else fails and exits. */
#define tap_require(condition) tap_require_at(TAP_HERE, (condition), #condition)

static int tap_count, tap_failures;

/* Flushes each line, so that a crash loses none and a fork repeats none. */
static inline void tap_end_line(const char *format, va_list arguments)
{
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
}

TAP_PRINTF(1) static inline void tap_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("# ", stdout);
    tap_end_line(format, arguments);
    va_end(arguments);
}

static inline void tap_report(const char *file, int line, bool passed, const char *format,
                              va_list arguments)
{
    printf("%s %d - ", passed ? "ok" : "not ok", ++tap_count);
    tap_end_line(format, arguments);
    if (!passed) {
        tap_failures++;
        tap_note("at %s:%d", file, line);
    }
}

#define TAP_REPORT(passed)                                                                         \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        tap_report(file, line, passed, format, arguments);                                         \
        va_end(arguments);                                                                         \
    } while (0)

TAP_PRINTF(4)
static inline bool tap_ok_at(const char *file, int line, bool passed, const char *format, ...)
{
    TAP_REPORT(passed);
    return passed;
}

TAP_PRINTF(5)
static inline bool tap_equal_at(const char *file, int line, long long got, long long want,
                                const char *format, ...)
{
    TAP_REPORT(got == want);
    if (got != want)
        tap_note("got %lld, want %lld", got, want);
    return got == want;
}

TAP_PRINTF(6)
static inline bool tap_near_at(const char *file, int line, double got, double want,
                               double tolerance, const char *format, ...)
{
    bool passed = __builtin_fabs(got - want) <= tolerance * __builtin_fabs(want);
    TAP_REPORT(passed);
    if (!passed)
        tap_note("got %.12g, want %.12g within %g%%", got, want, 100 * tolerance);
    return passed;
}

TAP_PRINTF(5)
static inline bool tap_contains_at(const char *file, int line, const char *text, const char *part,
                                   const char *format, ...)
{
    bool passed = text && strstr(text, part);
    TAP_REPORT(passed);
    if (!passed)
        tap_note("no \"%s\" in \"%s\"", part, text ? text : "(null)");
    return passed;
}

static inline void tap_skip(const char *name, const char *reason)
{
    printf("ok %d - %s # SKIP %s\n", ++tap_count, name, reason);
    fflush(stdout);
}

/* Prints the closing plan and returns the exit status. A test that checked nothing fails. */
static inline int tap_done(void)
{
    if (tap_count == 0)
        tap_ok(false, "the test checks something");
    printf("1..%d\n", tap_count);
    fflush(stdout);
    return tap_failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static inline void tap_require_at(const char *file, int line, bool passed, const char *condition)
{
    if (passed)
        return;
    tap_ok_at(file, line, false, "%s", condition);
    exit(tap_done());
}

__attribute__((noreturn)) static inline void tap_skip_all(const char *reason)
{
    printf("1..0 # SKIP %s\n", reason);
    exit(EXIT_SUCCESS);
}

/* Opens the driver but makes no call into it, so the test decides when CUDA starts. */
static inline bool tap_has_gpu(void)
{
    bool has_device = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0;
    return has_device && dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
}

static inline void tap_require_gpu(void)
{
    if (!tap_has_gpu())
        tap_skip_all("no NVIDIA GPU");
}

#endif
