/* The driver API: instantiating graphs, updating and launching them. */
#include "sim/graph.h"

#include <stdlib.h>

static CUresult check_executable(CUgraphExec e)
{
    REQUIRE_VALID(handle_is(e, HANDLE_EXECUTABLE), "there is no such executable graph");
    return CUDA_SUCCESS;
}

static CUresult check_complete(const struct graph *g)
{
    if (g->captures)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "a stream is still capturing into the graph");
    for (size_t i = 0; i < g->condition_count; i++)
        REQUIRE_VALID(g->conditions[i].has_node, "a conditional handle of the graph has no node");
    for (size_t i = 0; i < g->count; i++) {
        const struct graph_node *node = g->nodes[i];
        if (node->work.type == CU_GRAPH_NODE_TYPE_KERNEL)
            TRY(check_launch(&node->work));
        for (unsigned body = 0; body < node->body_count; body++)
            TRY(check_complete(node->bodies[body]));
    }
    return CUDA_SUCCESS;
}

static CUresult adopt(struct executable *e, struct graph *g)
{
    g->is_executed = true;
    TRY(schedule_create(g));
    for (size_t i = 0; i < g->condition_count; i++) {
        TRY(MAKE_ROOM(e->conditions, e->condition_count));
        e->conditions[e->condition_count++] = &g->conditions[i];
    }
    for (size_t i = 0; i < g->count; i++)
        for (unsigned body = 0; body < g->nodes[i]->body_count; body++)
            TRY(adopt(e, g->nodes[i]->bodies[body]));
    return CUDA_SUCCESS;
}

static void empty(struct executable *e)
{
    if (e->graph)
        graph_destroy(e->graph);
    free(e->conditions);
}

/* Gives an executable graph a copy of `g` in place of what it had. A failure changes nothing. */
static CUresult fill(struct executable *e, const struct graph *g)
{
    struct executable next = {.handle = e->handle, .origin = e->origin};
    TRY(check_complete(g));
    TRY(graph_copy(&next.graph, g));
    const CUresult result = adopt(&next, next.graph);
    empty(result ? &next : e);
    next.handle = e->handle; /* its link has changed as other handles came and went */
    if (!result)
        *e = next;
    return result;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph g, unsigned long long flags)
{
    ENTER_SINCE(11040, NEEDS_CONTEXT);
    REQUIRE_POINTER(made);
    REQUIRE_VALID(flags < 16 && !(flags & 2), "unknown flags for an executable graph");
    TRY(check_graph(g));
    REQUIRE_VALID(!g->parent, "the body of a node cannot be instantiated");
    if (graph_has_conditionals(g))
        EACH_HANDLE (struct executable, other, HANDLE_EXECUTABLE)
            if (other->origin == g->handle.serial)
                return refuse(CUDA_ERROR_NOT_SUPPORTED,
                              "a graph with conditional nodes can have one instance at a time");
    struct executable *e = handle_create(HANDLE_EXECUTABLE, sizeof *e);
    if (!e)
        return out_of_host_memory();
    e->origin = g->handle.serial;
    const CUresult result = fill(e, g);
    if (result)
        handle_destroy(e);
    else
        *made = e;
    return result;
}

CUresult cuGraphExecDestroy(CUgraphExec e)
{
    ENTER(NEEDS_INITIALIZATION);
    TRY(check_executable(e));
    empty(e);
    handle_destroy(e);
    return CUDA_SUCCESS;
}

static struct graph *first_root_of(int device)
{
    EACH_HANDLE (struct graph, g, HANDLE_GRAPH)
        if (g->handle.device == device && !g->parent && !g->is_executed)
            return g;
    return NULL;
}

void graphs_destroy_all(int device)
{
    for (struct executable *e; (e = handle_first_of(device, HANDLE_EXECUTABLE));) {
        empty(e);
        handle_destroy(e);
    }
    for (struct graph *g; (g = first_root_of(device));)
        graph_destroy(g);
}

CUresult cuGraphLaunch(CUgraphExec e, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_executable(e));
    TRY(check_owner(e->handle.device, "graph"));
    return stream_run_graph(stream, e);
}

CUresult cuGraphUpload(CUgraphExec e, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_executable(e));
    return stream_run_graph(stream, NULL);
}

