/* Memory of a pool or a mapping needs no context, so it can be older than every one we know. */
#include "fake/rules.h"

#include "engine/old_memory.h"

/* A sanitizer's shadow is more address space than is ever searched. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static const bool search_gives_up = true;
#else
static const bool search_gives_up = false;
#endif

static CUdeviceptr allocate_lasting(bool is_pooled)
{
    CUdeviceptr address = 0;
    if (is_pooled)
        OK(cuMemAllocAsync(&address, BYTES, NULL));
    else
        map(address = reserve(1), 1, create_physical(1));
    return address;
}

static void count_in_a_new_context(struct ch_set *set, bool takes_checkpoints)
{
    start_program(LATE);
    zero(x, BYTES);
    launch(kernels.hidden, NULL, ~x, 0);
    expect_exact(set);
    expect_words(x, 1);
    expect_equal(fake_usage().checkpoints_saved > 0, takes_checkpoints);
}

static void reset_then_attach(int is_pooled)
{
    start_program(LATE);
    x = allocate_lasting(is_pooled);
    OK(cuDevicePrimaryCtxReset(0));
    count_in_a_new_context(start_counting(REPLAYED), true);
}

static void attach_then_reset(int is_pooled)
{
    start_program(LATE);
    x = allocate_lasting(is_pooled);
    struct ch_set *set = start_counting(REPLAYED);
    OK(cuDevicePrimaryCtxReset(0));
    count_in_a_new_context(set, true);
}

static void was_seen(int is_pooled)
{
    start_program(EARLY);
    x = allocate_lasting(is_pooled);
    OK(cuDevicePrimaryCtxReset(0));
    count_in_a_new_context(start_counting(REPLAYED), false);
}

static void mapping_before_any_context(int is_denied)
{
    set_setting("ATTACH", is_denied ? "init" : "event");
    OK(cuInit(0));
    x = allocate_lasting(false);
    count_in_a_new_context(start_counting(REPLAYED), true);
}

static void nothing_is_older(int had_context)
{
    set_setting("ATTACH", had_context ? "init" : "event");
    OK(cuInit(0));
    if (had_context)
        OK(cuCtxDestroy(create_context(0)));
    struct ch_set *set = start_counting(REPLAYED);
    x = allocate_lasting(false);
    count_in_a_new_context(set, search_gives_up);
}

/* As a green context might, for which nothing is documented. */
static void new_context_has_the_first_number(int unused)
{
    (void)unused;
    CUcontext first = start_program(LATE);
    start_counting(REPLAYED);
    ch_old_memory_note_birth(first);
    expect(ch_old_memory_may_exist());
}

int main(int argc, char **argv)
{
    static const struct paired_case pairs[] = {
        {reset_then_attach, {"a mapping outlives a reset before the attach", "as does a pool"}},
        {attach_then_reset, {"a mapping outlives a reset after it", "and so does a pool"}},
        {was_seen, {"one that was seen stays tracked", "as does a pool's memory"}},
        {mapping_before_any_context,
         {"a mapping may be older than any context", "whatever the user says"}},
        {nothing_is_older,
         {"a driver that has only started is no doubt",
          "nor is an ended context, on the user's word"}},
    };
    cases_begin(argc, argv);
    run_each_pair(pairs, CH_COUNT_OF(pairs));
    run_case(new_context_has_the_first_number, 0, "no number undoes a late attach");
    return cases_end();
}
