#include "base/signals.h"

#include "base/vector.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_NOTED = 256, DEATH_PATIENCE_MS = 10000 };

/* Each stays after the swap, in case the program has taken our handler for its own old one. */
static struct sigaction originals[NSIG];
static sigset_t swapped, left_alone;

static unsigned depth;
static atomic_int scope, deferring_thread, handlers_running;
static atomic_uint noted_count;
static struct noted {
    pid_t thread;
    siginfo_t info;
} noted[MOST_NOTED];

static _Thread_local sigset_t held;
static _Thread_local bool holds_any;

static pid_t this_thread(void)
{
    return (pid_t)syscall(SYS_gettid);
}

static void note(const siginfo_t *info, pid_t thread)
{
    unsigned count = noted_count;
    for (unsigned i = 0; info->si_signo < SIGRTMIN && i < CH_MIN(count, MOST_NOTED); i++)
        if (noted[i].thread == thread && noted[i].info.si_signo == info->si_signo)
            return; /* as the kernel merges them */
    unsigned place = noted_count++;
    if (place < MOST_NOTED)
        noted[place] = (struct noted){thread, *info};
}

static void stand_in(int number, siginfo_t *info, void *context)
{
    pid_t thread = this_thread();
    handlers_running++;
    int now = scope;
    bool is_deferred = now == CH_SIGNALS_OF_ALL_THREADS || (now && thread == deferring_thread);
    if (is_deferred)
        note(info, thread);
    handlers_running--;
    if (is_deferred)
        return;
    if (originals[number].sa_flags & SA_SIGINFO)
        originals[number].sa_sigaction(number, info, context);
    else
        originals[number].sa_handler(number);
}

/* A fault comes again as soon as its handler returns. */
static bool is_fault(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGTRAP || number == SIGSYS || number == SIGABRT;
}

static void die_later(int number);

static void swap_in(int number)
{
    struct sigaction action;
    if (is_fault(number) || sigismember(&left_alone, number) == 1 ||
        sigaction(number, NULL, &action) || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN || action.sa_handler == die_later)
        return;
    if (action.sa_sigaction != stand_in)
        originals[number] = action;
    action.sa_sigaction = stand_in;
    action.sa_flags |= SA_SIGINFO;
    /* A waiting thread must go back to its wait, and the handler has not had its one turn. */
    if (scope == CH_SIGNALS_OF_ALL_THREADS)
        action.sa_flags = (int)(((unsigned)action.sa_flags | SA_RESTART) & ~SA_RESETHAND);
    if (!sigaction(number, &action, NULL))
        sigaddset(&swapped, number);
}

static bool was_noted(int number)
{
    for (unsigned i = 0; i < CH_MIN(noted_count, MOST_NOTED); i++)
        if (noted[i].info.si_signo == number)
            return true;
    return false;
}

static void swap_out(int number)
{
    struct sigaction now;
    if (sigismember(&swapped, number) != 1 || sigaction(number, NULL, &now))
        return;
    if (now.sa_sigaction == stand_in || (now.sa_handler == SIG_DFL && was_noted(number)))
        sigaction(number, &originals[number], NULL);
    else if (now.sa_handler != SIG_DFL && now.sa_handler != SIG_IGN)
        sigaddset(&left_alone, number); /* the new handler may call ours, which must not call it */
}

void ch_signals_defer(enum ch_signal_scope wanted)
{
    depth++;
    if ((int)wanted <= scope)
        return;
    deferring_thread = this_thread();
    scope = wanted;
    for (int number = 1; number < NSIG; number++)
        swap_in(number);
}

static void send_again(struct noted *signal)
{
    int number = signal->info.si_signo;
    if (signal->thread == deferring_thread) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        pthread_sigmask(SIG_BLOCK, &one, NULL);
        sigaddset(&held, number);
        holds_any = true;
    }
    /* The kernel lets a thread pass on the sender's details only to itself. */
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), signal->thread, number, &signal->info) &&
        syscall(SYS_tgkill, getpid(), signal->thread, number))
        kill(getpid(), number);
}

void ch_signals_resume(void)
{
    if (--depth)
        return;
    for (int number = 1; number < NSIG; number++)
        swap_out(number);
    scope = 0;
    while (handlers_running)
        sched_yield();
    for (unsigned i = 0; i < CH_MIN(noted_count, MOST_NOTED); i++) {
        send_again(&noted[i]);
        noted[i].thread = 0;
    }
    noted_count = 0;
    sigemptyset(&swapped);
}

void ch_signals_hold(void)
{
    sigset_t wanted, blocked;
    sigfillset(&wanted);
    for (int number = 1; number < NSIG; number++)
        if (is_fault(number))
            sigdelset(&wanted, number);
    pthread_sigmask(SIG_BLOCK, &wanted, &blocked);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&blocked, number) == 0)
            sigaddset(&held, number);
    holds_any = true;
}

void ch_signals_deliver(void)
{
    if (!holds_any)
        return;
    sigset_t due = held;
    holds_any = false;
    sigemptyset(&held);
    pthread_sigmask(SIG_UNBLOCK, &due, NULL);
}

static const int deadly_signals[] = {SIGINT, SIGTERM, SIGHUP};
static atomic_int delaying_process;

static void die_later(int number)
{
    struct sigaction now;
    if (sigaction(number, NULL, &now) || (now.sa_handler != die_later && now.sa_handler != SIG_DFL))
        return; /* called as the old handler of one that the program has installed meanwhile */
    for (int ms = 0; ms < DEATH_PATIENCE_MS && delaying_process == getpid(); ms++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    signal(number, SIG_DFL);
    raise(number);
}

static void replace_deadly(void (*from)(int), void (*to)(int))
{
    for (size_t i = 0; i < CH_COUNT_OF(deadly_signals); i++) {
        struct sigaction now;
        if (!sigaction(deadly_signals[i], NULL, &now) && now.sa_handler == from)
            sigaction(deadly_signals[i], &(struct sigaction){.sa_handler = to}, NULL);
    }
}

void ch_signals_delay_death(void)
{
    delaying_process = getpid();
    replace_deadly(SIG_DFL, die_later);
}

void ch_signals_allow_death(void)
{
    replace_deadly(die_later, SIG_DFL);
    delaying_process = 0;
}
