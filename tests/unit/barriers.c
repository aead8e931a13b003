/* The barriers of kernels, read from a cubin that nvcc made. */
#include "code/barriers.h"
#include "code/cubins.h"
#include "tap.h"

static void load_cubin(void)
{
    static char bytes[1 << 20];
    char path[4096];
    const char *folder = getenv("TOP_BUILDDIR");
    snprintf(path, sizeof path, "%s/tests/unit/barrier_kernels.cubin", folder ? folder : ".");
    FILE *file = fopen(path, "rb");
    tap_require(file);
    ch_cubins_add(NULL, 1, bytes, fread(bytes, 1, sizeof bytes, file));
    fclose(file);
}

int main(void)
{
    load_cubin();
    tap_equal(ch_barriers_plus_one("no_barrier"), 1, "a kernel with no barrier");
    tap_equal(ch_barriers_plus_one("one_barrier"), 2, "__syncthreads");
    tap_equal(ch_barriers_plus_one("five_barriers"), 6, "a named barrier");
    tap_equal(ch_barriers_plus_one("any_barrier"), 17, "an id in a register takes all 16");
    tap_equal(ch_barriers_plus_one("other"), 0, "an unknown kernel");
    ch_barriers_note("old", NULL, 0, 0x500006);
    tap_equal(ch_barriers_plus_one("old"), 6, "CUDA 12 keeps the number in the section's flags");
    ch_barriers_note("old", NULL, 0, 0x100006);
    ch_barriers_note("old", NULL, 0, 0x100006);
    tap_equal(ch_barriers_plus_one("old"), 0, "kernels of one name that differ are not known");
    ch_cubins_forget(NULL);
    return tap_done();
}
