#include "services/sass/rewrite.h"
#include "base/prefix.h"

#include <string.h>

enum {
    ATTRIBUTE_MOST_REGISTERS = 0x1b,
    ATTRIBUTE_INDIRECT_BRANCHES = 0x34,
    ATTRIBUTE_DRIVER_CALLS = 0x46,
    RELOCATION_ADDRESS = 2,
    RELOCATION_GENERIC_ADDRESS = 4,
    CODE_ALIGNMENT = 128,
};

/* A kernel's attributes that the driver does not relate to places in its code. */
static const uint8_t plain_attributes[] = {0x04, 0x05, 0x0a, 0x0f, 0x10, 0x11, 0x12, 0x17, 0x19,
                                           0x1b, 0x1e, 0x21, 0x23, 0x29, 0x2b, 0x2c, 0x33, 0x35,
                                           0x36, 0x37, 0x38, 0x3d, 0x3e, 0x3f, 0x41, 0x42, 0x45,
                                           0x4a, 0x4c, 0x4d, 0x4e, 0x50, 0x53, 0x55, 0x5b, 0x5f};

/* Those that are lists, each item of which starts with an instruction's offset. */
static const struct offset_list {
    uint8_t id, item_bytes;
} offset_lists[] = {
    {0x1c, 4},  /* exits */
    {0x1d, 4},  /* reads of the block's index */
    {0x25, 4},  /* loads with a cache policy */
    {0x27, 4},  /* atomics of system scope */
    {0x28, 4},  /* cooperative groups */
    {0x31, 4},  /* warp-wide instructions */
    {0x39, 16}, /* mbarriers */
    {0x44, 8},  /* loads with unused bytes */
    {0x47, 4},  /* fences of system scope */
    {0x57, 4},  /* stack canaries */
    {0x59, 4},  /* asynchronous stores */
    {ATTRIBUTE_DRIVER_CALLS, 4},
    {ATTRIBUTE_INDIRECT_BRANCHES, 12}, /* and then the targets, which stay where they are */
};

static const struct ch_arch *const architectures[] = {&ch_sm90};

struct job {
    const struct ch_elf *elf;
    const struct ch_elf_kernel *kernel;
    struct ch_rewritten *copy;
    bool *calls_driver;
};

static ch_status find_architecture(const struct ch_elf *elf, const struct ch_arch **arch)
{
    for (size_t i = 0; i < CH_COUNT_OF(architectures); i++) {
        *arch = architectures[i];
        if ((*arch)->number == ch_elf_architecture(elf))
            return CH_OK;
    }
    return ch_fail(CH_ENOSUPPORT, "its code is for sm_%u, and only sm_90 can be traced",
                   ch_elf_architecture(elf));
}

ch_status ch_rewrite_check_architecture(const struct ch_elf *elf)
{
    const struct ch_arch *arch;
    return find_architecture(elf, &arch);
}

static ch_status each_attribute(struct job *job,
                                ch_status (*visit)(struct job *, const struct ch_elf_attribute *))
{
    size_t index = ch_elf_find_section(job->elf, 0, CH_ELF_INFO, job->kernel->section);
    Elf64_Shdr section = ch_elf_section(job->elf, index);
    for (size_t position = 0; index && position < section.sh_size;) {
        struct ch_elf_attribute attribute;
        CH_TRY(ch_elf_next_attribute(job->elf, &section, &position, &attribute));
        CH_TRY(visit(job, &attribute));
    }
    return CH_OK;
}

/* Gives `visit` where each listed offset is kept, and the index of its instruction. */
static ch_status each_offset(struct job *job, const struct ch_elf_attribute *attribute,
                             void (*visit)(struct job *, size_t place, size_t index))
{
    size_t item_bytes = 0;
    for (size_t i = 0; i < CH_COUNT_OF(offset_lists); i++)
        if (offset_lists[i].id == attribute->id)
            item_bytes = offset_lists[i].item_bytes;
    if (!item_bytes)
        return ch_fail(CH_ENOSUPPORT, "it has the unknown attribute 0x%x", attribute->id);
    size_t end = attribute->offset + attribute->size;
    for (size_t place = attribute->offset; place < end; place += item_bytes) {
        uint32_t offset = ch_elf_word(job->elf, place);
        if (end - place < item_bytes || offset % CH_INSTRUCTION_BYTES ||
            offset >= job->kernel->text.sh_size)
            return ch_fail(CH_EFORMAT, "its attribute 0x%x names no instruction", attribute->id);
        visit(job, place, offset / CH_INSTRUCTION_BYTES);
        if (attribute->id == ATTRIBUTE_INDIRECT_BRANCHES)
            place += sizeof offset * ch_elf_word(job->elf, place + 8);
    }
    return CH_OK;
}

static void note_driver_call(struct job *job, size_t place, size_t index)
{
    (void)place;
    job->calls_driver[index] = true;
}

