/* The barriers of kernels, read from a cubin that nvcc made. */
#include "code/cubins.h"
#include "code/traits.h"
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
    tap_equal(ch_traits_of("no_barrier").barriers_plus_one, 1, "a kernel with no barrier");
    tap_equal(ch_traits_of("one_barrier").barriers_plus_one, 2, "__syncthreads");
    tap_equal(ch_traits_of("five_barriers").barriers_plus_one, 6, "a named barrier");
    tap_equal(ch_traits_of("any_barrier").barriers_plus_one, 17,
              "an id in a register takes all 16");
    tap_equal(ch_traits_of("other").barriers_plus_one, 0, "an unknown kernel");
    Elf64_Shdr text = {.sh_flags = 0x500006}, info = {0};
    struct ch_elf old = {(const uint8_t *)&text, sizeof text, .header.e_shnum = 1};
    tap_equal(ch_elf_barriers(&old, &info), 5, "CUDA 12 keeps the number in the section's flags");
    ch_traits_note("old", 5, false);
    ch_traits_note("old", 1, false);
    ch_traits_note("old", 1, false);
    tap_equal(ch_traits_of("old").barriers_plus_one, 0,
              "kernels of one name that differ are not known");
    ch_cubins_forget(NULL);
    return tap_done();
}
