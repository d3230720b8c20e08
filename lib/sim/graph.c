/* The driver API: building graphs. */
#include "sim/graph.h"

#include <stdlib.h>

enum { MAX_NESTING = 64 };

/* Capacities are powers of two. */
CUresult make_room(void **items, size_t count, size_t size)
{
    if (count & (count - 1))
        return CUDA_SUCCESS;
    void *grown_items = realloc(*items, MAX(2 * count, 1) * size);
    if (!grown_items)
        return out_of_host_memory();
    *items = grown_items;
    return CUDA_SUCCESS;
}

static bool lists(const CUgraphNode *nodes, size_t count, CUgraphNode wanted)
{
    while (count && nodes[count - 1] != wanted)
        count--;
    return count;
}

CUresult dependencies_add(dependency_list *to, const dependency_list *added)
{
    const size_t before = to->count;
    for (size_t i = 0; i < added->count; i++) {
        if (lists(to->nodes, before, added->nodes[i]))
            continue;
        TRY(MAKE_ROOM(to->nodes, to->count));
        TRY(MAKE_ROOM(to->data, to->count));
        to->nodes[to->count] = added->nodes[i];
        to->data[to->count++] = added->data ? added->data[i] : (CUgraphEdgeData){0};
    }
    return CUDA_SUCCESS;
}

void dependencies_clear(dependency_list *list)
{
    free(list->nodes);
    free(list->data);
    *list = (dependency_list){0};
}

CUresult check_graph(const struct graph *g)
{
    REQUIRE_VALID(handle_is(g, HANDLE_GRAPH) && !g->is_executed, "there is no such graph");
    return CUDA_SUCCESS;
}

CUresult check_node(const struct graph_node *node)
{
    REQUIRE_VALID(handle_is(node, HANDLE_NODE) && !node->graph->is_executed,
                  "there is no such node");
    return CUDA_SUCCESS;
}

static bool is_zero(const void *bytes, size_t size)
{
    while (size && !((const char *)bytes)[size - 1])
        size--;
    return !size;
}

CUresult check_dependencies(const struct graph *g, const dependency_list *list,
                            CUgraphNodeType type)
{
    REQUIRE_VALID(list->nodes || !list->count, "the dependencies are NULL");
    for (size_t i = 0; i < list->count; i++) {
        CUgraphNode from = list->nodes[i];
        TRY(check_node(from));
        REQUIRE_VALID(from->graph == g, "a dependency is a node of another graph");
        REQUIRE_VALID(!lists(list->nodes, i, from), "a dependency is listed twice");
        const CUgraphEdgeData *edge = list->data ? &list->data[i] : NULL;
        if (!edge || is_zero(edge, sizeof *edge))
            continue;
        REQUIRE_VALID(edge->type <= 1 && edge->from_port <= 2 && !edge->to_port &&
                          (edge->from_port != 1 || edge->type) &&
                          is_zero(edge->reserved, sizeof edge->reserved),
                      "the data of an edge is invalid");
        REQUIRE_VALID(from->work.type == CU_GRAPH_NODE_TYPE_KERNEL &&
                          type == CU_GRAPH_NODE_TYPE_KERNEL,
                      "only an edge between two kernels can be programmatic");
    }
    return CUDA_SUCCESS;
}

CUresult graph_create(CUgraph *made)
{
    *made = handle_create(HANDLE_GRAPH, sizeof **made);
    return *made ? CUDA_SUCCESS : out_of_host_memory();
}

static void destroy_last_node(struct graph *g)
{
    CUgraphNode node = g->nodes[--g->count];
    for (unsigned i = 0; i < node->body_count; i++)
        graph_destroy(node->bodies[i]);
    free(node->bodies);
    dependencies_clear(&node->dependencies);
    task_free(&node->work);
    handle_destroy(node);
}

