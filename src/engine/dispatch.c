#include "engine/dispatch.h"

#include "backup/hush.h"
#include "base/process.h"
#include "code/kernel.h"
#include "code/named.h"
#include "engine/arbiter.h"
#include "engine/captures.h"
#include "engine/event_times.h"
#include "engine/gate.h"
#include "engine/launches.h"
#include "engine/lifetime.h"
#include "engine/old_captures.h"
#include "engine/room.h"
#include "engine/stragglers.h"
#include "engine/variables.h"
#include "memory/registry.h"
#include "memory/sharing.h"
#include "work/drain.h"
#include "work/graph_calls.h"

#include <cupti.h>

/* This thread's driver call, from its entry until its exit. */
static _Thread_local struct current_call {
    const struct ch_call_type *type;
    unsigned attachment;
    bool keeps_gate, is_passed_over;
} current;
static _Thread_local bool ends_old_capture;

/* The exit of one that began before a detach may never have been reported. */
static bool is_in_a_call(void)
{
    return current.type && current.attachment == ch_engine.attachments;
}

static bool is_always_followed(const struct ch_call_type *type)
{
    return type->role >= CH_ROLE_MEMORY;
}

/* Also while nobody counts, since a start must know which calls are under way. */
static bool wants(const struct ch_call_type *type)
{
    return type->role != CH_ROLE_HARMLESS;
}

void ch_engine_update_interest(void)
{
    static bool had_counters;
    enum ch_interest interest = ch_consumers_interest();
    bool has_counters = interest == CH_WANTS_COUNTERS;
    CH_FOR_EACH_SERVICE (service)
        if (has_counters != had_counters && service->counters_in_use)
            service->counters_in_use(has_counters);
    had_counters = has_counters;
    for (size_t i = 0; !ch_engine.is_counting && i < ch_sites.count; i++)
        ch_sites.items[i]->context.has_unseen_work = true;
    ch_engine.is_counting = interest != CH_WANTS_NOTHING;
}

static void tell_methods(const struct ch_call *call)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        CH_FOR_EACH_METHOD (method)
            if (method->on_call)
                method->on_call(ch_sites.items[i], call);
}

static bool is_blocker(const struct ch_call *call)
{
    return call->type->role == CH_ROLE_BLOCKER ||
           (call->type->role == CH_ROLE_WAIT_EVENT &&
            ch_sharing_has_event(CH_PARAMS(call, cuStreamWaitEvent)->hEvent));
}

static void after_blocker(const struct ch_call *call)
{
    /* The semaphore call is the only one whose stream does not come first. */
    CUstream stream =
        call->type->api == CH_API_cuWaitExternalSemaphoresAsync
            ? ch_call_stream(call, CH_PARAMS(call, cuWaitExternalSemaphoresAsync)->stream)
            : ch_call_first_stream(call);
    struct ch_site *site = NULL;
    if (ch_captures_has(call->context, stream))
        return;
    if (ch_site_find(call->context, &site) == CH_OK)
        ch_drain_add_blocker(&site->context, stream);
}

static void before_unload(const struct ch_call *call)
{
    CUlibrary library = CH_PARAMS(call, cuLibraryUnload)->library;
    if (call->type->api == CH_API_cuLibraryUnload && library)
        ch_named_forget(library);
    for (size_t i = 0; i < ch_sites.count; i++)
        ch_kernel_forget_all(&ch_sites.items[i]->context);
}

static void before_stream_destroy(const struct ch_call *call)
{
    CUstream stream = ch_call_first_stream(call);
    ch_captures_forget_stream(stream);
    for (size_t i = 0; i < ch_sites.count; i++)
        ch_drain_forget_stream(&ch_sites.items[i]->context, stream);
}

static void follow_graph(const struct ch_call *call)
{
    struct ch_site *site = NULL;
    bool has_site = call->succeeded && ch_site_find(call->context, &site) == CH_OK;
    ch_graphs_follow(call, has_site ? &site->context : NULL, ch_services_note_graph);
}

/* Returns whether any batch outlasts the call. */
static bool interrupt_batches(const struct ch_call *call)
{
    bool is_outlasted = false;
    for (size_t i = 0; i < ch_sites.count; i++) {
        CH_FOR_EACH_METHOD (method) {
            if (method->outlasts && method->outlasts(ch_sites.items[i], call))
                is_outlasted = true;
            else
                method->interrupt(ch_sites.items[i], call->type->name);
        }
    }
    return is_outlasted;
}

