#include "services/sass/records.h"

#include <string.h>

enum { PIECE_BYTES = 2 << 20, MOST_RECORD_BYTES = CH_MOST_RECORD_SLOTS * CH_SLOT_BYTES };

enum { PREFETCH_BYTES = 2048, CACHE_LINE = 64 };

ch_status ch_records_open(struct ch_record_source *source, const struct ch_sass_listing *listing,
                          CUstream stream)
{
    size_t count = listing->instructions.count;
    *source =
        (struct ch_record_source){listing, calloc(count, sizeof *source->forms), .stream = stream};
    if (!source->forms)
        return ch_fail_memory();
    void *pinned = NULL;
    CH_TRY(CH_DRIVER(cuMemHostAlloc, &pinned, PIECE_BYTES + PREFETCH_BYTES + CACHE_LINE, 0));
    source->piece = pinned;
    /* A form that is not understood matters only within the range, where the rewriter refuses it.
     */
    for (size_t i = 0; i < count; i++)
        if (listing->instructions.items[i].space)
            (void)ch_syntax_address(listing->instructions.items[i].text, &source->forms[i]);
    return CH_OK;
}

void ch_records_close(struct ch_record_source *source)
{
    free(source->forms);
    if (source->piece)
        (void)CH_DRIVER_RAW(cuMemFreeHost, source->piece);
}

void ch_records_start_pass(struct ch_record_source *source, uint64_t end)
{
    source->piece_start = source->piece_end = 0;
    source->end = end;
}

static ch_status download(struct ch_record_source *source, uint64_t address)
{
    size_t size = CH_MIN(PIECE_BYTES, source->end - address);
    CH_TRY(CH_DRIVER(cuMemcpyAsync, (uintptr_t)source->piece, address, size, source->stream));
    CH_TRY(CH_DRIVER(cuStreamSynchronize, source->stream));
    source->piece_start = address;
    source->piece_end = address + size;
    return CH_OK;
}

/* Every region is followed by room for one record, so this never passes the end. */
static inline ch_status fetch(struct ch_record_source *source, uint64_t address,
                              const uint8_t **bytes)
{
    if (address + MOST_RECORD_BYTES > source->piece_end)
        CH_TRY(download(source, address));
    *bytes = source->piece + (address - source->piece_start);
    /* What the GPU has just written is in no cache. */
    __builtin_prefetch(*bytes + PREFETCH_BYTES);
    __builtin_prefetch(*bytes + PREFETCH_BYTES + CACHE_LINE);
    return CH_OK;
}

/* For every lane, active or not: loops of fixed length become vector code. */
static void add_bases(const struct ch_address_form *form, const uint8_t *restrict bases,
                      uint64_t offset, uint64_t *restrict addresses)
{
    uint64_t wide;
    uint32_t narrow, shift = (uint32_t)__builtin_ctz(form->scale);
    if (form->base == CH_NO_REGISTER) {
        for (size_t lane = 0; lane < CH_LANES; lane++)
            addresses[lane] = form->is_wide ? offset : (uint32_t)offset;
    } else if (form->is_wide) {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < CH_LANES; lane++) {
            memcpy(&wide, bases + lane * sizeof wide, sizeof wide);
            addresses[lane] = wide + offset;
        }
    } else {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < CH_LANES; lane++) {
            memcpy(&narrow, bases + lane * sizeof narrow, sizeof narrow);
            addresses[lane] = (narrow << shift) + (uint32_t)offset;
        }
    }
}

static void decode_addresses(const struct ch_address_form *form, uint32_t extra,
                             const uint8_t *bases, struct ch_sass_record *record)
{
    bool has_uniform = form->uniform != CH_NO_REGISTER;
    record->accessed = record->guarded;
    if (!has_uniform && form->predicate != CH_NO_REGISTER)
        record->accessed &= extra;
    add_bases(form, bases, (uint64_t)form->offset + (has_uniform ? extra : 0), record->addresses);
    if (record->accessed == UINT32_MAX)
        return;
    uint64_t *out = record->addresses;
    for (uint32_t left = record->accessed; left; left &= left - 1)
        *out++ = record->addresses[__builtin_ctz(left)];
}

static ch_status damaged(void)
{
    return ch_fail(CH_EFORMAT, "a warp's records came back damaged");
}

/* A record past the last shows that the warp's totals are stale. */
static ch_status check_end(struct ch_record_source *source, const struct ch_warp_entry *entry)
{
    const uint8_t *bytes;
    uint32_t mark;
    CH_TRY(fetch(source, entry->region + (uint64_t)entry->slots * CH_SLOT_BYTES, &bytes));
    memcpy(&mark, bytes, sizeof mark);
    return mark ? damaged() : CH_OK;
}

ch_status ch_records_copy_warp(struct ch_record_source *source, const struct ch_warp_entry *entry,
                               struct ch_sass_writer *writer, uint64_t *reported, uint64_t limit)
{
    const struct ch_sass_listing *listing = source->listing;
    uint64_t end = CH_MIN(entry->slots, entry->capacity);
    for (uint64_t slot = 0; slot < end && *reported < limit; ++*reported) {
        const uint8_t *bytes;
        struct ch_raw_record raw;
        CH_TRY(fetch(source, entry->region + slot * CH_SLOT_BYTES, &bytes));
        memcpy(&raw, bytes, sizeof raw);
        struct ch_sass_record record;
        record.index = raw.marked_index - CH_RECORD_MARK;
        record.active = raw.active;
        record.guarded = raw.guarded;
        record.accessed = 0;
        if (record.index >= listing->instructions.count || !raw.active ||
            raw.guarded & ~raw.active || raw.active & ~entry->lanes)
            return damaged();
        const struct ch_address_form *form =
            listing->instructions.items[record.index].space ? &source->forms[record.index] : NULL;
        slot += ch_record_slots(form);
        if (slot > end)
            return entry->slots > end ? CH_OK : damaged();
        if (form)
            decode_addresses(form, raw.extra, bytes + sizeof raw, &record);
        ch_sass_writer_add(writer, &record);
    }
    return entry->slots <= entry->capacity ? check_end(source, entry) : CH_OK;
}
