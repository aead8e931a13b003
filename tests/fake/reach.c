/* Memory that a replay can write although no argument points plainly into it. */
#include "fake/counting.h"
#include "fake/program.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK = 2048 }; /* allocations of this size adjoin */

/* Appends to the queue at y, whose length is at x. */
static int64_t append(const void *raw)
{
    const struct arguments *arguments = raw;
    uint32_t *length = fake_reach(arguments->x, sizeof *length);
    uint32_t *end =
        fake_reach(arguments->y + *length * sizeof *end, arguments->count * sizeof *end);
    if (!end)
        return FAKE_FAULT;
    memset(end, 7, arguments->count * sizeof *end);
    *length += arguments->count;
    return book(arguments->count);
}

static void work_after_the_last_kernel_is_replayed(int unused)
{
    enum { QUEUE_BYTES = 65536 };
    (void)unused;
    start_program(EARLY);
    CUfunction kernel = make_kernel("append", append);
    CUdeviceptr length = allocate_zeroed(sizeof(uint32_t)), queue = allocate_zeroed(QUEUE_BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    OK(try_to_launch(kernel, NULL, (struct arguments){length, QUEUE_BYTES / 4, queue}));
    OK(cuMemsetD32Async(length, 0, 1, NULL));
    expect_exact(set);
    expect_equal(word_at(length), 0);
}

/* Increments the words at x + y, or with y = 0 those before the pointer that is stored at x. */
static int64_t increment_at_offset(const void *raw)
{
    const struct arguments *arguments = raw;
    size_t bytes = arguments->count * sizeof(uint32_t);
    CUdeviceptr start = arguments->x + arguments->y;
    if (!arguments->y)
        start = *(CUdeviceptr *)fake_reach(arguments->x, sizeof start) - bytes;
    return increment_words(fake_reach(start, bytes), arguments->count);
}

enum edge { END, BEFORE_START, STORED_END, END_IN_A_GAP, EDGES };

static void pointers_to_an_edge(int edge)
{
    start_program(EARLY);
    CUfunction kernel = make_kernel("increment_at_offset", increment_at_offset);
    CUdeviceptr bytes = edge == END_IN_A_GAP ? BYTES : BLOCK, arrays[8];
    CUdeviceptr stored = allocate_zeroed(65536);
    for (size_t i = 0; i < 8; i++)
        arrays[i] = allocate_zeroed(bytes);
    struct ch_set *set = start_counting(REPLAYED);
    for (size_t i = 0; i < 8; i++) {
        struct arguments arguments = {arrays[i] + bytes, (uint32_t)bytes / 4, -bytes};
        if (edge == BEFORE_START)
            arguments = (struct arguments){arrays[i] - 4, arguments.count, 4};
        if (edge == STORED_END)
            arguments = (struct arguments){stored, arguments.count, 0};
        store_pointer(stored, edge == STORED_END ? arrays[i] + bytes : 0);
        OK(try_to_launch(kernel, NULL, arguments));
        expect_exact(set);
        expect_words(arrays[i], 1);
    }
}

static void a_neighbour_is_searched_once_it_is_reached(int unused)
{
    (void)unused;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BLOCK), pointer = allocate_zeroed(BLOCK);
    allocate_zeroed(65536);
    CUdeviceptr far = allocate_zeroed(BLOCK);
    store_pointer(pointer, far);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    launch(kernels.chase, NULL, pointer, 0);
    expect_exact(set);
    expect_words(far, 1);
}

static int64_t publish(const void *raw)
{
    const struct arguments *arguments = raw;
    *(CUdeviceptr *)fake_reach(arguments->x, sizeof(CUdeviceptr)) = (uintptr_t)fake_global("table");
    return 1;
}

static void a_variable_of_a_module_that_ran_earlier(int unused)
{
    static const struct fake_image image = {.kernels = {KERNEL("publish", publish)},
                                            .globals = {{"table", ".nv.global", BYTES}}};
    (void)unused;
    start_program(EARLY);
    CUdeviceptr pointer = allocate_zeroed(sizeof pointer), table = 0;
    launch(load_kernel(&image, "publish"), NULL, pointer, 0);
    OK(cuMemcpyDtoH(&table, pointer, sizeof table));
    uint32_t before = word_at(table);
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.chase, NULL, pointer, 0);
    expect_equal(read_set(set).measured, 1);
    expect_equal(word_at(table), before + 1);
}

static void a_read_only_alias_is_not_written(int unused)
{
    (void)unused;
    start_program(EARLY);
    CUdeviceptr x = reserve(1), alias = reserve(1);
    CUmemGenericAllocationHandle handle = create_physical(1);
    map(x, 1, handle);
    map(alias, 1, handle);
    CUmemAccessDesc read_only = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0},
                                 CU_MEM_ACCESS_FLAGS_PROT_READ};
    OK(cuMemSetAccess(alias, GRANULE, &read_only, 1));
    zero(x, BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_exact(set);
    expect_words(x, 1);
}

