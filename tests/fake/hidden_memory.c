/* Device memory that no search finds, and the doubts that lead to a checkpoint. */
#include "fake/rules.h"

#include <string.h>

enum { MB = 1 << 20 };

static void encoded_pointer(int attach)
{
    struct ch_set *set = begin(attach);
    increment(allocate_zeroed(BYTES), 1);
    launch(kernels.hidden, NULL, ~x, 0);
    expect_exact(set);
    expect_words(x, 1);
}

static struct ch_set *begin_on_a_full_card(CUdeviceptr *large)
{
    set_setting("DEVICE_LIMIT_MB", "4");
    set_setting("HOST_LIMIT_MB", "64");
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    allocate_zeroed(20 * MB);
    *large = allocate_zeroed(20 * MB) + 11 * MB;
    return start_counting(REPLAYED);
}

static void encoded_pointer_on_a_full_card(int unused)
{
    CUdeviceptr large;
    (void)unused;
    struct ch_set *set = begin_on_a_full_card(&large);
    launch(kernels.hidden, NULL, ~large, 0);
    expect_counts(set, 0, 0, 1);
    expect_message("had no room for");
    launch(kernels.hidden, NULL, ~large, 0);
    expect_counts(set, 1, 501, 1);
    expect_words(large, 2);
}

static void unsaved_allocation_closes_the_window(int unused)
{
    CUdeviceptr large;
    (void)unused;
    struct ch_set *set = begin_on_a_full_card(&large);
    increment(x, 1);
    increment(large, 1);
    expect_exact(set);
    expect_words(large, 1);
}

static int64_t increment_packed(const void *arguments)
{
    CUdeviceptr address;
    memcpy(&address, (const char *)arguments + 3, sizeof address);
    return increment_words(fake_reach(address << 16 >> 16, BYTES), WORDS);
}

static void packed_and_tagged_pointer(int unused)
{
    static const struct fake_image image = {
        .kernels = {{"packed", increment_packed, {16}, FAKE_PLAIN}}};
    CUdeviceptr large;
    char parameter[16] = {0};
    (void)unused;
    struct ch_set *set = begin_on_a_full_card(&large);
    CUdeviceptr tagged = large | UINT64_C(0xbeef) << 48;
    memcpy(parameter + 3, &tagged, sizeof tagged);
    OK(cuLaunchKernel(load_kernel(&image, "packed"), 1, 1, 1, 1, 1, 1, 0, NULL,
                      (void *[]){parameter}, NULL));
    expect_exact(set);
    expect_words(large, 1);
}

static int64_t write_only_in_replays(const void *arguments)
{
    uint32_t *word = fake_reach(~((const struct arguments *)arguments)->x, sizeof *word);
    *word += fake_is_replay();
    return book(1);
}

static void stray_into_unsaved(int unused)
{
    CUdeviceptr large;
    (void)unused;
    struct ch_set *set = begin_on_a_full_card(&large);
    launch(make_kernel("stray", write_only_in_replays), NULL, ~large, 0);
    read_set(set);
}

static void damage_is_never_silent(int unused)
{
    struct ending ending = run_apart(stray_into_unsaved, unused);
    expect(ending.status && strstr(ending.messages, "could not be put back"));
}

static int64_t increment_heap(const void *unused)
{
    (void)unused;
    return increment_words(fake_heap(), WORDS);
}

static const struct fake_image heap_image = {
    .kernels = {KERNEL_WITH("allocate", increment_heap, FAKE_CALLS_IMPORT),
                KERNEL("unannounced", increment_heap), KERNEL("plain", increment_body)},
    .import = "malloc"};

static void unused_heap_raises_no_doubt(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    launch(load_kernel(&heap_image, "plain"), NULL, x, 0);
    expect_exact(set);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static void first_use_of_the_heap(int variant)
{
    bool is_announced = variant / ATTACHES;
    struct ch_set *set = begin(variant % ATTACHES);
    CUfunction plain = load_kernel(&heap_image, "plain");
    CUfunction kernel = load_kernel(&heap_image, is_announced ? "allocate" : "unannounced");
    launch(kernel, NULL, 0, 0);
    expect_counts(set, 0, 0, 1);
    expect_message("first use of malloc");
    launch(kernel, NULL, 0, 0);
    launch(plain, NULL, x, 0);
    expect_counts(set, 2, 501 + 500, 1);
}

static void first_use_spares_its_neighbours(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    CUfunction kernel = load_kernel(&heap_image, "allocate");
    increment(x, 1);
    launch(kernel, NULL, 0, 0);
    increment(x, 1);
    expect_counts(set, 2, 500 + 501, 1);
}

static void heap_of_another_context(int unused)
{
    (void)unused;
    CUcontext first = start_program(EARLY);
    x = allocate_zeroed(BYTES);
    create_context(0);
    launch(load_kernel(&heap_image, "allocate"), NULL, 0, 0);
    OK(cuCtxSynchronize());
    OK(cuCtxSetCurrent(first));
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    expect_counts(set, 1, 500, 0);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static void refused_free(int unused)
{
    (void)unused;
    struct ch_set *set = begin(EARLY);
    expect(CU(cuMemFreeHost(fake_pointer(x))) != CUDA_SUCCESS);
    launch(kernels.hidden, NULL, ~x, 0);
    expect_exact(set);
    expect_words(x, 1);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static void doubt_has_its_reason(int unused)
{
    (void)unused;
    set_setting("SHARED", "plain");
    struct ch_set *set = begin(EARLY);
    launch(load_kernel(&heap_image, "allocate"), NULL, 0, 0);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, allocate_zeroed(BYTES)));
    increment(x, 1);
    expect_counts(set, 0, 0, 2);
    expect_message("since kernels of its context use malloc");
    expect_equal(count_messages("before the first CUDA call"), 0);
}

static void module_loaded_in_a_window(int attach)
{
    struct ch_set *set = begin(attach);
    CUfunction kernel = load_kernel(&global_image, "global");
    increment(x, 1);
    launch(kernel, NULL, 0, 0);
    launch(kernel, NULL, 0, 0);
    expect_counts(set, 3, 500 + 500 + 501, 0);
}

int main(int argc, char **argv)
{
    static const struct named_case with_both_backups[] = {
        {encoded_pointer, "an encoded pointer does no harm"},
        {module_loaded_in_a_window, "the variables of a module that loads in a window are saved"},
    };
    cases_begin(argc, argv);
    run_each_attach(with_both_backups, CH_COUNT_OF(with_both_backups));
    run_case(encoded_pointer_on_a_full_card, 0, "on a full card, it costs one window its values");
    run_case(unsaved_allocation_closes_the_window, 0, "and a plain pointer none");
    run_case(packed_and_tagged_pointer, 0, "nor does a packed and tagged one");
    run_case(damage_is_never_silent, 0, "a replay that strays into unsaved memory is noticed");
    run_case(unused_heap_raises_no_doubt, 0, "a malloc that never ran needs no checkpoint");
    for (int i = 0; i < 2 * ATTACHES; i++)
        run_case(first_use_of_the_heap, i, "the heap's first use is not replayed: %s, %s",
                 i / ATTACHES ? "known beforehand" : "found afterwards",
                 attach_names[i % ATTACHES]);
    run_case(first_use_spares_its_neighbours, 0, "and costs its neighbours nothing");
    run_case(heap_of_another_context, 0, "another context's heap needs no checkpoint");
    run_case(refused_free, 0, "nor does a free that was refused");
    run_case(doubt_has_its_reason, 0, "a checkpoint's refusal gives the true reason");
    return cases_end();
}
