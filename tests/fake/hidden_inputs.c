/* A kernel reads what no search finds, and the host changes that between launches. No replay may
 * find other input: this one would fault. */
#include "fake/rules.h"

#include "base/clock.h"

static CUdeviceptr *input, table; /* each may hold x, on the host and on the device */

static int64_t follow_hidden(const void *arguments)
{
    const CUdeviceptr *place = fake_reach(~((const struct arguments *)arguments)->x, sizeof *place);
    if (!*place) /* in the program's run, that stands for a wait on the writer's event */
        return fake_is_replay() ? FAKE_FAULT : FAKE_BLOCKED;
    return increment_words(fake_reach(*place, BYTES), WORDS);
}

/* Its next window need not be watched. */
static CUfunction clear_reader(struct ch_set *set)
{
    CUfunction reader = make_kernel("reader", follow_hidden);
    input = allocate_pinned(BYTES);
    table = allocate_zeroed(BYTES);
    store_pointer(table, x);
    launch(reader, NULL, ~table, 0);
    expect_exact(set);
    return reader;
}

static struct ch_set *begin_way(int way)
{
    start_program(ATTACH(way));
    x = allocate_zeroed(BYTES);
    return start_counting(COUNTING(way));
}

static void read_what_is_put_back(CUfunction reader)
{
    *input = x;
    launch(reader, NULL, ~(uintptr_t)input, 0);
    fake_let_time_pass();
    *input = 0;
}

/* After a late attach the window is watched, and both its launches are lost. */
static void input_is_put_back(int way)
{
    bool is_late = ATTACH(way) == LATE;
    struct ch_set *set = begin_way(way);
    CUfunction reader = clear_reader(set);
    launch(reader, NULL, ~table, 0);
    read_what_is_put_back(reader);
    expect_counts(set, is_late ? 1 : 2, work_of_increments(is_late ? 1 : 2), 1 + is_late);
    expect_message("used host memory with no visible pointer");
    read_what_is_put_back(reader);
    expect_equal(read_set(set).unmeasured, 1 + is_late);
    expect_words(x, 4);
}

static void input_is_downloaded(int counting)
{
    struct ch_set *set = begin_way(counting);
    CUfunction reader = clear_reader(set);
    launch(reader, NULL, ~table, 0);
    OK(cuMemcpyDtoHAsync(input, table, sizeof *input, NULL));
    launch(reader, NULL, ~(uintptr_t)input, 0);
    expect_counts(set, 2, work_of_increments(2), 1);
    expect_words(x, 3);
}

/* The first graph clears the kernel as a node. */
static void graph_downloads_the_input(int unused)
{
    (void)unused;
    struct ch_set *set = begin_way(REPLAYED);
    CUfunction reader = clear_reader(set);
    CUstream stream = make_stream();
    for (int downloads = 0; downloads <= 1; downloads++) {
        CUgraph graph;
        CUgraphExec exec;
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        if (downloads)
            OK(cuMemcpyAsync((uintptr_t)input, table, sizeof *input, stream));
        launch(reader, stream, downloads ? ~(uintptr_t)input : ~table, 0);
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
        OK(cuGraphLaunch(exec, stream));
        expect_counts(set, 2, work_of_increments(2), downloads);
    }
    expect_words(x, 3);
}

static uint64_t writes_at;

/* Stores y at ~x. */
static int64_t write_hidden(const void *arguments)
{
    const struct arguments *given = arguments;
    if (ch_now_ns() < writes_at)
        return FAKE_BLOCKED;
    *(CUdeviceptr *)fake_reach(~given->x, sizeof given->y) = given->y;
    return book(1);
}

/* Pinned memory is the same at each launch of the program's, but not of a replay. */
static void host_undoes_a_write(int unused)
{
    (void)unused;
    struct ch_set *set = begin_way(REPLAYED);
    CUfunction reader = clear_reader(set), writer = make_kernel("writer", write_hidden);
    launch(writer, NULL, ~table, x);
    expect_exact(set);
    *input = x;
    launch(writer, NULL, ~(uintptr_t)input, 0);
    fake_let_time_pass();
    *input = x;
    launch(reader, NULL, ~(uintptr_t)input, 0);
    expect_equal(read_set(set).unmeasured, 2);
    expect_words(x, 2);
}

static void another_gpu_writes_the_input(int unused)
{
    (void)unused;
    fake_machine.devices = 2;
    CUcontext first = start_program(EARLY), second = use_device(1);
    CUfunction writer = make_kernel("writer", write_hidden);
    OK(cuCtxSetCurrent(first));
    x = allocate_zeroed(BYTES);
    table = allocate_zeroed(BYTES);
    input = allocate_pinned(BYTES);
    store_pointer(table, x);
    CUfunction reader = make_kernel("reader", follow_hidden);
    struct ch_set *set = start_on_first_device();
    launch(reader, NULL, ~table, 0);
    read_set(set);
    launch(reader, NULL, ~table, 0);
    OK(cuCtxSetCurrent(second));
    writes_at = ch_now_ns() + CH_NS_PER_SECOND / 5;
    launch(writer, NULL, ~(uintptr_t)input, x);
    OK(cuCtxSetCurrent(first));
    launch(reader, NULL, ~(uintptr_t)input, 0);
    expect_equal(read_set(set).work, work_of_increments(2));
    expect_message("used host memory with no visible pointer");
    expect_words(x, 3);
}

