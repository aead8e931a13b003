/* Stands in for the tracer under --disable-sass. */
#include "services/sass/sass.h"

#include "base/settings.h"

static ch_status left_out(void)
{
    return ch_fail(CH_ENOSUPPORT, "this build has no instruction traces: configure it without "
                                  "--disable-sass");
}

ch_status ch_sass_check_settings(void)
{
    return ch_setting_number(CH_SETTING_SASS) ? left_out() : CH_OK;
}

ch_status ch_sass_start(void)
{
    return left_out();
}

ch_status ch_sass_trace(const struct ch_sass_job *job, const struct ch_launch *launch,
                        const struct ch_rerun *rerun)
{
    (void)job, (void)launch, (void)rerun;
    return left_out();
}

ch_status ch_sass_refuse(const struct ch_sass_job *job, const char *name, const char *reason)
{
    (void)job, (void)name, (void)reason;
    return left_out();
}
