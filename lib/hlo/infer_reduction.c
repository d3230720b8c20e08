/* Shape inference for opcodes that combine or order elements along dimensions. */
#include "hlo/infer_rules.h"

#include <inttypes.h>

bool require_reduction(const inference *state)
{
    const int count = state->operand_count / 2;
    MUST_HOLD(count > 0 && state->operand_count % 2 == 0,
              "takes arrays and an initial value for each");
    TRY(require_same_sizes(state, 0, count));
    for (int i = 0; i < count; i++)
        TRY(require_shape(state, "the initial value", operand_shape(state, count + i),
                          inference_scalar(state, operand_shape(state, i)->type)));
    return require_reducer(state, called_computation(state, 0), count);
}

bool infer_reduce(inference *state)
{
    TRY(require_reduction(state));
    const hlo_list sizes = operand_shape(state, 0)->sizes, reduced = state->attributes->dimensions;
    TRY(require_dimensions(state, "dimensions", reduced, sizes.count));
    const hlo_list kept = hlo_list_others(state->memory, sizes.count, reduced);
    return result_is_like_operands(state, state->operand_count / 2,
                                   hlo_list_pick(state->memory, sizes, kept));
}

bool infer_reduce_window(inference *state)
{
    hlo_list places;
    TRY(require_reduction(state));
    TRY(infer_window_places(state, operand_shape(state, 0)->sizes, &places));
    return result_is_like_operands(state, state->operand_count / 2, places);
}

bool infer_select_and_scatter(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0), *scalar = inference_scalar(state, x->type);
    hlo_list places;
    TRY(infer_window_places(state, x->sizes, &places));
    TRY(require_shape(state, "the source", operand_shape(state, 1),
                      hlo_array_shape(state->memory, x->type, places)));
    TRY(require_shape(state, "the initial value", operand_shape(state, 2), scalar));
    TRY(require_signature(state, called_computation(state, 0),
                          (const hlo_shape *[]){scalar, scalar}, 2,
                          inference_scalar(state, HLO_PRED)));
    TRY(require_reducer(state, called_computation(state, 1), 1));
    return result_is_array(state, x->type, x->sizes);
}

/* What a scan's computation takes: a slice of each input, then the carries. */
static bool require_scan_step(const inference *state, int input_count, int64_t along)
{
    arena *memory = state->memory;
    const hlo_shape **taken = NEW_ARRAY(memory, const hlo_shape *, state->operand_count);
    for (int i = 0; i < state->operand_count; i++) {
        const hlo_shape *x = taken[i] = operand_shape(state, i);
        if (i >= input_count)
            continue;
        TRY(require_dimension(state, "dimensions", along, x->sizes.count));
        MUST_HOLD(x->sizes.items[along] == operand_shape(state, 0)->sizes.items[along],
                  "inputs %s and %s differ in length", SHAPE_TEXT(operand_shape(state, 0)),
                  SHAPE_TEXT(x));
        const hlo_list kept = hlo_list_others(memory, x->sizes.count, HLO_LIST(along));
        taken[i] = hlo_array_shape(memory, x->type, hlo_list_pick(memory, x->sizes, kept));
    }
    return require_signature(state, called_computation(state, 0), taken, state->operand_count,
                             NULL);
}

static bool infer_scan_output(inference *state, const hlo_shape *slice, int along)
{
    MUST_HOLD(hlo_is_array(slice) && along <= slice->sizes.count,
              "outputs of shape %s cannot be stacked along dimension %d", SHAPE_TEXT(slice), along);
    int64_t sizes[HLO_MAX_RANK + 1];
    for (int i = 0; i <= slice->sizes.count; i++)
        sizes[i] = i == along ? operand_shape(state, 0)->sizes.items[along]
                              : slice->sizes.items[i - (i > along)];
    return result_is_array(state, slice->type, (hlo_list){sizes, slice->sizes.count + 1});
}

