#include "code/barriers.h"

#include "base/hash.h"
#include "base/map.h"

#include <pthread.h>

enum { MOST_BARRIERS = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ch_map kernels;           /* from a symbol's hash to a place in `answers` */
static char answers[MOST_BARRIERS + 2]; /* the index is the answer, so nothing is allocated */

/* Newer cubins have an attribute. Older ones keep the number in the flags of the code. */
static unsigned count_in(const uint8_t *info, size_t size, uint64_t text_flags)
{
    enum { HEAD = 4, HAS_TAIL = 4, NUM_BARRIERS = 0x4c, FLAGS_SHIFT = 20, FLAGS_MASK = 0x1f };
    for (size_t at = 0; at + HEAD <= size; at += HEAD) {
        const uint8_t *attribute = info + at;
        if (attribute[1] == NUM_BARRIERS)
            return attribute[2];
        if (attribute[0] == HAS_TAIL)
            at += attribute[2] | (size_t)attribute[3] << 8;
    }
    return text_flags >> FLAGS_SHIFT & FLAGS_MASK;
}

void ch_barriers_note(const char *symbol, const uint8_t *info, size_t size, uint64_t text_flags)
{
    unsigned count = count_in(info, size, text_flags);
    char *answer = count <= MOST_BARRIERS ? &answers[count + 1] : answers;
    uint64_t key = ch_hash_text(symbol);
    pthread_mutex_lock(&lock);
    const char *earlier = ch_map_get(&kernels, key);
    (void)ch_map_put(&kernels, key, earlier && earlier != answer ? answers : answer);
    pthread_mutex_unlock(&lock);
}

uint32_t ch_barriers_plus_one(const char *symbol)
{
    uint64_t key = ch_hash_text(symbol);
    pthread_mutex_lock(&lock);
    const char *answer = ch_map_get(&kernels, key);
    pthread_mutex_unlock(&lock);
    return answer ? (uint32_t)(answer - answers) : 0;
}

void ch_barriers_forget(void)
{
    pthread_mutex_lock(&lock);
    ch_map_free(&kernels, NULL);
    pthread_mutex_unlock(&lock);
}
