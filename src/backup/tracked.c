/*
 * The tracked backup: our own backup, from the allocation registry.
 *
 * A kernel can hide a pointer from any search, so all device memory is saved. What does not fit,
 * and what others may write, is hashed instead, and the window is replayed only if the program's
 * run left that as it was.
 *
 * At the close, one sweep lists the pages that the program's run changed, and only those are
 * rewound for each pass. A replay that is not deterministic may write elsewhere, so a last sweep
 * compares the other pages too, and repairs them.
 */
#include "backup/kind.h"

#include "backup/arrays.h"
#include "backup/pages.h"

/* Up to so much is saved on the host although no kernel is known to use it. */
#define SMALL_REST ((size_t)256 << 20)

struct tracked {
    struct ch_context *context;
    struct ch_allocation *const *all;
    size_t count;
    struct ch_pages saved, visible, unsaved, shared;
    struct ch_arrays arrays;
    CH_VECTOR(struct ch_sweep_target) targets;
    bool is_thorough; /* every rewind also repairs */
    bool is_verified; /* nothing has run since the last repair */
};

static ch_status finish_work(const struct tracked *self)
{
    return CH_DRIVER(cuStreamSynchronize, self->context->stream);
}

/* Our kernel would fault, and the program with it, on a mapping that does not allow the access. */
static ch_status check_writable(const struct tracked *self, const struct ch_allocation *allocation,
                                bool *is_writable)
{
    CUmemLocation device = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = self->context->device};
    unsigned long long access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    if (allocation->mapped_handle)
        CH_TRY(CH_DRIVER(cuMemGetAccess, &access, &device, allocation->base));
    *is_writable = access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE && !allocation->is_read_only;
    return CH_OK;
}

static void mark_saved(const struct ch_backup *backup, struct ch_allocation *allocation)
{
    allocation->saved_in = backup->id;
    allocation->leads_to_host = allocation->leads_to_shared = false;
}

static ch_status add(struct ch_backup *backup, struct ch_pages *pages,
                     struct ch_allocation *allocation)
{
    struct tracked *self = backup->state;
    bool is_writable = false, is_copied = pages == &self->saved || pages == &self->visible;
    if (allocation->saved_in == backup->id)
        return CH_OK;
    CH_TRY(check_writable(self, allocation, &is_writable));
    if (is_writable)
        CH_TRY(ch_pages_add(pages, allocation->base, allocation->size, is_copied));
    if (is_copied)
        mark_saved(backup, allocation);
    return CH_OK;
}

static bool awaits_saving(const struct ch_backup *backup, const struct ch_allocation *allocation)
{
    return allocation->saved_in != backup->id && ch_reach_is_own(backup->context, allocation);
}

/* JAX takes three quarters of the card at once, and leaves most of that as the zeros that it got.
 */
static ch_status add_root(struct ch_backup *backup, struct ch_allocation *root)
{
    struct tracked *self = backup->state;
    struct ch_storage_room room = {.device = SIZE_MAX};
    bool is_writable = false;
    if (root->size >= 8 * CH_BLANK_BYTES) {
        CH_TRY(ch_storage_room(&self->context->storage, &room));
        CH_TRY(check_writable(self, root, &is_writable));
    }
    if (root->size <= room.device || !is_writable) {
        CH_TRY(ch_storage_check(&self->context->storage, root->size));
        return add(backup, &self->saved, root);
    }
    CH_TRY(ch_pages_add_sparse(&self->saved, root->base, root->size));
    mark_saved(backup, root);
    return CH_OK;
}

static ch_status add_roots(struct ch_backup *backup, const struct ch_reach *reach)
{
    for (size_t i = 0; i < reach->roots.count; i++)
        if (reach->roots.items[i]->saved_in != backup->id)
            CH_TRY(add_root(backup, reach->roots.items[i]));
    return CH_OK;
}

