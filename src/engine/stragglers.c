#include "engine/stragglers.h"

#include "base/clock.h"
#include "base/settings.h"
#include "base/tally.h"
#include "engine/gate.h"
#include "engine/state.h"

enum { MOST_CONTEXTS = 64 };

struct group {
    ch_tally calls;
    atomic_bool has_waited_in_vain;
    _Atomic(CUcontext) context;
};

struct membership {
    struct group *group;
    ch_tally_stamp stamp;
};

static struct group ungated, queueing[MOST_CONTEXTS];
static _Thread_local struct membership own_ungated, own_queueing;

/* Any further contexts share the last. */
static struct group *queueing_in(CUcontext context)
{
    struct group *group = queueing;
    for (; group < &queueing[MOST_CONTEXTS - 1]; group++) {
        CUcontext owner = group->context;
        if ((!owner && atomic_compare_exchange_strong(&group->context, &owner, context)) ||
            owner == context)
            break;
    }
    return group;
}

static bool has_others(const struct group *group)
{
    const struct membership *own = group == &ungated ? &own_ungated : &own_queueing;
    return ch_tally_has_others(&group->calls, own->group == group ? own->stamp : 0);
}

static void join(struct membership *own, struct group *group)
{
    *own = (struct membership){.group = group};
    ch_tally_enter(&group->calls, &own->stamp);
}

static void quit(struct membership *own)
{
    struct group *group = own->group;
    if (!group)
        return;
    ch_tally_leave(&group->calls, &own->stamp);
    own->group = NULL;
    if (group->has_waited_in_vain && !has_others(group))
        group->has_waited_in_vain = false;
}

static bool need_the_gate(void)
{
    return ch_engine.is_counting || ch_gate_is_barred();
}

void ch_stragglers_note_flight(const struct ch_call *call)
{
    if (call->context &&
        (call->type->role == CH_ROLE_LAUNCH || call->type->role == CH_ROLE_BLOCKER))
        join(&own_queueing, queueing_in(call->context));
}

bool ch_stragglers_enter(const struct ch_call *call)
{
    if (need_the_gate())
        return false;
    join(&own_ungated, &ungated);
    ch_stragglers_note_flight(call);
    /* Either a start sees the new count, or this sees the start. */
    if (!need_the_gate())
        return true;
    ch_stragglers_leave();
    return false;
}

void ch_stragglers_leave(void)
{
    quit(&own_ungated);
    quit(&own_queueing);
}

static bool wait_for(struct group *group)
{
    for (uint64_t start = ch_now_ns(); has_others(group); ch_sleep_ns(20000)) {
        if (ch_now_ns() - start >= ch_setting_ns(CH_SETTING_WAIT_MS))
            group->has_waited_in_vain = true;
        if (group->has_waited_in_vain)
            return false;
    }
    return true;
}

bool ch_stragglers_exist(void)
{
    return ch_engine.is_counting && has_others(&ungated);
}

bool ch_stragglers_wait(void)
{
    return !ch_engine.is_counting || wait_for(&ungated);
}

bool ch_stragglers_may_queue(CUcontext context)
{
    return has_others(queueing_in(context));
}

bool ch_stragglers_wait_for_queueing(CUcontext context)
{
    return wait_for(queueing_in(context));
}

static void forget(struct group *group)
{
    ch_tally_forget(&group->calls);
    group->has_waited_in_vain = false;
    group->context = NULL;
}

void ch_stragglers_forget(void)
{
    forget(&ungated);
    for (size_t i = 0; i < MOST_CONTEXTS; i++)
        forget(&queueing[i]);
}
