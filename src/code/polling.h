/*
 * Whether machine code can wait for someone else. A kernel sees another's write only through an
 * atomic, a load that bypasses L1, or a fence, so one with none of these in a loop ends by itself.
 */
#ifndef CH_POLLING_H
#define CH_POLLING_H

#include <stdbool.h>
#include <stddef.h>

struct ch_polling {
    bool polls;     /* has such an instruction */
    bool loops;     /* around one */
    bool calls;     /* or jumps to where we cannot follow */
    bool calls_out; /* of its section, as it must for printf and malloc */
};

/* For code of an architecture that is not known, all are true. */
struct ch_polling ch_polling_scan(const char *code, size_t size, unsigned architecture);

#endif
