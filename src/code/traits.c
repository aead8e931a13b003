#include "code/traits.h"

#include "base/hash.h"
#include "base/map.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_BARRIERS = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ch_map kernels; /* by the hash of the symbol */

void ch_traits_note(const char *symbol, unsigned barriers, bool is_parent)
{
    struct ch_traits new = {barriers <= MOST_BARRIERS ? barriers + 1 : 0, is_parent};
    uint64_t key = ch_hash_text(symbol);
    pthread_mutex_lock(&lock);
    struct ch_traits *known = ch_map_get(&kernels, key);
    if (known) {
        known->is_parent |= is_parent;
        if (known->barriers_plus_one != new.barriers_plus_one)
            known->barriers_plus_one = 0;
    } else if ((known = malloc(sizeof *known))) {
        *known = new;
        if (ch_map_put(&kernels, key, known) != CH_OK)
            free(known);
    }
    pthread_mutex_unlock(&lock);
}

struct ch_traits ch_traits_of(const char *symbol)
{
    uint64_t key = ch_hash_text(symbol);
    pthread_mutex_lock(&lock);
    const struct ch_traits *known = ch_map_get(&kernels, key);
    struct ch_traits traits = known ? *known : (struct ch_traits){0};
    pthread_mutex_unlock(&lock);
    return traits;
}

void ch_traits_forget(void)
{
    pthread_mutex_lock(&lock);
    ch_map_free(&kernels, free);
    pthread_mutex_unlock(&lock);
}
