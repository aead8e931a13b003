/* Runs the CUDA Toolkit's disassembler. */
#ifndef CH_SASS_NVDISASM_H
#define CH_SASS_NVDISASM_H

#include "code/elf.h"
#include "services/sass/listing.h"

#include <limits.h>

ch_status ch_nvdisasm_find(char path[PATH_MAX]);

/* Free the listing after a failure too. */
ch_status ch_nvdisasm_list(const struct ch_elf *elf, const struct ch_elf_kernel *kernel,
                           struct ch_sass_listing *listing);

#endif
