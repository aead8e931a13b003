/* Writes a run folder's instruction traces in other formats. Part of the command only. Both fail,
 * saying why, if the folder has no trace. */
#ifndef CH_WRITE_SASS_EXPORT_H
#define CH_WRITE_SASS_EXPORT_H

#include "base/status.h"

#include <stdio.h>

/* A header, and one row for each executed warp instruction. */
ch_status ch_sass_export_csv(const char *folder, FILE *out);

/* Makes the directory `out` if need be, and writes kernelslist.g, kernel-N.traceg and stats.csv. */
ch_status ch_sass_export_accelsim(const char *folder, const char *out);

#endif
