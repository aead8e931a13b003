/* Who wants a launch counted, and handing them its values or the reason that there are none. */
#ifndef CH_CLAIMS_H
#define CH_CLAIMS_H

#include "counters/session.h"
#include "engine/state.h"

struct ch_claim {
    struct ch_set *owner; /* only if it has a plan for the device */
    uint64_t ticket;      /* the observer's */
    bool wants_inspection;
};

/* A range of counter data, and the launches in it. One that nobody claims is passed over. */
struct ch_range {
    struct ch_claim claim;
    size_t launches;
    const char *kernel; /* the first one's name */
};

typedef CH_VECTOR(struct ch_range) ch_range_list;

/* The part of a claim that this plan serves. */
struct ch_claim ch_claim_part(struct ch_claim claim, int device, const struct ch_plan *plan);

static inline bool ch_claim_is_empty(struct ch_claim claim)
{
    return !claim.owner && !claim.ticket;
}

/* Whether each kernel needs its own range. */
bool ch_claim_is_per_kernel(struct ch_claim claim, const struct ch_plan *plan);

/* Notes that launches of the set were queued, and await their values. */
void ch_claims_expect(struct ch_set *owner, int device, size_t launches);

/* Settles each range's claim from the session's counter data. */
void ch_claims_deliver(const ch_range_list *ranges, int device, const struct ch_plan *plan,
                       const struct ch_session *session, unsigned replay_passes);

/* Settles a claim as unmeasured. */
void ch_claims_refuse(const struct ch_range *range, int device, const char *cause);

/* Books our own time since `start_ns` to the sets with launches in the batch on that device. */
void ch_claims_charge(const char *what, int device, uint64_t start_ns, struct ch_set *also);
void ch_claims_end_batch(int device);

#endif
