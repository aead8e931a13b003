/* The driver's start, devices and contexts. */
#include "fake/driver/gpu.h"

#include <stdio.h>

enum { MAX_NESTING = 16, L2_BYTES = 1 << 16 };

static bool is_started;
static size_t contexts;
static CUcontext primaries[FAKE_MAX_DEVICES];
static _Thread_local CUcontext stack[MAX_NESTING];
static _Thread_local size_t depth;

CUcontext fake_current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

size_t fake_count_contexts(void)
{
    return contexts;
}

void fake_make_green(CUcontext context)
{
    context->is_green = true;
    contexts--;
}

CUresult fake_check_needs(unsigned needs)
{
    if (needs & (FAKE_DRIVER | FAKE_CONTEXT) && !is_started)
        return CUDA_ERROR_NOT_INITIALIZED;
    CUcontext context = fake_current_context();
    if (needs & FAKE_CONTEXT) {
        if (!context)
            return CUDA_ERROR_INVALID_CONTEXT;
        if (!fake_is(context, FAKE_TYPE_CONTEXT))
            return CUDA_ERROR_CONTEXT_IS_DESTROYED;
        if (!(needs & FAKE_RELEASES))
            FAKE_TRY(context->fault);
    }
    return needs & FAKE_NO_CAPTURE ? fake_check_strict_captures() : CUDA_SUCCESS;
}

