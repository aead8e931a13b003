/* FNV-1a. */
#ifndef CH_HASH_H
#define CH_HASH_H

#include <stdint.h>

static inline uint64_t ch_hash_text(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
    return hash;
}

#endif
