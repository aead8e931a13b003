/*
 * The tracked engine: our own backup, from the allocation registry.
 *
 * It saves only what the window can reach, and it grows with the window. An allocation that no
 * earlier launch could reach has not changed since the window opened, so it can be saved just
 * before the first launch that can, with the earlier ones still running. The sweep that saves an
 * allocation also looks in it for pointers, whose targets are saved in the next round.
 *
 * At the close, one sweep lists the pages that the program's run changed, and only those are
 * rewound for each pass. A replay that is not deterministic may write elsewhere, so a last sweep
 * compares the other pages too, and repairs them.
 */
#include "replay/backup.h"

#include "base/settings.h"
#include "replay/arrays.h"

/* The largest piece of storage, so that a large allocation can lie partly on the host. */
enum { PIECE_PAGES = 16384 };
#define PIECE_BYTES ((size_t)PIECE_PAGES * CH_SWEEP_PAGE)

/* Saving this much adds a few milliseconds to a window. */
#define LARGEST_NEIGHBOUR ((size_t)4 << 30)

struct tracked {
    struct ch_context *context;
    CH_VECTOR(struct ch_sweep_target) targets;
    CH_VECTOR(struct ch_sweep_span) spans; /* that have a copy */
    CH_VECTOR(struct ch_sweep_span) round; /* to be copied or searched next */
    CH_VECTOR(uint32_t) found;
    CH_VECTOR(CUdeviceptr) end_pieces;
    struct ch_arrays arrays;
    uint64_t page_count, round_pages;
    struct ch_sweep_job scan;    /* the tables of targets */
    struct ch_sweep_job changes; /* the tables of pages */
    uint32_t targets_found, pages_changed;
    bool is_thorough; /* every rewind also repairs */
    bool is_verified; /* nothing has run since the last repair */
};

static ch_status finish_work(const struct tracked *self)
{
    return CH_DRIVER(cuStreamSynchronize, self->context->stream);
}

static ch_status upload(struct tracked *self, const void *table, size_t size, uint64_t *address)
{
    CUdeviceptr taken = 0;
    CH_TRY(ch_storage_take_table(&self->context->storage, size, &taken));
    *address = taken;
    return CH_DRIVER(cuMemcpyAsync, taken, (uintptr_t)table, size, self->context->stream);
}

static ch_status download(struct tracked *self, void *table, uint64_t address, size_t size)
{
    CH_TRY(CH_DRIVER(cuMemcpyAsync, (uintptr_t)table, address, size, self->context->stream));
    return finish_work(self);
}

/* Gives the job an empty list that can hold `count` items. */
static ch_status make_list(struct tracked *self, struct ch_sweep_job *job, size_t count)
{
    CUdeviceptr taken = 0;
    CH_TRY(
        ch_storage_take_table(&self->context->storage, (2 * count + 1) * sizeof(uint32_t), &taken));
    job->list_length = taken;
    job->marks = taken + sizeof(uint32_t);
    job->list = job->marks + count * sizeof(uint32_t);
    return CH_DRIVER(cuMemsetD32Async, taken, 0, count + 1, self->context->stream);
}

static ch_status list_targets(struct tracked *self)
{
    struct ch_allocation *const *all = NULL;
    size_t count = 0;
    CH_TRY(ch_registry_list(&all, &count));
    CH_TRY(ch_vector_reserve(&self->targets, count + 1));
    for (size_t i = 0; i < count; i++)
        self->targets.items[self->targets.count++] =
            (struct ch_sweep_target){all[i]->base, all[i]->base + all[i]->size};
    if (!count) /* the kernel needs one, and nothing is registered at this address */
        self->targets.items[self->targets.count++] = (struct ch_sweep_target){1, 1};
    self->scan.target_count = (uint32_t)self->targets.count;
    CH_TRY(upload(self, self->targets.items, self->targets.count * sizeof *self->targets.items,
                  &self->scan.targets));
    return make_list(self, &self->scan, self->targets.count);
}

