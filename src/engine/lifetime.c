#include "engine/lifetime.h"

#include "base/settings.h"
#include "engine/captures.h"
#include "engine/live.h"
#include "engine/window.h"
#include "replay/cubins.h"
#include "replay/drain.h"
#include "replay/graph.h"
#include "replay/named.h"
#include "replay/neighbours.h"

#include <pthread.h>

static pthread_mutex_t births_lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct ch_map births;
static _Thread_local CUcontext destroyed_by_this_call;

static ch_site_list dead_sites;
static uint64_t devices_with_old_context;
static bool old_contexts_are_empty;

static uint64_t find_active_devices(void)
{
    int count = 0;
    CUresult result = CH_DRIVER_RAW(cuDeviceGetCount, &count);
    if (result == CUDA_ERROR_NOT_INITIALIZED)
        return 0;
    ch_engine.uses_driver = true;
    uint64_t active = result == CUDA_SUCCESS ? 0 : UINT64_MAX;
    for (int device = 0; device < CH_MIN(count, CH_MAX_DEVICES); device++) {
        unsigned flags = 0;
        int is_active = 1;
        (void)CH_DRIVER_RAW(cuDevicePrimaryCtxGetState, device, &flags, &is_active);
        active |= (uint64_t)(is_active != 0) << device;
    }
    return active;
}

void ch_lifetime_attach(void)
{
    /* Pinning comes before any context, and within cuInit, where the driver must not be called. */
    devices_with_old_context = ch_engine.is_pinned ? 0 : find_active_devices();
    /* Choosing a device makes a context, and many programs do that first. The setting is the user's
     * word that nothing is allocated yet, which we check as far as we can. */
    old_contexts_are_empty = devices_with_old_context && ch_setting_is(CH_SETTING_ATTACH, "init") &&
                             !ch_neighbours_have_allocations();
}

static void note_birth(CUcontext context, bool is_alive)
{
    pthread_mutex_lock(&births_lock);
    if (is_alive)
        (void)ch_map_put(&births, (uintptr_t)context, context); /* else it counts as old */
    else
        ch_map_take(&births, (uintptr_t)context);
    pthread_mutex_unlock(&births_lock);
}

static bool saw_birth(CUcontext context)
{
    pthread_mutex_lock(&births_lock);
    bool saw = ch_map_get(&births, (uintptr_t)context);
    pthread_mutex_unlock(&births_lock);
    return saw;
}

void ch_lifetime_on_resource(CUpti_CallbackIdResource id, const CUpti_ResourceData *data)
{
    const CUpti_ModuleResourceData *module = data->resourceDescriptor;
    if (ch_engine.is_forked)
        return;
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
        ch_engine.uses_driver = true;
        note_birth(data->context, true);
    } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
        destroyed_by_this_call = data->context;
        note_birth(data->context, false);
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
        ch_cubins_add(data->context, module->moduleId, module->pCubin, module->cubinSize);
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
        ch_cubins_remove(data->context, module->moduleId);
    }
}

ch_status ch_lifetime_add_site(CUcontext handle, struct ch_site **site)
{
    struct ch_context context;
    CH_TRY(ch_context_init(&context, handle));
    if (context.device >= CH_MAX_DEVICES)
        return ch_fail(CH_ENOSUPPORT, "only the first %d devices are counted", CH_MAX_DEVICES);
    CH_TRY(ch_vector_reserve(&ch_sites, 1));
    CH_TRY(ch_vector_reserve(&dead_sites, ch_sites.count + 1));
    *site = dead_sites.count ? dead_sites.items[--dead_sites.count] : malloc(sizeof **site);
    if (!*site)
        return ch_fail_memory();
    /* An older context may hold pinned or managed memory, which kernels of any context can use. */
    context.has_past = !saw_birth(handle) || devices_with_old_context;
    context.is_followed = !context.has_past || old_contexts_are_empty;
    for (size_t i = 0; i < ch_sites.count; i++)
        context.is_followed &= ch_sites.items[i]->context.is_followed;
    for (size_t i = 0; i < ch_sites.count; i++)
        ch_sites.items[i]->context.is_followed = context.is_followed;
    int devices = 0;
    if (context.has_past && (CH_DRIVER_RAW(cuDeviceGetCount, &devices) || devices > 1))
        ch_registry.reaches_peers = true;
    **site = (struct ch_site){.context = context};
    ch_sites.items[ch_sites.count++] = *site;
    ch_engine_watch_exit(CH_EXIT_AFTER_CONTEXT);
    return CH_OK;
}

