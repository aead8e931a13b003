/* One call's work, on its way into a method's batch. */
#ifndef CH_REQUEST_H
#define CH_REQUEST_H

#include "engine/site.h"
#include "work/decode.h"

struct ch_request {
    struct ch_site *site;
    CUstream stream;
    CH_VECTOR(struct ch_op) ops;       /* borrowed */
    CH_VECTOR(struct ch_claim) claims; /* one for each */
    uint32_t correlation;              /* CUPTI's id of the call */
    size_t launches;
    size_t local_bytes;    /* the most that a thread of any kernel needs */
    const char *name;      /* of the first kernel */
    struct ch_claim claim; /* one share of each consumer that has any */
    const char *obstacle;  /* why a graph cannot be replayed */
    CUfunction waiter;     /* the first kernel that may wait */
    bool is_graph, allocates, has_transfers, is_excluded, spans_contexts;
    bool is_for_service;        /* no counters may run during the program's own run of it */
    bool may_wait, has_stalled; /* a kernel's code can wait for someone else, and once did */
    bool may_block;             /* a graph's other nodes can */
};

/* Empties the request, keeping its vectors. */
void ch_request_begin(struct ch_request *request, struct ch_site *site, CUstream stream);
ch_status ch_request_add_launch(struct ch_request *request, const struct ch_launch_call *launch);
ch_status ch_request_add_transfer(struct ch_request *request, const struct ch_op *op);

/* For a launch that could not be described. */
void ch_request_make_opaque(struct ch_request *request);

/* Offers each kernel to the consumers. */
void ch_request_claim(struct ch_request *request, uint32_t correlation);

#endif
