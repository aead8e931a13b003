#include "base/map.h"

#include <stdlib.h>

static size_t home_of(const struct ch_map *map, uint64_t key)
{
    return (size_t)((key * 0x9e3779b97f4a7c15U) >> 32) & (map->capacity - 1);
}

/* The slot that holds the key, or the empty one where it belongs. */
static struct ch_map_slot *slot_of(const struct ch_map *map, uint64_t key)
{
    size_t i = home_of(map, key);
    while (map->slots[i].value && map->slots[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

static ch_status grow(struct ch_map *map)
{
    struct ch_map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return ch_fail_memory();
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *slot_of(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return CH_OK;
}

void *ch_map_get(const struct ch_map *map, uint64_t key)
{
    return map->count ? slot_of(map, key)->value : NULL;
}

ch_status ch_map_put(struct ch_map *map, uint64_t key, void *value)
{
    if (2 * (map->count + 1) > map->capacity)
        CH_TRY(grow(map));
    struct ch_map_slot *slot = slot_of(map, key);
    map->count += !slot->value;
    *slot = (struct ch_map_slot){key, value};
    return CH_OK;
}

void *ch_map_take(struct ch_map *map, uint64_t key)
{
    void *value = ch_map_get(map, key);
    if (!value)
        return NULL;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot_of(map, key) - map->slots);
    /* Later entries of the run move back, unless that would put them before their home. */
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - home_of(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return value;
}

void ch_map_remove_where(struct ch_map *map,
                         bool (*matches)(const void *value, const void *argument),
                         const void *argument, void (*release)(void *value))
{
    /* Taking an entry may move another into its slot. */
    for (size_t i = 0; i < map->capacity; i++)
        while (map->slots[i].value && matches(map->slots[i].value, argument))
            release(ch_map_take(map, map->slots[i].key));
}

void ch_map_free(struct ch_map *map, void (*release)(void *value))
{
    for (size_t i = 0; release && i < map->capacity; i++)
        if (map->slots[i].value)
            release(map->slots[i].value);
    free(map->slots);
    *map = (struct ch_map){0};
}
