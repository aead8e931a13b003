/* Reads instruction traces as a stream, so their length does not matter. */
#ifndef CH_SASS_READER_H
#define CH_SASS_READER_H

#include "format/instructions.h"

struct ch_sass_input;

struct ch_sass_reader {
    struct ch_sass_launch launch;
    struct ch_sass_listing listing;
    struct ch_sass_totals totals; /* once there are no more warps */
    struct ch_sass_input *input;
};

/* Close it after a failure too. */
ch_status ch_sass_reader_open(struct ch_sass_reader *reader, const char *path);

/* These return false at the end, of the trace or of the warp, and after a failure. All of a warp's
 * records must be read before the next warp. */
bool ch_sass_reader_next_warp(struct ch_sass_reader *reader, struct ch_sass_warp *warp);
bool ch_sass_reader_next_record(struct ch_sass_reader *reader, struct ch_sass_record *record);

ch_status ch_sass_reader_status(const struct ch_sass_reader *reader);
void ch_sass_reader_close(struct ch_sass_reader *reader);

typedef ch_status ch_sass_visitor(void *data, struct ch_sass_reader *reader, const char *path);

/* Opens each trace and refusal of a run folder in the order they were made, and stops at the first
 * failure, of `visit` or of its reading. */
ch_status ch_sass_visit_all(const char *folder, ch_sass_visitor *visit, void *data);

/* The same, but goes on after a file that is unfinished or cannot be read, and tells `skip` why.
 * Damage may show only at the end of a visit. */
ch_status ch_sass_visit_readable(const char *folder, ch_sass_visitor *visit,
                                 ch_status (*skip)(void *data, const char *why), void *data);

/* Fails, saying why, unless some launch was traced. */
ch_status ch_sass_require_one(const char *folder);

/* Tells the user if the launch was refused, or if its trace, which has been read, is cut. */
void ch_sass_warn_of_gaps(const struct ch_sass_reader *reader);

#endif
