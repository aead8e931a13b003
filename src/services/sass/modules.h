/* Has the registry keep the program's cubins, and works out which one a kernel came from. */
#ifndef CH_SASS_MODULES_H
#define CH_SASS_MODULES_H

#include "code/kernel.h"
#include "services/sass/listing.h"

/* A kernel's code, good until it is released. */
struct ch_kernel_code {
    struct ch_cubin *cubin;
    CUmodule handle;
    const struct ch_elf *elf;
    struct ch_elf_kernel kernel;
    const struct ch_sass_listing *listing;
};

ch_status ch_sass_modules_listen(void);

/* While this is on, what the calling thread loads is not the program's. */
void ch_sass_modules_ignore_loads(bool is_on);

/* Disassembles the kernel the first time. Call it from one thread at a time, and release the code
 * after a failure too. */
ch_status ch_sass_modules_find(const struct ch_kernel *kernel, struct ch_kernel_code *code);
void ch_sass_modules_release(struct ch_kernel_code *code);

#endif
