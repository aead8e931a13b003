#include "services/timeline/stacks.h"

#include "base/caller.h"
#include "base/settings.h"
#include "base/vector.h"
#include "record/writer.h"

#include <errno.h>
#include <execinfo.h>
#include <inttypes.h>
#include <stdio.h>

enum { MOST_FRAMES = 48, CACHED_STACKS = 509 };

struct search {
    uintptr_t address;
    FILE *text;
};

static int print_if_inside(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    const struct search *search = context;
    uintptr_t offset = search->address - object->dlpi_addr;
    if (!ch_caller_object_holds(object, search->address))
        return 0;
    char *path = realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", NULL);
    fprintf(search->text, "%" PRIxPTR " %s\n", offset, path ? path : object->dlpi_name);
    free(path);
    return 1;
}

static ch_string_id store(void *const *frames, int count)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return 0;
    for (int i = 0; i < count; i++)
        dl_iterate_phdr(print_if_inside, &(struct search){(uintptr_t)frames[i], stream});
    ch_string_id id = fclose(stream) == 0 ? ch_store_string(text) : 0;
    free(text);
    return id;
}

static int count_unloads(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(uint64_t *)count = object->dlpi_subs;
    return 1;
}

/* Once a library is unloaded, its addresses may be another's. */
static uint64_t hash_of(void *const *frames, int count)
{
    uint64_t hash = 0;
    dl_iterate_phdr(count_unloads, &hash);
    for (int i = 0; i < count; i++) {
        hash = (hash ^ (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return hash;
}

ch_string_id ch_stacks_capture(void)
{
    static _Thread_local struct known_stack {
        uint64_t hash;
        ch_string_id id;
    } cache[CACHED_STACKS];
    if (!ch_setting_number(CH_SETTING_CALL_STACKS))
        return 0;
    int saved_errno = errno;
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    uint64_t hash = hash_of(frames, count);
    struct known_stack *known = &cache[hash % CACHED_STACKS];
    if (known->hash != hash)
        *known = (struct known_stack){hash, store(frames, count)};
    errno = saved_errno;
    return known->id;
}
