/* A signal handler runs after a replay, never inside it. */
#include "fake/rules.h"

#include "base/signals.h"
#include "engine/gate.h"
#include "engine/lifetime.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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

static void signal_in_each_step(enum fake_call_kind kind, const char *function)
{
    if (kind == FAKE_CUPTI_CALL && gate &&
        (strstr(function, "RangeProfiler") || strstr(function, "CheckpointSave")))
        raise(SIGUSR1);
}

static void note_the_gate(int number)
{
    (void)number;
    calls++;
    seen |= ch_gate_is_mine();
}

/* One that calls the driver, PAPI or exit() would find them half way through. */
static void handler_never_interrupts_cupti(int variant)
{
    start_program(ATTACH(variant));
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(COUNTING(variant));
    arm(note_the_gate, 0, pthread_self());
    fake_machine.on_engine_call = signal_in_each_step;
    gate = 1;
    increment(x, 1);
    expect_exact(set);
    gate = 0;
    expect(calls && !seen);
    calls = 0;
    raise(SIGUSR1); /* and no longer put off */
    expect_equal(calls, 1);
}

static void handler_never_interrupts_a_rotation(int unused)
{
    (void)unused;
    set_setting("METHOD", "rotate");
    struct ch_set *set = begin(EARLY);
    arm(note_the_gate, 0, pthread_self());
    fake_machine.on_engine_call = signal_in_each_step;
    gate = 1;
    increment(x, 6);
    expect_equal(read_set(set).unmeasured, 0);
    gate = 0;
    expect(calls > 1 && !seen);
}

static void add_value(int number, siginfo_t *info, void *state)
{
    (void)number, (void)state;
    seen = 10 * seen + (unsigned)info->si_value.sival_int;
}

static void end_deferral(void)
{
    ch_signals_resume();
    ch_signals_deliver();
}

static void queue_three(int number)
{
    for (int value = 1; value <= 3; value++)
        pthread_sigqueue(pthread_self(), number, (union sigval){.sival_int = value});
}

static void values_are_kept(int is_queued)
{
    int number = is_queued ? SIGRTMIN : SIGUSR1;
    sigaction(number, &(struct sigaction){.sa_sigaction = add_value, .sa_flags = SA_SIGINFO}, NULL);
    for (int round = 0; round < 2; round++) {
        seen = 0;
        ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
        ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
        queue_three(number);
        end_deferral();
        ch_signals_resume();
        expect_equal(seen, 0);
        ch_signals_deliver();
        expect_equal(seen, is_queued ? 123 : 1);
    }
}

static void *signal_itself(void *unused)
{
    pthread_sigqueue(pthread_self(), SIGUSR1, (union sigval){.sival_int = 4});
    usleep(1); /* ThreadSanitizer runs a handler only in a call that may block */
    return unused;
}

static void count_call(int number)
{
    (void)number;
    seen += 4;
}

static void other_threads_go_on(int wants_information)
{
    pthread_t thread;
    struct sigaction plain = {.sa_handler = count_call};
    struct sigaction informed = {.sa_sigaction = add_value, .sa_flags = SA_SIGINFO};
    sigaction(SIGUSR1, wants_information ? &informed : &plain, NULL);
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    expect_equal(pthread_create(&thread, NULL, signal_itself, NULL), 0);
    pthread_join(thread, NULL);
    expect_equal(seen, 4);
    end_deferral();
    expect_equal(seen, 4);
}

static char *guarded_page;

static void allow_access(int number)
{
    (void)number;
    mprotect(guarded_page, 1, PROT_READ | PROT_WRITE);
}

/* As a garbage collector's, or a checkpointing library's. Put off, the fault would come for ever.
 */
static void fault_is_handled_at_once(int is_held)
{
    alarm(10);
    guarded_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = allow_access}, NULL);
    ch_signals_defer(CH_SIGNALS_OF_ALL_THREADS);
    if (is_held)
        ch_signals_hold();
    *(volatile char *)guarded_page = 1;
    end_deferral();
}

static void terminate_while_deferred(int unused)
{
    (void)unused;
    signal(SIGUSR1, SIG_IGN);
    ch_signals_defer(CH_SIGNALS_OF_ALL_THREADS);
    expect(signal(SIGUSR1, SIG_IGN) == SIG_IGN);
    raise(SIGTERM);
    _exit(EXIT_SUCCESS);
}

