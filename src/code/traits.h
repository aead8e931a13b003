/*
 * What the records of a kernel need of its cubin. CUPTI names kernels by symbol, and may report one
 * after its cubin is gone, so these outlast the cubin. Has its own leaf lock.
 */
#ifndef CH_TRAITS_H
#define CH_TRAITS_H

#include <stdbool.h>
#include <stdint.h>

struct ch_traits {
    uint32_t barriers_plus_one; /* 0 for a symbol that is unknown, or whose kernels differ in it */
    bool is_parent;             /* it can launch other kernels, of which CUPTI gives no record */
};

void ch_traits_note(const char *symbol, unsigned barriers, bool is_parent);
struct ch_traits ch_traits_of(const char *symbol);
void ch_traits_forget(void);

#endif
