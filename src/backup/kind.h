/* What each kind of backup provides. backup.h gives the order of the steps. */
#ifndef CH_BACKUP_KIND_H
#define CH_BACKUP_KIND_H

#include "backup/reach.h"

struct ch_backup;

struct ch_backup_kind {
    const char *name;
    size_t state_size;
    /* The device must be drained. */
    ch_status (*begin)(struct ch_backup *backup, const struct ch_reach *reach);
    /* It must be drained again. Fails if the program's run changed what was not saved. */
    ch_status (*keep_end)(struct ch_backup *backup);
    ch_status (*rewind)(struct ch_backup *backup);
    /* Tells whether passes have written where rewinding does not reach. If so, it will from now. */
    ch_status (*verify)(struct ch_backup *backup, bool *strayed);
    ch_status (*put_end)(struct ch_backup *backup);
    void (*discard)(struct ch_backup *backup);
};

struct ch_backup {
    const struct ch_backup_kind *kind;
    struct ch_context *context;
    uint64_t id;
    uint64_t cubin_generation;
    bool has_visible; /* it also rolls back pinned, registered and managed memory */
    bool had_heap;
    const char *doubt; /* that has made it a checkpoint */
    void *state;
};

extern const struct ch_backup_kind ch_tracked_backup, ch_checkpoint_backup;

/* For the tracked backup, which otherwise leaves visible memory alone. Adding follows the begin. */
ch_status ch_tracked_add_visible(struct ch_backup *backup);

/* Takes in the device memory that has been allocated since, and that nothing has used yet. After a
 * failure the backup is as it was. */
ch_status ch_tracked_add_new(struct ch_backup *backup);

#endif
