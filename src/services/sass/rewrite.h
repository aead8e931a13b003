/* Makes a copy of a cubin in which one kernel has probes. It needs no GPU. */
#ifndef CH_SASS_REWRITE_H
#define CH_SASS_REWRITE_H

#include "code/elf.h"
#include "services/sass/arch.h"

struct ch_rewritten {
    uint8_t *bytes;
    size_t size;
    struct ch_probed_code code;
};

/* Fails, saying so, unless the cubin is for an architecture that has probes. */
ch_status ch_rewrite_check_architecture(const struct ch_elf *elf);

/* Fails, saying why, for a kernel that cannot be rewritten safely. Free the copy either way. */
ch_status ch_rewrite(const struct ch_elf *elf, const struct ch_elf_kernel *kernel,
                     const struct ch_sass_listing *listing, const struct ch_probe_plan *plan,
                     struct ch_rewritten *copy);
void ch_rewritten_free(struct ch_rewritten *copy);

/* A copy has variables of its own, with their initial values. This makes its code use the
 * program's __device__ variables instead, whose addresses `locate` gives. */
ch_status ch_rewrite_share_variables(
    const struct ch_elf *elf, const struct ch_sass_listing *listing, struct ch_rewritten *copy,
    ch_status (*locate)(void *data, const char *name, uint64_t *address), void *data);

/* Whether a symbol is a variable that the program can change, in a section with this prefix. */
bool ch_rewrite_is_variable(const struct ch_elf *elf, size_t symbol, const char *section_prefix);

#endif
