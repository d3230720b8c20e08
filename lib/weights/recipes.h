/* From a prepared array to what the load does to make it. */
#pragma once

#include "weights/graph.h"
#include "weights/split.h"

/* Adds the pieces of an array that starts at `offset`, and any new recipes that they need. */
void add_pieces(weight_graph *graph, weight_node *array, int64_t offset, preparation *result);
