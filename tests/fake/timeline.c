/* The timeline that `cudahook run` leaves, however the program ends. */
#include "fake/traced.h"

#include "base/thread.h"
#include "front/run/injection.h"
#include "read/rows.h"
#include "read/words.h"
#include "record/writer.h"

#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define WORK "smsp__inst_executed.sum"
#define SECOND_PASS "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"

static char folder[] = "/tmp/cudahook-timeline-XXXXXX";
static CUdeviceptr x;

/* In most cases the variant is how many passes the events take. */
static void start_injected(int passes)
{
    static const char *const lists[] = {"", WORK, WORK "," SECOND_PASS};
    set_setting("TRACE", folder);
    set_setting("EVENTS", lists[passes]);
    expect_equal(InitializeInjection(), 1);
    start_program(LATE);
    OK(cuMemAlloc(&x, BYTES));
    memset(fake_pointer(x), 0, BYTES); /* a fill would be on the timeline */
}

/*
 * In `rows`, a kernel is its name, then its nanoseconds or "?", and then "!" if it has a cause in
 * place of values. A copy or fill is that word and its bytes.
 */
struct timeline {
    char rows[4096];
    size_t timed, measured, threads;
    uint32_t last_thread;
    uint64_t dropped, overhead_ns;
    bool is_complete;
};

static void add_row(struct timeline *timeline, const char *name, const char *rest)
{
    size_t length = strlen(timeline->rows);
    snprintf(timeline->rows + length, sizeof timeline->rows - length, "%s%s:%s", length ? " " : "",
             name, rest);
}

/* A fake kernel's time is its work, so a value that differs from it is wrong. */
static ch_status add_kernel(void *context, const struct ch_kernel_row *row)
{
    struct timeline *timeline = context;
    char rest[32] = "?";
    long long ns = (long long)(row->span.end_ns - row->span.start_ns);
    if (row->kernel)
        snprintf(rest, sizeof rest, "%lld%s", ns, *row->cause ? "!" : "");
    if (row->kernel && row->values)
        expect_equal(row->values[0], ns);
    add_row(timeline, row->name, rest);
    timeline->timed += row->kernel != NULL;
    timeline->measured += row->values != NULL;
    timeline->threads += row->thread != timeline->last_thread;
    timeline->last_thread = row->thread;
    return CH_OK;
}

static ch_status add_transfer(void *timeline, const struct ch_transfer_row *row)
{
    char bytes[32];
    snprintf(bytes, sizeof bytes, "%llu", (unsigned long long)row->bytes);
    add_row(timeline, row->copy ? "copy" : "fill", bytes);
    return CH_OK;
}

static ch_status add_overhead(void *timeline, const struct ch_process *process,
                              const struct ch_record *record)
{
    (void)process;
    ((struct timeline *)timeline)->overhead_ns +=
        record->overhead.end_ns - record->overhead.start_ns;
    return CH_OK;
}

static struct timeline read_timeline(bool removes_it)
{
    struct timeline timeline = {0};
    struct ch_run *run;
    ENGINE_OK(ch_run_open(folder, &run));
    expect_equal(run->processes.count, 1);
    ENGINE_OK(
        ch_run_rows(run, &(struct ch_row_visitor){add_kernel, add_transfer, NULL}, &timeline));
    ENGINE_OK(ch_run_each(run, CH_RECORD_OVERHEAD, add_overhead, &timeline));
    timeline.dropped = run->processes.items[0].dropped;
    timeline.is_complete = run->processes.items[0].complete;
    if (removes_it)
        expect(!unlink(run->processes.items[0].path) && !rmdir(folder));
    ch_run_close(run);
    return timeline;
}

/* Runs the program in a process of its own, which that signal must end, or with 0 exit(). */
static struct timeline record(case_body *program, int variant, int signal_number)
{
    expect(mkdtemp(folder));
    struct ending ending = run_apart(program, variant);
    fputs(ending.messages, stderr);
    struct timeline timeline = read_timeline(true);
    expect_equal(ending.status, signal_number);
    expect_equal(timeline.is_complete, !signal_number);
    return timeline;
}

static void expect_rows(const struct timeline *timeline, const char *rows)
{
    if (strcmp(timeline->rows, rows) != 0)
        fail_at(HERE, "the rows are \"%s\", not \"%s\"", timeline->rows, rows);
}

static void play_some_of_each(int passes)
{
    start_injected(passes);
    increment(x, 2);
    OK(cuMemsetD8Async(x, 0, 40, NULL));
    increment(x, 1);
    expect_equal(word_at(x), 1);
    increment(x, 1);
    end_case_attached();
}

