/* The geometry of the operations on lines, and their shape inference. */
#include "hlo/lines.h"

#include "hlo/infer_rules.h"
#include "hlo/query.h"

#include <inttypes.h>

hlo_lines hlo_lines_of(const hlo_instruction *instruction)
{
    const hlo_list sizes = hlo_sizes(hlo_operand(instruction, 0));
    const hlo_list dimensions = instruction->attributes->dimensions;
    const int axis = dimensions.count ? (int)dimensions.items[0] : sizes.count - 1;
    return (hlo_lines){hlo_list_product((hlo_list){sizes.items, axis}), sizes.items[axis],
                       hlo_list_product((hlo_list){sizes.items + axis + 1, sizes.count - axis - 1}),
                       hlo_result_shape(instruction, 0)->sizes.items[axis]};
}

hlo_instruction *hlo_live_length(const hlo_instruction *instruction)
{
    const hlo_opcode opcode = instruction->opcode;
    const bool is_ours =
        opcode == HLO_ARGSORT || opcode == HLO_COUNT_DIGITS || opcode == HLO_PARTITION;
    if (instruction->operands.count < 2 || !(is_ours || opcode == HLO_SORT || opcode == HLO_TOPK))
        return NULL;
    hlo_instruction *last = LAST(&instruction->operands);
    const bool is_scalar = last->shape->type == HLO_S32 && hlo_rank(last) == 0;
    return is_scalar && (is_ours || last->parent->module->sizes) ? last : NULL;
}

hlo_instructions hlo_line_operands(const hlo_instruction *instruction)
{
    const int count = instruction->operands.count - (hlo_live_length(instruction) != NULL);
    return (hlo_instructions){instruction->operands.items, count, count};
}

/* The keys and positions have to fit 32 registers of each thread, and shared memory on any GPU. */
int64_t hlo_longest_sorted(hlo_instructions keys)
{
    int64_t words = 1;
    FOR_EACH (key, &keys)
        words += ceiling_divide(hlo_type_bytes(hlo_type_of(*key)), 4);
    return maximum(INT64_C(32) * MAX_SORTING_THREADS / next_power_of_two(words), WARP_SIZE);
}

/* Shared memory has to hold a little more than the line. */
int64_t hlo_longest_transformed(hlo_type type, int shared_bytes)
{
    const int64_t bytes = shared_bytes > 80 << 10 ? 64 << 10 : 32 << 10;
    return bytes / (2 * (int64_t)hlo_type_bytes(type));
}

int64_t hlo_largest_prime_factor(int64_t length)
{
    for (int64_t factor = 2; factor <= MAX_PRIME_RADIX; factor++)
        while (length > factor && length % factor == 0)
            length /= factor;
    return length;
}

bool infer_accumulate(inference *state)
{
    TRY(require_reduction(state));
    const hlo_list sizes = operand_shape(state, 0)->sizes;
    TRY(require_one_dimension(state, sizes.count));
    return result_is_like_operands(state, state->operand_count / 2, sizes);
}

/* Positions in a line have to fit an s32. */
static bool require_lines(const inference *state)
{
    MUST_HOLD(state->operand_count > 0, "needs an operand");
    const hlo_shape *x = operand_shape(state, 0);
    MUST_HOLD(x->sizes.count == 2, "operand 0 must have two dimensions, not %s", SHAPE_TEXT(x));
    MUST_HOLD(x->sizes.items[1] <= INT32_MAX, "cannot order more than %d elements along one axis",
              INT32_MAX);
    return true;
}

bool infer_argsort(inference *state)
{
    TRY(require_lines(state) && require_same_sizes(state, 0, state->operand_count));
    const int64_t segment = state->attributes->segment_length, k = state->attributes->k;
    const int64_t sorted = state->attributes->sorted_length;
    MUST_HOLD(segment <= UINT32_MAX && k > 0 && k <= segment,
              "cannot keep k=%" PRId64 " of segment_length=%" PRId64, k, segment);
    MUST_HOLD(sorted == 0 || (segment % 2 == 0 && sorted == segment / 2),
              "sorted_length must be half of segment_length");
    if (state->instruction->called.count)
        TRY(require_comparator(state));
    for (int i = 0; !state->instruction->called.count && i < state->operand_count; i++)
        MUST_HOLD(hlo_is_unsigned(operand_shape(state, i)->type), "needs a comparator to order %s",
                  SHAPE_TEXT(operand_shape(state, i)));
    const int64_t *sizes = operand_shape(state, 0)->sizes.items;
    return result_is_array(state, HLO_S32,
                           HLO_LIST(sizes[0], hlo_kept_of_segments(sizes[1], segment, k)));
}

bool infer_count_digits(inference *state)
{
    TRY(require_lines(state));
    const hlo_shape *x = operand_shape(state, 0);
    const int64_t k = state->attributes->k;
    MUST_HOLD(hlo_is_unsigned(x->type) && k > 0 && k <= hlo_type_bytes(x->type),
              "%s has no k=%" PRId64 " unsigned digits", SHAPE_TEXT(x), k);
    return result_is_array(state, HLO_S32, HLO_LIST(x->sizes.items[0], k * DIGIT_VALUES));
}

bool infer_partition(inference *state)
{
    MUST_HOLD(state->operand_count > 2, "takes digits, their counts, and arrays");
    TRY(require_lines(state));
    arena *memory = state->memory;
    const int count = state->operand_count - 2;
    const hlo_list sizes = operand_shape(state, 2)->sizes;
    TRY(require_same_sizes(state, 2, count));
    TRY(require_shape(state, "the digits", operand_shape(state, 0),
                      hlo_array_shape(memory, HLO_U8, sizes)));
    TRY(require_shape(state, "the counts", operand_shape(state, 1),
                      hlo_array_shape(memory, HLO_S32, HLO_LIST(sizes.items[0], DIGIT_VALUES))));
    const hlo_shape **results = NEW_ARRAY(memory, const hlo_shape *, count);
    for (int i = 0; i < count; i++)
        results[i] = hlo_array_shape(memory, operand_shape(state, 2 + i)->type, sizes);
    return result_is(state, count == 1 ? results[0] : hlo_tuple_shape(memory, results, count));
}

bool infer_dft(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    MUST_HOLD(x->type == HLO_F32 || x->type == HLO_F64, "cannot take %s", SHAPE_TEXT(x));
    TRY(require_shape(state, "operand 1", operand_shape(state, 1), x));
    TRY(require_one_dimension(state, x->sizes.count));
    const int axis = (int)state->attributes->dimensions.items[0];
    const int64_t k = state->attributes->k;
    MUST_HOLD(k > 0 && k <= x->sizes.items[axis], "k=%" PRId64 " is out of range for %s", k,
              SHAPE_TEXT(x));
    return result_is_like_operands(state, 2, hlo_list_with(state->memory, x->sizes, axis, k));
}

bool infer_eliminate(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    MUST_HOLD((x->type == HLO_F32 || x->type == HLO_F64) && x->sizes.count == 3, "cannot take %s",
              SHAPE_TEXT(x));
    const int64_t k = x->sizes.items[1], m = x->sizes.items[2];
    MUST_HOLD(k > 0 && k <= minimum(m, MAX_ELIMINATED_COLUMNS) && m <= MAX_ELIMINATED_ROWS,
              "cannot take %" PRId64 " columns of %" PRId64 " rows", k, m);
    return result_is_array(state, x->type, hlo_list_with(state->memory, x->sizes, 1, k + 2));
}
