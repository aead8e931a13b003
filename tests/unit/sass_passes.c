/* The passes, the writer and the reader, over a driver that does what arch.h asks of probes. */
#include "engine/watchdog.h"
#include "read/sass_reader.h"
#include "services/sass/listing.h"
#include "services/sass/passes.h"
#include "unit/sass_cubin.h"

#define HOST(address) ((uint8_t *)(uintptr_t)(address))

enum { WARPS_PER_BLOCK = 3 };

static struct ch_kernel_code code;
static struct ch_kernel kernel = {
    .function = (CUfunction)&kernel, .symbol = "ordinary", .name = "ordinary"};

static struct gpu {
    uint32_t (*steps)(uint32_t warp, unsigned pass);
    unsigned failing_pass;
    bool loses_a_record;
    CUdeviceptr table;
    uint32_t first_warp, warp_count;
    unsigned passes, rewinds;
    int allocations, modules;
    size_t largest_allocation;
} gpu;

static CUresult allocate(CUdeviceptr *address, size_t size)
{
    *address = (uintptr_t)memset(malloc(size), 0x5a, size);
    gpu.table = gpu.table ? gpu.table : *address;
    gpu.allocations++;
    gpu.largest_allocation = CH_MAX(gpu.largest_allocation, size);
    return CUDA_SUCCESS;
}

static CUresult release(CUdeviceptr address)
{
    free(HOST(address));
    gpu.allocations--;
    return CUDA_SUCCESS;
}

static CUresult allocate_pinned(void **bytes, size_t size, unsigned flags)
{
    (void)flags;
    *bytes = malloc(size);
    gpu.allocations++;
    return CUDA_SUCCESS;
}

static CUresult release_pinned(void *bytes)
{
    return release((uintptr_t)bytes);
}

static CUresult get_info(size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = *total_bytes = 1 << 30;
    return CUDA_SUCCESS;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    (void)stream;
    if (to == gpu.table)
        gpu.warp_count = size / sizeof(struct ch_warp_entry) - CH_SINK_ENTRIES;
    memmove(HOST(to), HOST(from), size);
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, unsigned char value, size_t size, CUstream stream)
{
    (void)stream;
    memset(HOST(to), value, size);
    return CUDA_SUCCESS;
}

static CUresult synchronize(CUstream stream)
{
    (void)stream;
    return CUDA_SUCCESS;
}

/* Each load starts the next window. */
static CUresult load_module(CUmodule *module, const void *image)
{
    *module = (CUmodule)image;
    gpu.first_warp += gpu.warp_count;
    gpu.modules++;
    return CUDA_SUCCESS;
}

static CUresult unload_module(CUmodule module)
{
    gpu.modules -= module != NULL;
    return CUDA_SUCCESS;
}

