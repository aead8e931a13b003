#include "methods/replay/passes.h"

#include "backup/hush.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "engine/arbiter.h"
#include "engine/watchdog.h"
#include "methods/replay/choice.h"
#include "methods/replay/escort.h"
#include "methods/replay/tensors.h"

#include <stdio.h>
#include <string.h>

/* Where ranges are pushed, one lasts while consecutive kernels have the same claim. */
static bool starts_range(const struct ch_round *round, size_t index)
{
    return index == round->first ||
           !ch_claims_are_alike(ch_round_claim(round, index - 1), ch_round_claim(round, index));
}

static ch_status finish_work(const struct ch_replay *self)
{
    return CH_DRIVER(cuStreamSynchronize, self->site->context.stream);
}

static ch_status run_uncounted(struct ch_replay *self, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        CH_TRY(ch_op_run(&self->window.entries.items[i].op, self->site->context.stream));
    return first < end ? finish_work(self) : CH_OK;
}

static ch_status rewind_to(struct ch_replay *self, size_t index)
{
    struct ch_window *window = &self->window;
    window->is_rolled_back = true;
    CH_TRY(window->backup.kind->rewind(&window->backup));
    return run_uncounted(self, 0, index);
}

/* Has a range open exactly while claimed kernels run. */
static ch_status move_range(const struct ch_round *round, size_t index)
{
    struct ch_session *session = &round->self->site->session;
    if (index < round->end && !starts_range(round, index))
        return CH_OK;
    CH_TRY(finish_work(round->self));
    if (session->is_pushed)
        CH_TRY(ch_session_pop(session));
    return index < round->end && ch_round_claims(round, index) ? ch_session_push(session) : CH_OK;
}

static ch_status run_pass(const struct ch_round *round)
{
    struct ch_replay *self = round->self;
    CH_TRY(rewind_to(self, round->first));
    CH_TRY(ch_arbiter_start_pass(self->site));
    for (size_t i = round->first; i < round->end; i++) {
        if (!round->per_kernel)
            CH_TRY(move_range(round, i));
        if (round->eviction.page_count && ch_round_claims(round, i))
            CH_TRY(ch_context_sweep(&self->site->context, &round->eviction));
        CH_TRY(ch_op_run(&self->window.entries.items[i].op, self->site->context.stream));
    }
    CH_TRY(move_range(round, round->end));
    CH_TRY(ch_session_stop(&self->site->session));
    /* A page that the rest of the recording puts back as it was is not among those rewound. */
    bool needs_rest = !ch_backup_is_wholesale(&self->window.backup);
    return needs_rest ? run_uncounted(self, round->end, self->window.entries.count) : CH_OK;
}

static ch_status run_passes(const struct ch_round *round)
{
    struct ch_replay *self = round->self;
    CH_TRY(
        ch_arbiter_prepare_round(self->site, &round->layout->plan, round->per_kernel, round->room));
    ch_status status = CH_OK;
    for (unsigned pass = 0; status == CH_OK && pass < round->layout->plan.passes; pass++) {
        ch_claims_progress(self->window.launches, pass, round->layout->plan.passes);
        ch_watchdog_arm(round->suspects, self->window.own_ns);
        uint64_t start = ch_now_ns();
        status = run_pass(round);
        ch_log_debug("pass %u took %.1f ms", pass + 1, (double)(ch_now_ns() - start) / 1e6);
    }
    if (status != CH_OK)
        ch_session_abandon(&self->site->session);
    ch_watchdog_disarm();
    return status == CH_OK ? ch_session_collect(&self->site->session, round->ranges.count) : status;
}

static ch_status add_ranges(struct ch_round *round, size_t index)
{
    const struct ch_op *op = &round->self->window.entries.items[index].op;
    if (op->kind != CH_OP_KERNEL || !(round->per_kernel || ch_round_claims(round, index)))
        return CH_OK;
    if (round->eviction.page_count && ch_round_claims(round, index))
        CH_TRY(ch_vector_push(&round->ranges, (struct ch_range){0}));
    if (round->per_kernel || !round->ranges.count || starts_range(round, index))
        CH_TRY(ch_vector_push(&round->ranges, (struct ch_range){ch_round_claim(round, index), 0,
                                                                op->launch.kernel->name}));
    round->ranges.items[round->ranges.count - 1].launches++;
    return CH_OK;
}

