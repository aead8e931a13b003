/* What is worked out once for each kernel's name. Safe from any thread. */
#ifndef CH_SYMBOLS_H
#define CH_SYMBOLS_H

#include "code/kernel.h"
#include "format/records.h"

#include <cuda.h>
#include <stdbool.h>

struct ch_symbol {
    ch_string_id symbol, name;
    bool is_excluded;
    uint32_t local_bytes; /* of the graph nodes of this name, or 0 if they differ */
    bool is_in_graph;
};

struct ch_symbol ch_symbols_find(const char *symbol);

/* Asks the driver, and gives 0 if it cannot say. */
uint32_t ch_symbols_local_bytes(CUfunction kernel);

void ch_symbols_note_graph_kernel(const struct ch_kernel *kernel);

/* Never 0. */
uint32_t ch_symbols_hash(const char *symbol);

/* For when the exclusions have been read again. */
void ch_symbols_forget(void);

#endif
