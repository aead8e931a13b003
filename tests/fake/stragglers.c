/* Another thread's call that is under way when counting starts or stops. */
#include "fake/rules.h"

#include "base/clock.h"
#include "engine/dispatch.h"
#include "engine/gate.h"
#include "engine/lifetime.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { PUT_ASIDE_NS = 200000000 };

static CUcontext context;
static CUdeviceptr y;
static _Atomic(CUfunction) its_kernel;
static pthread_t straggler;
static _Thread_local bool is_straggler;
static atomic_bool may_begin, is_inside, may_act, has_acted, stays_until_told;

/* Unless the engine waits for it, it acts in the middle of the first pass. */
static void put_aside(const char *function, bool is_after)
{
    if (!is_straggler || !strcmp(function, "cuCtxSetCurrent"))
        return;
    has_acted = is_after;
    is_inside = true;
    for (uint64_t start = ch_now_ns();
         !is_after && !may_act && (stays_until_told || ch_now_ns() - start < PUT_ASIDE_NS);)
        usleep(100);
}

static int64_t let_it_act(const void *arguments)
{
    may_act |= fake_is_replay();
    return fake_is_replay() && !has_acted ? FAKE_BLOCKED : increment_body(arguments);
}

/* Either way, `y` then holds ones. */
static void *straggle(void *unused)
{
    is_straggler = true;
    OK(cuCtxSetCurrent(context));
    while (!may_begin)
        usleep(100);
    if (its_kernel)
        launch(its_kernel, NULL, y, 0);
    else
        OK(cuMemsetD32Async(y, 1, WORDS, NULL));
    return unused;
}

static struct ch_set *prepare(enum counting counting)
{
    struct ch_set *set = NULL;
    context = start_program(EARLY);
    x = allocate_zeroed(BYTES);
    y = allocate_zeroed(BYTES);
    ENGINE_OK(try_to_create_set(counting, &set));
    fake_machine.delay = put_aside;
    expect_equal(pthread_create(&straggler, NULL, straggle, NULL), 0);
    return set;
}

static void let_it_enter(void)
{
    may_begin = true;
    while (!is_inside)
        usleep(100);
}

static void start_once_inside(struct ch_set *set)
{
    let_it_enter();
    ENGINE_OK(ch_set_start(set));
}

static void expect_both_right(struct ch_set *set, CUdeviceptr words)
{
    launch(make_kernel("let_it_act", let_it_act), NULL, words, 0);
    expect_counts(set, 1, work_of_increments(1), 0);
    pthread_join(straggler, NULL);
    expect_words(words, 1);
    expect_words(y, 1);
}

static void write_is_kept(int is_launch)
{
    struct ch_set *set = prepare(REPLAYED);
    its_kernel = is_launch ? kernels.increment : NULL;
    start_once_inside(set);
    expect_both_right(set, x);
}

static int64_t bring_it_to_the_gate(const void *arguments)
{
    may_begin |= fake_is_replay();
    return fake_is_replay() && !ch_gate_holds_up_a_thread() ? FAKE_BLOCKED
                                                            : increment_body(arguments);
}

static void waited_out_a_stop(int unused)
{
    (void)unused;
    struct ch_set *set = prepare(REPLAYED);
    its_kernel = kernels.increment;
    CUdeviceptr later = allocate_zeroed(BYTES);
    ENGINE_OK(ch_set_start(set));
    launch(make_kernel("bring_it_to_the_gate", bring_it_to_the_gate), NULL, x, 0);
    ENGINE_OK(ch_set_stop(set));
    start_once_inside(set);
    expect_both_right(set, later);
}

static void is_in_no_range(int counting)
{
    struct ch_set *set = prepare(counting);
    its_kernel = kernels.increment;
    start_once_inside(set);
    increment(x, 1);
    may_act = true;
    pthread_join(straggler, NULL);
    expect_counts(set, 1, work_of_increments(1), 0);
    expect_words(y, 1);
}

/* A case that waits for each launch anew is killed. */
static void is_waited_for_once(int counting)
{
    enum { LAUNCHES = 400 };
    set_setting("WAIT_MS", "100");
    alarm(20);
    stays_until_told = true;
    struct ch_set *set = prepare(counting);
    start_once_inside(set);
    increment(x, LAUNCHES);
    expect_counts(set, 0, 0, LAUNCHES);
    expect_message("did not return in time");
    may_act = true;
    pthread_join(straggler, NULL);
    increment(allocate_zeroed(BYTES), 1);
    expect_counts(set, 1, work_of_increments(1), LAUNCHES);
    expect_words(x, LAUNCHES);
    expect_words(y, 1);
}

