#include "front/run/injection.h"

#include "base/log.h"
#include "base/process.h"
#include "base/settings.h"
#include "engine/gate.h"
#include "front/observer.h"
#include "front/parts.h"
#include "front/run/idle.h"
#include "front/run/recorder.h"
#include "front/run/workers.h"
#include "hook/subscriber.h"
#include "record/devices.h"
#include "record/writer.h"
#include "vendor/activity.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define INJECTION "CUDA_INJECTION64_PATH"
/* Tells a program that has inherited the first variable that nobody wants it recorded. */
#define AWAITED "CUDAHOOK_AWAITS_CUDA"

static atomic_bool is_awaited, has_started, is_recording, is_worker, is_listening;

/* Counting starts before the first context is made, so that the engine sees all its work. The other
 * roles are for a context that is made by a call which we do not know. */
static bool is_cue(const struct ch_call_type *type)
{
    return !strcmp(type->name, "cuDevicePrimaryCtxRetain") || type->role == CH_ROLE_MEMORY ||
           type->role == CH_ROLE_LAUNCH;
}

static bool wants(const struct ch_call_type *type)
{
    if (!has_started)
        return is_cue(type);
    return (is_recording && type->role == CH_ROLE_LAUNCH) ||
           (is_worker && ch_worker_saves_after(type));
}

static void start(void)
{
    (void)ch_library_pin(); /* in case inject() had to leave it; observing reports a failure */
    ch_devices_record();
    is_recording = ch_recorder_start();
    is_worker = ch_worker_is_this_process();
    if (is_recording)
        ch_idle_start();
    has_started = true;
    (void)ch_hook_refresh(); /* a call that stays on only costs time */
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void on_call(const struct ch_call *call)
{
    if (!has_started && !call->is_exit && is_cue(call->type))
        pthread_once(&once, start);
    ch_process_watch_main_thread();
    if (call->is_exit && call->type->role == CH_ROLE_LAUNCH)
        ch_recorder_end_call(call->succeeded);
    if (is_worker && call->succeeded && ch_worker_saves_after(call->type))
        ch_worker_save();
}

static void on_failure(const char *cause, bool is_in_our_call)
{
    (void)is_in_our_call;
    ch_store_error("not profiled", "", 0, cause);
}

static const struct ch_listener listener = {
    .wants = wants, .on_call = on_call, .on_failure = on_failure};

static bool is_only_awaited(void)
{
    const char *folder = getenv(ch_setting_variable(CH_SETTING_TRACE));
    return getenv(AWAITED) && !(folder && *folder);
}

static ch_status inject(void)
{
    CH_TRY(ch_settings_load());
    if (!*ch_setting_text(CH_SETTING_TRACE))
        return ch_fail(CH_EINVAL, "PAPI_CUDAHOOK_TRACE names no folder: start the program with "
                                  "`cudahook run`, and keep its variables");
    CH_TRY(ch_store_open(ch_setting_text(CH_SETTING_TRACE)));
    /* The program's PAPI component may be what is starting the driver, and has then attached. */
    if (!ch_gate_is_mine())
        CH_TRY(ch_library_pin());
    (void)ch_activity_load(); /* for streams' ids, which are 0 without it */
    CH_TRY(ch_hook_listen(CH_LISTENER_COMMAND, &listener));
    is_listening = true;
    return CH_OK;
}

bool ch_injection_finish_start(void)
{
    if (!is_listening)
        return false;
    ch_hook_mute();
    pthread_once(&once, start);
    ch_hook_unmute();
    return true;
}

void ch_injection_resume(void)
{
    if (ch_hook_listen(CH_LISTENER_COMMAND, &listener) != CH_OK)
        on_failure(ch_error_text(), true);
    else if (is_recording)
        (void)ch_recorder_start(); /* it reports its own failure */
}

bool ch_injection_is_free(void)
{
    const char *path = getenv(INJECTION);
    return !path || !*path || (is_only_awaited() && strstr(path, "libcudahook"));
}

ch_status ch_injection_await(const char *library)
{
    is_awaited = true;
    return setenv(AWAITED, "1", 1) || setenv(INJECTION, library, 1) ? ch_fail_memory() : CH_OK;
}

void ch_injection_stop_waiting(void)
{
    if (!atomic_exchange(&is_awaited, false))
        return;
    unsetenv(INJECTION);
    unsetenv(AWAITED);
}

/* A failure comes up again when something is to be counted. */
static void attach_if_awaited(void)
{
    if (is_awaited && ch_engine_enter() == CH_OK) {
        if (ch_settings_load() == CH_OK)
            (void)ch_engine_attach_within_init(&ch_parts);
        ch_engine_leave();
    }
    ch_injection_stop_waiting();
}

/* Always reports success, so that the program goes on. */
int InitializeInjection(void)
{
    static atomic_bool is_injected;
    int saved_errno = errno;
    if (is_only_awaited()) {
        attach_if_awaited();
    } else if (!atomic_exchange(&is_injected, true) && inject() != CH_OK) {
        ch_store_error("not profiled", "", 0, ch_error_text());
        ch_log("this process is not profiled: %s", ch_error_text());
    }
    errno = saved_errno;
    return 1;
}
