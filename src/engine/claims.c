#include "engine/claims.h"

#include "base/log.h"
#include "base/settings.h"

static const struct ch_consumer *consumers[CH_MAX_CONSUMERS];
static size_t count;

void ch_consumers_add(const struct ch_consumer *consumer)
{
    for (size_t i = 0; i < count; i++)
        if (consumers[i] == consumer)
            return;
    consumers[count++] = consumer;
}

enum ch_interest ch_consumers_interest(void)
{
    enum ch_interest most = CH_WANTS_NOTHING;
    for (size_t i = 0; i < count; i++)
        most = CH_MAX(most, consumers[i]->interest());
    return most;
}

struct ch_claim ch_claims_offer(const struct ch_offer *offer)
{
    struct ch_claim claim = {0};
    for (size_t i = 0; i < count; i++)
        claim.shares[i] = consumers[i]->claim(offer);
    return claim;
}

bool ch_claim_is_empty(struct ch_claim claim)
{
    for (size_t i = 0; i < count; i++)
        if (claim.shares[i].ticket)
            return false;
    return true;
}

bool ch_claim_has_single(struct ch_claim claim)
{
    return !ch_claim_is_empty(ch_claim_singles(claim, true));
}

bool ch_claim_wants_inspection(struct ch_claim claim)
{
    for (size_t i = 0; i < count; i++)
        if (claim.shares[i].wants_inspection)
            return true;
    return false;
}

bool ch_claim_is_timed(struct ch_claim claim)
{
    for (size_t i = 0; i < count; i++)
        if (claim.shares[i].is_timed)
            return true;
    return false;
}

bool ch_claim_takes_estimates(struct ch_claim claim)
{
    for (size_t i = 0; i < count; i++)
        if (claim.shares[i].ticket && !claim.shares[i].takes_estimate)
            return false;
    return true;
}

const struct ch_plan *ch_claim_plan(struct ch_claim claim)
{
    for (size_t i = 0; i < count; i++)
        if (claim.shares[i].plan)
            return claim.shares[i].plan;
    return NULL;
}

static struct ch_claim by_plan(struct ch_claim claim, const struct ch_plan *plan, bool is_served)
{
    for (size_t i = 0; i < count; i++)
        if ((claim.shares[i].plan == plan) != is_served)
            claim.shares[i] = (struct ch_share){0};
    return claim;
}

struct ch_claim ch_claim_part(struct ch_claim claim, const struct ch_plan *plan)
{
    return by_plan(claim, plan, true);
}

struct ch_claim ch_claim_rest(struct ch_claim claim, const struct ch_plan *plan)
{
    return by_plan(claim, plan, false);
}

struct ch_claim ch_claim_singles(struct ch_claim claim, bool are_single)
{
    for (size_t i = 0; i < count; i++)
        if (claim.shares[i].is_single != are_single)
            claim.shares[i] = (struct ch_share){0};
    return claim;
}

void ch_claim_merge(struct ch_claim *all, struct ch_claim one)
{
    for (size_t i = 0; i < count; i++)
        if (!all->shares[i].ticket || one.shares[i].wants_inspection)
            all->shares[i] = one.shares[i];
}

bool ch_claims_are_alike(struct ch_claim a, struct ch_claim b)
{
    for (size_t i = 0; i < count; i++)
        if (a.shares[i].ticket != b.shares[i].ticket)
            return false;
    return true;
}

bool ch_claim_is_per_kernel(struct ch_claim claim, const struct ch_plan *plan)
{
    return ch_claim_has_single(claim) ||
           (plan->needs_kernel_ranges && ch_setting_is(CH_SETTING_RANGES, "exact"));
}

void ch_claims_expect(struct ch_claim claim, int device, size_t launches)
{
    for (size_t i = 0; i < count; i++)
        if (claim.shares[i].ticket && consumers[i]->expect)
            consumers[i]->expect(claim.shares[i].ticket, device, launches);
}

void ch_claims_cancel(struct ch_claim claim)
{
    for (size_t i = 0; i < count; i++)
        if (claim.shares[i].ticket && consumers[i]->cancel)
            consumers[i]->cancel(claim.shares[i].ticket);
}

void ch_claims_time(struct ch_claim claim, uint64_t start_ns, uint64_t end_ns)
{
    for (size_t i = 0; i < count; i++)
        if (claim.shares[i].ticket && consumers[i]->time)
            consumers[i]->time(claim.shares[i].ticket, start_ns, end_ns);
}

void ch_claims_launched(const struct ch_launched *call)
{
    for (size_t i = 0; i < count; i++)
        if (consumers[i]->launched)
            consumers[i]->launched(call);
}

void ch_claims_deliver(const struct ch_delivery *delivery)
{
    for (size_t i = 0; i < count; i++)
        consumers[i]->deliver(delivery, i);
}

void ch_claims_log_refusal(const char *kernel, const char *cause)
{
    ch_log_once(cause, "%.200s, and any later launch for the same cause, is unmeasured: %s", kernel,
                cause);
}

void ch_claims_refuse(const struct ch_range *range, int device, const char *cause)
{
    if (ch_claim_is_empty(range->claim) || !range->launches)
        return;
    ch_claims_log_refusal(range->kernel, cause);
    for (size_t i = 0; i < count; i++)
        if (range->claim.shares[i].ticket)
            consumers[i]->refuse(range->claim.shares[i].ticket, range, device, cause);
}

void ch_claims_inspect(struct ch_claim *claim, const struct ch_launch *launch,
                       const struct ch_rerun *rerun)
{
    for (size_t i = 0; i < count; i++)
        if (claim->shares[i].wants_inspection)
            consumers[i]->inspect(claim->shares[i], launch, rerun);
    *claim = ch_claim_rest(*claim, NULL);
}

void ch_claims_progress(size_t launches, unsigned pass, unsigned passes)
{
    for (size_t i = 0; i < count; i++)
        if (consumers[i]->progress)
            consumers[i]->progress(launches, pass, passes);
}

void ch_claims_charge(int device, uint64_t ns, struct ch_claim also)
{
    for (size_t i = 0; i < count; i++)
        if (consumers[i]->charge)
            consumers[i]->charge(device, ns, also.shares[i].ticket);
}

void ch_claims_end_batch(int device)
{
    for (size_t i = 0; i < count; i++)
        if (consumers[i]->end_batch)
            consumers[i]->end_batch(device);
}
