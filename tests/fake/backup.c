/* What is backed up, by which engine, and within which limits. */
#include "fake/counting.h"
#include "fake/program.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MB = 1 << 20 };

static uint32_t registered_words[WORDS];

/* Each makes zeroed memory of one kind, and says how to increment it. */
struct target {
    CUfunction kernel;
    CUdeviceptr argument, hops;
};

static struct target direct(CUdeviceptr address)
{
    zero(address, BYTES);
    return (struct target){kernels.increment, address, 0};
}

static struct target behind_pointers(CUdeviceptr address, CUdeviceptr hops)
{
    zero(address, BYTES);
    for (CUdeviceptr i = 0; i <= hops; i++) {
        CUdeviceptr place = allocate_zeroed(1000) + 8 * (i + 1);
        store_pointer(place, address);
        address = place;
    }
    return (struct target){kernels.chase, address, hops};
}

static struct target plain(void)
{
    return direct(allocate_zeroed(BYTES));
}

static struct target interior(void)
{
    return direct(allocate_zeroed(MB + 4) + MB + 4 - BYTES);
}

static struct target pitched(void)
{
    CUdeviceptr address;
    size_t pitch;
    OK(cuMemAllocPitch(&address, &pitch, 100, 8, 4));
    return direct(address + 8 * pitch - BYTES);
}

static struct target default_pool(void)
{
    CUdeviceptr address;
    OK(cuMemAllocAsync(&address, BYTES, NULL));
    return direct(address);
}

static struct target own_pool(void)
{
    CUmemoryPool pool;
    CUdeviceptr address;
    OK(cuMemPoolCreate(&pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED}));
    OK(cuMemAllocFromPoolAsync(&address, BYTES, pool, NULL));
    return direct(address);
}

static int64_t increment_at_offset(const void *arguments)
{
    const struct arguments *given = arguments;
    uint32_t *words = fake_reach(given->x + given->y, BYTES);
    return words && words[0] != words[WORDS - 1] ? FAKE_SPOILT : increment_words(words, WORDS);
}

/* As in an expandable segment: the words run from one mapping into the next, and there is a hole.
 */
static struct target across_mappings(void)
{
    CUdeviceptr base = reserve(4);
    map(base, 1, create_physical(1));
    map(base + GRANULE, 1, create_physical(1));
    map(base + 3 * GRANULE, 1, create_physical(1));
    return (struct target){make_kernel("increment_at_offset", increment_at_offset), base,
                           GRANULE - BYTES / 2};
}

static struct target across_reservations(void)
{
    CUdeviceptr low = reserve(1), high = reserve(1);
    expect_equal(high, low + GRANULE);
    map(high, 1, create_physical(1));
    map(low, 1, create_physical(1));
    zero(high - BYTES / 2, BYTES);
    return (struct target){make_kernel("increment_at_offset", increment_at_offset), low,
                           GRANULE - BYTES / 2};
}

/* A sparse table: the kernel gets the start of the range, where nothing is mapped. */
static struct target beyond_a_hole(void)
{
    CUdeviceptr base = reserve(4);
    map(base + 2 * GRANULE, 1, create_physical(1));
    return (struct target){make_kernel("increment_at_offset", increment_at_offset), base,
                           2 * GRANULE};
}

static struct target remapped(void)
{
    CUdeviceptr base = reserve(4);
    CUmemGenericAllocationHandle handle = create_physical(2);
    map(base, 2, handle);
    OK(cuMemUnmap(base, 2 * GRANULE));
    map(base + GRANULE, 2, handle);
    OK(cuMemRelease(handle));
    OK(cuMemMap(base, GRANULE, 0, create_physical(1), 0)); /* and given no access */
    return direct(base + 3 * GRANULE - BYTES);
}

static struct target managed(void)
{
    CUdeviceptr address;
    OK(cuMemAllocManaged(&address, BYTES, CU_MEM_ATTACH_GLOBAL));
    return direct(address);
}

static struct target pinned(void)
{
    return direct((uintptr_t)allocate_pinned(BYTES));
}

static struct target registered(void)
{
    OK(cuMemHostRegister(registered_words, BYTES, CU_MEMHOSTREGISTER_DEVICEMAP));
    return direct((uintptr_t)registered_words);
}

