#include "read/sass_operands.h"

#include "services/sass/syntax.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char *next_operand(const char *operand)
{
    operand += strcspn(operand, ",");
    return operand + strspn(operand, ", ");
}

static bool is_predicate(const char *operand)
{
    operand += *operand == 'U';
    return *operand == 'P' && (isdigit((unsigned char)operand[1]) || operand[1] == 'T');
}

/* The text does not mark them. They come first: a result and the predicates that follow it, or for
 * a few opcodes a predicate and then the result. */
static size_t count_destinations(const char *text)
{
    const char *operand = ch_syntax_operands(text);
    if (!isupper((unsigned char)*operand) ||
        ch_syntax_is(text, "BAR BRA BREAK BRX CALL EXIT NANOSLEEP RET WARPSYNC YIELD"))
        return 0;
    if (is_predicate(operand) && ch_syntax_is(text, "ATOM ATOMG ELECT LOP3 MATCH SHFL ULOP3"))
        return 2;
    size_t count = 1, most = ch_syntax_is(text, "IADD3 UIADD3") ? 3 : 2;
    for (operand = next_operand(operand); count < most; operand = next_operand(operand), count++)
        if (!is_predicate(operand) || !*next_operand(operand))
            break;
    return count;
}

static bool is_register(const char *word, size_t length)
{
    if (length == 2 && !strncmp(word, "RZ", 2))
        return true;
    size_t letters = 1 + (*word == 'U');
    return length > letters && length <= letters + 3 && strchr("RP", word[letters - 1]) &&
           strspn(word + letters, "0123456789") == length - letters;
}

static void add_registers(struct ch_register_list *list, const char *at, const char *end)
{
    while (at < end && *at != '`') {
        size_t length = 0;
        while (isalnum((unsigned char)at[length]) || at[length] == '_')
            length++;
        if (is_register(at, length) && list->count < CH_MOST_OPERANDS)
            snprintf(list->names[list->count++], sizeof *list->names, "%.*s", (int)length, at);
        at += length ? length : 1;
    }
}

void ch_operands_parse(const char *text, struct ch_operands *operands)
{
    *operands = (struct ch_operands){0};
    const char *opcode = ch_syntax_opcode(text);
    snprintf(operands->opcode, sizeof operands->opcode, "%.*s", (int)strcspn(opcode, " "), opcode);
    size_t index = 0, destinations = count_destinations(text);
    for (const char *at = ch_syntax_operands(text); *at; at = next_operand(at), index++) {
        add_registers(index < destinations ? &operands->destinations : &operands->sources, at,
                      next_operand(at));
        if (!strncmp(at + (*at == '-'), "0x", 2))
            operands->immediate = (int32_t)strtoll(at, NULL, 16);
    }
}

const char *ch_space_name(enum ch_space space)
{
    static const char *const names[] = {"", "global", "shared", "local", "generic"};
    return names[space];
}
