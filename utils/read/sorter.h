/* Sorts any number of entries in bounded memory, through a temporary file when they are many.
 * Entries with equal keys keep their order. A zeroed sorter is empty. */
#ifndef CH_SORTER_H
#define CH_SORTER_H

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct ch_sort_entry {
    uint64_t key, value;
};

struct ch_sorter {
    size_t chunk_size; /* the entries sorted in memory at once, or 0 for the usual number */
    CH_VECTOR(struct ch_sort_entry) chunk;
    size_t taken;
    FILE *spill;
    uint64_t spilled;
    CH_VECTOR(struct ch_sorted_part *) heap;
    ch_status status; /* why ch_sorter_next() stopped */
};

ch_status ch_sorter_add(struct ch_sorter *sorter, uint64_t key, uint64_t value);

/* Comes after the last add, and before the first next. */
ch_status ch_sorter_sort(struct ch_sorter *sorter);
bool ch_sorter_next(struct ch_sorter *sorter, struct ch_sort_entry *entry);

void ch_sorter_free(struct ch_sorter *sorter);

#endif