/* A driver may refuse a fill of another size, so this one does. */
static bool can_update(const task *old, const task *new)
{
    if (old->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        return old->copy.to_host == new->copy.to_host && old->copy.from_host == new->copy.from_host;
    return old->type != CU_GRAPH_NODE_TYPE_MEMSET ||
           (old->fill.unit == new->fill.unit && old->fill.count == new->fill.count);
}

static CUgraphExecUpdateResult compare_nodes(const struct graph_node *old, CUgraphNode new,
                                             CUgraphExecUpdateResultInfo *info)
{
    const dependency_list *before = &old->dependencies, *after = &new->dependencies;
    info->node = new;
    if (before->count != after->count)
        return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    for (size_t i = 0; i < after->count; i++) {
        if (before->nodes[i]->index != after->nodes[i]->index ||
            memcmp(&before->data[i], &after->data[i], sizeof *after->data)) {
            info->from_node = after->nodes[i];
            return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
        }
    }
    if (old->work.type != new->work.type)
        return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
    if (old->work.type == CU_GRAPH_NODE_TYPE_KERNEL &&
        old->work.launch.cooperative != new->work.launch.cooperative)
        return CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED;
    if (!can_update(&old->work, &new->work) || old->body_count != new->body_count ||
        old->condition_type != new->condition_type)
        return CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED;
    return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

/* Nodes are paired in the order in which they were added. */
static bool graphs_match(const struct graph *old, const struct graph *new,
                         CUgraphExecUpdateResultInfo *info)
{
    if (old->count != new->count) {
        *info = (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
        return false;
    }
    for (size_t i = 0; i < new->count; i++) {
        if ((info->result = compare_nodes(old->nodes[i], new->nodes[i], info)))
            return false;
        for (unsigned body = 0; body < new->nodes[i]->body_count; body++)
            if (!graphs_match(old->nodes[i]->bodies[body], new->nodes[i]->bodies[body], info))
                return false;
    }
    return true;
}

CUresult cuGraphExecUpdate_v2(CUgraphExec e, CUgraph g, CUgraphExecUpdateResultInfo *info)
{
    if (info)
        *info = (CUgraphExecUpdateResultInfo){CU_GRAPH_EXEC_UPDATE_ERROR};
    ENTER_SINCE(12000, NEEDS_CONTEXT);
    REQUIRE_POINTER(info);
    TRY(check_executable(e));
    TRY(check_graph(g));
    if (!graphs_match(e->graph, g, info))
        return refuse(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE,
                      "the graph differs from the executable graph in more than parameters");
    const CUresult result = fill(e, g);
    *info = (CUgraphExecUpdateResultInfo){result ? CU_GRAPH_EXEC_UPDATE_ERROR
                                                 : CU_GRAPH_EXEC_UPDATE_SUCCESS};
    return result;
}

/* The copy that an executable graph has of a node, or NULL. */
static CUgraphNode copy_of(const struct executable *e, const struct graph_node *node)
{
    const struct graph *g = node->graph, *copy = g->handle.serial == e->origin ? e->graph : NULL;
    const struct graph_node *parent = g->parent ? copy_of(e, g->parent) : NULL;
    for (unsigned body = 0; parent && body < parent->body_count; body++)
        copy = g->parent->bodies[body] == g ? parent->bodies[body] : copy;
    return copy && node->index < copy->count ? copy->nodes[node->index] : NULL;
}

/* The task is freed on failure. */
static CUresult set_task(CUgraphExec e, CUgraphNode node, task *work)
{
    CUgraphNode copy = check_executable(e) || check_node(node) ? NULL : copy_of(e, node);
    if (copy && copy->work.type == work->type && can_update(&copy->work, work))
        return node_replace_task(copy, work);
    task_free(work);
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  copy ? "the node cannot be changed in that way"
                       : "the node is not in the graph that the executable graph was made from");
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec e, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    ENTER_SINCE(12000, NEEDS_INITIALIZATION);
    task work;
    TRY(task_of_kernel_node(&work, parameters));
    return set_task(e, node, &work);
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec e, CUgraphNode node,
                                        const CUDA_MEMCPY3D *parameters, CUcontext context)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(parameters);
    TRY(check_context_or_current(context));
    task work;
    TRY(task_of_copy(&work, parameters));
    return set_task(e, node, &work);
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec e, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS *parameters,
                                        CUcontext context)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(parameters);
    TRY(check_context_or_current(context));
    task work;
    TRY(task_of_fill(&work, parameters));
    return set_task(e, node, &work);
}

CUresult cuGraphExecNodeSetParams(CUgraphExec e, CUgraphNode node, CUgraphNodeParams *parameters)
{
    ENTER_SINCE(12020, NEEDS_INITIALIZATION);
    REQUIRE_POINTER(parameters);
    task work;
    TRY(task_of_node(&work, parameters));
    return set_task(e, node, &work);
}
