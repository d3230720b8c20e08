/* Operations that combine or order the elements along a dimension. Dead ones are made neutral. */
#include "expand/vocabulary.h"
#include "hlo/query.h"
#include "sizes/padder.h"

#include <math.h>

typedef const size_formula *formula;

hlo_instruction *neutral_value(const padder *self, const hlo_computation *reducer,
                               hlo_instruction *initial)
{
    const hlo_type type = hlo_type_of(initial);
    hlo_opcode opcode;
    uint64_t bits;
    if (!hlo_simple_reducer(reducer, &opcode) ||
        !hlo_identity_bits(opcode, hlo_real_type(type), &bits))
        return initial;
    /* Padding is +0 throughout, which is what kernels can fill for nothing. */
    return hlo_scalar_bits(self->builder, type,
                           opcode == HLO_ADD && !signbit(hlo_splat_value(initial)) ? 0 : bits);
}

/* Softmax
 *
 * The scores of a softmax are masked with -inf for its maximum. If the exponentials are taken of
 * those too, their dead elements are 0, or else the live ones of that line are NaN. Neither their
 * sum nor a product with them then needs a mask, and attention keeps the form that its kernel has.
 */

static bool only_respells(const hlo_instruction *x)
{
    return x->opcode == HLO_COPY ||
           (x->opcode == HLO_CONVERT && hlo_is_float(hlo_type_of(x)) &&
            hlo_type_bits(hlo_type_of(x)) >= 16 && hlo_is_float(hlo_type_of(hlo_operand(x, 0))));
}

/* Those whose size is not 1. */
static hlo_list long_dimensions(arena *memory, const hlo_instruction *x)
{
    hlo_list found = HLO_NO_LIST;
    for (int i = 0; i < hlo_rank(x); i++)
        if (hlo_size(x, i) != 1)
            found = hlo_list_join(memory, found, HLO_LIST(i));
    return found;
}

/* An array that another is made from, and the other's dimension for each of its own long ones. */
typedef struct {
    hlo_instruction *array;
    hlo_list places;
} source;

/* Goes back through a respelling or a transpose; and, if the array may be spread, through a
 * broadcast or a reshape that only adds or drops dimensions of size 1. */
static bool step_back(arena *memory, source *from, bool may_spread)
{
    const hlo_instruction *x = from->array;
    const bool is_transpose = x->opcode == HLO_TRANSPOSE;
    REQUIRE(only_respells(x) || is_transpose ||
            (may_spread && (x->opcode == HLO_BROADCAST || x->opcode == HLO_RESHAPE)));
    hlo_instruction *operand = hlo_operand(x, 0);
    const hlo_list outer = long_dimensions(memory, x), inner = long_dimensions(memory, operand);
    if (is_transpose || x->opcode == HLO_BROADCAST) {
        const hlo_list given = x->attributes->dimensions;
        const hlo_list moved = is_transpose ? hlo_list_inverse(memory, given) : given;
        int64_t *places = NEW_ARRAY(memory, int64_t, inner.count);
        for (int i = 0; i < inner.count; i++)
            places[i] = from->places.items[hlo_list_find(outer, moved.items[inner.items[i]])];
        from->places = (hlo_list){places, inner.count};
    } else {
        REQUIRE(hlo_list_equal(hlo_list_pick(memory, hlo_sizes(x), outer),
                               hlo_list_pick(memory, hlo_sizes(operand), inner)));
    }
    from->array = operand;
    return true;
}

/* The reduce along one dimension that x spreads out again. Its array is NULL if there is none. */
static source spread_reduce(arena *memory, hlo_instruction *x, hlo_opcode opcode)
{
    source from = {x, long_dimensions(memory, x)};
    do {
        while (from.array->opcode == HLO_MAXIMUM &&
               hlo_splat_value(hlo_operand(from.array, 0)) == -INFINITY)
            from.array = hlo_operand(from.array, 1);
    } while (step_back(memory, &from, true));
    hlo_opcode own;
    const bool is_sought = from.array->opcode == HLO_REDUCE &&
                           hlo_simple_reducer(from.array->called.items[0], &own) && own == opcode &&
                           from.array->attributes->dimensions.count == 1;
    return is_sought ? from : (source){0};
}

/* Is x made from `terms`, so that each of its lines along a dimension meets the result that the
 * reduce has for that very line? In a square array, the shapes alone do not show that. */
static bool meets_own_lines(arena *memory, hlo_instruction *x, int64_t dimension,
                            const hlo_instruction *terms, source reduce)
{
    source from = {x, long_dimensions(memory, x)};
    while (from.array != terms)
        REQUIRE(step_back(memory, &from, false));
    const int along = hlo_list_find(long_dimensions(memory, terms),
                                    reduce.array->attributes->dimensions.items[0]);
    REQUIRE(along >= 0 && from.places.items[along] == dimension);
    const hlo_list others = hlo_list_others(memory, from.places.count, HLO_LIST(along));
    return hlo_list_equal(hlo_list_pick(memory, from.places, others), reduce.places);
}

