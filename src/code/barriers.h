/*
 * How many barriers each kernel uses, which limits its occupancy and which only its cubin tells.
 * Kernels are known by symbol, as in CUPTI's records. Has its own leaf lock.
 */
#ifndef CH_BARRIERS_H
#define CH_BARRIERS_H

#include <stddef.h>
#include <stdint.h>

/* Takes the kernel's .nv.info section, and the flags of its .text section. */
void ch_barriers_note(const char *symbol, const uint8_t *info, size_t size, uint64_t text_flags);

/* One more than the barriers; 0 for a symbol that is unknown, or whose kernels differ in them. */
uint32_t ch_barriers_plus_one(const char *symbol);

void ch_barriers_forget(void);

#endif