void graph_destroy(struct graph *g)
{
    while (g->count)
        destroy_last_node(g);
    schedule_destroy(g->schedule);
    free(g->nodes);
    free(g->conditions);
    handle_destroy(g);
}

CUresult graph_add_node(CUgraphNode *made, struct graph *g, const dependency_list *dependencies,
                        task *work)
{
    CUresult result = MAKE_ROOM(g->nodes, g->count);
    CUgraphNode node = result ? NULL : handle_create(HANDLE_NODE, sizeof *node);
    if (!node) {
        task_free(work);
        return out_of_host_memory();
    }
    node->graph = g;
    node->index = g->count;
    node->work = *work;
    g->nodes[g->count++] = node;
    if ((result = dependencies_add(&node->dependencies, dependencies)))
        destroy_last_node(g);
    else
        *made = node;
    return result;
}

/* A copy of `original`, or an empty graph if that is NULL. */
static CUresult add_body(struct graph_node *node, const struct graph *original)
{
    TRY(MAKE_ROOM(node->bodies, node->body_count));
    CUgraph *body = &node->bodies[node->body_count];
    TRY(original ? graph_copy(body, original) : graph_create(body));
    (*body)->parent = node;
    node->body_count++;
    return CUDA_SUCCESS;
}

static CUresult add_condition(struct graph *g, graph_condition added)
{
    TRY(MAKE_ROOM(g->conditions, g->condition_count));
    g->conditions[g->condition_count++] = added;
    return CUDA_SUCCESS;
}

static CUresult copy_contents(struct graph *to, const struct graph *from)
{
    for (size_t i = 0; i < from->condition_count; i++)
        TRY(add_condition(to, from->conditions[i]));
    for (size_t i = 0; i < from->count; i++) {
        const struct graph_node *original = from->nodes[i];
        CUgraphNode node;
        task work;
        TRY(task_duplicate(&work, &original->work));
        TRY(graph_add_node(&node, to, &original->dependencies, &work));
        node->condition = original->condition;
        node->condition_type = original->condition_type;
        for (unsigned body = 0; body < original->body_count; body++)
            TRY(add_body(node, original->bodies[body]));
    }
    for (size_t i = 0; i < to->count; i++) {
        const dependency_list *list = &to->nodes[i]->dependencies;
        for (size_t edge = 0; edge < list->count; edge++)
            list->nodes[edge] = to->nodes[list->nodes[edge]->index];
    }
    return CUDA_SUCCESS;
}

CUresult graph_copy(CUgraph *made, const struct graph *original)
{
    TRY(graph_create(made));
    const CUresult result = copy_contents(*made, original);
    if (result)
        graph_destroy(*made);
    return result;
}

bool graph_has_conditionals(const struct graph *g)
{
    for (size_t i = 0; i < g->count; i++)
        if (g->nodes[i]->work.type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
            return true;
    return false;
}

CUresult cuGraphCreate(CUgraph *made, unsigned flags)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_VALID(made && !flags, "cuGraphCreate takes a place for the graph, and no flags");
    return graph_create(made);
}

bool graph_is_captured_into(const struct graph *g)
{
    bool captured = g->captures;
    for (size_t i = 0; i < g->count; i++)
        for (unsigned body = 0; body < g->nodes[i]->body_count; body++)
            captured |= graph_is_captured_into(g->nodes[i]->bodies[body]);
    return captured;
}

CUresult cuGraphDestroy(CUgraph g)
{
    ENTER(NEEDS_INITIALIZATION);
    TRY(check_graph(g));
    REQUIRE_VALID(!g->parent, "the body of a node belongs to the node");
    if (graph_is_captured_into(g))
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "a stream is still capturing into the graph");
    graph_destroy(g);
    return CUDA_SUCCESS;
}

static CUresult check_copyable(const struct graph *g)
{
    TRY(check_graph(g));
    if (graph_has_conditionals(g))
        return refuse(CUDA_ERROR_NOT_SUPPORTED,
                      "a graph with conditional nodes cannot be cloned, or be a child");
    return CUDA_SUCCESS;
}

