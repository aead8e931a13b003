/* Rewrites cubins, and has nvdisasm read the result. */
#include "services/sass/listing.h"
#include "services/sass/origin.h"
#include "unit/sass_cubin.h"

struct subject {
    const struct ch_elf *elf;
    struct ch_elf_kernel kernel;
    struct ch_sass_listing before, after;
    struct ch_rewritten copy;
    struct ch_elf copy_elf;
};

static struct {
    const char *opcode;
    unsigned seen, kept;
} relocations[] = {
    {"BRA `", 0, 0},
    {"BRA.DIV", 0, 0},
    {"BRA.U.ANY", 0, 0},
    {"BRX", 0, 0},
    {"BSSY", 0, 0},
    {"CALL.REL.NOINC `", 0, 0},
    {"CALL.REL.NOINC R", 0, 0},
    {"RET.REL", 0, 0},
    {"LEPC", 0, 0},
    {"WARPSYNC.COLLECTIVE", 0, 0},
};

static ch_status rewrite(struct subject *s, const struct ch_elf *elf, const char *name)
{
    *s = (struct subject){.elf = elf};
    CH_TRY(ch_elf_find_kernel(elf, name, &s->kernel));
    CH_TRY(ch_nvdisasm_list(elf, &s->kernel, &s->before));
    return ch_rewrite(elf, &s->kernel, &s->before, &sample_plan, &s->copy);
}

static ch_status list_copy(struct subject *s)
{
    struct ch_elf_kernel kernel;
    CH_TRY(ch_elf_open(&s->copy_elf, s->copy.bytes, s->copy.size));
    CH_TRY(ch_elf_find_kernel(&s->copy_elf, ch_elf_symbol_name(s->elf, s->kernel.symbol), &kernel));
    return ch_nvdisasm_list(&s->copy_elf, &kernel, &s->after);
}

static void release(struct subject *s)
{
    ch_sass_listing_free(&s->before);
    ch_sass_listing_free(&s->after);
    ch_rewritten_free(&s->copy);
}

/* The text with a number for its target, since labels are renamed, and without reuse flags. */
static void normalise(const struct ch_instruction *instruction, size_t pc, char out[256])
{
    const char *text = instruction->text;
    size_t length = strcspn(text, "`");
    int64_t target = instruction->target;
    if (ch_syntax_is(text, "BRX")) {
        length = (size_t)(strrchr(text, ' ') - text);
        target = (int64_t)pc + CH_INSTRUCTION_BYTES + strtoll(text + length, NULL, 16);
    }
    snprintf(out, 256, "%.*s -> %lld", (int)length, text, (long long)target);
    for (char *flag; (flag = strstr(out, ".reuse"));)
        memmove(flag, flag + strlen(".reuse"), strlen(flag + strlen(".reuse")) + 1);
}

static bool is_kept(const struct subject *s, size_t index)
{
    char before[256], after[256];
    size_t pc = s->copy.code.moved_to.items[index];
    const struct ch_instruction *original = &s->before.instructions.items[index];
    normalise(original, index * CH_INSTRUCTION_BYTES, before);
    normalise(&s->after.instructions.items[pc / CH_INSTRUCTION_BYTES], pc, after);
    bool is_same = !strcmp(before, after);
    if (!is_same)
        tap_note("%s became %s", before, after);
    for (size_t i = 0; i < CH_COUNT_OF(relocations); i++) {
        bool is_kind = !strncmp(ch_syntax_opcode(before), relocations[i].opcode,
                                strcspn(relocations[i].opcode, "`")) &&
                       strstr(original->text, relocations[i].opcode);
        relocations[i].seen += is_kind;
        relocations[i].kept += is_kind && is_same;
    }
    return is_same;
}

/* The old place leads to the probe, which follows the instruction before. */
static bool is_reached(const struct subject *s, size_t index)
{
    const struct ch_instruction *branch = &s->after.instructions.items[index];
    uint64_t start = index ? s->copy.code.moved_to.items[index - 1] + CH_INSTRUCTION_BYTES
                           : s->kernel.text.sh_size;
    return !strncmp(branch->text, "BRA `", 5) && branch->target == (int64_t)start;
}

static uint64_t uniform_registers(const char *text)
{
    uint64_t named = 0;
    for (unsigned number; ch_syntax_next_register(&text, "UR", &number);)
        named |= UINT64_C(1) << number;
    return named;
}

