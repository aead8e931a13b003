/* Which threads keep a process from being alone. The cases step in where the engine reads /proc. */
#include "fake/rules.h"

#include "base/proc.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(ch_proc_read) __real_ch_proc_read, __wrap_ch_proc_read;
__typeof__(ch_proc_any_mapping) __real_ch_proc_any_mapping, __wrap_ch_proc_any_mapping;
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static bool is_blocked_on(long thread, void *object)
{
    char call[256];
    __real_ch_proc_read(call, sizeof call, "/proc/self/task/%ld/syscall", thread);
    return strtoull(call + strcspn(call, " "), NULL, 0) == (uintptr_t)object;
}

/* Until a thread sleeps in a system call that has this as its first argument. */
static void await_sleeper(void *object)
{
    while (!ch_proc_any_id("/proc/self/task", is_blocked_on, object))
        usleep(100);
}

/* One of the two is always awake: it wakes the other before it goes to sleep itself. */
static struct runner {
    pthread_t thread;
    atomic_long id;
    sem_t woken;
} runners[2];

static atomic_int awake, wanted_awake, handovers;
static atomic_bool is_racing;

static void *run_in_turn(void *argument)
{
    int self = (int)((struct runner *)argument - runners);
    runners[self].id = syscall(SYS_gettid);
    do {
        sem_wait(&runners[self].woken);
        awake = self;
        while (is_racing && wanted_awake == self)
            usleep(100);
        sem_post(&runners[!self].woken);
    } while (is_racing);
    return NULL;
}

static void hand_over(int from)
{
    wanted_awake = !from;
    while (awake == from)
        usleep(100);
    await_sleeper(&runners[from].woken);
    handovers++;
}

/* Whichever of them the engine looks at has just gone to sleep. */
bool __wrap_ch_proc_read(char *text, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX], of_the_awake[64];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    snprintf(of_the_awake, sizeof of_the_awake, "/proc/self/task/%ld/syscall",
             (long)runners[awake].id);
    if (is_racing && !strcmp(path, of_the_awake))
        hand_over(awake);
    return __real_ch_proc_read(text, size, "%s", path);
}

static void start_runners(void)
{
    is_racing = true;
    awake = 1;
    for (struct runner *runner = runners; runner < runners + 2; runner++) {
        sem_init(&runner->woken, 0, 0);
        expect_equal(pthread_create(&runner->thread, NULL, run_in_turn, runner), 0);
        await_sleeper(&runner->woken);
    }
    sem_post(&runners[0].woken);
    while (awake != 0)
        usleep(100);
}

static void threads_wake_each_other(int attach)
{
    struct ch_set *set = begin(attach);
    uint32_t *words = allocate_managed(BYTES);
    start_runners();
    increment((uintptr_t)words, 1);
    struct reading reading = read_set(set);
    is_racing = false;
    for (size_t i = 0; i < CH_COUNT_OF(runners); i++)
        pthread_join(runners[i].thread, NULL);
    expect_counts_at(HERE, reading, 0, 0, 1);
    expect_message("another thread");
    expect(handovers >= 2);
    expect_words((uintptr_t)words, 1);
}

/* Makes one function seem to be a library's, ahead of the process's true mappings. */
static struct ch_mapping pretended;

bool __wrap_ch_proc_any_mapping(const char *process,
                                bool (*matches)(const struct ch_mapping *mapping, void *argument),
                                void *argument)
{
    return (pretended.path && matches(&pretended, argument)) ||
           __real_ch_proc_any_mapping(process, matches, argument);
}

/*
 * The thread sleeps for good, in a way that something other than a thread could end. The C library
 * is called directly, because a sanitizer would put a start routine of its own in between.
 */
static void start_thread_of(const char *library)
{
    static sigset_t all;
    pthread_t thread;
    __typeof__(pthread_create) *create;
    void *(*routine)(void *);
    void *libc = dlopen(LIBPTHREAD_SO, RTLD_NOW);
    *(void **)&create = dlsym(libc, "pthread_create");
    *(void **)&routine = dlsym(libc, "sigsuspend");
    expect(create && routine);
    pretended = (struct ch_mapping){.start = (uintptr_t)routine,
                                    .end = (uintptr_t)routine + 1,
                                    .is_executable = true,
                                    .path = library};
    sigfillset(&all);
    expect_equal(create(&thread, NULL, routine, &all), 0);
    await_sleeper(&all);
}

static void thread_of_a_library(int is_cuptis)
{
    start_thread_of(is_cuptis ? "/opt/cuda/lib64/libcupti.so.13" : "/opt/lib/libsolver.so");
    struct ch_set *set = begin(EARLY);
    increment((uintptr_t)allocate_managed(BYTES), 2);
    expect_counts(set, is_cuptis ? 2 : 0, is_cuptis ? 1001 : 0, is_cuptis ? 0 : 2);
    expect_equal(count_messages("another thread"), !is_cuptis);
}

bool __real_ch_neighbours_have_managed(void);

/* Small allocations share a mapping, and the first of them has been freed. */
static void managed_memory_is_found(int is_managed)
{
    start_program(LATE);
    uintptr_t address = (uintptr_t)(is_managed ? allocate_managed : allocate_pinned)(BYTES);
    pretended = (struct ch_mapping){
        .start = address - 512, .end = address + BYTES, .path = "/dev/nvidia-uvm"};
    ENGINE_OK(ch_driver_load());
    expect_equal(__real_ch_neighbours_have_managed(), is_managed);
}

int main(int argc, char **argv)
{
    cases_begin(argc, argv);
    run_each_attach(&(struct named_case){threads_wake_each_other,
                                         "threads that wake each other unseen are company"},
                    1);
    run_case(thread_of_a_library, true, "a thread that CUPTI has started is no company");
    run_case(thread_of_a_library, false, "another library's thread is");
    run_case(managed_memory_is_found, true, "managed memory is found among the driver's mappings");
    run_case(managed_memory_is_found, false, "and other memory there is not taken for it");
    return cases_end();
}
