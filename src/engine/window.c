#include "engine/window.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "engine/passes.h"
#include "replay/drain.h"
#include "replay/named.h"

#include <stdio.h>

enum {
    MOST_ARGUMENT_BYTES = 32 << 20,
    MOST_ENTRIES = 1 << 17,
    /* Unclaimed work runs again in every pass; this much of it costs less than a new window. */
    MOST_UNCLAIMED_RUN = 64,
};

static void truncate_recording(struct ch_window *window, size_t count)
{
    while (window->entries.count > count)
        ch_op_release(&window->entries.items[--window->entries.count].op);
}

static ch_status record(struct ch_window *window, const struct ch_request *request)
{
    CH_TRY(ch_vector_reserve(&window->entries, request->ops.count));
    for (size_t i = 0; i < request->ops.count; i++) {
        struct ch_entry *entry = &window->entries.items[window->entries.count];
        entry->claim = request->claims.items[i];
        if (ch_op_clone(&request->ops.items[i], &entry->op) != CH_OK) {
            truncate_recording(window, window->committed);
            return CH_ENOMEM;
        }
        window->entries.count++;
    }
    window->may_print |= window->reach.may_print;
    return CH_OK;
}

static ch_status scan(const struct ch_request *request, uint64_t backup_id)
{
    struct ch_site *site = request->site;
    return ch_reach_scan(&site->context, request->ops.items, request->ops.count, backup_id,
                         &site->window.reach);
}

static bool is_covered(const struct ch_window *window)
{
    const struct ch_reach *reach = &window->reach;
    uint64_t id = window->backup.id;
    bool has_all = true;
    for (size_t i = 0; i < reach->roots.count; i++)
        has_all &= reach->roots.items[i]->searched_in == id;
    for (size_t i = 0; i < reach->neighbours.count; i++)
        has_all &= reach->neighbours.items[i]->weighed_in == id ||
                   reach->neighbours.items[i]->saved_in == id;
    return has_all || ch_backup_is_wholesale(&window->backup);
}

static ch_status extend_backup(const struct ch_request *request)
{
    struct ch_site *site = request->site;
    if (is_covered(&site->window) && !site->window.reach.modules.count)
        return CH_OK;
    uint64_t start = ch_now_ns();
    CH_TRY(ch_context_push(&site->context));
    ch_status status = ch_backup_cover(&site->window.backup, &site->window.reach, false);
    ch_context_pop();
    ch_claims_charge("backup", site->context.device, start, request->claim.owner);
    return status;
}

/* Why the work cannot join, or NULL. */
static const char *try_to_join(const struct ch_request *request)
{
    struct ch_window *window = &request->site->window;
    if (request->obstacle || scan(request, window->backup.id) != CH_OK)
        return "work that cannot be replayed";
    if (!ch_backup_suits(&window->backup, &window->reach))
        return "work that needs another backup";
    if (request->launches && ch_claim_is_empty(request->claim) && !is_covered(window))
        return "a launch that is not counted, and so is not backed up";
    if (!window->reach.host && extend_backup(request) != CH_OK)
        return "work that cannot be backed up with it";
    if (window->reach.host)
        return "work that can reach host memory";
    return record(window, request) == CH_OK ? NULL : "a lack of host memory";
}

bool ch_window_join(const struct ch_request *request)
{
    if (!request->site->window.is_open)
        return false;
    const char *obstacle = try_to_join(request);
    if (obstacle)
        ch_window_close(request->site, obstacle);
    return !obstacle;
}

static ch_status back_up(const struct ch_request *request)
{
    struct ch_site *site = request->site;
    struct ch_window *window = &site->window;
    /* A session that was left running would count our own kernel. */
    if (site->session.is_started)
        ch_session_release(&site->session);
    ch_backup_discard(&window->backup);
    CH_TRY(ch_backup_begin(&window->backup, &site->context, &window->reach));
    ch_status status = ch_backup_cover(&window->backup, &window->reach, true);
    if (status == CH_OK)
        status = record(window, request);
    if (status != CH_OK)
        ch_backup_discard(&window->backup);
    return status;
}

ch_status ch_window_open(const struct ch_request *request)
{
    struct ch_site *site = request->site;
    struct ch_window *window = &site->window;
    if (request->obstacle)
        return ch_fail(CH_ENOSUPPORT,
                       "the graph %s, so it cannot be replayed: count it with a single-pass event "
                       "set that has no `sass` metric",
                       request->obstacle);
    CH_TRY(ch_site_check_refusal(site));
    CH_TRY(scan(request, 0)); /* work that will be refused should not cost a drain */
    /* Every context's, since a copy queued in another may have its target in this one. */
    CH_TRY(ch_sites_drain(NULL));
    if (site->context.is_followed)
        CH_TRY(ch_named_register_variables(&site->context));
    CH_TRY(scan(request, 0)); /* other threads may have changed the registry meanwhile */
    uint64_t start = ch_now_ns();
    CH_TRY(ch_context_push(&site->context));
    ch_status status = back_up(request);
    ch_context_pop();
    ch_claims_charge("backup", site->context.device, start, request->claim.owner);
    window->is_open = status == CH_OK;
    /* The host may change such memory as soon as the call returns. */
    window->is_full = window->reach.host;
    window->opened_at = ch_now_ns();
    return status;
}

