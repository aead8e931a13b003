#include "work/op.h"

#include "base/vector.h"
#include "memory/registry.h"

#include <string.h>

/* These order a launch against others or signal the program, which a replay must not do. */
static bool is_dropped_in_replay(CUlaunchAttributeID id)
{
    switch (id) {
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
    case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT:
    case CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT:
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE:
        return true;
    default:
        return false;
    }
}

static ch_status stage_attributes(struct ch_launch *launch, const CUlaunchConfig *given)
{
    CUlaunchConfig *config = &launch->config;

    config->numAttrs = 0;
    for (unsigned i = 0; given->attrs && i < given->numAttrs; i++) {
        if (is_dropped_in_replay(given->attrs[i].id))
            continue;
        /* Two places are kept for the attributes that may be added. */
        if (config->numAttrs == CH_MAX_LAUNCH_ATTRIBUTES - 2)
            return ch_fail(CH_ENOSUPPORT, "the launch has too many attributes to record");
        config->attrs[config->numAttrs++] = given->attrs[i];
    }
    return CH_OK;
}

static ch_status stage_buffer(const struct ch_kernel *kernel, void **extra, char *staged)
{
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            return ch_fail(CH_ENOSUPPORT, "the launch has an `extra` option that is not known");
    }
    if (!buffer || !size)
        return ch_fail(CH_EINVAL, "the launch has no arguments");
    memset(staged, 0, kernel->argument_size);
    memcpy(staged, buffer, CH_MIN(*size, kernel->argument_size));
    return CH_OK;
}

static ch_status stage_arguments(const struct ch_kernel *kernel, void **parameters, void **extra,
                                 char *staged)
{
    if (kernel->argument_size > CH_MAX_ARGUMENT_BYTES)
        return ch_fail(CH_ENOSUPPORT, "the launch's arguments are too large to record");
    if (!parameters && kernel->parameters.count)
        return stage_buffer(kernel, extra, staged);
    for (size_t i = 0; i < kernel->parameters.count; i++) {
        const struct ch_parameter *parameter = &kernel->parameters.items[i];
        if (!parameters[i])
            return ch_fail(CH_EINVAL, "the launch lacks an argument");
        memcpy(staged + parameter->offset, parameters[i], parameter->size);
    }
    return CH_OK;
}

ch_status ch_op_from_launch(struct ch_kernel *kernel, const CUlaunchConfig *config,
                            void **parameters, void **extra, struct ch_staging *staging,
                            struct ch_op *op)
{
    *op = (struct ch_op){.kind = CH_OP_KERNEL,
                         .launch = {kernel->handle, kernel, *config, staging->arguments}};
    op->launch.config.hStream = NULL;
    op->launch.config.attrs = staging->attributes;
    CH_TRY(stage_attributes(&op->launch, config));
    return stage_arguments(kernel, parameters, extra, staging->arguments);
}

