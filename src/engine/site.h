/* A site is one of the program's contexts, with whatever is being counted in it. Its memory lasts
 * until shutdown. */
#ifndef CH_SITE_H
#define CH_SITE_H

#include "context/context.h"
#include "counters/session.h"
#include "engine/state.h"

struct ch_site {
    struct ch_context context;
    struct ch_session session;
    void *states[CH_MAX_METHODS];
    bool may_have_old_capture; /* see old_captures.h */
    bool has_had_counters;
    uint64_t retry_at; /* after the counters were refused */
    ch_status refusal;
    char refusal_text[512];
};

typedef CH_VECTOR(struct ch_site *) ch_site_list;
extern ch_site_list ch_sites; /* the living ones */

/* What the method keeps for this site. */
void *ch_site_state(const struct ch_site *site, const struct ch_method *method);

/* The union of the methods' enum ch_batch_state. */
unsigned ch_site_batches(const struct ch_site *site);

/* Books our own time since `start_ns`: to the batch, to the claim if any, and on the timeline. */
void ch_site_charge(const struct ch_site *site, const char *what, uint64_t start_ns,
                    const struct ch_claim *also);

/* These pass the word to every method; see struct ch_method. */
void ch_site_interrupt(struct ch_site *site, const char *why);
void ch_sites_interrupt(const char *why);
void ch_site_flush(struct ch_site *site, const char *why);
void ch_sites_flush(const char *why);
void ch_sites_settle(const char *why);

/* Offers a queued launch to the other methods, and else leaves it unmeasured. */
void ch_site_give_up(struct ch_site *site, const struct ch_launch *launch, struct ch_claim claim,
                     uint64_t batch, const char *cause);

/* Flushes only a batch that has a backup. */
void ch_site_end_backup(struct ch_site *site, const char *why);

#endif
