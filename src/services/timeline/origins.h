/*
 * Whose work an activity record describes. What we run from within one of the program's calls
 * carries that call's correlation id, so it is told apart by its stream.
 */
#ifndef CH_ORIGINS_H
#define CH_ORIGINS_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

/* Correlation ids that can pass between a call and its record. */
enum { CH_ORIGIN_SLOTS = 1 << 19 };

struct ch_origin {
    uint32_t correlation;
    uint32_t account;          /* 0 for none */
    uint32_t symbol_hash;      /* if not 0, a kernel of another name is CUPTI's own */
    uint32_t local_bytes : 29; /* of a kernel that was launched alone; CUPTI's records give 0 */
    bool is_on_timeline : 1, is_graph : 1, is_serialised : 1;
};

enum ch_origin_verdict { CH_ORIGIN_PROGRAM, CH_ORIGIN_NOT_WANTED, CH_ORIGIN_FORGOTTEN };

/* Needs the gate. The rest are safe from any thread. */
ch_status ch_origins_prepare(void);

void ch_origins_add(const struct ch_origin *origin);
void ch_origins_add_own_stream(uint32_t stream);
enum ch_origin_verdict ch_origins_find(uint32_t correlation, uint32_t stream,
                                       struct ch_origin *origin);

#endif
