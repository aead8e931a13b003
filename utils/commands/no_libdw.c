#include "commands/name_frames.h"

ch_status ch_name_frames_check(void)
{
    return ch_fail(CH_ENOSUPPORT, "--call-stacks needs a build with libdw: install libdw-dev or "
                                  "elfutils-devel, and build cudahook again");
}

ch_status ch_name_frames(const char *folder, int rank)
{
    (void)folder, (void)rank;
    return ch_name_frames_check();
}