static void some_of_each(int passes)
{
    struct timeline timeline = record(play_some_of_each, passes, 0);
    expect_rows(&timeline,
                "increment:500 increment:501 fill:40 increment:500 copy:4 increment:501");
    expect_equal(timeline.measured, passes ? 4 : 0);
    expect_equal(timeline.dropped, 0);
    expect_silence();
}

static void play_paused_graph(int passes)
{
    set_setting("PROFILE_FROM_START", "off");
    start_injected(passes);
    struct mixed_graph mixed = capture_mixed_graph(16);
    CUgraphExec exec = instantiate(mixed.graph);
    OK(cuGraphLaunch(exec, NULL));
    fake_report_call("cuProfilerStart", NULL, NULL);
    OK(cuGraphLaunch(exec, NULL));
    fake_report_call("cuProfilerStop", NULL, NULL);
    OK(cuGraphLaunch(exec, NULL));
    start_tracing(0); /* copies are traced again, but not for the timeline */
    OK(cuGraphLaunch(exec, NULL));
    expect_words(mixed.x, 4);
    end_case_attached();
}

static void paused_graph(int passes)
{
    struct timeline timeline = record(play_paused_graph, passes, 0);
    expect_rows(&timeline, "increment:501 copy:16 fill:32");
    expect_equal(timeline.measured, passes > 0);
}

static int64_t release_body(const void *unused)
{
    (void)unused;
    gate = 1;
    return book(7);
}

static void play_kernel_that_may_wait(int waits)
{
    set_setting("WAIT_MS", "100");
    start_injected(1);
    CUfunction release = make_kernel("release", release_body);
    CUstream first = make_stream(), second = make_stream();
    gate = !waits;
    launch(kernels.spin, first, x, 0);
    launch(release, second, x, 0);
    OK(cuCtxSynchronize());
    expect_words(x, 1);
    end_case_attached();
}

/* Tracing by serialising, as a live launch needs, would hang the pair. */
static void kernel_that_may_wait(int waits)
{
    struct timeline timeline = record(play_kernel_that_may_wait, waits, 0);
    expect_rows(&timeline, waits ? "spin_on_flag:500! release:7! copy:2000"
                                 : "spin_on_flag:500 release:7 copy:2000");
    expect_equal(timeline.measured, waits ? 0 : 2);
}

/* Counted as a whole it would be traced by serialising. */
static void play_graph_that_may_wait(int unused)
{
    CUgraph graph;
    (void)unused;
    start_injected(1);
    CUstream stream = make_stream();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.spin, stream, x, 0);
    OK(cuLaunchHostFunc(stream, fake_wait_for_gate, &gate));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphLaunch(instantiate(graph), stream));
    gate = 1;
    end_case_attached();
}

static void graph_that_may_wait(int unused)
{
    struct timeline timeline = record(play_graph_that_may_wait, unused, 0);
    expect_equal(timeline.timed, 1);
    expect_equal(timeline.measured, 0);
    expect_message("tracing beside counters would hang");
}

/* It cannot be replayed, so it is counted live, and not traced. */
static void play_shared_kernel_that_may_wait(int unused)
{
    (void)unused;
    start_injected(1);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, x));
    launch(kernels.spin, NULL, x, 0);
    gate = 1;
    end_case_attached();
}

static void shared_kernel_that_may_wait(int unused)
{
    struct timeline timeline = record(play_shared_kernel_that_may_wait, unused, 0);
    expect_rows(&timeline, "spin_on_flag:?");
    expect_equal(timeline.measured, 1);
}

static void play_lost_record(int is_admitted)
{
    start_injected(0);
    fake_lose_records(1, is_admitted);
    increment(x, 2);
    end_case_attached();
}

static void lost_record(int is_admitted)
{
    struct timeline timeline = record(play_lost_record, is_admitted, 0);
    expect_rows(&timeline, "increment:501");
    expect(timeline.dropped >= 1);
}

static void play_endless_kernel(int passes)
{
    start_injected(passes);
    increment(x, 1);
    launch(kernels.nccl, NULL, x, 0);
    end_case_attached();
}

static void endless_kernel(int passes)
{
    struct timeline timeline = record(play_endless_kernel, passes, 0);
    expect_rows(&timeline, passes ? "increment:500 ncclDevKernel_AllReduce_Sum_f32_RING_LL:?"
                                  : "increment:500");
    expect_equal(timeline.dropped, 1);
}

static void launch_once(void)
{
    increment(x, 1);
}

