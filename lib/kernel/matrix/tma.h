/* Panels that TMA loads: their tensor maps, and where in those a box starts. */
#pragma once

#include "kernel/matrix/pipeline.h"

/* Narrows a panel's strips and boxes until no box would cross from one tap to the next, and returns
 * its map. The operand must have one: see `has_tensor_map`. */
plan_tensor_map fit_tensor_map(panel_plan *panel);

/* For a box that starts at any place of the operand, or past its end. */
tma_place tma_place_of(index_context *context, const matrix_operand *operand, operand_place place);
