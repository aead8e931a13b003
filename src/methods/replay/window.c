#include "methods/replay/window.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/signals.h"
#include "code/named.h"
#include "engine/arbiter.h"
#include "engine/quiet.h"
#include "hook/subscriber.h"
#include "methods/replay/choice.h"
#include "methods/replay/escort.h"
#include "methods/replay/guard.h"
#include "methods/replay/passes.h"
#include "work/drain.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_RECORDED_BYTES = 32 << 20,
    MOST_ENTRIES = 1 << 17,
    /* Unclaimed work runs again in every pass; this much of it costs less than a new window. */
    MOST_UNCLAIMED_RUN = 64,
};

static void truncate_recording(struct ch_window *window, size_t count)
{
    while (window->entries.count > count) {
        struct ch_entry *entry = &window->entries.items[--window->entries.count];
        ch_op_release(&entry->op);
        free(entry->held);
    }
}

static void clear_recording(struct ch_window *window)
{
    truncate_recording(window, 0);
    ch_vector_free(&window->host_copies.ends);
    ch_vector_free(&window->scratch);
}

static ch_status record(struct ch_window *window, const struct ch_request *request)
{
    if (request->allocates && request->launches && !window->reach.scratch)
        return ch_fail(CH_ENOSUPPORT, CH_SCRATCH_IS_LOST);
    CH_TRY(ch_vector_reserve(&window->entries, request->ops.count));
    CH_TRY(ch_host_copies_add(&window->host_copies, request));
    for (size_t i = 0; i < request->ops.count; i++) {
        if (ch_op_copies(&request->ops.items[i], CH_COPY_DOWNLOAD))
            continue;
        struct ch_entry *entry = &window->entries.items[window->entries.count];
        *entry =
            (struct ch_entry){.claim = request->claims.items[i], .is_in_graph = request->is_graph};
        if (ch_op_clone(&request->ops.items[i], &entry->op) != CH_OK) {
            truncate_recording(window, window->committed);
            return CH_ENOMEM;
        }
        window->entries.count++;
    }
    window->may_print |= window->reach.may_print;
    ch_status status = CH_OK;
    for (size_t i = window->committed;
         window->reach.scratch && status == CH_OK && i < window->entries.count; i++)
        status = ch_scratch_move(&window->scratch, &window->backup, &window->entries.items[i].op);
    if (status != CH_OK)
        truncate_recording(window, window->committed);
    return status;
}

static ch_status scan(struct ch_replay *self, const struct ch_request *request, uint64_t backup_id)
{
    if (request->allocates)
        CH_TRY(ch_scratch_check());
    return ch_reach_scan(&self->site->context, request->ops.items, request->ops.count, backup_id,
                         &self->window.reach);
}

/* Any work may reach new memory through a hidden pointer, so it is saved before the next. */
static ch_status save_new_memory(struct ch_replay *self)
{
    struct ch_window *window = &self->window;
    if (window->saved_allocations == window->allocations)
        return CH_OK;
    if (self->site->context.waiters.count) /* our kernel might never get to run */
        return CH_ESTATE;
    uint64_t start = ch_now_ns();
    CH_TRY(ch_context_push(&self->site->context));
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    ch_status status = ch_tracked_add_new(&window->backup);
    ch_signals_resume();
    ch_context_pop();
    ch_site_charge(self->site, "backup", start, NULL);
    window->saved_allocations = window->allocations;
    return status;
}

/* A watch, and the passes for tensor cores, each set CUPTI up twice for a window. Another round in
 * this one saves that. */
static bool may_take_another_round(const struct ch_window *window, const struct ch_plan *plan)
{
    enum { MOST_EXTRA_ROUNDS = 7 };
    return (window->guard.is_watched || (plan->probe_count && window->has_tensor_work)) &&
           window->extra_rounds < MOST_EXTRA_ROUNDS;
}

