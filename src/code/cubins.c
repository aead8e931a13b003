#include "code/cubins.h"

#include "base/log.h"
#include "code/traits.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { MAX_WATCHERS = 4 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CH_VECTOR(struct ch_cubin *) loaded;
static bool had_heap, lost_one;
static _Atomic uint64_t generation;
static _Atomic(ch_cubin_watcher) watchers[MAX_WATCHERS];

ch_status ch_cubins_watch(ch_cubin_watcher watcher)
{
    for (size_t i = 0; i < MAX_WATCHERS; i++) {
        ch_cubin_watcher found = NULL;
        if (atomic_compare_exchange_strong(&watchers[i], &found, watcher) || found == watcher)
            return CH_OK;
    }
    return ch_fail(CH_ESTATE, "too many services watch the loading of code");
}

static void drop(struct ch_cubin *cubin)
{
    if (cubin && !--cubin->references)
        ch_cubin_free(cubin);
}

void ch_cubins_add(CUcontext context, uint32_t id, const void *bytes, size_t size)
{
    struct ch_elf elf;
    struct ch_cubin *cubin = calloc(1, sizeof *cubin);
    if (cubin) {
        *cubin = (struct ch_cubin){.context = context, .id = id, .references = 1};
        cubin->is_unreadable =
            ch_elf_open(&elf, bytes, size) != CH_OK || ch_cubin_read(cubin, &elf) != CH_OK;
        if (cubin->is_unreadable)
            ch_log_debug("cubin %u is unreadable: %s", id, ch_error_text());
        for (size_t i = 0; !cubin->is_unreadable && i < MAX_WATCHERS && watchers[i]; i++)
            watchers[i](cubin, &elf);
    }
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
        ch_traits_forget();
    }
}

static bool has_kernel(const struct ch_cubin *cubin, const void *symbol_hash)
{
    return ch_cubin_kernel(cubin, *(const uint64_t *)symbol_hash);
}

static bool has_variable(const struct ch_cubin *cubin, const void *name)
{
    for (size_t i = 0; i < cubin->variables.count; i++)
        if (!strcmp(cubin->variables.items[i], name))
            return true;
    return false;
}

static ch_status find(CUcontext context, bool (*has)(const struct ch_cubin *, const void *),
                      const void *symbol, struct ch_cubin_list *list)
{
    ch_status status = CH_OK;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; status == CH_OK && i < loaded.count; i++) {
        struct ch_cubin *cubin = loaded.items[i];
        if (cubin->context != context || cubin->is_unreadable || !has(cubin, symbol))
            continue;
        status = ch_vector_push(&list->cubins, cubin);
        cubin->references += status == CH_OK;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

ch_status ch_cubins_find(CUcontext context, uint64_t symbol_hash, struct ch_cubin_list *list)
{
    return find(context, has_kernel, &symbol_hash, list);
}

ch_status ch_cubins_find_variable(CUcontext context, const char *name, struct ch_cubin_list *list)
{
    return find(context, has_variable, name, list);
}

void ch_cubins_release(struct ch_cubin_list *list)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < list->cubins.count; i++)
        drop(list->cubins.items[i]);
    pthread_mutex_unlock(&lock);
    ch_vector_free(&list->cubins);
}

void ch_cubins_hold(struct ch_cubin *cubin)
{
    pthread_mutex_lock(&lock);
    cubin->references++;
    pthread_mutex_unlock(&lock);
}

void ch_cubins_drop(struct ch_cubin *cubin)
{
    pthread_mutex_lock(&lock);
    drop(cubin);
    pthread_mutex_unlock(&lock);
}

void ch_cubins_bind_id(CUcontext context, uint32_t id, CUmodule handle)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < loaded.count; i++)
        if (loaded.items[i]->id == id && loaded.items[i]->context == context)
            loaded.items[i]->handle = handle;
    pthread_mutex_unlock(&lock);
}

static bool are_alike(const struct ch_elf *a, const struct ch_elf *b)
{
    return a->bytes && b->bytes && a->size == b->size && !memcmp(a->bytes, b->bytes, a->size);
}

/* With the lock held. Equal cubins can stand for each other. */
static ch_status choose(CUcontext context, CUmodule handle, uint64_t symbol_hash,
                        struct ch_cubin **chosen)
{
    bool is_ambiguous = false, has_missed_one = lost_one;
    *chosen = NULL;
    for (size_t i = 0; i < loaded.count; i++) {
        struct ch_cubin *cubin = loaded.items[i];
        if (cubin->context != context || cubin->is_rewritten ||
            (cubin->handle && cubin->handle != handle))
            continue;
        has_missed_one |= cubin->is_unreadable;
        if (cubin->is_unreadable || !ch_cubin_kernel(cubin, symbol_hash))
            continue;
        is_ambiguous |= *chosen && !are_alike(&(*chosen)->elf, &cubin->elf);
        *chosen = cubin;
        if (cubin->handle)
            return CH_OK;
    }
    if (!*chosen || has_missed_one)
        return ch_fail(CH_ENOSUPPORT, "its cubin was not seen being loaded");
    if (is_ambiguous)
        return ch_fail(CH_ENOSUPPORT, "several loaded cubins have a kernel of this name; "
                                      "CUDA_MODULE_LOADING=LAZY may tell them apart");
    return CH_OK;
}

ch_status ch_cubins_bind(CUcontext context, CUmodule handle, uint64_t symbol_hash,
                         struct ch_cubin **cubin)
{
    pthread_mutex_lock(&lock);
    ch_status status = choose(context, handle, symbol_hash, cubin);
    if (status == CH_OK) {
        (*cubin)->handle = handle;
        (*cubin)->references++;
    } else {
        *cubin = NULL;
    }
    pthread_mutex_unlock(&lock);
    return status;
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
