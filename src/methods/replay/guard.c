#include "methods/replay/guard.h"

#include "base/clock.h"
#include "base/settings.h"
#include "engine/gate.h"
#include "engine/lifetime.h"
#include "events/plans.h"
#include "format/records.h"
#include "memory/neighbours.h"
#include "memory/pageable.h"
#include "memory/solitude.h"
#include "methods/replay/escort.h"
#include "methods/replay/watch.h"

#include <string.h>

/* Saving more pinned memory than this takes longer than a watch. */
#define MOST_SAVED_UNASKED ((size_t)2 << 30)

#define SINGLE_PASS "count it with a single-pass event set"
#define OR_VOUCH                                                                                   \
    SINGLE_PASS ", or vouch with PAPI_CUDAHOOK_ALONE=1 that nobody else touches that memory"

/* What is known of a request's kernels. */
struct verdict {
    bool is_vetted;  /* each has left host memory alone when watched, and can be escorted */
    bool is_suspect; /* one may well use it */
    bool is_guilty;  /* one has been seen to, and is given a pointer to it again */
};

static struct verdict judge(struct ch_replay *self, const struct ch_request *request)
{
    bool has_pointer = self->window.reach.host;
    struct verdict verdict = {.is_vetted =
                                  !request->launches || ch_escort_is_possible(self, request)};
    for (size_t i = 0; i < request->ops.count; i++) {
        if (request->ops.items[i].kind != CH_OP_KERNEL)
            continue;
        const struct ch_kernel *kernel = request->ops.items[i].launch.kernel;
        enum ch_host_use use = kernel->host_use;
        /* What a kernel prints goes straight to the host. */
        bool prints = kernel->habits.may_print && kernel->module->is_known;
        bool is_clear =
            use == CH_HOST_USE_NONE_DESPITE_POINTER || (use == CH_HOST_USE_NONE && !has_pointer);
        verdict.is_vetted &= is_clear && !has_pointer;
        verdict.is_suspect |= !is_clear && (has_pointer || prints || use != CH_HOST_USE_UNWATCHED);
        verdict.is_guilty |= use == CH_HOST_USE_SEEN && has_pointer;
    }
    return verdict;
}

static bool knows_all_memory(const struct ch_replay *self)
{
    return self->site->context.is_followed && !ch_registry_doubt_of(self->site->context.handle);
}

static bool has_host_memory(const struct ch_replay *self)
{
    return ch_registry.host_count || !knows_all_memory(self);
}

static bool has_managed_memory(const struct ch_replay *self)
{
    return ch_registry.managed_count || (!knows_all_memory(self) && ch_neighbours_have_managed());
}

static const char *find_company(const struct ch_replay *self)
{
    return ch_solitude_company(knows_all_memory(self));
}

static ch_status check_checkpoint(const struct ch_replay *self, const char *doubt)
{
    const char *remedy = strcmp(doubt, CH_LATE_ATTACH) != 0
                             ? ""
                             : "add the first event before the first CUDA call, or ";
    if (ch_registry_shares_any())
        return ch_fail(
            CH_ENOSUPPORT,
            "only a checkpoint can back it up, since %s, and that would roll back memory "
            "that is shared with another process, GPU or network card: %s" SINGLE_PASS,
            doubt, remedy);
    const char *company = has_host_memory(self) ? find_company(self) : NULL;
    if (company)
        return ch_fail(CH_ENOSUPPORT,
                       "only a checkpoint can back it up, since %s, and that would roll back any "
                       "pinned or managed memory while %s: %s" OR_VOUCH,
                       doubt, company, remedy);
    return CH_OK;
}

static ch_status check_managed(const struct ch_replay *self)
{
    const char *company = ch_registry.managed_count ? find_company(self) : NULL;
    if (company)
        return ch_fail(
            CH_ENOSUPPORT,
            "the program has managed memory, whose use no counter shows, and that cannot "
            "be rolled back while %s: " OR_VOUCH,
            company);
    return CH_OK;
}

