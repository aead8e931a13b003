#include "services/timeline/parents.h"

#include "base/hash.h"
#include "base/map.h"
#include "code/elf.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct ch_map parents;                            /* a set of the symbols' hashes */
static atomic_bool has_parents;

static bool is_launch_call(const struct ch_elf *elf, size_t symbol)
{
    if (ch_elf_symbol(elf, symbol).st_shndx != SHN_UNDEF)
        return false;
    const char *name = ch_elf_symbol_name(elf, symbol);
    return strstr(name, "LaunchDevice") || strstr(name, "GraphLaunch");
}

static bool needs_launch_call(const struct ch_elf *elf, const Elf64_Shdr *info)
{
    struct ch_elf_attribute attribute;
    size_t position = 0;
    while (position < info->sh_size &&
           ch_elf_next_attribute(elf, info, &position, &attribute) == CH_OK)
        for (size_t at = 0; attribute.id == CH_ELF_EXTERNS && at < attribute.size; at += 4)
            if (is_launch_call(elf, ch_elf_word(elf, attribute.offset + at)))
                return true;
    return false;
}

static void add_parent(const char *section)
{
    static const char prefix[] = ".text.";
    if (strncmp(section, prefix, strlen(prefix)) != 0)
        return;
    pthread_mutex_lock(&lock);
    if (ch_map_put(&parents, ch_hash_text(section + strlen(prefix)), &parents) == CH_OK)
        has_parents = true;
    pthread_mutex_unlock(&lock);
}

void ch_parents_add_cubin(const void *bytes, size_t size)
{
    struct ch_elf elf;
    if (ch_elf_open(&elf, bytes, size) != CH_OK)
        return;
    for (size_t i = 0; i < elf.header.e_shnum; i++) {
        Elf64_Shdr section = ch_elf_section(&elf, i);
        if (section.sh_type == CH_ELF_INFO && section.sh_info && needs_launch_call(&elf, &section))
            add_parent(ch_elf_section_name(&elf, section.sh_info));
    }
}

bool ch_parents_include(const char *symbol)
{
    if (!has_parents)
        return false;
    pthread_mutex_lock(&lock);
    bool is_parent = ch_map_get(&parents, ch_hash_text(symbol));
    pthread_mutex_unlock(&lock);
    return is_parent;
}
