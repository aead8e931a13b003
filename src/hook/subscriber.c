#include "hook/subscriber.h"

#include "base/log.h"
#include "base/signals.h"
#include "base/vector.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* Room for the ids of a CUPTI that is newer than our headers: its unknown calls close windows. */
enum { MAX_CALL_IDS = 2048 };

static const CUpti_CallbackIdResource resource_ids[] = {
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_LOADED,
    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* after the gate */
static CUpti_SubscriberHandle subscriber;
static bool is_enabled[MAX_CALL_IDS];
static struct ch_call_type call_types[MAX_CALL_IDS];
static _Atomic(const struct ch_listener *) listeners[CH_LISTENER_COUNT];
static _Thread_local unsigned mute_depth;

/* A callback stays on while a thread is inside its call. If CUPTI missed the exit, it would take
 * all that thread's later calls for nested ones, and give them one correlation id. */
static atomic_int threads_inside[MAX_CALL_IDS];
static atomic_bool is_due_off[MAX_CALL_IDS];
/* A thread can still slip in just before the switch. Its count goes when the callback comes on
 * again.
 */
static atomic_uint times_enabled[MAX_CALL_IDS];
static atomic_bool keeps_calls;
static _Thread_local CUpti_CallbackId entered_id;
static _Thread_local unsigned entered_time;

static void leave_call(void)
{
    CUpti_CallbackId id = entered_id;
    entered_id = 0;
    if (id && entered_time == times_enabled[id] && --threads_inside[id] <= 0 && is_due_off[id])
        (void)ch_hook_refresh(); /* a call that stays on only costs time */
}

static void enter_call(CUpti_CallbackId id)
{
    leave_call(); /* one whose exit was not reported */
    entered_id = id;
    entered_time = times_enabled[id];
    threads_inside[id]++;
}

static void report_call(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    const struct ch_call_type *type = &call_types[id];
    struct ch_call call = {
        .type = type,
        .is_exit = data->callbackSite == CUPTI_API_EXIT,
        .params = data->functionParams,
        .symbol = type->role == CH_ROLE_LAUNCH ? data->symbolName : NULL,
        .context = data->context,
        .correlation = data->correlationId,
    };
    if (call.is_exit)
        call.result = *(const CUresult *)data->functionReturnValue;
    else
        enter_call(id);
    call.succeeded = call.is_exit && call.result == CUDA_SUCCESS;
    for (int i = 0; i < CH_LISTENER_COUNT; i++) {
        const struct ch_listener *listener =
            listeners[call.is_exit ? CH_LISTENER_COUNT - 1 - i : i];
        if (listener && listener->on_call)
            listener->on_call(&call);
    }
    if (call.is_exit && id == entered_id)
        leave_call();
}

static void report_resource(CUpti_CallbackId id, const CUpti_ResourceData *data)
{
    for (int i = 0; i < CH_LISTENER_COUNT; i++) {
        const struct ch_listener *listener = listeners[i];
        if (listener && listener->on_resource)
            listener->on_resource((CUpti_CallbackIdResource)id, data);
    }
}

static char failure_text[320];
static atomic_bool has_failed;

/* CUPTI shuts itself down after this, and reports no more calls. */
static void report_failure(const CUpti_StateData *data)
{
    if (has_failed)
        return;
    snprintf(failure_text, sizeof failure_text,
             "CUPTI met a fatal error (%d: %.200s) and shut down, so nothing later is counted",
             (int)data->notification.result,
             data->notification.message ? data->notification.message : "no message");
    has_failed = true;
    ch_log("%s", failure_text);
    for (int i = 0; i < CH_LISTENER_COUNT; i++) {
        const struct ch_listener *listener = listeners[i];
        if (listener && listener->on_failure)
            listener->on_failure(failure_text, mute_depth > 1);
    }
}

ch_status ch_hook_check(void)
{
    return has_failed ? ch_fail(CH_EVENDOR, "%s", failure_text) : CH_OK;
}

static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data)
{
    (void)unused;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && (mute_depth || id >= MAX_CALL_IDS))
        return;
    int saved_errno = errno;
    mute_depth++;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        report_call(id, data);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        report_resource(id, data);
    else if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR)
        report_failure(data);
    mute_depth--;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && !entered_id)
        ch_signals_deliver();
    errno = saved_errno;
}

