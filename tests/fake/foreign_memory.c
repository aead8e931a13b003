/* Memory that is never rolled back: what others share, and the host's ordinary memory. */
#include "fake/rules.h"
#include "front/parts.h"

#include <cupti.h>
#include <stdlib.h>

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
    CUmemAccessDesc peer = {.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1},
                            .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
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
    set_setting("SHARED", "plain");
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

static void nothing_is_replayed_beside_shared_memory(int how)
{
    fake_machine.devices = 2;
    struct ch_set *set = begin(EARLY);
    (void)share((enum sharing)how);
    increment(x, 1);
    expect_counts(set, 0, 0, 1);
    expect_message("PAPI_CUDAHOOK_SHARED=plain");
    expect_equal(fake_usage().replayed_kernels, 0);
    set_setting("ALONE", "1");
    increment(x, 1);
    expect_counts(set, 0, 0, 2);
    set_setting("SHARED", "plain");
    increment(x, 1);
    expect_counts(set, 1, 502, 2);
}

static void import_lasts_until_its_last_close(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUdeviceptr shared = share(IPC_IMPORT);
    fake_report_call("cuIpcOpenMemHandle_v2", &(cuIpcOpenMemHandle_v2_params){.pdptr = &shared},
                     NULL);
    fake_report_call("cuIpcCloseMemHandle", &(cuIpcCloseMemHandle_params){shared}, NULL);
    zero(shared, BYTES);
    launch(kernels.hidden, NULL, ~shared, 0);
    expect_counts(set, 0, 0, 1);
    expect_words(shared, 1);
    OK(cuIpcCloseMemHandle(shared));
    increment(x, 1);
    expect_counts(set, 1, 500, 1);
}

static void another_context_of_the_gpu_shares(int unused)
{
    (void)unused;
    CUcontext first = start_program(EARLY);
    (void)share(IPC_EXPORT);
    expect(create_context(0) != first);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_counts(set, 0, 0, 1);
    expect_message("PAPI_CUDAHOOK_SHARED=plain");
}

/* Returns the peer's context. The first context is current again. */
static CUcontext let_a_peer_in(CUcontext owner)
{
    CUcontext user = use_device(1);
    OK(cuCtxEnablePeerAccess(owner, 0));
    OK(cuCtxSetCurrent(owner));
    return user;
}

static int64_t do_nothing(const void *arguments)
{
    (void)arguments;
    return 0;
}

static void shared_memory_is_allocated_in_a_window(int unused)
{
    (void)unused;
    fake_machine.devices = 2;
    (void)let_a_peer_in(start_program(EARLY));
    CUfunction warm_up = make_kernel("warm_up", do_nothing);
    struct ch_set *set = start_counting(REPLAYED);
    launch(warm_up, NULL, 0, 0);
    OK(cuMemAlloc(&x, BYTES));
    launch(warm_up, NULL, ~x, 0);
    expect_counts(set, 0, 0, 2);
    expect_equal(fake_usage().replayed_kernels, 0);
}

static void peer_access_ends(int with_its_context)
{
    fake_machine.devices = 2;
    CUcontext owner = start_program(EARLY), user = let_a_peer_in(owner);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    OK(cuCtxSetCurrent(user));
    if (with_its_context)
        OK(cuDevicePrimaryCtxReset(1));
    else
        fake_report_call("cuCtxDisablePeerAccess", &(cuCtxDisablePeerAccess_params){owner}, NULL);
    OK(cuCtxSetCurrent(owner));
    increment(x, 1);
    expect_counts(set, 1, 501, 1);
}

