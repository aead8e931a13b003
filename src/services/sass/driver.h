/* The driver's functions that only the instruction tracer calls. */
#ifndef CH_SASS_DRIVER_H
#define CH_SASS_DRIVER_H

#include "vendor/driver.h"

#define CH_SASS_DRIVER_FUNCTIONS(X)                                                                \
    X(cuFuncSetAttribute)                                                                          \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor)

extern struct ch_sass_driver {
#define X(name) __typeof__(name) *(name);
    CH_SASS_DRIVER_FUNCTIONS(X)
#undef X
} ch_sass_driver;

/* For when the core table has been filled. */
void ch_sass_driver_load(void);

#define CH_SASS_DRIVER(name, ...)                                                                  \
    ch_driver_status(                                                                              \
        ch_sass_driver.name ? ch_sass_driver.name(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND, #name)

#endif
