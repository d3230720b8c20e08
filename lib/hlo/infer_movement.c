/* Shape inference for opcodes that move elements to places known at compile time. */
#include "hlo/infer_rules.h"

#include <inttypes.h>

bool infer_iota(inference *state)
{
    TRY(require_given_array(state));
    const hlo_shape *given = state->given;
    TRY(require_dimension(state, "iota_dimension", state->attributes->number, given->sizes.count));
    return result_is_array(state, given->type, given->sizes);
}

bool infer_dimension_size(inference *state)
{
    TRY(require_one_dimension(state, operand_shape(state, 0)->sizes.count));
    return result_is_array(state, HLO_S32, HLO_NO_LIST);
}

bool infer_bitcast(inference *state)
{
    TRY(require_given_array(state));
    const hlo_shape *from = operand_shape(state, 0), *to = state->given;
    MUST_HOLD(hlo_element_count(from) * hlo_type_bits(from->type) ==
                  hlo_element_count(to) * hlo_type_bits(to->type),
              "%s and %s differ in their number of bits", SHAPE_TEXT(from), SHAPE_TEXT(to));
    return result_is(state, to);
}

bool infer_broadcast(inference *state)
{
    TRY(require_given_array(state));
    const hlo_shape *x = operand_shape(state, 0);
    const hlo_list dimensions = state->attributes->dimensions, sizes = state->given->sizes;
    TRY(require_one_each(state, "dimensions", dimensions, x->sizes.count));
    TRY(require_dimensions(state, "dimensions", dimensions, sizes.count));
    for (int i = 0; i < dimensions.count; i++)
        MUST_HOLD(sizes.items[dimensions.items[i]] == x->sizes.items[i],
                  "dimension %d of %s differs in size from dimension %" PRId64 " of %s", i,
                  SHAPE_TEXT(x), dimensions.items[i], SHAPE_TEXT(state->given));
    return result_is_array(state, x->type, sizes);
}

bool infer_reshape(inference *state)
{
    TRY(require_given_array(state));
    const hlo_shape *from = operand_shape(state, 0), *to = state->given;
    MUST_HOLD(hlo_element_count(from) == hlo_element_count(to),
              "%s has %" PRId64 " elements, but %s has %" PRId64, SHAPE_TEXT(from),
              hlo_element_count(from), SHAPE_TEXT(to), hlo_element_count(to));
    return result_is_array(state, from->type, to->sizes);
}

bool infer_transpose(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    const hlo_list permutation = state->attributes->dimensions;
    TRY(require_one_each(state, "dimensions", permutation, x->sizes.count));
    TRY(require_dimensions(state, "dimensions", permutation, x->sizes.count));
    return result_is_array(state, x->type, hlo_list_pick(state->memory, x->sizes, permutation));
}

bool infer_reverse(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    TRY(require_dimensions(state, "dimensions", state->attributes->dimensions, x->sizes.count));
    return result_is_array(state, x->type, x->sizes);
}

bool infer_slice(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    const hlo_attributes *slice = state->attributes;
    const int rank = x->sizes.count;
    TRY(require_one_each(state, "slice", slice->starts, rank));
    TRY(require_one_each(state, "slice", slice->limits, rank));
    TRY(require_one_each(state, "slice", slice->strides, rank));
    int64_t sizes[HLO_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        const int64_t start = slice->starts.items[i], limit = slice->limits.items[i];
        const int64_t stride = slice->strides.items[i];
        MUST_HOLD(0 <= start && start <= limit && limit <= x->sizes.items[i],
                  "start %" PRId64 " and limit %" PRId64
                  " are not a range within dimension %d of %s",
                  start, limit, i, SHAPE_TEXT(x));
        MUST_HOLD(stride >= 1 && stride <= HLO_MAX_ELEMENTS, "stride %" PRId64 " is out of range",
                  stride);
        sizes[i] = ceiling_divide(limit - start, stride);
    }
    return result_is_array(state, x->type, (hlo_list){sizes, rank});
}

static bool is_within_limit(int64_t value)
{
    return value >= -HLO_MAX_ELEMENTS && value <= HLO_MAX_ELEMENTS;
}

