#include "engine/event_times.h"

#include "base/map.h"
#include "vendor/device.h"
#include "vendor/driver.h"

#include <cupti.h>
#include <stdlib.h>

static uint64_t charged_ns[CH_MAX_DEVICES];
static struct ch_map stamps; /* for each event, what had been charged when it was last recorded */
static bool is_used;

void ch_event_times_charge(int device, uint64_t ns)
{
    charged_ns[device] += ns;
}

static bool keeps_time(CUevent event, bool is_beside_capture)
{
    float unused;
    /* In the other modes, the question could spoil a capture of another stream. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (is_beside_capture)
        (void)CH_DRIVER_RAW(cuThreadExchangeStreamCaptureMode, &mode);
    CUresult result = CH_DRIVER_RAW(cuEventElapsedTime, &unused, event, event);
    if (is_beside_capture)
        (void)CH_DRIVER_RAW(cuThreadExchangeStreamCaptureMode, &mode);
    return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY;
}

void ch_event_times_record(CUevent event, int device, bool is_beside_capture)
{
    is_used = is_used || keeps_time(event, is_beside_capture);
    if (!is_used)
        return;
    uint64_t *stamp = ch_map_get(&stamps, (uintptr_t)event);
    if (!stamp && (stamp = malloc(sizeof *stamp)) &&
        ch_map_put(&stamps, (uintptr_t)event, stamp) != CH_OK) {
        free(stamp);
        return;
    }
    if (stamp)
        *stamp = charged_ns[device];
}

void ch_event_times_correct(const struct ch_call *call)
{
    /* The events' resolution. A program may divide by the result. */
    const double least_ms = 0.0005;
    if (call->type->api != CH_API_cuEventElapsedTime &&
        call->type->api != CH_API_cuEventElapsedTime_v2)
        return;
    const cuEventElapsedTime_params *p = call->params;
    const uint64_t *start = ch_map_get(&stamps, (uintptr_t)p->hStart);
    const uint64_t *end = ch_map_get(&stamps, (uintptr_t)p->hEnd);
    if (!start || !end || *end <= *start)
        return;
    double own_ms = *p->pMilliseconds - (double)(*end - *start) / 1e6;
    *p->pMilliseconds = (float)(own_ms > least_ms ? own_ms : least_ms);
}

bool ch_event_times_are_used(void)
{
    return is_used;
}

void ch_event_times_forget(void)
{
    ch_map_free(&stamps, free);
    is_used = false;
}
