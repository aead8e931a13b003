/*
 * Annotations for a framework that pushes events through modules on several concurrent lanes. They
 * are plain NVTX, so cudahook and Nsight Systems both show them, and with neither they cost almost
 * nothing. Link with `pkg-config --libs cudahook`.
 *
 * Every function but the first two may be called from any thread at any time, and does nothing with
 * a NULL annotator. Text is copied.
 */
#ifndef CUDAHOOK_ANNOTATE_H
#define CUDAHOOK_ANNOTATE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In place of a lane, for work that belongs to none. */
#define CUDAHOOK_GLOBAL (-1)

#define CUDAHOOK_MAX_LANES 65536

/* The one phase whose name has a meaning: it is drawn lighter, and can be hidden. */
#define CUDAHOOK_PREFETCH "prefetch"

enum cudahook_annotate_flag {
    CUDAHOOK_HIDE_PREFETCH = 1,
    /* Starts the profiler, as cudaProfilerStart does, when every lane has finished one event. */
    CUDAHOOK_SKIP_FIRST_EVENT = 2
};

struct cudahook_annotator;

/* Give it back as it was given, on any thread. */
struct cudahook_range {
    uint64_t id;
    int32_t lane;
    uint32_t kind;
};

/* Makes the NVTX domains "global" and "lane 0", "lane 1"... `highlighted` is NULL, or a list of
 * module names that ends in NULL. Fails with NULL and errno: EINVAL for an unknown flag or a number
 * of lanes outside 1 to CUDAHOOK_MAX_LANES, or ENOMEM. */
struct cudahook_annotator *cudahook_annotator_create(int lanes, unsigned flags,
                                                     const char *const *highlighted);
void cudahook_annotator_destroy(struct cudahook_annotator *annotator);

/* A range named "event", with the number as its payload. */
struct cudahook_range cudahook_event_begin(struct cudahook_annotator *annotator, int lane,
                                           uint64_t number);

/* A range named "MODULE PHASE", or "MODULE" if the phase is NULL. A source is a module too. */
struct cudahook_range cudahook_phase_begin(struct cudahook_annotator *annotator, int lane,
                                           const char *module, const char *phase);

/* Returns true from the one call that started the profiler. */
bool cudahook_range_end(struct cudahook_annotator *annotator, struct cudahook_range range);

/* Marks named "before PATH" and "after PATH". */
void cudahook_path_before(struct cudahook_annotator *annotator, int lane, const char *path);
void cudahook_path_after(struct cudahook_annotator *annotator, int lane, const char *path);

/* A mark with any text. */
void cudahook_mark(struct cudahook_annotator *annotator, int lane, const char *text);

#ifdef __cplusplus
}
#endif

#endif
