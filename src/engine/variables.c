#include "engine/variables.h"

#include "base/hash.h"
#include "code/cubins.h"
#include "code/kernel.h"
#include "code/named.h"
#include "engine/gate.h"
#include "engine/lifetime.h"
#include "engine/old_memory.h"
#include "memory/registry.h"
#include "work/decode.h"

#include <cupti.h>

static const char not_found[] = "the variables of a module could not be found";

/* The two calls have the same parameters. */
static void add_kernel(const struct ch_call *call)
{
    const cuModuleGetFunction_params *p = call->params;
    bool is_in_library = call->type->api == CH_API_cuLibraryGetKernel;
    ch_named_add(*p->hfunc, p->name, p->hmod, is_in_library ? NULL : call->context);
}

static ch_status register_module(const struct ch_call *call, const struct ch_cubin_list *candidates)
{
    struct ch_site *site = NULL;
    struct ch_module *module = NULL;
    CUmodule handle = CH_PARAMS(call, cuModuleGetGlobal_v2)->hmod;
    CH_TRY(ch_site_find(call->context, &site));
    if (call->type->api != CH_API_cuModuleGetGlobal_v2)
        CH_TRY(CH_DRIVER(cuLibraryGetModule, &handle, (CUlibrary)handle));
    CH_TRY(ch_module_find(&site->context, handle, candidates, &module));
    return module->is_known ? CH_OK : ch_fail(CH_ENOSUPPORT, not_found);
}

/* A variable may start out with the address of another, or of a function that uses another. The
 * three calls have the same parameters. */
static void add_siblings(const struct ch_call *call)
{
    struct ch_cubin_list candidates = {0};
    const char *name = CH_PARAMS(call, cuModuleGetGlobal_v2)->name;
    ch_status status = ch_cubins_find_variable(call->context, name, &candidates);
    if (status == CH_OK && candidates.cubins.count)
        status = register_module(call, &candidates);
    ch_cubins_release(&candidates);
    if (status != CH_OK)
        ch_registry_doubt(call->context, not_found);
}

void ch_variables_follow(const struct ch_call *call)
{
    enum ch_api api = call->type->api;
    if (!call->succeeded)
        return;
    if (call->type->role == CH_ROLE_NAME_KERNEL)
        add_kernel(call);
    else if (api == CH_API_cuModuleGetGlobal_v2 || api == CH_API_cuLibraryGetGlobal ||
             api == CH_API_cuLibraryGetManaged)
        add_siblings(call);
    else if (api == CH_API_cuLibraryGetUnifiedFunction)
        ch_registry_doubt(NULL, "the program has the address of a library's function");
}

/* It was enumerated, or is older than the attach, for which a library needs no context. */
static void add_stranger(const struct ch_call *call, CUfunction handle)
{
    struct ch_site *site = NULL;
    if (ch_site_find(call->context, &site) != CH_OK ||
        ch_named_register_stranger(&site->context, handle, call->symbol) != CH_OK)
        ch_registry_doubt(call->context, not_found);
}

void ch_variables_note_launch(const struct ch_call *call)
{
    static _Atomic uint64_t noted[4096];
    CUfunction handle = ch_decode_launch(call).function;
    if (!handle || !call->symbol)
        return;
    /* A handle means something else only after more code has been loaded. */
    uint64_t key =
        ch_hash_add(ch_hash_add(ch_hash_add(0, (uintptr_t)handle), (uintptr_t)call->context),
                    ch_cubins_generation());
    _Atomic uint64_t *slot = &noted[key % CH_COUNT_OF(noted)];
    if (*slot == key)
        return;
    ch_gate_lock_for_program();
    bool takes_checkpoints = ch_old_memory_may_exist() && !ch_old_memory_is_denied();
    if (ch_engine.is_attached && !takes_checkpoints && !ch_named_has(handle))
        add_stranger(call, handle);
    ch_gate_unlock();
    *slot = key;
}
