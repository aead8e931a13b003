/*
 * The engine's one lock. It guards everything in the folders from memory/ to front/ that does not
 * say otherwise, and it is what makes other threads wait at their next driver call during a replay.
 *
 * A call that is recorded or counted holds it from entry to exit, so that the recording has the
 * driver's order. Any other call may block for long, so it lets go and is "in flight" instead; a
 * window opens only once nothing is. While nobody counts, most calls pass it by: see stragglers.h.
 *
 * docs/architecture.md has the order of all locks.
 */
#ifndef CH_GATE_H
#define CH_GATE_H

#include <stdbool.h>
#include <stdint.h>

void ch_gate_lock(void);
void ch_gate_unlock(void);
bool ch_gate_is_mine(void);

/* Until the next unlock, no call passes it by. */
void ch_gate_bar(void);
bool ch_gate_is_barred(void);

/* For a thread in one of the program's driver calls, and whether any such is waiting. */
void ch_gate_lock_for_program(void);
bool ch_gate_holds_up_a_thread(void);

/* A thread of our own may hold it while the program runs on. That costs the program time only once
 * one of its threads waits for it. The last gives that moment, or 0 in the foreground. */
void ch_gate_set_background(bool is_background);
uint64_t ch_gate_holds_up_since(void);

/* Unlocks, with the calling thread's driver call in flight. */
void ch_gate_depart(void);

/* Locks at that call's exit, even while another thread is in ch_gate_quiesce(). So until it
 * unlocks, the caller must not touch a window. */
void ch_gate_arrive(void);

/* Waits until no call is in flight, and lets none start. Only arrivals can run meanwhile. Once it
 * has given up on a call, it does not wait for that again. */
bool ch_gate_quiesce(uint64_t patience_ns);
bool ch_gate_is_quiet(void);

/* For when the exits of the calls in flight will never be reported. */
void ch_gate_forget_flights(void);

#endif
