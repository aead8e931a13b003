/* A kernel can reach the variables of another module, however the program came by them. */
#include "fake/rules.h"

#include "hook/subscriber.h"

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
    launch(kernels.hidden, NULL, ~address, 0);
    expect_exact(set);
    expect_words(address, 1);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static CUlibrary load(void)
{
    CUlibrary library;
    OK(cuLibraryLoadData(&library, &image, NULL, NULL, 0, NULL, NULL, 0));
    return library;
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
    CUlibrary library = load();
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
    CUdeviceptr address = told_by_a_stranger(load());
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.hidden, NULL, ~address, 0);
    expect_exact(set);
    expect_words(address, 1);
}

static CUdeviceptr unseen_variable(CUmodule module, const char *name)
{
    CUdeviceptr address;
    ch_hook_mute();
    OK(cuModuleGetGlobal(&address, NULL, module, name));
    ch_hook_unmute();
    return address;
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
    CUlibrary library = load();
    OK(cuLibraryGetModule(&module, library));
    ask_for_the_pointer(library, module, asks_the_library);
    count_through_a_hidden_pointer(set, unseen_variable(module, "words"));
}

static void expect_a_checkpoint(struct ch_set *set, CUdeviceptr address)
{
    launch(kernels.hidden, NULL, ~address, 0);
    expect_exact(set);
    expect_words(address, 1);
    expect(fake_usage().checkpoints_saved > 0);
}

static void lookup_fails(int is_for_a_sibling)
{
    CUmodule module;
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    CUlibrary library = load();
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
    OK(cuLibraryGetModule(&module, load()));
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
        {lookup_fails,
         {"a kernel whose module cannot be found takes a checkpoint", "as does such a variable"}},
        {managed_when_a_context_ends,
         {"a managed variable can outlive a context", "or end with it"}},
    };
    cases_begin(argc, argv);
    run_each_pair(pairs, CH_COUNT_OF(pairs));
    run_case(stranger_in_an_empty_context, 0, "a kernel is also noted in an empty older context");
    run_case(cubin_does_not_match, 0, "a module that lacks a variable takes a checkpoint");
    run_case(function_of_a_library, 0, "the address of a library's function takes a checkpoint");
    return cases_end();
}
