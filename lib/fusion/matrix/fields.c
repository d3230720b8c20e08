#include "fusion/matrix/fields.h"

#include "hlo/literal.h"
#include "hlo/query.h"

#include <math.h>

enum { MOST_FIELDS = 8, DEEPEST = 10 };

bool is_private_step(const hlo_instruction *x)
{
    return x->users.count == 1 && !hlo_is_root(x) && !hlo_is_exact(x);
}

bool is_between_integers(const hlo_instruction *x)
{
    return x->opcode == HLO_CONVERT && hlo_is_integer(hlo_type_of(hlo_operand(x, 0))) &&
           hlo_is_integer(hlo_type_of(x)) && hlo_type_bits(hlo_type_of(x)) >= 8;
}

/* One field of each word */

/* A shift to the right brings a field to the bottom of its word, and one to the left to the top. */
typedef struct {
    hlo_instruction *words;       /* NULL if it is no field */
    const hlo_instruction *shift; /* or NULL, if the field is there already */
    int bits;
    bool is_signed, is_taken_from_top;
} field;

static int width_of(const hlo_instruction *x)
{
    return hlo_type_bits(hlo_type_of(x));
}

static bool is_right_shift(const hlo_instruction *x)
{
    return x->opcode == HLO_SHIFT_RIGHT_ARITHMETIC || x->opcode == HLO_SHIFT_RIGHT_LOGICAL;
}

/* (words >> shifts) & 15, which may be narrowed before the mask; or (words << shifts) >> 28. */
static field match_field(const hlo_instruction *x)
{
    if ((x->opcode != HLO_AND && !is_right_shift(x)) || !hlo_is_integer(hlo_type_of(x)))
        return (field){0};
    const double other = hlo_splat_value(hlo_operand(x, 1));
    field found = {hlo_operand(x, 0), .is_signed = x->opcode == HLO_SHIFT_RIGHT_ARITHMETIC,
                   .is_taken_from_top = x->opcode != HLO_AND};
    for (int bits = 4; bits <= 8; bits *= 2)
        if (other == (found.is_taken_from_top ? width_of(x) - bits : (1 << bits) - 1))
            found.bits = bits;
    if (!found.is_taken_from_top && is_between_integers(found.words) &&
        is_right_shift(hlo_operand(found.words, 0)))
        found.words = hlo_operand(found.words, 0);
    if (found.is_taken_from_top ? found.words->opcode == HLO_SHIFT_LEFT
                                : is_right_shift(found.words)) {
        found.shift = found.words;
        found.words = hlo_operand(found.shift, 0);
    }
    const bool is_sound = found.bits && found.bits < width_of(found.words) &&
                          width_of(found.words) <= 32 && !hlo_is_exact(x) &&
                          (!found.is_signed || hlo_is_signed(hlo_type_of(x)));
    return is_sound ? found : (field){0};
}

/* A count of a shift at a position along an axis, if that is known and the same in every word; or
 * NaN. Nothing on its way may wrap. */
static double count_at(const hlo_instruction *x, int axis, int position, int depth)
{
    if (!isnan(hlo_splat_value(x)))
        return hlo_splat_value(x);
    if (axis < 0 || depth == DEEPEST)
        return NAN;
    if (x->opcode == HLO_CONSTANT && hlo_element_count(x->shape) == hlo_size(x, axis))
        return (double)hlo_literal_integer(x->attributes->literal, position);
    if (x->opcode == HLO_IOTA && x->attributes->number == axis)
        return position;
    if (x->opcode == HLO_BROADCAST)
        return count_at(hlo_operand(x, 0), hlo_list_find(x->attributes->dimensions, axis), position,
                        depth + 1);
    if (x->opcode == HLO_RESHAPE && hlo_element_count(x->shape) == hlo_size(x, axis))
        return count_at(hlo_operand(x, 0),
                        hlo_list_find(hlo_sizes(hlo_operand(x, 0)), hlo_size(x, axis)), position,
                        depth + 1);
    if (x->opcode != HLO_MULTIPLY && x->opcode != HLO_ADD && x->opcode != HLO_SUBTRACT)
        return NAN;
    const double left = count_at(hlo_operand(x, 0), axis, position, depth + 1),
                 right = count_at(hlo_operand(x, 1), axis, position, depth + 1);
    const double count = x->opcode == HLO_MULTIPLY ? left * right
                         : x->opcode == HLO_ADD    ? left + right
                                                   : left - right;
    return count >= 0 && count <= INT8_MAX ? count : NAN;
}

/* Which of its word's fields it is, from the lowest up. Anything but such a number if none. */
static double number_of(field own, int axis, int position)
{
    const double count = own.shift ? count_at(hlo_operand(own.shift, 1), axis, position, 0) : 0;
    return (own.is_taken_from_top ? width_of(own.words) - own.bits - count : count) / own.bits;
}

/* All the fields of a word */