/* The length of `size` elements with `gap` between each two, and `low` and `high` around them. */
static bool padded_length(const inference *state, int64_t size, int64_t low, int64_t high,
                          int64_t gap, int64_t *length)
{
    int64_t gaps = 0;
    MUST_HOLD(is_within_limit(low) && is_within_limit(high) && is_within_limit(gap) &&
                  !__builtin_mul_overflow(maximum(size - 1, 0), gap, &gaps) &&
                  is_within_limit(gaps),
              "its padding or dilation is over the limit of 2^48 elements");
    *length = low + size + gaps + high;
    return true;
}

bool infer_pad(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    const hlo_attributes *pad = state->attributes;
    const int rank = x->sizes.count;
    TRY(require_shape(state, "the padding value", operand_shape(state, 1),
                      inference_scalar(state, x->type)));
    TRY(require_one_each(state, "padding", pad->padding_low, rank));
    TRY(require_one_each(state, "padding", pad->padding_high, rank));
    TRY(require_one_each(state, "padding", pad->padding_interior, rank));
    int64_t sizes[HLO_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        MUST_HOLD(pad->padding_interior.items[i] >= 0, "interior padding cannot be negative");
        TRY(padded_length(state, x->sizes.items[i], pad->padding_low.items[i],
                          pad->padding_high.items[i], pad->padding_interior.items[i], &sizes[i]));
    }
    return result_is_array(state, x->type, (hlo_list){sizes, rank});
}

static bool require_positive_each(const inference *state, const char *what, hlo_list list, int rank)
{
    TRY(require_one_each(state, what, list, rank));
    FOR_EACH (item, &list)
        MUST_HOLD(*item >= 1 && *item <= HLO_MAX_ELEMENTS,
                  "%s must be from 1 to 2^48, not %" PRId64, what, *item);
    return true;
}

bool infer_window_places(const inference *state, hlo_list sizes, hlo_list *places)
{
    const hlo_window *window = &state->attributes->window;
    const int rank = sizes.count;
    TRY(require_positive_each(state, "the window's size", window->sizes, rank));
    TRY(require_positive_each(state, "the window's stride", window->strides, rank));
    TRY(require_positive_each(state, "the window's lhs_dilate", window->base_dilations, rank));
    TRY(require_positive_each(state, "the window's rhs_dilate", window->window_dilations, rank));
    TRY(require_one_each(state, "the window's pad", window->padding_low, rank));
    TRY(require_one_each(state, "the window's pad", window->padding_high, rank));
    TRY(require_one_each(state, "the window's rhs_reversal", window->reversals, rank));

    int64_t *counts = NEW_ARRAY(state->memory, int64_t, rank);
    for (int i = 0; i < rank; i++) {
        const int64_t reversal = window->reversals.items[i];
        MUST_HOLD(reversal == 0 || reversal == 1, "the window's rhs_reversal must be 0 or 1");
        int64_t base = 0, span = 0;
        TRY(padded_length(state, sizes.items[i], window->padding_low.items[i],
                          window->padding_high.items[i], window->base_dilations.items[i] - 1,
                          &base));
        TRY(padded_length(state, window->sizes.items[i], 0, 0,
                          window->window_dilations.items[i] - 1, &span));
        counts[i] = span > base ? 0 : (base - span) / window->strides.items[i] + 1;
    }
    *places = (hlo_list){counts, rank};
    return true;
}

bool infer_concatenate(inference *state)
{
    MUST_HOLD(state->operand_count > 0, "needs an operand");
    const hlo_shape *first = operand_shape(state, 0);
    TRY(require_one_dimension(state, first->sizes.count));
    const int64_t along = state->attributes->dimensions.items[0];
    int64_t total = 0;
    for (int i = 0; i < state->operand_count; i++) {
        const hlo_shape *part = operand_shape(state, i);
        bool fits = part->type == first->type && part->sizes.count == first->sizes.count;
        for (int each = 0; fits && each < part->sizes.count; each++)
            fits = each == along || part->sizes.items[each] == first->sizes.items[each];
        MUST_HOLD(fits, "operands %s and %s may differ only along dimension %" PRId64,
                  SHAPE_TEXT(first), SHAPE_TEXT(part), along);
        total = minimum(total + part->sizes.items[along], INT64_MAX / 2);
    }
    return result_is_array(state, first->type,
                           hlo_list_with(state->memory, first->sizes, along, total));
}
