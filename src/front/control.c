/* Creating, starting, reading and stopping event sets. */
#include "front/control.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "engine/arbiter.h"
#include "engine/dispatch.h"
#include "engine/room.h"
#include "engine/watchdog.h"
#include "events/plans.h"
#include "front/books.h"
#include "front/metering.h"
#include "front/parts.h"
#include "services/timeline/service.h"

#include <string.h>

static ch_set_list sets;
static uint64_t last_ticket;

ch_status ch_set_create(struct ch_set **set)
{
    CH_TRY(ch_engine_enter());
    *set = calloc(1, sizeof **set);
    ch_status status = *set ? ch_set_replace_events(*set, NULL, 0) : ch_fail_memory();
    if (status == CH_OK)
        status = ch_vector_push(&sets, *set);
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
        ch_sites_settle(why);
}

static void stop(struct ch_set *set)
{
    if (!set->is_running)
        return;
    /* Also with nothing pending: a live pass may be running with this set's plan. */
    ch_sites_settle("a stop");
    ch_metering_stop(set);
    size_t kept = 0;
    for (size_t i = 0; i < ch_running_sets.count; i++)
        if (ch_running_sets.items[i] != set)
            ch_running_sets.items[kept++] = ch_running_sets.items[i];
    ch_running_sets.count = kept;
    set->is_running = false;
    ch_tracing_stop(set);
    ch_engine_update_interest();
    ch_room_release_unused();
}

static void destroy(struct ch_set *set)
{
    stop(set);
    ch_room_release_unused(); /* at the stop, the device may have been too busy for this */
    for (size_t i = sets.count; i-- > 0;)
        if (sets.items[i] == set)
            ch_vector_remove(&sets, i);
    ch_set_free(set);
}

void ch_set_destroy(struct ch_set *set)
{
    if (!set || ch_engine_enter() != CH_OK)
        return;
    destroy(set);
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
        ch_process_note_start(CH_FACILITY_DRIVER);
        CH_TRY(ch_engine_attach(&ch_parts));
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

static const struct ch_plan *plan_for(const void *set, int device)
{
    return ch_set_plan_for(set, device);
}

static ch_status prepare_sources(struct ch_set *set)
{
    CH_TRY(ch_metering_start(set, ch_running_sets.items, ch_running_sets.count));
    ch_status status = ch_arbiter_try(plan_for, set);
    if (status == CH_OK)
        status = ch_tracing_start(set, set->events, set->count);
    if (status != CH_OK)
        ch_metering_stop(set);
    return status;
}

static ch_status start(struct ch_set *set)
{
    if (set->is_running)
        return ch_fail(CH_ESTATE, "the set is running already");
    CH_TRY(ch_engine_attach(&ch_parts));
    CH_TRY(ch_set_plan(set));
    CH_TRY(ch_vector_reserve(&ch_running_sets, 1));
    CH_TRY(prepare_sources(set));
    if (set->has_source[CH_SOURCE_COUNTERS])
        ch_watchdog_start();
    ch_set_clear(set);
    set->is_running = true;
    set->last_read.thread = 0;
    set->thread = ch_thread_id();
    set->ticket = ++last_ticket;
    ch_consumers_add(&ch_books_consumer);
    ch_running_sets.items[ch_running_sets.count++] = set;
    ch_engine_update_interest();
    return CH_OK;
}

ch_status ch_set_allow_estimates(struct ch_set *set, bool allows)
{
    CH_TRY(ch_engine_enter());
    set->takes_estimates = allows;
    ch_engine_leave();
    return CH_OK;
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
    return books[CH_LAUNCHES_MEASURED] + books[CH_LAUNCHES_UNMEASURED] +
           books[CH_LAUNCHES_ESTIMATED];
}

/* Changes when this thread queues work that a set may count. The engine sees no launch of a set
 * with only trace events, and no copy or fill. */
static uint64_t thread_work(void)
{
    return ch_thread_launches + ch_tracing_thread_calls();
}

ch_status ch_set_read(struct ch_set *set, int64_t *values)
{
    CH_TRY(ch_engine_enter());
    settle(set, "a read");
    ch_metering_read(set);
    ch_status status = ch_set_evaluate(set);
    if (status == CH_OK)
        memcpy(values, set->encoded, set->count * sizeof *values);
    for (int i = 0; i < set->device_count; i++)
        set->devices[i].launches_read = booked_launches(set, i);
    set->last_read = (struct ch_set_read){ch_thread_id(), thread_work(), ch_now_ns()};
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

/* Launches that were settled since the read cannot be taken out of the totals again. A device with
 * no counters has none, so its launches can be kept, as their traces are. */
static void clear_what_was_read(struct ch_set *set, bool keeps_unread)
{
    uint64_t unread[CH_MAX_DEVICES];
    bool keeps[CH_MAX_DEVICES];
    int devices = set->device_count;
    for (int i = 0; i < devices; i++) {
        unread[i] = booked_launches(set, i) - set->devices[i].launches_read;
        keeps[i] = keeps_unread && !ch_set_plan_for(set, i) &&
                   !set->devices[i].books[CH_LAUNCHES_UNMEASURED];
    }
    ch_set_clear(set);
    for (int i = 0; i < devices; i++) {
        if (keeps[i])
            ch_set_book(set, i, CH_LAUNCHES_MEASURED, unread[i]);
        else
            mark_unread(set, i, unread[i]);
    }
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
    bool follows_read = read.thread == ch_thread_id() && read.work == thread_work();
    bool keeps_unread = follows_read && called_at - read.ns < AT_ONCE_NS;
    set->last_read.thread = 0;
    if (!keeps_unread)
        settle(set, "a reset");
    ch_metering_reset(set, keeps_unread);
    uint64_t dropped = ch_tracing_reset(set, keeps_unread);
    if (follows_read)
        clear_what_was_read(set, keeps_unread && !dropped);
    else
        ch_set_clear(set);
    if (!follows_read || set->has_source[CH_SOURCE_COUNTERS] || !set->device_count)
        return;
    /* Those whose calls had returned are marked already. */
    mark_unread(set, 0, dropped - CH_MIN(dropped, set->devices[0].books[CH_LAUNCHES_UNMEASURED]));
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

void ch_library_shutdown(void)
{
    if (ch_engine_enter() != CH_OK)
        return;
    while (sets.count)
        destroy(sets.items[0]);
    ch_vector_free(&sets);
    ch_vector_free(&ch_running_sets);
    ch_engine_detach();
    ch_plans_trim();
    ch_engine_leave();
}
