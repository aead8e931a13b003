/* Modules, and libraries, whose module is loaded into a context when a kernel is first needed. */
#include "fake/driver/gpu.h"

#include <string.h>

enum { MAX_CONTEXTS = 16 };

struct CUlib_st {
    struct fake_object object;
    const struct fake_image *image;
    CUkernel kernels[FAKE_MAX_SYMBOLS];
    CUmodule modules[MAX_CONTEXTS]; /* by the context's uid */
};

struct CUkern_st {
    struct fake_object object;
    CUlibrary library;
    size_t index;
};

static void report_module(CUpti_CallbackIdResource id, CUmodule module)
{
    CUpti_ModuleResourceData details = {.moduleId = module->id};
    char *cubin = fake_build_cubin(module->image, &details.cubinSize);
    details.pCubin = cubin;
    fake_report_resource(id, module->object.context, &details);
    free(cubin);
}

static void *zeroed_on_device(enum fake_memory kind, size_t bytes, struct fake_block **block)
{
    *block = fake_allocate(kind, bytes);
    if (!*block)
        fake_fail("no device memory for a module");
    return memset(fake_pointer((*block)->base), 0, bytes);
}

/* Whoever's call loads the program's module, it is not the engine's to unload. */
static void *create_for(const struct fake_image *image, enum fake_type type, size_t bytes)
{
    struct fake_object *object = fake_create(type, bytes, fake_current_context());
    if (object->by_engine && image != &fake_sweep_image) {
        object->by_engine = false;
        fake_used.objects--;
    }
    return object;
}

static void load_module(const struct fake_image *image, CUmodule *loaded)
{
    static uint32_t last_id;
    CUcontext context = fake_current_context();
    CUmodule module = create_for(image, FAKE_TYPE_MODULE, sizeof *module);
    module->image = image;
    module->id = ++last_id;
    for (size_t i = 0; i < FAKE_MAX_SYMBOLS && image->kernels[i].name; i++) {
        module->functions[i] = create_for(image, FAKE_TYPE_FUNCTION, sizeof(struct CUfunc_st));
        module->functions[i]->module = module;
        module->functions[i]->kernel = &image->kernels[i];
    }
    for (size_t i = 0; i < FAKE_MAX_SYMBOLS && image->globals[i].name; i++)
        zeroed_on_device(FAKE_DEVICE, image->globals[i].bytes, &module->globals[i]);
    struct fake_block *heap;
    if (image->import && !strcmp(image->import, "malloc") && !context->heap)
        context->heap = zeroed_on_device(FAKE_HIDDEN, FAKE_HEAP_BYTES, &heap);
    *loaded = module;
    report_module(CUPTI_CBID_RESOURCE_MODULE_LOADED, module);
}

static size_t index_of_kernel(const struct fake_image *image, const char *name)
{
    size_t i = 0;
    while (i < FAKE_MAX_SYMBOLS &&
           (!image->kernels[i].name || strcmp(image->kernels[i].name, name) != 0))
        i++;
    return i;
}

/* The engine has one module, which holds the sweep. */
FAKE_API(cuModuleLoadData, FAKE_CONTEXT, module, image)
{
    load_module(fake_caller_is_engine() ? &fake_sweep_image : p->image, p->module);
    return CUDA_SUCCESS;
}

FAKE_API(cuModuleUnload, FAKE_CONTEXT | FAKE_NO_CAPTURE | FAKE_RELEASES, hmod)
{
    CUmodule module = fake_checked(p->hmod, FAKE_TYPE_MODULE);
    CUresult result = fake_finish_context(module->object.context);
    report_module(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, module);
    for (size_t i = FAKE_MAX_SYMBOLS; i-- > 0;) {
        if (module->functions[i])
            fake_destroy(module->functions[i]);
        if (module->globals[i])
            fake_release(module->globals[i]);
    }
    fake_destroy(module);
    return result;
}

FAKE_API(cuModuleGetFunction, FAKE_CONTEXT, hfunc, hmod, name)
{
    CUmodule module = fake_checked(p->hmod, FAKE_TYPE_MODULE);
    size_t index = index_of_kernel(module->image, p->name);
    if (index == FAKE_MAX_SYMBOLS)
        return CUDA_ERROR_NOT_FOUND;
    *p->hfunc = module->functions[index];
    return CUDA_SUCCESS;
}

