#include "engine/stragglers.h"

#include "base/clock.h"
#include "base/settings.h"
#include "base/tally.h"
#include "engine/gate.h"
#include "engine/state.h"

enum group { UNGATED, QUEUEING, GROUPS };

static ch_tally calls[GROUPS];
static atomic_bool has_waited_in_vain[GROUPS];
static _Thread_local ch_tally_stamp own_call[GROUPS];

static bool need_the_gate(void)
{
    return ch_engine.is_counting || ch_gate_is_barred();
}

static bool has_others(enum group group)
{
    return ch_tally_has_others(&calls[group], own_call[group]);
}

void ch_stragglers_note_flight(const struct ch_call_type *type)
{
    if (type->role == CH_ROLE_LAUNCH || type->role == CH_ROLE_BLOCKER)
        ch_tally_enter(&calls[QUEUEING], &own_call[QUEUEING]);
}

bool ch_stragglers_enter(const struct ch_call_type *type)
{
    if (need_the_gate())
        return false;
    ch_tally_enter(&calls[UNGATED], &own_call[UNGATED]);
    ch_stragglers_note_flight(type);
    /* Either a start sees the new count, or this sees the start. */
    if (!need_the_gate())
        return true;
    ch_stragglers_leave();
    return false;
}

void ch_stragglers_leave(void)
{
    for (enum group group = 0; group < GROUPS; group++) {
        ch_tally_leave(&calls[group], &own_call[group]);
        if (has_waited_in_vain[group] && !has_others(group))
            has_waited_in_vain[group] = false;
    }
}

static bool wait_for(enum group group)
{
    for (uint64_t start = ch_now_ns(); has_others(group); ch_sleep_ns(20000)) {
        if (ch_now_ns() - start >= ch_setting_ns(CH_SETTING_WAIT_MS))
            has_waited_in_vain[group] = true;
        if (has_waited_in_vain[group])
            return false;
    }
    return true;
}

bool ch_stragglers_exist(void)
{
    return ch_engine.is_counting && has_others(UNGATED);
}

bool ch_stragglers_wait(void)
{
    return !ch_engine.is_counting || wait_for(UNGATED);
}

bool ch_stragglers_may_queue(void)
{
    return has_others(QUEUEING);
}

bool ch_stragglers_wait_for_queueing(void)
{
    return wait_for(QUEUEING);
}

void ch_stragglers_forget(void)
{
    for (enum group group = 0; group < GROUPS; group++) {
        ch_tally_forget(&calls[group]);
        has_waited_in_vain[group] = false;
    }
}
