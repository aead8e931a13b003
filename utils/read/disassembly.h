/* The instructions of a run's sampled functions, from the file that `run` leaves (docs/formats.md).
 */
#ifndef CH_READ_DISASSEMBLY_H
#define CH_READ_DISASSEMBLY_H

#include "read/reader.h"

#include <limits.h>

#define CH_DISASSEMBLY_FILE "instructions.tsv"

struct ch_disassembled {
    const char *text, *file; /* the file may be "" */
    unsigned line;
    int64_t load; /* the offset of the load from memory that it waits for, or -1 */
};

typedef CH_VECTOR(struct ch_disassembled) ch_disassembled_function;

struct ch_disassembly {
    char *text;
    struct ch_map functions;
};

/* The folder of the run's files. */
void ch_run_folder(const struct ch_run *run, char folder[PATH_MAX]);

/* With no such file, it is empty. It is to be freed after a failure too. */
ch_status ch_disassembly_read(const struct ch_run *run, struct ch_disassembly *disassembly);
void ch_disassembly_free(struct ch_disassembly *disassembly);

/* NULL if it is not known. */
const struct ch_disassembled *ch_disassembly_find(const struct ch_disassembly *disassembly,
                                                  uint64_t code, const char *symbol,
                                                  uint64_t offset);

#endif
