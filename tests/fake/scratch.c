/* Memory that a graph both allocates and frees. A replay must never reach the freed addresses. */
#include "fake/rules.h"

#include "base/prefix.h"

#include <cupti.h>
#include <string.h>

static CUgraph graph;
static CUgraphNode last;
static CUdeviceptr scratch[2];

static bool is_in_library;

bool __wrap_ch_caller_is_in(const char *const *prefixes, size_t count);
bool __wrap_ch_caller_is_in(const char *const *prefixes, size_t count)
{
    return is_in_library && ch_starts_with_any("libcublas.so.13", prefixes, count);
}

static void begin_graph(size_t bytes)
{
    set_setting("GRAPH_MEMORY", "plain");
    OK(cuGraphCreate(&graph, 0));
    for (size_t i = 0; i < CH_COUNT_OF(scratch); i++) {
        CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.bytesize = bytes};
        OK(cuGraphAddMemAllocNode(&last, graph, (CUgraphNode[]){last}, i, &allocation));
        scratch[i] = allocation.dptr;
    }
}

static void add_kernel(CUfunction kernel, struct arguments given)
{
    CUDA_KERNEL_NODE_PARAMS params = {
        kernel, 1, 1, 1, 1, 1, 1, .kernelParams = (void *[]){&given.x, &given.count, &given.y}};
    OK(cuGraphAddKernelNode(&last, graph, (CUgraphNode[]){last}, 1, &params));
}

static void launch_graph(void)
{
    CUgraphExec exec;
    for (size_t i = 0; i < CH_COUNT_OF(scratch); i++)
        OK(cuGraphAddMemFreeNode(&last, graph, (CUgraphNode[]){last}, 1, scratch[i]));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphLaunch(exec, NULL));
}

static int64_t use(CUdeviceptr address)
{
    for (size_t i = 0; fake_is_replay() && i < CH_COUNT_OF(scratch); i++)
        if (address - scratch[i] < BYTES)
            fake_fail("a replay has used a graph's freed memory");
    return book(1);
}

static int64_t from_begin_to_end(const void *arguments)
{
    const struct arguments *given = arguments;
    return given->y - given->x == given->count ? use(given->x) : FAKE_FAULT;
}

/* With no gap, the end of the first is the start of the second. */
static void pointer_past_the_end(int has_gap)
{
    uint32_t bytes = has_gap ? BYTES : GRANULE;
    struct ch_set *set = begin(EARLY);
    CUfunction kernel = make_kernel("from_begin_to_end", from_begin_to_end);
    begin_graph(bytes);
    expect_equal(scratch[0] + bytes != scratch[1], has_gap);
    for (size_t i = 0; i < CH_COUNT_OF(scratch); i++)
        add_kernel(kernel, (struct arguments){scratch[i], bytes, scratch[i] + bytes});
    launch_graph();
    expect_exact(set);
}

enum encoding { OFFSET, TAGGED, INVERTED, UPLOADED, ENCODINGS };
enum { FAR = 8 << 20 };
#define TAG (UINT64_C(0xbeef) << 48)

static int64_t decode_and_use(const void *arguments)
{
    const struct arguments *given = arguments;
    if (given->count == UPLOADED)
        return use(*(const CUdeviceptr *)fake_reach(x, sizeof x));
    return use(given->count == OFFSET   ? given->x - FAR
               : given->count == TAGGED ? given->x - TAG
                                        : ~given->x);
}

static void add_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    CUcontext context;
    OK(cuCtxGetCurrent(&context));
    CUDA_MEMCPY3D copy = fake_flat_copy(to, from, bytes);
    OK(cuGraphAddMemcpyNode(&last, graph, (CUgraphNode[]){last}, 1, &copy, context));
}

static void encoded_pointer(int encoding)
{
    struct ch_set *set = begin(EARLY);
    CUfunction kernel = make_kernel("decode_and_use", decode_and_use);
    begin_graph(BYTES);
    const CUdeviceptr encoded[ENCODINGS] = {scratch[0] + FAR, scratch[0] + TAG, ~scratch[0]};
    if (encoding == UPLOADED)
        add_copy(x, (uintptr_t)scratch, sizeof x);
    add_kernel(kernel, (struct arguments){encoded[encoding], (uint32_t)encoding,
                                          encoding == INVERTED ? 0 : scratch[0]});
    launch_graph();
    expect_counts(set, 0, 0, 1);
    expect_message("the graph allocates memory, and");
}

enum maker { LIBRARY, CAPTURE, NODE, ANY_NODE, ANY_NODE_V2, MAKERS };

static void allocate_in_another_graph(enum maker maker)
{
    CUgraphNodeParams node = {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC};
    OK(cuGraphCreate(&graph, 0));
    if (maker == NODE)
        OK(cuGraphAddMemAllocNode(&last, graph, NULL, 0,
                                  &(CUDA_MEM_ALLOC_NODE_PARAMS){.bytesize = BYTES}));
    if (maker == ANY_NODE)
        fake_report_call("cuGraphAddNode", &(cuGraphAddNode_params){.nodeParams = &node}, NULL);
    if (maker == ANY_NODE_V2)
        fake_report_call("cuGraphAddNode_v2", &(cuGraphAddNode_v2_params){.nodeParams = &node},
                         NULL);
}

