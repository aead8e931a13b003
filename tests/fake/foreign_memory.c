/* Memory that is never rolled back: what others share, and the host's ordinary memory. */
#include "fake/rules.h"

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

static void peer_access_from_before_the_attach(int is_at_init)
{
    fake_machine.devices = 2;
    if (is_at_init)
        set_setting("ATTACH", "init");
    CUcontext owner = start_program(LATE), user = use_device(1);
    OK(cuCtxEnablePeerAccess(owner, 0));
    ENGINE_OK(ch_engine_attach());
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
    cases_begin(argc, argv);
    for (int i = 0; i < SHARINGS; i++)
        run_case(shared_memory_is_left_alone, i, "memory %s is never rolled back", sharings[i]);
    run_case(fill_of_shared_memory_is_not_replayed, 0, "a fill of shared memory is not replayed");
    for (int i = 0; i < 3 * ATTACHES; i++)
        run_case(pageable_memory, i, "a pointer into %s is unmeasured, %s", places[i / ATTACHES],
                 attach_names[i % ATTACHES]);
    run_each_attach(
        &(struct named_case){pageable_beside_registered, "so is one just past a registered page"},
        1);
    run_case(peer_access_from_before_the_attach, false, "peer access may be older than the attach");
    run_case(peer_access_from_before_the_attach, true, "and than one at PAPI_library_init");
    run_case(stray_host_pointer, false, "a host pointer is harmless where kernels cannot use it");
    run_case(stray_host_pointer, true, "host pointers can be ignored on request");
    run_case(stale_pointer_in_padding, false, "a stale pointer in a large struct raises no alarm");
    run_case(stale_pointer_in_padding, true, "unless the search is strict");
    run_case(host_page_tables, false, "with host page tables, replay is off");
    run_case(host_page_tables, true, "with host page tables, replay is opt-in");
    return cases_end();
}
