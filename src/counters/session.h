/*
 * CUPTI's range profiler on one context, which must be current. A round is
 *
 *   prepare, begin, (start, [push, pop]..., stop) for each pass, collect
 *
 * or the same with one pass alone, whose ranges then lack the other passes' counters. CUPTI takes
 * the passes in turn, so one that is not wanted is started and stopped with nothing in it.
 *
 * The session is kept between rounds, and holds the GPU's counters from its first start until it is
 * released. Every function but prepare waits for the device.
 *
 * A plan of several parts looks the same from outside. When a part has had its passes, the next
 * start sets CUPTI up anew for the next part. That is slow, so a round begins with the part that
 * the last one ended with.
 */
#ifndef CH_SESSION_H
#define CH_SESSION_H

#include "events/plan.h"
#include "vendor/cupti.h"

struct ch_session {
    CUpti_RangeProfiler_Object *object;
    CUcontext context;
    uint64_t plan_id;
    const struct ch_plan *plan; /* good only during a round */
    size_t part, parts_left; /* the one that `object` is set up for; those after it in this round */
    bool per_kernel; /* CUPTI makes a range of each kernel; otherwise we push and pop them */
    size_t capacity; /* in ranges */
    size_t first,
        used;      /* the round's first range in the image, and the end of the last collected */
    unsigned pass; /* that the next start begins */
    uint8_t *config, *image; /* the image is the plan's counter data, of all its parts */
    size_t image_size;
    struct ch_image_table table;
    unsigned pushed; /* in this pass */
    bool is_started, is_pushed, has_outer_range, has_all_passes;
    bool is_spent; /* a round was begun and not collected, so it must be set up anew */
};

/* What a session that is set up for so many ranges gets. */
size_t ch_session_capacity_for(const struct ch_plan *plan, size_t ranges);

/* Whether it could take a round of that plan without being set up anew. */
bool ch_session_is_for(const struct ch_session *session, const struct ch_plan *plan,
                       bool per_kernel);

ch_status ch_session_prepare(struct ch_session *session, CUcontext context,
                             const struct ch_plan *plan, bool per_kernel, size_t ranges);
ch_status ch_session_begin(struct ch_session *session, size_t ranges);
ch_status ch_session_start(struct ch_session *session);
ch_status ch_session_push(struct ch_session *session);
ch_status ch_session_pop(struct ch_session *session);
ch_status ch_session_stop(struct ch_session *session);

/* These decode the round into session->image, and fail unless it has exactly so many ranges. */
ch_status ch_session_collect(struct ch_session *session, size_t ranges);
ch_status ch_session_collect_pass(struct ch_session *session, size_t ranges);

static inline struct ch_image ch_session_image(const struct ch_session *session)
{
    return (struct ch_image){session->image, session->image_size};
}

/* Ends a pass that has failed, so that nothing more is counted. */
void ch_session_abandon(struct ch_session *session);
void ch_session_release(struct ch_session *session);

/* Frees the host's side, for a context that is gone. */
void ch_session_forget(struct ch_session *session);

#endif
