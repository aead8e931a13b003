/* What each running event set has been given, and how much of it has come back from the GPU. */
#ifndef CH_ACCOUNTS_H
#define CH_ACCOUNTS_H

#include "events/event.h"

struct ch_set; /* only a key here */

#include <cuda.h>

enum ch_work { CH_WORK_KERNEL, CH_WORK_COPY, CH_WORK_FILL, CH_WORK_GRAPH, CH_WORK_COUNT };

/* A call of the program, once it has returned. */
struct ch_queued {
    enum ch_work work;
    bool will_run; /* it was neither refused nor captured */
    bool is_excluded;
    CUgraphExec graph;
};

/* A record of a kernel, copy or fill. */
struct ch_arrival {
    enum ch_work work;
    enum ch_event_kind kind;
    int device;
    bool is_in_graph;
    double count, bytes, ns; /* a NaN is not known */
};

/* These are called with the gate. The events last until the account is closed. */
ch_status ch_accounts_open(const struct ch_set *set, const struct ch_event *const *events,
                           size_t count);
uint64_t ch_accounts_reset(const struct ch_set *set, bool keeps_unread);
void ch_accounts_close(const struct ch_set *set);
bool ch_accounts_need_tracing(void);

/* Tells running sets apart; 0 for a set that is not running. */
uint32_t ch_accounts_set_number(const struct ch_set *set);
bool ch_accounts_has_sums(const struct ch_set *set);

/* A read must cover the calls that have returned by now. Other threads may add more meanwhile. */
void ch_accounts_begin_read(const struct ch_set *set);
bool ch_accounts_are_whole(const struct ch_set *set);

/* Moves out one of the graphs that were launched, with the mark of its last launch. */
bool ch_accounts_take_graph(CUgraphExec *graph, uint64_t *mark);

/* The mark of the last excluded kernel that was launched. */
uint64_t ch_accounts_excluded_mark(void);

/* A value that lacks work which is still to come, or was lost, is a NaN. */
void ch_accounts_values(const struct ch_set *set, double *values);

/* The rest are safe from any thread. Entering returns the account that gets this thread's call, or
 * 0 if that set has no trace events; any other must be given back at the call's exit. The exit of
 * a graph or an excluded kernel is also of use with no account. */
uint32_t ch_accounts_enter_call(void);
uint64_t ch_accounts_thread_calls(void); /* how many this thread has entered */
void ch_accounts_exit_call(uint32_t id, const struct ch_queued *queued);
void ch_accounts_add(uint32_t id, const struct ch_arrival *arrival);

/* For records that may have been any set's. */
void ch_accounts_spoil_all(void);

#endif
