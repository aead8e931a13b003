/* The exports' numbers read back exactly, and short decimals stay short. */
#include "unit/seeded.h"
#include "write/output.h"

#include <float.h>
#include <math.h>

static struct ch_output out;

static const char *taken(void)
{
    out.buffer[out.used] = '\0';
    out.used = 0;
    return out.buffer;
}

static void expect(const char *wanted)
{
    const char *got = taken();
    if (!tap_ok(!strcmp(got, wanted), "%s", wanted))
        tap_note("got %s", got);
}

static bool reads_back(double value)
{
    ch_put_real(&out, value);
    return strtod(taken(), NULL) == value;
}

static void test_round_trips(void)
{
    size_t wrong = 0;
    for (int i = 0; i < 300000; i++) {
        uint64_t bits = (uint64_t)seeded_below(1 << 27) << 26 | seeded_below(1 << 26);
        wrong += !reads_back(ldexp((double)bits, (int)seeded_below(110) - 90));
        wrong += !reads_back((double)(bits >> seeded_below(53)) / 1e9);
    }
    tap_equal(wrong, 0, "random doubles and decimals read back exactly");
    for (int exponent = DBL_MIN_EXP - DBL_MANT_DIG; exponent < DBL_MAX_EXP; exponent++) {
        double power = ldexp(1, exponent);
        wrong += !reads_back(power) + !reads_back(nextafter(power, 0)) +
                 !reads_back(-nextafter(power, INFINITY));
    }
    tap_equal(wrong, 0, "so do powers of two, and their neighbours");
}

int main(void)
{
    static const char *const reals[] = {"0",
                                        "0.1",
                                        "-2.5",
                                        "99.99",
                                        "0.30000000000000004",
                                        "1e-05",
                                        "1e-07",
                                        "999999.999999999",
                                        "1.0000000000000001e+300",
                                        "9007199254740992",
                                        "18446744073709549568"};
    for (size_t i = 0; i < sizeof reals / sizeof *reals; i++) {
        ch_put_real(&out, strtod(reals[i], NULL));
        expect(reals[i]);
    }
    ch_put_unsigned(&out, UINT64_MAX);
    expect("18446744073709551615");
    ch_put_signed(&out, INT64_MIN);
    expect("-9223372036854775808");
    ch_put_fixed(&out, 7, 3);
    expect("0.007");
    ch_put_fixed(&out, 1000, 3);
    expect("1.000");
    test_round_trips();
    return tap_done();
}
