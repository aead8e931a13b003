#include "events/layouts.h"

#include "base/vector.h"
#include "events/domains.h"
#include "events/host.h"
#include "events/metric.h"

#include <string.h>

/* Measured as docs/performance.md says. Only their proportions matter. */
static const struct {
    uint32_t pass_us, range_us;
} costs[] = {[CH_PASS_TIMES] = {300, 5},
             [CH_PASS_PATCHED] = {500, 30},
             [CH_PASS_QUICK] = {22000, 57},
             [CH_PASS_SLOW] = {26000, 820}};

uint64_t ch_session_cost_us(size_t capacity)
{
    return 150000 + 950 * (uint64_t)capacity;
}

uint64_t ch_layout_cost_us(const struct ch_layout *layout, size_t ranges, size_t capacity)
{
    return (ranges + capacity - 1) / capacity * layout->round_us + ranges * layout->range_us;
}

const struct ch_layout *ch_layouts_cheapest(const struct ch_layouts *layouts, size_t ranges,
                                            uint64_t work_us, bool has_tensor_work)
{
    const struct ch_layout *best = layouts->items;
    uint64_t least = UINT64_MAX;
    for (const struct ch_layout *each = best; each < layouts->items + layouts->count; each++) {
        uint64_t cost = ch_layout_cost_us(each, ranges, ranges) + each->plan.passes * work_us;
        if (cost < least && !(has_tensor_work && each->skips_tensors)) {
            least = cost;
            best = each;
        }
    }
    return best;
}

/* With no `domains`, every pass is taken to be slow. */
static void add_costs(struct ch_layout *layout, struct ch_domains *domains,
                      const struct ch_plan_part *part)
{
    uint8_t *kinds = domains ? malloc(part->passes + 1) : NULL;
    bool is_known = kinds && ch_domains_classify(domains, part, kinds) == CH_OK;
    for (unsigned pass = 0; pass < part->passes; pass++) {
        uint8_t kind = is_known ? kinds[pass] : CH_PASS_SLOW;
        if (kind == CH_PASS_SLOW && layout->avoids_slow)
            kind = CH_PASS_QUICK;
        layout->round_us += costs[kind].pass_us;
        layout->range_us += costs[kind].range_us;
        if (pass < 64 && (is_known ? kind == CH_PASS_PATCHED : layout->plan.patches_kernels))
            layout->patched_passes |= UINT64_C(1) << pass;
    }
    free(kinds);
}

/* Takes over the part's configuration. The counter data keeps the places that `like` has. */
static void add(struct ch_layouts *layouts, struct ch_domains *domains,
                const struct ch_plan_part *part, struct ch_layout like)
{
    struct ch_layout *layout = &layouts->items[layouts->count++];
    *layout = (struct ch_layout){.plan = like.plan,
                                 .counted = *part,
                                 .skips_tensors = like.skips_tensors,
                                 .avoids_slow = like.avoids_slow};
    layout->plan.id = ch_plan_new_id();
    layout->plan.parts[0].config = part->config;
    layout->plan.parts[0].config_size = part->config_size;
    layout->plan.parts[0].passes = layout->plan.passes = part->passes;
    add_costs(layout, domains, part);
}

/* Adds the last one again, with no slow pass. CUPTI's patching of kernels is not known to work from
 * another's configuration. */
static void add_quick(struct ch_layouts *layouts, struct ch_domains *domains)
{
    struct ch_layout like = layouts->items[layouts->count - 1];
    struct ch_plan_part quick = {0};
    like.avoids_slow = true;
    if (domains && !like.plan.patches_kernels &&
        ch_domains_avoid_slow(domains, &like.counted, &quick) == CH_OK)
        add(layouts, domains, &quick, like);
    else
        free(quick.config);
}

static ch_status schedule(const char *chip, struct ch_plan_part *part)
{
    CUpti_Profiler_Host_Object *host = NULL;
    CH_TRY(ch_host_open(chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, part->metrics, part->metric_count,
                        &host));
    ch_status status = ch_host_schedule(host, part);
    ch_host_close(host);
    return status;
}

static ch_status schedule_without_tensors(const struct ch_plan *plan, struct ch_plan_part *lean)
{
    for (size_t i = 0; i < plan->metric_count; i++)
        if (!ch_metric_needs_tensor_work(plan->metrics[i]))
            lean->metrics[lean->metric_count++] = plan->metrics[i];
    for (size_t i = 0; i < plan->probe_count; i++)
        lean->metrics[lean->metric_count++] = plan->probes[i];
    return schedule(plan->chip, lean);
}

