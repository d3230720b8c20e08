#include "expand/sorted_region.h"

#include "hlo/query.h"
#include "hlo/visitor.h"

/* Masks are walked as trees. */
enum { DEEPEST_MASK = 6 };

/* Along a line */

static bool is_only_axis(hlo_list dimensions, int64_t axis)
{
    return dimensions.count == 1 && dimensions.items[0] == axis;
}

static bool reduces_lines(const hlo_instruction *x, int64_t axis, hlo_opcode *opcode)
{
    return x->opcode == HLO_REDUCE && x->operands.count == 2 &&
           is_only_axis(x->attributes->dimensions, axis) &&
           hlo_simple_reducer(x->called.items[0], opcode);
}

static bool is_cumulative_sum(const hlo_instruction *x, int64_t axis)
{
    hlo_opcode opcode;
    REQUIRE(x->opcode == HLO_REDUCE_WINDOW && x->operands.count == 2 &&
            hlo_simple_reducer(x->called.items[0], &opcode) && opcode == HLO_ADD &&
            hlo_splat_value(hlo_operand(x, 1)) == 0);
    const hlo_window *window = &x->attributes->window;
    for (int i = 0; i < hlo_rank(x); i++) {
        const int64_t size = i == axis ? hlo_size(hlo_operand(x, 0), i) : 1;
        REQUIRE(window->sizes.items[i] == size && window->padding_low.items[i] == size - 1);
    }
    return hlo_list_all_are(window->padding_high, 0) && hlo_list_all_are(window->strides, 1) &&
           hlo_list_all_are(window->base_dilations, 1) &&
           hlo_list_all_are(window->window_dilations, 1);
}

/* Masks that end */

/* Those between floats of 16 bits or more keep order, signs and NaNs. */
static const hlo_instruction *before_conversions(const hlo_instruction *x)
{
    while (x->opcode == HLO_CONVERT && hlo_is_float(hlo_type_of(hlo_operand(x, 0))) &&
           hlo_is_float(hlo_type_of(x)) && hlo_type_bits(hlo_type_of(x)) >= 16)
        x = hlo_operand(x, 0);
    return x;
}

/* Are they a softmax's results, in any order? None of those is negative, and if one is a NaN, then
 * so is their sum. */
static bool are_probabilities(const hlo_instruction *x, int64_t axis)
{
    bool is_negated = false;
    for (x = before_conversions(x);
         x->opcode == HLO_NEGATE || ((x->opcode == HLO_SORT || x->opcode == HLO_REVERSE) &&
                                     is_only_axis(x->attributes->dimensions, axis));
         x = before_conversions(hlo_operand(x, 0)))
        is_negated ^= x->opcode == HLO_NEGATE;
    REQUIRE(!is_negated && x->opcode == HLO_DIVIDE && hlo_is_same_along(hlo_operand(x, 1), axis));
    const hlo_instruction *terms = before_conversions(hlo_operand(x, 0)), *sum = hlo_operand(x, 1);
    while (sum->opcode == HLO_BROADCAST || sum->opcode == HLO_RESHAPE ||
           before_conversions(sum) != sum)
        sum = hlo_operand(sum, 0);
    hlo_opcode opcode;
    return terms->opcode == HLO_EXPONENTIAL && reduces_lines(sum, axis, &opcode) &&
           opcode == HLO_ADD && hlo_splat_value(hlo_operand(sum, 1)) == 0 &&
           before_conversions(hlo_operand(sum, 0)) == terms;
}

static bool counts_along(const hlo_instruction *x, int64_t axis)
{
    if (x->opcode == HLO_BROADCAST) {
        const int kept = hlo_list_find(x->attributes->dimensions, axis);
        return kept >= 0 && counts_along(hlo_operand(x, 0), kept);
    }
    return x->opcode == HLO_IOTA && x->attributes->number == axis &&
           hlo_is_integer(hlo_type_of(x)) && hlo_type_bits(hlo_type_of(x)) >= 32;
}

/* Positions, or cumulative probabilities, with or without an element's own. The sums could fall
 * only by the rounding that their order brings, and that order is ours to choose. */
static bool never_falls(const hlo_instruction *x, int64_t axis)
{
    if (counts_along(x, axis))
        return true;
    x = before_conversions(x);
    const hlo_instruction *sums = x->opcode == HLO_SUBTRACT ? hlo_operand(x, 0) : x;
    return is_cumulative_sum(sums, axis) && are_probabilities(hlo_operand(sums, 0), axis) &&
           (sums == x || hlo_operand(x, 1) == hlo_operand(sums, 0));
}

/* Once a mask has this value, does it keep it to the end of the line? */
static bool keeps_value(const hlo_instruction *mask, bool value, int64_t axis, int depth)
{
    REQUIRE(depth < DEEPEST_MASK);
    if (hlo_is_same_along(mask, axis))
        return true;
    if (mask->opcode == HLO_BROADCAST)
        return keeps_value(hlo_operand(mask, 0), value,
                           hlo_list_find(mask->attributes->dimensions, axis), depth + 1);
    if (mask->opcode == HLO_NOT)
        return keeps_value(hlo_operand(mask, 0), !value, axis, depth + 1);
    if (mask->opcode == HLO_AND || mask->opcode == HLO_OR)
        return keeps_value(hlo_operand(mask, 0), value, axis, depth + 1) &&
               keeps_value(hlo_operand(mask, 1), value, axis, depth + 1);
    REQUIRE(mask->opcode == HLO_COMPARE);
    const hlo_direction direction = mask->attributes->direction;
    const int rising = hlo_is_same_along(hlo_operand(mask, 0), axis);
    const bool is_greater = direction == HLO_GT || direction == HLO_GE;
    return direction != HLO_EQ && direction != HLO_NE && (is_greater != rising) == value &&
           hlo_is_same_along(hlo_operand(mask, !rising), axis) &&
           never_falls(hlo_operand(mask, rising), axis);
}

