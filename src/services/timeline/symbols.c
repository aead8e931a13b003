#include "services/timeline/symbols.h"

#include "base/demangle.h"
#include "base/hash.h"
#include "code/kernel.h"
#include "record/writer.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct ch_map symbols;                            /* by the hash of the text */

static struct ch_symbol describe(const char *symbol)
{
    char *name = ch_demangle(symbol);
    struct ch_symbol described = {
        ch_store_lasting_string(symbol), ch_store_lasting_string(name ? name : symbol),
        .is_excluded = ch_kernel_is_excluded(name ? name : symbol, symbol)};
    free(name);
    return described;
}

static void remember(uint64_t key, struct ch_symbol symbol)
{
    struct ch_symbol *kept = malloc(sizeof *kept);
    if (!kept)
        return;
    *kept = symbol;
    pthread_mutex_lock(&lock);
    if (ch_map_get(&symbols, key) || ch_map_put(&symbols, key, kept) != CH_OK)
        free(kept);
    pthread_mutex_unlock(&lock);
}

struct ch_symbol ch_symbols_find(const char *symbol)
{
    uint64_t key = ch_hash_text(symbol);
    pthread_mutex_lock(&lock);
    const struct ch_symbol *known = ch_map_get(&symbols, key);
    struct ch_symbol found = known ? *known : (struct ch_symbol){0};
    pthread_mutex_unlock(&lock);
    if (known)
        return found;
    found = describe(symbol);
    remember(key, found);
    return found;
}

uint32_t ch_symbols_local_bytes(CUfunction kernel)
{
    CUfunction function = ch_kernel_function(kernel);
    int bytes = 0;
    if (CH_DRIVER_RAW(cuFuncLoad, function) == CUDA_SUCCESS)
        (void)CH_DRIVER_RAW(cuFuncGetAttribute, &bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                            function);
    return (uint32_t)bytes;
}

void ch_symbols_note_graph_kernel(const struct ch_kernel *kernel)
{
    uint32_t bytes = (uint32_t)kernel->local_bytes;
    const char *symbol = kernel->symbol;
    ch_symbols_find(symbol);
    pthread_mutex_lock(&lock);
    struct ch_symbol *known = ch_map_get(&symbols, ch_hash_text(symbol));
    if (known) {
        known->local_bytes = !known->is_in_graph || known->local_bytes == bytes ? bytes : 0;
        known->is_in_graph = true;
    }
    pthread_mutex_unlock(&lock);
}

uint32_t ch_symbols_hash(const char *symbol)
{
    return (uint32_t)ch_hash_text(symbol) | 1;
}

void ch_symbols_forget(void)
{
    pthread_mutex_lock(&lock);
    ch_map_free(&symbols, free);
    pthread_mutex_unlock(&lock);
}