/* Extends the round from its first entry to the last claimed one that fits. */
static ch_status lay_out(struct ch_round *round, size_t most)
{
    size_t kept = 0;
    round->ranges.count = 0;
    for (size_t i = round->first; i < round->self->window.entries.count; i++) {
        CH_TRY(add_ranges(round, i));
        if (round->ranges.count > most)
            break;
        if (ch_round_claims(round, i)) {
            round->end = i + 1;
            kept = round->ranges.count;
        }
    }
    round->ranges.count = kept;
    return CH_OK;
}

static ch_status plan_round(struct ch_round *round)
{
    CH_TRY(lay_out(round, SIZE_MAX));
    bool has_tensor_work =
        round->is_for_held || (!round->holds_back && ch_tensors_are_expected(round));
    struct ch_choice choice =
        ch_choose_layout(round->self, (struct ch_demand){round->plan, round->per_kernel,
                                                         has_tensor_work, round->ranges.count});
    round->self->regret_us = choice.regret_us;
    round->layout = choice.layout;
    CH_TRY(lay_out(round, choice.capacity));
    round->room = choice.is_new ? choice.capacity : round->ranges.count;
    return CH_OK;
}

static void deliver(const struct ch_round *round, unsigned passes)
{
    struct ch_site *site = round->self->site;
    ch_claims_deliver(&(struct ch_delivery){.ranges = &round->ranges,
                                            .image = ch_session_image(&site->session),
                                            .first = site->session.first,
                                            .plan = round->plan,
                                            .device = site->context.device,
                                            .method = "replay",
                                            .replay_passes = passes});
    for (size_t i = round->first; i < round->end; i++) {
        struct ch_claim *claim = &round->self->window.entries.items[i].claim;
        if (ch_round_claims(round, i))
            *claim = ch_claim_rest(*claim, round->plan);
    }
}

static ch_status count_round(struct ch_round *round)
{
    struct ch_backup *backup = &round->self->window.backup;
    unsigned passes = 0;
    for (bool again = true; again; passes += round->layout->plan.passes) {
        CH_TRY(plan_round(round));
        CH_TRY(run_passes(round));
        CH_TRY(backup->kind->verify(backup, &again));
        if (!again)
            CH_TRY(ch_tensors_probe(round, &again));
    }
    ch_log_debug("%zu ranges in %u passes%s%s", round->ranges.count, passes,
                 round->layout->skips_tensors ? ", with none for tensor cores" : "",
                 round->layout->avoids_slow ? ", all quick" : "");
    if (round->is_for_held)
        return ch_tensors_deliver(round);
    deliver(round, passes);
    return CH_OK;
}

static bool awaits_round(const struct ch_round *round, const struct ch_entry *entry)
{
    return !ch_claim_is_empty(entry->claim) && (entry->held != NULL) == round->is_for_held;
}

/* Finds the first entry that has a claim, and one of the plans that serve it. */
static bool find_round(struct ch_round *round)
{
    const struct ch_window *window = &round->self->window;
    while (round->first < window->entries.count &&
           !awaits_round(round, &window->entries.items[round->first]))
        round->first++;
    if (round->first == window->entries.count)
        return false;
    bool is_first = !round->plan;
    round->plan = ch_claim_plan(window->entries.items[round->first].claim);
    round->holds_back = is_first ? ch_tensors_pay_to_hold(round) : round->holds_back;
    round->per_kernel = round->eviction.page_count > 0;
    for (size_t i = round->first;
         !round->per_kernel && !round->is_for_held && i < window->entries.count; i++)
        round->per_kernel = ch_round_claims(round, i) &&
                            ch_claim_is_per_kernel(ch_round_claim(round, i), round->plan);
    return true;
}

static ch_status count_rounds(struct ch_round *round, bool are_for_held)
{
    round->first = 0;
    round->is_for_held = are_for_held;
    while (find_round(round))
        CH_TRY(count_round(round));
    return CH_OK;
}