static int64_t wait_for_the_host(const void *arguments)
{
    return gate ? increment_body(arguments) : FAKE_BLOCKED;
}

static const struct fake_image waiting_image = {
    .kernels = {KERNEL_WITH("wait_for_the_host", wait_for_the_host, FAKE_POLLS)}};

/* A case that waits for the long timeout is killed. */
static void launches_a_kernel_that_waits(int counting)
{
    set_setting("WAIT_MS", "500");
    alarm(20);
    struct ch_set *set = prepare(counting);
    its_kernel = load_kernel(&waiting_image, "wait_for_the_host");
    start_once_inside(set);
    increment(x, 1);
    gate = 1;
    pthread_join(straggler, NULL);
    expect_counts(set, 0, 0, 1);
    expect_words(x, 1);
    expect_words(y, 1);
}

static void note_entry(const char *function, bool is_after)
{
    (void)is_after;
    is_inside |= !strcmp(function, "cuMemcpyDtoH_v2") || !strcmp(function, "cuMemFree_v2");
}

static bool blocks_in_a_free;

/* The last call returns only once the kernel has ended. */
static void *launch_and_block(void *device)
{
    static uint32_t words[WORDS];
    use_device(*(int *)device);
    CUdeviceptr own = allocate_zeroed(BYTES);
    launch(its_kernel, NULL, own, 0);
    OK(blocks_in_a_free ? cuMemFree(own) : cuMemcpyDtoH(words, own, BYTES));
    return NULL;
}

static void block_behind(CUfunction kernel, int device)
{
    its_kernel = kernel;
    fake_machine.delay = note_entry;
    expect_equal(pthread_create(&straggler, NULL, launch_and_block, &device), 0);
    while (!is_inside)
        usleep(100);
}

static int64_t take_long(const void *arguments)
{
    static uint64_t ends_at;
    ends_at = ends_at ? ends_at : ch_now_ns() + 5 * (uint64_t)PUT_ASIDE_NS;
    return ch_now_ns() < ends_at ? FAKE_BLOCKED : increment_body(arguments);
}

static void is_behind_a_long_kernel(int counting)
{
    set_setting("WAIT_MS", "400");
    ENGINE_OK(ch_library_attach()); /* and the usual kernels, some of which wait, stay unloaded */
    OK(cuInit(0));
    use_device(0);
    x = allocate_zeroed(BYTES);
    CUfunction quick = make_kernel("quick", increment_body);
    block_behind(make_kernel("take_long", take_long), 0);
    struct ch_set *set = start_counting(counting);
    launch(quick, NULL, x, 0);
    pthread_join(straggler, NULL);
    expect_counts(set, 1, work_of_increments(1), 0);
}

/* A case that waits for the long timeout is killed. */
static void is_stuck_on_another_device(int variant)
{
    bool starts_first = variant >= COUNTINGS;
    set_setting("WAIT_MS", "30");
    alarm(20);
    blocks_in_a_free = starts_first;
    fake_machine.devices = 2;
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = starts_first ? start_counting(COUNTING(variant)) : NULL;
    block_behind(load_kernel(&waiting_image, "wait_for_the_host"), 1);
    set = set ? set : start_counting(COUNTING(variant));
    increment(x, 1);
    gate = 1;
    pthread_join(straggler, NULL);
    struct reading reading = read_set(set);
    expect_equal(reading.measured + reading.unmeasured, 1 + starts_first);
    expect_words(x, 1);
}

/* Freeing waits for the device, and the allocation for whoever frees. */
static void *launch_allocate_and_signal(void *unused)
{
    OK(cuCtxSetCurrent(context));
    while (!may_begin)
        usleep(100);
    launch(kernels.spin, NULL, x, 0);
    has_acted = true;
    allocate_pinned(BYTES);
    gate = 1;
    return unused;
}

static void let_it_begin_at_a_free(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (strcmp(function, "cuMemFree_v2") != 0 || may_begin)
        return;
    may_begin = true;
    while (!has_acted && !ch_gate_holds_up_a_thread())
        usleep(100);
}

