#include "fake/driver/gpu.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_CALLBACKS = 1024, RESOURCE_CALLBACKS = 64 };

struct fake_usage fake_used;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool holds_lock;
static _Thread_local unsigned announced_calls; /* one CU() may be inside another's arguments */
static _Thread_local struct fake_call *current_call;

static struct subscriber {
    CUpti_CallbackFunc callback;
    void *data;
    bool driver[MAX_CALLBACKS], resource[RESOURCE_CALLBACKS], fatal_error;
} subscriber;

void fake_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("fake driver: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

/* The lock must not order the engine's threads in ThreadSanitizer's eyes, or it would hide races.
 */
#ifdef __SANITIZE_THREAD__
#define HIDE_FROM_SANITIZER(edge)                                                                  \
    do {                                                                                           \
        void AnnotateIgnoreSync##edge(const char *, int);                                          \
        void AnnotateIgnoreWrites##edge(const char *, int);                                        \
        AnnotateIgnoreSync##edge(__FILE__, __LINE__);                                              \
        AnnotateIgnoreWrites##edge(__FILE__, __LINE__);                                            \
    } while (0)
#else
#define HIDE_FROM_SANITIZER(edge) (void)0
#endif

void fake_lock(void)
{
    HIDE_FROM_SANITIZER(Begin);
    pthread_mutex_lock(&lock);
    holds_lock = true;
}

void fake_unlock(void)
{
    holds_lock = false;
    pthread_mutex_unlock(&lock);
    HIDE_FROM_SANITIZER(End);
}

bool fake_holds_lock(void)
{
    return holds_lock;
}

void fake_program_calls(void)
{
    announced_calls++;
}

bool fake_caller_is_engine(void)
{
    return current_call && current_call->by_engine;
}

const char *fake_current_function(void)
{
    return current_call ? current_call->function : "the test";
}

uint32_t fake_outermost_correlation(void)
{
    const struct fake_call *call = current_call;
    while (call->outer)
        call = call->outer;
    return call->correlation;
}

static void deliver(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details)
{
    CUpti_CallbackFunc callback = subscriber.callback;
    void *data = subscriber.data;
    fake_unlock();
    callback(data, domain, id, details);
    fake_lock();
}

static void report_call(struct fake_call *call, CUpti_ApiCallbackSite site)
{
    CUcontext context = fake_current_context();
    if (!fake_is(context, FAKE_TYPE_CONTEXT))
        context = NULL;
    CUpti_CallbackData details = {.callbackSite = site,
                                  .functionName = call->function,
                                  .functionParams = call->parameters,
                                  .functionReturnValue = &call->result,
                                  .symbolName = call->symbol,
                                  .context = context,
                                  .contextUid = context ? context->uid : 0,
                                  .correlationData = &call->correlation_data,
                                  .correlationId = call->correlation};
    deliver(CUPTI_CB_DOMAIN_DRIVER_API, call->id, &details);
}

void fake_report_resource(CUpti_CallbackIdResource id, CUcontext context, void *descriptor)
{
    CUpti_ResourceData details = {.context = context, .resourceDescriptor = descriptor};
    if (subscriber.resource[id])
        deliver(CUPTI_CB_DOMAIN_RESOURCE, id, &details);
}

static const char *launched_symbol(const struct fake_call *call)
{
    if (call->id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx)
        return fake_kernel_name(((const cuLaunchKernelEx_params *)call->parameters)->f);
    if (strstr(call->function, "cuLaunchKernel") || strstr(call->function, "cuLaunchCooperative"))
        return fake_kernel_name(*(const CUfunction *)call->parameters);
    return NULL;
}

static void begin(struct fake_call *call, enum fake_call_kind kind)
{
    call->by_engine = current_call || !announced_calls;
    announced_calls -= !call->by_engine;
    call->is_failing = call->by_engine && fake_should_fail(kind, call->function);
    call->outer = current_call;
    current_call = call;
    fake_lock();
}

static void end(const struct fake_call *call)
{
    fake_unlock();
    current_call = call->outer;
}

static void delay(const struct fake_call *call, bool has_acted)
{
    if (call->by_engine || !fake_machine.delay)
        return;
    fake_unlock();
    fake_machine.delay(call->function, has_acted);
    fake_lock();
}

CUresult fake_enter(struct fake_call *call)
{
    static uint32_t last_correlation;
    begin(call, FAKE_DRIVER_CALL);
    call->correlation = ++last_correlation;
    call->is_reported = subscriber.driver[call->id];
    if (call->is_reported) {
        call->symbol = launched_symbol(call);
        report_call(call, CUPTI_API_ENTER);
    }
    delay(call, false);
    if (call->is_failing && !(call->needs & FAKE_RELEASES))
        return CUDA_ERROR_UNKNOWN;
    return fake_check_needs(call->needs);
}

CUresult fake_leave(struct fake_call *call, CUresult result)
{
    call->result = result;
    if (call->is_failing)
        call->result =
            strstr(call->function, "Alloc") ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
    fake_file_records();
    delay(call, true);
    if (call->is_reported && subscriber.driver[call->id])
        report_call(call, CUPTI_API_EXIT);
    end(call);
    return call->result;
}

CUptiResult fake_cupti_enter(struct fake_call *call)
{
    begin(call, FAKE_CUPTI_CALL);
    return call->is_failing && !(call->needs & FAKE_RELEASES) ? CUPTI_ERROR_UNKNOWN : CUPTI_SUCCESS;
}

CUptiResult fake_cupti_leave(struct fake_call *call, CUptiResult result)
{
    end(call);
    return call->is_failing ? CUPTI_ERROR_UNKNOWN : result;
}

static CUptiResult subscribe_named(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                                   void *data, struct ch_cupti_subscriber *names)
{
    struct fake_call call = {.function = "cuptiSubscribe"};
    CUptiResult result = fake_cupti_enter(&call);
    const char *holder = subscriber.callback ? "cudahook" : fake_machine.other_subscriber;
    if (!result && holder) {
        if (names && names->holder)
            snprintf(names->holder, names->holder_size, "%s", holder);
        result = CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    }
    if (!result) {
        subscriber = (struct subscriber){.callback = callback, .data = data};
        fake_used.is_subscribed = true;
        *handle = (CUpti_SubscriberHandle)&subscriber;
    }
    return fake_cupti_leave(&call, result);
}

static CUptiResult subscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                             void *data)
{
    return subscribe_named(handle, callback, data, NULL);
}

