/*
 * The memory of a window: one interface, two engines. A backup's life is
 *
 *   begin, cover..., [the program's run ends] keep_end, (rewind..., verify)..., put_end, discard
 *
 * Nothing of the program's is written before the first rewind, so until then any failure only means
 * that the window goes unmeasured.
 */
#ifndef CH_BACKUP_H
#define CH_BACKUP_H

#include "replay/reach.h"

struct ch_backup;

struct ch_backup_engine {
    const char *name;
    size_t state_size;
    /* The device must be drained. */
    ch_status (*begin)(struct ch_backup *backup);
    /* Extends it to work that is about to be queued. If that can reach host memory, sets
     * reach->host and, unless `allow_host`, stops: the backup then covers only the earlier work. */
    ch_status (*cover)(struct ch_backup *backup, struct ch_reach *reach, bool allow_host);
    /* The device must be drained again. */
    ch_status (*keep_end)(struct ch_backup *backup);
    ch_status (*rewind)(struct ch_backup *backup);
    /* Tells whether passes have written where rewinding does not reach. If so, it will from now. */
    ch_status (*verify)(struct ch_backup *backup, bool *strayed);
    ch_status (*put_end)(struct ch_backup *backup);
    void (*discard)(struct ch_backup *backup);
};

struct ch_backup {
    const struct ch_backup_engine *engine;
    struct ch_context *context;
    uint64_t id;
    uint64_t cubin_generation;
    void *state;
};

extern const struct ch_backup_engine ch_tracked_engine, ch_checkpoint_engine;

/* Begins with the tracked engine if that is complete for this work, else with a checkpoint. */
ch_status ch_backup_begin(struct ch_backup *backup, struct ch_context *context,
                          const struct ch_reach *reach);

/* Whether more work can join the window that this backup belongs to. */
bool ch_backup_suits(const struct ch_backup *backup, const struct ch_reach *reach);

ch_status ch_backup_cover(struct ch_backup *backup, struct ch_reach *reach, bool allow_host);

/* Whether a restore also rolls back memory that the recorded work cannot reach. */
bool ch_backup_is_wholesale(const struct ch_backup *backup);

void ch_backup_discard(struct ch_backup *backup);

#endif
