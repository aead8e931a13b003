#include "engine/watchdog.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static struct {
    pthread_mutex_t lock; /* a leaf */
    pthread_cond_t changed;
    pthread_t thread;
    bool is_running, is_idle, is_ending;
    uint64_t warn_at; /* 0 is never */
    char suspects[512];
} dog = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

void ch_stop_process(const char *cause)
{
    ch_log("stopping the process, because its GPU memory could not be put back after a replay and "
           "its results would be wrong: %s",
           cause);
    abort();
}

static void check_deadlines(void)
{
    uint64_t now = ch_now_ns();
    if (dog.warn_at && now >= dog.warn_at) {
        dog.warn_at = 0;
        ch_log("counting has stalled in %s: name the kernel in PAPI_CUDAHOOK_EXCLUDE",
               dog.suspects);
    }
}

/* A nap that took far too long means that the whole process was stopped, the replay with it. */
static void allow_for_suspension(uint64_t nap_ns)
{
    if (nap_ns < CH_NS_PER_SECOND)
        return;
    dog.warn_at += dog.warn_at ? nap_ns : 0;
}

static void *watch(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&dog.lock);
    while (!dog.is_ending) {
        check_deadlines();
        dog.is_idle = !dog.warn_at;
        if (dog.is_idle) {
            pthread_cond_wait(&dog.changed, &dog.lock);
            continue;
        }
        /* Polling spares each launch a wake-up when the deadline moves. */
        struct timespec until = ch_deadline_in(CLOCK_REALTIME, CH_NS_PER_SECOND / 10);
        uint64_t before = ch_now_ns();
        pthread_cond_timedwait(&dog.changed, &dog.lock, &until);
        allow_for_suspension(ch_now_ns() - before);
    }
    pthread_mutex_unlock(&dog.lock);
    return NULL;
}

static void start_thread(void)
{
    dog.is_running = ch_thread_start(&dog.thread, watch) == 0;
}

void ch_watchdog_start(void)
{
    pthread_mutex_lock(&dog.lock);
    if (!dog.is_running)
        start_thread();
    pthread_mutex_unlock(&dog.lock);
}

void ch_watchdog_arm(const char *suspects, uint64_t own_ns)
{
    /* Kernels run one at a time, and some passes patch them, so a sound replay can be far slower.
     */
    enum { SUSPICIOUS_SLOWDOWN = 10 };
    uint64_t timeout_ns = ch_setting_ns(CH_SETTING_TIMEOUT_MS);
    pthread_mutex_lock(&dog.lock);
    if (!dog.is_running)
        start_thread();
    snprintf(dog.suspects, sizeof dog.suspects, "%s", suspects);
    dog.warn_at = ch_now_ns() + timeout_ns + SUSPICIOUS_SLOWDOWN * own_ns;
    if (dog.is_idle)
        pthread_cond_signal(&dog.changed);
    pthread_mutex_unlock(&dog.lock);
}

void ch_watchdog_disarm(void)
{
    pthread_mutex_lock(&dog.lock);
    dog.warn_at = 0;
    pthread_mutex_unlock(&dog.lock);
}

void ch_watchdog_stop(void)
{
    pthread_mutex_lock(&dog.lock);
    bool was_running = dog.is_running;
    dog.is_ending = true;
    pthread_cond_signal(&dog.changed);
    pthread_mutex_unlock(&dog.lock);
    if (was_running)
        pthread_join(dog.thread, NULL);
    dog.is_running = dog.is_ending = false;
}
