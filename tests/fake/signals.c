/* A signal handler runs after a replay, never inside it. */
#include "fake/rules.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_t target;
static atomic_uint calls, seen;

/* In the first pass, when memory has just been rolled back. */
static void signal_once(enum fake_call_kind kind, const char *function)
{
    static bool has_signalled;
    (void)kind;
    if (has_signalled || !ran.kernels || strcmp(function, "cuptiRangeProfilerStart") != 0)
        return;
    has_signalled = true;
    pthread_kill(target, SIGUSR1);
    usleep(20000);
}

static void look(int number)
{
    (void)number;
    seen = *(const uint32_t *)fake_pointer(x);
    calls++;
}

static void arm(void (*handler)(int), int flags, pthread_t thread)
{
    target = thread;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    fake_machine.on_engine_call = signal_once;
}

static void handler_sees_the_end_state(int attach)
{
    struct ch_set *set = begin(attach);
    struct sigaction after;
    arm(look, 0, pthread_self());
    increment(x, 3);
    expect_exact(set);
    expect(calls == 1 && seen == 3);
    expect(!sigaction(SIGUSR1, NULL, &after) && after.sa_handler == look);
}

static void handler_for_one_turn(int attach)
{
    struct ch_set *set = begin(attach);
    arm(look, (int)SA_RESETHAND, pthread_self());
    increment(x, 3);
    expect_exact(set);
    expect(calls == 1 && seen == 3);
    expect(signal(SIGUSR1, SIG_IGN) == SIG_DFL);
}

static sem_t woken;

static void *sleep_until_woken(void *unused)
{
    while (sem_wait(&woken))
        continue;
    return unused;
}

static void handler_on_a_sleeping_thread(int attach)
{
    pthread_t sleeper;
    struct ch_set *set = begin(attach);
    x = (uintptr_t)allocate_managed(BYTES);
    sem_init(&woken, 0, 0);
    expect_equal(pthread_create(&sleeper, NULL, sleep_until_woken, NULL), 0);
    arm(look, 0, sleeper);
    increment(x, 1);
    expect_exact(set);
    sem_post(&woken);
    pthread_join(sleeper, NULL);
    expect(calls == 1 && seen == 1);
}

static CUcontext context;

static void copy_in_handler(int number)
{
    (void)number;
    seen = word_at(x);
}

static void *call_during_the_replay(void *unused)
{
    size_t available, total;
    OK(cuCtxSetCurrent(context));
    sem_wait(&woken);
    OK(cuMemGetInfo(&available, &total));
    return unused;
}

static void wake_then_signal(enum fake_call_kind kind, const char *function)
{
    if (ran.kernels && !strcmp(function, "cuptiRangeProfilerStart")) {
        sem_post(&woken);
        usleep(20000);
    }
    signal_once(kind, function);
}

static void handler_on_a_thread_at_the_gate(int unused)
{
    pthread_t thread;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    OK(cuCtxGetCurrent(&context));
    sem_init(&woken, 0, 0);
    expect_equal(pthread_create(&thread, NULL, call_during_the_replay, NULL), 0);
    arm(copy_in_handler, 0, thread);
    fake_machine.on_engine_call = wake_then_signal;
    increment(x, 3);
    expect_exact(set);
    pthread_join(thread, NULL);
    expect_equal(seen, 3);
}

static void save_state(void)
{
    fprintf(stderr, "saved step %u\n", word_at(x));
}

static void leave(int number)
{
    (void)number;
    puts("in the handler"); // NOLINT(bugprone-signal-handler,cert-sig30-c): as programs do
    exit(EXIT_SUCCESS);     // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

static void exit_in_handler(int attach)
{
    dup2(STDERR_FILENO, STDOUT_FILENO);
    struct ch_set *set = begin(attach);
    atexit(save_state);
    arm(leave, 0, pthread_self());
    increment(x, 3);
    read_set(set);
    _exit(EXIT_FAILURE);
}

static void handler_saves_and_exits(int attach)
{
    struct ending ending = run_apart(exit_in_handler, attach);
    expect_equal(ending.status, 0);
    expect(strstr(ending.messages, "in the handler") && strstr(ending.messages, "saved step 3"));
}

int main(int argc, char **argv)
{
    static const struct named_case with_both_backups[] = {
        {handler_sees_the_end_state, "a handler sees the program's own state"},
        {handler_for_one_turn, "one for a single turn gets that turn"},
        {handler_on_a_sleeping_thread, "one on another thread waits too"},
        {handler_saves_and_exits, "one that exits keeps its output, and saves the right state"},
    };
    cases_begin(argc, argv);
    run_each_attach(with_both_backups, CH_COUNT_OF(with_both_backups));
    run_case(handler_on_a_thread_at_the_gate, 0, "one on a thread that waits for the replay");
    return cases_end();
}
