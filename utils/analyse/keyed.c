#include "analyse/keyed.h"

#include "base/hash.h"

#include <string.h>

/* Lies before each item. */
struct prefix {
    _Alignas(max_align_t) size_t order;
};

static uint64_t hash_bytes(const unsigned char *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, CH_MIN(sizeof word, size - at));
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return hash;
}

static struct prefix *prefix_of(void *item)
{
    return (struct prefix *)item - 1;
}

/* If there is no such item, it leaves the hash at a free place. */
static void *probe(const struct ch_keyed *table, const void *key, size_t key_size, uint64_t *hash)
{
    void *item;
    while ((item = ch_map_get(&table->by_hash, *hash)) && memcmp(item, key, key_size) != 0)
        ++*hash;
    return item;
}

void *ch_keyed_get(const struct ch_keyed *table, const void *key, size_t key_size)
{
    return probe(table, key, key_size, &(uint64_t){hash_bytes(key, key_size)});
}

void *ch_keyed_find(struct ch_keyed *table, const void *key, size_t key_size, size_t item_size)
{
    uint64_t hash = hash_bytes(key, key_size);
    void *item = probe(table, key, key_size, &hash);
    if (item)
        return item;

    struct prefix *prefix = calloc(1, sizeof *prefix + item_size);
    if (!prefix || ch_vector_reserve(&table->list, 1) != CH_OK ||
        ch_map_put(&table->by_hash, hash, prefix + 1) != CH_OK) {
        free(prefix);
        return NULL;
    }
    prefix->order = table->list.count;
    return table->list.items[table->list.count++] = memcpy(prefix + 1, key, key_size);
}

static int compare_items(const void *left, const void *right, void *context)
{
    int (**compare)(const void *, const void *) = context;
    void *a = *(void *const *)left, *b = *(void *const *)right;
    int order = (*compare)(a, b);
    return order ? order : prefix_of(a)->order < prefix_of(b)->order ? -1 : 1;
}

void ch_keyed_sort(struct ch_keyed *table, int (*compare)(const void *, const void *))
{
    if (table->list.count)
        qsort_r(table->list.items, table->list.count, sizeof(void *), compare_items, &compare);
}

void ch_keyed_free(struct ch_keyed *table, void (*release)(void *item))
{
    for (size_t i = 0; i < table->list.count; i++) {
        if (release)
            release(table->list.items[i]);
        free(prefix_of(table->list.items[i]));
    }
    ch_vector_free(&table->list);
    ch_map_free(&table->by_hash, NULL);
}

static const char *share_by_content(struct ch_texts *texts, const char *text)
{
    uint64_t hash = ch_hash_text(text);
    for (const char *known; (known = ch_map_get(&texts->by_hash, hash)); hash++)
        if (!strcmp(known, text))
            return known;
    return ch_map_put(&texts->by_hash, hash, (char *)text) == CH_OK ? text : NULL;
}

/* A kernel's name can be kilobytes long, so it is read only the first time that it is met. */
const char *ch_texts_share(struct ch_texts *texts, const char *text)
{
    const char *shared = ch_map_get(&texts->by_address, (uintptr_t)text);
    if (shared)
        return shared;
    shared = share_by_content(texts, text);
    if (!shared || ch_map_put(&texts->by_address, (uintptr_t)text, (char *)shared) != CH_OK)
        return NULL;
    return shared;
}

const char *ch_texts_adopt(struct ch_texts *texts, char *text)
{
    bool has_room = text && ch_vector_reserve(&texts->adopted, 1) == CH_OK;
    const char *shared = has_room ? share_by_content(texts, text) : NULL;
    if (shared && shared == text)
        texts->adopted.items[texts->adopted.count++] = text;
    else
        free(text);
    return shared;
}

void ch_texts_free(struct ch_texts *texts)
{
    for (size_t i = 0; i < texts->adopted.count; i++)
        free(texts->adopted.items[i]);
    ch_vector_free(&texts->adopted);
    ch_map_free(&texts->by_address, NULL);
    ch_map_free(&texts->by_hash, NULL);
}