static void default_actions_stay(int unused)
{
    int status = run_apart(terminate_while_deferred, unused).status;
    expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
}

static void *wait_once(void *unused)
{
    calls += sem_wait(&woken) != 0;
    return unused;
}

/* With an error from its wait, the thread would run on beside the replay. */
static void sleeper_sleeps_on(int unused)
{
    pthread_t thread;
    (void)unused;
    sem_init(&woken, 0, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_call}, NULL);
    expect_equal(pthread_create(&thread, NULL, wait_once, NULL), 0);
    usleep(50000);
    ch_signals_defer(CH_SIGNALS_OF_ALL_THREADS);
    pthread_kill(thread, SIGUSR1);
    usleep(50000);
    expect(!calls && !seen);
    end_deferral();
    sem_post(&woken);
    pthread_join(thread, NULL);
}

static struct sigaction older;

static void call_the_older(int number, siginfo_t *info, void *state)
{
    expect(++calls < 10);
    older.sa_sigaction(number, info, state);
}

/* Another thread installs one during a replay, and takes ours for the handler before it. */
static void handlers_in_a_chain(int unused)
{
    pthread_t thread;
    (void)unused;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_call}, NULL);
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = call_the_older, .sa_flags = SA_SIGINFO},
              &older);
    end_deferral();
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    expect_equal(pthread_create(&thread, NULL, signal_itself, NULL), 0);
    pthread_join(thread, NULL);
    end_deferral();
    expect(calls == 1 && seen == 4);
}

static void delay_of_death_leaves_handlers(int unused)
{
    (void)unused;
    signal(SIGINT, count_call);
    ch_signals_delay_death();
    ch_signals_allow_death();
    expect(signal(SIGINT, SIG_DFL) == count_call && signal(SIGTERM, SIG_DFL) == SIG_DFL);
}

/* Noting it takes a lock, which a handler that exits would need. */
static void first_use_of_a_context_holds_handlers(int unused)
{
    (void)unused;
    struct ch_call_type fill = ch_call_classify("cuMemsetD32Async");
    context = start_program(EARLY);
    signal(SIGUSR1, count_call);
    ch_lifetime_note_use(&(struct ch_call){.type = &fill, .context = context});
    pthread_kill(pthread_self(), SIGUSR1);
    expect_equal(seen, 0);
    ch_signals_deliver();
    expect_equal(seen, 4);
}

int main(int argc, char **argv)
{
    static const struct named_case with_both_backups[] = {
        {handler_sees_the_end_state, "a handler sees the program's own state"},
        {handler_for_one_turn, "one for a single turn gets that turn"},
        {handler_on_a_sleeping_thread, "one on another thread waits too"},
        {handler_saves_and_exits, "one that exits keeps its output, and saves the right state"},
    };
    static const struct named_case cases[] = {
        {handler_never_interrupts_a_rotation, "nor does one in a rotation"},
        {default_actions_stay, "a signal with no handler acts at once"},
        {sleeper_sleeps_on, "a signal does not wake a thread into a replay"},
        {handlers_in_a_chain, "a handler that is installed meanwhile can call the old one"},
        {first_use_of_a_context_holds_handlers, "none runs while a context's first use is noted"},
        {delay_of_death_leaves_handlers, "saving an idle program leaves its handlers as they were"},
    };
    static const struct paired_case pairs[] = {
        {other_threads_go_on, {"other threads' handlers run", "with what they ask to know"}},
        {fault_is_handled_at_once, {"a fault's handler is not put off", "nor is it held"}},
    };
    cases_begin(argc, argv);
    run_each_attach(with_both_backups, CH_COUNT_OF(with_both_backups));
    run_case(handler_on_a_thread_at_the_gate, 0, "one on a thread that waits for the replay");
    run_each_way(
        &(struct named_case){handler_never_interrupts_cupti, "no handler runs inside CUPTI"}, 1);
    run_each(cases, CH_COUNT_OF(cases));
    run_each_pair(pairs, CH_COUNT_OF(pairs));
    run_case(values_are_kept, false, "a signal keeps its value, and is merged");
#ifndef __SANITIZE_THREAD__ /* which merges these too */
    run_case(values_are_kept, true, "real-time ones all arrive");
#endif
    return cases_end();
}
