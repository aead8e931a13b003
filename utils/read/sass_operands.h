/* Splits an instruction's text into the fields that exports give. */
#ifndef CH_SASS_OPERANDS_H
#define CH_SASS_OPERANDS_H

#include "services/sass/listing.h"

enum { CH_MOST_OPERANDS = 12 };

struct ch_register_list {
    char names[CH_MOST_OPERANDS][8]; /* such as R2, UR4, P0, UP1 and RZ; never URZ or PT */
    size_t count;
};

struct ch_operands {
    char opcode[96];
    struct ch_register_list destinations, sources;
    int32_t immediate; /* the last operand that is a whole number, or 0 */
};

void ch_operands_parse(const char *text, struct ch_operands *operands);

/* "" for none. */
const char *ch_space_name(enum ch_space space);

#endif