static void fill_of_shared_memory_is_not_replayed(int unused)
{
    (void)unused;
    set_setting("SHARED", "plain");
    struct ch_set *set = begin(EARLY);
    CUdeviceptr shared = share(IPC_EXPORT);
    increment(x, 1);
    OK(cuMemsetD32Async(shared, 5, WORDS, NULL));
    increment(x, 1);
    fake_let_time_pass();
    peer_word = fake_pointer(shared);
    *peer_word = 6;
    expect_counts(set, 1, 500, 1);
    expect_message("changed while it ran");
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

enum machine { DISCRETE, HMM, ATS, VOUCHED, MACHINES };

static void choose_machine(enum machine machine)
{
    fake_machine.pageable_access = machine != DISCRETE;
    fake_machine.host_page_tables = machine == ATS;
    if (machine == VOUCHED)
        set_setting("PAGEABLE", "ignore");
}

/* The second pointer is never used, like the padding of a struct. */
static void stray_host_pointer(int machine)
{
    choose_machine(machine);
    struct ch_set *set = begin(EARLY);
    for (int i = 0; i < 5; i++)
        launch(kernels.increment, NULL, x, (uintptr_t)&x);
    expect_exact(set);
    /* One window clears the kernel, and the other launches share the next. */
    bool is_watched = machine == HMM || machine == ATS;
    expect_equal(fake_usage().passes - (uint64_t)read_set(set).passes, is_watched ? 2 : 0);
}

static void hidden_host_pointer(int machine)
{
    static uint32_t words[WORDS];
    choose_machine(machine);
    struct ch_set *set = begin(EARLY);
    for (int i = 0; i < 3; i++)
        launch(kernels.hidden, NULL, ~(uintptr_t)words, 0);
    expect_counts(set, 0, 0, 3);
    expect_message("PAPI_CUDAHOOK_PAGEABLE");
    expect_equal(words[0], 3);
}

/* The counters see no traffic to a page that has moved to the GPU. */
static void moved_page(int is_taken_back)
{
    choose_machine(HMM);
    struct ch_set *set = begin(EARLY);
    increment(x, 1);
    fake_machine.has_page_on_gpu = !is_taken_back;
    fake_machine.pages_taken_back += is_taken_back;
    expect_counts(set, 0, 0, 1);
    expect_message("seems to have moved to a GPU");
}

static void hidden_shared_pointer(int is_peers)
{
    set_setting("SHARED", "plain");
    fake_machine.devices = 2;
    CUcontext context = start_program(EARLY), peer = is_peers ? use_device(1) : NULL;
    CUdeviceptr shared = is_peers ? allocate_zeroed(BYTES) : share(IPC_EXPORT);
    zero(shared, BYTES);
    OK(cuCtxSetCurrent(context));
    if (is_peers)
        OK(cuCtxEnablePeerAccess(peer, 0));
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.hidden, NULL, ~shared, 0);
    expect_counts(set, 0, 0, 1);
    expect_message(is_peers ? "another GPU's memory" : "shared with another process");
    expect_words(shared, 1);
}

enum opening { PEER_IMPORT, PEER_ACCESS_TO_MAPPING, PEER_ACCESS_TO_POOL, OPENINGS };

/* The memory is device 0's, where no sweep of device 1 can hash it. Only the counters see its use.
 */
static void hidden_pointer_to_another_gpu(int how)
{
    fake_machine.devices = 2;
    start_program(EARLY);
    CUdeviceptr theirs;
    CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (how == PEER_ACCESS_TO_POOL) {
        OK(cuMemAllocAsync(&theirs, BYTES, NULL));
        fake_report_call("cuMemPoolSetAccess",
                         &(cuMemPoolSetAccess_params){.map = &access, .count = 1}, NULL);
    } else {
        theirs = share(how == PEER_IMPORT ? IPC_IMPORT : PEER_MAPPING);
    }
    zero(theirs, BYTES);
    use_device(1);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_exact(set);
    launch(kernels.hidden, NULL, ~theirs, 0);
    expect_counts(set, 1, 500, 1);
    expect_message("another GPU's memory");
    expect_words(theirs, 1);
}

/* The fake ends the case where a hash of it would fault. */
static void shared_memory_is_unmapped_unseen(int keeps_half)
{
    set_setting("SHARED", "plain");
    struct ch_set *set = begin(EARLY);
    fake_unmap_unseen(share(IPC_IMPORT), keeps_half ? GRANULE / 2 : 0);
    increment(x, 2);
    expect_exact(set);
    expect_words(x, 2);
}

/* A replay that only reads it might find other input, so a visible pointer is refused too. */
static void shared_memory_is_only_read(int unused)
{
    (void)unused;
    set_setting("SHARED", "plain");
    struct ch_set *set = begin(EARLY);
    CUdeviceptr shared = share(IPC_IMPORT), table = allocate_zeroed(BYTES);
    store_pointer(table + 8, shared);
    launch(kernels.mix, NULL, x, shared);
    launch(kernels.mix, NULL, x, table);
    expect_counts(set, 0, 0, 2);
}

