/* Which memory each step reads and writes, and so which steps must keep their order. Horizontal
 * fusion, the overlap of collectives, dependent launch and the barriers of persistent kernels all
 * take their answers from here. */
#pragma once

#include "base/map.h"
#include "schedule/plan.h"

/* Memory that steps can name. A result and the parameter that is aliased to it are one storage. So
 * is the shared memory that inner kernels have in turn, and so are the effects of custom calls. */
typedef struct step_storage step_storage;
struct step_storage {
    int id; /* its position among the graph's storages */
    const plan_buffer *buffer;
    bool is_written; /* by any step */

    /* Itself, and any others that have bytes in common with it. Buffers in the workspace have none,
     * since the workspace is packed again whenever steps have moved. */
    VECTOR(const step_storage *) overlapping;

    int user_count, users_done; /* the second is for `count_uses` */
};

typedef struct {
    step_storage *storage;
    bool writes; /* and perhaps reads too */
} step_access;

typedef struct step_node step_node;
typedef VECTOR(const step_node *) step_nodes;

struct step_node {
    int id; /* its position among the graph's nodes */
    plan_step *step;
    VECTOR(step_access) accesses; /* one for each storage; control flow reads only its decision */

    /* The nearest steps that write what it uses or use what it writes, before and after it in the
     * order as written. Where there is no control flow, any order that keeps these is right. */
    step_nodes predecessors, successors;
};

typedef struct {
    VECTOR(step_node *) nodes; /* in the order as written, each step before its bodies */
    VECTOR(step_storage *) storages;
    map node_by_step, storage_by_buffer;
} dependence_graph;

/* Of some steps and all that they nest, but not of the steps inside their persistent kernels. */
dependence_graph find_dependences(arena *memory, plan_steps steps);

const step_node *node_of(const dependence_graph *graph, const plan_step *step);
const step_storage *storage_of(const dependence_graph *graph, const plan_buffer *buffer);

/* For whoever puts the steps in a new order, and must watch the size of the workspace. */
typedef struct {
    int64_t born, dying; /* the bytes whose life a step starts, and those whose life it ends */
} workspace_turnover;

/* If the step were to run next. */
workspace_turnover turnover_of(const step_node *node);

/* Notes that a step has run, with a change of 1, or takes that back with -1. */
void count_uses(const step_node *node, int change);
