#include "base/caller.h"

#include "base/prefix.h"

#include <execinfo.h>

enum { MOST_FRAMES = 48 };

struct search {
    const char *const *prefixes;
    size_t prefix_count;
    void *frames[MOST_FRAMES];
    int frame_count;
};

void ch_caller_prepare(void)
{
    void *frame;
    backtrace(&frame, 1);
}

bool ch_caller_object_holds(const struct dl_phdr_info *object, uintptr_t address)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

static int has_a_frame(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    const struct search *search = argument;
    if (!ch_starts_with_any(basename(object->dlpi_name), search->prefixes, search->prefix_count))
        return false;
    for (int i = 0; i < search->frame_count; i++)
        if (ch_caller_object_holds(object, (uintptr_t)search->frames[i]))
            return true;
    return false;
}

bool ch_caller_is_in(const char *const *prefixes, size_t count)
{
    struct search search = {.prefixes = prefixes, .prefix_count = count};
    search.frame_count = backtrace(search.frames, MOST_FRAMES);
    return dl_iterate_phdr(has_a_frame, &search);
}
