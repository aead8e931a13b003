/* The work that `report --kernel` and `--nvtx` leave. */
#ifndef CH_ANALYSE_SELECTION_H
#define CH_ANALYSE_SELECTION_H

#include "analyse/report.h"

#include <regex.h>

/* Of one process. It starts with zeros after `options`. */
struct ch_selection {
    const struct ch_report_options *options;
    struct ch_map kernels, scopes; /* the answers so far */
};

bool ch_selection_has_kernel(struct ch_selection *selection, const struct ch_kernel_row *row);

/* For a call, and the copies that it made. NULL is a call that was not traced. */
bool ch_selection_has_call(struct ch_selection *selection, const struct ch_process *process,
                           const struct ch_record_call *call);

void ch_selection_free(struct ch_selection *selection);

#endif
