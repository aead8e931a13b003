/* Each kind of memory that a kernel can write is backed up, by both backups. */
#include "fake/counting.h"
#include "fake/program.h"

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

static int64_t set_up_heap(const void *unused)
{
    (void)unused;
    return fake_heap() != NULL;
}

static struct target device_heap(void)
{
    static const struct fake_image image = {
        .kernels = {KERNEL("increment_heap", increment_heap), KERNEL("set_up", set_up_heap)},
        .import = "malloc"};
    launch(load_kernel(&image, "set_up"), NULL, 0, 0);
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
    /* A checkpoint is not searched, so only the first window's own run shows the pointer. */
    if (kind->make == pinned_behind_a_pointer && variant % ATTACHES == LATE)
        expect_counts(set, 0, 0, 3);
    else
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

int main(int argc, char **argv)
{
    static const struct named_case with_both_backups[] = {
        {aliased_mappings, "memory that is mapped twice"},
    };
    cases_begin(argc, argv);
    for (int i = 0; i < (int)CH_COUNT_OF(kinds) * ATTACHES; i++)
        run_case(increment_kind, i, "x += 1 on %s, %s", kinds[i / ATTACHES].name,
                 attach_names[i % ATTACHES]);
    run_each_attach(with_both_backups, CH_COUNT_OF(with_both_backups));
    return cases_end();
}
