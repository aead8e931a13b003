#include "engine/stragglers.h"

#include "base/clock.h"
#include "base/tally.h"
#include "engine/gate.h"
#include "engine/state.h"

static ch_tally calls;
static _Thread_local ch_tally_stamp own_call;

static bool need_the_gate(void)
{
    return ch_engine.is_counting || ch_gate_is_barred();
}

bool ch_stragglers_enter(void)
{
    if (need_the_gate())
        return false;
    ch_tally_enter(&calls, &own_call);
    /* Either a start sees the new count, or this sees the start. */
    if (!need_the_gate())
        return true;
    ch_stragglers_leave();
    return false;
}

void ch_stragglers_leave(void)
{
    ch_tally_leave(&calls, &own_call);
}

bool ch_stragglers_exist(void)
{
    return need_the_gate() && ch_tally_has_others(&calls, own_call);
}

bool ch_stragglers_wait(uint64_t patience_ns)
{
    for (uint64_t start = ch_now_ns(); ch_stragglers_exist();) {
        if (ch_now_ns() - start >= patience_ns)
            return false;
        ch_sleep_ns(20000);
    }
    return true;
}

void ch_stragglers_forget(void)
{
    ch_tally_forget(&calls);
}
