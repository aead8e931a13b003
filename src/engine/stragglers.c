#include "engine/stragglers.h"

#include "base/clock.h"
#include "base/settings.h"
#include "engine/gate.h"
#include "engine/state.h"

#include <stdatomic.h>

/* One word has their number and, above it, how often they were forgotten. So a call that was
 * forgotten cannot take another off the count. */
#define ERA (UINT64_C(1) << 32)
static _Atomic uint64_t tally = ERA;
static _Thread_local uint64_t entered_era;
static bool has_waited_in_vain;

bool ch_stragglers_enter(void)
{
    if (ch_engine.is_counting)
        return false;
    entered_era = tally++ / ERA;
    /* Either a start sees the new count, or this sees the start. */
    if (!ch_engine.is_counting)
        return true;
    ch_stragglers_leave();
    return false;
}

void ch_stragglers_leave(void)
{
    uint64_t seen = tally;
    while (seen / ERA == entered_era && !atomic_compare_exchange_weak(&tally, &seen, seen - 1))
        continue;
    entered_era = 0;
}

bool ch_stragglers_exist(void)
{
    uint64_t seen = tally;
    bool exist = ch_engine.is_counting && seen % ERA > (seen / ERA == entered_era);
    has_waited_in_vain &= exist;
    return exist;
}

ch_status ch_stragglers_wait(void)
{
    uint64_t timeout_ns = (uint64_t)ch_setting_number(CH_SETTING_TIMEOUT_MS) * 1000000;
    for (uint64_t start = ch_now_ns(); ch_stragglers_exist();) {
        has_waited_in_vain |= ch_now_ns() - start >= timeout_ns;
        if (has_waited_in_vain)
            return ch_fail(CH_ETIMEOUT, CH_SLOW_CALL_TEXT);
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
    return CH_OK;
}

void ch_stragglers_forget(void)
{
    tally = (tally / ERA + 1) * ERA;
}
