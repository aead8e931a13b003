/* The checkpoint backup: CUPTI's library, which needs no registry but rolls back everything. */
#include "backup/kind.h"

#include "base/host_memory.h"
#include "vendor/cupti.h"

struct checkpoints {
    struct ch_cupti_checkpoint start, end;
    bool has_start, has_end;
};

static ch_status save(const struct ch_backup *backup, struct ch_cupti_checkpoint *checkpoint,
                      bool *saved)
{
    size_t host_free = ch_host_memory_free();
    *checkpoint = (struct ch_cupti_checkpoint){
        .struct_size = sizeof *checkpoint,
        .context = backup->context->handle,
        .reserve_device_mb = (CH_STORAGE_RESERVE + backup->context->storage.promised) >> 20,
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

static ch_status checkpoint_begin(struct ch_backup *backup, const struct ch_reach *reach)
{
    (void)reach;
    struct checkpoints *self = backup->state;
    CH_TRY(ch_cupti_load_checkpoint());
    ch_storage_release(&backup->context->storage); /* or it would be saved too */
    CH_TRY(check_room(&backup->context->storage));
    backup->has_visible = true;
    return save(backup, &self->start, &self->has_start);
}

static ch_status checkpoint_keep_end(struct ch_backup *backup)
{
    struct checkpoints *self = backup->state;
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

const struct ch_backup_kind ch_checkpoint_backup = {
    .name = "checkpoint",
    .state_size = sizeof(struct checkpoints),
    .begin = checkpoint_begin,
    .keep_end = checkpoint_keep_end,
    .rewind = checkpoint_rewind,
    .verify = checkpoint_verify,
    .put_end = checkpoint_put_end,
    .discard = checkpoint_discard,
};
