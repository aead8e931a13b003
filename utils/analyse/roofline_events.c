#include "analyse/roofline_events.h"

#include "analyse/tally.h"

#include <string.h>
#include <strings.h>

#define THREADS(operation) "sm__sass_thread_inst_executed_op_" #operation "_pred_on"
#define TENSOR(type) "sm__ops_path_tensor_src_" #type

/* A quantity is the sum of its first line whose events were all asked for. Each fp16 instruction
 * works on a pair. */
static const struct source {
    int quantity;
    struct {
        const char *name;
        double factor;
    } addends[CH_MOST_ADDENDS];
} sources[] = {
    {CH_FP16, {{THREADS(hadd), 2}, {THREADS(hmul), 2}, {THREADS(hfma), 4}}},
    {CH_FP16, {{"flop_count_hp", 1}}},
    {CH_FP32, {{"flop_count_sp", 1}}},
    {CH_FP32, {{THREADS(fadd), 1}, {THREADS(fmul), 1}, {THREADS(ffma), 2}}},
    {CH_FP64, {{"flop_count_dp", 1}}},
    {CH_FP64, {{THREADS(dadd), 1}, {THREADS(dmul), 1}, {THREADS(dfma), 2}}},
    {CH_TENSOR_FP64, {{"flop_count_tensor_fp64", 1}}},
    {CH_TENSOR_FP64, {{TENSOR(fp64), 1}}},
    {CH_TENSOR_TF32, {{"flop_count_tensor_tf32", 1}}},
    {CH_TENSOR_TF32, {{TENSOR(tf32_dst_fp32), 1}}},
    {CH_TENSOR_BF16, {{"flop_count_tensor_bf16", 1}}},
    {CH_TENSOR_BF16, {{TENSOR(bf16_dst_fp32), 1}}},
    {CH_TENSOR_FP16, {{"flop_count_tensor_fp16", 1}}},
    {CH_TENSOR_FP16, {{TENSOR(fp16), 1}}},
    {CH_TENSOR_FP16, {{TENSOR(fp16_dst_fp16), 1}, {TENSOR(fp16_dst_fp32), 1}}},
    {CH_TENSOR_FP8, {{"flop_count_tensor_fp8", 1}}},
    {CH_TENSOR_FP8, {{TENSOR(fp8), 1}}},
    {CH_TENSOR_INT8, {{"op_count_tensor_int8", 1}}},
    {CH_TENSOR_INT8, {{TENSOR(int8), 1}}},
    {CH_TENSOR_OTHER, {{"flop_count_tensor", 1}}},
    {CH_TENSOR_INSTRUCTIONS, {{"sm__inst_executed_pipe_tensor", 1}}},
    {CH_DRAM_BYTES, {{"dram__bytes", 1}}},
    {CH_DRAM_BYTES, {{"dram_read_bytes", 1}, {"dram_write_bytes", 1}}},
    {CH_DRAM_BYTES, {{"dram__bytes_op_read", 1}, {"dram__bytes_op_write", 1}}},
    {CH_DRAM_BYTES, {{"dram__sectors_read", 32}, {"dram__sectors_write", 32}}},
    {CH_L2_BYTES, {{"lts__t_bytes", 1}}},
    {CH_L2_BYTES, {{"lts__t_sectors", 32}}},
    {CH_DURATION, {{"gpu__time_duration", 1}}},
    {CH_CYCLES, {{"sm__cycles_elapsed.avg", 1}}},
    {CH_CYCLES_PER_SECOND, {{"sm__cycles_elapsed.avg.per_second", 1}}},
};

/* The first start of a name means the same as the second. An SM's sum is that of its partitions. */
static const char *const synonyms[][2] = {
    {"", ""},
    {"smsp__", "sm__"},
    {"dram__bytes_read", "dram_read_bytes"},
    {"dram__bytes_write", "dram_write_bytes"},
};

static const char *after(const char *text, const char *start)
{
    return text && !strncasecmp(text, start, strlen(start)) ? text + strlen(start) : NULL;
}

bool ch_event_is(const char *name, const char *wanted)
{
    static const char *const prefixes[] = {"cudahook:::", "metric:", "event:"};
    for (size_t i = 0; i < CH_COUNT_OF(prefixes); i++)
        name = after(name, prefixes[i]) ? after(name, prefixes[i]) : name;
    for (size_t i = 0; i < CH_COUNT_OF(synonyms); i++) {
        const char *rest = after(wanted, synonyms[i][1]);
        rest = rest ? after(after(name, synonyms[i][0]), rest) : NULL;
        if (rest && (!*rest || !strcasecmp(rest, ".sum") || !strcasecmp(rest, ":stat=sum")))
            return true;
    }
    return false;
}

bool ch_roofline_reads_event(const char *name)
{
    for (size_t i = 0; i < CH_COUNT_OF(sources); i++)
        for (size_t j = 0; j < CH_MOST_ADDENDS && sources[i].addends[j].name; j++)
            if (ch_event_is(name, sources[i].addends[j].name))
                return true;
    return false;
}

static bool find(const struct ch_run *run, const struct ch_process *process, const char *name,
                 size_t *event)
{
    for (size_t i = 0; i < process->event_columns.count; i++) {
        *event = process->event_columns.items[i];
        if (*event != SIZE_MAX && ch_event_is(run->events.items[*event].name, name))
            return true;
    }
    return false;
}

