/* A run's PC samples and instruction traces, summed over its processes by function, source line and
 * instruction. */
#ifndef CH_ANALYSE_SOURCE_H
#define CH_ANALYSE_SOURCE_H

#include "analyse/instructions.h"
#include "analyse/keyed.h"
#include "read/disassembly.h"
#include "read/source_file.h"

#include <regex.h>

enum ch_source_level {
    CH_SOURCE_FUNCTIONS,
    CH_SOURCE_LINES,
    CH_SOURCE_INSTRUCTIONS,
    CH_SOURCE_LEVELS
};

struct ch_stall_reason {
    const char *name;
    const char *waits_for, *remedy; /* NULL for a name that stalls.def lacks */
};

struct ch_source_file {
    const char *path;
    size_t index;               /* among the files */
    struct ch_source_text text; /* empty until ch_source_read_files() */
    bool is_newer;              /* than the run */
};

struct ch_source_place {
    const struct ch_source_file *file; /* NULL if it is not known */
    uint64_t line;
};

/* A function, a line of one, or an instruction. Where lines are not known, each PC stands for one.
 */
struct ch_spot {
    struct ch_spot_key {
        const char *function;
        struct ch_source_place place;
        uint64_t code, pc; /* only with `has_pc` */
    } key;
    size_t index; /* of a function, among them */
    bool has_pc;
    const struct ch_spot *function; /* that it is part of, or NULL */
    const char *text;               /* of an instruction, or NULL */
    /* The load that it waits for; for a line, that of the instruction which waits longest. */
    struct ch_source_place load;
    uint64_t load_samples;
    uint64_t launches, sampled_launches;                     /* of a kernel: those selected */
    uint64_t executed, active_lanes, sectors, ideal_sectors; /* from instruction traces */
    uint64_t samples, not_issued;
    uint64_t stalls[]; /* one for each of the reasons */
};

struct ch_source {
    bool was_asked_for; /* the run had --lines */
    bool has_traces;
    CH_VECTOR(struct ch_stall_reason) reasons;
    struct ch_keyed spots[CH_SOURCE_LEVELS]; /* the most samples first */
    struct ch_keyed files;
    uint64_t samples, dropped, losses, period;
    CH_VECTOR(char *) notes; /* sentences on what is missing */
    struct ch_disassembly disassembly;
};

struct ch_source_request {
    const struct ch_run *run;
    struct ch_texts *texts;                /* gives each function's name its one address */
    const struct ch_sass_analysis *traces; /* or NULL */
    const regex_t *kernels;                /* or NULL */
};

/* What it is given must outlast the result, which is to be freed after a failure too. */
ch_status ch_source_build(struct ch_source_request request, struct ch_source *source);

/* `root` is where else to look, or NULL. */
ch_status ch_source_read_files(struct ch_source *source, const struct ch_run *run,
                               const char *root);
void ch_source_free(struct ch_source *source);

/* The reason with the most samples after `rank` others, or SIZE_MAX if there are no more. */
size_t ch_spot_stall(const struct ch_source *source, const struct ch_spot *spot, size_t rank);

/* NULL if it is not at hand. */
const char *ch_source_place_text(struct ch_source_place place);

#endif
