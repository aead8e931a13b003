#include "services/timeline/origins.h"

#include "base/map.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* With a lock, a launch would wait for the thread that decodes. The first word has the correlation
 * id; it is written first and read last, so a reader that finds its id has read no newer origin. */
struct slot {
    _Atomic uint64_t words[2];
};

_Static_assert(sizeof(struct ch_origin) == sizeof(struct slot), "an origin fills a slot");

static struct slot *_Atomic slots;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct ch_map own_streams;                        /* CUPTI never uses an id again */

ch_status ch_origins_prepare(void)
{
    if (!slots)
        slots = calloc(CH_ORIGIN_SLOTS, sizeof(struct slot));
    return slots ? CH_OK : ch_fail_memory();
}

void ch_origins_add(const struct ch_origin *origin)
{
    struct slot *slot = slots + origin->correlation % CH_ORIGIN_SLOTS;
    uint64_t words[2];
    memcpy(words, origin, sizeof words);
    atomic_store_explicit(&slot->words[0], words[0], memory_order_relaxed);
    atomic_store_explicit(&slot->words[1], words[1], memory_order_release);
}

void ch_origins_add_own_stream(uint32_t stream)
{
    pthread_mutex_lock(&lock);
    (void)ch_map_put(&own_streams, stream, &own_streams); /* tried again at the next overhead */
    pthread_mutex_unlock(&lock);
}

enum ch_origin_verdict ch_origins_find(uint32_t correlation, uint32_t stream,
                                       struct ch_origin *origin)
{
    struct slot *slot = slots + correlation % CH_ORIGIN_SLOTS;
    uint64_t words[2];
    words[1] = slot->words[1];
    words[0] = slot->words[0];
    memcpy(origin, words, sizeof words);
    pthread_mutex_lock(&lock);
    bool is_ours = ch_map_get(&own_streams, stream);
    pthread_mutex_unlock(&lock);
    if (is_ours || !origin->correlation)
        return CH_ORIGIN_NOT_WANTED;
    if (origin->correlation == correlation)
        return CH_ORIGIN_PROGRAM;
    bool is_overwritten = (int32_t)(origin->correlation - correlation) > 0; /* ids wrap */
    return is_overwritten ? CH_ORIGIN_FORGOTTEN : CH_ORIGIN_NOT_WANTED;
}
