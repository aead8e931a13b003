#include "trace/origins.h"

#include "base/map.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct ch_origin *slots;
static struct ch_map own_streams; /* CUPTI never uses an id again */

ch_status ch_origins_prepare(void)
{
    pthread_mutex_lock(&lock);
    if (!slots)
        slots = calloc(CH_ORIGIN_SLOTS, sizeof *slots);
    pthread_mutex_unlock(&lock);
    return slots ? CH_OK : ch_fail_memory();
}

void ch_origins_add(const struct ch_origin *origin)
{
    pthread_mutex_lock(&lock);
    slots[origin->correlation % CH_ORIGIN_SLOTS] = *origin;
    pthread_mutex_unlock(&lock);
}

void ch_origins_add_own_stream(uint32_t stream)
{
    pthread_mutex_lock(&lock);
    (void)ch_map_put(&own_streams, stream, &own_streams); /* tried again at the next call */
    pthread_mutex_unlock(&lock);
}

enum ch_origin_verdict ch_origins_find(uint32_t correlation, uint32_t stream,
                                       struct ch_origin *origin)
{
    pthread_mutex_lock(&lock);
    bool is_ours = ch_map_get(&own_streams, stream);
    *origin = slots[correlation % CH_ORIGIN_SLOTS];
    pthread_mutex_unlock(&lock);
    if (is_ours || !origin->correlation)
        return CH_ORIGIN_NOT_WANTED;
    if (origin->correlation == correlation)
        return CH_ORIGIN_PROGRAM;
    bool is_overwritten = (int32_t)(origin->correlation - correlation) > 0; /* ids wrap */
    return is_overwritten ? CH_ORIGIN_FORGOTTEN : CH_ORIGIN_NOT_WANTED;
}
