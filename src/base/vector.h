/* A growable array. A zeroed one is empty. */
#ifndef CH_VECTOR_H
#define CH_VECTOR_H

#include "base/status.h"

#include <stddef.h>
#include <stdlib.h>

#define CH_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CH_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CH_MAX(a, b) ((a) > (b) ? (a) : (b))

#define CH_VECTOR(type)                                                                            \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

/* `items` is the address of the array's pointer. */
ch_status ch_vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* Makes room for `extra` more items. */
#define ch_vector_reserve(vector, extra)                                                           \
    ((vector)->count + (extra) <= (vector)->capacity                                               \
         ? CH_OK                                                                                   \
         : ch_vector_grow(&(vector)->items, &(vector)->capacity, (vector)->count + (extra),        \
                          sizeof(__typeof__(*(vector)->items))))

#define ch_vector_push(vector, ...)                                                                \
    (ch_vector_reserve(vector, 1) == CH_OK                                                         \
         ? ((vector)->items[(vector)->count++] = (__VA_ARGS__), CH_OK)                             \
         : CH_ENOMEM)

/* Fills the gap with the last item. */
#define ch_vector_remove(vector, index)                                                            \
    ((vector)->items[index] = (vector)->items[(vector)->count - 1], (void)(vector)->count--)

#define ch_vector_free(vector)                                                                     \
    (free((vector)->items), (vector)->items = NULL,                                                \
     (void)((vector)->count = (vector)->capacity = 0))

#endif
