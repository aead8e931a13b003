#include "services/sass/modules.h"

#include "base/hash.h"
#include "hook/subscriber.h"
#include "services/sass/nvdisasm.h"
#include "services/sass/origin.h"
#include "services/sass/rewrite.h"
#include "work/decode.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static struct ch_map launched; /* a set of kernels' handles, mixed with their contexts */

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

/* The code of NVIDIA's libraries is not kept. */
static void on_load(struct ch_cubin *cubin, const struct ch_elf *elf)
{
    cubin->is_rewritten = loads.is_ignored;
    if (loads.is_ignored)
        return;
    cubin->free_listing = free_listing;
    cubin->is_nvidias = ch_origin_is_called_by_nvidia();
    if (!cubin->is_nvidias)
        (void)ch_cubin_keep_bytes(cubin, elf); /* its kernels are refused without them */
    loads.count++;
    loads.last_id = cubin->id;
}

/* Handles are used again once their code is gone. */
static void on_resource(CUpti_CallbackIdResource id, const CUpti_ResourceData *data)
{
    (void)data;
    if (loads.is_ignored || (id != CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING &&
                             id != CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING))
        return;
    pthread_mutex_lock(&lock);
    ch_map_free(&launched, NULL);
    pthread_mutex_unlock(&lock);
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
    struct ch_cubin *cubin;
    if (ch_cubins_bind(call->context, handle, ch_hash_text(call->symbol), &cubin) == CH_OK &&
        ch_origin_is_called_by_nvidia())
        cubin->is_nvidias = true;
    ch_cubins_drop(cubin);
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
        /* Every form of cuModuleLoad returns the handle through its first parameter. */
        ch_cubins_bind_id(call->context, loads.last_id, **(CUmodule *const *)call->params);
}

ch_status ch_sass_modules_listen(void)
{
    static const struct ch_listener listener = {wants, on_call, on_resource, NULL};
    ch_origin_prepare();
    CH_TRY(ch_cubins_watch(on_load));
    return ch_hook_listen(CH_LISTENER_SASS, &listener);
}

void ch_sass_modules_ignore_loads(bool is_on)
{
    loads.is_ignored = is_on;
}

static ch_status find_listing(struct ch_kernel_code *code)
{
    code->listing = ch_map_get(&code->cubin->listings, code->kernel.symbol);
    if (code->listing)
        return CH_OK;
    struct ch_sass_listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        return ch_fail_memory();
    ch_status status = ch_nvdisasm_list(code->elf, &code->kernel, listing);
    if (status == CH_OK)
        status = ch_map_put(&code->cubin->listings, code->kernel.symbol, listing);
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
    ch_status status =
        ch_cubins_bind(context, code->handle, ch_hash_text(kernel->symbol), &code->cubin);
    bool is_nvidias = status == CH_OK && code->cubin->is_nvidias;
    if (is_nvidias || ch_origin_is_nvidia_kernel(kernel->name))
        return ch_fail(CH_ENOSUPPORT, "it belongs to one of NVIDIA's libraries, whose licence "
                                      "restricts disassembly");
    CH_TRY(status);
    code->elf = &code->cubin->elf;
    if (!code->elf->bytes)
        return ch_fail(CH_ENOMEM, "its cubin could not be kept");
    CH_TRY(ch_rewrite_check_architecture(code->elf));
    CH_TRY(ch_elf_find_kernel(code->elf, kernel->symbol, &code->kernel));
    return find_listing(code);
}

void ch_sass_modules_release(struct ch_kernel_code *code)
{
    ch_cubins_drop(code->cubin);
    *code = (struct ch_kernel_code){0};
}