static void launch_meets_the_release(int unused)
{
    (void)unused;
    alarm(20);
    context = start_program(EARLY);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_exact(set);
    expect_equal(pthread_create(&straggler, NULL, launch_allocate_and_signal, NULL), 0);
    fake_machine.on_engine_call = let_it_begin_at_a_free;
    ENGINE_OK(ch_set_stop(set));
    expect(may_begin);
    pthread_join(straggler, NULL);
    expect_words(x, 2);
}

/* So that the stop lets go of nothing. */
static void stop_while_busy(struct ch_set *set)
{
    OK(cuLaunchHostFunc(make_stream(), fake_wait_for_gate, &gate));
    ENGINE_OK(ch_set_stop(set));
    gate = 1;
    OK(cuCtxSynchronize());
}

/* Its launch is under way at the stop, and may yet queue a kernel that waits. */
static void nothing_is_freed_beside_it(int begins_after_the_stop)
{
    stays_until_told = true;
    set_setting("EXCLUDE", "increment");
    set_setting("WAIT_MS", "30");
    struct ch_set *set = prepare(REPLAYED);
    its_kernel = kernels.increment;
    ENGINE_OK(ch_set_start(set));
    launch(kernels.mix, NULL, x, y);
    expect_exact(set);
    if (begins_after_the_stop)
        stop_while_busy(set);
    let_it_enter();
    ch_set_destroy(set);
    expect_equal(fake_usage().held_counters, 1);
    may_act = true;
    pthread_join(straggler, NULL);
    OK(cuMemFree(x));
    OK(cuMemFree(y));
    expect_equal(fake_usage().held_counters, 0);
}

/* A fill queues nothing that waits, and a launch is waited for. */
static void holds_up_no_release(int is_launch)
{
    stays_until_told = !is_launch;
    struct ch_set *set = prepare(REPLAYED);
    its_kernel = is_launch ? kernels.increment : NULL;
    ENGINE_OK(ch_set_start(set));
    increment(x, 1);
    expect_exact(set);
    stop_while_busy(set);
    let_it_enter();
    ch_set_destroy(set);
    expect_equal(fake_usage().held_counters, 0);
    may_act = true;
    pthread_join(straggler, NULL);
}

static void launch_on_another_device(int unused)
{
    (void)unused;
    alarm(20);
    set_setting("WAIT_MS", "30");
    set_setting("EXCLUDE", "increment");
    fake_machine.devices = 2;
    stays_until_told = true;
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.mix, NULL, x, x);
    expect_exact(set);
    context = use_device(1);
    y = allocate_zeroed(BYTES);
    its_kernel = kernels.increment;
    fake_machine.delay = put_aside;
    expect_equal(pthread_create(&straggler, NULL, straggle, NULL), 0);
    let_it_enter();
    ENGINE_OK(ch_set_stop(set));
    expect_equal(fake_usage().held_counters, 0);
    may_act = true;
    pthread_join(straggler, NULL);
}

/* No kernel of this program can wait, so its fill is only slow. */
static void slow_call_on_another_device(int unused)
{
    (void)unused;
    set_setting("WAIT_MS", "30");
    fake_machine.devices = 2;
    ENGINE_OK(ch_library_attach());
    OK(cuInit(0));
    context = use_device(1);
    y = allocate_zeroed(BYTES);
    use_device(0);
    x = allocate_zeroed(BYTES);
    CUfunction quick = make_kernel("quick", increment_body);
    struct ch_set *set = start_counting(LIVE);
    fake_machine.delay = put_aside;
    expect_equal(pthread_create(&straggler, NULL, straggle, NULL), 0);
    let_it_enter();
    launch(quick, NULL, x, 0);
    expect_counts(set, 1, work_of_increments(1), 0);
    pthread_join(straggler, NULL);
}

static void allocation_beside_a_stuck_call(int unused)
{
    enum { HELD = 32 << 20 };
    size_t available, total;
    (void)unused;
    set_setting("TIMEOUT_MS", "1000");
    fake_machine.device_bytes = ((size_t)1 << 30) + 8 * (size_t)HELD;
    stays_until_told = true;
    struct ch_set *set = prepare(REPLAYED);
    OK(cuMemsetD32Async(allocate_zeroed(HELD), 1, HELD / sizeof(uint32_t), NULL));
    OK(cuMemGetInfo(&available, &total));
    ENGINE_OK(ch_set_start(set));
    increment(x, 1);
    expect_exact(set);
    let_it_enter();
    OK(cuMemAlloc(&x, available - HELD / 2));
    may_act = true;
    pthread_join(straggler, NULL);
}

