/*
 * Each case runs in a process of its own, so that it starts with no driver, no settings and nothing
 * printed, and may crash. It ends at its first failed expectation. One that returns must also leave
 * nothing of the engine's on the device after a shutdown.
 */
#ifndef CASE_H
#define CASE_H

#include "fake/driver/fake.h"

#include "base/status.h"
#include "base/vector.h"

typedef void case_body(int variant);

/* With an argument, a test runs only the cases whose names contain it. */
void cases_begin(int argc, char **argv);
void run_case(case_body *body, int variant, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
int cases_end(void);

/* For a process that is meant to end in some other way. */
struct ending {
    int status; /* as from waitpid() */
    char messages[8192];
};

struct ending run_apart(case_body *body, int variant);
void expect_nothing_left(void);
/* Ends a case whose engine stays attached for the life of the process. */
_Noreturn void end_case_attached(void);

#define HERE __FILE__, __LINE__
#define expect(condition) ((condition) ? (void)0 : fail_at(HERE, "expected %s", #condition))
#define expect_equal(got, want) expect_equal_at(HERE, #got, (long long)(got), (long long)(want))
/* A driver call of the program, and a call of the engine, that must succeed. */
#define OK(call) expect_equal_at(HERE, #call, CU(call), CUDA_SUCCESS)
#define ENGINE_OK(call)                                                                            \
    ((call) == CH_OK ? (void)0 : fail_at(HERE, "%s failed: %s", #call, ch_error_text()))
/* Exactly one line on standard error has this text. */
#define expect_message(part) expect_equal_at(HERE, "lines with " #part, count_messages(part), 1)
#define expect_silence() expect_equal_at(HERE, "lines printed", count_messages(""), 0)

_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void expect_equal_at(const char *file, int line, const char *what, long long got, long long want);
int count_messages(const char *part);

/* Sets PAPI_CUDAHOOK_name. */
void set_setting(const char *name, const char *value);

#endif
