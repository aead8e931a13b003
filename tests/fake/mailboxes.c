/* Flags that a kernel reaches through a chain of pointers, on some launches only, and that someone
 * else puts back as they were. No comparison at a window's end shows their use. */
#include "fake/rules.h"

#include "base/clock.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { LINKS = 3 };

static uint32_t *mailbox;
static CUdeviceptr chain, relayed;
static CUdeviceptr key; /* with which the last link is encoded */

static uint32_t *follow(CUdeviceptr link)
{
    for (int i = 0; i < LINKS; i++)
        link = *(CUdeviceptr *)fake_reach(link, sizeof link);
    return fake_reach(link ^ key, sizeof *mailbox);
}

static CUdeviceptr y_of(const void *arguments)
{
    return ((const struct arguments *)arguments)->y;
}

/* With a y of 0, each of these only increments x. */
static int64_t post(const void *arguments)
{
    if (y_of(arguments))
        *follow(y_of(arguments)) = 1;
    return increment_body(arguments);
}

static int64_t wait_until_taken(const void *arguments)
{
    return y_of(arguments) && *follow(y_of(arguments)) ? FAKE_BLOCKED : increment_body(arguments);
}

static int64_t relay(const void *arguments)
{
    if (y_of(arguments))
        *(uint32_t *)fake_reach(relayed, sizeof *mailbox) = *follow(y_of(arguments));
    return increment_body(arguments);
}

static int64_t wait_until_relayed(const void *arguments)
{
    bool waits = y_of(arguments) && !*(uint32_t *)fake_reach(y_of(arguments), sizeof *mailbox);
    return waits ? FAKE_BLOCKED : increment_body(arguments);
}

static int64_t wait_until_posted(const void *arguments)
{
    return y_of(arguments) && !*follow(y_of(arguments)) ? FAKE_BLOCKED : increment_body(arguments);
}

static int64_t work_as_told(const void *arguments)
{
    return book(y_of(arguments) ? *follow(y_of(arguments)) : 1);
}

static uint64_t ends_at;

static int64_t take_long(const void *arguments)
{
    return ch_now_ns() < ends_at ? FAKE_BLOCKED : increment_body(arguments);
}

static const struct fake_image image = {
    .kernels = {KERNEL("post", post), KERNEL("relay", relay), KERNEL("work_as_told", work_as_told),
                KERNEL_WITH("wait_until_posted", wait_until_posted, FAKE_POLLS),
                KERNEL_WITH("wait_until_taken", wait_until_taken, FAKE_POLLS),
                KERNEL_WITH("wait_until_relayed", wait_until_relayed, FAKE_POLLS),
                KERNEL_WITH("polling", take_long, FAKE_POLLS)}};

static void make_chain(CUdeviceptr end)
{
    mailbox = fake_pointer(end);
    *mailbox = 0;
    chain = end ^ key;
    for (int i = 0; i < LINKS; i++) {
        CUdeviceptr link = allocate_zeroed(BYTES);
        store_pointer(link, chain);
        chain = link;
    }
    relayed = allocate_zeroed(BYTES);
}

static struct ch_set *begin_with_a_pinned_mailbox(void)
{
    alarm(30);
    key = UINT64_MAX;
    struct ch_set *set = begin(EARLY);
    make_chain((uintptr_t)allocate_pinned(sizeof *mailbox));
    return set;
}

/* Its next window is not watched. */
static CUfunction clear(const char *name, struct ch_set *set)
{
    CUfunction kernel = load_kernel(&image, name);
    launch(kernel, NULL, x, 0);
    expect_exact(set);
    return kernel;
}

/* As a host that polls does, with no call to the driver. */
static void post_and_take(CUfunction poster)
{
    launch(poster, NULL, x, chain);
    fake_let_time_pass();
    expect_equal(*mailbox, 1);
    *mailbox = 0;
}

static void do_nothing(void)
{
}

static bool replays_in_background(void)
{
    uint64_t before = fake_usage().replayed_kernels;
    fake_let_time_pass();
    expect(ch_engine_flush_in_background(ch_engine_activity(), do_nothing));
    return fake_usage().replayed_kernels > before;
}

