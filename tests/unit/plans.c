/* Passes, ranges and formulas, planned for GH100 by the real CUPTI. */
#include "base/vector.h"
#include "event_sets.h"
#include "events/builtin.h"
#include "events/listing.h"
#include "events/metric.h"
#include "vendor/cupti.h"

#include <math.h>

static void check_plan(const char *label, const char *const *names, unsigned passes,
                       bool needs_kernel_ranges)
{
    struct ch_plan *plan = plan_of(names);
    tap_equal(plan->passes, passes, "%s takes %u passes", label, passes);
    tap_equal(plan->needs_kernel_ranges, needs_kernel_ranges, "%s needs %s", label,
              needs_kernel_ranges ? "a range for each kernel" : "only one range");
    ch_plan_destroy(plan);
}

static void gaps_are_recognised(void)
{
    const char *const counting[] = {
        "gpu__time_duration.sum",
        "sm__cycles_elapsed.avg",
        "sm__cycles_in_region.sum",
        "lts__cycles_active.sum",
        "gr__cycles_idle.sum",
        "pcie__read_bytes.sum",
        "nvlrx__bytes.sum",
        "dram__bytes_read.sum.per_second",
        "lts__t_sectors.sum.per_cycle_active",
        "smsp__inst_executed.avg.pct_of_peak_sustained_elapsed",
        "l1tex__throughput.avg.pct_of_peak_sustained_active",
        "newunit__things.sum",
    };
    for (size_t i = 0; i < CH_COUNT_OF(counting); i++)
        tap_ok(ch_metric_counts_gaps(counting[i]), "%s counts the gaps", counting[i]);
    tap_ok(!ch_metric_counts_gaps("sm__inst_executed.avg.per_cycle_active"), "ipc does not");
}

static void events_share_metrics(void)
{
    struct ch_plan *plan = plan_of(
        NAMES("flop_count_dp_fma", "overhead_ns", "flop_count_dp", "FLOP_COUNT_DP:scale=2"));
    struct ch_plan *other = plan_of(set_one);
    tap_equal(plan->metric_count, 3, "each metric is planned once");
    tap_ok(plan->id != other->id && plan->parts[0].config_size,
           "plans have their own id and an image");
    const double fma_add_mul[] = {100, 20, 3};
    tap_near(ch_plan_event_value(plan, event_of("flop_count_dp"), fma_add_mul), 223, 0,
             "an FMA is two flops");
    tap_ok(isnan(ch_plan_event_value(plan, event_of("ipc"), fma_add_mul)),
           "an event outside the plan has no value");
    ch_plan_destroy(plan);
    ch_plan_destroy(other);
}

static void bad_plans_are_refused(void)
{
    struct ch_plan *plan;
    const struct ch_event *event = event_of("overhead_ns");
    tap_equal(ch_plan_create("GH100", &event, 1, &plan), CH_EINVAL, "a plan needs a counter");
    event = event_of("sm__pipe_tma_cycles_active");
    tap_equal(ch_plan_create("GA100", &event, 1, &plan), CH_ENOEVENT, "an older chip lacks TMA");
    tap_contains(ch_error_text(), event->name, "and the event is named");
    if (ch_cupti_version() / 100 == 1300)
        tap_ok(ch_event_check_machine(event_of("CTC.TriageCompute.ctc__throughput")) ==
                       CH_ENOSUPPORT &&
                   strstr(ch_error_text(), "cannot collect CTC"),
               "a metric that CUPTI 13.0 lists but cannot collect is refused before any start");
}

static void links_get_passes_of_their_own(void)
{
    struct ch_plan *plan = plan_of(NAMES("pcie_total_data_received", "dram_read_bytes",
                                         "nvlink_total_data_transmitted", "flop_count_sp"));
    tap_ok(plan->passes == 3 && plan->part_count == 2 && plan->parts[1].passes == 1 &&
               plan->parts[1].metric_count == 2,
           "PCIe and NVLink share one pass, after the two of the other events");
    const double ordinary_then_links[] = {7, 1, 10, 100, 512, 16};
    tap_ok(ch_plan_event_value(plan, event_of("pcie_total_data_received"), ordinary_then_links) ==
                   512 &&
               ch_plan_event_value(plan, event_of("flop_count_sp"), ordinary_then_links) == 211,
           "and each event finds its metrics");
    ch_plan_destroy(plan);
    check_plan("a link and the duration", NAMES("pcie__read_bytes", "gpu__time_duration"), 1, true);
}

static void the_refused_metric_is_blamed(void)
{
    struct ch_plan *plan;
    const struct ch_event *events[] = {event_of("dram_read_bytes"),
                                       event_of("CTC.TriageCompute.ctc__throughput")};
    if (ch_plan_create("GH100", events, 2, &plan) == CH_OK) {
        ch_plan_destroy(plan);
        tap_skip("a refused metric is blamed", "this CUPTI refuses none");
        return;
    }
    tap_contains(ch_error_text(), "cannot collect CTC",
                 "a refused metric is blamed, and not the first");
}

