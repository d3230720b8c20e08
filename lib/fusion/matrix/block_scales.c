/* Dots of two block-scaled operands, where the tensor cores can apply the scales. Codes and scales
 * are put in the order that kernel/matrix/scaled.h describes. The dot becomes a fusion that reads
 * them so, and is still plain HLO:
 *
 *     dot(convert(a) * spread(s), ...)  =>  fusion(packed(a), tabled(s), ...)
 *
 * What makes the two arrays stays outside. It joins whatever quantises them, or is done once for
 * weights. */
#include "base/integer.h"
#include "fusion/fusion.h"
#include "hlo/builder.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "kernel/matrix/scaled.h"
#include "passes/bits.h"
#include "passes/support.h"

/* Finding */

typedef struct {
    int position; /* of the codes, among the two factors */
    hlo_type code_type, scale_type;
} scaled_side;

static bool only_moves(const hlo_instruction *x)
{
    return hlo_is_free_move(x) || x->opcode == HLO_SLICE;
}

/* Each holds the product of a code and a scale exactly. */
static bool is_wide(const hlo_instruction *x)
{
    return hlo_type_of(x) == HLO_BF16 || hlo_type_of(x) == HLO_F32;
}

/* The element that is one factor of a product's element. Its array is NULL if there is none. */
static index_read factor_of(index_context *context, index_read read, int position)
{
    bool has_product = false;
    for (;;) {
        const hlo_instruction *x = read.array;
        const bool is_product = x->opcode == HLO_MULTIPLY && is_wide(x) && !has_product;
        if (!is_product && !only_moves(x) && !(x->opcode == HLO_CONVERT && is_wide(x)))
            return has_product ? read : (index_read){0};
        has_product |= is_product;
        read = index_reads_of(context, x, read.point, NULL).items[is_product ? position : 0];
    }
}

/* The type in which the tensor cores can have some codes, or a token. */
static hlo_type code_type_for(hlo_type type)
{
    if (type == HLO_F4E2M1FN || type == HLO_F8E5M2)
        return type;
    return hlo_is_float(type) && converts_exactly(type, HLO_F8E4M3FN) ? HLO_F8E4M3FN : HLO_TOKEN;
}

static bool has_codes_at(index_context *context, const matrix_operand *operand, scaled_side *side)
{
    operand_place place = any_place_in(context, operand);
    const index_read element = operand_read(context, operand, place);
    const index_read code = factor_of(context, element, side->position),
                     scale = factor_of(context, element, !side->position);
    REQUIRE(code.array && scale.array);
    side->code_type = code_type_for(hlo_type_of(code.array));
    side->scale_type = hlo_type_of(scale.array);
    const int block = scale_block_of(side->scale_type);
    REQUIRE(side->code_type != HLO_TOKEN && block);

    const index_expression *within = index_variable(context, block);
    place.depth =
        index_combine(context, block, index_variable(context, operand->depth / block), within);
    const index_point *point =
        factor_of(context, operand_read(context, operand, place), !side->position).point;
    return !mentions_variable(index_linearize(context, point, hlo_sizes(scale.array)), within);
}

/* With fewer lines, reading the other operand takes all the time, and reordering it would add to
 * that. */
static bool find_side(index_context *context, const hlo_instruction *dot, int number,
                      scaled_side *side)
{
    matrix_operand operand = {.product = dot, .side = number, .depth = index_depth(dot)};
    REQUIRE(index_as_matrix(context->memory, dot, &operand.shape));
    operand.lines = number ? operand.shape.column_count : operand.shape.row_count;
    REQUIRE(operand.lines >= CHUNK_LINES && operand.depth && operand.depth % SLICE_BYTES == 0 &&
            operand.shape.batch_count * operand.lines <= INT32_MAX / 2);
    for (side->position = 0; side->position < 2; side->position++)
        if (has_codes_at(context, &operand, side))
            return true;
    return false;
}

/* Four bits are taken only if both sides have them, and scales of e4m3 only with those. */
static bool find_sides(pass_context *pass, const hlo_instruction *dot, scaled_side sides[2])
{
    matrix_engine engine;
    REQUIRE(dot->opcode == HLO_DOT && dot->attributes->contracting[0].count == 1 &&
            hlo_element_count(dot->shape) &&
            find_tensor_engine(dot, UNIT_MMA, &pass->scope, &engine) &&
            !has_highest_precision(dot));
    index_context *context = index_context_create(pass->scratch);
    for (int i = 0; i < 2; i++)
        REQUIRE(find_side(context, dot, i, &sides[i]));
    const bool are_halves =
        sides[0].code_type == HLO_F4E2M1FN && sides[1].code_type == HLO_F4E2M1FN;
    for (int i = 0; i < 2 && !are_halves; i++)
        if (sides[i].code_type == HLO_F4E2M1FN)
            sides[i].code_type = HLO_F8E4M3FN;
    return sides[0].scale_type == sides[1].scale_type &&
           (are_halves || sides[0].scale_type == HLO_F8E8M0FNU);
}