/* A write there through an encoded pointer leaves no trace once its reader has undone it. */
static ch_status check_shared(const struct ch_replay *self)
{
    bool has_shared = false;
    if (ch_setting_is(CH_SETTING_SHARED, "refuse"))
        CH_TRY(ch_reach_has_shared_here(&self->site->context, &has_shared));
    if (has_shared)
        return ch_fail(CH_ENOSUPPORT,
                       "its GPU has memory that is shared with another process, GPU or network "
                       "card, whose use no counter shows: " SINGLE_PASS ", or vouch with "
                       "PAPI_CUDAHOOK_SHARED=plain that kernels use that memory only through "
                       "plain pointers");
    return CH_OK;
}

static ch_status fail_host_use(const char *company)
{
    return ch_fail(CH_ENOSUPPORT,
                   "it uses pinned host memory or prints, and that memory cannot be rolled back "
                   "while %s: " OR_VOUCH,
                   company);
}

static ch_status fail_pageable(const char *evidence)
{
    return ch_fail(CH_ENOSUPPORT,
                   "kernels on this machine can use ordinary host memory, which cannot be backed "
                   "up, and %s: " SINGLE_PASS ", or vouch with PAPI_CUDAHOOK_PAGEABLE=ignore that "
                   "yours use only CUDA's allocations",
                   evidence);
}

ch_status ch_guard_check(struct ch_replay *self, const struct ch_request *request)
{
    const char *doubt = ch_backup_doubt(&self->site->context, &self->window.reach);
    bool is_guilty = judge(self, request).is_guilty;
    if (is_guilty && ch_context_reaches_pageable(&self->site->context))
        return fail_pageable("its window used host memory");
    if (doubt)
        return check_checkpoint(self, doubt);
    CH_TRY(check_shared(self));
    CH_TRY(check_managed(self));
    const char *company = is_guilty ? find_company(self) : NULL;
    return company ? fail_host_use(company) : CH_OK;
}

ch_status ch_guard_check_contexts(void)
{
    if (!ch_lifetime_has_unknown_context() || ch_setting_number(CH_SETTING_ALONE))
        return CH_OK;
    return ch_fail(
        CH_ENOSUPPORT,
        "a context from cuCtxCreate had not been used since we attached, and a replay might undo "
        "its queued work: add the first event before the first CUDA call, call cuCtxSynchronize "
        "in that context once after that event, or " SINGLE_PASS);
}

/* A copy of managed memory moves it to the GPU, which spares the program's kernels their faults. */
static void note_managed_moves(const struct ch_replay *self)
{
    uint64_t now = ch_now_ns();
    ch_services_note(&(struct ch_own_work){CH_MOVED_MANAGED, &self->site->context, now, now});
}

static ch_status save_visible(struct ch_replay *self)
{
    struct ch_backup *backup = &self->window.backup;
    return backup->has_visible ? CH_OK : ch_tracked_add_visible(backup);
}

/* A thread that waits at the gate will run as soon as this call returns. Only a window that closes
 * before then is still alone at its end. */
static bool can_save_visible(const struct ch_replay *self, struct verdict verdict, bool is_solo)
{
    bool is_worth_it = verdict.is_vetted && !self->always_watches && !self->had_threads;
    return has_host_memory(self) && (is_solo || is_worth_it) && !find_company(self) &&
           (is_solo || !ch_gate_holds_up_a_thread());
}

/* A replay leaves out the host's end of these, so no kernel may use it, even rolled back. */
static bool has_host_ends(const struct ch_window *window)
{
    return window->host_copies.ends.count;
}

static bool needs_watch_anyway(const struct ch_replay *self)
{
    return ch_registry.reaches_peers || ch_context_reaches_pageable(&self->site->context);
}

static bool takes_due_solo(struct ch_replay *self, const struct ch_request *request,
                           struct verdict verdict)
{
    bool takes = self->solos_due && !request->may_wait && !has_host_ends(&self->window) &&
                 (!verdict.is_vetted || self->always_watches);
    self->solos_due -= takes;
    return takes;
}

