#include "sass/analysis.h"
#include "sass/export.h"

ch_status ch_sass_export_csv(const char *folder, FILE *out)
{
    (void)folder, (void)out;
    return ch_fail(CH_ENOSUPPORT, "this build cannot read instruction traces");
}

ch_status ch_sass_export_accelsim(const char *folder, const char *out)
{
    (void)out;
    return ch_sass_export_csv(folder, NULL);
}

ch_status ch_sass_analyse(const char *folder, struct ch_sass_analysis *analysis)
{
    (void)folder;
    *analysis = (struct ch_sass_analysis){0};
    return CH_OK;
}

void ch_sass_analysis_free(struct ch_sass_analysis *analysis)
{
    ch_vector_free(&analysis->kernels);
}
