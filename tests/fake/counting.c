#include "fake/counting.h"

#include "fake/program.h"

#include "events/catalogue.h"

enum { WORK, KERNELS, MEASURED, UNMEASURED, PASSES, TIME, RATIO, SECOND_PASS, EVENTS };

const char *const counting_names[COUNTINGS] = {"live", "live with a range a kernel", "replayed",
                                               "replayed with a range a kernel"};

void run_each(const struct named_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        run_case(cases[i].body, 0, "%s", cases[i].name);
}

void run_each_pair(const struct paired_case *cases, size_t count)
{
    for (size_t i = 0; i < 2 * count; i++)
        run_case(cases[i / 2].body, (int)(i % 2), "%s", cases[i / 2].names[i % 2]);
}

void run_each_attach(const struct named_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (int attach = 0; attach < ATTACHES; attach++)
            run_case(cases[i].body, attach, "%s, %s", cases[i].name, attach_names[attach]);
}

void run_each_counting(const struct named_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (int counting = 0; counting < COUNTINGS; counting++)
            run_case(cases[i].body, counting, "%s: %s", cases[i].name, counting_names[counting]);
}

void run_each_way(const struct named_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (int variant = 0; variant < COUNTINGS * ATTACHES; variant++)
            run_case(cases[i].body, variant, "%s: %s, %s", cases[i].name,
                     counting_names[COUNTING(variant)], attach_names[ATTACH(variant)]);
}

void prepare_counting(void)
{
    const struct ch_catalogue *catalogue;
    ENGINE_OK(ch_catalogue_open("GH100", &catalogue));
}

static ch_status look_up(const char *const *names, size_t count, const struct ch_event **events)
{
    for (size_t i = 0; i < count; i++)
        CH_TRY(ch_event_lookup(names[i], &events[i]));
    return CH_OK;
}

ch_status look_up_events(enum counting counting, const struct ch_event **events, size_t *count)
{
    bool is_timed = counting == LIVE_TIMED || counting == REPLAYED_TIMED;
    const char *names[EVENTS] = {
        [WORK] = "smsp__inst_executed.sum",
        [KERNELS] = "sm__ctas_launched.sum",
        [MEASURED] = "launches_measured",
        [UNMEASURED] = "launches_unmeasured",
        [PASSES] = "replay_passes",
        [TIME] = is_timed ? "gpu__time_duration.sum" : "dram__bytes_read.sum",
        [RATIO] = "lts__t_sector_hit_rate.pct:scale=1000",
        [SECOND_PASS] = "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"};
    *count = counting < REPLAYED ? RATIO : EVENTS;
    return look_up(names, *count, events);
}

ch_status try_to_create_set(enum counting counting, struct ch_set **set)
{
    const struct ch_event *events[EVENTS];
    size_t count;
    *set = NULL;
    CH_TRY(look_up_events(counting, events, &count));
    CH_TRY(ch_set_create(set));
    return ch_set_assign(*set, events, count);
}

struct ch_set *start_counting(enum counting counting)
{
    struct ch_set *set;
    ENGINE_OK(try_to_create_set(counting, &set));
    ENGINE_OK(ch_set_start(set));
    return set;
}

struct ch_set *start_events(const char *const *names, size_t count)
{
    struct ch_set *set;
    const struct ch_event *events[CH_MAX_SET_EVENTS];
    ENGINE_OK(look_up(names, count, events));
    ENGINE_OK(ch_set_create(&set));
    ENGINE_OK(ch_set_assign(set, events, count));
    ENGINE_OK(ch_set_start(set));
    return set;
}

struct ch_set *start_on_first_device(void)
{
    static const char *const names[] = {
        [WORK] = "smsp__inst_executed.sum:device=0",
        "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum:device=0"};
    return start_events(names, CH_COUNT_OF(names));
}

ch_status try_to_read(struct ch_set *set, struct reading *reading)
{
    int64_t values[EVENTS] = {0};
    ch_status status = ch_set_read(set, values);
    *reading =
        (struct reading){values[WORK],   values[KERNELS], values[MEASURED], values[UNMEASURED],
                         values[PASSES], values[TIME],    values[RATIO]};
    return status;
}

struct reading read_set(struct ch_set *set)
{
    struct reading reading;
    ENGINE_OK(try_to_read(set, &reading));
    return reading;
}

void expect_counts_at(const char *file, int line, struct reading reading, int64_t launches,
                      int64_t work, int64_t unmeasured)
{
    expect_equal_at(file, line, "launches_unmeasured", reading.unmeasured, unmeasured);
    expect_equal_at(file, line, "kernels", reading.kernels, launches);
    expect_equal_at(file, line, "work", reading.work, work);
    expect_equal_at(file, line, "time", reading.time, work);
    expect_equal_at(file, line, "launches_measured", reading.measured, launches);
}

void expect_exact_at(const char *file, int line, struct ch_set *set)
{
    struct reading reading = read_set(set);
    fake_let_time_pass();
    expect_counts_at(file, line, reading, ran.kernels, ran.work, 0);
}