static ch_status tracked_begin(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    self->context = backup->context;
    ch_storage_trim(&self->context->storage);
    CH_TRY(list_targets(self));
    CH_TRY(ch_arrays_find(&self->arrays, self->context));
    CH_TRY(ch_arrays_save(&self->arrays, self->context, CH_ARRAY_START));
    return finish_work(self);
}

/* Adds the other mappings of a reservation; with none, what is saved without being pointed to. */
static ch_status add_relatives(struct ch_backup *backup, CUdeviceptr reservation,
                               struct ch_reach *reach)
{
    bool save_all = ch_setting_is(CH_SETTING_BACKUP, "all");
    struct ch_allocation *const *all = NULL;
    size_t count = 0;
    if (reservation || save_all || ch_registry.aliased_count)
        CH_TRY(ch_registry_list(&all, &count));
    for (size_t i = 0; i < count; i++) {
        struct ch_allocation *other = all[i];
        bool is_own = other->kind == CH_MEMORY_DEVICE && !ch_registry_is_shared(other) &&
                      (!other->context || other->context == backup->context->handle);
        bool is_relative = reservation ? other->reservation == reservation
                                       : is_own && (save_all || other->is_aliased);
        if (is_relative && other->searched_in != backup->id)
            CH_TRY(ch_reach_add(backup->context, other, reach));
    }
    return CH_OK;
}

static ch_status add_reservations(struct ch_backup *backup, struct ch_reach *reach)
{
    CUdeviceptr last = 0;
    for (size_t i = 0, direct = reach->roots.count; i < direct; i++) {
        const struct ch_allocation *root = reach->roots.items[i];
        if (!root->reservation || root->reservation == last || root->searched_in == backup->id)
            continue;
        last = root->reservation;
        CH_TRY(add_relatives(backup, last, reach));
    }
    return CH_OK;
}

/* Our kernel would fault, and the program with it, on a mapping that does not allow the access. */
static ch_status find_access(const struct tracked *self, const struct ch_allocation *allocation,
                             unsigned long long *access)
{
    CUmemLocation device = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = self->context->device};
    *access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return allocation->mapped_handle ? CH_DRIVER(cuMemGetAccess, access, &device, allocation->base)
                                     : CH_OK;
}

static uint64_t pages_of(uint64_t bytes)
{
    return (bytes + CH_SWEEP_PAGE - 1) / CH_SWEEP_PAGE;
}

static ch_status add_to_round(struct ch_backup *backup, struct ch_allocation *allocation,
                              bool search)
{
    struct tracked *self = backup->state;
    unsigned long long access = 0;
    CH_TRY(find_access(self, allocation, &access));
    bool copy = allocation->saved_in != backup->id && access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    search &= access != CU_MEM_ACCESS_FLAGS_PROT_NONE;
    allocation->saved_in = backup->id;
    for (size_t offset = 0; (copy || search) && offset < allocation->size; offset += PIECE_BYTES) {
        size_t bytes = CH_MIN(allocation->size - offset, PIECE_BYTES);
        CUdeviceptr saved = 0;
        if (copy)
            CH_TRY(ch_storage_take(&self->context->storage, bytes, &saved));
        CH_TRY(ch_vector_push(&self->round,
                              (struct ch_sweep_span){allocation->base + offset, saved, bytes,
                                                     self->round_pages, copy, search}));
        self->round_pages += pages_of(bytes);
    }
    return CH_OK;
}

static ch_status add_roots(struct ch_backup *backup, struct ch_reach *reach)
{
    size_t fresh = 0, bytes = 0;
    for (size_t i = 0; i < reach->roots.count; i++) {
        struct ch_allocation *root = reach->roots.items[i];
        if (root->searched_in == backup->id)
            continue;
        root->searched_in = backup->id;
        reach->roots.items[fresh++] = root;
        bytes += root->saved_in == backup->id ? 0 : root->size;
    }
    CH_TRY(ch_storage_check(&backup->context->storage, bytes));
    for (size_t i = 0; i < fresh; i++)
        CH_TRY(add_to_round(backup, reach->roots.items[i], true));
    return CH_OK;
}

