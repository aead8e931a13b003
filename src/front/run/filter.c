#include "front/run/filter.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/map.h"
#include "base/pattern.h"
#include "base/settings.h"
#include "base/vector.h"
#include "record/scope.h"
#include "record/writer.h"

#include <stdio.h>
#include <string.h>

static struct pattern {
    bool is_set;
    regex_t regex;
} wanted, excluded;

static bool is_set;
static struct ch_map answers; /* from a symbol's hash to whether it is wanted */

static struct counts {
    int64_t skipped, selected;
    struct ch_map classes; /* from a class's key to how many of it were selected */
} counts, set_aside;

static ch_status compile(enum ch_setting setting, struct pattern *pattern)
{
    const char *text = ch_setting_text(setting);
    if (pattern->is_set)
        regfree(&pattern->regex);
    pattern->is_set = false;
    if (*text && regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB) != 0)
        return ch_fail(CH_EINVAL, "%s=%.80s: give an extended regular expression",
                       ch_setting_variable(setting), text);
    pattern->is_set = *text != '\0';
    return CH_OK;
}

ch_status ch_filter_load(void)
{
    static const struct {
        enum ch_setting setting;
        const char *flag, *neutral;
    } filters[] = {{CH_SETTING_KERNEL, "kernel", ""},
                   {CH_SETTING_EXCLUDE, "exclude", ""},
                   {CH_SETTING_NVTX, "nvtx", ""},
                   {CH_SETTING_SKIP, "skip", "0"},
                   {CH_SETTING_PER_CLASS, "per-class", "-1"},
                   {CH_SETTING_LAUNCHES, "count", "-1"}};
    ch_map_free(&answers, NULL);
    CH_TRY(compile(CH_SETTING_KERNEL, &wanted));
    CH_TRY(compile(CH_SETTING_EXCLUDE, &excluded));
    char text[2048] = "";
    for (size_t i = 0; i < CH_COUNT_OF(filters); i++) {
        const char *value = ch_setting_text(filters[i].setting);
        size_t used = strlen(text);
        if (*value && strcmp(value, filters[i].neutral) != 0)
            snprintf(text + used, sizeof text - used, " --%s %.300s", filters[i].flag, value);
    }
    is_set = *text != '\0';
    if (is_set)
        ch_store_write(&(struct ch_record_filter){.text = ch_store_string(text + 1)});
    return CH_OK;
}

bool ch_filter_is_set(void)
{
    return is_set;
}

bool ch_filter_is_in_scope(void)
{
    const char *range = ch_setting_text(CH_SETTING_NVTX);
    return ch_scope_is_collecting() && (!*range || ch_scope_is_in_range(range));
}

static bool wants_unknown_kernel(void)
{
    static const char message[] = "a launch whose kernels cannot be looked into, such as a graph "
                                  "that cannot be replayed, is never selected by --kernel";
    static bool has_told;
    if (wanted.is_set && !has_told) {
        ch_log("%s", message);
        ch_store_error("not selected", "", 0, message);
        has_told = true;
    }
    return !wanted.is_set;
}

bool ch_filter_wants_kernel(const char *name, const char *symbol)
{
    static bool yes = true, no = false;
    if (!name)
        return wants_unknown_kernel();
    if (!wanted.is_set && !excluded.is_set)
        return true;
    uint64_t key = ch_hash_text(symbol);
    bool *answer = ch_map_get(&answers, key);
    if (answer)
        return *answer;
    bool is_wanted = (!wanted.is_set || ch_pattern_matches_kernel(&wanted.regex, name, symbol)) &&
                     !(excluded.is_set && ch_pattern_matches_kernel(&excluded.regex, name, symbol));
    (void)ch_map_put(&answers, key, is_wanted ? &yes : &no); /* else it is worked out again */
    return is_wanted;
}

static uint64_t key_of_class(int device, const struct ch_kernel_shape *shape)
{
    uint32_t words[sizeof *shape / sizeof(uint32_t)];
    memcpy(words, shape, sizeof words);
    uint64_t key = (uint64_t)device + 1;
    for (size_t i = 0; i < CH_COUNT_OF(words); i++)
        key = ch_hash_add(key, words[i]);
    return key;
}

/* With no memory to count a class in, too many of it are selected rather than too few. */
static bool take_from_class(uint64_t key, int64_t most)
{
    int64_t *taken = ch_map_get(&counts.classes, key);
    if (!taken) {
        taken = calloc(1, sizeof *taken);
        if (!taken || ch_map_put(&counts.classes, key, taken) != CH_OK) {
            free(taken);
            return true;
        }
    }
    return *taken < most && ++*taken;
}

struct ch_verdict ch_filter_count(int device, const struct ch_kernel_shape *shape)
{
    int64_t most = ch_setting_number(CH_SETTING_LAUNCHES);
    int64_t most_of_class = ch_setting_number(CH_SETTING_PER_CLASS);
    if (counts.skipped < ch_setting_number(CH_SETTING_SKIP)) {
        counts.skipped++;
        return (struct ch_verdict){.outcome = CH_SKIPPED};
    }
    uint64_t key = key_of_class(device, shape);
    if (counts.selected == most || (most_of_class >= 0 && !take_from_class(key, most_of_class)))
        return (struct ch_verdict){.outcome = CH_PASSED_OVER};
    counts.selected++;
    return (struct ch_verdict){CH_SELECTED, key};
}

void ch_filter_undo(struct ch_verdict verdict)
{
    counts.skipped -= verdict.outcome == CH_SKIPPED;
    if (verdict.outcome != CH_SELECTED)
        return;
    counts.selected--;
    int64_t *taken = ch_map_get(&counts.classes, verdict.class_key);
    if (taken)
        --*taken;
}

void ch_filter_set_counts_aside(void)
{
    set_aside = counts;
    counts = (struct counts){0};
}

void ch_filter_restore_counts(void)
{
    ch_map_free(&counts.classes, free);
    counts = set_aside;
}
