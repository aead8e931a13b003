/* A replay leaves nothing behind, and undoes no write of the program's or of anyone else's. */
#include "fake/counting.h"
#include "fake/program.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void checkpoint_beside_shared_memory(int is_vouched)
{
    if (is_vouched)
        set_setting("ALONE", "1");
    start_program(LATE);
    CUdeviceptr x = allocate_zeroed(BYTES), shared = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, shared));
    increment(x, 2);
    expect_counts(set, 0, 0, 2);
    expect_equal(fake_usage().checkpoints_saved, 0);
    expect_message("add the first event before");
    expect_words(x, 2);
}

/* Any library that is not loaded yet will do, under the name of UCX's CUDA transport. */
static void start_ucx(void)
{
    char folder[] = "/tmp/cudahook-XXXXXX", path[PATH_MAX];
    struct link_map *map = NULL;
    void *library = dlopen("libresolv.so.2", RTLD_LAZY);
    expect(library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && mkdtemp(folder));
    snprintf(path, sizeof path, "%s/libuct_cuda.so", folder);
    expect_equal(symlink(map->l_name, path), 0);
    dlclose(library);
    expect(dlopen(path, RTLD_LAZY));
    unlink(path);
    rmdir(folder);
}

static void start_nccl(void)
{
    char path[] = "/dev/shm/nccl-XXXXXX";
    int file = mkstemp(path);
    expect(file >= 0 && unlink(path) == 0);
    expect(mmap(NULL, BYTES, PROT_READ, MAP_SHARED, file, 0) != MAP_FAILED);
}

