/* When host memory is watched, saved or left alone, also for a replay in the background. */
#include "fake/rules.h"

#include "engine/gate.h"

#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint32_t *words;

/* Leaves kernels.hidden cleared, so that its next window is not watched. */
static struct ch_set *begin_cleared(enum attach attach)
{
    struct ch_set *set = begin(attach);
    words = allocate_pinned(BYTES);
    launch(kernels.hidden, NULL, ~x, 0);
    expect_exact(set);
    return set;
}

static uint64_t count_watches(struct ch_set *set)
{
    uint64_t replays = (uint64_t)read_set(set).passes;
    return fake_usage().passes - replays;
}

static int64_t write_in_replays(const void *arguments)
{
    words[0] += fake_is_replay();
    return increment_words(fake_reach(((const struct arguments *)arguments)->x, BYTES), WORDS);
}

/* Stands for another thread, a card or the idle program, which writes while a replay runs. */
static CUfunction clear_kernel_beside_a_writer(struct ch_set *set)
{
    CUfunction kernel = make_kernel("beside_a_writer", write_in_replays);
    launch(kernel, NULL, x, 0);
    expect_exact(set);
    words[0] = 0;
    return kernel;
}

static CUcontext loaders_context;
static pthread_t loader;
static atomic_bool has_loader, has_loaded, loader_ends;

static void *load_a_batch(void *unused)
{
    OK(cuCtxSetCurrent(loaders_context));
    OK(cuCtxSynchronize());
    words[0] = 1;
    for (has_loaded = true; !loader_ends;)
        usleep(1000);
    return unused;
}

static void start_loader_in_the_backup(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (strcmp(function, "cuMemGetInfo_v2") != 0 || atomic_exchange(&has_loader, true))
        return;
    expect_equal(pthread_create(&loader, NULL, load_a_batch, NULL), 0);
    while (!ch_gate_holds_up_a_thread())
        usleep(1000);
}

/* As PyTorch's pinning thread does at the start of a step. */
static void thread_waits_at_the_gate(int unused)
{
    (void)unused;
    struct ch_set *set = begin_cleared(EARLY);
    OK(cuCtxGetCurrent(&loaders_context));
    fake_machine.on_engine_call = start_loader_in_the_backup;
    launch(kernels.hidden, NULL, ~x, 0);
    while (!has_loaded)
        usleep(1000);
    expect_exact(set);
    loader_ends = true;
    pthread_join(loader, NULL);
}

/* The thread is gone when the second window opens, and another comes before it closes. */
static void threads_come_and_go(int unused)
{
    pthread_t thread;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    words = allocate_pinned(BYTES);
    start_napping(&thread);
    increment(x, 1);
    expect_exact(set);
    stop_napping(thread);
    increment(x, 1);
    start_napping(&thread);
    words[0] = 1;
    expect_exact(set);
    stop_napping(thread);
}

static int64_t wait_for_hidden_flag(const void *arguments)
{
    const uint32_t *flag = fake_reach(~((const struct arguments *)arguments)->x, sizeof *flag);
    return *flag ? book(1) : FAKE_BLOCKED;
}

/* Rolled back, the flag would never be set again. */
static void cleared_kernel_turns_to_a_flag(int unused)
{
    static const struct fake_image image = {
        .kernels = {KERNEL_WITH("wait", wait_for_hidden_flag, FAKE_POLLS)}};
    (void)unused;
    struct ch_set *set = begin_cleared(EARLY);
    CUfunction kernel = load_kernel(&image, "wait");
    launch(kernel, NULL, ~x, 0);
    expect_exact(set);
    launch(kernel, NULL, ~(uintptr_t)words, 0);
    words[0] = 1;
    expect_equal(read_set(set).unmeasured, 1);
}

static void unused_pointer_is_always_watched(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUdeviceptr table = allocate_zeroed(BYTES);
    pthread_t thread;
    store_pointer(table, (uintptr_t)allocate_pinned(BYTES));
    start_napping(&thread);
    launch(kernels.increment, NULL, x, table);
    expect_exact(set);
    stop_napping(thread);
    launch(kernels.increment, NULL, x, table);
    expect_exact(set);
    expect_equal(count_watches(set), 2);
}

static void new_kernel_meets_an_unwatched_window(int unused)
{
    (void)unused;
    struct ch_set *set = begin_cleared(EARLY);
    launch(kernels.hidden, NULL, ~x, 0);
    increment((uintptr_t)words, 1);
    expect_exact(set);
}

