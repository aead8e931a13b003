/* A comparison as JSON. Its keys are released (docs/diff.md): add to them, and change none. */
#include "write/diff.h"
#include "write/report.h"

enum { VERSION = 1 };

static const char *const sides[] = {"a", "b"};

static void put_counters(struct ch_json *json, const struct ch_change *change)
{
    ch_json_open(json, "counters", '[');
    for (size_t i = 0; i < change->counters.count; i++) {
        const struct ch_counter_change *counter = &change->counters.items[i];
        ch_json_open(json, NULL, '{');
        ch_json_put_text(json, "name", counter->event->name);
        ch_json_put_text(json, "unit", counter->event->unit);
        for (int side = 0; side < 2; side++)
            ch_json_put_real(json, sides[side], counter->values[side]);
        ch_json_close(json, '}');
    }
    ch_json_close(json, ']');
}

static void put_change(struct ch_json *json, const struct ch_diff *diff,
                       const struct ch_change *change)
{
    ch_json_open(json, NULL, '{');
    ch_json_put_text(json, "name", change->name);
    ch_json_put_text(json, "domain", change->domain);
    for (int side = 0; side < 2; side++) {
        ch_json_open(json, sides[side], '{');
        ch_json_put_text(json, "full_name",
                         change->kernels[side] ? change->kernels[side]->name : NULL);
        ch_json_put_count(json, "count", change->counts[side]);
        ch_json_put_real(json, "gpu_ns", change->ns[side] ? (double)change->ns[side] : NAN);
        if (change->kernels[side])
            ch_report_put_rates(diff->reports[side], change->kernels[side], json);
        ch_json_close(json, '}');
    }
    ch_json_put_real(json, "percent", ch_change_percent(change));
    ch_json_put_real(json, "spread_ns", change->spread_ns);
    ch_json_put_text(json, "verdict", ch_verdict_key(change->verdict));
    put_counters(json, change);
    ch_json_close(json, '}');
}

static void put_changes(struct ch_json *json, const struct ch_diff *diff, const char *key,
                        const struct ch_change *changes, size_t count)
{
    ch_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        put_change(json, diff, &changes[i]);
    ch_json_close(json, ']');
}

static void put_finding(struct ch_json *json, const struct ch_finding_change *change)
{
    const struct ch_finding *const *both = change->findings, *latest = both[both[1] != NULL];
    ch_json_open(json, NULL, '{');
    ch_json_put_text(json, "rule", latest->key.rule);
    ch_json_put_text(json, "kernel", latest->key.kernel ? latest->key.kernel->short_name : NULL);
    ch_json_put_text(json, "state", !both[0] ? "new" : !both[1] ? "gone" : "stays");
    ch_json_put_text(json, "title", latest->title);
    ch_json_put_text(json, "evidence", latest->evidence);
    ch_json_open(json, "stake_ns", '{');
    for (int side = 0; side < 2; side++)
        ch_json_put_real(json, sides[side], both[side] ? round(both[side]->stake_ns) : NAN);
    ch_json_close(json, '}');
    ch_json_close(json, '}');
}

void ch_diff_put_json(const struct ch_diff *diff, size_t top, struct ch_json *json)
{
    ch_json_put_count(json, "version", VERSION);
    ch_json_open(json, "warnings", '[');
    for (size_t i = 0; i < diff->warnings.count; i++)
        ch_json_put_text(json, NULL, diff->warnings.items[i]);
    ch_json_close(json, ']');
    for (int side = 0; side < 2; side++) {
        ch_json_open(json, sides[side], '{');
        ch_json_put_text(json, "command", ch_run_main_process(diff->reports[side]->run)->command);
        ch_report_put_wall(diff->reports[side], json);
        ch_json_close(json, '}');
    }
    put_changes(json, diff, "totals", diff->totals, CH_TOTAL_COUNT);
    put_changes(json, diff, "kernels", diff->kernels.items, CH_MIN(diff->kernels.count, top));
    put_changes(json, diff, "ranges", diff->ranges.items, CH_MIN(diff->ranges.count, top));
    ch_json_open(json, "findings", '[');
    for (size_t i = 0; i < CH_MIN(diff->findings.count, top); i++)
        put_finding(json, &diff->findings.items[i]);
    ch_json_close(json, ']');
    ch_json_open(json, "row_counts", '{');
    ch_json_put_count(json, "kernels", diff->kernels.count);
    ch_json_put_count(json, "ranges", diff->ranges.count);
    ch_json_put_count(json, "findings", diff->findings.count);
    ch_json_close(json, '}');
}
