#include "code/cubins.h"

#include "base/hash.h"
#include "code/barriers.h"

#include <elf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CH_VECTOR(struct ch_cubin *) loaded;
static bool had_heap, lost_one;
static _Atomic uint64_t generation;

struct image {
    const char *bytes;
    size_t size;
    Elf64_Ehdr header;
    Elf64_Shdr symbols;
};

/* Copies, because nothing promises that the image is aligned. */
static bool read_at(const struct image *image, uint64_t offset, void *out, size_t size)
{
    if (offset > image->size || size > image->size - offset)
        return false;
    memcpy(out, image->bytes + offset, size);
    return true;
}

static bool read_section(const struct image *image, size_t index, Elf64_Shdr *section)
{
    return read_at(image, image->header.e_shoff + index * sizeof *section, section,
                   sizeof *section);
}

static const char *string_at(const struct image *image, size_t table_index, uint32_t offset)
{
    Elf64_Shdr table;
    if (!read_section(image, table_index, &table) || table.sh_offset >= image->size ||
        offset >= image->size - table.sh_offset)
        return "";
    const char *text = image->bytes + table.sh_offset + offset;
    return memchr(text, 0, image->size - table.sh_offset - offset) ? text : "";
}

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static bool is_variable(const struct image *image, const Elf64_Sym *symbol, const char *name)
{
    Elf64_Shdr section;
    /* The compiler's string literals and tables never change, and hold no pointers to data. */
    if (!symbol->st_size || !*name || *name == '$' || starts_with(name, "__unnamed_") ||
        starts_with(name, "__cudart_") || !read_section(image, symbol->st_shndx, &section))
        return false;
    const char *place = string_at(image, image->header.e_shstrndx, section.sh_name);
    return starts_with(place, ".nv.global") || !strcmp(place, ".nv.constant3");
}

static bool is_heap_function(const char *name)
{
    return !strcmp(name, "malloc") || !strcmp(name, "free") || strstr(name, "aligned_malloc");
}

static bool read_symbol(const struct image *image, size_t index, Elf64_Sym *symbol)
{
    return index < image->symbols.sh_size / sizeof *symbol &&
           read_at(image, image->symbols.sh_offset + index * sizeof *symbol, symbol,
                   sizeof *symbol);
}

static const char *name_of(const struct image *image, const Elf64_Sym *symbol)
{
    return string_at(image, image->symbols.sh_link, symbol->st_name);
}

static bool lists_heap_function(const struct image *image, uint64_t offset, size_t bytes)
{
    uint32_t index;
    Elf64_Sym symbol;
    for (size_t at = 0; at < bytes && read_at(image, offset + at, &index, sizeof index);
         at += sizeof index)
        if (read_symbol(image, index, &symbol) && is_heap_function(name_of(image, &symbol)))
            return true;
    return false;
}

/* A kernel's .nv.info section is a list of attributes, one of which names what it imports. */
static bool kernel_uses_heap(const struct image *image, size_t text_index)
{
    enum { SHT_CUDA_INFO = SHT_LOPROC, HAS_PAYLOAD = 4, EXTERNS = 0x0f };
    Elf64_Shdr info = {0};
    for (size_t i = 0; info.sh_type != SHT_CUDA_INFO || info.sh_info != text_index; i++)
        if (i >= image->header.e_shnum || !read_section(image, i, &info))
            return false;
    struct {
        uint8_t format, name;
        uint16_t bytes;
    } attribute;
    for (uint64_t at = info.sh_offset;
         at - info.sh_offset < info.sh_size && read_at(image, at, &attribute, sizeof attribute);) {
        at += sizeof attribute;
        if (attribute.name == EXTERNS && lists_heap_function(image, at, attribute.bytes))
            return true;
        at += attribute.format == HAS_PAYLOAD ? attribute.bytes : 0;
    }
    return false;
}

static struct ch_polling scan_code(const struct image *image, size_t section_index)
{
    enum { FIRST_NEW_ABI = 8 };
    Elf64_Shdr text;
    bool is_new = image->header.e_ident[EI_ABIVERSION] >= FIRST_NEW_ABI;
    if (!read_section(image, section_index, &text) || text.sh_offset > image->size ||
        text.sh_size > image->size - text.sh_offset)
        return ch_polling_scan(NULL, 0, 0);
    return ch_polling_scan(image->bytes + text.sh_offset, text.sh_size,
                           (image->header.e_flags >> (is_new ? 8 : 0)) & 0xff);
}

static ch_status add_function(struct ch_cubin *cubin, const struct image *image,
                              const Elf64_Sym *symbol, const char *name)
{
    enum { ENTRY_POINT = 0x10 };
    /* One that starts further in lies in a kernel's section, and is scanned with it. */
    if (symbol->st_value && !(symbol->st_other & ENTRY_POINT))
        return CH_OK;
    struct ch_cubin_kernel kernel = {ch_hash_text(name), scan_code(image, symbol->st_shndx), false};
    if (!(symbol->st_other & ENTRY_POINT)) {
        cubin->has_polling_function |= kernel.code.polls;
        return CH_OK;
    }
    kernel.uses_heap = kernel.code.calls_out && kernel_uses_heap(image, symbol->st_shndx);
    return ch_vector_push(&cubin->kernels, kernel);
}

