#include "methods/replay/host_copies.h"

#include "base/host_memory.h"
#include "engine/quiet.h"
#include "work/drain.h"

enum { SMALL_BYTES = 1 << 20, MOST_GRAPH_UPLOAD_BYTES = 64 << 20, MANY_ENDS = 256 };

#define SINGLE_PASS ", so it cannot be replayed: count it with a single-pass event set"

static bool is_host_copy(const struct ch_op *op)
{
    return op->kind == CH_OP_COPY && op->copy.way != CH_COPY_ON_DEVICE;
}

/* Outside a graph, a call is done with pageable memory when it returns. */
static bool outlasts_call(const struct ch_request *request, const struct ch_op *op)
{
    return is_host_copy(op) && (request->is_graph || op->copy.is_pinned);
}

static struct ch_host_end end_of(const struct ch_copy *copy)
{
    bool is_download = copy->way == CH_COPY_DOWNLOAD;
    uint64_t base = is_download ? copy->to.address : copy->from.address;
    return (struct ch_host_end){base, base + copy->width, is_download};
}

static bool overlap(struct ch_host_end a, struct ch_host_end b)
{
    return a.base < b.end && b.base < a.end;
}

static bool downloads_into(const struct ch_request *request, struct ch_host_end source)
{
    for (size_t i = 0; i < request->ops.count; i++)
        if (ch_op_copies(&request->ops.items[i], CH_COPY_DOWNLOAD) &&
            overlap(end_of(&request->ops.items[i].copy), source))
            return true;
    return false;
}

/* An upload's bytes are read as its call returns, so no queued work may be about to write them. */
static bool is_settled(const struct ch_host_copies *copies, struct ch_site *site,
                       struct ch_host_end source)
{
    bool is_written = false;
    for (size_t i = 0; i < copies->ends.count; i++)
        is_written |=
            copies->ends.items[i].may_be_pending && overlap(copies->ends.items[i], source);
    return ch_sites_are_idle(is_written ? NULL : site);
}

/* The call may wait for the device with the gate held. */
static ch_status check_call(const struct ch_host_copies *copies, const struct ch_copy *copy)
{
    if (copy->width > SMALL_BYTES || copies->ends.count >= MANY_ENDS)
        return ch_fail(CH_ENOSUPPORT, "the copy is too large to record");
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_sites.items[i]->context.waiters.count ||
            ch_drain_is_blocked(&ch_sites.items[i]->context))
            return ch_fail(CH_ESTATE, "the copy may wait for a kernel that waits");
    return CH_OK;
}

ch_status ch_host_copies_check(const struct ch_host_copies *copies,
                               const struct ch_request *request)
{
    size_t uploaded = 0;
    for (size_t i = 0; i < request->ops.count; i++) {
        const struct ch_op *op = &request->ops.items[i];
        if (is_host_copy(op) && !request->is_graph)
            CH_TRY(check_call(copies, &op->copy));
        if (ch_op_copies(op, CH_COPY_UPLOAD) && !op->copy.is_pinned && request->is_graph &&
            !ch_host_memory_is_readable(op->copy.from.address))
            return ch_fail(CH_ENOSUPPORT,
                           "the graph copies from memory that is not known" SINGLE_PASS);
        if (!ch_op_copies(op, CH_COPY_UPLOAD) || !outlasts_call(request, op))
            continue;
        uploaded += op->copy.width;
        if (downloads_into(request, end_of(&op->copy)))
            return ch_fail(CH_ENOSUPPORT,
                           "the graph copies both to and from one buffer on the host" SINGLE_PASS);
        if (!is_settled(copies, request->site, end_of(&op->copy)))
            return ch_fail(CH_ESTATE, "the graph copies from host memory that queued work may "
                                      "still write: synchronise before it");
    }
    if (uploaded > MOST_GRAPH_UPLOAD_BYTES)
        return ch_fail(CH_ENOSUPPORT, "the graph copies over 64 MiB from the host" SINGLE_PASS);
    return CH_OK;
}

static ch_status add_end(struct ch_host_copies *copies, struct ch_host_end end)
{
    for (size_t i = 0; i < copies->ends.count; i++) {
        struct ch_host_end *known = &copies->ends.items[i];
        if (known->base == end.base && known->end == end.end) {
            known->may_be_pending |= end.may_be_pending;
            return CH_OK;
        }
    }
    return ch_vector_push(&copies->ends, end);
}

ch_status ch_host_copies_add(struct ch_host_copies *copies, const struct ch_request *request)
{
    for (size_t i = 0; i < request->ops.count; i++) {
        const struct ch_op *op = &request->ops.items[i];
        if (outlasts_call(request, op))
            CH_TRY(add_end(copies, end_of(&op->copy)));
    }
    return CH_OK;
}

bool ch_host_copies_write_late(const struct ch_host_copies *copies)
{
    for (size_t i = 0; i < copies->ends.count; i++)
        if (copies->ends.items[i].may_be_pending)
            return true;
    return false;
}
