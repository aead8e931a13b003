/* The event sets that the cases count with, and what their values must be. */
#ifndef COUNTING_H
#define COUNTING_H

#include "fake/case.h"

#include "front/control.h"
#include "front/parts.h"

/* The timed sets have a metric that needs a range for each kernel. */
enum counting { LIVE, LIVE_TIMED, REPLAYED, REPLAYED_TIMED, COUNTINGS };
extern const char *const counting_names[COUNTINGS];

struct reading {
    int64_t work, kernels, measured, unmeasured, passes;
    int64_t time;            /* equal to `work`, also in a set that is not timed */
    int64_t work_per_kernel; /* a ratio, in thousandths, of the replayed sets */
};

/* Cases whose variant is an `enum attach`, an `enum counting`, or both, as these take it apart. */
#define COUNTING(variant) ((enum counting)((variant) % COUNTINGS))
#define ATTACH(variant) ((enum attach)((variant) / COUNTINGS))

struct named_case {
    case_body *body;
    const char *name;
};

/* A case whose variant is false, and then true. */
struct paired_case {
    case_body *body;
    const char *names[2];
};

void run_each(const struct named_case *cases, size_t count);
void run_each_pair(const struct paired_case *cases, size_t count);
void run_each_attach(const struct named_case *cases, size_t count);
void run_each_counting(const struct named_case *cases, size_t count);
void run_each_way(const struct named_case *cases, size_t count);

/* Opens the catalogue once for all cases. */
void prepare_counting(void);

ch_status look_up_events(enum counting counting, const struct ch_event **events, size_t *count);
ch_status try_to_create_set(enum counting counting, struct ch_set **set);
struct ch_set *start_counting(enum counting counting);
struct ch_set *start_events(const char *const *names, size_t count);
/* A set of several passes that leaves other devices alone. Its readings have only `work`. */
struct ch_set *start_on_first_device(void);
ch_status try_to_read(struct ch_set *set, struct reading *reading);
struct reading read_set(struct ch_set *set);

/* The set has counted that many kernels and that much work, and left out that many launches. */
#define expect_counts(set, kernels, work, unmeasured)                                              \
    expect_counts_at(HERE, read_set(set), kernels, work, unmeasured)
/* It has counted exactly the kernels that the program has run. */
#define expect_exact(set) expect_exact_at(HERE, set)

void expect_counts_at(const char *file, int line, struct reading reading, int64_t launches,
                      int64_t work, int64_t unmeasured);
void expect_exact_at(const char *file, int line, struct ch_set *set);

#endif
