/*
 * All that depends on the GPU's architecture, and what its probes must leave in device memory.
 *
 * Warps are numbered through the grid. A table has an entry for each warp of a window of those
 * numbers, and then CH_SINK_ENTRIES that all the others share. A warp appends records to the region
 * that its entry names. Past the region's capacity it goes on counting, and writes each record over
 * the CH_MOST_RECORD_SLOTS that follow. So a pass with no capacity measures what each warp needs.
 */
#ifndef CH_SASS_ARCH_H
#define CH_SASS_ARCH_H

#include "services/sass/syntax.h"

enum {
    CH_SLOT_BYTES = 16,
    CH_MOST_RECORD_SLOTS = 1 + CH_LANES * sizeof(uint64_t) / CH_SLOT_BYTES,
    CH_SINK_ENTRIES = 256,
    CH_RECORD_MARK = 0x5a000000,
    CH_MOST_INSTRUCTIONS = 1 << 24,
};

struct ch_warp_entry {
    /* Given to the warp. */
    uint64_t region;
    uint32_t capacity; /* in slots */
    uint32_t unused;
    /* Written by it as it starts. */
    uint64_t local_window; /* where local memory begins among generic addresses */
    uint32_t shared_window_high;
    uint32_t lanes;
    uint32_t sm;
    uint32_t warp_slot;
    /* And as it ends. */
    uint32_t slots;
    uint32_t executed;
};

/* A record's first slot. If the address has a base register, each lane's value of it follows. */
struct ch_raw_record {
    uint32_t marked_index; /* CH_RECORD_MARK + the instruction's index */
    uint32_t active, guarded;
    uint32_t extra; /* the address's uniform register, or the lanes where its predicate is true */
};

static inline unsigned ch_record_slots(const struct ch_address_form *form)
{
    if (!form || form->base == CH_NO_REGISTER)
        return 1;
    return 1 + CH_LANES * (form->is_wide ? 8 : 4) / CH_SLOT_BYTES;
}

struct ch_probe_plan {
    uint64_t table;
    uint32_t first_warp, warp_count; /* the window */
    uint32_t grid[3], block[3];
    size_t begin, end; /* the instructions that are recorded; the others are only counted */
};

struct ch_code {
    const uint8_t *bytes;
    const struct ch_sass_listing *listing;
    unsigned registers;
    const bool *calls_driver; /* for each instruction: it calls vprintf or the like */
};

struct ch_probed_code {
    CH_VECTOR(uint8_t) bytes;
    CH_VECTOR(uint32_t) moved_to; /* each instruction's new offset */
    unsigned registers;
};

struct ch_arch {
    unsigned number;
    /* Fails, saying why, for code that it is not sure of. Either way the caller frees `probed`. */
    ch_status (*add_probes)(const struct ch_code *code, const struct ch_probe_plan *plan,
                            struct ch_probed_code *probed);
};

extern const struct ch_arch ch_sm90;

#endif
