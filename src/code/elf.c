#include "code/elf.h"

#include <string.h>

enum { FORMAT_SIZED = 4, FIRST_NEW_ABI = 8 };
enum { ATTRIBUTE_REGISTER_COUNT = 0x2f, ATTRIBUTE_BARRIERS = 0x4c };

static bool holds(const struct ch_elf *elf, uint64_t offset, uint64_t size)
{
    return offset <= elf->size && size <= elf->size - offset;
}

static ch_status damaged(const char *part)
{
    return ch_fail(CH_EFORMAT, "the cubin's %s cannot be understood", part);
}

/* Shared and zeroed memory have section types of NVIDIA's own in older cubins. */
static bool has_bytes(uint32_t type)
{
    return type == SHT_PROGBITS || type == SHT_SYMTAB || type == SHT_STRTAB || type == SHT_REL ||
           type == SHT_RELA || type == CH_ELF_INFO;
}

Elf64_Shdr ch_elf_section(const struct ch_elf *elf, size_t index)
{
    Elf64_Shdr section = {0};
    if (index < elf->header.e_shnum)
        memcpy(&section, elf->bytes + elf->header.e_shoff + index * sizeof section, sizeof section);
    return section;
}

ch_status ch_elf_open(struct ch_elf *elf, const void *bytes, size_t size)
{
    *elf = (struct ch_elf){.bytes = bytes, .size = size};
    Elf64_Ehdr header;
    if (!bytes || size < sizeof header)
        return damaged("header");
    memcpy(&header, bytes, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != EM_CUDA || header.e_shentsize != sizeof(Elf64_Shdr) ||
        !holds(elf, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)))
        return damaged("header");
    elf->header = header;
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section = ch_elf_section(elf, i);
        if (has_bytes(section.sh_type) && !holds(elf, section.sh_offset, section.sh_size))
            return damaged("section table");
        if (section.sh_type == SHT_SYMTAB && !elf->symbol_count) {
            elf->symbols = section;
            elf->symbol_count = section.sh_size / sizeof(Elf64_Sym);
        }
    }
    return elf->symbol_count ? CH_OK : damaged("symbol table");
}

unsigned ch_elf_architecture(const struct ch_elf *elf)
{
    bool is_new = elf->header.e_ident[EI_ABIVERSION] >= FIRST_NEW_ABI;
    return (elf->header.e_flags >> (is_new ? 8 : 0)) & 0xff;
}

Elf64_Sym ch_elf_symbol(const struct ch_elf *elf, size_t index)
{
    Elf64_Sym symbol = {0};
    if (index < elf->symbol_count)
        memcpy(&symbol, elf->bytes + elf->symbols.sh_offset + index * sizeof symbol, sizeof symbol);
    return symbol;
}

static const char *string_at(const struct ch_elf *elf, size_t table_index, size_t offset)
{
    Elf64_Shdr table = ch_elf_section(elf, table_index);
    if (table.sh_type != SHT_STRTAB || offset >= table.sh_size)
        return "";
    const char *text = (const char *)elf->bytes + table.sh_offset + offset;
    return memchr(text, 0, table.sh_size - offset) ? text : "";
}

const char *ch_elf_section_name(const struct ch_elf *elf, size_t index)
{
    return string_at(elf, elf->header.e_shstrndx, ch_elf_section(elf, index).sh_name);
}

const char *ch_elf_symbol_name(const struct ch_elf *elf, size_t index)
{
    return string_at(elf, elf->symbols.sh_link, ch_elf_symbol(elf, index).st_name);
}

uint32_t ch_elf_word(const struct ch_elf *elf, size_t offset)
{
    uint32_t word = 0;
    if (holds(elf, offset, sizeof word))
        memcpy(&word, elf->bytes + offset, sizeof word);
    return word;
}

