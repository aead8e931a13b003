#include "read/words.h"

#include "base/vector.h"
#include "format/records.h"

static const char *pick(const char *const *words, size_t count, unsigned index)
{
    return index < count && words[index] ? words[index] : "unknown";
}

const char *ch_direction_word(unsigned direction)
{
    static const char *const words[] = {NULL, "htod", "dtoh", "dtod", "htoh", "peer"};
    return pick(words, CH_COUNT_OF(words), direction);
}

const char *ch_storage_word(unsigned kind)
{
    static const char *const words[] = {NULL,    "pageable", "pinned",        "device",
                                        "array", "managed",  "device_static", "managed_static"};
    return pick(words, CH_COUNT_OF(words), kind);
}

const char *ch_cache_config_word(unsigned config)
{
    static const char *const words[] = {"prefer_none", "prefer_shared", "prefer_l1",
                                        "prefer_equal"};
    return pick(words, CH_COUNT_OF(words), config);
}

const char *ch_limiter_word(unsigned limiter)
{
    static const char *const words[] = {"block_size", "registers", "shared_memory", "blocks"};
    return pick(words, CH_COUNT_OF(words), limiter);
}

const char *ch_range_kind_word(unsigned kind)
{
    static const char *const words[] = {"push_pop", "start_end", "mark"};
    return pick(words, CH_COUNT_OF(words), kind);
}

const char *ch_call_kind_word(unsigned kind)
{
    static const char *const words[] = {"other", "launch", "copy", "fill", "memory", "sync"};
    return pick(words, CH_COUNT_OF(words), kind);
}

const char *ch_control_word(unsigned kind)
{
    static const char *const words[] = {
        NULL,         "PAPI_start",        "PAPI_read",       "PAPI_stop",
        "PAPI_reset", "cudaProfilerStart", "cudaProfilerStop"};
    return pick(words, CH_COUNT_OF(words), kind);
}

const char *ch_paging_word(unsigned kind)
{
    static const char *const words[] = {"gpu_faults", "cpu_fault", "migration_htod",
                                        "migration_dtoh", "migration_peer"};
    return pick(words, CH_COUNT_OF(words), kind);
}

const char *ch_gauge_word(unsigned gauge)
{
    static const char *const words[] = {"DRAM",     "SM",        "tensor",    "PCIe in",
                                        "PCIe out", "NVLink in", "NVLink out"};
    return pick(words, CH_COUNT_OF(words), gauge);
}

const char *ch_gauge_unit(unsigned gauge)
{
    return gauge < CH_GAUGE_PCIE_IN ? "percent" : "byte/second";
}
