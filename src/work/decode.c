#include "work/decode.h"

#include "vendor/driver.h"

#include <cupti.h>

#define CONFIG_OF(p)                                                                               \
    (CUlaunchConfig)                                                                               \
    {                                                                                              \
        .gridDimX = (p)->gridDimX, .gridDimY = (p)->gridDimY, .gridDimZ = (p)->gridDimZ,           \
        .blockDimX = (p)->blockDimX, .blockDimY = (p)->blockDimY, .blockDimZ = (p)->blockDimZ,     \
        .sharedMemBytes = (p)->sharedMemBytes, .hStream = (p)->hStream                             \
    }

struct ch_launch_call ch_decode_launch(const struct ch_call *call)
{
    struct ch_launch_call launch = {0};
    if (call->type->api == CH_API_cuLaunchKernel) {
        const cuLaunchKernel_params *p = call->params;
        launch = (struct ch_launch_call){.function = p->f,
                                         .config = CONFIG_OF(p),
                                         .parameters = p->kernelParams,
                                         .extra = p->extra};
    } else if (call->type->api == CH_API_cuLaunchCooperativeKernel) {
        const cuLaunchCooperativeKernel_params *p = call->params;
        launch = (struct ch_launch_call){.function = p->f,
                                         .config = CONFIG_OF(p),
                                         .parameters = p->kernelParams,
                                         .is_cooperative = true};
    } else if (call->type->api == CH_API_cuLaunchKernelEx) {
        const cuLaunchKernelEx_params *p = call->params;
        if (p->config)
            launch = (struct ch_launch_call){.function = p->f,
                                             .config = *p->config,
                                             .parameters = p->kernelParams,
                                             .extra = p->extra};
    } else if (call->type->api == CH_API_cuGraphLaunch) {
        const cuGraphLaunch_params *p = call->params;
        launch.graph = p->hGraph;
        launch.config.hStream = p->hStream;
    }
    launch.stream = ch_call_stream(call, launch.config.hStream);
    return launch;
}

CUcontext ch_decode_context(const struct ch_call *call, CUstream stream)
{
    CUcontext context = call->context;
    if (stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD &&
        CH_DRIVER_RAW(cuStreamGetCtx, stream, &context) != CUDA_SUCCESS)
        context = call->context;
    return context;
}

/* In each of these, the asynchronous form's parameters start with the synchronous form's. */
static bool decode_copy(const struct ch_call *call, struct ch_op *op)
{
    switch (call->type->api) {
    case CH_API_cuMemcpy:
    case CH_API_cuMemcpyAsync:
    case CH_API_cuMemcpyHtoD_v2:
    case CH_API_cuMemcpyHtoDAsync_v2:
    case CH_API_cuMemcpyDtoH_v2:
    case CH_API_cuMemcpyDtoHAsync_v2:
    case CH_API_cuMemcpyDtoD_v2:
    case CH_API_cuMemcpyDtoDAsync_v2: {
        const cuMemcpy_params *p = call->params;
        *op = (struct ch_op){.kind = CH_OP_COPY,
                             .copy = {.to.address = p->dst,
                                      .from.address = p->src,
                                      .width = p->ByteCount,
                                      .height = 1,
                                      .depth = 1}};
        return true;
    }
    case CH_API_cuMemcpy2D_v2:
    case CH_API_cuMemcpy2DUnaligned_v2:
    case CH_API_cuMemcpy2DAsync_v2: {
        const CUDA_MEMCPY2D *copy = CH_PARAMS(call, cuMemcpy2D_v2)->pCopy;
        return copy && ch_op_from_copy_2d(copy, op);
    }
    case CH_API_cuMemcpy3D_v2:
    case CH_API_cuMemcpy3DAsync_v2: {
        const CUDA_MEMCPY3D *copy = CH_PARAMS(call, cuMemcpy3D_v2)->pCopy;
        return copy && ch_op_from_copy_3d(copy, op);
    }
    default:
        return false;
    }
}

#define FILL_1D(bits, value)                                                                       \
    (struct ch_fill)                                                                               \
    {                                                                                              \
        CH_PARAMS(call, cuMemsetD##bits##_v2)->dstDevice, 0,                                       \
            CH_PARAMS(call, cuMemsetD##bits##_v2)->value, (bits) / 8,                              \
            CH_PARAMS(call, cuMemsetD##bits##_v2)->N, 1                                            \
    }
#define FILL_2D(bits, value)                                                                       \
    (struct ch_fill)                                                                               \
    {                                                                                              \
        CH_PARAMS(call, cuMemsetD2D##bits##_v2)->dstDevice,                                        \
            CH_PARAMS(call, cuMemsetD2D##bits##_v2)->dstPitch,                                     \
            CH_PARAMS(call, cuMemsetD2D##bits##_v2)->value, (bits) / 8,                            \
            CH_PARAMS(call, cuMemsetD2D##bits##_v2)->Width,                                        \
            CH_PARAMS(call, cuMemsetD2D##bits##_v2)->Height                                        \
    }

static struct ch_fill decode_fill(const struct ch_call *call)
{
    switch (call->type->api) {
    case CH_API_cuMemsetD8_v2:
    case CH_API_cuMemsetD8Async:
        return FILL_1D(8, uc);
    case CH_API_cuMemsetD16_v2:
    case CH_API_cuMemsetD16Async:
        return FILL_1D(16, us);
    case CH_API_cuMemsetD32_v2:
    case CH_API_cuMemsetD32Async:
        return FILL_1D(32, ui);
    case CH_API_cuMemsetD2D8_v2:
    case CH_API_cuMemsetD2D8Async:
        return FILL_2D(8, uc);
    case CH_API_cuMemsetD2D16_v2:
    case CH_API_cuMemsetD2D16Async:
        return FILL_2D(16, us);
    case CH_API_cuMemsetD2D32_v2:
    case CH_API_cuMemsetD2D32Async:
        return FILL_2D(32, ui);
    default:
        return (struct ch_fill){0};
    }
}

bool ch_decode_transfer(const struct ch_call *call, struct ch_op *op)
{
    *op = (struct ch_op){.kind = CH_OP_FILL, .fill = decode_fill(call)};
    return op->fill.element_size || decode_copy(call, op);
}

struct ch_attribute_call ch_decode_attribute(const struct ch_call *call)
{
    if (call->type->api == CH_API_cuFuncSetAttribute) {
        const cuFuncSetAttribute_params *p = call->params;
        return (struct ch_attribute_call){p->hfunc, p->attrib, p->value};
    }
    const cuKernelSetAttribute_params *p = call->params;
    return (struct ch_attribute_call){(CUfunction)p->kernel, p->attrib, p->val};
}