static void a_surprise_brings_back_the_watch(int unused)
{
    (void)unused;
    struct ch_set *set = begin_cleared(EARLY);
    launch(kernels.hidden, NULL, ~x, 0);
    words[0]++;
    launch(kernels.hidden, NULL, ~x, 0);
    uint64_t watches = count_watches(set);
    launch(kernels.hidden, NULL, ~x, 0);
    expect_exact(set);
    expect_equal(count_watches(set), watches + 1);
}

static void thread_wakes_and_writes_in_the_replay(int unused)
{
    pthread_t thread;
    (void)unused;
    struct ch_set *set = begin_cleared(EARLY);
    CUfunction kernel = clear_kernel_beside_a_writer(set);
    launch(kernel, NULL, x, 0);
    uint64_t before = fake_usage().replayed_kernels;
    start_napping(&thread);
    expect_equal(read_set(set).unmeasured, 1);
    launch(kernel, NULL, x, 0);
    expect_equal(read_set(set).measured, 3);
    stop_napping(thread);
    expect_equal(words[0], fake_usage().replayed_kernels - before);
}

static void known_user_is_refused_early(int is_pageable)
{
    static uint32_t ordinary[WORDS];
    pthread_t thread;
    fake_machine.pageable_access = is_pageable;
    struct ch_set *set = begin(EARLY);
    CUdeviceptr used = (uintptr_t)(is_pageable ? ordinary : allocate_pinned(BYTES));
    start_napping(&thread);
    increment(used, 1);
    expect_counts(set, 0, 0, 1);
    increment(x, 1); /* one clean run does not clear it */
    read_set(set);
    uint64_t saved = fake_usage().bytes_saved;
    increment(used, 1);
    expect_equal(read_set(set).unmeasured, 2);
    expect_equal(fake_usage().bytes_saved, saved);
    stop_napping(thread);
}

static void managed_is_refused_early(int unused)
{
    pthread_t thread;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    allocate_managed(BYTES);
    start_napping(&thread);
    increment(x, 1);
    expect_counts(set, 0, 0, 1);
    expect_equal(fake_usage().bytes_saved, 0); /* saving it would move it to the GPU */
    stop_napping(thread);
}

static void host_changes_the_input(int is_managed)
{
    struct ch_set *set = begin(EARLY);
    words = (is_managed ? allocate_managed : allocate_pinned)(BYTES);
    gate = 1;
    for (int i = 0; i < 2; i++) {
        launch(is_managed ? kernels.hidden : kernels.spin, NULL,
               is_managed ? ~(uintptr_t)words : (uintptr_t)words, 0);
        fake_let_time_pass();
        words[0] += 10;
    }
    expect_counts(set, 2, 500 + 511, 0);
    expect_equal(words[0], 22);
}

/* The registry does not have it, and the host changes it with no driver call between. */
static void input_older_than_the_attach(int is_managed)
{
    start_program(LATE);
    words = (is_managed ? allocate_managed : allocate_pinned)(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    for (int i = 0; i < 2; i++) {
        increment((uintptr_t)words, 1);
        fake_let_time_pass();
        words[0] += 10;
    }
    expect_counts(set, 2, 500 + 511, 0);
}

static void stray_write_to_pinned_memory(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    words = allocate_pinned(BYTES);
    launch(make_kernel("stray", write_in_replays), NULL, x, (uintptr_t)words);
    expect_exact(set);
    expect_equal(words[0], 0);
}

enum foreign { IO_MEMORY, FOR_A_CARD, READ_ONLY, FOREIGNS };

/* Any launch that uses pinned memory has all of it saved. */
static void host_memory_that_is_not_ours(int foreign)
{
    static uint32_t registers[WORDS];
    static const unsigned flags[FOREIGNS] = {
        [IO_MEMORY] = CU_MEMHOSTREGISTER_IOMEMORY, [READ_ONLY] = CU_MEMHOSTREGISTER_READ_ONLY};
    struct ch_set *set = begin(EARLY);
    words = registers;
    OK(cuMemHostRegister(words, BYTES, flags[foreign]));
    if (foreign == FOR_A_CARD)
        OK(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                 (uintptr_t)words));
    launch(make_kernel("beside_a_card", write_in_replays), NULL, (uintptr_t)allocate_pinned(BYTES),
           0);
    expect_equal(read_set(set).measured, foreign == READ_ONLY);
    expect_equal(words[0], fake_usage().replayed_kernels);
    expect_equal(count_messages("network card"), foreign != READ_ONLY);
}

