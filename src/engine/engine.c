/* The engine's life in the process: attaching, fork, exit and shutdown. */
#include "engine/engine.h"

#include "backup/hush.h"
#include "base/caller.h"
#include "base/demangle.h"
#include "base/process.h"
#include "base/signals.h"
#include "engine/arbiter.h"
#include "engine/captures.h"
#include "engine/dispatch.h"
#include "engine/event_times.h"
#include "engine/gate.h"
#include "engine/launches.h"
#include "engine/lifetime.h"
#include "engine/old_captures.h"
#include "engine/room.h"
#include "engine/stragglers.h"
#include "engine/watchdog.h"
#include "memory/neighbours.h"
#include "work/drain.h"

ch_status ch_engine_enter(void)
{
    if (ch_process_forked_after(CH_FACILITY_DRIVER))
        return ch_fail(CH_ESTATE, "a forked child cannot use its parent's GPU counters: count in "
                                  "the parent, or exec first");
    CH_TRY(ch_hook_check());
    if (ch_gate_is_mine())
        return ch_fail(CH_ESTATE, "the counters cannot be used from a signal handler or wrapper "
                                  "that has interrupted them");
    ch_gate_lock();
    ch_hook_mute();
    ch_old_captures_spare();
    return CH_OK;
}

void ch_engine_leave(void)
{
    ch_old_captures_stop_sparing();
    ch_hook_unmute();
    ch_gate_unlock();
    if (!ch_hook_is_muted())
        ch_signals_deliver();
}

void ch_engine_preload(void)
{
    static atomic_bool is_done;
    if (ch_process_forked_after(CH_FACILITY_DRIVER) || atomic_exchange(&is_done, true))
        return;
    free(ch_demangle("_Z1fv"));
    ch_neighbours_prepare();
    ch_caller_prepare();
    (void)ch_cupti_load_checkpoint(); /* a failure is reported if a checkpoint is ever needed */
}

/* Tools read their counters in exit handlers that may run after the driver has shut down. */
static void before_exit(void)
{
    if (ch_engine_enter() != CH_OK)
        return;
    ch_sites_settle("the process's exit");
    (void)ch_arbiter_reclaim(NULL, CH_YIELD_FOR_GOOD);
    ch_room_release_all();
    ch_engine.is_exiting = true;
    ch_engine_leave();
}

static void detach_services(void)
{
    CH_FOR_EACH_SERVICE (service)
        if (service->detach)
            service->detach();
}

static ch_status attach_services(void)
{
    CH_FOR_EACH_SERVICE (service)
        CH_TRY(service->attach ? service->attach() : CH_OK);
    return CH_OK;
}

ch_status ch_engine_attach(const struct ch_parts *parts)
{
    if (ch_engine.is_attached)
        return CH_OK;
    ch_engine.parts = parts;
    ch_process_on(CH_AT_EXIT_SETTLE_LAUNCHES, before_exit);
    CH_TRY(ch_kernel_load_exclusions());
    CH_TRY(ch_driver_load());
    ch_engine.attachments++;
    ch_stragglers_forget();
    ch_hush_forget_syncs();
    CH_TRY(ch_hook_listen(CH_LISTENER_ENGINE, &ch_engine_listener));
    ch_status status = attach_services();
    if (status != CH_OK) {
        ch_hook_unlisten(CH_LISTENER_ENGINE);
        return status;
    }
    ch_lifetime_attach();
    ch_engine.is_attached = true;
    return CH_OK;
}

ch_status ch_engine_pin(const struct ch_parts *parts)
{
    ch_engine.is_pinned = true;
    ch_status status = ch_engine_attach(parts);
    ch_engine.is_pinned = status == CH_OK;
    return status;
}

ch_status ch_engine_attach_within_init(const struct ch_parts *parts)
{
    bool was_pinned = ch_engine.is_pinned;
    ch_status status = ch_engine_pin(parts);
    ch_engine.is_pinned = was_pinned;
    return status;
}

void ch_engine_detach(void)
{
    /* The command shares the engine with the program's PAPI, and outlasts it. */
    if (!ch_engine.is_attached || ch_engine.is_pinned || ch_consumers_interest())
        return;
    ch_room_release_all();
    detach_services();
    ch_hook_unlisten(CH_LISTENER_ENGINE);
    ch_engine.is_attached = false;
    ch_engine.attachments++;
    ch_gate_forget_flights();
    ch_watchdog_stop();
    ch_launches_detach();
    ch_event_times_forget();
    ch_lifetime_detach();
}

void ch_engine_flush(void)
{
    if (ch_engine_enter() != CH_OK)
        return;
    ch_sites_settle("a flush");
    (void)ch_arbiter_reclaim(NULL, CH_YIELD_TO_SETTLE);
    ch_engine_leave();
}

static bool flush_if_idle(struct ch_site *site)
{
    if (!(ch_site_batches(site) & (CH_BATCH_IS_OPEN | CH_BATCH_HAS_VALUES)) &&
        !ch_arbiter_is_lent())
        return true;
    if (!ch_drain_is_idle(&site->context))
        return false;
    CH_FOR_EACH_METHOD (method)
        if (!method->allows_background || method->allows_background(site))
            method->flush(site, "an idle program");
    CH_FOR_EACH_SERVICE (service)
        if (service->yield)
            (void)service->yield(site, CH_YIELD_TO_SETTLE);
    return true;
}

/* The exit handlers of libraries that were first used after ours was added run before it. */
static void end_background(void)
{
    if (ch_engine_enter() != CH_OK)
        return;
    ch_engine.exit_has_begun = true;
    ch_sites_flush("the process's exit");
    ch_engine_leave();
}

void ch_engine_expect_background(void)
{
    ch_engine.has_background = true;
    ch_process_on(CH_AT_EXIT_BEGIN, end_background);
}

bool ch_engine_flush_in_background(uint64_t activity, void (*then)(void))
{
    if (ch_engine_enter() != CH_OK)
        return true;
    bool is_done = activity == ch_engine.calls && ch_gate_is_quiet() && !ch_captures_active();
    if (is_done && !ch_engine.exit_has_begun && !ch_engine.is_exiting) {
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

/* Leaves no event behind, as the context's may have been given back already. */
static bool is_idle(struct ch_context *context)
{
    bool had_event = context->drained, has_ended = ch_drain_is_idle(context);
    if (!had_event && context->drained) {
        (void)CH_DRIVER_RAW(cuEventDestroy, context->drained);
        context->drained = NULL;
    }
    return has_ended;
}

static bool has_counted_and_is_idle(void)
{
    bool has_counted = false;
    for (size_t i = 0; i < ch_sites.count; i++) {
        if (ch_captures_active() || !is_idle(&ch_sites.items[i]->context))
            return false;
        has_counted |= ch_sites.items[i]->context.queued > 0;
    }
    return has_counted;
}

bool ch_engine_knows_idle(void)
{
    if (ch_gate_is_mine())
        return has_counted_and_is_idle();
    ch_gate_lock();
    bool knows = has_counted_and_is_idle();
    ch_gate_unlock();
    return knows;
}

uint64_t ch_engine_activity(void)
{
    return ch_engine.calls;
}
