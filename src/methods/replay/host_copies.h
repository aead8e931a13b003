/*
 * Copies between the host and the device, inside a window. A download has given the program its own
 * result, so a replay leaves it out. An upload is replayed from a copy of its bytes.
 */
#ifndef CH_HOST_COPIES_H
#define CH_HOST_COPIES_H

#include "engine/request.h"

/* A copy's memory on the host. */
struct ch_host_end {
    uint64_t base, end;
    bool may_be_pending; /* a download that writes it after its call has returned */
};

struct ch_host_copies {
    CH_VECTOR(struct ch_host_end) ends; /* those that outlast their calls, each once */
};

/* Fails unless the request's copies could be replayed, after those of the window. */
ch_status ch_host_copies_check(const struct ch_host_copies *copies,
                               const struct ch_request *request);
ch_status ch_host_copies_add(struct ch_host_copies *copies, const struct ch_request *request);

/* Whether one of them may write host memory after its call has returned. */
bool ch_host_copies_write_late(const struct ch_host_copies *copies);

#endif
