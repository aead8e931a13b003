/* What is worked out once for each kernel's name. Safe from any thread. */
#ifndef CH_SYMBOLS_H
#define CH_SYMBOLS_H

#include "store/records.h"

#include <cuda.h>
#include <stdbool.h>

struct ch_symbol {
    ch_string_id symbol, name;
    bool is_excluded;
    uint32_t local_bytes;
};

struct ch_symbol ch_symbols_find(const char *symbol);

/* Asks the driver for the kernel's local memory, which CUPTI's records give as 0. */
void ch_symbols_note_kernel(CUfunction kernel);

/* Never 0. */
uint32_t ch_symbols_hash(const char *symbol);

/* For when the exclusions have been read again. */
void ch_symbols_forget(void);

#endif
