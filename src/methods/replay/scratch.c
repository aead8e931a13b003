#include "methods/replay/scratch.h"

#include <string.h>

static ch_status take(ch_scratch_list *moved, const struct ch_backup *backup,
                      const struct ch_allocation *allocation)
{
    struct ch_scratch scratch = {.base = allocation->base, .size = allocation->size};
    if (ch_backup_is_wholesale(backup))
        return ch_fail(CH_ENOSUPPORT,
                       "the graph allocates memory, and only a checkpoint can back it up, since %s: "
                       "count it with a single-pass event set", backup->doubt);
    CH_TRY(ch_context_push(backup->context));
    ch_status status = ch_storage_take_table(&backup->context->storage, scratch.size, &scratch.ours);
    ch_context_pop();
    return status == CH_OK ? ch_vector_push(moved, scratch) : status;
}

static ch_status move(ch_scratch_list *moved, const struct ch_backup *backup, CUdeviceptr *address)
{
    const struct ch_allocation *allocation = ch_registry_find(*address, 1);
    if (!allocation || !allocation->is_scratch)
        return CH_OK;
    size_t i = 0;
    while (i < moved->count && moved->items[i].base != allocation->base)
        i++;
    if (i == moved->count)
        CH_TRY(take(moved, backup, allocation));
    *address += moved->items[i].ours - allocation->base;
    return CH_OK;
}

ch_status ch_scratch_move(ch_scratch_list *moved, const struct ch_backup *backup, struct ch_op *op)
{
    if (op->kind == CH_OP_FILL)
        return move(moved, backup, &op->fill.address);
    if (op->kind == CH_OP_COPY) {
        CH_TRY(move(moved, backup, &op->copy.to.address));
        return move(moved, backup, &op->copy.from.address);
    }
    char *arguments = op->launch.arguments;
    for (size_t at = 0; at + sizeof(CUdeviceptr) <= op->launch.kernel->argument_size; at++) {
        CUdeviceptr word;
        memcpy(&word, arguments + at, sizeof word);
        CH_TRY(move(moved, backup, &word));
        memcpy(arguments + at, &word, sizeof word);
    }
    return CH_OK;
}
