#include "export/output.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

enum { MAX_NUMBER = 32, MAX_DECIMALS = 22, MANTISSA_BITS = 53 };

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

/* The value is mantissa / 2^shift exactly. This tries more and more decimals, in exact integers,
 * until the rounded number is nearer to the value than to either neighbouring double. */
static bool put_fraction(struct ch_output *out, double value)
{
    int exponent = 0;
    uint64_t mantissa = (uint64_t)(frexp(value, &exponent) * 0x1p53);
    unsigned shift = (unsigned)(MANTISSA_BITS - exponent);
    unsigned margin = mantissa == UINT64_C(1) << (MANTISSA_BITS - 1) ? 4 : 2;
    __uint128_t power = 10, half = (__uint128_t)1 << (shift - 1);
    for (unsigned decimals = 1; decimals <= MAX_DECIMALS; decimals++, power *= 10) {
        __uint128_t exact = mantissa * power, digits = (exact + half) >> shift;
        __uint128_t rounded = digits << shift;
        if ((rounded > exact ? rounded - exact : exact - rounded) * margin < power) {
            ch_put_fixed(out, (uint64_t)digits, decimals);
            return true;
        }
    }
    return false;
}

static void put_with_exponent(struct ch_output *out, double value)
{
    char text[MAX_NUMBER];
    snprintf(text, sizeof text, "%.15g", value);
    if (strtod(text, NULL) != value)
        snprintf(text, sizeof text, "%.17g", value);
    ch_put(out, text);
}

void ch_put_real(struct ch_output *out, double value)
{
    if (value < 0)
        ch_put_char(out, '-');
    value = fabs(value);
    if (value < 0x1p64 && value == (double)(uint64_t)value)
        ch_put_unsigned(out, (uint64_t)value);
    else if (!(value >= 1e-5 && value < 0x1p52 && put_fraction(out, value)))
        put_with_exponent(out, value);
}