static void later_one_is_waited_for(int unused)
{
    (void)unused;
    set_setting("WAIT_MS", "1000");
    stays_until_told = true;
    struct ch_set *set = prepare(LIVE);
    start_once_inside(set);
    increment(x, 1);
    ENGINE_OK(ch_set_stop(set));
    may_act = true;
    pthread_join(straggler, NULL);
    stays_until_told = may_act = is_inside = false;
    expect_equal(pthread_create(&straggler, NULL, straggle, NULL), 0);
    start_once_inside(set);
    increment(allocate_zeroed(BYTES), 1);
    expect_counts(set, 1, work_of_increments(1), 0);
    pthread_join(straggler, NULL);
}

static void outlasts_a_shutdown(int returns_first)
{
    stays_until_told = true;
    struct ch_set *set = prepare(LIVE);
    start_once_inside(set);
    ch_library_shutdown();
    may_act = returns_first;
    if (returns_first)
        pthread_join(straggler, NULL);
    ENGINE_OK(try_to_create_set(LIVE, &set));
    may_act = true;
    if (!returns_first)
        pthread_join(straggler, NULL);
    ENGINE_OK(ch_set_start(set));
    increment(x, 1);
    expect_counts(set, 1, work_of_increments(1), 0);
}

/* Its callback was on its way at the shutdown, so its exit is never reported. */
static void enters_after_a_shutdown(int counting)
{
    struct ch_call_type fill = ch_call_classify("cuMemsetD32Async");
    context = start_program(EARLY);
    x = allocate_zeroed(BYTES);
    ch_library_shutdown();
    ch_engine_listener.on_call(&(struct ch_call){.type = &fill, .context = context});
    struct ch_set *set = start_counting(counting);
    increment(x, 1);
    expect_counts(set, 1, work_of_increments(1), 0);
}

/* A count below zero would have every later wait take a context for dying. */
static void ends_a_context_unannounced(int unused)
{
    (void)unused;
    start_program(EARLY);
    ch_lifetime_drop_destroyed();
    expect(!ch_lifetime_expects_end());
}

int main(int argc, char **argv)
{
    static const struct named_case with_each_set[] = {
        {is_in_no_range, "its kernel is not counted"},
        {is_waited_for_once, "one that does not return is waited for once"},
        {launches_a_kernel_that_waits, "its kernel waits for the host"},
        {is_behind_a_long_kernel, "it is behind a long kernel"},
        {is_stuck_on_another_device, "it is stuck on another device"},
    };
    cases_begin(argc, argv);
    run_case(write_is_kept, true, "no replay undoes its launch");
    run_case(write_is_kept, false, "nor its fill");
    run_case(waited_out_a_stop, 0, "nor a launch that waited for the last stop");
    run_each_counting(with_each_set, CH_COUNT_OF(with_each_set));
    run_case(is_stuck_on_another_device, COUNTINGS + LIVE, "as is one that began after the start");
    run_case(launch_meets_the_release, 0, "no launch begins while a stop frees memory");
    run_case(nothing_is_freed_beside_it, true, "nothing is freed while one is under way");
    run_case(nothing_is_freed_beside_it, false, "nor one that began before the stop");
    run_case(holds_up_no_release, false, "memory is freed beside a fill");
    run_case(holds_up_no_release, true, "and after a launch that is only slow");
    run_case(launch_on_another_device, 0, "and beside a launch on another device");
    run_case(slow_call_on_another_device, 0, "a slow call on another device is waited for");
    run_case(allocation_beside_a_stuck_call, 0, "an allocation gets its room beside a stuck call");
    run_case(later_one_is_waited_for, 0, "giving up on one call is not giving up on the next");
    run_case(outlasts_a_shutdown, true, "it returns after a shutdown");
    run_case(outlasts_a_shutdown, false, "it returns after the next attach");
    run_case(enters_after_a_shutdown, LIVE, "one that never returns hides no later launch");
    run_case(ends_a_context_unannounced, 0, "an end that was not expected leaves none expected");
    return cases_end();
}
