/* Recognises the kernels of NVIDIA's libraries, whose licence restricts disassembly. */
#ifndef CH_SASS_ORIGIN_H
#define CH_SASS_ORIGIN_H

#include <stdbool.h>

/* Loads the unwinder, which must not happen while the driver holds its locks. */
void ch_origin_prepare(void);

/* Whether one of the libraries is among this thread's callers. */
bool ch_origin_is_called_by_nvidia(void);

bool ch_origin_is_nvidia_library(const char *path);

/* For a library that was linked statically. `name` is demangled. */
bool ch_origin_is_nvidia_kernel(const char *name);

#endif