/* Whether no probe writes what the kernel uses. */
static bool are_probes_apart(const struct subject *s)
{
    size_t place, next = 0;
    uint64_t kernels = 0;
    tap_require(ch_elf_find_register_count(s->elf, &s->kernel, &place) == CH_OK);
    unsigned least = ch_elf_word(s->elf, place) - 2, limit = ch_elf_word(&s->copy_elf, place) - 2;
    for (size_t i = 0; i < s->before.instructions.count; i++)
        kernels |= uniform_registers(s->before.instructions.items[i].text);
    for (size_t i = s->before.instructions.count; next < s->before.instructions.count; i++) {
        const char *text = s->after.instructions.items[i].text, *first = ch_syntax_operands(text);
        unsigned number = (unsigned)strtoul(first + strcspn(first, "0123456789"), NULL, 10);
        if (i * CH_INSTRUCTION_BYTES == s->copy.code.moved_to.items[next])
            next++;
        else if (*first == 'R'   ? number < least || number >= limit
                 : *first == 'U' ? kernels >> number & 1
                                 : !ch_syntax_is(text, "STG NOP"))
            return tap_note("a probe has %s", text), false;
    }
    return true;
}

static struct ch_elf_attribute find_attribute(const struct ch_elf *elf, size_t text, uint8_t id)
{
    Elf64_Shdr section = ch_elf_section(elf, ch_elf_find_section(elf, 0, CH_ELF_INFO, text));
    struct ch_elf_attribute attribute = {0};
    for (size_t position = 0; attribute.id != id;)
        tap_require(ch_elf_next_attribute(elf, &section, &position, &attribute) == CH_OK);
    return attribute;
}

static void test_offset_lists(const struct subject *s, const char *name)
{
    static const struct {
        const char *kernel, *opcode;
        uint8_t id;
    } lists[] = {{"strided", "EXIT", 0x1c},
                 {"jump_table", "BRX", 0x34},
                 {"bulk_copy", "SYNCS", 0x39},
                 {"printing", "CALL", 0x46}};
    for (size_t i = 0; i < CH_COUNT_OF(lists); i++) {
        if (strcmp(name, lists[i].kernel) != 0)
            continue;
        size_t place = find_attribute(s->elf, s->kernel.section, lists[i].id).offset;
        size_t index = ch_elf_word(&s->copy_elf, place) / CH_INSTRUCTION_BYTES;
        tap_ok(ch_syntax_is(s->after.instructions.items[index].text, lists[i].opcode),
               "attribute 0x%x follows its %s", lists[i].id, lists[i].opcode);
    }
}

static void test_kernel(const struct subject *s, const char *name)
{
    size_t kept = 0, reached = 0, count = s->before.instructions.count;
    tap_require(s->after.instructions.count * CH_INSTRUCTION_BYTES == s->copy.code.bytes.count);
    for (size_t i = 0; i < count; i++) {
        kept += is_kept(s, i);
        reached += is_reached(s, i);
    }
    tap_equal(kept, count, "%s: each of %zu instructions keeps its text and target", name, count);
    tap_equal(reached, count, "%s: each old place leads to its probe", name);
    tap_ok(are_probes_apart(s), "%s: probes write only registers of their own", name);
    test_offset_lists(s, name);
}

/* nvdisasm is slow to start, so it is given all the kernels at once. */
static char *disassemble(const struct ch_elf *elf)
{
    char tool[PATH_MAX], command[PATH_MAX + 64], path[] = "/tmp/cudahook-cubin-XXXXXX";
    int file = mkstemp(path);
    tap_require(file >= 0 && write(file, elf->bytes, elf->size) == (ssize_t)elf->size);
    tap_require(close(file) == 0 && ch_nvdisasm_find(tool) == CH_OK);
    snprintf(command, sizeof command, "'%s' -c -ndf %s 2>/dev/null", tool, path);
    FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c) */
    char *text = NULL;
    size_t size = 0;
    tap_require(output && getdelim(&text, &size, 0, output) > 0 && pclose(output) == 0);
    unlink(path);
    return text;
}

