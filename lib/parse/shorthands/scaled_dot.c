/* Dots whose operands are stored with a scale for each block, or with their zeros left out. Each
 * is a plain dot of what the operands stand for, and fusion takes that arithmetic into the product:
 *
 *     x[k] => (x[k] - zero_point[k / block]) * scale[k / block] */
#include "parse/shorthands/shorthands.h"

#include "expand/vocabulary.h"
#include "parse/scanner.h"

/* How one operand is stored. A list has an item for each dimension, or none. */
typedef struct {
    hlo_instruction *scale, *zero_point; /* each may be NULL */
    hlo_list block_sizes;                /* if none, the scales' sizes imply them */
    hlo_list steps, strides; /* a block is runs of `step` elements, `stride` apart; 0 for one run */

    /* Of each `group` elements along a dimension, `spacing` apart, only one is stored. */
    hlo_instruction *slots; /* which one, or NULL if all are */
    int64_t kept, group, dimension, spacing;
} storage;

/* Takes a dimension as runs of `run` elements, and gives each run `count` times. */
static hlo_instruction *repeat_runs(hlo_builder *builder, hlo_instruction *x, int64_t dimension,
                                    int64_t run, int64_t count)
{
    if (count == 1 || builder->error->failed)
        return x;
    const hlo_list sizes = hlo_sizes(x);
    const int64_t size = sizes.items[dimension];
    const int64_t after =
        hlo_list_product((hlo_list){sizes.items + dimension + 1, sizes.count - (int)dimension - 1});
    const int64_t runs = hlo_list_product((hlo_list){sizes.items, (int)dimension}) * (size / run);
    x = hlo_reshape(builder, x, HLO_LIST(runs, run * after));
    x = hlo_broadcast(builder, x, HLO_LIST(runs, count, run * after), HLO_LIST(0, 2));
    if (builder->error->failed) /* as it has if the product below would overflow */
        return x;
    return hlo_reshape(builder, x,
                       hlo_list_with(hlo_builder_memory(builder), sizes, dimension, size * count));
}

static int64_t item_or(hlo_list list, int position, int64_t otherwise)
{
    return position < list.count && list.items[position] ? list.items[position] : otherwise;
}

/* An array of scales or zero points, with one for each element of `x`; or NULL if they do not fit.
 */
static hlo_instruction *spread_over(hlo_builder *builder, hlo_instruction *blocks,
                                    const hlo_instruction *x, const storage *stored)
{
    if (!hlo_rank(blocks))
        return blocks;
    if (hlo_rank(blocks) != hlo_rank(x))
        return NULL;
    for (int i = 0; i < hlo_rank(x) && !builder->error->failed; i++) {
        const int64_t count = hlo_size(blocks, i), size = hlo_size(x, i);
        const int64_t block = item_or(stored->block_sizes, i, count && size ? size / count : 1);
        const int64_t step = item_or(stored->steps, i, block);
        const int64_t stride = item_or(stored->strides, i, step);
        if (block < 1 || step < 1 || stride < 1 || block % step || stride % step ||
            count % (stride / step) || count < (size + block - 1) / block)
            return NULL;
        blocks =
            repeat_runs(builder, repeat_runs(builder, blocks, i, 1, step), i, stride, block / step);
        blocks = hlo_slice_along(builder, blocks, i, 0, size);
    }
    return blocks;
}

/* A power of two times a value of 8 bits, as in the MX formats, is exact in bf16. So is NVFP4. */
static hlo_type scaled_type(const hlo_instruction *x, const storage *stored, hlo_type result)
{
    const hlo_type type = hlo_type_of(x), scale = hlo_type_of(stored->scale);
    if (scale == HLO_F8E8M0FNU && !stored->zero_point &&
        (hlo_type_bits(type) <= 8 || type == HLO_BF16))
        return HLO_BF16;
    if (scale == HLO_F8E4M3FN && type == HLO_F4E2M1FN && !stored->zero_point)
        return HLO_BF16;
    const bool has_floats = hlo_is_float(type) || hlo_is_float(scale);
    return hlo_is_narrow_float(result) || (has_floats && hlo_is_integer(result)) ? HLO_F32 : result;
}

