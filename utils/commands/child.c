#include "commands/child.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127, SIGNAL_BASE = 128 };

/* What we were started with, and the program must be too. */
struct inheritance {
    sigset_t mask;
    struct sigaction on_child;
};

/* With SIGCHLD ignored there would be no status to wait for. */
static void hear_of_children(struct sigaction *before)
{
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, before);
}

static void restore(const struct inheritance *inheritance)
{
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
}

/* SIGKILL cannot be passed on, so the kernel does it. */
static void die_with(pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
}

static _Noreturn void become(char **argv, const struct inheritance *inheritance, int report)
{
    restore(inheritance);
    execvp(argv[0], argv);
    int failure = errno;
    _exit(write(report, &failure, sizeof failure) < 0 ? CANNOT_EXECUTE : NOT_FOUND);
}

/* Gives 0 or an errno. The pipe closes unwritten when exec succeeds. */
static int start(char **argv, const struct inheritance *inheritance, pid_t *child)
{
    int ends[2], failure = 0;
    pid_t parent = getpid();
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    *child = fork();
    if (*child == 0) {
        die_with(parent);
        become(argv, inheritance, ends[1]);
    }
    if (*child < 0)
        failure = errno;
    close(ends[1]);
    if (*child > 0 && read(ends[0], &failure, sizeof failure) > 0)
        waitpid(*child, NULL, 0);
    close(ends[0]);
    return failure;
}

/* What a terminal sends reaches the whole process group, and so the program too. Only its hang-up
 * goes to the session's leader alone. */
static bool is_for_program(const siginfo_t *signal, pid_t child)
{
    if (signal->si_code == SI_KERNEL)
        return signal->si_signo == SIGALRM || (signal->si_signo == SIGHUP && getsid(0) == getpid());
    return signal->si_code <= SI_USER && signal->si_pid != child;
}

/* Stops as the program is about to, so that a shell sees its job stop. */
static void take_default_action(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static int relay_until_end(pid_t child, const sigset_t *all)
{
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t signal;
        int number = sigwaitinfo(all, &signal);
        if (number < 0 || number == SIGCHLD)
            continue;
        if (is_for_program(&signal, child))
            kill(child, number);
        if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
            take_default_action(number);
    }
    return status;
}

/* A signal that came with the program's end has had its effect. */
static void drop_pending(const sigset_t *all)
{
    while (sigtimedwait(all, NULL, &(struct timespec){0}) > 0)
        continue;
}

struct ch_ending ch_child_run(char **argv)
{
    struct inheritance inheritance;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &inheritance.mask);
    hear_of_children(&inheritance.on_child);
    pid_t child = 0;
    int failure = start(argv, &inheritance, &child);
    struct ch_ending ending = {.has_started = !failure};
    if (failure) {
        ch_error_set("cannot run %.300s: %s", argv[0], strerror(failure));
        ending.status = W_EXITCODE(failure == ENOENT ? NOT_FOUND : CANNOT_EXECUTE, 0);
    } else {
        ending.status = relay_until_end(child, &all);
        drop_pending(&all);
    }
    /* A reader of our messages that has gone must not change the status. */
    sigaddset(&inheritance.mask, SIGPIPE);
    restore(&inheritance);
    return ending;
}

int ch_child_mirror(struct ch_ending ending)
{
    if (!WIFSIGNALED(ending.status))
        return WEXITSTATUS(ending.status);
    int number = WTERMSIG(ending.status);
    prctl(PR_SET_DUMPABLE, 0); /* our core would take the place of the program's */
    signal(number, SIG_DFL);
    take_default_action(number);
    return SIGNAL_BASE + number;
}

int ch_child_call(int (*function)(const void *argument), const void *argument)
{
    struct sigaction on_child;
    int status = W_EXITCODE(EXIT_FAILURE, 0);
    pid_t parent = getpid();
    fflush(NULL);
    hear_of_children(&on_child);
    pid_t child = fork();
    if (child == 0) {
        die_with(parent);
        _exit(function(argument));
    }
    if (child < 0)
        ch_log("cannot start a process: %s", strerror(errno));
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    sigaction(SIGCHLD, &on_child, NULL);
    if (WIFSIGNALED(status))
        ch_log("the driver or CUPTI crashed (%s): try `cudahook doctor`",
               strsignal(WTERMSIG(status)));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
