/* A capture from before the attach, of which only the numbers of graphs tell. */
#include "fake/graph_parts.h"
#include "fake/rules.h"

#include "engine/engine.h"
#include "engine/old_captures.h"
#include "engine/quiet.h"
#include "front/parts.h"

#include <cupti.h>
#include <string.h>

#define CAUSE "made a graph before we attached"

static CUstream beside;

static CUcontext set_up(void)
{
    fake_machine.devices = 2;
    CUcontext context = start_program(LATE);
    x = allocate_zeroed(BYTES);
    beside = make_stream();
    return context;
}

static CUstream begin_capture(void)
{
    CUstream stream = make_stream();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    return stream;
}

static CUgraph end_capture(CUstream stream)
{
    CUgraph graph;
    OK(cuStreamEndCapture(stream, &graph));
    return graph;
}

static CUgraph make_graph(void)
{
    CUstream stream = begin_capture();
    launch(kernels.increment, stream, x, 0);
    return end_capture(stream);
}

/* Launches a kernel, and tells whether it was counted. */
static bool is_counted(struct ch_set *set)
{
    struct reading before = read_set(set);
    launch(kernels.increment, beside, x, 0);
    struct reading after = read_set(set);
    expect_equal(after.measured + after.unmeasured, before.measured + before.unmeasured + 1);
    return after.measured > before.measured;
}

static void goes_on(int counting)
{
    set_up();
    CUstream captured = begin_capture();
    struct ch_set *set = start_counting(counting);
    expect(!is_counted(set));
    expect_message(CAUSE);
    end_capture(captured);
    expect(is_counted(set));
    expect_words(x, 2);
}

static void is_not_explained_by_a_newer_one(int counting)
{
    set_up();
    CUstream captured = begin_capture();
    struct ch_set *set = start_counting(counting);
    make_graph();
    expect(!is_counted(set));
    end_capture(captured);
}

static void is_ruled_out_by_a_synchronisation(int counting)
{
    set_up();
    make_graph();
    struct ch_set *set = start_counting(counting);
    OK(cuStreamSynchronize(beside));
    expect(!is_counted(set));
    ENGINE_OK(ch_set_stop(set));
    OK(cuCtxSynchronize());
    ENGINE_OK(ch_set_start(set));
    expect(is_counted(set));
}

static void is_ruled_out_in_the_named_context_only(int counting)
{
    CUcontext first = set_up(), second = use_device(1);
    OK(cuCtxSetCurrent(first));
    CUstream captured = begin_capture();
    struct ch_set *set = start_counting(counting);
    fake_report_call("cuCtxSynchronize_v2", &second, NULL);
    expect(!is_counted(set));
    end_capture(captured);
}

static void is_not_ruled_out_by_a_launch(int counting)
{
    set_up();
    CUgraphExec exec = instantiate(make_graph());
    struct ch_set *set = start_counting(counting);
    OK(cuGraphLaunch(exec, beside));
    expect(!is_counted(set));
    OK(cuCtxSynchronize());
}

static void is_one_of_two(int counting)
{
    set_up();
    CUstream first = begin_capture(), second = begin_capture();
    struct ch_set *set = start_counting(counting);
    end_capture(first);
    expect(!is_counted(set));
    end_capture(second);
    expect(is_counted(set));
}

static void is_in_an_unknown_context(int counting)
{
    CUcontext first = set_up();
    create_context(1);
    CUstream captured = begin_capture();
    OK(cuCtxSetCurrent(first));
    struct ch_set *set = start_counting(counting);
    OK(cuCtxSynchronize());
    expect_equal(is_counted(set), counting < REPLAYED);
    expect_capture_mode(CU_STREAM_CAPTURE_MODE_GLOBAL);
    end_capture(captured);
}

static void is_not_in_a_new_context(int counting)
{
    set_up();
    make_graph();
    struct ch_set *set = start_counting(counting);
    OK(cuCtxSynchronize());
    use_device(1);
    x = allocate_zeroed(BYTES);
    beside = make_stream();
    launch(kernels.increment, beside, x, 0);
    read_set(set);
    expect_equal(count_messages(CAUSE), 0);
}

static void is_doubted_for_long(int counting)
{
    set_up();
    make_graph();
    struct ch_set *set = start_counting(counting);
    gate = 1;
    for (int i = 0; i < 100; i++)
        launch(kernels.spin, beside, x, 0);
    expect_counts(set, 0, 0, 100);
    expect(fake_usage().objects < 10);
    OK(cuCtxSynchronize());
}

static void is_doubted_elsewhere(int counting)
{
    fake_machine.session_bytes = (size_t)100 << 20;
    CUcontext first = set_up();
    make_graph();
    CUcontext green = create_context(0);
    fake_make_green(green);
    OK(cuCtxSetCurrent(first));
    struct ch_set *set = start_counting(counting);
    OK(cuCtxSynchronize());
    expect(is_counted(set));
    OK(cuCtxSetCurrent(green));
    increment(x, 1);
    OK(cuCtxSetCurrent(first));
    ENGINE_OK(ch_set_stop(set));
    expect_equal(fake_usage().held_counters, 0);
    expect_equal(fake_usage().device_bytes, 0);
    fake_report_call("cuCtxSynchronize_v2", &green, NULL);
}

