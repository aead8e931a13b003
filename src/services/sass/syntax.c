#include "services/sass/syntax.h"

#include <ctype.h>
#include <string.h>

static const char *next_word(const char *text)
{
    text += strcspn(text, " ");
    return text + (*text == ' ');
}

const char *ch_syntax_opcode(const char *text)
{
    return *text == '@' ? next_word(text) : text;
}

const char *ch_syntax_operands(const char *text)
{
    return next_word(ch_syntax_opcode(text));
}

bool ch_syntax_is(const char *text, const char *names)
{
    const char *opcode = ch_syntax_opcode(text);
    size_t length = strcspn(opcode, ". ");
    for (; *names; names = next_word(names))
        if (strcspn(names, " ") == length && !strncmp(names, opcode, length))
            return true;
    return false;
}

bool ch_syntax_has_modifier(const char *text, const char *modifier)
{
    const char *at = ch_syntax_opcode(text);
    for (at += strcspn(at, ". "); *at == '.';) {
        size_t length = strcspn(++at, ". ");
        if (length == strlen(modifier) && !strncmp(at, modifier, length))
            return true;
        at += length;
    }
    return false;
}

enum ch_space ch_syntax_space(const char *text)
{
    if (ch_syntax_is(text, "LDG STG ATOMG REDG LDGSTS"))
        return CH_SPACE_GLOBAL;
    if (ch_syntax_is(text, "LDS STS ATOMS LDSM STSM"))
        return CH_SPACE_SHARED;
    if (ch_syntax_is(text, "LDL STL"))
        return CH_SPACE_LOCAL;
    return ch_syntax_is(text, "LD ST ATOM RED") ? CH_SPACE_GENERIC : CH_SPACE_NONE;
}

unsigned ch_syntax_width(const char *text)
{
    static const struct {
        const char *modifier;
        unsigned bytes;
    } widths[] = {{"U8", 1},     {"S8", 1},   {"U16", 2},    {"S16", 2},    {"64", 8},
                  {"U64", 8},    {"S64", 8},  {"F64", 8},    {"F32x2", 8},  {"F16x4", 8},
                  {"BF16x4", 8}, {"128", 16}, {"F32x4", 16}, {"F16x8", 16}, {"BF16x8", 16}};
    /* Each lane gives the address of one row of a matrix. */
    if (ch_syntax_is(text, "LDSM STSM"))
        return 16;
    for (size_t i = 0; i < CH_COUNT_OF(widths); i++)
        if (ch_syntax_has_modifier(text, widths[i].modifier))
            return widths[i].bytes;
    return 4;
}

static bool skip(const char **at, const char *word)
{
    bool is_there = !strncmp(*at, word, strlen(word));
    *at += is_there ? strlen(word) : 0;
    return is_there;
}

static bool read_register(const char **at, const char *prefix, int *number)
{
    size_t length = strlen(prefix);
    if (strncmp(*at, prefix, length) != 0 || !isdigit((unsigned char)(*at)[length]))
        return false;
    char *end;
    *number = (int)(strtoul(*at + length, &end, 10) & 0xff);
    *at = end;
    return true;
}

static bool read_term(const char **at, struct ch_address_form *form)
{
    if (read_register(at, "UR", &form->uniform) || skip(at, "URZ"))
        return true;
    if (read_register(at, "R", &form->base) || skip(at, "RZ")) {
        int scale = 1;
        if (!skip(at, ".64"))
            read_register(at, ".X", &scale);
        form->scale = (unsigned)scale;
        return __builtin_popcount(form->scale) == 1;
    }
    char *end;
    form->offset = strtoll(*at, &end, 16);
    bool has_number = end != *at;
    *at = end;
    return has_number;
}

/* The last brackets hold the address: a descriptor, and a copy's destination, come before it. */
ch_status ch_syntax_address(const char *text, struct ch_address_form *form)
{
    *form = (struct ch_address_form){.base = CH_NO_REGISTER,
                                     .uniform = CH_NO_REGISTER,
                                     .is_wide = ch_syntax_has_modifier(text, "E"),
                                     .scale = 1,
                                     .predicate = CH_NO_REGISTER};
    const char *at = strrchr(text, '[');
    bool is_understood = at && skip(&at, "[") && read_term(&at, form);
    while (is_understood && skip(&at, "+"))
        is_understood = read_term(&at, form);
    if (!is_understood || !skip(&at, "]") || (form->is_wide && form->uniform != CH_NO_REGISTER))
        return ch_fail(CH_ENOSUPPORT, "the address in `%.120s` has an unknown form", text);
    if (ch_syntax_is(text, "LDGSTS") && skip(&at, ", ")) {
        form->is_predicate_negated = skip(&at, "!");
        if (skip(&at, "PT"))
            form->predicate = 7;
        else
            read_register(&at, "P", &form->predicate);
    }
    return CH_OK;
}

bool ch_syntax_next_register(const char **cursor, const char *prefix, unsigned *number)
{
    for (const char *at = *cursor; *at && *at != '`';) {
        int found;
        if (read_register(&at, prefix, &found)) {
            *cursor = at;
            *number = (unsigned)found;
            return true;
        }
        const char *word = at;
        while (isalnum((unsigned char)*at) || *at == '_')
            at++;
        at += at == word;
    }
    return false;
}
