/* NVTX v3 is compiled into the program. Each of its shared objects loads the library named in
 * NVTX_INJECTION64_PATH at its first NVTX call, and lets it fill in a table of functions. */
#ifndef CH_NVTX_H
#define CH_NVTX_H

#include "engine/service.h"
#include "format/records.h"

/* The handle of a domain or a registered string is its text's id, moved up so that it is never
 * NULL. */
static inline ch_string_id ch_nvtx_id_of(const void *handle)
{
    return handle ? (ch_string_id)((uintptr_t)handle - 1) : 0;
}

/* Names this library in that variable, unless another tool is named. */
extern const struct ch_service ch_nvtx_service;

/* The same for a timeline that may begin later: a shared object asks only once. */
void ch_nvtx_stand_by(void);

#endif
