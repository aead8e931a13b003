#include "services/timeline/collector.h"

#include "base/process.h"
#include "base/thread.h"
#include "engine/engine.h"
#include "engine/gate.h"
#include "hook/subscriber.h"
#include "record/collection.h"
#include "record/writer.h"
#include "services/timeline/buffers.h"
#include "services/timeline/decode.h"
#include "services/timeline/modes.h"
#include "services/timeline/settle.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PERIOD_NS = 100 * 1000 * 1000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* after the gate */
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;
static bool is_wanted;
static atomic_bool is_exiting;
static _Atomic pid_t owner;
static _Atomic uint64_t kernels_expected;

static void wait_until_wanted(void)
{
    pthread_mutex_lock(&lock);
    while (!is_wanted || is_exiting)
        pthread_cond_wait(&wanted, &lock);
    pthread_mutex_unlock(&lock);
    nanosleep(&(struct timespec){.tv_nsec = PERIOD_NS}, NULL);
}

/* CUPTI's own thread returns only full buffers. This one never ends, so that nobody has to wait
 * for it while holding the gate. */
static void *collect_forever(void *unused)
{
    ch_hook_mute();
    for (;;) {
        wait_until_wanted();
        bool avoids_replays = ch_modes_are_per_launch(); /* collecting reads the GPU's memory */
        if (avoids_replays)
            ch_gate_lock();
        pthread_mutex_lock(&lock);
        if (is_wanted && !is_exiting)
            ch_buffers_collect();
        pthread_mutex_unlock(&lock);
        if (avoids_replays)
            ch_gate_unlock();
    }
    return unused;
}

void ch_collector_expect_kernel(void)
{
    kernels_expected++;
}

void ch_collector_finish(void)
{
    static uint64_t reported;
    bool is_idle = ch_engine_knows_idle();
    pthread_mutex_lock(&lock);
    uint64_t expected = kernels_expected;
    ch_settle_all(is_idle);
    uint64_t accounted = ch_decode_kernels_seen() + reported;
    if (expected > accounted) {
        ch_store_dropped("CUPTI gave no record of a kernel", expected - accounted);
        reported += expected - accounted;
    }
    pthread_mutex_unlock(&lock);
}

static void before_exit(void)
{
    if (owner != getpid())
        return;
    bool is_first = !atomic_exchange(&is_exiting, true);
    /* A signal handler has called exit() on a thread that may hold any of the locks. */
    if (ch_hook_is_muted()) {
        ch_store_dropped("a signal ended the process before its last records came in", is_first);
        return;
    }
    ch_hook_mute();
    if (ch_store_is_open()) {
        ch_collector_finish();
    } else {
        pthread_mutex_lock(&lock);
        ch_buffers_collect();
        pthread_mutex_unlock(&lock);
    }
    ch_hook_unmute();
}

bool ch_collector_is_exiting(void)
{
    return is_exiting;
}

static ch_status start_thread(void)
{
    pthread_t thread;
    int error = ch_thread_start(&thread, collect_forever);
    if (error)
        return ch_fail(CH_ESYSTEM, "cannot start a thread for tracing: %s", strerror(error));
    pthread_detach(thread);
    return CH_OK;
}

static void set_wanted(bool value)
{
    pthread_mutex_lock(&lock);
    is_wanted = value;
    pthread_cond_signal(&wanted);
    pthread_mutex_unlock(&lock);
}

ch_status ch_collector_start(void)
{
    if (!owner) {
        CH_TRY(start_thread());
        owner = getpid();
        ch_process_note_start(CH_FACILITY_TRACING);
        ch_process_on(CH_AT_EXIT_COLLECT_RECORDS, before_exit);
        ch_process_watch_exit(CH_WATCH_AFTER_TRACING);
    }
    set_wanted(true);
    return CH_OK;
}

void ch_collector_stop(void)
{
    set_wanted(false);
}
