#include "services/sass/sm90_encoding.h"

#include "services/sass/syntax.h"

#include <string.h>

enum { OPCODE_BRA = 0x947, BRANCH_STALL = 5 };

/* A signed distance from the next instruction, perhaps in two pieces. */
struct distance {
    struct ch_sm90_field low, high;
    int unit;
};

static const struct distance branch_distance = {{16, 8}, {34, 48}, 4};
static const struct distance barrier_distance = {{0, 0}, {34, 30}, 4};
static const struct distance byte_distance = {{0, 0}, {24, 58}, 1};

static const struct relative {
    const char *name;
    unsigned opcode;
    const struct distance *distance;
} relatives[] = {
    {"BRA", OPCODE_BRA, &branch_distance}, {"BRX", 0x949, &branch_distance},
    {"CALL", 0x944, &branch_distance},     {"CALL", 0x344, &branch_distance},
    {"RET", 0x950, &branch_distance},      {"WARPSYNC", 0x348, &branch_distance},
    {"WARPSYNC", 0x948, &branch_distance}, {"BSSY", 0x945, &barrier_distance},
    {"LEPC", 0x94e, &byte_distance},
};

static int64_t get_distance(ch_sm90_word word, const struct distance *distance)
{
    uint64_t bits =
        ch_sm90_get(word, distance->high) << distance->low.count | ch_sm90_get(word, distance->low);
    uint64_t sign = UINT64_C(1) << (distance->low.count + distance->high.count - 1);
    return (int64_t)((bits ^ sign) - sign) * distance->unit;
}

static ch_sm90_word set_distance(ch_sm90_word word, const struct distance *distance, int64_t bytes)
{
    uint64_t bits = (uint64_t)(bytes / distance->unit);
    word = ch_sm90_set(word, distance->low, bits);
    return ch_sm90_set(word, distance->high, bits >> distance->low.count);
}

ch_sm90_word ch_sm90_encode(unsigned opcode, unsigned d, unsigned a, uint32_t b, uint64_t high)
{
    ch_sm90_word word = (ch_sm90_word)high << 64 | (uint64_t)b << 32 | a << 24 | d << 16 | opcode;
    word = ch_sm90_set(word, SM90_GUARD, SM90_ALWAYS);
    word = ch_sm90_set(word, SM90_WRITE_SCOREBOARD, SM90_NO_SCOREBOARD);
    return ch_sm90_set(word, SM90_READ_SCOREBOARD, SM90_NO_SCOREBOARD);
}

ch_sm90_word ch_sm90_branch(size_t from, size_t to)
{
    ch_sm90_word word = ch_sm90_encode(OPCODE_BRA, 0, 0, 0, 0x03800000);
    word = ch_sm90_set(word, SM90_STALL, BRANCH_STALL);
    word = ch_sm90_set(word, SM90_NO_YIELD, 1);
    return set_distance(word, &branch_distance, (int64_t)to - (int64_t)from - CH_INSTRUCTION_BYTES);
}

static bool depends_on_place(const char *text)
{
    if (ch_syntax_is(text, "CALL") && ch_syntax_has_modifier(text, "ABS"))
        return strchr(text, '`');
    return strchr(text, '`') || ch_syntax_has_modifier(text, "COLLECTIVE") ||
           ch_syntax_is(text, "BRA BRX BRXU BSSY CALL JMP JMX JMXU LEPC RET RPCMOV RTT ULEPC");
}

static const struct distance *find_distance(ch_sm90_word word, const char *text)
{
    for (size_t i = 0; i < CH_COUNT_OF(relatives); i++)
        if (relatives[i].opcode == ch_sm90_get(word, SM90_OPCODE) &&
            ch_syntax_is(text, relatives[i].name) && !ch_syntax_has_modifier(text, "ABS"))
            return relatives[i].distance;
    return NULL;
}

/* An indirect branch adds a register to the kernel's start. Any other jump to there would start the
 * warp's trace again. */
static bool is_sound(const struct ch_instruction *instruction, int64_t target)
{
    if (ch_syntax_is(instruction->text, "BRX"))
        return target == 0;
    bool is_indirect = ch_syntax_is(instruction->text, "CALL RET") &&
                       *ch_syntax_operands(instruction->text) == 'R';
    return target >= 0 && target == instruction->target && (target || is_indirect);
}

ch_status ch_sm90_move(ch_sm90_word *word, const struct ch_instruction *instruction, size_t from,
                       size_t to)
{
    /* The probe that now follows would spoil the operand cache. */
    if (strstr(instruction->text, ".reuse"))
        *word = ch_sm90_set(*word, SM90_REUSE, 0);
    if (!depends_on_place(instruction->text))
        return CH_OK;
    const struct distance *distance = find_distance(*word, instruction->text);
    int64_t bytes = distance ? get_distance(*word, distance) : 0;
    if (!distance || !is_sound(instruction, (int64_t)from + CH_INSTRUCTION_BYTES + bytes))
        return ch_fail(CH_ENOSUPPORT, "it is not known how to move `%.120s`, at 0x%zx",
                       instruction->text, from);
    *word = set_distance(*word, distance, bytes + (int64_t)from - (int64_t)to);
    return CH_OK;
}
