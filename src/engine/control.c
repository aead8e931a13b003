/* Creating, starting, reading and stopping event sets. */
#include "engine/entry.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/captures.h"
#include "engine/lifetime.h"
#include "engine/tracing.h"
#include "replay/drain.h"
#include "replay/watchdog.h"

#include <string.h>

ch_status ch_set_create(struct ch_set **set)
{
    CH_TRY(ch_engine_enter());
    *set = calloc(1, sizeof **set);
    ch_status status = *set ? ch_set_replace_events(*set, NULL, 0) : ch_fail_memory();
    if (status == CH_OK)
        status = ch_vector_push(&ch_engine.sets, *set);
    if (status != CH_OK && *set) {
        ch_set_free(*set);
        *set = NULL;
    }
    ch_engine_leave();
    return status;
}

static void settle(const struct ch_set *set, const char *why)
{
    if (set->pending)
        ch_sites_flush(why);
}

static void stop(struct ch_set *set)
{
    if (!set->is_running)
        return;
    /* Also with nothing pending: a live pass may be running with this set's plan. */
    ch_sites_flush("a stop");
    size_t kept = 0;
    for (size_t i = 0; i < ch_engine.running.count; i++)
        if (ch_engine.running.items[i] != set)
            ch_engine.running.items[kept++] = ch_engine.running.items[i];
    ch_engine.running.count = kept;
    set->is_running = false;
    ch_tracing_stop(set);
    (void)ch_engine_update_hooks(); /* a callback that stays on only costs time */
    if (!ch_engine.is_counting)
        ch_lifetime_release();
}

void ch_set_destroy_locked(struct ch_set *set)
{
    stop(set);
    if (!ch_engine.is_counting) /* at the stop, the device may have been too busy for this */
        ch_lifetime_release();
    for (size_t i = ch_engine.sets.count; i-- > 0;)
        if (ch_engine.sets.items[i] == set)
            ch_vector_remove(&ch_engine.sets, i);
    ch_set_free(set);
}

void ch_set_destroy(struct ch_set *set)
{
    if (!set || ch_engine_enter() != CH_OK)
        return;
    ch_set_destroy_locked(set);
    ch_engine_leave();
}

static ch_status assign(struct ch_set *set, const struct ch_event *const *events, size_t count)
{
    if (count == set->count &&
        (!count || !memcmp(set->events, events, count * sizeof(struct ch_event *))))
        return CH_OK;
    if (set->is_running)
        return ch_fail(CH_ESTATE, "the events of a running set cannot be changed: stop it first");
    if (count > CH_MAX_SET_EVENTS)
        return ch_fail(CH_EINVAL, "a set holds at most %d events", CH_MAX_SET_EVENTS);
    if (count) {
        ch_engine.uses_driver = true;
        CH_TRY(ch_engine_attach_locked());
    }
    return ch_set_replace_events(set, events, count);
}

ch_status ch_set_assign(struct ch_set *set, const struct ch_event *const *events, size_t count)
{
    CH_TRY(ch_engine_enter());
    ch_status status = assign(set, events, count);
    ch_engine_leave();
    return status;
}

static ch_status run_empty_pass(struct ch_site *site, const struct ch_plan *plan)
{
    CH_TRY(ch_context_push(&site->context));
    ch_status status = ch_site_prepare_round(site, plan, false, 1);
    if (status == CH_OK)
        status = ch_site_start_pass(site);
    ch_session_release(&site->session);
    ch_context_pop();
    return status;
}

/* Only starting a pass shows whether the counters can be had. That needs a context and an idle
 * device; without them, it shows at the first launch. */
static ch_status try_counters(const struct ch_set *set)
{
    CUcontext context = NULL;
    struct ch_site *site = NULL;
    if (ch_engine.is_counting || ch_captures_active() ||
        CH_DRIVER_RAW(cuCtxGetCurrent, &context) != CUDA_SUCCESS ||
        ch_site_find(context, &site) != CH_OK)
        return CH_OK;
    const struct ch_plan *plan = ch_set_plan_for(set, site->context.device);
    /* A capture that is older than the attach cannot be found, and a pass would end it. */
    bool may_be_capturing = site->context.has_past && !site->context.queued;
    if (!plan || may_be_capturing || (site->has_had_counters && !site->retry_at) ||
        !ch_drain_is_idle(&site->context))
        return CH_OK;
    uint64_t start = ch_now_ns();
    ch_status status = run_empty_pass(site, plan);
    ch_tracing_overhead("set up", site->context.device, start, ch_now_ns());
    return status == CH_EBUSY || status == CH_EPERM ? status : CH_OK;
}

