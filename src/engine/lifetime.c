#include "engine/lifetime.h"

#include "base/prefix.h"
#include "base/process.h"
#include "base/signals.h"
#include "code/cubins.h"
#include "code/named.h"
#include "engine/captures.h"
#include "engine/old_captures.h"
#include "engine/old_memory.h"
#include "memory/calls.h"
#include "memory/neighbours.h"
#include "memory/registry.h"
#include "vendor/device.h"
#include "work/graph.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t births_lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct ch_map births;
static struct ch_map used;          /* that may have work, and no site */
static atomic_uint times_forgotten; /* from that: a handle may come again */
static _Thread_local CUcontext destroyed_by_this_call;

static ch_site_list dead_sites;
static unsigned ends_expected;
static atomic_bool is_late;
static bool old_contexts_have_sites;

static bool driver_has_started(void)
{
    int count = 0;
    /* Pinning comes before any context, and within cuInit, where the driver must not be called. */
    if (ch_engine.is_pinned ||
        CH_DRIVER_RAW(cuDeviceGetCount, &count) == CUDA_ERROR_NOT_INITIALIZED)
        return false;
    ch_process_note_start(CH_FACILITY_DRIVER);
    return true;
}

static bool has_any_context(void)
{
    int count = 0;
    if (CH_DRIVER_RAW(cuDeviceGetCount, &count) != CUDA_SUCCESS)
        return true;
    for (int device = 0; device < CH_MIN(count, CH_MAX_DEVICES); device++) {
        unsigned flags = 0;
        int is_active = 1;
        (void)CH_DRIVER_RAW(cuDevicePrimaryCtxGetState, device, &flags, &is_active);
        if (is_active)
            return true;
    }
    return ch_neighbours_count_contexts() > 0;
}

void ch_lifetime_attach(void)
{
    bool has_started = driver_has_started();
    is_late = has_started && has_any_context();
    old_contexts_have_sites = !is_late;
    bool may_have_capture = ch_old_captures_attach(is_late);
    ch_old_memory_attach(has_started, is_late);
    /* Counting in a green context must not pass over its primary one. */
    if (may_have_capture)
        (void)ch_lifetime_add_old_sites();
}

bool ch_lifetime_is_late(void)
{
    return is_late;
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

/* Other calls can succeed while a context that has ended is still current. */
static bool shows_use(const struct ch_call_type *type)
{
    static const char *const prefixes[] = {"cuMemcpy", "cuMemset", "cuMemAlloc", "cuStreamWrite"};
    return type->role == CH_ROLE_LAUNCH ||
           ch_starts_with_any(type->name, prefixes, CH_COUNT_OF(prefixes));
}

void ch_lifetime_note_use(const struct ch_call *call)
{
    static _Thread_local CUcontext noted;
    static _Thread_local unsigned noted_at;
    if (!call->context || (call->context == noted && noted_at == times_forgotten) ||
        !shows_use(call->type))
        return;
    ch_signals_hold(); /* a handler that exits would need the lock */
    pthread_mutex_lock(&births_lock);
    bool is_noted = ch_map_put(&used, (uintptr_t)call->context, call->context) == CH_OK;
    noted = is_noted ? call->context : NULL;
    noted_at = times_forgotten;
    pthread_mutex_unlock(&births_lock);
}

static void forget_use(CUcontext context)
{
    pthread_mutex_lock(&births_lock);
    ch_map_take(&used, (uintptr_t)context);
    pthread_mutex_unlock(&births_lock);
}

static CUcontext find_used(void)
{
    CUcontext found = NULL;
    pthread_mutex_lock(&births_lock);
    for (size_t i = 0; used.count && !found; i++)
        found = used.slots[i].value;
    pthread_mutex_unlock(&births_lock);
    return found;
}

void ch_lifetime_on_resource(CUpti_CallbackIdResource id, const CUpti_ResourceData *data)
{
    const CUpti_ModuleResourceData *module = data->resourceDescriptor;
    if (ch_process_forked_after(CH_FACILITY_DRIVER))
        return;
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
        ch_process_note_start(CH_FACILITY_DRIVER);
        ch_old_memory_note_birth(data->context);
        note_birth(data->context, true);
    } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
        destroyed_by_this_call = data->context;
        note_birth(data->context, false);
        forget_use(data->context);
        times_forgotten++;
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
        ch_cubins_add(data->context, module->moduleId, module->pCubin, module->cubinSize);
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
        ch_cubins_remove(data->context, module->moduleId);
    }
}

static void free_site(struct ch_site *site)
{
    for (size_t i = 0; site && i < CH_MAX_METHODS; i++)
        free(site->states[i]);
    free(site);
}

/* A dead one has had its states zeroed. */
static struct ch_site *take_site(void)
{
    if (dead_sites.count)
        return dead_sites.items[--dead_sites.count];
    struct ch_site *site = calloc(1, sizeof *site);
    for (size_t i = 0; site && ch_engine.parts->methods[i]; i++) {
        site->states[i] = calloc(1, ch_engine.parts->methods[i]->state_size);
        if (!site->states[i]) {
            free_site(site);
            return NULL;
        }
    }
    return site;
}

