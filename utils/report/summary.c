#include "report/summary.h"

ch_status ch_report_print_summary(const char *folder, FILE *out)
{
    fprintf(out, "cudahook: the run is in %s\n", folder);
    return CH_OK;
}