static CUresult check_device(CUdevice device)
{
    return device >= 0 && device < fake_machine.devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

FAKE_API(cuInit, FAKE_ANY_TIME, Flags)
{
    is_started = fake_machine.devices > 0;
    return is_started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

FAKE_API(cuDriverGetVersion, FAKE_ANY_TIME, driverVersion)
{
    *p->driverVersion = fake_machine.driver_version ? fake_machine.driver_version : CUDA_VERSION;
    return CUDA_SUCCESS;
}

FAKE_API(cuGetErrorName, FAKE_ANY_TIME, error, pStr)
{
    *p->pStr = p->error == CUDA_ERROR_OUT_OF_MEMORY     ? "CUDA_ERROR_OUT_OF_MEMORY"
               : p->error == CUDA_ERROR_NO_DEVICE       ? "CUDA_ERROR_NO_DEVICE"
               : p->error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                                        : NULL;
    return *p->pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

FAKE_API(cuDeviceGetCount, FAKE_DRIVER, count)
{
    *p->count = fake_machine.devices;
    return CUDA_SUCCESS;
}

FAKE_API(cuDeviceGet, FAKE_DRIVER, device, ordinal)
{
    *p->device = p->ordinal;
    return check_device(p->ordinal);
}

FAKE_API(cuDeviceGetName, FAKE_DRIVER, name, len, dev)
{
    snprintf(p->name, (size_t)p->len, "Fake GPU");
    return check_device(p->dev);
}

static int device_attribute(CUdevice_attribute attribute)
{
    switch ((int)attribute) {
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
        return fake_machine.pageable_access;
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES:
        return fake_machine.host_page_tables;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return FAKE_MULTIPROCESSORS;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
        return L2_BYTES;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return 9;
    default:
        return 0;
    }
}

FAKE_API(cuDeviceGetAttribute, FAKE_DRIVER, pi, attrib, dev)
{
    *p->pi = device_attribute(p->attrib);
    return check_device(p->dev);
}

static CUcontext create_context(CUdevice device)
{
    static uint32_t last_uid;
    CUcontext context = fake_create(FAKE_TYPE_CONTEXT, sizeof *context, NULL);
    contexts++;
    context->device = device;
    context->uid = ++last_uid;
    context->legacy_stream = fake_create_stream(context, CU_STREAM_DEFAULT);
    fake_report_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, context, NULL);
    return context;
}

static void destroy_context(CUcontext context)
{
    fake_report_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context, NULL);
    fake_drop_queues_of(context);
    fake_end_profiler_of(context);
    fake_release_all_of(context);
    fake_destroy_all_of(context);
    fake_destroy(context);
    contexts -= !context->is_green;
}

static CUresult push(CUcontext context)
{
    if (depth == MAX_NESTING)
        fake_fail("contexts are pushed and never popped");
    stack[depth++] = fake_checked(context, FAKE_TYPE_CONTEXT);
    return CUDA_SUCCESS;
}

FAKE_API(cuDevicePrimaryCtxRetain, FAKE_DRIVER, pctx, dev)
{
    FAKE_TRY(check_device(p->dev));
    if (!primaries[p->dev])
        primaries[p->dev] = create_context(p->dev);
    *p->pctx = primaries[p->dev];
    return CUDA_SUCCESS;
}

/* The cases never let go of theirs, so this is not the last hold. */
FAKE_API(cuDevicePrimaryCtxRelease_v2, FAKE_DRIVER, dev)
{
    FAKE_TRY(check_device(p->dev));
    return primaries[p->dev] ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

FAKE_API(cuDevicePrimaryCtxReset_v2, FAKE_DRIVER, dev)
{
    FAKE_TRY(check_device(p->dev));
    if (primaries[p->dev])
        destroy_context(primaries[p->dev]);
    primaries[p->dev] = NULL;
    return CUDA_SUCCESS;
}

FAKE_API(cuDevicePrimaryCtxGetState, FAKE_DRIVER, dev, flags, active)
{
    FAKE_TRY(check_device(p->dev));
    *p->flags = 0;
    *p->active = primaries[p->dev] != NULL;
    return CUDA_SUCCESS;
}

static CUresult create_and_push(CUcontext *context, unsigned flags, CUdevice device)
{
    FAKE_TRY(check_device(device));
    *context = create_context(device);
    (*context)->flags = flags;
    return push(*context);
}

#if CUDA_VERSION >= 13000
FAKE_API(cuCtxCreate_v4, FAKE_DRIVER, pctx, ctxCreateParams, flags, dev)
#else
FAKE_API(cuCtxCreate_v2, FAKE_DRIVER, pctx, flags, dev)
#endif
{
    return create_and_push(p->pctx, p->flags, p->dev);
}

FAKE_API(cuCtxDestroy_v2, FAKE_DRIVER, ctx)
{
    destroy_context(fake_checked(p->ctx, FAKE_TYPE_CONTEXT));
    if (fake_current_context() == p->ctx)
        depth--;
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxPushCurrent_v2, FAKE_DRIVER, ctx)
{
    return push(p->ctx);
}

FAKE_API(cuCtxPopCurrent_v2, FAKE_DRIVER, pctx)
{
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (p->pctx)
        *p->pctx = fake_current_context();
    depth--;
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxSetCurrent, FAKE_DRIVER, ctx)
{
    depth -= depth > 0;
    return p->ctx ? push(p->ctx) : CUDA_SUCCESS;
}

FAKE_API(cuCtxGetCurrent, FAKE_DRIVER, pctx)
{
    *p->pctx = fake_current_context();
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxGetDevice, FAKE_DRIVER, device)
{
    if (!fake_is(fake_current_context(), FAKE_TYPE_CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    *p->device = fake_current_context()->device;
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxGetId, FAKE_DRIVER, ctx, ctxId)
{
    if (!fake_is(p->ctx, FAKE_TYPE_CONTEXT))
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *p->ctxId = p->ctx->uid;
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxGetFlags, FAKE_CONTEXT, flags)
{
    *p->flags = fake_current_context()->flags;
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxGetLimit, FAKE_CONTEXT, pvalue, limit)
{
    *p->pvalue = FAKE_HEAP_BYTES;
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxSetLimit, FAKE_CONTEXT | FAKE_NO_CAPTURE, limit, value)
{
    FAKE_TRY(fake_finish_context(fake_current_context()));
    return fake_current_context()->has_used_heap ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

FAKE_API(cuCtxGetStreamPriorityRange, FAKE_CONTEXT, leastPriority, greatestPriority)
{
    if (p->leastPriority)
        *p->leastPriority = 0;
    if (p->greatestPriority)
        *p->greatestPriority = -5;
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxEnablePeerAccess, FAKE_CONTEXT, peerContext, Flags)
{
    CUcontext peer = fake_checked(p->peerContext, FAKE_TYPE_CONTEXT);
    return peer->device == fake_current_context()->device ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
                                                          : CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    struct fake_call call = {.id = CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize,
                             .function = "cuCtxSynchronize",
                             .needs = FAKE_CONTEXT};
    CUresult refusal = fake_enter(&call);
    return fake_leave(&call, refusal ? refusal : fake_finish_context(fake_current_context()));
}