CUresult cuGraphClone(CUgraph *made, CUgraph original)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(made);
    TRY(check_copyable(original));
    return graph_copy(made, original);
}

CUresult task_of_kernel_node(task *made, const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    REQUIRE_POINTER(parameters);
    CUlaunchConfig config = {.shared_bytes = parameters->shared_bytes};
    memcpy(config.grid, parameters->grid, sizeof config.grid);
    memcpy(config.block, parameters->block, sizeof config.block);
    return task_of_launch(made, &config, parameters->function, parameters->parameters,
                          parameters->extra);
}

/* That the bytes past the member in use are zero. */
static CUresult check_unused(const CUgraphNodeParams *given, size_t used)
{
    REQUIRE_VALID(is_zero(given->reserved, sizeof given->reserved) &&
                      is_zero(given->bytes + used, sizeof given->bytes - used),
                  "the unused bytes of a node's parameters must be zero");
    return CUDA_SUCCESS;
}

CUresult task_of_node(task *made, const CUgraphNodeParams *given)
{
    switch (given->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        TRY(check_unused(given, sizeof given->kernel));
        return task_of_kernel_node(made, &given->kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        TRY(check_unused(given, sizeof given->copy));
        TRY(check_context_or_current(given->copy.context));
        return task_of_copy(made, &given->copy.parameters);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        TRY(check_unused(given, sizeof given->fill));
        TRY(check_context_or_current(given->fill.context));
        return task_of_fill(made, &given->fill.parameters);
    default:
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "nodes of type %d are not simulated", given->type);
    }
}

static CUresult add_child(CUgraphNode *made, struct graph *g, const dependency_list *dependencies,
                          const struct graph *child)
{
    TRY(check_copyable(child));
    REQUIRE_VALID(child != g, "a graph cannot be its own child");
    TRY(graph_add_node(made, g, dependencies, &(task){.type = CU_GRAPH_NODE_TYPE_GRAPH}));
    const CUresult result = add_body(*made, child);
    if (result)
        destroy_last_node(g);
    return result;
}

/* A handle serves a node of the graph that it was created on, or of a body within that. */
static CUresult find_condition(graph_condition **found, const struct graph *g, uint64_t handle)
{
    *found = NULL;
    for (int depth = 0; g; g = g->parent ? g->parent->graph : NULL) {
        if (++depth > MAX_NESTING || (g->parent && !g->parent->condition))
            return refuse(CUDA_ERROR_NOT_SUPPORTED,
                          "a conditional node cannot be in a child graph, or so deeply nested");
        for (size_t i = 0; i < g->condition_count; i++)
            *found = g->conditions[i].handle == handle ? &g->conditions[i] : *found;
    }
    REQUIRE_VALID(*found,
                  "the conditional handle was not created on this graph, or on one that holds it");
    REQUIRE_VALID(!(*found)->has_node, "the conditional handle has a node already");
    return CUDA_SUCCESS;
}

static CUresult add_conditional(CUgraphNode *made, struct graph *g,
                                const dependency_list *dependencies,
                                CUDA_CONDITIONAL_NODE_PARAMS *given)
{
    const bool has_switch = settings.driver_version >= 12080;
    const unsigned most_bodies[] = {1 + has_switch, 1, has_switch ? UINT16_MAX : 0};
    REQUIRE_VALID(settings.driver_version >= 12030, "this driver has no conditional nodes");
    REQUIRE_VALID(given->type < COUNT_OF(most_bodies) && given->size - 1 < most_bodies[given->type],
                  "this driver has no conditional node of type %d with %u bodies", given->type,
                  given->size);
    TRY(check_context(given->context));
    graph_condition *condition;
    TRY(find_condition(&condition, g, given->handle));
    TRY(graph_add_node(made, g, dependencies, &(task){.type = CU_GRAPH_NODE_TYPE_CONDITIONAL}));
    for (unsigned i = 0; i < given->size; i++) {
        if (add_body(*made, NULL)) {
            destroy_last_node(g);
            return out_of_host_memory();
        }
    }
    condition->has_node = true;
    (*made)->condition = given->handle;
    (*made)->condition_type = given->type;
    given->bodies = (*made)->bodies;
    return CUDA_SUCCESS;
}

