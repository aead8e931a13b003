/* An instruction trace, as its writer and its reader see it. docs/instruction-traces.md gives the
 * bytes, which every later release must go on reading. */
#ifndef CH_FORMAT_INSTRUCTIONS_H
#define CH_FORMAT_INSTRUCTIONS_H

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

#define CH_SASS_SUBFOLDER "instructions"
#define CH_SASS_MAGIC "CHSASS\r\n"
#define CH_SASS_SUFFIX ".sass"

enum { CH_SASS_VERSION = 1, CH_SASS_MAGIC_BYTES = 8 };
enum { CH_SASS_END = 0, CH_SASS_WARP = 1 };

/* The low bits of a record's first number say what follows it. */
enum {
    CH_SASS_NEW_ACTIVE = 1,
    CH_SASS_OWN_GUARDED = 2,
    CH_SASS_OWN_ACCESSED = 4,
    CH_SASS_FLAG_BITS = 3,
};
enum { CH_SASS_STRIDED = 0, CH_SASS_SCATTERED = 1 };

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

struct ch_sass_launch {
    const char *name, *symbol, *host;
    const char *refusal; /* empty if it was traced */
    struct ch_launch_numbers {
        uint64_t pid, launch, device, stream;
        uint64_t time_ns; /* since 1970, when it was traced */
        uint64_t grid[3], block[3];
        uint64_t shared_bytes, registers, architecture;
        uint64_t shared_window, local_window; /* among generic addresses */
        uint64_t correlation; /* with the next, the key of its ch_record_launch; 0 if not known */
        uint64_t index_in_graph;
    } numbers;
};

struct ch_sass_warp {
    uint64_t block[3], warp, sm, slot;
    uint64_t lanes; /* that it started with */
};

struct ch_sass_record {
    uint32_t index; /* of the static instruction */
    uint32_t active, guarded;
    uint32_t accessed;            /* the guarded lanes that use an address */
    uint64_t addresses[CH_LANES]; /* one for each of those, the lowest lane first */
};

struct ch_sass_totals {
    const char *cut; /* why records are missing, or empty */
    struct ch_total_numbers {
        uint64_t executed, reported;
        uint64_t passes;             /* that gave records */
        uint64_t kernel_ns, pass_ns; /* of the kernel itself, and of the longest of those passes */
    } numbers;
};

/* Makes small numbers of both signs small. */
static inline uint64_t ch_zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static inline uint64_t ch_unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

#endif
