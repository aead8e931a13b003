#include "analyse/own_time.h"

#include "analyse/tally.h"

#include <string.h>

static ch_status add_stretch(void *context, const struct ch_process *process,
                             const struct ch_record *record)
{
    (void)process;
    struct ch_own_time *own = context;
    struct ch_own_stretch stretch = {.start_ns = record->overhead.start_ns,
                                     .end_ns = record->overhead.end_ns};
    return stretch.start_ns < stretch.end_ns ? ch_vector_push(&own->stretches, stretch) : CH_OK;
}

static ch_status add_rerun(void *own, const struct ch_process *process,
                           const struct ch_record *record)
{
    const char *what = ch_process_string(process, record->overhead.what);
    return !strcmp(what, "backup") || !strcmp(what, "replay") ? add_stretch(own, process, record)
                                                              : CH_OK;
}

static int by_start(const void *left, const void *right)
{
    const struct ch_own_stretch *a = left, *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

/* Takes at least one, and returns how many are left. */
static size_t merge(struct ch_own_stretch *stretches, size_t count)
{
    qsort(stretches, count, sizeof *stretches, by_start);
    struct ch_own_stretch *last = stretches;
    for (size_t i = 1; i < count; i++) {
        if (stretches[i].start_ns <= last->end_ns) {
            last->end_ns = CH_MAX(last->end_ns, stretches[i].end_ns);
        } else {
            stretches[i].earlier_ns = last->earlier_ns + (last->end_ns - last->start_ns);
            *++last = stretches[i];
        }
    }
    return (size_t)(last - stretches) + 1;
}

ch_status ch_own_time_read(const struct ch_process *process, enum ch_own_kinds kinds,
                           struct ch_own_time *own)
{
    *own = (struct ch_own_time){0};
    CH_TRY(ch_process_each(process, CH_RECORD_OVERHEAD,
                           kinds == CH_ALL_OWN_WORK ? add_stretch : add_rerun, own));
    if (own->stretches.count)
        own->stretches.count = merge(own->stretches.items, own->stretches.count);
    return CH_OK;
}

void ch_own_time_free(struct ch_own_time *own)
{
    ch_vector_free(&own->stretches);
}

static uint64_t own_time_before(const struct ch_own_time *own, uint64_t time_ns)
{
    size_t low = 0, high = own->stretches.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (own->stretches.items[middle].start_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return 0;
    const struct ch_own_stretch *last = &own->stretches.items[low - 1];
    return last->earlier_ns + (CH_MIN(last->end_ns, time_ns) - last->start_ns);
}

uint64_t ch_own_time_between(const struct ch_own_time *own, uint64_t start_ns, uint64_t end_ns)
{
    return ch_elapsed(own_time_before(own, start_ns), own_time_before(own, end_ns));
}