/* Reordering */

/* A factor in its own narrow type, with the shape of the product. */
static hlo_instruction *narrow_factor(hlo_builder *builder, hlo_instruction *x, int position)
{
    if (!is_wide(x))
        return x;
    hlo_instruction *factor =
        narrow_factor(builder, hlo_operand(x, x->opcode == HLO_MULTIPLY ? position : 0), position);
    return only_moves(x) ? hlo_build_like(builder, x, HLO_OPERANDS(factor)) : factor;
}

/* The same as [batch, line, depth]. */
static hlo_instruction *factor_by_lines(hlo_builder *builder, const hlo_instruction *dot, int side,
                                        int position)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_instruction *x = narrow_factor(builder, hlo_operand(dot, side), position);
    const hlo_list batch = dot->attributes->batch[side], depth = dot->attributes->contracting[side];
    const hlo_list lines =
        hlo_list_others(memory, hlo_rank(x), hlo_list_join(memory, batch, depth));
    const hlo_list sizes = HLO_LIST(hlo_list_product(hlo_list_pick(memory, hlo_sizes(x), batch)),
                                    hlo_list_product(hlo_list_pick(memory, hlo_sizes(x), lines)),
                                    hlo_size(x, (int)depth.items[0]));
    const hlo_list order = hlo_list_join(memory, hlo_list_join(memory, batch, lines), depth);
    return hlo_reshape(builder, hlo_transpose(builder, x, order), sizes);
}

static hlo_instruction *operand_if(hlo_instruction *x, hlo_opcode opcode, int position)
{
    return x && x->opcode == opcode ? hlo_operand(x, position) : NULL;
}

/* The bytes that some codes are the halves of, as the signature takes them apart; or else NULL. */
static hlo_instruction *bytes_behind(hlo_instruction *codes)
{
    hlo_instruction *halves = operand_if(hlo_before_reshapes(codes), HLO_BITCAST_CONVERT, 0);
    hlo_instruction *shift = operand_if(halves, HLO_CONVERT, 0);
    hlo_instruction *twice = operand_if(shift, HLO_SHIFT_RIGHT_LOGICAL, 0),
                    *counts = operand_if(shift, HLO_SHIFT_RIGHT_LOGICAL, 1);
    hlo_instruction *bytes = operand_if(twice, HLO_BROADCAST, 0),
                    *pair = operand_if(counts, HLO_BROADCAST, 0);
    const hlo_instruction *iota = operand_if(pair, HLO_MULTIPLY, 0);
    return bytes && iota && hlo_type_of(bytes) == HLO_U8 && iota->opcode == HLO_IOTA &&
                   hlo_splat_value(hlo_operand(pair, 1)) == 4 && hlo_rank(twice) == 2 &&
                   hlo_size(twice, 1) == 2 &&
                   hlo_list_equal(twice->attributes->dimensions, HLO_LIST(0)) &&
                   hlo_list_equal(counts->attributes->dimensions, HLO_LIST(1))
               ? bytes
               : NULL;
}

static hlo_instruction *packed(hlo_builder *builder, hlo_instruction *codes)
{
    const hlo_list sizes = HLO_LIST(hlo_size(codes, 0), hlo_size(codes, 1), hlo_size(codes, 2) / 2);
    hlo_instruction *bytes = bytes_behind(codes);
    return build_reinterpretation(builder, bytes ? bytes : codes, HLO_U8, sizes);
}

/* The tensor cores take no notice of a scale's sign, so it goes to the codes. */
static void move_signs(hlo_builder *builder, hlo_instruction **codes, hlo_instruction **scales)
{
    hlo_instruction *bits = hlo_bitcast_convert(builder, *scales, HLO_U8);
    hlo_instruction *sign =
        hlo_binary(builder, HLO_SHIFT_RIGHT_LOGICAL, bits, hlo_scalar(builder, HLO_U8, 7));
    sign = hlo_multiply(builder, sign, hlo_scalar(builder, HLO_U8, 0x88));
    const int64_t each = hlo_size(*codes, 2) / hlo_size(sign, 2);
    sign = hlo_broadcast(
        builder, sign, hlo_list_join(hlo_builder_memory(builder), hlo_sizes(sign), HLO_LIST(each)),
        HLO_LIST(0, 1, 2));
    *codes = hlo_binary(builder, HLO_XOR, *codes, hlo_reshape(builder, sign, hlo_sizes(*codes)));
    bits = hlo_binary(builder, HLO_AND, bits, hlo_scalar(builder, HLO_U8, 0x7f));
    *scales = hlo_bitcast_convert(builder, bits, hlo_type_of(*scales));
}

static hlo_instruction *marked_read(hlo_builder *builder, hlo_instruction *x)
{
    return hlo_build(builder, &(hlo_request){HLO_RESHAPE, HLO_OPERANDS(x), .shape = x->shape,
                                             .attributes.mark = HLO_MARK_BLOCK_SCALED});
}

