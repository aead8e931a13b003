/* An ELF file with the symbols of a fake image, laid out as in a real cubin. */
#include "fake/driver/gpu.h"

#include <elf.h>
#include <string.h>

enum section {
    NO_SECTION,
    STRINGS,
    SYMBOLS,
    INFO,
    TEXT, /* one for each kind of code */
    GLOBAL = TEXT + FAKE_CODES,
    GLOBAL_INIT,
    CONSTANT,
    SECTIONS
};
enum { STRING_BYTES = 2048 };

static const char *const section_names[SECTIONS] = {
    "",           ".strtab",    ".symtab",         ".nv.info",     ".text.plain", ".text.polls",
    ".text.call", ".nv.global", ".nv.global.init", ".nv.constant3"};

/* Hopper's: NOP; LDG.STRONG.SYS and a BRA back to it; CALL.ABS. */
static const uint64_t code[FAKE_CODES][4] = {
    [FAKE_PLAIN] = {0x7918, 0, 0x7918, 0},
    [FAKE_POLLS] = {0x0000000402007981, 0x000ea2000c1f5900, 0xfffffffc00f87947, 0x000fea000383ffff},
    [FAKE_CALLS_IMPORT] = {0x7343, 0, 0x7918, 0},
};

struct cubin {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTIONS];
    Elf64_Sym symbols[2 * FAKE_MAX_SYMBOLS + 2];
    uint64_t code[FAKE_CODES][4];
    uint32_t imports[2]; /* an attribute's header, and a symbol's index */
    char strings[STRING_BYTES];
};

static Elf64_Word add_string(struct cubin *cubin, const char *text)
{
    size_t start = cubin->sections[STRINGS].sh_size, bytes = strlen(text) + 1;
    if (start + bytes > STRING_BYTES)
        fake_fail("the image's names are too long");
    memcpy(cubin->strings + start, text, bytes);
    cubin->sections[STRINGS].sh_size += bytes;
    return (Elf64_Word)start;
}

static void add_symbol(struct cubin *cubin, const char *name, unsigned type, enum section section,
                       size_t bytes)
{
    enum { ENTRY_POINT = 0x10 };
    cubin->symbols[cubin->sections[SYMBOLS].sh_size / sizeof(Elf64_Sym)] =
        (Elf64_Sym){.st_name = add_string(cubin, name),
                    .st_info = (unsigned char)ELF64_ST_INFO(STB_GLOBAL, type),
                    .st_other = section >= TEXT && section < GLOBAL ? ENTRY_POINT : 0,
                    .st_shndx = (Elf64_Section)section,
                    .st_size = bytes};
    cubin->sections[SYMBOLS].sh_size += sizeof(Elf64_Sym);
}

static enum section section_named(const char *name)
{
    for (enum section section = GLOBAL; section < SECTIONS; section++)
        if (!strcmp(section_names[section], name))
            return section;
    fake_fail("no section %s", name);
}

static void add_sections(struct cubin *cubin)
{
    cubin->sections[STRINGS] =
        (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = offsetof(struct cubin, strings)};
    cubin->sections[SYMBOLS] = (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                            .sh_offset = offsetof(struct cubin, symbols),
                                            .sh_size = sizeof(Elf64_Sym),
                                            .sh_link = STRINGS,
                                            .sh_entsize = sizeof(Elf64_Sym)};
    for (size_t i = 0; i < SECTIONS; i++)
        cubin->sections[i].sh_name = add_string(cubin, section_names[i]);
    for (size_t i = TEXT; i < SECTIONS; i++) {
        cubin->sections[i].sh_type = i == GLOBAL ? SHT_NOBITS : SHT_PROGBITS;
        cubin->sections[i].sh_flags = SHF_ALLOC | (i == GLOBAL || i == GLOBAL_INIT ? SHF_WRITE : 0);
    }
    memcpy(cubin->code, code, sizeof code);
    for (size_t i = 0; i < FAKE_CODES; i++) {
        cubin->sections[TEXT + i].sh_offset = offsetof(struct cubin, code) + i * sizeof *code;
        cubin->sections[TEXT + i].sh_size = sizeof *code;
    }
}

static void add_import(struct cubin *cubin, const char *name)
{
    enum { EXTERNS_OF_4_BYTES = 0x00040f04 };
    cubin->imports[0] = EXTERNS_OF_4_BYTES;
    cubin->imports[1] = (uint32_t)(cubin->sections[SYMBOLS].sh_size / sizeof(Elf64_Sym));
    cubin->sections[INFO] = (Elf64_Shdr){.sh_type = SHT_LOPROC,
                                         .sh_offset = offsetof(struct cubin, imports),
                                         .sh_size = sizeof cubin->imports,
                                         .sh_info = TEXT + FAKE_CALLS_IMPORT};
    add_symbol(cubin, name, STT_FUNC, NO_SECTION, 0);
}

char *fake_build_cubin(const struct fake_image *image, size_t *bytes)
{
    struct cubin *cubin = fake_zeroed(sizeof *cubin);
    cubin->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_EXEC,
        .e_machine = EM_CUDA,
        .e_flags = 90,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct cubin, sections),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTIONS,
        .e_shstrndx = STRINGS};
    add_sections(cubin);
    for (size_t i = 0; i < FAKE_MAX_SYMBOLS; i++) {
        const struct fake_global *global = &image->globals[i];
        if (image->kernels[i].name)
            add_symbol(cubin, image->kernels[i].name, STT_FUNC,
                       (enum section)(TEXT + image->kernels[i].code), 0);
        if (global->name)
            add_symbol(cubin, global->name, STT_OBJECT, section_named(global->section),
                       global->bytes);
    }
    if (image->import)
        add_import(cubin, image->import);
    *bytes = sizeof *cubin;
    return (char *)cubin;
}
