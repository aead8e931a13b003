#include "engine/state.h"
#include "base/settings.h"
#include "vendor/device.h"

struct ch_engine ch_engine;

uint64_t ch_thread_id(void)
{
    static _Atomic uint64_t last_id;
    static _Thread_local uint64_t id;
    if (!id)
        id = ++last_id;
    return id;
}

unsigned ch_engine_attachment(void)
{
    return ch_engine.attachments;
}

bool ch_engine_is_exiting(void)
{
    return ch_engine.is_exiting;
}

bool ch_method_is_forced(const struct ch_method *method)
{
    return ch_setting_is(CH_SETTING_METHOD, method->name);
}

enum ch_need ch_services_need(void)
{
    enum ch_need greatest = CH_NEEDS_NO_HARDWARE;
    CH_FOR_EACH_SERVICE (service) {
        enum ch_need need = service->need ? service->need() : CH_NEEDS_NO_HARDWARE;
        greatest = CH_MAX(greatest, need);
    }
    return greatest;
}

bool ch_services_time_kernels(void)
{
    CH_FOR_EACH_SERVICE (service)
        if (service->times_kernels && service->times_kernels())
            return true;
    return false;
}

void ch_services_collect(void)
{
    CH_FOR_EACH_SERVICE (service)
        if (service->collect)
            service->collect();
}

void ch_methods_note_times(const struct ch_kernel_times *times)
{
    CH_FOR_EACH_METHOD (method)
        if (method->timed && times->device >= 0 && times->device < CH_MAX_DEVICES)
            method->timed(times);
}

void ch_services_note(const struct ch_own_work *work)
{
    CH_FOR_EACH_SERVICE (service)
        if (service->own_work)
            service->own_work(work);
}

void ch_services_note_memory(const struct ch_allocation *allocation, bool is_freed,
                             uint32_t correlation)
{
    CH_FOR_EACH_SERVICE (service)
        if (service->memory_changed)
            service->memory_changed(allocation, is_freed, correlation);
}

void ch_services_note_graph(enum ch_graph_change change, CUgraphExec handle,
                            const struct ch_graph *graph)
{
    CH_FOR_EACH_SERVICE (service)
        if (service->graph_changed)
            service->graph_changed(change, handle, graph);
}
