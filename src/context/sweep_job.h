/* The argument of the one kernel of sweep.cu, which saves, compares and restores memory. */
#ifndef CH_SWEEP_JOB_H
#define CH_SWEEP_JOB_H

#include <stdint.h>

enum { CH_SWEEP_PAGE = 32768, CH_SWEEP_THREADS = 256, CH_SWEEP_ALIGN = 16 };

/* A piece of the program's memory and its copy. Pages are numbered through all spans. */
struct ch_sweep_span {
    uint64_t live, saved, bytes, first_page;
};

enum ch_sweep_find { CH_SWEEP_FOUND_HOST, CH_SWEEP_FOUND_SHARED, CH_SWEEP_FINDS };

/* An allocation that a replay had better not reach. */
struct ch_sweep_target {
    uint64_t base, end, find;
};

enum ch_sweep_mode {
    CH_SWEEP_SAVE,   /* copy live to saved, and note which kinds of target each span points to */
    CH_SWEEP_DIFF,   /* list the pages that differ from their copy */
    CH_SWEEP_REPAIR, /* restore and count the pages that differ and are not listed */
    CH_SWEEP_HASH,   /* write each page's hash to `side` */
    CH_SWEEP_CHECK_HASH, /* list the spans that have a page with another hash */
    CH_SWEEP_REWIND,     /* listed pages: saved to live */
    CH_SWEEP_KEEP_END,   /* listed pages: live to `side` */
    CH_SWEEP_PUT_END,    /* listed pages: `side` to live */
    CH_SWEEP_EVICT,      /* read the pages at `side`, to push all else out of the caches */
};

/* All addresses are the device's. */
struct ch_sweep_job {
    uint32_t mode, span_count, target_count;
    uint64_t first_page, page_count; /* for listed pages, an index into the list and a length */
    uint64_t spans, targets;         /* the targets are sorted */
    uint64_t finds;                  /* CH_SWEEP_FINDS bytes for each span */
    uint64_t marks;                  /* a uint32_t for each page or span: 1 when it is listed */
    uint64_t list, list_length;      /* of uint32_t indexes; the length is a uint32_t */
    uint64_t side;
};

#endif