static void parse_section(const char *printed, const char *name, struct ch_sass_listing *listing)
{
    char title[128];
    snprintf(title, sizeof title, "- .text.%s ", name);
    const char *start = strstr(printed, title);
    tap_require(start);
    const char *end = strstr(start, "\n//---");
    char *text = strndup(start, end ? (size_t)(end - start) : strlen(start));
    tap_require(text && ch_sass_listing_parse(listing, text) == CH_OK);
    free(text);
}

/* Each kernel is rewritten in the copy that the one before left. */
static void test_all_kernels(const struct ch_elf *elf)
{
    enum { ENTRY_POINT = 0x10, MOST_KERNELS = 64 };
    static struct subject subjects[MOST_KERNELS];
    size_t count = 0;
    char *printed = disassemble(elf);
    const struct ch_elf *latest = elf;
    for (size_t i = 0; i < elf->symbol_count && count < MOST_KERNELS; i++) {
        if (ch_elf_symbol(elf, i).st_other != ENTRY_POINT)
            continue;
        struct subject *s = &subjects[count++];
        const char *name = ch_elf_symbol_name(elf, i);
        s->elf = latest;
        parse_section(printed, name, &s->before);
        if (ch_elf_find_kernel(latest, name, &s->kernel) != CH_OK ||
            ch_rewrite(latest, &s->kernel, &s->before, &sample_plan, &s->copy) != CH_OK)
            tap_note("%s: %s", name, ch_error_text());
        tap_require(ch_elf_open(&s->copy_elf, s->copy.bytes, s->copy.size) == CH_OK);
        latest = &s->copy_elf;
    }
    free(printed);
    printed = disassemble(latest);
    for (size_t i = 0; i < count; i++) {
        const char *name = ch_elf_symbol_name(elf, subjects[i].kernel.symbol);
        parse_section(printed, name, &subjects[i].after);
        test_kernel(&subjects[i], name);
    }
    for (size_t i = 0; i < count; i++)
        release(&subjects[i]);
    free(printed);
}

static void test_refusal(const struct ch_elf *elf, const char *name, const char *reason)
{
    struct subject s;
    tap_contains(rewrite(&s, elf, name) == CH_OK ? "" : ch_error_text(), reason, "refused: %s",
                 reason);
    release(&s);
}

static void test_refused_cubin(const char *cubin, const char *reason)
{
    struct ch_elf elf;
    uint8_t *bytes = load_cubin(cubin, &elf);
    test_refusal(&elf, "ordinary", reason);
    free(bytes);
}

/* Changes one byte of the cubin, or the text of the first instruction, and puts it back. */
static const char *rewrite_edited(struct subject *s, uint8_t *byte, uint8_t value, const char *text)
{
    struct ch_instruction *first = s->before.instructions.items, old_first = *first;
    uint8_t old_byte = *byte;
    *byte = value;
    first->text = text ? (char *)text : first->text;
    first->space = ch_syntax_space(first->text);
    ch_rewritten_free(&s->copy);
    ch_status status = ch_rewrite(s->elf, &s->kernel, &s->before, &sample_plan, &s->copy);
    *byte = old_byte;
    *first = old_first;
    return status == CH_OK ? "" : ch_error_text();
}

static void test_edits(const struct ch_elf *elf, uint8_t *bytes)
{
    struct subject s;
    size_t count;
    uint8_t none = 0;
    tap_require(rewrite(&s, elf, "ordinary") == CH_OK);
    tap_require(ch_elf_find_register_count(elf, &s.kernel, &count) == CH_OK);
    size_t exits = find_attribute(elf, s.kernel.section, 0x1c).offset;
    tap_contains(rewrite_edited(&s, &bytes[count], 245, NULL), "no free registers",
                 "245 registers");
    tap_ok(!*rewrite_edited(&s, &bytes[count], 244, NULL), "244 registers leave room");
    tap_contains(rewrite_edited(&s, &bytes[exits - 3], 0x7e, NULL), "unknown attribute 0x7e",
                 "an unknown attribute");
    tap_contains(rewrite_edited(&s, &none, 0, "JUMPY `(.L_x_0)"), "how to move", "an unknown jump");
    tap_contains(rewrite_edited(&s, &none, 0, "JMX R2"), "how to move", "an absolute jump");
    tap_contains(rewrite_edited(&s, &none, 0, "CALL.ABS.NOINC R2"), "separately",
                 "an absolute call");
    tap_contains(rewrite_edited(&s, &none, 0, "LDG.E R0, [R2.U32+UR4]"), "unknown form",
                 "an unknown form of address");
    tap_contains(rewrite_edited(&s, &none, 0,
                                "X UR4, UR8, UR12, UR16, UR20, UR24, UR28, UR32, UR36, "
                                "UR40, UR44, UR48, UR52, UR56, UR58"),
                 "no free uniform", "one free uniform register");
    /* The second byte has the guard. */
    uint8_t *guard = &bytes[s.kernel.text.sh_offset + 1];
    tap_require(!*rewrite_edited(&s, guard, (*guard & 0xf) | 0xa0, "@!UP2 UMOV UR4, 0x1"));
    tap_require(list_copy(&s) == CH_OK);
    size_t at = s.before.instructions.count;
    while (at < s.after.instructions.count - 2 && *s.after.instructions.items[at].text != '@')
        at++;
    tap_contains(s.after.instructions.items[at].text, "@!UP2 UMOV UR60, 0xffffffff",
                 "a uniform guard");
    tap_contains(s.after.instructions.items[at + 1].text, "UR60, RZ, 0xc0", "and its mask");
    release(&s);
}

