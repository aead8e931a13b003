/* Puts numbers into a line of text, several times faster than printf. */
#ifndef CH_WRITE_SASS_LINE_H
#define CH_WRITE_SASS_LINE_H

#include "base/vector.h"

#include <stdint.h>

/* Room for a record's masks and addresses. */
enum { CH_LINE_BYTES = 1024 };

static inline char *ch_put_bare_hex(char *out, uint64_t number, int least_digits)
{
    int digits = CH_MAX(least_digits, (64 - __builtin_clzll(number | 1) + 3) / 4);
    while (digits--)
        *out++ = "0123456789abcdef"[number >> 4 * digits & 0xf];
    return out;
}

static inline char *ch_put_prefixed_hex(char *out, uint64_t number, int least_digits, char after)
{
    *out++ = '0';
    *out++ = 'x';
    out = ch_put_bare_hex(out, number, least_digits);
    *out = after;
    return out + 1;
}

#endif
