#include "read/sorter.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_CHUNK_SIZE = 256 << 10, READ_AHEAD = 256, DIGITS = 256 };

/* One sorted chunk in the temporary file. Places count entries. */
struct ch_sorted_part {
    uint64_t place, end;
    size_t at, count;
    struct ch_sort_entry entries[READ_AHEAD];
};

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static ch_status fail_spill(void)
{
    return ch_fail(CH_ESYSTEM, "cannot sort in %s: %s. Set TMPDIR to a folder with room",
                   temporary_folder(), strerror(errno));
}

static ch_status open_spill(struct ch_sorter *sorter)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cudahook-XXXXXX", temporary_folder());
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return fail_spill();
    unlink(path);
    sorter->spill = fdopen(descriptor, "w+");
    if (sorter->spill)
        return CH_OK;
    close(descriptor);
    return ch_fail_memory();
}

static void sort_by_digit(const struct ch_sort_entry *from, struct ch_sort_entry *to, size_t count,
                          unsigned shift)
{
    size_t places[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].key >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].key >> shift) % DIGITS]++] = from[i];
}

/* A radix sort, which keeps order, and takes a fraction of the time of qsort(). */
static ch_status sort_chunk(struct ch_sort_entry *entries, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= entries[i].key ^ entries[0].key;
    if (!differing)
        return CH_OK;
    struct ch_sort_entry *spare = calloc(count, sizeof *spare), *from = entries;
    if (!spare)
        return ch_fail_memory();
    for (unsigned shift = 0; shift < 64; shift += CHAR_BIT) {
        if (!((differing >> shift) % DIGITS))
            continue;
        struct ch_sort_entry *to = from == entries ? spare : entries;
        sort_by_digit(from, to, count, shift);
        from = to;
    }
    if (from != entries)
        memcpy(entries, from, count * sizeof *entries);
    free(spare);
    return CH_OK;
}

static ch_status spill_chunk(struct ch_sorter *sorter)
{
    size_t count = sorter->chunk.count;
    if (!sorter->spill)
        CH_TRY(open_spill(sorter));
    CH_TRY(sort_chunk(sorter->chunk.items, count));
    if (fwrite(sorter->chunk.items, sizeof *sorter->chunk.items, count, sorter->spill) != count ||
        fflush(sorter->spill))
        return fail_spill();
    CH_TRY(ch_vector_reserve(&sorter->heap, 1));
    struct ch_sorted_part *part = calloc(1, sizeof *part);
    if (!part)
        return ch_fail_memory();
    part->place = sorter->spilled;
    part->end = sorter->spilled += count;
    sorter->heap.items[sorter->heap.count++] = part;
    sorter->chunk.count = 0;
    return CH_OK;
}

ch_status ch_sorter_add(struct ch_sorter *sorter, uint64_t key, uint64_t value)
{
    if (sorter->chunk.count == (sorter->chunk_size ? sorter->chunk_size : USUAL_CHUNK_SIZE))
        CH_TRY(spill_chunk(sorter));
    return ch_vector_push(&sorter->chunk, (struct ch_sort_entry){key, value});
}

static ch_status refill(const struct ch_sorter *sorter, struct ch_sorted_part *part)
{
    part->at = 0;
    part->count = CH_MIN(part->end - part->place, READ_AHEAD);
    size_t size = part->count * sizeof *part->entries;
    off_t offset = (off_t)(part->place * sizeof *part->entries);
    part->place += part->count;
    return pread(fileno(sorter->spill), part->entries, size, offset) == (ssize_t)size
               ? CH_OK
               : fail_spill();
}

static bool comes_first(const struct ch_sorted_part *a, const struct ch_sorted_part *b)
{
    uint64_t key_a = a->entries[a->at].key, key_b = b->entries[b->at].key;
    return key_a != key_b ? key_a < key_b : a->end < b->end;
}

static void sift_down(struct ch_sorter *sorter, size_t at)
{
    struct ch_sorted_part **heap = sorter->heap.items;
    for (size_t child; (child = 2 * at + 1) < sorter->heap.count; at = child) {
        child += child + 1 < sorter->heap.count && comes_first(heap[child + 1], heap[child]);
        if (!comes_first(heap[child], heap[at]))
            return;
        struct ch_sorted_part *parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

ch_status ch_sorter_sort(struct ch_sorter *sorter)
{
    if (!sorter->spill)
        return sort_chunk(sorter->chunk.items, sorter->chunk.count);
    CH_TRY(spill_chunk(sorter));
    ch_vector_free(&sorter->chunk);
    for (size_t i = sorter->heap.count; i-- > 0;) {
        CH_TRY(refill(sorter, sorter->heap.items[i]));
        sift_down(sorter, i);
    }
    return CH_OK;
}

bool ch_sorter_next(struct ch_sorter *sorter, struct ch_sort_entry *entry)
{
    if (sorter->taken < sorter->chunk.count) {
        *entry = sorter->chunk.items[sorter->taken++];
        return true;
    }
    if (!sorter->heap.count || sorter->status != CH_OK)
        return false;
    struct ch_sorted_part *part = sorter->heap.items[0];
    *entry = part->entries[part->at++];
    if (part->at == part->count && part->place < part->end) {
        sorter->status = refill(sorter, part);
    } else if (part->at == part->count) {
        ch_vector_remove(&sorter->heap, 0);
        free(part);
    }
    sift_down(sorter, 0);
    return true;
}

void ch_sorter_free(struct ch_sorter *sorter)
{
    for (size_t i = 0; i < sorter->heap.count; i++)
        free(sorter->heap.items[i]);
    ch_vector_free(&sorter->heap);
    ch_vector_free(&sorter->chunk);
    if (sorter->spill)
        fclose(sorter->spill);
    *sorter = (struct ch_sorter){0};
}
