/* A softmax may have more columns than one dot makes, as it has with an attention sink. This takes
 * such a concatenation apart, with all that follows from it:
 *
 *     f(concatenate(a, b))       =>  f(a) and f(b), for any elementwise f
 *     reduce(concatenate(a, b))  =>  reducer(reduce(a), reduce(b)), and likewise a dot
 *     slice(concatenate(a, b))   =>  a
 *
 * The scores then have a region of their own, in which the other columns are values by query. */
#pragma once

#include "hlo/module.h"

/* False, with nothing changed, if something needs the concatenation whole. */
bool separate_columns(arena *memory, hlo_instruction *concatenation, diagnostic *error);
