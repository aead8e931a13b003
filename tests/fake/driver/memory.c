/* The address space. Blocks are cut from one arena, and a freed one goes to the next of its size.
 */
#include "fake/driver/gpu.h"

#include "base/map.h"

#include <string.h>
#include <sys/mman.h>

enum { SMALL_GRAIN = 512, LARGE_GRAIN = 1 << 16, MOST_RUBBISH = 1 << 18, RUBBISH = 0xa5 };
#define ARENA_BYTES ((size_t)8 << 30)

static CUdeviceptr arena, arena_top;
static CH_VECTOR(struct fake_block *) blocks; /* in the arena, by address */
static CH_VECTOR(struct fake_block *) overlays;
static struct ch_map freed; /* lists, by rounded size */
static size_t device_used[FAKE_MAX_DEVICES];
static uint64_t last_id;

static size_t round_up(size_t bytes, size_t grain)
{
    return (bytes + grain - 1) / grain * grain;
}

static size_t footprint(size_t bytes)
{
    return round_up(bytes, bytes < LARGE_GRAIN ? SMALL_GRAIN : LARGE_GRAIN);
}

static void protect(CUdeviceptr base, size_t bytes, int protection)
{
    if (mprotect(fake_pointer(base), bytes, protection))
        fake_fail("mprotect failed");
}

static void map_arena(void)
{
    void *start =
        mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        fake_fail("no address space for device memory");
    arena = arena_top = round_up((uintptr_t)start, LARGE_GRAIN);
}

static struct fake_block *cut_block(size_t bytes)
{
    if (!arena)
        map_arena();
    struct fake_block *block = fake_zeroed(sizeof *block);
    CUdeviceptr usable = round_up(arena_top, LARGE_GRAIN);
    block->base = bytes < LARGE_GRAIN ? arena_top : usable;
    arena_top = block->base + bytes;
    if (arena_top + LARGE_GRAIN + LARGE_GRAIN > arena + ARENA_BYTES ||
        ch_vector_push(&blocks, block) != CH_OK)
        fake_fail("the arena is full");
    if (arena_top > usable)
        protect(usable, round_up(arena_top - usable, LARGE_GRAIN), PROT_READ | PROT_WRITE);
    return block;
}

static struct fake_block *take_block(size_t bytes)
{
    struct fake_block *block = ch_map_take(&freed, bytes);
    if (!block)
        return cut_block(bytes);
    if (block->next_freed && ch_map_put(&freed, bytes, block->next_freed) != CH_OK)
        fake_fail("out of host memory");
    if (bytes >= LARGE_GRAIN)
        protect(block->base, bytes, PROT_READ | PROT_WRITE);
    return block;
}

bool fake_charge_device(CUdevice device, ptrdiff_t bytes)
{
    if (bytes > 0 && device_used[device] + (size_t)bytes > fake_machine.device_bytes)
        return false;
    device_used[device] += (size_t)bytes;
    return true;
}

static bool is_on_device(enum fake_memory kind)
{
    return kind == FAKE_DEVICE || kind == FAKE_HIDDEN;
}

static void book(const struct fake_block *block, ptrdiff_t sign)
{
    if (!block->by_engine)
        return;
    size_t *held = block->kind == FAKE_PINNED ? &fake_used.pinned_bytes : &fake_used.device_bytes;
    *held += (size_t)sign * block->bytes;
    fake_used.peak_device_bytes = CH_MAX(fake_used.peak_device_bytes, fake_used.device_bytes);
    fake_used.peak_pinned_bytes = CH_MAX(fake_used.peak_pinned_bytes, fake_used.pinned_bytes);
}

