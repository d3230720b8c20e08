/* Checkpoints such as AWQ's pack eight 4-bit weights into a word, and their programs unpack them by
 * shifts:
 *
 *     float(((words >> shifts) & 15) - zeros) * scales
 *
 * The kernels know 4-bit weights as the halves of bytes. So the parameter, whose memory is the
 * same, becomes one of bytes, and the zero point is taken off in floats, which is as exact. If the
 * shifts interleave a word's weights, the product takes its columns in the order of memory. */
#include "fusion/shaping/rules.h"
#include "hlo/literal.h"
#include "hlo/query.h"
#include "hlo/range.h"
#include "passes/bits.h"

enum { FIELD_BITS = 4, FIELDS = 8, GREATEST_EXACT = 256, DEEPEST = 8 };

/* Weight i of a word is its field (i % ways) * (FIELDS / ways) + i / ways. */
typedef struct {
    hlo_instruction *words; /* NULL if there are none */
    int ways;
    bool keeps_order; /* from the words up, there is no transpose */
} packed_weights;

static bool is_private(const hlo_instruction *x)
{
    return x->users.count == 1 && !hlo_is_root(x) && !hlo_is_exact(x);
}

/* Finding */

/* The count that a field is shifted by, if that is known and the same in every word; or -1. */
static int64_t shift_of(const hlo_instruction *x, int field)
{
    const int last = hlo_rank(x) - 1;
    if (hlo_splat_value(x) >= 0)
        return hlo_splat_value(x) < 32 ? (int64_t)hlo_splat_value(x) : -1;
    if (last < 0 || hlo_size(x, last) != FIELDS)
        return -1;
    if (x->opcode == HLO_CONSTANT && hlo_element_count(x->shape) == FIELDS)
        return hlo_literal_integer(x->attributes->literal, field);
    if (x->opcode == HLO_IOTA)
        return x->attributes->number == last ? field : -1;
    if (x->opcode == HLO_BROADCAST && x->attributes->dimensions.count &&
        LAST(&x->attributes->dimensions) == last)
        return shift_of(hlo_operand(x, 0), field);
    if (x->opcode != HLO_MULTIPLY || !(hlo_splat_value(hlo_operand(x, 1)) == FIELD_BITS))
        return -1;
    return FIELD_BITS * shift_of(hlo_operand(x, 0), field);
}

static int find_ways(const hlo_instruction *shifts)
{
    for (int ways = 1; ways < FIELDS; ways *= 2) {
        int i = 0;
        while (i < FIELDS &&
               shift_of(shifts, i) == FIELD_BITS * (int64_t)(i % ways * (FIELDS / ways) + i / ways))
            i++;
        if (i == FIELDS)
            return ways;
    }
    return 0;
}

static bool is_aliased(const hlo_instruction *parameter)
{
    FOR_EACH (alias, &parameter->parent->module->aliases)
        if (alias->parameter == parameter->attributes->number)
            return true;
    return false;
}

static packed_weights match_mask(const hlo_instruction *mask)
{
    const packed_weights none = {0};
    const hlo_instruction *shift = hlo_operand(mask, 0);
    if (hlo_splat_value(hlo_operand(mask, 1)) != (1 << FIELD_BITS) - 1 || !is_private(shift) ||
        hlo_type_bits(hlo_type_of(mask)) != FIELDS * FIELD_BITS ||
        (shift->opcode != HLO_SHIFT_RIGHT_ARITHMETIC && shift->opcode != HLO_SHIFT_RIGHT_LOGICAL))
        return none;
    const hlo_instruction *spread = hlo_operand(shift, 0);
    if (spread->opcode != HLO_BROADCAST || !is_private(spread))
        return none;
    hlo_instruction *words = hlo_operand(spread, 0);
    const hlo_list kept = spread->attributes->dimensions;
    bool is_along_last = hlo_rank(spread) == kept.count + 1 && hlo_rank(spread) < HLO_MAX_RANK;
    for (int i = 0; i < kept.count; i++)
        is_along_last &= kept.items[i] == i;
    const int ways = is_along_last ? find_ways(hlo_operand(shift, 1)) : 0;
    const bool may_change = words->opcode == HLO_PARAMETER && is_private(words) &&
                            words->parent == words->parent->module->entry && !is_aliased(words);
    return ways && may_change ? (packed_weights){words, ways, true} : none;
}

static bool is_zero_point(const hlo_instruction *x)
{
    const hlo_range range = hlo_integer_range(x);
    return hlo_is_signed(hlo_type_of(x)) && range.low >= 0 && range.high <= GREATEST_EXACT;
}

