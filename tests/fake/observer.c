/* Values launch by launch, for an observer alone and beside an event set. */
#include "fake/counting.h"
#include "fake/program.h"

#include "code/kernel.h"
#include "front/observer.h"
#include "front/parts.h"

#include <string.h>

enum { MAX_TICKETS = 1024 };

static struct ticket {
    enum { OUT, MEASURED, UNMEASURED, CANCELLED } end;
    int64_t work, second;
    bool is_in_graph;
    unsigned index_in_graph, inspections;
} tickets[MAX_TICKETS];

static unsigned offers, every = 1;
static bool wants_inspection;
static CUdeviceptr x;
static const char *second_event = "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum";
static bool reads_second;

/* The ticket is the launch's number, counting from 1. */
static struct ch_selection select_launch(const struct ch_offer *offer)
{
    expect(++offers < MAX_TICKETS);
    tickets[offers].is_in_graph = offer->is_in_graph;
    tickets[offers].index_in_graph = offer->index_in_graph;
    return (struct ch_selection){.ticket = offers % every ? 0 : offers,
                                 .wants_inspection = wants_inspection};
}

static void end_ticket(uint64_t ticket, int end)
{
    expect(ticket && ticket <= offers && ticket % every == 0);
    expect_equal(tickets[ticket].end, OUT);
    tickets[ticket].end = end;
}

static void on_measured(uint64_t ticket, const struct ch_values *values)
{
    end_ticket(ticket, MEASURED);
    tickets[ticket].work = wants_inspection ? 0 : (int64_t)values->items[0];
    tickets[ticket].second = reads_second ? (int64_t)values->items[1] : 0;
}

static void on_unmeasured(uint64_t ticket, size_t launches, const char *cause)
{
    expect(launches && *cause);
    end_ticket(ticket, UNMEASURED);
}

static void on_cancelled(uint64_t ticket)
{
    end_ticket(ticket, CANCELLED);
}

/* Launch n starts from n - 1, and whatever is written here must be undone. */
static void inspect_launch(uint64_t ticket, const struct ch_launch *launch,
                           const struct ch_rerun *rerun)
{
    expect(!strcmp(launch->kernel->name, "increment"));
    uint32_t *words = fake_pointer(x);
    for (int i = 0; i < 2; i++) {
        ENGINE_OK(rerun->rewind(rerun));
        expect_equal(words[0], ticket - 1);
        expect_equal(words[GRANULE / sizeof *words], 0);
        words[0] = words[GRANULE / sizeof *words] = 77;
    }
    tickets[ticket].inspections++;
}

static void observe(enum attach attach, size_t event_count)
{
    static const struct ch_event *events[2];
    static struct ch_observer observer = {.events = events,
                                          .select = select_launch,
                                          .inspect = inspect_launch,
                                          .measured = on_measured,
                                          .unmeasured = on_unmeasured,
                                          .cancelled = on_cancelled};
    if (attach == EARLY)
        ENGINE_OK(ch_library_pin());
    start_program(LATE);
    x = allocate_zeroed(2 * GRANULE);
    ENGINE_OK(ch_event_lookup("smsp__inst_executed.sum", &events[0]));
    ENGINE_OK(ch_event_lookup(second_event, &events[1]));
    observer.event_count = event_count;
    ENGINE_OK(ch_observer_start(&observer));
    expect_equal(ch_observer_start(&observer), CH_EBUSY);
}

/* Two events take two passes. */
#define EVENT_COUNT(variant) (1 + (size_t)(variant) / ATTACHES % 2)

static void expect_increments(unsigned launches)
{
    expect_equal(offers, launches);
    for (unsigned i = 1; i <= launches; i++) {
        expect_equal(tickets[i].end, i % every ? OUT : MEASURED);
        expect_equal(tickets[i].work, i % every ? 0 : WORDS + i - 1);
    }
}

static void selected_launches(int variant)
{
    every = variant / ATTACHES / 2 ? 3 : 1;
    observe(variant % ATTACHES, EVENT_COUNT(variant));
    increment(x, 700);
    ch_engine_flush();
    expect_increments(700);
    expect_equal(fake_usage().replayed_kernels > 0, EVENT_COUNT(variant) == 2);
    expect_words(x, 700);
    end_case_attached();
}

static void beside_a_set(int variant)
{
    every = 2;
    observe(EARLY, 1 + (size_t)variant / COUNTINGS);
    increment(x, 2);
    struct ch_set *set = start_counting(COUNTING(variant));
    increment(x, 5);
    expect_counts(set, 5, work_of_increments(7) - work_of_increments(2), 0);
    ch_library_shutdown();
    increment(x, 3);
    ch_engine_flush();
    expect_increments(10);
    expect_words(x, 10);
    end_case_attached();
}

static void every_ticket_ends(int variant)
{
    observe(variant % ATTACHES, EVENT_COUNT(variant));
    gate = 1;
    increment(x, 1);
    struct arguments given = {x, WORDS, 0};
    void *parameters[] = {&given.x, &given.count, &given.y};
    expect_equal(CU(cuLaunchKernel(kernels.increment, 0, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL)),
                 CUDA_ERROR_INVALID_VALUE);
    launch(kernels.nccl, NULL, x, 0);
    increment(x, 1);
    OK(cuDevicePrimaryCtxReset(0));
    ch_engine_flush();
    expect_equal(tickets[1].work, 500);
    expect_equal(tickets[2].end, CANCELLED);
    expect_equal(tickets[3].end, UNMEASURED);
    expect_equal(tickets[4].work, 502);
    end_case_attached();
}

