/* The faults and migrations of managed memory. CUPTI is asked for them only once the program has
 * allocated some, so other programs pay nothing. */
#ifndef CH_PAGING_H
#define CH_PAGING_H

#include "vendor/activity.h"

#include <stdbool.h>

/* Before the program allocates managed memory. */
void ch_paging_expect(void);

/* Follows the timeline's starts and stops. */
void ch_paging_collect(bool on);

/* Takes a record of CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER. */
void ch_paging_decode(const CUpti_Activity *record);

#endif
