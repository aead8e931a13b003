/* Buffered text, with whole numbers formatted by hand: printf() would take most of an export's
 * time.
 */
#ifndef CH_WRITE_OUTPUT_H
#define CH_WRITE_OUTPUT_H

#include "base/status.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct ch_output {
    FILE *file;
    int error; /* of the first write that failed */
    size_t used;
    char buffer[64 << 10];
};

void ch_output_flush(struct ch_output *out);

/* Fails once a write has failed. */
ch_status ch_output_status(const struct ch_output *out);

void ch_put_many(struct ch_output *out, const char *bytes, size_t size);

static inline void ch_put_bytes(struct ch_output *out, const char *bytes, size_t size)
{
    if (size > sizeof out->buffer - out->used) {
        ch_put_many(out, bytes, size);
        return;
    }
    memcpy(out->buffer + out->used, bytes, size);
    out->used += size;
}

static inline void ch_put(struct ch_output *out, const char *text)
{
    ch_put_bytes(out, text, strlen(text));
}

static inline void ch_put_char(struct ch_output *out, char character)
{
    ch_put_bytes(out, &character, 1);
}

void ch_put_unsigned(struct ch_output *out, uint64_t value);
void ch_put_signed(struct ch_output *out, int64_t value);
void ch_put_hex(struct ch_output *out, uint64_t value, int min_digits);

/* Writes value / 10^decimals, with all its decimals. */
void ch_put_fixed(struct ch_output *out, uint64_t value, unsigned decimals);

/* Writes digits that read back as exactly the same double, and a whole number as one. */
void ch_put_real(struct ch_output *out, double value);

#endif
