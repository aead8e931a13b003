/* What keeps the registry true, and what follows where it may not be. */
#include "fake/rules.h"

#include "code/cubins.h"
#include "engine/site.h"
#include "hook/subscriber.h"

#include <cupti.h>
#include <sys/mman.h>

static CUcontext context;

static struct ch_set *begin_with_two_devices(enum attach attach)
{
    fake_machine.devices = 2;
    context = start_program(attach);
    x = allocate_zeroed(BYTES);
    return start_counting(REPLAYED);
}

static CUarray make_array(CUarray_format format, CUsurfObject *surface)
{
    CUarray array;
    OK(cuArray3DCreate(&array, &(CUDA_ARRAY3D_DESCRIPTOR){WORDS, 0, 0, format, 1, 0}));
    OK(cuSurfObjectCreate(surface, &(CUDA_RESOURCE_DESC){.res.array.hArray = array}));
    return array;
}

static void give_second_address(void)
{
    CUdeviceptr second = 4096;
    fake_report_call("cuMemHostGetDevicePointer_v2",
                     &(cuMemHostGetDevicePointer_v2_params){&second, &x, 0}, NULL);
}

static void make_packed_surface(void)
{
    CUsurfObject surface;
    make_array(CU_AD_FORMAT_NV12, &surface);
}

static void destroy_mipmap(void)
{
    CUsurfObject surface;
    make_array(CU_AD_FORMAT_UNSIGNED_INT32, &surface);
    fake_report_call("cuMipmappedArrayDestroy", &(cuMipmappedArrayDestroy_params){0}, NULL);
}

static void load_unreadable_module(void)
{
    ch_cubins_add(context, UINT32_MAX, "rubbish", sizeof "rubbish");
}

static void allocate_while_failing(const char *function)
{
    CUdeviceptr address;
    fake_fail_function(function);
    OK(cuMemAllocAsync(&address, BYTES, NULL));
    fake_fail_function(NULL);
}

static void lose_an_allocation(void)
{
    allocate_while_failing("cuPointerGetAttributes");
}

static void lose_a_pooled_allocation(void)
{
    allocate_while_failing("cuStreamIsCapturing");
}

static const struct doubt {
    void (*raise)(void);
    const char *name, *reason;
} doubts[] = {
    {give_second_address, "a second address", "has a second address on the device"},
    {make_packed_surface, "a packed surface", "a packed or compressed format"},
    {destroy_mipmap, "a destroyed mipmap", "a mipmapped array was destroyed"},
    {load_unreadable_module, "an unreadable module", "could not be read"},
    {lose_an_allocation, "a failed query", "could not be recorded"},
    {lose_a_pooled_allocation, "a failed query of a capture", "could not be recorded"},
};

static void doubt_takes_a_checkpoint(int index)
{
    struct ch_set *set = begin_with_two_devices(EARLY);
    doubts[index].raise();
    increment(x, 1);
    expect_exact(set);
    expect_equal(fake_usage().checkpoints_saved, 2);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, allocate_zeroed(BYTES)));
    increment(x, 1);
    expect_counts(set, 1, 500, 1);
    expect_equal(count_messages(doubts[index].reason), 1);
}

/* What is not known may be pinned. */
static void doubt_beside_a_thread(int unused)
{
    pthread_t thread;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    give_second_address();
    start_napping(&thread);
    increment(x, 1);
    expect_counts(set, 0, 0, 1);
    stop_napping(thread);
}

static CUmodule load_global_module(CUfunction *kernel)
{
    CUmodule module;
    OK(cuModuleLoadData(&module, &global_image));
    OK(cuModuleGetFunction(kernel, module, "global"));
    return module;
}