/* Ends what is being counted, as far as the call needs it. Returns whether a batch outlasts it. */
static bool clear_the_way(const struct ch_call *call)
{
    bool is_outlasted = false;
    enum ch_role role = call->type->role;
    bool starts_a_wait = role == CH_ROLE_BEGIN_CAPTURE || is_blocker(call);
    if (starts_a_wait || role == CH_ROLE_UNLOAD || role == CH_ROLE_END_CONTEXT)
        ch_sites_flush(call->type->name);
    else if (role != CH_ROLE_DESTROY_STREAM && role != CH_ROLE_WAIT_EVENT)
        is_outlasted = interrupt_batches(call);
    /* A service that cannot yield reports what it loses. */
    if (role == CH_ROLE_UNLOAD || role == CH_ROLE_END_CONTEXT)
        (void)ch_arbiter_reclaim(NULL,
                                 role == CH_ROLE_UNLOAD ? CH_YIELD_TO_SETTLE : CH_YIELD_FOR_GOOD);
    if (starts_a_wait)
        ch_room_free_large_backups();
    /* When the last set stopped, the device may have been too busy for this. */
    if (role == CH_ROLE_MEMORY)
        ch_room_release_unused();
    if (role == CH_ROLE_END_CONTEXT)
        ch_room_release_all();
    return is_outlasted;
}

static void before_other(const struct ch_call *call)
{
    switch (call->type->role) {
    case CH_ROLE_MEMORY:
        ch_room_make(ch_memory_need_of(call));
        ch_memory_follow(call, ch_services_note_memory);
        break;
    case CH_ROLE_GRAPH:
        follow_graph(call);
        break;
    case CH_ROLE_BEGIN_CAPTURE:
        ch_captures_expect(call->context, ch_call_first_stream(call));
        break;
    case CH_ROLE_END_CAPTURE:
        ends_old_capture = !ch_captures_saw_start(ch_call_first_stream(call));
        break;
    case CH_ROLE_DESTROY_STREAM:
        before_stream_destroy(call);
        break;
    case CH_ROLE_UNLOAD:
        before_unload(call);
        break;
    case CH_ROLE_END_CONTEXT:
        ch_lifetime_expect_end();
        break;
    default:
        break;
    }
}

static void after(const struct ch_call *call)
{
    switch (call->type->role) {
    case CH_ROLE_LAUNCH:
    case CH_ROLE_TRANSFER:
        ch_launch_exit(call);
        break;
    case CH_ROLE_MEMORY:
        ch_memory_follow(call, ch_services_note_memory);
        ch_variables_follow(call);
        break;
    case CH_ROLE_GRAPH:
        follow_graph(call);
        break;
    case CH_ROLE_BEGIN_CAPTURE:
        ch_captures_review(call->context);
        break;
    case CH_ROLE_END_CAPTURE:
        if (call->succeeded && ends_old_capture)
            ch_old_captures_note_end();
        ch_captures_review(call->context);
        break;
    case CH_ROLE_NAME_KERNEL:
        ch_variables_follow(call);
        break;
    case CH_ROLE_DESTROY_STREAM:
        ch_variables_forget_handles();
        break;
    case CH_ROLE_UNLOAD:
        ch_variables_forget_handles();
        ch_registry_prune_variables();
        break;
    case CH_ROLE_END_CONTEXT:
        ch_variables_forget_handles();
        ch_lifetime_drop_destroyed();
        break;
    default:
        if (call->succeeded && is_blocker(call))
            after_blocker(call);
    }
}

/* Returns whether the gate must stay locked until the exit. */
static bool before(const struct ch_call *call)
{
    switch (call->type->role) {
    case CH_ROLE_LAUNCH:
        return ch_launch_enter(call);
    case CH_ROLE_TRANSFER:
        return ch_transfer_enter(call);
    case CH_ROLE_ATTRIBUTE:
        tell_methods(call);
        return true;
    case CH_ROLE_LOADER:
    case CH_ROLE_NAME_KERNEL:
        return false;
    default:
        break;
    }
    /* Or a window that closed meanwhile could take the memory that the call is about to. */
    bool keeps_gate = clear_the_way(call);
    before_other(call);
    return keeps_gate;
}

static void wait_out_hush(void)
{
    while (!ch_hush_enter_sync()) {
        ch_gate_lock_for_program();
        ch_gate_unlock();
    }
}

/* The call would wait for these kernels however long they take, so we need not give up on them. */
static void wait_as_the_call_would(const struct ch_call *call)
{
    bool has_waiters = false;
    for (size_t i = 0; i < ch_sites.count; i++)
        has_waiters |= ch_sites.items[i]->context.handle == call->context &&
                       ch_sites.items[i]->context.waiters.count;
    if (!has_waiters || ch_captures_active())
        return;
    ch_gate_unlock();
    wait_out_hush();
    (void)CH_DRIVER_RAW(cuStreamSynchronize, ch_call_stream(call, NULL)); /* it will fail too */
    ch_hush_leave_sync();
    ch_gate_lock();
}