static ch_status add_neighbours(struct ch_backup *backup, const struct ch_reach *reach)
{
    for (size_t i = 0; i < reach->neighbours.count; i++) {
        struct ch_allocation *neighbour = reach->neighbours.items[i];
        bool is_new = neighbour->weighed_in != backup->id && neighbour->saved_in != backup->id;
        neighbour->weighed_in = backup->id;
        if (is_new && neighbour->size <= LARGEST_NEIGHBOUR &&
            ch_storage_has_device_room(&backup->context->storage, neighbour->size))
            CH_TRY(add_to_round(backup, neighbour, false));
    }
    return CH_OK;
}

/* A span joins those that are compared and restored only once it has been filled. */
static ch_status sweep_round(struct tracked *self, uint32_t *found)
{
    struct ch_sweep_job job = self->scan;
    job.mode = CH_SWEEP_SAVE;
    job.page_count = self->round_pages;
    job.span_count = (uint32_t)self->round.count;
    CH_TRY(ch_vector_reserve(&self->spans, self->round.count));
    CH_TRY(
        upload(self, self->round.items, self->round.count * sizeof *self->round.items, &job.spans));
    CH_TRY(ch_context_sweep(self->context, &job));
    CH_TRY(download(self, found, job.list_length, sizeof *found));
    for (size_t i = 0; i < self->round.count; i++) {
        struct ch_sweep_span span = self->round.items[i];
        if (!span.is_copied)
            continue;
        span.first_page = self->page_count;
        self->spans.items[self->spans.count++] = span;
        self->page_count += pages_of(span.bytes);
    }
    return CH_OK;
}

static ch_status follow_pointers(struct tracked *self, uint32_t found, struct ch_reach *reach)
{
    size_t count = found - self->targets_found;
    reach->roots.count = reach->neighbours.count = 0;
    if (!count)
        return CH_OK;
    CH_TRY(ch_vector_reserve(&self->found, count));
    CH_TRY(download(self, self->found.items,
                    self->scan.list + self->targets_found * sizeof(uint32_t),
                    count * sizeof(uint32_t)));
    self->targets_found = found;
    for (size_t i = 0; i < count; i++) {
        struct ch_allocation *target =
            ch_registry_find(self->targets.items[self->found.items[i]].base, 1);
        if (!target)
            continue;
        CH_TRY(ch_reach_add(self->context, target, reach));
        CH_TRY(ch_reach_add_neighbour(self->context, ch_registry_find(target->base - 1, 1), reach));
    }
    return CH_OK;
}

static ch_status tracked_cover(struct ch_backup *backup, struct ch_reach *reach, bool allow_host)
{
    struct tracked *self = backup->state;
    if (!self->spans.count)
        CH_TRY(add_relatives(backup, 0, reach));
    for (;;) {
        CH_TRY(add_reservations(backup, reach));
        if (reach->host && !allow_host)
            return CH_OK;
        self->round.count = self->round_pages = 0;
        CH_TRY(add_roots(backup, reach));
        CH_TRY(add_neighbours(backup, reach));
        if (!self->round.count)
            return CH_OK;
        uint32_t found = 0;
        CH_TRY(sweep_round(self, &found));
        CH_TRY(follow_pointers(self, found, reach));
    }
}

static ch_status move_changed_pages(struct tracked *self, enum ch_sweep_mode mode)
{
    struct ch_sweep_job job = self->changes;
    job.mode = mode;
    for (size_t i = 0; i < self->end_pieces.count; i++) {
        job.first_page = i * PIECE_PAGES;
        job.page_count = CH_MIN(self->pages_changed - job.first_page, PIECE_PAGES);
        job.end_state = self->end_pieces.items[i];
        CH_TRY(ch_context_sweep(self->context, &job));
    }
    return CH_OK;
}

