#include "analyse/open_ranges.h"

#include "analyse/names.h"

struct ch_range_key ch_range_key_of(struct ch_report *report, const struct ch_process *process,
                                    ch_string_id domain, ch_string_id name)
{
    const char *text = ch_process_string(process, name);
    return (struct ch_range_key){ch_texts_share(&report->texts, ch_process_string(process, domain)),
                                 report->options.joins_ranges
                                     ? ch_texts_adopt(&report->texts, ch_name_without_numbers(text))
                                     : ch_texts_share(&report->texts, text)};
}

struct ch_report_range *ch_report_find_range(struct ch_report *report, struct ch_range_key key)
{
    return key.domain && key.name ? CH_KEYED_FIND(&report->ranges, key, struct ch_report_range)
                                  : NULL;
}

/* Leaves the list as it is if the range is open already. */
static ch_status open_range(struct ch_open_ranges *known, struct ch_report_range *range,
                            const struct ch_open_range **innermost)
{
    for (const struct ch_open_range *open = *innermost; open; open = open->outer)
        if (open->range == range)
            return CH_OK;
    CH_TRY(ch_vector_reserve(&known->owned, 1));
    struct ch_open_range *open = malloc(sizeof *open);
    if (!open)
        return ch_fail_memory();
    *open = (struct ch_open_range){range, *innermost};
    *innermost = known->owned.items[known->owned.count++] = open;
    return CH_OK;
}

ch_status ch_open_ranges_find(struct ch_open_ranges *known, struct ch_report *report,
                              const struct ch_process *process, ch_scope_id id,
                              const struct ch_open_range **innermost)
{
    const struct ch_record_scope *scope;
    for (; !(*innermost = ch_map_get(&known->by_scope, id)) &&
           (scope = ch_process_scope(process, id));
         id = scope->parent)
        CH_TRY(ch_vector_push(&known->unknown, scope));
    while (known->unknown.count) {
        scope = known->unknown.items[--known->unknown.count];
        struct ch_report_range *range = ch_report_find_range(
            report, ch_range_key_of(report, process, scope->domain, scope->name));
        if (!range)
            return ch_fail_memory();
        CH_TRY(open_range(known, range, innermost));
        CH_TRY(ch_map_put(&known->by_scope, scope->id, (void *)*innermost));
    }
    return CH_OK;
}

void ch_open_ranges_free(struct ch_open_ranges *known)
{
    for (size_t i = 0; i < known->owned.count; i++)
        free(known->owned.items[i]);
    ch_vector_free(&known->owned);
    ch_vector_free(&known->unknown);
    ch_map_free(&known->by_scope, NULL);
}