static void do_nothing(void)
{
}

static uint64_t replays_in_background(void)
{
    uint64_t before = fake_usage().replayed_kernels;
    expect(ch_engine_flush_in_background(ch_engine_activity(), do_nothing));
    return fake_usage().replayed_kernels - before;
}

static void background_leaves_pinned_memory(int unused)
{
    (void)unused;
    struct ch_set *set = begin_cleared(EARLY);
    launch(make_kernel("beside_a_writer", write_in_replays), NULL, x, 0);
    uint64_t replays = replays_in_background();
    expect(replays > 1);
    expect_equal(words[0], replays);
    expect_exact(set);
}

/* The program's own thread is not held up, whatever the user vouches for. */
static void background_rolls_back_no_host_memory(int attach)
{
    set_setting("ALONE", "1");
    struct ch_set *set = begin_cleared(attach);
    launch(kernels.hidden, NULL, ~x, 0);
    expect_equal(replays_in_background(), 0);
    expect_exact(set);
}

static atomic_int shared_word;

static void *wait_for_a_process(void *unused)
{
    while (!shared_word)
        syscall(SYS_futex, &shared_word, FUTEX_WAIT, 0, NULL);
    return unused;
}

static int channel[2];

static void *wait_for_input(void *unused)
{
    /* Its arguments could pass for a futex's. */
    struct pollfd files[FUTEX_WAIT_PRIVATE];
    for (size_t i = 0; i < CH_COUNT_OF(files); i++)
        files[i] = (struct pollfd){.fd = channel[0], .events = POLLIN};
    syscall(SYS_ppoll, files, CH_COUNT_OF(files), NULL, NULL, 0);
    return unused;
}

static void thread_that_others_can_wake(int reads)
{
    pthread_t thread;
    struct ch_set *set = begin(EARLY);
    expect(!pipe(channel));
    expect(!pthread_create(&thread, NULL, reads ? wait_for_input : wait_for_a_process, NULL));
    increment((uintptr_t)allocate_managed(BYTES), 1);
    expect_counts(set, 0, 0, 1);
    shared_word = 1;
    syscall(SYS_futex, &shared_word, FUTEX_WAKE, 1);
    close(channel[1]);
    pthread_join(thread, NULL);
}

/* A read that has been submitted may land in pinned memory at any time. */
static void asynchronous_io_is_company(int unused)
{
    aio_context_t ring = 0;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    expect(!syscall(SYS_io_setup, 1, &ring));
    increment((uintptr_t)allocate_pinned(BYTES), 1);
    expect_counts(set, 0, 0, 1);
    expect_message("asynchronous I/O");
}

/* Whatever the user vouches for. */
static void registers_are_never_saved(int unused)
{
    static uint32_t registers[WORDS];
    (void)unused;
    set_setting("ALONE", "1");
    struct ch_set *set = begin(EARLY);
    words = registers;
    OK(cuMemHostRegister(words, BYTES, CU_MEMHOSTREGISTER_IOMEMORY));
    launch(make_kernel("beside_a_card", write_in_replays), NULL, (uintptr_t)allocate_pinned(BYTES),
           0);
    expect_exact(set);
    expect_equal(words[0], fake_usage().replayed_kernels);
}

static const struct thread_name {
    const char *name;
    bool is_the_drivers;
} thread_names[] = {{"cuda-EvtHandlr", true},
                    {"cuda00001400006", true},
                    {"cuda0", false},
                    {"cuda00001400_io", false}};

static void thread_with_a_name(int index)
{
    pthread_t thread;
    bool is_measured = thread_names[index].is_the_drivers;
    struct ch_set *set = begin(EARLY);
    start_napping(&thread);
    expect(!pthread_setname_np(thread, thread_names[index].name));
    increment((uintptr_t)allocate_managed(BYTES), 1);
    expect_counts(set, is_measured, is_measured ? 500 : 0, !is_measured);
    stop_napping(thread);
}

/* It may have opened memory that was exported before the attach. */
static void other_cuda_process(int attach)
{
    struct ch_set *set = begin(attach);
    fake_machine.has_other_cuda_process = true;
    increment((uintptr_t)allocate_pinned(BYTES), 1);
    expect_equal(read_set(set).unmeasured, attach == LATE);
}

