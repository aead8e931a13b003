#include "front/run/stretches.h"

#include "base/map.h"
#include "base/vector.h"
#include "record/scope.h"

#include <pthread.h>

struct stretch {
    CH_VECTOR(uint64_t) tickets;
    size_t taken;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct ch_map stretches;                          /* those that have launches waiting */

static void free_stretch(void *item)
{
    struct stretch *stretch = item;
    if (stretch)
        ch_vector_free(&stretch->tickets);
    free(stretch);
}

static struct stretch *find_or_add(uint64_t key)
{
    struct stretch *stretch = ch_map_get(&stretches, key);
    if (stretch)
        return stretch;
    stretch = calloc(1, sizeof *stretch);
    if (stretch && ch_map_put(&stretches, key, stretch) == CH_OK)
        return stretch;
    free(stretch);
    return NULL;
}

uint64_t ch_stretches_join(uint64_t ticket, int device)
{
    static _Thread_local struct {
        uint64_t ticket, changes;
        int device;
    } current;
    uint64_t changes = ch_scope_changes();
    if (!current.ticket || current.changes != changes || current.device != device) {
        current.ticket = ticket;
        current.changes = changes;
        current.device = device;
    }
    pthread_mutex_lock(&lock);
    struct stretch *stretch = find_or_add(current.ticket);
    bool has_joined = stretch && ch_vector_push(&stretch->tickets, ticket) == CH_OK;
    pthread_mutex_unlock(&lock);
    return has_joined ? current.ticket : 0;
}

static void drop_if_empty(uint64_t key, const struct stretch *stretch)
{
    if (stretch && stretch->taken == stretch->tickets.count)
        free_stretch(ch_map_take(&stretches, key));
}

void ch_stretches_leave(uint64_t stretch, uint64_t ticket)
{
    pthread_mutex_lock(&lock);
    struct stretch *found = ch_map_get(&stretches, stretch);
    for (size_t i = found ? found->tickets.count : 0; found && i-- > found->taken;)
        if (found->tickets.items[i] == ticket)
            ch_vector_remove(&found->tickets, i);
    drop_if_empty(stretch, found);
    pthread_mutex_unlock(&lock);
}

uint64_t ch_stretches_take(uint64_t stretch)
{
    pthread_mutex_lock(&lock);
    struct stretch *found = ch_map_get(&stretches, stretch);
    uint64_t ticket =
        found && found->taken < found->tickets.count ? found->tickets.items[found->taken++] : 0;
    drop_if_empty(stretch, found);
    pthread_mutex_unlock(&lock);
    return ticket;
}

void ch_stretches_clear(void)
{
    pthread_mutex_lock(&lock);
    ch_map_free(&stretches, free_stretch);
    pthread_mutex_unlock(&lock);
}
