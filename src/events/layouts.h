/* The ways to lay a plan's metrics out in passes, and what each costs. All give the same counts. */
#ifndef CH_LAYOUTS_H
#define CH_LAYOUTS_H

#include "events/plan.h"

struct ch_layout {
    struct ch_plan plan; /* for a session. Its counter data is evaluated with the original. */
    struct ch_plan_part counted; /* the counter data may have places for more metrics */
    uint32_t round_us, range_us; /* over all passes */
    unsigned probe_pass;         /* of the probe of host memory, if it has that */
    uint64_t patched_passes;     /* a bit for each of the first 64 */
    /* Leaves out the tensor cores' operations, so it holds only where ch_plan_has_tensor_work()
     * denies. */
    bool skips_tensors;
    bool avoids_slow; /* in more passes, whose ranges cost less */
};

struct ch_layouts {
    struct ch_layout items[4]; /* the first is CUPTI's own */
    size_t count;
    const char **metrics;
    bool probe_host; /* each also serves ch_plan_has_host_traffic() */
    bool are_usable; /* for that */
};

/* Cannot fail: at worst there is only the first. The plan must outlive them. */
void ch_layouts_make(const struct ch_plan *plan, struct ch_layouts *layouts);

/* Makes the like of `plain`, which must outlive them, with the plan's probe of host memory. They
 * are of no use if that cannot be counted beside the plan's metrics, or would make one inexact. */
void ch_layouts_make_probing(const struct ch_layouts *plain, struct ch_layouts *probing);

void ch_layouts_free(struct ch_layouts *layouts);

/* Of counting so many ranges in rounds of at most `capacity`, apart from the kernels' own time. */
uint64_t ch_layout_cost_us(const struct ch_layout *layout, size_t ranges, size_t capacity);

/* For one round, of kernels that take `work_us` together. */
const struct ch_layout *ch_layouts_cheapest(const struct ch_layouts *layouts, size_t ranges,
                                            uint64_t work_us, bool has_tensor_work);

/* Of setting up a session for so many ranges. */
uint64_t ch_session_cost_us(size_t capacity);

#endif