static void newer_binding(int variant)
{
    static const char *const calls[] = {"cuMulticastBindAddr_v2", "cuMulticastBindMem_v2",
                                        "cuLogicalEndpointBindAddr", "cuLogicalEndpointBindMem"};
    struct ch_set *set = begin(EARLY);
    CUmemGenericAllocationHandle handle = create_physical(1);
    CUdeviceptr address = reserve(1);
    map(address, 1, handle);
    uint64_t memory = variant % 2 ? handle : address;
    const uint64_t multicast[] = {1, 0, 0, memory, GRANULE}, endpoint[] = {1, 0, memory, GRANULE};
    fake_report_call(calls[variant], variant < 2 ? multicast : endpoint, NULL);
    increment(address, 1);
    expect_counts(set, 0, 0, 1);
    expect_message("shared");
}

enum note { OF_AN_IMPORT, OF_AN_EXPORT, OF_PEER_ACCESS, NOTES };

/* Shares some memory while the engine cannot allocate its note of that. */
static CUdeviceptr share_unnoted(enum note note, CUcontext context)
{
    int file;
    CUdeviceptr shared = x;
    if (note == OF_AN_IMPORT) {
        fake_fail_function("malloc");
        OK(cuIpcOpenMemHandle(&shared, (CUipcMemHandle){0}, 0));
    } else if (note == OF_AN_EXPORT) {
        CUmemGenericAllocationHandle handle = create_physical(1);
        map(shared = reserve(1), 1, handle);
        fake_fail_function("realloc");
        OK(cuMemExportToShareableHandle(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                        0));
    } else {
        use_device(1);
        fake_fail_function("realloc");
        OK(cuCtxEnablePeerAccess(context, 0));
        OK(cuCtxSetCurrent(context));
    }
    fake_fail_function(NULL);
    expect(fake_failed_function());
    return shared;
}

/* It is no longer known which memory is shared, so none may be rolled back. */
static void note_of_sharing_is_lost(int note)
{
    fake_machine.devices = 2;
    CUcontext context = start_program(EARLY);
    x = allocate_zeroed(BYTES);
    CUdeviceptr shared = share_unnoted((enum note)note, context);
    zero(shared, BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.hidden, NULL, ~shared, 0);
    expect_counts(set, 0, 0, 1);
    expect_message("shared with another process");
    expect_equal(fake_usage().replayed_kernels, 0);
    expect_words(shared, 1);
}

struct large_parameter {
    CUdeviceptr padding[20], x;
};

static int64_t increment_in_struct(const void *arguments)
{
    return increment_words(fake_reach(((const struct large_parameter *)arguments)->x, BYTES),
                           WORDS);
}

static void stale_pointer_in_padding(int machine)
{
    static const struct fake_image image = {
        .kernels = {
            {"in_struct", increment_in_struct, {sizeof(struct large_parameter)}, FAKE_PLAIN}}};
    choose_machine(machine);
    struct ch_set *set = begin(EARLY);
    CUfunction kernel = load_kernel(&image, "in_struct");
    struct large_parameter parameter = {.padding[7] = (uintptr_t)&x, .x = x};
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&parameter}, NULL));
    expect_exact(set);
    expect_words(x, 1);
}

static void peer_access_from_before_the_attach(int is_at_init)
{
    fake_machine.devices = 2;
    if (is_at_init)
        set_setting("ATTACH", "init");
    CUcontext owner = start_program(LATE), user = use_device(1);
    OK(cuCtxEnablePeerAccess(owner, 0));
    ENGINE_OK(ch_library_attach());
    OK(cuCtxSetCurrent(owner));
    CUdeviceptr peers = allocate_zeroed(BYTES);
    OK(cuCtxSetCurrent(user));
    struct ch_set *counting = start_counting(REPLAYED);
    increment(peers, 1);
    expect_counts(counting, 0, 0, 1);
    expect_words(peers, 1);
}

