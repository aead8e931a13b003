/* Groups and formulas on every chip that the real CUPTI has metrics for. */
#include "base/vector.h"
#include "event_sets.h"
#include "events/builtin.h"
#include "events/groups.h"
#include "events/metric.h"
#include "vendor/cupti.h"

/* ch_event_lookup() keeps to one chip in a process. Gives false if the chip lacks the event. */
static bool compile(const struct ch_catalogue *chip, const char *name, struct ch_formula **formula)
{
    const struct ch_builtin *builtin = ch_builtin_find(name);
    const char *text;
    *formula = NULL;
    return (builtin ? ch_builtin_compile(builtin, chip, formula, &text)
                    : ch_formula_create(chip, name, formula)) == CH_OK;
}

static bool has_metric_with(const struct ch_catalogue *chip, const char *part)
{
    for (size_t i = 0; i < chip->metric_count; i++)
        if (strstr(chip->metrics[i].name, part))
            return true;
    return false;
}

/* An event may be missing only where the hardware has nothing of its kind. */
static bool truly_lacks(const struct ch_catalogue *chip, const char *event)
{
    static const char *const kinds[][2] = {
        {"dram_read_bytes", "dram__"},
        {"dram_write_bytes", "dram__"},
        {"dram_peak_percent", "dram__"},
        {"l2_hit_percent", "dram__"},
        {"flop_count_tensor", "ops_path_tensor"},
        {"flop_count_tensor_fp64", "tensor_src_fp64"},
        {"flop_count_tensor_tf32", "tensor_src_tf32"},
        {"flop_count_tensor_bf16", "tensor_src_bf16"},
        {"flop_count_tensor_fp16", "tensor_src_fp16"},
        {"flop_count_tensor_fp8", "fp8"},
        {"op_count_tensor_int8", "tensor_src_int8"},
        {"stall_constant_memory_dependency", "imc_miss"},
        {"stall_texture", "tex_throttle"},
    };
    for (size_t i = 0; i < CH_COUNT_OF(kinds); i++)
        if (!strcmp(kinds[i][0], event))
            return !has_metric_with(chip, kinds[i][1]);
    return false;
}

static bool plans(const struct ch_catalogue *chip, const char *const *names)
{
    struct ch_formula *formulas[CH_MAX_SET_EVENTS] = {0};
    struct ch_event events[CH_MAX_SET_EVENTS];
    const struct ch_event *list[CH_MAX_SET_EVENTS];
    size_t count = 0;
    bool is_right = true;
    for (; *names; names++) {
        if (compile(chip, *names, &formulas[count])) {
            events[count] = (struct ch_event){.name = *names, .formula = formulas[count]};
            list[count] = &events[count];
            count++;
        } else {
            is_right &= truly_lacks(chip, *names);
        }
    }
    struct ch_plan *plan = NULL;
    is_right = is_right && count && ch_plan_create(chip->chip, list, count, &plan) == CH_OK;
    if (!is_right)
        tap_note("%s", ch_error_text());
    ch_plan_destroy(plan);
    while (count)
        ch_formula_destroy(formulas[--count]);
    return is_right;
}

static double one_if_it_is(const struct ch_step *step, const void *base)
{
    return !strncmp(step->metric, base, strlen(base)) && step->metric[strlen(base)] == '.';
}

static double one(const struct ch_step *step, const void *unused)
{
    (void)step, (void)unused;
    return 1;
}

static double value(const struct ch_catalogue *chip, const char *event,
                    double (*value_of)(const struct ch_step *, const void *), const char *base)
{
    struct ch_formula *formula;
    double result =
        compile(chip, event, &formula) ? ch_formula_evaluate(formula, value_of, base) : 0;
    ch_formula_destroy(formula);
    return result;
}

/* Whether the event has each metric with that start exactly once, but for those that are left out.
 */
