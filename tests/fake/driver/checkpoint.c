/* CUPTI's checkpoint library: it rolls back all of a context's memory, pinned memory included. */
#include "fake/driver/gpu.h"

#include <string.h>

struct copy {
    CUdeviceptr base;
    size_t bytes;
    uint64_t block_id;
    struct copy *next;
    unsigned char contents[];
};

struct checkpoint {
    struct fake_object object;
    CUcontext context;
    bool had_used_heap;
    struct copy *copies;
};

static void save_block(struct fake_block *block, void *data)
{
    struct checkpoint *checkpoint = data;
    bool is_ours = block->context ? block->context == checkpoint->context
                                  : block->device == checkpoint->context->device;
    if (!is_ours || block->access != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        return;
    struct copy *copy = fake_zeroed(sizeof *copy + block->bytes);
    *copy = (struct copy){block->base, block->bytes, block->id, checkpoint->copies};
    memcpy(copy->contents, fake_pointer(block->base), block->bytes);
    checkpoint->copies = copy;
}

static void free_copies(struct checkpoint *checkpoint)
{
    while (checkpoint->copies) {
        struct copy *copy = checkpoint->copies;
        checkpoint->copies = copy->next;
        free(copy);
    }
}

static CUptiResult finish_work(CUcontext context)
{
    if (!fake_profiler_is_initialized())
        return CUPTI_ERROR_NOT_INITIALIZED;
    context = fake_checked(context ? context : fake_current_context(), FAKE_TYPE_CONTEXT);
    return fake_check_strict_captures() || fake_finish_context(context) ? CUPTI_ERROR_UNKNOWN
                                                                        : CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiCheckpointSave, FAKE_ANY_TIME, struct ch_cupti_checkpoint)
{
    FAKE_TRY(finish_work(p->context));
    if (p->private_data && !p->allow_overwrite)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (!p->private_data)
        p->private_data = fake_create(FAKE_TYPE_CHECKPOINT, sizeof(struct checkpoint), NULL);
    struct checkpoint *checkpoint = fake_checked(p->private_data, FAKE_TYPE_CHECKPOINT);
    free_copies(checkpoint);
    checkpoint->context = p->context ? p->context : fake_current_context();
    checkpoint->had_used_heap = checkpoint->context->has_used_heap;
    fake_visit_blocks(save_block, checkpoint);
    fake_used.checkpoints_saved++;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiCheckpointRestore, FAKE_ANY_TIME, struct ch_cupti_checkpoint)
{
    const struct checkpoint *checkpoint = fake_checked(p->private_data, FAKE_TYPE_CHECKPOINT);
    FAKE_TRY(finish_work(checkpoint->context));
    if (checkpoint->had_used_heap != checkpoint->context->has_used_heap)
        fake_fail("a checkpoint from before the heap's first use would crash the context");
    for (const struct copy *copy = checkpoint->copies; copy; copy = copy->next) {
        const struct fake_block *block = fake_block_at(copy->base);
        if (!block || block->id != copy->block_id)
            fake_fail("a checkpoint is restored into memory that has been freed");
        memcpy(fake_pointer(copy->base), copy->contents, copy->bytes);
    }
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiCheckpointFree, FAKE_RELEASES, struct ch_cupti_checkpoint)
{
    if (!p->private_data)
        return CUPTI_ERROR_INVALID_PARAMETER;
    struct checkpoint *checkpoint = fake_checked(p->private_data, FAKE_TYPE_CHECKPOINT);
    if (fake_is(checkpoint->context, FAKE_TYPE_CONTEXT))
        finish_work(checkpoint->context);
    free_copies(checkpoint);
    fake_destroy(checkpoint);
    p->private_data = NULL;
    return CUPTI_SUCCESS;
}

void fake_install_checkpoints(void)
{
    ch_cupti.cuptiCheckpointSave = fake_cuptiCheckpointSave;
    ch_cupti.cuptiCheckpointRestore = fake_cuptiCheckpointRestore;
    ch_cupti.cuptiCheckpointFree = fake_cuptiCheckpointFree;
}
