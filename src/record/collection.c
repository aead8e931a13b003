#include "record/collection.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/settings.h"
#include "record/scope.h"
#include "record/writer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { UNDECIDED, OFF, ON };

static atomic_int collection;
static atomic_uint period;
static _Thread_local uint32_t this_thread;
static _Atomic(const char *) chosen_folder;

/* NVTX can start before anything has loaded the settings, and must not load them under another
 * thread's feet. */
const char *ch_timeline_setting(enum ch_setting setting)
{
    const char *text = getenv(ch_setting_variable(setting));
    return text ? text : "";
}

static void in_forked_child(void)
{
    this_thread = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    ch_process_on(CH_IN_FORKED_CHILD, in_forked_child);
}

void ch_timeline_redirect(const char *folder)
{
    chosen_folder = folder;
}

static const char *folder_now(void)
{
    const char *folder = chosen_folder;
    return folder ? folder : ch_timeline_setting(CH_SETTING_TRACE);
}

bool ch_timeline_is_wanted(void)
{
    return *folder_now();
}

ch_status ch_timeline_open(void)
{
    return ch_store_open(folder_now());
}

bool ch_scope_is_collecting(void)
{
    int state = collection;
    if (state == UNDECIDED)
        atomic_compare_exchange_strong(
            &collection, &state,
            strcasecmp(ch_timeline_setting(CH_SETTING_PROFILE_FROM_START), "off") ? ON : OFF);
    return collection == ON;
}

void ch_timeline_collect(bool on)
{
    period += on;
    collection = on ? ON : OFF;
    ch_timeline_mark(on ? CH_CONTROL_PROFILER_START : CH_CONTROL_PROFILER_STOP, 0);
}

unsigned ch_timeline_period(void)
{
    return period;
}

void ch_timeline_mark(enum ch_control_kind kind, uint32_t set)
{
    if (!ch_store_is_open())
        return;
    struct ch_record_control control = {
        .time_ns = ch_now_ns(), .kind = kind, .thread = ch_timeline_thread(), .set = set};
    ch_store_write(&control);
}

uint32_t ch_timeline_thread(void)
{
    if (!this_thread)
        this_thread = (uint32_t)syscall(SYS_gettid);
    return this_thread;
}