static bool pass_over(const struct ch_call *call)
{
    if (is_always_followed(call->type) || !ch_stragglers_enter(call))
        return false;
    current = (struct current_call){call->type, ch_engine.attachments, .is_passed_over = true};
    return true;
}

static void on_entry(const struct ch_call *call)
{
    if (is_in_a_call() || ch_gate_is_mine() || pass_over(call))
        return;
    ch_gate_lock_for_program();
    if (call->type->api == CH_API_cuMemcpyDtoH_v2)
        wait_as_the_call_would(call);
    if (!ch_engine.is_attached || pass_over(call)) {
        ch_gate_unlock();
        return;
    }
    bool keeps_gate = before(call);
    current = (struct current_call){call->type, ch_engine.attachments, .keeps_gate = keeps_gate};
    if (keeps_gate)
        return;
    ch_stragglers_note_flight(call);
    ch_gate_depart();
}

static void on_exit_of(const struct ch_call *call)
{
    if (current.type != call->type)
        return;
    current.type = NULL;
    ch_stragglers_leave();
    if (current.is_passed_over && call->succeeded && call->type->role == CH_ROLE_LAUNCH)
        ch_variables_note_launch(call);
    if (current.is_passed_over || current.attachment != ch_engine.attachments)
        return;
    if (!current.keeps_gate)
        ch_gate_arrive();
    if (ch_engine.is_attached)
        after(call);
    ch_engine.calls++;
    ch_gate_unlock();
}

static void after_sync(const struct ch_call *call)
{
    ch_gate_lock_for_program();
    ch_event_times_correct(call);
    tell_methods(call);
    ch_gate_unlock();
}

static void after_event(const struct ch_call *call)
{
    const cuEventRecord_params *p = call->params;
    struct ch_site *site = NULL;
    ch_gate_lock_for_program();
    if (ch_site_find(call->context, &site) == CH_OK &&
        !ch_captures_may_take(ch_call_stream(call, p->hStream)))
        ch_event_times_record(p->hEvent, site->context.device, ch_captures_are_known());
    ch_gate_unlock();
}

static void follow_sync_or_event(const struct ch_call *call)
{
    if (call->type->role == CH_ROLE_SYNC && call->succeeded) {
        after_sync(call);
    } else if (call->succeeded) {
        after_event(call);
    } else if (!call->is_exit) {
        /* Or the event would lie in the middle of a replay. */
        ch_gate_lock_for_program();
        ch_gate_unlock();
    }
}

/* That shows an older context, and that none of its streams is being captured. */
static void note_context_sync(const struct ch_call *call)
{
    bool has_parameter = call->type->api == CH_API_cuCtxSynchronize_v2;
    if (!has_parameter && call->type->api != CH_API_cuCtxSynchronize)
        return;
    CUcontext named = has_parameter ? *(const CUcontext *)call->params : NULL;
    struct ch_site *site = NULL;
    ch_gate_lock_for_program();
    if (ch_engine.is_attached && ch_site_find(named ? named : call->context, &site) == CH_OK)
        site->may_have_old_capture = false;
    ch_gate_unlock();
}

static void on_sync_or_event(const struct ch_call *call)
{
    if (call->is_exit)
        ch_hush_leave_sync();
    if (ch_gate_is_mine() || is_in_a_call())
        return;
    if (call->succeeded && ch_lifetime_is_late())
        note_context_sync(call);
    if (call->type->role == CH_ROLE_SYNC && !call->is_exit)
        wait_out_hush();
    else if (ch_engine.is_counting)
        follow_sync_or_event(call);
}

static void on_call(const struct ch_call *call)
{
    enum ch_role role = call->type->role;
    if (role == CH_ROLE_HARMLESS || ch_process_forked_after(CH_FACILITY_DRIVER))
        return;
    if (call->succeeded)
        ch_lifetime_note_use(call);
    ch_old_captures_spare();
    if (role == CH_ROLE_SYNC || role == CH_ROLE_RECORD_EVENT)
        on_sync_or_event(call);
    else if (call->is_exit)
        on_exit_of(call);
    else if (role != CH_ROLE_WAIT_EVENT || ch_sharing_has_events())
        on_entry(call);
    ch_old_captures_stop_sparing();
}

static void on_failure(const char *cause, bool is_in_our_call)
{
    (void)cause;
    if (!is_in_our_call && current.type && current.keeps_gate) {
        current.type = NULL;
        ch_gate_unlock();
    }
}

const struct ch_listener ch_engine_listener = {wants, on_call, ch_lifetime_on_resource, on_failure};