static hlo_instruction *apply_scales(hlo_builder *builder, const hlo_instruction *dot,
                                     hlo_instruction *x, const storage *stored)
{
    const hlo_type type = scaled_type(x, stored, hlo_type_of(dot));
    hlo_instruction *const blocks[] = {stored->zero_point, stored->scale};
    hlo_instruction *value = hlo_convert(builder, x, type);
    for (int is_scale = !stored->zero_point; is_scale < 2; is_scale++) {
        hlo_instruction *each =
            spread_over(builder, hlo_convert(builder, blocks[is_scale], type), x, stored);
        if (!each) {
            arena *memory = hlo_builder_memory(builder);
            return shorthand_fails(builder, dot, "%s does not divide into the blocks of %s",
                                   hlo_shape_string(memory, x->shape),
                                   hlo_shape_string(memory, blocks[is_scale]->shape));
        }
        value = hlo_binary(builder, is_scale ? HLO_MULTIPLY : HLO_SUBTRACT, value, each);
    }
    return value;
}

static hlo_instruction *restore_zeros(hlo_builder *builder, const hlo_instruction *dot,
                                      hlo_instruction *x, const storage *stored)
{
    const int64_t dimension = stored->dimension, spacing = stored->spacing, group = stored->group;
    if (stored->kept != 1 || group < 1 || spacing < 1 || dimension < 0 ||
        dimension >= hlo_rank(x) || hlo_size(x, dimension) % spacing ||
        !hlo_list_equal(hlo_sizes(x), hlo_sizes(stored->slots)))
        return shorthand_fails(builder, dot,
                               "a sparse operand must keep one element of each whole group, and "
                               "have an index for each");
    hlo_instruction *slots = hlo_convert(builder, stored->slots, HLO_S64);
    slots = repeat_runs(builder, slots, dimension, spacing, group);
    x = repeat_runs(builder, x, dimension, spacing, group);
    hlo_instruction *slot = hlo_iota(builder, HLO_S64, hlo_sizes(x), dimension);
    slot = combine_number(builder, HLO_DIVIDE, slot, (double)spacing);
    slot = combine_number(builder, HLO_REMAINDER, slot, (double)group);
    return choose_number(builder, holds(builder, slot, HLO_EQ, slots), x, 0);
}

static hlo_instruction *multiply_stored(hlo_builder *builder, const hlo_instruction *dot,
                                        hlo_attributes plain, const storage stored[2])
{
    if (!hlo_is_array(dot->shape))
        return shorthand_fails(builder, dot, "must give an array");
    const hlo_instructions sides = operand_range(builder, dot, 0, 2);
    for (int side = 0; side < 2; side++) {
        hlo_instruction **x = &sides.items[side];
        if (stored[side].scale)
            *x = apply_scales(builder, dot, *x, &stored[side]);
        if (stored[side].slots && !builder->error->failed)
            *x = restore_zeros(builder, dot, *x, &stored[side]);
        if (builder->error->failed)
            return NULL;
    }
    plain.others = NULL;
    return hlo_build(builder,
                     &(hlo_request){HLO_DOT, sides, .shape = dot->shape, .attributes = plain});
}

/* The configurations of dot-general, which the two formats punctuate differently:
 *
 *     block_scaling_config={lhs={scale_idx=2 block_sizes=1x6}}
 *     block_scaling_config=<lhs = <scale_idx = 2, block_sizes = [1, 6]>> */

static bool read_numbers(arena *memory, scanner *in, hlo_list *list)
{
    VECTOR(int64_t) numbers = {0};
    const bool in_brackets = scan_accept(in, '[');
    do {
        PUSH(memory, &numbers, 0);
        TRY(scan_integer(in, &LAST(&numbers)));
    } while (in_brackets ? scan_accept(in, ',') : is_digit(in->at[-1]) && scan_accept(in, 'x'));
    *list = (hlo_list){numbers.items, numbers.count};
    return in_brackets ? scan_expect(in, ']')
                       : !scan_accept(in, ':') || scan_name(in, "a type", &(span){0});
}