static void module_that_was_not_reported(int meets_a_window)
{
    CUfunction kernel;
    struct ch_set *set = begin_with_two_devices(EARLY);
    increment(x, 1);
    load_global_module(&kernel);
    ch_cubins_remove(context, 3); /* after the common kernels' and the engine's own */
    increment(x, meets_a_window);
    launch(kernel, NULL, 0, 0);
    expect_exact(set);
    launch(kernel, NULL, 0, 0);
    expect_equal(read_set(set).work, 500 + 501 * meets_a_window + 500 + 501);
}

static void unloaded_variables_are_not_saved(int unused)
{
    CUfunction kernel;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUmodule module = load_global_module(&kernel);
    launch(kernel, NULL, 0, 0);
    OK(cuModuleUnload(module));
    increment(x, 1);
    expect_exact(set);
}

static void variable_that_the_program_asked_for(int unused)
{
    CUmodule module;
    CUdeviceptr address;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    OK(cuModuleLoadData(&module, &global_image));
    OK(cuModuleGetGlobal(&address, NULL, module, "words"));
    count_a_hidden_increment(set, address);
}

static void variable_of_a_named_kernel(int is_hidden)
{
    CUfunction kernel;
    struct ch_set *set = begin(EARLY);
    CUdeviceptr address = unseen_variable(load_global_module(&kernel), "words");
    launch(is_hidden ? kernels.hidden : kernels.increment, NULL, is_hidden ? ~address : address, 0);
    expect_exact(set);
    expect_words(address, 1);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static CUdeviceptr allocate_unseen(void)
{
    ch_hook_mute();
    CUdeviceptr address = allocate_zeroed(2 * GRANULE);
    ch_hook_unmute();
    return address + GRANULE;
}

static void unseen_allocation(int meets_a_window)
{
    struct ch_set *set = begin(EARLY);
    CUdeviceptr unseen = allocate_unseen();
    increment(x, meets_a_window);
    increment(unseen, 1);
    expect_exact(set);
    expect_words(unseen, 1);
}

/* PyTorch's `cat` leaves part of a small struct unset, and backups fill much of the address space.
 */
static void stale_word_points_into_the_backup(int is_on_host)
{
    if (is_on_host)
        set_setting("DEVICE_LIMIT_MB", "0");
    struct ch_set *set = begin(EARLY);
    increment(x, 1);
    expect_exact(set);
    const struct ch_storage *storage = &ch_sites.items[0]->context.storage;
    expect_equal(storage->host_bytes > 0, is_on_host);
    for (size_t i = 0; i < storage->blocks.count; i++)
        launch(kernels.increment, NULL, x, storage->blocks.items[i].address + 1);
    expect_exact(set);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static int64_t increment_in_struct(const void *arguments)
{
    return increment_words(fake_reach(*(const CUdeviceptr *)arguments, BYTES), WORDS);
}

/* The setting says that nothing is allocated yet, and one such allocation disproves it. */
static void allocations_older_than_init(int unused)
{
    static const struct fake_image image = {
        .kernels = {{"in_struct", increment_in_struct, {200}, FAKE_PLAIN}}};
    (void)unused;
    set_setting("ATTACH", "init");
    start_program(LATE);
    CUdeviceptr parameter[25] = {allocate_zeroed(BYTES)}, other = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    OK(cuLaunchKernel(load_kernel(&image, "in_struct"), 1, 1, 1, 1, 1, 1, 0, NULL,
                      (void *[]){parameter}, NULL));
    expect_exact(set);
    launch(kernels.hidden, NULL, ~other, 0);
    expect_exact(set);
    expect_words(parameter[0], 1);
    expect_words(other, 1);
}

/* No argument leads to it, so only a search of the address space can. */
static void registered_before_init(int unused)
{
    (void)unused;
    set_setting("ATTACH", "init");
    start_program(LATE);
    void *segment = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    OK(cuMemHostRegister(segment, BYTES, 0));
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.hidden, NULL, ~(uintptr_t)segment, 0);
    read_set(set);
    expect_words((uintptr_t)segment, 1);
}

static void exported_before_it_is_mapped(int unused)
{
    int file;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUmemGenericAllocationHandle handle = create_physical(1);
    CUdeviceptr address = reserve(1);
    OK(cuMemExportToShareableHandle(&file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    map(address, 1, handle);
    increment(address, 1);
    expect_counts(set, 0, 0, 1);
}

/* The library would spill to files without limit. */
static void checkpoint_does_not_fit(int unused)
{
    (void)unused;
    set_setting("DEVICE_LIMIT_MB", "1");
    set_setting("HOST_LIMIT_MB", "1");
    struct ch_set *set = begin(LATE);
    allocate_zeroed(2 << 20);
    increment(x, 1);
    expect_counts(set, 0, 0, 1);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static void old_memory_of_others(int is_peers)
{
    fake_machine.devices = 2;
    context = start_program(LATE);
    use_device(is_peers);
    CUdeviceptr old = allocate_zeroed(BYTES);
    if (!is_peers)
        OK(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, old));
    OK(cuCtxSetCurrent(context));
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.increment, NULL, allocate_zeroed(BYTES), old);
    expect_counts(set, 0, 0, 1);
    expect_message("it can reach memory that is shared");
}

enum owner { OTHER_CONTEXT, OTHER_GPU, POOL_OF_OTHER_GPU, OWNERS };

static CUdeviceptr allocate_for(enum owner owner)
{
    CUdeviceptr address;
    if (owner == OTHER_CONTEXT)
        create_context(0);
    else
        use_device(1);
    OK(owner == POOL_OF_OTHER_GPU ? cuMemAllocAsync(&address, BYTES, NULL)
                                  : cuMemAlloc(&address, BYTES));
    zero(address, BYTES);
    OK(cuCtxSetCurrent(context));
    return address;
}

/* An older context may have been given access to a peer. */
static void pointer_to_another_context(int owner)
{
    struct ch_set *set = begin_with_two_devices(owner == OTHER_CONTEXT ? EARLY : LATE);
    launch(kernels.increment, NULL, x, allocate_for(owner));
    expect_counts(set, 0, 0, 1);
    expect_message("memory of another context or GPU");
}

static void other_contexts_are_not_saved(int owner)
{
    struct ch_set *set = begin_with_two_devices(EARLY);
    CUdeviceptr foreign = allocate_for(owner);
    increment(x, 1);
    OK(cuMemcpyAsync(foreign, x, BYTES, NULL));
    fake_let_time_pass();
    *(uint32_t *)fake_pointer(foreign) = 7;
    expect_exact(set);
    expect_equal(word_at(foreign), 7);
    expect_equal(fake_usage().bytes_saved, BYTES);
}

enum access { PEER_ACCESS, POOL_ACCESS, MAPPING_ACCESS, IMPORT, HANDLE_IMPORT, ACCESSES };

static void map_unseen_handle(void)
{
    ch_hook_mute();
    CUmemGenericAllocationHandle handle = create_physical(1);
    ch_hook_unmute();
    map(reserve(1), 1, handle);
}

static void grant(enum access access)
{
    CUmemAccessDesc peer = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1},
                            CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr address = reserve(1);
    CUcontext other = use_device(1);
    OK(cuCtxSetCurrent(context));
    map(address, 1, create_physical(1));
    if (access == PEER_ACCESS)
        OK(cuCtxEnablePeerAccess(other, 0));
    else if (access == POOL_ACCESS)
        fake_report_call("cuMemPoolSetAccess", &(cuMemPoolSetAccess_params){NULL, &peer, 1}, NULL);
    else if (access == MAPPING_ACCESS)
        OK(cuMemSetAccess(address, GRANULE, &peer, 1));
    else if (access == IMPORT)
        OK(cuIpcOpenMemHandle(&address, (CUipcMemHandle){0}, 0));
    else
        map_unseen_handle();
}

static void access_brings_a_watch(int access)
{
    set_setting("SHARED", "plain");
    struct ch_set *set = begin_with_two_devices(EARLY);
    CUdeviceptr peers = allocate_for(OTHER_GPU);
    grant(access);
    launch(kernels.hidden, NULL, ~peers, 0);
    expect_counts(set, 0, 0, 1);
    expect_words(peers, 1);
}

static void access_forbids_checkpoints(int access)
{
    struct ch_set *set = begin_with_two_devices(LATE);
    grant(access);
    increment(x, 1);
    expect_counts(set, 0, 0, 1);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static void pool_that_a_peer_can_use(int unused)
{
    CUdeviceptr pooled;
    (void)unused;
    struct ch_set *set = begin_with_two_devices(EARLY);
    OK(cuMemAllocAsync(&pooled, BYTES, NULL));
    grant(POOL_ACCESS);
    increment(pooled, 1);
    expect_counts(set, 0, 0, 1);
}

static void memory_ends_with_its_context(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUcontext passing = create_context(0);
    allocate_pinned(GRANULE);
    allocate_zeroed(GRANULE);
    OK(cuCtxDestroy(passing));
    create_context(0);
    increment(allocate_zeroed(BYTES), 1);
    expect_exact(set);
}

static void module_is_unloaded_before_any_launch(int unused)
{
    CUfunction kernel;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    OK(cuModuleUnload(load_global_module(&kernel)));
    increment(x, 1);
    expect_exact(set);
}

static void multicast(int by_handle)
{
    struct ch_set *set = begin(EARLY);
    CUmemGenericAllocationHandle handle = create_physical(1);
    CUdeviceptr address = reserve(1);
    map(address, 1, handle);
    if (by_handle)
        fake_report_call("cuMulticastBindMem", &(cuMulticastBindMem_params){.memHandle = handle},
                         NULL);
    else
        fake_report_call("cuMulticastBindAddr",
                         &(cuMulticastBindAddr_params){.memptr = address, .size = GRANULE}, NULL);
    increment(address, 1);
    expect_counts(set, 0, 0, 1);
}

enum release { FREE_PINNED, UNMAP, DESTROY_ARRAY, DESTROY_SURFACE, RELEASES };

static void released_memory_is_not_saved(int release)
{
    CUsurfObject surface;
    struct ch_set *set = begin(EARLY);
    if (release == FREE_PINNED) {
        OK(cuMemFreeHost(allocate_pinned(GRANULE)));
    } else if (release == UNMAP) {
        CUdeviceptr address = reserve(1);
        map(address, 1, create_physical(1));
        OK(cuMemUnmap(address, GRANULE));
    } else if (release == DESTROY_ARRAY) {
        OK(cuArrayDestroy(make_array(CU_AD_FORMAT_UNSIGNED_INT32, &surface)));
    } else {
        make_array(CU_AD_FORMAT_UNSIGNED_INT32, &surface);
        OK(cuSurfObjectDestroy(surface));
        fake_report_call("cuMipmappedArrayDestroy", &(cuMipmappedArrayDestroy_params){0}, NULL);
    }
    increment((uintptr_t)allocate_pinned(BYTES), 1);
    expect_exact(set);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static int64_t stamp_surface(const void *arguments)
{
    static uint32_t clock;
    *(uint32_t *)fake_surface(((const struct arguments *)arguments)->y) = ++clock;
    return book(1);
}

static void surface_keeps_the_programs_values(int unused)
{
    CUsurfObject surface;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    make_array(CU_AD_FORMAT_UNSIGNED_INT32, &surface);
    launch(make_kernel("stamp", stamp_surface), NULL, 0, surface);
    expect_exact(set);
    expect_equal(*(uint32_t *)fake_surface(surface), 1);
}

static const char *const array_imports[] = {"cuExternalMemoryGetMappedMipmappedArray",
                                            "cuGraphicsSubResourceGetMappedArray",
                                            "cuGraphicsResourceGetMappedMipmappedArray"};

/* A restore would write the whole array, while its other user draws in it. */
static void imported_array_is_not_rolled_back(int index)
{
    CUsurfObject surface;
    struct ch_set *set = begin(EARLY);
    fake_report_call(array_imports[index], &(CUarray *){&(CUarray){NULL}}, NULL);
    increment(x, 1);
    expect_exact(set);
    make_array(CU_AD_FORMAT_UNSIGNED_INT32, &surface);
    increment(x, 1);
    expect_counts(set, 1, 500, 1);
    expect_message("graphics");
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        {doubt_beside_a_thread, "doubt forbids a checkpoint beside a thread"},
        {unloaded_variables_are_not_saved, "the variables of an unloaded module are not saved"},
        {variable_that_the_program_asked_for, "one that the program has asked for is"},
        {allocations_older_than_init, "one allocation from before PAPI_library_init shows more"},
        {registered_before_init, "so does memory that was registered before it"},
        {exported_before_it_is_mapped, "a handle may be exported before it is mapped"},
        {checkpoint_does_not_fit, "a checkpoint that does not fit is not taken"},
        {pool_that_a_peer_can_use, "a pool that a peer can use is shared"},
        {memory_ends_with_its_context, "a destroyed context's memory is not saved"},
        {module_is_unloaded_before_any_launch, "an unloaded kernel is not asked for its variables"},
        {surface_keeps_the_programs_values, "a surface keeps the values of the program's run"},
    };
    static const struct paired_case pairs[] = {
        {module_that_was_not_reported,
         {"a module that was not reported takes a checkpoint", "and joins no tracked window"}},
        {unseen_allocation, {"so does memory that was not seen", "which joins none either"}},
        {stale_word_points_into_the_backup,
         {"a stale argument that points into the backup is no doubt", "nor on the host"}},
        {variable_of_a_named_kernel,
         {"a variable of a kernel that never ran needs no checkpoint", "and may be hidden"}},
        {old_memory_of_others,
         {"a network card's memory may be older than the attach", "and so may a peer's"}},
        {access_forbids_checkpoints,
         {"peer access forbids a checkpoint", "and so does access to a pool"}},
        {multicast, {"an address that is bound for multicast is shared", "and so is a handle"}},
    };
    static const char *const owners[OWNERS] = {"another context", "another GPU",
                                               "another GPU's pool"};
    static const char *const accesses[ACCESSES] = {"peer access", "access to a pool",
                                                   "access to a mapping", "an import",
                                                   "an imported handle"};
    static const char *const releases[RELEASES] = {"freed pinned memory", "an unmapped range",
                                                   "a destroyed array", "a destroyed surface"};
    cases_begin(argc, argv);
    for (int i = 0; i < (int)CH_COUNT_OF(doubts); i++)
        run_case(doubt_takes_a_checkpoint, i, "%s takes a checkpoint", doubts[i].name);
    run_each(cases, CH_COUNT_OF(cases));
    run_each_pair(pairs, CH_COUNT_OF(pairs));
    for (int i = 0; i < OWNERS; i++) {
        run_case(pointer_to_another_context, i, "a pointer into %s is refused", owners[i]);
        run_case(other_contexts_are_not_saved, i, "%s is never saved or written", owners[i]);
    }
    for (int i = 0; i < ACCESSES; i++)
        run_case(access_brings_a_watch, i, "after %s, peers are watched for", accesses[i]);
    for (int i = 0; i < RELEASES; i++)
        run_case(released_memory_is_not_saved, i, "%s is forgotten", releases[i]);
    for (int i = 0; i < (int)CH_COUNT_OF(array_imports); i++)
        run_case(imported_array_is_not_rolled_back, i, "no surface is rolled back after %s",
                 array_imports[i]);
    return cases_end();
}