static void play_late_exit_handler(int passes)
{
    expect(!atexit(launch_once));
    start_injected(passes);
    increment(x, 1);
    end_case_attached();
}

static void late_exit_handler(int passes)
{
    struct timeline timeline = record(play_late_exit_handler, passes, 0);
    expect_rows(&timeline, passes ? "increment:500 increment:501!" : "increment:500 increment:501");
}

enum { OUR_MS = 200 };

static void be_slow(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (!strcmp(function, "cuptiRangeProfilerPushRange"))
        usleep(OUR_MS * 1000);
}

static void play_slow_counters(int is_set)
{
    fake_machine.on_engine_call = be_slow;
    start_injected(!is_set);
    struct ch_set *set = is_set ? start_tracing(1) : NULL;
    increment(x, 1);
    expect(!set || read_traced(set).overhead_ns >= OUR_MS * 1000000LL);
    end_case_attached();
}

static void live_overhead(int is_set)
{
    struct timeline timeline = record(play_slow_counters, is_set, 0);
    expect_rows(&timeline, "increment:500");
    expect(timeline.overhead_ns >= OUR_MS * 1000000ULL);
}

/* The variant of these is a signal, plus NSIG for each pass. */

/* With no call that waits: a case is a forked process, and those save their records at each. */
static void launch_from_two_threads(int passes)
{
    start_injected(passes);
    increment(x, 1);
    run_in_thread(launch_once);
    fake_let_time_pass();
}

static void play_idle(int variant)
{
    launch_from_two_threads(variant / NSIG);
    ch_store_flush(); /* so that there is a file to read */
    for (struct timeline saved = {0}; saved.timed < 2 || saved.measured < (variant > NSIG ? 2 : 0);
         usleep(20000))
        saved = read_timeline(false);
    raise(variant % NSIG);
}

static atomic_int deadly_signal;

static void kill_in_background(enum fake_call_kind kind, const char *function)
{
    char thread[16] = "";
    (void)kind;
    prctl(PR_GET_NAME, thread);
    if (!strcmp(function, "cuptiRangeProfilerStop") && !strcmp(thread, CH_THREAD_NAME)) {
        kill(getpid(), deadly_signal);
        usleep(50000); /* for the program's thread to take it */
    }
}

static void play_killed_while_saving(int variant)
{
    deadly_signal = variant % NSIG;
    fake_machine.on_engine_call = kill_in_background;
    start_injected(variant / NSIG);
    increment(x, 1);
    fake_let_time_pass();
    for (int second = 0; second < 30; second++)
        sleep(1);
    fail_at(HERE, "the signal was lost");
}

static void killed_when_idle(int variant)
{
    struct timeline timeline = record(play_idle, variant, variant % NSIG);
    expect_rows(&timeline, "increment:500 increment:501");
    expect_equal(timeline.measured, variant > NSIG ? 2 : 0);
    expect_equal(timeline.threads, 2);
}

static void killed_while_saving(int variant)
{
    struct timeline timeline = record(play_killed_while_saving, variant, variant % NSIG);
    expect_rows(&timeline, "increment:500");
    expect_equal(timeline.measured, 1);
}

static void play_each_allocator(int unused)
{
    enum { MAPPED_BYTES = 2 << 20 };
    CUdeviceptr pooled, managed, mapped;
    CUmemGenericAllocationHandle handle;
    CUarray array;
    void *pinned;
    (void)unused;
    start_injected(0);
    OK(cuMemAllocAsync(&pooled, 100, NULL));
    OK(cuMemAllocManaged(&managed, 200, CU_MEM_ATTACH_GLOBAL));
    OK(cuMemHostAlloc(&pinned, 300, 0));
    OK(cuArray3DCreate(&array,
                       &(CUDA_ARRAY3D_DESCRIPTOR){10, 10, 1, CU_AD_FORMAT_UNSIGNED_INT32, 1, 0}));
    OK(cuMemAddressReserve(&mapped, MAPPED_BYTES, 0, 0, 0));
    OK(cuMemCreate(&handle, MAPPED_BYTES,
                   &(CUmemAllocationProp){.location.type = CU_MEM_LOCATION_TYPE_DEVICE}, 0));
    OK(cuMemMap(mapped, MAPPED_BYTES, 0, handle, 0));
    OK(cuMemUnmap(mapped, MAPPED_BYTES));
    OK(cuMemFreeAsync(pooled, NULL));
    OK(cuMemFreeHost(pinned));
    OK(cuMemFree(x));
    OK(cuDevicePrimaryCtxReset(0));
    end_case_attached();
}