static void add_while_room(struct ch_backup *backup, bool only_wanted, size_t room)
{
    struct tracked *self = backup->state;
    for (size_t i = 0; i < self->count; i++) {
        struct ch_allocation *allocation = self->all[i];
        if (awaits_saving(backup, allocation) && (allocation->is_wanted || !only_wanted) &&
            allocation->size <= room && add(backup, &self->saved, allocation) == CH_OK)
            room -= allocation->size;
    }
}

/* Part of the room is left for the end state of the pages that will change. */
static ch_status add_the_rest(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    struct ch_storage_room room;
    CH_TRY(ch_storage_room(&self->context->storage, &room));
    add_while_room(backup, true, (room.device + room.host) / 2);
    CH_TRY(ch_storage_room(&self->context->storage, &room));
    add_while_room(backup, false, CH_MAX(room.device / 4 * 3, CH_MIN(room.host / 2, SMALL_REST)));
    for (size_t i = 0; i < self->count; i++)
        if (awaits_saving(backup, self->all[i]))
            CH_TRY(add(backup, &self->unsaved, self->all[i]));
    return CH_OK;
}

static ch_status add_shared(struct ch_backup *backup, struct ch_allocation *allocation)
{
    struct tracked *self = backup->state;
    bool is_here = false;
    if (!allocation->context || allocation->context == self->context->handle)
        CH_TRY(ch_reach_is_here(self->context, allocation, &is_here));
    return is_here ? add(backup, &self->shared, allocation) : CH_OK;
}

static ch_status add_target(struct tracked *self, const struct ch_allocation *allocation,
                            enum ch_sweep_find find)
{
    return ch_vector_push(
        &self->targets,
        (struct ch_sweep_target){allocation->base, allocation->base + allocation->size, find});
}

static ch_status add_targets(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    for (size_t i = 0; i < self->count; i++) {
        struct ch_allocation *allocation = self->all[i];
        bool is_forbidden = ch_reach_obstacle(self->context, allocation);
        if (!is_forbidden && allocation->kind != CH_MEMORY_HOST)
            continue;
        CH_TRY(add_target(self, allocation,
                          is_forbidden ? CH_SWEEP_FOUND_SHARED : CH_SWEEP_FOUND_HOST));
        if (allocation->kind != CH_MEMORY_HOST && !allocation->is_scratch)
            CH_TRY(add_shared(backup, allocation));
    }
    return CH_OK;
}

/* The targets become those allocations that are now first seen to point to one. */
static ch_status save_and_search(struct tracked *self)
{
    uint8_t(*finds)[CH_SWEEP_FINDS] = calloc(self->saved.spans.count + 1, sizeof *finds);
    if (!finds)
        return ch_fail_memory();
    ch_status status =
        ch_pages_save(&self->saved, self->targets.items, self->targets.count, finds[0]);
    size_t searched = self->targets.count ? self->saved.spans.count : 0;
    self->targets.count = 0;
    for (size_t i = 0; status == CH_OK && i < searched; i++) {
        struct ch_allocation *allocation = ch_registry_find(self->saved.spans.items[i].live, 1);
        if (finds[i][CH_SWEEP_FOUND_SHARED] && !allocation->leads_to_shared)
            status = add_target(self, allocation, CH_SWEEP_FOUND_SHARED);
        else if (finds[i][CH_SWEEP_FOUND_HOST] && !allocation->leads_to_host)
            status = add_target(self, allocation, CH_SWEEP_FOUND_HOST);
        allocation->leads_to_host |= finds[i][CH_SWEEP_FOUND_HOST];
        allocation->leads_to_shared |= finds[i][CH_SWEEP_FOUND_SHARED];
    }
    free(finds);
    return status;
}

/* Of two for one allocation the sweep takes the later, and that must be the one for shared memory.
 */
