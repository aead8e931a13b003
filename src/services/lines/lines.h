/* `cudahook run --lines`: samples the PCs of the program's own runs of the selected launches. */
#ifndef CH_LINES_H
#define CH_LINES_H

#include "engine/consumer.h"
#include "engine/service.h"
#include "format/records.h"

extern const struct ch_service ch_lines_service;

bool ch_lines_is_on(void);

/* With the gate, for each launch that is offered to the consumer that selects them. */
void ch_lines_expect(const struct ch_offer *offer, bool is_selected);

/* At the exit of this thread's call: notes in a selected launch whether it was sampled, or why not.
 */
void ch_lines_mark(struct ch_record_launch *launch);

#endif
