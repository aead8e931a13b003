/* Sums a run folder's instruction traces by kernel and by instruction. Part of the command only. */
#ifndef CH_ANALYSE_INSTRUCTIONS_H
#define CH_ANALYSE_INSTRUCTIONS_H

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

struct ch_sass_line {
    uint32_t pc;
    char *opcode;      /* such as "LDG.E.64" */
    char *text;        /* the whole instruction, as nvdisasm prints it */
    char *file;        /* "" if the cubin has no line information */
    unsigned line;     /* or 0 */
    const char *space; /* "global", "shared", "local", "generic", or "" if it has no addresses */
    unsigned width;    /* bytes a lane */
    uint64_t executed; /* by warps */
    uint64_t active_lanes;
    uint64_t guarded_lanes; /* active, and with a true guard */
    /* Lanes that the warp started with and that were not active: 0 unless the warp diverged. */
    uint64_t idle_lanes;
    /* For accesses to global memory, generic ones included; otherwise 0. A request is an execution
     * with any guarded lane. `sectors` counts the distinct 32-byte sectors of each, and
     * `ideal_sectors` those that its distinct bytes would fill if they were side by side. */
    uint64_t requests, sectors, ideal_sectors;
};

struct ch_sass_opcode {
    char name[24]; /* without modifiers, such as "LDG" */
    uint64_t executed;
};

/* The launches of one kernel. Those refused for one reason make an entry of their own. */
struct ch_sass_kernel {
    char *name;    /* demangled */
    char *refusal; /* why these launches have no trace, or NULL */
    char *cut;     /* why records are missing, or NULL */
    uint64_t launches;
    uint64_t executed, reported;              /* warp instructions; only the reported are summed */
    CH_VECTOR(struct ch_sass_line) lines;     /* every static instruction, by pc */
    CH_VECTOR(struct ch_sass_opcode) opcodes; /* those executed, the most frequent first */
};

struct ch_sass_analysis {
    CH_VECTOR(struct ch_sass_kernel) kernels; /* by first launch; none if nothing was traced */
};

struct ch_sass_gaps {
    uint64_t cut_launches;
    CH_VECTOR(char *) unreadable; /* for each file that was left out, why */
};

/* Leaves out all of a bad file. Both results are to be freed after a failure too. */
ch_status ch_sass_analyse(const char *folder, struct ch_sass_analysis *analysis,
                          struct ch_sass_gaps *gaps);
void ch_sass_gaps_free(struct ch_sass_gaps *gaps);
void ch_sass_analysis_free(struct ch_sass_analysis *analysis);

#endif
