/*
 * Counting from within a program, with no PAPI: totals, or a run folder with a row for each launch.
 * Link with `pkg-config --libs cudahook`. The PAPI_CUDAHOOK_* settings are read at each start.
 *
 * A list of events has names of events and of groups, with commas between them. Any thread may call
 * any function, but only one at a time may use a counter.
 */
#ifndef CUDAHOOK_CUDAHOOK_H
#define CUDAHOOK_CUDAHOOK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    CUDAHOOK_SUCCESS = 0,
    CUDAHOOK_ERROR_MEMORY = 1,
    CUDAHOOK_ERROR_ARGUMENT = 2,
    CUDAHOOK_ERROR_EVENT = 3,       /* no such event */
    CUDAHOOK_ERROR_UNSUPPORTED = 4, /* no driver, GPU or CUPTI, or they cannot do this */
    CUDAHOOK_ERROR_PERMISSION = 5,
    CUDAHOOK_ERROR_BUSY = 6, /* another tool holds CUPTI, or another process the counters */
    CUDAHOOK_ERROR_VENDOR = 7,
    CUDAHOOK_ERROR_SYSTEM = 8,
    CUDAHOOK_ERROR_TIMEOUT = 9,
    CUDAHOOK_ERROR_STATE = 10 /* not now: started twice, not started, or in a forked child */
} cudahook_status;

/* The cause of this thread's last failure, and its remedy. */
const char *cudahook_error(void);

/* Becomes CUPTI's subscriber, and follows allocations from now on. It does not start CUDA. Starting
 * anything does this too, but a program with several threads can be replayed only if it came before
 * CUDA's first context. */
cudahook_status cudahook_attach(void);

/* The same when CUDA starts, or now if it has. Until then it has only set environment variables, so
 * the process can fork. It does nothing if another tool is injected. */
cudahook_status cudahook_attach_at_start(void);

/* Gives up CUPTI and the GPU's counters, for another tool. Fails while anything is being counted.
 */
cudahook_status cudahook_detach(void);

/* Totals. A launch counts in its own thread's counter, or else in the one that has run longest. */
struct cudahook_counter;

struct cudahook_coverage {
    uint64_t measured, unmeasured; /* launches */
    uint64_t overhead_ns;          /* how long cudahook held the program up */
    const char *cause; /* of the first unmeasured launch, or ""; good until the next start */
};

cudahook_status cudahook_counter_create(const char *events, struct cudahook_counter **counter);
void cudahook_counter_destroy(struct cudahook_counter *counter);

/* The events, with groups replaced by their members. Past the last, the name is NULL. */
size_t cudahook_counter_size(const struct cudahook_counter *counter);
const char *cudahook_counter_name(const struct cudahook_counter *counter, size_t index);

/* Counts from zero. A thread can run one counter or PAPI event set at a time. */
cudahook_status cudahook_counter_start(struct cudahook_counter *counter);

/* Waits for the launches, and writes a value for each event: a NaN if all of them are unmeasured.
 * The counter is stopped after a failure too. */
cudahook_status cudahook_counter_stop(struct cudahook_counter *counter, double *values,
                                      struct cudahook_coverage *coverage);

/*
 * Records all threads' work into a folder that holds no run yet, as `cudahook run` would. With no
 * events it only traces. One profile runs at a time. Both calls wait for the GPU.
 *
 * `options` is NULL, or a list that ends in NULL. Each is a flag of `cudahook run` as "name=value":
 * method, kernel, nvtx, skip, per-class, per-range (as 1) or count.
 */
cudahook_status cudahook_profile_start(const char *folder, const char *events,
                                       const char *const *options);
cudahook_status cudahook_profile_stop(void);

/*
 * Give this thread's launches to a module of a neural network, in a profile; otherwise they do
 * nothing. Modules nest. `sequence` is the number that PyTorch's autograd will give to its next
 * node, which lets the backward pass be given to the same module. All but one thread must pass -1.
 */
void cudahook_module_enter(const char *name, int64_t sequence);
void cudahook_module_leave(int64_t sequence);

#ifdef __cplusplus
}
#endif

#endif
