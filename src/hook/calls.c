#include "hook/calls.h"

#include "base/prefix.h"
#include "base/vector.h"

#include <string.h>

static const struct ch_call_type known_calls[] = {
#define CALL(name, role) {#name, CH_API_##name, CH_ROLE_##role, false},
#include "hook/calls.def"
};

static const char *const harmless_prefixes[] = {
    "cuInit",
    "cuDriverGet",
    "cuGet",
    "cuDeviceGet",
    "cuDeviceTotalMem",
    "cuDeviceCanAccessPeer",
    "cuDevicePrimaryCtxGetState",
    "cuCtxGet",
    "cuCtxPushCurrent",
    "cuCtxPopCurrent",
    "cuCtxSetCurrent",
    "cuFuncIsLoaded",
    "cuLibraryGetKernel",
    "cuModuleGetLoadingMode",
    "cuPointerGet",
    "cuMemAddressReserve",
    "cuMemGetAddressRange",
    "cuMemGetAccess",
    "cuMemGetAllocation",
    "cuMemPoolGet",
    "cuStreamCreate",
    "cuStreamGet",
    "cuStreamIsCapturing",
    "cuThreadExchangeStreamCaptureMode",
    "cuEventCreate",
    "cuEventDestroy",
    "cuTensorMap",
    "cuLink",
    "cuProfilerStart",
    "cuProfilerStop",
};

static const char *const loader_prefixes[] = {
    "cuFuncGet",    "cuKernelGet",         "cuLibraryGetModule", "cuLibraryLoad",
    "cuModuleLoad", "cuModuleGetFunction", "cuOccupancy"};

struct ch_call_type ch_call_classify(const char *name)
{
    struct ch_call_type type = {.name = name};
    size_t length = strlen(name);
    const char *suffix = name + length - CH_MIN(length, strlen("_ptsz"));
    type.per_thread_stream = !strcmp(suffix, "_ptsz") || !strcmp(suffix, "_ptds");
    if (type.per_thread_stream)
        length = (size_t)(suffix - name);
    for (size_t i = 0; i < CH_COUNT_OF(known_calls); i++) {
        if (!strncmp(known_calls[i].name, name, length) && !known_calls[i].name[length]) {
            type.api = known_calls[i].api;
            type.role = known_calls[i].role;
            return type;
        }
    }
    if (ch_starts_with_any(name, harmless_prefixes, CH_COUNT_OF(harmless_prefixes)))
        type.role = CH_ROLE_HARMLESS;
    else if (ch_starts_with_any(name, loader_prefixes, CH_COUNT_OF(loader_prefixes)))
        type.role = CH_ROLE_LOADER;
    return type;
}

CUstream ch_call_stream(const struct ch_call *call, CUstream stream)
{
    if (stream)
        return stream;
    return call->type->per_thread_stream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

CUstream ch_call_first_stream(const struct ch_call *call)
{
    return ch_call_stream(call, *(const CUstream *)call->params);
}
