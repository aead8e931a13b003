#include "write/output.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

enum { MAX_NUMBER = 32 };

void ch_output_flush(struct ch_output *out)
{
    if (!out->error &&
        (fwrite(out->buffer, 1, out->used, out->file) != out->used || fflush(out->file)))
        out->error = errno ? errno : EIO;
    out->used = 0;
}

ch_status ch_output_status(const struct ch_output *out)
{
    return out->error ? ch_fail(CH_ESYSTEM, "cannot write the export: %s", strerror(out->error))
                      : CH_OK;
}

void ch_put_many(struct ch_output *out, const char *bytes, size_t size)
{
    while (size) {
        ch_output_flush(out);
        out->used = size < sizeof out->buffer ? size : sizeof out->buffer;
        memcpy(out->buffer, bytes, out->used);
        bytes += out->used;
        size -= out->used;
    }
}

static unsigned count_digits(uint64_t value)
{
    unsigned count = 1;
    for (uint64_t limit = 10; count < 20 && value >= limit; limit *= 10)
        count++;
    return count;
}

void ch_put_fixed(struct ch_output *out, uint64_t value, unsigned decimals)
{
    if (sizeof out->buffer - out->used < MAX_NUMBER)
        ch_output_flush(out);
    unsigned digits = count_digits(value);
    char *start = out->buffer + out->used;
    char *at = start + (digits > decimals ? digits : decimals + 1) + (decimals > 0);
    out->used += (size_t)(at - start);
    for (unsigned i = 0; i < decimals; i++, value /= 10)
        *--at = (char)('0' + value % 10);
    if (decimals)
        *--at = '.';
    for (; at > start; value /= 10)
        *--at = (char)('0' + value % 10);
}

void ch_put_unsigned(struct ch_output *out, uint64_t value)
{
    if (value < 10)
        ch_put_char(out, (char)('0' + value));
    else
        ch_put_fixed(out, value, 0);
}

void ch_put_signed(struct ch_output *out, int64_t value)
{
    if (value < 0)
        ch_put_char(out, '-');
    ch_put_unsigned(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void ch_put_hex(struct ch_output *out, uint64_t value, int min_digits)
{
    char text[MAX_NUMBER];
    snprintf(text, sizeof text, "%0*" PRIx64, min_digits, value);
    ch_put(out, text);
}

void ch_put_real(struct ch_output *out, double value)
{
    /* Most values are counts, which need no call of printf. */
    if (value >= 0 && value < 0x1p64 && value == (double)(uint64_t)value) {
        ch_put_unsigned(out, (uint64_t)value);
        return;
    }
    /* Finding the fewest digits would take three calls, so only a short decimal gets fewer. */
    bool is_short = fabs(value) < 1e6 && round(value * 1e9) / 1e9 == value;
    char text[MAX_NUMBER];
    strfromd(text, sizeof text, is_short ? "%.15g" : "%.17g", value);
    ch_put(out, text);
}
