/* Control flow that a prediction cannot know.
 *
 * A prediction makes up its floats and the inputs that it is not given, and so all that is computed
 * from them. A loop that ends by such a value might never end. */
#pragma once

#include "base/observer.h"
#include "hlo/module.h"

/* Lets each such loop take at most one trip, and warns of those and of conditionals that choose by
 * such a value. `is_given` has an item for each array among the entry's parameters. */
bool limit_unknown_control(hlo_module *module, const bool *is_given, const observer *listener,
                           diagnostic *error);
