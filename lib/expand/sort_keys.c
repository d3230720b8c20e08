/* A comparator is an order of keys if it compares f(a) with f(b) for one formula f, and on a tie at
 * most goes on to another such comparator. JAX's for floats is one, where f merges the zeros and
 * the NaNs. */
#include "expand/sort_keys.h"

/* The search recurses, and a comparator is far smaller than this. */
enum { MAX_COMPARATOR_SIZE = 1024 };

typedef struct {
    hlo_instruction *value; /* of the first of the two elements */
    bool descends, is_total;
} sort_key;

typedef struct {
    arena *memory;
    const hlo_instruction **twins; /* by id: what an instruction is known to mirror */
    VECTOR(sort_key) keys;
} key_search;

/* Is `second` of the second element what `first` is of the first? */
static bool mirrors(key_search *search, const hlo_instruction *first, const hlo_instruction *second)
{
    if (search->twins[first->id] == second)
        return true;
    REQUIRE(first->opcode == second->opcode && hlo_is_array(first->shape) && hlo_rank(first) == 0 &&
            hlo_type_of(first) == hlo_type_of(second));
    if (first->opcode == HLO_PARAMETER)
        return first->attributes->number % 2 == 0 &&
               second->attributes->number == first->attributes->number + 1;
    REQUIRE(first->opcode == HLO_CONSTANT || hlo_opcode_is(first->opcode, HLO_ELEMENTWISE));
    REQUIRE(hlo_attributes_equal(first->attributes, second->attributes));
    for (int i = 0; i < first->operands.count; i++)
        REQUIRE(mirrors(search, hlo_operand(first, i), hlo_operand(second, i)));
    search->twins[first->id] = second;
    return true;
}

/* A float's bits show its order if they are a sign and a magnitude. */
static bool has_ordered_bits(hlo_type type)
{
    const hlo_float_style style = hlo_types[type].format.style;
    if (hlo_is_float(type))
        return hlo_type_bits(type) >= 8 && (style == HLO_IEEE || style == HLO_FINITE_NAN);
    return !hlo_is_complex(type);
}

/* The key that a comparison is of, as if that were `<`. */
static bool compares_key(key_search *search, const hlo_instruction *test, hlo_direction direction,
                         sort_key *key)
{
    REQUIRE(test->opcode == HLO_COMPARE && test->attributes->direction == direction);
    hlo_instruction *x = hlo_operand(test, 0), *y = hlo_operand(test, 1);
    const bool is_exchanged = !mirrors(search, x, y);
    REQUIRE(has_ordered_bits(hlo_type_of(x)) && (!is_exchanged || mirrors(search, y, x)));
    *key = (sort_key){is_exchanged ? y : x, is_exchanged != (direction == HLO_GT),
                      test->attributes->total_order || !hlo_is_float(hlo_type_of(x))};
    return true;
}

static bool orders_by_key(key_search *search, const hlo_instruction *test, sort_key *key)
{
    return compares_key(search, test, HLO_LT, key) || compares_key(search, test, HLO_GT, key);
}

/* Takes a key if `order` orders by it, and `tie` compares the same one in some direction. */
static bool takes_key(key_search *search, const hlo_instruction *order, const hlo_instruction *tie,
                      hlo_direction direction)
{
    sort_key key, tied;
    REQUIRE(orders_by_key(search, order, &key) && compares_key(search, tie, direction, &tied));
    REQUIRE(key.value == tied.value && key.is_total == tied.is_total);
    PUSH(search->memory, &search->keys, key);
    return true;
}

/* Takes the first key of `a < b or (a == b and rest)`, or of the like as a select, and returns the
 * rest; or NULL. */
static const hlo_instruction *after_first_key(key_search *search, const hlo_instruction *test)
{
    for (int side = 0; side < 2; side++) {
        if (test->opcode == HLO_SELECT && takes_key(search, hlo_operand(test, 2 - side),
                                                    hlo_operand(test, 0), side ? HLO_NE : HLO_EQ))
            return hlo_operand(test, 1 + side);
        if (test->opcode != HLO_OR || hlo_operand(test, side)->opcode != HLO_AND)
            continue;
        const hlo_instruction *on_tie = hlo_operand(test, side);
        for (int tie = 0; tie < 2; tie++)
            if (takes_key(search, hlo_operand(test, !side), hlo_operand(on_tie, tie), HLO_EQ))
                return hlo_operand(on_tie, !tie);
    }
    return NULL;
}

/* An unsigned integer that grows as x does. Without the total order, the two zeros are one; and a
 * NaN, with which the comparator would be no order at all, goes to an end. */
static hlo_instruction *ordered_bits(hlo_builder *builder, hlo_instruction *x, bool is_total)
{
    const hlo_type type = hlo_type_of(x);
    const int bits = 8 * hlo_type_bytes(type);
    const hlo_type plain = hlo_integer_type(HLO_UNSIGNED, bits);
    if (!hlo_is_float(type) && !hlo_is_signed(type))
        return hlo_convert(builder, x, plain);

    hlo_instruction *flipped = hlo_scalar_bits(builder, plain, UINT64_C(1) << (bits - 1));
    if (hlo_is_signed(type)) {
        x = hlo_convert(builder, x, hlo_integer_type(HLO_SIGNED, bits));
        return combine(builder, HLO_XOR, hlo_bitcast_convert(builder, x, plain), flipped);
    }
    if (!is_total)
        x = choose_number(builder, holds_number(builder, x, HLO_NE, 0), x, 0);
    x = hlo_bitcast_convert(builder, x, plain);
    flipped =
        either(builder, flipped, combine_number(builder, HLO_SHIFT_RIGHT_ARITHMETIC, x, bits - 1));
    return combine(builder, HLO_XOR, x, flipped);
}

static hlo_computation *build_keys(hlo_builder *outer, hlo_computation *comparator,
                                   const key_search *search)
{
    hlo_builder inside = *outer, builder = hlo_builder_for_new(outer, "keys");
    inside.computation = comparator;
    hlo_instructions keys = {0}, arguments = {0};
    FOR_EACH (key, &search->keys) {
        hlo_instruction *bits = ordered_bits(&inside, key->value, key->is_total);
        PUSH(search->memory, &keys, key->descends ? hlo_unary(&inside, HLO_NOT, bits) : bits);
    }
    hlo_instruction *verdict = comparator->root;
    comparator->root = hlo_tuple(&inside, keys);
    hlo_remove_if_dead(verdict);

    FOR_EACH (parameter, &comparator->parameters)
        PUSH(search->memory, &arguments,
             arguments.count % 2 ? LAST(&arguments) : hlo_parameter(&builder, (*parameter)->shape));
    builder.computation->root =
        hlo_inline_computation(builder.computation, comparator, arguments.items);
    return builder.computation;
}

hlo_computation *keys_of_comparator(hlo_builder *builder, const hlo_computation *comparator)
{
    if (comparator->instruction_count > MAX_COMPARATOR_SIZE)
        return NULL;
    hlo_computation *copy = hlo_computation_clone(comparator);
    arena *memory = hlo_builder_memory(builder);
    key_search search = {memory, NEW_ARRAY(memory, const hlo_instruction *, copy->id_limit)};
    sort_key last;
    for (const hlo_instruction *test = copy->root; test; test = after_first_key(&search, test)) {
        if (orders_by_key(&search, test, &last)) {
            PUSH(memory, &search.keys, last);
            return build_keys(builder, copy, &search);
        }
    }
    return NULL;
}