static CUresult add_node(CUgraphNode *made, CUgraph g, const CUgraphNode *nodes,
                         const CUgraphEdgeData *data, size_t count, CUgraphNodeParams *given)
{
    REQUIRE_VALID(made && given, "a new node needs parameters, and a place for its handle");
    const dependency_list dependencies = {(CUgraphNode *)nodes, (CUgraphEdgeData *)data, count};
    TRY(check_graph(g));
    TRY(check_dependencies(g, &dependencies, given->type));
    task work = {.type = given->type};
    switch (given->type) {
    case CU_GRAPH_NODE_TYPE_GRAPH:
        TRY(check_unused(given, sizeof given->child));
        return add_child(made, g, &dependencies, given->child);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        TRY(check_unused(given, sizeof given->conditional));
        return add_conditional(made, g, &dependencies, &given->conditional);
    case CU_GRAPH_NODE_TYPE_EMPTY: TRY(check_unused(given, 0)); break;
    default: TRY(task_of_node(&work, given));
    }
    return graph_add_node(made, g, &dependencies, &work);
}

CUresult cuGraphAddNode_v2(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                           const CUgraphEdgeData *data, size_t count, CUgraphNodeParams *parameters)
{
    ENTER_SINCE(12030, NEEDS_INITIALIZATION);
    return add_node(made, g, dependencies, data, count, parameters);
}

CUresult cuGraphAddNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies, size_t count,
                        CUgraphNodeParams *parameters)
{
    ENTER_SINCE(12020, NEEDS_INITIALIZATION);
    return add_node(made, g, dependencies, NULL, count, parameters);
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                                 size_t count, const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    ENTER_SINCE(12000, NEEDS_INITIALIZATION);
    REQUIRE_POINTER(parameters);
    CUgraphNodeParams given = {.type = CU_GRAPH_NODE_TYPE_KERNEL, .bytes = {0}};
    given.kernel = *parameters;
    return add_node(made, g, dependencies, NULL, count, &given);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                              size_t count, const CUDA_MEMCPY3D *parameters, CUcontext context)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(parameters);
    CUgraphNodeParams given = {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .bytes = {0}};
    given.copy.context = context;
    given.copy.parameters = *parameters;
    return add_node(made, g, dependencies, NULL, count, &given);
}

CUresult cuGraphAddMemsetNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS *parameters,
                              CUcontext context)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(parameters);
    CUgraphNodeParams given = {.type = CU_GRAPH_NODE_TYPE_MEMSET, .bytes = {0}};
    given.fill.context = context;
    given.fill.parameters = *parameters;
    return add_node(made, g, dependencies, NULL, count, &given);
}

CUresult cuGraphAddEmptyNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                             size_t count)
{
    ENTER(NEEDS_INITIALIZATION);
    CUgraphNodeParams given = {.type = CU_GRAPH_NODE_TYPE_EMPTY, .bytes = {0}};
    return add_node(made, g, dependencies, NULL, count, &given);
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *made, CUgraph g, const CUgraphNode *dependencies,
                                  size_t count, CUgraph child)
{
    ENTER(NEEDS_INITIALIZATION);
    CUgraphNodeParams given = {.type = CU_GRAPH_NODE_TYPE_GRAPH, .bytes = {0}};
    given.child = child;
    return add_node(made, g, dependencies, NULL, count, &given);
}