size_t ch_elf_find_section(const struct ch_elf *elf, size_t after, uint32_t type, size_t info)
{
    for (size_t i = after + 1; i < elf->header.e_shnum; i++) {
        Elf64_Shdr section = ch_elf_section(elf, i);
        if (section.sh_type == type && section.sh_info == info)
            return i;
    }
    return 0;
}

ch_status ch_elf_find_kernel(const struct ch_elf *elf, const char *name,
                             struct ch_elf_kernel *kernel)
{
    for (size_t i = 0; i < elf->symbol_count; i++) {
        Elf64_Sym symbol = ch_elf_symbol(elf, i);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
            strcmp(ch_elf_symbol_name(elf, i), name) != 0)
            continue;
        *kernel = (struct ch_elf_kernel){i, symbol.st_shndx, ch_elf_section(elf, symbol.st_shndx)};
        bool is_sound = kernel->text.sh_type == SHT_PROGBITS && kernel->text.sh_size;
        return is_sound && !symbol.st_value ? CH_OK : damaged("code section");
    }
    return ch_fail(CH_EFORMAT, "the cubin has no kernel %.200s", name);
}

ch_status ch_elf_next_attribute(const struct ch_elf *elf, const Elf64_Shdr *section,
                                size_t *position, struct ch_elf_attribute *attribute)
{
    if (section->sh_size - *position < 4)
        return damaged("attributes");
    size_t offset = section->sh_offset + *position;
    uint32_t head = ch_elf_word(elf, offset);
    bool is_sized = (head & 0xff) == FORMAT_SIZED;
    *attribute = (struct ch_elf_attribute){.id = (uint8_t)(head >> 8),
                                           .offset = offset + (is_sized ? 4 : 2),
                                           .size = is_sized ? head >> 16 : 2};
    *position = attribute->offset + attribute->size - section->sh_offset;
    return *position <= section->sh_size ? CH_OK : damaged("attributes");
}

ch_status ch_elf_find_register_count(const struct ch_elf *elf, const struct ch_elf_kernel *kernel,
                                     size_t *offset)
{
    size_t index = ch_elf_find_section(elf, 0, CH_ELF_INFO, 0);
    Elf64_Shdr section = ch_elf_section(elf, index);
    for (size_t position = 0; index && position < section.sh_size;) {
        struct ch_elf_attribute attribute;
        CH_TRY(ch_elf_next_attribute(elf, &section, &position, &attribute));
        if (attribute.id == ATTRIBUTE_REGISTER_COUNT && attribute.size == 8 &&
            ch_elf_word(elf, attribute.offset) == kernel->symbol) {
            *offset = attribute.offset + 4;
            return CH_OK;
        }
    }
    return damaged("register count");
}

bool ch_elf_imports(const struct ch_elf *elf, const Elf64_Shdr *info, bool (*matches)(const char *))
{
    struct ch_elf_attribute attribute;
    for (size_t position = 0; position < info->sh_size &&
                              ch_elf_next_attribute(elf, info, &position, &attribute) == CH_OK;)
        for (size_t at = 0; attribute.id == CH_ELF_EXTERNS && at < attribute.size; at += 4) {
            uint32_t symbol = ch_elf_word(elf, attribute.offset + at);
            if (matches(ch_elf_symbol_name(elf, symbol)))
                return true;
        }
    return false;
}

/* Newer cubins have an attribute. Older ones keep the number in the flags of the code. */
unsigned ch_elf_barriers(const struct ch_elf *elf, const Elf64_Shdr *info)
{
    enum { FLAGS_SHIFT = 20, FLAGS_MASK = 0x1f };
    struct ch_elf_attribute attribute;
    for (size_t position = 0; position < info->sh_size &&
                              ch_elf_next_attribute(elf, info, &position, &attribute) == CH_OK;)
        if (attribute.id == ATTRIBUTE_BARRIERS && attribute.size)
            return elf->bytes[attribute.offset];
    return ch_elf_section(elf, info->sh_info).sh_flags >> FLAGS_SHIFT & FLAGS_MASK;
}
