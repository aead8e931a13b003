/* The order of a recording, and who waits for whom around its replay. */
#include "fake/rules.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static CUcontext shared_context;
static atomic_int is_replaying, has_looked;
static uint32_t seen_word;

/* Its first replay takes a while, and starts the other thread. */
static int64_t slow_when_replayed(const void *arguments)
{
    static int polls;
    if (fake_is_replay() && polls++ < 100 && !has_looked) {
        is_replaying = 1;
        usleep(200);
        return FAKE_BLOCKED;
    }
    return increment_body(arguments);
}

static void *look_during_replay(void *stream)
{
    OK(cuCtxSetCurrent(shared_context));
    while (!is_replaying)
        usleep(100);
    OK(cuMemcpyDtoHAsync(&seen_word, x, sizeof seen_word, stream));
    has_looked = 1;
    return NULL;
}

static void other_threads_wait(int attach)
{
    set_setting("ALONE", "1"); /* or a checkpoint would not be used beside a thread */
    struct ch_set *set = begin(attach);
    OK(cuCtxGetCurrent(&shared_context));
    CUfunction slow = make_kernel("slow_when_replayed", slow_when_replayed);
    pthread_t thread;
    expect_equal(pthread_create(&thread, NULL, look_during_replay, make_stream()), 0);
    increment(x, 1); /* loading its module later would close a window under a checkpoint */
    launch(slow, NULL, x, 0);
    increment(x, 2);
    expect_exact(set);
    pthread_join(thread, NULL);
    expect_equal(seen_word, 4);
}

static void failed_calls_are_not_recorded(int counting)
{
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting((enum counting)counting);
    struct arguments given = {x, WORDS, 0};
    void *parameters[] = {&given.x, &given.count, &given.y};
    for (int i = 0; i < 2; i++) {
        expect_equal(
            CU(cuLaunchKernel(kernels.increment, 1, 1, 1, 2048, 1, 1, 0, NULL, parameters, NULL)),
            CUDA_ERROR_INVALID_VALUE);
        expect_equal(CU(cuMemsetD32Async(x, 9, WORDS + 1, NULL)), CUDA_ERROR_INVALID_VALUE);
        increment(x, 1);
    }
    expect_counts(set, 2, 500 + 501, 0);
    expect_silence();
}

static atomic_int first_is_under_way, second_has_returned;

static bool dawdles_after_acting;

/* Between a callback and the driver taking the launch, the other thread may overtake. */
static void dawdle(const char *function, bool has_acted)
{
    if (strcmp(function, "cuLaunchKernel") != 0 || has_acted != dawdles_after_acting ||
        atomic_exchange(&first_is_under_way, 1))
        return;
    for (int i = 0; i < 100 && !second_has_returned; i++)
        usleep(500);
}

static void *launch_second(void *unused)
{
    OK(cuCtxSetCurrent(shared_context));
    while (!first_is_under_way)
        usleep(100);
    launch(kernels.mix, NULL, x, x);
    second_has_returned = 1;
    return unused;
}

static void order_is_the_drivers(int after_acting)
{
    dawdles_after_acting = after_acting;
    struct ch_set *set = begin(EARLY);
    OK(cuCtxGetCurrent(&shared_context));
    increment(x, 1);
    fake_machine.delay = dawdle;
    pthread_t thread;
    expect_equal(pthread_create(&thread, NULL, launch_second, NULL), 0);
    increment(x, 1);
    pthread_join(thread, NULL);
    expect_exact(set);
    expect_words(x, 8);
}

/* The fake ends the case if a replay uses the program's stream or any of these attributes. */
static void replay_is_private(int attach)
{
    struct ch_set *set = begin(attach);
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CUlaunchAttribute attributes[] = {
        {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
         .value.programmaticStreamSerializationAllowed = 1},
        {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT, .value.programmaticEvent.event = event},
        {.id = CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT,
         .value.launchCompletionEvent.event = event}};
    CUlaunchConfig config = {
        1, 1, 1, 32, 1, 1, 0, make_stream(), attributes, CH_COUNT_OF(attributes)};
    struct arguments given = {x, WORDS, 0};
    void *parameters[] = {&given.x, &given.count, &given.y};
    OK(cuLaunchKernelEx(&config, kernels.increment, parameters, NULL));
    expect_counts(set, 1, 500, 0);
}

static void opening_drains(int attach)
{
    struct ch_set *set = begin(attach);
    CUstream stream = make_stream();
    uint32_t *staging = allocate_pinned(BYTES);
    staging[0] = 40;
    OK(cuMemcpyHtoDAsync(x, staging, BYTES, stream));
    launch(kernels.increment, stream, x, 0);
    expect_counts(set, 1, 540, 0);
}

enum blocker { EXCLUDED_KERNEL, NCCL_KERNEL, VALUE_WAIT, HOST_FUNCTION, BLOCKERS };

static void blocked_work_is_not_waited_for(int variant)
{
    enum blocker blocker = variant % BLOCKERS;
    set_setting("EXCLUDE", "^spin_");
    set_setting("TIMEOUT_MS", "1000000");
    set_setting("WAIT_MS", "1000000");
    alarm(10);
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    CUdeviceptr y = allocate_zeroed(BYTES);
    uint32_t *flag = allocate_pinned(sizeof *flag);
    CUstream stream = make_stream();
    struct ch_set *set = start_counting(variant / BLOCKERS);
    increment(x, 1);
    if (blocker == VALUE_WAIT)
        OK(cuStreamWaitValue32(stream, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    else if (blocker == HOST_FUNCTION)
        OK(cuLaunchHostFunc(stream, fake_wait_for_gate, &gate));
    else
        launch(blocker == NCCL_KERNEL ? kernels.nccl : kernels.spin, stream, y, 0);
    increment(x, 2);
    int excluded = blocker <= NCCL_KERNEL;
    expect_counts(set, 1, 500, 2 + excluded);
    expect(count_messages("") > 0);
    *flag = 1;
    gate = 1;
    OK(cuStreamSynchronize(stream));
    increment(x, 1);
    expect_counts(set, 2, 500 + 503, 2 + excluded);
    expect_words(x, 4);
    expect_words(y, excluded);
}

int main(int argc, char **argv)
{
    static const struct named_case with_both_backups[] = {
        {other_threads_wait, "other threads wait for the replay"},
        {replay_is_private, "replay has its own stream, and no event attributes"},
        {opening_drains, "opening a window drains the device"},
    };
    static const char *const blockers[BLOCKERS] = {"an excluded kernel", "an NCCL kernel",
                                                   "a wait for a value", "a host function"};
    cases_begin(argc, argv);
    run_each_attach(with_both_backups, CH_COUNT_OF(with_both_backups));
    run_case(order_is_the_drivers, false,
             "launches are recorded in the driver's order, not that of their entries");
    run_case(order_is_the_drivers, true, "nor that of their exits");
    for (int i = 0; i < COUNTINGS; i++)
        run_case(failed_calls_are_not_recorded, i, "failed calls are left out: %s",
                 counting_names[i]);
    for (int i = 0; i < BLOCKERS * COUNTINGS; i++)
        run_case(blocked_work_is_not_waited_for, i, "%s is not waited for: %s",
                 blockers[i % BLOCKERS], counting_names[i / BLOCKERS]);
    return cases_end();
}
