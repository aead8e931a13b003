/* The checkpoint engine: CUPTI's library, which needs no registry but rolls back everything. */
#include "replay/backup.h"

#include "base/host_memory.h"
#include "base/log.h"
#include "base/settings.h"
#include "replay/neighbours.h"
#include "vendor/cupti.h"

struct checkpoints {
    struct ch_cupti_checkpoint start, end;
    bool has_start, has_end;
};

#define ATTACH_EARLY                                                                               \
    "set PAPI_CUDAHOOK_ATTACH=init and call PAPI_library_init before the first allocation"

static ch_status check_neighbours(void)
{
    if (ch_setting_is(CH_SETTING_BACKUP, "checkpoint"))
        return CH_OK;
    bool shares = ch_registry.shared_count || ch_registry.shared_contexts.count ||
                  ch_registry.pools_are_shared;
    const char *writer =
        shares ? "whoever shares memory with this process" : ch_neighbours_communication_library();
    if (!writer)
        return CH_OK;
    return ch_fail(CH_ENOSUPPORT,
                   "only a checkpoint can back it up, and that would undo what %s writes "
                   "meanwhile: " ATTACH_EARLY
                   ", or accept the risk with PAPI_CUDAHOOK_BACKUP=checkpoint",
                   writer);
}

static void warn_of_pinned_memory(void)
{
    static bool warned;
    if (warned || !ch_neighbours_have_pinned_memory())
        return;
    warned = true;
    ch_log("replays use a checkpoint, which undoes what other threads write to pinned memory "
           "during one: to avoid that, " ATTACH_EARLY);
}

static ch_status save(const struct ch_backup *backup, struct ch_cupti_checkpoint *checkpoint,
                      bool *saved)
{
    size_t host_free = ch_host_memory_free();
    *checkpoint = (struct ch_cupti_checkpoint){
        .struct_size = sizeof *checkpoint,
        .context = backup->context->handle,
        .reserve_device_mb = CH_STORAGE_RESERVE >> 20,
        .reserve_host_mb = (host_free - CH_MIN(host_free, ch_storage_host_room(0))) >> 20,
    };
    CH_TRY(CH_CUPTI(cuptiCheckpointSave, checkpoint));
    *saved = true;
    return CH_OK;
}

/* The library would put the rest in files, with no limit. Other processes' memory counts too,
 * because the driver does not tell ours from theirs. */
static ch_status check_room(const struct ch_storage *storage)
{
    size_t available = 0, total = 0;
    CH_TRY(CH_DRIVER(cuMemGetInfo, &available, &total));
    return ch_storage_check(storage, 2 * (total - available));
}

static ch_status checkpoint_begin(struct ch_backup *backup)
{
    struct checkpoints *self = backup->state;
    CH_TRY(check_neighbours());
    CH_TRY(ch_cupti_load_checkpoint());
    ch_storage_release(&backup->context->storage); /* or it would be saved too */
    CH_TRY(check_room(&backup->context->storage));
    warn_of_pinned_memory();
    return save(backup, &self->start, &self->has_start);
}

static ch_status checkpoint_cover(struct ch_backup *backup, struct ch_reach *reach, bool allow_host)
{
    (void)backup, (void)reach, (void)allow_host;
    return CH_OK;
}

static ch_status checkpoint_keep_end(struct ch_backup *backup)
{
    struct checkpoints *self = backup->state;
    CH_TRY(check_neighbours()); /* one may have started while the window was open */
    return save(backup, &self->end, &self->has_end);
}

static ch_status restore(struct ch_cupti_checkpoint *checkpoint)
{
    CH_TRY(CH_CUPTI(cuptiCheckpointRestore, checkpoint));
    return ch_driver_status(ch_driver.cuCtxSynchronize(), "cuCtxSynchronize");
}

static ch_status checkpoint_rewind(struct ch_backup *backup)
{
    return restore(&((struct checkpoints *)backup->state)->start);
}

static ch_status checkpoint_verify(struct ch_backup *backup, bool *strayed)
{
    (void)backup;
    *strayed = false; /* every rewind is complete */
    return CH_OK;
}

static ch_status checkpoint_put_end(struct ch_backup *backup)
{
    return restore(&((struct checkpoints *)backup->state)->end);
}

static void checkpoint_discard(struct ch_backup *backup)
{
    struct checkpoints *self = backup->state;
    if (self->has_end)
        (void)CH_CUPTI_RAW(cuptiCheckpointFree, &self->end);
    if (self->has_start)
        (void)CH_CUPTI_RAW(cuptiCheckpointFree, &self->start);
}

const struct ch_backup_engine ch_checkpoint_engine = {
    .name = "checkpoint",
    .state_size = sizeof(struct checkpoints),
    .begin = checkpoint_begin,
    .cover = checkpoint_cover,
    .keep_end = checkpoint_keep_end,
    .rewind = checkpoint_rewind,
    .verify = checkpoint_verify,
    .put_end = checkpoint_put_end,
    .discard = checkpoint_discard,
};
