/* What the text of one instruction says. */
#ifndef CH_SASS_SYNTAX_H
#define CH_SASS_SYNTAX_H

#include "format/instructions.h"

enum { CH_NO_REGISTER = -1 };

/* An address is base * scale + uniform + offset. */
struct ch_address_form {
    int base, uniform; /* register numbers, or CH_NO_REGISTER */
    bool is_wide;      /* the base is a pair of registers */
    unsigned scale;    /* a power of 2 */
    int64_t offset;
    int predicate; /* besides the guard, must be true for memory to be read; or CH_NO_REGISTER */
    bool is_predicate_negated;
};

/* Skips the guard. */
const char *ch_syntax_opcode(const char *text);
const char *ch_syntax_operands(const char *text);

/* Whether the opcode, without its modifiers, is one of these names, separated by spaces. */
bool ch_syntax_is(const char *text, const char *names);
bool ch_syntax_has_modifier(const char *text, const char *modifier);

enum ch_space ch_syntax_space(const char *text);
unsigned ch_syntax_width(const char *text);
ch_status ch_syntax_address(const char *text, struct ch_address_form *form);

/* Finds the next word that is `prefix` and a number, such as "UR" and 4, and moves past it.
 * Labels are passed over. */
bool ch_syntax_next_register(const char **cursor, const char *prefix, unsigned *number);

#endif
