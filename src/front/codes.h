/* Event codes, as components/cudahook/cudahook_library.h describes them. */
#ifndef CH_CODES_H
#define CH_CODES_H

#include "events/event.h"

#include <stddef.h>

struct cudahook_event_info;

ch_status ch_code_of_name(const char *name, uint32_t *code);
ch_status ch_code_event(uint32_t code, const struct ch_event **event);
ch_status ch_code_describe(uint32_t code, struct cudahook_event_info *info);

ch_status ch_code_count(size_t *count);
ch_status ch_code_next(uint32_t *code);
ch_status ch_code_next_qualifier(uint32_t *code);

#endif