static void no_room_for_pinned_memory(int unused)
{
    (void)unused;
    set_setting("DEVICE_LIMIT_MB", "4");
    set_setting("HOST_LIMIT_MB", "0");
    struct ch_set *set = begin(EARLY);
    words = allocate_pinned(8 << 20);
    increment((uintptr_t)words, 1);
    expect_counts(set, 0, 0, 1);
    expect_message("no room to back all of that up");
    expect_equal(words[0], 1);
}

static void kernel_that_turned_is_measured(int unused)
{
    (void)unused;
    struct ch_set *set = begin_cleared(EARLY);
    for (int i = 0; i < 2; i++) {
        launch(kernels.hidden, NULL, ~(uintptr_t)words, 0);
        expect_exact(set);
    }
    expect_equal(words[0], 2);
}

static void count_beside_a_segment(int attach)
{
    start_program(attach);
    OK(cuMemHostRegister(words, BYTES, 0));
    struct ch_set *set = start_counting(REPLAYED);
    increment((uintptr_t)words, 1);
    expect_counts(set, 0, 0, 1);
    expect_message("another process shared");
}

/* After a late attach the parent is seen to have it. Otherwise any relative may. */
static void anonymous_segment(int attach)
{
    words = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (attach == EARLY)
        count_beside_a_segment(attach);
    else
        expect_equal(run_apart(count_beside_a_segment, attach).status, 0);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        {cleared_kernel_turns_to_a_flag, "a kernel that may wait is always watched"},
        {unused_pointer_is_always_watched, "so is one whose memory points to the host"},
        {new_kernel_meets_an_unwatched_window, "a new kernel does not join an unwatched window"},
        {a_surprise_brings_back_the_watch, "once host memory has changed, windows are watched"},
        {thread_wakes_and_writes_in_the_replay, "a thread that woke loses no write to a replay"},
        {thread_waits_at_the_gate, "a thread that is about to run costs a window no values"},
        {threads_come_and_go, "nor does one that was there at the last window"},
        {managed_is_refused_early, "managed memory is not even saved beside a thread"},
        {stray_write_to_pinned_memory, "a replay's stray write to pinned memory is undone"},
        {asynchronous_io_is_company, "the kernel's asynchronous I/O is company"},
        {registers_are_never_saved, "a device's registers are never rolled back"},
        {no_room_for_pinned_memory, "pinned memory that does not fit is not replayed on"},
        {kernel_that_turned_is_measured, "a kernel that turns to it is measured on the same input"},
        {background_leaves_pinned_memory, "a replay in the background leaves pinned memory alone"},
    };
    static const struct named_case with_both_engines[] = {
        {background_rolls_back_no_host_memory, "one that would roll it back is put off"},
        {other_cuda_process, "another CUDA process is company after a late attach only"},
        {anonymous_segment, "an anonymous segment may be a relative's"},
    };
    static const char *const foreigns[FOREIGNS] = {"a device's registers",
                                                   "a network card's buffer", "read-only memory"};
    cases_begin(argc, argv);
    run_each(cases, CH_COUNT_OF(cases));
    run_each_attach(with_both_engines, CH_COUNT_OF(with_both_engines));
    run_case(known_user_is_refused_early, false, "a known user of pinned memory costs no backup");
    run_case(known_user_is_refused_early, true, "nor does one of ordinary memory");
    run_case(host_changes_the_input, false, "the host changes a waiting kernel's pinned input");
    run_case(host_changes_the_input, true, "the host changes a hidden managed input");
    for (int i = 0; i < FOREIGNS; i++)
        run_case(host_memory_that_is_not_ours, i, "a replay does not write to %s", foreigns[i]);
    run_case(thread_that_others_can_wake, false, "a thread that a process can wake is company");
    run_case(thread_that_others_can_wake, true, "so is one that waits for input");
    for (int i = 0; i < (int)CH_COUNT_OF(thread_names); i++)
        run_case(thread_with_a_name, i, "a thread named %s is %s", thread_names[i].name,
                 thread_names[i].is_the_drivers ? "the driver's" : "company");
    run_case(input_older_than_the_attach, false, "the host changes an old pinned input");
    run_case(input_older_than_the_attach, true, "the host changes an old managed input");
    return cases_end();
}