/* Others, such as malloc, have state that the copy does not share, or may use probes' registers. */
static ch_status check_externs(const struct ch_elf *elf, const struct ch_elf_attribute *attribute)
{
    for (size_t at = 0; at < attribute->size; at += sizeof(uint32_t)) {
        const char *name = ch_elf_symbol_name(elf, ch_elf_word(elf, attribute->offset + at));
        if (strcmp(name, "vprintf") != 0 && strcmp(name, "__assertfail") != 0)
            return ch_fail(CH_ENOSUPPORT, "it calls %.120s, which is outside its cubin", name);
    }
    return CH_OK;
}

static ch_status read_attribute(struct job *job, const struct ch_elf_attribute *attribute)
{
    if (attribute->id == CH_ELF_EXTERNS)
        return check_externs(job->elf, attribute);
    if (attribute->id == ATTRIBUTE_DRIVER_CALLS)
        return each_offset(job, attribute, note_driver_call);
    return CH_OK;
}

static void move_offset(struct job *job, size_t place, size_t index)
{
    memcpy(job->copy->bytes + place, &job->copy->code.moved_to.items[index], sizeof(uint32_t));
}

static ch_status update_attribute(struct job *job, const struct ch_elf_attribute *attribute)
{
    uint8_t *value = job->copy->bytes + attribute->offset;
    if (attribute->id == ATTRIBUTE_MOST_REGISTERS && attribute->size)
        *value = (uint8_t)CH_MAX(*value, job->copy->code.registers);
    if (memchr(plain_attributes, attribute->id, sizeof plain_attributes))
        return CH_OK;
    return each_offset(job, attribute, move_offset);
}

static ch_status check_code(const struct job *job, const struct ch_sass_listing *listing)
{
    static const uint32_t types[] = {SHT_REL, SHT_RELA};
    for (size_t i = 0; i < CH_COUNT_OF(types); i++) {
        size_t index = ch_elf_find_section(job->elf, 0, types[i], job->kernel->section);
        if (index && ch_elf_section(job->elf, index).sh_size)
            return ch_fail(CH_ENOSUPPORT, "the loader patches its code, as after -G or -rdc");
    }
    if (listing->instructions.count * CH_INSTRUCTION_BYTES != job->kernel->text.sh_size)
        return ch_fail(CH_EFORMAT, "its listing is not as long as its code");
    if (listing->instructions.count > CH_MOST_INSTRUCTIONS / 4)
        return ch_fail(CH_ENOSUPPORT, "it has too many instructions");
    return CH_OK;
}

static void put_section(const struct ch_elf *elf, struct ch_rewritten *copy, size_t index,
                        const Elf64_Shdr *section)
{
    memcpy(copy->bytes + elf->header.e_shoff + index * sizeof *section, section, sizeof *section);
}

/* The new code goes at the end of the file, so that nothing else moves. */
static ch_status append_code(const struct job *job)
{
    const struct ch_elf *elf = job->elf;
    struct ch_rewritten *copy = job->copy;
    Elf64_Shdr text = job->kernel->text;
    text.sh_offset = (elf->size / CODE_ALIGNMENT + 1) * CODE_ALIGNMENT;
    text.sh_size = copy->code.bytes.count;
    /* Older compilers repeat the register count here. */
    if (text.sh_info >> 24)
        text.sh_info = (text.sh_info & 0xffffff) | copy->code.registers << 24;
    copy->size = text.sh_offset + text.sh_size;
    copy->bytes = calloc(copy->size, 1);
    if (!copy->bytes)
        return ch_fail_memory();
    memcpy(copy->bytes, elf->bytes, elf->size);
    memcpy(copy->bytes + text.sh_offset, copy->code.bytes.items, text.sh_size);
    put_section(elf, copy, job->kernel->section, &text);
    Elf64_Sym symbol = ch_elf_symbol(elf, job->kernel->symbol);
    symbol.st_size = text.sh_size;
    memcpy(copy->bytes + elf->symbols.sh_offset + job->kernel->symbol * sizeof symbol, &symbol,
           sizeof symbol);
    return CH_OK;
}

static ch_status rewrite(struct job *job, const struct ch_sass_listing *listing,
                         const struct ch_probe_plan *plan)
{
    const struct ch_arch *arch;
    size_t count_place;
    CH_TRY(find_architecture(job->elf, &arch));
    CH_TRY(check_code(job, listing));
    CH_TRY(ch_elf_find_register_count(job->elf, job->kernel, &count_place));
    CH_TRY(each_attribute(job, read_attribute));
    struct ch_code code = {job->elf->bytes + job->kernel->text.sh_offset, listing,
                           ch_elf_word(job->elf, count_place), job->calls_driver};
    CH_TRY(arch->add_probes(&code, plan, &job->copy->code));
    CH_TRY(append_code(job));
    memcpy(job->copy->bytes + count_place, &job->copy->code.registers, sizeof(uint32_t));
    return each_attribute(job, update_attribute);
}

