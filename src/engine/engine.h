/*
 * The engine follows the program's driver calls, and routes each launch that a consumer claims to a
 * method. It names no consumer, method or service: whoever attaches it supplies them.
 */
#ifndef CH_ENGINE_H
#define CH_ENGINE_H

#include "engine/state.h"

/* Takes the gate, and mutes the hook. Fails with CH_ESTATE in a forked child. */
ch_status ch_engine_enter(void);
void ch_engine_leave(void);

/* Loads what counting may need, before the gate is taken: a thread that is in the dynamic loader
 * may be waiting at the gate, in a library's constructor. */
void ch_engine_preload(void);

/* These come between entering and leaving. */

/* Repeatable. A pinned engine stays for the life of the process. */
ch_status ch_engine_attach(const struct ch_parts *parts);
ch_status ch_engine_pin(const struct ch_parts *parts);

/* As pinning, it makes no driver call; but the engine can detach again. */
ch_status ch_engine_attach_within_init(const struct ch_parts *parts);

/* Gives up CUPTI's subscriber slot, unless it is pinned or a consumer wants launches. */
void ch_engine_detach(void);

/* Settles every claim. The engine also does it at exit. */
void ch_engine_flush(void);

/* The same from a thread of our own, as far as the GPU is idle, and `then` before a signal can end
 * the process. It does nothing if there has been more activity. False if it is worth trying again.
 */
bool ch_engine_flush_in_background(uint64_t activity, void (*then)(void));

/* Before the first launch of a process that will have such a thread. */
void ch_engine_expect_background(void);

/* Whether it has followed launches, and all work on the GPUs has ended. The hook must be muted. */
bool ch_engine_knows_idle(void);

/* Changes whenever the program gives the GPU work. Takes no lock. */
uint64_t ch_engine_activity(void);

#endif
