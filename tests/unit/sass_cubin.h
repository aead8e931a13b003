/* Loads the cubins that the build made for the rewriter's tests. */
#ifndef SASS_CUBIN_H
#define SASS_CUBIN_H

#include "base/settings.h"
#include "services/sass/nvdisasm.h"
#include "services/sass/rewrite.h"
#include "tap.h"

static const struct ch_probe_plan sample_plan = {.table = 0x7f1234560000,
                                                 .first_warp = 100,
                                                 .warp_count = 50,
                                                 .grid = {3, 4, 5},
                                                 .block = {32, 2, 2},
                                                 .end = SIZE_MAX};

static inline void require_nvdisasm(void)
{
    char path[PATH_MAX];
    tap_require(ch_settings_load() == CH_OK);
    if (ch_nvdisasm_find(path) != CH_OK)
        tap_skip_all("no nvdisasm");
}

/* The caller frees the bytes. */
static inline uint8_t *load_cubin(const char *name, struct ch_elf *elf)
{
    enum { MOST_BYTES = 4 << 20 };
    char path[PATH_MAX];
    const char *top = getenv("TOP_BUILDDIR");
    snprintf(path, sizeof path, "%s/tests/%s.cubin", top ? top : ".", name);
    FILE *file = fopen(path, "rb");
    uint8_t *bytes = malloc(MOST_BYTES);
    tap_require(file && bytes);
    size_t size = fread(bytes, 1, MOST_BYTES, file);
    fclose(file);
    tap_require(ch_elf_open(elf, bytes, size) == CH_OK);
    return bytes;
}

static inline ch_status locate_by_length(void *data, const char *name, uint64_t *address)
{
    (void)data;
    *address = 0xabcd00000000 + strlen(name);
    return CH_OK;
}

#endif
