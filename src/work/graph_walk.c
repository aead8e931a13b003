#include "work/graph_walk.h"

#include "memory/registry.h"

#include <string.h>

static const char *const odd_node =
    "has a host function, a condition, a semaphore, a wait on memory or a copy of an array";

ch_status ch_graph_read_kernel(struct ch_context *context, const CUDA_KERNEL_NODE_PARAMS *params,
                               CUlaunchAttribute *attributes, unsigned attribute_count,
                               struct ch_op *op)
{
    if (!params->func && params->ctx && params->ctx != context->handle)
        return ch_fail(CH_ENOSUPPORT, "the graph spans several contexts");
    struct ch_kernel *kernel = NULL;
    CH_TRY(
        ch_kernel_find(context, params->func ? params->func : (CUfunction)params->kern, &kernel));
    CUlaunchConfig config = {
        .gridDimX = params->gridDimX,
        .gridDimY = params->gridDimY,
        .gridDimZ = params->gridDimZ,
        .blockDimX = params->blockDimX,
        .blockDimY = params->blockDimY,
        .blockDimZ = params->blockDimZ,
        .sharedMemBytes = params->sharedMemBytes,
        .attrs = attributes,
        .numAttrs = attribute_count,
    };
    /* Not the request's, which may be in use by a launch that is waiting for this very call. */
    static struct ch_staging staging;
    return ch_op_from_launch(kernel, &config, params->kernelParams, params->extra, &staging, op);
}

struct ch_op ch_graph_read_fill(const CUDA_MEMSET_NODE_PARAMS *params)
{
    return (struct ch_op){.kind = CH_OP_FILL,
                          .fill = {params->dst, params->pitch, params->value, params->elementSize,
                                   params->width, params->height}};
}

ch_status ch_graph_note_copy(struct ch_graph *graph, CUgraphNode node, const CUDA_MEMCPY3D *copy)
{
    struct ch_graph_transfer transfer = {
        .node = node,
        .bytes = copy->WidthInBytes * CH_MAX(copy->Height, 1) * CH_MAX(copy->Depth, 1),
        .is_copy = true,
        .from_type = copy->srcMemoryType,
        .to_type = copy->dstMemoryType,
        .from =
            copy->srcMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)copy->srcHost : copy->srcDevice,
        .to =
            copy->dstMemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)copy->dstHost : copy->dstDevice};
    return ch_vector_push(&graph->new_transfers, transfer);
}

ch_status ch_graph_note_fill(struct ch_graph *graph, CUgraphNode node,
                             const CUDA_MEMSET_NODE_PARAMS *fill)
{
    struct ch_graph_transfer transfer = {
        .node = node, .bytes = fill->width * CH_MAX(fill->height, 1) * fill->elementSize};
    return ch_vector_push(&graph->new_transfers, transfer);
}

/* One that is not set reads as zeros, and one that this driver does not know is refused. */
static bool read_attribute(CUgraphNode node, unsigned id, CUlaunchAttribute *attribute)
{
    static const CUlaunchAttributeValue unset;
    memset(attribute, 0, sizeof *attribute);
    attribute->id = (CUlaunchAttributeID)id;
    return CH_DRIVER_RAW(cuGraphKernelNodeGetAttribute, node, attribute->id, &attribute->value) ==
               CUDA_SUCCESS &&
           memcmp(attribute->value.pad, unset.pad, sizeof unset.pad) != 0;
}

