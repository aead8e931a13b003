/* Memory of a pool or a mapping needs no context, so it can be older than every one we know. */
#include "fake/rules.h"

#include "engine/old_memory.h"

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
    count_a_hidden_increment(set, x);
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
    count_in_a_new_context(set, false);
}

/* The setting says that nothing is allocated yet, and the search misses what a pool has. */
static void disproof_outlives_a_reset(int unused)
{
    (void)unused;
    set_setting("ATTACH", "init");
    start_program(LATE);
    x = allocate_lasting(true);
    struct ch_set *set = start_counting(REPLAYED);
    zero(x, BYTES);
    increment(x, 1);
    expect_exact(set);
    OK(cuDevicePrimaryCtxReset(0));
    start_program(LATE);
    launch(kernels.hidden, NULL, ~x, 0);
    expect_exact(set);
    expect_words(x, 2);
}

static void pool_of_a_peer(int has_access)
{
    CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    fake_machine.devices = 2;
    OK(cuInit(0));
    OK(cuMemPoolSetAccess(NULL, &access, (size_t)has_access));
    CUcontext first = start_program(EARLY);
    use_device(1);
    x = allocate_lasting(true);
    zero(x, BYTES);
    OK(cuCtxSetCurrent(first));
    struct ch_set *set = start_counting(REPLAYED);
    CUdeviceptr target = has_access ? x : allocate_lasting(true);
    zero(target, BYTES);
    increment(target, 1);
    expect_counts(set, !has_access, has_access ? 0 : work_of_increments(1), has_access);
    expect_words(target, 1);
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
        {pool_of_a_peer,
         {"a pool is not shared for being beside a peer", "but by access from before the attach"}},
    };
    cases_begin(argc, argv);
    run_each_pair(pairs, CH_COUNT_OF(pairs));
    run_case(disproof_outlives_a_reset, 0, "old memory that a launch has shown is remembered");
    run_case(new_context_has_the_first_number, 0, "no number undoes a late attach");
    return cases_end();
}
