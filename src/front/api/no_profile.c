/* For a build with no timelines. */
#include "front/api/api.h"

cudahook_status cudahook_profile_start(const char *folder, const char *events,
                                       const char *const *options)
{
    (void)folder, (void)events, (void)options;
    return cudahook_profile_stop();
}

cudahook_status cudahook_profile_stop(void)
{
    return (cudahook_status)ch_fail(
        CH_ENOSUPPORT, "a profile needs a build that was configured without --disable-trace");
}

void cudahook_module_enter(const char *name, int64_t sequence)
{
    (void)name, (void)sequence;
}

void cudahook_module_leave(int64_t sequence)
{
    (void)sequence;
}
