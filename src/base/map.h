/* A hash table from 64-bit keys (handles, hashes) to pointers. A zeroed one is empty. */
#ifndef CH_MAP_H
#define CH_MAP_H

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ch_map {
    struct ch_map_slot {
        uint64_t key;
        void *value; /* NULL in an empty slot */
    } * slots;
    size_t count, capacity;
};

void *ch_map_get(const struct ch_map *map, uint64_t key);

/* Adds or replaces. The value must not be NULL. */
ch_status ch_map_put(struct ch_map *map, uint64_t key, void *value);

/* Returns the value that was removed, or NULL. */
void *ch_map_take(struct ch_map *map, uint64_t key);

void ch_map_remove_where(struct ch_map *map,
                         bool (*matches)(const void *value, const void *argument),
                         const void *argument, void (*release)(void *value));

/* Empties the map, passing each value to `release` unless that is NULL. */
void ch_map_free(struct ch_map *map, void (*release)(void *value));

#endif
