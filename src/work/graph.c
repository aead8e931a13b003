#include "work/graph.h"

static struct ch_map graphs;
static bool has_device_launches;

static const char *const lost_track = "was changed in a way that could not be followed";

static void free_steps(struct ch_graph *graph)
{
    for (size_t i = 0; i < graph->steps.count; i++)
        ch_op_release(&graph->steps.items[i].op);
    ch_vector_free(&graph->steps);
    ch_vector_free(&graph->new_transfers);
}

static void free_graph(void *graph)
{
    if (graph)
        free_steps(graph);
    free(graph);
}

static struct ch_allocation *find_scratch_beside(const struct ch_allocation *allocation)
{
    struct ch_allocation *below = ch_registry_find(allocation->base - 1, 1);
    struct ch_allocation *above = ch_registry_find(allocation->base + allocation->size, 1);
    if (below && below->is_scratch)
        return below;
    return above && above->is_scratch ? above : NULL;
}

/* Allocations whose lives do not overlap may share addresses, and are then one to a replay. So are
 * those that touch, since a pointer to the end of one is also one to the start of the next. */
static ch_status register_allocation(struct ch_allocation allocation)
{
    for (struct ch_allocation *old;
         allocation.is_scratch && ((old = ch_registry_find(allocation.base, allocation.size)) ||
                                   (old = find_scratch_beside(&allocation)));) {
        CUdeviceptr end = CH_MAX(allocation.base + allocation.size, old->base + old->size);
        if (old->is_scratch) {
            allocation.base = CH_MIN(allocation.base, old->base);
            allocation.size = end - allocation.base;
        }
        ch_registry_remove(old);
    }
    return ch_registry_add(&allocation);
}

/* Those that outlive the graph come last, so that they replace any that they overlap. */
static void register_allocations(struct ch_graph *graph)
{
    for (int is_scratch = 1; is_scratch >= 0; is_scratch--) {
        for (size_t i = 0; i < graph->allocations.count; i++) {
            struct ch_allocation allocation = graph->allocations.items[i];
            if (allocation.is_scratch == is_scratch &&
                (register_allocation(allocation) != CH_OK || !is_scratch))
                graph->obstacle = "allocates memory that it does not free";
        }
    }
    graph->allocates = graph->allocations.count;
    ch_vector_free(&graph->allocations);
}

static struct ch_graph read_graph(struct ch_context *context, CUgraph source, CUgraphNode parent)
{
    struct ch_graph graph = {.context = context->handle, .is_chain = true};
    if (ch_graph_walk(context, source, parent, &graph) != CH_OK) {
        free_steps(&graph);
        graph.obstacle = "could not be read";
        graph.may_block = true;
    }
    register_allocations(&graph);
    return graph;
}

void ch_graph_instantiate(struct ch_context *context, CUgraphExec handle, CUgraph source,
                          bool is_device_launched)
{
    ch_graph_destroy(handle);
    has_device_launches |= is_device_launched;
    struct ch_graph *graph = malloc(sizeof *graph);
    if (!graph)
        return;
    *graph = read_graph(context, source, NULL);
    if (ch_map_put(&graphs, (uintptr_t)handle, graph) != CH_OK)
        free_graph(graph);
}

static struct ch_graph *find(CUgraphExec handle)
{
    return ch_map_get(&graphs, (uintptr_t)handle);
}

/*
 * After an update the program still names nodes by their handles in the first graph, and disabled
 * ones stay disabled. The driver does not say how it paired the old nodes with the new, so that is
 * known only where they are the same nodes, or form a chain.
 */
static bool inherit(const struct ch_graph_step *old, struct ch_graph *new, bool is_chain)
{
    bool is_paired = true, has_disabled = false;
    for (size_t i = 0; i < new->steps.count; i++) {
        is_paired &= is_chain || old[i].node == new->steps.items[i].node;
        has_disabled |= !old[i].is_enabled;
    }
    for (size_t i = 0; i < new->steps.count; i++) {
        struct ch_graph_step *step = &new->steps.items[i];
        step->node = is_paired ? old[i].node : NULL;
        step->parent = is_paired ? old[i].parent : NULL;
        step->is_enabled = old[i].is_enabled;
    }
    return is_paired || !has_disabled;
}