/* Sweeps all pages, and gives the number that it has listed or repaired. */
static ch_status compare_pages(struct tracked *self, enum ch_sweep_mode mode, uint32_t *count)
{
    *count = 0;
    if (!self->page_count)
        return CH_OK;
    struct ch_sweep_job job = self->changes;
    job.mode = mode;
    job.page_count = self->page_count;
    CH_TRY(CH_DRIVER(cuMemsetD32Async, job.list_length, 0, 1, self->context->stream));
    CH_TRY(ch_context_sweep(self->context, &job));
    return download(self, count, job.list_length, sizeof *count);
}

static ch_status tracked_keep_end(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    self->changes.span_count = (uint32_t)self->spans.count;
    if (self->spans.count) {
        CH_TRY(upload(self, self->spans.items, self->spans.count * sizeof *self->spans.items,
                      &self->changes.spans));
        CH_TRY(make_list(self, &self->changes, self->page_count));
    }
    CH_TRY(compare_pages(self, CH_SWEEP_DIFF, &self->pages_changed));
    CH_TRY(ch_storage_check(&self->context->storage, (size_t)self->pages_changed * CH_SWEEP_PAGE));
    for (size_t page = 0; page < self->pages_changed; page += PIECE_PAGES) {
        CUdeviceptr piece = 0;
        CH_TRY(ch_storage_take(&self->context->storage,
                               CH_MIN(self->pages_changed - page, PIECE_PAGES) * CH_SWEEP_PAGE,
                               &piece));
        CH_TRY(ch_vector_push(&self->end_pieces, piece));
    }
    CH_TRY(move_changed_pages(self, CH_SWEEP_KEEP_END));
    CH_TRY(ch_arrays_save(&self->arrays, self->context, CH_ARRAY_END));
    self->is_verified = true;
    return finish_work(self);
}

static ch_status tracked_verify(struct ch_backup *backup, bool *strayed)
{
    struct tracked *self = backup->state;
    uint32_t repaired = 0;
    if (!self->is_verified)
        CH_TRY(compare_pages(self, CH_SWEEP_REPAIR, &repaired));
    self->is_verified = true;
    *strayed = repaired && !self->is_thorough;
    self->is_thorough |= *strayed;
    return CH_OK;
}

static ch_status tracked_rewind(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    bool strayed;
    if (self->is_thorough)
        CH_TRY(tracked_verify(backup, &strayed));
    self->is_verified = false;
    CH_TRY(move_changed_pages(self, CH_SWEEP_REWIND));
    CH_TRY(ch_arrays_restore(&self->arrays, self->context, CH_ARRAY_START));
    return finish_work(self);
}

static ch_status tracked_put_end(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    bool strayed;
    CH_TRY(tracked_verify(backup, &strayed));
    CH_TRY(move_changed_pages(self, CH_SWEEP_PUT_END));
    CH_TRY(ch_arrays_restore(&self->arrays, self->context, CH_ARRAY_END));
    return finish_work(self);
}

static void tracked_discard(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    ch_vector_free(&self->targets);
    ch_vector_free(&self->spans);
    ch_vector_free(&self->round);
    ch_vector_free(&self->found);
    ch_vector_free(&self->end_pieces);
    ch_vector_free(&self->arrays.copies);
}

const struct ch_backup_engine ch_tracked_engine = {
    .name = "tracked",
    .state_size = sizeof(struct tracked),
    .begin = tracked_begin,
    .cover = tracked_cover,
    .keep_end = tracked_keep_end,
    .rewind = tracked_rewind,
    .verify = tracked_verify,
    .put_end = tracked_put_end,
    .discard = tracked_discard,
};
