/* A loop under `vmap` goes on while any element does, and freezes the elements that are done:
 *
 *     while any(goes_on(x)) and ... { x = select(goes_on(x), step(x), x) }
 *
 * These recognise the pieces of that, in a loop with plain state. */
#pragma once

#include "base/map.h"
#include "hlo/module.h"

/* If a value is the `or` of all the elements of an array, that array; or NULL. */
hlo_instruction *flags_of_any(const hlo_instruction *value);

/* Is a value its computation's root, or only ever a term of the `and` that is? */
bool is_conjunct(const hlo_instruction *value);

/* Are two instructions the same operation, whatever their operands? */
bool same_operation(arena *scratch, const hlo_instruction *a, const hlo_instruction *b);

/* Is the next value of some state the `and` of that state and another value? Returns that, or NULL.
 */
hlo_instruction *and_with_own(const hlo_instruction *loop, int position);

bool is_read_afterwards(const hlo_instruction *loop, int position);

/* `flags` is a formula of the state, in the loop's condition or its body. Where it is false, does a
 * trip leave the flags as they are, and all the state that is read after the loop? */
bool is_frozen_by(arena *scratch, const hlo_instruction *loop, const hlo_instruction *flags);