/* But every round runs the whole recording. This waits for that no longer than a close would. */
static bool take_another_round(struct ch_replay *self)
{
    enum { PASSES_WITHOUT_TENSORS = 2 };
    struct ch_window *window = &self->window;
    const struct ch_plan *plan = window->filled_round;
    window->filled_round = NULL;
    window->extra_rounds++;
    if (ch_drain_is_blocked(&self->site->context) || ch_site_drain(self->site) != CH_OK)
        return false;
    uint64_t own_us = (ch_now_ns() - window->opened_at) / 1000;
    return own_us * (plan->probe_count ? PASSES_WITHOUT_TENSORS : plan->passes) <
           ch_session_cost_us(plan->most_ranges);
}

/* Why the work cannot join, or NULL. */
static const char *try_to_join(struct ch_replay *self, const struct ch_request *request)
{
    struct ch_window *window = &self->window;
    if (window->is_full || (window->filled_round && !take_another_round(self)))
        return "its limit";
    if (save_new_memory(self) != CH_OK)
        return "an allocation";
    if (request->obstacle || scan(self, request, window->backup.id) != CH_OK)
        return "work that cannot be replayed";
    if (ch_host_copies_check(&window->host_copies, request) != CH_OK)
        return "a copy to or from the host";
    if (!ch_backup_covers(&window->backup, &window->reach))
        return "work that needs another backup";
    if (!ch_guard_lets_join(self, request))
        return "work that may use host memory";
    if (ch_drain_waiters(&self->site->context, request->stream) != CH_OK)
        return "a kernel that may be waiting for it";
    if (record(window, request) != CH_OK)
        return "a lack of host memory";
    if (ch_escort_begin(self, request))
        return NULL;
    truncate_recording(window, window->committed);
    return "a kernel that cannot be escorted";
}

bool ch_window_join(struct ch_replay *self, const struct ch_request *request)
{
    if (!self->window.is_open)
        return false;
    const char *obstacle = try_to_join(self, request);
    if (obstacle)
        ch_window_close(self, obstacle);
    return !obstacle;
}

static ch_status back_up(struct ch_replay *self, const struct ch_request *request)
{
    struct ch_window *window = &self->window;
    /* A session that was left running would count our own kernel. */
    if (self->site->session.is_started)
        ch_session_release(&self->site->session);
    ch_backup_discard(&window->backup);
    if (ch_backup_heap_is_used(&self->site->context))
        CH_TRY(ch_guard_check(self, request));
    CH_TRY(ch_backup_begin(&window->backup, &self->site->context, &window->reach));
    ch_status status =
        scan(self, request, window->backup.id); /* now with what the backup has found */
    if (status == CH_OK)
        status = record(window, request);
    if (status == CH_OK)
        status = ch_guard_begin(self, request);
    if (status != CH_OK) {
        clear_recording(window);
        ch_backup_discard(&window->backup);
    }
    return status;
}

ch_status ch_window_open(struct ch_replay *self, const struct ch_request *request,
                         const struct ch_method *method)
{
    struct ch_window *window = &self->window;
    if (request->obstacle)
        return ch_fail(CH_ENOSUPPORT,
                       "the graph %s, so it cannot be replayed: count it with a single-pass event "
                       "set that has no `sass` metric",
                       request->obstacle);
    CH_TRY(ch_arbiter_check(self->site));
    CH_TRY(scan(self, request, 0)); /* work that will be refused should not cost a drain */
    CH_TRY(ch_guard_check(self, request));
    ch_arbiter_give(self->site, method);
    /* Every context's, since a copy queued in another may have its target in this one. */
    CH_TRY(ch_sites_drain(NULL));
    CH_TRY(ch_guard_check_contexts());
    if (self->site->context.is_followed)
        CH_TRY(ch_named_register_variables(&self->site->context));
    CH_TRY(scan(self, request, 0)); /* other threads may have changed the registry meanwhile */
    CH_TRY(ch_host_copies_check(&window->host_copies, request));
    uint64_t start = ch_now_ns();
    CH_TRY(ch_context_push(&self->site->context));
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    ch_status status = back_up(self, request);
    ch_signals_resume();
    ch_context_pop();
    ch_site_charge(self->site, "backup", start, &request->claim);
    window->is_open = status == CH_OK;
    window->is_full = window->is_open && window->guard.is_solo;
    /* A flag that a handler set meanwhile would be rolled back, and never set again. */
    window->defers_signals = window->is_open && window->guard.must_close && request->may_wait;
    if (window->defers_signals)
        ch_signals_defer(CH_SIGNALS_OF_ALL_THREADS);
    if (window->is_open)
        ch_arbiter_warm_up(self->site, ch_claim_plan(request->claim));
    if (window->is_open && !ch_escort_begin(self, request)) {
        window->obstacle = CH_ESCORT_FAILED;
        window->is_full = true;
    }
    window->opened_at = ch_now_ns();
    return status;
}

