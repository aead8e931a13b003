/* The line of the program that a launch or a copy comes from. */
#ifndef CH_ANALYSE_SITES_H
#define CH_ANALYSE_SITES_H

#include "analyse/report.h"
#include "read/frames.h"

/* Of one process. */
struct ch_site_finder {
    struct ch_frames frames;
    struct ch_keyed known;
};

/* `kernel` is NULL for any other call than a launch. Gives NULL if the call has no stack that names
 * a line or a function of the program. */
ch_status ch_sites_find(struct ch_site_finder *finder, struct ch_report *report,
                        const struct ch_record_call *call, struct ch_report_kernel *kernel,
                        struct ch_report_site **site);
void ch_site_finder_free(struct ch_site_finder *finder);

#endif
