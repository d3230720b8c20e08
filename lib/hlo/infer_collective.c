/* Collectives. Where the size of a group depends on the numbers of devices, which a module need not
 * state, the given shape stands until the "ranks" pass has listed every group. */
#include "hlo/collective.h"
#include "hlo/infer_rules.h"

#include <inttypes.h>

static bool require_operands(const inference *state)
{
    MUST_HOLD(state->operand_count > 0, "needs an operand");
    return true;
}

static bool result_is_operands(inference *state)
{
    return state->operand_count == 1 ? result_is(state, operand_shape(state, 0))
                                     : infer_tuple(state);
}

static bool require_one_reducer(const inference *state)
{
    for (int i = 1; i < state->operand_count; i++)
        MUST_HOLD(operand_shape(state, i)->type == operand_shape(state, 0)->type,
                  "operands %s and %s differ in type", SHAPE_TEXT(operand_shape(state, 0)),
                  SHAPE_TEXT(operand_shape(state, i)));
    return require_reducer(state, called_computation(state, 0), 1);
}

/* How many ranks each group has, or 0 if that is not yet known. */
static bool find_group_size(const inference *state, int64_t *size)
{
    const hlo_groups groups = state->attributes->replica_groups;
    *size = hlo_group_size(groups);
    MUST_HOLD(*size || groups.sizes.count == 0, "the groups must have one size, not %s",
              LIST_TEXT(groups.sizes));
    if (hlo_group_mode_of(state->instruction) == HLO_OF_WHOLE_REPLICAS)
        *size = 0;
    return true;
}

/* Each operand, with one dimension multiplied by the size of a group, or divided, or both. */
static bool result_is_resized(inference *state, bool multiplies, bool divides)
{
    int64_t parts;
    TRY(find_group_size(state, &parts));
    const hlo_shape **results = NEW_ARRAY(state->memory, const hlo_shape *, state->operand_count);
    for (int i = 0; i < state->operand_count; i++) {
        const hlo_shape *x = operand_shape(state, i);
        TRY(require_one_dimension(state, x->sizes.count));
        const int64_t dimension = state->attributes->dimensions.items[0];
        int64_t size = x->sizes.items[dimension];
        MUST_HOLD(!parts || !divides || size % parts == 0,
                  "dimension %" PRId64 " of %s does not divide among %" PRId64 " devices",
                  dimension, SHAPE_TEXT(x), parts);
        if (parts)
            size = size / (divides ? parts : 1) * (multiplies ? parts : 1);
        TRY(result_is_array(state, x->type,
                            hlo_list_with(state->memory, x->sizes, dimension, size)));
        results[i] = state->result;
    }
    if (!parts && multiplies != divides)
        return infer_as_given(state);
    return state->operand_count == 1 ||
           result_is(state, hlo_tuple_shape(state->memory, results, state->operand_count));
}

bool infer_all_reduce(inference *state)
{
    return require_operands(state) && require_one_reducer(state) && result_is_operands(state);
}

bool infer_all_gather(inference *state)
{
    return require_operands(state) && result_is_resized(state, true, false);
}

bool infer_reduce_scatter(inference *state)
{
    return require_operands(state) && require_one_reducer(state) &&
           result_is_resized(state, false, true);
}

/* With no dimension to split, it has an operand and a result for each member of a group. */
bool infer_all_to_all(inference *state)
{
    TRY(require_operands(state));
    if (state->attributes->dimensions.count)
        return result_is_resized(state, true, true);
    int64_t parts;
    TRY(find_group_size(state, &parts));
    MUST_HOLD(!parts || parts == state->operand_count,
              "needs a dimension to split, or an operand for each of %" PRId64 " devices", parts);
    for (int i = 1; i < state->operand_count; i++)
        TRY(require_shape(state, "each operand", operand_shape(state, i), operand_shape(state, 0)));
    return infer_tuple(state);
}

bool infer_collective_broadcast(inference *state)
{
    TRY(require_operands(state));
    return state->attributes->has_dynamic_root ? infer_as_given(state) : result_is_operands(state);
}

bool infer_collective_permute(inference *state)
{
    MUST_HOLD(hlo_list_all_are(state->attributes->replica_groups.sizes, 2),
              "each of the source_target_pairs must have two numbers");
    return infer_collective_broadcast(state);
}

/* All other starts give their operands, then the result, and perhaps some context. */
static bool require_progress(const inference *state, const hlo_shape *shape)
{
    MUST_HOLD(shape && shape->elements.count >= 2,
              "needs a tuple of the operands and the result, not %s",
              shape ? SHAPE_TEXT(shape) : "nothing");
    return true;
}

bool infer_start(inference *state)
{
    return require_progress(state, state->given) && infer_as_given(state);
}

bool infer_done(inference *state)
{
    const hlo_shape *started = operand_shape(state, 0);
    return require_progress(state, started) && result_is(state, started->elements.items[1]);
}