FAKE_API(cuModuleGetGlobal_v2, FAKE_CONTEXT, dptr, bytes, hmod, name)
{
    CUmodule module = fake_checked(p->hmod, FAKE_TYPE_MODULE);
    for (size_t i = 0; i < FAKE_MAX_SYMBOLS && module->globals[i]; i++) {
        if (strcmp(module->image->globals[i].name, p->name) != 0)
            continue;
        if (p->dptr)
            *p->dptr = module->globals[i]->base;
        if (p->bytes)
            *p->bytes = module->globals[i]->bytes;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

FAKE_API(cuLibraryLoadData, FAKE_DRIVER, library, code, jitOptions, jitOptionsValues, numJitOptions,
         libraryOptions, libraryOptionValues, numLibraryOptions)
{
    CUlibrary library = fake_create(FAKE_TYPE_LIBRARY, sizeof *library, NULL);
    library->image = p->code;
    for (size_t i = 0; i < FAKE_MAX_SYMBOLS && library->image->kernels[i].name; i++) {
        library->kernels[i] = fake_create(FAKE_TYPE_KERNEL, sizeof(struct CUkern_st), NULL);
        library->kernels[i]->library = library;
        library->kernels[i]->index = i;
    }
    *p->library = library;
    return CUDA_SUCCESS;
}

FAKE_API(cuLibraryGetKernel, FAKE_DRIVER, pKernel, library, name)
{
    CUlibrary library = fake_checked(p->library, FAKE_TYPE_LIBRARY);
    size_t index = index_of_kernel(library->image, p->name);
    if (index == FAKE_MAX_SYMBOLS)
        return CUDA_ERROR_NOT_FOUND;
    *p->pKernel = library->kernels[index];
    return CUDA_SUCCESS;
}

static CUmodule module_of(CUlibrary library)
{
    uint32_t uid = fake_current_context()->uid;
    if (uid >= MAX_CONTEXTS)
        fake_fail("more than %d contexts", MAX_CONTEXTS);
    if (!library->modules[uid])
        load_module(library->image, &library->modules[uid]);
    return library->modules[uid];
}

FAKE_API(cuLibraryGetModule, FAKE_CONTEXT, pMod, library)
{
    *p->pMod = module_of(fake_checked(p->library, FAKE_TYPE_LIBRARY));
    return CUDA_SUCCESS;
}

CUfunction fake_resolve(CUfunction handle)
{
    if (!fake_is(handle, FAKE_TYPE_KERNEL))
        return fake_is(handle, FAKE_TYPE_FUNCTION) ? handle : NULL;
    CUkernel kernel = (CUkernel)handle;
    return module_of(kernel->library)->functions[kernel->index];
}

const char *fake_kernel_name(CUfunction handle)
{
    CUkernel kernel = (CUkernel)handle;
    if (fake_is(handle, FAKE_TYPE_KERNEL))
        return kernel->library->image->kernels[kernel->index].name;
    return fake_is(handle, FAKE_TYPE_FUNCTION) ? handle->kernel->name : NULL;
}

FAKE_API(cuKernelGetFunction, FAKE_CONTEXT, pFunc, kernel)
{
    if (!fake_is(p->kernel, FAKE_TYPE_KERNEL))
        return CUDA_ERROR_INVALID_HANDLE;
    *p->pFunc = fake_resolve((CUfunction)p->kernel);
    return CUDA_SUCCESS;
}

static CUresult check_function(CUfunction function)
{
    return fake_is(function, FAKE_TYPE_FUNCTION) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

FAKE_API(cuFuncLoad, FAKE_CONTEXT, function)
{
    return check_function(p->function);
}

FAKE_API(cuFuncGetName, FAKE_DRIVER, name, hfunc)
{
    FAKE_TRY(check_function(p->hfunc));
    *p->name = p->hfunc->kernel->name;
    return CUDA_SUCCESS;
}

FAKE_API(cuFuncGetModule, FAKE_DRIVER, hmod, hfunc)
{
    FAKE_TRY(check_function(p->hfunc));
    *p->hmod = p->hfunc->module;
    return CUDA_SUCCESS;
}

FAKE_API(cuFuncGetAttribute, FAKE_DRIVER, pi, attrib, hfunc)
{
    FAKE_TRY(check_function(p->hfunc));
    *p->pi = p->attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                 ? p->hfunc->most_shared_bytes
                 : 0;
    if (p->attrib == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
        *p->pi = (int)p->hfunc->module->image->local_bytes;
    return CUDA_SUCCESS;
}

FAKE_API(cuFuncSetAttribute, FAKE_DRIVER, hfunc, attrib, value)
{
    FAKE_TRY(check_function(p->hfunc));
    if (p->attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        p->hfunc->most_shared_bytes = p->value;
    return CUDA_SUCCESS;
}

bool fake_parameter(const struct fake_kernel *kernel, size_t index, size_t *offset, size_t *size)
{
    *offset = *size = 0;
    for (size_t i = 0; i <= index; i++) {
        if (i == FAKE_MAX_PARAMETERS || !kernel->parameter_sizes[i])
            return false;
        size_t alignment = CH_MIN(kernel->parameter_sizes[i], sizeof(uint64_t));
        *offset = (*offset + *size + alignment - 1) / alignment * alignment;
        *size = kernel->parameter_sizes[i];
    }
    return true;
}

FAKE_API(cuFuncGetParamInfo, FAKE_DRIVER, func, paramIndex, paramOffset, paramSize)
{
    FAKE_TRY(check_function(p->func));
    size_t offset, size;
    if (!fake_parameter(p->func->kernel, p->paramIndex, &offset, &size))
        return CUDA_ERROR_INVALID_VALUE;
    *p->paramOffset = offset;
    if (p->paramSize)
        *p->paramSize = size;
    return CUDA_SUCCESS;
}
