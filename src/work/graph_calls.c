#include "work/graph_calls.h"

#include <cupti.h>
#include <string.h>

static bool is_instantiation(enum ch_api api)
{
    return api == CH_API_cuGraphInstantiate || api == CH_API_cuGraphInstantiate_v2 ||
           api == CH_API_cuGraphInstantiateWithFlags || api == CH_API_cuGraphInstantiateWithParams;
}

/* All forms start with the same two parameters. */
static void follow_instantiation(const struct ch_call *call, struct ch_context *context,
                                 ch_graph_observer observer)
{
    const cuGraphInstantiateWithFlags_params *p = call->params;
    unsigned long long flags = 0;
    if (call->type->api == CH_API_cuGraphInstantiateWithFlags)
        flags = p->flags;
    else if (call->type->api == CH_API_cuGraphInstantiateWithParams)
        flags = CH_PARAMS(call, cuGraphInstantiateWithParams)->instantiateParams->flags;
    if (context)
        ch_graph_instantiate(context, *p->phGraphExec, p->hGraph,
                             flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH);
    observer(CH_GRAPH_MADE, *p->phGraphExec, context ? ch_graph_find(*p->phGraphExec) : NULL);
}

/* Each version of the struct starts with the one before. */
static void set_kernel(struct ch_context *context, CUgraphExec graph, CUgraphNode node,
                       const void *given, size_t size)
{
    CUDA_KERNEL_NODE_PARAMS params = {0};
    memcpy(&params, given, CH_MIN(size, sizeof params));
    ch_graph_set_kernel(context, graph, node, &params);
}

static void set_any_node(struct ch_context *context, const cuGraphExecNodeSetParams_params *p)
{
    const CUgraphNodeParams *node = p->nodeParams;
    const CUDA_MEMSET_NODE_PARAMS_v2 *fill = &node->memset;
    if (node->type == CU_GRAPH_NODE_TYPE_KERNEL)
        set_kernel(context, p->hGraphExec, p->hNode, &node->kernel, sizeof node->kernel);
    else if (node->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        ch_graph_set_copy(p->hGraphExec, p->hNode, &node->memcpy.copyParams);
    else if (node->type == CU_GRAPH_NODE_TYPE_MEMSET)
        ch_graph_set_fill(p->hGraphExec, p->hNode,
                          &(CUDA_MEMSET_NODE_PARAMS){fill->dst, fill->pitch, fill->value,
                                                     fill->elementSize, fill->width, fill->height});
    else if (node->type == CU_GRAPH_NODE_TYPE_GRAPH)
        ch_graph_set_child(context, p->hGraphExec, p->hNode, node->graph.graph);
}

static void follow_change(const struct ch_call *call, struct ch_context *context, CUgraphExec graph)
{
    const cuGraphExecKernelNodeSetParams_v2_params *p = call->params;
    switch (call->type->api) {
    case CH_API_cuGraphExecUpdate:
    case CH_API_cuGraphExecUpdate_v2:
        ch_graph_update(context, graph, CH_PARAMS(call, cuGraphExecUpdate_v2)->hGraph);
        break;
    case CH_API_cuGraphExecKernelNodeSetParams:
        set_kernel(context, graph, p->hNode, p->nodeParams, sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
        break;
    case CH_API_cuGraphExecKernelNodeSetParams_v2:
        set_kernel(context, graph, p->hNode, p->nodeParams, sizeof *p->nodeParams);
        break;
    case CH_API_cuGraphExecMemcpyNodeSetParams:
        ch_graph_set_copy(graph, p->hNode,
                          CH_PARAMS(call, cuGraphExecMemcpyNodeSetParams)->copyParams);
        break;
    case CH_API_cuGraphExecMemsetNodeSetParams:
        ch_graph_set_fill(graph, p->hNode,
                          CH_PARAMS(call, cuGraphExecMemsetNodeSetParams)->memsetParams);
        break;
    case CH_API_cuGraphExecChildGraphNodeSetParams:
        ch_graph_set_child(context, graph, p->hNode,
                           CH_PARAMS(call, cuGraphExecChildGraphNodeSetParams)->childGraph);
        break;
    case CH_API_cuGraphNodeSetEnabled:
        ch_graph_set_enabled(graph, p->hNode, CH_PARAMS(call, cuGraphNodeSetEnabled)->isEnabled);
        break;
    case CH_API_cuGraphExecNodeSetParams:
        set_any_node(context, call->params);
        break;
    default:
        break;
    }
}

static bool may_change_transfers(const struct ch_call *call)
{
    enum ch_api api = call->type->api;
    if (api != CH_API_cuGraphExecNodeSetParams)
        return api != CH_API_cuGraphExecKernelNodeSetParams &&
               api != CH_API_cuGraphExecKernelNodeSetParams_v2 &&
               api != CH_API_cuGraphNodeSetEnabled;
    CUgraphNodeType type = CH_PARAMS(call, cuGraphExecNodeSetParams)->nodeParams->type;
    return type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET ||
           type == CU_GRAPH_NODE_TYPE_GRAPH;
}

void ch_graphs_follow(const struct ch_call *call, struct ch_context *context,
                      ch_graph_observer observer)
{
    if (is_instantiation(call->type->api)) {
        if (call->succeeded)
            follow_instantiation(call, context, observer);
        return;
    }
    CUgraphExec graph = *(const CUgraphExec *)call->params;
    const struct ch_graph *known = ch_graph_find(graph);
    /* At entry, because by the exit another thread may have been given the same handle. */
    if (call->type->api == CH_API_cuGraphExecDestroy && !call->is_exit) {
        ch_graph_destroy(graph);
        observer(CH_GRAPH_DESTROYED, graph, NULL);
    }
    if (call->type->api == CH_API_cuGraphExecDestroy || !call->succeeded)
        return;
    ch_graph_clear_new_transfers(graph);
    if (known && context && context->handle == known->context)
        follow_change(call, context, graph);
    else
        ch_graph_obstruct(graph);
    if (may_change_transfers(call))
        observer(CH_GRAPH_TRANSFERS_CHANGED, graph, known);
}
