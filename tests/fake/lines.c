/* Which launches `run --lines` samples, and how it shares the hardware with the counters. */
#include "fake/counting.h"
#include "fake/program.h"

#include "analyse/source.h"
#include "front/run/injection.h"
#include "front/run/workers.h"
#include "read/rows.h"
#include "record/writer.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum events { NO_EVENTS, ONE_PASS, TWO_PASSES, EVENT_LISTS };

static char folder[] = "/tmp/cudahook-lines-XXXXXX";
static CUdeviceptr x, y;

static void start(int events)
{
    static const char *const lists[] = {
        "", "smsp__inst_executed.sum",
        "smsp__inst_executed.sum,smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"};
    expect(mkdtemp(folder));
    set_setting("TRACE", folder);
    set_setting("LINES", "1");
    set_setting("EVENTS", lists[events]);
    expect_equal(InitializeInjection(), 1);
    start_program(LATE);
    x = allocate_zeroed(BYTES);
    y = allocate_zeroed(BYTES);
}

static ch_status count_measured(void *count, const struct ch_kernel_row *row)
{
    expect(row->kernel || !CH_WITH_TRACE);
    expect(!row->values || *row->cause || row->values[0] < FAKE_TRACING_WORK);
    *(int *)count += row->values && !*row->cause;
    return CH_OK;
}

static ch_status describe_error(void *out, const struct ch_process *process,
                                const struct ch_record *record)
{
    fprintf(out, " %s: %s", ch_process_string(process, record->error.kind),
            ch_process_string(process, record->error.message));
    return CH_OK;
}

/* A kernel is "NAME SAMPLES in SAMPLED/SELECTED;". The fake gives each run of one a sample. Of the
 * notes and errors, `complaint` must be a part; with NULL, there must be none. */
static _Noreturn void expect_run(const char *kernels_wanted, int measured_wanted,
                                 const char *complaint)
{
    static char found[1024], complaints[4096];
    struct ch_run *run;
    struct ch_texts texts = {0};
    struct ch_source source;
    int measured = 0;
    ch_engine_flush();
    OK(cuCtxSynchronize());
    ch_worker_save();
    ch_store_close();
    ENGINE_OK(ch_run_open(folder, &run));
    ENGINE_OK(ch_source_build((struct ch_source_request){.run = run, .texts = &texts}, &source));
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = count_measured}, &measured));
    for (size_t i = 0; i < source.spots[CH_SOURCE_FUNCTIONS].list.count; i++) {
        const struct ch_spot *kernel = source.spots[CH_SOURCE_FUNCTIONS].list.items[i];
        expect(kernel->not_issued == kernel->samples &&
               (!kernel->samples || kernel->stalls[0] == kernel->samples));
        sprintf(strchr(found, 0), "%s %d in %d/%d;", kernel->key.function, (int)kernel->samples,
                (int)kernel->sampled_launches, (int)kernel->launches);
    }
    FILE *out = fmemopen(complaints, sizeof complaints, "w");
    for (size_t i = 0; i < source.notes.count; i++)
        fputs(strstr(source.notes.items[i], "-lineinfo") ? "" : source.notes.items[i], out);
    ENGINE_OK(ch_run_each(run, CH_RECORD_ERROR, describe_error, out));
    fclose(out);
    unlink(run->processes.items[0].path);
    rmdir(folder);
    if (strcmp(found, kernels_wanted) != 0 ||
        (complaint ? !strstr(complaints, complaint) : *complaints))
        fail_at(HERE, "the run has \"%s\", and says \"%s\"", found, complaints);
    expect_equal(measured, measured_wanted);
    end_case_attached();
}

static void alternate(int rounds)
{
    for (int i = 0; i < rounds; i++) {
        increment(x, 2);
        launch(kernels.mix, NULL, y, x);
    }
}

static void own_runs_only(int events)
{
    start(events);
    for (uint32_t window = 1; window <= 2; window++) {
        alternate(2);
        ch_engine_flush();
        expect_words(x, 4 * window);
    }
    expect_equal(fake_usage().replayed_kernels > 0, events != NO_EVENTS);
    expect_run("increment 8 in 8/8;mix 4 in 4/4;", events ? 12 : 0, NULL);
}

static void by_name(int events)
{
    set_setting("KERNEL", "^mix$");
    start(events);
    alternate(3);
    expect_run("mix 3 in 3/3;", events ? 3 : 0, NULL);
}

