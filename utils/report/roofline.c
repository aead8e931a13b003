#include "report/roofline.h"

#include "report/tally.h"

#include <math.h>
#include <string.h>
#include <strings.h>

/* flop_count_hp counts an instruction as if it worked on one half, but each works on a packed pair,
 * which is what the fp16 roof assumes. */
static const double flops_per_count[CH_PRECISION_COUNT] = {
    [CH_FP16] = 2, [CH_FP32] = 1, [CH_FP64] = 1};

/* The compiler loads constants with HFMA2, so most kernels seem to do a little fp16 arithmetic. */
static const double least_share = 0.01;

/* Any other qualifier, such as :scale, makes it a different quantity. */
static bool is_total_of(const char *name, const char *base)
{
    static const char prefix[] = "cudahook:::";
    if (!strncasecmp(name, prefix, strlen(prefix)))
        name += strlen(prefix);
    if (strncasecmp(name, base, strlen(base)) != 0)
        return false;
    name += strlen(base);
    return !*name || !strcasecmp(name, ".sum") || !strcasecmp(name, ":stat=sum");
}

static ptrdiff_t find(const struct ch_run *run, const char *base, const char *synonym)
{
    for (size_t i = 0; i < run->events.count; i++) {
        const struct ch_run_event *event = &run->events.items[i];
        if (!(event->flags & CH_EVENT_UNKNOWN) &&
            (is_total_of(event->name, base) || (synonym && is_total_of(event->name, synonym))))
            return (ptrdiff_t)i;
    }
    return -1;
}

struct ch_roofline_events ch_roofline_find_events(const struct ch_run *run)
{
    return (struct ch_roofline_events){
        .flops = {[CH_FP16] = find(run, "flop_count_hp", NULL),
                  [CH_FP32] = find(run, "flop_count_sp", NULL),
                  [CH_FP64] = find(run, "flop_count_dp", NULL)},
        .bytes = find(run, "dram__bytes", NULL),
        .read_bytes = find(run, "dram__bytes_read", "dram_read_bytes"),
        .written_bytes = find(run, "dram__bytes_write", "dram_write_bytes"),
        .duration = find(run, "gpu__time_duration", NULL),
    };
}

static double value_of(const struct ch_kernel_row *row, ptrdiff_t event)
{
    return row->values && event >= 0 ? row->values[event] : NAN;
}

double ch_counted_duration(const struct ch_roofline_events *events, const struct ch_kernel_row *row)
{
    double ns = value_of(row, events->duration);
    if (isfinite(ns) && ns > 0)
        return ns;
    return row->kernel ? (double)ch_elapsed(row->span.start_ns, row->span.end_ns) : 0;
}

void ch_roofline_add(struct ch_roofline_sum *sum, const struct ch_roofline_events *events,
                     const struct ch_kernel_row *row)
{
    double ns = ch_counted_duration(events, row), bytes = value_of(row, events->bytes);
    if (isnan(bytes))
        bytes = value_of(row, events->read_bytes) + value_of(row, events->written_bytes);
    if (!isfinite(bytes) || !(ns > 0))
        return;
    for (int i = 0; i < CH_PRECISION_COUNT; i++)
        if (events->flops[i] >= 0 && !isfinite(value_of(row, events->flops[i])))
            return;
    for (int i = 0; i < CH_PRECISION_COUNT; i++)
        if (events->flops[i] >= 0)
            sum->flops[i] += flops_per_count[i] * value_of(row, events->flops[i]);
    sum->launches++;
    sum->bytes += bytes;
    sum->ns += ns;
}

bool ch_roofline_has_point(const struct ch_roofline_sum *sum, enum ch_precision precision)
{
    double all = 0;
    for (int i = 0; i < CH_PRECISION_COUNT; i++)
        all += sum->flops[i];
    return sum->flops[precision] > 0 && sum->flops[precision] >= least_share * all;
}

bool ch_roofline_place(const struct ch_roofline_sum *sum, enum ch_precision precision,
                       const struct ch_record_device *device, struct ch_roofline_point *point)
{
    if (!ch_roofline_has_point(sum, precision))
        return false;
    double flops = sum->flops[precision];
    *point = (struct ch_roofline_point){
        .intensity = sum->bytes > 0 ? flops / sum->bytes : INFINITY,
        .rate = flops / sum->ns * 1e9,
        .roof = NAN,
    };
    if (device && ch_device_peak(device, precision) > 0 && device->peak_dram_bytes > 0) {
        double memory_roof = point->intensity * device->peak_dram_bytes;
        point->is_under_memory_roof = memory_roof < ch_device_peak(device, precision);
        point->roof = fmin(memory_roof, ch_device_peak(device, precision));
    }
    return true;
}

const char *ch_roof_word(const struct ch_roofline_point *point)
{
    if (isnan(point->roof))
        return NULL;
    return point->is_under_memory_roof ? "memory" : "compute";
}

const char *ch_precision_word(enum ch_precision precision)
{
    return precision == CH_FP16 ? "fp16" : precision == CH_FP32 ? "fp32" : "fp64";
}

double ch_device_peak(const struct ch_record_device *device, enum ch_precision precision)
{
    return precision == CH_FP16   ? device->peak_fp16
           : precision == CH_FP32 ? device->peak_fp32
                                  : device->peak_fp64;
}
