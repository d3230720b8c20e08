/* Where an entry meets the graph of weights: in its own computation, and in the loops and branches
 * that weights are passed into unchanged. */
#pragma once

#include "hlo/pass.h"
#include "weights/graph.h"

/* An entry, with the node of each of its parameters; NULL for those that the caller passes. */
typedef struct {
    hlo_computation *computation;
    int own_parameter_count; /* the rest are prepared arrays */
    weight_nodes parameters;
} entry_of_graph;

typedef struct region region;
typedef VECTOR(region *) regions;

/* A tuple that passes into a loop's condition and body, or into one branch. */
typedef struct {
    region *outer;
    hlo_instruction *caller, *tuple;
    regions inner;

    /* For each element that it came with. */
    int count;
    weight_node **nodes; /* what it is throughout, if that depends on weights alone */
    bool *is_read;       /* by the run, in that form */
} passage;

typedef VECTOR(passage *) passages;

struct region {
    hlo_computation *computation;
    entry_of_graph *entry; /* it has either this */
    passage *entrance;     /* or this */
    hlo_instructions order;

    /* By the ids of those instructions. */
    int id_limit;
    weight_node **nodes; /* NULL for one that depends on more than weights and constants */
    passages *exits;     /* of a loop or a conditional */
    bool *is_replaced;   /* by a view of a prepared array */

    map arrays; /* the instruction for each prepared array that it reads */
};

/* NULL too for an instruction that was made since the regions were found. */
static inline weight_node *node_in(const region *self, const hlo_instruction *instruction)
{
    return instruction->id < self->id_limit ? self->nodes[instruction->id] : NULL;
}

/* Adds what an entry computes from weights to the graph. Its own region is the first. */
regions find_regions(weight_graph *graph, entry_of_graph *entry);

/* Decides which instructions are replaced: the last storable ones on each path from a weight. Marks
 * their nodes as stored, with the users' wishes, and marks the nodes that the run computes. */
void find_frontier(weight_graph *graph, region *self, const pass_options *options);

/* Replaces them, once their nodes have forms, and removes what that leaves unused. The entry
 * gains a parameter for each form that it reads, in the place of those that it gained before. */
void read_prepared_arrays(weight_graph *graph, region *outermost);
