#ifndef CH_THREAD_H
#define CH_THREAD_H

#include <pthread.h>
#include <signal.h>

/* Tells our threads from the program's. */
#define CH_THREAD_NAME "cudahook-own"

/* Starts a thread with every signal blocked, so that it takes none of the program's. Returns what
 * pthread_create() does. */
static inline int ch_thread_start_with(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int error = pthread_create(thread, NULL, run, argument);
    if (!error)
        pthread_setname_np(*thread, CH_THREAD_NAME);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return error;
}

static inline int ch_thread_start(pthread_t *thread, void *(*run)(void *))
{
    return ch_thread_start_with(thread, run, NULL);
}

#endif
