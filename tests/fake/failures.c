/*
 * Fails each driver call, CUPTI call and host allocation of the engine in turn. The program's
 * result must stay the same, each value must be right or marked, and nothing may leak. Only a
 * failure while memory is rolled back may stop the process, with a message.
 */
#include "fake/counting.h"
#include "fake/program.h"
#include "front/parts.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LAUNCHES = 4, MAX_CALLS = 8192 };

/* Each run has one thread, so ThreadSanitizer, which makes it slow, gets a sample. */
#ifdef __SANITIZE_THREAD__
enum { STRIDE = 16 };
#else
enum { STRIDE = 1 };
#endif

static const struct scenario {
    const char *name;
    enum counting counting;
    enum attach attach;
    bool spills, allocates;
} scenarios[] = {
    {"live", LIVE, EARLY, false, false},
    {"live with a range a kernel", LIVE_TIMED, LATE, false, false},
    {"tracked, with an allocation in a window", REPLAYED, EARLY, false, true},
    {"tracked and spilling, with a range a kernel", REPLAYED_TIMED, EARLY, true, false},
    {"checkpoint", REPLAYED, LATE, false, false},
};

static const struct scenario *scenario;
static enum fake_call_kind kind;

/* Outlives the run that fills it in. */
static struct outcome {
    const char *functions[MAX_CALLS]; /* of that kind, in a run with no failure */
    int calls;
    size_t heap_blocks;
    bool is_exact;
} * outcome;

/* Launch number i has work 2^i if it finds the right data, so a sum tells which were counted. */
static int64_t numbered_increment(const void *arguments)
{
    const struct arguments *given = arguments;
    uint32_t *words = fake_reach(*(CUdeviceptr *)fake_reach(given->x, sizeof given->x), BYTES);
    bool is_right = words[0] == given->y && words[WORDS - 1] == given->y;
    increment_words(words, WORDS);
    return is_right ? 1 << given->y : FAKE_SPOILT;
}

static bool is_exact_or_marked(struct ch_set *set, int launches)
{
    struct reading reading;
    if (try_to_read(set, &reading) != CH_OK) {
        expect(*ch_error_text());
        return false;
    }
    expect(reading.work < 1 << launches);
    int counted = __builtin_popcountll((unsigned long long)reading.work);
    expect_counts_at(HERE, reading, counted, reading.work, launches - counted);
    expect(counted == launches || count_messages("") > 0);
    return counted == launches;
}

static void launch_as_graph(CUfunction kernel, CUstream stream, CUdeviceptr pointer,
                            CUdeviceptr number)
{
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernel, stream, pointer, number);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphLaunch(exec, stream));
}

/* Counts with `set` unless that is NULL. */
static void play(struct ch_set *set)
{
    CUdeviceptr x = allocate_zeroed(scenario->spills ? 3 << 20 : BYTES),
                copy = allocate_zeroed(BYTES);
    CUdeviceptr pointer = allocate_zeroed(sizeof x);
    store_pointer(pointer, x);
    CUfunction kernel = make_kernel("numbered_increment", numbered_increment);
    CUstream stream = make_stream();
    launch(kernel, stream, pointer, 0);
    if (scenario->allocates) /* which joins the open backup */
        OK(cuMemAlloc(&copy, BYTES));
    OK(cuMemcpyDtoDAsync(copy, x, BYTES, stream));
    launch(kernel, stream, pointer, 1);
    bool is_exact = set && is_exact_or_marked(set, 2);
    launch(kernel, stream, pointer, 2);
    if (scenario->counting == LIVE_TIMED)
        launch(kernel, stream, pointer, 3);
    else
        launch_as_graph(kernel, stream, pointer, 3);
    OK(cuStreamSynchronize(stream));
    expect_words(x, LAUNCHES);
    expect_words(copy, 1);
    outcome->is_exact = set && is_exact_or_marked(set, LAUNCHES) && is_exact;
}

static void note_call(enum fake_call_kind its_kind, const char *function)
{
    expect(outcome->calls < MAX_CALLS);
    if (its_kind == kind)
        outcome->functions[outcome->calls++] = function;
}

