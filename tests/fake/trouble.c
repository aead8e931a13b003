/* Bad surroundings, and kernels that fault or do not end. The program always goes on. */
#include "fake/counting.h"
#include "fake/program.h"

#include "vendor/cupti.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static CUdeviceptr x;

static struct ch_set *begin(int variant)
{
    start_program(ATTACH(variant));
    x = allocate_zeroed(BYTES);
    return start_counting(COUNTING(variant));
}

static void expect_error(ch_status got, ch_status want, const char *cause)
{
    if (got != want || !strstr(ch_error_text(), cause))
        fail_at(HERE, "got %d (%s), want %d (%s)", got, ch_error_text(), want, cause);
}

static void no_gpu(int is_hidden)
{
    expect(!(is_hidden ? setenv("CUDA_VISIBLE_DEVICES", "", 1) : unsetenv("CUDA_VISIBLE_DEVICES")));
    fake_machine.devices = 0;
    struct ch_set *set;
    expect_error(try_to_create_set(LIVE, &set), CH_ENOSUPPORT,
                 is_hidden ? "CUDA_VISIBLE_DEVICES" : "no GPU");
}

static void other_subscriber(int counting)
{
    fake_machine.other_subscriber = "Nsight Systems";
    start_program(LATE);
    x = allocate_zeroed(BYTES);
    struct ch_set *set;
    expect_error(try_to_create_set(counting, &set), CH_EBUSY, "Nsight Systems");
    increment(x, 1);
    fake_machine.other_subscriber = NULL;
    set = start_counting(counting);
    increment(x, 1);
    expect_counts(set, 1, 501, 0);
}

/* The error comes from the start if it can be known by then, else from the read. */
static void expect_refusal(enum counting counting, ch_status want, const char *cause)
{
    struct ch_set *set;
    ch_status status = try_to_create_set(counting, &set);
    if (status == CH_OK)
        status = ch_set_start(set);
    start_program(LATE);
    x = allocate_zeroed(BYTES);
    increment(x, 3);
    expect_words(x, 3);
    struct reading reading;
    if (status == CH_OK)
        status = try_to_read(set, &reading);
    if (status == CH_OK) {
        expect_counts(set, 0, 0, 3);
        expect_message(cause);
    } else {
        expect_error(status, want, cause);
    }
    ch_set_destroy(set);
}

static void no_permission(int variant)
{
    fake_machine.counters_forbidden = true;
    if (ATTACH(variant) == LATE)
        start_program(LATE);
    expect_refusal(COUNTING(variant), CH_EPERM, "permi");
}

static void counters_held(int variant)
{
    fake_machine.counters_held = true;
    if (ATTACH(variant) == LATE)
        start_program(LATE);
    expect_refusal(COUNTING(variant), CH_EBUSY, "another");
    if (ATTACH(variant) == LATE)
        expect_equal(count_messages("is unmeasured"), 0); /* since the start has failed */
    fake_machine.counters_held = false;
    struct ch_set *set = start_counting(COUNTING(variant));
    increment(x, 1);
    expect_counts(set, 1, 503, 0);
}

static void bad_exclusion(int unused)
{
    (void)unused;
    set_setting("EXCLUDE", "(");
    start_program(LATE);
    struct ch_set *set;
    ch_status status = try_to_create_set(REPLAYED, &set);
    expect_error(status ? status : ch_set_start(set), CH_EINVAL, "PAPI_CUDAHOOK_EXCLUDE");
}

static void exclusion(int variant)
{
    set_setting("EXCLUDE", "^(mix|chase)$");
    struct ch_set *set = begin(variant);
    increment(x, 1);
    launch(kernels.mix, NULL, x, x);
    OK(cuCtxSynchronize());
    increment(x, 1);
    expect_counts(set, 2, 500 + 504, 1);
    expect_message("mix");
    expect_words(x, 5);
}

