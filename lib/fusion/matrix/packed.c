/* Checkpoints such as AWQ's and GPTQ's pack several weights into a word, and their programs unpack
 * them:
 *
 *     float(((words >> shifts) & 15) - zeros) * scales
 *
 * The fields are respelt as fields.h says, and the zero point is taken off in floats, which is as
 * exact. If the columns of one word are not adjacent, the product takes them in the order of
 * memory. */
#include "fusion/matrix/fields.h"
#include "fusion/shaping/rules.h"
#include "hlo/literal.h"
#include "hlo/number.h"
#include "hlo/query.h"
#include "hlo/range.h"

enum { GREATEST_EXACT = 256, MOST_VISITS = 48, DEEPEST = 24 };

static bool only_rearranges(const hlo_instruction *x)
{
    return x->opcode == HLO_RESHAPE || x->opcode == HLO_TRANSPOSE || x->opcode == HLO_SLICE;
}

/* Finding */

typedef struct {
    hlo_instruction *unpacked; /* NULL if there are none */
    packed_fields fields;
    bool keeps_order; /* from there up, no element moves */
} packed_weights;

static bool keeps_each_weight(const hlo_instruction *x)
{
    return !hlo_is_exact(x) &&
           (only_rearranges(x) || hlo_is_lookup(x) || hlo_opcode_is(x->opcode, HLO_ELEMENTWISE));
}

static packed_weights find_weights(hlo_instruction *x, int *visits)
{
    const packed_fields fields = match_fields(x);
    if (fields.words)
        return (packed_weights){x, fields, true};
    packed_weights found = {0};
    if (++*visits > MOST_VISITS || !keeps_each_weight(x))
        return found;
    for (int i = hlo_is_lookup(x); i < x->operands.count && !found.unpacked; i++)
        found = find_weights(hlo_operand(x, i), visits);
    found.keeps_order &= x->opcode != HLO_TRANSPOSE && x->opcode != HLO_SLICE;
    return found;
}

/* Integers as floats */

static bool is_exact_in_floats(hlo_range range)
{
    return range.low >= -GREATEST_EXACT && range.high <= GREATEST_EXACT;
}

/* Is an integer instruction the same in floats? It must neither wrap nor round. */
static bool is_same_in_floats(const hlo_instruction *x)
{
    REQUIRE(x->opcode == HLO_ADD || x->opcode == HLO_SUBTRACT || is_between_integers(x));
    hlo_range range = hlo_integer_range(hlo_operand(x, 0));
    if (x->opcode != HLO_CONVERT) {
        const hlo_range other = hlo_integer_range(hlo_operand(x, 1));
        REQUIRE(is_exact_in_floats(range) && is_exact_in_floats(other));
        range.low += x->opcode == HLO_ADD ? other.low : -other.high;
        range.high += x->opcode == HLO_ADD ? other.high : -other.low;
    }
    const hlo_range actual = hlo_integer_range(x); /* which is another if it may wrap */
    return is_exact_in_floats(range) && actual.low == range.low && actual.high == range.high;
}

/* Can `in_floats` go from an instruction to this operand of it? */
static bool leads_to(const hlo_instruction *x, int operand)
{
    const hlo_type type = hlo_type_of(x);
    if (only_rearranges(x))
        return true;
    if (hlo_is_integer(type))
        return operand == 0 && is_same_in_floats(x);
    return (type == HLO_BF16 || type == HLO_F16 || type == HLO_F32) &&
           hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) && x->opcode != HLO_BITCAST_CONVERT &&
           (x->opcode == HLO_CONVERT || hlo_is_float(hlo_type_of(hlo_operand(x, operand))));
}

static bool reaches(const hlo_instruction *x, const hlo_instruction *codes, int depth)
{
    if (x == codes)
        return true;
    for (int i = 0; is_private_step(x) && depth < DEEPEST && i < x->operands.count; i++)
        if (leads_to(x, i) && reaches(hlo_operand(x, i), codes, depth + 1))
            return true;
    return false;
}

/* A zero point is exact in f32, and a word takes fewer instructions to a narrow float that way. */
static hlo_instruction *convert_before_spreading(hlo_builder *builder, hlo_instruction *x,
                                                 hlo_type type)
{
    if (x->opcode != HLO_BROADCAST)
        return hlo_convert(builder, hlo_convert(builder, x, HLO_F32), type);
    return hlo_build_like(builder, x,
                          HLO_OPERANDS(convert_before_spreading(builder, hlo_operand(x, 0), type)));
}

/* What reaches the codes, with the integers on its way in a float type. */
static hlo_instruction *in_floats(hlo_builder *builder, hlo_instruction *x, hlo_instruction *codes,
                                  hlo_type type)
{
    if (x == codes)
        return hlo_convert(builder, codes, type);
    const bool is_integer = hlo_is_integer(hlo_type_of(x));
    type = is_integer ? type : hlo_type_of(x);
    hlo_instructions operands = {0};
    bool has_codes = false;
    for (int i = 0; i < x->operands.count; i++) {
        hlo_instruction *operand = hlo_operand(x, i);
        const bool is_path = !has_codes && leads_to(x, i) && reaches(operand, codes, 0);
        has_codes |= is_path;
        PUSH(hlo_builder_memory(builder), &operands,
             is_path      ? in_floats(builder, operand, codes, type)
             : is_integer ? convert_before_spreading(builder, operand, type)
                          : operand);
    }
    return x->opcode == HLO_CONVERT ? hlo_convert(builder, operands.items[0], type)
                                    : hlo_build_like(builder, x, operands);
}

/* Tables */