static struct ch_addends find_addends(const struct ch_run *run, const struct ch_process *process,
                                      const struct source *source)
{
    struct ch_addends found = {0};
    for (; found.count < CH_MOST_ADDENDS && source->addends[found.count].name; found.count++) {
        const char *name = source->addends[found.count].name;
        bool counts_half = process->info.revision == 0 && !strcmp(name, "flop_count_hp");
        if (!find(run, process, name, &found.events[found.count]))
            return (struct ch_addends){0};
        found.factors[found.count] = counts_half ? 2 : source->addends[found.count].factor;
    }
    return found;
}

struct ch_roofline_events ch_roofline_find_events(const struct ch_run *run,
                                                  const struct ch_process *process)
{
    struct ch_roofline_events events = {.l2_peak = ch_process_term(process, CH_TERM_L2_PEAK)};
    for (size_t i = 0; i < CH_COUNT_OF(sources); i++)
        if (!events.quantities[sources[i].quantity].count)
            events.quantities[sources[i].quantity] = find_addends(run, process, &sources[i]);
    return events;
}

static double value_of(const struct ch_roofline_events *events, int quantity,
                       const struct ch_kernel_row *row)
{
    const struct ch_addends *addends = &events->quantities[quantity];
    double sum = addends->count ? 0 : NAN;
    for (size_t i = 0; i < addends->count; i++)
        sum += addends->factors[i] * row->values[addends->events[i]];
    return sum;
}

/* The duration under the counters, which their values belong to; or else the traced one; or 0. */
static double duration_of(const struct ch_roofline_events *events, const struct ch_kernel_row *row)
{
    double ns = value_of(events, CH_DURATION, row);
    if (isnan(ns))
        ns = 1e9 * value_of(events, CH_CYCLES, row) / value_of(events, CH_CYCLES_PER_SECOND, row);
    if (isfinite(ns) && ns > 0)
        return ns;
    return row->kernel ? (double)ch_elapsed(row->span.start_ns, row->span.end_ns) : 0;
}

static double volume(const uint32_t extent[3])
{
    return (double)extent[0] * extent[1] * extent[2];
}

/* A lower bound. The tensor pipe also runs HFMA2, so room is left for those in half-full warps. */
static double estimate_tensor_flops(const struct ch_roofline_events *events,
                                    const struct ch_kernel_row *row, double fp16_flops)
{
    enum { FEWEST_FLOPS_OF_AN_MMA = 512, FLOPS_OF_HALF_A_WARP = 4 * 16 };
    double warps = volume(row->shape.grid) * ceil(volume(row->shape.block) / 32);
    double others = fp16_flops / FLOPS_OF_HALF_A_WARP + CH_STRAY_HFMA2 * warps;
    return FEWEST_FLOPS_OF_AN_MMA * fmax(0, value_of(events, CH_TENSOR_INSTRUCTIONS, row) - others);
}

/* Returns false unless it has a value for each kind that was asked for, and one was. */
static bool read_flops(const struct ch_roofline_events *events, const struct ch_kernel_row *row,
                       struct ch_roofline_sum *sum)
{
    bool has_any = false;
    double tensor = 0;
    for (int i = 0; i < CH_PRECISION_COUNT; i++) {
        if (!events->quantities[i].count)
            continue;
        sum->flops[i] = value_of(events, i, row);
        if (!isfinite(sum->flops[i]))
            return false;
        has_any = true;
        tensor += i >= CH_TENSOR_FP64 ? sum->flops[i] : 0;
    }
    for (int i = CH_TENSOR_FP64; i < CH_TENSOR_INT8; i++) /* flop_count_tensor includes these */
        sum->flops[CH_TENSOR_OTHER] = fmax(0, sum->flops[CH_TENSOR_OTHER] - sum->flops[i]);
    if (tensor == 0)
        sum->uncounted_flops = estimate_tensor_flops(events, row, sum->flops[CH_FP16]);
    return has_any;
}

struct ch_roofline_sum ch_roofline_of_row(const struct ch_roofline_events *events,
                                          const struct ch_kernel_row *row)
{
    struct ch_roofline_sum sum = {
        .threads = volume(row->shape.grid) * volume(row->shape.block),
        .ns = duration_of(events, row),
        .dram_bytes = value_of(events, CH_DRAM_BYTES, row),
        .l2_bytes = value_of(events, CH_L2_BYTES, row),
        .l2_peak_bytes = events->l2_peak ? ch_row_term(row, events->l2_peak->index) : NAN};
    bool has_bytes =
        isfinite(events->quantities[CH_DRAM_BYTES].count ? sum.dram_bytes : sum.l2_bytes);
    sum.launches = read_flops(events, row, &sum) && has_bytes && sum.ns > 0;
    return sum;
}

void ch_roofline_add(struct ch_roofline_sum *sum, const struct ch_roofline_sum *more)
{
    sum->launches += more->launches;
    sum->threads += more->threads;
    sum->ns += more->ns;
    for (int i = 0; i < CH_PRECISION_COUNT; i++)
        sum->flops[i] += more->flops[i];
    sum->uncounted_flops += more->uncounted_flops;
    sum->dram_bytes += more->dram_bytes;
    sum->l2_bytes += more->l2_bytes;
    sum->l2_peak_bytes += more->l2_peak_bytes;
}

void ch_roofline_scale(struct ch_roofline_sum *sum, double factor)
{
    sum->threads *= factor;
    sum->ns *= factor;
    for (int i = 0; i < CH_PRECISION_COUNT; i++)
        sum->flops[i] *= factor;
    sum->uncounted_flops *= factor;
    sum->dram_bytes *= factor;
    sum->l2_bytes *= factor;
    sum->l2_peak_bytes *= factor;
}