static ch_status prepare_eviction(struct ch_context *context, struct ch_sweep_job *job)
{
    enum { CACHE_SIZES = 4 }; /* the cache does not evict in strict order of age */
    if (!ch_setting_is(CH_SETTING_CACHE, "flush"))
        return CH_OK;
    size_t pages = CACHE_SIZES * context->cache_bytes / CH_SWEEP_PAGE + 1;
    CUdeviceptr address = 0;
    CH_TRY(ch_storage_take_table(&context->storage, pages * CH_SWEEP_PAGE, &address));
    *job = (struct ch_sweep_job){.mode = CH_SWEEP_EVICT, .page_count = pages, .side = address};
    return CH_OK;
}

static void list_kernels(const struct ch_window *window, char *text, size_t size)
{
    size_t length = (size_t)snprintf(text, size, "the replay of");
    const struct ch_kernel *last = NULL;
    for (size_t i = 0; i < window->entries.count && length < size; i++) {
        const struct ch_op *op = &window->entries.items[i].op;
        if (op->kind != CH_OP_KERNEL || op->launch.kernel == last)
            continue;
        char name[96];
        snprintf(name, sizeof name, "%s", op->launch.kernel->name);
        if (!last || !strstr(text, name))
            length +=
                (size_t)snprintf(text + length, size - length, "%s %s", last ? " or" : "", name);
        last = op->launch.kernel;
    }
}

static ch_status count_claims(struct ch_replay *self, const char *suspects)
{
    struct ch_round round = {.self = self, .suspects = suspects};
    ch_status status = prepare_eviction(&self->site->context, &round.eviction);
    if (status == CH_OK)
        status = count_rounds(&round, false);
    if (status == CH_OK)
        status = count_rounds(&round, true);
    ch_vector_free(&round.ranges);
    return status;
}

/* An inspection's runs stop short of the recording's end, so they leave pages that are not rewound.
 */
static ch_status repair(struct ch_replay *self)
{
    bool strayed;
    return self->window.backup.kind->verify(&self->window.backup, &strayed);
}

static ch_status rewind_for_inspection(const struct ch_rerun *rerun)
{
    CH_TRY(repair(rerun->method));
    return rewind_to(rerun->method, rerun->index);
}

static void inspect_launches(struct ch_replay *self)
{
    for (size_t i = 0; i < self->window.entries.count; i++) {
        struct ch_entry *entry = &self->window.entries.items[i];
        struct ch_rerun rerun = {self->site->context.stream, rewind_for_inspection, self, i};
        ch_claims_inspect(&entry->claim, &entry->op.launch, &rerun);
    }
}

static ch_status rehearse(struct ch_replay *self)
{
    if (!self->window.escort.end)
        return CH_OK;
    CH_TRY(rewind_to(self, 0));
    CH_TRY(ch_escort_rehearse(self));
    return repair(self);
}

static ch_status run_all(struct ch_replay *self)
{
    char suspects[512];
    list_kernels(&self->window, suspects, sizeof suspects);
    if (self->window.may_print)
        CH_TRY(ch_hush_begin());
    ch_watchdog_arm(suspects, self->window.own_ns);
    ch_status status = rehearse(self);
    ch_watchdog_disarm();
    CH_TRY(status);
    inspect_launches(self);
    CH_TRY(repair(self));
    return count_claims(self, suspects);
}

/* Leaves the error text as it was. */
static void put_end(struct ch_replay *self)
{
    struct ch_backup *backup = &self->window.backup;
    char cause[768];
    snprintf(cause, sizeof cause, "%s", ch_error_text());
    /* A failed pass may have left kernels running, and a checkpoint does not wait for them. */
    ch_status status = CH_EVENDOR;
    for (int attempt = 0; status != CH_OK && attempt < 2; attempt++) {
        status = finish_work(self);
        if (status == CH_OK)
            status = backup->kind->put_end(backup);
    }
    if (status != CH_OK)
        ch_stop_process(ch_error_text());
    ch_error_set("%s", cause);
}

ch_status ch_passes_run(struct ch_replay *self)
{
    struct ch_window *window = &self->window;
    /* Synchronising is what prints the output of the program's own run. */
    if (window->may_print)
        CH_TRY(ch_driver_status(ch_driver.cuCtxSynchronize(), "cuCtxSynchronize"));
    CH_TRY(ch_backup_keep_end(&window->backup));
    ch_status status = run_all(self);
    if (window->is_rolled_back)
        put_end(self);
    ch_hush_end();
    return status;
}
