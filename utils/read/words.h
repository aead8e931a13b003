/* The words for the numbers in records. They appear in exports, so they never change. Each function
 * gives "unknown" for a number that it does not know. */
#ifndef CH_WORDS_H
#define CH_WORDS_H

const char *ch_direction_word(unsigned direction); /* "htod" */
const char *ch_storage_word(unsigned kind);        /* "pinned" */
const char *ch_cache_config_word(unsigned config); /* "prefer_shared" */
const char *ch_limiter_word(unsigned limiter);     /* "shared_memory" */
const char *ch_range_kind_word(unsigned kind);     /* "push_pop" */
const char *ch_call_kind_word(unsigned kind);      /* "sync" */
const char *ch_control_word(unsigned kind);        /* "PAPI_start" */
const char *ch_paging_word(unsigned kind);         /* "gpu_faults" */
const char *ch_gauge_word(unsigned gauge);         /* "PCIe in" */
const char *ch_gauge_unit(unsigned gauge);         /* "percent" */

#endif
