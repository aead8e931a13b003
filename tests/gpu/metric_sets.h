// The sets of metrics that the tests and the benchmarks share.
#ifndef METRIC_SETS_H
#define METRIC_SETS_H

#include <string>
#include <vector>

using Names = std::vector<std::string>;

inline Names operator+(Names first, const Names &second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

#define INSTRUCTIONS "smsp__inst_executed.sum"
#define FADDS "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"
#define LOAD_SECTORS "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
#define DURATION "gpu__time_duration.sum"
#define DRAM_READ "dram__bytes_read.sum"

inline Names untimed_metrics()
{
    return {INSTRUCTIONS,
            "sm__warps_active.avg.pct_of_peak_sustained_active",
            DRAM_READ,
            LOAD_SECTORS,
            "dram__bytes_write.sum",
            "lts__t_sector_hit_rate.pct",
            "l1tex__t_sector_hit_rate.pct",
            "smsp__warp_issue_stalled_long_scoreboard_per_warp_active.pct",
            "smsp__warp_issue_stalled_barrier_per_warp_active.pct"};
}

// Nine passes on GH100, with a range for each kernel.
inline Names set_nine()
{
    return untimed_metrics() + Names{DURATION, "sm__throughput.avg.pct_of_peak_sustained_elapsed"};
}

// Three passes on GH100, with one range for a window.
inline Names set_work()
{
    return untimed_metrics() + Names{FADDS, "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
                                     "lts__t_sectors_op_read.sum", "lts__t_sectors_op_write.sum"};
}

#endif
