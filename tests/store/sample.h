/* A made-up run with every type of record, and names that are hard to carry. exports.py knows it.
 */
#ifndef SAMPLE_H
#define SAMPLE_H

#include "store/folder.h"

#include <math.h>

enum { SAMPLE_START = 1000000, THREAD = 70, STREAM = 7 };

static const char *const hostile_names[] = {
    "say \"hi\", twice",
    "two\nlines\r\n",
    "=cmd|' /C calc'!A0",
    " @SUM(1)",
    "bad \xff\xc3( \xed\xa0\x80 \xc0\xaf \xf4\x90\x80\x80",
    "tab\tescape\x1b[2J back\\slash",
    "\xce\xbb \xf0\x9f\x9a\x80 </script>",
};

static struct ch_gpu_span sample_span(uint64_t correlation, uint64_t start, uint64_t end)
{
    return (struct ch_gpu_span){SAMPLE_START + start, SAMPLE_START + end, correlation, .context = 1,
                                .stream = STREAM};
}

static struct ch_kernel_shape sample_shape(FILE *file, const char *name, uint32_t blocks)
{
    ch_string_id id = file_string(file, name);
    return (struct ch_kernel_shape){id,
                                    id,
                                    {blocks, 1, 1},
                                    {256, 1, 1},
                                    .registers = 32,
                                    .static_shared_bytes = 128,
                                    .dynamic_shared_bytes = 64};
}

static void sample_call(FILE *file, const char *name, enum ch_call_kind kind, uint64_t correlation,
                        ch_scope_id scope)
{
    uint64_t start = SAMPLE_START + 1000 * correlation;
    PUT(file, call, .start_ns = start, .end_ns = start + 100, .correlation = correlation,
        .thread = THREAD, .name = file_string(file, name), .scope = scope, .kind = kind);
}

static void sample_definitions(FILE *file)
{
    PUT(file, device, .name = file_string(file, "Made-up GPU"), .major = 9, .sm_count = 132,
        .warp_size = 32, .max_threads_per_block = 1024, .max_threads_per_sm = 2048,
        .registers_per_sm = 65536, .shared_bytes_per_sm = 233472);
    PUT(file, event, .index = 0, .name = file_string(file, "Achieved_Occupancy"),
        .flags = CH_EVENT_RATIO);
    PUT(file, event, .index = 1, .name = file_string(file, "=no,such"), .flags = CH_EVENT_UNKNOWN);
    PUT(file, event, .index = 2, .name = file_string(file, "inst_executed"));
    PUT(file, term, .index = 2, .name = file_string(file, "warps"));
    PUT(file, recipe, .event = 0, .text = file_string(file, "warps 2 /"));
    PUT(file, filter, .text = file_string(file, "--exclude graph"));
    PUT(file, name, .kind = CH_NAME_THREAD, .id = THREAD,
        .name = file_string(file, "main \"one\""));
    PUT(file, name, .kind = CH_NAME_STREAM, .id = STREAM, .name = file_string(file, "work\xff"));
    PUT(file, scope, .id = 1, .name = file_string(file, "step"));
    PUT(file, scope, .id = 2, .parent = 1, .domain = file_string(file, "net"),
        .name = file_string(file, "layer"));
}

/* Correlations 1 to 7. The first has too small a grid, the second falls short with a large one, and
 * the third is not measured. */
static void sample_launches(FILE *file)
{
    for (uint64_t i = 0; i < CH_COUNT_OF(hostile_names); i++) {
        struct ch_kernel_shape shape = sample_shape(file, hostile_names[i], i ? 4096 : 4);
        double values[] = {i < 2 ? 12.5 : 100 - 1.0 / 3, 1, 9007199254740992.0 - (double)i};
        PUT_WITH(file, values, i == 2 ? 0 : sizeof values, measurement, .correlation = i + 1,
                 .cause = i == 2 ? file_string(file, "no room") : 0,
                 .method = file_string(file, "replay"), .coverage = 1);
        PUT(file, kernel, .span = sample_span(i + 1, 1000 * i + 1200, 1000 * i + 1701),
            .shape = shape, .shared_config_bytes = 8192, .cache_config = CH_CACHE_L1,
            .flags = CH_KERNEL_HAS_DETAILS | (i == 3 ? CH_KERNEL_IS_PARENT : 0),
            .requested_cache_config = CH_CACHE_EQUAL, .grid_id = 20 + i,
            .total_local_bytes = 5000000000);
        sample_call(file, "cudaLaunchKernel", CH_CALL_LAUNCH, i + 1, 2);
        PUT(file, launch, .time_ns = SAMPLE_START + 1000 * i + 1010, .correlation = i + 1,
            .thread = THREAD, .shape = shape, .occupancy = {100, 8, 64, {8, 8, CH_NO_LIMIT, 32}});
    }
}

