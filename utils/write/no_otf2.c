#include "write/export.h"

ch_status ch_export_otf2(const struct ch_run *run, const char *folder)
{
    (void)run, (void)folder;
    return ch_fail(CH_ENOSUPPORT, "this cudahook was built without libotf2: install it (Debian: "
                                  "libotf2-trace-dev) and build again");
}
