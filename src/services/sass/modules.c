#include "services/sass/modules.h"

#include "base/hash.h"
#include "hook/subscriber.h"
#include "work/decode.h"
#include "services/sass/nvdisasm.h"
#include "services/sass/origin.h"
#include "services/sass/rewrite.h"

#include <pthread.h>
#include <string.h>

struct ch_sass_module {
    CUcontext context;
    uint32_t id;
    CUmodule handle; /* NULL until it is bound */
    unsigned references;
    bool is_nvidias; /* and so is not kept */
    uint8_t *bytes;
    struct ch_elf elf;
    struct ch_map functions; /* a set of hashes of names */
    struct ch_map listings;  /* by symbol */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static CH_VECTOR(struct ch_sass_module *) modules;
static struct ch_map launched; /* a set of kernels' handles, mixed with their contexts */
static bool has_missed_one;    /* so that nothing follows from being the only candidate */

static _Thread_local struct {
    bool is_ignored;
    unsigned count; /* since the current call began */
    uint32_t last_id;
} loads;

static void free_listing(void *listing)
{
    ch_sass_listing_free(listing);
    free(listing);
}

static void drop(struct ch_sass_module *module)
{
    if (!module || --module->references)
        return;
    ch_map_free(&module->functions, NULL);
    ch_map_free(&module->listings, free_listing);
    free(module->bytes);
    free(module);
}

static ch_status read_module(struct ch_sass_module *module, const void *bytes, size_t size)
{
    struct ch_elf elf;
    CH_TRY(ch_elf_open(&elf, bytes, size));
    for (size_t i = 0; i < elf.symbol_count; i++) {
        Elf64_Sym symbol = ch_elf_symbol(&elf, i);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
            CH_TRY(
                ch_map_put(&module->functions, ch_hash_text(ch_elf_symbol_name(&elf, i)), module));
    }
    module->is_nvidias = ch_origin_is_called_by_nvidia();
    if (module->is_nvidias)
        return CH_OK;
    module->bytes = malloc(size);
    if (!module->bytes)
        return ch_fail_memory();
    memcpy(module->bytes, bytes, size);
    return ch_elf_open(&module->elf, module->bytes, size);
}

static void add_module(CUcontext context, const CUpti_ModuleResourceData *data)
{
    struct ch_sass_module *module = calloc(1, sizeof *module);
    if (module)
        *module = (struct ch_sass_module){context, data->moduleId, .references = 1};
    ch_status status = module ? read_module(module, data->pCubin, data->cubinSize) : CH_ENOMEM;
    pthread_mutex_lock(&lock);
    if (status == CH_OK)
        status = ch_vector_push(&modules, module);
    if (status != CH_OK)
        drop(module);
    has_missed_one |= status == CH_ENOMEM;
    pthread_mutex_unlock(&lock);
    loads.count++;
    loads.last_id = data->moduleId;
}

static void remove_modules(CUcontext context, const uint32_t *id)
{
    pthread_mutex_lock(&lock);
    for (size_t i = modules.count; i-- > 0;) {
        struct ch_sass_module *module = modules.items[i];
        if (module->context != context || (id && module->id != *id))
            continue;
        ch_vector_remove(&modules, i);
        drop(module);
    }
    ch_map_free(&launched, NULL); /* handles are used again */
    pthread_mutex_unlock(&lock);
}

static void on_resource(CUpti_CallbackIdResource id, const CUpti_ResourceData *data)
{
    const CUpti_ModuleResourceData *module = data->resourceDescriptor;
    if (loads.is_ignored)
        return;
    if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED)
        add_module(data->context, module);
    else if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING)
        remove_modules(data->context, &module->moduleId);
    else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        remove_modules(data->context, NULL);
}

static bool are_alike(const struct ch_sass_module *a, const struct ch_sass_module *b)
{
    return a->bytes && b->bytes && a->elf.size == b->elf.size &&
           !memcmp(a->bytes, b->bytes, a->elf.size);
}

/* With the lock held. Equal cubins can stand for each other. */
static ch_status bind_module(CUcontext context, CUmodule handle, const char *symbol,
                             struct ch_sass_module **found)
{
    uint64_t hash = ch_hash_text(symbol);
    struct ch_sass_module *candidate = NULL;
    bool is_ambiguous = false;
    for (size_t i = 0; i < modules.count; i++) {
        struct ch_sass_module *module = modules.items[i];
        if (module->context != context || !ch_map_get(&module->functions, hash))
            continue;
        if (module->handle == handle) {
            *found = module;
            return CH_OK;
        }
        if (module->handle)
            continue;
        is_ambiguous |= candidate && !are_alike(candidate, module);
        candidate = module;
    }
    if (!candidate || has_missed_one)
        return ch_fail(CH_ENOSUPPORT, "its cubin was not seen being loaded");
    if (is_ambiguous)
        return ch_fail(CH_ENOSUPPORT, "several loaded cubins have a kernel of this name; "
                                      "CUDA_MODULE_LOADING=LAZY may tell them apart");
    candidate->handle = handle;
    *found = candidate;
    return CH_OK;
}

