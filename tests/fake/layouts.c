/* Which passes a replay takes, and when it keeps its session. */
#include "fake/counting.h"
#include "fake/program.h"

#include "events/domains.h"
#include "events/plans.h"

#include <string.h>

enum { WORK, TENSOR, PASSES, EVENTS };
static const char *const with_tensors[EVENTS] = {"smsp__inst_executed.sum",
                                                 "flop_count_tensor_fp16", "replay_passes"};
static const char *const set_one[] = {"smsp__inst_executed.sum", "gpu__time_duration.sum",
                                      "sm__warps_active.sum", "dram__bytes_read.sum",
                                      "replay_passes"};

static int64_t multiply(const void *arguments)
{
    fake_use_tensor_cores();
    return increment_body(arguments);
}

static void tensor_passes(int is_used)
{
    int64_t values[EVENTS];
    start_program(EARLY);
    CUfunction kernel = is_used ? make_kernel("product", multiply) : kernels.increment;
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_events(with_tensors, EVENTS);
    increment(x, 1);
    launch(kernel, NULL, x, 0);
    ENGINE_OK(ch_set_read(set, values));
    expect_equal(values[WORK], 2 * WORDS + 1);
    expect_equal(values[TENSOR], is_used ? WORDS + 1 : 0);
    /* The probe's one pass finds the tensor work, and the next window does without it. */
    int64_t first = values[PASSES];
    launch(kernel, NULL, x, 0);
    ENGINE_OK(ch_set_read(set, values));
    expect_equal(first, is_used ? 1 + values[PASSES] - first : 1);
    expect(is_used ? values[PASSES] - first > 1 : values[PASSES] == 2);
    expect_equal(values[TENSOR], is_used ? 2 * WORDS + 3 : 0);
    expect_words(x, 3);
}

static void by_cost(int launches)
{
    int64_t values[CH_COUNT_OF(set_one)];
    set_setting("METHOD", "replay");
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_events(set_one, CH_COUNT_OF(set_one));
    increment(x, launches);
    ENGINE_OK(ch_set_read(set, values));
    expect_equal(values[0], work_of_increments(launches));
    expect_equal(values[4], launches > 100 ? 2 : 1);
}

static void one_session(int unused)
{
    (void)unused;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED_TIMED);
    increment(x, 100);
    expect_exact(set);
    uint64_t sessions = fake_usage().sessions;
    for (int window = 0; window < 300; window++) {
        increment(x, 1 + window % 3);
        expect_exact(set);
    }
    expect_equal(fake_usage().sessions, sessions);
}

static void growth(int unused)
{
    (void)unused;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED_TIMED);
    increment(x, 1);
    expect_exact(set);
    uint64_t sessions = fake_usage().sessions;
    increment(x, 20);
    expect_exact(set);
    expect_equal(fake_usage().sessions, sessions);
    for (int window = 0; window < 20; window++) {
        increment(x, 20);
        expect_exact(set);
    }
    expect_equal(fake_usage().sessions, sessions + 1);
}

static size_t count_quick_layouts(const char *name)
{
    const struct ch_event *event;
    const struct ch_plan *plan;
    size_t count = 0;
    ENGINE_OK(ch_event_lookup(name, &event));
    ENGINE_OK(ch_plans_acquire("GH100", &event, 1, &plan));
    const struct ch_layouts *layouts = ch_plans_layouts(plan);
    for (size_t i = 0; i < layouts->count; i++)
        count += layouts->items[i].avoids_slow;
    ch_plans_release(plan);
    return count;
}

static void never_split(int unused)
{
    (void)unused;
    start_program(EARLY);
    expect_equal(count_quick_layouts("smsp__inst_executed.sum"), 1);
    expect_equal(count_quick_layouts("smsp__warps_eligible.sum"), 0);
}

static bool counts(const struct ch_layout *layout, const char *metric)
{
    struct ch_domains domains;
    struct ch_plan_part part = layout->plan.parts[0];
    uint8_t kinds[64] = {0};
    part.metrics = &metric;
    part.metric_count = 1;
    ENGINE_OK(ch_domains_open("GH100", &domains));
    bool is_classified = ch_domains_classify(&domains, &part, kinds) == CH_OK;
    ch_domains_close(&domains);
    return is_classified && kinds[layout->probe_pass] == CH_PASS_QUICK;
}

static void probing_layouts(int unused)
{
    const struct ch_event *events[TENSOR + 1];
    const struct ch_plan *plan;
    (void)unused;
    start_program(EARLY);
    for (size_t i = 0; i < CH_COUNT_OF(events); i++)
        ENGINE_OK(ch_event_lookup(with_tensors[i], &events[i]));
    ENGINE_OK(ch_plans_acquire("GH100", events, CH_COUNT_OF(events), &plan));
    const struct ch_layouts *plain = ch_plans_layouts(plan),
                            *probing = ch_plans_probing_layouts(plan);
    expect(probing && probing->count == plain->count && plain->count > 1);
    for (size_t i = 0; i < plain->count; i++) {
        expect(counts(&probing->items[i], plan->host_probe) &&
               !counts(&plain->items[i], plan->host_probe));
        expect_equal(probing->items[i].skips_tensors, plain->items[i].skips_tensors);
        expect(probing->items[i].plan.parts[0].metrics == plain->items[i].plan.parts[0].metrics);
    }
    ch_plans_release(plan);
}

int main(int argc, char **argv)
{
    cases_begin(argc, argv);
    run_case(tensor_passes, false, "kernels that use no tensor cores get no passes for them");
    run_case(tensor_passes, true, "a kernel that does is found, whatever its name");
    run_case(by_cost, 2, "a short window takes CUPTI's one slow pass");
    run_case(by_cost, 400, "a long one takes two quick passes");
    run_case(one_session, 0, "short windows use the session of a long one, and stay exact");
    run_case(growth, 0, "a session grows only once that has paid");
    run_case(never_split, 0, "a count is never split over passes to make them quick");
    run_case(probing_layouts, 0, "each layout has a twin that also probes for host memory");
    return cases_end();
}
