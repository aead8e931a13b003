#include "memory/storage.h"

#include "base/host_memory.h"
#include "base/settings.h"

enum { ALIGNMENT = 256, LEAST_BLOCK = 16 << 20, TABLE_BLOCK = 2 << 20, MOST_IDLE_WINDOWS = 16 };

static size_t less(size_t amount, size_t taken)
{
    return amount - CH_MIN(amount, taken);
}

size_t ch_storage_host_room(size_t held)
{
    int64_t limit_mb = ch_setting_number(CH_SETTING_HOST_LIMIT_MB);
    return less(limit_mb < 0 ? (ch_host_memory_allowed() + held) / 2 : (size_t)limit_mb << 20,
                held);
}

static ch_status find_device_room(const struct ch_storage *storage, size_t *room)
{
    size_t available = 0, total = 0;
    CH_TRY(CH_DRIVER(cuMemGetInfo, &available, &total));
    *room = less(available, CH_STORAGE_RESERVE + storage->promised);
    int64_t limit_mb = ch_setting_number(CH_SETTING_DEVICE_LIMIT_MB);
    if (limit_mb >= 0)
        *room = CH_MIN(*room, less((size_t)limit_mb << 20, storage->device_bytes));
    return CH_OK;
}

static ch_status fail_full(void)
{
    return ch_fail(CH_ENOMEM, "the memory that the launch can reach does not fit in a backup, on "
                              "the device and the host together: free some, or raise "
                              "PAPI_CUDAHOOK_HOST_LIMIT_MB");
}

ch_status ch_storage_check(const struct ch_storage *storage, size_t size)
{
    for (size_t i = 0; i < storage->blocks.count; i++)
        size = less(size, storage->blocks.items[i].size - storage->blocks.items[i].used);
    if (!size)
        return CH_OK;
    size_t room = 0;
    CH_TRY(find_device_room(storage, &room));
    size = less(size, room);
    return size && size > ch_storage_host_room(storage->host_bytes) ? fail_full() : CH_OK;
}

ch_status ch_storage_room(const struct ch_storage *storage, struct ch_storage_room *room)
{
    CH_TRY(find_device_room(storage, &room->device));
    room->host = ch_storage_host_room(storage->host_bytes);
    for (size_t i = 0; i < storage->blocks.count; i++) {
        const struct ch_storage_block *block = &storage->blocks.items[i];
        *(block->on_host ? &room->host : &room->device) += block->size - block->used;
    }
    return CH_OK;
}

static ch_status add_block(struct ch_storage *storage, size_t size, bool on_host)
{
    CH_TRY(ch_vector_reserve(&storage->blocks, 1));
    struct ch_storage_block block = {.size = size, .on_host = on_host};
    if (on_host) {
        void *pinned = NULL;
        CH_TRY(CH_DRIVER(cuMemHostAlloc, &pinned, size, CU_MEMHOSTALLOC_DEVICEMAP));
        block.address = (uintptr_t)pinned;
    } else {
        CH_TRY(CH_DRIVER(cuMemAlloc, &block.address, size));
    }
    *(on_host ? &storage->host_bytes : &storage->device_bytes) += size;
    storage->blocks.items[storage->blocks.count++] = block;
    return CH_OK;
}

static ch_status grow(struct ch_storage *storage, size_t size)
{
    size_t room = 0, generous = CH_MAX(size, LEAST_BLOCK);
    CH_TRY(find_device_room(storage, &room));
    if (size <= room && add_block(storage, CH_MIN(generous, room), false) == CH_OK)
        return CH_OK;
    room = ch_storage_host_room(storage->host_bytes);
    return size <= room ? add_block(storage, CH_MIN(generous, room), true) : fail_full();
}

/* Best fit, so that small requests do not use up the blocks that large ones need next. */
static bool carve(struct ch_storage *storage, size_t size, bool allow_host, CUdeviceptr *address)
{
    struct ch_storage_block *best = NULL;
    for (size_t i = 0; i < storage->blocks.count; i++) {
        struct ch_storage_block *block = &storage->blocks.items[i];
        if (block->size - block->used < size || (block->on_host && !allow_host))
            continue;
        if (!best ||
            (block->on_host == best->on_host ? block->size - block->used < best->size - best->used
                                             : best->on_host))
            best = block;
    }
    if (!best)
        return false;
    *address = best->address + best->used;
    best->used += size;
    return true;
}

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

ch_status ch_storage_take(struct ch_storage *storage, size_t size, CUdeviceptr *address)
{
    while (!carve(storage, aligned(size), true, address))
        CH_TRY(grow(storage, aligned(size)));
    return CH_OK;
}

ch_status ch_storage_take_table(struct ch_storage *storage, size_t size, CUdeviceptr *address)
{
    while (!carve(storage, aligned(size), false, address))
        CH_TRY(add_block(storage, CH_MAX(aligned(size), TABLE_BLOCK), false));
    return CH_OK;
}

bool ch_storage_holds(const struct ch_storage *storage, CUdeviceptr address)
{
    for (size_t i = 0; i < storage->blocks.count; i++)
        if (address - storage->blocks.items[i].address < storage->blocks.items[i].size)
            return true;
    return false;
}

void ch_storage_reset(struct ch_storage *storage)
{
    for (size_t i = 0; i < storage->blocks.count; i++) {
        struct ch_storage_block *block = &storage->blocks.items[i];
        block->idle_windows = block->used ? 0 : block->idle_windows + 1;
        block->used = 0;
    }
}

static void free_idle(struct ch_storage *storage, unsigned least_idle_windows)
{
    for (size_t i = storage->blocks.count; i-- > 0;) {
        struct ch_storage_block block = storage->blocks.items[i];
        if (block.idle_windows < least_idle_windows)
            continue;
        if (block.on_host)
            (void)CH_DRIVER_RAW(cuMemFreeHost, (void *)(uintptr_t)block.address);
        else
            (void)CH_DRIVER_RAW(cuMemFree, block.address);
        *(block.on_host ? &storage->host_bytes : &storage->device_bytes) -= block.size;
        ch_vector_remove(&storage->blocks, i);
    }
}

void ch_storage_trim(struct ch_storage *storage)
{
    free_idle(storage, MOST_IDLE_WINDOWS);
}

void ch_storage_release(struct ch_storage *storage)
{
    free_idle(storage, 0);
}
