/* The file and line of a PC, from a cubin that nvcc made. CUPTI needs no GPU for that. */
#include "code/cubins.h"
#include "record/writer.h"
#include "services/lines/code.h"
#include "unit/sass_cubin.h"
#include "vendor/pc_sampling.h"

#include <inttypes.h>

static size_t find_routine(const struct ch_elf *elf)
{
    size_t index = 0;
    while (!strstr(ch_elf_symbol_name(elf, index), CH_ELF_ROUTINE_PREFIX))
        tap_require(++index < elf->symbol_count);
    return index;
}

static struct ch_record_pc locate(uint64_t code, uint64_t offset)
{
    struct ch_record_pc pc = {.code = code, .offset = offset};
    ch_lines_code_locate("divide", &pc);
    return pc;
}

static void check_listing(const struct ch_elf *elf, uint64_t routine_start)
{
    char path[PATH_MAX];
    struct ch_elf_kernel kernel;
    struct ch_sass_listing listing;
    if (ch_nvdisasm_find(path) != CH_OK) {
        tap_ok(true, "the disassembly # SKIP no nvdisasm");
        return;
    }
    tap_require(ch_elf_find_kernel(elf, "divide", &kernel) == CH_OK);
    tap_require(ch_nvdisasm_list(elf, &kernel, &listing) == CH_OK);
    const struct ch_instruction *first =
        &listing.instructions.items[routine_start / CH_INSTRUCTION_BYTES];
    tap_ok(first[-1].file && !first->file && !first->line, "nor has it one in the disassembly");
    ch_sass_listing_free(&listing);
}

int main(void)
{
    char folder[] = "/tmp/cudahook-code-XXXXXX", text[PATH_MAX];
    struct ch_elf elf;
    uint8_t *bytes = load_cubin("unit/lines_kernels", &elf);
    tap_require(mkdtemp(folder) && setenv("PAPI_CUDAHOOK_TRACE", folder, 1) == 0);
    tap_require(ch_settings_load() == CH_OK && ch_pc_sampling_load() == CH_OK &&
                ch_lines_code_watch() == CH_OK);
    CH_PC_PARAMS(CUpti_GetCubinCrcParams, checksum, .cubin = bytes, .cubinSize = elf.size);
    tap_require(CH_PC_SAMPLING(cuptiGetCubinCrc, &checksum) == CH_OK);
    uint64_t code = checksum.cubinCrc;
    ch_cubins_add(NULL, 1, bytes, elf.size);
    ch_cubins_remove(NULL, 1);

    size_t routine = find_routine(&elf);
    uint64_t start = ch_elf_symbol(&elf, routine).st_value;
    __lsan_disable(); /* CUPTI never frees what it reads of a cubin at the first call */
    tap_equal(locate(code, 0).line, 2, "a PC has its line, even after its cubin was unloaded");
    __lsan_enable();
    tap_equal(locate(code, start - CH_INSTRUCTION_BYTES).line, 5, "up to the kernel's last");
    tap_equal(locate(code + 1, 0).file, 0, "one of another cubin has no file");
    snprintf(text, sizeof text, "<%s>", strrchr(ch_elf_symbol_name(&elf, routine), '$') + 1);
    ch_string_id name = ch_store_lasting_string(text);
    tap_equal(locate(code, start).file, name, "a routine of the compiler's has its name");
    tap_equal(locate(code, start).line, 0, "and no line");
    check_listing(&elf, start);

    snprintf(text, sizeof text, CH_CODE_PATH_FORMAT, folder, code);
    tap_equal(unlink(text), 0, "the cubin is in the run folder");
    *strrchr(text, '/') = '\0';
    tap_ok(rmdir(text) == 0 && rmdir(folder) == 0, "and nothing else is");
    free(bytes);
    return tap_done();
}