/* Roughly what the passes will need; a window that needs more is counted in several rounds. */
static void count_ranges(struct ch_replay *self, size_t index)
{
    struct ch_window *window = &self->window;
    const struct ch_entry *entry = &window->entries.items[index];
    const struct ch_plan *plan = ch_claim_plan(entry->claim);
    if (!plan)
        return;
    if (ch_claim_is_per_kernel(entry->claim, plan))
        window->ranges += 1 + window->unclaimed_run;
    else
        window->ranges += !index || !ch_claims_are_alike(entry[-1].claim, entry->claim);
    if (ch_claim_has_single(entry->claim))
        window->single_plan = plan;
    if (window->ranges < (window->extra_rounds + 1) * plan->most_ranges)
        return;
    window->filled_round = plan;
    window->is_full |= !may_take_another_round(window, plan);
}

static void commit_upload(struct ch_replay *self, const struct ch_entry *entry)
{
    struct ch_window *window = &self->window;
    const struct ch_copy *copy = &entry->op.copy;
    if (copy->width) /* the driver has taken the call, so the address is good */
        memcpy(copy->bytes, (const void *)(uintptr_t)copy->from.address, copy->width);
    window->recorded_bytes += copy->width;
    /* Only the next backup's search would find where such a pointer is kept. The kernels of the
     * same graph cannot wait for that. */
    enum ch_lead lead = ch_reach_lead_of(&self->site->context, copy->bytes, copy->width);
    window->is_full |= lead != CH_LEADS_NOWHERE;
    if (entry->is_in_graph && lead == CH_LEADS_TO_SHARED)
        window->obstacle = "a graph of its window uploads a pointer to memory that is shared, or "
                           "is another context's or graph's, and so is never rolled back: "
                           "count it with a single-pass event set";
    if (entry->is_in_graph && window->scratch.count &&
        ch_scratch_is_named_in(copy->bytes, copy->width))
        window->obstacle = CH_SCRATCH_IS_LOST;
}

static void commit_entry(struct ch_replay *self, size_t index)
{
    struct ch_window *window = &self->window;
    const struct ch_entry *entry = &window->entries.items[index];
    if (ch_op_copies(&entry->op, CH_COPY_UPLOAD))
        commit_upload(self, entry);
    if (entry->op.kind != CH_OP_KERNEL)
        return;
    window->launches++;
    window->has_tensor_work |= entry->op.launch.kernel->uses_tensors;
    window->recorded_bytes += entry->op.launch.kernel->argument_size;
    window->is_full |= ch_claim_wants_inspection(entry->claim);
    count_ranges(self, index);
    window->unclaimed_run = ch_claim_is_empty(entry->claim) ? window->unclaimed_run + 1 : 0;
    ch_claims_expect(entry->claim, self->site->context.device, 1);
}

void ch_window_commit(struct ch_replay *self, bool succeeded)
{
    struct ch_window *window = &self->window;
    ch_escort_end(self);
    if (!succeeded)
        truncate_recording(window, window->committed);
    while (window->committed < window->entries.count)
        commit_entry(self, window->committed++);
    window->is_full |= !window->committed || window->committed >= MOST_ENTRIES ||
                       window->launches >= (size_t)ch_setting_number(CH_SETTING_WINDOW) ||
                       window->recorded_bytes >= MOST_RECORDED_BYTES ||
                       window->unclaimed_run >= MOST_UNCLAIMED_RUN;
    /* A kernel may be waiting for what the caller does next, so that call closes it instead. */
    if (window->is_full && (window->guard.must_close || !self->site->context.waiters.count))
        ch_window_close(self, "its limit");
}

