/* Asks the consumers what they want of a launch, and hands them what came of it. */
#ifndef CH_CLAIMS_H
#define CH_CLAIMS_H

#include "engine/consumer.h"

/* Does nothing for one that has been added. It must be static. */
void ch_consumers_add(const struct ch_consumer *consumer);
enum ch_interest ch_consumers_interest(void);

struct ch_claim ch_claims_offer(const struct ch_offer *offer);

bool ch_claim_is_empty(struct ch_claim claim);
bool ch_claim_has_single(struct ch_claim claim);
bool ch_claim_wants_inspection(struct ch_claim claim);
bool ch_claim_is_timed(struct ch_claim claim);
bool ch_claim_takes_estimates(struct ch_claim claim);

/* One of the plans that serve it, or NULL. */
const struct ch_plan *ch_claim_plan(struct ch_claim claim);

/* The shares that this plan serves, and the others. */
struct ch_claim ch_claim_part(struct ch_claim claim, const struct ch_plan *plan);
struct ch_claim ch_claim_rest(struct ch_claim claim, const struct ch_plan *plan);

/* The shares that are single, or those that are not. */
struct ch_claim ch_claim_singles(struct ch_claim claim, bool are_single);

/* Fills the shares that `all` lacks. */
void ch_claim_merge(struct ch_claim *all, struct ch_claim one);

/* Whether their launches can share a range. */
bool ch_claims_are_alike(struct ch_claim a, struct ch_claim b);

/* Whether each kernel needs its own range. */
bool ch_claim_is_per_kernel(struct ch_claim claim, const struct ch_plan *plan);

/* Each passes the news to the consumers that it concerns; see struct ch_consumer. */
void ch_claims_expect(struct ch_claim claim, int device, size_t launches);
void ch_claims_cancel(struct ch_claim claim);
void ch_claims_time(struct ch_claim claim, uint64_t start_ns, uint64_t end_ns);
void ch_claims_launched(const struct ch_launched *call);
void ch_claims_deliver(const struct ch_delivery *delivery);
void ch_claims_refuse(const struct ch_range *range, int device, const char *cause);
void ch_claims_progress(size_t launches, unsigned pass, unsigned passes);
void ch_claims_charge(int device, uint64_t ns, struct ch_claim also);
void ch_claims_end_batch(int device);

/* Clears the shares that this settles. */
void ch_claims_inspect(struct ch_claim *claim, const struct ch_launch *launch,
                       const struct ch_rerun *rerun);

/* Prints each cause once. */
void ch_claims_log_refusal(const char *kernel, const char *cause);

#endif
