/* The process's timeline, as far as it needs no GPU. Safe from any thread. */
#ifndef CH_RECORD_COLLECTION_H
#define CH_RECORD_COLLECTION_H

#include "base/settings.h"
#include "format/records.h"

#include <stdbool.h>

/* As the environment has it. Never NULL. */
const char *ch_timeline_setting(enum ch_setting setting);

/* Names a folder in the place of PAPI_CUDAHOOK_TRACE, or with NULL none. The text must be static.
 */
void ch_timeline_redirect(const char *folder);
bool ch_timeline_is_wanted(void);

/* Opens the process's file unless it is open. */
ch_status ch_timeline_open(void);

/* Follows cudaProfilerStart and cudaProfilerStop. */
void ch_timeline_collect(bool on);

/* Changes whenever collection starts. */
unsigned ch_timeline_period(void);

void ch_timeline_mark(enum ch_control_kind kind, uint32_t set);

/* Linux's id of the calling thread. */
uint32_t ch_timeline_thread(void);

#endif
