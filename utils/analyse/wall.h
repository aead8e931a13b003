/* Where the wall time went, from a process's first GPU work to its last. Each instant counts once,
 * for the first of these uses that was under way. */
#ifndef CH_ANALYSE_WALL_H
#define CH_ANALYSE_WALL_H

#include "read/rows.h"
#include "read/sorter.h"

/* What a report shows: X(NAME, key, words). The GPU is idle from LAUNCHING on. */
#define CH_WALL_PARTS(X)                                                                           \
    X(KERNELS, "kernels", "kernels ran")                                                           \
    X(COPYING, "copies", "memory was copied, filled or migrated")                                  \
    X(LAUNCHING, "idle_launching", "launching kernels")                                            \
    X(CALLING_COPIES, "idle_copying", "in calls that copy")                                        \
    X(ALLOCATING, "idle_allocating", "allocating and freeing")                                     \
    X(WAITING, "idle_waiting", "in calls that wait")                                               \
    X(HOST_CODE, "idle_host", "in its own code")

enum ch_wall_part {
#define X(NAME, key, words) CH_WALL_##NAME,
    CH_WALL_PARTS(X)
#undef X
        CH_WALL_PART_COUNT
};

enum ch_use {
    CH_USE_KERNEL,
    CH_USE_SMALL_COPY,
    CH_USE_PAGEABLE_COPY,
    CH_USE_COPY,
    CH_USE_PAUSE,    /* after cudaProfilerStop; in no part */
    CH_USE_OWN_WORK, /* cudahook's; in no part */
    CH_USE_MIGRATION,
    CH_USE_SMALL_COPY_CALL,
    CH_USE_PAGEABLE_COPY_CALL,
    CH_USE_COPY_CALL,
    CH_USE_LAUNCH_CALL,
    CH_USE_SLOW_LAUNCH_CALL, /* such as a kernel's first, which loads it */
    CH_USE_MEMORY_CALL,
    CH_USE_SYNC_CALL,
    CH_USE_BEFORE_LAUNCH, /* a short stretch of the host's code */
    CH_USE_HOST_CODE,
    CH_USE_COUNT
};

/* Summed over processes. */
struct ch_wall {
    uint64_t ns[CH_USE_COUNT];
    bool lacks_work; /* some was not traced */
    bool is_counted; /* then a launch's call holds work of ours that has no record */
    bool has_labels; /* of operators, which slow the host's own code */
    uint64_t small_copies, pageable_bytes, pageable_ns, allocations;
    uint64_t faulting_ns; /* in kernels, while the driver served their page faults */
};

/* Of one process. A zeroed one is empty. */
struct ch_wall_sweep {
    struct ch_sorter starts;
    uint64_t first_ns, last_ns;
};

/* One of the three uses of a copy. */
enum ch_use ch_use_of_transfer(const struct ch_transfer_row *row);

ch_status ch_wall_add_kernel(struct ch_wall_sweep *sweep, const struct ch_kernel_row *row);
ch_status ch_wall_add_transfer(struct ch_wall_sweep *sweep, struct ch_wall *wall,
                               const struct ch_transfer_row *row);
/* Takes records of any type. */
ch_status ch_wall_add_record(struct ch_wall_sweep *sweep, struct ch_wall *wall,
                             const struct ch_record *record);
ch_status ch_wall_finish(struct ch_wall_sweep *sweep, struct ch_wall *wall);

uint64_t ch_wall_part_ns(const struct ch_wall *wall, enum ch_wall_part part);

/* The sum of the parts from one on: from CH_WALL_KERNELS all the program's own time, and from
 * CH_WALL_LAUNCHING that in which the GPU was idle. */
uint64_t ch_wall_ns_from(const struct ch_wall *wall, enum ch_wall_part first);

/* Whether the idle time tells little, since cudahook held the program up or work is missing. */
bool ch_wall_is_disturbed(const struct ch_wall *wall);

/* What findings are shares of: the wall time, without the idle time that counting may have caused.
 */
uint64_t ch_wall_judged_ns(const struct ch_wall *wall);

const char *ch_wall_part_key(enum ch_wall_part part);
const char *ch_wall_part_words(enum ch_wall_part part);

#endif