/* By number, so that a driver which is newer than our headers has all of its own replayed. */
static unsigned read_attributes(CUgraphNode node, struct ch_graph *graph,
                                CUlaunchAttribute attributes[CH_MAX_LAUNCH_ATTRIBUTES])
{
    unsigned count = 0;
    for (unsigned id = 1; id < CH_MAX_LAUNCH_ATTRIBUTES; id++) {
        if (!read_attribute(node, id, &attributes[count]))
            continue;
        if (id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
            graph->obstacle = "has a node that kernels can update";
        /* This one has a default that is not zero, and comes just after the size of the cluster. */
        count += id != CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE ||
                 (count && attributes[count - 1].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    }
    return count;
}

static ch_status read_kernel_node(struct ch_context *context, CUgraphNode node,
                                  struct ch_graph *graph, struct ch_op *op)
{
    CUlaunchAttribute attributes[CH_MAX_LAUNCH_ATTRIBUTES];
    unsigned count = read_attributes(node, graph, attributes);
    CUDA_KERNEL_NODE_PARAMS params = {0};
    CH_TRY(CH_DRIVER(cuGraphKernelNodeGetParams, node, &params));
    if (!graph->kernels_context)
        graph->kernels_context = params.ctx;
    graph->spans_contexts |= params.ctx && params.ctx != graph->kernels_context;
    if (params.ctx && params.ctx != context->handle) {
        graph->obstacle = "was instantiated in another context than its kernels'";
        graph->may_block = true;
        return CH_OK;
    }
    return ch_graph_read_kernel(context, &params, attributes, count, op);
}

static ch_status read_allocation_node(CUgraphNode node, struct ch_graph *graph)
{
    CUDA_MEM_ALLOC_NODE_PARAMS params = {0};
    CH_TRY(CH_DRIVER(cuGraphMemAllocNodeGetParams, node, &params));
    struct ch_allocation allocation = {.base = params.dptr,
                                       .size = params.bytesize,
                                       .kind = CH_MEMORY_GRAPH,
                                       .device = params.poolProps.location.id};
    return ch_vector_push(&graph->allocations, allocation);
}

static ch_status read_free_node(CUgraphNode node, struct ch_graph *graph)
{
    CUdeviceptr base = 0;
    CH_TRY(CH_DRIVER(cuGraphMemFreeNodeGetParams, node, &base));
    for (size_t i = 0; i < graph->allocations.count; i++) {
        struct ch_allocation *allocation = &graph->allocations.items[i];
        if (allocation->base == base && !allocation->is_scratch) {
            allocation->is_scratch = true;
            return CH_OK;
        }
    }
    graph->obstacle = "frees memory that it has not allocated";
    return CH_OK;
}

static ch_status note_odd_node(CUgraphNodeType type, struct ch_graph *graph)
{
    graph->obstacle = odd_node;
    graph->may_block |= type == CU_GRAPH_NODE_TYPE_HOST ||
                        type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT ||
                        type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP;
    return CH_OK;
}

/* Leaves `op` opaque for a node that is not a step. */
static ch_status read_node(struct ch_context *context, CUgraphNode node, CUgraphNodeType type,
                           struct ch_graph *graph, struct ch_op *op)
{
    if (type == CU_GRAPH_NODE_TYPE_KERNEL)
        return read_kernel_node(context, node, graph, op);
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        CUDA_MEMCPY3D params = {0};
        CH_TRY(CH_DRIVER(cuGraphMemcpyNodeGetParams, node, &params));
        CH_TRY(ch_graph_note_copy(graph, node, &params));
        return ch_op_from_copy_3d(&params, op) ? CH_OK : note_odd_node(type, graph);
    }
    if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
        CUDA_MEMSET_NODE_PARAMS params = {0};
        CH_TRY(CH_DRIVER(cuGraphMemsetNodeGetParams, node, &params));
        *op = ch_graph_read_fill(&params);
        return ch_graph_note_fill(graph, node, &params);
    }
    if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        return read_allocation_node(node, graph);
    if (type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        return read_free_node(node, graph);
    /* Events only order work, and a replay runs it in the order of its launching. */
    graph->waits_for_events |= type == CU_GRAPH_NODE_TYPE_WAIT_EVENT;
    bool does_nothing = type == CU_GRAPH_NODE_TYPE_EMPTY || type == CU_GRAPH_NODE_TYPE_WAIT_EVENT ||
                        type == CU_GRAPH_NODE_TYPE_EVENT_RECORD;
    return does_nothing ? CH_OK : note_odd_node(type, graph);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the program has nested its graphs
static ch_status add_node(struct ch_context *context, CUgraphNode node, CUgraphNode parent,
                          struct ch_graph *graph)
{
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CH_TRY(CH_DRIVER(cuGraphNodeGetType, node, &type));
    if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
        CUgraph child = NULL;
        graph->has_child = true;
        CH_TRY(CH_DRIVER(cuGraphChildGraphNodeGetGraph, node, &child));
        return ch_graph_walk(context, child, parent ? parent : node, graph);
    }
    struct ch_op op = {.kind = CH_OP_OPAQUE};
    CH_TRY(read_node(context, node, type, graph, &op));
    if (op.kind == CH_OP_OPAQUE)
        return CH_OK;
    CH_TRY(ch_vector_reserve(&graph->steps, 1));
    struct ch_graph_step step = {.node = node, .parent = parent, .is_enabled = true};
    CH_TRY(ch_op_clone(&op, &step.op));
    graph->steps.items[graph->steps.count++] = step;
    return CH_OK;
}

/* Kahn's algorithm. Each node's outgoing edges form a chain through `next_edge`, counted from 1. */
struct topology {
    size_t node_count, edge_count;
    CUgraphNode *nodes, *from, *to;
    CUgraphEdgeData *edge_data;
    struct vertex {
        size_t waits_for, first_edge;
    } * vertices;
    size_t *next_edge, *order;
    struct ch_map vertex_of;
};

static ch_status read_topology(CUgraph source, struct topology *t)
{
    CH_TRY(CH_DRIVER(cuGraphGetNodes, source, NULL, &t->node_count));
    CH_TRY(CH_DRIVER(cuGraphGetEdges_v2, source, NULL, NULL, NULL, &t->edge_count));
    t->nodes = calloc(t->node_count + 2 * t->edge_count + 1, sizeof(CUgraphNode));
    t->edge_data = calloc(t->edge_count + 1, sizeof *t->edge_data);
    t->vertices = calloc(t->node_count + 1, sizeof *t->vertices);
    t->next_edge = calloc(t->edge_count + t->node_count + 1, sizeof *t->next_edge);
    if (!t->nodes || !t->edge_data || !t->vertices || !t->next_edge)
        return ch_fail_memory();
    t->from = t->nodes + t->node_count;
    t->to = t->from + t->edge_count;
    t->order = t->next_edge + t->edge_count;
    if (t->node_count)
        CH_TRY(CH_DRIVER(cuGraphGetNodes, source, t->nodes, &t->node_count));
    if (t->edge_count)
        CH_TRY(CH_DRIVER(cuGraphGetEdges_v2, source, t->from, t->to, t->edge_data, &t->edge_count));
    for (size_t i = 0; i < t->node_count; i++)
        CH_TRY(ch_map_put(&t->vertex_of, (uintptr_t)t->nodes[i], &t->vertices[i]));
    return CH_OK;
}

static ch_status sort_topology(struct topology *t, bool *is_chain)
{
    for (size_t edge = t->edge_count; edge-- > 0;) {
        struct vertex *from = ch_map_get(&t->vertex_of, (uintptr_t)t->from[edge]);
        struct vertex *to = ch_map_get(&t->vertex_of, (uintptr_t)t->to[edge]);
        if (!from || !to)
            return ch_fail(CH_EVENDOR, "the graph has an edge to a node that it does not list");
        to->waits_for++;
        t->next_edge[edge] = from->first_edge;
        from->first_edge = edge + 1;
    }
    size_t sorted = 0;
    for (size_t i = 0; i < t->node_count; i++)
        if (!t->vertices[i].waits_for)
            t->order[sorted++] = i;
    for (size_t i = 0; i < sorted; i++) {
        *is_chain &= sorted == i + 1;
        for (size_t edge = t->vertices[t->order[i]].first_edge; edge;
             edge = t->next_edge[edge - 1]) {
            struct vertex *to = ch_map_get(&t->vertex_of, (uintptr_t)t->to[edge - 1]);
            if (!--to->waits_for)
                t->order[sorted++] = (size_t)(to - t->vertices);
        }
    }
    return sorted == t->node_count ? CH_OK : ch_fail(CH_EVENDOR, "the graph has a cycle");
}

// NOLINTNEXTLINE(misc-no-recursion)
ch_status ch_graph_walk(struct ch_context *context, CUgraph source, CUgraphNode parent,
                        struct ch_graph *graph)
{
    struct topology topology = {0};
    ch_status status = read_topology(source, &topology);
    if (status == CH_OK)
        status = sort_topology(&topology, &graph->is_chain);
    for (size_t i = 0; status == CH_OK && i < topology.node_count; i++)
        status = add_node(context, topology.nodes[topology.order[i]], parent, graph);
    free(topology.nodes);
    free(topology.edge_data);
    free(topology.vertices);
    free(topology.next_edge);
    ch_map_free(&topology.vertex_of, NULL);
    return status;
}
