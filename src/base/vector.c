#include "base/vector.h"

#include <stdint.h>
#include <string.h>

ch_status ch_vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t grown = CH_MAX(CH_MAX(*capacity * 2, wanted), 8);
    if (grown > SIZE_MAX / item_size)
        return ch_fail_memory();
    void *array;
    memcpy(&array, items, sizeof array);
    array = realloc(array, grown * item_size);
    if (!array)
        return ch_fail_memory();
    memcpy(items, &array, sizeof array);
    *capacity = grown;
    return CH_OK;
}
