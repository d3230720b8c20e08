/* Runs an executable graph. Nodes that no path joins run in a new shuffled order each time, and it
 * is a race if one writes memory that the other uses. */
#include "sim/allocation.h"
#include "sim/graph.h"
#include "sim/predict/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A larger graph is shuffled but not checked, since the check keeps a bit for each pair of nodes.
 */
enum { MAX_CHECKED_NODES = 1 << 14, SET_BITS = 64 };

typedef struct {
    size_t *successors, successor_count;
    size_t waiting;     /* for how many nodes, in this run */
    bool is_watched;    /* some other node may overlap it */
    double end;         /* as predicted, in this run */
    traffic used;       /* in this run */
    traffic unfinished; /* what a dependent launch after it may overlap */
} step;

typedef struct schedule {
    step *steps;
    size_t count;
    size_t *ready, ready_count;
    size_t set_words;
    uint64_t *ancestors; /* a set for each node, and then that of the nodes that have run */
} schedule;

static uint64_t *set_of(const schedule *s, size_t node)
{
    return s->ancestors + node * s->set_words;
}

static void insert(uint64_t *set, size_t node)
{
    set[node / SET_BITS] |= 1ull << node % SET_BITS;
}

static void begin(schedule *s, const struct graph *g)
{
    s->ready_count = 0;
    for (size_t i = 0; i < g->count; i++)
        if (!(s->steps[i].waiting = g->nodes[i]->dependencies.count))
            s->ready[s->ready_count++] = i;
    memset(set_of(s, s->count), 0, s->set_words * sizeof *s->ancestors);
}

/* Takes any node that is ready, or in a prediction the first, and readies those that waited only
 * for it. */
static size_t take_next(schedule *s)
{
    static uint64_t draws;
    size_t *chosen = &s->ready[mix(settings.seed, ++draws) % s->ready_count];
    for (size_t i = 0; settings.machine && i < s->ready_count; i++)
        chosen = s->ready[i] < *chosen ? &s->ready[i] : chosen;
    const size_t node = *chosen;
    *chosen = s->ready[--s->ready_count];
    for (size_t i = 0; i < s->steps[node].successor_count; i++) {
        const size_t successor = s->steps[node].successors[i];
        if (!--s->steps[successor].waiting)
            s->ready[s->ready_count++] = successor;
    }
    return node;
}

/* The first node from `from` on that has run and does not lead to `node`, or the count of nodes. */
static size_t next_unordered(const schedule *s, size_t node, size_t from)
{
    for (size_t at = from / SET_BITS; at < s->set_words; at++) {
        const uint64_t skipped = at == from / SET_BITS ? (1ull << from % SET_BITS) - 1 : 0;
        const uint64_t others = set_of(s, s->count)[at] & ~set_of(s, node)[at] & ~skipped;
        if (others)
            return at * SET_BITS + __builtin_ctzll(others);
    }
    return s->count;
}

static bool is_programmatic(const CUgraphEdgeData *edge)
{
    return edge->type || edge->from_port;
}

static void find_overlaps(schedule *s, const struct graph_node *node)
{
    uint64_t *ancestors = set_of(s, node->index);
    for (size_t i = 0; i < node->dependencies.count; i++) {
        const size_t from = node->dependencies.nodes[i]->index;
        s->steps[from].is_watched |= is_programmatic(&node->dependencies.data[i]);
        for (size_t at = 0; at < s->set_words; at++)
            ancestors[at] |= set_of(s, from)[at];
        insert(ancestors, from);
    }
    for (size_t other = 0; (other = next_unordered(s, node->index, other)) < s->count; other++)
        s->steps[other].is_watched = s->steps[node->index].is_watched = true;
    insert(set_of(s, s->count), node->index);
}

CUresult schedule_create(struct graph *g)
{
    schedule *s = g->schedule = calloc(1, sizeof *s);
    if (!s)
        return out_of_host_memory();
    const bool checked = settings.check_races && g->count <= MAX_CHECKED_NODES;
    s->set_words = checked ? g->count / SET_BITS + 1 : 0;
    s->steps = calloc(g->count + 1, sizeof *s->steps);
    s->ready = calloc(g->count + 1, sizeof *s->ready);
    s->ancestors = calloc((g->count + 1) * s->set_words + 1, sizeof *s->ancestors);
    if (!s->steps || !s->ready || !s->ancestors)
        return out_of_host_memory();
    s->count = g->count;
    for (size_t i = 0; i < g->count; i++) {
        const dependency_list *list = &g->nodes[i]->dependencies;
        for (size_t edge = 0; edge < list->count; edge++) {
            step *from = &s->steps[list->nodes[edge]->index];
            TRY(MAKE_ROOM(from->successors, from->successor_count));
            from->successors[from->successor_count++] = i;
        }
    }
    size_t reached = 0;
    for (begin(s, g); s->ready_count; reached++) {
        const size_t node = take_next(s);
        if (checked)
            find_overlaps(s, g->nodes[node]);
    }
    REQUIRE_VALID(reached == g->count, "the graph has a cycle");
    return CUDA_SUCCESS;
}

void schedule_destroy(schedule *s)
{
    if (!s)
        return;
    for (size_t i = 0; i < s->count; i++)
        free(s->steps[i].successors);
    free(s->steps);
    free(s->ready);
    free(s->ancestors);
    free(s);
}