static bool has_order(const double *numbers, field_order order)
{
    for (int i = 0; i < order.count; i++) {
        const int number = i % order.ways * (order.count / order.ways) + i / order.ways;
        REQUIRE(numbers[i] == (order.is_reversed ? order.count - 1 - number : number));
    }
    return true;
}

/* The fields of what was widened lie where they did. */
static hlo_instruction *as_stored(hlo_instruction *words)
{
    words = hlo_before_reshapes(words);
    const bool is_widened = is_between_integers(words) && !hlo_is_exact(words) &&
                            width_of(hlo_operand(words, 0)) < width_of(words) &&
                            width_of(hlo_operand(words, 0)) >= 8;
    return is_widened ? as_stored(hlo_operand(words, 0)) : words;
}

static packed_fields with_order(packed_fields fields, int count, const double *numbers)
{
    for (int ways = 1; ways < count; ways *= 2) {
        fields.order = (field_order){count, ways, .is_reversed = numbers[0] != 0};
        if (has_order(numbers, fields.order))
            return fields;
    }
    return (packed_fields){0};
}

static packed_fields match_repeated(const hlo_instruction *x)
{
    const field own = match_field(x);
    if (!own.shift || !is_private_step(own.shift))
        return (packed_fields){0};
    const hlo_instruction *repeated = as_stored(own.words);
    if (repeated->opcode != HLO_BROADCAST || !hlo_list_equal(hlo_sizes(repeated), hlo_sizes(x)))
        return (packed_fields){0};
    hlo_instruction *words = as_stored(hlo_operand(repeated, 0));
    const int count = width_of(words) / own.bits;
    packed_fields fields = {0};
    for (int axis = 0; axis < hlo_rank(x) && !fields.words; axis++) {
        if (hlo_size(x, axis) != count ||
            hlo_list_find(repeated->attributes->dimensions, axis) >= 0)
            continue;
        double numbers[MOST_FIELDS] = {0};
        for (int i = 0; i < count; i++)
            numbers[i] = number_of(own, axis, i);
        fields = with_order((packed_fields){words, repeated, axis, own.is_signed, own.bits}, count,
                            numbers);
    }
    return fields;
}

/* What an instruction is a function of, element by element, if nothing else varies. Or NULL. */
static hlo_instruction *argument_of(const hlo_instruction *x)
{
    if (!is_private_step(x))
        return NULL;
    if (hlo_is_lookup(x))
        return hlo_before_reshapes(hlo_operand(x, 1));
    const bool is_function = x->opcode == HLO_CONVERT ||
                             (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) && x->operands.count == 2 &&
                              hlo_splat_literal(hlo_operand(x, 1)));
    return is_function ? hlo_before_reshapes(hlo_operand(x, 0)) : NULL;
}

static bool are_same_function(const hlo_instruction *a, const hlo_instruction *b)
{
    REQUIRE(argument_of(a) && argument_of(b) && a->opcode == b->opcode &&
            hlo_type_of(a) == hlo_type_of(b));
    if (a->opcode == HLO_GATHER)
        return hlo_operand(a, 0) == hlo_operand(b, 0);
    return hlo_attributes_equal(a->attributes, b->attributes) &&
           (a->operands.count == 1 ||
            hlo_literal_bits(hlo_splat_literal(hlo_operand(a, 1)), 0) ==
                hlo_literal_bits(hlo_splat_literal(hlo_operand(b, 1)), 0));
}

/* The field that a part is a function of, if that is the function that the first part is. */
static field field_of_part(const hlo_instruction *concatenate, int number)
{
    const hlo_instruction *first = hlo_before_reshapes(hlo_operand(concatenate, 0)),
                          *part = hlo_before_reshapes(hlo_operand(concatenate, number));
    for (int depth = 0; hlo_type_of(first) == hlo_type_of(part) && depth < DEEPEST; depth++) {
        if (match_field(first).words)
            return match_field(part);
        if (!are_same_function(first, part))
            break;
        first = argument_of(first);
        part = argument_of(part);
    }
    return (field){0};
}

static packed_fields match_concatenated(const hlo_instruction *x)
{
    const field first = field_of_part(x, 0);
    hlo_instruction *words = first.words ? as_stored(first.words) : NULL;
    if (!words || x->operands.count != width_of(words) / first.bits || hlo_is_exact(x) ||
        hlo_rank(x) == HLO_MAX_RANK)
        return (packed_fields){0};
    double numbers[MOST_FIELDS] = {0};
    for (int i = 0; i < x->operands.count; i++) {
        const field own = field_of_part(x, i);
        if (!own.words || as_stored(own.words) != words || own.bits != first.bits ||
            own.is_signed != first.is_signed)
            return (packed_fields){0};
        numbers[i] = number_of(own, -1, 0);
    }
    const int axis = (int)x->attributes->dimensions.items[0];
    return with_order((packed_fields){words, NULL, axis, first.is_signed, first.bits},
                      x->operands.count, numbers);
}

