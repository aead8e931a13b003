#ifndef CH_THREAD_H
#define CH_THREAD_H

#include <pthread.h>
#include <signal.h>

/* Starts a thread with every signal blocked, so that it takes none of the program's. Returns what
 * pthread_create() does. */
static inline int ch_thread_start(pthread_t *thread, void *(*run)(void *))
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int error = pthread_create(thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return error;
}

#endif