/* As PyTorch does when it frees a block that another stream has used. */
static void record_an_event(CUcontext context)
{
    CUevent event;
    OK(cuCtxPushCurrent(context));
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, make_stream()));
    OK(cuCtxPopCurrent(&context));
}

static void comes_to_light_in_a_window(int unused)
{
    (void)unused;
    set_setting("ALONE", "1");
    CUcontext first = set_up(), second = create_context(1);
    void *words = allocate_pinned(BYTES);
    CUstream captured = begin_capture();
    OK(cuCtxSetCurrent(first));
    struct ch_set *set = start_counting(REPLAYED);
    OK(cuCtxSynchronize());
    launch(kernels.increment, beside, x, 0);
    record_an_event(second);
    OK(cuMemcpyHtoDAsync(x, words, 8, beside));
    read_set(set);
    end_capture(captured);
}

static void is_in_the_primary_of_a_green_context(int counting)
{
    set_up();
    CUstream captured = begin_capture();
    fake_make_green(create_context(0));
    beside = make_stream();
    struct ch_set *set = start_counting(counting);
    OK(cuCtxSynchronize());
    expect(!is_counted(set));
    end_capture(captured);
}

static void takes_a_sampled_total_away(int unused)
{
    (void)unused;
    int64_t total = 0;
    set_setting("METHOD", "sample");
    CUcontext first = set_up(), second = create_context(0);
    CUstream captured = begin_capture();
    OK(cuCtxSetCurrent(first));
    struct ch_set *set = NULL;
    ENGINE_OK(try_to_create_set(LIVE, &set));
    OK(cuCtxSynchronize());
    set = start_events((const char *[]){"smsp__inst_executed.sum"}, 1);
    increment(x, 1);
    record_an_event(second);
    increment(x, 1);
    ENGINE_OK(ch_set_read(set, &total));
    expect_equal(total, CH_NO_VALUE);
    expect_message(CAUSE);
    end_capture(captured);
    ENGINE_OK(ch_set_reset(set));
    increment(x, 1);
    ENGINE_OK(ch_set_read(set, &total));
    expect_equal(total, work_of_increments(3) - work_of_increments(2));
}

static void forbid_questions(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    expect(!strstr(function, "cuEventElapsedTime") && !strstr(function, "cuStreamGetGreenCtx"));
}

static void is_spared_from_the_attach_on(int unused)
{
    (void)unused;
    set_up();
    CUstream captured = begin_capture();
    fake_machine.on_engine_call = forbid_questions;
    ENGINE_OK(ch_engine_enter());
    ENGINE_OK(ch_engine_attach(&ch_parts));
    expect_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
    expect_equal(ch_sites_drain(NULL), CH_ESTATE); /* as a profile does at its start */
    ch_engine_leave();
    end_capture(captured);
}

static void has_an_event_recorded(int unused)
{
    (void)unused;
    CUevent event;
    set_up();
    OK(cuEventCreate(&event, 0));
    CUstream captured = begin_capture();
    start_counting(REPLAYED);
    fake_machine.on_engine_call = forbid_questions;
    fake_report_call("cuEventRecord", &(cuEventRecord_params){event, captured}, NULL);
    end_capture(captured);
}

static void is_spared_around_a_handlers_read(int unused)
{
    (void)unused;
    set_up();
    make_graph();
    struct ch_set *set = start_counting(REPLAYED);
    ch_old_captures_spare(); /* as at the start of a callback */
    read_set(set);
    expect_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
    ch_old_captures_stop_sparing();
}

static void is_not_our_own_graph(int counting)
{
    set_up();
    ch_set_destroy(start_counting(counting));
    ch_library_shutdown();
    expect(is_counted(start_counting(counting)));
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        {goes_on, "one on a non-blocking stream goes on, and counting begins at its end"},
        {is_not_explained_by_a_newer_one, "the end of a newer one says nothing of it"},
        {is_ruled_out_by_a_synchronisation, "a synchronisation of the context rules it out"},
        {is_ruled_out_in_the_named_context_only, "that of another context does not"},
        {is_not_ruled_out_by_a_launch, "nor does a launch of the only graph"},
        {is_one_of_two, "each of two must end"},
        {is_in_an_unknown_context, "one in a context that was never seen goes on"},
        {is_in_the_primary_of_a_green_context, "a green context's synchronisation is not enough"},
        {is_not_in_a_new_context, "a new context has none"},
        {is_doubted_for_long, "a long doubt piles up no events"},
        {is_doubted_elsewhere, "and does not keep what is held in another context"},
        {is_not_our_own_graph, "an earlier attach leaves no doubt"},
    };
    cases_begin(argc, argv);
    run_each_counting(cases, CH_COUNT_OF(cases));
    run_case(comes_to_light_in_a_window, 0, "an open window leaves its context alone");
    run_case(takes_a_sampled_total_away, 0, "a sampled read that cannot wait has no value");
    run_case(is_spared_around_a_handlers_read, 0,
             "a read inside a callback keeps the relaxed mode");
    run_case(is_spared_from_the_attach_on, 0, "which begins at the attach");
    run_case(has_an_event_recorded, 0, "an event in it is not asked whether it keeps time");
    return cases_end();
}
