/* Memory for backups: on the device while it has room, else pinned on the host. It is kept from one
 * window to the next, because allocating it costs more than filling it. */
#ifndef CH_STORAGE_H
#define CH_STORAGE_H

#include "base/vector.h"
#include "vendor/driver.h"

#include <stdbool.h>

/* Left free on the device for what the driver allocates without a call that we would see. */
#define CH_STORAGE_RESERVE ((size_t)1 << 30)

struct ch_storage_block {
    CUdeviceptr address;
    size_t size, used;
    bool on_host;
    unsigned idle_windows;
};

struct ch_storage {
    CH_VECTOR(struct ch_storage_block) blocks;
    size_t device_bytes, host_bytes;
    size_t promised; /* of the free device memory, to the launch that is being made */
};

/* Fails at once if so much more cannot fit, before any time is spent on pinning. */
ch_status ch_storage_check(const struct ch_storage *storage, size_t size);

/* How much more can be taken. */
struct ch_storage_room {
    size_t device, host;
};

ch_status ch_storage_room(const struct ch_storage *storage, struct ch_storage_room *room);

ch_status ch_storage_take(struct ch_storage *storage, size_t size, CUdeviceptr *address);

/* For the small tables that our kernel updates atomically: always on the device. */
ch_status ch_storage_take_table(struct ch_storage *storage, size_t size, CUdeviceptr *address);

bool ch_storage_holds(const struct ch_storage *storage, CUdeviceptr address);

/* Makes everything available again. Calls nothing of the driver. */
void ch_storage_reset(struct ch_storage *storage);

/* These wait for the device. The first frees only the blocks that have long been idle. */
void ch_storage_trim(struct ch_storage *storage);
void ch_storage_release(struct ch_storage *storage);

/* How much more host memory backups may take, given what they hold. */
size_t ch_storage_host_room(size_t held);

#endif