ch_status ch_rewrite(const struct ch_elf *elf, const struct ch_elf_kernel *kernel,
                     const struct ch_sass_listing *listing, const struct ch_probe_plan *plan,
                     struct ch_rewritten *copy)
{
    *copy = (struct ch_rewritten){0};
    struct job job = {elf, kernel, copy, calloc(listing->instructions.count + 1, sizeof(bool))};
    ch_status status = job.calls_driver ? rewrite(&job, listing, plan) : ch_fail_memory();
    free(job.calls_driver);
    return status;
}

void ch_rewritten_free(struct ch_rewritten *copy)
{
    free(copy->bytes);
    ch_vector_free(&copy->code.bytes);
    ch_vector_free(&copy->code.moved_to);
    *copy = (struct ch_rewritten){0};
}

bool ch_rewrite_is_variable(const struct ch_elf *elf, size_t symbol, const char *section_prefix)
{
    Elf64_Sym entry = ch_elf_symbol(elf, symbol);
    const char *name = ch_elf_symbol_name(elf, symbol);
    /* The compiler's string literals and tables never change, and the driver does not name them. */
    return entry.st_size && *name && *name != '$' && !ch_starts_with(name, "__unnamed_") &&
           !ch_starts_with(name, "__cudart_") &&
           ch_starts_with(ch_elf_section_name(elf, entry.st_shndx), section_prefix);
}

struct sharing {
    const struct ch_elf *elf;
    const struct ch_sass_listing *listing;
    struct ch_rewritten *copy;
    ch_status (*locate)(void *data, const char *name, uint64_t *address);
    void *data;
};

static ch_status apply(const struct sharing *sharing, const Elf64_Shdr *bank,
                       const Elf64_Rela *relocation, bool has_addend)
{
    const char *name = ch_elf_symbol_name(sharing->elf, ELF64_R_SYM(relocation->r_info));
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    uint64_t address = 0, addend = (uint64_t)relocation->r_addend;
    if ((type != RELOCATION_ADDRESS && type != RELOCATION_GENERIC_ADDRESS) ||
        bank->sh_type != SHT_PROGBITS || bank->sh_size < sizeof address ||
        relocation->r_offset > bank->sh_size - sizeof address)
        return ch_fail(CH_ENOSUPPORT, "%.120s has a relocation of the unknown type %u", name, type);
    CH_TRY(sharing->locate(sharing->data, name, &address));
    uint8_t *place = sharing->copy->bytes + bank->sh_offset + relocation->r_offset;
    if (!has_addend)
        memcpy(&addend, place, sizeof addend);
    address += addend;
    memcpy(place, &address, sizeof address);
    return CH_OK;
}

/* Bank 4 has an address for every variable of the module, and a kernel reads few of them. */
static bool may_read(const struct sharing *sharing, size_t bank, uint64_t offset)
{
    static const char start[] = "c[0x4][";
    if (strcmp(ch_elf_section_name(sharing->elf, bank), ".nv.constant4") != 0)
        return true;
    for (size_t i = 0; i < sharing->listing->instructions.count; i++) {
        const char *index = strstr(sharing->listing->instructions.items[i].text, start);
        if (!index)
            continue;
        index += strlen(start);
        bool is_fixed = ch_starts_with(index, "0x") || ch_starts_with(index, "RZ]");
        if (!is_fixed || strtoull(index, NULL, 16) / 16 == offset / 16)
            return true;
    }
    return false;
}

/* Applies the relocations that name the kernel's variables, and leaves the others to the loader. */
static ch_status share_through(const struct sharing *sharing, size_t index)
{
    const struct ch_elf *elf = sharing->elf;
    Elf64_Shdr table = ch_elf_section(elf, index), bank = ch_elf_section(elf, table.sh_info);
    bool has_addends = table.sh_type == SHT_RELA;
    size_t step = has_addends ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel), kept = 0;
    for (size_t at = 0; at + step <= table.sh_size; at += step) {
        Elf64_Rela relocation = {0};
        memcpy(&relocation, elf->bytes + table.sh_offset + at, step);
        if (ch_rewrite_is_variable(elf, ELF64_R_SYM(relocation.r_info), ".nv.global") &&
            may_read(sharing, table.sh_info, relocation.r_offset)) {
            CH_TRY(apply(sharing, &bank, &relocation, has_addends));
        } else {
            memcpy(sharing->copy->bytes + table.sh_offset + kept, &relocation, step);
            kept += step;
        }
    }
    table.sh_size = kept;
    put_section(elf, sharing->copy, index, &table);
    return CH_OK;
}

ch_status ch_rewrite_share_variables(
    const struct ch_elf *elf, const struct ch_sass_listing *listing, struct ch_rewritten *copy,
    ch_status (*locate)(void *data, const char *name, uint64_t *address), void *data)
{
    struct sharing sharing = {elf, listing, copy, locate, data};
    for (size_t i = 0; i < elf->header.e_shnum; i++) {
        Elf64_Shdr section = ch_elf_section(elf, i);
        if ((section.sh_type == SHT_REL || section.sh_type == SHT_RELA) &&
            ch_starts_with(ch_elf_section_name(elf, section.sh_info), ".nv.constant"))
            CH_TRY(share_through(&sharing, i));
    }
    return CH_OK;
}