static void listed_names_plan(void)
{
    const struct ch_catalogue *catalogue;
    struct ch_listing listing;
    must(ch_catalogue_open("GH100", &catalogue));
    must(ch_listing_create(catalogue, CH_FOR_EVENT_SETS, &listing));
    const struct ch_event **events = calloc(listing.count, sizeof *events);
    tap_require(events);
    size_t facts = 0;
    for (size_t i = 0; i < listing.count; i++) {
        events[i] = event_of(listing.names[i]);
        facts += events[i]->source == CH_SOURCE_LAUNCH;
    }
    struct ch_plan *plan = NULL;
    if (!tap_ok(!facts && ch_plan_create("GH100", events, listing.count, &plan) == CH_OK,
                "all that PAPI lists can be counted, even together"))
        tap_note("%s", ch_error_text());
    ch_plan_destroy(plan);
    free(events);
    ch_listing_free(&listing);
}

/* The value of an event when each of its metrics has the same one. */
static double value_with(const char *name, double metric_value)
{
    struct ch_plan *plan = plan_of(NAMES(name));
    double values[32];
    for (size_t i = 0; i < CH_COUNT_OF(values); i++)
        values[i] = metric_value;
    double value = ch_plan_event_value(plan, event_of(name), values);
    ch_plan_destroy(plan);
    return value;
}

static void nvprof_meanings(void)
{
    const struct {
        const char *name;
        double given, want;
        bool is_ratio;
    } cases[] = {
        {"warp_execution_efficiency", 16, 50, true},
        {"dram_utilization", 70, 7, true},
        {"l2_read_throughput", 1, 96, true},
        {"l2_atomic_throughput", 1, 128, true},
        {"l2_atomic_transactions", 1, 4, false},
        {"global_hit_rate", 5, 50, true},
        {"global_hit_rate", 0, 0, true},
        {"nvlink_overhead_data_received", 0, 0, true},
        {"sysmem_read_bytes", 2, 64, false},
        {"l2_subp1_total_read_sector_queries", 2, 3, false},
        {"inst_executed_fp16_pipe_s3", 8, 2, false},
        {"inst_executed_shared_atomics", 3, 3, false},
        {"inst_replay_overhead", 3, 0, true},
        {"flop_count_hp", 1, 8, false},
        {"flop_count_tensor", 1, 5, false},
        {"stall_pipe_busy", 1, 300.0 / 18, true},
    };
    for (size_t i = 0; i < CH_COUNT_OF(cases); i++)
        tap_ok(value_with(cases[i].name, cases[i].given) == cases[i].want &&
                   event_of(cases[i].name)->is_ratio == cases[i].is_ratio,
               "%s of %g is %g", cases[i].name, cases[i].given, cases[i].want);
    tap_ok(isnan(value_with("global_hit_rate", NAN)), "a missing metric is not hidden");
}

static void every_nvprof_name_plans(void)
{
    size_t planned = 0;
    size_t explained = 0;
    for (size_t i = 0; i < ch_builtin_count; i++) {
        const struct ch_builtin *builtin = &ch_builtins[i];
        const struct ch_event *event;
        if (!builtin->is_nvprofs)
            continue;
        if (ch_event_lookup(builtin->name, &event) != CH_OK) {
            explained += strstr(ch_error_text(), "no equivalent") != NULL;
            continue;
        }
        struct ch_plan *plan = plan_of(NAMES(builtin->name));
        planned += plan->passes && *builtin->unit && ch_builtin_find(builtin->name) == builtin;
        ch_plan_destroy(plan);
    }
    tap_equal(planned, 247, "nvprof names that plan on GH100, each once and with a unit");
    tap_equal(explained, 24, "the others say that they have no equivalent");
}

static void malformed_formulas_are_refused(void)
{
    const struct ch_catalogue *catalogue;
    must(ch_catalogue_open("GH100", &catalogue));
    const char *const texts[] = {"", "1 +", "(1", "1)", "1 2", "* 2"};
    struct ch_formula *formula;
    for (size_t i = 0; i < CH_COUNT_OF(texts); i++)
        tap_equal(ch_formula_create(catalogue, texts[i], &formula), CH_EINVAL,
                  "\"%s\" is no formula", texts[i]);
    must(ch_formula_create(catalogue, "9 - 5 - 3 + 24 / 4 / 2 * (3 + 2)", &formula));
    tap_near(ch_formula_evaluate(formula, NULL, NULL), 16, 0, "operators bind as in C");
    ch_formula_destroy(formula);
}

int main(void)
{
    use_gh100();
    check_plan("ONE", set_one, 1, true);
    check_plan("NINE", set_nine, 9, true);
    check_plan("WORK", set_work, 3, false);
    check_plan("two counts", NAMES("smsp__inst_executed.sum", "dram__bytes_read.sum"), 1, false);
    gaps_are_recognised();
    events_share_metrics();
    bad_plans_are_refused();
    links_get_passes_of_their_own();
    the_refused_metric_is_blamed();
    listed_names_plan();
    nvprof_meanings();
    every_nvprof_name_plans();
    malformed_formulas_are_refused();
    return tap_done();
}
