/* All that cudahook does when the process forks or exits. Safe from any thread; takes no lock. */
#ifndef CH_PROCESS_H
#define CH_PROCESS_H

#include <stdbool.h>

/* What does not survive a fork. A child that is forked before one starts can go on to use it. */
enum ch_facility { CH_FACILITY_DRIVER = 1, CH_FACILITY_TRACING = 2 };

void ch_process_note_start(enum ch_facility facility);
bool ch_process_forked_after(enum ch_facility facility);

/* The steps of an exit are taken in this order. */
enum ch_process_step {
    CH_IN_FORKED_CHILD,
    /* Before every atexit() handler, but only if the main thread calls exit() and is watched. */
    CH_AT_EXIT_BEGIN,
    /* While CUDA still works. These are taken once for each ch_exit_watch. */
    CH_AT_EXIT_SETTLE_LAUNCHES,
    CH_AT_EXIT_COLLECT_RECORDS,
    /* Once, after every atexit() handler of the program. */
    CH_AT_END_WRITE_RECORDS,
    CH_AT_END_CLOSE_FILE,
    CH_PROCESS_STEP_COUNT
};

/* For the life of the process. Adding a handler again does nothing. */
void ch_process_on(enum ch_process_step step, void (*handler)(void));

/* CUDA and CUPTI shut down in atexit() handlers, which they add at each of these stages. Handlers
 * run in reverse, so ours is added again after each stage, to run before theirs. */
enum ch_exit_watch {
    CH_WATCH_AFTER_TRACING,
    CH_WATCH_AFTER_FIRST_CALL,
    CH_WATCH_AFTER_CONTEXT,
    CH_WATCH_AFTER_REFUSAL, /* of the counters */
    CH_WATCH_AFTER_COUNTERS,
    CH_WATCH_AFTER_WARM_UP,
    CH_WATCH_AFTER_SAMPLER,
    CH_WATCH_AFTER_PC_SAMPLER,
    CH_WATCH_COUNT
};

void ch_process_watch_exit(enum ch_exit_watch stage);

/* Does nothing on any other thread. */
void ch_process_watch_main_thread(void);

#endif
