#include "services/sass/copy.h"

#include "vendor/driver.h"

static ch_status find_variable(CUmodule module, const char *name, CUdeviceptr *address,
                               size_t *size)
{
    if (CH_DRIVER(cuModuleGetGlobal, address, size, module, name) == CH_OK)
        return CH_OK;
    return ch_fail(CH_ENOSUPPORT, "its module's variable %.120s cannot be found: %s", name,
                   ch_error_text());
}

static ch_status locate(void *module, const char *name, uint64_t *address)
{
    CUdeviceptr found = 0;
    size_t size;
    CH_TRY(find_variable(module, name, &found, &size));
    *address = found;
    return CH_OK;
}

static ch_status take_attributes(CUfunction copy, CUfunction original)
{
    static const CUfunction_attribute attributes[] = {
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
        CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
    };
    for (size_t i = 0; i < CH_COUNT_OF(attributes); i++) {
        int wanted = 0, present = 0;
        CH_TRY(CH_DRIVER(cuFuncGetAttribute, &wanted, attributes[i], original));
        CH_TRY(CH_DRIVER(cuFuncGetAttribute, &present, attributes[i], copy));
        if (wanted != present)
            CH_TRY(CH_DRIVER(cuFuncSetAttribute, copy, attributes[i], wanted));
    }
    return CH_OK;
}

static bool reads_what_others_write(const char *text)
{
    return ch_syntax_is(text, "LD LDG ATOM ATOMG") &&
           (ch_syntax_has_modifier(text, "GPU") || ch_syntax_has_modifier(text, "SYS"));
}

static bool may_wait_for_other_blocks(const struct ch_sass_listing *listing)
{
    int64_t last_read = -1;
    for (size_t i = 0; i < listing->instructions.count; i++) {
        const struct ch_instruction *instruction = &listing->instructions.items[i];
        if (reads_what_others_write(instruction->text))
            last_read = (int64_t)i * CH_INSTRUCTION_BYTES;
        if (ch_syntax_is(instruction->text, "BRA") && instruction->target <= last_read)
            return true;
    }
    return false;
}

static int threads_of(const CUlaunchConfig *config)
{
    return (int)(config->blockDimX * config->blockDimY * config->blockDimZ);
}

static ch_status fits_at_once(CUfunction function, const CUlaunchConfig *config, bool *fits)
{
    CUdevice device;
    int sms = 0, blocks = 0;
    CH_TRY(CH_DRIVER(cuCtxGetDevice, &device));
    CH_TRY(CH_DRIVER(cuDeviceGetAttribute, &sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    CH_TRY(CH_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, function,
                     threads_of(config), config->sharedMemBytes));
    *fits = (uint64_t)config->gridDimX * config->gridDimY * config->gridDimZ <=
            (uint64_t)sms * (uint64_t)blocks;
    return CH_OK;
}

static ch_status check_resources(const struct ch_kernel_copy *copy, const struct ch_launch *launch)
{
    int most_threads = 0;
    CH_TRY(CH_DRIVER(cuFuncGetAttribute, &most_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                     copy->function));
    if (most_threads < threads_of(&launch->config))
        return ch_fail(
            CH_ENOSUPPORT,
            "no free registers: with probes it needs %u, too many for %d threads a block",
            copy->image.code.registers, threads_of(&launch->config));
    if (!may_wait_for_other_blocks(copy->code->listing))
        return CH_OK;
    bool did_fit, does_fit;
    CH_TRY(fits_at_once(launch->kernel->function, &launch->config, &did_fit));
    CH_TRY(fits_at_once(copy->function, &launch->config, &does_fit));
    if (did_fit && !does_fit)
        return ch_fail(CH_ENOSUPPORT, "no free registers: its blocks may wait for each other, and "
                                      "with probes they would not all run at once");
    return CH_OK;
}

ch_status ch_kernel_copy_load(struct ch_kernel_copy *copy, const struct ch_kernel_code *code,
                              const struct ch_launch *launch, const struct ch_probe_plan *plan)
{
    *copy = (struct ch_kernel_copy){.code = code};
    CH_TRY(ch_rewrite(code->elf, &code->kernel, code->listing, plan, &copy->image));
    CH_TRY(
        ch_rewrite_share_variables(code->elf, code->listing, &copy->image, locate, code->handle));
    CH_TRY(CH_DRIVER(cuModuleLoadData, &copy->module, copy->image.bytes));
    CH_TRY(CH_DRIVER(cuModuleGetFunction, &copy->function, copy->module, launch->kernel->symbol));
    CH_TRY(CH_DRIVER(cuFuncLoad, copy->function));
    CH_TRY(take_attributes(copy->function, launch->kernel->function));
    return check_resources(copy, launch);
}

ch_status ch_kernel_copy_take_constants(const struct ch_kernel_copy *copy, CUstream stream)
{
    const struct ch_elf *elf = copy->code->elf;
    for (size_t i = 0; i < elf->symbol_count; i++) {
        if (!ch_rewrite_is_variable(elf, i, ".nv.constant3"))
            continue;
        CUdeviceptr from = 0, to = 0;
        size_t size = 0;
        CH_TRY(find_variable(copy->code->handle, ch_elf_symbol_name(elf, i), &from, &size));
        CH_TRY(find_variable(copy->module, ch_elf_symbol_name(elf, i), &to, &size));
        CH_TRY(CH_DRIVER(cuMemcpyAsync, to, from, size, stream));
    }
    return CH_OK;
}

void ch_kernel_copy_unload(struct ch_kernel_copy *copy)
{
    if (copy->module)
        (void)CH_DRIVER_RAW(cuModuleUnload, copy->module);
    ch_rewritten_free(&copy->image);
    *copy = (struct ch_kernel_copy){0};
}
