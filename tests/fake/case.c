#include "fake/case.h"

#include "fake/counting.h"
#include "tap.h"

#include "base/proc.h"
#include "base/settings.h"
#include "base/thread.h"
#include "front/control.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CASE_SECONDS = 120 };

static const char *wanted = "";

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void expect_equal_at(const char *file, int line, const char *what, long long got, long long want)
{
    if (got != want)
        fail_at(file, line, "%s: got %lld, want %lld", what, got, want);
}

static void read_messages(int file, struct ending *ending)
{
    ssize_t length = pread(file, ending->messages, sizeof ending->messages - 1, 0);
    ending->messages[length > 0 ? length : 0] = '\0';
}

static char *next_line(char **rest)
{
    char *line = strsep(rest, "\n");
    return line && (*rest || *line) ? line : NULL;
}

int count_messages(const char *part)
{
    struct ending so_far;
    read_messages(STDERR_FILENO, &so_far);
    int count = 0;
    char *rest = so_far.messages;
    for (const char *line; (line = next_line(&rest));)
        count += strstr(line, part) != NULL;
    return count;
}

void set_setting(const char *name, const char *value)
{
    char variable[64];
    snprintf(variable, sizeof variable, "PAPI_CUDAHOOK_%s", name);
    expect(setenv(variable, value, 1) == 0);
    ENGINE_OK(ch_settings_load());
}

void expect_nothing_left(void)
{
    ch_library_shutdown();
    struct fake_usage usage = fake_usage();
    expect_equal(usage.objects, 0);
    expect_equal(usage.device_bytes, 0);
    expect_equal(usage.pinned_bytes, 0);
    expect_equal(usage.held_counters, 0);
    expect_equal(usage.traced_kinds, 0);
    expect(!usage.is_subscribed);
}

void end_case_attached(void)
{
    exit(EXIT_SUCCESS);
}

#ifdef __SANITIZE_THREAD__
static void *do_nothing(void *unused)
{
    return unused;
}

static bool name_as_ours(long thread, void *unused)
{
    char path[48];
    (void)unused;
    snprintf(path, sizeof path, "/proc/self/task/%ld/comm", thread);
    FILE *name = thread == getpid() ? NULL : fopen(path, "we");
    if (name) {
        fputs(CH_THREAD_NAME, name);
        fclose(name);
    }
    return false;
}
#endif

/* ThreadSanitizer starts a thread at a fork, or with the first other one. It is not the program's.
 */
static void disown_sanitizer_thread(void)
{
#ifdef __SANITIZE_THREAD__
    pthread_t thread;
    expect_equal(ch_thread_start(&thread, do_nothing), 0);
    pthread_join(thread, NULL);
    ch_proc_any_id("/proc/self/task", name_as_ours, NULL);
#endif
}

struct ending run_apart(case_body *body, int variant)
{
    int messages = memfd_create("messages", MFD_CLOEXEC);
    pid_t child = messages < 0 ? -1 : fork();
    expect(child >= 0);
    if (child == 0) {
        dup2(messages, STDERR_FILENO);
        alarm(CASE_SECONDS);
        disown_sanitizer_thread();
        body(variant);
        expect_nothing_left();
        exit(EXIT_SUCCESS);
    }
    struct ending ending;
    expect(waitpid(child, &ending.status, 0) == child);
    read_messages(messages, &ending);
    close(messages);
    return ending;
}

void run_case(case_body *body, int variant, const char *format, ...)
{
    char name[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    if (!strstr(name, wanted))
        return;
    struct ending ending = run_apart(body, variant);
    if (tap_ok(ending.status == 0, "%s", name) && !*wanted)
        return;
    if (WIFSIGNALED(ending.status))
        tap_note("%s", strsignal(WTERMSIG(ending.status)));
    char *rest = ending.messages;
    for (const char *line; (line = next_line(&rest));)
        tap_note("%s", line);
}

void cases_begin(int argc, char **argv)
{
    if (argc > 1)
        wanted = argv[1];
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int i = 0; i < CH_SETTING_COUNT; i++)
        if (i != CH_SETTING_CUPTI && (i != CH_SETTING_VERBOSE || !*wanted))
            unsetenv(ch_setting_variable((enum ch_setting)i));
    ENGINE_OK(ch_settings_load());
    fake_install();
    prepare_counting();
}

int cases_end(void)
{
    return tap_done();
}

#ifdef __SANITIZE_ADDRESS__
/* A thread that is just starting holds a lock of the sanitizer's allocator, and a child that is
 * forked then hangs on it. */
static void let_threads_start(void)
{
    enum { NAP_US = 100000, LINKS_OF_ONE_THREAD = 3 };
    struct stat tasks;
    if (stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > LINKS_OF_ONE_THREAD)
        usleep(NAP_US);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(let_threads_start, NULL, NULL);
}
#endif