static struct target device_behind_pointers(void)
{
    return behind_pointers(allocate_zeroed(BYTES), 3);
}

static struct target pinned_behind_a_pointer(void)
{
    return behind_pointers((uintptr_t)allocate_pinned(BYTES), 0);
}

static int64_t increment_surface(const void *arguments)
{
    return increment_words(fake_surface(((const struct arguments *)arguments)->x), WORDS);
}

static struct target surface(void)
{
    static const uint32_t zeros[WORDS];
    CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_ARRAY};
    CUDA_ARRAY3D_DESCRIPTOR shape = {
        10, 10, 5, CU_AD_FORMAT_UNSIGNED_INT32, 1, CUDA_ARRAY3D_SURFACE_LDST};
    OK(cuArray3DCreate(&resource.res.array.hArray, &shape));
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = zeros,
                          .srcPitch = 40,
                          .srcHeight = 10,
                          .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                          .dstArray = resource.res.array.hArray,
                          .WidthInBytes = 40,
                          .Height = 10,
                          .Depth = 5};
    OK(cuMemcpy3DAsync(&copy, NULL));
    CUsurfObject object;
    OK(cuSurfObjectCreate(&object, &resource));
    return (struct target){make_kernel("increment_surface", increment_surface), object, 0};
}

static int64_t increment_global(const void *unused)
{
    (void)unused;
    return increment_words(fake_global("words"), WORDS);
}

static struct target global_in(const char *section)
{
    static struct fake_image image = {
        .kernels = {KERNEL("increment_global", increment_global)},
        .globals = {{"table", ".nv.constant3", 64}, {"words", NULL, BYTES}}};
    image.globals[1].section = section;
    return (struct target){load_kernel(&image, "increment_global"), 0, 0};
}

static struct target zeroed_global(void)
{
    return global_in(".nv.global");
}

static struct target initialised_global(void)
{
    return global_in(".nv.global.init");
}

static int64_t increment_behind_constant(const void *unused)
{
    (void)unused;
    return increment_words(fake_reach(*(CUdeviceptr *)fake_global("pointer"), BYTES), WORDS);
}

static struct target behind_a_constant(void)
{
    static const struct fake_image image = {
        .kernels = {KERNEL("via_constant", increment_behind_constant)},
        .globals = {{"pointer", ".nv.constant3", 8}}};
    CUmodule module;
    CUfunction function;
    CUdeviceptr place;
    OK(cuModuleLoadData(&module, &image));
    OK(cuModuleGetFunction(&function, module, "via_constant"));
    OK(cuModuleGetGlobal(&place, NULL, module, "pointer"));
    store_pointer(place, allocate_zeroed(BYTES));
    return (struct target){function, 0, 0};
}

static int64_t increment_heap(const void *unused)
{
    (void)unused;
    return increment_words(fake_heap(), WORDS);
}

static struct target device_heap(void)
{
    static const struct fake_image image = {.kernels = {KERNEL("increment_heap", increment_heap)},
                                            .import = "malloc"};
    return (struct target){load_kernel(&image, "increment_heap"), 0, 0};
}

static const struct kind {
    struct target (*make)(void);
    const char *name;
} kinds[] = {
    {plain, "plain memory"},
    {interior, "the odd end of an allocation"},
    {pitched, "pitched memory"},
    {default_pool, "the default pool"},
    {own_pool, "a pool of the program's"},
    {across_mappings, "two mappings beside a hole"},
    {across_reservations, "two reservations, mapped from the top"},
    {beyond_a_hole, "a mapping beyond a hole"},
    {remapped, "remapped memory"},
    {managed, "managed memory"},
    {pinned, "pinned memory"},
    {registered, "registered memory"},
    {device_behind_pointers, "device memory behind four pointers"},
    {pinned_behind_a_pointer, "pinned memory behind a pointer"},
    {surface, "a surface"},
    {zeroed_global, "a global"},
    {initialised_global, "an initialised global"},
    {behind_a_constant, "memory behind a constant"},
    {device_heap, "the device heap"},
};