ch_status ch_guard_begin(struct ch_replay *self, const struct ch_request *request)
{
    struct ch_window *window = &self->window;
    struct ch_guard *guard = &window->guard;
    struct verdict verdict = judge(self, request);
    bool has_host = has_host_memory(self), is_needed = has_managed_memory(self);
    *guard = (struct ch_guard){
        .is_solo = is_needed || (verdict.is_suspect &&
                                 (has_host || ch_context_reaches_pageable(&self->site->context)))};
    /* An inspected launch has a window to itself anyway, and may have no counters to watch with. */
    guard->is_solo |= ch_claim_wants_inspection(request->claim);
    guard->is_solo |= takes_due_solo(self, request, verdict);
    if (is_needed)
        note_managed_moves(self);
    if (is_needed || window->backup.has_visible)
        CH_TRY(save_visible(self));
    else if (can_save_visible(self, verdict, guard->is_solo))
        (void)save_visible(self); /* with no room, a watch may still clear it */
    guard->must_close = guard->is_solo && window->backup.has_visible && has_host;
    bool is_covered =
        window->backup.has_visible && (guard->is_solo ? !has_host_ends(window) : verdict.is_vetted);
    guard->is_watched = needs_watch_anyway(self) || (has_host && !is_covered);
    if (guard->is_watched && guard->is_solo)
        self->solos_due = 0;
    if (guard->is_watched && request->is_for_service)
        return ch_fail(CH_EBUSY, "counters must watch its own run before it can be replayed");
    self->had_threads = guard->is_watched && has_host && ch_solitude_has_threads();
    guard->had_pointer = window->reach.host;
    guard->faults = ch_pageable_faults();
    return guard->is_watched ? ch_watch_begin(self, request) : CH_OK;
}

bool ch_guard_lets_join(struct ch_replay *self, const struct ch_request *request)
{
    const struct ch_window *window = &self->window;
    if (ch_registry.managed_count)
        return false;
    if (!has_host_memory(self) && !ch_context_reaches_pageable(&self->site->context))
        return true;
    struct verdict verdict = judge(self, request);
    return window->guard.is_watched ? !verdict.is_suspect
                                    : window->backup.has_visible && verdict.is_vetted;
}

static size_t count_kernels(const struct ch_window *window)
{
    size_t count = 0;
    for (size_t i = 0; i < window->entries.count; i++)
        count += window->entries.items[i].op.kind == CH_OP_KERNEL;
    return count;
}

static enum ch_host_use use_shown_by(const struct ch_window *window, bool had_traffic)
{
    if (had_traffic)
        return count_kernels(window) == 1 ? CH_HOST_USE_SEEN : CH_HOST_USE_SUSPECTED;
    return window->guard.is_solo && window->guard.had_pointer ? CH_HOST_USE_NONE_DESPITE_POINTER
                                                              : CH_HOST_USE_NONE;
}

static void remember(const struct ch_window *window, bool had_traffic)
{
    enum ch_host_use shown = use_shown_by(window, had_traffic);
    for (size_t i = 0; i < window->entries.count; i++) {
        const struct ch_op *op = &window->entries.items[i].op;
        enum ch_host_use *use = op->kind == CH_OP_KERNEL ? &op->launch.kernel->host_use : NULL;
        bool is_news = use && *use != CH_HOST_USE_SEEN &&
                       !(shown == CH_HOST_USE_NONE && *use == CH_HOST_USE_NONE_DESPITE_POINTER);
        if (is_news)
            *use = shown;
    }
}

static ch_status check_pageable(const struct ch_replay *self, struct ch_traffic traffic)
{
    if (traffic.to_host)
        return fail_pageable("its window used host memory");
    if (ch_pageable_faults() != self->window.guard.faults ||
        ch_pageable_has_left_host("/proc/self", "/sys/devices/system/node"))
        return fail_pageable("some of that seems to have moved to a GPU");
    return CH_OK;
}