packed_fields match_fields(const hlo_instruction *x)
{
    return x->opcode == HLO_CONCATENATE ? match_concatenated(x) : match_repeated(x);
}

/* Respelling */

hlo_instruction *transpose_runs(hlo_builder *builder, hlo_instruction *x, int axis, int64_t count,
                                int64_t rows)
{
    if (rows == 1 || rows == count)
        return x;
    const hlo_list sizes = hlo_sizes(x);
    const int64_t outer = hlo_list_product((hlo_list){sizes.items, axis}),
                  inner =
                      hlo_list_product((hlo_list){sizes.items + axis + 1, sizes.count - axis - 1});
    const int64_t runs[] = {outer, sizes.items[axis] / count, rows, count / rows, inner},
                  order[] = {0, 1, 3, 2, 4};
    const int rank = COUNT_OF(runs) - (inner == 1);
    x = hlo_reshape(builder, x, (hlo_list){runs, rank});
    return hlo_reshape(builder, hlo_transpose(builder, x, (hlo_list){order, rank}), sizes);
}

static hlo_instruction *unpack(hlo_builder *builder, hlo_instruction *repeated,
                               packed_fields fields)
{
    const hlo_type type = hlo_type_of(repeated);
    hlo_instruction *positions = hlo_iota(builder, type, hlo_sizes(repeated), fields.axis);
    hlo_instruction *shifts =
        hlo_multiply(builder, positions, hlo_scalar(builder, type, fields.bits));
    hlo_instruction *x =
        hlo_convert(builder, hlo_binary(builder, HLO_SHIFT_RIGHT_LOGICAL, repeated, shifts),
                    hlo_integer_type(HLO_UNSIGNED, fields.bits));
    if (fields.is_signed)
        x = hlo_bitcast_convert(builder, x, hlo_integer_type(HLO_SIGNED, fields.bits));
    if (fields.order.is_reversed)
        x = hlo_reverse(builder, x, HLO_LIST(fields.axis));
    return transpose_runs(builder, x, fields.axis, fields.order.count, fields.order.ways);
}

/* The words once for each part, along a new axis before the one that the parts are joined along. */
static hlo_instruction *repeat_for_parts(hlo_builder *builder, hlo_list part, packed_fields fields)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_list before = {part.items, fields.axis},
                   rest = {part.items + fields.axis, part.count - fields.axis};
    return hlo_broadcast(
        builder, hlo_reshape(builder, fields.words, part),
        hlo_list_join(memory, hlo_list_join(memory, before, HLO_LIST(fields.order.count)), rest),
        hlo_list_others(memory, part.count + 1, HLO_LIST(fields.axis)));
}

/* The function that a part is of its field, on all the fields. */
static hlo_instruction *apply_like(hlo_builder *builder, const hlo_instruction *part,
                                   hlo_instruction *codes)
{
    if (match_field(part).words)
        return hlo_convert(builder, codes, hlo_type_of(part));
    hlo_instruction *x = apply_like(builder, argument_of(part), codes);
    if (part->opcode == HLO_CONVERT)
        return hlo_convert(builder, x, hlo_type_of(part));
    if (part->opcode == HLO_GATHER) {
        hlo_attributes attributes = *part->attributes;
        attributes.indexing.index_vector_dimension = hlo_rank(x);
        return hlo_build(builder, &(hlo_request){HLO_GATHER, HLO_OPERANDS(hlo_operand(part, 0), x),
                                                 .attributes = attributes});
    }
    hlo_instruction *other = hlo_scalar_bits(
        builder, hlo_type_of(x), hlo_literal_bits(hlo_splat_literal(hlo_operand(part, 1)), 0));
    other = hlo_broadcast(builder, other, hlo_sizes(x), (hlo_list){0});
    return hlo_build_like(builder, part, HLO_OPERANDS(x, other));
}

static hlo_instruction *repeat_as_written(hlo_builder *builder, packed_fields fields)
{
    hlo_instruction *words =
        hlo_reshape(builder, fields.words, hlo_sizes(hlo_operand(fields.repeated, 0)));
    return hlo_build_like(builder, fields.repeated, HLO_OPERANDS(words));
}

hlo_instruction *respell_fields(hlo_builder *builder, hlo_instruction *x, packed_fields fields)
{
    hlo_instruction *part = fields.repeated ? x : hlo_operand(x, 0);
    hlo_instruction *repeated = fields.repeated
                                    ? repeat_as_written(builder, fields)
                                    : repeat_for_parts(builder, hlo_sizes(part), fields);
    hlo_instruction *codes = hlo_reshape(builder, unpack(builder, repeated, fields), hlo_sizes(x));
    hlo_instruction *respelt = apply_like(builder, hlo_before_reshapes(part), codes);
    if (!builder->error->failed) {
        hlo_replace_uses(x, respelt);
        hlo_remove_if_dead(x);
    }
    return codes;
}