/* The work of a launch after the stop tells what the memory held, wherever that is. */
static void increment_kind(int variant)
{
    const struct kind *kind = &kinds[variant / ATTACHES];
    start_program(variant % ATTACHES);
    struct target target = kind->make();
    struct ch_set *set = start_counting(REPLAYED);
    for (int i = 0; i < 3; i++)
        launch(target.kernel, NULL, target.argument, target.hops);
    expect_counts(set, 3, work_of_increments(3), 0);
    expect_equal(fake_usage().checkpoints_saved > 0,
                 variant % ATTACHES == LATE || kind->make == device_heap);
    ENGINE_OK(ch_set_stop(set));
    launch(target.kernel, NULL, target.argument, target.hops);
    OK(cuCtxSynchronize());
    expect_equal(ran.work, work_of_increments(4));
}

static void aliased_mappings(int attach)
{
    start_program(attach);
    CUdeviceptr first = reserve(1), second = reserve(2) + GRANULE;
    CUmemGenericAllocationHandle handle = create_physical(1);
    map(first, 1, handle);
    map(second, 1, handle);
    struct ch_set *set = start_counting(REPLAYED);
    increment(first, 1);
    increment(second, 1);
    increment(first, 1);
    expect_exact(set);
    expect_words(second, 3);
}

static uint32_t *batch;
static uint32_t loader_writes;

/* Stands for a thread that fills the next batch while each kernel runs. */
static int64_t increment_beside_a_loader(const void *arguments)
{
    batch[loader_writes++ % WORDS]++;
    return increment_body(arguments);
}

static void data_loader(int attach)
{
    start_program(attach);
    batch = allocate_pinned(BYTES);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    if (attach == LATE)
        allocate_pinned(BYTES);
    CUfunction kernel = make_kernel("increment_beside_a_loader", increment_beside_a_loader);
    for (int i = 0; i < 4; i++) {
        launch(kernel, NULL, x, 0);
        expect_exact(set);
    }
    if (attach == LATE) {
        expect_message("PAPI_CUDAHOOK_ATTACH=init");
        return;
    }
    expect(loader_writes > 4);
    for (uint32_t i = 0; i < WORDS; i++)
        expect_equal(batch[i], i < loader_writes);
    expect_silence();
}

static void checkpoint_beside_shared_memory(int is_forced)
{
    if (is_forced)
        set_setting("BACKUP", "checkpoint");
    start_program(LATE);
    CUdeviceptr x = allocate_zeroed(BYTES), shared = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, shared));
    increment(x, 2);
    if (is_forced) {
        expect_exact(set);
    } else {
        expect_counts(set, 0, 0, 2);
        expect_equal(fake_usage().checkpoints_saved, 0);
        expect_message("PAPI_CUDAHOOK_ATTACH=init");
    }
    expect_words(x, 2);
}

static bool mpi_has_started;

/* The engine looks for it among the program's symbols. */
__attribute__((visibility("default"))) int PMPI_Initialized(int *flag);
int PMPI_Initialized(int *flag)
{
    *flag = mpi_has_started;
    return 0;
}

static void beside_mpi(int attach)
{
    mpi_has_started = true;
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 2);
    if (attach == EARLY) {
        expect_exact(set);
    } else {
        expect_counts(set, 0, 0, 2);
        expect_message("MPI");
    }
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static int64_t write_the_clock(const void *arguments)
{
    static uint32_t clock;
    uint32_t *words = fake_reach(((const struct arguments *)arguments)->x, BYTES);
    clock++;
    for (size_t i = 0; i < WORDS; i++)
        words[i] = clock;
    return book(WORDS);
}

static void nondeterministic_values(int attach)
{
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(make_kernel("write_the_clock", write_the_clock), NULL, x, 0);
    expect_exact(set);
    expect_words(x, 1);
}

enum { SLOTS = 32, SLOT_BYTES = 1 << 16 };

/* Like a kernel whose atomics hand out other places each time. */
static int64_t increment_next_slot(const void *arguments)
{
    static unsigned slot;
    CUdeviceptr place = ((const struct arguments *)arguments)->x + slot++ % SLOTS * SLOT_BYTES;
    return increment_words(fake_reach(place, BYTES), WORDS);
}

