/* Which calls close a window, and which leave it open. */
#include "fake/rules.h"

#include <string.h>

static void upload(CUdeviceptr address, uint32_t value)
{
    uint32_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = value;
    OK(cuMemcpyHtoD(address, words, sizeof words));
}

static void upload_is_in_order(int attach)
{
    struct ch_set *set = begin(attach);
    increment(x, 2);
    upload(x, 50);
    increment(x, 1);
    expect_counts(set, 3, 500 + 501 + 550, 0);
    expect_words(x, 51);
}

static void unified_upload_is_in_order(int attach)
{
    struct ch_set *set = begin(attach);
    uint32_t *staging = allocate_pinned(BYTES);
    increment(x, 1);
    staging[0] = 50;
    OK(cuMemcpyAsync(x, (uintptr_t)staging, BYTES, NULL));
    increment(x, 1);
    fake_let_time_pass();
    staging[0] = 90;
    expect_counts(set, 2, 500 + 550, 0);
    expect_equal(staging[0], 90);
}

static void download_is_not_repeated(int attach)
{
    struct ch_set *set = begin(attach);
    uint32_t result[WORDS];
    increment(x, 2);
    OK(cuMemcpyAsync((uintptr_t)result, x, BYTES, NULL));
    expect_equal(result[0], 2);
    result[0] = 77;
    increment(x, 1);
    expect_exact(set);
    expect_equal(result[0], 77);
}

static void free_closes(int attach)
{
    struct ch_set *set = begin(attach);
    increment(x, 2);
    OK(cuMemFree(x));
    CUdeviceptr y = allocate_zeroed(BYTES);
    increment(y, 1);
    OK(cuMemFreeAsync(y, NULL));
    expect_counts(set, 3, 500 + 501 + 500, 0);
}

static void allocation_is_saved(int attach)
{
    struct ch_set *set = begin(attach);
    increment(x, 1);
    CUdeviceptr y;
    OK(cuMemAlloc(&y, BYTES));
    increment(y, 2);
    expect_exact(set);
    expect_words(y, 0xa5a5a5a5 + 2);
}

static void unload_closes(int attach)
{
    static struct fake_image image;
    struct ch_set *set = begin(attach);
    CUmodule module;
    CUfunction function;
    image.kernels[0] = (struct fake_kernel)KERNEL("in_a_module", increment_body);
    OK(cuModuleLoadData(&module, &image));
    OK(cuModuleGetFunction(&function, module, "in_a_module"));
    launch(function, NULL, x, 0);
    OK(cuModuleUnload(module));
    expect_counts(set, 1, 500, 0);
}

static int64_t increment_twice(const void *arguments)
{
    const CUdeviceptr *pointers = arguments;
    uint32_t *words = fake_reach(pointers[3], BYTES);
    words[1]++;
    return increment_words(words, 1);
}

/* The second module gets the first one's handles. */
static void handles_are_used_again(int attach)
{
    static const struct fake_image first = {.kernels = {KERNEL("first", increment_body)}};
    static const struct fake_image second = {
        .kernels = {{"second", increment_twice, {32}, FAKE_PLAIN}}};
    struct ch_set *set = begin(attach);
    CUmodule module;
    CUfunction old, function;
    OK(cuModuleLoadData(&module, &first));
    OK(cuModuleGetFunction(&old, module, "first"));
    launch(old, NULL, x, 0);
    ENGINE_OK(ch_set_stop(set));
    OK(cuModuleUnload(module));
    OK(cuModuleLoadData(&module, &second));
    OK(cuModuleGetFunction(&function, module, "second"));
    expect(function == old);
    ENGINE_OK(ch_set_start(set));
    CUdeviceptr pointers[4] = {[3] = x};
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){pointers}, NULL));
    expect_counts(set, 1, 2, 0);
    expect_equal(word_at(x + 4), 2);
}

static void changed_attribute_closes(int attach)
{
    static const int sizes[] = {100 << 10, 100 << 10, 60 << 10};
    struct ch_set *set = begin(attach);
    CUfunction function;
    OK(cuKernelGetFunction(&function, (CUkernel)kernels.increment));
    struct arguments given = {x, WORDS, 0};
    void *parameters[] = {&given.x, &given.count, &given.y};
    for (size_t i = 0; i < CH_COUNT_OF(sizes); i++) {
        OK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, sizes[i]));
        expect_equal(fake_usage().passes > 0, i == 2);
        OK(cuLaunchKernel(kernels.increment, 1, 1, 1, 1, 1, 1, (unsigned)sizes[i], NULL, parameters,
                          NULL));
    }
    expect_exact(set);
}

