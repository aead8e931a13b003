#include "front/run/workers.h"

#include "base/proc.h"
#include "engine/engine.h"
#include "front/observer.h"
#include "record/writer.h"
#include "services/timeline/buffers.h"

#include <string.h>

bool ch_worker_is_this_process(void)
{
    return ch_proc_is_fork("/proc/self");
}

bool ch_worker_saves_after(const struct ch_call_type *type)
{
    if (type->role == CH_ROLE_SYNC)
        return strstr(type->name, "Synchronize");
    return type->api == CH_API_cuMemcpy ||
           !strncmp(type->name, "cuMemcpyDtoH_", strlen("cuMemcpyDtoH_"));
}

void ch_worker_save(void)
{
    ch_engine_flush();
#if CH_WITH_TRACE
    if (ch_engine_enter() != CH_OK)
        return;
    ch_buffers_collect();
    ch_engine_leave();
#endif
    ch_store_flush();
}
