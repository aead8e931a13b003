// The driver API for a test that must also start where there is no driver to link to.
#ifndef TEST_DRIVER_H
#define TEST_DRIVER_H

#include "tap.h"

#include <cuda.h>

#include <string>

template <typename Function> Function *driver_function(const char *name, const char *suffix = "")
{
    void *function = dlsym(RTLD_DEFAULT, (std::string(name) + suffix).c_str());
    tap_require(function != nullptr);
    return reinterpret_cast<Function *>(function);
}

#define DRIVER_SYMBOL(name) #name
#define DRIVER(name) driver_function<decltype(name)>(DRIVER_SYMBOL(name))

// Makes it current. This form of the call is the same under every toolkit.
inline CUcontext create_context()
{
    CUcontext context;
    tap_require(dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL));
    auto create = driver_function<CUresult(CUcontext *, unsigned, CUdevice)>("cuCtxCreate_v2");
    tap_require(create(&context, 0, 0) == CUDA_SUCCESS);
    return context;
}

#endif
