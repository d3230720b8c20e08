#include "schedule/dependences.h"

/* What stands for the storage that is no step's buffer. */
static const plan_buffer slots_memory = {.space = SPACE_SHARED};
static const plan_buffer call_effects = {.space = SPACE_ARGUMENT};

static const plan_buffer *identity_of(const plan_buffer *buffer)
{
    return buffer->twin ? buffer->twin : buffer;
}

const step_node *node_of(const dependence_graph *graph, const plan_step *step)
{
    return MAP_GET(&graph->node_by_step, step);
}

const step_storage *storage_of(const dependence_graph *graph, const plan_buffer *buffer)
{
    buffer = identity_of(buffer);
    return MAP_GET(&graph->storage_by_buffer, buffer);
}

/* Accesses */

/* Where some storage was last added to the accesses of a step. */
typedef struct {
    const step_node *node;
    int position;
} latest_access;

typedef struct {
    arena *memory;
    dependence_graph graph;
    VECTOR(latest_access) latest; /* by storage id */
} finder;

static step_storage *find_storage(finder *finding, const plan_buffer *buffer)
{
    dependence_graph *graph = &finding->graph;
    buffer = identity_of(buffer);
    void **slot = MAP_SLOT(&graph->storage_by_buffer, buffer);
    if (*slot)
        return *slot;
    step_storage *added = *slot = NEW(finding->memory, step_storage);
    *added = (step_storage){.id = graph->storages.count, .buffer = buffer};
    PUSH(finding->memory, &added->overlapping, added);

    /* A persistent kernel's scratch was packed before the kernel was formed. */
    if (buffer->is_packed)
        FOR_EACH (each, &graph->storages) {
            const plan_buffer *other = (*each)->buffer;
            if (other->is_packed && other->space == buffer->space &&
                other->offset < buffer->offset + buffer->bytes &&
                buffer->offset < other->offset + other->bytes) {
                PUSH(finding->memory, &added->overlapping, *each);
                PUSH(finding->memory, &(*each)->overlapping, added);
            }
        }
    PUSH(finding->memory, &graph->storages, added);
    PUSH(finding->memory, &finding->latest, (latest_access){0});
    return added;
}

static void add_access(finder *finding, step_node *node, step_access access)
{
    latest_access *latest = &finding->latest.items[access.storage->id];
    access.storage->is_written |= access.writes;
    if (latest->node == node) {
        node->accesses.items[latest->position].writes |= access.writes;
        return;
    }
    *latest = (latest_access){.node = node, .position = node->accesses.count};
    access.storage->user_count++;
    PUSH(finding->memory, &node->accesses, access);
}

static void add_nodes(finder *finding, const plan_steps *steps)
{
    FOR_EACH (each, steps) {
        plan_step *step = *each;
        step_node *node = NEW(finding->memory, step_node);
        *node = (step_node){.id = finding->graph.nodes.count, .step = step};
        PUSH(finding->memory, &finding->graph.nodes, node);
        *MAP_SLOT(&finding->graph.node_by_step, step) = node;

        for (int i = 0; i < step->buffers.count; i++)
            add_access(finding, node,
                       (step_access){.storage = find_storage(finding, step->buffers.items[i]),
                                     .writes = plan_step_writes(step, i)});
        const bool uses_slots =
            step->executor == EXECUTOR_DEVICE && step->kernel && step->kernel->shared_bytes;
        if (uses_slots || step->kind == STEP_CALL) {
            step_storage *hidden =
                find_storage(finding, uses_slots ? &slots_memory : &call_effects);
            add_access(finding, node, (step_access){.storage = hidden, .writes = true});
        }
        FOR_EACH (body, &step->bodies)
            add_nodes(finding, body);
    }
}

/* Edges */

/* The last step to write some storage, and those that have read it since. */
typedef struct {
    step_node *writer;
    VECTOR(step_node *) readers;
} history;

static void add_edge(arena *memory, step_node *earlier, step_node *later)
{
    if (!earlier || (earlier->successors.count && LAST(&earlier->successors) == later))
        return;
    PUSH(memory, &earlier->successors, later);
    PUSH(memory, &later->predecessors, earlier);
}

static void add_edges(arena *memory, step_node *node, history *histories)
{
    FOR_EACH (access, &node->accesses)
        FOR_EACH (other, &access->storage->overlapping) {
            const history *past = &histories[(*other)->id];
            add_edge(memory, past->writer, node);
            for (int i = 0; access->writes && i < past->readers.count; i++)
                add_edge(memory, past->readers.items[i], node);
        }
    FOR_EACH (access, &node->accesses) {
        history *past = &histories[access->storage->id];
        if (access->writes) {
            past->writer = node;
            past->readers.count = 0;
        } else {
            PUSH(memory, &past->readers, node);
        }
    }
}

dependence_graph find_dependences(arena *memory, plan_steps steps)
{
    finder finding = {
        .memory = memory,
        .graph = {.node_by_step = {.memory = memory}, .storage_by_buffer = {.memory = memory}}};
    add_nodes(&finding, &steps);
    history *histories = NEW_ARRAY(memory, history, finding.graph.storages.count);
    FOR_EACH (node, &finding.graph.nodes)
        add_edges(memory, *node, histories);
    return finding.graph;
}

/* Lives */

workspace_turnover turnover_of(const step_node *node)
{
    workspace_turnover bytes = {0};
    FOR_EACH (access, &node->accesses) {
        const step_storage *used = access->storage;
        if (used->buffer->space != SPACE_WORKSPACE)
            continue;
        bytes.born += used->users_done == 0 ? used->buffer->bytes : 0;
        bytes.dying += used->users_done + 1 == used->user_count ? used->buffer->bytes : 0;
    }
    return bytes;
}

void count_uses(const step_node *node, int change)
{
    FOR_EACH (access, &node->accesses)
        access->storage->users_done += change;
}
