#include "code/cubin.h"

#include "base/hash.h"
#include "base/prefix.h"
#include "code/traits.h"

#include <string.h>

static bool is_long_text(const struct ch_elf *elf, const Elf64_Sym *symbol)
{
    Elf64_Shdr section = ch_elf_section(elf, symbol->st_shndx);
    if (section.sh_type != SHT_PROGBITS || symbol->st_size <= sizeof(uint64_t) ||
        symbol->st_value > section.sh_size || symbol->st_size > section.sh_size - symbol->st_value)
        return false;
    const uint8_t *text = elf->bytes + section.sh_offset + symbol->st_value;
    for (size_t i = 0; i + 1 < symbol->st_size; i++)
        if (text[i] < ' ' || text[i] > '~')
            return false;
    return !text[symbol->st_size - 1];
}

/* String literals, the runtime's tables, and the names of functions that assert() prints. A
 * temporary that a reference is bound to is also unnamed, and can be written. */
static bool never_changes(const struct ch_elf *elf, const Elf64_Sym *symbol, const char *name)
{
    return !strcmp(name, "$str") || ch_starts_with(name, "$str$") ||
           ch_starts_with(name, "__cudart_") ||
           (ch_starts_with(name, "__unnamed_") && is_long_text(elf, symbol));
}

static bool is_variable(const struct ch_elf *elf, const Elf64_Sym *symbol, const char *name)
{
    if (!symbol->st_size || !*name || never_changes(elf, symbol, name))
        return false;
    const char *place = ch_elf_section_name(elf, symbol->st_shndx);
    return ch_starts_with(place, ".nv.global") || !strcmp(place, ".nv.constant3");
}

static bool is_heap_function(const char *name)
{
    return !strcmp(name, "malloc") || !strcmp(name, "free") || strstr(name, "aligned_malloc");
}

static bool is_launch_function(const char *name)
{
    return strstr(name, "LaunchDevice") || strstr(name, "GraphLaunch");
}

static bool kernel_uses_heap(const struct ch_elf *elf, size_t text_index)
{
    size_t index = ch_elf_find_section(elf, 0, CH_ELF_INFO, text_index);
    Elf64_Shdr info = ch_elf_section(elf, index);
    return index && ch_elf_imports(elf, &info, is_heap_function);
}

static struct ch_polling scan_code(const struct ch_elf *elf, size_t text_index)
{
    Elf64_Shdr text = ch_elf_section(elf, text_index);
    if (text.sh_type != SHT_PROGBITS)
        return ch_polling_scan(NULL, 0, 0);
    return ch_polling_scan((const char *)elf->bytes + text.sh_offset, text.sh_size,
                           ch_elf_architecture(elf));
}

static ch_status add_function(struct ch_cubin *cubin, const struct ch_elf *elf,
                              const Elf64_Sym *symbol, const char *name)
{
    enum { ENTRY_POINT = 0x10 };
    /* One that starts further in lies in a kernel's section, and is scanned with it. */
    if (symbol->st_value && !(symbol->st_other & ENTRY_POINT))
        return CH_OK;
    struct ch_cubin_kernel kernel = {ch_hash_text(name), scan_code(elf, symbol->st_shndx), false};
    if (!(symbol->st_other & ENTRY_POINT)) {
        cubin->has_polling_function |= kernel.code.polls;
        return CH_OK;
    }
    kernel.uses_heap = kernel.code.calls_out && kernel_uses_heap(elf, symbol->st_shndx);
    return ch_vector_push(&cubin->kernels, kernel);
}

static ch_status add_symbol(struct ch_cubin *cubin, const struct ch_elf *elf,
                            const Elf64_Sym *symbol, const char *name)
{
    if (symbol->st_shndx == SHN_UNDEF) {
        cubin->imports_printf |= !strcmp(name, "vprintf");
        cubin->imports_heap |= is_heap_function(name);
        return CH_OK;
    }
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
        return add_function(cubin, elf, symbol, name);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_SECTION || !is_variable(elf, symbol, name))
        return CH_OK;
    CH_TRY(ch_vector_reserve(&cubin->variables, 1));
    char *copy = strdup(name);
    if (!copy)
        return ch_fail_memory();
    cubin->variables.items[cubin->variables.count++] = copy;
    return CH_OK;
}

static bool may_wait(const struct ch_cubin *cubin, struct ch_polling code)
{
    return code.loops || (code.polls && code.calls) ||
           (code.calls_out && cubin->has_polling_function);
}

/* A kernel's .nv.info.SYMBOL section has the index of its code in sh_info. */
static void note_traits(const struct ch_elf *elf)
{
    static const char prefix[] = ".nv.info.";
    for (size_t i = 0; i < elf->header.e_shnum; i++) {
        Elf64_Shdr info = ch_elf_section(elf, i);
        const char *name = info.sh_type == CH_ELF_INFO ? ch_elf_section_name(elf, i) : "";
        if (ch_starts_with(name, prefix))
            ch_traits_note(name + strlen(prefix), ch_elf_barriers(elf, &info),
                           ch_elf_imports(elf, &info, is_launch_function));
    }
}

ch_status ch_cubin_read(struct ch_cubin *cubin, const struct ch_elf *elf)
{
    for (size_t i = 0; i < elf->symbol_count; i++) {
        Elf64_Sym symbol = ch_elf_symbol(elf, i);
        CH_TRY(add_symbol(cubin, elf, &symbol, ch_elf_symbol_name(elf, i)));
    }
    for (size_t i = 0; i < cubin->kernels.count; i++)
        cubin->any_may_wait |= may_wait(cubin, cubin->kernels.items[i].code);
    note_traits(elf);
    return CH_OK;
}

ch_status ch_cubin_keep_bytes(struct ch_cubin *cubin, const struct ch_elf *elf)
{
    if (cubin->elf.bytes)
        return CH_OK;
    uint8_t *copy = malloc(elf->size);
    if (!copy)
        return ch_fail_memory();
    cubin->elf = *elf;
    cubin->elf.bytes = memcpy(copy, elf->bytes, elf->size);
    return CH_OK;
}

void ch_cubin_free(struct ch_cubin *cubin)
{
    for (size_t i = 0; i < cubin->variables.count; i++)
        free(cubin->variables.items[i]);
    ch_vector_free(&cubin->variables);
    ch_vector_free(&cubin->kernels);
    ch_map_free(&cubin->listings, cubin->free_listing);
    free((void *)(uintptr_t)cubin->elf.bytes);
    free(cubin);
}

const struct ch_cubin_kernel *ch_cubin_kernel(const struct ch_cubin *cubin, uint64_t symbol_hash)
{
    for (size_t i = 0; i < cubin->kernels.count; i++)
        if (cubin->kernels.items[i].symbol_hash == symbol_hash)
            return &cubin->kernels.items[i];
    return NULL;
}

struct ch_habits ch_cubin_habits(const struct ch_cubin *cubin, uint64_t symbol_hash)
{
    const struct ch_cubin_kernel *kernel = ch_cubin_kernel(cubin, symbol_hash);
    return (struct ch_habits){.may_wait = may_wait(cubin, kernel->code),
                              .may_print = cubin->imports_printf && kernel->code.calls_out,
                              .uses_heap = kernel->uses_heap};
}
