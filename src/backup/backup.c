#include "backup/backup.h"

#include "code/cubins.h"

const char *ch_backup_doubt(const struct ch_context *context, const struct ch_reach *reach)
{
    const char *doubt = ch_registry_doubt_of(context->handle);
    if (!context->is_followed)
        return CH_LATE_ATTACH;
    if (context->has_used_heap)
        return "kernels of its context use malloc";
    if (!doubt && ch_cubins_survey(context->handle).any_unreadable)
        return "a module of its context could not be read";
    return doubt ? doubt : reach->doubt;
}

bool ch_backup_heap_is_used(struct ch_context *context)
{
    if (context->has_used_heap ||
        !(context->has_past || ch_cubins_survey(context->handle).had_heap))
        return context->has_used_heap;
    /* From then on, and only then, the driver refuses to set the heap's size. */
    size_t size = 0;
    context->has_used_heap =
        CH_DRIVER_RAW(cuCtxGetLimit, &size, CU_LIMIT_MALLOC_HEAP_SIZE) != CUDA_SUCCESS ||
        CH_DRIVER_RAW(cuCtxSetLimit, CU_LIMIT_MALLOC_HEAP_SIZE, size) != CUDA_SUCCESS;
    return context->has_used_heap;
}

static ch_status fail_first_heap_use(void)
{
    return ch_fail(CH_ENOSUPPORT, "the first use of malloc on the device sets up a heap, which "
                                  "cannot be undone: launch that kernel once before counting");
}

ch_status ch_backup_begin(struct ch_backup *backup, struct ch_context *context,
                          const struct ch_reach *reach)
{
    static uint64_t last_id;
    if (reach->uses_heap && !context->has_used_heap)
        return fail_first_heap_use();
    if (ch_registry.has_foreign_arrays && ch_registry.surfaces.count)
        return ch_fail(CH_ENOSUPPORT,
                       "a surface may be on an image of a graphics library, which is "
                       "never rolled back: count it with a single-pass event set");
    CH_TRY(ch_context_check_private());
    CH_TRY(ch_context_prepare(context));
    const char *doubt = ch_backup_doubt(context, reach);
    const struct ch_backup_kind *kind = doubt ? &ch_checkpoint_backup : &ch_tracked_backup;
    void *state = calloc(1, kind->state_size);
    if (!state)
        return ch_fail_memory();
    *backup = (struct ch_backup){.kind = kind,
                                 .context = context,
                                 .id = ++last_id,
                                 .cubin_generation = ch_cubins_generation(),
                                 .had_heap = context->has_used_heap,
                                 .doubt = doubt,
                                 .state = state};
    ch_status status = kind->begin(backup, reach);
    if (status != CH_OK)
        ch_backup_discard(backup);
    return status;
}

bool ch_backup_covers(const struct ch_backup *backup, const struct ch_reach *reach)
{
    if (reach->uses_heap && !backup->had_heap)
        return false;
    /* A checkpoint lacks the variables of a module that was loaded after it. */
    if (ch_backup_is_wholesale(backup))
        return backup->cubin_generation == ch_cubins_generation();
    for (size_t i = 0; i < reach->roots.count; i++)
        if (reach->roots.items[i]->saved_in != backup->id)
            return false;
    return !reach->doubt && !ch_registry_doubt_of(backup->context->handle);
}

ch_status ch_backup_keep_end(struct ch_backup *backup)
{
    if (!backup->had_heap && ch_backup_heap_is_used(backup->context))
        return fail_first_heap_use();
    return backup->kind->keep_end(backup);
}

bool ch_backup_is_wholesale(const struct ch_backup *backup)
{
    return backup->kind == &ch_checkpoint_backup;
}

void ch_backup_discard(struct ch_backup *backup)
{
    if (!backup->kind)
        return;
    backup->kind->discard(backup);
    ch_storage_reset(&backup->context->storage);
    free(backup->state);
    *backup = (struct ch_backup){0};
}