static bool is_subscriber(CUpti_SubscriberHandle handle)
{
    return subscriber.callback && handle == (CUpti_SubscriberHandle)&subscriber;
}

FAKE_CUPTI(cuptiUnsubscribe, FAKE_RELEASES, struct CUpti_Subscriber_st)
{
    if (!is_subscriber(p))
        return CUPTI_ERROR_INVALID_PARAMETER;
    subscriber = (struct subscriber){0};
    fake_used.is_subscribed = false;
    fake_used.enabled_callbacks = 0;
    return CUPTI_SUCCESS;
}

static bool *switch_of(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < MAX_CALLBACKS)
        return &subscriber.driver[id];
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id < RESOURCE_CALLBACKS)
        return &subscriber.resource[id];
    bool is_fatal = domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR;
    return is_fatal ? &subscriber.fatal_error : NULL;
}

static CUptiResult enable_callback(uint32_t enable, CUpti_SubscriberHandle handle,
                                   CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    struct fake_call call = {.function = "cuptiEnableCallback",
                             .needs = enable ? FAKE_ANY_TIME : FAKE_RELEASES};
    CUptiResult result = fake_cupti_enter(&call);
    bool *is_enabled = switch_of(domain, id);
    if (!is_enabled || !is_subscriber(handle))
        result = CUPTI_ERROR_INVALID_PARAMETER;
    if (!result) {
        fake_used.enabled_callbacks += (size_t)(enable != 0) - (size_t)*is_enabled;
        *is_enabled = enable != 0;
    }
    return fake_cupti_leave(&call, result);
}

/* Calls of later toolkits, with ids past those of any real CUPTI that the fake is run with. */
static const char *const newer_calls[] = {
    "cuStreamBeginRecaptureToGraph", "cuLaunchHostFunc_v2",       "cuMulticastBindAddr_v2",
    "cuMulticastBindMem_v2",         "cuLogicalEndpointBindAddr", "cuLogicalEndpointBindMem"};
static __typeof__(cuptiGetCallbackName) *real_callback_name;

static CUptiResult callback_name(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
    if (id >= MAX_CALLBACKS || MAX_CALLBACKS - id > CH_COUNT_OF(newer_calls))
        return real_callback_name(domain, id, name);
    *name = newer_calls[MAX_CALLBACKS - 1 - id];
    return CUPTI_SUCCESS;
}

static CUpti_CallbackId id_of(const char *function)
{
    for (CUpti_CallbackId id = MAX_CALLBACKS; --id;) {
        const char *name = NULL;
        if (!callback_name(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) && !strcmp(name, function))
            return id;
    }
    fake_fail("CUPTI has no callback for %s", function);
}

bool fake_callback_is_enabled(const char *function)
{
    return subscriber.driver[id_of(function)];
}

void fake_report_call(const char *function, const void *parameters, void (*act)(const void *))
{
    struct fake_call call = {.id = id_of(function), .function = function, .parameters = parameters};
    fake_program_calls();
    CUresult refusal = fake_enter(&call);
    if (act)
        act(parameters);
    fake_leave(&call, refusal);
}

void fake_shut_down_cupti(void)
{
    CUpti_StateData details = {.notification = {CUPTI_ERROR_UNKNOWN, "out of luck"}};
    fake_lock();
    if (subscriber.fatal_error)
        deliver(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &details);
    subscriber = (struct subscriber){0};
    fake_unlock();
}

void fake_install_callbacks(void)
{
    real_callback_name = ch_cupti.cuptiGetCallbackName;
    ch_cupti.cuptiGetCallbackName = callback_name;
    ch_cupti.cuptiSubscribe = subscribe;
    ch_cupti.cuptiSubscribe_v2 = subscribe_named;
    ch_cupti.cuptiUnsubscribe = fake_cuptiUnsubscribe;
    ch_cupti.cuptiEnableCallback = enable_callback;
}
