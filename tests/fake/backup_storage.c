/* Where a backup is kept, how large it gets, and what happens when it does not fit. */
#include "fake/counting.h"
#include "fake/program.h"

#include <cupti.h>

enum { MB = 1 << 20 };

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
    expect_equal(fake_usage().bytes_saved, 60 * MB);
    expect(fake_usage().peak_pinned_bytes > 50 * MB);
}

/* As JAX has it. One kernel writes where there were data, and one where there were only zeros. */
static void arena_of_zeros(int has_room)
{
    fake_machine.device_bytes = (size_t)700 * MB;
    set_setting("HOST_LIMIT_MB", has_room ? "150" : "50");
    start_program(EARLY);
    CUdeviceptr arena = allocate_zeroed(520 * MB), used = arena + 515 * MB, blank = arena + 70 * MB;
    increment(arena, 1);
    increment(used, 2);
    struct ch_set *set = start_counting(REPLAYED);
    increment(used, 1);
    increment(blank, 2);
    expect_counts(set, has_room ? 3 : 0, has_room ? 502 + 500 + 501 : 0, has_room ? 0 : 3);
    expect_words(arena, 1);
    expect_words(used, 3);
    expect_words(blank, 2);
    expect_words(blank + 64 * MB, 0);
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

static const struct fake_image spilling = {.kernels = {KERNEL("spill", increment_body)},
                                           .local_bytes = 256 << 10};

enum history { NO_BACKUP, KEPT_BACKUP, OPEN_WINDOW, HISTORIES };

/* The launch takes more than a backup leaves free, and leaves too little for a copy of x. */
static void kernel_gets_its_local_memory(int history)
{
    fake_machine.device_bytes = spilling.local_bytes * FAKE_RESIDENT_THREADS + 24 * MB;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(16 * MB);
    CUfunction spill = load_kernel(&spilling, "spill");
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, history != NO_BACKUP);
    if (history == KEPT_BACKUP)
        expect_exact(set);
    expect(history == NO_BACKUP || fake_usage().device_bytes >= 16 * MB);
    launch(spill, NULL, x, 0);
    expect_exact(set);
    expect_words(x, 1 + (history != NO_BACKUP));
}

/* There seems to be room, until the open window's replay sets CUPTI up. */
static void session_leaves_local_memory(int unused)
{
    (void)unused;
    fake_machine.device_bytes = spilling.local_bytes * FAKE_RESIDENT_THREADS + 128 * MB;
    fake_machine.session_bytes = 256 * MB;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    CUfunction spill = load_kernel(&spilling, "spill");
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_equal(fake_usage().replayed_kernels, 0);
    launch(spill, NULL, x, 0);
    expect_counts(set, 1, 500, 1);
    expect_words(x, 2);
}

/* Here it is the launch's own pass, or its watch, that would. */
static void own_session_leaves_local_memory(int counting)
{
    fake_machine.device_bytes = spilling.local_bytes * FAKE_RESIDENT_THREADS + 128 * MB;
    fake_machine.session_bytes = 256 * MB;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    CUfunction spill = load_kernel(&spilling, "spill");
    allocate_pinned(BYTES);
    struct ch_set *set = start_counting(counting);
    launch(spill, NULL, x, 0);
    expect_counts(set, 0, 0, 1);
    expect_words(x, 1);
}

/* The limit has room for two checkpoints of x, and not for two that take in the storage too. */
static void checkpoint_leaves_out_kept_storage(int unused)
{
    (void)unused;
    set_setting("DEVICE_LIMIT_MB", "40");
    set_setting("HOST_LIMIT_MB", "0");
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(16 * MB), unknown = 1;
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_exact(set);
    /* After this, only a checkpoint will do. */
    fake_report_call("cuMemHostGetDevicePointer_v2",
                     &(cuMemHostGetDevicePointer_v2_params){.pdptr = &unknown}, NULL);
    expect(fake_usage().device_bytes >= 16 * MB);
    increment(x, 1);
    expect_exact(set);
    expect(fake_usage().checkpoints_saved > 0);
    expect_equal(fake_usage().device_bytes, 0);
}

static void program_gets_pinned_memory(int unused)
{
    (void)unused;
    set_setting("DEVICE_LIMIT_MB", "4");
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(16 * MB);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect(fake_usage().pinned_bytes >= 16 * MB);
    allocate_pinned(BYTES);
    expect_equal(fake_usage().pinned_bytes, 0);
    expect_exact(set);
}

/* What the driver will allocate for such work is not known. */
static void large_backup_yields_to_excluded_work(int unused)
{
    (void)unused;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(260 * MB);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_exact(set);
    expect(fake_usage().device_bytes >= 260 * MB);
    gate = 1;
    launch(kernels.nccl, NULL, x, 0);
    expect_equal(fake_usage().device_bytes, 0);
    expect_words(x, 2);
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
    for (size_t i = 1; i < COUNT; i += 999)
        increment_all(all[i] + SIZE / 2, SIZE / 2);
    expect_exact(set);
    for (size_t i = 1; i < COUNT; i += 999)
        expect_equal(word_at(all[i] + SIZE - 4), 0xa5a5a5a6);
}

int main(int argc, char **argv)
{
    static const char *const histories[HISTORIES] = {"its own backup", "a kept backup",
                                                     "an open window"};
    cases_begin(argc, argv);
    run_case(arena_of_zeros, 1, "an arena that does not fit is saved without its zeros");
    run_case(arena_of_zeros, 0, "and is left alone if the rest does not fit either");
    run_case(nearly_full_card, false,
             "on a full card, a large allocation that is not in use is left out");
    run_case(nearly_full_card, true, "on a full card, the backup spills to the host");
    run_case(program_gets_all_memory, false, "the program gets the memory of a kept backup");
    run_case(program_gets_all_memory, true, "the program gets the memory of an open window");
    for (int i = 0; i < HISTORIES; i++)
        run_case(kernel_gets_its_local_memory, i, "%s leaves a kernel its local memory",
                 histories[i]);
    run_case(session_leaves_local_memory, 0, "so does the session that closing a window sets up");
    run_case(own_session_leaves_local_memory, LIVE, "and that of a live set");
    run_case(own_session_leaves_local_memory, REPLAYED, "and that of a watch");
    run_case(checkpoint_leaves_out_kept_storage, 0, "a checkpoint does not save kept storage");
    run_case(program_gets_pinned_memory, 0, "the program gets a backup's pinned memory");
    run_case(large_backup_yields_to_excluded_work, 0,
             "a large backup yields to an excluded kernel");
    run_case(storage_is_kept, 0, "storage is kept between windows, and given up at the stop");
    run_case(limits, true, "a backup keeps within its limits");
    run_case(limits, false, "past the limits, launches are unmeasured");
    run_case(no_room_for_the_end_state, 0, "with no room for the end state, nothing is replayed");
    run_case(many_allocations, 0, "interior pointers among 100,000 allocations");
    return cases_end();
}