static void classify_calls(void)
{
    for (uint32_t id = 1; id < MAX_CALL_IDS; id++) {
        const char *name = NULL;
        if (call_types[id].name)
            continue;
        CUptiResult result =
            CH_CUPTI_RAW(cuptiGetCallbackName, CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
        if (result == CUPTI_SUCCESS && name && name[0] == 'c')
            call_types[id] = ch_call_classify(name);
    }
}

static ch_status take_slot(void)
{
    char holder[128] = "";
    struct ch_cupti_subscriber self = {sizeof self, "cudahook", holder, sizeof holder - 1};
    CUptiResult result = ch_cupti.cuptiSubscribe_v2
                             ? ch_cupti.cuptiSubscribe_v2(&subscriber, on_callback, NULL, &self)
                             : CH_CUPTI_RAW(cuptiSubscribe, &subscriber, on_callback, NULL);
    if (result != CUPTI_SUCCESS)
        subscriber = NULL;
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return ch_fail(CH_EBUSY,
                       "CUPTI takes one subscriber, and %s is it: run without that tool (Nsight, "
                       "compute-sanitizer, torch.profiler, or TAU's or Score-P's CUDA tracing)",
                       holder[0] && !strstr(holder, "<not provided>") ? holder : "another tool");
    return ch_cupti_status(result, "cuptiSubscribe");
}

static ch_status subscribe(void)
{
    CH_TRY(ch_cupti_load());
    classify_calls();
    pthread_mutex_lock(&ch_cupti_slot_lock);
    ch_status status = take_slot();
    pthread_mutex_unlock(&ch_cupti_slot_lock);
    CH_TRY(status);
    CH_TRY(CH_CUPTI(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_STATE,
                    CUPTI_CBID_STATE_FATAL_ERROR));
    for (size_t i = 0; i < CH_COUNT_OF(resource_ids); i++)
        CH_TRY(CH_CUPTI(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                        resource_ids[i]));
    return CH_OK;
}

static void unsubscribe_if_unused(void)
{
    for (int i = 0; i < CH_LISTENER_COUNT; i++)
        if (listeners[i])
            return;
    if (subscriber)
        (void)CH_CUPTI_RAW(cuptiUnsubscribe, subscriber);
    subscriber = NULL;
    for (size_t id = 0; id < MAX_CALL_IDS; id++)
        is_enabled[id] = false;
}

static bool is_wanted(const struct ch_call_type *type)
{
    for (int i = 0; i < CH_LISTENER_COUNT; i++) {
        const struct ch_listener *listener = listeners[i];
        if (listener && listener->wants && listener->wants(type))
            return true;
    }
    return false;
}

static ch_status enable_wanted_calls(void)
{
    for (uint32_t id = 1; subscriber && id < MAX_CALL_IDS; id++) {
        bool wanted =
            (keeps_calls && is_enabled[id]) || (call_types[id].name && is_wanted(&call_types[id]));
        is_due_off[id] = is_enabled[id] && !wanted;
        if (wanted == is_enabled[id] || (!wanted && threads_inside[id] > 0))
            continue;
        if (wanted) {
            times_enabled[id]++;
            threads_inside[id] = 0;
        }
        CUptiResult result =
            CH_CUPTI_RAW(cuptiEnableCallback, wanted, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
        /* A CUPTI that is newer than the driver names calls that the driver does not have. */
        if (result == CUPTI_ERROR_INVALID_PARAMETER && call_types[id].api == CH_API_OTHER)
            ch_log_debug("%s cannot be followed", call_types[id].name);
        else
            CH_TRY(ch_cupti_status(result, "cuptiEnableCallback"));
        is_enabled[id] = wanted;
    }
    return CH_OK;
}

ch_status ch_hook_listen(enum ch_listener_slot slot, const struct ch_listener *listener)
{
    pthread_mutex_lock(&lock);
    listeners[slot] = listener;
    ch_status status = subscriber ? CH_OK : subscribe();
    if (status == CH_OK)
        status = enable_wanted_calls();
    if (status != CH_OK) {
        listeners[slot] = NULL;
        unsubscribe_if_unused();
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void ch_hook_unlisten(enum ch_listener_slot slot)
{
    pthread_mutex_lock(&lock);
    listeners[slot] = NULL;
    unsubscribe_if_unused();
    (void)enable_wanted_calls(); /* a call that stays on only costs time */
    pthread_mutex_unlock(&lock);
}

ch_status ch_hook_refresh(void)
{
    pthread_mutex_lock(&lock);
    ch_status status = enable_wanted_calls();
    pthread_mutex_unlock(&lock);
    return status;
}

void ch_hook_keep_calls(bool on)
{
    keeps_calls = on;
}

void ch_hook_mute(void)
{
    mute_depth++;
}

void ch_hook_unmute(void)
{
    mute_depth--;
}

bool ch_hook_is_muted(void)
{
    return mute_depth > 0;
}
