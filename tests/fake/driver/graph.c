/* Graphs. A node depends only on older ones, so they run in the order in which they were added. */
#include "fake/driver/gpu.h"

#include <string.h>

enum { MAX_NODES = 32, MAX_DEPENDENCIES = 4 };

struct CUgraphNode_st {
    CUgraphNodeType type;
    uint32_t index;
    struct fake_work work;
    CUgraph child;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation;
    void *parameters[FAKE_MAX_PARAMETERS];
    CUgraphNode dependencies[MAX_DEPENDENCIES];
    size_t dependency_count;
};

struct CUgraph_st {
    struct fake_object object;
    struct CUgraphNode_st nodes[MAX_NODES];
    size_t count;
    uint32_t id;
};

struct CUgraphExec_st {
    struct fake_object object;
    struct step {
        CUgraphNode origin;
        struct fake_work work;
        uint64_t first_bytes;
        CUdeviceptr allocated;
        bool is_disabled;
    } steps[MAX_NODES];
    size_t count;
    uint32_t id;
};

static uint32_t last_id;

CUgraph fake_create_graph(void)
{
    CUgraph graph = fake_create(FAKE_TYPE_GRAPH, sizeof *graph, NULL);
    graph->id = ++last_id;
    return graph;
}

static CUgraphNodeType type_of(const struct fake_work *work)
{
    static const CUgraphNodeType types[] = {
        [FAKE_NOTHING] = CU_GRAPH_NODE_TYPE_EMPTY,     [FAKE_LAUNCH] = CU_GRAPH_NODE_TYPE_KERNEL,
        [FAKE_COPY] = CU_GRAPH_NODE_TYPE_MEMCPY,       [FAKE_FILL] = CU_GRAPH_NODE_TYPE_MEMSET,
        [FAKE_HOST] = CU_GRAPH_NODE_TYPE_HOST,         [FAKE_WAIT] = CU_GRAPH_NODE_TYPE_WAIT_EVENT,
        [FAKE_VALUE] = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP};
    return types[work->kind];
}

static CUgraphNode add_node(CUgraph handle, const CUgraphNode *dependencies, size_t count,
                            const struct fake_work *work)
{
    CUgraph graph = fake_checked(handle, FAKE_TYPE_GRAPH);
    if (graph->count == MAX_NODES || count > MAX_DEPENDENCIES)
        fake_fail("the graph is too large");
    CUgraphNode node = &graph->nodes[graph->count++];
    *node =
        (struct CUgraphNode_st){.type = type_of(work), .work = *work, .dependency_count = count};
    node->index = (uint32_t)(node - graph->nodes);
    for (size_t i = 0; i < count; i++)
        node->dependencies[i] = dependencies[i];
    return node;
}

void fake_capture(CUgraph graph, const struct fake_work *work)
{
    CUgraphNode last = graph->count ? &graph->nodes[graph->count - 1] : NULL;
    add_node(graph, &last, last != NULL, work);
}

