/* A window: a backup, and a recording of the work that the program has queued since. */
#ifndef CH_WINDOW_H
#define CH_WINDOW_H

#include "methods/replay/state.h"

/* At a call's entry: records its work in the open window if it can join; else closes the window. */
bool ch_window_join(struct ch_replay *self, const struct ch_request *request);

/* Opens a window with the work as its first. */
ch_status ch_window_open(struct ch_replay *self, const struct ch_request *request,
                         const struct ch_method *method);

/* At the call's exit. Keeps the work if it was queued, and closes the window if that is due. */
void ch_window_commit(struct ch_replay *self, bool succeeded);

/* Replays the window, and settles every claim in it. */
void ch_window_close(struct ch_replay *self, const char *why);

/* Whether the observer's values would take more than about a third of a second to get. */
bool ch_window_is_slow_to_close(const struct ch_replay *self);

bool ch_window_has_function(const struct ch_window *window, CUfunction function);

/* For a context that is gone. */
void ch_window_forget(struct ch_replay *self);

#endif