static void bind_launched(const struct ch_call *call)
{
    CUfunction given = ch_decode_launch(call).function;
    uint64_t key = (uintptr_t)given ^ (uint64_t)(uintptr_t)call->context << 17;
    pthread_mutex_lock(&lock);
    bool is_new =
        given && !ch_map_get(&launched, key) && ch_map_put(&launched, key, given) == CH_OK;
    pthread_mutex_unlock(&lock);
    if (!is_new || !call->symbol || ch_driver_load() != CH_OK)
        return;
    CUmodule handle;
    if (CH_DRIVER_RAW(cuFuncGetModule, &handle, ch_kernel_function(given)) != CUDA_SUCCESS)
        return;
    /* With eager loading, a library is not the one that loads its code. */
    bool is_nvidias = ch_origin_is_called_by_nvidia();
    struct ch_sass_module *module;
    pthread_mutex_lock(&lock);
    if (bind_module(call->context, handle, call->symbol, &module) == CH_OK)
        module->is_nvidias |= is_nvidias;
    pthread_mutex_unlock(&lock);
}

/* Every form of cuModuleLoad returns the handle through its first parameter. */
static void bind_loaded(const struct ch_call *call)
{
    CUmodule handle = **(CUmodule *const *)call->params;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < modules.count; i++)
        if (modules.items[i]->id == loads.last_id && modules.items[i]->context == call->context)
            modules.items[i]->handle = handle;
    pthread_mutex_unlock(&lock);
}

static bool is_load(const struct ch_call_type *type)
{
    return type->name && !strncmp(type->name, "cuModuleLoad", strlen("cuModuleLoad"));
}

static bool wants(const struct ch_call_type *type)
{
    return type->role == CH_ROLE_LAUNCH || is_load(type);
}

static void on_call(const struct ch_call *call)
{
    if (!call->is_exit)
        loads.count = 0;
    else if (call->succeeded && call->type->role == CH_ROLE_LAUNCH)
        bind_launched(call);
    else if (call->succeeded && loads.count == 1 && is_load(call->type))
        bind_loaded(call);
}

ch_status ch_sass_modules_listen(void)
{
    static const struct ch_listener listener = {wants, on_call, on_resource, NULL};
    ch_origin_prepare();
    return ch_hook_listen(CH_LISTENER_SASS, &listener);
}

void ch_sass_modules_ignore_loads(bool is_on)
{
    loads.is_ignored = is_on;
}

static ch_status find_listing(struct ch_kernel_code *code)
{
    code->listing = ch_map_get(&code->module->listings, code->kernel.symbol);
    if (code->listing)
        return CH_OK;
    struct ch_sass_listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        return ch_fail_memory();
    ch_status status = ch_nvdisasm_list(code->elf, &code->kernel, listing);
    if (status == CH_OK)
        status = ch_map_put(&code->module->listings, code->kernel.symbol, listing);
    if (status == CH_OK)
        code->listing = listing;
    else
        free_listing(listing);
    return status;
}

ch_status ch_sass_modules_find(const struct ch_kernel *kernel, struct ch_kernel_code *code)
{
    *code = (struct ch_kernel_code){0};
    CUcontext context;
    CH_TRY(CH_DRIVER(cuCtxGetCurrent, &context));
    CH_TRY(CH_DRIVER(cuFuncGetModule, &code->handle, kernel->function));
    pthread_mutex_lock(&lock);
    ch_status status = bind_module(context, code->handle, kernel->symbol, &code->module);
    bool is_nvidias = status == CH_OK && code->module->is_nvidias;
    if (status == CH_OK)
        code->module->references++;
    pthread_mutex_unlock(&lock);
    if (is_nvidias || ch_origin_is_nvidia_kernel(kernel->name))
        return ch_fail(CH_ENOSUPPORT, "it belongs to one of NVIDIA's libraries, whose licence "
                                      "restricts disassembly");
    CH_TRY(status);
    code->elf = &code->module->elf;
    CH_TRY(ch_rewrite_check_architecture(code->elf));
    CH_TRY(ch_elf_find_kernel(code->elf, kernel->symbol, &code->kernel));
    return find_listing(code);
}

void ch_sass_modules_release(struct ch_kernel_code *code)
{
    pthread_mutex_lock(&lock);
    drop(code->module);
    pthread_mutex_unlock(&lock);
    *code = (struct ch_kernel_code){0};
}
