/* Evaluating several ranks, which meet in collectives. */
#pragma once

#include "eval/operation.h"

/* Calls `evaluate` for each rank. They take turns, so they may share an arena and the diagnostic.
 */
bool eval_each_rank(arena *memory, int64_t count, bool (*evaluate)(void *context, evaluation *own),
                    void *context, diagnostic *error);