static void checkpoint_beside_a_library(int is_nccl)
{
    start_program(LATE);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    (is_nccl ? start_nccl : start_ucx)();
    increment(x, 2);
    expect_counts(set, 0, 0, 2);
    expect_equal(count_messages(is_nccl ? "NCCL was in use" : "UCX was in use"), 1);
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

static void expect_one_exact_or_marked(struct ch_set *set)
{
    if (read_set(set).unmeasured)
        expect_counts(set, 0, 0, 1);
    else
        expect_exact(set);
}

static void nondeterministic_places(int attach)
{
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(SLOTS * SLOT_BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(make_kernel("increment_next_slot", increment_next_slot), NULL, x, 0);
    expect_one_exact_or_marked(set);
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
    expect_one_exact_or_marked(set);
    expect_words(x, 0);
}

static void stray_write_in_a_failed_pass(int unused)
{
    (void)unused;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(make_kernel("write_only_in_replays", write_only_in_replays), NULL, x, 0);
    fake_fail_function("cuptiRangeProfilerStop");
    expect_counts(set, 0, 0, 1);
    fake_fail_function(NULL);
    expect(fake_usage().replayed_kernels);
    expect_words(x, 0);
}

static int64_t print(const void *arguments)
{
    fake_print("from the kernel");
    return increment_body(arguments);
}

static const struct fake_image printing_image = {
    .kernels = {KERNEL_WITH("print", print, FAKE_CALLS_IMPORT)}, .import = "vprintf"};

static void device_printf(int attach)
{
    dup2(STDERR_FILENO, STDOUT_FILENO);
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(load_kernel(&printing_image, "print"), NULL, x, 0);
    puts("from the host");
    expect_exact(set);
    expect_words(x, 1);
    puts("after the read");
    fflush(stdout);
    expect_message("from the kernel");
    expect_message("from the host");
    expect_message("after the read");
}

static void assigned_output(int attach)
{
    stdout = tmpfile();
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(load_kernel(&printing_image, "print"), NULL, x, 0);
    expect_counts(set, 0, 0, 1);
    expect_message("has assigned to stdout");
}

static atomic_bool is_inside, may_go_on;
static pthread_t other_thread;

static void wait_to_go_on(void)
{
    while (!may_go_on)
        usleep(100);
}

static void stay_in_the_call(const char *function, bool has_acted)
{
    if (has_acted || strcmp(function, "cuStreamSynchronize") != 0)
        return;
    is_inside = true;
    wait_to_go_on();
}

static void *synchronise(void *context)
{
    OK(cuCtxSetCurrent(context));
    if (!fake_machine.delay)
        wait_to_go_on();
    OK(cuStreamSynchronize(NULL));
    return NULL;
}

/* A replayed kernel has printed, and the engine has not yet collected that. */
static void let_it_go_on(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (strcmp(function, "cuStreamSynchronize") != 0 || may_go_on)
        return;
    fake_let_time_pass();
    may_go_on = fake_usage().replayed_kernels;
    usleep(may_go_on ? 50000 : 0);
}

enum sync_begins { DURING_THE_REPLAY, BEFORE_THE_REPLAY, BEFORE_THE_START };

static void no_other_thread_prints_a_replay(int begins)
{
    bool is_already_inside = begins != DURING_THE_REPLAY;
    dup2(STDERR_FILENO, STDOUT_FILENO);
    CUcontext context = start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = begins == BEFORE_THE_START ? NULL : start_counting(REPLAYED);
    fake_machine.delay = is_already_inside ? stay_in_the_call : NULL;
    expect_equal(pthread_create(&other_thread, NULL, synchronise, context), 0);
    while (is_already_inside && !is_inside)
        usleep(100);
    set = set ? set : start_counting(REPLAYED);
    launch(load_kernel(&printing_image, "print"), NULL, x, 0);
    fake_machine.on_engine_call = let_it_go_on;
    expect_equal(read_set(set).unmeasured, is_already_inside);
    may_go_on = true;
    pthread_join(other_thread, NULL);
    fflush(stdout);
    expect_message("from the kernel");
}

static void synchronisation_outlasts_a_shutdown(int unused)
{
    (void)unused;
    dup2(STDERR_FILENO, STDOUT_FILENO);
    CUcontext context = start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    fake_machine.delay = stay_in_the_call;
    expect_equal(pthread_create(&other_thread, NULL, synchronise, context), 0);
    while (!is_inside)
        usleep(100);
    ch_library_shutdown();
    may_go_on = true;
    pthread_join(other_thread, NULL);
    struct ch_set *set = start_counting(REPLAYED);
    launch(load_kernel(&printing_image, "print"), NULL, x, 0);
    expect_exact(set);
}

struct incrementer {
    CUcontext context;
    CUdeviceptr x;
};

static void *increment_once(void *argument)
{
    const struct incrementer *job = argument;
    OK(cuCtxSetCurrent(job->context));
    increment(job->x, 1);
    return NULL;
}

static void shut_down_in_the_call(const char *function, bool has_acted)
{
    (void)function;
    fake_machine.delay = has_acted ? NULL : fake_machine.delay;
    if (has_acted)
        ch_library_shutdown();
}

/* Only if its synchronisation is heard does a checkpoint's window close there. */
static void launch_outlasts_a_shutdown(int unused)
{
    (void)unused;
    set_setting("ALONE", "1");
    CUcontext context = start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    fake_machine.delay = shut_down_in_the_call;
    increment(x, 1);
    struct ch_set *set = start_counting(REPLAYED);
    struct incrementer job = {context, x};
    expect_equal(pthread_create(&other_thread, NULL, increment_once, &job), 0);
    pthread_join(other_thread, NULL);
    expect_equal(fake_usage().replayed_kernels, 0);
    OK(cuCtxSynchronize());
    expect(fake_usage().replayed_kernels > 0);
    expect_counts(set, 1, work_of_increments(2) - work_of_increments(1), 0);
}

/* ThreadSanitizer does not see the locks of glibc's streams. */
#ifndef __SANITIZE_THREAD__
static atomic_bool has_locked, is_replaying, has_unlocked;

static int64_t wait_for_the_logger(const void *arguments)
{
    is_replaying |= fake_is_replay();
    return is_replaying && !has_unlocked ? FAKE_BLOCKED : increment_body(arguments);
}

static void *log_across_a_replay(void *unused)
{
    flockfile(stdout);
    has_locked = true;
    while (!is_replaying)
        usleep(100);
    puts("from the logger");
    funlockfile(stdout);
    has_unlocked = true;
    return unused;
}

static void output_is_locked_across_a_replay(int attach)
{
    static const struct fake_image image = {
        .kernels = {KERNEL_WITH("wait", wait_for_the_logger, FAKE_CALLS_IMPORT)},
        .import = "vprintf"};
    pthread_t logger;
    set_setting("ALONE", "1"); /* or a checkpoint would not be used beside a thread */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    expect_equal(pthread_create(&logger, NULL, log_across_a_replay, NULL), 0);
    while (!has_locked)
        usleep(100);
    launch(load_kernel(&image, "wait"), NULL, x, 0);
    expect_exact(set);
    expect_equal(ftrylockfile(stdout), 0);
    funlockfile(stdout);
    pthread_join(logger, NULL);
    expect_message("from the logger");
}
#endif

int main(int argc, char **argv)
{
    static const struct named_case with_both_backups[] = {
        {beside_mpi, "no checkpoint is made beside MPI"},
        {device_printf, "device printf appears once"},
        {assigned_output, "or it is not replayed"},
#ifndef __SANITIZE_THREAD__
        {output_is_locked_across_a_replay, "another thread may hold stdout's lock meanwhile"},
#endif
        {nondeterministic_values, "the program keeps the values of its own run"},
        {nondeterministic_places, "and the places that its own run wrote"},
        {stray_write_spoils_no_value, "a write by replays alone spoils no value"},
    };
    cases_begin(argc, argv);
    run_case(no_other_thread_prints_a_replay, DURING_THE_REPLAY,
             "a thread that synchronises prints no replay");
    run_each_attach(with_both_backups, CH_COUNT_OF(with_both_backups));
    run_case(checkpoint_beside_shared_memory, false, "checkpoints refuse shared memory");
    run_case(checkpoint_beside_a_library, false, "and UCX");
    run_case(checkpoint_beside_a_library, true, "and NCCL");
    run_case(checkpoint_beside_shared_memory, true, "whatever the user vouches for");
    run_case(no_other_thread_prints_a_replay, BEFORE_THE_REPLAY,
             "nor one that was already inside its call");
    run_case(no_other_thread_prints_a_replay, BEFORE_THE_START,
             "nor one that was inside it at the start");
    run_case(synchronisation_outlasts_a_shutdown, 0, "one that outlasts a shutdown is forgotten");
    run_case(launch_outlasts_a_shutdown, 0, "and so is a launch");
    run_case(stray_write_in_a_failed_pass, 0, "a stray write in a pass that fails is undone");
    return cases_end();
}
