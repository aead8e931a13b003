/* Memory from before the attach, which kernels of a new context can use too. An older context may
 * hold pinned or managed memory. That of pools and mappings outlives every context. */
#ifndef CH_OLD_MEMORY_H
#define CH_OLD_MEMORY_H

#include "vendor/driver.h"

#include <stdbool.h>

void ch_old_memory_attach(bool driver_has_started, bool has_contexts);

/* Takes no lock. */
void ch_old_memory_note_birth(CUcontext context);

bool ch_old_memory_may_exist(void);

/* Whether the user says that there is none, and we have found none. */
bool ch_old_memory_is_denied(void);

#endif