static void taken_message(int beside_a_thread)
{
    pthread_t thread;
    struct ch_set *set = begin_with_a_pinned_mailbox();
    post_and_take(clear("post", set));
    if (beside_a_thread)
        start_napping(&thread);
    else
        expect(!replays_in_background());
    expect_equal(read_set(set).unmeasured, beside_a_thread);
    if (beside_a_thread)
        stop_napping(thread);
    expect_equal(*mailbox, 0);
}

static void idle_program_is_watched_from_then_on(int unused)
{
    (void)unused;
    struct ch_set *set = begin_with_a_pinned_mailbox();
    CUfunction poster = clear("post", set);
    for (int i = 0; i < 2; i++) {
        launch(poster, NULL, x, 0);
        expect_equal(replays_in_background(), i);
        expect_exact(set);
    }
}

/* Its first window is watched anyway, and shows its habit. */
static void habit_of_the_first_window(int synchronises)
{
    struct ch_set *set = begin_with_a_pinned_mailbox();
    CUfunction poster = load_kernel(&image, "post");
    launch(poster, NULL, x, 0);
    if (synchronises)
        OK(cuCtxSynchronize());
    expect(replays_in_background());
    launch(poster, NULL, x, 0);
    expect_equal(replays_in_background(), !synchronises);
    expect_exact(set);
}

static void waits_for_the_message_to_be_taken(int unused)
{
    (void)unused;
    struct ch_set *set = begin_with_a_pinned_mailbox();
    CUfunction poster = clear("post", set), waiter = clear("wait_until_taken", set);
    post_and_take(poster);
    launch(waiter, NULL, x, chain);
    expect_equal(read_set(set).unmeasured, 2);
    expect_equal(*mailbox, 0);
    expect_words(x, 4);
}

static void waits_for_a_relayed_message(int unused)
{
    (void)unused;
    struct ch_set *set = begin_with_a_pinned_mailbox();
    CUfunction relayer = clear("relay", set), waiter = clear("wait_until_relayed", set);
    launch(relayer, NULL, x, 0);
    *mailbox = 1;
    launch(relayer, NULL, x, chain);
    fake_let_time_pass();
    *mailbox = 0;
    launch(waiter, NULL, x, relayed);
    expect_equal(read_set(set).unmeasured, 2);
    expect_words(x, 5);
}

/* No pass may find the rehearsal's message. */
static void posts_once_the_mailbox_is_free(int unused)
{
    (void)unused;
    struct ch_set *set = begin_with_a_pinned_mailbox();
    CUfunction poster = clear("post", set), waiter = clear("wait_until_taken", set);
    launch(waiter, NULL, x, chain);
    post_and_take(poster);
    expect_exact(set);
    expect_equal(*mailbox, 0);
}

static void post_from_a_handler(int number)
{
    (void)number;
    *mailbox = 1;
}

static void signal_after_the_backup(enum fake_call_kind kind, const char *function)
{
    static bool has_swept;
    (void)kind;
    has_swept = has_swept || strstr(function, "cuLaunchKernel");
    if (!has_swept || !strstr(function, "cuCtxPopCurrent"))
        return;
    fake_machine.on_engine_call = NULL;
    raise(SIGUSR1);
}

static void waits_for_a_handler(int unused)
{
    (void)unused;
    struct ch_set *set = begin_with_a_pinned_mailbox();
    CUfunction waiter = clear("wait_until_posted", set);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = post_from_a_handler}, NULL);
    fake_machine.on_engine_call = signal_after_the_backup;
    launch(waiter, NULL, x, chain);
    expect_equal(*mailbox, 1);
    expect_equal(read_set(set).unmeasured, 1);
}

static void input_at_the_end_of_a_plain_chain(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    make_chain((uintptr_t)allocate_pinned(sizeof *mailbox));
    CUfunction kernel = clear("work_as_told", set);
    launch(kernel, NULL, x, 0);
    *mailbox = 7000;
    launch(kernel, NULL, x, chain);
    OK(cuCtxSynchronize());
    *mailbox = 0;
    expect_counts(set, 3, 7002, 0);
}

static void long_kernel_that_could_wait(int unused)
{
    (void)unused;
    set_setting("WAIT_MS", "100");
    struct ch_set *set = begin_with_a_pinned_mailbox();
    CUfunction kernel = load_kernel(&image, "polling");
    for (uint32_t i = 1; i <= 2; i++) {
        ends_at = ch_now_ns() + CH_NS_PER_SECOND * 3 / 4;
        launch(kernel, NULL, x, 0);
        expect_words(x, i);
        expect_exact(set);
    }
}