static void nccl_on_request(int counting)
{
    set_setting("NCCL", "count");
    struct ch_set *set = begin(counting);
    gate = 1;
    launch(kernels.nccl, NULL, x, 0);
    expect_exact(set);
}

/* Nobody has excluded the kernel, and the host opens its gate only after the read. */
static void kernel_waits_for_the_host(int variant)
{
    set_setting("WAIT_MS", "30");
    alarm(20);
    struct ch_set *set = begin(variant);
    CUstream stream = make_stream();
    launch(kernels.spin, stream, x, 0);
    expect_counts(set, 0, 0, 1);
    expect_message("PAPI_CUDAHOOK_WAIT_MS");
    gate = 1;
    OK(cuStreamSynchronize(stream));
    expect_words(x, 1);
    ENGINE_OK(ch_set_reset(set));
    increment(x, 1);
    expect_counts(set, 1, 501, 0);
}

static void kernel_waits_from_before_the_start(int variant)
{
    set_setting("WAIT_MS", "30");
    alarm(20);
    start_program(ATTACH(variant));
    x = allocate_zeroed(BYTES);
    CUdeviceptr y = allocate_zeroed(BYTES);
    launch(kernels.spin, make_stream(), y, 0);
    struct ch_set *set = start_counting(COUNTING(variant));
    increment(x, 2);
    expect_counts(set, 0, 0, 2);
    gate = 1;
    OK(cuCtxSynchronize());
    increment(x, 1);
    expect_counts(set, 1, 502, 2);
}

static void kernel_waits_at_the_stop(int variant)
{
    set_setting("WAIT_MS", "30");
    alarm(20);
    struct ch_set *set = begin(variant);
    launch(kernels.spin, make_stream(), x, 0);
    (void)ch_set_stop(set);
    gate = 1;
    OK(cuCtxSynchronize());
    expect_words(x, 1);
}

static int64_t stall_until_reported(const void *arguments)
{
    if (fake_is_replay() && !count_messages("PAPI_CUDAHOOK_EXCLUDE"))
        return FAKE_BLOCKED;
    return increment_body(arguments);
}

static void stalled_replay(int variant)
{
    set_setting("TIMEOUT_MS", "30");
    struct ch_set *set = begin(variant);
    CUfunction culprit = make_kernel("the_culprit", stall_until_reported);
    increment(x, 2);
    launch(culprit, NULL, x, 0);
    launch(kernels.mix, NULL, x, x);
    read_set(set);
    expect_message("the_culprit");
    expect_words(x, 12);
}

static void faulting_kernel(int variant)
{
    struct ch_set *set = begin(variant);
    increment(x, 1);
    expect_exact(set);
    increment(8, 1);
    expect_equal(CU(cuCtxSynchronize()), CUDA_ERROR_ILLEGAL_ADDRESS);
    expect_equal(try_to_launch(kernels.increment, NULL, (struct arguments){x, WORDS, 0}),
                 CUDA_ERROR_ILLEGAL_ADDRESS);
    struct reading reading;
    if (try_to_read(set, &reading) == CH_OK)
        expect_counts_at(HERE, reading, 1, 500, 1);
    OK(cuDevicePrimaryCtxReset(0));
    use_device(0);
    ENGINE_OK(ch_set_reset(set));
    increment(allocate_zeroed(BYTES), 2);
    expect_counts(set, 2, work_of_increments(2), 0);
}

static int64_t fault_in_replay(const void *arguments)
{
    return fake_is_replay() ? FAKE_FAULT : increment_body(arguments);
}

static void replay_faults(int attach)
{
    struct ch_set *set = begin(attach * COUNTINGS + REPLAYED);
    launch(make_kernel("fault_in_replay", fault_in_replay), NULL, x, 0);
    struct reading reading;
    (void)try_to_read(set, &reading);
}

static void failed_restore_stops_the_process(int attach)
{
    struct ending ending = run_apart(replay_faults, attach);
    expect(WIFSIGNALED(ending.status) && WTERMSIG(ending.status) == SIGABRT);
    expect(strstr(ending.messages, "could not be put back"));
}

