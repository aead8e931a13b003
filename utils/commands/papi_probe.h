#ifndef CH_PAPI_PROBE_H
#define CH_PAPI_PROBE_H

#include "base/status.h"

#include <limits.h>

/* Looks at the libpapi that is installed beside the command, or else that the loader finds. Fails
 * if it lacks our component. The path is empty if there is none. */
ch_status ch_papi_probe(char path[PATH_MAX]);

#endif
