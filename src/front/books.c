#include "front/books.h"

#include "base/settings.h"
#include "engine/state.h"
#include "front/metering.h"
#include "record/writer.h"

#include <stdio.h>

ch_set_list ch_running_sets;
_Thread_local uint64_t ch_thread_launches;

/* The set that gets this thread's launches, or NULL. */
static struct ch_set *find_owner(void)
{
    uint64_t thread = ch_thread_id();
    for (size_t i = 0; i < ch_running_sets.count; i++)
        if (ch_running_sets.items[i]->thread == thread)
            return ch_running_sets.items[i];
    return ch_running_sets.count ? ch_running_sets.items[0] : NULL;
}

/* NULL if it has been stopped while the call was in flight. */
static struct ch_set *set_with(uint64_t ticket)
{
    for (size_t i = 0; i < ch_running_sets.count; i++)
        if (ch_running_sets.items[i]->ticket == ticket)
            return ch_running_sets.items[i];
    return NULL;
}

static enum ch_interest interest(void)
{
    enum ch_interest most = CH_WANTS_NOTHING;
    for (size_t i = 0; i < ch_running_sets.count; i++) {
        const bool *has_source = ch_running_sets.items[i]->has_source;
        if (has_source[CH_SOURCE_COUNTERS])
            return CH_WANTS_COUNTERS;
        most = has_source[CH_SOURCE_BOOKKEEPING] ? CH_WANTS_LAUNCHES : most;
    }
    return most;
}

static struct ch_share claim(const struct ch_offer *offer)
{
    const struct ch_set *owner = find_owner();
    const struct ch_plan *plan = ch_set_plan_for(owner, offer->device);
    for (size_t i = 0; i < ch_running_sets.count; i++)
        ch_metering_expect(ch_running_sets.items[i], offer->context, offer->device);
    return (struct ch_share){
        .ticket = plan ? owner->ticket : 0,
        .plan = plan,
        .takes_estimate =
            plan && (owner->takes_estimates || ch_setting_is(CH_SETTING_METHOD, "rotate"))};
}

static void expect(uint64_t ticket, int device, size_t launches)
{
    struct ch_set *set = set_with(ticket);
    if (!set)
        return;
    set->pending += launches;
    set->devices[device].is_in_batch = true;
}

static void book_unmeasured(struct ch_set *set, const struct ch_range *range, int device,
                            const char *cause)
{
    ch_set_book(set, device, CH_LAUNCHES_UNMEASURED, range->launches);
    if (!set->cause[0])
        snprintf(set->cause, sizeof set->cause, "%s", cause);
    ch_store_error("unmeasured", range->kernel, range->launches, cause);
}

static void refuse(uint64_t ticket, const struct ch_range *range, int device, const char *cause)
{
    struct ch_set *set = set_with(ticket);
    if (!set)
        return;
    set->pending -= range->launches;
    set->devices[device].is_in_batch &= set->pending > 0;
    book_unmeasured(set, range, device, cause);
}

/* A set with no counters for where the kernels ran misses nothing, whatever became of them. */
static void launched(const struct ch_launched *call)
{
    struct ch_set *owner = find_owner();
    int device = CH_MAX(call->device, 0);
    ch_thread_launches++;
    if (!owner || (call->device >= 0 && ch_set_plan_for(owner, device)))
        return;
    if (call->device >= 0 && !(call->spans_contexts && owner->has_source[CH_SOURCE_COUNTERS])) {
        ch_set_book(owner, device, CH_LAUNCHES_MEASURED, call->launches);
    } else if (call->cause) {
        ch_claims_log_refusal(call->kernel, call->cause);
        book_unmeasured(owner,
                        &(struct ch_range){.launches = call->launches, .kernel = call->kernel},
                        device, call->cause);
    }
}

static ch_status add_ranges(struct ch_set *set, const struct ch_delivery *delivery, size_t slot,
                            struct ch_range *all)
{
    CH_VECTOR(size_t) own = {0};
    ch_status status = CH_OK;
    for (size_t i = 0; i < delivery->ranges->count; i++) {
        const struct ch_range *range = &delivery->ranges->items[i];
        if (range->claim.shares[slot].ticket != set->ticket || !range->launches)
            continue;
        all->kernel = all->launches ? all->kernel : range->kernel;
        all->launches += range->launches;
        for (size_t n = delivery->coverage > 0 ? range->launches : 1; status == CH_OK && n; n--)
            status = ch_vector_push(&own, ch_delivery_place(delivery, i));
    }
    if (status == CH_OK)
        status = ch_totals_add(set->devices[delivery->device].totals, delivery->image.bytes,
                               delivery->image.size, own.items, own.count);
    ch_vector_free(&own);
    return status;
}

static void deliver_to_set(struct ch_set *set, const struct ch_delivery *delivery, size_t slot)
{
    struct ch_range all = {0};
    ch_status status = add_ranges(set, delivery, slot, &all);
    if (!all.launches)
        return;
    ch_set_book(set, delivery->device, CH_REPLAY_PASSES, delivery->replay_passes);
    set->pending -= all.launches;
    set->devices[delivery->device].has_counts |= status == CH_OK;
    if (status == CH_OK) {
        ch_set_book(set, delivery->device,
                    delivery->coverage > 0 ? CH_LAUNCHES_ESTIMATED : CH_LAUNCHES_MEASURED,
                    all.launches);
        return;
    }
    ch_claims_log_refusal(all.kernel, ch_error_text());
    book_unmeasured(set, &all, delivery->device, ch_error_text());
}

static void deliver(const struct ch_delivery *delivery, size_t slot)
{
    for (size_t i = 0; i < ch_running_sets.count; i++)
        deliver_to_set(ch_running_sets.items[i], delivery, slot);
}

static void charge(int device, uint64_t ns, uint64_t ticket)
{
    for (size_t i = 0; i < ch_running_sets.count; i++) {
        struct ch_set *set = ch_running_sets.items[i];
        if (set->ticket == ticket || set->devices[device].is_in_batch)
            ch_set_book(set, device, CH_OVERHEAD_NS, ns);
    }
}

static void end_batch(int device)
{
    for (size_t i = 0; i < ch_running_sets.count; i++)
        ch_running_sets.items[i]->devices[device].is_in_batch = false;
}

const struct ch_consumer ch_books_consumer = {.interest = interest,
                                              .claim = claim,
                                              .deliver = deliver,
                                              .refuse = refuse,
                                              .expect = expect,
                                              .launched = launched,
                                              .charge = charge,
                                              .end_batch = end_batch};