static void describe(struct fake_block *block, enum fake_memory kind, size_t bytes)
{
    CUcontext context = fake_current_context();
    *block = (struct fake_block){.kind = kind,
                                 .base = block->base,
                                 .bytes = bytes,
                                 .context = context,
                                 .device = context ? context->device : 0,
                                 .id = ++last_id,
                                 .access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

struct fake_block *fake_allocate(enum fake_memory kind, size_t bytes)
{
    if (is_on_device(kind) &&
        !fake_charge_device(fake_current_context()->device, (ptrdiff_t)footprint(bytes)))
        return NULL;
    struct fake_block *block = take_block(footprint(bytes));
    describe(block, kind, bytes);
    memset(fake_pointer(block->base), RUBBISH, CH_MIN(bytes, (size_t)MOST_RUBBISH));
    /* A module that the engine's call happens to load is still the program's. */
    block->by_engine = fake_caller_is_engine() && strstr(fake_current_function(), "Alloc");
    book(block, 1);
    return block;
}

struct fake_block *fake_overlay(enum fake_memory kind, CUdeviceptr base, size_t bytes)
{
    struct fake_block *block = fake_zeroed(sizeof *block);
    block->base = base;
    describe(block, kind, bytes);
    if (ch_vector_push(&overlays, block) != CH_OK)
        fake_fail("out of host memory");
    return block;
}

static bool remove_overlay(struct fake_block *block)
{
    for (size_t i = 0; i < overlays.count; i++)
        if (overlays.items[i] == block) {
            ch_vector_remove(&overlays, i);
            free(block);
            return true;
        }
    return false;
}

void fake_release(struct fake_block *block)
{
    if (remove_overlay(block))
        return;
    size_t bytes = footprint(block->bytes);
    book(block, -1);
    if (is_on_device(block->kind))
        fake_charge_device(block->device, -(ptrdiff_t)bytes);
    if (bytes >= LARGE_GRAIN)
        protect(block->base, bytes, PROT_NONE);
    block->kind = FAKE_FREED;
    block->next_freed = ch_map_get(&freed, bytes);
    if (ch_map_put(&freed, bytes, block) != CH_OK)
        fake_fail("out of host memory");
}

void fake_visit_blocks(void (*visit)(struct fake_block *block, void *data), void *data)
{
    for (size_t i = overlays.count; i-- > 0;)
        visit(overlays.items[i], data);
    for (size_t i = 0; i < blocks.count; i++)
        if (blocks.items[i]->kind != FAKE_FREED)
            visit(blocks.items[i], data);
}

static void release_if_in(struct fake_block *block, void *context)
{
    if (block->context == context && block->is_pooled)
        block->context = NULL;
    else if (block->context == context)
        fake_release(block);
}

void fake_release_all_of(CUcontext context)
{
    fake_visit_blocks(release_if_in, context);
}

static bool holds(const struct fake_block *block, CUdeviceptr address)
{
    return block->kind != FAKE_FREED && address - block->base < block->bytes;
}

struct fake_block *fake_block_at(CUdeviceptr address)
{
    for (size_t i = 0; i < overlays.count; i++)
        if (holds(overlays.items[i], address))
            return overlays.items[i];
    size_t low = 0, high = blocks.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(blocks.items[middle]->base <= address ? &low : &high) = middle;
    }
    return blocks.count && holds(blocks.items[low], address) ? blocks.items[low] : NULL;
}

bool fake_is_gpu_memory(CUdeviceptr address, size_t bytes)
{
    for (CUdeviceptr end = address + bytes; address < end;) {
        const struct fake_block *block = fake_block_at(address);
        if (!block || !block->access)
            return false;
        address = block->base + block->bytes;
    }
    return true;
}

void *fake_reach(CUdeviceptr address, size_t bytes)
{
    bool is_ordinary = address && address - arena >= ARENA_BYTES;
    if (!fake_is_gpu_memory(address, bytes) && !(is_ordinary && fake_machine.pageable_access))
        return NULL;
    fake_note_use(fake_block_at(address));
    return fake_pointer(address);
}

FAKE_API(cuMemGetInfo_v2, FAKE_CONTEXT, free, total)
{
    *p->total = fake_machine.device_bytes;
    *p->free = fake_machine.device_bytes - device_used[fake_current_context()->device];
    return CUDA_SUCCESS;
}