/* What x would be, with `mask` in the place of the array that it masks. */
static hlo_instruction *remade_from(hlo_builder *builder, hlo_instruction *x, hlo_instruction *mask)
{
    return x == hlo_operand(mask, 1)
               ? mask
               : hlo_build_like(builder, x,
                                HLO_OPERANDS(remade_from(builder, hlo_operand(x, 0), mask)));
}

static hlo_instruction *first_spelling(hlo_instruction *x)
{
    while (only_respells(x))
        x = hlo_operand(x, 0);
    return x;
}

/* Is it `select(iota < size, x, -inf)`, as `masked` makes that? */
static bool is_lowest_mask(const hlo_instruction *mask, int64_t dimension)
{
    REQUIRE(mask->opcode == HLO_SELECT && hlo_splat_value(hlo_operand(mask, 2)) == -INFINITY);
    const hlo_instruction *is_live = hlo_operand(mask, 0);
    if (is_live->opcode == HLO_BROADCAST && is_live->attributes->dimensions.count == 1 &&
        is_live->attributes->dimensions.items[0] == dimension)
        is_live = hlo_operand(is_live, 0);
    return is_live->opcode == HLO_COMPARE && hlo_rank(is_live) == 1;
}

/* Makes the dead elements of x vanish along a dimension that varies, if it is a softmax's weights.
 */
static bool clear_weights(const padder *self, hlo_instruction *x, int64_t dimension)
{
    arena *memory = self->memory;
    x = first_spelling(x);
    if (x->opcode == HLO_TRANSPOSE)
        return clear_weights(self, hlo_operand(x, 0), x->attributes->dimensions.items[dimension]);
    if (x->opcode == HLO_DIVIDE) {
        const source sum = spread_reduce(memory, hlo_operand(x, 1), HLO_ADD);
        return sum.array &&
               meets_own_lines(memory, hlo_operand(x, 0), dimension,
                               first_spelling(hlo_operand(sum.array, 0)), sum) &&
               clear_weights(self, hlo_operand(x, 0), dimension);
    }
    REQUIRE(x->opcode == HLO_EXPONENTIAL && hlo_operand(x, 0)->opcode == HLO_SUBTRACT);
    hlo_instruction *difference = hlo_operand(x, 0), *scores = hlo_operand(difference, 0);
    const source greatest = spread_reduce(memory, hlo_operand(difference, 1), HLO_MAXIMUM);
    REQUIRE(greatest.array);
    hlo_instruction *mask = hlo_operand(greatest.array, 0);
    REQUIRE(is_lowest_mask(mask, greatest.array->attributes->dimensions.items[0]));
    if (meets_own_lines(memory, scores, dimension, mask, greatest))
        return true;
    REQUIRE(meets_own_lines(memory, scores, dimension, hlo_operand(mask, 1), greatest));
    hlo_set_operand(difference, 0, remade_from(self->builder, scores, mask));
    return true;
}

/* x, with nothing to add to a sum in the elements that are dead along some dimensions. */
static hlo_instruction *cleared(const padder *self, bounded x, hlo_list dimensions,
                                hlo_instruction *zero)
{
    const bool is_line = dimensions.count == 1 && size_varies(x.sizes.items[dimensions.items[0]]);
    return is_line && clear_weights(self, x.array, dimensions.items[0])
               ? x.array
               : masked(self, x, dimensions, zero);
}

/* Sums */

bounded_list bounded_reduce(const padder *self, bounded_request *request)
{
    const hlo_list dimensions = request->request.attributes.dimensions;
    const hlo_computation *reducer = request->request.called.items[0];
    const bounded_list arrays = {request->operands.items, request->operands.count / 2};
    hlo_opcode opcode;
    const bool is_sum = hlo_simple_reducer(reducer, &opcode) && opcode == HLO_ADD;
    unify_all(self, arrays, -1);
    FOR_EACH (x, &arrays)
        x->array = (is_sum ? cleared : masked)(self, *x, dimensions,
                                               neutral_value(self, reducer, x[arrays.count].array));
    const size_list sizes = arrays.items->sizes;
    return build_at_bounds(self, request,
                           size_list_pick(self->formulas, sizes,
                                          hlo_list_others(self->memory, sizes.count, dimensions)));
}

/* Both operands are cleared, since 0 times NaN is NaN. */
bounded_list bounded_dot(const padder *self, bounded_request *request)
{
    const hlo_attributes *dot = &request->request.attributes;
    bounded *sides = request->operands.items;
    hlo_list shared[2];
    for (int side = 0; side < 2; side++)
        shared[side] = hlo_list_join(self->memory, dot->batch[side], dot->contracting[side]);
    for (int i = 0; i < shared[0].count; i++)
        unify(self, &sides[0], shared[0].items[i], &sides[1], shared[1].items[i]);
    size_list sizes = size_list_pick(self->formulas, sides[0].sizes, dot->batch[0]);
    for (int side = 0; side < 2; side++) {
        const hlo_list own = hlo_list_others(self->memory, sides[side].sizes.count, shared[side]);
        FOR_EACH (dimension, &own)
            PUSH(self->memory, &sizes, sides[side].sizes.items[*dimension]);
        sides[side].array = cleared(self, sides[side], dot->contracting[side], NULL);
    }
    return build_at_bounds(self, request, sizes);
}

