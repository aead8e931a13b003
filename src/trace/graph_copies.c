#include "trace/graph_copies.h"

#include "base/map.h"
#include "base/vector.h"
#include "trace/buffers.h"
#include "vendor/activity.h"

#include <cupti.h>
#include <pthread.h>

struct node {
    uint32_t index; /* the low half of CUPTI's id, which instantiating keeps */
    uint16_t from_kind, to_kind;
    uint64_t bytes;
};

struct graph {
    CH_VECTOR(struct node) copies;
    uint64_t changed_at; /* the buffers' mark when a size or kind last changed */
    uint64_t destroyed_at;
    uint32_t id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* before the buffers' */
static struct ch_map graphs;                             /* by CUPTI's id */
static struct ch_map living;                             /* the same, by handle */
static CH_VECTOR(struct graph *) destroyed;              /* whose records may be still to come */

static uint16_t kind_of(CUmemorytype type, CUdeviceptr address)
{
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED};
    unsigned found = 0, is_managed = 0;
    void *values[] = {&found, &is_managed};
    if (type == CU_MEMORYTYPE_ARRAY)
        return CH_STORAGE_ARRAY;
    if (CH_DRIVER_RAW(cuPointerGetAttributes, 2, names, values, address) != CUDA_SUCCESS)
        return CH_STORAGE_UNKNOWN;
    if (is_managed)
        return CH_STORAGE_MANAGED;
    /* The driver knows nothing yet of an address that the graph itself will allocate. */
    if (found == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_HOST)
        return found ? CH_STORAGE_PINNED : CH_STORAGE_PAGEABLE;
    return CH_STORAGE_DEVICE;
}

static struct node describe(uint64_t id, const CUDA_MEMCPY3D *copy)
{
    bool from_host = copy->srcMemoryType == CU_MEMORYTYPE_HOST;
    bool to_host = copy->dstMemoryType == CU_MEMORYTYPE_HOST;
    return (struct node){
        (uint32_t)id,
        kind_of(copy->srcMemoryType, from_host ? (uintptr_t)copy->srcHost : copy->srcDevice),
        kind_of(copy->dstMemoryType, to_host ? (uintptr_t)copy->dstHost : copy->dstDevice),
        copy->WidthInBytes * CH_MAX(copy->Height, 1) * CH_MAX(copy->Depth, 1)};
}

/* A child graph's nodes are numbered anew, so with one of those nothing is known. */
static bool add_node(struct graph *graph, CUgraphNode node)
{
    CUgraphNodeType type;
    CUDA_MEMCPY3D copy;
    uint64_t id = 0;
    if (CH_DRIVER_RAW(cuGraphNodeGetType, node, &type) != CUDA_SUCCESS ||
        type == CU_GRAPH_NODE_TYPE_GRAPH)
        return false;
    return type != CU_GRAPH_NODE_TYPE_MEMCPY ||
           (CH_DRIVER_RAW(cuGraphMemcpyNodeGetParams, node, &copy) == CUDA_SUCCESS &&
            ch_activity.cuptiGetGraphNodeId(node, &id) == CUPTI_SUCCESS &&
            ch_vector_push(&graph->copies, describe(id, &copy)) == CH_OK);
}

static void read_copies(CUgraph source, struct graph *graph)
{
    size_t count = 0;
    if (CH_DRIVER_RAW(cuGraphGetNodes, source, NULL, &count) != CUDA_SUCCESS || !count)
        return;
    CUgraphNode *nodes = calloc(count, sizeof *nodes);
    bool is_known = nodes && CH_DRIVER_RAW(cuGraphGetNodes, source, nodes, &count) == CUDA_SUCCESS;
    for (size_t i = 0; is_known && i < count; i++)
        is_known = add_node(graph, nodes[i]);
    if (!is_known)
        graph->copies.count = 0;
    free(nodes);
}

static void free_graph(struct graph *graph)
{
    if (graph)
        ch_vector_free(&graph->copies);
    free(graph);
}

static void add_graph(CUgraphExec handle, CUgraph source)
{
    struct graph *graph = calloc(1, sizeof *graph);
    if (graph && ch_activity.cuptiGetGraphExecId(handle, &graph->id) == CUPTI_SUCCESS)
        read_copies(source, graph);
    pthread_mutex_lock(&lock);
    ch_map_take(&living, (uintptr_t)handle); /* one that went with its context */
    if (!graph || !graph->copies.count || ch_map_put(&graphs, graph->id, graph) != CH_OK)
        free_graph(graph);
    else if (ch_map_put(&living, (uintptr_t)handle, graph) != CH_OK)
        graph->copies.count = 0;
    pthread_mutex_unlock(&lock);
}

static struct node *find_node(struct graph *graph, uint32_t index)
{
    for (size_t i = 0; graph && i < graph->copies.count; i++)
        if (graph->copies.items[i].index == index)
            return &graph->copies.items[i];
    return NULL;
}

/* Launches from before the change may not have reported yet, and cannot be told from later ones. */
static void change_node(struct graph *graph, struct node changed)
{
    struct node *node = find_node(graph, changed.index);
    if (node && node->bytes == changed.bytes && node->from_kind == changed.from_kind &&
        node->to_kind == changed.to_kind)
        return;
    if (node)
        *node = changed;
    else
        graph->copies.count = 0;
    graph->changed_at = ch_buffers_mark();
}

