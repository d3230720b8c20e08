/* A reshape regroups runs of dimensions. Where only the first of a run varies, on both sides, the
 * live elements come first in both, and a static reshape serves. Any other run is a gather:
 *
 *     [b, 4, 8] -> [4*b, 8]    static
 *     [b, t, 8] -> [b*t, 8]    row r is at (r / t) * T + r % t, where T is the bound of t */
#include "base/integer.h"
#include "expand/vocabulary.h"
#include "sizes/padder.h"

#include <string.h>

typedef const size_formula *formula;

static size_list part_of(size_list list, int first, int end)
{
    return (size_list){list.items + first, end - first, end - first};
}

static bool lies_densely(size_list sizes)
{
    return sizes.count == 0 || !size_list_varies(part_of(sizes, 1, sizes.count));
}

static int64_t bound_count(const padder *self, size_list sizes)
{
    return hlo_list_product(size_bounds(self->formulas, sizes));
}

hlo_instruction *build_dense_positions(const padder *self, size_list sizes)
{
    hlo_builder *builder = self->builder;
    const hlo_list bounds = size_bounds(self->formulas, sizes);
    const hlo_type type = index_type(hlo_list_product(bounds));
    hlo_instruction *all = hlo_splat(builder, type, bounds, 0);
    for (int i = 0; i < sizes.count; i++) {
        hlo_instruction *positions = hlo_iota(builder, type, HLO_LIST(bounds.items[i]), 0);
        if (size_varies(sizes.items[i]))
            positions = hlo_binary(
                builder, HLO_MINIMUM, positions,
                build_size(builder, size_affine(self->formulas, 1, sizes.items[i], -1), type));
        formula stride = size_list_product(self->formulas, part_of(sizes, i + 1, sizes.count));
        if (!size_is(stride, 1))
            positions = hlo_multiply(builder, positions, build_size(builder, stride, type));
        positions = hlo_broadcast(builder, positions, bounds, HLO_LIST(i));
        all = i ? hlo_add(builder, all, positions) : positions;
    }
    return all;
}

/* From positions in a dense array to those in the one at its bounds. */
static hlo_instruction *spread_positions(const padder *self, hlo_instruction *dense,
                                         size_list sizes)
{
    hlo_builder *builder = self->builder;
    if (bound_count(self, sizes) > INT32_MAX)
        dense = hlo_convert(builder, dense, HLO_S64);
    if (lies_densely(sizes))
        return dense;
    hlo_instruction *last = build_size(builder, LAST(&sizes), hlo_type_of(dense));
    hlo_instruction *lines = hlo_divide(builder, dense, last);
    hlo_instruction *in_line = hlo_subtract(builder, dense, hlo_multiply(builder, lines, last));
    lines = spread_positions(self, lines, part_of(sizes, 0, sizes.count - 1));
    lines = combine_number(builder, HLO_MULTIPLY, lines,
                           (double)size_bound(self->formulas, LAST(&sizes)));
    return hlo_add(builder, lines, in_line);
}

static size_list without_ones(const padder *self, size_list sizes)
{
    size_list kept = {0};
    FOR_EACH (size, &sizes)
        if (!size_is(*size, 1))
            PUSH(self->memory, &kept, *size);
    return kept;
}

typedef struct {
    size_list from, to;
} run;

/* The shortest first parts of two lists that have as many elements; or else all of both. */
static run first_run(const padder *self, size_list from, size_list to)
{
    for (int length = 2; length < from.count + to.count; length++)
        for (int i = (int)maximum(length - to.count, 1); i < length && i <= from.count; i++) {
            const run tried = {part_of(from, 0, i), part_of(to, 0, length - i)};
            if (sizes_agree(self->table, size_list_product(self->formulas, tried.from),
                            size_list_product(self->formulas, tried.to)))
                return tried;
        }
    return (run){from, to};
}

