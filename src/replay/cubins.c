#include "replay/cubins.h"

#include "base/hash.h"
#include "replay/barriers.h"

#include <elf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CH_VECTOR(struct ch_cubin *) loaded;
static atomic_bool heap_used;
static _Atomic uint64_t generation;

struct image {
    const char *bytes;
    size_t size;
    Elf64_Ehdr header;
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

static ch_status add_symbol(struct ch_cubin *cubin, const struct image *image,
                            const Elf64_Sym *symbol, const char *name)
{
    if (symbol->st_shndx == SHN_UNDEF) {
        cubin->may_print |= !strcmp(name, "vprintf");
        cubin->uses_heap |=
            !strcmp(name, "malloc") || !strcmp(name, "free") || strstr(name, "aligned_malloc");
        return CH_OK;
    }
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
        return ch_vector_push(&cubin->function_hashes, ch_hash_text(name));
    if (ELF64_ST_TYPE(symbol->st_info) == STT_SECTION || !is_variable(image, symbol, name))
        return CH_OK;
    CH_TRY(ch_vector_reserve(&cubin->variables, 1));
    char *copy = strdup(name);
    if (!copy)
        return ch_fail_memory();
    cubin->variables.items[cubin->variables.count++] = copy;
    return CH_OK;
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
    Elf64_Shdr table = {0};
    for (size_t i = 0; table.sh_type != SHT_SYMTAB; i++)
        if (i >= image->header.e_shnum || !read_section(image, i, &table))
            return false;
    for (size_t i = 0; i < table.sh_size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym symbol;
        if (!read_at(image, table.sh_offset + i * sizeof symbol, &symbol, sizeof symbol) ||
            add_symbol(cubin, image, &symbol, string_at(image, table.sh_link, symbol.st_name)) !=
                CH_OK)
            return false;
    }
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
    ch_vector_free(&cubin->function_hashes);
    free(cubin);
}

void ch_cubins_add(CUcontext context, uint32_t id, const void *bytes, size_t size)
{
    struct image image = {.bytes = bytes, .size = bytes ? size : 0};
    struct ch_cubin *cubin = calloc(1, sizeof *cubin);
    if (cubin)
        *cubin = (struct ch_cubin){.context = context, .id = id, .references = 1};
    bool understood = cubin && parse(cubin, &image);
    pthread_mutex_lock(&lock);
    understood = understood && ch_vector_push(&loaded, cubin) == CH_OK;
    /* Of a cubin that was not understood, the worst must be assumed. */
    if (!understood || cubin->uses_heap)
        heap_used = true;
    if (!understood)
        drop(cubin);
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
        heap_used = false;
        ch_barriers_forget();
    }
}

static bool defines(const struct ch_cubin *cubin, uint64_t hash)
{
    for (size_t i = 0; i < cubin->function_hashes.count; i++)
        if (cubin->function_hashes.items[i] == hash)
            return true;
    return false;
}

ch_status ch_cubins_find(CUcontext context, uint64_t symbol_hash, struct ch_cubin_list *list)
{
    ch_status status = CH_OK;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; status == CH_OK && i < loaded.count; i++) {
        struct ch_cubin *cubin = loaded.items[i];
        if (cubin->context != context || !defines(cubin, symbol_hash))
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

bool ch_cubins_use_heap(void)
{
    return heap_used;
}

uint64_t ch_cubins_generation(void)
{
    return generation;
}