/* Roughly what the passes will need; a window that needs more is counted in several rounds. */
static void count_ranges(struct ch_site *site, size_t index)
{
    struct ch_window *window = &site->window;
    const struct ch_entry *entry = &window->entries.items[index];
    const struct ch_plan *plan = ch_set_plan_for(
        entry->claim.ticket ? ch_engine.observed : entry->claim.owner, site->context.device);
    if (!plan)
        return;
    if (ch_claim_is_per_kernel(entry->claim, plan))
        window->ranges += 1 + window->unclaimed_run;
    else
        window->ranges += !index || entry[-1].claim.owner != entry->claim.owner;
    window->is_full |= window->ranges >= ch_session_most_ranges(plan);
}

static void commit_entry(struct ch_site *site, size_t index)
{
    struct ch_window *window = &site->window;
    const struct ch_entry *entry = &window->entries.items[index];
    if (entry->op.kind != CH_OP_KERNEL)
        return;
    window->launches++;
    window->argument_bytes += entry->op.launch.kernel->argument_size;
    window->is_full |= entry->claim.wants_inspection;
    count_ranges(site, index);
    window->unclaimed_run = ch_claim_is_empty(entry->claim) ? window->unclaimed_run + 1 : 0;
    ch_claims_expect(entry->claim.owner, site->context.device, 1);
}

void ch_window_commit(const struct ch_request *request, bool succeeded)
{
    struct ch_site *site = request->site;
    struct ch_window *window = &site->window;
    if (!succeeded)
        truncate_recording(window, window->committed);
    while (window->committed < window->entries.count)
        commit_entry(site, window->committed++);
    if (window->is_full || !window->committed || window->committed >= MOST_ENTRIES ||
        window->launches >= (size_t)ch_setting_number(CH_SETTING_WINDOW) ||
        window->argument_bytes >= MOST_ARGUMENT_BYTES ||
        window->unclaimed_run >= MOST_UNCLAIMED_RUN)
        ch_window_close(site, "its limit");
}

static ch_status replay(struct ch_site *site)
{
    struct ch_window *window = &site->window;
    /* A checkpoint also rolls back pinned memory that another context's work may be writing. */
    CH_TRY(ch_backup_is_wholesale(&window->backup) ? ch_sites_drain(NULL)
                                                   : ch_drain(&site->context));
    uint64_t start = ch_now_ns();
    window->own_ns = start - window->opened_at;
    CH_TRY(ch_context_push(&site->context));
    ch_status status = window->entries.count ? ch_passes_run(site) : CH_OK;
    ch_backup_discard(&window->backup);
    ch_context_pop();
    ch_claims_charge("replay", site->context.device, start, NULL);
    return status;
}

static void end_window(struct ch_site *site, const char *cause)
{
    struct ch_window *window = &site->window;
    for (size_t i = 0; i < window->committed; i++) {
        const struct ch_entry *entry = &window->entries.items[i];
        if (entry->op.kind == CH_OP_KERNEL)
            ch_claims_refuse(&(struct ch_range){entry->claim, 1, entry->op.launch.kernel->name},
                             site->context.device, cause);
    }
    truncate_recording(window, 0);
    ch_claims_end_batch(site->context.device);
    *window = (struct ch_window){
        .backup = window->backup, .reach = window->reach, .entries = window->entries};
}

void ch_window_close(struct ch_site *site, const char *why)
{
    struct ch_window *window = &site->window;
    if (!window->is_open)
        return;
    ch_log_debug("window of %zu launches, %s backup, closed by %s", window->launches,
                 window->backup.engine->name, why);
    char cause[1024] = "";
    ch_status status = replay(site);
    if (status != CH_OK)
        snprintf(cause, sizeof cause, "%s", ch_error_text());
    end_window(site, cause);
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

void ch_window_forget(struct ch_site *site)
{
    struct ch_window *window = &site->window;
    end_window(site, "its context was destroyed");
    /* A checkpoint goes with its context, and freeing it now would touch that. */
    if (ch_backup_is_wholesale(&window->backup))
        free(window->backup.state);
    else
        ch_backup_discard(&window->backup);
    ch_reach_free(&window->reach);
    ch_vector_free(&window->entries);
    *window = (struct ch_window){0};
}
