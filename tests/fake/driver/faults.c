/* Injected faults, and the engine's host allocations, which the linker's --wrap sends here. */
#include "fake/driver/gpu.h"

#include "base/map.h"
#include "memory/neighbours.h"
#include "memory/pageable.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

static uint64_t failing_call[FAKE_CALL_KINDS];
static const char *failing_function, *failed_function;
static bool are_calls_forbidden;

static atomic_bool is_tracking;
static struct ch_map tracked;
static struct fake_heap_usage heap;

bool fake_should_fail(enum fake_call_kind kind, const char *function)
{
    if (are_calls_forbidden && kind != FAKE_HOST_ALLOCATION)
        fake_fail("%s was called where no call works", function);
    if (fake_machine.on_engine_call)
        fake_machine.on_engine_call(kind, function);
    fake_lock();
    bool fails = ++fake_used.calls[kind] == failing_call[kind] ||
                 (failing_function && !strcmp(failing_function, function));
    if (fails)
        failed_function = function;
    fake_unlock();
    return fails;
}

void fake_fail_call(enum fake_call_kind kind, uint64_t nth)
{
    fake_lock();
    failing_call[kind] = nth ? fake_used.calls[kind] + nth : 0;
    fake_unlock();
}

void fake_fail_function(const char *function)
{
    fake_lock();
    failing_function = function;
    fake_unlock();
}

void fake_forbid_calls(void)
{
    are_calls_forbidden = true;
}

const char *fake_failed_function(void)
{
    return failed_function;
}

struct fake_usage fake_usage(void)
{
    fake_lock();
    struct fake_usage usage = fake_used;
    fake_unlock();
    return usage;
}

void fake_track_heap(void)
{
    is_tracking = true;
}

struct fake_heap_usage fake_heap_usage(void)
{
    return heap;
}

/* What is allocated under the lock is the fake's own. */
static bool refuses(const char *function)
{
    if (fake_holds_lock() || !fake_should_fail(FAKE_HOST_ALLOCATION, function))
        return false;
    errno = ENOMEM;
    return true;
}

static void *track(void *memory)
{
    if (!memory || !is_tracking || fake_holds_lock())
        return memory;
    fake_lock();
    if (ch_map_put(&tracked, (uintptr_t)memory, &tracked) != CH_OK)
        fake_fail("out of host memory");
    heap.blocks++;
    heap.bytes += malloc_usable_size(memory);
    heap.peak_bytes = CH_MAX(heap.peak_bytes, heap.bytes);
    fake_unlock();
    return memory;
}

static void *forget(void *memory)
{
    if (!memory || !is_tracking || fake_holds_lock())
        return memory;
    fake_lock();
    if (ch_map_take(&tracked, (uintptr_t)memory)) {
        heap.blocks--;
        heap.bytes -= malloc_usable_size(memory);
    }
    fake_unlock();
    return memory;
}

#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name), wrapped_##name __asm__("__wrap_" #name)
WRAP(malloc);
WRAP(calloc);
WRAP(realloc);
WRAP(strdup);
WRAP(free);
WRAP(ch_pageable_faults);
WRAP(ch_pageable_has_left_host);
WRAP(ch_neighbours_have_other_cuda_process);
WRAP(ch_neighbours_have_managed);
WRAP(ch_neighbours_have_allocations);
WRAP(ch_neighbours_count_contexts);

size_t wrapped_ch_neighbours_count_contexts(void)
{
    fake_lock();
    size_t count = fake_count_contexts();
    fake_unlock();
    return count;
}

static void note_managed(struct fake_block *block, void *has_managed)
{
    *(bool *)has_managed |= block->kind == FAKE_MANAGED;
}

/* The fake's memory is in no mapping of the driver's. */
bool wrapped_ch_neighbours_have_managed(void)
{
    bool has_managed = false;
    fake_lock();
    fake_visit_blocks(note_managed, &has_managed);
    fake_unlock();
    return has_managed;
}

static void note_mapping(struct fake_block *block, void *has_mapping)
{
    *(bool *)has_mapping |= block->kind == FAKE_MAPPED;
}

/* Nearly every case attaches with no context, and would search a sanitizer's terabytes. */
bool wrapped_ch_neighbours_have_allocations(void)
{
    bool has_mapping = false;
    if (wrapped_ch_neighbours_count_contexts())
        return real_ch_neighbours_have_allocations();
    fake_lock();
    fake_visit_blocks(note_mapping, &has_mapping);
    fake_unlock();
    return has_mapping;
}

bool wrapped_ch_neighbours_have_other_cuda_process(const char *proc)
{
    (void)proc;
    return fake_machine.has_other_cuda_process;
}

long wrapped_ch_pageable_faults(void)
{
    return fake_machine.pages_taken_back;
}

/* The real one would take minutes over a sanitizer's shadow memory. */
bool wrapped_ch_pageable_has_left_host(const char *process, const char *nodes)
{
    (void)process, (void)nodes;
    return fake_machine.has_page_on_gpu;
}

void *wrapped_malloc(size_t bytes)
{
    return refuses("malloc") ? NULL : track(real_malloc(bytes));
}

void *wrapped_calloc(size_t count, size_t bytes)
{
    return refuses("calloc") ? NULL : track(real_calloc(count, bytes));
}

void *wrapped_realloc(void *memory, size_t bytes)
{
    return refuses("realloc") ? NULL : track(real_realloc(forget(memory), bytes));
}

char *wrapped_strdup(const char *text)
{
    return refuses("strdup") ? NULL : track(real_strdup(text));
}

void wrapped_free(void *memory)
{
    real_free(forget(memory));
}
