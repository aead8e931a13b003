/* What is read from an instruction's text. */
#include "read/sass_operands.h"
#include "services/sass/listing.h"
#include "services/sass/syntax.h"
#include "tap.h"

static void join(const struct ch_register_list *list, char out[128])
{
    *out = 0;
    for (size_t i = 0; i < list->count; i++)
        out = stpcpy(stpcpy(out, i ? " " : ""), list->names[i]);
}

static void test_operands(const char *text, const char *want)
{
    struct ch_operands operands;
    char destinations[128], sources[128], got[300];
    ch_operands_parse(text, &operands);
    join(&operands.destinations, destinations);
    join(&operands.sources, sources);
    snprintf(got, sizeof got, "[%s <- %s]", destinations, sources);
    tap_contains(got, want, "%s", text);
}

static void test_access(const char *text, const char *want)
{
    struct ch_address_form form;
    char got[128];
    tap_require(ch_syntax_address(text, &form) == CH_OK);
    snprintf(got, sizeof got, "[%s %u: R%d%s * %u + UR%d + %d if %sP%d]",
             ch_space_name(ch_syntax_space(text)), ch_syntax_width(text), form.base,
             form.is_wide ? ".64" : "", form.scale, form.uniform, (int)form.offset,
             form.is_predicate_negated ? "!" : "", form.predicate);
    tap_contains(got, want, "%s", text);
}

static void test_source_lines(void)
{
    char printed[] = "\t//## File \"/cuda/targets/x86_64-linux/include/a.hpp\", line 7 inlined at\n"
                     "\t//## File \"mine.h\", line 8 inlined at \"mine.cu\", line 9\n"
                     "\t//## File \"mine.cu\", line 9\n"
                     "        /*0000*/     @!P0 MOV R1,   R2 ;\n"
                     ".L_x_0:\n"
                     "\t//## File \"mine.cu\", line 10\n"
                     "        /*0010*/          BRA `(.L_x_0);\n";
    struct ch_sass_listing listing;
    tap_require(ch_sass_listing_parse(&listing, printed) == CH_OK &&
                listing.instructions.count == 2);
    const struct ch_instruction *got = listing.instructions.items;
    tap_ok(!strcmp(got[0].text, "@!P0 MOV R1, R2"), "the text is tidied");
    tap_ok(!strcmp(got[0].file, "mine.h") && got[0].line == 8,
           "the user's innermost line is taken");
    tap_ok(got[1].line == 10 && got[1].target == 16, "a label gives the target");
    ch_sass_listing_free(&listing);
}

int main(void)
{
    test_operands("@P0 FFMA R1, -R2.reuse, |R3|, RZ", "[R1 <- R2 R3 RZ]");
    test_operands("ISETP.GE.AND P0, PT, R0, UR4, !P1", "[P0 <- R0 UR4 P1]");
    test_operands("IADD3 R4, P0, P1, R2, UR4, R5", "[R4 P0 P1 <- R2 UR4 R5]");
    test_operands("PLOP3.LUT P0, PT, P1, PT, UP2, 0x8, 0x0", "[P0 <- P1 UP2]");
    test_operands("VOTE.ALL P0, P1", "[P0 <- P1]");
    test_operands("SHFL.DOWN PT, R3, R2, 0x10, 0x1f", "[R3 <- R2]");
    test_operands("ATOMG.E.CAS.STRONG.GPU PT, R4, [R10], R4, R5", "[R4 <- R10 R4 R5]");
    test_operands("STG.E desc[UR6][R2.64+0x10], R9", "[ <- UR6 R2 R9]");
    test_operands("S2R R0, SR_TID.X", "[R0 <- ]");
    test_operands("RET.REL.NODEC R20 `(R2)", "[ <- R20]");
    test_operands("EXIT", "[ <- ]");
    test_access("LDG.E.U16 R0, desc[UR4][R2.64+-0x4]", "[global 2: R2.64 * 1 + UR-1 + -4 if P-1]");
    test_access("ATOMG.E.CAS.64 PT, R4, [R10], R4, R6", "[global 8: R10.64 * 1 + UR-1 + 0 if P-1]");
    test_access("REDG.E.ADD.F64.RN desc[UR4][R2.64], R4", "[global 8: R2.64");
    test_access("LDGSTS.E.128 [R9+0x10], desc[UR6][R2.64], !P1",
                "[global 16: R2.64 * 1 + UR-1 + 0 if !P1]");
    test_access("STS.U8 [R3.X4+UR5+0x20], R0", "[shared 1: R3 * 4 + UR5 + 32 if P-1]");
    test_access("LDS R0, [UR4]", "[shared 4: R-1 * 1 + UR4 + 0");
    test_access("@!PT LDS RZ, [RZ]", "[shared 4: R-1 * 1 + UR-1 + 0");
    test_access("LDSM.16.M88.4 R4, [R8]", "[shared 16: R8 ");
    test_access("LDL.LU.64 R2, [R1+0x8]", "[local 8: R1 * 1 + UR-1 + 8");
    test_access("ST.E desc[UR4][R2.64], R5", "[generic 4: R2.64");
    test_source_lines();
    return tap_done();
}