static void nondeterministic_places(int attach)
{
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(SLOTS * SLOT_BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(make_kernel("increment_next_slot", increment_next_slot), NULL, x, 0);
    if (read_set(set).unmeasured)
        expect_counts(set, 0, 0, 1);
    else
        expect_exact(set);
    for (unsigned slot = 0; slot < SLOTS; slot++)
        expect_words(x + slot * SLOT_BYTES, slot == 0);
}

/* The program's run leaves the page as it found it, and a replay alone does not. */
static int64_t write_only_in_replays(const void *arguments)
{
    uint32_t *words = fake_reach(((const struct arguments *)arguments)->x, BYTES);
    int64_t work = book(WORDS + words[0]);
    words[0] += fake_is_replay();
    return work;
}

static void stray_write_spoils_no_value(int attach)
{
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(make_kernel("write_only_in_replays", write_only_in_replays), NULL, x, 0);
    if (read_set(set).unmeasured)
        expect_counts(set, 0, 0, 1);
    else
        expect_exact(set);
    expect_words(x, 0);
}

static int64_t increment_encoded(const void *arguments)
{
    return increment_words(fake_reach(~((const struct arguments *)arguments)->x, BYTES), WORDS);
}

static void encoded_pointer(int unused)
{
    (void)unused;
    set_setting("BACKUP", "all");
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(make_kernel("increment_encoded", increment_encoded), NULL, ~x, 0);
    expect_exact(set);
    expect_words(x, 1);
}

static void increment_all(CUdeviceptr x, size_t bytes)
{
    expect(
        !try_to_launch(kernels.increment, NULL, (struct arguments){x, (uint32_t)(bytes / 4), 0}));
}

/* 90% of the card is taken, in one allocation or beside the one that the kernel gets. */
static void nearly_full_card(int is_reachable)
{
    fake_machine.device_bytes = 400 * MB;
    start_program(EARLY);
    CUdeviceptr large = allocate_zeroed(59 * MB), small = allocate_zeroed(MB), rest;
    OK(cuMemAlloc(&rest, 300 * MB));
    CUdeviceptr x = is_reachable ? large + 40 * MB : small;
    struct ch_set *set = start_counting(REPLAYED);
    increment_all(x, MB);
    increment_all(x, MB);
    expect_counts(set, 2, 2 * (MB / 4) + 1, 0);
    expect_words(x + MB - BYTES, 2);
    expect_equal(fake_usage().bytes_saved, is_reachable ? 59 * MB : MB);
    expect_equal(fake_usage().peak_pinned_bytes > 50 * MB, is_reachable);
}

static void program_gets_all_memory(int is_window_open)
{
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(16 * MB), rest;
    struct ch_set *set = start_counting(REPLAYED);
    increment_all(x, 16 * MB);
    if (!is_window_open)
        expect_exact(set);
    expect(fake_usage().device_bytes >= 16 * MB);
    OK(cuMemAlloc(&rest, fake_machine.device_bytes - 16 * MB));
    expect_exact(set);
    OK(cuMemFree(rest));
    increment_all(x, 16 * MB);
    expect_exact(set);
    size_t free_bytes, total_bytes;
    OK(cuMemGetInfo(&free_bytes, &total_bytes));
    expect_equal(free_bytes, total_bytes - 16 * MB);
}

static void storage_is_kept(int unused)
{
    (void)unused;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(MB);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_exact(set);
    fake_fail_function("cuMemAlloc_v2");
    increment(x, 1);
    expect_exact(set);
    expect(!fake_failed_function());
    ENGINE_OK(ch_set_stop(set));
    expect_equal(fake_usage().device_bytes + fake_usage().pinned_bytes, 0);
}

static void limits(int is_within)
{
    set_setting("DEVICE_LIMIT_MB", "8");
    set_setting("HOST_LIMIT_MB", is_within ? "40" : "8");
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(24 * MB), small = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 2);
    increment(small, 1);
    if (is_within) {
        expect_exact(set);
    } else {
        expect_counts(set, 1, 500, 2);
        expect_message("PAPI_CUDAHOOK_HOST_LIMIT_MB");
    }
    expect_words(x, 2);
    expect(fake_usage().peak_device_bytes <= 8 * MB);
    expect(fake_usage().peak_pinned_bytes <= (is_within ? 40 : 8) * (size_t)MB);
}