/* The operands are inputs then carries, and the results outputs then carries. */
bool infer_scan(inference *state)
{
    const int64_t carry_count = state->attributes->carry_count;
    MUST_HOLD(carry_count >= 0 && carry_count < state->operand_count,
              "%d operands cannot be some inputs and %" PRId64 " carries", state->operand_count,
              carry_count);
    const int input_count = state->operand_count - (int)carry_count;
    TRY(require_one_dimension(state, operand_shape(state, 0)->sizes.count));
    const int along = (int)state->attributes->dimensions.items[0];
    TRY(require_scan_step(state, input_count, along));

    const hlo_shape *step = called_computation(state, 0)->root->shape;
    const int count = hlo_is_tuple(step) ? step->elements.count : 1;
    const int output_count = count - (int)carry_count;
    MUST_HOLD(output_count >= 0, "its computation gives %s, with too few carries",
              SHAPE_TEXT(step));
    const hlo_shape **results = NEW_ARRAY(state->memory, const hlo_shape *, count);
    for (int i = 0; i < count; i++) {
        const hlo_shape *each = hlo_is_tuple(step) ? step->elements.items[i] : step;
        if (i < output_count)
            TRY(infer_scan_output(state, each, along));
        else
            TRY(require_shape(state, "the next carry", each,
                              operand_shape(state, input_count + i - output_count)));
        results[i] = i < output_count ? state->result : each;
    }
    return result_is(state, hlo_is_tuple(step) ? hlo_tuple_shape(state->memory, results, count)
                                               : results[0]);
}

bool require_comparator(const inference *state)
{
    const int count = state->operand_count;
    const hlo_shape **pairs = NEW_ARRAY(state->memory, const hlo_shape *, 2 * count);
    for (int i = 0; i < count; i++)
        pairs[2 * i] = pairs[2 * i + 1] = inference_scalar(state, operand_shape(state, i)->type);
    return require_signature(state, called_computation(state, 0), pairs, 2 * count,
                             inference_scalar(state, HLO_PRED));
}

/* Positions are s32. */
static bool require_sortable(inference *state, int64_t length)
{
    MUST_HOLD(length <= INT32_MAX, "cannot order more than the limit of %d elements along one axis",
              INT32_MAX);
    return true;
}

bool infer_sort(inference *state)
{
    const int count = state->operand_count;
    MUST_HOLD(count > 0, "needs an operand");
    const hlo_list sizes = operand_shape(state, 0)->sizes;
    TRY(require_same_sizes(state, 0, count) && require_one_dimension(state, sizes.count));
    TRY(require_sortable(state, sizes.items[state->attributes->dimensions.items[0]]));
    return require_comparator(state) && result_is_like_operands(state, count, sizes);
}

bool infer_topk(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    const int last = x->sizes.count - 1;
    const int64_t k = state->attributes->k;
    MUST_HOLD(last >= 0 && !hlo_is_complex(x->type), "cannot order %s", SHAPE_TEXT(x));
    TRY(require_sortable(state, x->sizes.items[last]));
    MUST_HOLD(k >= 0 && k <= x->sizes.items[last], "k=%" PRId64 " is out of range for %s", k,
              SHAPE_TEXT(x));
    const hlo_list sizes = hlo_list_with(state->memory, x->sizes, last, k);
    const hlo_shape *results[] = {hlo_array_shape(state->memory, x->type, sizes),
                                  hlo_array_shape(state->memory, HLO_S32, sizes)};
    return result_is(state, hlo_tuple_shape(state->memory, results, 2));
}

/* After the first, operands have a value for each feature; but a gradient's last is the output's.
 */
bool infer_batch_norm(inference *state)
{
    const hlo_opcode opcode = state->instruction->opcode;
    const hlo_shape *x = operand_shape(state, 0);
    const int64_t feature = state->attributes->number;
    MUST_HOLD(hlo_is_float(x->type), "operand 0 cannot be of type %s", hlo_type_name(x->type));
    TRY(require_dimension(state, "feature_index", feature, x->sizes.count));
    const hlo_shape *features =
        hlo_array_shape(state->memory, x->type, HLO_LIST(x->sizes.items[feature]));
    for (int i = 1; i < state->operand_count; i++)
        TRY(require_shape(state, arena_format(state->memory, "operand %d", i),
                          operand_shape(state, i),
                          opcode == HLO_BATCH_NORM_GRAD && i == 4 ? x : features));
    TRY(result_is_array(state, x->type, x->sizes));
    const hlo_shape *results[] = {state->result, features, features};
    return opcode == HLO_BATCH_NORM_INFERENCE ||
           result_is(state, hlo_tuple_shape(state->memory, results, 3));
}
