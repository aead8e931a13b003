/* The recipe of every ratio that has one, against CUPTI's evaluation of the same counters summed.
 */
#include "counters/session.h"
#include "events/builtin.h"
#include "events/event.h"
#include "unit/summed_ratios.h"
#include "vendor/device.h"
#include "vendor/driver.h"

/* From ratios_work.cu. They are unlike, and can be run any number of times. */
enum { KERNELS = 3 };
bool ratios_prepare(void);
bool ratios_launch_all(void);

enum { BATCH = 200 };
static char names[4 * BATCH][CH_MAX_METRIC_NAME];
static size_t name_count;

static void consider(const char *base, const char *suffix)
{
    const struct ch_event *event;
    struct ch_terms terms = {0};
    tap_require(name_count < CH_COUNT_OF(names));
    snprintf(names[name_count], sizeof *names, "%s%s", base, suffix);
    /* Links need passes of their own, and names with a dot are made for sampling. */
    if (strchr(base, '.') || strstr(base, "pcie") || strstr(base, "nvl") ||
        ch_event_lookup(names[name_count], &event) != CH_OK || !event->is_ratio)
        return;
    char *recipe = ch_terms_add_ratio(&terms, event);
    name_count += recipe != NULL;
    free(recipe);
    ch_terms_free(&terms);
}

static void choose_names(const struct ch_catalogue *catalogue)
{
    for (size_t i = 0; i < ch_builtin_count; i++)
        consider(ch_builtins[i].name, "");
    for (size_t i = 0; i < catalogue->metric_count; i++)
        if (catalogue->metrics[i].type != CH_METRIC_COUNTER)
            consider(catalogue->metrics[i].name, "");
    consider("lts__t_sectors", ".sum.per_cycle_elapsed");
    consider("l1tex__t_sectors", ".avg.pct_of_peak_sustained_active");
}

static void count(struct ch_session *session, const struct ch_plan *plan)
{
    CUcontext context = NULL;
    must(CH_DRIVER(cuCtxGetCurrent, &context));
    must(ch_session_prepare(session, context, plan, true, KERNELS));
    for (unsigned pass = 0; pass < plan->passes; pass++) {
        must(ch_session_start(session));
        tap_require(ratios_launch_all());
        must(ch_session_stop(session));
    }
    must(ch_session_collect(session, KERNELS));
}

static void check_batch(const char *chip, size_t first)
{
    const char *batch[BATCH + 1] = {0};
    double got[BATCH] = {0}, want[BATCH] = {0};
    size_t wrong = 0, busy = 0, open = 0;
    struct ch_session session = {0};
    for (size_t i = 0; i < BATCH && first + i < name_count; i++)
        batch[i] = names[first + i];
    struct ratios *ratios = ratios_of(chip, batch);
    count(&session, ratios->plan);
    sum_both_ways(ratios, session.image, session.image_size, KERNELS, got, want);
    for (size_t i = 0; batch[i]; i++) {
        bool is_wrong = !isnan(got[i]) && !(fabs(got[i] - want[i]) <= 1e-6 * fabs(want[i]));
        if (is_wrong || isnan(got[i]))
            tap_note("%s: got %.9g, want %.9g", batch[i], got[i], want[i]);
        wrong += is_wrong;
        open += isnan(got[i]);
        busy += want[i] > 0;
    }
    tap_equal(wrong, 0, "%zu ratios in %u passes, of which %zu are above 0, are CUPTI's",
              ratios->count, ratios->plan->passes, busy);
    tap_ok(open <= ratios->count / 10, "%zu of them have no value from their recipe", open);
    ch_session_release(&session);
    ratios_free(ratios);
}

int main(void)
{
    const struct ch_catalogue *catalogue;
    tap_require_gpu();
    must(ch_settings_load());
    must(ch_device_check_counters(0));
    must(ch_catalogue_of_device(0, &catalogue));
    tap_require(ratios_prepare());
    choose_names(catalogue);
    for (size_t first = 0; first < name_count; first += BATCH)
        check_batch(catalogue->chip, first);
    return tap_done();
}
