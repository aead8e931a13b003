/* The engine's life in the process: attaching, fork, exit and shutdown. */
#include "engine/engine.h"

#include "base/demangle.h"
#include "base/signals.h"
#include "engine/captures.h"
#include "engine/dispatch.h"
#include "engine/entry.h"
#include "engine/event_times.h"
#include "engine/gate.h"
#include "engine/guard.h"
#include "engine/launches.h"
#include "engine/lifetime.h"
#include "engine/plans.h"
#include "engine/tracing.h"
#include "replay/drain.h"
#include "replay/neighbours.h"
#include "replay/watchdog.h"

#include <pthread.h>

struct ch_engine ch_engine;
_Thread_local uint64_t ch_thread_launches;

uint64_t ch_thread_id(void)
{
    static _Atomic uint64_t last_id;
    static _Thread_local uint64_t id;
    if (!id)
        id = ++last_id;
    return id;
}

struct ch_set *ch_engine_owner(void)
{
    uint64_t thread = ch_thread_id();
    for (size_t i = 0; i < ch_engine.running.count; i++)
        if (ch_engine.running.items[i]->thread == thread)
            return ch_engine.running.items[i];
    return ch_engine.running.count ? ch_engine.running.items[0] : NULL;
}

ch_status ch_engine_enter(void)
{
    if (ch_engine.is_forked)
        return ch_fail(CH_ESTATE, "a forked child cannot use its parent's GPU counters: count in "
                                  "the parent, or exec first");
    CH_TRY(ch_hook_check());
    if (ch_gate_is_mine())
        return ch_fail(CH_ESTATE, "the counters cannot be used from a signal handler or wrapper "
                                  "that has interrupted them");
    ch_gate_lock();
    ch_hook_mute();
    return CH_OK;
}

void ch_engine_leave(void)
{
    ch_hook_unmute();
    ch_gate_unlock();
    if (!ch_hook_is_muted())
        ch_signals_deliver();
}

void ch_engine_preload(void)
{
    static atomic_bool is_done;
    if (ch_engine.is_forked || atomic_exchange(&is_done, true))
        return;
    free(ch_demangle("_Z1fv"));
    ch_neighbours_prepare();
    (void)ch_cupti_load_checkpoint(); /* a failure is reported if a checkpoint is ever needed */
}

ch_status ch_engine_update_hooks(void)
{
    static bool had_counters;
    bool has_counters = ch_engine.observed && ch_engine.observed->count, has_books = false;
    for (size_t i = 0; i < ch_engine.running.count; i++) {
        has_counters |= ch_engine.running.items[i]->has_source[CH_SOURCE_COUNTERS];
        has_books |= ch_engine.running.items[i]->has_source[CH_SOURCE_BOOKKEEPING];
    }
    if (has_counters != had_counters)
        ch_tracing_counters_in_use(has_counters);
    had_counters = has_counters;
    for (size_t i = 0; !ch_engine.is_counting && i < ch_sites.count; i++)
        ch_sites.items[i]->context.has_unseen_work = true;
    ch_engine.is_counting = has_counters || has_books || ch_engine.observer;
    /* A call in flight must still have its exit reported. The last to arrive calls this again. */
    if (!ch_engine.is_counting && !ch_gate_is_quiet())
        return CH_OK;
    ch_engine.follows_launches = atomic_load(&ch_engine.is_counting);
    return ch_hook_refresh();
}

/* Tools read their counters in exit handlers that may run after the driver has shut down. */
static void before_exit(void)
{
    if (ch_engine_enter() != CH_OK)
        return;
    ch_sites_flush("the process's exit");
    ch_lifetime_release();
    ch_engine.is_exiting = true;
    ch_engine_leave();
}

void ch_engine_watch_exit(enum ch_exit_stage stage)
{
    static bool is_watching[CH_EXIT_STAGE_COUNT];
    if (!is_watching[stage])
        is_watching[stage] = atexit(before_exit) == 0;
}

/* A child that is forked before the driver has started can go on to use it. */
static void in_forked_child(void)
{
    ch_engine.is_forked = atomic_load(&ch_engine.uses_driver);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, in_forked_child);
}

