#ifndef CH_THREAD_H
#define CH_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

/* Tells our threads, and CUPTI's, from the program's. */
#define CH_THREAD_NAME "cudahook-own"

struct ch_thread_name {
    char text[16];
};

/* A thread starts with its creator's name, so this names those that are made until the next. */
static inline struct ch_thread_name ch_thread_begin_own(void)
{
    struct ch_thread_name saved = {""};
    prctl(PR_GET_NAME, saved.text);
    prctl(PR_SET_NAME, CH_THREAD_NAME);
    return saved;
}

static inline void ch_thread_end_own(struct ch_thread_name saved)
{
    prctl(PR_SET_NAME, saved.text);
}

/* Starts a thread with every signal blocked, so that it takes none of the program's. Returns what
 * pthread_create() does. */
static inline int ch_thread_start(pthread_t *thread, void *(*run)(void *))
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    struct ch_thread_name name = ch_thread_begin_own();
    int error = pthread_create(thread, NULL, run, NULL);
    ch_thread_end_own(name);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return error;
}

#endif
