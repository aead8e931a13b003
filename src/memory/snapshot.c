#include "memory/snapshot.h"

#include <string.h>

enum { MOST_BYTES = 1 << 20 };

bool ch_snapshot_is_possible(void)
{
    return ch_registry.host_bytes <= MOST_BYTES &&
           ch_registry.plain_pinned_count == ch_registry.host_count;
}

static ch_status find_spans(struct ch_snapshot *snapshot)
{
    struct ch_allocation *const *all;
    size_t count;
    CH_TRY(ch_registry_list(&all, &count));
    for (size_t i = 0; i < count; i++)
        if (all[i]->is_plain_pinned)
            CH_TRY(ch_vector_push(
                &snapshot->spans,
                (struct ch_snapshot_span){(const void *)(uintptr_t)all[i]->base, all[i]->size}));
    return CH_OK;
}

ch_status ch_snapshot_take(struct ch_snapshot *snapshot)
{
    ch_snapshot_drop(snapshot);
    CH_TRY(find_spans(snapshot));
    char *at = snapshot->bytes = malloc(ch_registry.host_bytes);
    if (!at)
        return ch_fail_memory();
    for (size_t i = 0; i < snapshot->spans.count; i++)
        at = mempcpy(at, snapshot->spans.items[i].live, snapshot->spans.items[i].size);
    return CH_OK;
}

void ch_snapshot_drop(struct ch_snapshot *snapshot)
{
    ch_vector_free(&snapshot->spans);
    free(snapshot->bytes);
    *snapshot = (struct ch_snapshot){0};
}

bool ch_snapshot_matches(const struct ch_snapshot *snapshot)
{
    const char *at = snapshot->bytes;
    for (size_t i = 0; at && i < snapshot->spans.count; i++) {
        struct ch_snapshot_span span = snapshot->spans.items[i];
        at = memcmp(at, span.live, span.size) ? NULL : at + span.size;
    }
    return at;
}
