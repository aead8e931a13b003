/* A kernel can reach the variables of another module, however the program came by them. */
#include "fake/rules.h"

#include "engine/variables.h"
#include "hook/subscriber.h"
#include "memory/registry.h"

#include <cupti.h>

static int64_t tell_address(const void *arguments)
{
    CUdeviceptr place = ((const struct arguments *)arguments)->x;
    *(void **)fake_reach(place, sizeof place) = fake_global("words");
    return 0;
}

static const struct fake_image image = {
    .kernels = {KERNEL("tell", tell_address)},
    .globals = {{"pointer", ".nv.constant3", sizeof(CUdeviceptr)}, {"words", ".nv.global", BYTES}}};

static void count_through_a_hidden_pointer(struct ch_set *set, CUdeviceptr address)
{
    count_a_hidden_increment(set, address);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static CUdeviceptr told_by_a_stranger(CUlibrary library)
{
    CUkernel kernel;
    ch_hook_mute();
    OK(cuLibraryGetKernel(&kernel, library, "tell"));
    ch_hook_unmute();
    launch((CUfunction)kernel, NULL, x, 0);
    OK(cuStreamSynchronize(NULL));
    return *(CUdeviceptr *)fake_pointer(x);
}

static void handle_was_not_seen(int is_in_second_context)
{
    start_program(EARLY);
    CUlibrary library = load_library(&image);
    x = allocate_zeroed(BYTES);
    if (is_in_second_context) {
        told_by_a_stranger(library);
        OK(cuDevicePrimaryCtxReset(0));
        expect(use_device(0));
        x = allocate_zeroed(BYTES);
    }
    CUdeviceptr address = told_by_a_stranger(library);
    count_through_a_hidden_pointer(start_counting(REPLAYED), address);
}

/* The context is older than the attach, and is tracked on the user's word. */
static void stranger_in_an_empty_context(int unused)
{
    (void)unused;
    set_setting("ATTACH", "init");
    start_program(LATE);
    ENGINE_OK(ch_library_attach());
    x = allocate_zeroed(BYTES);
    CUdeviceptr address = told_by_a_stranger(load_library(&image));
    struct ch_set *set = start_counting(REPLAYED);
    count_a_hidden_increment(set, address);
}

static void ask_for_the_pointer(CUlibrary library, CUmodule module, bool asks_the_library)
{
    CUdeviceptr pointer = unseen_variable(module, "pointer");
    if (asks_the_library)
        fake_report_call("cuLibraryGetGlobal",
                         &(cuLibraryGetGlobal_params){&pointer, NULL, library, "pointer"}, NULL);
    else
        OK(cuModuleGetGlobal(&pointer, NULL, module, "pointer"));
}

static void sibling_was_asked_for(int asks_the_library)
{
    CUmodule module;
    struct ch_set *set = begin(EARLY);
    CUlibrary library = load_library(&image);
    OK(cuLibraryGetModule(&module, library));
    ask_for_the_pointer(library, module, asks_the_library);
    count_through_a_hidden_pointer(set, unseen_variable(module, "words"));
}

static CUkernel named_kernel(CUlibrary library)
{
    CUkernel kernel;
    OK(cuLibraryGetKernel(&kernel, library, "tell"));
    return kernel;
}

/* Loads the library into the current context. */
static CUdeviceptr words_of(CUlibrary library)
{
    CUmodule module;
    OK(cuLibraryGetModule(&module, library));
    return unseen_variable(module, "words");
}

static void named_after_the_last_window(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUlibrary library = load_library(&image);
    CUdeviceptr address = words_of(library);
    for (int i = 0; i < 2; i++) { /* the first loads a module of the engine's */
        increment(x, 1);
        expect_exact(set);
    }
    named_kernel(library);
    count_through_a_hidden_pointer(set, address);
}

/* A managed one can be used from a context in which its module was never loaded. */
static void named_kernel_ran(int unused)
{
    (void)unused;
    start_program(EARLY);
    CUlibrary library = load_library(&image);
    launch((CUfunction)named_kernel(library), NULL, allocate_zeroed(BYTES), 0);
    expect(ch_registry_find(words_of(library), 1));
}

static void function_handle_is_used_again(int unused)
{
    CUmodule module = NULL;
    CUfunction functions[2];
    (void)unused;
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    for (int i = 0; i < 2; i++) {
        if (module)
            OK(cuModuleUnload(module));
        OK(cuModuleLoadData(&module, &image));
        ch_hook_mute();
        OK(cuModuleGetFunction(&functions[i], module, "tell"));
        ch_hook_unmute();
        launch(functions[i], NULL, x, 0);
    }
    expect(functions[0] == functions[1]);
    count_through_a_hidden_pointer(start_counting(REPLAYED), unseen_variable(module, "words"));
}

/* The exit of a launch that was passed over, at a time and place of the case's choosing. */
static void note_launch(CUlibrary library, CUstream stream, CUcontext current)
{
    struct ch_call_type type = ch_call_classify("cuLaunchKernel");
    ch_hook_mute();
    cuLaunchKernel_params launch = {.f = (CUfunction)named_kernel(library), .hStream = stream};
    ch_variables_note_launch(
        &(struct ch_call){.type = &type, .params = &launch, .symbol = "tell", .context = current});
    ch_hook_unmute();
}

static void launch_returns_into_a_window(int unused)
{
    (void)unused;
    CUcontext context = start_program(EARLY);
    CUlibrary library = load_library(&image);
    CUdeviceptr address = words_of(library);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    note_launch(library, NULL, context);
    count_through_a_hidden_pointer(set, address);
}

static void streams_of_other_contexts(int share_a_handle)
{
    CUcontext current = start_program(EARLY);
    CUlibrary library = load_library(&image);
    CUstream streams[2];
    for (int i = 0; i < 2; i++) {
        create_context(0);
        words_of(library);
        if (i && share_a_handle)
            OK(cuStreamDestroy(streams[0]));
        streams[i] = make_stream();
        note_launch(library, streams[i], current);
        expect(ch_registry_find(words_of(library), 1));
    }
    expect_equal(streams[0] == streams[1], share_a_handle);
}

static const char *const odd_names[] = {"__unnamed_1", "$__count__248$1", "$string"};

static void name_looks_like_the_compilers(int index)
{
    static struct fake_image odd = {.kernels = {KERNEL("tell", tell_address)},
                                    .globals = {{NULL, ".nv.global.init", BYTES}}};
    CUmodule module;
    CUfunction function;
    odd.globals[0].name = odd_names[index];
    struct ch_set *set = begin(EARLY);
    OK(cuModuleLoadData(&module, &odd));
    OK(cuModuleGetFunction(&function, module, "tell"));
    count_through_a_hidden_pointer(set, unseen_variable(module, odd_names[index]));
}

static int64_t increment_surface(const void *arguments)
{
    return increment_words(fake_surface(((const struct arguments *)arguments)->y), WORDS);
}

static void surface_reference(int unused)
{
    CUarray array;
    CUsurfObject way_in; /* the fake's kernels know only objects */
    (void)unused;
    struct ch_set *set = begin(EARLY);
    OK(cuArray3DCreate(&array,
                       &(CUDA_ARRAY3D_DESCRIPTOR){WORDS, 0, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, 0}));
    ch_hook_mute();
    OK(cuSurfObjectCreate(&way_in, &(CUDA_RESOURCE_DESC){.res.array.hArray = array}));
    ch_hook_unmute();
    for (int i = 0; i < 2; i++)
        fake_report_call("cuSurfRefSetArray", &(cuSurfRefSetArray_params){(CUsurfref)&x, array, 0},
                         NULL);
    expect_equal(ch_registry.surfaces.count, 1);
    uint32_t *word = fake_surface(way_in);
    *word = 0;
    launch(make_kernel("surface", increment_surface), NULL, 0, way_in);
    expect_exact(set);
    expect_equal(*word, 1);
}

static void expect_a_checkpoint(struct ch_set *set, CUdeviceptr address)
{
    count_a_hidden_increment(set, address);
    expect(fake_usage().checkpoints_saved > 0);
}

static void lookup_fails(int is_for_a_sibling)
{
    CUmodule module;
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    CUlibrary library = load_library(&image);
    OK(cuLibraryGetModule(&module, library));
    fake_fail_function(is_for_a_sibling ? "cuLibraryGetModule" : "cuFuncGetModule");
    if (is_for_a_sibling)
        ask_for_the_pointer(library, module, true);
    else
        told_by_a_stranger(library);
    fake_fail_function(NULL);
    expect_a_checkpoint(start_counting(REPLAYED), unseen_variable(module, "words"));
}

/* The only cubin with a variable of that name is another module's. */
static void cubin_does_not_match(int unused)
{
    CUmodule module, other;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    OK(cuModuleLoadData(&other, &image));
    OK(cuModuleLoadData(&module, &global_image));
    fake_report_call("cuModuleGetGlobal_v2",
                     &(cuModuleGetGlobal_v2_params){NULL, NULL, module, "pointer"}, NULL);
    expect_a_checkpoint(set, x);
}

static void function_of_a_library(int unused)
{
    CUmodule module;
    (void)unused;
    struct ch_set *set = begin(EARLY);
    OK(cuLibraryGetModule(&module, load_library(&image)));
    fake_report_call("cuLibraryGetUnifiedFunction", &(void *){NULL}, NULL);
    expect_a_checkpoint(set, unseen_variable(module, "words"));
}

/* A library's belongs to all contexts, and a module's to one. */
static void managed_when_a_context_ends(int ends_with_it)
{
    size_t size = BYTES;
    struct ch_set *set = begin(EARLY);
    CUcontext passing = ends_with_it ? create_context(0) : NULL;
    ch_hook_mute();
    CUdeviceptr address = (uintptr_t)allocate_managed(BYTES);
    ch_hook_unmute();
    passing = passing ? passing : create_context(0);
    fake_report_call("cuLibraryGetManaged",
                     &(cuLibraryGetManaged_params){&address, &size, NULL, "managed"}, NULL);
    OK(cuCtxDestroy(passing));
    pthread_t thread;
    if (ends_with_it)
        start_napping(&thread); /* which no managed memory must be left to forbid */
    count_through_a_hidden_pointer(set, ends_with_it ? x : address);
    if (ends_with_it)
        stop_napping(thread);
}

int main(int argc, char **argv)
{
    static const struct paired_case pairs[] = {
        {handle_was_not_seen,
         {"a kernel that was never named can give a variable away", "in each context"}},
        {sibling_was_asked_for, {"so can another variable of the module", "or of the library"}},
        {streams_of_other_contexts,
         {"a launch loads its stream's context", "even if that stream's handle is used again"}},
        {lookup_fails,
         {"a kernel whose module cannot be found takes a checkpoint", "as does such a variable"}},
        {managed_when_a_context_ends,
         {"a managed variable can outlive a context", "or end with it"}},
    };
    static const struct named_case cases[] = {
        {named_after_the_last_window, "a kernel may be named long after its module was loaded"},
        {named_kernel_ran, "an uncounted launch registers its variables at once"},
        {function_handle_is_used_again, "also under the handle of an unloaded function"},
        {launch_returns_into_a_window, "and ends a window that has opened meanwhile"},
        {stranger_in_an_empty_context, "its context may be an empty older one"},
        {surface_reference, "the array of a surface reference is saved"},
        {cubin_does_not_match, "a module that lacks a variable takes a checkpoint"},
        {function_of_a_library, "so does the address of a library's function"},
    };
    cases_begin(argc, argv);
    run_each_pair(pairs, CH_COUNT_OF(pairs));
    run_each(cases, CH_COUNT_OF(cases));
    for (int i = 0; i < (int)CH_COUNT_OF(odd_names); i++)
        run_case(name_looks_like_the_compilers, i, "%s can be written", odd_names[i]);
    return cases_end();
}