static void harmless_calls_keep_it_open(int attach)
{
    struct ch_set *set = begin(attach);
    CUstream stream = make_stream();
    CUevent event;
    OK(cuEventCreate(&event, 0));
    increment(x, 1);
    CUcontext context;
    OK(cuCtxGetCurrent(&context));
    OK(cuEventRecord(event, NULL));
    OK(cuStreamWaitEvent(stream, event, 0));
    OK(cuMemsetD32Async(x, 9, WORDS, stream));
    launch(kernels.increment, stream, x, 0);
    expect_equal(fake_usage().passes, 0);
    expect_counts(set, 2, 500 + 509, 0);
}

enum sync { CONTEXT_SYNC, STREAM_SYNC, STREAM_QUERY, EVENT_SYNC, EVENT_QUERY, SYNCS };

static void report_completion(enum sync how, CUevent event)
{
    if (how == CONTEXT_SYNC)
        OK(cuCtxSynchronize());
    else if (how == STREAM_SYNC || how == STREAM_QUERY)
        OK(how == STREAM_SYNC ? cuStreamSynchronize(NULL) : cuStreamQuery(NULL));
    else
        OK(how == EVENT_SYNC ? cuEventSynchronize(event) : cuEventQuery(event));
}

/* After a late attach nobody knows that `y` is managed: the kernel finds it through `x`. */
static void sync_closes(int how)
{
    start_program(LATE);
    uint32_t *y = allocate_managed(BYTES);
    x = allocate_zeroed(BYTES);
    store_pointer(x, (uintptr_t)y);
    CUevent event;
    OK(cuEventCreate(&event, 0));
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.chase, NULL, x, 0);
    OK(cuEventRecord(event, NULL));
    report_completion((enum sync)how, event);
    expect_equal(y[0], 1);
    y[0] = 50;
    launch(kernels.chase, NULL, x, 0);
    expect_counts(set, 2, 500 + 550, 0);
    expect_equal(y[0], 51);
}

static void sync_keeps_private_memory_open(int how)
{
    struct ch_set *set = begin(EARLY);
    CUevent event;
    OK(cuEventCreate(&event, 0));
    increment(x, 1);
    OK(cuEventRecord(event, NULL));
    report_completion((enum sync)how, event);
    increment(x, 1);
    expect_equal(fake_usage().passes, 0);
    expect_exact(set);
}

/* The host learns that a kernel has ended by watching the memory, with no driver call. */
static void host_input_may_change(int variant)
{
    struct ch_set *set = begin(variant % ATTACHES);
    CUdeviceptr address = 0;
    if (variant / ATTACHES)
        OK(cuMemAllocManaged(&address, BYTES, CU_MEM_ATTACH_GLOBAL));
    else
        address = (uintptr_t)allocate_pinned(BYTES);
    uint32_t *words = memset(fake_pointer(address), 0, BYTES);
    increment(x, 1);
    for (uint32_t input = 10; input <= 30; input += 10) {
        words[0] = input;
        increment(address, 1);
        fake_let_time_pass();
        expect_equal(words[0], input + 1);
    }
    /* The memory is the host's again, so no replay may roll it back from here on. */
    uint64_t replayed = fake_usage().replayed_kernels;
    words[0] = 99;
    expect_counts(set, 4, 500 + 510 + 520 + 530, 0);
    expect_equal(fake_usage().replayed_kernels, replayed);
    expect_equal(words[0], 99);
}

int main(int argc, char **argv)
{
    static const struct named_case with_both_backups[] = {
        {upload_is_in_order, "a copy from the host has its place in a replay"},
        {unified_upload_is_in_order, "so has one that names no direction"},
        {download_is_not_repeated, "a copy to the host is made once"},
        {free_closes, "a free closes the window"},
        {allocation_is_saved, "an allocation between launches is saved"},
        {unload_closes, "unloading a module closes the window"},
        {handles_are_used_again, "a new module may get an old one's handles"},
        {changed_attribute_closes, "changing a kernel's attribute closes the window"},
        {harmless_calls_keep_it_open, "events and fills keep the window open"},
    };
    static const char *const syncs[SYNCS] = {"cuCtxSynchronize", "cuStreamSynchronize",
                                             "cuStreamQuery", "cuEventSynchronize", "cuEventQuery"};
    cases_begin(argc, argv);
    run_each_attach(with_both_backups, CH_COUNT_OF(with_both_backups));
    for (int i = 0; i < SYNCS; i++) {
        run_case(sync_closes, i, "%s closes a window whose reach is not known", syncs[i]);
        run_case(sync_keeps_private_memory_open, i, "%s leaves a private window open", syncs[i]);
    }
    for (int i = 0; i < 2 * ATTACHES; i++)
        run_case(host_input_may_change, i, "a launch on %s memory is a window of one, %s",
                 i / ATTACHES ? "managed" : "pinned", attach_names[i % ATTACHES]);
    return cases_end();
}
