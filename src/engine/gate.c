#include "engine/gate.h"

#include "base/clock.h"
#include "base/signals.h"

#include <pthread.h>
#include <stdatomic.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static unsigned in_flight;
static atomic_uint program_waiters;
static atomic_bool is_barred;
static bool is_quiescing, has_stuck_flight;
static _Thread_local bool is_mine;
static _Thread_local int cancel_state;
static _Atomic uint64_t holds_up_since; /* UINT64_MAX while it is in the background */

static void take_lock(void)
{
    is_mine = true; /* first, for a signal handler that interrupts the wait */
    /* A thread that was cancelled in one of our waits would leave memory rolled back. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (!pthread_mutex_trylock(&lock))
        return;
    ch_signals_hold();
    pthread_mutex_lock(&lock);
}

void ch_gate_lock(void)
{
    take_lock();
    if (is_quiescing)
        ch_signals_hold();
    while (is_quiescing)
        pthread_cond_wait(&changed, &lock);
}

void ch_gate_unlock(void)
{
    if (is_barred)
        is_barred = false;
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    is_mine = false;
}

void ch_gate_bar(void)
{
    is_barred = true;
}

bool ch_gate_is_barred(void)
{
    return is_barred;
}

void ch_gate_set_background(bool is_background)
{
    holds_up_since = is_background ? UINT64_MAX : 0;
}

void ch_gate_lock_for_program(void)
{
    uint64_t nobody = UINT64_MAX;
    if (holds_up_since == nobody)
        atomic_compare_exchange_strong(&holds_up_since, &nobody, ch_now_ns());
    program_waiters++;
    ch_gate_lock();
    program_waiters--;
}

bool ch_gate_holds_up_a_thread(void)
{
    return program_waiters;
}

uint64_t ch_gate_holds_up_since(void)
{
    return holds_up_since;
}

bool ch_gate_is_mine(void)
{
    return is_mine;
}

void ch_gate_depart(void)
{
    in_flight++;
    ch_gate_unlock();
}

void ch_gate_arrive(void)
{
    take_lock();
    if (in_flight && --in_flight)
        return;
    has_stuck_flight = false;
    if (is_quiescing)
        pthread_cond_broadcast(&changed);
}

static void wait_for_arrivals(uint64_t patience_ns)
{
    struct timespec until = ch_deadline_in(CLOCK_REALTIME, patience_ns);
    is_quiescing = true;
    while (in_flight && pthread_cond_timedwait(&changed, &lock, &until) == 0)
        continue;
    is_quiescing = false;
    has_stuck_flight = in_flight > 0;
    pthread_cond_broadcast(&changed);
}

bool ch_gate_quiesce(uint64_t patience_ns)
{
    if (in_flight && !has_stuck_flight)
        wait_for_arrivals(patience_ns);
    return !in_flight;
}

bool ch_gate_is_quiet(void)
{
    return !in_flight;
}

void ch_gate_forget_flights(void)
{
    in_flight = 0;
    has_stuck_flight = false;
}
