/* Feeds damaged cubins and listings to the code that reads and rewrites them. Each cubin ends at a
 * page that cannot be read, and the sanitizers see the rest. TEST_SEED picks other damage. */
#include "services/sass/listing.h"
#include "unit/sass_cubin.h"
#include "unit/seeded.h"

#include <sys/mman.h>

enum { CUBIN_ROUNDS = 20000, LISTING_ROUNDS = 20000, ROOM = 1 << 20 };

/* Most of a cubin is code and debugging data, which the reader does not look into. */
static size_t pick_place(const struct ch_elf *elf)
{
    Elf64_Shdr section = ch_elf_section(elf, seeded_below(elf->header.e_shnum));
    switch (seeded_below(8)) {
    case 0:
        return seeded_below(sizeof elf->header);
    case 1:
    case 2:
    case 3:
        return elf->header.e_shoff + seeded_below(elf->header.e_shnum * sizeof section);
    default:
        return section.sh_offset + seeded_below(section.sh_size);
    }
}

static void damage(uint8_t *bytes, size_t size, size_t place)
{
    size_t count = seeded_below(3) ? 1 : 8;
    int value = seeded_below(2) ? (int)seeded_below(256) : -(int)seeded_below(2);
    if (place + count <= size)
        memset(bytes + place, value, count);
}

static ch_status rewrite(const uint8_t *bytes, size_t size, const struct ch_sass_listing *listing)
{
    struct ch_elf elf;
    struct ch_elf_kernel kernel;
    struct ch_rewritten copy;
    CH_TRY(ch_elf_open(&elf, bytes, size));
    CH_TRY(ch_elf_find_kernel(&elf, "ordinary", &kernel));
    ch_status status = ch_rewrite(&elf, &kernel, listing, &sample_plan, &copy);
    if (status == CH_OK)
        status = ch_rewrite_share_variables(&elf, listing, &copy, locate_by_length, NULL);
    ch_rewritten_free(&copy);
    return status;
}

static void fuzz_cubin(const struct ch_elf *elf, const struct ch_sass_listing *listing)
{
    uint8_t *room = mmap(NULL, 2 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    tap_require(room != MAP_FAILED && !mprotect(room, ROOM, PROT_READ | PROT_WRITE));
    unsigned refused = 0, explained = 0;
    for (int round = 0; round < CUBIN_ROUNDS; round++) {
        size_t size = seeded_below(16) ? elf->size : seeded_below(elf->size);
        uint8_t *bytes = memcpy(room + ROOM - size, elf->bytes, size);
        for (size_t left = 1 + seeded_below(6); left; left--)
            damage(bytes, size, pick_place(elf));
        ch_error_set("%s", "");
        refused += rewrite(bytes, size, listing) != CH_OK;
        explained += *ch_error_text() != 0;
    }
    tap_ok(refused > CUBIN_ROUNDS / 10 && refused < CUBIN_ROUNDS * 9 / 10,
           "%u of %d damaged cubins are refused, and the others are rewritten", refused,
           CUBIN_ROUNDS);
    tap_equal(explained, refused, "each refusal has a reason");
    munmap(room, 2 * ROOM);
}

static void fuzz_listing(void)
{
    static const char sound[] =
        "k:\n\t//## File \"a.cu\", line 3 inlined at \"b.cu\", line 4\n"
        "  /*0000*/ @!P0 LDGSTS.E.128 [R9+0x10], desc[UR6][R2.64+-0x8], !P1 ;\n"
        ".L_x_0:\n  /*0010*/ BRX R4 -0x20 (*\"BRANCH_TARGETS .L_x_0\"*);\n"
        "  /*0020*/ LDS R0, [R1.X4+UR4] ;\n  /*0030*/ BRA `(.L_x_0);\n";
    static const char alphabet[] = "\n \"()*+,./0:;@RU[]`x";
    unsigned whole = 0;
    for (int round = 0; round < LISTING_ROUNDS; round++) {
        char *text =
            strndup(sound, seeded_below(4) ? sizeof sound : 1 + seeded_below(sizeof sound));
        tap_require(text);
        for (size_t left = seeded_below(5); left; left--)
            text[seeded_below(strlen(text))] = alphabet[seeded_below(sizeof alphabet - 1)];
        struct ch_sass_listing listing;
        whole += ch_sass_listing_parse(&listing, text) == CH_OK && listing.instructions.count == 4;
        struct ch_address_form form;
        for (size_t i = 0; i < listing.instructions.count; i++)
            (void)ch_syntax_address(listing.instructions.items[i].text, &form);
        ch_sass_listing_free(&listing);
        free(text);
    }
    tap_ok(whole > 0 && whole < LISTING_ROUNDS, "%u of %d damaged listings are whole", whole,
           LISTING_ROUNDS);
}

int main(void)
{
    require_nvdisasm();
    struct ch_elf elf;
    struct ch_elf_kernel kernel;
    struct ch_sass_listing listing;
    uint8_t *bytes = load_cubin("unit/sass_odd", &elf);
    tap_require(elf.size < ROOM && ch_elf_find_kernel(&elf, "ordinary", &kernel) == CH_OK);
    tap_require(ch_nvdisasm_list(&elf, &kernel, &listing) == CH_OK);
    tap_equal(rewrite(bytes, elf.size, &listing), CH_OK, "the sound cubin is rewritten");
    fuzz_cubin(&elf, &listing);
    fuzz_listing();
    ch_sass_listing_free(&listing);
    free(bytes);
    return tap_done();
}