/* Only a scan by one operation is known to treat elements apart, and to have a neutral one. */
bounded_list bounded_scan(const padder *self, bounded_request *request)
{
    bounded *x = request->operands.items;
    const hlo_instruction draft = {.attributes = &request->request.attributes,
                                   .operands = {&x->array, 1},
                                   .called = request->request.called};
    const hlo_type type = hlo_type_of(x->array);
    hlo_opcode opcode;
    uint64_t identity;
    if (request->operands.count != 2 || !hlo_simple_scan(&draft, &opcode) ||
        !hlo_identity_bits(opcode, hlo_real_type(type), &identity))
        return cannot_vary(self, "the size of a scan by more than one plain operation");
    x->array = masked(self, *x, draft.attributes->dimensions,
                      hlo_scalar_bits(self->builder, type, identity));
    const bounded_list results = build_at_bounds(self, request, (size_list){0});
    for (int i = 0; i < results.count && i < 2; i++)
        results.items[i].sizes = x[i].sizes;
    return results;
}

/* Orders */

/* Gives the operation the live length of its lines (hlo/lines.h). */
static void add_live_length(const padder *self, bounded_request *request, formula length)
{
    if (!size_varies(length))
        return;
    request->operands.capacity = request->operands.count;
    PUSH(self->memory, &request->operands, (bounded){build_size(self->builder, length, HLO_S32)});
}

/* The live lines, as limits. A sort's shortcut must not look at the others. */
static hlo_list limit_lines(const padder *self, size_list sizes, int64_t axis)
{
    hlo_module *module = self->builder->computation->module;
    hlo_list limits = HLO_NO_LIST;
    for (int i = 0; i < sizes.count; i++) {
        formula size = sizes.items[i];
        if (i != axis && size_varies(size) && size->range.low >= INT32_MIN &&
            size->range.high <= INT32_MAX)
            limits = hlo_list_join(
                self->memory, limits,
                HLO_LIST(i, 1, size_bound(self->formulas, size), number_size(module, size)));
    }
    return limits;
}

bounded_list bounded_sort(const padder *self, bounded_request *request)
{
    unify_all(self, request->operands, -1);
    const size_list sizes = request->operands.items->sizes;
    const int64_t axis = request->request.attributes.dimensions.items[0];
    request->request.attributes.needed = limit_lines(self, sizes, axis);
    add_live_length(self, request, sizes.items[axis]);
    return build_at_bounds(self, request, sizes);
}

bounded_list bounded_top_k(const padder *self, bounded_request *request)
{
    const bounded x = request->operands.items[0];
    const int last = x.sizes.count - 1;
    formula k = request->given.sizes.items[0];
    require_at_most(self, k, x.sizes.items[last]);
    formula most =
        size_minimum(self->formulas, k, size_constant(self->formulas, hlo_size(x.array, last)));
    request->given.sizes = (size_list){&most, 1, 1};
    add_live_length(self, request, x.sizes.items[last]);
    return build_at_bounds(self, request, size_list_with(self->formulas, x.sizes, last, k));
}

/* Transforms and solves */

bounded_list bounded_fft(const padder *self, bounded_request *request)
{
    const size_list sizes = request->operands.items->sizes;
    const int batch_rank = sizes.count - request->request.attributes.fft_length.count;
    if (size_list_varies((size_list){sizes.items + batch_rank, sizes.count - batch_rank}))
        return cannot_vary(self, "the length of a transform");
    const bounded_list results = build_at_bounds(self, request, (size_list){0});
    results.items->sizes = size_list_of(self->formulas, hlo_sizes(results.items->array));
    for (int i = 0; i < batch_rank && i < results.items->sizes.count; i++)
        results.items->sizes.items[i] = sizes.items[i];
    return results;
}

/* A matrix is bordered with the identity, and a right-hand side with zeros. */
bounded_list bounded_triangular(const padder *self, bounded_request *request)
{
    hlo_builder *builder = self->builder;
    bounded *a = request->operands.items, *b = &LAST(&request->operands);
    const int rows = a->sizes.count - 2, columns = rows + 1;
    for (int i = 0; i < rows; i++)
        unify(self, a, i, b, i);
    const int shared = request->request.attributes.left_side ? rows : columns;
    unify(self, a, rows, b, shared);
    unify(self, a, columns, b, shared);
    unify(self, a, rows, b, shared);
    hlo_instruction *row = hlo_iota(builder, HLO_S32, hlo_sizes(a->array), rows);
    hlo_instruction *column = hlo_iota(builder, HLO_S32, hlo_sizes(a->array), columns);
    hlo_instruction *identity =
        hlo_convert(builder, hlo_compare(builder, HLO_EQ, row, column), hlo_type_of(a->array));
    a->array = masked(self, *a, all_dimensions(self, a->sizes), identity);
    if (b != a)
        b->array = masked(self, *b, all_dimensions(self, b->sizes), NULL);
    return build_at_bounds(self, request, b->sizes);
}