static void change(CUgraphExec handle, const struct node *nodes, size_t count)
{
    ch_buffers_collect();
    pthread_mutex_lock(&lock);
    struct graph *graph = ch_map_get(&living, (uintptr_t)handle);
    if (graph && !count)
        graph->copies.count = 0;
    for (size_t i = 0; graph && i < count; i++)
        change_node(graph, nodes[i]);
    pthread_mutex_unlock(&lock);
}

static void update(CUgraphExec handle, CUgraph source)
{
    struct graph next = {0};
    read_copies(source, &next);
    change(handle, next.copies.items, next.copies.count);
    ch_vector_free(&next.copies);
}

static void set_copy(CUgraphExec handle, CUgraphNode changed, const CUDA_MEMCPY3D *copy)
{
    uint64_t node_id = 0;
    bool is_known = ch_activity.cuptiGetGraphNodeId(changed, &node_id) == CUPTI_SUCCESS;
    struct node node = describe(node_id, copy);
    change(handle, &node, is_known);
}

static void destroy(CUgraphExec handle)
{
    pthread_mutex_lock(&lock);
    for (size_t i = destroyed.count; i-- > 0;) {
        if (ch_buffers_are_back(destroyed.items[i]->destroyed_at)) {
            free_graph(ch_map_take(&graphs, destroyed.items[i]->id));
            ch_vector_remove(&destroyed, i);
        }
    }
    struct graph *graph = ch_map_take(&living, (uintptr_t)handle);
    if (graph && ch_vector_push(&destroyed, graph) == CH_OK)
        graph->destroyed_at = ch_buffers_mark();
    pthread_mutex_unlock(&lock);
}

static bool has_copies(CUgraphExec handle)
{
    pthread_mutex_lock(&lock);
    bool is_known = ch_map_get(&living, (uintptr_t)handle);
    pthread_mutex_unlock(&lock);
    return is_known;
}

void ch_graph_copies_follow(const struct ch_call *call)
{
    const cuGraphInstantiateWithFlags_params *made =
        call->params; /* each way to instantiate starts so */
    const cuGraphExecMemcpyNodeSetParams_params *copy = call->params;
    const cuGraphExecNodeSetParams_params *any = call->params;
    CUgraphExec handle = any->hGraphExec; /* and the other calls, so */
    if (call->type->api == CH_API_cuGraphExecDestroy ? call->is_exit : !call->succeeded)
        return;
    switch (call->type->api) {
    case CH_API_cuGraphInstantiate:
    case CH_API_cuGraphInstantiate_v2:
    case CH_API_cuGraphInstantiateWithFlags:
    case CH_API_cuGraphInstantiateWithParams:
        add_graph(*made->phGraphExec, made->hGraph);
        break;
    case CH_API_cuGraphExecUpdate:
    case CH_API_cuGraphExecUpdate_v2:
        if (has_copies(handle))
            update(handle, CH_PARAMS(call, cuGraphExecUpdate_v2)->hGraph);
        break;
    case CH_API_cuGraphExecMemcpyNodeSetParams:
        if (has_copies(handle))
            set_copy(handle, copy->hNode, copy->copyParams);
        break;
    case CH_API_cuGraphExecNodeSetParams:
        if (any->nodeParams->type == CU_GRAPH_NODE_TYPE_MEMCPY && has_copies(handle))
            set_copy(handle, any->hNode, &any->nodeParams->memcpy.copyParams);
        break;
    case CH_API_cuGraphExecDestroy:
        if (has_copies(handle))
            destroy(handle);
        break;
    default:
        break;
    }
}

static bool is_on_host(uint16_t kind)
{
    return kind == CH_STORAGE_PAGEABLE || kind == CH_STORAGE_PINNED;
}

bool ch_graph_copies_describe(struct ch_record_copy *copy)
{
    static const uint16_t directions[2][2] = {{CH_DIRECTION_DTOD, CH_DIRECTION_DTOH},
                                              {CH_DIRECTION_HTOD, CH_DIRECTION_HTOH}};
    pthread_mutex_lock(&lock);
    struct graph *graph = ch_map_get(&graphs, copy->span.graph);
    const struct node *node = find_node(graph, (uint32_t)copy->span.graph_node);
    bool is_known = node && (!graph->changed_at || ch_buffers_are_back(graph->changed_at));
    if (is_known) {
        copy->bytes = node->bytes;
        copy->from_kind = node->from_kind;
        copy->to_kind = node->to_kind;
        copy->direction = directions[is_on_host(node->from_kind)][is_on_host(node->to_kind)];
    }
    pthread_mutex_unlock(&lock);
    return is_known;
}

bool ch_graph_copies_contradict(const struct ch_record_copy *copy)
{
    pthread_mutex_lock(&lock);
    struct graph *graph = ch_map_get(&graphs, copy->span.graph);
    const struct node *node = find_node(graph, (uint32_t)copy->span.graph_node);
    bool differs = node && graph->changed_at && node->bytes != copy->bytes;
    pthread_mutex_unlock(&lock);
    return differs;
}
