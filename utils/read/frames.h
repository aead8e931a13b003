/* The named frames of a process's call stacks, from the file beside its own (docs/formats.md). */
#ifndef CH_READ_FRAMES_H
#define CH_READ_FRAMES_H

#include "read/reader.h"

#define CH_FRAMES_SUFFIX ".frames"

/* What is not known is "" or 0. */
struct ch_frame {
    const char *object, *function, *file;
    unsigned line;
};

struct ch_stack {
    uint64_t id;                       /* the `stack` of a call */
    CH_VECTOR(struct ch_frame) frames; /* the innermost first */
};

struct ch_frames {
    char *text;
    CH_VECTOR(struct ch_stack *) stacks;
    struct ch_map by_id;
};

/* With no such file, there are no stacks. It is to be freed after a failure too. */
ch_status ch_frames_read(const struct ch_process *process, struct ch_frames *frames);
void ch_frames_free(struct ch_frames *frames);

#endif