/* Every layout's counter data gets a place for the probes, so that they can be summed together. */
static void make_place_for_probes(struct ch_layouts *layouts, const struct ch_plan *plan)
{
    memcpy(layouts->metrics, plan->metrics, plan->metric_count * sizeof *plan->metrics);
    memcpy(layouts->metrics + plan->metric_count, plan->probes,
           plan->probe_count * sizeof *plan->probes);
    for (size_t i = 0; i < layouts->count; i++) {
        struct ch_plan *own = &layouts->items[i].plan;
        own->id = ch_plan_new_id();
        own->parts[0].metrics = layouts->metrics;
        own->parts[0].metric_count = plan->metric_count + plan->probe_count;
    }
}

static void add_lean(struct ch_layouts *layouts, struct ch_domains *domains,
                     const struct ch_plan *plan)
{
    size_t room = plan->metric_count + plan->probe_count;
    layouts->metrics = calloc(2 * room, sizeof *layouts->metrics);
    if (!layouts->metrics)
        return;
    struct ch_plan_part lean = {.metrics = layouts->metrics + room};
    if (schedule_without_tensors(plan, &lean) != CH_OK || lean.passes >= plan->passes) {
        free(lean.config);
        return;
    }
    make_place_for_probes(layouts, plan);
    add(layouts, domains, &lean, (struct ch_layout){layouts->items[0].plan, .skips_tensors = true});
    add_quick(layouts, domains);
}

void ch_layouts_make(const struct ch_plan *plan, struct ch_layouts *layouts)
{
    struct ch_domains opened;
    struct ch_domains *domains = ch_domains_open(plan->chip, &opened) == CH_OK ? &opened : NULL;
    *layouts =
        (struct ch_layouts){.items[0] = {.plan = *plan, .counted = plan->parts[0]}, .count = 1};
    for (size_t i = 0; i < plan->part_count; i++)
        add_costs(&layouts->items[0], domains, &plan->parts[i]);
    if (plan->part_count == 1)
        add_quick(layouts, domains);
    if (plan->part_count == 1 && plan->probe_count)
        add_lean(layouts, domains, plan);
    ch_domains_close(&opened);
}

static ch_status add_probing(struct ch_layouts *probing, struct ch_domains *domains,
                             const struct ch_layout *plain)
{
    struct ch_plan_part part = ch_part_with(&plain->counted, plain->plan.host_probe);
    ch_status status = part.metrics ? schedule(plain->plan.chip, &part) : ch_fail_memory();
    if (status == CH_OK)
        status = ch_domains_check_exact(domains, &plain->counted, &part);
    if (status != CH_OK) {
        free(part.metrics);
        free(part.config);
        return status;
    }
    add(probing, domains, &part, *plain);
    add_quick(probing, domains);
    return CH_OK;
}

/* The program's own kernels run in that pass, and must not be patched. */
static ch_status find_probe_pass(struct ch_layout *layout, const struct ch_domains *domains)
{
    CH_TRY(ch_domains_find_pass(domains, &layout->counted, layout->plan.host_probe,
                                &layout->probe_pass));
    return layout->probe_pass < 64 && !(layout->patched_passes >> layout->probe_pass & 1)
               ? CH_OK
               : ch_fail(CH_ENOSUPPORT, "the probe's pass may patch kernels");
}

void ch_layouts_make_probing(const struct ch_layouts *plain, struct ch_layouts *probing)
{
    const struct ch_plan *plan = &plain->items[0].plan;
    struct ch_domains domains;
    *probing = (struct ch_layouts){.probe_host = true};
    if (!plan->host_probe)
        return;
    ch_status status = ch_domains_open(plan->chip, &domains);
    for (size_t i = 0; status == CH_OK && i < plain->count; i++)
        if (!plain->items[i].avoids_slow)
            status = add_probing(probing, &domains, &plain->items[i]);
    for (size_t i = 0; status == CH_OK && i < probing->count; i++)
        status = find_probe_pass(&probing->items[i], &domains);
    probing->are_usable = status == CH_OK;
    ch_domains_close(&domains);
}

void ch_layouts_free(struct ch_layouts *layouts)
{
    /* The first of the plain ones has the plan's own configuration. */
    for (size_t i = layouts->probe_host ? 0 : 1; i < layouts->count; i++) {
        free(layouts->items[i].counted.config);
        if (layouts->probe_host && !layouts->items[i].avoids_slow)
            free(layouts->items[i].counted.metrics);
    }
    free(layouts->metrics);
}
