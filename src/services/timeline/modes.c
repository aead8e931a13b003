#include "services/timeline/modes.h"

#include "base/log.h"
#include "base/vector.h"
#include "vendor/activity.h"

#include <pthread.h>
#include <stdatomic.h>

static const CUpti_ActivityKind transfer_kinds[] = {
    CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
static const CUpti_ActivityKind kernel_kinds[] = {
    [CH_KERNELS_CONCURRENT] = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    [CH_KERNELS_SERIAL] = CUPTI_ACTIVITY_KIND_KERNEL,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* before the locks of decoding */
static bool needs[CH_USER_COUNT];
static unsigned launches_inside[CH_KERNELS_SERIAL + 1];
static atomic_bool is_on, has_counters, has_sampler, counters_rest;
static enum ch_kernel_mode kernel_mode;
static bool has_transfers;

static enum ch_kernel_mode wanted_kernel_mode(void)
{
    if (!is_on)
        return CH_KERNELS_OFF;
    if (!ch_modes_are_per_launch())
        return CH_KERNELS_CONCURRENT;
    if (launches_inside[CH_KERNELS_SERIAL])
        return CH_KERNELS_SERIAL;
    return launches_inside[CH_KERNELS_CONCURRENT] || counters_rest ? CH_KERNELS_CONCURRENT
                                                                   : CH_KERNELS_OFF;
}

static ch_status set_kernel_mode(enum ch_kernel_mode mode)
{
    if (mode == kernel_mode)
        return CH_OK;
    if (kernel_mode != CH_KERNELS_OFF)
        CH_TRY(CH_ACTIVITY(cuptiActivityDisable, kernel_kinds[kernel_mode]));
    kernel_mode = CH_KERNELS_OFF;
    if (mode != CH_KERNELS_OFF)
        CH_TRY(CH_ACTIVITY(cuptiActivityEnable, kernel_kinds[mode]));
    kernel_mode = mode;
    return CH_OK;
}

static ch_status set_transfers(bool wanted)
{
    if (wanted == has_transfers)
        return CH_OK;
    has_transfers = wanted;
    for (size_t i = 0; i < CH_COUNT_OF(transfer_kinds); i++)
        CH_TRY(wanted ? CH_ACTIVITY(cuptiActivityEnable, transfer_kinds[i])
                      : CH_ACTIVITY(cuptiActivityDisable, transfer_kinds[i]));
    return CH_OK;
}

static ch_status apply(void)
{
    bool was_on = atomic_exchange(&is_on, needs[CH_USER_SETS] || needs[CH_USER_TIMELINE] ||
                                              (has_sampler && is_on));
    /* The exit of a launch may go unreported once nobody traces. */
    if (was_on && !is_on)
        launches_inside[CH_KERNELS_CONCURRENT] = launches_inside[CH_KERNELS_SERIAL] = 0;
    /* Copies go off first and come on last, since another thread may be launching a graph. */
    if (!is_on)
        CH_TRY(set_transfers(false));
    CH_TRY(set_kernel_mode(wanted_kernel_mode()));
    return set_transfers(is_on);
}

/* A launch that goes unrecorded is noticed where its record is missed. */
static void apply_and_unlock(void)
{
    if (apply() != CH_OK)
        ch_log_once("trace mode", "cannot switch kernel tracing: %s", ch_error_text());
    pthread_mutex_unlock(&lock);
}

ch_status ch_modes_need(enum ch_tracing_user user, bool need)
{
    pthread_mutex_lock(&lock);
    bool before = needs[user];
    needs[user] = need;
    ch_status status = apply();
    if (status != CH_OK && need > before) {
        needs[user] = before;
        (void)apply();
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void ch_modes_counters_in_use(bool in_use)
{
    pthread_mutex_lock(&lock);
    has_counters = in_use;
    counters_rest = false;
    apply_and_unlock();
}

void ch_modes_counters_rest(bool is_resting)
{
    if (counters_rest == is_resting)
        return;
    pthread_mutex_lock(&lock);
    counters_rest = is_resting;
    apply_and_unlock();
}

void ch_modes_sampler_in_use(bool in_use)
{
    pthread_mutex_lock(&lock);
    has_sampler = in_use;
    apply_and_unlock();
}

bool ch_modes_are_on(void)
{
    return is_on;
}

bool ch_modes_are_per_launch(void)
{
    return has_counters && !has_sampler;
}

void ch_modes_enter_launch(enum ch_kernel_mode mode)
{
    pthread_mutex_lock(&lock);
    launches_inside[mode]++;
    apply_and_unlock();
}

void ch_modes_exit_launch(enum ch_kernel_mode mode)
{
    pthread_mutex_lock(&lock);
    launches_inside[mode] -= launches_inside[mode] > 0;
    apply_and_unlock();
}