/* Readers */

/* The terms that the mask leaves out must be ones that change nothing. */
static bool find_mask(const sorted_region *region, hlo_opcode opcode, sorted_reader *reader)
{
    const hlo_instruction *terms = hlo_operand(reader->instruction, 0);
    const double neutral =
        opcode == HLO_ADD ? 0 : hlo_splat_value(hlo_operand(reader->instruction, 1));
    if (terms->opcode == HLO_SELECT) {
        reader->ending = hlo_splat_value(hlo_operand(terms, 1)) == neutral;
        REQUIRE(reader->ending || hlo_splat_value(hlo_operand(terms, 2)) == neutral);
        REQUIRE(opcode == HLO_ADD || opcode == HLO_MINIMUM || opcode == HLO_MAXIMUM);
        REQUIRE(hlo_type_bits(hlo_type_of(terms)) < 64 || hlo_is_float(hlo_type_of(terms)) ||
                neutral == 0);
    } else {
        REQUIRE(terms->opcode == HLO_CONVERT && opcode == HLO_ADD);
    }
    reader->mask = hlo_operand(terms, 0);
    return hlo_type_of(reader->mask) == HLO_PRED && hlo_rank(reader->mask) == hlo_rank(terms) &&
           keeps_value(reader->mask, reader->ending, region->axis, 0);
}

/* A gather that takes more of a line than the prefix has is no choice of tokens. A symbolic export
 * spells a reversed slice so. */
static bool find_index(const sorted_region *region, sorted_reader *reader)
{
    const hlo_instruction *x = reader->instruction, *sort = region->sort;
    const bool is_gather = x->opcode == HLO_GATHER;
    const int64_t lines = hlo_element_count(sort->shape) / hlo_size(sort, region->axis);
    REQUIRE(hlo_element_count(x->shape) <= lines * region->prefix);
    REQUIRE(x->attributes->slice_sizes.items[region->axis] == 1 &&
            (!is_gather || is_only_axis(x->attributes->indexing.start_index_map, region->axis)));
    reader->index = hlo_operand(x, is_gather ? 1 : 1 + (int)region->axis);
    return hlo_type_bits(hlo_type_of(reader->index)) >= 16;
}

static bool add_reader(arena *memory, sorted_region *region, hlo_instruction *x)
{
    for (int i = 1; i < x->operands.count; i++)
        REQUIRE(!sorted_role_of(region, hlo_operand(x, i)));
    sorted_reader reader = {x};
    hlo_opcode opcode;
    if (reduces_lines(x, region->axis, &opcode)) {
        if (sorted_role_of(region, hlo_operand(x, 0)) == SORTED_PERMUTED) {
            PUSH(memory, &region->totals, x);
            return true;
        }
        REQUIRE(find_mask(region, opcode, &reader));
    } else if (x->opcode == HLO_GATHER || x->opcode == HLO_DYNAMIC_SLICE) {
        REQUIRE(find_index(region, &reader));
    } else {
        REQUIRE(x->opcode == HLO_SLICE &&
                x->attributes->limits.items[region->axis] <= region->prefix);
    }
    PUSH(memory, &region->readers, reader);
    return true;
}

/* The region */

/* For something that has an operand in the region. */
static sorted_role role_for(const sorted_region *region, const hlo_instruction *x)
{
    if (is_cumulative_sum(x, region->axis))
        return SORTED_ORDERED;
    if (!hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) || x->opcode == HLO_BITCAST_CONVERT)
        return NOT_SORTED;
    FOR_EACH (operand, &x->operands)
        if (sorted_role_of(region, *operand) != SORTED_PERMUTED && hlo_rank(*operand) &&
            !hlo_is_same_along(*operand, region->axis))
            return SORTED_ORDERED;
    return SORTED_PERMUTED;
}

static bool reads_region(const sorted_region *region, const hlo_instruction *x)
{
    FOR_EACH (operand, &x->operands)
        if (sorted_role_of(region, *operand))
            return true;
    return false;
}

bool find_sorted_region(arena *memory, hlo_instruction *sort, int64_t prefix, sorted_region *region)
{
    const hlo_computation *computation = sort->parent;
    sorted_role *roles = NEW_ARRAY(memory, sorted_role, computation->id_limit);
    *region = (sorted_region){sort,   sort,  sort->attributes->dimensions.items[0],
                              prefix, roles, computation->id_limit};
    REQUIRE(!hlo_is_tuple(sort->shape) && !hlo_is_root(sort));
    if (sort->users.count == 1 && sort->users.items[0]->opcode == HLO_REVERSE &&
        is_only_axis(sort->users.items[0]->attributes->dimensions, region->axis))
        region->origin = sort->users.items[0];
    roles[region->origin->id] = SORTED_PERMUTED;

    const hlo_instructions order = hlo_post_order(memory, computation);
    FOR_EACH (each, &order) {
        if (!reads_region(region, *each))
            continue;
        roles[(*each)->id] = role_for(region, *each);
        REQUIRE(!hlo_is_exact(*each) && (roles[(*each)->id] || add_reader(memory, region, *each)));
    }
    return !roles[computation->root->id] && region->readers.count;
}
