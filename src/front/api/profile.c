/*
 * A profile is the recorder and the timeline of `cudahook run`, between two calls.
 *
 * A process has one of each. So where the command or PAPI_CUDAHOOK_TRACE is recording already, that
 * outer run's file ends, and another begins after the profile. The outer run gets a copy of the
 * profile's file, and so misses no launch.
 */
#include "front/api/api.h"

#include "base/settings.h"
#include "engine/lifetime.h"
#include "engine/quiet.h"
#include "front/api/linger.h"
#include "front/parts.h"
#include "front/run/columns.h"
#include "front/run/filter.h"
#include "front/run/injection.h"
#include "front/run/recorder.h"
#include "hook/subscriber.h"
#include "record/collection.h"
#include "record/devices.h"
#include "record/file.h"
#include "record/ranges.h"
#include "record/scope.h"
#include "record/writer.h"
#include "services/lines/lines.h"
#include "services/nvtx/operators.h"
#include "services/sass/inspection.h"
#include "services/timeline/service.h"
#include "vendor/device.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const struct flag {
    const char *name;
    enum ch_setting setting;
} flags[] = {{"method", CH_SETTING_METHOD},       {"kernel", CH_SETTING_KERNEL},
             {"nvtx", CH_SETTING_NVTX},           {"skip", CH_SETTING_SKIP},
             {"per-class", CH_SETTING_PER_CLASS}, {"per-range", CH_SETTING_PER_RANGE},
             {"count", CH_SETTING_LAUNCHES}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* before the gate */
static char chosen_folder[PATH_MAX];

static struct {
    bool is_running;
    bool has_outer_run, has_outer_recorder, was_collecting;
    uint64_t range;
} profile;

static bool wants(const struct ch_call_type *type)
{
    return type->role == CH_ROLE_LAUNCH;
}

static void on_call(const struct ch_call *call)
{
    if (call->is_exit && wants(call->type))
        ch_recorder_end_call(call->succeeded);
}

static void on_failure(const char *cause, bool is_in_our_call)
{
    (void)is_in_our_call;
    ch_store_error("not profiled", "", 0, cause);
}

static const struct ch_listener listener = {
    .wants = wants, .on_call = on_call, .on_failure = on_failure};

static ch_status set_option(const char *given)
{
    size_t length = strcspn(given, "=");
    for (size_t i = 0; given[length] && i < CH_COUNT_OF(flags); i++)
        if (strlen(flags[i].name) == length && !strncmp(flags[i].name, given, length))
            return ch_setting_override(flags[i].setting, given + length + 1);
    return ch_fail(CH_EINVAL,
                   "\"%.80s\" is no option of a profile: give method, kernel, nvtx, skip, "
                   "per-class, per-range or count, as name=value",
                   given);
}

static ch_status set_events(const struct ch_api_events *events)
{
    char *text = calloc(events->count + 1, CH_MAX_EVENT_NAME + 1), *end = text;
    if (!text)
        return ch_fail_memory();
    for (size_t i = 0; i < events->count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), events->items[i]->name);
    ch_status status = ch_setting_override(CH_SETTING_EVENTS, text);
    free(text);
    return status;
}

/* The flags of the outer run are not the profile's. */
static ch_status override_settings(const struct ch_api_events *events, const char *const *given)
{
    for (size_t i = 0; profile.has_outer_recorder && i < CH_COUNT_OF(flags); i++)
        CH_TRY(ch_setting_override(flags[i].setting, ""));
    for (; given && *given; given++)
        CH_TRY(set_option(*given));
    /* Whoever chooses a block wants all its rows, and not bursts. */
    if (!*ch_setting_text(CH_SETTING_SAMPLE_PERCENT))
        CH_TRY(ch_setting_override(CH_SETTING_SAMPLE_PERCENT, "100"));
    CH_TRY(ch_setting_override(CH_SETTING_TRACE, chosen_folder));
    return set_events(events);
}

/* The variables were found to be good before they were overridden. */
static void restore_settings(void)
{
    for (size_t i = 0; i < CH_COUNT_OF(flags); i++)
        (void)ch_setting_override(flags[i].setting, NULL);
    (void)ch_setting_override(CH_SETTING_SAMPLE_PERCENT, NULL);
    (void)ch_setting_override(CH_SETTING_TRACE, NULL);
    (void)ch_setting_override(CH_SETTING_EVENTS, NULL);
}

/* Work that cannot be waited for is left to run. Where it belongs to the file, that says so. */
static void wait_for_gpu(void)
{
    CUcontext context = ch_context_current();
    struct ch_site *site = NULL;
    if (context)
        (void)ch_site_find(context, &site);
    (void)ch_sites_drain(NULL);
}

/* With the gate held. */
static void end_file(const char *next_folder)
{
    ch_linger_renew();
    ch_recorder_stop();
    ch_timeline_end();
    ch_timeline_redirect(next_folder);
    ch_store_close();
}

