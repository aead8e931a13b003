#include "code/kernel.h"

#include "base/demangle.h"
#include "base/hash.h"
#include "base/pattern.h"
#include "base/settings.h"
#include "code/cubins.h"
#include "context/context.h"
#include "memory/registry.h"

#include <regex.h>
#include <string.h>

static regex_t exclusion;
static bool has_exclusion;

ch_status ch_kernel_load_exclusions(void)
{
    if (has_exclusion)
        regfree(&exclusion);
    const char *pattern = ch_setting_text(CH_SETTING_EXCLUDE);
    int failure = *pattern ? regcomp(&exclusion, pattern, REG_EXTENDED | REG_NOSUB) : 0;
    has_exclusion = *pattern && !failure;
    if (!failure)
        return CH_OK;
    char reason[128];
    regerror(failure, &exclusion, reason, sizeof reason);
    return ch_fail(CH_EINVAL,
                   "PAPI_CUDAHOOK_EXCLUDE=%.80s: %s; give an extended regular expression", pattern,
                   reason);
}

static bool sounds_like_tensor_work(const char *symbol)
{
    static const char *const words[] = {"gmma",     "xmma",  "wmma", "nvjet",
                                        "tensorop", "flash", "fmha"};
    for (size_t i = 0; i < CH_COUNT_OF(words); i++)
        if (strstr(symbol, words[i]))
            return true;
    return false;
}

bool ch_kernel_is_excluded(const char *name, const char *symbol)
{
    bool is_nccl = !strncmp(name, "nccl", 4) || !strncmp(name, "void nccl", 9);
    if (is_nccl && ch_setting_is(CH_SETTING_NCCL, "exclude"))
        return true;
    return has_exclusion && ch_pattern_matches_kernel(&exclusion, name, symbol);
}

static void free_module(void *pointer)
{
    struct ch_module *module = pointer;
    ch_vector_free(&module->variables);
    free(module);
}

static ch_status add_variable(struct ch_context *context, struct ch_module *module, CUmodule handle,
                              const char *name)
{
    CUdeviceptr address = 0;
    size_t size = 0;
    CUresult result = CH_DRIVER_RAW(cuModuleGetGlobal, &address, &size, handle, name);
    if (result == CUDA_ERROR_NOT_FOUND)
        return CH_ENOEVENT;
    CH_TRY(ch_driver_status(result, "cuModuleGetGlobal"));
    CH_TRY(ch_registry_add_variable(address, size, context->handle));
    return ch_vector_push(&module->variables, address);
}

/* CUPTI does not say which handle a cubin became, so every cubin with a symbol of that name is a
 * candidate. The module is known if all the variables of one of them are there. */
static ch_status add_variables(struct ch_context *context, struct ch_module *module,
                               CUmodule handle, const struct ch_cubin *cubin)
{
    bool found_all = true;
    for (size_t i = 0; i < cubin->variables.count; i++) {
        ch_status status = add_variable(context, module, handle, cubin->variables.items[i]);
        if (status != CH_OK && status != CH_ENOEVENT)
            return status;
        found_all &= status == CH_OK;
    }
    module->is_known |= found_all;
    return CH_OK;
}

ch_status ch_module_find(struct ch_context *context, CUmodule handle,
                         const struct ch_cubin_list *candidates, struct ch_module **found)
{
    *found = ch_map_get(&context->modules, (uintptr_t)handle);
    if (*found)
        return CH_OK;
    struct ch_module *module = calloc(1, sizeof *module);
    if (!module)
        return ch_fail_memory();
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < candidates->cubins.count; i++)
        status = add_variables(context, module, handle, candidates->cubins.items[i]);
    if (status == CH_OK)
        status = ch_map_put(&context->modules, (uintptr_t)handle, module);
    if (status != CH_OK) {
        free_module(module);
        return status;
    }
    /* Kernels of other modules may be given the address of what is missing. */
    if (candidates->cubins.count && !module->is_known)
        ch_registry_doubt(context->handle, CH_UNKNOWN_VARIABLES);
    *found = module;
    return CH_OK;
}

