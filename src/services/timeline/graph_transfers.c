#include "services/timeline/graph_transfers.h"

#include "base/map.h"
#include "base/vector.h"
#include "record/writer.h"
#include "services/timeline/buffers.h"
#include "services/timeline/symbols.h"
#include "vendor/activity.h"

#include <pthread.h>

struct node {
    uint32_t index; /* the low half of CUPTI's id, which instantiating keeps */
    uint16_t from_kind, to_kind;
    uint64_t bytes;
};

struct graph {
    CH_VECTOR(struct node) nodes; /* its copies and fills */
    uint64_t changed_at;          /* the buffers' mark when a size or kind last changed */
    bool has_changed;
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

/* A child graph's nodes are numbered anew, so with one of those nothing is known. */
static void read_nodes(const struct ch_graph *source, struct graph *graph)
{
    for (size_t i = 0; source && !source->has_child && i < source->new_transfers.count; i++) {
        const struct ch_graph_transfer *transfer = &source->new_transfers.items[i];
        uint64_t id = 0;
        bool has_id = ch_activity.cuptiGetGraphNodeId(transfer->node, &id) == CUPTI_SUCCESS;
        struct node node = {.index = (uint32_t)id, .bytes = transfer->bytes};
        if (transfer->is_copy) {
            node.from_kind = kind_of(transfer->from_type, transfer->from);
            node.to_kind = kind_of(transfer->to_type, transfer->to);
        }
        if (!has_id || ch_vector_push(&graph->nodes, node) != CH_OK) {
            graph->nodes.count = 0;
            return;
        }
    }
}

static void lose_track(struct graph *graph)
{
    graph->nodes.count = 0;
    graph->has_changed = true;
}

static void free_graph(struct graph *graph)
{
    if (graph)
        ch_vector_free(&graph->nodes);
    free(graph);
}

/* With the lock held. Takes `graph`, which may be NULL. */
static void keep(CUgraphExec handle, struct graph *graph)
{
    if (!graph || ch_map_put(&graphs, graph->id, graph) != CH_OK)
        free_graph(graph);
    else if (ch_map_put(&living, (uintptr_t)handle, graph) != CH_OK)
        lose_track(graph);
}

static struct graph *new_graph(CUgraphExec handle)
{
    uint32_t id = 0;
    bool has_id = ch_activity.cuptiGetGraphExecId(handle, &id) == CUPTI_SUCCESS;
    struct graph *graph = has_id ? calloc(1, sizeof *graph) : NULL;
    if (graph)
        graph->id = id;
    return graph;
}

static void add_graph(CUgraphExec handle, const struct ch_graph *source)
{
    for (size_t i = 0; source && ch_store_is_open() && i < source->steps.count; i++)
        if (source->steps.items[i].op.kind == CH_OP_KERNEL)
            ch_symbols_note_graph_kernel(source->steps.items[i].op.launch.kernel);
    struct graph *graph = new_graph(handle);
    if (graph)
        read_nodes(source, graph);
    pthread_mutex_lock(&lock);
    ch_map_take(&living, (uintptr_t)handle); /* one that went with its context */
    keep(handle, graph);
    pthread_mutex_unlock(&lock);
}

static struct node *find_node(struct graph *graph, uint32_t index)
{
    for (size_t i = 0; graph && i < graph->nodes.count; i++)
        if (graph->nodes.items[i].index == index)
            return &graph->nodes.items[i];
    return NULL;
}

/* Launches from before the change may not have reported yet, and cannot be told from later ones. */
static void change_node(struct graph *graph, struct node changed)
{
    struct node *node = find_node(graph, changed.index);
    if (!node) {
        lose_track(graph);
    } else if (node->bytes != changed.bytes || node->from_kind != changed.from_kind ||
               node->to_kind != changed.to_kind) {
        *node = changed;
        graph->has_changed = true;
        graph->changed_at = ch_buffers_mark();
    }
}

static void change(CUgraphExec handle, const struct node *nodes, size_t count)
{
    ch_buffers_collect();
    pthread_mutex_lock(&lock);
    struct graph *graph = ch_map_get(&living, (uintptr_t)handle);
    if (graph && !count)
        lose_track(graph);
    for (size_t i = 0; graph && i < count; i++)
        change_node(graph, nodes[i]);
    pthread_mutex_unlock(&lock);
}

/* Returns whether the change is worth reading. If not, the graph's sizes are no longer known. */
static bool expect_change(CUgraphExec handle)
{
    pthread_mutex_lock(&lock);
    struct graph *graph = ch_map_get(&living, (uintptr_t)handle);
    bool is_new = !graph, has_nodes = graph && graph->nodes.count;
    if (graph && !has_nodes)
        lose_track(graph);
    pthread_mutex_unlock(&lock);
    if (!is_new)
        return has_nodes;
    graph = new_graph(handle);
    if (graph)
        lose_track(graph);
    pthread_mutex_lock(&lock);
    keep(handle, graph);
    pthread_mutex_unlock(&lock);
    return false;
}

static void update(CUgraphExec handle, const struct ch_graph *source)
{
    if (!expect_change(handle))
        return;
    struct graph next = {0};
    read_nodes(source, &next);
    change(handle, next.nodes.items, next.nodes.count);
    ch_vector_free(&next.nodes);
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

void ch_graph_transfers_note(enum ch_graph_change what, CUgraphExec handle,
                             const struct ch_graph *graph)
{
    if (what == CH_GRAPH_MADE)
        add_graph(handle, graph);
    else if (what == CH_GRAPH_TRANSFERS_CHANGED)
        update(handle, graph);
    else
        destroy(handle);
}

static bool is_on_host(uint16_t kind)
{
    return kind == CH_STORAGE_PAGEABLE || kind == CH_STORAGE_PINNED;
}

/* With the lock held. */
static const struct node *node_of(struct graph *graph, const struct ch_gpu_span *span)
{
    const struct node *node = find_node(graph, (uint32_t)span->graph_node);
    return node && ch_buffers_are_back(graph->changed_at) ? node : NULL;
}

bool ch_graph_transfers_describe(struct ch_record_copy *copy)
{
    static const uint16_t directions[2][2] = {{CH_DIRECTION_DTOD, CH_DIRECTION_DTOH},
                                              {CH_DIRECTION_HTOD, CH_DIRECTION_HTOH}};
    pthread_mutex_lock(&lock);
    const struct node *node = node_of(ch_map_get(&graphs, copy->span.graph), &copy->span);
    if (node) {
        copy->bytes = node->bytes;
        copy->from_kind = node->from_kind;
        copy->to_kind = node->to_kind;
        copy->direction = directions[is_on_host(node->from_kind)][is_on_host(node->to_kind)];
    }
    pthread_mutex_unlock(&lock);
    return node != NULL;
}

uint64_t ch_graph_transfers_size(const struct ch_gpu_span *span, uint64_t reported)
{
    pthread_mutex_lock(&lock);
    struct graph *graph = ch_map_get(&graphs, span->graph);
    uint64_t bytes = reported;
    if (graph && (graph->has_changed || !reported)) {
        const struct node *node = node_of(graph, span);
        bytes = node ? node->bytes : 0;
    }
    pthread_mutex_unlock(&lock);
    return bytes;
}
