/*
 * The memory of a window: one interface, two kinds. A backup's life is
 *
 *   begin, [the program's run ends] keep_end, (rewind..., verify)..., put_end, discard
 *
 * Nothing of the program's is written before the first rewind, so until then any failure only means
 * that the window goes unmeasured.
 */
#ifndef CH_BACKUP_H
#define CH_BACKUP_H

#include "backup/kind.h"

/* Why only a checkpoint can back up this work, in words that follow "since"; or NULL. */
const char *ch_backup_doubt(const struct ch_context *context, const struct ch_reach *reach);

/* Whether any kernel has used device-side malloc. The device must be drained. */
bool ch_backup_heap_is_used(struct ch_context *context);

/* Begins with the tracked backup, unless there is such a doubt. */
ch_status ch_backup_begin(struct ch_backup *backup, struct ch_context *context,
                          const struct ch_reach *reach);

/* Whether more work can join the window that this backup belongs to. */
bool ch_backup_covers(const struct ch_backup *backup, const struct ch_reach *reach);

ch_status ch_backup_keep_end(struct ch_backup *backup);

/* Whether a restore also rolls back memory that the recorded work cannot reach. */
bool ch_backup_is_wholesale(const struct ch_backup *backup);

void ch_backup_discard(struct ch_backup *backup);

#endif