void fake_capture_allocation(CUgraph graph, struct fake_block *block)
{
    fake_capture(graph, &(struct fake_work){.kind = FAKE_NOTHING});
    CUgraphNode node = &graph->nodes[graph->count - 1];
    node->type = CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    node->allocation = (CUDA_MEM_ALLOC_NODE_PARAMS){.bytesize = block->bytes, .dptr = block->base};
    block->access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

#define ADD_NODE(p, ...)                                                                           \
    (*(p)->phGraphNode = add_node((p)->hGraph, (p)->dependencies, (p)->numDependencies,            \
                                  &(struct fake_work){__VA_ARGS__}))

static CUresult pack_node(struct fake_launch *launch, const CUDA_KERNEL_NODE_PARAMS *given)
{
    *launch = (struct fake_launch){.grid = {given->gridDimX, given->gridDimY, given->gridDimZ},
                                   .block = {given->blockDimX, given->blockDimY, given->blockDimZ},
                                   .shared_bytes = given->sharedMemBytes};
    return fake_pack_launch(launch, given->func ? given->func : (CUfunction)given->kern,
                            given->kernelParams, given->extra);
}

FAKE_API(cuGraphCreate, FAKE_DRIVER, phGraph, flags)
{
    *p->phGraph = fake_create_graph();
    return CUDA_SUCCESS;
}

/* Wipes the nodes, so that whoever kept a pointer into them gets nothing. */
FAKE_API(cuGraphDestroy, FAKE_DRIVER | FAKE_RELEASES, hGraph)
{
    CUgraph graph = fake_checked(p->hGraph, FAKE_TYPE_GRAPH);
    memset(graph->nodes, 0, sizeof graph->nodes);
    fake_destroy(graph);
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphAddKernelNode_v2, FAKE_CONTEXT, phGraphNode, hGraph, dependencies, numDependencies,
         nodeParams)
{
    struct fake_launch launch;
    FAKE_TRY(pack_node(&launch, p->nodeParams));
    ADD_NODE(p, .kind = FAKE_LAUNCH, .launch = launch);
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphAddMemcpyNode, FAKE_CONTEXT, phGraphNode, hGraph, dependencies, numDependencies,
         copyParams, ctx)
{
    ADD_NODE(p, .kind = FAKE_COPY, .copy = *p->copyParams);
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphAddMemsetNode, FAKE_CONTEXT, phGraphNode, hGraph, dependencies, numDependencies,
         memsetParams, ctx)
{
    ADD_NODE(p, .kind = FAKE_FILL, .fill = *p->memsetParams);
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphAddEmptyNode, FAKE_DRIVER, phGraphNode, hGraph, dependencies, numDependencies)
{
    ADD_NODE(p, .kind = FAKE_NOTHING);
    return CUDA_SUCCESS;
}

/* A semaphore's handle is the address of its count. Only the first is waited for. */
FAKE_API(cuGraphAddExternalSemaphoresWaitNode, FAKE_CONTEXT, phGraphNode, hGraph, dependencies,
         numDependencies, nodeParams)
{
    CUgraphNode node =
        ADD_NODE(p, .kind = FAKE_VALUE,
                 .value = {(uintptr_t)p->nodeParams->extSemArray[0],
                           (uint32_t)p->nodeParams->paramsArray->params.fence.value});
    node->type = CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT;
    return CUDA_SUCCESS;
}

/* The child is shared, not cloned, so a test must keep it. */
FAKE_API(cuGraphAddChildGraphNode, FAKE_DRIVER, phGraphNode, hGraph, dependencies, numDependencies,
         childGraph)
{
    CUgraphNode node = ADD_NODE(p, .kind = FAKE_NOTHING);
    node->type = CU_GRAPH_NODE_TYPE_GRAPH;
    node->child = fake_checked(p->childGraph, FAKE_TYPE_GRAPH);
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphAddMemAllocNode, FAKE_CONTEXT, phGraphNode, hGraph, dependencies, numDependencies,
         nodeParams)
{
    const struct fake_block *block = fake_allocate(FAKE_DEVICE, p->nodeParams->bytesize);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    p->nodeParams->dptr = block->base;
    CUgraphNode node = ADD_NODE(p, .kind = FAKE_NOTHING);
    node->type = CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    node->allocation = *p->nodeParams;
    return CUDA_SUCCESS;
}

/* The memory stays, so that a test can see that no replay has written there. */
FAKE_API(cuGraphAddMemFreeNode, FAKE_CONTEXT, phGraphNode, hGraph, dependencies, numDependencies,
         dptr)
{
    CUgraphNode node = ADD_NODE(p, .kind = FAKE_NOTHING);
    node->type = CU_GRAPH_NODE_TYPE_MEM_FREE;
    node->allocation.dptr = p->dptr;
    return CUDA_SUCCESS;
}

/* Newest first: the real driver promises no order. */
FAKE_API(cuGraphGetNodes, FAKE_DRIVER, hGraph, nodes, numNodes)
{
    CUgraph graph = fake_checked(p->hGraph, FAKE_TYPE_GRAPH);
    for (size_t i = 0; p->nodes && i < *p->numNodes; i++)
        p->nodes[i] = i < graph->count ? &graph->nodes[graph->count - 1 - i] : NULL;
    *p->numNodes = p->nodes ? CH_MIN(*p->numNodes, graph->count) : graph->count;
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphGetEdges_v2, FAKE_DRIVER, hGraph, from, to, edgeData, numEdges)
{
    CUgraph graph = fake_checked(p->hGraph, FAKE_TYPE_GRAPH);
    size_t count = 0;
    for (CUgraphNode node = graph->nodes; node < graph->nodes + graph->count; node++)
        for (size_t i = 0; i < node->dependency_count; i++, count++) {
            if (!p->from || count >= *p->numEdges)
                continue;
            p->from[count] = node->dependencies[i];
            p->to[count] = node;
            if (p->edgeData)
                p->edgeData[count] = (CUgraphEdgeData){0};
        }
    *p->numEdges = p->from ? CH_MIN(*p->numEdges, count) : count;
    return CUDA_SUCCESS;
}

static CUresult check_type(CUgraphNode node, CUgraphNodeType type)
{
    return node->type == type ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

FAKE_API(cuGraphNodeGetType, FAKE_DRIVER, hNode, type)
{
    *p->type = p->hNode->type;
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphKernelNodeGetParams_v2, FAKE_DRIVER, hNode, nodeParams)
{
    FAKE_TRY(check_type(p->hNode, CU_GRAPH_NODE_TYPE_KERNEL));
    struct fake_launch *launch = &p->hNode->work.launch;
    CUfunction function = fake_checked(launch->function, FAKE_TYPE_FUNCTION);
    size_t offset, size;
    for (size_t i = 0; fake_parameter(function->kernel, i, &offset, &size); i++)
        p->hNode->parameters[i] = launch->arguments + offset;
    *p->nodeParams = (CUDA_KERNEL_NODE_PARAMS){.func = function,
                                               .gridDimX = launch->grid[0],
                                               .gridDimY = launch->grid[1],
                                               .gridDimZ = launch->grid[2],
                                               .blockDimX = launch->block[0],
                                               .blockDimY = launch->block[1],
                                               .blockDimZ = launch->block[2],
                                               .sharedMemBytes = launch->shared_bytes,
                                               .kernelParams = p->hNode->parameters,
                                               .ctx = function->object.context};
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphKernelNodeGetAttribute, FAKE_DRIVER, hNode, attr, value_out)
{
    FAKE_TRY(check_type(p->hNode, CU_GRAPH_NODE_TYPE_KERNEL));
    const struct fake_launch *launch = &p->hNode->work.launch;
    memset(p->value_out, 0, sizeof *p->value_out);
    if (p->attr == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW)
        p->value_out->accessPolicyWindow.num_bytes = launch->cached_bytes;
    if (p->attr == CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
        p->value_out->sharedMemCarveout = launch->carveout;
    if (p->attr == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        p->value_out->cooperative = launch->is_cooperative;
    if (p->attr == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
        p->value_out->deviceUpdatableKernelNode.deviceUpdatable = launch->is_updatable;
    if (p->attr == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && launch->cluster) {
        p->value_out->clusterDim.x = launch->cluster;
        p->value_out->clusterDim.y = p->value_out->clusterDim.z = 1;
    }
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphMemcpyNodeGetParams, FAKE_DRIVER, hNode, nodeParams)
{
    *p->nodeParams = p->hNode->work.copy;
    return check_type(p->hNode, CU_GRAPH_NODE_TYPE_MEMCPY);
}

FAKE_API(cuGraphMemsetNodeGetParams, FAKE_DRIVER, hNode, nodeParams)
{
    *p->nodeParams = p->hNode->work.fill;
    return check_type(p->hNode, CU_GRAPH_NODE_TYPE_MEMSET);
}

FAKE_API(cuGraphChildGraphNodeGetGraph, FAKE_DRIVER, hNode, phGraph)
{
    *p->phGraph = p->hNode->child;
    return check_type(p->hNode, CU_GRAPH_NODE_TYPE_GRAPH);
}

FAKE_API(cuGraphMemFreeNodeGetParams, FAKE_DRIVER, hNode, dptr_out)
{
    *p->dptr_out = p->hNode->allocation.dptr;
    return check_type(p->hNode, CU_GRAPH_NODE_TYPE_MEM_FREE);
}

FAKE_API(cuGraphMemAllocNodeGetParams, FAKE_DRIVER, hNode, params_out)
{
    *p->params_out = p->hNode->allocation;
    return check_type(p->hNode, CU_GRAPH_NODE_TYPE_MEM_ALLOC);
}

static void flatten(CUgraphExec exec, CUgraph handle)
{
    CUgraph graph = fake_checked(handle, FAKE_TYPE_GRAPH);
    for (CUgraphNode node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (exec->count == MAX_NODES)
            fake_fail("the graph is too large");
        if (node->child)
            flatten(exec, node->child);
        else
            exec->steps[exec->count++] = (struct step){
                .origin = node,
                .work = node->work,
                .first_bytes = fake_bytes_of(&node->work),
                .allocated =
                    node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC ? node->allocation.dptr : 0};
    }
}

FAKE_API(cuGraphInstantiateWithFlags, FAKE_CONTEXT, phGraphExec, hGraph, flags)
{
    *p->phGraphExec =
        fake_create(FAKE_TYPE_EXEC, sizeof(struct CUgraphExec_st), fake_current_context());
    (*p->phGraphExec)->id = ++last_id;
    last_id++; /* as the real driver does */
    flatten(*p->phGraphExec, p->hGraph);
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphExecDestroy, FAKE_DRIVER, hGraphExec)
{
    fake_destroy(fake_checked(p->hGraphExec, FAKE_TYPE_EXEC));
    return CUDA_SUCCESS;
}

/* The steps go on being named by the nodes of the graph that was instantiated. */
FAKE_API(cuGraphExecUpdate_v2, FAKE_CONTEXT, hGraphExec, hGraph, resultInfo)
{
    CUgraphExec exec = fake_checked(p->hGraphExec, FAKE_TYPE_EXEC);
    struct CUgraphExec_st update = {0};
    flatten(&update, p->hGraph);
    bool fits = update.count == exec->count;
    for (size_t i = 0; fits && i < exec->count; i++)
        fits = update.steps[i].work.kind == exec->steps[i].work.kind;
    for (size_t i = 0; fits && i < exec->count; i++)
        exec->steps[i].work = update.steps[i].work;
    p->resultInfo->result =
        fits ? CU_GRAPH_EXEC_UPDATE_SUCCESS : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    return fits ? CUDA_SUCCESS : CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
}

static struct step *step_of(CUgraphExec handle, CUgraphNode node)
{
    CUgraphExec exec = fake_checked(handle, FAKE_TYPE_EXEC);
    for (size_t i = 0; i < exec->count; i++)
        if (exec->steps[i].origin == node)
            return &exec->steps[i];
    fake_fail("%s was given a node of another graph", fake_current_function());
}

FAKE_API(cuGraphExecKernelNodeSetParams_v2, FAKE_CONTEXT, hGraphExec, hNode, nodeParams)
{
    struct fake_launch launch;
    FAKE_TRY(pack_node(&launch, p->nodeParams));
    step_of(p->hGraphExec, p->hNode)->work.launch = launch;
    return CUDA_SUCCESS;
}

void fake_set_kernel_node_v1(const void *parameters)
{
    cuGraphExecKernelNodeSetParams_v2_params call;
    CUDA_KERNEL_NODE_PARAMS kernel = {0};
    memcpy(&call, parameters, sizeof call);
    memcpy(&kernel, call.nodeParams, sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
    call.nodeParams = &kernel;
    run_cuGraphExecKernelNodeSetParams_v2(&call);
}

void fake_update_from_device(CUgraphExec exec, size_t node, const void *arguments, size_t bytes)
{
    fake_lock();
    struct fake_launch *launch = &exec->steps[node].work.launch;
    if (!launch->is_updatable)
        fake_fail("kernels cannot update node %zu", node);
    memcpy(launch->arguments, arguments, bytes);
    fake_unlock();
}

FAKE_API(cuGraphExecMemsetNodeSetParams, FAKE_CONTEXT, hGraphExec, hNode, memsetParams, ctx)
{
    step_of(p->hGraphExec, p->hNode)->work.fill = *p->memsetParams;
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphExecMemcpyNodeSetParams, FAKE_CONTEXT, hGraphExec, hNode, copyParams, ctx)
{
    step_of(p->hGraphExec, p->hNode)->work.copy = *p->copyParams;
    return CUDA_SUCCESS;
}

static void set_child(CUgraphExec exec, CUgraphNode node, CUgraph child)
{
    struct CUgraphExec_st update = {0};
    flatten(&update, child);
    for (size_t i = 0; i < update.count; i++)
        step_of(exec, &node->child->nodes[i])->work = update.steps[i].work;
}

FAKE_API(cuGraphExecChildGraphNodeSetParams, FAKE_CONTEXT, hGraphExec, hNode, childGraph)
{
    set_child(p->hGraphExec, p->hNode, p->childGraph);
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphExecNodeSetParams, FAKE_CONTEXT, hGraphExec, hNode, nodeParams)
{
    const CUgraphNodeParams *given = p->nodeParams;
    if (given->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        set_child(p->hGraphExec, p->hNode, given->graph.graph);
        return CUDA_SUCCESS;
    }
    struct fake_work *work = &step_of(p->hGraphExec, p->hNode)->work;
    if (given->type == CU_GRAPH_NODE_TYPE_KERNEL) {
        CUDA_KERNEL_NODE_PARAMS kernel;
        memcpy(&kernel, &given->kernel, sizeof kernel);
        return pack_node(&work->launch, &kernel);
    }
    if (given->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        work->copy = given->memcpy.copyParams;
    else
        memcpy(&work->fill, &given->memset, sizeof work->fill);
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphNodeSetEnabled, FAKE_CONTEXT, hGraphExec, hNode, isEnabled)
{
    step_of(p->hGraphExec, p->hNode)->is_disabled = !p->isEnabled;
    return CUDA_SUCCESS;
}

static CUresult submit_step(CUgraphExec exec, size_t index, CUstream stream)
{
    struct fake_work work = exec->steps[index].work;
    struct fake_block *allocated = fake_block_at(exec->steps[index].allocated);
    if (allocated)
        allocated->access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    work.graph_node = (uint64_t)exec->id << 32 | index;
    work.first_bytes = exec->steps[index].first_bytes;
    FAKE_TRY(fake_submit(stream, &work));
    /* CUPTI has the GPU write the copy's time to an address that only kernel tracing sets. */
    if (work.kind == FAKE_COPY && !fake_stream(stream)->capture && fake_traces_only_copies())
        exec->object.context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphLaunch, FAKE_CONTEXT, hGraph, hStream)
{
    CUgraphExec exec = fake_checked(p->hGraph, FAKE_TYPE_EXEC);
    fake_note_graph_launch(exec->object.context);
    for (size_t i = 0; i < exec->count; i++)
        if (!exec->steps[i].is_disabled)
            FAKE_TRY(submit_step(exec, i, p->hStream));
    return CUDA_SUCCESS;
}

CUptiResult fake_graph_node_id(CUgraphNode node, uint64_t *id)
{
    fake_lock();
    *id = (uint64_t)UINT32_MAX << 32 | node->index; /* the high half is never an executable's */
    fake_unlock();
    return CUPTI_SUCCESS;
}

CUptiResult fake_graph_id(CUgraph graph, uint32_t *id)
{
    fake_lock();
    *id = ((CUgraph)fake_checked(graph, FAKE_TYPE_GRAPH))->id;
    fake_unlock();
    return CUPTI_SUCCESS;
}

CUptiResult fake_graph_exec_id(CUgraphExec exec, uint32_t *id)
{
    fake_lock();
    *id = ((CUgraphExec)fake_checked(exec, FAKE_TYPE_EXEC))->id;
    fake_unlock();
    return CUPTI_SUCCESS;
}
