/* A run's copies to the GPU, which Accel-Sim uses to fill its L2 cache before a kernel. */
#ifndef CH_READ_UPLOADS_H
#define CH_READ_UPLOADS_H

#include "format/instructions.h"
#include "read/reader.h"

#include <stdio.h>

struct ch_upload {
    uint64_t correlation, address, bytes;
};

struct ch_uploads {
    struct ch_run *run;
    struct ch_upload_queue {
        CH_VECTOR(struct ch_upload) list;
        size_t written;
    } * queues;       /* one for each process */
    uint64_t omitted; /* for want of an address */
};

/* Free them after a failure too. */
ch_status ch_uploads_load(const char *folder, struct ch_uploads *uploads);
void ch_uploads_free(struct ch_uploads *uploads);

/* Writes a line for each copy that the launch's process made before it, and that has none yet. */
void ch_uploads_write_before(struct ch_uploads *uploads, const struct ch_sass_launch *launch,
                             FILE *out);

#endif
