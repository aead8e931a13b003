/* Reads a cubin. Once it is open, every section's bytes are known to lie within it. */
#ifndef CH_ELF_H
#define CH_ELF_H

#include "base/status.h"

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ch_elf {
    const uint8_t *bytes; /* borrowed, and perhaps not aligned */
    size_t size;
    Elf64_Ehdr header;
    Elf64_Shdr symbols;
    size_t symbol_count;
};

struct ch_elf_kernel {
    size_t symbol, section;
    Elf64_Shdr text;
};

/* An entry of a .nv.info section. */
struct ch_elf_attribute {
    uint8_t id;
    size_t offset, size; /* of its value, in the cubin */
};

/* Begins the name of a routine of the compiler's, such as a division. Each kernel has its own copy
 * at its end, where the line table goes on with the kernel's last line. */
#define CH_ELF_ROUTINE_PREFIX "$__internal_"

enum { CH_ELF_INFO = SHT_LOPROC };

/* Lists the symbols that a kernel needs of the driver, also through the functions that it calls. */
enum { CH_ELF_EXTERNS = 0x0f };

ch_status ch_elf_open(struct ch_elf *elf, const void *bytes, size_t size);

/* Such as 90. */
unsigned ch_elf_architecture(const struct ch_elf *elf);

/* These give zeros, or an empty name, for an index that is out of range. */
Elf64_Shdr ch_elf_section(const struct ch_elf *elf, size_t index);
Elf64_Sym ch_elf_symbol(const struct ch_elf *elf, size_t index);
const char *ch_elf_section_name(const struct ch_elf *elf, size_t index);
const char *ch_elf_symbol_name(const struct ch_elf *elf, size_t index);
uint32_t ch_elf_word(const struct ch_elf *elf, size_t offset);

/* The first section after `after` with this type and sh_info, or 0. */
size_t ch_elf_find_section(const struct ch_elf *elf, size_t after, uint32_t type, size_t info);

ch_status ch_elf_find_kernel(const struct ch_elf *elf, const char *name,
                             struct ch_elf_kernel *kernel);

/* Reads the attribute at `*position` of the section, and moves past it. */
ch_status ch_elf_next_attribute(const struct ch_elf *elf, const Elf64_Shdr *section,
                                size_t *position, struct ch_elf_attribute *attribute);

/* These take a kernel's .nv.info section. The first tells whether it needs a matching symbol. */
bool ch_elf_imports(const struct ch_elf *elf, const Elf64_Shdr *info,
                    bool (*matches)(const char *));
unsigned ch_elf_barriers(const struct ch_elf *elf, const Elf64_Shdr *info);

/* Where in the cubin a kernel's register count is kept, as 32 bits. */
ch_status ch_elf_find_register_count(const struct ch_elf *elf, const struct ch_elf_kernel *kernel,
                                     size_t *offset);

#endif