static void run_failing(int nth)
{
    if (scenario->spills)
        set_setting("DEVICE_LIMIT_MB", "2");
    /* An event lasts as long as the process, and a watch is the first to ask for these. */
    const struct ch_event *event;
    ENGINE_OK(ch_event_lookup("lts__t_sectors_srcunit_tex_aperture_sysmem.sum", &event));
    ENGINE_OK(ch_event_lookup("lts__t_sectors_srcunit_tex_aperture_peer.sum", &event));
    if (!nth)
        fake_machine.on_engine_call = note_call;
    fake_track_heap();
    fake_fail_call(kind, (uint64_t)nth);
    if (scenario->attach == EARLY)
        (void)ch_library_attach();
    CUcontext context = start_program(LATE), current;
    struct ch_set *set;
    bool counts =
        try_to_create_set(scenario->counting, &set) == CH_OK && ch_set_start(set) == CH_OK;
    play(counts ? set : NULL);
    if (set)
        ch_set_destroy(set);
    ch_library_shutdown();
    OK(cuCtxPopCurrent(&current));
    expect(current == context);
    expect_equal(CU(cuCtxPopCurrent(&current)), CUDA_ERROR_INVALID_CONTEXT);
    outcome->heap_blocks = fake_heap_usage().blocks;
    expect(!nth || fake_failed_function());
    expect_nothing_left();
    _exit(EXIT_SUCCESS); /* CUPTI's destructors would take longer than the run */
}

/* The calls that put memory back, and wait for that. */
static bool may_stop_the_process(const char *function)
{
    static const char *const restoring[] = {"cuptiCheckpointRestore", "cuLaunchKernelEx",
                                            "cuStreamSynchronize"};
    for (size_t i = 0; i < CH_COUNT_OF(restoring); i++)
        if (!strcmp(function, restoring[i]))
            return true;
    return false;
}

static const char *judge(const struct ending *ending, const char *function, size_t usual_blocks)
{
    if (WIFSIGNALED(ending->status) && WTERMSIG(ending->status) == SIGABRT)
        return may_stop_the_process(function) && strstr(ending->messages, "could not be put back")
                   ? NULL
                   : "stopped the process";
    if (ending->status != 0)
        return "went wrong";
    return outcome->heap_blocks > usual_blocks ? "leaked host memory" : NULL;
}

/* Hundreds of callbacks are switched in one loop, of which the ends and a few others will do. */
static bool is_worth_failing(int index)
{
    if (index == 0 || index == outcome->calls - 1 || index % 97 == 0)
        return true;
    for (int i = index - 1; i <= index + 1; i++)
        if (strcmp(outcome->functions[i], "cuptiEnableCallback") != 0)
            return true;
    return false;
}

static void fail_each_in_turn(int variant)
{
    scenario = &scenarios[variant / FAKE_CALL_KINDS];
    kind = variant % FAKE_CALL_KINDS;
    outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect(outcome != MAP_FAILED);
    const struct ch_event *events[CH_MAX_SET_EVENTS];
    size_t count;
    ENGINE_OK(look_up_events(scenario->counting, events, &count)); /* once for all runs */
    struct ending ending = run_apart(run_failing, 0);
    if (ending.status != 0 || !outcome->is_exact)
        fail_at(HERE, "with no failure: %s", ending.messages);
    size_t usual_blocks = outcome->heap_blocks;
    int wrong = 0;
    for (int i = 0; i < outcome->calls; i += STRIDE) {
        if (!is_worth_failing(i))
            continue;
        ending = run_apart(run_failing, i + 1);
        const char *verdict = judge(&ending, outcome->functions[i], usual_blocks);
        if (verdict && ++wrong <= 12)
            fprintf(stderr, "failing %s, number %d, %s: %.600s\n", outcome->functions[i], i + 1,
                    verdict, ending.messages);
    }
    expect_equal(wrong, 0);
    expect(outcome->calls > 10);
}

int main(int argc, char **argv)
{
    static const char *const kinds[FAKE_CALL_KINDS] = {"driver call", "CUPTI call", "allocation"};
    cases_begin(argc, argv);
    for (int i = 0; i < (int)CH_COUNT_OF(scenarios) * FAKE_CALL_KINDS; i++)
        run_case(fail_each_in_turn, i, "each %s fails in turn: %s", kinds[i % FAKE_CALL_KINDS],
                 scenarios[i / FAKE_CALL_KINDS].name);
    return cases_end();
}