static ch_status begin_file(void)
{
    CH_TRY(ch_timeline_begin());
    ch_devices_record_again();
    return CH_OK;
}

static ch_status switch_to_profile(const struct ch_api_events *events, const char *const *given)
{
    wait_for_gpu();
    profile.has_outer_run = ch_store_is_open();
    profile.was_collecting = ch_scope_is_collecting();
    end_file(chosen_folder);
    ch_filter_set_counts_aside();
    ch_timeline_collect(true);
    CH_TRY(override_settings(events, given));
    CH_TRY(begin_file());
    return ch_hook_listen(CH_LISTENER_COMMAND, &listener);
}

static ch_status resume_outer_run(void)
{
    ch_filter_restore_counts();
    restore_settings();
    ch_timeline_collect(profile.was_collecting);
    if (!profile.has_outer_recorder)
        ch_hook_unlisten(CH_LISTENER_COMMAND);
    return profile.has_outer_run ? begin_file() : CH_OK;
}

/* Ends the profile's file, which is removed if it is not wanted. */
static ch_status finish(bool is_wanted)
{
    char path[PATH_MAX];
    CH_TRY(ch_engine_enter());
    wait_for_gpu();
    ch_ranges_end(profile.range);
    ch_operators_follow(false);
    snprintf(path, sizeof path, "%s", ch_store_is_open() ? ch_store_path() : "");
    end_file(NULL);
    ch_status status = resume_outer_run();
    ch_engine_leave();
    if (profile.has_outer_recorder)
        ch_injection_resume();
    profile.is_running = false;
    if (!is_wanted)
        remove(path);
    else if (status == CH_OK && profile.has_outer_run && *path)
        status = ch_file_copy(path, ch_timeline_setting(CH_SETTING_TRACE));
    return status;
}

static ch_status choose_folder(const char *path)
{
    CH_TRY(ch_folder_create(path ? path : ""));
    if (!realpath(path, chosen_folder))
        return ch_fail(CH_ESYSTEM, "cannot use the folder %.300s: %s", path, strerror(errno));
    if (ch_folder_holds_files(chosen_folder))
        return ch_fail(CH_EINVAL,
                       "%.300s holds a run already, to which this one would be added: name another "
                       "folder, one for each process",
                       path);
    return CH_OK;
}

static ch_status check_start(const char *list, struct ch_api_events *events)
{
    int devices = 0;
    if (profile.is_running)
        return ch_fail(CH_ESTATE, "a profile is running already: end it first");
    CH_TRY(ch_api_attach());
    ch_hook_mute();
    ch_status status = ch_device_count(&devices); /* which lets `cudahook run` in */
    ch_hook_unmute();
    CH_TRY(status);
    profile.has_outer_recorder = ch_injection_finish_start();
    if (profile.has_outer_recorder && (ch_inspection_is_on() || ch_lines_is_on()))
        return ch_fail(
            CH_ESTATE,
            "a profile cannot interrupt `cudahook run` with --sass or --lines: use only one");
    return ch_api_find_events(list, ch_column_lookup, events);
}

static ch_status start(const char *path, const char *list, const char *const *given)
{
    struct ch_api_events events;
    CH_TRY(check_start(list, &events));
    CH_TRY(choose_folder(path));
    ch_engine_preload();
    CH_TRY(ch_engine_enter());
    ch_status status = switch_to_profile(&events, given);
    ch_engine_leave();
    if (status == CH_OK)
        status = ch_recorder_start_or_fail();
    if (status != CH_OK) {
        char cause[768];
        snprintf(cause, sizeof cause, "%s", ch_error_text());
        (void)finish(false);
        return ch_fail(status, "%s", cause);
    }
    ch_operators_follow(true);
    profile.range = ch_ranges_start(&(struct ch_record_range){.domain = ch_store_string("cudahook"),
                                                              .name = ch_store_string("profile")});
    profile.is_running = true;
    return CH_OK;
}

/* A forked child, in which the lock may be held for good, is refused first. */
static ch_status take_lock(void)
{
    CH_TRY(ch_engine_enter());
    ch_engine_leave();
    pthread_mutex_lock(&lock);
    return CH_OK;
}

cudahook_status cudahook_profile_start(const char *folder, const char *events,
                                       const char *const *options)
{
    ch_status status = take_lock();
    if (status == CH_OK) {
        status = start(folder, events, options);
        pthread_mutex_unlock(&lock);
    }
    return (cudahook_status)status;
}

cudahook_status cudahook_profile_stop(void)
{
    ch_status status = take_lock();
    if (status == CH_OK) {
        status = profile.is_running ? finish(true) : ch_fail(CH_ESTATE, "no profile is running");
        pthread_mutex_unlock(&lock);
    }
    return (cudahook_status)status;
}

void cudahook_module_enter(const char *name, int64_t sequence)
{
    ch_operators_enter_module(name, sequence);
}

void cudahook_module_leave(int64_t sequence)
{
    ch_operators_leave_module(sequence);
}
