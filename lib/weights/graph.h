/* All that any entry computes from weights and constants alone, as one graph in which equal values
 * are one node. */
#pragma once

#include "base/map.h"
#include "hlo/builder.h"

/* How a user would have an array lie in memory. */
typedef struct {
    uint64_t minor;    /* a bit for each dimension that should vary fastest; 0 if any may */
    bool aligned_rows; /* each row should start on 16 bytes */
    bool as_written;   /* the transposes that lead to it were put there for the user's sake */
} layout_wish;

typedef struct weight_node weight_node;
typedef VECTOR(weight_node *) weight_nodes;

struct weight_node {
    hlo_instruction *value; /* in the graph's computation */
    weight_nodes operands;
    hlo_list sources; /* the numbers of the weights that it depends on, ascending */
    int depth;        /* of the longest path from one of those */
    bool does_work;   /* on the way from them, beyond cheap arithmetic and views */
    bool unpacks;     /* on that way, by shifts or masks */

    /* What the split has decided, so far. */
    bool is_committed; /* to being storable: some entry can no longer compute it */
    bool is_banned;    /* from being stored */
    bool is_stored, is_computed_in_run;
    layout_wish wish;

    /* Of a stored node: the array that holds it, and the order of its dimensions there. */
    weight_node *form;
    hlo_list order;

    /* Of such an array. */
    weight_node *stack; /* the concatenation that it lies in, if that is stored too; or NULL */
    bool is_placed;
    int64_t offset;

    weight_node *next_alike; /* private: with the same hash */
};

typedef struct {
    arena *memory;
    hlo_builder builder;
    weight_nodes nodes;   /* operands first */
    weight_nodes weights; /* by number; NULL for one that was not met */
    int64_t largest_weight_bytes;
    map by_hash, by_parameter;
} weight_graph;

weight_node *weight_node_of(weight_graph *graph, int number, const char *name,
                            const hlo_shape *shape);

/* Could the load compute it, given its operands? */
bool can_be_prepared(const hlo_instruction *instruction);

/* The like of an instruction on these operands, which may have other sizes than its own if
 * `resizes` is set. */
weight_node *node_like(weight_graph *graph, const hlo_instruction *model, weight_nodes operands,
                       bool resizes);

weight_node *transposed_node(weight_graph *graph, weight_node *node, hlo_list order);

/* With zeros after each row. */
weight_node *padded_node(weight_graph *graph, weight_node *node, int64_t row_length);

/* Commits to the concatenation of some matrices, unless one of them is in another. */
bool commit_to_stack(weight_graph *graph, weight_nodes parts);

static inline bool depends_on_weights(const weight_node *node)
{
    return node && node->sources.count;
}

static inline int64_t node_bytes(const weight_node *node)
{
    return hlo_shape_bytes(node->value->shape);
}

static inline bool is_weight(const weight_node *node)
{
    return node->value->opcode == HLO_PARAMETER;
}

/* What an array, or a row that the widest loads are to read, must start on. */
enum { PIECE_ALIGNMENT = 16 };

/* Arrays up to this size do not count against the memory that weights may take. */
enum { SMALL_ARRAY_BYTES = 256 << 10 };

/* Is it worth keeping on the device, as far as can be seen from the node alone? */
bool is_storable(const weight_graph *graph, const weight_node *node);

/* As "transpose(conv.weight)", and cut short if it is long. */
void print_node(const weight_node *node, text *out);
