#include "methods/replay/scratch.h"

#include "base/settings.h"

#include <string.h>

enum { SMALL_BYTES = 2 << 20, NEAR = 32 << 20, TAG_BITS = 16 };

/* An encoded pointer would stay behind in a move, and lead to other data or to freed memory. */
ch_status ch_scratch_check(void)
{
    if (ch_registry.program_allocates_in_graphs && ch_setting_is(CH_SETTING_GRAPH_MEMORY, "refuse"))
        return ch_fail(
            CH_ENOSUPPORT,
            "the graph allocates memory, which a replay must move, and the program may "
            "have hidden pointers to it: count it with a single-pass event set, or vouch "
            "with PAPI_CUDAHOOK_GRAPH_MEMORY=plain that kernels use that memory only "
            "through plain pointers");
    return CH_OK;
}

static ch_status take_storage(struct ch_storage *storage, struct ch_scratch *scratch)
{
    struct ch_storage_room room;
    CH_TRY(ch_storage_room(storage, &room));
    if (scratch->size > CH_MAX(room.device, SMALL_BYTES))
        return ch_fail(CH_ENOMEM,
                       "the graph allocates memory, and the device has no room for a "
                       "replay's as well: free some, or count it with a single-pass event set");
    return ch_storage_take_table(storage, scratch->size, &scratch->ours);
}

static ch_status take(ch_scratch_list *moved, const struct ch_backup *backup,
                      const struct ch_allocation *allocation)
{
    struct ch_scratch scratch = {.base = allocation->base, .size = allocation->size};
    if (ch_backup_is_wholesale(backup))
        return ch_fail(
            CH_ENOSUPPORT,
            "the graph allocates memory, and only a checkpoint can back it up, since %s: "
            "count it with a single-pass event set",
            backup->doubt);
    CH_TRY(ch_context_push(backup->context));
    ch_status status = take_storage(&backup->context->storage, &scratch);
    ch_context_pop();
    return status == CH_OK ? ch_vector_push(moved, scratch) : status;
}

/* The allocation that the address lies in, or else ends, if that is scratch. */
static const struct ch_allocation *find_scratch(CUdeviceptr address)
{
    const struct ch_allocation *found = ch_registry_find(address, 1);
    found = found ? found : ch_registry_find(address - 1, 1);
    return found && found->is_scratch ? found : NULL;
}

/* A word that may be a pointer with an offset or a tag, which would stay behind in a move. */
static bool may_lead_to_scratch(uint64_t word)
{
    struct ch_allocation *const *all = NULL;
    size_t count = 0;
    uint64_t address = word << TAG_BITS >> TAG_BITS;
    if (address != word)
        return find_scratch(address);
    if (address < NEAR || ch_registry_find(address, 1) ||
        !ch_registry_find(address - NEAR, 2 * (size_t)NEAR))
        return false;
    bool is_near = ch_registry_list(&all, &count) != CH_OK;
    for (size_t i = 0; !is_near && i < count; i++)
        is_near = all[i]->is_scratch && address + NEAR >= all[i]->base &&
                  address - NEAR < all[i]->base + all[i]->size;
    return is_near;
}

static ch_status move(ch_scratch_list *moved, const struct ch_backup *backup, CUdeviceptr *address)
{
    const struct ch_allocation *allocation = find_scratch(*address);
    if (!allocation)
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
        bool is_moved = find_scratch(word);
        if (!is_moved && at % sizeof word == 0 && may_lead_to_scratch(word))
            return ch_fail(CH_ENOSUPPORT, CH_SCRATCH_IS_LOST);
        CH_TRY(move(moved, backup, &word));
        memcpy(arguments + at, &word, sizeof word);
        at += is_moved ? sizeof word - 1 : 0;
    }
    return CH_OK;
}

bool ch_scratch_is_named_in(const void *bytes, size_t size)
{
    for (size_t at = 0; at + sizeof(CUdeviceptr) <= size; at++) {
        CUdeviceptr word;
        memcpy(&word, (const char *)bytes + at, sizeof word);
        if (word >= ch_registry.lowest && word <= ch_registry.highest && find_scratch(word))
            return true;
    }
    return false;
}
