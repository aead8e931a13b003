/* The analysis of as much of a run's instruction traces as can be read, and what it lacks. */
#ifndef CH_SASS_GAPS_H
#define CH_SASS_GAPS_H

#include "sass/analysis.h"

struct ch_sass_gaps {
    uint64_t cut_launches;
    CH_VECTOR(char *) unreadable; /* for each file that was left out, why */
};

/* Where ch_sass_analyse() fails at a bad file, this leaves all of it out. Both results are to be
 * freed after a failure too. */
ch_status ch_sass_analyse_readable(const char *folder, struct ch_sass_analysis *analysis,
                                   struct ch_sass_gaps *gaps);
void ch_sass_gaps_free(struct ch_sass_gaps *gaps);

#endif