/* Beside a plain pointer, no search finds an inverted one. */
static void only_libraries_are_trusted(int maker)
{
    struct ch_set *set = begin(EARLY);
    CUstream stream = make_stream();
    CUgraphExec exec;
    CUfunction kernel = make_kernel("decode_and_use", decode_and_use);
    allocate_in_another_graph(maker);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    is_in_library = maker != CAPTURE;
    OK(cuMemAllocAsync(scratch, BYTES, stream));
    OK(try_to_launch(
        kernel, stream,
        (struct arguments){maker == LIBRARY ? ~x : ~scratch[0], INVERTED, scratch[0]}));
    OK(cuStreamEndCapture(stream, &graph));
    size_t count = 1;
    OK(cuGraphGetNodes(graph, &last, &count));
    OK(cuGraphAddMemFreeNode(&last, graph, (CUgraphNode[]){last}, 1, scratch[0]));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphLaunch(exec, NULL));
    expect_counts(set, maker == LIBRARY, maker == LIBRARY, maker != LIBRARY);
    if (maker != LIBRARY)
        expect_message("PAPI_CUDAHOOK_GRAPH_MEMORY=plain");
}

static void copies_and_fills(int attach)
{
    CUcontext context;
    struct ch_set *set = begin(attach);
    OK(cuCtxGetCurrent(&context));
    begin_graph(BYTES);
    OK(cuGraphAddMemsetNode(&last, graph, (CUgraphNode[]){last}, 1,
                            &(CUDA_MEMSET_NODE_PARAMS){scratch[0], 0, 7, 4, WORDS, 1}, context));
    add_copy(scratch[1], scratch[0], BYTES);
    add_kernel(kernels.increment, (struct arguments){scratch[1], WORDS, 0});
    launch_graph();
    OK(cuCtxSynchronize());
    for (size_t i = 0; i < CH_COUNT_OF(scratch); i++)
        *(uint32_t *)fake_pointer(scratch[i]) = 99;
    expect_counts(set, attach == EARLY, attach == EARLY ? 507 : 0, attach == LATE);
    expect(word_at(scratch[0]) == 99 && word_at(scratch[1]) == 99);
}

static void frees_older_memory(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUdeviceptr older = allocate_zeroed(BYTES);
    begin_graph(BYTES);
    add_kernel(kernels.increment, (struct arguments){older, WORDS, scratch[0]});
    OK(cuGraphAddMemFreeNode(&last, graph, (CUgraphNode[]){last}, 1, older));
    launch_graph();
    expect_counts(set, 0, 0, 1);
    expect_message("frees memory that it has not allocated");
}

enum { MB = 1 << 20, LARGE = 768 * MB, SPARE = 16 * MB };

static void check_room_for_the_driver(const char *function, bool has_acted)
{
    if (!has_acted && !strcmp(function, "cuGraphLaunch"))
        expect(fake_usage().device_bytes <= SPARE);
}

/* The driver takes the memory inside the launch, which would fail if a backup had it. */
static void card_is_nearly_full(int has_kept_backup)
{
    /* The fake has charged for it once already. */
    fake_machine.device_bytes = 4 * (size_t)LARGE + 2 * SPARE + SPARE;
    struct ch_set *set = begin(EARLY);
    x = allocate_zeroed(2 * SPARE);
    increment(x, has_kept_backup);
    expect_exact(set);
    expect_equal(fake_usage().device_bytes > SPARE, has_kept_backup);
    begin_graph(LARGE);
    add_kernel(kernels.increment, (struct arguments){x, WORDS, scratch[0]});
    fake_machine.delay = check_room_for_the_driver;
    launch_graph();
    expect_counts(set, has_kept_backup, work_of_increments(has_kept_backup), 1);
}

/* No memory is behind the address yet, so a backup of it would fault. */
static void allocation_is_captured(int has_own_pool)
{
    struct ch_set *set = begin(EARLY);
    CUstream stream = make_stream();
    CUmemoryPool pool;
    CUgraphExec exec;
    OK(cuMemPoolCreate(&pool, &(CUmemPoolProps){0}));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(has_own_pool ? cuMemAllocFromPoolAsync(scratch, BYTES, pool, stream)
                    : cuMemAllocAsync(scratch, BYTES, stream));
    launch(kernels.increment, stream, scratch[0], 0);
    OK(cuStreamEndCapture(stream, &graph));
    increment(x, 1);
    expect_exact(set);
    expect_equal(fake_usage().checkpoints_saved, 0);
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphLaunch(exec, NULL));
    expect_counts(set, 1, 500, 1);
    expect_message("allocates memory that it does not free");
    expect_words(scratch[0], 0xa5a5a5a5 + 1);
}

int main(int argc, char **argv)
{
    static const char *const encodings[ENCODINGS] = {"an offset", "a tagged", "an inverted",
                                                     "an uploaded"};
    static const char *const makers[MAKERS] = {"cuBLAS", "the program's capture", "its own node",
                                               "cuGraphAddNode", "cuGraphAddNode_v2"};
    cases_begin(argc, argv);
    for (int i = 0; i < MAKERS; i++)
        run_case(only_libraries_are_trusted, i, "a graph is %s once %s has allocated in one",
                 i == LIBRARY ? "replayed" : "refused", makers[i]);
    run_case(pointer_past_the_end, true, "a pointer past the end moves with its start");
    run_case(pointer_past_the_end, false, "also where the next allocation begins");
    for (int i = 0; i < ENCODINGS; i++)
        run_case(encoded_pointer, i, "a graph with %s pointer is not replayed", encodings[i]);
    run_case(card_is_nearly_full, false, "a backup leaves the room that the launch will take");
    run_case(card_is_nearly_full, true, "and a kept one gives that room back");
    run_case(allocation_is_captured, false, "an allocation in a capture is not backed up");
    run_case(allocation_is_captured, true, "nor is one from the program's own pool");
    run_case(copies_and_fills, EARLY, "copies and fills move too");
    run_case(copies_and_fills, LATE, "but nothing moves under a checkpoint");
    run_case(frees_older_memory, 0, "a graph that frees older memory is not replayed");
    return cases_end();
}