static ch_status replay(struct ch_replay *self)
{
    struct ch_window *window = &self->window;
    CH_TRY(ch_hook_check()); /* or the recording may lack some of the work */
    if (ch_drain_is_blocked(&self->site->context))
        return ch_fail(CH_ETIMEOUT, CH_STALL_TEXT);
    /* Another context's work may be writing to the pinned memory that is rolled back. */
    CH_TRY(window->backup.has_visible ? ch_sites_drain(NULL) : ch_site_drain(self->site));
    CH_TRY(ch_arbiter_reclaim(self->site, CH_YIELD_TO_SETTLE));
    uint64_t start = ch_now_ns();
    self->last_own_ns = window->own_ns = start - window->opened_at;
    CH_TRY(ch_context_push(&self->site->context));
    ch_signals_defer(window->backup.has_visible ? CH_SIGNALS_OF_ALL_THREADS
                                                : CH_SIGNALS_OF_THIS_THREAD);
    ch_status status = ch_guard_end(self);
    if (status == CH_OK && window->obstacle)
        status = ch_fail(CH_ENOSUPPORT, "%s", window->obstacle);
    if (status == CH_OK && window->entries.count)
        status = ch_passes_run(self);
    ch_backup_discard(&window->backup);
    ch_signals_resume();
    ch_context_pop();
    ch_site_charge(self->site, "replay", start, NULL);
    return status;
}

static void end_window(struct ch_replay *self, const char *cause, bool may_pass_on)
{
    struct ch_window *window = &self->window;
    for (size_t i = 0; i < window->committed; i++) {
        const struct ch_entry *entry = &window->entries.items[i];
        if (entry->op.kind != CH_OP_KERNEL || ch_claim_is_empty(entry->claim))
            continue;
        if (entry->is_in_graph || !may_pass_on)
            ch_claims_refuse(&(struct ch_range){entry->claim, 1, entry->op.launch.kernel->name},
                             self->site->context.device, cause);
        else
            ch_site_give_up(self->site, &entry->op.launch, entry->claim, window->opened_at, cause);
    }
    clear_recording(window);
    ch_snapshot_drop(&window->escort.pinned);
    ch_claims_end_batch(self->site->context.device);
    if (window->defers_signals)
        ch_signals_resume();
    *window = (struct ch_window){
        .backup = window->backup, .reach = window->reach, .entries = window->entries};
}

void ch_window_close(struct ch_replay *self, const char *why)
{
    struct ch_window *window = &self->window;
    if (!window->is_open)
        return;
    ch_log_debug("window of %zu launches, %s backup%s%s, closed by %s", window->launches,
                 window->backup.kind->name, window->backup.has_visible ? " with host memory" : "",
                 window->guard.is_watched ? ", watched" : "", why);
    char cause[1024] = "";
    ch_status status = replay(self);
    if (status != CH_OK)
        snprintf(cause, sizeof cause, "%s", ch_error_text());
    end_window(self, cause, true);
}

bool ch_window_is_slow_to_close(const struct ch_replay *self)
{
    enum { SLOW_US = 350000 };
    const struct ch_window *window = &self->window;
    if (!window->single_plan)
        return false;
    struct ch_choice choice =
        ch_choose_layout(self, (struct ch_demand){window->single_plan, true,
                                                  window->has_tensor_work, window->ranges});
    /* With fewer ranges, closing early would cost far more than they do. */
    return choice.cost_us > SLOW_US &&
           window->ranges * choice.layout->range_us > choice.layout->round_us / 2;
}

bool ch_window_has_function(const struct ch_window *window, CUfunction function)
{
    for (size_t i = window->entries.count; i-- > 0;) {
        const struct ch_op *op = &window->entries.items[i].op;
        if (op->kind == CH_OP_KERNEL && op->launch.kernel->function == function)
            return true;
    }
    return false;
}

void ch_window_forget(struct ch_replay *self)
{
    struct ch_window *window = &self->window;
    end_window(self, "its context was destroyed", false);
    /* A checkpoint goes with its context, and freeing it now would touch that. */
    if (ch_backup_is_wholesale(&window->backup))
        free(window->backup.state);
    else
        ch_backup_discard(&window->backup);
    ch_guard_forget(self);
    ch_reach_free(&window->reach);
    ch_vector_free(&window->entries);
    *window = (struct ch_window){0};
}
