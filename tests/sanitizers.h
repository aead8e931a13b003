/* Lets the real CUPTI run inside a test that is built with ASan or TSan. Part of tap.h. */
#ifndef SANITIZERS_H
#define SANITIZERS_H

#if (defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)) && !defined(__cplusplus)
#include <dlfcn.h>

/* CUPTI opens its helper libraries with RTLD_DEEPBIND, on which the sanitizers abort. */
__attribute__((weak, visibility("default"))) void *dlopen(const char *file, int flags)
{
    __typeof__(dlopen) *next = __extension__(__typeof__(next)) dlsym(RTLD_NEXT, "dlopen");
    return next(file, flags & ~RTLD_DEEPBIND);
}
#endif

#endif
