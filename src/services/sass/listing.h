/* A kernel's static instructions, as nvdisasm prints them. */
#ifndef CH_SASS_LISTING_H
#define CH_SASS_LISTING_H

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

enum { CH_INSTRUCTION_BYTES = 16, CH_LANES = 32, CH_NO_TARGET = -1 };

/* The values are stored in traces. */
enum ch_space { CH_SPACE_NONE, CH_SPACE_GLOBAL, CH_SPACE_SHARED, CH_SPACE_LOCAL, CH_SPACE_GENERIC };

struct ch_instruction {
    char *text;       /* such as "@P0 LDG.E R2, desc[UR4][R2.64]" */
    const char *file; /* one of the listing's, or NULL */
    unsigned line;
    int64_t target;      /* the pc of the label that it names, or CH_NO_TARGET */
    enum ch_space space; /* of a load, store or atomic */
    unsigned width;      /* bytes a lane */
};

struct ch_sass_listing {
    CH_VECTOR(struct ch_instruction) instructions;
    CH_VECTOR(char *) files;
};

/* Reads what nvdisasm printed for one section, and overwrites it. Free the listing after a failure
 * too. */
ch_status ch_sass_listing_parse(struct ch_sass_listing *listing, char *printed);
void ch_sass_listing_free(struct ch_sass_listing *listing);

/* Gives the listing's own copy of a file's name. */
ch_status ch_sass_listing_add_file(struct ch_sass_listing *listing, const char *name,
                                   const char **kept);

#endif