static CUresult add_edges(CUgraph g, const CUgraphNode *from, const CUgraphNode *to,
                          const CUgraphEdgeData *data, size_t count)
{
    TRY(check_graph(g));
    REQUIRE_VALID((from && to) || !count, "the ends of the edges are NULL");
    for (size_t i = 0; i < count; i++) {
        const dependency_list edge = {(CUgraphNode *)&from[i],
                                      data ? (CUgraphEdgeData *)&data[i] : NULL, 1};
        TRY(check_node(to[i]));
        TRY(check_dependencies(g, &edge, to[i]->work.type));
        dependency_list *list = &to[i]->dependencies;
        REQUIRE_VALID(to[i]->graph == g && to[i] != from[i] &&
                          !lists(list->nodes, list->count, from[i]),
                      "an edge must be new, and join two nodes of the graph");
        TRY(dependencies_add(list, &edge));
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies_v2(CUgraph g, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *data, size_t count)
{
    ENTER_SINCE(12030, NEEDS_INITIALIZATION);
    return add_edges(g, from, to, data, count);
}

CUresult cuGraphAddDependencies(CUgraph g, const CUgraphNode *from, const CUgraphNode *to,
                                size_t count)
{
    ENTER(NEEDS_INITIALIZATION);
    return add_edges(g, from, to, NULL, count);
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *made, CUgraph g,
                                        CUcontext context, unsigned initial, unsigned flags)
{
    static uint64_t serial;
    ENTER_SINCE(12030, NEEDS_INITIALIZATION);
    REQUIRE_VALID(made && flags <= 1, "a conditional handle needs a place, and has only one flag");
    TRY(check_graph(g));
    TRY(check_context(context));
    *made = mix(0, ++serial);
    return add_condition(g, (graph_condition){*made, .initial = initial, .has_initial = flags});
}

CUresult node_replace_task(struct graph_node *node, task *work)
{
    const launch_request *old = &node->work.launch;
    CUlaunchAttributeValue value = {0};
    CUresult result = CUDA_SUCCESS;
    if (work->type != node->work.type) {
        result = refuse(CUDA_ERROR_INVALID_VALUE, "the node is of another type");
    } else if (work->type == CU_GRAPH_NODE_TYPE_KERNEL) {
        memcpy(value.cluster, old->cluster, sizeof value.cluster);
        if (old->cluster_by_attribute)
            result = task_set_attribute(work, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value);
        value.flag = old->cooperative;
        result =
            result ? result : task_set_attribute(work, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &value);
    }
    task_free(result ? work : &node->work);
    if (!result)
        node->work = *work;
    return result;
}

CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    ENTER_SINCE(12000, NEEDS_INITIALIZATION);
    TRY(check_node(node));
    task work;
    TRY(task_of_kernel_node(&work, parameters));
    return node_replace_task(node, &work);
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, int id,
                                       const CUlaunchAttributeValue *value)
{
    ENTER(NEEDS_INITIALIZATION);
    TRY(check_node(node));
    REQUIRE_VALID(value && node->work.type == CU_GRAPH_NODE_TYPE_KERNEL &&
                      id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                  "the node cannot have attribute %d", id);
    TRY(check_function(node->work.launch.kernel));
    return task_set_attribute(&node->work, id, value);
}

CUresult cuGraphGetNodes(CUgraph g, CUgraphNode *nodes, size_t *count)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(count);
    TRY(check_graph(g));
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < g->count ? g->nodes[i] : NULL;
    *count = nodes ? MIN(*count, g->count) : g->count;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(type);
    TRY(check_node(node));
    *type = node->work.type == NODE_TYPE_NCCL ? CU_GRAPH_NODE_TYPE_KERNEL : node->work.type;
    return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *child)
{
    ENTER(NEEDS_INITIALIZATION);
    TRY(check_node(node));
    REQUIRE_VALID(child && node->work.type == CU_GRAPH_NODE_TYPE_GRAPH,
                  "the node has no child graph");
    *child = node->bodies[0];
    return CUDA_SUCCESS;
}
