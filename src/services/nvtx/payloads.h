/* NVTX's payload extension, whose calls describe a range in structs of the program's own. */
#ifndef CH_NVTX_PAYLOADS_H
#define CH_NVTX_PAYLOADS_H

#include "format/records.h"

#if !__has_include(<nvtx3/nvToolsExt.h>)
#error "this CUDA Toolkit lacks the NVTX headers: install them, or configure with --disable-trace"
#endif
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

/* The handle of a domain or a registered string is its text's id, moved up so that it is never
 * NULL. */
static inline ch_string_id ch_nvtx_id_of(const void *handle)
{
    return handle ? (ch_string_id)((uintptr_t)handle - 1) : 0;
}

/* Takes an nvtxExtModuleInfo_t, of any extension. */
void ch_nvtx_payloads_install(void *module);

/* Adds to the range what the attributes' payloads say, if they have any of that kind. */
void ch_nvtx_payloads_read(const nvtxEventAttributes_t *given, struct ch_record_range *range);

#endif
