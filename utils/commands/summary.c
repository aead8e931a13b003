#include "commands/summary.h"

#include "analyse/build.h"
#include "write/report.h"

enum { TOP_ROWS = 5 };

ch_status ch_report_print_summary(const char *folder, FILE *out)
{
    struct ch_report report;
    ch_status status =
        ch_report_build(folder, (struct ch_report_options){.omits_ranges = true}, &report);
    if (status == CH_OK)
        status = ch_report_add_source(&report, NULL);
    if (status == CH_OK) {
        struct ch_terminal terminal = ch_terminal_of(out, TOP_ROWS);
        ch_report_print_brief(&report, &terminal);
    }
    ch_report_free(&report);
    return status;
}
