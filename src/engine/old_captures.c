#include "engine/old_captures.h"

#include "vendor/cupti.h"

static _Atomic uint32_t unexplained;
static _Thread_local CUstreamCaptureMode programs_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
static _Thread_local unsigned spare_depth; /* a signal handler may read inside a callback */

static uint32_t count_numbers_taken(void)
{
    static uint32_t own_numbers;
    CUgraph graph = NULL;
    uint32_t number = 0;
    if (CH_DRIVER_RAW(cuGraphCreate, &graph, 0) != CUDA_SUCCESS)
        return UINT32_MAX;
    own_numbers++;
    bool is_known = CH_CUPTI_RAW(cuptiGetGraphId, graph, &number) == CUPTI_SUCCESS;
    (void)CH_DRIVER_RAW(cuGraphDestroy, graph);
    return is_known ? number - own_numbers : UINT32_MAX;
}

/* In the other modes, a capture anywhere in the process can forbid a query or an allocation. */
static void relax(void)
{
    if (unexplained && programs_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        (void)CH_DRIVER_RAW(cuThreadExchangeStreamCaptureMode, &programs_mode);
}

bool ch_old_captures_attach(bool has_contexts)
{
    unexplained = has_contexts ? count_numbers_taken() : 0;
    relax();
    return unexplained;
}

void ch_old_captures_detach(void)
{
    unexplained = 0;
}

bool ch_old_captures_may_be_in(const struct ch_site *site)
{
    return unexplained && site->may_have_old_capture;
}

bool ch_old_captures_may_exist(void)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_old_captures_may_be_in(ch_sites.items[i]))
            return true;
    return false;
}

void ch_old_captures_note_end(void)
{
    unexplained -= unexplained > 0;
}

void ch_old_captures_spare(void)
{
    spare_depth++;
    relax();
}

void ch_old_captures_stop_sparing(void)
{
    if (!--spare_depth && programs_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        (void)CH_DRIVER_RAW(cuThreadExchangeStreamCaptureMode, &programs_mode);
}