static ch_status add_memory(void *timeline, const struct ch_process *process,
                            const struct ch_record *record)
{
    const struct ch_record_memory *memory = &record->memory;
    char rest[64];
    (void)process;
    snprintf(rest, sizeof rest, "%c%llu%s%s", memory->flags & CH_ALLOCATION_FREED ? '-' : '+',
             (unsigned long long)memory->bytes, memory->flags & CH_ALLOCATION_POOLED ? "p" : "",
             memory->flags & CH_ALLOCATION_MAPPED ? "m" : "");
    if (memory->bytes != BYTES)
        add_row(timeline, ch_storage_word(memory->kind), rest);
    return CH_OK;
}

static void each_allocator(int variant)
{
    struct timeline timeline = {0};
    struct ch_run *run;
    expect(mkdtemp(folder));
    expect_equal(run_apart(play_each_allocator, variant).status, 0);
    ENGINE_OK(ch_run_open(folder, &run));
    ENGINE_OK(ch_run_each(run, CH_RECORD_MEMORY, add_memory, &timeline));
    ch_run_close(run);
    read_timeline(true);
    expect_rows(&timeline, "device:+100p managed:+200 pinned:+300 array:+400 device:+2097152m "
                           "device:-2097152m device:-100p pinned:-300 managed:-200 array:-400");
}

static void play_two_lines(int wants_stacks)
{
    set_setting("CALL_STACKS", wants_stacks ? "1" : "0");
    start_injected(0);
    for (volatile int i = 0; i < 2; i++) /* so that it is not unrolled */
        increment(x, 1);
    increment(x, 1);
    end_case_attached();
}

static ch_status add_stack(void *context, const struct ch_kernel_row *row)
{
    static ch_string_id last;
    const char *stack = ch_process_string(row->process, row->call->stack);
    add_row(context, strstr(stack, "/timeline\n") ? "here" : stack,
            row->call->stack == last ? "same" : "new");
    last = row->call->stack;
    return CH_OK;
}

static void two_lines(int wants_stacks)
{
    struct timeline timeline = {0};
    struct ch_run *run;
    expect(mkdtemp(folder));
    expect_equal(run_apart(play_two_lines, wants_stacks).status, 0);
    ENGINE_OK(ch_run_open(folder, &run));
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = add_stack}, &timeline));
    ch_run_close(run);
    read_timeline(true);
    expect_rows(&timeline, wants_stacks ? "here:new here:same here:new" : ":same :same :same");
}

int main(int argc, char **argv)
{
    static const struct named_case each_passes[] = {
        {some_of_each, "the program's work has its times, and ours has no row"},
        {paused_graph, "a graph with a copy, before, in and after a recorded stretch"},
        {endless_kernel, "a kernel that never ends is counted as dropped at exit"},
        {late_exit_handler, "a launch from an exit handler that runs after ours"},
    };
    static const int signals[] = {SIGINT, SIGTERM, SIGKILL};
    cases_begin(argc, argv);
    signal(SIGINT, SIG_DFL); /* a shell ignores it in a background job */
    for (int passes = 0; passes <= 2; passes++) {
        for (size_t i = 0; i < CH_COUNT_OF(each_passes); i++)
            run_case(each_passes[i].body, passes, "%s, with %d passes", each_passes[i].name,
                     passes);
        for (size_t i = 0; i < CH_COUNT_OF(signals); i++) {
            int variant = passes * NSIG + signals[i];
            run_case(killed_when_idle, variant, "an idle program keeps all: %s, with %d passes",
                     strsignal(signals[i]), passes);
            if (passes && signals[i] != SIGKILL)
                run_case(killed_while_saving, variant, "%s waits for the saving, with %d passes",
                         strsignal(signals[i]), passes);
        }
    }
    run_case(kernel_that_may_wait, false, "a kernel that could wait is measured in one pass");
    run_case(kernel_that_may_wait, true, "one that waits for another does not hang");
    run_case(graph_that_may_wait, 0, "a graph that could wait is not serialised");
    run_case(shared_kernel_that_may_wait, 0, "nor is such a kernel that cannot be replayed");
    run_case(each_allocator, 0,
             "each kind of allocation is booked, until its free or its context's end");
    run_case(two_lines, true, "launches from one line have one call stack");
    run_case(two_lines, false, "and none unless it was asked for");
    run_case(lost_record, true, "a dropped record is counted");
    run_case(lost_record, false, "so is one that never comes");
    run_case(live_overhead, false, "our time in counting live is overhead");
    run_case(live_overhead, true, "also for a set of the program's");
    return cases_end();
}
