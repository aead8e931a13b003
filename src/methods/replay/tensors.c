#include "methods/replay/tensors.h"

#include "events/metric.h"
#include "events/plans.h"

static struct ch_entry *entry_at(const struct ch_round *round, size_t index)
{
    return &round->self->window.entries.items[index];
}

static bool has_own_row(const struct ch_round *round, struct ch_claim claim)
{
    return ch_claim_is_empty(ch_claim_singles(claim, false)) &&
           ch_claim_is_empty(ch_claim_rest(claim, round->plan));
}

bool ch_tensors_pay_to_hold(const struct ch_round *round)
{
    size_t plain = 0, tensor = 0;
    if (!round->plan->probe_count || round->eviction.page_count)
        return false;
    for (size_t i = 0; i < round->self->window.entries.count; i++) {
        const struct ch_entry *entry = entry_at(round, i);
        if (!has_own_row(round, entry->claim))
            return false;
        if (entry->op.kind == CH_OP_KERNEL)
            ++*(ch_round_claims(round, i) && entry->op.launch.kernel->uses_tensors ? &tensor
                                                                                   : &plain);
    }
    const struct ch_layouts *layouts = ch_plans_layouts(round->plan);
    size_t all = plain + tensor, most = round->plan->most_ranges;
    const struct ch_layout *full = ch_layouts_cheapest(layouts, most, 0, true),
                           *lean = ch_layouts_cheapest(layouts, most, 0, false);
    /* The next window must set its own session up again. */
    return !tensor || ch_layout_cost_us(lean, all, most) + ch_layout_cost_us(full, tensor, most) +
                              2 * ch_session_cost_us(most) <
                          ch_layout_cost_us(full, all, most);
}

bool ch_tensors_are_expected(const struct ch_round *round)
{
    for (size_t i = round->first; i < round->end; i++)
        if (ch_round_claims(round, i) && entry_at(round, i)->op.launch.kernel->uses_tensors)
            return true;
    return false;
}

static ch_status evaluate(const struct ch_round *round, size_t range, double **metrics)
{
    const struct ch_session *session = &round->self->site->session;
    *metrics = calloc(round->plan->metric_count, sizeof **metrics);
    if (!*metrics)
        return ch_fail_memory();
    return ch_plan_evaluate(round->plan, session->image, session->image_size,
                            session->first + range, *metrics);
}

static bool has_tensor_work(const struct ch_round *round, size_t range)
{
    const struct ch_session *session = &round->self->site->session;
    return !ch_claim_is_empty(round->ranges.items[range].claim) &&
           ch_plan_has_tensor_work(round->plan, ch_session_image(session), session->first + range);
}

/* Each kernel has a range. */
static ch_status hold(struct ch_round *round)
{
    for (size_t i = round->first, range = 0; i < round->end; i++) {
        struct ch_entry *entry = entry_at(round, i);
        if (entry->op.kind != CH_OP_KERNEL || !has_tensor_work(round, range++))
            continue;
        entry->op.launch.kernel->uses_tensors = true;
        round->ranges.items[range - 1].claim = (struct ch_claim){0};
        CH_TRY(evaluate(round, range - 1, &entry->held));
    }
    return CH_OK;
}

ch_status ch_tensors_probe(struct ch_round *round, bool *count_again)
{
    if (!round->layout->skips_tensors)
        return CH_OK;
    if (round->holds_back)
        return hold(round);
    for (size_t i = 0; !*count_again && i < round->ranges.count; i++)
        *count_again = has_tensor_work(round, i);
    /* Which of them it was matters little, as they tend to come together again. */
    for (size_t i = round->first; *count_again && i < round->end; i++)
        if (ch_round_claims(round, i))
            entry_at(round, i)->op.launch.kernel->uses_tensors = true;
    return CH_OK;
}

/* Its range was pushed around it, which is exact for operations but not for times. */
static ch_status deliver_held(const struct ch_round *round, struct ch_entry *entry, size_t range)
{
    const struct ch_plan *plan = round->plan;
    double *metrics = NULL;
    ch_status status = evaluate(round, range, &metrics);
    for (size_t i = 0; status == CH_OK && i < plan->metric_count; i++)
        if (ch_metric_needs_tensor_work(plan->metrics[i]))
            entry->held[i] = metrics[i];
    free(metrics);
    CH_TRY(status);
    ch_range_list one = {.items = &round->ranges.items[range], .count = 1};
    ch_claims_deliver(&(struct ch_delivery){.ranges = &one,
                                            .metrics = entry->held,
                                            .plan = plan,
                                            .device = round->self->site->context.device,
                                            .method = "replay"});
    entry->claim = (struct ch_claim){0};
    return CH_OK;
}

ch_status ch_tensors_deliver(const struct ch_round *round)
{
    for (size_t i = round->first, range = 0; i < round->end; i++)
        if (ch_round_claims(round, i))
            CH_TRY(deliver_held(round, entry_at(round, i), range++));
    return CH_OK;
}
