#include "methods/rotate/stopwatch.h"

#include "engine/quiet.h"

static void destroy_events(struct ch_stopwatch *watch)
{
    if (watch->start)
        (void)CH_DRIVER_RAW(cuEventDestroy, watch->start);
    if (watch->end)
        (void)CH_DRIVER_RAW(cuEventDestroy, watch->end);
    *watch = (struct ch_stopwatch){0};
}

static ch_status record(const struct ch_request *request, CUevent *event)
{
    CH_TRY(ch_context_push(&request->site->context));
    ch_status status = CH_DRIVER(cuEventCreate, event, CU_EVENT_DEFAULT);
    if (status == CH_OK)
        status = CH_DRIVER(cuEventRecord, *event, request->stream);
    ch_context_pop();
    return status;
}

ch_status ch_stopwatch_start(struct ch_stopwatch *watch, const struct ch_request *request)
{
    CH_TRY(ch_sites_drain(request->site)); /* so that the stop waits for this kernel alone */
    ch_status status = record(request, &watch->start);
    if (status != CH_OK)
        destroy_events(watch);
    return status;
}

uint64_t ch_stopwatch_stop(struct ch_stopwatch *watch, const struct ch_request *request)
{
    float ms = 0;
    bool is_timed = record(request, &watch->end) == CH_OK &&
                    ch_site_drain(request->site) == CH_OK &&
                    CH_DRIVER(cuEventElapsedTime, &ms, watch->start, watch->end) == CH_OK;
    destroy_events(watch);
    return is_timed ? (uint64_t)(ms * 1e6) + 1 : 0;
}
