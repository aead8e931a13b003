/* The stream captures in progress. While there is one, nothing may be synchronised or saved. */
#ifndef CH_CAPTURES_H
#define CH_CAPTURES_H

#include "base/status.h"

#include <cuda.h>
#include <stdbool.h>

bool ch_captures_are_known(void);

/* These two also heed one from before the attach that cannot be ruled out. */
bool ch_captures_active(void);
ch_status ch_captures_check_none(void);

/* At the entry of a call that may begin one. */
void ch_captures_expect(CUcontext context, CUstream stream);

/* At the exit of a call that may have begun or ended one: asks the driver which go on. */
void ch_captures_review(CUcontext current);

/* Whether work queued on the stream is captured. Also finds captures that are older than we are. */
bool ch_captures_has(CUcontext context, CUstream stream);

/* The same, with no driver call where there is none, and true if in doubt. */
bool ch_captures_may_take(CUstream stream);

/* At the entry of a call that may end one: whether its start was seen. */
bool ch_captures_saw_start(CUstream stream);

void ch_captures_forget_stream(CUstream stream);

/* With NULL, of every context. */
void ch_captures_forget(CUcontext context);

#endif
