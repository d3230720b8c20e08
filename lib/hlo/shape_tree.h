/* A ShapeTree: one value for each subshape of a shape. A shape index, such as {1, 0}, is the list
 * of tuple positions that leads to a subshape. */
#pragma once

#include "hlo/shape.h"

typedef struct hlo_shape_node hlo_shape_node;
struct hlo_shape_node {
    const hlo_shape *shape;
    hlo_list index;
    hlo_shape_node **children; /* one for each element of a tuple */
    int first_leaf;            /* the position in `leaves` of this node, or of the first below it */
    void *value;               /* the caller's; NULL at first */
};

typedef struct {
    struct {
        hlo_shape_node **items;
        int count;
    } nodes,    /* in pre-order, so the root is first */
        leaves; /* those that are not tuples, in order */
} hlo_shape_tree;

hlo_shape_tree hlo_shape_tree_create(arena *memory, const hlo_shape *shape);
int hlo_leaf_count(const hlo_shape *shape);

/* The node at a shape index, or NULL if there is none. */
hlo_shape_node *hlo_shape_tree_find(const hlo_shape_tree *tree, hlo_list index);
