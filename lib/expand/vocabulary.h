/* The vocabulary that expansions are written in: arithmetic that broadcasts as NumPy's does, work
 * along one axis, and loops over C variables. Errors are the builder's. */
#pragma once

#include "hlo/builder.h"

/* Arithmetic. The operands are scalars or have one rank, and a dimension of size 1 stretches to
 * meet the other's. A real operand may meet a complex one. */
hlo_instruction *combine(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                         hlo_instruction *y);
hlo_instruction *holds(hlo_builder *builder, hlo_instruction *x, hlo_direction direction,
                       hlo_instruction *y);
hlo_instruction *choose(hlo_builder *builder, hlo_instruction *condition, hlo_instruction *if_true,
                        hlo_instruction *if_false);
hlo_instruction *stretch(hlo_builder *builder, hlo_instruction *x, hlo_list sizes);

static inline hlo_instruction *add(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    return combine(builder, HLO_ADD, x, y);
}
static inline hlo_instruction *subtract(hlo_builder *builder, hlo_instruction *x,
                                        hlo_instruction *y)
{
    return combine(builder, HLO_SUBTRACT, x, y);
}
static inline hlo_instruction *multiply(hlo_builder *builder, hlo_instruction *x,
                                        hlo_instruction *y)
{
    return combine(builder, HLO_MULTIPLY, x, y);
}
static inline hlo_instruction *divide(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    return combine(builder, HLO_DIVIDE, x, y);
}
static inline hlo_instruction *both(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    return combine(builder, HLO_AND, x, y);
}
static inline hlo_instruction *either(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    return combine(builder, HLO_OR, x, y);
}

/* The same with a number of x's type as the last operand. */
hlo_instruction *combine_number(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                                double y);
hlo_instruction *holds_number(hlo_builder *builder, hlo_instruction *x, hlo_direction direction,
                              double y);
hlo_instruction *choose_number(hlo_builder *builder, hlo_instruction *condition, hlo_instruction *x,
                               double otherwise);

/* These take real arrays too. */
hlo_instruction *real_part(hlo_builder *builder, hlo_instruction *x);
hlo_instruction *conjugate(hlo_builder *builder, hlo_instruction *x);
hlo_instruction *squared_magnitude(hlo_builder *builder, hlo_instruction *x);

/* Converts a narrow float to f32, and leaves anything else. */
hlo_instruction *widened(hlo_builder *builder, hlo_instruction *x);

/* Reshapes and converts. */
hlo_instruction *shaped(hlo_builder *builder, hlo_instruction *x, const hlo_shape *shape);

/* s32 if that holds `limit`, and otherwise s64. */
hlo_type index_type(int64_t limit);

/* The positions along one axis of `like`, with every other dimension of size 1. */
hlo_instruction *positions_along(hlo_builder *builder, const hlo_instruction *like, int64_t axis,
                                 hlo_type type);

/* Keeps the axis, with size 1. */
hlo_instruction *reduce_along(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                              int64_t axis);

/* result[.., i, ..] = x[.., indices[.., i, ..], ..], clamped. The indices stretch to the sizes
 * that x has off the axis. */
hlo_instruction *gather_along(hlo_builder *builder, hlo_instruction *x, hlo_instruction *indices,
                              int64_t axis);

/* Reads or replaces the slices from a scalar position on. */
hlo_instruction *slices_at(hlo_builder *builder, hlo_instruction *x, int64_t axis,
                           hlo_instruction *position, int64_t count);
static inline hlo_instruction *slice_at(hlo_builder *builder, hlo_instruction *x, int64_t axis,
                                        hlo_instruction *position)
{
    return slices_at(builder, x, axis, position, 1);
}
hlo_instruction *update_at(hlo_builder *builder, hlo_instruction *x, int64_t axis,
                           hlo_instruction *position, hlo_instruction *update);

/* Reshapes to three dimensions: all before the axis, the axis, and all after it. */
hlo_instruction *around_axis(hlo_builder *builder, hlo_instruction *x, int64_t axis);

/* Operands `first` to `first + count - 1`, in a list of their own. */
hlo_instructions operand_range(hlo_builder *builder, const hlo_instruction *instruction, int first,
                               int count);

/* Several results are a tuple, and a single one is itself. */
hlo_instruction *pack_results(hlo_builder *builder, hlo_instructions results);
hlo_instructions unpack_results(hlo_builder *builder, hlo_instruction *packed);

hlo_instructions reduce_windows(hlo_builder *builder, hlo_instructions arrays,
                                hlo_instructions initial, hlo_computation *combiner,
                                hlo_window window);

/* Applies a computation on scalars to every element of arrays that have the same sizes. Its
 * parameters are `first` and then `second`. */
hlo_instructions apply_to_elements(hlo_builder *builder, const hlo_computation *function,
                                   hlo_instructions first, hlo_instructions second);

/* A while loop, written as the C loop would be:
 *
 *     hlo_loop steps = begin_loop(builder, "steps", n);
 *     carry(&steps, &x);
 *     carry(&steps, &table);
 *     x = add(builder, x, slice_at(builder, table, 0, steps.counter));
 *     end_loop(&steps);
 *
 * In between, the builder makes the body, and each carried variable is its value in this trip.
 * Afterwards it is the final value. The body can read nothing else that was made before it. */
typedef struct {
    hlo_instruction *counter; /* from 0, of `index_type(trips)` */

    hlo_builder *builder;
    hlo_computation *outer;
    int64_t trips; /* or -1, if the first variable is the counter's limit */
    hlo_instructions initial;
    VECTOR(hlo_instruction **) variables;
} hlo_loop;

hlo_loop begin_loop(hlo_builder *builder, const char *name, int64_t trips);

/* The counter goes from one scalar up to another. */
hlo_loop begin_loop_between(hlo_builder *builder, const char *name, hlo_instruction *first,
                            hlo_instruction *limit);

void carry(hlo_loop *loop, hlo_instruction **variable);
void end_loop(hlo_loop *loop);

/* Also stops after a trip in which the scalar `goes_on` is false. */
void end_loop_while(hlo_loop *loop, hlo_instruction *goes_on);

/* The same for variables whose first axis is a batch, and a flag for each of its members. One that
 * has stopped no longer changes, so it does not depend on the others, and the loop can be cut along
 * the batch. Returns the flags of those that ran out of trips. The body may not read the counter.
 */
hlo_instruction *end_loop_where(hlo_loop *loop, hlo_instruction *goes_on);
