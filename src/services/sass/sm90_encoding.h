/* The bits of an sm_90 instruction. */
#ifndef CH_SASS_SM90_ENCODING_H
#define CH_SASS_SM90_ENCODING_H

#include "services/sass/listing.h"

__extension__ typedef unsigned __int128 ch_sm90_word;

struct ch_sm90_field {
    unsigned first, count;
};

#define SM90_OPCODE ((struct ch_sm90_field){0, 12})
#define SM90_GUARD ((struct ch_sm90_field){12, 4})
#define SM90_STALL ((struct ch_sm90_field){105, 4})
#define SM90_NO_YIELD ((struct ch_sm90_field){109, 1})
#define SM90_WRITE_SCOREBOARD ((struct ch_sm90_field){110, 3})
#define SM90_READ_SCOREBOARD ((struct ch_sm90_field){113, 3})
#define SM90_WAIT_MASK ((struct ch_sm90_field){116, 6})
#define SM90_REUSE ((struct ch_sm90_field){122, 4})

enum {
    SM90_ALWAYS = 7, /* as a guard */
    SM90_NEGATED = 8,
    SM90_SCOREBOARDS = 6,
    SM90_NO_SCOREBOARD = 7,
    SM90_RZ = 255,
    SM90_URZ = 63,
};

static inline uint64_t ch_sm90_get(ch_sm90_word word, struct ch_sm90_field field)
{
    return (uint64_t)((word >> field.first) & (((ch_sm90_word)1 << field.count) - 1));
}

static inline ch_sm90_word ch_sm90_set(ch_sm90_word word, struct ch_sm90_field field,
                                       uint64_t value)
{
    ch_sm90_word mask = (((ch_sm90_word)1 << field.count) - 1) << field.first;
    return (word & ~mask) | (((ch_sm90_word)value << field.first) & mask);
}

/* An instruction that always runs and uses no scoreboard. `high` is the second 64 bits. */
ch_sm90_word ch_sm90_encode(unsigned opcode, unsigned d, unsigned a, uint32_t b, uint64_t high);

ch_sm90_word ch_sm90_branch(size_t from, size_t to);

/* Makes an instruction mean at offset `to` what it meant at `from`. Fails if it depends on its
 * place in a way that is not known, or that disagrees with the listing. */
ch_status ch_sm90_move(ch_sm90_word *word, const struct ch_instruction *instruction, size_t from,
                       size_t to);

#endif