static size_t section_named(const struct ch_elf *elf, const char *name)
{
    size_t index = 1;
    while (index < elf->header.e_shnum && strcmp(ch_elf_section_name(elf, index), name) != 0)
        index++;
    return index;
}

static void test_variables(const struct ch_elf *elf)
{
    struct subject s;
    tap_require(rewrite(&s, elf, "ordinary") == CH_OK);
    tap_require(ch_rewrite_share_variables(elf, &s.before, &s.copy, locate_by_length, NULL) ==
                CH_OK);
    tap_require(ch_elf_open(&s.copy_elf, s.copy.bytes, s.copy.size) == CH_OK);
    Elf64_Shdr bank = ch_elf_section(elf, section_named(elf, ".nv.constant4"));
    uint64_t addresses[] = {0xabcd00000000 + strlen("counter"),
                            0xabcd00000000 + strlen("pointer_to_counter")};
    for (size_t i = 0; i < CH_COUNT_OF(addresses); i++)
        tap_ok(memmem(s.copy.bytes + bank.sh_offset, bank.sh_size, &addresses[i], 8),
               "the copy has the address of the program's variable");
    Elf64_Shdr left = ch_elf_section(&s.copy_elf, section_named(elf, ".rela.nv.constant4"));
    tap_equal(left.sh_size, sizeof(Elf64_Rela), "one relocation is left to the loader");
    tap_contains(ch_elf_symbol_name(elf, ch_elf_word(&s.copy_elf, left.sh_offset + 12)), "malloc",
                 "which is the function's");
    release(&s);
}

static void test_origins(void)
{
    tap_ok(ch_origin_is_nvidia_library("/opt/cuda/lib64/libcublasLt.so.13"), "cuBLAS is NVIDIA's");
    tap_ok(!ch_origin_is_nvidia_library("/libcublas/libtorch_cuda.so"), "PyTorch is not");
    tap_ok(ch_origin_is_nvidia_kernel("void cudnn::ops::fill<float>()"),
           "so is cuDNN, linked statically");
    tap_ok(!ch_origin_is_nvidia_kernel("void cub::DeviceReduceKernel<int>()"), "CUB is open");
    tap_ok(!ch_origin_is_called_by_nvidia(), "this test is called by none of them");
}

int main(void)
{
    require_nvdisasm();
    struct ch_elf unlike, odd;
    uint8_t *unlike_bytes = load_cubin("gpu/sass_kernels", &unlike);
    uint8_t *odd_bytes = load_cubin("unit/sass_odd", &odd);
    test_all_kernels(&unlike);
    for (size_t i = 0; i < CH_COUNT_OF(relocations); i++)
        tap_ok(relocations[i].seen && relocations[i].kept == relocations[i].seen,
               "%s is relocated, %u times", relocations[i].opcode, relocations[i].seen);
    test_variables(&odd);
    test_edits(&odd, odd_bytes);
    test_refusal(&odd, "allocating", "it calls malloc");
    test_refusal(&odd, "resizing", "setmaxnreg");
    test_refused_cubin("unit/sass_odd_debug", "the loader patches its code");
    test_refused_cubin("unit/sass_odd_sm80", "its code is for sm_80");
    test_origins();
    free(unlike_bytes);
    free(odd_bytes);
    return tap_done();
}
