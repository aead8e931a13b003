/* Totals of counter data that was recorded on a card: see tests/data/README.md. */
#include "counters/totals.h"
#include "event_sets.h"
#include "recorded_image.h"
#include "vendor/cupti.h"

#include <math.h>

enum { INST, OCCUPANCY, DURATION, MAX, MIN, AVG, RATE, WARPS, CYCLES, UNRECORDED, METRICS };

static const char *const names[] = {"smsp__inst_executed.sum",
                                    "sm__warps_active.avg.pct_of_peak_sustained_active",
                                    "gpu__time_duration.sum",
                                    "smsp__inst_executed.max",
                                    "smsp__inst_executed.min",
                                    "smsp__inst_executed.avg",
                                    "smsp__inst_executed.sum.per_second",
                                    "sm__warps_active.sum",
                                    "sm__cycles_active.sum",
                                    "lts__t_sectors.sum",
                                    NULL};

static const size_t all_three[] = {0, 1, 2};
static const double instructions[] = {491520, 8617984, 240};
static const double durations[] = {4608, 22784, 1728};
static const double all_instructions = 9109744;

static struct ch_totals *totals_of(const struct ch_plan *plan, struct image image,
                                   const size_t *ranges, size_t count)
{
    struct ch_totals *totals = NULL;
    must(ch_totals_create(plan, &totals));
    must(ch_totals_add(totals, image.data, image.size, ranges, count));
    return totals;
}

static void ranges_add_up(const struct ch_plan *plan, struct image kernels)
{
    double each[3][METRICS];
    double sum[METRICS] = {0};
    for (size_t range = 0; range < 3; range++) {
        must(ch_plan_evaluate(plan, kernels.data, kernels.size, range, each[range]));
        tap_ok(each[range][INST] == instructions[range] &&
                   each[range][DURATION] == durations[range],
               "range %zu evaluates as on the card", range);
        for (size_t i = 0; i < METRICS; i++)
            sum[i] += each[range][i];
    }
    double total[METRICS];
    struct ch_totals *totals = totals_of(plan, kernels, all_three, 3);
    must(ch_totals_evaluate(totals, total));
    tap_near(total[INST], all_instructions, 0, "counts add up");
    tap_near(total[DURATION], sum[DURATION], 0, "durations add up");
    tap_near(total[AVG], sum[AVG], 1e-12, "averages over units add up");
    tap_near(total[OCCUPANCY], 100 * sum[WARPS] / sum[CYCLES] / 64, 1e-9,
             "a ratio is that of the summed counts");
    tap_near(total[RATE], 1e9 * sum[INST] / sum[DURATION], 1e-9, "a rate is over kernel time");
    tap_ok(total[MAX] > each[1][MAX] && total[MAX] < sum[MAX] && total[MIN] > sum[MIN] &&
               total[MIN] < total[AVG],
           "min and max are over the units' own sums");
    tap_ok(isnan(total[UNRECORDED]), "a counter that was not recorded is not a number");
    ch_totals_destroy(totals);
}

static void grouping_does_not_matter(const struct ch_plan *plan, struct image kernels)
{
    double want[METRICS];
    double got[METRICS];
    struct ch_totals *at_once = totals_of(plan, kernels, all_three, 3);
    struct ch_totals *stepwise = totals_of(plan, kernels, &all_three[2], 1);
    struct ch_totals *merged = totals_of(plan, kernels, all_three, 0);
    must(ch_totals_evaluate(at_once, want));
    must(ch_totals_evaluate(stepwise, got));
    must(ch_totals_merge(merged, stepwise));
    must(ch_totals_add(stepwise, kernels.data, kernels.size, all_three, 2));
    must(ch_totals_evaluate(stepwise, got));
    size_t same = 0;
    for (size_t i = 0; i < UNRECORDED; i++)
        same += got[i] == want[i];
    tap_equal(same, UNRECORDED, "a read between two ranges changes no value");
    must(ch_totals_merge(merged, at_once));
    must(ch_totals_evaluate(merged, got));
    tap_near(got[INST], all_instructions + instructions[2], 0, "totals merge");
    ch_totals_destroy(at_once);
    ch_totals_destroy(stepwise);
    ch_totals_destroy(merged);
}

