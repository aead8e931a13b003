#include "events/plans.h"

#include "base/vector.h"

#include <string.h>

enum { PLAIN, PROBING, KINDS };

struct entry {
    struct ch_plan *plan;
    struct ch_layouts *layouts; /* of each kind */
    const struct ch_event **events;
    size_t count;
    unsigned holders;
};

static CH_VECTOR(struct entry) entries;

static ch_status add(const char *chip, const struct ch_event *const *events, size_t count)
{
    enum { MOST_KEPT = 16 };
    if (entries.count >= MOST_KEPT)
        ch_plans_trim();
    CH_TRY(ch_vector_reserve(&entries, 1));
    struct entry entry = {.events = calloc(count, sizeof(struct ch_event *)),
                          .layouts = calloc(KINDS, sizeof *entry.layouts),
                          .count = count};
    ch_status status = entry.events && entry.layouts
                           ? ch_plan_create(chip, events, count, &entry.plan)
                           : ch_fail_memory();
    if (status != CH_OK) {
        free(entry.events);
        free(entry.layouts);
        return status;
    }
    memcpy(entry.events, events, count * sizeof(struct ch_event *));
    entries.items[entries.count++] = entry;
    return CH_OK;
}

static struct entry *find(const char *chip, const struct ch_event *const *events, size_t count)
{
    for (size_t i = 0; i < entries.count; i++) {
        struct entry *entry = &entries.items[i];
        if (entry->count == count && !strcmp(entry->plan->chip, chip) &&
            !memcmp(entry->events, events, count * sizeof(struct ch_event *)))
            return entry;
    }
    return NULL;
}

ch_status ch_plans_acquire(const char *chip, const struct ch_event *const *events, size_t count,
                           const struct ch_plan **plan)
{
    struct entry *entry = find(chip, events, count);
    if (!entry) {
        CH_TRY(add(chip, events, count));
        entry = &entries.items[entries.count - 1];
    }
    entry->holders++;
    *plan = entry->plan;
    return CH_OK;
}

void ch_plans_release(const struct ch_plan *plan)
{
    for (size_t i = 0; i < entries.count; i++)
        entries.items[i].holders -= entries.items[i].plan == plan;
}

static struct ch_layouts *layouts_of(const struct ch_plan *plan)
{
    const struct entry *entry = entries.items;
    while (entry->plan != plan)
        entry++;
    return entry->layouts;
}

const struct ch_layouts *ch_plans_layouts(const struct ch_plan *plan)
{
    struct ch_layouts *plain = &layouts_of(plan)[PLAIN];
    if (!plain->count)
        ch_layouts_make(plan, plain);
    return plain;
}

const struct ch_layouts *ch_plans_probing_layouts(const struct ch_plan *plan)
{
    struct ch_layouts *probing = &layouts_of(plan)[PROBING];
    if (!probing->probe_host)
        ch_layouts_make_probing(ch_plans_layouts(plan), probing);
    return probing->are_usable ? probing : NULL;
}

const struct ch_plan *ch_plans_keep_schedule(const struct ch_plan *plan, uint64_t id)
{
    const struct ch_plan *probing = &layouts_of(plan)[PROBING].items->plan;
    return probing->id == id && probing->passes == plan->passes ? probing : plan;
}

void ch_plans_trim(void)
{
    for (size_t i = entries.count; i-- > 0;) {
        if (entries.items[i].holders)
            continue;
        ch_layouts_free(&entries.items[i].layouts[PLAIN]);
        ch_layouts_free(&entries.items[i].layouts[PROBING]);
        free(entries.items[i].layouts);
        ch_plan_destroy(entries.items[i].plan);
        free(entries.items[i].events);
        ch_vector_remove(&entries, i);
    }
    if (!entries.count)
        ch_vector_free(&entries);
}