/* The copy of the start fits, and that of the end does not. */
static void no_room_for_the_end_state(int unused)
{
    (void)unused;
    set_setting("DEVICE_LIMIT_MB", "24");
    set_setting("HOST_LIMIT_MB", "0");
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(16 * MB);
    struct ch_set *set = start_counting(REPLAYED);
    increment_all(x, 16 * MB);
    expect_counts(set, 0, 0, 1);
    expect_message("LIMIT_MB");
    expect_words(x + 16 * MB - BYTES, 1);
}

static void many_allocations(int unused)
{
    enum { COUNT = 100000, SIZE = 256 };
    static CUdeviceptr all[COUNT];
    (void)unused;
    start_program(EARLY);
    for (size_t i = 0; i < COUNT; i++)
        OK(cuMemAlloc(&all[i], SIZE));
    for (size_t i = 0; i < COUNT; i += 3)
        OK(cuMemFree(all[i]));
    struct ch_set *set = start_counting(REPLAYED);
    size_t used = 0;
    for (size_t i = 1; i < COUNT; i += 999, used++)
        increment_all(all[i] + SIZE / 2, SIZE / 2);
    expect_exact(set);
    /* Each, and its neighbours within 4 KB of the pointer. */
    expect(fake_usage().bytes_saved >= used * SIZE &&
           fake_usage().bytes_saved <= used * (8192 + SIZE));
    for (size_t i = 1; i < COUNT; i += 999)
        expect_equal(word_at(all[i] + SIZE - 4), 0xa5a5a5a6);
}

static int64_t print(const void *arguments)
{
    fake_print("from the kernel");
    return increment_body(arguments);
}

static void device_printf(int attach)
{
    static const struct fake_image image = {.kernels = {KERNEL("print", print)},
                                            .import = "vprintf"};
    dup2(STDERR_FILENO, STDOUT_FILENO);
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(load_kernel(&image, "print"), NULL, x, 0);
    puts("from the host");
    expect_exact(set);
    expect_words(x, 1);
    puts("after the read");
    fflush(stdout);
    expect_message("from the kernel");
    expect_message("from the host");
    expect_message("after the read");
}

int main(int argc, char **argv)
{
    static const struct named_case with_both_engines[] = {
        {beside_mpi, "no checkpoint is made beside MPI"},
        {device_printf, "device printf appears once"},
        {aliased_mappings, "memory that is mapped twice"},
        {nondeterministic_values, "the program keeps the values of its own run"},
        {nondeterministic_places, "and the places that its own run wrote"},
        {stray_write_spoils_no_value, "a write by replays alone spoils no value"},
    };
    cases_begin(argc, argv);
    for (int i = 0; i < (int)CH_COUNT_OF(kinds) * ATTACHES; i++)
        run_case(increment_kind, i, "x += 1 on %s, %s", kinds[i / ATTACHES].name,
                 attach_names[i % ATTACHES]);
    run_each_attach(with_both_engines, CH_COUNT_OF(with_both_engines));
    run_case(data_loader, EARLY, "a data loader loses no write");
    run_case(data_loader, LATE, "checkpoints beside pinned memory print one notice");
    run_case(checkpoint_beside_shared_memory, false, "checkpoints refuse shared memory");
    run_case(checkpoint_beside_shared_memory, true, "checkpoints can be forced");
    run_case(encoded_pointer, 0, "saving everything copes with an encoded pointer");
    run_case(nearly_full_card, false, "on a full card, only what is in reach is saved");
    run_case(nearly_full_card, true, "on a full card, the backup spills to the host");
    run_case(program_gets_all_memory, false, "the program gets the memory of a kept backup");
    run_case(program_gets_all_memory, true, "the program gets the memory of an open window");
    run_case(storage_is_kept, 0, "storage is kept between windows, and given up at the stop");
    run_case(limits, true, "a backup keeps within its limits");
    run_case(limits, false, "past the limits, launches are unmeasured");
    run_case(no_room_for_the_end_state, 0, "with no room for the end state, nothing is replayed");
    run_case(many_allocations, 0, "interior pointers among 100,000 allocations");
    return cases_end();
}
