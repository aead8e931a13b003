/* What every table of a report is made of: items that are found by key, and made when first met. */
#ifndef CH_ANALYSE_KEYED_H
#define CH_ANALYSE_KEYED_H

#include "base/map.h"
#include "base/vector.h"

/* A zeroed one is empty. */
struct ch_keyed {
    CH_VECTOR(void *) list; /* in the order met, until sorted */
    struct ch_map by_hash;
};

/* An item begins with its key, which must have no padding; the rest of a new one is zeros. Returns
 * NULL if out of memory. */
void *ch_keyed_find(struct ch_keyed *table, const void *key, size_t key_size, size_t item_size);

/* The same, but NULL if there is none yet. */
void *ch_keyed_get(const struct ch_keyed *table, const void *key, size_t key_size);

#define CH_KEYED_FIND(table, key, type)                                                            \
    ((type *)ch_keyed_find(table, &(key), sizeof(key), sizeof(type)))

/* `compare` gets the items themselves. Ties keep their order. */
void ch_keyed_sort(struct ch_keyed *table, int (*compare)(const void *, const void *));

/* Passes each item to `release`, unless that is NULL, and then frees it. */
void ch_keyed_free(struct ch_keyed *table, void (*release)(void *item));

/* Gives equal texts one address, so that those of different processes can be parts of keys. */
struct ch_texts {
    struct ch_map by_address, by_hash;
    CH_VECTOR(char *) adopted;
};

/* The text must outlast the pool. Returns NULL if out of memory. */
const char *ch_texts_share(struct ch_texts *texts, const char *text);
/* The same for a text from malloc(), or NULL, which the pool frees. */
const char *ch_texts_adopt(struct ch_texts *texts, char *text);
void ch_texts_free(struct ch_texts *texts);

#endif
