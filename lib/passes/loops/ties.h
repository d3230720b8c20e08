/* Which dimensions of an instruction's operands go with a dimension of its result. */
#pragma once

#include "hlo/module.h"

enum { NO_AXIS = -1 };

/* Succeeds if the elements at each position along a dimension read each operand either only at that
 * position along one of its dimensions, or without regard to the position. `ties` then has that
 * dimension, or NO_AXIS, for each operand. */
bool find_ties(const hlo_instruction *instruction, int dimension, int *ties);
