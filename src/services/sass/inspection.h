/* Hands selected launches to the instruction tracer. Called with the gate held. */
#ifndef CH_INSPECTION_H
#define CH_INSPECTION_H

#include "engine/consumer.h"
#include "engine/service.h"
#include "format/records.h"

/* Starts the tracer if it was asked for, and this build has it. Makes no CUDA call. */
extern const struct ch_service ch_sass_service;

bool ch_inspection_is_on(void);

/* Returns whether the launch should be inspected. */
bool ch_inspection_expect(uint64_t ticket, const struct ch_record_launch *launch, const char *name);
void ch_inspection_run(uint64_t ticket, const struct ch_launch *launch,
                       const struct ch_rerun *rerun);

/* For a ticket that has ended, inspected or not. The cause is NULL if the launch never ran. */
void ch_inspection_abandon(uint64_t ticket, const char *cause);

#endif
