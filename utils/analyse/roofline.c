#include "analyse/roofline.h"

#include <math.h>
#include <stddef.h>

/* Below this share of every roof, something else holds a kernel back, such as latency. */
static const double least_bound_share = 0.6;

static double real_flops(const struct ch_roofline_sum *sum, enum ch_precision precision)
{
    double stray = precision == CH_FP16 ? 4.0 * CH_STRAY_HFMA2 * sum->threads : 0;
    return sum->flops[precision] - stray;
}

/* The one that keeps its units busy the longest; or if a peak is not known, with the most flops. */
static bool find_main_precision(const struct ch_roofline_sum *sum,
                                const struct ch_record_device *device, enum ch_precision *main)
{
    bool has_peaks = true;
    for (int i = 0; i < CH_PRECISION_COUNT; i++)
        has_peaks &= !(real_flops(sum, i) > 0) || ch_device_peak(device, i) > 0;
    double most = 0;
    for (int i = 0; i < CH_PRECISION_COUNT; i++) {
        double weight = real_flops(sum, i) / (has_peaks ? ch_device_peak(device, i) : 1);
        if (weight > most) {
            most = weight;
            *main = i;
        }
    }
    return most > 0;
}

static void add_point(const struct ch_roofline_sum *sum, const struct ch_record_device *device,
                      struct ch_roofline_place *place)
{
    place->flops = sum->flops[place->precision];
    place->flops_per_second = 1e9 * place->flops / sum->ns;
    place->dram_intensity = place->flops / sum->dram_bytes;
    place->l2_intensity = place->flops / sum->l2_bytes;
    double peak = ch_device_peak(device, place->precision);
    place->shares[CH_ROOF_COMPUTE] = place->flops_per_second / peak;
    if (!isnan(peak))
        place->roof = fmin(peak, fmin(place->dram_intensity * ch_device_dram_peak(device),
                                      place->l2_intensity * 1e9 * sum->l2_peak_bytes / sum->ns));
}

static void add_bound(struct ch_roofline_place *place)
{
    for (int i = 0; i < CH_ROOF_COUNT; i++) {
        if (!isfinite(place->shares[i]) || place->shares[i] <= place->share)
            continue;
        place->share = place->shares[i];
        place->bound = place->share >= least_bound_share ? ch_roof_word(i) : NULL;
    }
}

struct ch_roofline_place ch_roofline_place(const struct ch_roofline_sum *sum,
                                           const struct ch_record_device *device)
{
    struct ch_roofline_place place = {.roof = NAN,
                                      .dram_bytes_per_second = 1e9 * sum->dram_bytes / sum->ns,
                                      .l2_bytes_per_second = 1e9 * sum->l2_bytes / sum->ns,
                                      .shares[CH_ROOF_COMPUTE] = NAN,
                                      .shares[CH_ROOF_L2] = sum->l2_bytes / sum->l2_peak_bytes,
                                      .share = NAN};
    place.shares[CH_ROOF_MEMORY] = place.dram_bytes_per_second / ch_device_dram_peak(device);
    /* The little that such a kernel does outside the tensor cores would put it in a wrong place. */
    place.lacks_flops =
        sum->uncounted_flops > sum->flops[CH_FP16] + sum->flops[CH_FP32] + sum->flops[CH_FP64];
    place.has_point = !place.lacks_flops && find_main_precision(sum, device, &place.precision);
    if (place.has_point)
        add_point(sum, device, &place);
    add_bound(&place);
    if (place.lacks_flops || (place.has_point && isnan(place.roof)))
        place.bound = NULL; /* it may be nearer to the roof that is not known */
    return place;
}

const char *ch_roof_word(enum ch_roof roof)
{
    static const char *const words[CH_ROOF_COUNT] = {"compute", "memory", "l2"};
    return words[roof];
}
