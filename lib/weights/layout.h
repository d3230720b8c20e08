/* How prepared arrays lie in memory. Each user makes a wish, which passes back through the work
 * that stays in the run until it reaches an array. */
#pragma once

#include "hlo/pass.h"
#include "weights/graph.h"

/* What an instruction wishes of one operand, given what its own users wish of it. */
layout_wish wish_for_operand(arena *memory, const hlo_instruction *user, int position,
                             layout_wish own, const pass_options *options);

/* Of two wishes for an order, the first stands. */
void add_wish(layout_wish *wishes, layout_wish more);

/* Could its users as well read its operand in its place? Then the run keeps it. */
bool is_view(const hlo_instruction *instruction, layout_wish wish);

/* Sets the `form` and `order` of a stored node, as its wish has it. */
void choose_form(weight_graph *graph, weight_node *node);

/* The node's value, from an array of its form. */
hlo_instruction *build_view(hlo_builder *builder, const weight_node *node, hlo_instruction *form);