static ch_status add_symbol(struct ch_cubin *cubin, const struct image *image,
                            const Elf64_Sym *symbol, const char *name)
{
    if (symbol->st_shndx == SHN_UNDEF) {
        cubin->imports_printf |= !strcmp(name, "vprintf");
        cubin->imports_heap |= is_heap_function(name);
        return CH_OK;
    }
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
        return add_function(cubin, image, symbol, name);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_SECTION || !is_variable(image, symbol, name))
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
static void note_barriers(const struct image *image)
{
    static const char prefix[] = ".nv.info.";
    Elf64_Shdr info, text;
    for (size_t i = 0; i < image->header.e_shnum && read_section(image, i, &info); i++) {
        const char *name = string_at(image, image->header.e_shstrndx, info.sh_name);
        if (starts_with(name, prefix) && info.sh_offset <= image->size &&
            info.sh_size <= image->size - info.sh_offset &&
            read_section(image, info.sh_info, &text))
            ch_barriers_note(name + strlen(prefix), (const uint8_t *)image->bytes + info.sh_offset,
                             info.sh_size, text.sh_flags);
    }
}

static bool parse(struct ch_cubin *cubin, struct image *image)
{
    if (!read_at(image, 0, &image->header, sizeof image->header) ||
        memcmp(image->header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; image->symbols.sh_type != SHT_SYMTAB; i++)
        if (i >= image->header.e_shnum || !read_section(image, i, &image->symbols))
            return false;
    for (size_t i = 0; i < image->symbols.sh_size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym symbol;
        if (!read_symbol(image, i, &symbol) ||
            add_symbol(cubin, image, &symbol, name_of(image, &symbol)) != CH_OK)
            return false;
    }
    for (size_t i = 0; i < cubin->kernels.count; i++)
        cubin->any_may_wait |= may_wait(cubin, cubin->kernels.items[i].code);
    note_barriers(image);
    return true;
}

static void drop(struct ch_cubin *cubin)
{
    if (!cubin || --cubin->references)
        return;
    for (size_t i = 0; i < cubin->variables.count; i++)
        free(cubin->variables.items[i]);
    ch_vector_free(&cubin->variables);
    ch_vector_free(&cubin->kernels);
    free(cubin);
}

void ch_cubins_add(CUcontext context, uint32_t id, const void *bytes, size_t size)
{
    struct image image = {.bytes = bytes, .size = bytes ? size : 0};
    struct ch_cubin *cubin = calloc(1, sizeof *cubin);
    if (cubin)
        *cubin = (struct ch_cubin){.context = context, .id = id, .references = 1};
    if (cubin)
        cubin->is_unreadable = !parse(cubin, &image);
    pthread_mutex_lock(&lock);
    had_heap |= !cubin || cubin->imports_heap || cubin->is_unreadable;
    if (!cubin || ch_vector_push(&loaded, cubin) != CH_OK) {
        lost_one = true;
        drop(cubin);
    }
    generation++;
    pthread_mutex_unlock(&lock);
}

static void remove_matching(CUcontext context, const uint32_t *id)
{
    pthread_mutex_lock(&lock);
    for (size_t i = loaded.count; i-- > 0;) {
        struct ch_cubin *cubin = loaded.items[i];
        if ((context && cubin->context != context) || (id && cubin->id != *id))
            continue;
        ch_vector_remove(&loaded, i);
        drop(cubin);
    }
    if (!loaded.count)
        ch_vector_free(&loaded);
    pthread_mutex_unlock(&lock);
}

void ch_cubins_remove(CUcontext context, uint32_t id)
{
    remove_matching(context, &id);
}

void ch_cubins_forget(CUcontext context)
{
    remove_matching(context, NULL);
    if (!context) {
        had_heap = lost_one = false;
        ch_barriers_forget();
    }
}

static const struct ch_cubin_kernel *kernel_in(const struct ch_cubin *cubin, uint64_t hash)
{
    for (size_t i = 0; i < cubin->kernels.count; i++)
        if (cubin->kernels.items[i].symbol_hash == hash)
            return &cubin->kernels.items[i];
    return NULL;
}

struct ch_habits ch_cubin_habits(const struct ch_cubin *cubin, uint64_t symbol_hash)
{
    const struct ch_cubin_kernel *kernel = kernel_in(cubin, symbol_hash);
    return (struct ch_habits){.may_wait = may_wait(cubin, kernel->code),
                              .may_print = cubin->imports_printf && kernel->code.calls_out,
                              .uses_heap = kernel->uses_heap};
}

ch_status ch_cubins_find(CUcontext context, uint64_t symbol_hash, struct ch_cubin_list *list)
{
    ch_status status = CH_OK;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; status == CH_OK && i < loaded.count; i++) {
        struct ch_cubin *cubin = loaded.items[i];
        if (cubin->context != context || cubin->is_unreadable || !kernel_in(cubin, symbol_hash))
            continue;
        status = ch_vector_push(&list->cubins, cubin);
        cubin->references += status == CH_OK;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void ch_cubins_release(struct ch_cubin_list *list)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < list->cubins.count; i++)
        drop(list->cubins.items[i]);
    pthread_mutex_unlock(&lock);
    ch_vector_free(&list->cubins);
}

struct ch_cubin_survey ch_cubins_survey(CUcontext context)
{
    pthread_mutex_lock(&lock);
    struct ch_cubin_survey survey = {.any_unreadable = lost_one, .had_heap = had_heap};
    for (size_t i = 0; i < loaded.count; i++) {
        const struct ch_cubin *cubin = loaded.items[i];
        if (cubin->context != context)
            continue;
        survey.any_unreadable |= cubin->is_unreadable;
        survey.any_may_wait |= cubin->any_may_wait;
    }
    pthread_mutex_unlock(&lock);
    survey.any_may_wait |= survey.any_unreadable;
    return survey;
}

uint64_t ch_cubins_generation(void)
{
    return generation;
}
