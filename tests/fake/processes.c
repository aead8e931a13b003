/* Threads, contexts, devices, and the start and end of processes. */
#include "fake/counting.h"
#include "fake/program.h"

#include "base/clock.h"
#include "engine/state.h"
#include "front/parts.h"
#include "front/set.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8, ROUNDS = 20 };

static CUcontext context;
static pthread_barrier_t barrier;

static void run_threads(void *(*body)(void *), int count)
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (int i = 0; i < count; i++) {
        numbers[i] = i;
        expect_equal(pthread_create(&threads[i], NULL, body, &numbers[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static bool has_own_contexts;

static void *count_own_launches(void *number)
{
    int own = *(int *)number;
    if (has_own_contexts)
        create_context(own % 2);
    else
        OK(cuCtxSetCurrent(context));
    struct ch_set *set = start_counting(COUNTING(own));
    pthread_barrier_wait(&barrier);
    CUstream stream = make_stream();
    CUdeviceptr x = allocate_zeroed(BYTES);
    int launches = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i <= (own + round) % 5; i++, launches++)
            launch(kernels.increment, stream, x, 0);
        if (round % 3 == 0)
            OK(cuMemFree(allocate_zeroed(BYTES)));
        if (round % 2)
            OK(cuStreamSynchronize(stream));
        if (round % 4 == own % 4)
            expect_counts(set, launches, work_of_increments(launches), 0);
        sched_yield();
    }
    expect_counts(set, launches, work_of_increments(launches), 0);
    OK(cuStreamSynchronize(stream));
    expect_words(x, (uint32_t)launches);
    ch_set_destroy(set);
    return NULL;
}

/* Or a checkpoint would not be used beside a thread. */
static void vouch_if_late(enum attach attach)
{
    if (attach == LATE)
        set_setting("ALONE", "1");
}

static void a_set_for_each_thread(int attach)
{
    vouch_if_late(attach);
    context = start_program(attach);
    run_threads(count_own_launches, THREADS);
}

static void a_context_for_each_thread(int attach)
{
    vouch_if_late(attach);
    fake_machine.devices = 2;
    has_own_contexts = true;
    start_program(attach);
    run_threads(count_own_launches, THREADS);
}

static void *launch_with_no_set(void *unused)
{
    OK(cuCtxSetCurrent(context));
    CUstream stream = make_stream();
    CUdeviceptr x = allocate_zeroed(BYTES);
    for (int i = 0; i < ROUNDS; i++)
        launch(kernels.increment, stream, x, 0);
    return unused;
}

static struct ch_set *younger_set;

static void *start_younger_set(void *unused)
{
    younger_set = start_counting(REPLAYED);
    return unused;
}

static void oldest_set_gets_the_rest(int counting)
{
    context = start_program(EARLY);
    struct ch_set *oldest = start_counting(counting);
    run_threads(start_younger_set, 1);
    run_threads(launch_with_no_set, 4);
    expect_counts(oldest, 4 * ROUNDS, 4 * work_of_increments(ROUNDS), 0);
    expect_counts(younger_set, 0, 0, 0);
    ENGINE_OK(ch_set_stop(oldest));
    run_threads(launch_with_no_set, 1);
    expect_counts(younger_set, ROUNDS, work_of_increments(ROUNDS), 0);
}

static enum counting restarted_counting;
static atomic_int launchers_done;

/* Thread 0 starts and stops while the others launch. */
static void *restart_or_launch(void *number)
{
    OK(cuCtxSetCurrent(context));
    CUstream stream = make_stream();
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = NULL;
    bool restarts = *(int *)number == 0;
    if (restarts)
        ENGINE_OK(try_to_create_set(restarted_counting, &set));
    pthread_barrier_wait(&barrier);
    for (int i = 0; restarts && i < 30; i++) {
        ENGINE_OK(ch_set_start(set));
        usleep(100);
        struct reading reading = read_set(set);
        expect_equal(reading.kernels, reading.measured);
        ENGINE_OK(ch_set_stop(set));
    }
    launchers_done |= restarts;
    uint32_t launches = 0;
    for (; !launchers_done; launches++) {
        launch(kernels.increment, stream, x, 0);
        if (launches % 16 == 0)
            usleep(20);
    }
    OK(cuStreamSynchronize(stream));
    expect_words(x, launches);
    return NULL;
}

static void start_while_others_launch(int counting)
{
    context = start_program(EARLY);
    restarted_counting = counting;
    run_threads(restart_or_launch, 4);
}

static void two_contexts_on_one_device(int variant)
{
    CUcontext contexts[2] = {start_program(ATTACH(variant))};
    CUdeviceptr x[2] = {allocate_zeroed(BYTES)};
    contexts[1] = create_context(0);
    x[1] = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(COUNTING(variant));
    for (int i = 0; i < 6; i++) {
        OK(cuCtxSetCurrent(contexts[i % 2]));
        increment(x[i % 2], 2);
    }
    expect_counts(set, 12, 2 * work_of_increments(6), 0);
    expect_words(x[1], 6);
    CUcontext current;
    OK(cuCtxGetCurrent(&current));
    expect(current == contexts[1]);
}

static void two_devices(int is_replayed)
{
    static const char *const names[] = {"smsp__inst_executed.sum",
                                        "smsp__inst_executed.sum:device=0",
                                        "smsp__inst_executed.sum:device=1", "launches_measured",
                                        "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"};
    fake_machine.devices = 2;
    start_program(EARLY);
    struct ch_set *set = start_events(names, is_replayed ? 5 : 4);
    CUdeviceptr x[2];
    for (int i = 0; i < 6; i++) {
        use_device(i % 2);
        if (i < 2)
            x[i] = allocate_zeroed(BYTES);
        increment(x[i % 2], 1 + i % 2);
    }
    int64_t values[5];
    ENGINE_OK(ch_set_read(set, values));
    expect_equal(values[1], work_of_increments(3));
    expect_equal(values[2], work_of_increments(6));
    expect_equal(values[0], values[1] + values[2]);
    expect_equal(values[3], 9);
    expect_equal(fake_usage().replayed_kernels > 0, is_replayed);
}

static void other_devices_are_left_alone(int unused)
{
    static const char *const names[] = {
        "smsp__inst_executed.sum:device=1",
        "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum:device=1"};
    (void)unused;
    fake_machine.devices = 2;
    start_program(EARLY);
    struct ch_set *set = start_events(names, 2);
    increment(allocate_zeroed(BYTES), 3);
    int64_t values[2];
    ENGINE_OK(ch_set_read(set, values));
    expect_equal(values[0], 0);
    expect_equal(fake_usage().sessions, 0);
}

static void peer_memory(int unused)
{
    (void)unused;
    fake_machine.devices = 2;
    CUcontext owner = start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    use_device(1);
    CUdeviceptr y = allocate_zeroed(BYTES);
    OK(cuCtxEnablePeerAccess(owner, 0));
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 2);
    increment(y, 1);
    expect_counts(set, 1, 500, 2);
    expect_message("shared");
    expect_words(x, 2);
}

static void device_reset(int variant)
{
    start_program(ATTACH(variant));
    struct ch_set *set = start_counting(COUNTING(variant));
    for (int i = 1; i <= 3; i++) {
        use_device(0);
        CUdeviceptr x = allocate_zeroed(BYTES);
        increment(x, 2);
        OK(cuDevicePrimaryCtxReset(0));
        expect_counts(set, 2 * i, i * work_of_increments(2), 0);
    }
}

static void context_destroyed(int variant)
{
    start_program(ATTACH(variant));
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(COUNTING(variant));
    increment(x, 1);
    for (int i = 0; i < 2; i++) {
        CUcontext passing = create_context(0);
        increment(allocate_zeroed(BYTES), 2);
        OK(cuCtxDestroy(passing));
    }
    increment(x, 1);
    expect_counts(set, 6, 3 * work_of_increments(2), 0);
    expect_words(x, 2);
}

static void expect_clean_exit(pid_t child)
{
    int status;
    expect(child > 0 && waitpid(child, &status, 0) == child);
    expect_equal(status, 0);
}

static void fork_in_a_window(int counting)
{
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(counting);
    increment(x, 2);
    pid_t child = fork();
    if (child == 0) {
        alarm(10);
        fake_forbid_calls();
        struct reading reading;
        expect_equal(try_to_read(set, &reading), CH_ESTATE);
        expect_equal(ch_set_stop(set), CH_ESTATE);
        expect_equal(ch_library_attach(), CH_ESTATE);
        ch_set_destroy(set);
        ch_library_shutdown();
        exit(EXIT_SUCCESS);
    }
    expect_clean_exit(child);
    child = fork();
    if (child == 0) {
        execlp("true", "true", (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    expect_clean_exit(child);
    expect_equal(system("true"), 0); /* NOLINT(cert-env33-c): what is tested */
    increment(x, 1);
    expect_exact(set);
    expect_words(x, 3);
}

static atomic_int is_replaying, has_forked;

static int64_t wait_for_the_fork(const void *arguments)
{
    is_replaying |= fake_is_replay();
    return fake_is_replay() && !has_forked ? FAKE_BLOCKED : increment_body(arguments);
}

static struct ch_set *replayed_set;

/* The child inherits the gate from a thread that it does not have. */
static void *replay_or_fork(void *number)
{
    if (*(int *)number == 0) {
        expect_exact(replayed_set);
        return NULL;
    }
    while (!is_replaying)
        usleep(100);
    pid_t child = fork();
    if (child == 0) {
        alarm(10);
        struct reading reading;
        _exit(try_to_read(replayed_set, &reading) != CH_ESTATE);
    }
    has_forked = 1;
    expect_clean_exit(child);
    return NULL;
}

static void fork_during_a_replay(int attach)
{
    vouch_if_late(attach);
    start_program(attach);
    CUdeviceptr x = allocate_zeroed(BYTES);
    replayed_set = start_counting(REPLAYED);
    launch(make_kernel("wait_for_the_fork", wait_for_the_fork), NULL, x, 0);
    run_threads(replay_or_fork, 2);
}

enum { EXIT_CODE = 42 };

static void *exit_now(void *unused)
{
    (void)unused;
    exit(EXIT_CODE);
}

static void exit_while_counting(int variant)
{
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    start_counting(COUNTING(variant));
    increment(x, 2);
    launch(kernels.nccl, make_stream(), x, 0);
    if (variant / COUNTINGS)
        run_threads(exit_now, 1);
    exit_now(NULL);
}

static void exit_keeps_its_code(int counting)
{
    for (int variant = counting; variant < 2 * COUNTINGS; variant += COUNTINGS) {
        struct ending ending = run_apart(exit_while_counting, variant);
        if (!WIFEXITED(ending.status) || WEXITSTATUS(ending.status) != EXIT_CODE)
            fail_at(HERE, "status %#x: %s", ending.status, ending.messages);
    }
}

static void *launch_once(void *x)
{
    OK(cuCtxSetCurrent(context));
    increment(*(CUdeviceptr *)x, 1);
    return NULL;
}

static void launch_on_a_thread(CUdeviceptr x)
{
    pthread_t thread;
    expect_equal(pthread_create(&thread, NULL, launch_once, &x), 0);
    pthread_join(thread, NULL);
}

/* No test can be sure of winning the race, so it says when the read was. */
static void reset_as_if_at_once(struct ch_set *set)
{
    set->last_read.ns = ch_now_ns();
    ENGINE_OK(ch_set_reset(set));
}

static void launch_between_read_and_reset(int counting)
{
    context = start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(counting);
    struct reading reading = {0};
    /* An interrupt may still come between the two lines of the reset. */
    for (int attempt = 0; attempt < 5 && !reading.kernels; attempt++) {
        increment(x, 2);
        read_set(set);
        launch_on_a_thread(x);
        reset_as_if_at_once(set);
        reading = read_set(set);
    }
    expect(reading.kernels == 1 && reading.measured == 1 && !reading.unmeasured);
    increment(x, 1);
    reset_as_if_at_once(set);
    expect_counts(set, 0, 0, 0);
    launch_on_a_thread(x);
    usleep(1000);
    ENGINE_OK(ch_set_reset(set));
    expect_counts(set, 0, 0, 1);
}

int main(int argc, char **argv)
{
    static const struct named_case everywhere[] = {
        {two_contexts_on_one_device, "two contexts on one device"},
        {device_reset, "a device reset while counting"},
        {context_destroyed, "a context destroyed while counting"},
    };
    static const struct named_case with_both_backups[] = {
        {a_set_for_each_thread, "eight threads with a set each"},
        {a_context_for_each_thread, "eight threads with a set and a context each"},
        {fork_during_a_replay, "a fork during another thread's replay"},
    };
    static const struct named_case each_counting[] = {
        {oldest_set_gets_the_rest, "a thread with no set counts for the oldest"},
        {launch_between_read_and_reset, "a launch between a read and its reset is kept"},
        {start_while_others_launch, "starts and stops while other threads launch"},
        {fork_in_a_window, "fork, exec and system"},
        {exit_keeps_its_code, "exit from any thread with a set running"},
    };
    cases_begin(argc, argv);
    run_each_way(everywhere, CH_COUNT_OF(everywhere));
    run_each_attach(with_both_backups, CH_COUNT_OF(with_both_backups));
    run_each_counting(each_counting, CH_COUNT_OF(each_counting));
    run_case(two_devices, false, "two devices, live");
    run_case(two_devices, true, "two devices, replayed");
    run_case(other_devices_are_left_alone, 0, "a device that no event names is left alone");
    run_case(peer_memory, 0, "a peer's memory is never rolled back");
    return cases_end();
}
