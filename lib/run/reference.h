/* The reference evaluator, behind a program's signature. */
#pragma once

#include "schedule/signature.h"

/* `arrays` has a place for each whole array of the signature. This reads the parameters and fills
 * in the results, which may share storage with the parameters and the module. */
bool evaluate_arrays(arena *memory, const hlo_module *module, const hlo_literal **arrays,
                     diagnostic *error);