static void pinned_memory_is_large(int counting)
{
    struct ch_set *set = begin_way(counting);
    allocate_pinned(2 << 20);
    CUfunction reader = clear_reader(set);
    launch(reader, NULL, ~table, 0);
    read_what_is_put_back(reader);
    expect_counts(set, 1, work_of_increments(1), 2);
    expect_words(x, 3);
}

static void input_stays_as_it_was(int counting)
{
    struct ch_set *set = begin_way(counting);
    CUfunction reader = clear_reader(set);
    *input = x;
    launch(reader, NULL, ~table, 0);
    launch(reader, NULL, ~(uintptr_t)input, 0);
    expect_exact(set);
}

static uint64_t sessions_for(struct ch_set *set, int windows, int launches)
{
    uint64_t before = fake_usage().sessions;
    for (int window = 0; window < windows; window++) {
        increment(x, launches);
        expect_exact(set);
    }
    return fake_usage().sessions - before;
}

static void watch_shares_the_session(int unused)
{
    (void)unused;
    struct ch_set *set = begin_way(LATE * COUNTINGS + REPLAYED);
    sessions_for(set, 1, 5);
    expect_equal(sessions_for(set, 10, 5), 0);
}

/* A watch takes two sessions here. Long windows are worth that again. */
static void short_windows_go_without(int unused)
{
    (void)unused;
    struct ch_set *set = begin_way(LATE * COUNTINGS + REPLAYED_TIMED);
    expect(sessions_for(set, 60, 1) <= 12);
    sessions_for(set, 10, 10);
    expect_equal(sessions_for(set, 3, 10), 2 * 3);
}

/* A graph with a copy is replayed, and other launches are counted live. */
static void live_passes_keep_the_session(int unused)
{
    (void)unused;
    struct ch_set *set = begin_way(LIVE);
    CUstream stream = make_stream();
    CUgraph graph;
    CUgraphExec exec;
    uint64_t sessions = 0;
    allocate_pinned(2 << 20);
    table = allocate_zeroed(BYTES);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.increment, stream, x, 0);
    OK(cuMemcpyAsync(table, x, BYTES, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    for (int step = 0; step < 5; step++) {
        sessions = step == 2 ? fake_usage().sessions : sessions;
        increment(x, 1);
        OK(cuGraphLaunch(exec, NULL));
        expect_exact(set);
    }
    expect(fake_usage().replayed_kernels > 0);
    expect_equal(fake_usage().sessions, sessions);
}

/* The registry does not have it, and no counter shows its use. */
static void managed_is_older_than_the_attach(int unused)
{
    (void)unused;
    start_program(LATE);
    input = allocate_managed(BYTES);
    x = allocate_zeroed(BYTES);
    CUfunction reader = make_kernel("reader", follow_hidden);
    struct ch_set *set = start_counting(REPLAYED);
    for (int i = 0; i < 3; i++) {
        input[i] = x;
        launch(reader, NULL, ~(uintptr_t)&input[i], 0);
    }
    expect_counts(set, 3, work_of_increments(3), 0);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        {graph_downloads_the_input, "a graph that copies to pinned memory is watched"},
        {host_undoes_a_write, "a rehearsal finds a write that the host has undone"},
        {another_gpu_writes_the_input, "no launch is escorted while another GPU has work queued"},
        {watch_shares_the_session, "a watch takes no session of its own beside pushed ranges"},
        {short_windows_go_without, "elsewhere, short windows become single launches"},
        {live_passes_keep_the_session, "a live pass keeps the session of a watch"},
        {managed_is_older_than_the_attach, "old managed memory gives each launch a window"},
    };
    cases_begin(argc, argv);
    for (int counting = REPLAYED; counting < COUNTINGS; counting++) {
        const char *name = counting_names[counting];
        for (int attach = 0; attach < ATTACHES; attach++)
            run_case(input_is_put_back, attach * COUNTINGS + counting,
                     "pinned input that is put back is noticed: %s, %s", name,
                     attach_names[attach]);
        run_case(input_is_downloaded, counting, "so is input that the window copies: %s", name);
        run_case(pinned_memory_is_large, counting, "and input among much pinned memory: %s", name);
        run_case(input_stays_as_it_was, counting, "input that does not change is replayed: %s",
                 name);
    }
    run_each(cases, CH_COUNT_OF(cases));
    return cases_end();
}
