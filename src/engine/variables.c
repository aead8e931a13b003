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

static _Atomic uint64_t handle_epoch; /* a handle means the same for as long as this does */

static bool takes_checkpoints(void)
{
    return ch_old_memory_may_exist() && !ch_old_memory_is_denied();
}

static ch_status register_module(const struct ch_call *call, struct ch_context *context,
                                 const struct ch_cubin_list *candidates)
{
    enum ch_api api = call->type->api;
    struct ch_module *module = NULL;
    CUmodule handle = api == CH_API_cuModuleGetFunction
                          ? CH_PARAMS(call, cuModuleGetFunction)->hmod
                          : CH_PARAMS(call, cuModuleGetGlobal_v2)->hmod;
    if (api == CH_API_cuLibraryGetGlobal || api == CH_API_cuLibraryGetManaged)
        CH_TRY(CH_DRIVER(cuLibraryGetModule, &handle, (CUlibrary)handle));
    return ch_module_find(context, handle, candidates, &module);
}

static ch_status find_candidates(const struct ch_call *call, struct ch_cubin_list *candidates)
{
    const cuModuleGetFunction_params *function = call->params;
    const cuModuleGetGlobal_v2_params *variable = call->params; /* as for a library's */
    if (call->type->api == CH_API_cuModuleGetFunction)
        return ch_cubins_find(call->context, ch_hash_text(function->name), candidates);
    return ch_cubins_find_variable(call->context, variable->name, candidates);
}

/* A variable may start out with the address of another, or of a function that uses another. */
static ch_status follow_lookup(const struct ch_call *call)
{
    struct ch_cubin_list candidates = {0};
    struct ch_site *site = NULL;
    CH_TRY(ch_site_find(call->context, &site));
    if (call->type->api == CH_API_cuModuleGetFunction &&
        ch_map_get(&site->context.modules, (uintptr_t)CH_PARAMS(call, cuModuleGetFunction)->hmod))
        return CH_OK;
    ch_status status = find_candidates(call, &candidates);
    if (status == CH_OK && candidates.cubins.count)
        status = register_module(call, &site->context, &candidates);
    ch_cubins_release(&candidates);
    return status;
}

void ch_variables_follow(const struct ch_call *call)
{
    const cuLibraryGetKernel_params *kernel = call->params;
    if (!call->succeeded)
        return;
    switch (call->type->api) {
    case CH_API_cuLibraryGetKernel:
        ch_named_add(*kernel->pKernel, kernel->name, kernel->library);
        break;
    case CH_API_cuModuleGetFunction:
    case CH_API_cuModuleGetGlobal_v2:
    case CH_API_cuLibraryGetGlobal:
    case CH_API_cuLibraryGetManaged:
        if (call->context && !takes_checkpoints() && follow_lookup(call) != CH_OK)
            ch_registry_doubt(call->context, CH_UNKNOWN_VARIABLES);
        break;
    case CH_API_cuLibraryGetUnifiedFunction:
        ch_registry_doubt(NULL, "the program has the address of a library's function");
        break;
    default:
        break;
    }
}

void ch_variables_forget_handles(void)
{
    handle_epoch++;
}

/* Its handle may have been enumerated, or be older than the attach: a library needs no context. */
static ch_status register_launched(CUcontext context, CUfunction handle, const char *symbol)
{
    struct ch_site *site = NULL;
    CH_TRY(ch_site_find(context, &site));
    if (ch_map_get(&site->context.kernels, (uintptr_t)handle))
        return CH_OK;
    /* Another thread may have made one since this launch was passed over. */
    for (size_t i = 0; i < ch_sites.count; i++)
        ch_site_end_backup(ch_sites.items[i], "a launch from before the start");
    return ch_named_register_one(&site->context, handle, symbol);
}

void ch_variables_note_launch(const struct ch_call *call)
{
    static _Atomic uint64_t noted[1 << 14];
    struct ch_launch_call launch = ch_decode_launch(call);
    if (!launch.function || !call->symbol)
        return;
    const uint64_t parts[] = {(uintptr_t)launch.function, (uintptr_t)launch.stream,
                              (uintptr_t)call->context, handle_epoch + ch_engine.attachments};
    uint64_t key = 0;
    for (size_t i = 0; i < CH_COUNT_OF(parts); i++)
        key = ch_hash_add(key, parts[i]);
    _Atomic uint64_t *slot = &noted[key % CH_COUNT_OF(noted)];
    if (*slot == key)
        return;
    ch_gate_lock_for_program();
    if (ch_engine.is_attached && !takes_checkpoints()) {
        CUcontext context = ch_decode_context(call, launch.stream);
        if (register_launched(context, launch.function, call->symbol) != CH_OK)
            ch_registry_doubt(context, CH_UNKNOWN_VARIABLES);
    }
    ch_gate_unlock();
    *slot = key;
}
