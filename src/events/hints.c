#include "events/hints.h"

#include "base/vector.h"

#include <string.h>
#include <strings.h>

#define BY_INSTRUCTION                                                                             \
    "is Nsight Compute's sum over single instructions: for totals see `cudahook list sass`, and "  \
    "for each instruction `cudahook run --sass`"
#define PATTERN                                                                                    \
    "is a pattern, which only the command expands, and only where it knows the chip: give the "    \
    "names that `cudahook list --names` prints"
#define TOPOLOGY "describes the machine, not a launch: see `nvidia-smi topo -m`"

static const struct hint {
    const char *start, *text;
} hints[] = {
    {"breakdown:", "asks Nsight Compute for the parts of a throughput, which CUPTI does not tell: "
                   "leave \"breakdown:\" out for the throughput itself"},
    {"cuda:::", "belongs to PAPI's cuda component: leave \"cuda:::\" out, and give a counter with "
                "no suffix :stat=avg to keep its value"},
    {"derived__", "is a formula in a section file of Nsight Compute: count the metrics that its "
                  "Expression names"},
    {"device__attribute_display_name", "is text, not a number: reports name each GPU"},
    {"group:", "is a group of Nsight Compute: see `cudahook list --groups`, or name its metrics"},
    {"launch__func_cache_config", "is text, not a number: see `cudahook export --table kernels`"},
    {"launch__kernel_name", "is text, not a number: every row has its kernel's name"},
    {"launch__occupancy_per_", "is a curve of Nsight Compute, not one value: the "
                               "launch__occupancy_limit_* events tell what limits a launch"},
    {"launch__shared_mem_config_size",
     "is known only once the kernel has run: see `cudahook export --table kernels`"},
    {"memory_", BY_INSTRUCTION},
    {"numa__", TOPOLOGY},
    {"nvlink__", TOPOLOGY},
    {"pmsampling:", "is sampled over time by Nsight Compute: leave \"pmsampling:\" out to count it "
                    "for each launch"},
    {"profiler__", "describes Nsight Compute's own work: `cudahook plan` shows the passes here"},
    {"regex:", PATTERN},
    {"sass__", BY_INSTRUCTION},
    {"smsp__pcsamp_",
     "comes from Nsight Compute's sampling of instructions: `--group stalls` gives "
     "the same reasons for each launch, and `--lines` for each source line"},
};

const char *ch_hint_for(const char *name)
{
    for (size_t i = 0; i < CH_COUNT_OF(hints); i++)
        if (!strncasecmp(name, hints[i].start, strlen(hints[i].start)))
            return hints[i].text;
    return strchr(name, '*') ? PATTERN : NULL;
}
