#include "code/named.h"

#include "base/hash.h"
#include "code/cubins.h"
#include "code/kernel.h"
#include "memory/registry.h"

struct named {
    uint64_t symbol_hash;
    CUlibrary library;
    uint64_t checked_by; /* the last context that had its module loaded */
};

static struct ch_map kernels;
static uint64_t additions;

void ch_named_add(CUkernel handle, const char *symbol, CUlibrary library)
{
    if (ch_map_get(&kernels, (uintptr_t)handle))
        return;
    struct named *named = malloc(sizeof *named);
    if (named)
        *named = (struct named){ch_hash_text(symbol), library, 0};
    if (!named || ch_map_put(&kernels, (uintptr_t)handle, named) != CH_OK) {
        free(named);
        ch_registry_doubt(NULL, "a kernel's name could not be recorded");
    }
    additions++;
}

static ch_status check(struct ch_context *context, CUfunction handle, struct named *named)
{
    struct ch_cubin_list loaded = {0};
    ch_status status = ch_cubins_find(context->handle, named->symbol_hash, &loaded);
    bool is_loaded = loaded.cubins.count > 0, has_variables = false;
    for (size_t i = 0; i < loaded.cubins.count; i++)
        has_variables |= loaded.cubins.items[i]->variables.count > 0;
    ch_cubins_release(&loaded);
    struct ch_kernel *kernel = NULL;
    if (status == CH_OK && has_variables)
        status = ch_kernel_find(context, handle, &kernel);
    if (status == CH_OK && is_loaded)
        named->checked_by = context->id;
    return status;
}

ch_status ch_named_register_one(struct ch_context *context, CUfunction handle, const char *symbol)
{
    return check(context, handle, &(struct named){.symbol_hash = ch_hash_text(symbol)});
}

ch_status ch_named_register_variables(struct ch_context *context)
{
    uint64_t generation = ch_cubins_generation() + additions;
    for (size_t i = 0; context->checked_generation != generation && i < kernels.capacity; i++) {
        struct named *named = kernels.slots[i].value;
        if (named && named->checked_by != context->id)
            CH_TRY(check(context, (CUfunction)(uintptr_t)kernels.slots[i].key, named));
    }
    context->checked_generation = generation;
    return CH_OK;
}

static bool is_in(const void *named, const void *library)
{
    return ((const struct named *)named)->library == library;
}

void ch_named_forget(CUlibrary library)
{
    if (library)
        ch_map_remove_where(&kernels, is_in, library, free);
    else
        ch_map_free(&kernels, free);
}
