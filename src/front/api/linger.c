#include "front/api/linger.h"

#include "base/clock.h"
#include "base/settings.h"
#include "base/thread.h"
#include "engine/engine.h"
#include "engine/room.h"

enum { NS_PER_MS = 1000000, PERIOD_NS = 100 * NS_PER_MS };

/* The gate guards both. */
static bool has_thread;
static _Atomic uint64_t deadline_ns;

/* Returns whether the thread can end. A busy GPU is tried again. */
static bool release_if_due(void)
{
    if (ch_now_ns() < deadline_ns)
        return false;
    if (ch_engine_enter() != CH_OK)
        return true;
    if (ch_now_ns() >= deadline_ns)
        has_thread = !ch_room_stop_keeping();
    bool is_done = !has_thread;
    ch_engine_leave();
    return is_done;
}

static void *wait_and_release(void *unused)
{
    do
        nanosleep(&(struct timespec){.tv_nsec = PERIOD_NS}, NULL);
    while (!release_if_due());
    return unused;
}

void ch_linger_renew(void)
{
    uint64_t ns = ch_setting_ns(CH_SETTING_LINGER_MS);
    pthread_t thread;
    deadline_ns = ch_now_ns() + ns;
    if (ns && !has_thread && ch_thread_start(&thread, wait_and_release) == 0) {
        pthread_detach(thread);
        has_thread = true;
    }
    if (ns && has_thread)
        ch_room_keep_sessions();
}
