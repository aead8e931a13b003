/* Windows that stay open across copies to and from the host, and across allocations. */
#include "fake/rules.h"

#include "base/clock.h"

#include <cupti.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 2 << 20 };
enum host { PAGEABLE, PINNED, HOSTS };

static CUstream stream;

static struct ch_set *begin_with_a_stream(enum attach attach)
{
    struct ch_set *set = begin(attach);
    stream = make_stream();
    return set;
}

static uint32_t *make_buffer(enum host host)
{
    static uint32_t ordinary[WORDS];
    return host == PINNED ? allocate_pinned(BYTES) : ordinary;
}

static void add_one(CUdeviceptr address)
{
    launch(kernels.increment, stream, address, 0);
}

static void upload(CUdeviceptr to, const uint32_t *word)
{
    OK(cuMemcpyHtoDAsync(to, word, sizeof *word, stream));
}

static void download(uint32_t *word, CUdeviceptr from)
{
    OK(cuMemcpyDtoHAsync(word, from, sizeof *word, stream));
}

static void begin_graph(void)
{
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUgraphExec end_graph(void)
{
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
}

#define expect_no_replay_yet() expect_equal(fake_usage().replayed_kernels, 0)

/* Each step sends a number, and overwrites what comes back. */
static void solver(int variant)
{
    bool is_graph = variant / HOSTS;
    struct ch_set *set = begin_with_a_stream(EARLY);
    uint32_t *words = make_buffer(variant % HOSTS);
    CUgraphExec exec = NULL;
    for (uint32_t step = 1; step <= 5; step++) {
        words[0] = 10 * step;
        if (is_graph && !exec)
            begin_graph();
        if (!exec) {
            upload(x, &words[0]);
            add_one(x);
            download(&words[1], x);
        }
        if (is_graph && !exec)
            exec = end_graph();
        if (is_graph)
            OK(cuGraphLaunch(exec, stream));
        OK(cuStreamSynchronize(stream));
        expect_equal(words[1], 10 * step + 1);
        words[0] = words[1] = 7;
    }
    expect_no_replay_yet();
    expect_counts(set, 5, 5 * 500 + 150, 0);
    expect(words[0] == 7 && words[1] == 7);
    expect_equal(word_at(x), 51);
}

static void solver_beside_a_thread(int variant)
{
    pthread_t thread;
    start_napping(&thread);
    solver(variant);
    stop_napping(thread);
}

/* A kernel has been cleared, so that the window is not watched. */
static void changes_to_pinned_memory(int kernel_turns)
{
    struct ch_set *set = begin_with_a_stream(EARLY);
    uint32_t *result = make_buffer(PINNED), *other = make_buffer(PINNED);
    launch(kernels.hidden, stream, ~x, 0);
    expect_exact(set);
    launch(kernels.hidden, stream, kernel_turns ? ~(uintptr_t)other : ~x, 0);
    download(result, x);
    struct reading reading = read_set(set);
    expect_exact(set);
    expect(fake_usage().passes - (uint64_t)reading.passes == 1); /* one watch */
    expect(*result == 2U - kernel_turns && *other == (uint32_t)kernel_turns);
}

static void graph_goes_through_pageable_memory(int unused)
{
    (void)unused;
    struct ch_set *set = begin_with_a_stream(EARLY);
    begin_graph();
    add_one(x);
    download(make_buffer(PAGEABLE), x);
    upload(x, make_buffer(PAGEABLE));
    add_one(x);
    OK(cuGraphLaunch(end_graph(), stream));
    expect_counts(set, 0, 0, 2);
}

static void large_copy_closes(int is_upload)
{
    static char buffer[LARGE];
    struct ch_set *set = begin_with_a_stream(EARLY);
    CUdeviceptr large = allocate_zeroed(LARGE);
    add_one(x);
    OK(is_upload ? cuMemcpyHtoD(large, buffer, LARGE) : cuMemcpyDtoH(buffer, large, LARGE));
    expect(fake_usage().replayed_kernels);
    expect_exact(set);
}

static int64_t increment_slowly(const void *arguments)
{
    static uint64_t ends_at;
    ends_at = ends_at ? ends_at : ch_now_ns() + CH_NS_PER_SECOND / 10;
    return ch_now_ns() < ends_at ? FAKE_BLOCKED : increment_body(arguments);
}

/* The second copy's bytes do not exist yet when its call returns. */
static void through_the_host(int is_slow)
{
    struct ch_set *set = begin_with_a_stream(EARLY);
    CUdeviceptr y = allocate_zeroed(BYTES);
    uint32_t *word = make_buffer(PINNED);
    launch(is_slow ? make_kernel("slow", increment_slowly) : kernels.increment, stream, x, 0);
    download(word, x);
    upload(y, word);
    add_one(y);
    expect_exact(set);
    expect_equal(word_at(y), 2);
}

static void through_the_host_from_another_gpu(int unused)
{
    CUevent event;
    (void)unused;
    fake_machine.devices = 2;
    CUcontext first = start_program(EARLY);
    x = allocate_zeroed(BYTES);
    stream = make_stream();
    uint32_t *words = make_buffer(PINNED);
    CUcontext second = use_device(1);
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuCtxSetCurrent(first));
    struct ch_set *set = start_on_first_device();
    add_one(x);
    OK(cuCtxSetCurrent(second));
    words[0] = 40;
    increment((uintptr_t)words, 1);
    OK(cuEventRecord(event, NULL));
    OK(cuCtxSetCurrent(first));
    OK(cuStreamWaitEvent(stream, event, 0));
    upload(x, words);
    add_one(x);
    expect_equal(read_set(set).work, 500 + 541);
}