static ch_status start(struct ch_set *set)
{
    if (set->is_running)
        return ch_fail(CH_ESTATE, "the set is running already");
    CH_TRY(ch_engine_attach_locked());
    CH_TRY(ch_set_plan(set));
    CH_TRY(try_counters(set));
    CH_TRY(ch_vector_reserve(&ch_engine.running, 1));
    CH_TRY(ch_tracing_start(set, set->events, set->count));
    if (set->has_source[CH_SOURCE_COUNTERS])
        ch_watchdog_start();
    ch_set_clear(set);
    set->is_running = true;
    set->last_read.thread = 0;
    set->thread = ch_thread_id();
    ch_engine.running.items[ch_engine.running.count++] = set;
    ch_status status = ch_engine_update_hooks();
    if (status != CH_OK)
        stop(set);
    return status;
}

ch_status ch_set_start(struct ch_set *set)
{
    ch_engine_preload();
    CH_TRY(ch_engine_enter());
    ch_status status = start(set);
    ch_engine_leave();
    return status;
}

static uint64_t booked_launches(const struct ch_set *set, int device)
{
    const uint64_t *books = set->devices[device].books;
    return books[CH_LAUNCHES_MEASURED] + books[CH_LAUNCHES_UNMEASURED];
}

ch_status ch_set_read(struct ch_set *set, int64_t *values)
{
    CH_TRY(ch_engine_enter());
    settle(set, "a read");
    ch_status status = ch_set_evaluate(set);
    if (status == CH_OK)
        memcpy(values, set->encoded, set->count * sizeof *values);
    for (int i = 0; i < set->device_count; i++)
        set->devices[i].launches_read = booked_launches(set, i);
    set->last_read = (struct ch_set_read){ch_thread_id(), ch_thread_launches, ch_now_ns()};
    ch_engine_leave();
    return status;
}

static void mark_unread(struct ch_set *set, int device, uint64_t launches)
{
    if (!launches)
        return;
    ch_set_book(set, device, CH_LAUNCHES_UNMEASURED, launches);
    ch_log_once("between read and reset",
                "another thread's launch fell between a read and a reset, and is unmeasured: give "
                "each thread that launches a set of its own");
}

/* Launches that were settled since the read cannot be taken out of the totals again. */
static void clear_what_was_read(struct ch_set *set)
{
    uint64_t unread[CH_MAX_DEVICES];
    int devices = set->device_count;
    for (int i = 0; i < devices; i++)
        unread[i] = booked_launches(set, i) - set->devices[i].launches_read;
    ch_set_clear(set);
    for (int i = 0; i < devices; i++)
        mark_unread(set, i, unread[i]);
}

/*
 * PAPI_accum and TAU read and at once reset, and must not lose what other threads launch between.
 * Such launches count after the reset. If it came late, the user may have meant to drop them, so
 * they are marked instead: the clock chooses between these two, and never loses one.
 */
static void reset(struct ch_set *set, uint64_t called_at)
{
    enum { AT_ONCE_NS = 100000 };
    struct ch_set_read read = set->last_read;
    bool follows_read = read.thread == ch_thread_id() && read.launches == ch_thread_launches;
    bool keeps_unread = follows_read && called_at - read.ns < AT_ONCE_NS;
    set->last_read.thread = 0;
    if (!keeps_unread)
        settle(set, "a reset");
    if (follows_read)
        clear_what_was_read(set);
    else
        ch_set_clear(set);
    uint64_t dropped = ch_tracing_reset(set, keeps_unread);
    if (follows_read && !set->has_source[CH_SOURCE_COUNTERS] && set->device_count &&
        !set->devices[0].books[CH_LAUNCHES_UNMEASURED])
        mark_unread(set, 0, dropped);
}

ch_status ch_set_reset(struct ch_set *set)
{
    uint64_t called_at = ch_now_ns();
    CH_TRY(ch_engine_enter());
    reset(set, called_at);
    ch_engine_leave();
    return CH_OK;
}

ch_status ch_set_stop(struct ch_set *set)
{
    CH_TRY(ch_engine_enter());
    stop(set);
    ch_engine_leave();
    return CH_OK;
}