static void skip_and_count(int events)
{
    set_setting("SKIP", "1");
    set_setting("LAUNCHES", "3");
    start(events);
    alternate(3);
    expect_run("increment 2 in 2/2;mix 1 in 1/1;", events ? 3 : 0, NULL);
}

/* The second kernel runs unselected while the first is sampled, and is selected later. */
static void selected_later(int events)
{
    set_setting("PER_CLASS", "1");
    start(events);
    increment(x, 1);
    launch(kernels.mix, NULL, y, x);
    increment(x, 1);
    launch(kernels.hidden, NULL, ~y, 0);
    launch(kernels.mix, NULL, y, x);
    struct arguments given = {x, WORDS, y};
    void *parameters[] = {&given.x, &given.count, &given.y};
    OK(cuLaunchKernel(kernels.mix, 77, 1, 1, 256, 1, 1, 0, NULL, parameters, NULL));
    expect_run("mix 2 in 2/2;increment 1 in 1/1;hidden 1 in 1/1;", events ? 4 : 0, NULL);
}

static void graph(int events)
{
    start(events);
    increment(x, 1);
    increment_by_graph(x, 3, 2);
    OK(cuCtxSynchronize());
    expect_words(x, 7);
    expect_run("increment 7 in 7/7;", events ? 7 : 0, NULL);
}

static void behind_host_function(int events)
{
    start(events);
    OK(cuLaunchHostFunc(make_stream(), fake_wait_for_gate, &gate));
    launch(kernels.increment, make_stream(), x, 0);
    gate = 1;
    OK(cuCtxSynchronize());
    increment(x, 1);
    expect_run("increment 1 in 1/2;", events ? 1 : 0, "The PCs of 1 launch were not sampled");
}

static void context_destroyed(int events)
{
    start(events);
    CUcontext context = create_context(0);
    increment(allocate_zeroed(BYTES), 2);
    OK(cuCtxDestroy(context));
    use_device(0);
    increment(x, 1);
    expect_run("increment 3 in 3/3;", events ? 3 : 0, NULL);
}

static void two_contexts(int events)
{
    start(events);
    increment(x, 1);
    create_context(0);
    increment(allocate_zeroed(BYTES), 2);
    use_device(0);
    increment(x, 1);
    expect_run("increment 4 in 4/4;", events ? 4 : 0, NULL);
}

static void forced_live(int unused)
{
    (void)unused;
    set_setting("METHOD", "live");
    start(ONE_PASS);
    alternate(3);
    expect_run("increment 1 in 1/6;mix 1 in 1/3;", 7,
               "7 launches were not sampled: it was the counters' turn");
}

/* Pinned memory and a second thread make counters watch the program's own runs. */
static void watched(int unused)
{
    (void)unused;
    pthread_t thread;
    start(TWO_PASSES);
    allocate_pinned(BYTES);
    start_napping(&thread);
    alternate(3);
    expect_words(x, 6);
    expect_run("increment 1 in 1/6;mix 1 in 1/3;", 7, "it was the counters' turn");
}

static int64_t take_long(const void *arguments)
{
    (void)arguments;
    return 1000000;
}

static void never_named(int unused)
{
    (void)unused;
    start(NO_EVENTS);
    increment(x, 1);
    ch_engine_flush();
    fake_machine.names_no_pcs = true;
    launch(make_kernel("long", take_long), NULL, x, 0);
    expect_run("increment 1 in 1/1;long 0 in 1/1;", 0,
               CH_WITH_TRACE ? "no samples of 1 kernel that ran long enough" : NULL);
}

static void many_windows(int unused)
{
    (void)unused;
    start(TWO_PASSES);
    for (int window = 0; window < 7; window++) {
        increment(x, 1);
        ch_engine_flush();
    }
    launch(kernels.mix, NULL, y, x);
    expect_run("increment 4 in 4/7;mix 1 in 1/1;", 8, "it was the counters' turn");
}

static void two_devices(int events)
{
    fake_machine.devices = 2;
    start(events);
    increment(x, 1);
    use_device(1);
    increment(allocate_zeroed(BYTES), 2);
    OK(cuCtxSynchronize());
    use_device(0);
    increment(x, 1);
    expect_run("increment 4 in 4/4;", events ? 4 : 0, NULL);
}

