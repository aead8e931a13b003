/*
 * Keeps the program's signal handlers out of a replay. Blocking signals would not do: the kernel
 * would run the handler on another thread, such as one of the driver's. So each handler is swapped
 * for one that notes the signal, which is sent to the same thread again afterwards.
 *
 * All but ch_signals_deliver() need the gate.
 */
#ifndef CH_SIGNALS_H
#define CH_SIGNALS_H

enum ch_signal_scope { CH_SIGNALS_OF_THIS_THREAD = 1, CH_SIGNALS_OF_ALL_THREADS };

/* These nest, and the widest scope lasts until the outermost ends. */
void ch_signals_defer(enum ch_signal_scope wanted);
void ch_signals_resume(void);

/* Puts off all of this thread's signals while it waits for another thread, whose replay a handler
 * would otherwise see. Needs no lock. */
void ch_signals_hold(void);

/* Runs the handlers that were put off on this thread. Call it with no lock held. */
void ch_signals_deliver(void);

/* Between these, a SIGINT, SIGTERM or SIGHUP that would end the process waits for a few seconds. */
void ch_signals_delay_death(void);
void ch_signals_allow_death(void);

#endif