/* Can `respell` go from an instruction to this operand of it? */
static bool leads_to(const hlo_instruction *x, int operand)
{
    const hlo_type type = hlo_type_of(x);
    if (x->opcode == HLO_RESHAPE || x->opcode == HLO_TRANSPOSE)
        return true;
    if (hlo_is_integer(type))
        return x->opcode == HLO_SUBTRACT && operand == 0 && is_zero_point(hlo_operand(x, 1));
    return (type == HLO_BF16 || type == HLO_F16 || type == HLO_F32) &&
           hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) && x->opcode != HLO_BITCAST_CONVERT &&
           (x->opcode == HLO_CONVERT || hlo_is_float(hlo_type_of(hlo_operand(x, operand))));
}

static packed_weights find_words(const hlo_instruction *x, int depth)
{
    packed_weights found = {0};
    if (!is_private(x) || depth == DEEPEST)
        return found;
    if (x->opcode == HLO_AND)
        return match_mask(x);
    for (int i = 0; i < x->operands.count && !found.words; i++)
        if (leads_to(x, i))
            found = find_words(hlo_operand(x, i), depth + 1);
    found.keeps_order &= x->opcode != HLO_TRANSPOSE;
    return found;
}

/* Rewriting */

/* Transposes each run of eight elements along the last dimension, taken as `rows` rows. */
static hlo_instruction *transpose_runs(hlo_builder *builder, hlo_instruction *x, int rows)
{
    if (rows == 1 || rows == FIELDS)
        return x;
    const int64_t length = hlo_size(x, hlo_rank(x) - 1);
    hlo_instruction *runs = hlo_reshape(
        builder, x,
        HLO_LIST(hlo_element_count(x->shape) / length, length / FIELDS, rows, FIELDS / rows));
    return hlo_reshape(builder, hlo_transpose(builder, runs, HLO_LIST(0, 1, 3, 2)), hlo_sizes(x));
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

static hlo_instruction *unpack_bytes(hlo_builder *builder, packed_weights packed, hlo_list sizes)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_list words = hlo_sizes(packed.words);
    const hlo_list bytes =
        words.count ? hlo_list_with(memory, words, words.count - 1, LAST(&words) * FIELDS / 2)
                    : HLO_LIST(FIELDS / 2);
    packed.words->shape = hlo_array_shape(memory, HLO_U8, bytes);
    return transpose_runs(builder, build_reinterpretation(builder, packed.words, HLO_U4, sizes),
                          packed.ways);
}

/* What `find_words` has gone through, with its integers in a float type. */
static hlo_instruction *respell(hlo_builder *builder, hlo_instruction *x, hlo_type type, int depth)
{
    if (x->opcode == HLO_AND)
        return hlo_convert(builder, unpack_bytes(builder, match_mask(x), hlo_sizes(x)), type);
    const bool is_integer = hlo_is_integer(hlo_type_of(x));
    hlo_instructions operands = {0};
    bool has_words = false;
    for (int i = 0; i < x->operands.count; i++) {
        hlo_instruction *operand = hlo_operand(x, i);
        const bool is_path = !has_words && leads_to(x, i) && find_words(operand, depth + 1).words;
        has_words |= is_path;
        PUSH(hlo_builder_memory(builder), &operands,
             is_path      ? respell(builder, operand, is_integer ? type : hlo_type_of(x), depth + 1)
             : is_integer ? convert_before_spreading(builder, operand, type)
                          : operand);
    }
    return x->opcode == HLO_CONVERT ? hlo_convert(builder, operands.items[0], hlo_type_of(x))
                                    : hlo_build_like(builder, x, operands);
}

hlo_instruction *respell_packed_weights(void *context, hlo_builder *builder, hlo_instruction *dot)
{
    hlo_instruction *weights = hlo_operand(dot, 1);
    if (scope_is_nested(((const shaping *)context)->scope) || !hlo_is_float(hlo_type_of(weights)))
        return NULL;
    const packed_weights packed = find_words(weights, 0);
    if (!packed.words)
        return NULL;
    const int last = hlo_rank(weights) - 1;
    const bool has_columns_last = packed.keeps_order && hlo_size(weights, last) % FIELDS == 0 &&
                                  hlo_list_find(dot->attributes->contracting[1], last) < 0 &&
                                  hlo_list_find(dot->attributes->batch[1], last) < 0;
    const int ways = has_columns_last ? packed.ways : 1;
    weights =
        transpose_runs(builder, respell(builder, weights, hlo_type_of(weights), 0), FIELDS / ways);
    return transpose_runs(
        builder, hlo_build_like(builder, dot, HLO_OPERANDS(hlo_operand(dot, 0), weights)), ways);
}
