/* What the machine code of kernels shows of their habits, in cubins that nvcc made. */
#include "base/hash.h"
#include "code/cubins.h"
#include "tap.h"

static const char *const waiting[] = {"volatile_spin", "acquire_spin",  "relaxed_spin",
                                      "uncached_spin", "fenced_spin",   "generic_spin",
                                      "cas_lock",      "exchange_lock", "add_spin",
                                      "float_spin",    "long_spin",     "spin_in_callee"};
static const char *const ending[] = {"plain_loop",       "read_only_loop",     "histogram",
                                     "shared_reduction", "ticket_before_loop", "ticket_after_loop"};

/* The file is empty if nvcc does not know the architecture. */
static bool load_cubin(int architecture)
{
    static char bytes[1 << 20];
    char path[4096];
    const char *folder = getenv("TOP_BUILDDIR");
    snprintf(path, sizeof path, "%s/tests/unit/polling_sm_%d.cubin", folder ? folder : ".",
             architecture);
    FILE *file = fopen(path, "rb");
    tap_require(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    if (size)
        ch_cubins_add(NULL, 1, bytes, size);
    return size;
}

static struct ch_habits habits_of(const char *kernel)
{
    struct ch_cubin_list found = {0};
    uint64_t hash = ch_hash_text(kernel);
    tap_require(ch_cubins_find(NULL, hash, &found) == CH_OK && found.cubins.count == 1);
    struct ch_habits habits = ch_cubin_habits(found.cubins.items[0], hash);
    ch_cubins_release(&found);
    return habits;
}

static void check_architecture(int sm)
{
    for (size_t i = 0; i < CH_COUNT_OF(waiting); i++)
        tap_ok(habits_of(waiting[i]).may_wait, "sm_%d: %s may wait", sm, waiting[i]);
    for (size_t i = 0; i < CH_COUNT_OF(ending); i++) {
        struct ch_habits habits = habits_of(ending[i]);
        tap_ok(!habits.may_wait && !habits.may_print && !habits.uses_heap,
               "sm_%d: %s keeps to itself", sm, ending[i]);
    }
    tap_ok(habits_of("printing").may_print && !habits_of("printing").uses_heap, "sm_%d: printf",
           sm);
    tap_ok(habits_of("allocating").uses_heap, "sm_%d: malloc", sm);
}

int main(void)
{
    static const int architectures[] = {75, 80, 90, 100};
    for (size_t i = 0; i < CH_COUNT_OF(architectures); i++) {
        if (load_cubin(architectures[i]))
            check_architecture(architectures[i]);
        else
            tap_skip("a newer architecture", "this nvcc does not know it");
        ch_cubins_forget(NULL);
    }
    tap_ok(ch_polling_scan("", 0, 60).loops && ch_polling_scan("", 0, 130).loops,
           "code of an unknown architecture may wait");
    return tap_done();
}
