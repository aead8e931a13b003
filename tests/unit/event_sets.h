/* Lists of events that several tests share, and GH100's catalogue with no GPU. */
#ifndef EVENT_SETS_H
#define EVENT_SETS_H

#include "base/settings.h"
#include "events/event.h"
#include "events/plan.h"
#include "tap.h"

#define SET_OF_RATES                                                                               \
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", "dram__bytes_write.sum",                     \
        "lts__t_sector_hit_rate.pct", "l1tex__t_sector_hit_rate.pct",                              \
        "smsp__warp_issue_stalled_long_scoreboard_per_warp_active.pct",                            \
        "smsp__warp_issue_stalled_barrier_per_warp_active.pct"
#define SET_OF_THREE                                                                               \
    "smsp__inst_executed.sum", "sm__warps_active.avg.pct_of_peak_sustained_active",                \
        "dram__bytes_read.sum"

static const char *const set_one[] = {SET_OF_THREE, "gpu__time_duration.sum", NULL};
static const char *const set_nine[] = {SET_OF_THREE, "gpu__time_duration.sum", SET_OF_RATES,
                                       "sm__throughput.avg.pct_of_peak_sustained_elapsed", NULL};
static const char *const set_work[] = {SET_OF_THREE,
                                       SET_OF_RATES,
                                       "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum",
                                       "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
                                       "lts__t_sectors_op_read.sum",
                                       "lts__t_sectors_op_write.sum",
                                       NULL};

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline void must(ch_status status)
{
    if (status == CH_OK)
        return;
    tap_ok(false, "%s", ch_error_text());
    exit(tap_done());
}

static inline void use_gh100(void)
{
    setenv("PAPI_CUDAHOOK_CHIP", "gh100", 1);
    must(ch_settings_load());
}

static inline const struct ch_event *event_of(const char *name)
{
    const struct ch_event *event = NULL;
    must(ch_event_lookup(name, &event));
    return event;
}

static inline struct ch_plan *plan_of(const char *const *names)
{
    const struct ch_event *events[CH_MAX_SET_EVENTS] = {0};
    size_t count = 0;
    for (; names[count]; count++)
        events[count] = event_of(names[count]);
    struct ch_plan *plan = NULL;
    must(ch_plan_create("GH100", events, count, &plan));
    return plan;
}

#endif
