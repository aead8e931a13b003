/* What the engine was built from, and whether anyone is counting. */
#ifndef CH_STATE_H
#define CH_STATE_H

#include "engine/claims.h"
#include "engine/method.h"
#include "engine/service.h"

#include <stdatomic.h>

/* Each list ends with NULL. */
struct ch_parts {
    const struct ch_method *methods[CH_MAX_METHODS + 1];
    const struct ch_service *const *services;
};

/* For the files of engine/ alone. */
extern struct ch_engine {
    const struct ch_parts *parts;
    bool is_attached, is_pinned, is_exiting;
    atomic_bool has_background; /* a thread of ours flushes batches */
    bool exit_has_begun;        /* which ends that, well before `is_exiting` */
    atomic_bool is_counting;    /* someone wants to hear of launches */
    atomic_uint attachments;
    _Atomic uint64_t calls; /* of the program, that we have acted on */
} ch_engine;

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that they declare
#define CH_FOR_EACH_METHOD(method)                                                                 \
    for (const struct ch_method *const *at_ = ch_engine.parts->methods, *method; (method = *at_);  \
         at_++)
#define CH_FOR_EACH_SERVICE(service)                                                               \
    for (const struct ch_service *const *at_ = ch_engine.parts->services, *service;                \
         (service = *at_); at_++)
// NOLINTEND(bugprone-macro-parentheses)

/* Never 0, and never used again by another thread. */
uint64_t ch_thread_id(void);

/* Changes whenever the engine attaches or detaches. Needs no lock. */
unsigned ch_engine_attachment(void);

bool ch_engine_is_exiting(void);

/* Whether PAPI_CUDAHOOK_METHOD names it, so that no other is tried. */
bool ch_method_is_forced(const struct ch_method *method);

/* Whether any service times the program's kernels. */
bool ch_services_time_kernels(void);
enum ch_need ch_services_need(void); /* the greatest */
void ch_services_collect(void);
void ch_methods_note_times(const struct ch_kernel_times *times);
void ch_services_note(const struct ch_own_work *work);
void ch_services_note_memory(const struct ch_allocation *allocation, bool is_freed,
                             uint32_t correlation);
void ch_services_note_graph(enum ch_graph_change change, CUgraphExec handle,
                            const struct ch_graph *graph);

#endif
