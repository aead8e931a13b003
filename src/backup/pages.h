/* Spans of memory that the sweep kernel works on together. The context must be current. */
#ifndef CH_PAGES_H
#define CH_PAGES_H

#include "context/context.h"

struct ch_pages {
    struct ch_context *context;
    CH_VECTOR(struct ch_sweep_span) spans;
    CH_VECTOR(CUdeviceptr) end_pieces;
    struct ch_sweep_job job; /* its tables, and the number of pages */
    uint32_t listed;
};

/* With storage for a copy, or without. A failure adds nothing. */
ch_status ch_pages_add(struct ch_pages *pages, CUdeviceptr base, size_t size, bool is_copied);

/* With storage only for the pieces of this size that are not all zeros. The others share one copy,
 * so nothing may write the memory until it is saved. After a failure the pages are to be freed. */
#define CH_BLANK_BYTES ((size_t)64 << 20)
ch_status ch_pages_add_sparse(struct ch_pages *pages, CUdeviceptr base, size_t size);

/* Either of these follows the last add. `finds` gets CH_SWEEP_FINDS bytes for each span. */
ch_status ch_pages_save(struct ch_pages *pages, const struct ch_sweep_target *targets,
                        size_t target_count, uint8_t *finds);
ch_status ch_pages_hash(struct ch_pages *pages);

/* Queues a copy of what has been added since the last save, which ended at that page. */
ch_status ch_pages_save_from(struct ch_pages *pages, size_t first_page);

/* Lists anew what differs, with CH_SWEEP_DIFF or CH_SWEEP_CHECK_HASH. */
ch_status ch_pages_list(struct ch_pages *pages, enum ch_sweep_mode mode);
ch_status ch_pages_read_list(const struct ch_pages *pages, uint32_t *list);

/* Restores the pages that differ and are not listed, and adds their number. */
ch_status ch_pages_repair(struct ch_pages *pages, uint32_t *repaired);

/* Lists the pages that differ, and queues a copy of them. */
ch_status ch_pages_keep_end(struct ch_pages *pages);

/* Queues CH_SWEEP_REWIND or CH_SWEEP_PUT_END. */
ch_status ch_pages_move(const struct ch_pages *pages, enum ch_sweep_mode mode);

void ch_pages_free(struct ch_pages *pages);

#endif