static int by_base(const void *left, const void *right)
{
    const struct ch_sweep_target *a = left, *b = right;
    if (a->base == b->base)
        return (int)a->find - (int)b->find;
    return a->base > b->base ? 1 : -1;
}

/* No comparison shows a write to shared or host memory that its other user has undone. So chains of
 * pointers to it are followed back, at one sweep for each link. */
static ch_status save_and_follow(struct tracked *self)
{
    enum { MOST_LINKS = 8 };
    CH_TRY(save_and_search(self));
    for (int links = 1; self->targets.count && links < MOST_LINKS; links++) {
        qsort(self->targets.items, self->targets.count, sizeof *self->targets.items, by_base);
        CH_TRY(save_and_search(self));
    }
    return CH_OK;
}

static ch_status tracked_begin(struct ch_backup *backup, const struct ch_reach *reach)
{
    struct tracked *self = backup->state;
    self->context = self->saved.context = self->visible.context = self->unsaved.context =
        self->shared.context = backup->context;
    ch_storage_trim(&self->context->storage);
    CH_TRY(ch_registry_list(&self->all, &self->count));
    CH_TRY(ch_arrays_find(&self->arrays, self->context));
    CH_TRY(add_roots(backup, reach));
    CH_TRY(add_the_rest(backup));
    CH_TRY(add_targets(backup));
    CH_TRY(ch_arrays_save(&self->arrays, self->context, CH_ARRAY_START));
    CH_TRY(ch_pages_hash(&self->unsaved));
    CH_TRY(ch_pages_hash(&self->shared));
    CH_TRY(save_and_follow(self));
    return finish_work(self);
}

ch_status ch_tracked_add_visible(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    CH_TRY(ch_storage_check(&self->context->storage, ch_registry.host_bytes));
    for (size_t i = 0; i < self->count; i++)
        if (self->all[i]->kind == CH_MEMORY_HOST && !self->all[i]->is_shared &&
            ch_reach_is_mapped(self->context, self->all[i]))
            CH_TRY(add(backup, &self->visible, self->all[i]));
    CH_TRY(ch_pages_save(&self->visible, NULL, 0, NULL));
    CH_TRY(finish_work(self));
    backup->has_visible = true;
    return CH_OK;
}

/* A module's variables become known late, and may have been written by then. */
static bool is_new(const struct ch_backup *backup, const struct ch_allocation *allocation)
{
    return awaits_saving(backup, allocation) && !allocation->is_variable;
}

/* The program's kernels are running, so storage on the host would look like their traffic. */
static ch_status save_new(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    struct ch_storage_room room;
    size_t bytes = 0, first_page = self->saved.job.page_count;
    CH_TRY(ch_registry_list(&self->all, &self->count));
    CH_TRY(ch_storage_room(&self->context->storage, &room));
    for (size_t i = 0; i < self->count; i++)
        bytes += is_new(backup, self->all[i]) ? self->all[i]->size : 0;
    if (self->unsaved.spans.count || bytes > room.device / 4)
        return ch_fail(CH_ENOMEM, "the backup has no room for a new allocation");
    for (size_t i = 0; i < self->count; i++)
        if (is_new(backup, self->all[i]))
            CH_TRY(add(backup, &self->saved, self->all[i]));
    CH_TRY(ch_pages_save_from(&self->saved, first_page));
    return finish_work(self);
}

ch_status ch_tracked_add_new(struct ch_backup *backup)
{
    struct ch_pages *saved = &((struct tracked *)backup->state)->saved;
    struct ch_sweep_job job = saved->job;
    size_t spans = saved->spans.count;
    ch_status status = save_new(backup);
    if (status != CH_OK) {
        saved->job = job;
        saved->spans.count = spans;
    }
    return status;
}