void ch_op_make_cooperative(struct ch_op *op)
{
    CUlaunchConfig *config = &op->launch.config;
    config->attrs[config->numAttrs++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
}

ch_status ch_op_inherit_cache_policy(struct ch_op *op, CUstream stream)
{
    CUlaunchConfig *config = &op->launch.config;
    CUlaunchAttribute policy = {.id = CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW};
    for (unsigned i = 0; i < config->numAttrs; i++)
        if (config->attrs[i].id == policy.id)
            return CH_OK;
    CH_TRY(CH_DRIVER(cuStreamGetAttribute, stream, policy.id, &policy.value));
    if (policy.value.accessPolicyWindow.num_bytes)
        config->attrs[config->numAttrs++] = policy;
    return CH_OK;
}

static CUdeviceptr address_of(CUmemorytype type, const void *host, CUdeviceptr device)
{
    return type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : device;
}

bool ch_op_from_copy_3d(const CUDA_MEMCPY3D *copy, struct ch_op *op)
{
    CUdeviceptr to = address_of(copy->dstMemoryType, copy->dstHost, copy->dstDevice) +
                     (copy->dstZ * copy->dstHeight + copy->dstY) * copy->dstPitch +
                     copy->dstXInBytes;
    CUdeviceptr from = address_of(copy->srcMemoryType, copy->srcHost, copy->srcDevice) +
                       (copy->srcZ * copy->srcHeight + copy->srcY) * copy->srcPitch +
                       copy->srcXInBytes;
    *op = (struct ch_op){.kind = CH_OP_COPY,
                         .copy = {.to = {to, copy->dstPitch, copy->dstHeight},
                                  .from = {from, copy->srcPitch, copy->srcHeight},
                                  .width = copy->WidthInBytes,
                                  .height = copy->Height,
                                  .depth = copy->Depth}};
    return copy->dstMemoryType != CU_MEMORYTYPE_ARRAY && copy->srcMemoryType != CU_MEMORYTYPE_ARRAY;
}

bool ch_op_from_copy_2d(const CUDA_MEMCPY2D *copy, struct ch_op *op)
{
    CUdeviceptr to = address_of(copy->dstMemoryType, copy->dstHost, copy->dstDevice) +
                     copy->dstY * copy->dstPitch + copy->dstXInBytes;
    CUdeviceptr from = address_of(copy->srcMemoryType, copy->srcHost, copy->srcDevice) +
                       copy->srcY * copy->srcPitch + copy->srcXInBytes;
    *op = (struct ch_op){.kind = CH_OP_COPY,
                         .copy = {.to = {to, copy->dstPitch, copy->Height},
                                  .from = {from, copy->srcPitch, copy->Height},
                                  .width = copy->WidthInBytes,
                                  .height = copy->Height,
                                  .depth = 1}};
    return copy->dstMemoryType != CU_MEMORYTYPE_ARRAY && copy->srcMemoryType != CU_MEMORYTYPE_ARRAY;
}

enum place { ELSEWHERE, PAGEABLE, PINNED };

static enum place place_of(CUdeviceptr address)
{
    struct ch_allocation found;
    const struct ch_allocation *known = ch_registry_find(address, 1);
    if (known)
        found = *known;
    else if (ch_allocation_query(address, &found) != CH_OK)
        return ELSEWHERE;
    if (!found.size)
        return PAGEABLE;
    /* The host need not have been given access to a mapping of its own memory. */
    bool is_plain = !found.is_managed && !found.is_shared && !found.mapped_handle;
    return found.kind == CH_MEMORY_HOST && is_plain ? PINNED : ELSEWHERE;
}

void ch_copy_find_way(struct ch_copy *copy)
{
    enum place to = place_of(copy->to.address), from = place_of(copy->from.address);
    copy->way = CH_COPY_ON_DEVICE;
    copy->is_pinned = to == PINNED || from == PINNED;
    if (copy->height == 1 && copy->depth == 1 && (to == ELSEWHERE) != (from == ELSEWHERE))
        copy->way = to == ELSEWHERE ? CH_COPY_UPLOAD : CH_COPY_DOWNLOAD;
}

ch_status ch_op_clone(const struct ch_op *op, struct ch_op *clone)
{
    *clone = *op;
    if (ch_op_copies(op, CH_COPY_UPLOAD)) {
        clone->copy.bytes = malloc(op->copy.width + 1);
        return clone->copy.bytes ? CH_OK : ch_fail_memory();
    }
    if (op->kind != CH_OP_KERNEL)
        return CH_OK;
    /* One block: the attributes, which are aligned, and then the arguments. */
    size_t attribute_size = op->launch.config.numAttrs * sizeof(CUlaunchAttribute);
    size_t argument_size = op->launch.kernel->argument_size;
    CUlaunchAttribute *block = malloc(attribute_size + argument_size + 1);
    clone->launch.config.attrs = block;
    if (!block)
        return ch_fail_memory();
    clone->launch.arguments = block + op->launch.config.numAttrs;
    memcpy(block, op->launch.config.attrs, attribute_size);
    memcpy(clone->launch.arguments, op->launch.arguments, argument_size);
    return CH_OK;
}

void ch_op_release(struct ch_op *clone)
{
    if (clone->kind == CH_OP_KERNEL)
        free(clone->launch.config.attrs);
    else if (clone->kind == CH_OP_COPY)
        free(clone->copy.bytes);
    *clone = (struct ch_op){.kind = CH_OP_OPAQUE};
}

ch_status ch_launch_run_as(const struct ch_launch *launch, CUfunction function, CUstream stream)
{
    struct ch_kernel *kernel = launch->kernel;
    for (size_t i = 0; i < kernel->parameters.count; i++)
        kernel->argument_slots[i] = (char *)launch->arguments + kernel->parameters.items[i].offset;
    CUlaunchConfig config = launch->config;
    config.hStream = stream;
    return CH_DRIVER(cuLaunchKernelEx, &config, function, kernel->argument_slots, NULL);
}

static ch_status run_copy(const struct ch_copy *copy, CUstream stream)
{
    CUdeviceptr from = copy->bytes ? (uintptr_t)copy->bytes : copy->from.address;
    if (copy->height == 1 && copy->depth == 1)
        return CH_DRIVER(cuMemcpyAsync, copy->to.address, from, copy->width, stream);
    CUDA_MEMCPY3D box = {
        .srcMemoryType = CU_MEMORYTYPE_DEVICE,
        .srcDevice = copy->from.address,
        .srcPitch = copy->from.pitch,
        .srcHeight = copy->from.rows,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = copy->to.address,
        .dstPitch = copy->to.pitch,
        .dstHeight = copy->to.rows,
        .WidthInBytes = copy->width,
        .Height = copy->height,
        .Depth = copy->depth,
    };
    return CH_DRIVER(cuMemcpy3DAsync, &box, stream);
}

static ch_status run_fill_1d(const struct ch_fill *f, CUstream stream)
{
    if (f->element_size == 1)
        return CH_DRIVER(cuMemsetD8Async, f->address, (uint8_t)f->value, f->width, stream);
    if (f->element_size == 2)
        return CH_DRIVER(cuMemsetD16Async, f->address, (uint16_t)f->value, f->width, stream);
    return CH_DRIVER(cuMemsetD32Async, f->address, f->value, f->width, stream);
}

static ch_status run_fill_2d(const struct ch_fill *f, CUstream stream)
{
    if (f->element_size == 1)
        return CH_DRIVER(cuMemsetD2D8Async, f->address, f->pitch, (uint8_t)f->value, f->width,
                         f->height, stream);
    if (f->element_size == 2)
        return CH_DRIVER(cuMemsetD2D16Async, f->address, f->pitch, (uint16_t)f->value, f->width,
                         f->height, stream);
    return CH_DRIVER(cuMemsetD2D32Async, f->address, f->pitch, f->value, f->width, f->height,
                     stream);
}

ch_status ch_op_run(const struct ch_op *op, CUstream stream)
{
    if (op->kind == CH_OP_KERNEL)
        return ch_launch_run_as(&op->launch, op->launch.kernel->function, stream);
    if (op->kind == CH_OP_COPY)
        return run_copy(&op->copy, stream);
    return op->fill.height == 1 ? run_fill_1d(&op->fill, stream) : run_fill_2d(&op->fill, stream);
}
