#include "engine/request.h"

#include "memory/sharing.h"
#include "work/graph.h"

static ch_status add_op(struct ch_request *request, const struct ch_op *op)
{
    CH_TRY(ch_vector_reserve(&request->claims, 1));
    CH_TRY(ch_vector_push(&request->ops, *op));
    request->claims.items[request->claims.count++] = (struct ch_claim){0};
    if (op->kind == CH_OP_COPY)
        ch_copy_find_way(&request->ops.items[request->ops.count - 1].copy);
    return CH_OK;
}

static void note_kernel(struct ch_request *request, const struct ch_kernel *kernel)
{
    if (!request->launches++ || (kernel->is_excluded && !request->is_excluded))
        request->name = kernel->name;
    request->is_excluded |= kernel->is_excluded;
    request->has_stalled |= kernel->has_stalled;
    if (kernel->habits.may_wait && !request->may_wait)
        request->waiter = kernel->handle;
    request->may_wait |= kernel->habits.may_wait;
    request->local_bytes = CH_MAX(request->local_bytes, kernel->local_bytes);
}

static ch_status describe_kernel(struct ch_request *request, const struct ch_launch_call *launch)
{
    static struct ch_staging staging;
    struct ch_kernel *kernel = NULL;
    struct ch_op op;
    CH_TRY(ch_kernel_find(&request->site->context, launch->function, &kernel));
    note_kernel(request, kernel);
    CH_TRY(ch_op_from_launch(kernel, &launch->config, launch->parameters, launch->extra, &staging,
                             &op));
    if (launch->is_cooperative)
        ch_op_make_cooperative(&op);
    CH_TRY(ch_op_inherit_cache_policy(&op, launch->stream));
    return add_op(request, &op);
}

static ch_status describe_step(struct ch_request *request, struct ch_op op)
{
    if (op.kind == CH_OP_KERNEL) {
        CH_TRY(ch_kernel_find(&request->site->context, op.launch.handle, &op.launch.kernel));
        note_kernel(request, op.launch.kernel);
    }
    request->has_transfers |= op.kind != CH_OP_KERNEL;
    return request->obstacle ? CH_OK : add_op(request, &op);
}

static ch_status describe_graph(struct ch_request *request, CUgraphExec handle)
{
    const struct ch_graph *graph = ch_graph_find(handle);
    request->is_graph = true;
    request->name = "a graph";
    request->spans_contexts =
        graph && graph->kernels_context &&
        (graph->spans_contexts || graph->kernels_context != request->site->context.handle);
    if (!graph || graph->context != request->site->context.handle) {
        request->obstacle = graph ? "belongs to another context" : "was built before we attached";
        request->may_block = true;
    } else {
        bool waits_outside = graph->waits_for_events && ch_sharing_has_events();
        request->obstacle =
            waits_outside ? "may wait for another process's event" : graph->obstacle;
        request->may_block = graph->may_block || waits_outside;
        request->allocates = graph->allocates;
        for (size_t i = 0; i < graph->steps.count; i++)
            if (graph->steps.items[i].is_enabled)
                CH_TRY(describe_step(request, graph->steps.items[i].op));
        if (request->may_wait && !graph->is_chain && !request->obstacle)
            request->obstacle = "has branches, and a kernel whose code can wait for another";
    }
    request->has_stalled |= request->may_block && request->site->context.has_stalled_in_graph;
    if (!request->obstacle)
        return CH_OK;
    request->ops.count = request->claims.count = 0;
    request->launches = CH_MAX(request->launches, 1);
    return add_op(request, &(struct ch_op){.kind = CH_OP_OPAQUE});
}

void ch_request_begin(struct ch_request *request, struct ch_site *site, CUstream stream)
{
    *request = (struct ch_request){.site = site,
                                   .stream = stream,
                                   .ops = request->ops,
                                   .claims = request->claims,
                                   .name = "a kernel"};
    request->ops.count = request->claims.count = 0;
}

ch_status ch_request_add_launch(struct ch_request *request, const struct ch_launch_call *launch)
{
    if (launch->graph)
        return describe_graph(request, launch->graph);
    if (launch->function)
        return describe_kernel(request, launch);
    return ch_fail(CH_ENOSUPPORT,
                   "it was launched with an obsolete driver call: use cuLaunchKernel");
}

ch_status ch_request_add_transfer(struct ch_request *request, const struct ch_op *op)
{
    return add_op(request, op);
}

void ch_request_claim(struct ch_request *request, uint32_t correlation)
{
    const struct ch_context *context = &request->site->context;
    struct ch_offer offer = {.context = context->handle,
                             .device = context->device,
                             .stream = request->stream,
                             .correlation = correlation,
                             .is_in_graph = request->is_graph};
    request->correlation = correlation;
    for (size_t i = 0; i < request->ops.count; i++) {
        enum ch_op_kind kind = request->ops.items[i].kind;
        if (kind == CH_OP_COPY || kind == CH_OP_FILL)
            continue;
        offer.op = &request->ops.items[i];
        request->claims.items[i] = ch_claims_offer(&offer);
        ch_claim_merge(&request->claim, request->claims.items[i]);
        offer.index_in_graph++;
    }
}

void ch_request_make_opaque(struct ch_request *request)
{
    request->ops.count = request->claims.count = 0;
    request->launches = CH_MAX(request->launches, 1);
    (void)add_op(request, &(struct ch_op){.kind = CH_OP_OPAQUE});
}