ch_status ch_engine_attach_locked(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (ch_engine.is_attached)
        return CH_OK;
    pthread_once(&once, watch_forks);
    CH_TRY(ch_kernel_load_exclusions());
    CH_TRY(ch_driver_load());
    CH_TRY(ch_hook_listen(CH_LISTENER_ENGINE, &ch_engine_listener));
    ch_status status = ch_tracing_attach();
    if (status != CH_OK) {
        ch_hook_unlisten(CH_LISTENER_ENGINE);
        return status;
    }
    ch_lifetime_attach();
    ch_engine.is_attached = true;
    return CH_OK;
}

ch_status ch_engine_attach(void)
{
    CH_TRY(ch_engine_enter());
    ch_status status = ch_engine_attach_locked();
    ch_engine_leave();
    return status;
}

static void detach(void)
{
    ch_lifetime_release();
    ch_tracing_detach();
    ch_hook_unlisten(CH_LISTENER_ENGINE);
    ch_engine.is_attached = false;
    ch_engine.follows_launches = false;
    ch_engine.attachments++;
    ch_gate_forget_flights();
    ch_watchdog_stop();
    ch_launches_detach();
    ch_event_times_forget();
    ch_lifetime_detach();
}

void ch_engine_shutdown(void)
{
    if (ch_engine_enter() != CH_OK)
        return;
    while (ch_engine.sets.count)
        ch_set_destroy_locked(ch_engine.sets.items[0]);
    ch_vector_free(&ch_engine.sets);
    ch_vector_free(&ch_engine.running);
    /* The command shares the engine with the program's PAPI, and outlasts it. */
    if (ch_engine.is_attached && !ch_engine.observer && !ch_engine.is_pinned)
        detach();
    ch_plans_trim();
    ch_engine_leave();
}

ch_status ch_engine_pin(void)
{
    CH_TRY(ch_engine_enter());
    ch_engine.is_pinned = true;
    ch_status status = ch_engine_attach_locked();
    ch_engine.is_pinned = status == CH_OK;
    ch_engine_leave();
    return status;
}

static ch_status observe(const struct ch_observer *observer, struct ch_set *set)
{
    const char *chip = NULL;
    if (ch_engine.observer)
        return ch_fail(CH_EBUSY, "there is an observer already");
    if (observer->event_count > CH_MAX_SET_EVENTS)
        return ch_fail(CH_EINVAL, "at most %d events can be counted at once", CH_MAX_SET_EVENTS);
    CH_TRY(ch_engine_attach_locked());
    /* Starts CUPTI's profiler, which checkpoints need too. Planning fails if counters need it. */
    (void)ch_device_chip(0, &chip);
    CH_TRY(ch_set_replace_events(set, observer->events, observer->event_count));
    CH_TRY(ch_set_plan(set));
    ch_engine.observer = observer;
    ch_engine.observed = set;
    ch_status status = ch_engine_update_hooks();
    if (status != CH_OK) {
        ch_engine.observer = NULL;
        ch_engine.observed = NULL;
        (void)ch_engine_update_hooks();
    }
    return status;
}

ch_status ch_engine_observe(const struct ch_observer *observer)
{
    ch_engine_preload();
    CH_TRY(ch_engine_enter());
    struct ch_set *set = calloc(1, sizeof *set);
    ch_status status = set ? observe(observer, set) : ch_fail_memory();
    if (set && status != CH_OK)
        ch_set_free(set);
    ch_engine_leave();
    return status;
}

void ch_engine_flush(void)
{
    if (ch_engine_enter() != CH_OK)
        return;
    ch_sites_flush("a flush");
    ch_engine_leave();
}

static bool flush_if_idle(struct ch_site *site)
{
    if (!site->window.is_open && !site->live.plan)
        return true;
    if (!ch_drain_is_idle(&site->context))
        return false;
    if (!site->window.is_open || ch_guard_allows_background(site))
        ch_site_flush(site, "an idle program");
    return true;
}

bool ch_engine_flush_in_background(uint64_t activity, void (*then)(void))
{
    if (ch_engine_enter() != CH_OK)
        return true;
    bool is_done = activity == ch_engine.calls && ch_gate_is_quiet() && !ch_captures_active();
    if (is_done && !ch_engine.is_exiting) {
        ch_gate_set_background(true);
        ch_signals_delay_death();
        for (size_t i = 0; i < ch_sites.count; i++)
            is_done &= flush_if_idle(ch_sites.items[i]);
        then();
        ch_signals_allow_death();
        ch_gate_set_background(false);
    }
    ch_engine_leave();
    return is_done;
}

uint64_t ch_engine_activity(void)
{
    return ch_engine.calls;
}