/* Scales as they were, by way of a table. The order that makes it also undoes it. */
static hlo_instruction *through_table(hlo_builder *builder, hlo_instruction *scales)
{
    const int64_t batches = hlo_size(scales, 0), lines = hlo_size(scales, 1),
                  count = hlo_size(scales, 2);
    const int64_t down = ceiling_divide(lines, CHUNK_LINES),
                  chunks = ceiling_divide(count, CHUNK_SCALES);
    hlo_instruction *filler = hlo_scalar_bits(builder, hlo_type_of(scales), 0);
    scales = hlo_pad_along(builder, scales, filler, 1, 0, down * CHUNK_LINES - lines);
    scales = hlo_pad_along(builder, scales, filler, 2, 0, chunks * CHUNK_SCALES - count);
    const hlo_list order = HLO_LIST(0, 3, 2, 1, 4);
    hlo_instruction *x = hlo_reshape(
        builder, scales,
        HLO_LIST(batches * down, CHUNK_LINES / CHUNK_LANES, CHUNK_LANES, chunks, CHUNK_SCALES));
    x = marked_read(builder, hlo_transpose(builder, x, order));
    x = hlo_reshape(builder, hlo_transpose(builder, x, order), hlo_sizes(scales));
    return hlo_slice(builder, x, HLO_LIST(0, 0, 0), HLO_LIST(batches, lines, count),
                     HLO_LIST(1, 1, 1));
}

static hlo_instruction *respell_side(hlo_builder *builder, const hlo_instruction *dot, int number,
                                     const scaled_side *side)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_instruction *codes = factor_by_lines(builder, dot, number, side->position);
    const hlo_list sizes = hlo_sizes(codes);
    const int block = scale_block_of(side->scale_type);
    hlo_instruction *scales =
        hlo_slice(builder, factor_by_lines(builder, dot, number, !side->position),
                  HLO_LIST(0, 0, 0), sizes, HLO_LIST(1, 1, block));
    codes = hlo_convert(builder, codes, side->code_type);
    if (side->code_type == HLO_F4E2M1FN)
        codes = packed(builder, codes);
    if (side->scale_type == HLO_F8E4M3FN)
        move_signs(builder, &codes, &scales);

    codes = build_reinterpretation(builder, marked_read(builder, codes), side->code_type, sizes);
    scales = hlo_convert(builder, through_table(builder, scales), HLO_BF16);
    scales =
        hlo_broadcast(builder, scales, hlo_list_join(memory, hlo_sizes(scales), HLO_LIST(block)),
                      HLO_LIST(0, 1, 2));
    codes = hlo_convert(builder, codes, HLO_BF16);
    return hlo_multiply(builder, codes, hlo_reshape(builder, scales, sizes));
}

/* Fusing */

static void add_members(arena *memory, merge *merging, hlo_instruction *x)
{
    if (!merge_has_member(merging, x))
        PUSH(memory, &merging->members, x);
    if (x->opcode == HLO_DOT || x->attributes->mark != HLO_MARK_BLOCK_SCALED)
        FOR_EACH (operand, &x->operands)
            add_members(memory, merging, *operand);
}

static void fuse_dot(pass_context *pass, hlo_instruction *dot, const scaled_side sides[2])
{
    hlo_builder builder = hlo_builder_at(dot, pass->error);
    hlo_instruction *left = respell_side(&builder, dot, 0, &sides[0]);
    hlo_instruction *right = respell_side(&builder, dot, 1, &sides[1]);
    const hlo_list sizes = HLO_LIST(hlo_size(left, 0), hlo_size(left, 1), hlo_size(right, 1));
    hlo_instruction *product =
        hlo_build(&builder, &(hlo_request){HLO_DOT, HLO_OPERANDS(left, right),
                                           .shape = hlo_array_shape(hlo_builder_memory(&builder),
                                                                    hlo_type_of(dot), sizes),
                                           .attributes = {.batch = {HLO_LIST(0), HLO_LIST(0)},
                                                          .contracting = {HLO_LIST(2), HLO_LIST(2)},
                                                          .mark = HLO_MARK_BLOCK_SCALED}});
    hlo_replace_uses(dot, hlo_reshape(&builder, product, hlo_sizes(dot)));
    hlo_remove_if_dead(dot);
    merge merging = {0};
    add_members(pass->scratch, &merging, product);
    PUSH(pass->scratch, &merging.results, product);
    merge_commit(&merging, KERNEL_GEMM);
    pass->changed = true;
}

bool fuse_block_scales(pass_context *pass)
{
    if (pass->options->fusion == FUSION_OFF || !find_scaling_unit(&pass->scope, &(matrix_unit){0}))
        return true;
    const hlo_computations computations = launching_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations) {
        const hlo_instructions order = hlo_post_order(pass->scratch, *computation);
        FOR_EACH (each, &order) {
            scaled_side sides[2];
            if (find_sides(pass, *each, sides))
                fuse_dot(pass, *each, sides);
        }
    }
    return !pass->error->failed;
}
