/* The stream captures in progress. While there is one, nothing may be synchronised or saved. */
#ifndef CH_CAPTURES_H
#define CH_CAPTURES_H

#include <cuda.h>
#include <stdbool.h>

#define CH_CAPTURE_TEXT "a stream was being captured, during which nothing can be counted"

bool ch_captures_active(void);

/* At the entry of a call that may begin one. */
void ch_captures_expect(CUcontext context, CUstream stream);

/* At the exit of a call that may have begun or ended one: asks the driver which go on. */
void ch_captures_review(void);

/* Whether work queued on the stream is captured. Also finds captures that are older than we are. */
bool ch_captures_has(CUcontext context, CUstream stream);

/* Looks for one from before the attach. Only a blocking stream's can be found in this way. */
void ch_captures_find_older(CUcontext context);

void ch_captures_forget_stream(CUstream stream);

/* With NULL, of every context. */
void ch_captures_forget(CUcontext context);

#endif