/* Code that we have not seen may do anything. Its use of the heap shows when it has run. */
static ch_status read_code(struct ch_context *context, struct ch_kernel *kernel)
{
    struct ch_cubin_list candidates = {0};
    uint64_t hash = ch_hash_text(kernel->symbol);
    CUmodule handle = NULL;
    CH_TRY(CH_DRIVER(cuFuncGetModule, &handle, kernel->function));
    ch_status status = ch_cubins_find(context->handle, hash, &candidates);
    if (status == CH_OK)
        status = ch_module_find(context, handle, &candidates, &kernel->module);
    struct ch_habits *all = &kernel->habits;
    all->may_wait = all->may_print =
        status != CH_OK || !kernel->module->is_known || !candidates.cubins.count;
    for (size_t i = 0; i < candidates.cubins.count; i++) {
        struct ch_habits one = ch_cubin_habits(candidates.cubins.items[i], hash);
        all->may_wait |= one.may_wait;
        all->may_print |= one.may_print;
        all->uses_heap |= one.uses_heap;
    }
    ch_cubins_release(&candidates);
    return status;
}

static ch_status find_parameters(struct ch_kernel *kernel)
{
    for (;;) {
        struct ch_parameter parameter = {0};
        CUresult result =
            CH_DRIVER_RAW(cuFuncGetParamInfo, kernel->function, kernel->parameters.count,
                          &parameter.offset, &parameter.size);
        if (result == CUDA_ERROR_INVALID_VALUE)
            break; /* past the last */
        CH_TRY(ch_driver_status(result, "cuFuncGetParamInfo"));
        CH_TRY(ch_vector_push(&kernel->parameters, parameter));
        kernel->argument_size = CH_MAX(kernel->argument_size, parameter.offset + parameter.size);
    }

    kernel->argument_slots = calloc(kernel->parameters.count + 1, sizeof(void *));
    return kernel->argument_slots ? CH_OK : ch_fail_memory();
}

CUfunction ch_kernel_function(CUfunction handle)
{
    CUfunction function = NULL;
    CUresult result = CH_DRIVER_RAW(cuKernelGetFunction, &function, (CUkernel)handle);
    return result == CUDA_SUCCESS ? function : handle;
}

static ch_status describe(struct ch_context *context, struct ch_kernel *kernel)
{
    kernel->function = ch_kernel_function(kernel->handle);
    CH_TRY(CH_DRIVER(cuFuncLoad, kernel->function));
    CH_TRY(CH_DRIVER(cuFuncGetName, &kernel->symbol, kernel->function));
    kernel->name = ch_demangle(kernel->symbol);
    if (!kernel->name)
        return ch_fail_memory();
    kernel->symbol_hash = ch_hash_text(kernel->symbol);
    kernel->uses_tensors = sounds_like_tensor_work(kernel->symbol);
    kernel->is_excluded = ch_kernel_is_excluded(kernel->name, kernel->symbol);
    int local_bytes = 0;
    CH_TRY(CH_DRIVER(cuFuncGetAttribute, &local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                     kernel->function));
    kernel->local_bytes = (size_t)local_bytes;
    CH_TRY(CH_DRIVER(cuFuncGetAttribute, &kernel->registers, CU_FUNC_ATTRIBUTE_NUM_REGS,
                     kernel->function));
    CH_TRY(CH_DRIVER(cuFuncGetAttribute, &kernel->static_shared_bytes,
                     CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->function));
    CH_TRY(find_parameters(kernel));
    return read_code(context, kernel);
}

static void free_kernel(void *pointer)
{
    struct ch_kernel *kernel = pointer;
    ch_vector_free(&kernel->parameters);
    free(kernel->name);

    free(kernel->argument_slots);
    free(kernel);
}

ch_status ch_kernel_find(struct ch_context *context, CUfunction handle, struct ch_kernel **kernel)
{
    *kernel = ch_map_get(&context->kernels, (uintptr_t)handle);
    if (*kernel)
        return CH_OK;
    if (!handle)
        return ch_fail(CH_EINVAL, "the launch names no kernel");
    struct ch_kernel *found = calloc(1, sizeof *found);
    if (!found)
        return ch_fail_memory();
    found->handle = handle;
    ch_status status = ch_context_push(context);
    if (status == CH_OK) {
        status = describe(context, found);
        ch_context_pop();
    }
    if (status == CH_OK)
        status = ch_map_put(&context->kernels, (uintptr_t)handle, found);
    if (status == CH_OK)
        *kernel = found;
    else
        free_kernel(found);
    return status;
}

void ch_kernel_forget_all(struct ch_context *context)
{
    ch_map_free(&context->kernels, free_kernel);
    ch_map_free(&context->modules, free_module);
}
