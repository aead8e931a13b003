#include "launcher/workers.h"

#include "engine/entry.h"
#include "engine/observer.h"
#include "store/writer.h"
#include "trace/buffers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool ch_worker_is_this_process(void)
{
    enum { FIELDS_FROM_NAME_TO_FLAGS = 7, FORKED_WITHOUT_EXEC = 0x40 };
    char text[512] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file)
        return false;
    const char *field = fread(text, 1, sizeof text - 1, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_FLAGS; i++)
        field = strchr(field + 1, ' ');
    return field && strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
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