static bool covers(const struct ch_catalogue *chip, const char *event, const char *start,
                   const char *const *left_out)
{
    bool is_right = true;
    for (size_t i = 0; i < chip->metric_count; i++) {
        const char *name = chip->metrics[i].name;
        if (strncmp(name, start, strlen(start)) != 0)
            continue;
        double want = 1;
        for (const char *const *part = left_out; *part; part++)
            want = strstr(name, *part) ? 0 : want;
        if (value(chip, event, one_if_it_is, name) != want) {
            tap_note("%s should have %s %g times", event, name, want);
            is_right = false;
        }
    }
    return is_right;
}

static double all_stall_shares(const struct ch_catalogue *chip)
{
    double sum = 0;
    for (size_t i = 0; i < ch_group_count; i++)
        for (const char *const *name = ch_groups[i].events;
             !strcmp(ch_groups[i].name, "stalls") && *name; name++)
            sum += value(chip, *name, one, NULL);
    return sum;
}

/* One counter of each unit, beside an ordinary one. */
static bool units_go_together(const struct ch_catalogue *chip)
{
    char texts[24][CH_MAX_METRIC_NAME];
    const char *names[CH_COUNT_OF(texts) + 1] = {0};
    size_t count = 0;
    for (size_t i = 0; i < chip->metric_count && count < CH_COUNT_OF(texts); i++) {
        const struct ch_metric *metric = &chip->metrics[i];
        if (metric->type != CH_METRIC_COUNTER || ch_metric_is_for_sampling(metric->name) ||
            (count && !strncmp(names[count - 1], metric->name, strcspn(metric->name, "_") + 1)))
            continue;
        snprintf(texts[count], sizeof *texts, "%s.sum", metric->name);
        names[count] = texts[count];
        count++;
    }
    return plans(chip, names);
}

static void check_chip(const struct ch_catalogue *chip)
{
    static const char ffma2[] = "smsp__sass_thread_inst_executed_op_ffma2_pred_on";
    for (size_t i = 0; i < ch_group_count; i++)
        tap_ok(plans(chip, ch_groups[i].events), "%s: %s plans, less what the chip lacks",
               chip->chip, ch_groups[i].name);
    tap_ok(covers(chip, "flop_count_tensor", "sm__ops_path_tensor_src_",
                  NAMES("_int", "sparsity", "realtime")),
           "%s: flop_count_tensor has each floating type once", chip->chip);
    tap_ok(covers(chip, "warp_stall_cycles", "smsp__warps_issue_stalled_",
                  NAMES("stalled_selected", "_pipe_l1tex", "_pipe_mio")),
           "%s: every reason for a stall is counted once", chip->chip);
    tap_near(all_stall_shares(chip), 100, 1e-12, "%s: and is in one stall_* name", chip->chip);
    tap_ok(units_go_together(chip), "%s: the metrics of all units plan together", chip->chip);
    if (ch_catalogue_find(chip, ffma2))
        tap_near(value(chip, "flop_count_sp", one_if_it_is, ffma2), 4, 0,
                 "%s: an FFMA2 is four flops", chip->chip);
}

int main(void)
{
    must(ch_cupti_load_profiler());
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetSupportedChips_Params, known, .pPriv = NULL);
    must(CH_CUPTI(cuptiProfilerHostGetSupportedChips, &known));
    for (size_t i = 0; i < known.numChips; i++) {
        const char *name = known.ppChipNames[i];
        const struct ch_catalogue *chip;
        /* CUPTI also names chips that it has no metrics for: Xavier, and those before Volta. */
        if (!strncmp(name, "GM", 2) || !strncmp(name, "GP", 2) || !strcmp(name, "GV11B") ||
            (name[0] == 'T' && name[1] != 'U')) {
            __lsan_disable(); /* CUPTI leaks the host object that it fails to set up */
            tap_equal(ch_catalogue_open(name, &chip), CH_ENOSUPPORT, "%s is refused", name);
            __lsan_enable();
            continue;
        }
        must(ch_catalogue_open(name, &chip));
        check_chip(chip);
    }
    return tap_done();
}