enum detour { BY_TWO_COPIES, KERNEL_WRITES_IT, KERNEL_READS_IT, DETOURS };

/* No copy of the buffer's bytes, and no replay without the download, would be the program's run. */
static void graph_goes_through_the_host(int variant)
{
    enum detour detour = variant % DETOURS;
    bool is_hidden = variant / DETOURS;
    struct ch_set *set = begin_with_a_stream(EARLY);
    uint32_t *words = make_buffer(PINNED);
    begin_graph();
    add_one(x);
    if (detour != KERNEL_WRITES_IT)
        download(words, x);
    if (detour != BY_TWO_COPIES)
        launch(is_hidden ? kernels.hidden : kernels.increment, stream,
               is_hidden ? ~(uintptr_t)words : (uintptr_t)words, 0);
    if (detour != KERNEL_READS_IT)
        upload(x, words);
    add_one(x);
    CUgraphExec exec = end_graph();
    for (int i = 0; i < 2; i++) {
        OK(cuGraphLaunch(exec, stream));
        read_set(set);
        OK(cuStreamSynchronize(stream));
    }
    expect_counts(set, 0, 0, ran.kernels);
    expect(count_messages("the graph"));
}

static void graph_with_copies_and_an_unused_pointer(int unused)
{
    (void)unused;
    struct ch_set *set = begin_with_a_stream(EARLY);
    uint32_t *words = make_buffer(PINNED);
    begin_graph();
    launch(kernels.increment, stream, x, (uintptr_t)words);
    download(words, x);
    OK(cuGraphLaunch(end_graph(), stream));
    expect_exact(set);
}

/* The search of device memory was made before the pointer was there. */
static void uploaded_pointer(int is_shared)
{
    set_setting("SHARED", "plain");
    struct ch_set *set = begin_with_a_stream(EARLY);
    CUdeviceptr table = allocate_zeroed(BYTES);
    CUdeviceptr target = is_shared ? allocate_zeroed(BYTES) : (uintptr_t)make_buffer(PINNED);
    if (is_shared)
        OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, target));
    add_one(x);
    store_pointer(table, target);
    launch(kernels.chase, stream, table, 0);
    expect_counts(set, 2 - is_shared, (2 - is_shared) * 500, is_shared);
}

/* The host need not have been given access to such memory. */
static void upload_from_a_mapping_on_the_host(int unused)
{
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp on_host = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    (void)unused;
    struct ch_set *set = begin_with_a_stream(EARLY);
    CUdeviceptr mapping = reserve(1);
    OK(cuMemCreate(&handle, GRANULE, &on_host, 0));
    map(mapping, 1, handle);
    add_one(x);
    OK(cuMemcpyAsync(x, mapping, sizeof(uint32_t), stream));
    expect(fake_usage().replayed_kernels);
    expect_exact(set);
}

/* The driver ignores the address beside the array, which a replay would use. */
static void copy_from_an_array(int unused)
{
    (void)unused;
    struct ch_set *set = begin_with_a_stream(EARLY);
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_ARRAY,
                          .srcDevice = allocate_zeroed(BYTES),
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = x,
                          .WidthInBytes = BYTES,
                          .Height = 1};
    add_one(x);
    fake_report_call("cuMemcpy2DAsync_v2", &(cuMemcpy2DAsync_v2_params){&copy, stream}, NULL);
    expect(fake_usage().replayed_kernels);
    expect_exact(set);
}