static ch_status fail_hidden_use(void)
{
    return ch_fail(CH_ENOSUPPORT,
                   "a kernel of its window used host memory with no visible pointer "
                   "to it, or printed: launch it again, as each now gets a window of "
                   "its own until it is cleared");
}

static ch_status check_watch(struct ch_replay *self)
{
    struct ch_window *window = &self->window;
    struct ch_traffic traffic;
    CH_TRY(ch_watch_end(self, &traffic));
    remember(window, traffic.to_host);
    if (traffic.to_peer)
        return ch_fail(
            CH_ENOSUPPORT,
            "its window used another GPU's memory, which is never rolled back: " SINGLE_PASS);
    if (ch_context_reaches_pageable(&self->site->context))
        return check_pageable(self, traffic);
    if (traffic.to_host && window->guard.is_solo && has_host_ends(window))
        return ch_fail(CH_ENOSUPPORT, "the graph has copies to or from the host, and kernels that "
                                      "use host memory or print: " SINGLE_PASS);
    if (!traffic.to_host || window->guard.must_close || !has_host_memory(self))
        return CH_OK;
    const char *company = find_company(self);
    if (company && count_kernels(window) == 1)
        return fail_host_use(company);
    if (window->guard.is_solo && !company)
        return ch_fail(CH_ENOMEM, "it uses pinned host memory, and there is no room to back all of "
                                  "that up: raise PAPI_CUDAHOOK_HOST_LIMIT_MB, or " SINGLE_PASS);
    return fail_hidden_use();
}

/* A window to itself costs a launch less than such a watch costs a few. They are given out in ever
 * longer rows while watched windows stay short. */
static void weigh_watch(struct ch_replay *self)
{
    enum { FEW_LAUNCHES = 3, MOST_DOUBLINGS = 6 };
    const struct ch_window *window = &self->window;
    const struct ch_plan *plan =
        window->committed ? ch_claim_plan(window->entries.items->claim) : NULL;
    bool was_wasted =
        plan && !window->guard.watched_beside && !needs_watch_anyway(self) &&
        window->launches <= FEW_LAUNCHES &&
        (window->launches - 1) * ch_plans_layouts(plan)->items->round_us < CH_WATCH_US &&
        ch_registry.host_bytes <= MOST_SAVED_UNASKED && !find_company(self);
    self->wasted_watches = was_wasted ? CH_MIN(self->wasted_watches + 1, MOST_DOUBLINGS) : 0;
    self->solos_due = was_wasted ? (1U << self->wasted_watches) - 2 : 0;
}

ch_status ch_guard_end(struct ch_replay *self)
{
    struct ch_window *window = &self->window;
    if (window->guard.is_watched)
        CH_TRY(check_watch(self));
    if (window->guard.is_watched && !window->guard.is_solo)
        weigh_watch(self);
    if (ch_backup_is_wholesale(&window->backup))
        return check_checkpoint(self, window->backup.doubt);
    CH_TRY(check_shared(self)); /* sharing may have begun during the drain, or with an allocation */
    if (!window->backup.has_visible)
        return CH_OK;
    const char *company = find_company(self);
    if (!company)
        return CH_OK;
    self->always_watches = true;
    return ch_fail(CH_ENOSUPPORT,
                   "its window was to be replayed with pinned or managed memory rolled back, but "
                   "then %s: launch it again",
                   company);
}

/* The setting vouches for the other threads, not for the one that we usually hold up. */
bool ch_guard_needs_foreground(const struct ch_replay *self)
{
    return self->window.backup.has_visible && has_host_memory(self);
}

void ch_guard_note_early_close(struct ch_replay *self)
{
    enum { SHORT_WINDOW = 32, MOST_SHORT_WINDOWS = 8 };
    self->short_windows = self->window.launches < SHORT_WINDOW ? self->short_windows + 1 : 0;
    self->always_watches |= self->short_windows >= MOST_SHORT_WINDOWS;
}

void ch_guard_forget(struct ch_replay *self)
{
    ch_plans_release(self->watch_plan);
    self->watch_plan = NULL;
}