static void driver_older_than_cupti(int unused)
{
    const struct ch_event *event = NULL;
    (void)unused;
    fake_machine.driver_version = 12050;
    ENGINE_OK(ch_event_lookup("dram__bytes_read.sum", &event));
    ENGINE_OK(ch_event_check_machine(event));
    ENGINE_OK(ch_event_lookup("flop_count_sp", &event));
    expect_equal(ch_event_check_machine(event), CH_ENOSUPPORT);
    expect(strstr(ch_error_text(), "on a driver of CUDA 12.5"));
    expect_equal(ch_cupti_cuda_version(24), 12060);
    expect_equal(ch_cupti_cuda_version(130001), 13000);
    expect_equal(ch_cupti_cuda_version(130200), 13020);
}

enum flaw { NO_ARGUMENTS, ONE_IS_MISSING, MANY_ATTRIBUTES, FLAWS };

/* The engine reads a launch before the driver has checked it. */
static void launch_cannot_be_recorded(int flaw)
{
    static CUlaunchAttribute attributes[100];
    for (size_t i = 0; i < CH_COUNT_OF(attributes); i++)
        attributes[i].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    start_program(EARLY);
    struct arguments given = {allocate_zeroed(BYTES), WORDS, 0};
    struct ch_set *set = start_counting(REPLAYED);
    bool is_valid = flaw == MANY_ATTRIBUTES;
    void *parameters[] = {&given.x, is_valid ? &given.count : NULL, &given.y};
    CUlaunchConfig config = {
        1, 1, 1, 32, 1, 1, .attrs = attributes, .numAttrs = is_valid ? CH_COUNT_OF(attributes) : 0};
    expect_equal(CU(cuLaunchKernelEx(&config, kernels.increment,
                                     flaw == NO_ARGUMENTS ? NULL : parameters, NULL)),
                 is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE);
    increment(given.x, 1);
    expect_counts(set, 1, WORDS + is_valid, is_valid);
    expect_equal(count_messages("too many attributes"), is_valid);
    expect_words(given.x, 1 + is_valid);
}

int main(int argc, char **argv)
{
    static const struct named_case everywhere[] = {
        {no_permission, "no permission"},
        {counters_held, "counters held by another process"},
        {exclusion, "an excluded kernel is unmeasured"},
        {kernel_waits_for_the_host, "a read gives up on a kernel that waits for the host"},
        {kernel_waits_from_before_the_start, "so does a launch"},
        {kernel_waits_at_the_stop, "so does a stop"},
        {faulting_kernel, "a kernel's fault reaches the program"},
    };
    static const struct named_case each_counting[] = {
        {other_subscriber, "another subscriber"},
        {nccl_on_request, "NCCL's kernels are counted on request"},
    };
    static const char *const flaws[FLAWS] = {"no arguments", "an argument missing",
                                             "100 attributes"};
    cases_begin(argc, argv);
    run_each_way(everywhere, CH_COUNT_OF(everywhere));
    run_each_counting(each_counting, CH_COUNT_OF(each_counting));
    run_each_attach(&(struct named_case){failed_restore_stops_the_process,
                                         "a failed restore stops the process with a message"},
                    1);
    for (int i = 0; i < COUNTINGS * ATTACHES; i++)
        if (COUNTING(i) >= REPLAYED)
            run_case(stalled_replay, i, "a stalled replay names its kernel: %s, %s",
                     counting_names[COUNTING(i)], attach_names[ATTACH(i)]);
    run_case(no_gpu, false, "no GPU");
    run_case(no_gpu, true, "no visible GPU");
    run_case(driver_older_than_cupti, 0, "a CUPTI newer than the driver patches no kernels");
    run_case(bad_exclusion, 0, "an exclusion that is no regular expression");
    for (int i = 0; i < FLAWS; i++)
        run_case(launch_cannot_be_recorded, i, "a launch with %s does no harm", flaws[i]);
    return cases_end();
}
