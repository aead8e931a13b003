#include "backup/pages.h"

/* The largest piece of storage, so that a large allocation can lie partly on the host. */
enum { PIECE_PAGES = 16384 };
#define PIECE_BYTES ((size_t)PIECE_PAGES * CH_SWEEP_PAGE)

static ch_status take_table(const struct ch_pages *pages, size_t size, uint64_t *address)
{
    CUdeviceptr taken = 0;
    CH_TRY(ch_storage_take_table(&pages->context->storage, size, &taken));
    *address = taken;
    return CH_OK;
}

static ch_status upload(const struct ch_pages *pages, const void *table, size_t size,
                        uint64_t *address)
{
    CH_TRY(take_table(pages, size, address));
    return CH_DRIVER(cuMemcpyAsync, *address, (uintptr_t)table, size, pages->context->stream);
}

static ch_status download(const struct ch_pages *pages, void *table, uint64_t address, size_t size)
{
    CH_TRY(CH_DRIVER(cuMemcpyAsync, (uintptr_t)table, address, size, pages->context->stream));
    return CH_DRIVER(cuStreamSynchronize, pages->context->stream);
}

static ch_status add_span(struct ch_pages *pages, CUdeviceptr live, CUdeviceptr saved, size_t bytes)
{
    CH_TRY(ch_vector_push(&pages->spans,
                          (struct ch_sweep_span){live, saved, bytes, pages->job.page_count}));
    pages->job.page_count += (bytes + CH_SWEEP_PAGE - 1) / CH_SWEEP_PAGE;
    return CH_OK;
}

static ch_status add_pieces(struct ch_pages *pages, CUdeviceptr base, size_t size, bool is_copied)
{
    for (size_t offset = 0; offset < size; offset += PIECE_BYTES) {
        size_t bytes = CH_MIN(size - offset, PIECE_BYTES);
        CUdeviceptr saved = 0;
        if (is_copied)
            CH_TRY(ch_storage_take(&pages->context->storage, bytes, &saved));
        CH_TRY(add_span(pages, base + offset, saved, bytes));
    }
    return CH_OK;
}

ch_status ch_pages_add(struct ch_pages *pages, CUdeviceptr base, size_t size, bool is_copied)
{
    size_t spans = pages->spans.count, count = pages->job.page_count;
    ch_status status = add_pieces(pages, base, size, is_copied);
    if (status != CH_OK) {
        pages->spans.count = spans;
        pages->job.page_count = count;
    }
    return status;
}

static ch_status make_tables(struct ch_pages *pages)
{
    struct ch_sweep_job *job = &pages->job;
    job->span_count = (uint32_t)pages->spans.count;
    CH_TRY(upload(pages, pages->spans.items, job->span_count * sizeof *pages->spans.items,
                  &job->spans));
    CH_TRY(take_table(pages, (2 * job->page_count + 1) * sizeof(uint32_t), &job->list_length));
    job->marks = job->list_length + sizeof(uint32_t);
    job->list = job->marks + job->page_count * sizeof(uint32_t);
    return CH_OK;
}

static ch_status sweep(const struct ch_pages *pages, enum ch_sweep_mode mode)
{
    struct ch_sweep_job job = pages->job;
    job.mode = mode;
    return ch_context_sweep(pages->context, &job);
}

ch_status ch_pages_save(struct ch_pages *pages, const struct ch_sweep_target *targets,
                        size_t target_count, uint8_t *finds)
{
    struct ch_sweep_job *job = &pages->job;
    size_t find_bytes = pages->spans.count * CH_SWEEP_FINDS;
    if (!job->page_count)
        return CH_OK;
    CH_TRY(make_tables(pages));
    if (!target_count)
        return sweep(pages, CH_SWEEP_SAVE);
    job->target_count = (uint32_t)target_count;
    CH_TRY(upload(pages, targets, target_count * sizeof *targets, &job->targets));
    CH_TRY(upload(pages, finds, find_bytes, &job->finds));
    CH_TRY(sweep(pages, CH_SWEEP_SAVE));
    return download(pages, finds, job->finds, find_bytes);
}

ch_status ch_pages_save_from(struct ch_pages *pages, size_t first_page)
{
    if (pages->job.page_count == first_page)
        return CH_OK;
    CH_TRY(make_tables(pages));
    struct ch_sweep_job job = pages->job;
    job.mode = CH_SWEEP_SAVE;
    job.target_count = 0;
    job.first_page = first_page;
    job.page_count -= first_page;
    return ch_context_sweep(pages->context, &job);
}

ch_status ch_pages_hash(struct ch_pages *pages)
{
    if (!pages->job.page_count)
        return CH_OK;
    CH_TRY(make_tables(pages));
    CH_TRY(take_table(pages, pages->job.page_count * sizeof(uint64_t), &pages->job.side));
    return sweep(pages, CH_SWEEP_HASH);
}