static void paused(int events)
{
    start(events);
    increment(x, 1);
    fake_report_call("cuProfilerStop", NULL, NULL);
    increment(x, 2);
    fake_report_call("cuProfilerStart", NULL, NULL);
    increment(x, 1);
    expect_silence();
    expect_run("increment 2 in 2/2;", events ? 2 : 0, NULL);
}

static void no_permission(int unused)
{
    (void)unused;
    fake_machine.counters_forbidden = true;
    start(NO_EVENTS);
    increment(x, 2);
    expect_words(x, 2);
    expect_message("CAP_PERFMON");
    expect_run("increment 0 in 0/2;", 0, "2 launches were not sampled: no permission");
}

static void dropped(int unused)
{
    (void)unused;
    fake_machine.pc_samples_dropped = 5;
    start(NO_EVENTS);
    increment(x, 2);
    expect_run("increment 2 in 2/2;", 0, "dropped 10 samples");
}

static void overflow(int unused)
{
    (void)unused;
    fake_machine.pc_buffer_is_full = true;
    start(NO_EVENTS);
    increment(x, 2);
    ch_engine_flush();
    fake_machine.pc_buffer_is_full = false;
    increment(x, 1);
    expect_run("increment 1 in 3/3;", 0, "PC samples lost: the sampler's buffer overflowed");
}

static void cannot_stop(int unused)
{
    (void)unused;
    start(TWO_PASSES);
    increment(x, 2);
    fake_fail_function("cuptiPCSamplingStop");
    expect_run("increment 0 in 2/2;", 2, "PC samples lost");
}

static atomic_int launches_made, launches_beside_decoding;

static void decode_slowly(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    static atomic_int tries;
    int before = launches_made;
    if (strcmp(function, "cuptiPCSamplingGetData") != 0 || launches_beside_decoding || ++tries > 20)
        return;
    usleep(100000);
    launches_beside_decoding = (launches_made - before) / 2; /* one may have been under way */
}

static void launch_beside_decoding(int unused)
{
    char wanted[64];
    (void)unused;
    fake_machine.on_engine_call = decode_slowly;
    start(NO_EVENTS);
    for (; !launches_beside_decoding; launches_made++) {
        expect(launches_made < 2000);
        increment(x, 1);
        usleep(2000);
    }
    int made = launches_made;
    snprintf(wanted, sizeof wanted, "increment %d in %d/%d;", made, made, made);
    expect_run(wanted, 0, NULL);
}

int main(int argc, char **argv)
{
    static const char *const with[] = {"no events", "one pass", "two passes"};
    static const struct named_case with_any_events[] = {
        {own_runs_only, "each launch is sampled once, and no replay"},
        {by_name, "--kernel leaves the other kernels' samples out"},
        {skip_and_count, "--skip and --count leave launches of the same kernel out"},
        {selected_later, "a kernel is selected after it was passed over"},
        {graph, "the kernels of a graph are sampled"},
        {behind_host_function, "a launch behind a host function is reported, and does not hang"},
        {context_destroyed, "the samples of a context outlast it"},
        {two_contexts, "two contexts of a device take turns"},
        {two_devices, "two devices are sampled"},
#if CH_WITH_TRACE
        {paused, "nothing is sampled after cudaProfilerStop, and tracing resumes"},
#endif
    };
    cases_begin(argc, argv);
    prepare_counting();
    for (size_t i = 0; i < CH_COUNT_OF(with_any_events); i++)
        for (int events = 0; events < EVENT_LISTS; events++)
            run_case(with_any_events[i].body, events, "%s (%s)", with_any_events[i].name,
                     with[events]);
    run_case(forced_live, 0, "beside live counters, each kernel has one turn");
    run_case(watched, 0, "so it has where counters must watch the own runs");
    run_case(never_named, 0, "a long kernel with no samples is reported");
    run_case(many_windows, 0, "turns become rare, except for a new kernel");
    run_case(no_permission, 0, "a missing permission is reported");
    run_case(dropped, 0, "dropped samples are reported");
    run_case(overflow, 0, "an overflow is reported, and sampling goes on");
    run_case(cannot_stop, 0, "a sampler that cannot be stopped sees no replay");
    run_case(launch_beside_decoding, 0, "a launch does not wait for samples to be decoded");
    return cases_end();
}