static void two_contexts_share_virtual_memory(int second_is_unmeasured)
{
    CUcontext contexts[2] = {start_program(EARLY)};
    CUdeviceptr x = reserve(1);
    map(x, 1, create_physical(1));
    zero(x, BYTES);
    contexts[1] = create_context(0);
    struct ch_set *set = start_counting(REPLAYED);
    for (int i = 0; i < 4; i++) {
        OK(cuCtxSetCurrent(contexts[i % 2]));
        fake_fail_function(second_is_unmeasured && i % 2 ? "cuStreamGetAttribute" : NULL);
        increment(x, 1);
        OK(cuCtxSynchronize());
    }
    if (second_is_unmeasured)
        expect_counts(set, 2, 500 + 502, 2);
    else
        expect_exact(set);
    expect_words(x, 4);
}

static void a_context_for_a_network_card_is_not_replayed(int unused)
{
    (void)unused;
    start_program(EARLY);
    CUcontext context;
#if CUDA_VERSION >= 13000
    OK(cuCtxCreate(&context, NULL, CU_CTX_SYNC_MEMOPS, 0));
#else
    OK(cuCtxCreate(&context, CU_CTX_SYNC_MEMOPS, 0));
#endif
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_counts(set, 0, 0, 1);
}

static atomic_int may_load, has_loaded, loaded_during_replay;

static void *load_when_told(void *context)
{
    CUfunction function;
    OK(cuCtxSetCurrent(context));
    while (!may_load)
        usleep(100);
    OK(cuKernelGetFunction(&function, (CUkernel)kernels.mix));
    has_loaded = 1;
    return NULL;
}

static void tell_during_replay(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (strcmp(function, "cuptiRangeProfilerStop") != 0 || !ran.kernels || may_load)
        return;
    may_load = 1;
    usleep(100000);
    loaded_during_replay = atomic_load(&has_loaded);
}

static void code_is_not_loaded_during_a_replay(int unused)
{
    (void)unused;
    set_setting("ALONE", "1"); /* or a checkpoint would not be used beside a thread */
    CUcontext context = start_program(LATE);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    pthread_t loader;
    fake_machine.on_engine_call = tell_during_replay;
    pthread_create(&loader, NULL, load_when_told, context);
    increment(x, 1);
    expect_exact(set);
    pthread_join(loader, NULL);
    expect_equal(loaded_during_replay, 0);
}

static int64_t suspend_in_replay(const void *arguments)
{
    static bool has_suspended;
    if (fake_is_replay() && !has_suspended) {
        has_suspended = true;
        pid_t self = getpid();
        if (fork() == 0) {
            usleep(150000);
            kill(self, SIGSTOP);
            sleep(3);
            _exit(kill(self, SIGCONT));
        }
        for (int i = 0; i < 4; i++)
            usleep(100000);
    }
    return increment_body(arguments);
}

static void a_suspended_replay_has_not_stalled(int unused)
{
    (void)unused;
    set_setting("TIMEOUT_MS", "2000");
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(make_kernel("sound", suspend_in_replay), NULL, x, 0);
    expect_exact(set);
    expect_equal(count_messages("stalled"), 0);
}

int main(int argc, char **argv)
{
    static const char *const edges[EDGES] = {"its end", "its start less one", "its end, in memory",
                                             "its end, in a gap"};
    cases_begin(argc, argv);
    prepare_counting();
    run_case(work_after_the_last_kernel_is_replayed, 0, "a fill after the last kernel is replayed");
    for (int edge = 0; edge < EDGES; edge++)
        run_case(pointers_to_an_edge, edge, "an array is reached by %s", edges[edge]);
    run_case(a_neighbour_is_searched_once_it_is_reached, 0, "a neighbour is searched once reached");
    run_case(a_variable_of_a_module_that_ran_earlier, 0, "a variable of an idle module is saved");
    run_case(a_read_only_alias_is_not_written, 0, "a read-only alias is not written");
    run_case(two_contexts_share_virtual_memory, 0, "two contexts share virtual memory");
    run_case(a_context_for_a_network_card_is_not_replayed, 0, "SYNC_MEMOPS on a context is heeded");
    run_case(code_is_not_loaded_during_a_replay, 0, "no code is loaded during a replay");
    run_case(a_suspended_replay_has_not_stalled, 0, "a suspended replay has not stalled");
    run_case(two_contexts_share_virtual_memory, true, "also if only one of them is measured");
    return cases_end();
}