static void allocation_is_lost_track_of(int unused)
{
    CUdeviceptr lost;
    (void)unused;
    struct ch_set *set = begin_with_a_stream(EARLY);
    make_buffer(PINNED); /* so that the window is watched, and takes any kernel */
    add_one(x);
    fake_fail_function("cuPointerGetAttributes");
    OK(cuMemAlloc(&lost, BYTES));
    fake_fail_function(NULL);
    uint32_t rubbish = *(uint32_t *)fake_pointer(lost);
    launch(kernels.hidden, stream, ~lost, 0);
    expect_exact(set);
    expect_words(lost, rubbish + 1);
}

static void *open_the_gate_by_a_call(void *context)
{
    size_t available, total;
    OK(cuCtxSetCurrent(context));
    usleep(100000);
    OK(cuMemGetInfo(&available, &total));
    gate = 1;
    return NULL;
}

/* With the gate held, the copy would wait for a kernel that waits for a thread at the gate. */
static void copy_behind_another_gpus_waiter(int unused)
{
    pthread_t thread;
    CUevent event;
    uint32_t word;
    (void)unused;
    set_setting("WAIT_MS", "30");
    alarm(20);
    fake_machine.devices = 2;
    CUcontext first = start_program(EARLY);
    x = allocate_zeroed(BYTES);
    stream = make_stream();
    CUcontext second = use_device(1);
    CUdeviceptr y = allocate_zeroed(BYTES);
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuCtxSetCurrent(first));
    start_on_first_device();
    add_one(x);
    OK(cuCtxSetCurrent(second));
    launch(kernels.spin, NULL, y, 0);
    OK(cuEventRecord(event, NULL));
    OK(cuCtxSetCurrent(first));
    OK(cuStreamWaitEvent(stream, event, 0));
    expect_equal(pthread_create(&thread, NULL, open_the_gate_by_a_call, first), 0);
    download(&word, x);
    pthread_join(thread, NULL);
    expect_equal(word, 1);
}

static void new_memory(int is_hidden)
{
    struct ch_set *set = begin_with_a_stream(EARLY);
    CUdeviceptr y;
    add_one(x);
    fake_let_time_pass();
    OK(cuMemAlloc(&y, BYTES));
    memset(fake_pointer(y), 0, BYTES); /* other rubbish than the backup's own */
    launch(is_hidden ? kernels.hidden : kernels.increment, stream, is_hidden ? ~y : y, 0);
    OK(cuStreamSynchronize(stream));
    expect_no_replay_yet();
    expect_exact(set);
    expect_words(y, 1);
}

static void new_memory_with_no_room(int has_unsaved)
{
    CUdeviceptr y;
    set_setting("DEVICE_LIMIT_MB", "8");
    set_setting("HOST_LIMIT_MB", has_unsaved ? "0" : "64");
    struct ch_set *set = begin_with_a_stream(EARLY);
    CUdeviceptr old = allocate_zeroed(has_unsaved ? 10 * LARGE : BYTES);
    add_one(x);
    OK(cuMemAlloc(&y, has_unsaved ? BYTES : 5 * LARGE));
    launch(kernels.hidden, stream, ~y, 0);
    expect(fake_usage().replayed_kernels);
    expect_exact(set);
    expect_words(y, 0xa5a5a5a5 + 1);
    expect_words(old, 0);
}

static void variable_is_not_new_memory(int unused)
{
    CUdeviceptr y;
    (void)unused;
    struct ch_set *set = begin_with_a_stream(EARLY);
    CUfunction kernel = load_kernel(&global_image, "global");
    add_one(x);
    OK(cuMemAlloc(&y, BYTES));
    launch(kernel, stream, 0, 0);
    expect(fake_usage().replayed_kernels);
    expect_exact(set);
}

static void allocation_beside_a_waiter(int comes_first)
{
    CUdeviceptr y;
    set_setting("WAIT_MS", "30");
    struct ch_set *set = begin_with_a_stream(EARLY);
    CUstream side = make_stream();
    gate = 1;
    add_one(x);
    if (comes_first)
        OK(cuMemAlloc(&y, BYTES));
    launch(kernels.spin, side, x, 0);
    if (!comes_first)
        OK(cuMemAlloc(&y, BYTES));
    expect_equal(fake_usage().replayed_kernels > 0, !comes_first);
    expect_exact(set);
}

static void graph_waits_for_an_event(int is_shared)
{
    CUevent event;
    struct ch_set *set = begin_with_a_stream(EARLY);
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    if (is_shared)
        fake_report_call("cuIpcGetEventHandle", &(cuIpcGetEventHandle_params){.event = event},
                         NULL);
    begin_graph();
    OK(cuStreamWaitEvent(stream, event, CU_EVENT_WAIT_EXTERNAL));
    add_one(x);
    OK(cuGraphLaunch(end_graph(), stream));
    expect_counts(set, !is_shared, is_shared ? 0 : 500, is_shared);
}

