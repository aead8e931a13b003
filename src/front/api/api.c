/* Attaching and detaching, and the names of events. */
#include "front/api/api.h"

#include "base/log.h"
#include "base/proc.h"
#include "base/settings.h"
#include "events/groups.h"
#include "front/books.h"
#include "front/parts.h"
#include "front/run/injection.h"
#include "record/writer.h"
#include "services/nvtx/nvtx.h"
#include "vendor/device.h"
#include "vendor/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SAME(theirs, ours) ((int)CUDAHOOK_ERROR_##theirs == (int)CH_##ours)
_Static_assert(SAME(MEMORY, ENOMEM) && SAME(ARGUMENT, EINVAL) && SAME(EVENT, ENOEVENT) &&
                   SAME(UNSUPPORTED, ENOSUPPORT) && SAME(PERMISSION, EPERM) && SAME(BUSY, EBUSY) &&
                   SAME(VENDOR, EVENDOR) && SAME(SYSTEM, ESYSTEM) && SAME(TIMEOUT, ETIMEOUT) &&
                   SAME(STATE, ESTATE),
               "a status is passed on as it is");

#define SEPARATORS ", \t\n"

const char *cudahook_error(void)
{
    return ch_error_text();
}

static void invite_nvtx(void)
{
#if CH_WITH_TRACE
    ch_nvtx_stand_by();
#endif
}

ch_status ch_api_attach(void)
{
    CH_TRY(ch_engine_enter());
    ch_status status = ch_settings_load();
    if (status == CH_OK)
        status = ch_engine_attach(&ch_parts);
    if (status == CH_OK)
        invite_nvtx();
    ch_engine_leave();
    return status;
}

cudahook_status cudahook_attach(void)
{
    return (cudahook_status)ch_api_attach();
}

static bool has_driver_started(void)
{
    int count = 0;
    return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) && ch_driver_load() == CH_OK &&
           CH_DRIVER_RAW(cuDeviceGetCount, &count) != CUDA_ERROR_NOT_INITIALIZED;
}

cudahook_status cudahook_attach_at_start(void)
{
    if (!ch_injection_is_free())
        return CUDAHOOK_SUCCESS;
    char *library = has_driver_started() ? NULL : ch_proc_own_library();
    ch_status status = library ? ch_injection_await(library) : ch_api_attach();
    free(library);
    invite_nvtx();
    return (cudahook_status)status;
}

static ch_status detach(void)
{
    if (ch_running_sets.count)
        return ch_fail(CH_ESTATE, "cudahook needs CUPTI while it is counting: end the count first");
    if (ch_store_is_open())
        return ch_fail(CH_ESTATE, "cudahook needs CUPTI while it is recording: end the profile "
                                  "first, and start the program without `cudahook run`");
    ch_injection_stop_waiting();
    ch_engine_detach();
    ch_device_forget_profiler();
    return CH_OK;
}

cudahook_status cudahook_detach(void)
{
    ch_status status = ch_engine_enter();
    if (status == CH_OK) {
        status = detach();
        ch_engine_leave();
    }
    return (cudahook_status)status;
}

static ch_status add(struct ch_api_events *events, const struct ch_event *event)
{
    for (size_t i = 0; i < events->count; i++)
        if (!strcasecmp(events->items[i]->name, event->name))
            return CH_OK;
    if (events->count == CH_MAX_SET_EVENTS)
        return ch_fail(CH_EINVAL, "at most %d events can be counted at once", CH_MAX_SET_EVENTS);
    CH_TRY(ch_event_check_machine(event));
    events->items[events->count++] = event;
    return CH_OK;
}

typedef ch_status finder(const char *name, const struct ch_event **event);

static ch_status add_group(struct ch_api_events *events, const struct ch_group *group, finder *find)
{
    for (const char *const *name = group->events; *name; name++) {
        const struct ch_event *event = NULL;
        ch_status status = find(*name, &event);
        if (status == CH_ENOEVENT)
            ch_log_once(*name, "the group %s leaves out %s: %s", group->name, *name,
                        ch_error_text());
        else
            CH_TRY(status == CH_OK ? add(events, event) : status);
    }
    return CH_OK;
}

static ch_status add_name(struct ch_api_events *events, const char *name, finder *find)
{
    for (size_t i = 0; i < ch_group_count; i++)
        if (!strcasecmp(name, ch_groups[i].name))
            return add_group(events, &ch_groups[i], find);
    const struct ch_event *event = NULL;
    CH_TRY(find(name, &event));
    return add(events, event);
}

ch_status ch_api_find_events(const char *list, finder *find, struct ch_api_events *events)
{
    events->count = 0;
    while (list && *(list += strspn(list, SEPARATORS))) {
        char name[CH_MAX_EVENT_NAME + 2]; /* one more than a name can have gets it refused */
        size_t length = strcspn(list, SEPARATORS);
        snprintf(name, sizeof name, "%.*s", (int)CH_MIN(length, sizeof name), list);
        CH_TRY(add_name(events, name, find));
        list += length;
    }
    return CH_OK;
}
