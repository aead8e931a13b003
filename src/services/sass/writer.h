/* Writes one launch's trace. The first failure is kept, and returned by each later call that
 * returns a status. */
#ifndef CH_SASS_WRITER_H
#define CH_SASS_WRITER_H

#include "format/instructions.h"

struct ch_sass_writer;

/* `listing` is NULL for a refusal. */
ch_status ch_sass_writer_open(const char *folder, const struct ch_sass_launch *launch,
                              const struct ch_sass_listing *listing,
                              struct ch_sass_writer **opened);

void ch_sass_writer_begin_warp(struct ch_sass_writer *writer, const struct ch_sass_warp *warp);
void ch_sass_writer_add(struct ch_sass_writer *writer, const struct ch_sass_record *record);
ch_status ch_sass_writer_end_warp(struct ch_sass_writer *writer);

/* Frees the writer. The file gets its final name only if all of it was written. */
ch_status ch_sass_writer_close(struct ch_sass_writer *writer, const struct ch_sass_totals *totals);

#endif
