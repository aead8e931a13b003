/* A kernel reads what no search finds, and the host changes that between launches. The count is
 * right or it is marked. */
#include "fake/rules.h"

static uint32_t *input;

static int64_t read_hidden(const void *arguments)
{
    const uint32_t *word = fake_reach(~((const struct arguments *)arguments)->x, sizeof *word);
    return book(*word + 1);
}

/* Its next window is not watched. */
static CUfunction clear_reader(struct ch_set *set)
{
    CUfunction reader = make_kernel("reader", read_hidden);
    input = allocate_pinned(BYTES);
    launch(reader, NULL, ~x, 0);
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
    input[0] = 7;
    launch(reader, NULL, ~(uintptr_t)input, 0);
    fake_let_time_pass();
    input[0] = 0;
}

static void input_is_put_back(int way)
{
    struct ch_set *set = begin_way(way);
    CUfunction reader = clear_reader(set);
    launch(reader, NULL, ~x, 0);
    read_what_is_put_back(reader);
    expect_counts(set, 1, 1, 2);
    expect_message("used host memory with no visible pointer");
    read_what_is_put_back(reader);
    expect_counts(set, 2, 1 + 8, 2);
}

static void input_is_downloaded(int counting)
{
    struct ch_set *set = begin_way(counting);
    CUdeviceptr ones = allocate_zeroed(BYTES);
    increment(ones, 1);
    CUfunction reader = clear_reader(set);
    launch(reader, NULL, ~x, 0);
    OK(cuMemcpyDtoHAsync(input, ones, BYTES, NULL));
    launch(reader, NULL, ~(uintptr_t)input, 0);
    expect_counts(set, 2, WORDS + 1, 2);
}

/* No other counter goes beside one of a link, so a replay of its own is watched. */
static void no_room_for_the_probe(int is_hidden)
{
    static const char *const names[] = {"pcie__read_bytes.sum", "smsp__inst_executed.sum",
                                        "launches_unmeasured"};
    int64_t values[CH_COUNT_OF(names)];
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    input = allocate_pinned(BYTES);
    CUfunction reader = make_kernel("reader", read_hidden);
    struct ch_set *set = start_events(names, CH_COUNT_OF(names));
    for (int window = 0; window < 2; window++) {
        if (window && is_hidden)
            read_what_is_put_back(reader);
        else
            launch(reader, NULL, ~x, 0);
        ENGINE_OK(ch_set_read(set, values));
    }
    expect_equal(values[1], is_hidden ? 1 : 2);
    expect_equal(values[2], is_hidden);
}

static void clean_windows_keep_their_session(int way)
{
    struct ch_set *set = begin_way(way);
    CUfunction reader = clear_reader(set);
    uint64_t sessions = fake_usage().sessions;
    for (int i = 0; i < 2; i++) {
        launch(reader, NULL, ~x, 0);
        expect_exact(set);
    }
    expect_equal(fake_usage().sessions, sessions);
}

/* A graph is replayed if its kernels need a range each, and other launches are counted live. */
static void live_passes_keep_it_too(int unused)
{
    (void)unused;
    struct ch_set *set = begin_way(LIVE_TIMED);
    uint64_t sessions = 0;
    input = allocate_pinned(BYTES);
    for (int step = 0; step < 5; step++) {
        sessions = step == 2 ? fake_usage().sessions : sessions;
        increment(x, 1);
        increment_by_graph(x, 2, 1);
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
    CUfunction reader = make_kernel("reader", read_hidden);
    struct ch_set *set = start_counting(REPLAYED);
    for (uint32_t i = 1; i <= 3; i++) {
        input[0] = 10 * i;
        launch(reader, NULL, ~(uintptr_t)input, 0);
        fake_let_time_pass();
    }
    expect_counts(set, 3, 11 + 21 + 31, 0);
}

int main(int argc, char **argv)
{
    cases_begin(argc, argv);
    for (int counting = REPLAYED; counting < COUNTINGS; counting++) {
        const char *name = counting_names[counting];
        for (int attach = 0; attach < ATTACHES; attach++) {
            int way = attach * COUNTINGS + counting;
            run_case(input_is_put_back, way, "pinned input that is put back is noticed: %s, %s",
                     name, attach_names[attach]);
            run_case(clean_windows_keep_their_session, way,
                     "looking for that takes no other session: %s, %s", name, attach_names[attach]);
        }
        run_case(input_is_downloaded, counting, "so is input that the window copies: %s", name);
    }
    run_case(no_room_for_the_probe, true, "it is noticed beside a metric of a link too");
    run_case(no_room_for_the_probe, false, "and such a window is measured if it is clean");
    run_case(live_passes_keep_it_too, 0, "a live pass keeps the session of such a replay");
    run_case(managed_is_older_than_the_attach, 0, "old managed memory gives each launch a window");
    return cases_end();
}
