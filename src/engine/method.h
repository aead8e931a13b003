/*
 * A method is one way to count a launch. It works in batches, of which a site has at most one open.
 * Its functions are called with the gate held.
 */
#ifndef CH_METHOD_H
#define CH_METHOD_H

#include "base/status.h"
#include "engine/consumer.h"
#include "hook/calls.h"

#include <stddef.h>

struct ch_request;
struct ch_site;

enum { CH_MAX_METHODS = 4 };

/* Methods are tried from the best fit down. If the best fails and is still the best, so would the
 * others. */
enum ch_fit { CH_UNFIT, CH_FITS_AS_LAST_RESORT, CH_FITS_POORLY, CH_FITS, CH_FITS_BEST };

enum ch_batch_state {
    CH_BATCH_IS_OPEN = 1,
    CH_BATCH_NEEDS_BACKUP = 2, /* so the context's storage is in use */
    CH_BATCH_HOLDS_MEMORY = 4, /* that release() would give back */
    CH_BATCH_HAS_VALUES = 8,   /* that flush() would deliver, though none is open */
};

/* When a kernel that was counted live ran, in the time of ch_now_ns(). */
struct ch_kernel_times {
    int device;
    uint32_t correlation;
    uint64_t start_ns, end_ns;
};

struct ch_method {
    const char *name;  /* as PAPI_CUDAHOOK_METHOD and a row's `method` have it */
    const char *takes; /* completes "it takes only", for a request that is CH_UNFIT */
    size_t state_size; /* for each site, zeroed; see ch_site_state() */
    bool counts_live;  /* the program's own run of a kernel; others ask the arbiter themselves */
    bool counts_in_bursts; /* and runs no kernel of its own */

    /* At a call's entry, for a request that has a claim. After a failure it is unmeasured, unless
     * another method takes it; the error text is then that of the method before. */
    enum ch_fit (*fit)(const struct ch_request *request);
    ch_status (*admit)(const struct ch_request *request);
    /* At the exit of a call that it has taken. */
    void (*commit)(const struct ch_request *request, bool succeeded);

    /* Before a call that is not known to be harmless, and when the batch must end. */
    void (*interrupt)(struct ch_site *site, const char *why);
    void (*flush)(struct ch_site *site, const char *why);
    unsigned (*state)(const struct ch_site *site);
    /* For a context that is gone. Makes no driver call. */
    void (*forget)(struct ch_site *site);

    /* The rest may be NULL. */
    /* Takes any work, claimed or not, into the batch that is open, or else ends that. */
    bool (*join)(const struct ch_request *request);
    /* Whether the batch that is open can do without `interrupt` for this call, which then keeps the
     * gate. */
    bool (*outlasts)(struct ch_site *site, const struct ch_call *call);
    /* Whether it can do without `interrupt` for any copy or fill, which cannot change its values.
     */
    bool (*ignores_transfers)(const struct ch_site *site);
    /* Before a kernel's attribute is set, and after a call has reported completion. */
    void (*on_call)(struct ch_site *site, const struct ch_call *call);
    /* Whether a thread of ours could flush the batch while the program's threads run. */
    bool (*allows_background)(struct ch_site *site);
    /* Gives up counting hardware that it keeps between batches, as far as it can without waiting.
     */
    void (*yield)(struct ch_site *site);
    /* From any thread, and without the gate. */
    void (*timed)(const struct ch_kernel_times *times);
    /* Takes over a queued launch that another method has given up on, in the batch of that number.
     */
    bool (*adopt)(struct ch_site *site, const struct ch_launch *launch, struct ch_claim claim,
                  uint64_t batch, const char *cause);
    /* After `flush`, for a method that keeps claims from batch to batch: settles those too. */
    void (*settle)(struct ch_site *site);
    /* The context is current and idle. */
    void (*release)(struct ch_site *site);
};

#endif
