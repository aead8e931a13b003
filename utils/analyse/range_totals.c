#include "analyse/range_totals.h"

static ch_status add_range(void *context, const struct ch_process *process,
                           const struct ch_record *record)
{
    (void)process;
    const struct ch_record_range *range = &record->range;
    struct ch_range_total total = {.start_ns = range->start_ns,
                                   .end_ns = range->end_ns,
                                   .offset = record->offset,
                                   .thread = range->kind == CH_RANGE_PUSH_POP ? range->thread : 0};
    return range->kind == CH_RANGE_MARK
               ? CH_OK
               : ch_vector_push(&((struct ch_range_totals *)context)->ranges, total);
}

static int starts_earlier(const void *left, const void *right)
{
    uint64_t a = ((const struct ch_range_total *)left)->start_ns,
             b = ((const struct ch_range_total *)right)->start_ns;
    return (a > b) - (a < b);
}

static ch_status link_ranges(struct ch_range_totals *totals)
{
    struct ch_range_total *ranges = totals->ranges.items;
    qsort(ranges, totals->ranges.count, sizeof *ranges, starts_earlier);
    for (size_t i = 0; i < totals->ranges.count; i++) {
        struct ch_range_total *outer = i ? &ranges[i - 1] : NULL;
        while (outer && outer->end_ns <= ranges[i].start_ns)
            outer = outer->outer;
        ranges[i].outer = outer;
        CH_TRY(ch_map_put(&totals->by_offset, ranges[i].offset, &ranges[i]));
    }
    return CH_OK;
}

static struct ch_range_total *last_started(const struct ch_range_totals *totals, uint64_t ns)
{
    struct ch_range_total *first = totals->ranges.items, *last = NULL;
    for (size_t count = totals->ranges.count; count;) {
        size_t half = count / 2;
        bool has_started = first[half].start_ns <= ns;
        last = has_started ? &first[half] : last;
        first += has_started ? half + 1 : 0;
        count = has_started ? count - half - 1 : half;
    }
    return last;
}

/* The row of a whole graph stands for its kernels. */
static ch_status add_launch(void *context, const struct ch_kernel_row *row)
{
    const struct ch_range_totals *totals = context;
    if (!row->call || row->is_in_whole_graph)
        return CH_OK;
    uint64_t ns = row->call->start_ns;
    for (struct ch_range_total *range = last_started(totals, ns); range; range = range->outer)
        if (ns < range->end_ns && (!range->thread || range->thread == row->thread))
            CH_TRY(ch_tally_add_in_range(&range->tally, row, totals->event_count, 0));
    return CH_OK;
}

ch_status ch_range_totals_read(const struct ch_run *run, const struct ch_process *process,
                               struct ch_range_totals *totals)
{
    *totals = (struct ch_range_totals){.event_count = run->events.count};
    CH_TRY(ch_process_each(process, CH_RECORD_RANGE, add_range, totals));
    if (!totals->ranges.count)
        return CH_OK;
    CH_TRY(link_ranges(totals));
    return ch_process_rows(run, process, &(struct ch_row_visitor){.kernel = add_launch}, totals);
}

void ch_range_totals_free(struct ch_range_totals *totals)
{
    for (size_t i = 0; i < totals->ranges.count; i++)
        ch_tally_free(&totals->ranges.items[i].tally);
    ch_vector_free(&totals->ranges);
    ch_map_free(&totals->by_offset, NULL);
}

const struct ch_tally *ch_range_totals_of(const struct ch_range_totals *totals,
                                          const struct ch_record *record)
{
    const struct ch_range_total *total = ch_map_get(&totals->by_offset, record->offset);
    return total ? &total->tally : NULL;
}