/* Regroups the run that `before` elements are ahead of. The result has three dimensions. */
static hlo_instruction *regroup(const padder *self, hlo_instruction *x, int64_t before, run each)
{
    hlo_builder *builder = self->builder;
    const int64_t old = bound_count(self, each.from), new = bound_count(self, each.to);
    const int64_t after = hlo_element_count(x->shape) / before / old;
    const bool is_static = lies_densely(each.from) && lies_densely(each.to);
    if (is_static && old == new)
        return x;
    x = hlo_reshape(builder, x, HLO_LIST(before, old, after));
    if (is_static)
        return fitted(self, x, size_list_of(self->formulas, HLO_LIST(before, new, after))).array;
    hlo_instruction *dense =
        lies_densely(each.to)
            ? hlo_iota(builder, index_type(new), HLO_LIST(new), 0)
            : hlo_reshape(builder, build_dense_positions(self, each.to), HLO_LIST(new));
    return take_along(self, x, 1, spread_positions(self, dense, each.from));
}

static bounded reshaped(const padder *self, bounded x, size_list sizes)
{
    const hlo_list bounds = size_bounds(self->formulas, sizes);
    require_equal(self, size_list_product(self->formulas, x.sizes),
                  size_list_product(self->formulas, sizes));
    if (hlo_list_product(bounds) == 0 || hlo_element_count(x.array->shape) == 0)
        return (bounded){hlo_splat(self->builder, hlo_type_of(x.array), bounds, 0), sizes};

    VECTOR(run) runs = {0};
    bool gathers = false;
    for (size_list from = without_ones(self, x.sizes), to = without_ones(self, sizes);
         from.count || to.count;) {
        const run next = first_run(self, from, to);
        PUSH(self->memory, &runs, next);
        gathers |= !lies_densely(next.from) || !lies_densely(next.to);
        from = part_of(from, next.from.count, from.count);
        to = part_of(to, next.to.count, to.count);
    }
    hlo_instruction *array =
        gathers ? masked(self, x, all_dimensions(self, x.sizes), NULL) : x.array;
    int64_t before = 1;
    FOR_EACH (each, &runs) {
        array = regroup(self, array, before, *each);
        before *= bound_count(self, each->to);
    }
    return (bounded){hlo_reshape(self->builder, array, bounds), sizes};
}

bounded_list bounded_reshape(const padder *self, bounded_request *request)
{
    return one_result(self, reshaped(self, request->operands.items[0], request->given.sizes));
}

/* A state is a key, and a counter of one word or two. */
static hlo_instruction *advance_counter(const padder *self, hlo_instruction *state, formula count)
{
    hlo_builder *builder = self->builder;
    hlo_instruction *words[3], *carried = build_size(builder, count, HLO_U64);
    const int length = (int)minimum(hlo_size(state, 0), 3);
    for (int i = 0; i < length; i++) {
        words[i] = hlo_slice_along(builder, state, 0, i, i + 1);
        if (i == 0)
            continue;
        words[i] = hlo_add(builder, words[i], carried);
        carried = hlo_convert(builder, hlo_compare(builder, HLO_LT, words[i], carried), HLO_U64);
    }
    return hlo_concatenate(builder, (hlo_instructions){words, length}, 0);
}

/* Philox fills an array in order, 128 bits for each value of its counter. Threefry pairs its words
 * along an axis that it chooses by the sizes. */
bounded_list bounded_random_bits(const padder *self, bounded_request *request)
{
    const bounded state = request->operands.items[0];
    if (!strcmp(request->request.attributes.algorithm, "rng_three_fry"))
        return cannot_vary(self, "the size of an array from the algorithm THREE_FRY");
    if (size_list_varies(state.sizes) || state.sizes.count != 1)
        return cannot_vary(self, "the size of its state");
    const size_list sizes = request->given.sizes;
    formula count = size_list_product(self->formulas, sizes);
    request->given.sizes = (size_list){&count, 1, 1};
    hlo_instruction *bits = build_at_bounds(self, request, (size_list){0}).items[1].array;
    const int64_t per_step = hlo_type_bits(hlo_type_of(bits)) == 64 ? 2 : 4;
    formula steps = size_divide_up(self->formulas, count, per_step);
    bounded_list results =
        one_result(self, (bounded){advance_counter(self, state.array, steps), state.sizes});
    PUSH(self->memory, &results, reshaped(self, (bounded){bits, request->given.sizes}, sizes));
    return results;
}