static int messages_taken;

/* The peer is quicker than any hash. */
static int64_t post_to_a_peer(const void *arguments)
{
    int64_t work = post(arguments);
    messages_taken += (int)*mailbox;
    *mailbox = 0;
    return work;
}

/* Returns a kernel that posts to it. */
static CUfunction make_shared_mailbox(void)
{
    CUdeviceptr shared = allocate_zeroed(BYTES);
    CUfunction poster = make_kernel("post_to_a_peer", post_to_a_peer);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, shared));
    make_chain(shared);
    return poster;
}

enum head { OLD, UPLOADED, UPLOADED_BY_ITS_GRAPH, PINNED, MANAGED, HEADS };

static void post_by_graph(CUfunction poster, CUdeviceptr head, const CUdeviceptr *second)
{
    CUgraph graph;
    CUgraphExec exec;
    CUstream stream = make_stream();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemcpyHtoDAsync(head, second, sizeof *second, stream));
    launch(poster, stream, x, head);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphLaunch(exec, stream));
}

static void message_for_another_process(int kind)
{
    set_setting("SHARED", "plain");
    struct ch_set *set = begin(EARLY);
    CUdeviceptr head = allocate_zeroed(BYTES);
    CUfunction poster = make_shared_mailbox();
    CUdeviceptr second = *(CUdeviceptr *)fake_pointer(chain);
    increment(x, 1);
    if (kind == PINNED || kind == MANAGED) {
        head = (uintptr_t)(kind == PINNED ? allocate_pinned : allocate_managed)(sizeof second);
        *(CUdeviceptr *)fake_pointer(head) = second;
    } else if (kind == UPLOADED) {
        store_pointer(head, second);
    }
    if (kind == UPLOADED_BY_ITS_GRAPH)
        post_by_graph(poster, head, &second);
    else
        launch(poster, NULL, x, kind == OLD ? chain : head);
    OK(cuCtxSynchronize());
    expect_counts(set, 1, 500, 1);
    expect_message("shared");
    expect_equal(messages_taken, 1);
}

static void encoded_message_for_another_process(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    key = UINT64_MAX;
    CUfunction poster = make_shared_mailbox();
    launch(poster, NULL, x, chain);
    OK(cuCtxSynchronize());
    expect_counts(set, 0, 0, 1);
    expect_message("PAPI_CUDAHOOK_SHARED=plain");
    expect_equal(messages_taken, 1);
}

static void replay_resumes_once_nothing_is_shared(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUdeviceptr shared = allocate_zeroed(BYTES);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, shared));
    increment(x, 1);
    OK(cuMemFree(shared));
    increment(x, 1);
    expect_counts(set, 1, 501, 1);
}

int main(int argc, char **argv)
{
    static const struct paired_case pairs[] = {
        {taken_message,
         {"a message that an idle host took is not posted again", "nor is one beside a thread"}},
    };
    static const struct named_case cases[] = {
        {idle_program_is_watched_from_then_on, "a program that has gone idle is watched"},
        {waits_for_the_message_to_be_taken, "no replay waits for the host to take a message"},
        {waits_for_a_relayed_message, "nor for one that an earlier kernel took from the host"},
        {posts_once_the_mailbox_is_free, "nor for one that a rehearsal left"},
        {waits_for_a_handler, "nor for one that a signal handler posted after the backup"},
        {input_at_the_end_of_a_plain_chain, "an input that the host puts back is counted as read"},
        {long_kernel_that_could_wait, "a long kernel that could wait is not taken for stuck"},
        {encoded_message_for_another_process, "another process gets one message, however hidden"},
        {replay_resumes_once_nothing_is_shared, "replay resumes once shared memory is freed"},
    };
    static const char *const heads[HEADS] = {"is older than the window", "is uploaded within it",
                                             "is uploaded by the kernel's graph", "is pinned",
                                             "is managed"};
    cases_begin(argc, argv);
    run_each_pair(pairs, CH_COUNT_OF(pairs));
    run_each(cases, CH_COUNT_OF(cases));
    for (int i = 0; i < HEADS; i++)
        run_case(message_for_another_process, i,
                 "another process gets one message if the first link %s", heads[i]);
    run_case(habit_of_the_first_window, false, "a program that idles unsynchronised stays watched");
    run_case(habit_of_the_first_window, true, "one that synchronises does not");
    return cases_end();
}