static CUresult run_nodes(const struct executable *e, const struct graph *g, traffic *used);

static CUresult run_conditional(const struct executable *e, const struct graph_node *node,
                                traffic *used)
{
    graph_condition *const *found = e->conditions;
    while ((*found)->handle != node->condition)
        found++;
    const graph_condition *condition = *found;
    if (!condition->is_set)
        return spoil_context(CUDA_ERROR_LAUNCH_FAILED,
                             "uninitialised condition: a conditional node's handle has no default, "
                             "and no kernel of this launch has set it");
    clock_decide();
    while (node->condition_type == CU_GRAPH_COND_TYPE_WHILE && condition->value) {
        TRY(run_nodes(e, node->bodies[0], used));
        clock_decide();
    }
    const uint32_t body =
        node->condition_type == CU_GRAPH_COND_TYPE_SWITCH ? condition->value : !condition->value;
    return body < node->body_count ? run_nodes(e, node->bodies[body], used) : CUDA_SUCCESS;
}

static CUresult run_node(const struct executable *e, const struct graph_node *node, traffic *used)
{
    step *steps = node->graph->schedule->steps;
    switch (node->work.type) {
    case CU_GRAPH_NODE_TYPE_EMPTY: return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_GRAPH: return run_nodes(e, node->bodies[0], used);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return run_conditional(e, node, used);
    case NODE_TYPE_NCCL: return run_nccl(&node->work, used);
    case CU_GRAPH_NODE_TYPE_KERNEL: break;
    default: return run_copy_or_fill(&node->work, used);
    }
    launch_setting setting = {&steps[node->index].unfinished, used, e->conditions,
                              e->condition_count};
    for (size_t i = 0; i < node->dependencies.count; i++)
        if (is_programmatic(&node->dependencies.data[i]))
            traffic_merge(setting.unfinished,
                          &steps[node->dependencies.nodes[i]->index].unfinished);
    return run_launch(&node->work, &setting);
}

static const char *node_name(const struct graph_node *node)
{
    switch (node->work.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return node->work.launch.kernel->name;
    case CU_GRAPH_NODE_TYPE_MEMCPY: return "a copy";
    case CU_GRAPH_NODE_TYPE_MEMSET: return "a fill";
    case NODE_TYPE_NCCL: return "NCCL";
    default: return "a graph";
    }
}

static CUresult check_overlaps(const struct graph *g, size_t node)
{
    const schedule *s = g->schedule;
    traffic_sort(&s->steps[node].used);
    for (size_t other = 0; (other = next_unordered(s, node, other)) < s->count; other++) {
        const uint64_t address = traffic_conflict(&s->steps[node].used, &s->steps[other].used);
        if (!address)
            continue;
        const allocation *home = allocation_at(address);
        const size_t first = MIN(node, other), second = MAX(node, other);
        char message[MESSAGE_BYTES];
        snprintf(message, sizeof message,
                 "race: nodes %zu (%.200s) and %zu (%.200s) of a graph have no path between them, "
                 "and one writes what the other uses, at offset %" PRIu64
                 " of an allocation of %" PRIu64 " bytes",
                 first, node_name(g->nodes[first]), second, node_name(g->nodes[second]),
                 address - home->base, home->size);
        return spoil_context(CUDA_ERROR_LAUNCH_FAILED, message);
    }
    return CUDA_SUCCESS;
}

/* A node starts early only if the last of those before it to end lets it. */
static moment earliest_start(const struct graph_node *node, moment graph_start)
{
    moment start = graph_start;
    for (size_t i = 0; i < node->dependencies.count; i++) {
        const double end = node->graph->schedule->steps[node->dependencies.nodes[i]->index].end;
        if (end > start.seconds)
            start = (moment){end, is_programmatic(&node->dependencies.data[i]) ? AFTER_TRIGGER
                                                                               : AFTER_EDGE};
    }
    return start;
}

static CUresult run_steps(const struct executable *e, const struct graph *g, traffic *used)
{
    schedule *s = g->schedule;
    const moment start = cursor;
    double end = start.seconds;
    for (begin(s, g); s->ready_count;) {
        const size_t node = take_next(s);
        step *taken = &s->steps[node];
        cursor = earliest_start(g->nodes[node], start);
        TRY(run_node(e, g->nodes[node], used || taken->is_watched ? &taken->used : NULL));
        taken->end = cursor.seconds;
        end = MAX(end, taken->end);
        if (used)
            traffic_merge(used, &taken->used);
        if (!taken->is_watched)
            continue;
        TRY(check_overlaps(g, node));
        insert(set_of(s, s->count), node);
    }
    cursor = (moment){end, AFTER_EDGE};
    return CUDA_SUCCESS;
}

static CUresult run_nodes(const struct executable *e, const struct graph *g, traffic *used)
{
    const CUresult result = run_steps(e, g, used);
    for (size_t i = 0; i < g->count; i++) {
        traffic_free(&g->schedule->steps[i].used);
        traffic_free(&g->schedule->steps[i].unfinished);
    }
    return result;
}

CUresult graph_run(const struct executable *e)
{
    for (size_t i = 0; i < e->condition_count; i++) {
        e->conditions[i]->value = e->conditions[i]->initial;
        e->conditions[i]->is_set = e->conditions[i]->has_initial;
    }
    return run_nodes(e, e->graph, NULL);
}
