/* Recasts products so that they make good kernels. Where that adds a copy of an operand, fusion is
 * left to weigh the copy against doing without it. */
#include "base/integer.h"
#include "fusion/matrix/thin.h"
#include "fusion/shaping/rules.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"
#include "passes/support.h"

#include <math.h>

/* Layouts */

/* A copy can pay only if each element is used this often, in an operand of this size. */
enum { FEWEST_USES_FOR_COPY = 256, FEWEST_USES_OF_ODD_ROWS = 8, SMALLEST_COPIED = 1 << 16 };

/* Rows that do not start on a word can be taken by nothing but a thread's own loads. */
static bool has_odd_rows(const hlo_instruction *x)
{
    enum { WORD_BITS = 32 };
    while (x->opcode == HLO_TRANSPOSE)
        x = hlo_operand(x, 0);
    return hlo_size(x, hlo_rank(x) - 1) * hlo_type_bits(hlo_type_of(x)) % WORD_BITS;
}

/* x => slice(pad(x)), with rows that start on 16 bytes. The pad may also join x's producer. */
static hlo_instruction *with_padded_rows(hlo_builder *builder, hlo_instruction *x)
{
    const int last = hlo_rank(x) - 1, unit = WIDEST_ACCESS_BYTES / hlo_type_bytes(hlo_type_of(x));
    const int64_t length = hlo_size(x, last);
    const bool is_padded = x->opcode == HLO_SLICE && x->attributes->starts.items[last] == 0 &&
                           x->attributes->strides.items[last] == 1 &&
                           hlo_operand(x, 0)->opcode == HLO_PARAMETER &&
                           hlo_size(hlo_operand(x, 0), last) % unit == 0;
    if (length % unit == 0 || length < 4 * unit || is_padded)
        return x;
    x = hlo_pad_along(builder, x, hlo_scalar_bits(builder, hlo_type_of(x), 0), last, 0,
                      unit - length % unit);
    return hlo_slice_along(builder, x, last, 0, length);
}

/* The same for the array under any transposes, which the product reads as it lies. */
static hlo_instruction *with_aligned_rows(hlo_builder *builder, hlo_instruction *x)
{
    if (x->opcode != HLO_TRANSPOSE)
        return with_padded_rows(builder, x);
    hlo_instruction *inner = with_aligned_rows(builder, hlo_operand(x, 0));
    return inner == hlo_operand(x, 0) ? x : hlo_build_like(builder, x, HLO_OPERANDS(inner));
}

static bool has_depth_last(const hlo_instruction *dot, int side)
{
    const hlo_instruction *x = hlo_operand(dot, side);
    int64_t minor = hlo_rank(x) - 1;
    if (x->opcode == HLO_TRANSPOSE)
        minor = hlo_list_find(x->attributes->dimensions, minor);
    return hlo_list_find(dot->attributes->contracting[side], minor) >= 0;
}

/* Tensor cores take 8-bit operands only with the depth minor. wgmma takes tf32 only if one of the
 * two has it so, and neither has in the gradient of a layer's weights. */
static bool wants_depth_last(const hlo_instruction *dot, const matrix_engine *engine, int side)
{
    if (engine->unit != UNIT_WGMMA || engine->types[side] != HLO_F32)
        return hlo_type_bytes(engine->types[side]) == 1;
    return !has_depth_last(dot, 0) && !has_depth_last(dot, 1) &&
           side == (hlo_element_count(hlo_operand(dot, 1)->shape) <=
                    hlo_element_count(hlo_operand(dot, 0)->shape));
}

static hlo_instruction *with_depth_last(hlo_builder *builder, hlo_instruction *x,
                                        hlo_attributes *dot, int side)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_list depth = dot->contracting[side];
    if (hlo_list_find(depth, hlo_rank(x) - 1) >= 0)
        return x;
    const hlo_list order =
        hlo_list_join(memory, hlo_list_others(memory, hlo_rank(x), depth), depth);
    const hlo_list places = hlo_list_inverse(memory, order);
    dot->contracting[side] = hlo_list_pick(memory, places, depth);
    dot->batch[side] = hlo_list_pick(memory, places, dot->batch[side]);
    return hlo_transpose(builder, x, order);
}

static hlo_instruction *offer_copies(hlo_builder *builder, hlo_instruction *dot,
                                     const index_matrix *matrix, const kernel_scope *scope)
{
    matrix_engine engine;
    if (!find_any_tensor_engine(dot, best_unit_of(scope->features), scope, &engine))
        return NULL;
    hlo_request request = {HLO_DOT, HLO_OPERANDS(hlo_operand(dot, 0), hlo_operand(dot, 1)),
                           .shape = dot->shape, .attributes = *dot->attributes};
    bool changed = false;
    for (int side = 0; side < 2; side++) {
        hlo_instruction **x = &request.operands.items[side];
        const int64_t uses = side ? matrix->row_count : matrix->column_count;
        if (uses < (has_odd_rows(*x) ? FEWEST_USES_OF_ODD_ROWS : FEWEST_USES_FOR_COPY) ||
            hlo_element_count((*x)->shape) < SMALLEST_COPIED)
            continue;
        if (uses >= FEWEST_USES_FOR_COPY && wants_depth_last(dot, &engine, side))
            *x = with_depth_last(builder, *x, &request.attributes, side);
        *x = (*x == hlo_operand(dot, side) ? with_aligned_rows : with_padded_rows)(builder, *x);
        changed |= *x != hlo_operand(dot, side);
    }
    return changed ? hlo_build(builder, &request) : NULL;
}

/* (x * c) y => (x y) * c, as in the distances |x|^2 - 2 x y + |y|^2, so that x can be copied as it
 * lies. A power of two that is at least 1 changes only what would have overflowed, or is subnormal.
 */
static hlo_instruction *scale_afterwards(hlo_builder *builder, const hlo_instruction *dot)
{
    for (int i = 0; i < 4 && hlo_type_of(dot) == HLO_F32 && !hlo_is_exact(dot); i++) {
        const hlo_instruction *scaled = hlo_operand(dot, i / 2);
        if (scaled->opcode != HLO_MULTIPLY || hlo_type_of(scaled) != HLO_F32 ||
            scaled->users.count > 1)
            continue;
        int exponent;
        const double factor = hlo_splat_value(hlo_operand(scaled, i % 2));
        if (fabs(frexp(factor, &exponent)) != 0.5 || exponent < 1 || exponent > 8)
            continue;
        hlo_instruction *operands[] = {hlo_operand(dot, 0), hlo_operand(dot, 1)};
        operands[i / 2] = hlo_operand(scaled, !(i % 2));
        hlo_instruction *plain = hlo_build_like(builder, dot, (hlo_instructions){operands, 2});
        return hlo_multiply(builder, plain, hlo_splat_like(builder, plain, factor));
    }
    return NULL;
}

hlo_instruction *shape_dot(void *context, hlo_builder *builder, hlo_instruction *dot)
{
    shaping *shaper = context;
    if (is_attention_dot(dot))
        return NULL;
    if (index_depth(dot) <= SHORT_DEPTH)
        return is_cheaper_deepened(shaper, dot) ? deepened_dot(builder, dot) : NULL;
    if (is_cheaper_as_reduce(shaper, dot))
        return dot_as_reduce(builder, dot);
    index_matrix matrix;
    index_as_matrix(shaper->memory, dot, &matrix);
    hlo_instruction *with_copies = offer_copies(builder, dot, &matrix, shaper->scope);
    return with_copies ? with_copies : scale_afterwards(builder, dot);
}
