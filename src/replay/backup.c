#include "replay/backup.h"

#include "base/settings.h"
#include "replay/cubins.h"

static bool can_track(const struct ch_context *context, const struct ch_reach *reach)
{
    return context->is_followed && !ch_registry.is_incomplete && !reach->unregistered &&
           !ch_cubins_use_heap() && !ch_setting_is(CH_SETTING_BACKUP, "checkpoint");
}

ch_status ch_backup_begin(struct ch_backup *backup, struct ch_context *context,
                          const struct ch_reach *reach)
{
    static uint64_t last_id;
    CH_TRY(ch_context_check_private());
    CH_TRY(ch_context_prepare(context));
    const struct ch_backup_engine *engine =
        can_track(context, reach) ? &ch_tracked_engine : &ch_checkpoint_engine;
    void *state = calloc(1, engine->state_size);
    if (!state)
        return ch_fail_memory();
    *backup = (struct ch_backup){engine, context, ++last_id, ch_cubins_generation(), state};
    ch_status status = engine->begin(backup);
    if (status != CH_OK)
        ch_backup_discard(backup);
    return status;
}

bool ch_backup_suits(const struct ch_backup *backup, const struct ch_reach *reach)
{
    /* A checkpoint lacks the variables of a module that was loaded after it. */
    if (ch_backup_is_wholesale(backup))
        return backup->cubin_generation == ch_cubins_generation();
    return can_track(backup->context, reach);
}

ch_status ch_backup_cover(struct ch_backup *backup, struct ch_reach *reach, bool allow_host)
{
    CH_TRY(backup->engine->cover(backup, reach, allow_host));
    for (size_t i = 0; i < reach->modules.count; i++)
        reach->modules.items[i]->saved_in = backup->id;
    return CH_OK;
}

bool ch_backup_is_wholesale(const struct ch_backup *backup)
{
    return backup->engine == &ch_checkpoint_engine;
}

void ch_backup_discard(struct ch_backup *backup)
{
    if (!backup->engine)
        return;
    backup->engine->discard(backup);
    ch_storage_reset(&backup->context->storage);
    free(backup->state);
    *backup = (struct ch_backup){0};
}