/* Do the ranges of integers show that a condition always has this value? */
static bool is_always(const hlo_instruction *condition, bool value)
{
    if (condition->opcode == HLO_AND && value)
        return hlo_operand(condition, 0)->opcode == HLO_COMPARE &&
               is_always(hlo_operand(condition, 0), true) &&
               is_always(hlo_operand(condition, 1), true);
    REQUIRE(condition->opcode == HLO_COMPARE &&
            hlo_is_integer(hlo_type_of(hlo_operand(condition, 0))));
    const hlo_range left = hlo_integer_range(hlo_operand(condition, 0)),
                    right = hlo_integer_range(hlo_operand(condition, 1));
    const hlo_direction direction = condition->attributes->direction;
    return direction == (value ? HLO_GE : HLO_LT)   ? left.low >= right.high
           : direction == (value ? HLO_LE : HLO_GT) ? left.high <= right.low
                                                    : false;
}

/* JAX checks whether an index is negative or past the table's end, which a code cannot be. */
static void drop_index_checks(hlo_instruction *x, int *visits)
{
    if (++*visits > MOST_VISITS || !keeps_each_weight(x))
        return;
    for (int chosen = 1; x->opcode == HLO_SELECT && chosen <= 2; chosen++) {
        if (!is_always(hlo_operand(x, 0), chosen == 1))
            continue;
        hlo_instruction *plain = hlo_operand(x, chosen);
        hlo_replace_uses(x, plain);
        hlo_remove_if_dead(x);
        drop_index_checks(plain, visits);
        return;
    }
    for (int i = 0; i < x->operands.count; i++)
        drop_index_checks(hlo_operand(x, i), visits);
}

static bool has_values_of_e2m1(const hlo_instruction *table)
{
    const hlo_type type = hlo_type_of(table);
    REQUIRE(table->opcode == HLO_CONSTANT && hlo_size(table, 0) == 16 && hlo_is_float(type) &&
            hlo_type_bits(type) >= 16);
    for (uint64_t code = 0; code < 16; code++)
        REQUIRE(hlo_literal_bits(table->attributes->literal, (int64_t)code) ==
                hlo_float_encode(type, hlo_float_decode(HLO_F4E2M1FN, code)));
    return true;
}

/* table[codes] => float(f4e2m1fn(codes)), for the table by which programs spell that type. */
static void decode_e2m1(hlo_builder *builder, hlo_instruction *codes)
{
    hlo_instruction *x = codes;
    while (x->users.count == 1 &&
           (x == codes || x->opcode == HLO_RESHAPE || is_between_integers(x)))
        x = x->users.items[0];
    if (hlo_type_of(codes) != HLO_U4 || !hlo_is_lookup(x) || hlo_is_exact(x) ||
        !has_values_of_e2m1(hlo_operand(x, 0)))
        return;
    hlo_instruction *values = hlo_bitcast_convert(builder, codes, HLO_F4E2M1FN);
    values = hlo_reshape(builder, hlo_convert(builder, values, hlo_type_of(x)), hlo_sizes(x));
    hlo_replace_uses(x, values);
    hlo_remove_if_dead(x);
}

/* The product */

/* Each run of `count` columns is to be transposed, as so many rows. */
typedef struct {
    int64_t count, rows;
} column_order;

static column_order order_of_memory(const hlo_instruction *dot, packed_weights packed)
{
    const packed_fields fields = packed.fields;
    const int64_t count = hlo_size(packed.unpacked, fields.axis);
    const hlo_instruction *weights = hlo_operand(dot, 1);
    const int last = hlo_rank(weights) - 1;
    if (!packed.keeps_order || fields.axis < hlo_rank(packed.unpacked) - 1 ||
        hlo_size(weights, last) % count ||
        hlo_list_find(dot->attributes->contracting[1], last) >= 0 ||
        hlo_list_find(dot->attributes->batch[1], last) >= 0)
        return (column_order){1, 1};
    return (column_order){count, fields.order.count / fields.order.ways};
}

static hlo_instruction *reorder_columns(hlo_builder *builder, hlo_instruction *x,
                                        column_order order)
{
    return transpose_runs(builder, x, hlo_rank(x) - 1, order.count, order.rows);
}

static hlo_instruction *respell_side(hlo_builder *builder, hlo_instruction *dot, int side)
{
    const hlo_type type = hlo_type_of(hlo_operand(dot, side));
    const packed_weights packed =
        hlo_is_float(type) ? find_weights(hlo_operand(dot, side), &(int){0}) : (packed_weights){0};

    /* Only 16-bit types can be raw, and a reduction is better off with such words as they are. */
    if (!packed.unpacked || (packed.fields.repeated && hlo_type_bits(type) != 16 &&
                             packed.fields.axis < hlo_rank(packed.unpacked) - 1))
        return NULL;
    const column_order order = side ? order_of_memory(dot, packed) : (column_order){1, 1};
    hlo_instruction *codes = respell_fields(builder, packed.unpacked, packed.fields);
    if (builder->error->failed)
        return NULL;
    drop_index_checks(hlo_operand(dot, side), &(int){0});
    decode_e2m1(builder, codes);
    hlo_instruction *operands[] = {hlo_operand(dot, 0), hlo_operand(dot, 1)};
    if (reaches(operands[side], codes, 0))
        operands[side] = in_floats(builder, operands[side], codes, type);
    operands[1] = reorder_columns(builder, operands[1], order);
    return reorder_columns(builder, hlo_build_like(builder, dot, (hlo_instructions){operands, 2}),
                           (column_order){order.count, order.count / order.rows});
}

hlo_instruction *respell_packed_weights(void *context, hlo_builder *builder, hlo_instruction *dot)
{
    if (scope_is_nested(((const shaping *)context)->scope) || dot->operands.count != 2)
        return NULL;
    hlo_instruction *respelt = respell_side(builder, dot, 1);
    return respelt ? respelt : respell_side(builder, dot, 0);
}
