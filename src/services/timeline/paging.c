#include "services/timeline/paging.h"

#include "base/vector.h"
#include "record/scope.h"
#include "record/writer.h"
#include "services/timeline/cupti_clock.h"

#include <pthread.h>

/* The version of CUPTI 12.6. Later ones begin with the same fields. */
typedef CUpti_ActivityUnifiedMemoryCounter2 paging_activity;

#define COUNTER(name) CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##name
static const CUpti_ActivityUnifiedMemoryCounterKind counters[] = {
    [CH_PAGING_GPU_FAULTS] = COUNTER(GPU_PAGE_FAULT),
    [CH_PAGING_CPU_FAULT] = COUNTER(CPU_PAGE_FAULT_COUNT),
    [CH_PAGING_TO_DEVICE] = COUNTER(BYTES_TRANSFER_HTOD),
    [CH_PAGING_TO_HOST] = COUNTER(BYTES_TRANSFER_DTOH),
    [CH_PAGING_TO_PEER] = COUNTER(BYTES_TRANSFER_DTOD),
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* before the locks of decoding */
static bool is_expected, is_refused, is_on;

static ch_status start(void)
{
    CUpti_ActivityUnifiedMemoryCounterConfig configs[CH_COUNT_OF(counters)];
    for (size_t i = 0; i < CH_COUNT_OF(counters); i++)
        configs[i] = (CUpti_ActivityUnifiedMemoryCounterConfig){
            .scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
            .kind = counters[i],
            .enable = 1};
    CH_TRY(CH_ACTIVITY(cuptiActivityConfigureUnifiedMemoryCounter, configs, CH_COUNT_OF(configs)));
    return CH_ACTIVITY(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
}

static void turn(bool on)
{
    if (on == is_on || is_refused)
        return;
    ch_status status =
        on ? start()
           : CH_ACTIVITY(cuptiActivityDisable, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
    is_on = on;
    is_refused = status != CH_OK;
    if (is_refused)
        ch_store_error("page faults not traced", "", 0, ch_error_text());
}

void ch_paging_expect(void)
{
    pthread_mutex_lock(&lock);
    is_expected = true;
    turn(ch_scope_is_collecting());
    pthread_mutex_unlock(&lock);
}

void ch_paging_collect(bool on)
{
    pthread_mutex_lock(&lock);
    turn(on && is_expected);
    pthread_mutex_unlock(&lock);
}

static int32_t device_of(const paging_activity *activity, enum ch_paging_kind kind)
{
    if (kind == CH_PAGING_CPU_FAULT)
        return CH_NO_DEVICE;
    bool is_arrival = kind == CH_PAGING_TO_DEVICE || kind == CH_PAGING_TO_PEER;
    return (int32_t)(is_arrival ? activity->dstId : activity->srcId);
}

void ch_paging_decode(const CUpti_Activity *record)
{
    const paging_activity *activity = (const paging_activity *)record;
    uint32_t kind = 0;
    while (kind < CH_COUNT_OF(counters) && counters[kind] != activity->counterKind)
        kind++;
    if (kind == CH_COUNT_OF(counters))
        return;
    /* A fault of the CPU has no end, and its value is a program counter. */
    bool is_instant = kind == CH_PAGING_CPU_FAULT;
    struct ch_gpu_span span = {.start_ns = activity->start,
                               .end_ns = is_instant ? activity->start : activity->end};
    ch_cupti_clock_convert(&span);
    struct ch_record_paging paging = {.start_ns = span.start_ns,
                                      .end_ns = span.end_ns,
                                      .address = activity->address,
                                      .amount = is_instant ? 1 : activity->value,
                                      .device = device_of(activity, kind),
                                      .kind = kind};
    ch_store_write(&paging);
}