/* The marks lie just after the list's length. */
static ch_status count(struct ch_pages *pages, enum ch_sweep_mode mode, size_t marks_cleared,
                       uint32_t *counted)
{
    *counted = 0;
    if (!pages->job.page_count)
        return CH_OK;
    CH_TRY(CH_DRIVER(cuMemsetD32Async, pages->job.list_length, 0, 1 + marks_cleared,
                     pages->context->stream));
    CH_TRY(sweep(pages, mode));
    return download(pages, counted, pages->job.list_length, sizeof *counted);
}

ch_status ch_pages_list(struct ch_pages *pages, enum ch_sweep_mode mode)
{
    return count(pages, mode, pages->job.page_count, &pages->listed);
}

ch_status ch_pages_read_list(const struct ch_pages *pages, uint32_t *list)
{
    return download(pages, list, pages->job.list, pages->listed * sizeof *list);
}

/* Makes `scan` the pieces of the memory, each with one block of zeros as its copy. */
static ch_status compare_with_zeros(struct ch_pages *scan, CUdeviceptr base, size_t size)
{
    uint64_t zeros = 0;
    CH_TRY(take_table(scan, CH_BLANK_BYTES, &zeros));
    CH_TRY(CH_DRIVER(cuMemsetD32Async, zeros, 0, CH_BLANK_BYTES / sizeof(uint32_t),
                     scan->context->stream));
    for (size_t offset = 0; offset < size; offset += CH_BLANK_BYTES)
        CH_TRY(add_span(scan, base + offset, zeros, CH_MIN(size - offset, CH_BLANK_BYTES)));
    CH_TRY(make_tables(scan));
    return ch_pages_list(scan, CH_SWEEP_DIFF);
}

/* Takes that copy away from the pieces that differ from it, and gives their size. */
static ch_status find_used(struct ch_pages *scan, size_t *bytes)
{
    uint32_t *numbers = calloc((size_t)scan->listed + 1, sizeof *numbers);
    if (!numbers)
        return ch_fail_memory();
    ch_status status = scan->listed ? ch_pages_read_list(scan, numbers) : CH_OK;
    for (size_t i = 0; status == CH_OK && i < scan->listed; i++) {
        struct ch_sweep_span *span =
            &scan->spans.items[numbers[i] / (CH_BLANK_BYTES / CH_SWEEP_PAGE)];
        *bytes += span->saved ? span->bytes : 0;
        span->saved = 0;
    }
    free(numbers);
    return status;
}

static ch_status add_scanned(struct ch_pages *pages, struct ch_pages *scan, CUdeviceptr base,
                             size_t size)
{
    size_t used = 0;
    CH_TRY(compare_with_zeros(scan, base, size));
    CH_TRY(find_used(scan, &used));
    CH_TRY(ch_storage_check(&pages->context->storage, used));
    for (size_t i = 0; i < scan->spans.count; i++) {
        struct ch_sweep_span span = scan->spans.items[i];
        CH_TRY(span.saved ? add_span(pages, span.live, span.saved, span.bytes)
                          : add_pieces(pages, span.live, span.bytes, true));
    }
    return CH_OK;
}

ch_status ch_pages_add_sparse(struct ch_pages *pages, CUdeviceptr base, size_t size)
{
    struct ch_pages scan = {.context = pages->context};
    ch_status status = add_scanned(pages, &scan, base, size);
    ch_pages_free(&scan);
    return status;
}

ch_status ch_pages_repair(struct ch_pages *pages, uint32_t *repaired)
{
    uint32_t more = 0;
    CH_TRY(count(pages, CH_SWEEP_REPAIR, 0, &more));
    *repaired += more;
    return CH_OK;
}

ch_status ch_pages_keep_end(struct ch_pages *pages)
{
    struct ch_storage *storage = &pages->context->storage;
    CH_TRY(ch_pages_list(pages, CH_SWEEP_DIFF));
    CH_TRY(ch_storage_check(storage, (size_t)pages->listed * CH_SWEEP_PAGE));
    for (size_t page = 0; page < pages->listed; page += PIECE_PAGES) {
        CUdeviceptr piece = 0;
        CH_TRY(ch_storage_take(storage, CH_MIN(pages->listed - page, PIECE_PAGES) * CH_SWEEP_PAGE,
                               &piece));
        CH_TRY(ch_vector_push(&pages->end_pieces, piece));
    }
    return ch_pages_move(pages, CH_SWEEP_KEEP_END);
}

ch_status ch_pages_move(const struct ch_pages *pages, enum ch_sweep_mode mode)
{
    struct ch_sweep_job job = pages->job;
    job.mode = mode;
    for (size_t i = 0; i < pages->end_pieces.count; i++) {
        job.first_page = i * PIECE_PAGES;
        job.page_count = CH_MIN(pages->listed - job.first_page, PIECE_PAGES);
        job.side = pages->end_pieces.items[i];
        CH_TRY(ch_context_sweep(pages->context, &job));
    }
    return CH_OK;
}

void ch_pages_free(struct ch_pages *pages)
{
    ch_vector_free(&pages->spans);
    ch_vector_free(&pages->end_pieces);
}
