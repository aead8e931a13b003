/* NVTX v3 is compiled into the program. Each of its shared objects loads the library named in
 * NVTX_INJECTION64_PATH at its first NVTX call, and lets it fill in a table of functions. */
#ifndef CH_NVTX_H
#define CH_NVTX_H

#include "engine/service.h"
#include "format/records.h"

/* Names this library in that variable, unless another tool is named. */
extern const struct ch_service ch_nvtx_service;

/* The same for a timeline that may begin later: a shared object asks only once. */
void ch_nvtx_stand_by(void);

#endif