static void sample_graph_and_transfers(FILE *file)
{
    sample_call(file, "cudaGraphLaunch", CH_CALL_LAUNCH, 10, 1);
    PUT(file, kernel, .span = sample_span(10, 10300, 10600),
        .shape = sample_shape(file, "graph right", 1));
    PUT(file, kernel, .span = sample_span(10, 10200, 10500),
        .shape = sample_shape(file, "graph left", 1));
    PUT(file, copy, .span = sample_span(11, 11200, 11400), .bytes = 4096,
        .direction = CH_DIRECTION_HTOD, .from_kind = CH_STORAGE_PINNED,
        .to_kind = CH_STORAGE_DEVICE, .flags = CH_TRANSFER_ASYNC);
    sample_call(file, "cudaMemcpyAsync", CH_CALL_COPY, 11, 1);
    sample_call(file, "cudaMemset", CH_CALL_FILL, 12, 0);
    PUT(file, fill, .span = sample_span(12, 12200, 12300), .bytes = 512, .value = 255,
        .kind = CH_STORAGE_DEVICE);
    sample_call(file, "cudaDeviceSynchronize", CH_CALL_SYNC, 13, 0);
    PUT(file, memory, .time_ns = SAMPLE_START + 14000, .address = 0x7f00, .bytes = 100,
        .kind = CH_STORAGE_DEVICE, .flags = CH_ALLOCATION_FREED);
    PUT(file, memory, .time_ns = SAMPLE_START + 10, .address = 0x7f00, .bytes = 100,
        .kind = CH_STORAGE_DEVICE);
    PUT(file, memory, .time_ns = SAMPLE_START + 20, .address = 0x8f00, .bytes = 50,
        .kind = CH_STORAGE_DEVICE);
}

static void sample_range(FILE *file, const char *name, enum ch_range_kind kind, uint64_t start,
                         uint64_t end)
{
    PUT(file, range, .start_ns = SAMPLE_START + start, .end_ns = SAMPLE_START + end,
        .name = file_string(file, name), .thread = THREAD, .end_thread = THREAD,
        .kind = (uint8_t)kind);
}

static void sample_annotations(FILE *file)
{
    ch_string_id domain = file_string(file, "net");
    PUT(file, name, .kind = CH_NAME_CATEGORY, .id = 3, .domain = domain,
        .name = file_string(file, "dense"));
    PUT(file, range, .start_ns = SAMPLE_START + 900, .end_ns = SAMPLE_START + 8000,
        .payload.as_signed = -5, .domain = domain, .name = file_string(file, "layer"),
        .thread = THREAD, .end_thread = THREAD, .category = 3, .color = 0xff00ff00,
        .payload_kind = CH_PAYLOAD_SIGNED, .flags = CH_RANGE_HAS_COLOR);
    sample_range(file, "inner", CH_RANGE_PUSH_POP, 500, 600);
    sample_range(file, "-mark", CH_RANGE_MARK, 700, 700);
    sample_range(file, "step", CH_RANGE_PUSH_POP, 500, 12000);
    sample_range(file, "crossing a", CH_RANGE_START_END, 100, 300);
    sample_range(file, "crossing b", CH_RANGE_START_END, 200, 400);
    PUT(file, control, .time_ns = SAMPLE_START + 50, .kind = CH_CONTROL_PAPI_START,
        .thread = THREAD, .set = 1);
    PUT(file, overhead, .start_ns = SAMPLE_START + 8100, .end_ns = SAMPLE_START + 9100,
        .what = file_string(file, "replay"), .thread = THREAD);
    PUT(file, error, .time_ns = SAMPLE_START + 5, .kind = file_string(file, "unknown event"),
        .subject = file_string(file, "=no,such"), .message = file_string(file, "no such event"));
    PUT(file, dropped, .time_ns = SAMPLE_START + 14500, .count = 9,
        .cause = file_string(file, "no buffer"));
}

static void sample_first_rank(const char *folder)
{
    FILE *file = file_new(folder, "first", CH_STORE_VERSION);
    PUT_WITH(file, "./app\0-n", sizeof "./app\0-n", process, .monotonic_ns = SAMPLE_START,
             .realtime_ns = 5000000000, .pid = 70, .rank = 0, .host = "alpha");
    sample_definitions(file);
    sample_launches(file);
    sample_graph_and_transfers(file);
    sample_annotations(file);
    PUT(file, end, .time_ns = SAMPLE_START + 15000);
    tap_require(fclose(file) == 0);
}

/* Another host, with the same pid, another clock and other events. It starts 2 microseconds later,
 * traces nothing, and is killed. */
static inline void sample_second_rank(const char *folder)
{
    FILE *file = file_new(folder, "another", CH_STORE_VERSION);
    const double values[] = {7, 0.1};
    PUT_WITH(file, "./app", sizeof "./app", process, .monotonic_ns = 777000,
             .realtime_ns = 5000002000, .pid = 70, .rank = 1, .host = "beta");
    PUT(file, event, .index = 0, .name = file_string(file, "inst_executed"));
    PUT(file, event, .index = 1, .name = file_string(file, "ipc"));
    PUT(file, launch, .time_ns = 777500, .correlation = 1, .thread = THREAD,
        .shape = sample_shape(file, "measured", 1));
    PUT(file, launch, .time_ns = 777600, .correlation = 2, .thread = THREAD,
        .shape = sample_shape(file, "pending", 1));
    PUT_WITH(file, values, sizeof values, measurement, .correlation = 1);
    tap_require(fclose(file) == 0);
}

#endif