/* Replaces `count` steps from `first` with those of `source`. */
static void replace_steps(struct ch_context *context, struct ch_graph *graph, size_t first,
                          size_t count, CUgraph source)
{
    struct ch_graph new = read_graph(context, source, NULL);
    bool fits = new.steps.count == count;
    bool is_paired = fits && (!count || inherit(graph->steps.items + first, &new, new.is_chain));
    if (new.obstacle || !is_paired)
        graph->obstacle = new.obstacle ? new.obstacle : lost_track;
    graph->may_block |= new.may_block;
    /* Even a graph that is never replayed must show its excluded kernels. */
    for (size_t i = 0; fits && i < count; i++) {
        new.steps.items[i].is_enabled |= !is_paired;
        struct ch_graph_step old = graph->steps.items[first + i];
        graph->steps.items[first + i] = new.steps.items[i];
        new.steps.items[i] = old;
    }
    for (size_t i = 0; i < new.new_transfers.count; i++)
        if (ch_vector_push(&graph->new_transfers, new.new_transfers.items[i]) != CH_OK)
            graph->new_transfers.count = new.new_transfers.count = 0;
    free_steps(&new);
}

void ch_graph_update(struct ch_context *context, CUgraphExec handle, CUgraph source)
{
    struct ch_graph *graph = find(handle);
    if (graph)
        replace_steps(context, graph, 0, graph->steps.count, source);
}

void ch_graph_set_child(struct ch_context *context, CUgraphExec handle, CUgraphNode node,
                        CUgraph source)
{
    struct ch_graph *graph = find(handle);
    if (!graph)
        return;
    size_t first = 0, count = 0;
    for (size_t i = graph->steps.count; i-- > 0;) {
        if (graph->steps.items[i].parent == node) {
            first = i;
            count++;
        }
    }
    replace_steps(context, graph, first, count, source);
}

void ch_graph_clear_new_transfers(CUgraphExec handle)
{
    struct ch_graph *graph = find(handle);
    if (graph)
        graph->new_transfers.count = 0;
}

void ch_graph_obstruct(CUgraphExec handle)
{
    struct ch_graph *graph = find(handle);
    if (graph && !graph->obstacle)
        graph->obstacle = lost_track;
}

static struct ch_graph_step *find_step(CUgraphExec handle, CUgraphNode node)
{
    struct ch_graph *graph = find(handle);
    for (size_t i = 0; graph && i < graph->steps.count; i++)
        if (graph->steps.items[i].node == node)
            return &graph->steps.items[i];
    ch_graph_obstruct(handle);
    return NULL;
}

/* With no `op`, the new step could not be read. */
static void set_step(CUgraphExec handle, struct ch_graph_step *step, const struct ch_op *op)
{
    struct ch_op clone;
    if (!step || !op || ch_op_clone(op, &clone) != CH_OK) {
        ch_graph_obstruct(handle);
        return;
    }
    ch_op_release(&step->op);
    step->op = clone;
}

void ch_graph_set_kernel(struct ch_context *context, CUgraphExec handle, CUgraphNode node,
                         const CUDA_KERNEL_NODE_PARAMS *params)
{
    struct ch_graph_step *step = find_step(handle, node);
    if (!step || step->op.kind != CH_OP_KERNEL)
        return;
    const CUlaunchConfig *old = &step->op.launch.config;
    struct ch_op op;
    bool is_read = ch_graph_read_kernel(context, params, old->attrs, old->numAttrs, &op) == CH_OK;
    set_step(handle, step, is_read ? &op : NULL);
}

void ch_graph_set_copy(CUgraphExec handle, CUgraphNode node, const CUDA_MEMCPY3D *params)
{
    if (find(handle))
        (void)ch_graph_note_copy(find(handle), node, params);
    struct ch_op op;
    set_step(handle, find_step(handle, node), ch_op_from_copy_3d(params, &op) ? &op : NULL);
}

void ch_graph_set_fill(CUgraphExec handle, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *params)
{
    if (find(handle))
        (void)ch_graph_note_fill(find(handle), node, params);
    struct ch_op op = ch_graph_read_fill(params);
    set_step(handle, find_step(handle, node), &op);
}

void ch_graph_set_enabled(CUgraphExec handle, CUgraphNode node, bool is_enabled)
{
    struct ch_graph_step *step = find_step(handle, node);
    if (step)
        step->is_enabled = is_enabled;
}

void ch_graph_destroy(CUgraphExec handle)
{
    free_graph(ch_map_take(&graphs, (uintptr_t)handle));
}

const struct ch_graph *ch_graph_find(CUgraphExec handle)
{
    struct ch_graph *graph = find(handle);
    /* A kernel can launch a graph only from within one, which a replay is not. */
    if (graph && has_device_launches && !graph->obstacle)
        graph->obstacle = "may launch other graphs from the device";
    return graph;
}

static bool is_in_context(const void *graph, const void *context)
{
    return ((const struct ch_graph *)graph)->context == context;
}

void ch_graph_forget(CUcontext context)
{
    if (context) {
        ch_map_remove_where(&graphs, is_in_context, context, free_graph);
        return;
    }
    ch_map_free(&graphs, free_graph);
    has_device_launches = false;
}
