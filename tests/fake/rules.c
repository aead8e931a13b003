/* The rules that keep replay sound. Each case goes wrong if the engine drops its rule. */
#include "fake/counting.h"
#include "fake/program.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static CUdeviceptr x;

static struct ch_set *begin(enum attach attach)
{
    start_program(attach);
    x = allocate_zeroed(BYTES);
    return start_counting(REPLAYED);
}

static void upload(CUdeviceptr address, uint32_t value)
{
    uint32_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = value;
    OK(cuMemcpyHtoD(address, words, sizeof words));
}

static void upload_closes(int attach)
{
    struct ch_set *set = begin(attach);
    increment(x, 2);
    upload(x, 50);
    increment(x, 1);
    expect_counts(set, 3, 500 + 501 + 550, 0);
    expect_words(x, 51);
}

static void unified_upload_closes(int attach)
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

static void download_closes(int attach)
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

static void allocation_closes(int attach)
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
    static const struct fake_image second = {.kernels = {{"second", increment_twice, {32}}}};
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

/* After a late attach nobody knows that `y` is pinned: the kernel finds it through `x`. */
static void sync_closes(int how)
{
    start_program(LATE);
    uint32_t *y = allocate_pinned(BYTES);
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

static CUcontext shared_context;
static atomic_int is_replaying, has_looked;
static uint32_t seen_word;

/* Its first replay takes a while, and starts the other thread. */
static int64_t slow_when_replayed(const void *arguments)
{
    static int polls;
    if (fake_is_replay() && polls++ < 100 && !has_looked) {
        is_replaying = 1;
        usleep(200);
        return FAKE_BLOCKED;
    }
    return increment_body(arguments);
}

static void *look_during_replay(void *stream)
{
    OK(cuCtxSetCurrent(shared_context));
    while (!is_replaying)
        usleep(100);
    OK(cuMemcpyDtoHAsync(&seen_word, x, sizeof seen_word, stream));
    has_looked = 1;
    return NULL;
}

static void other_threads_wait(int attach)
{
    struct ch_set *set = begin(attach);
    OK(cuCtxGetCurrent(&shared_context));
    CUfunction slow = make_kernel("slow_when_replayed", slow_when_replayed);
    pthread_t thread;
    expect_equal(pthread_create(&thread, NULL, look_during_replay, make_stream()), 0);
    increment(x, 1); /* loading its module later would close a window under a checkpoint */
    launch(slow, NULL, x, 0);
    increment(x, 2);
    expect_exact(set);
    pthread_join(thread, NULL);
    expect_equal(seen_word, 4);
}

static void failed_calls_are_not_recorded(int counting)
{
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting((enum counting)counting);
    struct arguments given = {x, WORDS, 0};
    void *parameters[] = {&given.x, &given.count, &given.y};
    for (int i = 0; i < 2; i++) {
        expect_equal(
            CU(cuLaunchKernel(kernels.increment, 1, 1, 1, 2048, 1, 1, 0, NULL, parameters, NULL)),
            CUDA_ERROR_INVALID_VALUE);
        expect_equal(CU(cuMemsetD32Async(x, 9, WORDS + 1, NULL)), CUDA_ERROR_INVALID_VALUE);
        increment(x, 1);
    }
    expect_counts(set, 2, 500 + 501, 0);
    expect_silence();
}

static atomic_int first_is_under_way, second_has_returned;

static bool dawdles_after_acting;

/* Between a callback and the driver taking the launch, the other thread may overtake. */
static void dawdle(const char *function, bool has_acted)
{
    if (strcmp(function, "cuLaunchKernel") != 0 || has_acted != dawdles_after_acting ||
        atomic_exchange(&first_is_under_way, 1))
        return;
    for (int i = 0; i < 100 && !second_has_returned; i++)
        usleep(500);
}

static void *launch_second(void *unused)
{
    OK(cuCtxSetCurrent(shared_context));
    while (!first_is_under_way)
        usleep(100);
    launch(kernels.mix, NULL, x, x);
    second_has_returned = 1;
    return unused;
}

static void order_is_the_drivers(int after_acting)
{
    dawdles_after_acting = after_acting;
    struct ch_set *set = begin(EARLY);
    OK(cuCtxGetCurrent(&shared_context));
    increment(x, 1);
    fake_machine.delay = dawdle;
    pthread_t thread;
    expect_equal(pthread_create(&thread, NULL, launch_second, NULL), 0);
    increment(x, 1);
    pthread_join(thread, NULL);
    expect_exact(set);
    expect_words(x, 8);
}

/* The fake ends the case if a replay uses the program's stream or any of these attributes. */
static void replay_is_private(int attach)
{
    struct ch_set *set = begin(attach);
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CUlaunchAttribute attributes[] = {
        {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
         .value.programmaticStreamSerializationAllowed = 1},
        {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT, .value.programmaticEvent.event = event},
        {.id = CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT,
         .value.launchCompletionEvent.event = event}};
    CUlaunchConfig config = {
        1, 1, 1, 32, 1, 1, 0, make_stream(), attributes, CH_COUNT_OF(attributes)};
    struct arguments given = {x, WORDS, 0};
    void *parameters[] = {&given.x, &given.count, &given.y};
    OK(cuLaunchKernelEx(&config, kernels.increment, parameters, NULL));
    expect_counts(set, 1, 500, 0);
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

static void opening_drains(int attach)
{
    struct ch_set *set = begin(attach);
    CUstream stream = make_stream();
    uint32_t *staging = allocate_pinned(BYTES);
    staging[0] = 40;
    OK(cuMemcpyHtoDAsync(x, staging, BYTES, stream));
    launch(kernels.increment, stream, x, 0);
    expect_counts(set, 1, 540, 0);
}

enum blocker { EXCLUDED_KERNEL, NCCL_KERNEL, VALUE_WAIT, HOST_FUNCTION, BLOCKERS };

static void blocked_work_is_not_waited_for(int variant)
{
    enum blocker blocker = variant % BLOCKERS;
    set_setting("EXCLUDE", "^spin_");
    set_setting("TIMEOUT_MS", "1000000");
    alarm(10);
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    CUdeviceptr y = allocate_zeroed(BYTES);
    uint32_t *flag = allocate_pinned(sizeof *flag);
    CUstream stream = make_stream();
    struct ch_set *set = start_counting(variant / BLOCKERS);
    increment(x, 1);
    if (blocker == VALUE_WAIT)
        OK(cuStreamWaitValue32(stream, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    else if (blocker == HOST_FUNCTION)
        OK(cuLaunchHostFunc(stream, fake_wait_for_gate, &gate));
    else
        launch(blocker == NCCL_KERNEL ? kernels.nccl : kernels.spin, stream, y, 0);
    increment(x, 2);
    int excluded = blocker <= NCCL_KERNEL;
    expect_counts(set, 1, 500, 2 + excluded);
    expect(count_messages("") > 0);
    *flag = 1;
    gate = 1;
    OK(cuStreamSynchronize(stream));
    increment(x, 1);
    expect_counts(set, 2, 500 + 503, 2 + excluded);
    expect_words(x, 4);
    expect_words(y, excluded);
}

static uint32_t *peer_word;

/* Whoever shares the memory writes to it while the replay runs. */
static int64_t increment_beside_a_peer(const void *arguments)
{
    if (fake_is_replay())
        ++*peer_word;
    return increment_body(arguments);
}

enum sharing {
    IPC_EXPORT,
    IPC_IMPORT,
    HANDLE_EXPORT,
    HANDLE_IMPORT,
    POOL_EXPORT,
    DMA_BUF,
    SYNC_MEMOPS,
    PEER_MAPPING,
    SHARINGS
};

static CUdeviceptr share_mapping(enum sharing how)
{
    int file;
    CUmemGenericAllocationHandle handle = create_physical(1);
    CUdeviceptr address = reserve(1);
    if (how == HANDLE_IMPORT) {
        OK(cuMemExportToShareableHandle(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                        0));
        OK(cuMemRelease(handle));
        OK(cuMemImportFromShareableHandle(&handle, fake_pointer((CUdeviceptr)file),
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    }
    map(address, 1, handle);
    if (how == HANDLE_EXPORT)
        OK(cuMemExportToShareableHandle(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                        0));
    CUmemAccessDesc peer = {{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (how == PEER_MAPPING)
        OK(cuMemSetAccess(address, GRANULE, &peer, 1));
    return address;
}

static CUdeviceptr share(enum sharing how)
{
    if (how == HANDLE_EXPORT || how == HANDLE_IMPORT || how == PEER_MAPPING)
        return share_mapping(how);
    CUdeviceptr address;
    CUipcMemHandle ipc = {0};
    if (how == IPC_IMPORT)
        OK(cuIpcOpenMemHandle(&address, ipc, 0));
    else
        OK(how == POOL_EXPORT ? cuMemAllocAsync(&address, GRANULE, NULL)
                              : cuMemAlloc(&address, GRANULE));
    int file;
    if (how == IPC_EXPORT)
        OK(cuIpcGetMemHandle(&ipc, address));
    if (how == POOL_EXPORT)
        OK(cuMemPoolExportPointer(&(CUmemPoolPtrExportData){0}, address));
    if (how == DMA_BUF)
        OK(cuMemGetHandleForAddressRange(&file, address, GRANULE,
                                         CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
    if (how == SYNC_MEMOPS)
        OK(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
    return address;
}

static void shared_memory_is_left_alone(int how)
{
    fake_machine.devices = 2;
    struct ch_set *set = begin(EARLY);
    CUdeviceptr shared = share((enum sharing)how), pointer = allocate_zeroed(BYTES);
    zero(shared, GRANULE);
    store_pointer(pointer, shared + 64);
    peer_word = fake_pointer(shared + GRANULE / 2);
    CUfunction kernel = make_kernel("increment_beside_a_peer", increment_beside_a_peer);

    launch(kernel, NULL, x, 0);
    launch(kernel, NULL, shared + 64, 0);
    launch(kernels.chase, NULL, pointer, 0);
    launch(kernel, NULL, x, 0);
    expect_counts(set, 2, 500 + 501, 2);
    expect_message("shared");
    expect_words(shared + 64, 2);
    expect_equal(*peer_word, fake_usage().replayed_kernels);
}

static void fill_of_shared_memory_is_not_replayed(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUdeviceptr shared = share(IPC_EXPORT);
    increment(x, 1);
    OK(cuMemsetD32Async(shared, 5, WORDS, NULL));
    increment(x, 1);
    fake_let_time_pass();
    peer_word = fake_pointer(shared);
    *peer_word = 6;
    expect_exact(set);
    expect_equal(*peer_word, 6);
}

static void pageable_memory(int variant)
{
    fake_machine.pageable_access = true;
    struct ch_set *set = begin(variant % ATTACHES);
    static uint32_t in_data[WORDS];
    uint32_t on_stack[WORDS] = {0}, *on_heap = calloc(WORDS, sizeof *on_heap);
    uint32_t *words = variant / ATTACHES == 0   ? on_heap
                      : variant / ATTACHES == 1 ? on_stack
                                                : in_data;
    increment(x, 1);
    increment((uintptr_t)words, 2);
    increment(x, 1);
    expect_counts(set, 2, 500 + 501, 2);
    expect_message("PAPI_CUDAHOOK_PAGEABLE");
    expect_equal(words[0], 2);
    free(on_heap);
}

/* The second pointer is never used, like the padding of a struct. */
static void stray_host_pointer(int is_usable)
{
    fake_machine.pageable_access = is_usable;
    if (is_usable)
        set_setting("PAGEABLE", "ignore");
    struct ch_set *set = begin(EARLY);
    launch(kernels.increment, NULL, x, (uintptr_t)&x);
    expect_exact(set);
}

struct large_parameter {
    CUdeviceptr padding[20], x;
};

static int64_t increment_in_struct(const void *arguments)
{
    return increment_words(fake_reach(((const struct large_parameter *)arguments)->x, BYTES),
                           WORDS);
}

static void stale_pointer_in_padding(int is_strict)
{
    static const struct fake_image image = {
        .kernels = {{"in_struct", increment_in_struct, {sizeof(struct large_parameter)}}}};
    fake_machine.pageable_access = true;
    if (is_strict)
        set_setting("PAGEABLE", "strict");
    struct ch_set *set = begin(EARLY);
    CUfunction kernel = load_kernel(&image, "in_struct");
    struct large_parameter parameter = {.padding[7] = (uintptr_t)&x, .x = x};
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&parameter}, NULL));
    expect_counts(set, !is_strict, is_strict ? 0 : 500, is_strict);
    expect_words(x, 1);
}

static void host_page_tables(int has_opted_in)
{
    fake_machine.pageable_access = fake_machine.host_page_tables = true;
    if (has_opted_in)
        set_setting("PAGEABLE", "ignore");
    struct ch_set *set = begin(EARLY);
    increment(x, 2);
    if (has_opted_in) {
        expect_exact(set);
    } else {
        expect_counts(set, 0, 0, 2);
        expect_message("PAPI_CUDAHOOK_PAGEABLE");
    }
}

int main(int argc, char **argv)
{
    static const struct named_case with_both_engines[] = {
        {upload_closes, "a copy from the host closes the window"},
        {unified_upload_closes, "so does one that names no direction"},
        {download_closes, "a copy to the host closes the window"},
        {free_closes, "a free closes the window"},
        {allocation_closes, "an allocation closes the window"},
        {unload_closes, "unloading a module closes the window"},
        {handles_are_used_again, "a new module may get an old one's handles"},
        {changed_attribute_closes, "changing a kernel's attribute closes the window"},
        {harmless_calls_keep_it_open, "events and fills keep the window open"},
        {other_threads_wait, "other threads wait for the replay"},
        {replay_is_private, "replay has its own stream, and no event attributes"},
        {opening_drains, "opening a window drains the device"},
    };
    static const char *const syncs[SYNCS] = {"cuCtxSynchronize", "cuStreamSynchronize",
                                             "cuStreamQuery", "cuEventSynchronize", "cuEventQuery"};
    static const char *const blockers[BLOCKERS] = {"an excluded kernel", "an NCCL kernel",
                                                   "a wait for a value", "a host function"};
    static const char *const sharings[SHARINGS] = {"exported by IPC",      "imported by IPC",
                                                   "exported as a handle", "imported as a handle",
                                                   "exported from a pool", "exported as a dma-buf",
                                                   "marked SYNC_MEMOPS",   "mapped by a peer"};
    static const char *const places[] = {"the heap", "the stack", "static data"};
    cases_begin(argc, argv);
    run_each_attach(with_both_engines, CH_COUNT_OF(with_both_engines));
    run_case(order_is_the_drivers, false,
             "launches are recorded in the driver's order, not that of their entries");
    run_case(order_is_the_drivers, true, "nor that of their exits");
    for (int i = 0; i < SYNCS; i++) {
        run_case(sync_closes, i, "%s closes a window whose reach is not known", syncs[i]);
        run_case(sync_keeps_private_memory_open, i, "%s leaves a private window open", syncs[i]);
    }
    for (int i = 0; i < COUNTINGS; i++)
        run_case(failed_calls_are_not_recorded, i, "failed calls are left out: %s",
                 counting_names[i]);
    for (int i = 0; i < 2 * ATTACHES; i++)
        run_case(host_input_may_change, i, "a launch on %s memory is a window of one, %s",
                 i / ATTACHES ? "managed" : "pinned", attach_names[i % ATTACHES]);
    for (int i = 0; i < BLOCKERS * COUNTINGS; i++)
        run_case(blocked_work_is_not_waited_for, i, "%s is not waited for: %s",
                 blockers[i % BLOCKERS], counting_names[i / BLOCKERS]);
    for (int i = 0; i < SHARINGS; i++)
        run_case(shared_memory_is_left_alone, i, "memory %s is never rolled back", sharings[i]);
    run_case(fill_of_shared_memory_is_not_replayed, 0, "a fill of shared memory is not replayed");
    for (int i = 0; i < 3 * ATTACHES; i++)
        run_case(pageable_memory, i, "a pointer into %s is unmeasured, %s", places[i / ATTACHES],
                 attach_names[i % ATTACHES]);
    run_case(stray_host_pointer, false, "a host pointer is harmless where kernels cannot use it");
    run_case(stray_host_pointer, true, "host pointers can be ignored on request");
    run_case(stale_pointer_in_padding, false, "a stale pointer in a large struct raises no alarm");
    run_case(stale_pointer_in_padding, true, "unless the search is strict");
    run_case(host_page_tables, false, "with host page tables, replay is off");
    run_case(host_page_tables, true, "with host page tables, replay is opt-in");
    return cases_end();
}