static CUresult get_function(CUfunction *function, CUmodule module, const char *name)
{
    *function = (CUfunction)module;
    return strcmp(name, kernel.symbol) ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

static CUresult load_function(CUfunction function)
{
    return function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult get_attribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 512 : 0;
    return load_function(function);
}

static CUresult get_global(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    static uint64_t variable;
    (void)module, (void)name;
    *address = (uintptr_t)&variable;
    *size = sizeof variable;
    return CUDA_SUCCESS;
}

static struct ch_raw_record record_of(uint32_t warp, uint32_t step)
{
    uint32_t active = step % 5 ? UINT32_MAX : warp * 2654435761U | 1;
    uint32_t index = (step * (step % 7 ? 1 : 3) + warp) % code.listing->instructions.count;
    return (struct ch_raw_record){CH_RECORD_MARK + index, active, active & (step % 3 ? ~0U : ~step),
                                  0};
}

static uint64_t base_of(uint32_t warp, uint32_t step, unsigned lane)
{
    return 0x7f0000000000 + warp * 4096 + (step % 2 ? lane * 4 : lane * 977 % 64 * 8);
}

static const struct ch_address_form *form_of(struct ch_raw_record record,
                                             struct ch_address_form *form)
{
    const struct ch_instruction *instruction =
        &code.listing->instructions.items[record.marked_index - CH_RECORD_MARK];
    return instruction->space && ch_syntax_address(instruction->text, form) == CH_OK ? form : NULL;
}

static void run_warp(struct ch_warp_entry *entry, uint32_t warp)
{
    entry->lanes = UINT32_MAX;
    entry->sm = warp % 132;
    entry->executed = gpu.steps(warp, gpu.passes);
    for (uint32_t step = 0; step < entry->executed; step++) {
        struct ch_raw_record record = record_of(warp, step);
        struct ch_address_form space;
        const struct ch_address_form *form = form_of(record, &space);
        uint8_t *at = HOST(entry->region) + CH_MIN(entry->slots, entry->capacity) * CH_SLOT_BYTES;
        entry->slots += ch_record_slots(form);
        if (!gpu.loses_a_record || warp != 5 || step != 3)
            memcpy(at, &record, sizeof record);
        for (unsigned lane = 0; ch_record_slots(form) > 1 && lane < CH_LANES; lane++) {
            size_t size = form->is_wide ? 8 : 4;
            memcpy(at + sizeof record + lane * size, &(uint64_t){base_of(warp, step, lane)}, size);
        }
    }
}

static CUresult launch_kernel(const CUlaunchConfig *config, CUfunction function, void **parameters,
                              void **extra)
{
    (void)config, (void)parameters, (void)extra;
    gpu.rewinds--;
    if (function == kernel.function)
        return CUDA_SUCCESS;
    if (++gpu.passes == gpu.failing_pass)
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    for (uint32_t i = 0; i < gpu.warp_count; i++)
        run_warp((struct ch_warp_entry *)HOST(gpu.table) + i, gpu.first_warp + i);
    return CUDA_SUCCESS;
}

static ch_status rewind_memory(const struct ch_rerun *rerun)
{
    (void)rerun;
    gpu.rewinds++;
    return CH_OK;
}

static bool is_as_executed(const struct ch_sass_record *got, uint32_t warp, uint32_t step)
{
    struct ch_raw_record want = record_of(warp, step);
    struct ch_address_form space;
    const struct ch_address_form *form = form_of(want, &space);
    bool is_same = got->index == want.marked_index - CH_RECORD_MARK && got->active == want.active &&
                   got->guarded == want.guarded && got->accessed == (form ? want.guarded : 0);
    const uint64_t *address = got->addresses;
    for (unsigned lane = 0; is_same && form && lane < CH_LANES; lane++) {
        uint64_t expected = base_of(warp, step, lane) + (uint64_t)form->offset;
        if (got->accessed >> lane & 1)
            is_same = *address++ == (form->is_wide ? expected : (uint32_t)expected);
    }
    return is_same;
}

/* Counts the records that are what their warp executed. */
static ch_status count_right(void *right, struct ch_sass_reader *reader, const char *path)
{
    struct ch_sass_warp warp;
    struct ch_sass_record record;
    for (uint32_t number = 0; ch_sass_reader_next_warp(reader, &warp); number++) {
        bool is_placed =
            (warp.block[1] * 10 + warp.block[0]) * WARPS_PER_BLOCK + warp.warp == number &&
            warp.sm == number % 132;
        for (uint32_t step = 0; ch_sass_reader_next_record(reader, &record); step++)
            *(uint64_t *)right += is_placed && is_as_executed(&record, number, step);
    }
    unlink(path);
    return CH_OK;
}

static char folder[] = "/tmp/cudahook-passes-XXXXXX";
static ch_status last_status;

static struct ch_sass_outcome trace(const char *name, struct gpu behaviour, unsigned blocks,
                                    uint64_t limit)
{
    struct ch_launch launch = {.kernel = &kernel,
                               .config = {10, blocks / 10, 1, 70, 1, 1, .sharedMemBytes = 0}};
    struct ch_rerun rerun = {.rewind = rewind_memory};
    struct ch_sass_request request = {folder, &launch, &rerun, &code, 0, SIZE_MAX, limit, 1 << 20};
    struct ch_sass_outcome outcome = {.launch = {.name = name, .host = "host"}};
    gpu = behaviour;
    last_status = ch_sass_run_passes(&request, &outcome);
    uint64_t right = 0;
    if (outcome.writer)
        tap_require(ch_sass_writer_close(outcome.writer,
                                         &(struct ch_sass_totals){"", outcome.totals}) == CH_OK);
    tap_require(ch_sass_visit_all(folder, count_right, &right) == CH_OK);
    tap_equal(right, outcome.totals.reported, "%s: what is read is what was executed", name);
    tap_ok(!gpu.allocations && !gpu.modules &&
               gpu.largest_allocation <= request.buffer_bytes + (1 << 18),
           "%s: device memory is bounded, and given back", name);
    tap_equal(gpu.rewinds, 0, "%s: memory is rewound for each run", name);
    return outcome;
}

static uint32_t few(uint32_t warp, unsigned pass)
{
    (void)warp, (void)pass;
    return 20;
}

static uint32_t uneven(uint32_t warp, unsigned pass)
{
    (void)pass;
    return warp % 10 == 3 ? 5000 : 10;
}

static uint32_t wandering(uint32_t warp, unsigned pass)
{
    return warp == pass ? 200 : 10;
}

static uint32_t endless(uint32_t warp, unsigned pass)
{
    (void)pass;
    return warp == 4 ? 100000 : 10;
}

static void test_whole_traces(void)
{
    struct ch_sass_outcome got = trace("small", (struct gpu){.steps = few}, 10, UINT64_MAX);
    tap_ok(got.totals.reported == 600 && gpu.passes == 2, "a small kernel takes two passes");
    got = trace("uneven", (struct gpu){.steps = uneven}, 40, UINT64_MAX);
    tap_ok(got.totals.reported == 12 * 5000 + 108 * 10 && got.totals.passes > 2,
           "a trace larger than the buffer is whole");
    got = trace("windows", (struct gpu){.steps = few}, 2000, UINT64_MAX);
    tap_ok(got.totals.reported == 6000 * 20 && got.totals.executed == 6000 * 20 && gpu.first_warp,
           "so is that of more warps than the table holds");
    got = trace("wandering", (struct gpu){.steps = wandering}, 10, UINT64_MAX);
    tap_ok(got.totals.reported == 490 && got.totals.executed == 490 && !got.has_overflowed,
           "and one whose work moves from warp to warp");
}

static void test_cut_traces(void)
{
    struct ch_sass_outcome got = trace("limit", (struct gpu){.steps = few}, 2000, 1234);
    tap_ok(got.is_limited && !got.has_overflowed && got.totals.reported == 1234, "the limit holds");
    tap_equal(got.totals.executed, 6000 * 20, "and all instructions are still counted");
    got = trace("endless", (struct gpu){.steps = endless}, 10, UINT64_MAX);
    tap_ok(got.has_overflowed && got.totals.executed == 100290 && got.totals.reported > 10000,
           "a warp that outgrows the buffer is cut");
    got = trace("endless, with a limit", (struct gpu){.steps = endless}, 10, 100);
    tap_ok(got.is_limited && !got.has_overflowed && gpu.passes == 2,
           "unless the limit comes first");
    got = trace("refused", (struct gpu){.steps = few, .failing_pass = 1}, 10, UINT64_MAX);
    tap_ok(last_status == CH_EVENDOR && !got.writer, "a copy that does not launch leaves no trace");
    got = trace("failing", (struct gpu){.steps = uneven, .failing_pass = 3}, 40, UINT64_MAX);
    tap_ok(last_status == CH_EVENDOR && got.totals.reported,
           "a later failure keeps what came before");
    got = trace("lossy", (struct gpu){.steps = few, .loses_a_record = true}, 10, UINT64_MAX);
    tap_ok(last_status == CH_EFORMAT && got.totals.reported == 103, "a lost record is noticed");
}

int main(void)
{
    require_nvdisasm();
    struct ch_elf elf;
    struct ch_sass_listing listing;
    uint8_t *bytes = load_cubin("unit/sass_odd", &elf);
    code = (struct ch_kernel_code){.elf = &elf, .listing = &listing};
    tap_require(ch_elf_find_kernel(&elf, kernel.symbol, &code.kernel) == CH_OK);
    tap_require(ch_nvdisasm_list(&elf, &code.kernel, &listing) == CH_OK && mkdtemp(folder));
    ch_driver = (struct ch_driver){.cuMemAlloc = allocate,
                                   .cuMemFree = release,
                                   .cuMemHostAlloc = allocate_pinned,
                                   .cuMemFreeHost = release_pinned,
                                   .cuMemGetInfo = get_info,
                                   .cuMemcpyAsync = copy,
                                   .cuMemsetD8Async = fill,
                                   .cuStreamSynchronize = synchronize,
                                   .cuModuleLoadData = load_module,
                                   .cuModuleUnload = unload_module,
                                   .cuModuleGetFunction = get_function,
                                   .cuModuleGetGlobal = get_global,
                                   .cuFuncLoad = load_function,
                                   .cuFuncGetAttribute = get_attribute,
                                   .cuLaunchKernelEx = launch_kernel};
    test_whole_traces();
    test_cut_traces();
    ch_watchdog_stop();
    ch_sass_listing_free(&listing);
    free(bytes);
    tap_ok(!chdir(folder) && !rmdir("instructions") && !rmdir(folder),
           "no unfinished file is left");
    return tap_done();
}