static void forget_site(size_t index)
{
    struct ch_site *site = ch_sites.items[index];
    ch_window_forget(site);
    ch_live_forget(site);
    ch_session_forget(&site->session);
    ch_context_forget(&site->context);
    site->context.handle = NULL;
    ch_vector_remove(&ch_sites, index);
    dead_sites.items[dead_sites.count++] = site;
}

void ch_lifetime_bury(void)
{
    CUcontext context = destroyed_by_this_call;
    destroyed_by_this_call = NULL;
    if (!context)
        return;
    for (size_t i = ch_sites.count; i-- > 0;)
        if (ch_sites.items[i]->context.handle == context)
            forget_site(i);
    ch_registry_forget(context);
    ch_graph_forget(context);
    ch_named_forget(context);
    ch_cubins_forget(context);
    ch_captures_forget(context);
    if (devices_with_old_context)
        devices_with_old_context &= find_active_devices();
}

void ch_lifetime_detach(void)
{
    while (ch_sites.count)
        forget_site(0);
    for (size_t i = 0; i < dead_sites.count; i++)
        free(dead_sites.items[i]);
    ch_vector_free(&dead_sites);
    ch_vector_free(&ch_sites);
    ch_memory_forget();
    ch_graph_forget(NULL);
    ch_named_forget(NULL);
    ch_cubins_forget(NULL);
    ch_captures_forget(NULL);
    pthread_mutex_lock(&births_lock);
    ch_map_free(&births, NULL);
    pthread_mutex_unlock(&births_lock);
}

static bool holds_memory(const struct ch_site *site)
{
    return site->context.storage.blocks.count || site->session.object || site->window.backup.engine;
}

/* Freeing waits for the device, and is not allowed during a capture. On success the context is
 * current. */
static bool enter_if_idle(struct ch_site *site)
{
    return !ch_captures_active() && !site->window.is_open && ch_drain_is_idle(&site->context) &&
           ch_context_push(&site->context) == CH_OK;
}

void ch_lifetime_release(void)
{
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_site *site = ch_sites.items[i];
        bool holds_events = site->context.drained || site->context.blockers.count ||
                            site->context.waiters.count || site->context.spare_events.count;
        if (!(holds_memory(site) || site->context.stream || holds_events) || !enter_if_idle(site))
            continue;
        ch_backup_discard(&site->window.backup);
        ch_session_release(&site->session);
        ch_context_release(&site->context);
        ch_context_pop();
    }
}

static size_t free_device_memory(const struct ch_site *site)
{
    size_t available = 0, total = 0;
    if (ch_context_push(&site->context) == CH_OK) {
        (void)CH_DRIVER_RAW(cuMemGetInfo, &available, &total);
        ch_context_pop();
    }
    return available;
}

static void give_back(struct ch_site *site, bool session_too)
{
    /* The program's allocation matters more than our not waiting for its ordinary kernels. */
    if (ch_captures_active() || (ch_engine.is_counting && ch_sites_drain(site) != CH_OK))
        return;
    if (session_too)
        ch_live_close(site);
    if (!enter_if_idle(site))
        return;
    ch_backup_discard(&site->window.backup);
    ch_storage_release(&site->context.storage);
    if (session_too)
        ch_session_release(&site->session);
    ch_context_pop();
}

void ch_lifetime_make_room(struct ch_memory_need need)
{
    for (size_t i = 0; !ch_captures_active() && i < ch_sites.count; i++) {
        struct ch_site *site = ch_sites.items[i];
        const struct ch_storage *storage = &site->context.storage;
        if ((need.host && storage->host_bytes) ||
            (need.device == SIZE_MAX && storage->device_bytes))
            give_back(site, false);
        if (!need.device || need.device == SIZE_MAX || !holds_memory(site))
            continue;
        size_t available = free_device_memory(site);
        if (need.device > available || available - need.device < CH_STORAGE_RESERVE)
            give_back(site,
                      need.device > available || available - need.device < CH_STORAGE_RESERVE / 16);
    }
}

void ch_lifetime_shed(void)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_sites.items[i]->context.storage.device_bytes > CH_STORAGE_RESERVE / 4)
            give_back(ch_sites.items[i], false);
}
