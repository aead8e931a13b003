/* The terms and recipes of ratios, on counter data that was recorded on a card. */
#include "unit/recorded_image.h"
#include "unit/summed_ratios.h"
#include "vendor/cupti.h"

#include "events/denominator.h"

static void recipes_equal_cupti(void)
{
    const char *const *names = NAMES(
        "achieved_occupancy", "achieved_occupancy:scale=2.5",
        "sm__warps_active.avg.per_cycle_active", "sm__warps_active.sum.per_cycle_active",
        "sm__warps_active.sum.pct_of_peak_sustained_active", "smsp__inst_executed.avg.per_second",
        "sm__cycles_active.sum.peak_sustained_active.per_second", "ipc");
    double got[16] = {0}, want[16] = {0};
    struct image image = load_image("one-auto");
    struct ratios *ratios = ratios_of("GH100", names);
    sum_both_ways(ratios, image.data, image.size, 3, got, want);
    for (size_t i = 0; names[i]; i++)
        tap_near(got[i], want[i], 1e-12, "three kernels: %s is %g", names[i], want[i]);
    ratios_free(ratios);
    free(image.data);
}

static void expect_recipe(const char *name, const char *wanted)
{
    struct ratios *ratios = ratios_of("GH100", NAMES(name));
    const char *recipe = ratios->recipes[0] ? ratios->recipes[0] : "none";
    if (!tap_ok(!strcmp(recipe, wanted), "the recipe of %s", name))
        tap_note("got %s", recipe);
    if (!ratios->recipes[0])
        tap_ok(ratios->terms.event_count == 1 && !ratios->terms.list.count, "and nothing is added");
    ratios_free(ratios);
}

static void throughputs(void)
{
    struct ratios *ratios = ratios_of("GH100", NAMES("sm__throughput"));
    tap_contains(ratios->recipes[0],
                 "sm__inst_executed_pipe_lsu.avg.pct_of_peak_sustained_elapsed*",
                 "a throughput has the parts of its parts");
    tap_contains(ratios->recipes[0], "/ atleast", "and a bound for those with no name");
    ratios_free(ratios);
}

static void costs_nothing(const char *what, const char *const *names)
{
    struct ch_plan *alone = plan_of(names);
    struct ratios *ratios = ratios_of("GH100", names);
    const struct ch_plan *plan = ratios->plan;
    tap_ok(plan->metric_count > alone->metric_count && plan->passes == alone->passes &&
               plan->needs_kernel_ranges == alone->needs_kernel_ranges &&
               plan->patches_kernels == alone->patches_kernels,
           "%s: with its terms it takes %u passes, and %u without", what, plan->passes,
           alone->passes);
    ch_plan_destroy(alone);
    ratios_free(ratios);
}

static void most_ratios_have_a_denominator(const char *chip)
{
    const struct ch_catalogue *catalogue;
    char name[CH_MAX_METRIC_NAME], denominator[CH_MAX_METRIC_NAME];
    size_t all = 0, known = 0;
    must(ch_catalogue_open(chip, &catalogue));
    for (size_t i = 0; i < catalogue->metric_count; i++) {
        const struct ch_metric *metric = &catalogue->metrics[i];
        if (metric->type != CH_METRIC_RATIO || strchr(metric->name, '.'))
            continue;
        snprintf(name, sizeof name, "%s.ratio", metric->name);
        all++;
        known += ch_metric_denominator(catalogue, name, denominator);
    }
    tap_ok(known >= 0.9 * (double)all, "%s: %zu of %zu ratio metrics have a denominator", chip,
           known, all);
}

static void no_room(void)
{
    struct ch_terms terms = {.event_count = CH_MAX_SET_EVENTS};
    for (size_t i = 0; i < CH_MAX_SET_EVENTS; i++)
        terms.events[i] = event_of("achieved_occupancy");
    tap_ok(!ch_terms_add_ratio(&terms, terms.events[0]) && !terms.list.count,
           "a full list of events has no room for terms");
}

int main(void)
{
    use_gh100();
    expect_recipe("lts__t_sector_hit_rate.pct",
                  "lts__t_sector_hit_rate.pct*lts__t_sectors.sum lts__t_sectors.sum /");
    expect_recipe("gld_transactions_per_request",
                  "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_ld.ratio*"
                  "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum "
                  "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum /");
    expect_recipe("dram__throughput", "dram__cycles_active.avg.pct_of_peak_sustained_elapsed*"
                                      "dram__cycles_elapsed.sum dram__cycles_elapsed.sum /");
    expect_recipe(
        "pcie__read_bytes.sum.per_second",
        "pcie__read_bytes.sum pcie__cycles_elapsed.avg/pcie__cycles_elapsed.avg.per_second /");
    expect_recipe("smsp__inst_executed.max", "none");
    expect_recipe("sm__warps_active.max.pct_of_peak_sustained_active", "none");
    expect_recipe("sm__throughput.max.pct_of_peak_sustained_elapsed", "none");
    throughputs();
    costs_nothing("one pass", set_one);
    costs_nothing("three passes", set_work);
    costs_nothing("nine passes", set_nine);
    costs_nothing("a link", NAMES("pcie__read_bytes.sum.per_second"));
    costs_nothing("a roofline", NAMES("flop_count_dp", "dram__bytes.sum", "lts__t_bytes.sum",
                                      "gpu__time_duration.sum"));
    most_ratios_have_a_denominator("GV100");
    most_ratios_have_a_denominator("GH100");
    no_room();
    if (ch_cupti_version() < 130000)
        tap_skip("recipes against CUPTI", "the counter data was recorded with a newer CUPTI");
    else
        recipes_equal_cupti();
    return tap_done();
}