static void kernels_of_a_graph(int variant)
{
    observe(variant % ATTACHES, EVENT_COUNT(variant));
    increment_by_graph(x, 3, 2);
    ch_engine_flush();
    expect_increments(6);
    for (unsigned i = 1; i <= 6; i++)
        expect(tickets[i].is_in_graph && tickets[i].index_in_graph == (i - 1) % 3);
    end_case_attached();
}

/* Counted live, the graph would be one range for all its tickets. */
static void graph_that_cannot_be_replayed(int unused)
{
    (void)unused;
    observe(EARLY, 1);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, x));
    increment_by_graph(x, 2, 1);
    ch_engine_flush();
    expect(tickets[1].end == UNMEASURED && tickets[2].end == UNMEASURED);
    end_case_attached();
}

/* The program may now go idle and be killed, and our thread would be too slow, or not allowed. */
static void sync_settles_a_window(int is_unwatched)
{
    observe(EARLY, 2);
    if (is_unwatched)
        allocate_pinned(BYTES);
    unsigned launches = is_unwatched ? 2 : 200;
    increment(x, 1);
    ch_engine_flush();
    increment(x, (int)launches - 1);
    OK(cuCtxSynchronize());
    expect_increments(launches);
    end_case_attached();
}

static void short_windows_bring_back_the_watch(int unused)
{
    enum { STEPS = 12 };
    (void)unused;
    observe(EARLY, 2);
    allocate_pinned(BYTES);
    increment(x, 1);
    ch_engine_flush();
    for (int i = 0; i < STEPS; i++) {
        increment(x, 1);
        OK(cuCtxSynchronize());
    }
    expect(tickets[9].end == MEASURED && tickets[10].end == OUT);
    ch_engine_flush();
    expect_increments(1 + STEPS);
    end_case_attached();
}

/* The fourth launch comes during a capture, and the fifth gives the third its other pass. */
static void others_serve_an_estimate(int unused)
{
    CUgraph graph;
    (void)unused;
    every = 3;
    observe(EARLY, 2);
    CUstream captured = make_stream();
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, x));
    increment(x, 3);
    OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    increment(x, 1);
    OK(cuStreamEndCapture(captured, &graph));
    increment(x, 1);
    ch_engine_flush();
    expect_equal(tickets[3].end, MEASURED);
    expect(tickets[3].work >= 502 && tickets[3].work <= 504);
    expect_words(x, 5);
    end_case_attached();
}

static int64_t multiply(const void *arguments)
{
    fake_use_tensor_cores();
    return increment_body(arguments);
}

/* Their values are held back until the passes for tensor cores have run on them alone. */
static void few_use_tensor_cores(int flushes)
{
    enum { LAUNCHES = 20, PERIOD = 7 };
    if (flushes)
        set_setting("CACHE", "flush");
    second_event = "flop_count_tensor_fp16";
    reads_second = true;
    observe(EARLY, 2);
    CUfunction product = make_kernel("product", multiply);
    for (int i = 1; i <= LAUNCHES; i++)
        launch(i % PERIOD ? kernels.increment : product, NULL, x, 0);
    ch_engine_flush();
    expect_increments(LAUNCHES);
    for (int i = 1; i <= LAUNCHES; i++)
        expect_equal(tickets[i].second, i % PERIOD ? 0 : tickets[i].work);
    expect(fake_usage().replayed_kernels > LAUNCHES); /* the first round has one pass */
    expect_words(x, LAUNCHES);
    end_case_attached();
}

static void inspection(int variant)
{
    every = 2;
    wants_inspection = true;
    observe(variant % ATTACHES, (size_t)variant / ATTACHES);
    increment(x, 5);
    ch_engine_flush();
    for (unsigned i = 1; i <= 5; i++) {
        expect_equal(tickets[i].inspections, i % 2 == 0);
        expect_equal(tickets[i].end, i % 2 ? OUT : MEASURED);
    }
    expect_words(x, 5);
    expect_words(x + GRANULE, 0);
    end_case_attached();
}

int main(int argc, char **argv)
{
    static const char *const passes[] = {"no events", "one pass", "two passes"};
    cases_begin(argc, argv);
    for (int i = 0; i < 2 * ATTACHES; i++) {
        const char *how = passes[EVENT_COUNT(i)], *attach = attach_names[i % ATTACHES];
        run_case(selected_launches, i, "every launch: %s, %s", how, attach);
        run_case(selected_launches, i + 2 * ATTACHES, "every third launch: %s, %s", how, attach);
        run_case(every_ticket_ends, i, "every ticket ends once: %s, %s", how, attach);
        run_case(kernels_of_a_graph, i, "each kernel of a graph: %s, %s", how, attach);
    }
    for (int i = 0; i < 2 * COUNTINGS; i++)
        run_case(beside_a_set, i, "%s beside a set: %s", passes[1 + i / COUNTINGS],
                 counting_names[COUNTING(i)]);
    for (int i = 0; i < 3 * ATTACHES; i++)
        run_case(inspection, i, "an inspection is undone: %s, %s", passes[i / ATTACHES],
                 attach_names[i % ATTACHES]);
    run_case(graph_that_cannot_be_replayed, 0, "a graph that cannot be replayed has no values");
    run_case(sync_settles_a_window, false, "a synchronisation settles a long window");
    run_case(sync_settles_a_window, true, "and one that rolls pinned memory back");
    run_case(short_windows_bring_back_the_watch, 0, "until that has cut many short");
    run_case(others_serve_an_estimate, 0, "launches that are not selected serve an estimate");
    run_case(few_use_tensor_cores, false, "a few launches of a window use tensor cores");
    run_case(few_use_tensor_cores, true, "and the cache is flushed before each");
    return cases_end();
}