static ch_status add_site(CUcontext handle, struct ch_site **site)
{
    struct ch_context context;
    CH_TRY(ch_context_init(&context, handle));
    if (context.device >= CH_MAX_DEVICES)
        return ch_fail(CH_ENOSUPPORT, "only the first %d devices are counted", CH_MAX_DEVICES);
    CH_TRY(ch_vector_reserve(&ch_sites, 1));
    CH_TRY(ch_vector_reserve(&dead_sites, ch_sites.count + 1));
    *site = take_site();
    if (!*site)
        return ch_fail_memory();
    context.has_past = !saw_birth(handle) || ch_old_memory_may_exist();
    context.is_followed = !context.has_past || ch_old_memory_is_denied();
    for (size_t i = 0; i < ch_sites.count; i++)
        context.is_followed &= ch_sites.items[i]->context.is_followed;
    for (size_t i = 0; i < ch_sites.count; i++)
        ch_sites.items[i]->context.is_followed = context.is_followed;
    int devices = 0;
    if (context.has_past && (CH_DRIVER_RAW(cuDeviceGetCount, &devices) || devices > 1))
        ch_registry.reaches_peers = true;
    (*site)->context = context;
    (*site)->may_have_old_capture = !saw_birth(handle);
    (*site)->has_had_counters = false;
    (*site)->retry_at = 0;
    ch_sites.items[ch_sites.count++] = *site;
    ch_process_watch_exit(CH_WATCH_AFTER_CONTEXT);
    return CH_OK;
}

ch_status ch_site_find(CUcontext handle, struct ch_site **site)
{
    for (size_t i = 0; i < ch_sites.count; i++) {
        *site = ch_sites.items[i];
        if ((*site)->context.handle == handle)
            return CH_OK;
    }
    *site = NULL;
    return handle ? add_site(handle, site) : ch_fail(CH_EINVAL, "there is no context");
}

ch_status ch_lifetime_add_used_sites(void)
{
    struct ch_site *site = NULL;
    for (CUcontext context; (context = find_used());) {
        ch_status status = ch_site_find(context, &site);
        /* An old one may have ended unseen, and must not stop all counting for good. */
        if (status == CH_OK || !saw_birth(context))
            forget_use(context);
        CH_TRY(status);
    }
    return CH_OK;
}

static ch_status add_primary_site(int device)
{
    CUcontext context = NULL;
    struct ch_site *site = NULL;
    CH_TRY(CH_DRIVER(cuDevicePrimaryCtxRetain, &context, device));
    ch_status status = ch_site_find(context, &site);
    (void)CH_DRIVER_RAW(cuDevicePrimaryCtxRelease, device); /* the program's own hold remains */
    return status;
}

static bool is_ordinary(const struct ch_context *context)
{
    CUgreenCtx green = NULL;
    if (ch_context_push(context) != CH_OK)
        return false;
    CUresult result = CH_DRIVER_RAW(cuStreamGetGreenCtx, CU_STREAM_LEGACY, &green);
    ch_context_pop();
    return result == CUDA_SUCCESS && !green;
}

/* Waiting for a primary context covers its green ones. */
static bool all_contexts_have_sites(void)
{
    size_t known = 0;
    for (size_t i = 0; i < ch_sites.count; i++)
        known += is_ordinary(&ch_sites.items[i]->context);
    return known >= ch_neighbours_count_contexts();
}

bool ch_lifetime_has_unknown_context(void)
{
    return !old_contexts_have_sites;
}

ch_status ch_lifetime_add_old_sites(void)
{
    int count = 0;
    if (old_contexts_have_sites)
        return CH_OK;
    CH_TRY(CH_DRIVER(cuDeviceGetCount, &count));
    for (int device = 0; device < CH_MIN(count, CH_MAX_DEVICES); device++) {
        unsigned flags = 0;
        int is_active = 0;
        CH_TRY(CH_DRIVER(cuDevicePrimaryCtxGetState, device, &flags, &is_active));
        if (is_active)
            CH_TRY(add_primary_site(device));
    }
    /* Looking uses the legacy stream, which a capture may forbid. */
    old_contexts_have_sites = !ch_captures_active() && all_contexts_have_sites();
    return CH_OK;
}

static void forget_site(size_t index)
{
    struct ch_site *site = ch_sites.items[index];
    CH_FOR_EACH_METHOD (method) {
        method->forget(site);
        memset(ch_site_state(site, method), 0, method->state_size);
    }
    CH_FOR_EACH_SERVICE (service)
        if (service->forget)
            service->forget(site);
    ch_kernel_forget_all(&site->context);
    ch_session_forget(&site->session);
    ch_context_forget(&site->context);
    site->context.handle = NULL;
    ch_vector_remove(&ch_sites, index);
    dead_sites.items[dead_sites.count++] = site;
}

void ch_lifetime_expect_end(void)
{
    ends_expected++;
}

bool ch_lifetime_expects_end(void)
{
    return ends_expected;
}

void ch_lifetime_drop_destroyed(void)
{
    CUcontext context = destroyed_by_this_call;
    destroyed_by_this_call = NULL;
    ends_expected -= ends_expected > 0; /* a shutdown may have come between */
    if (!context)
        return;
    for (size_t i = ch_sites.count; i-- > 0;)
        if (ch_sites.items[i]->context.handle == context)
            forget_site(i);
    ch_memory_end_context(context, ch_services_note_memory);
    ch_graph_forget(context);
    ch_cubins_forget(context);
    ch_captures_forget(context);
}

void ch_lifetime_detach(void)
{
    ends_expected = 0;
    ch_old_captures_detach();
    while (ch_sites.count)
        forget_site(0);
    for (size_t i = 0; i < dead_sites.count; i++)
        free_site(dead_sites.items[i]);
    ch_vector_free(&dead_sites);
    ch_vector_free(&ch_sites);
    ch_memory_forget();
    ch_graph_forget(NULL);
    ch_named_forget(NULL);
    ch_cubins_forget(NULL);
    ch_captures_forget(NULL);
    pthread_mutex_lock(&births_lock);
    ch_map_free(&births, NULL);
    ch_map_free(&used, NULL);
    times_forgotten++;
    pthread_mutex_unlock(&births_lock);
}