static bool take_setting(const hlo_instruction *dot, span key, hlo_list value, storage *stored)
{
    const int64_t number = value.items[0];
    hlo_instruction **operand = span_is(key, "scale_idx")  ? &stored->scale
                                : span_is(key, "zero_idx") ? &stored->zero_point
                                : span_is(key, "idx")      ? &stored->slots
                                                           : NULL;
    hlo_list *list = span_is(key, "block_sizes") ? &stored->block_sizes
                     : span_is(key, "steps")     ? &stored->steps
                     : span_is(key, "strides")   ? &stored->strides
                                                 : NULL;
    int64_t *scalar = span_is(key, "sparsity") || span_is(key, "num_non_zero") ? &stored->kept
                      : span_is(key, "block_size")                             ? &stored->group
                      : span_is(key, "dimension")                              ? &stored->dimension
                      : span_is(key, "stride")                                 ? &stored->spacing
                                                                               : NULL;
    FOR_EACH (each, &value)
        REQUIRE(*each >= 0 && *each <= HLO_MAX_ELEMENTS);
    if (operand && number >= 2 && number < dot->operands.count)
        *operand = hlo_operand(dot, (int)number);
    if (list)
        *list = value;
    if (scalar)
        *scalar = number;
    if (span_is(key, "sparsity"))
        stored->group = LAST(&value);
    return list || scalar || (operand && *operand);
}

/* The keys of the two configurations differ, so all that nesting tells is the side. */
static bool read_storage(arena *memory, const hlo_instruction *dot, storage stored[2])
{
    const char *kept = dot->attributes->others ? dot->attributes->others : "";
    diagnostic ignored = {0};
    const source_file file = {"", kept, strlen(kept)};
    scanner in = scan_start(&file, &ignored);
    storage *side = NULL;
    while (!scan_at_end(&in)) {
        span key;
        hlo_list value;
        if (scan_accept(&in, ',') || scan_accept(&in, '}') || scan_accept(&in, '>'))
            continue;
        TRY(scan_key(&in, &key));
        if (scan_accept(&in, '{') || scan_accept(&in, '<'))
            side = span_is(key, "lhs") ? &stored[0] : span_is(key, "rhs") ? &stored[1] : NULL;
        else
            TRY(side && read_numbers(memory, &in, &value) && take_setting(dot, key, value, side));
    }
    return true;
}

hlo_instruction *spell_dot_general(hlo_builder *builder, const hlo_instruction *dot)
{
    storage stored[2] = {{.spacing = 1}, {.spacing = 1}};
    if (!read_storage(hlo_builder_memory(builder), dot, stored))
        return shorthand_fails(builder, dot, "this block scaling or sparsity is not supported:%s",
                               dot->attributes->others + strlen(","));
    int count = 2;
    for (int side = 0; side < 2; side++)
        count += stored[side].scale ? 1 + (stored[side].zero_point != NULL) : 0;
    count += (stored[0].slots != NULL) + (stored[1].slots != NULL);
    if (dot->operands.count < 2 || dot->operands.count > count)
        return shorthand_fails(builder, dot, "its attributes account for %d operands, not %d",
                               count, dot->operands.count);
    return multiply_stored(builder, dot, *dot->attributes, stored);
}

hlo_instruction *spell_scaled_dot(hlo_builder *builder, const hlo_instruction *dot)
{
    const storage stored[2] = {{hlo_operand(dot, 2)}, {hlo_operand(dot, 3)}};
    return multiply_stored(builder, dot, *dot->attributes, stored);
}

/* jax.nn.scaled_matmul: [batch..., m, k] by [batch..., n, k], the scales of the first, and perhaps
 * those of the second and one for the whole. */
hlo_instruction *spell_block_scaled_dot(hlo_builder *builder, const hlo_instruction *call)
{
    const int rank = hlo_rank(hlo_operand(call, 0)), count = call->operands.count;
    if (rank < 2)
        return shorthand_fails(builder, call, "takes matrices");
    const hlo_list batch = hlo_list_range(hlo_builder_memory(builder), 0, rank - 2);
    const hlo_list depth = HLO_LIST(rank - 1);
    const storage stored[2] = {{hlo_operand(call, 2)}, {count > 3 ? hlo_operand(call, 3) : NULL}};
    hlo_instruction *product = multiply_stored(
        builder, call, (hlo_attributes){.batch = {batch, batch}, .contracting = {depth, depth}},
        stored);
    if (!product || count < 5)
        return product;
    hlo_instruction *factor = hlo_reshape(builder, hlo_operand(call, 4), HLO_NO_LIST);
    return multiply(builder, product, hlo_convert(builder, factor, hlo_type_of(product)));
}