static void images_add_up(const struct ch_plan *plan, struct image kernels, struct image window)
{
    double total[METRICS];
    struct ch_totals *totals = totals_of(plan, kernels, all_three, 3);
    must(ch_totals_add(totals, window.data, window.size, all_three, 1));
    const size_t one_missing[] = {0, 1, 3};
    tap_ok(ch_totals_add(totals, kernels.data, kernels.size, one_missing, 3) != CH_OK,
           "a range that is not in the image is an error");
    must(ch_totals_evaluate(totals, total));
    tap_near(total[INST], 2 * all_instructions, 0, "two images add up, and a failure adds nothing");

    struct ch_cupti real = ch_cupti;
    ch_cupti = (struct ch_cupti){0};
    ch_totals_clear(totals);
    must(ch_totals_evaluate(totals, total));
    ch_cupti = real;
    tap_ok(total[INST] == 0 && total[OCCUPANCY] == 0, "cleared totals are zero, without CUPTI");
    must(ch_totals_add(totals, kernels.data, kernels.size, &all_three[2], 1));
    must(ch_totals_evaluate(totals, total));
    tap_near(total[INST], instructions[2], 0, "and count from zero");
    ch_totals_destroy(totals);
}

static void passes_add_up(void)
{
    struct image image = load_image("work-user");
    struct ch_plan *plan = plan_of(NAMES("flop_count_sp_add", "l1tex__t_sector_hit_rate.pct"));
    struct ch_totals *totals = totals_of(plan, image, (const size_t[]){0, 0, 0}, 3);
    double total[2];
    must(ch_totals_evaluate(totals, total));
    tap_near(total[0], 3 * (17.0 * (1 << 20) + 500), 0, "FADDs of a multi-pass image add up");
    tap_near(total[1], 82.934873, 1e-7, "and its hit rate stays");
    ch_totals_destroy(totals);
    ch_plan_destroy(plan);
    free(image.data);
}

/* No recording has a link's counters, so a second recording stands in for their image. */
static void parts_add_up(struct image kernels, struct image window)
{
    struct ch_plan *plan = plan_of(NAMES("pcie__read_bytes.sum", "smsp__inst_executed.sum"));
    struct ch_image_table table = {{64, 64 + MAX_IMAGE}, {kernels.size, window.size}};
    struct image both = {calloc(1, 64 + 2 * MAX_IMAGE), 64 + 2 * MAX_IMAGE};
    tap_require(both.data && plan->part_count == 2);
    memcpy(both.data, &table, sizeof table);
    memcpy(both.data + table.offsets[0], kernels.data, kernels.size);
    memcpy(both.data + table.offsets[1], window.data, window.size);
    double total[2];
    struct ch_totals *totals = totals_of(plan, both, all_three, 1);
    must(ch_totals_add(totals, both.data, both.size, all_three, 1));
    tap_ok(ch_totals_add(totals, both.data, both.size, &all_three[1], 1) != CH_OK,
           "a range that only the first part has is an error");
    must(ch_totals_evaluate(totals, total));
    tap_near(total[0], 2 * instructions[0], 0, "and adds to neither part");
    ch_totals_destroy(totals);
    ch_plan_destroy(plan);
    free(both.data);
}

int main(void)
{
    use_gh100();
    struct ch_plan *plan = plan_of(names);
    if (ch_cupti_version() < 130000)
        tap_skip_all("the counter data was recorded with a newer CUPTI");
    struct image kernels = load_image("one-auto");
    struct image window = load_image("one-user");
    ranges_add_up(plan, kernels);
    grouping_does_not_matter(plan, kernels);
    images_add_up(plan, kernels, window);
    passes_add_up();
    parts_add_up(kernels, window);
    ch_plan_destroy(plan);
    free(kernels.data);
    free(window.data);
    return tap_done();
}