static void node_changes_in_a_window(int unused)
{
    CUgraph graph;
    CUgraphExec exec;
    CUgraphNode node;
    (void)unused;
    struct ch_set *set = begin_with_a_stream(EARLY);
    struct arguments given = {x, WORDS, 0};
    CUDA_KERNEL_NODE_PARAMS params = {kernels.increment,
                                      1,
                                      1,
                                      1,
                                      1,
                                      1,
                                      1,
                                      .kernelParams = (void *[]){&given.x, &given.count, &given.y}};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddKernelNode(&node, graph, NULL, 0, &params));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    for (given.count = 10; given.count <= 30; given.count += 10) {
        OK(cuGraphExecKernelNodeSetParams(exec, node, &params));
        OK(cuGraphLaunch(exec, stream));
    }
    expect_no_replay_yet();
    expect_counts(set, 3, 10 + 21 + 32, 0);
}

/* After a late attach nobody knows that `y` is managed: the kernel finds it through `x`. */
static void copy_reports_completion(int is_upload)
{
    start_program(LATE);
    uint32_t *y = allocate_managed(BYTES);
    x = allocate_zeroed(BYTES);
    store_pointer(x, (uintptr_t)y);
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.chase, NULL, x, 0);
    if (is_upload)
        store_pointer(x, (uintptr_t)y);
    else
        word_at(x);
    y[0] = 50;
    launch(kernels.chase, NULL, x, 0);
    expect_counts(set, 2, 500 + 550, 0);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        {through_the_host_from_another_gpu, "an upload of what another GPU is about to write"},
        {graph_with_copies_and_an_unused_pointer, "a graph's unused pointer to its buffer is free"},
        {graph_goes_through_pageable_memory, "a graph uploads the pageable word that it downloads"},
        {upload_from_a_mapping_on_the_host, "a mapping on the host is never read by us"},
        {copy_from_an_array, "a copy from an array closes the window"},
        {allocation_is_lost_track_of, "so does an allocation that cannot be followed"},
        {copy_behind_another_gpus_waiter, "a copy behind another GPU's waiting kernel"},
        {variable_is_not_new_memory, "a module's variable is not taken for new memory"},
        {node_changes_in_a_window, "a graph's node changes between launches of one window"},
    };
    static const struct paired_case pairs[] = {
        {changes_to_pinned_memory,
         {"a download's change to pinned memory costs no watch",
          "nor does that of the kernel before it"}},
        {large_copy_closes, {"a large download closes the window", "so does a large upload"}},
        {through_the_host, {"an upload of what was just downloaded", "and of what is still to be"}},
        {uploaded_pointer, {"an uploaded pointer to pinned memory", "and one to shared memory"}},
        {new_memory, {"an allocation joins the backup", "also if its pointer is hidden"}},
        {new_memory_with_no_room,
         {"one with no room closes the window", "as does any beside unsaved memory"}},
        {allocation_beside_a_waiter,
         {"and one behind a waiting kernel", "but not one in front of it"}},
        {graph_waits_for_an_event,
         {"a graph with an event node is replayed", "unless another process can record it"}},
        {copy_reports_completion,
         {"a download closes a checkpoint's window", "so does an upload, which may wait"}},
    };
    static const char *const hosts[HOSTS] = {"pageable", "pinned"};
    static const char *const detours[DETOURS] = {"uploads what it downloads",
                                                 "uploads what a kernel writes",
                                                 "downloads what a kernel reads"};
    cases_begin(argc, argv);
    for (int i = 0; i < 2 * HOSTS; i++) {
        const char *work = i / HOSTS ? "graph" : "loop";
        run_case(solver, i, "a %s with %s copies is one window", work, hosts[i % HOSTS]);
        run_case(solver_beside_a_thread, i, "and so beside a thread: %s, %s", work,
                 hosts[i % HOSTS]);
    }
    run_each(cases, CH_COUNT_OF(cases));
    run_each_pair(pairs, CH_COUNT_OF(pairs));
    for (int i = 0; i < 2 * DETOURS; i++)
        if (i != DETOURS + BY_TWO_COPIES)
            run_case(graph_goes_through_the_host, i, "a graph that %s%s is not replayed",
                     detours[i % DETOURS], i / DETOURS ? " by a hidden pointer" : "");
    return cases_end();
}