static ch_status want_what_changed(struct tracked *self)
{
    uint32_t *spans = calloc(self->unsaved.listed, sizeof *spans);
    ch_status status = spans ? ch_pages_read_list(&self->unsaved, spans) : ch_fail_memory();
    for (size_t i = 0; status == CH_OK && i < self->unsaved.listed; i++) {
        struct ch_allocation *changed =
            ch_registry_find(self->unsaved.spans.items[spans[i]].live, 1);
        if (changed)
            changed->is_wanted = true;
    }
    free(spans);
    return status;
}

static ch_status check_hashes(struct tracked *self)
{
    CH_TRY(ch_pages_list(&self->shared, CH_SWEEP_CHECK_HASH));
    if (self->shared.listed)
        return ch_fail(CH_ENOSUPPORT,
                       "memory that is shared with another process, GPU or network card, or that "
                       "a graph allocates, changed while it ran, and is never rolled back: count "
                       "it with a single-pass event set");
    CH_TRY(ch_pages_list(&self->unsaved, CH_SWEEP_CHECK_HASH));
    if (!self->unsaved.listed)
        return CH_OK;
    CH_TRY(want_what_changed(self));
    return ch_fail(CH_ENOMEM, "its window changed memory that the backup had no room for, and that "
                              "is saved first from now on: free some device memory, or launch it "
                              "again");
}

static ch_status tracked_keep_end(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    CH_TRY(check_hashes(self));
    CH_TRY(ch_pages_keep_end(&self->saved));
    if (backup->has_visible)
        CH_TRY(ch_pages_keep_end(&self->visible));
    CH_TRY(ch_arrays_save(&self->arrays, self->context, CH_ARRAY_END));
    self->is_verified = true;
    return finish_work(self);
}

static ch_status tracked_verify(struct ch_backup *backup, bool *strayed)
{
    struct tracked *self = backup->state;
    uint32_t repaired = 0;
    if (!self->is_verified)
        CH_TRY(ch_pages_repair(&self->saved, &repaired));
    if (!self->is_verified && backup->has_visible)
        CH_TRY(ch_pages_repair(&self->visible, &repaired));
    self->is_verified = true;
    *strayed = repaired && !self->is_thorough;
    self->is_thorough |= *strayed;
    return CH_OK;
}

static ch_status restore(struct tracked *self, enum ch_sweep_mode mode, enum ch_array_state state)
{
    CH_TRY(ch_pages_move(&self->saved, mode));
    CH_TRY(ch_pages_move(&self->visible, mode));
    CH_TRY(ch_arrays_restore(&self->arrays, self->context, state));
    return finish_work(self);
}

static ch_status tracked_rewind(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    bool strayed;
    if (self->is_thorough)
        CH_TRY(tracked_verify(backup, &strayed));
    self->is_verified = false;
    return restore(self, CH_SWEEP_REWIND, CH_ARRAY_START);
}

static ch_status tracked_put_end(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    bool strayed;
    CH_TRY(tracked_verify(backup, &strayed));
    CH_TRY(restore(self, CH_SWEEP_PUT_END, CH_ARRAY_END));
    CH_TRY(ch_pages_list(&self->unsaved, CH_SWEEP_CHECK_HASH));
    if (self->unsaved.listed)
        return ch_fail(CH_ENOMEM, "a replay, unlike the program's own run, wrote to memory that "
                                  "the backup had no room for");
    return CH_OK;
}

static void tracked_discard(struct ch_backup *backup)
{
    struct tracked *self = backup->state;
    ch_pages_free(&self->saved);
    ch_pages_free(&self->visible);
    ch_pages_free(&self->unsaved);
    ch_pages_free(&self->shared);
    ch_vector_free(&self->targets);
    ch_vector_free(&self->arrays.copies);
}

const struct ch_backup_kind ch_tracked_backup = {
    .name = "tracked",
    .state_size = sizeof(struct tracked),
    .begin = tracked_begin,
    .keep_end = tracked_keep_end,
    .rewind = tracked_rewind,
    .verify = tracked_verify,
    .put_end = tracked_put_end,
    .discard = tracked_discard,
};