static void pageable_beside_registered(int attach)
{
    enum { PAGE = 4096, PAGE_WORDS = PAGE / sizeof(uint32_t) };
    static _Alignas(PAGE) uint32_t words[2 * PAGE_WORDS];
    uint32_t *ordinary = words + PAGE_WORDS + 16;
    fake_machine.pageable_access = true;
    start_program(attach);
    struct ch_set *counting = start_counting(REPLAYED);
    OK(cuMemHostRegister(words, PAGE, CU_MEMHOSTREGISTER_DEVICEMAP));
    increment((uintptr_t)ordinary, 1);
    expect_counts(counting, 0, 0, 1);
    OK(cuCtxSynchronize());
    expect_equal(ordinary[0], 1);
}

int main(int argc, char **argv)
{
    static const char *const sharings[SHARINGS] = {"exported by IPC",      "imported by IPC",
                                                   "exported as a handle", "imported as a handle",
                                                   "exported from a pool", "exported as a dma-buf",
                                                   "marked SYNC_MEMOPS",   "mapped by a peer"};
    static const char *const places[] = {"the heap", "the stack", "static data"};
    static const char *const machines[MACHINES] = {"where kernels cannot use it", "under HMM",
                                                   "under ATS", "once vouched for"};
    static const char *const openings[OPENINGS] = {"was imported", "is mapped", "is from a pool"};
    static const char *const notes[NOTES] = {"an import", "an export", "peer access"};
    cases_begin(argc, argv);
    for (int i = 0; i < SHARINGS; i++) {
        run_case(nothing_is_replayed_beside_shared_memory, i, "memory %s rules replay out",
                 sharings[i]);
        run_case(shared_memory_is_left_alone, i, "once vouched for, it is never rolled back");
    }
    run_case(import_lasts_until_its_last_close, 0, "an import lasts until its last close");
    run_case(another_context_of_the_gpu_shares, 0, "another context's shared memory counts too");
    run_case(shared_memory_is_allocated_in_a_window, 0,
             "so does any that is allocated in a window");
    run_case(peer_access_ends, false, "replay resumes when peer access is disabled");
    run_case(peer_access_ends, true, "and when the peer is reset");
    run_case(fill_of_shared_memory_is_not_replayed, 0, "a fill of shared memory is not replayed");
    for (int i = 0; i < 3 * ATTACHES; i++)
        run_case(pageable_memory, i, "a pointer into %s is unmeasured, %s", places[i / ATTACHES],
                 attach_names[i % ATTACHES]);
    run_each_attach(
        &(struct named_case){pageable_beside_registered, "so is one just past a registered page"},
        1);
    run_case(peer_access_from_before_the_attach, false, "peer access may be older than the attach");
    run_case(peer_access_from_before_the_attach, true, "and than one at PAPI_library_init");
    for (int i = 0; i < MACHINES; i++)
        run_case(stray_host_pointer, i, "an unused host pointer costs no values %s", machines[i]);
    for (int i = HMM; i <= ATS; i++) {
        run_case(stale_pointer_in_padding, i, "nor does one in a large struct %s", machines[i]);
        run_case(hidden_host_pointer, i, "a hidden one that is used is found %s", machines[i]);
    }
    run_case(moved_page, false, "nothing is replayed while an ordinary page is on the GPU");
    run_case(moved_page, true, "nor if one came back during the window");
    run_case(hidden_shared_pointer, false, "a hidden pointer to exported memory is found");
    run_case(hidden_shared_pointer, true, "and one to a peer's memory");
    for (int i = 0; i < OPENINGS; i++)
        run_case(hidden_pointer_to_another_gpu, i, "and one to a peer's that %s", openings[i]);
    run_case(shared_memory_is_unmapped_unseen, false, "shared memory that is gone is not hashed");
    run_case(shared_memory_is_unmapped_unseen, true, "nor is any that has shrunk");
    run_case(shared_memory_is_only_read, 0, "a kernel that points to shared memory is refused");
    for (int i = 0; i < 4; i++)
        run_case(newer_binding, i, "binding call %d of later toolkits shares memory", i + 1);
    for (int i = 0; i < NOTES; i++)
        run_case(note_of_sharing_is_lost, i, "nothing is replayed once %s cannot be noted",
                 notes[i]);
    return cases_end();
}
