/* Operations that move elements by their positions. An offset that is constant stays in a slice or
 * a pad. One that varies goes into the positions of a gather. */
#include "base/integer.h"
#include "expand/vocabulary.h"
#include "sizes/padder.h"

typedef const size_formula *formula;

hlo_instruction *take_along(const padder *self, hlo_instruction *x, int64_t dimension,
                            hlo_instruction *positions)
{
    const hlo_indexing indexing = {
        .window = hlo_list_others(self->memory, hlo_rank(x), HLO_LIST(dimension)),
        .collapsed = HLO_LIST(dimension),
        .start_index_map = HLO_LIST(dimension),
        .index_vector_dimension = 1};
    const hlo_list slice_sizes = hlo_list_with(self->memory, hlo_sizes(x), dimension, 1);
    return hlo_build(self->builder, &(hlo_request){HLO_GATHER, HLO_OPERANDS(x, positions),
                                                   .attributes = {.indexing = indexing,
                                                                  .slice_sizes = slice_sizes}});
}

/* The vector of `first + step * i`, for each i below the bound of `count`. */
static hlo_instruction *build_progression(const padder *self, formula first, int64_t step,
                                          formula count)
{
    hlo_builder *builder = self->builder;
    const int64_t length = size_bound(self->formulas, count);
    const hlo_type type =
        index_type(maximum(first->range.high, -first->range.low) + length * maximum(step, -step));
    hlo_instruction *positions = hlo_iota(builder, type, HLO_LIST(length), 0);
    positions = combine_number(builder, HLO_MULTIPLY, positions, (double)step);
    return hlo_add(builder, positions, build_size(builder, first, type));
}

/* result[i] = x[first + step * i], for `count` values of i. The mask changes no live result. It
 * shows later passes that the dead elements of x are not needed, which the gather alone hides. */
static bounded take_progression(const padder *self, bounded x, int64_t dimension, formula first,
                                int64_t step, formula count)
{
    const size_list sizes = size_list_with(self->formulas, x.sizes, dimension, count);
    if (hlo_size(x.array, dimension) == 0)
        return fitted(self, x.array, sizes);
    hlo_instruction *source = masked(self, x, HLO_LIST(dimension), NULL);
    return (bounded){
        take_along(self, source, dimension, build_progression(self, first, step, count)), sizes};
}

/* A dimension whose size may be 1 stretches in those runs. */
bounded_list bounded_broadcast(const padder *self, bounded_request *request)
{
    bounded *x = request->operands.items;
    const size_list sizes = request->given.sizes;
    for (int i = 0; i < x->sizes.count; i++) {
        formula own = x->sizes.items[i];
        formula wanted = sizes.items[request->request.attributes.dimensions.items[i]];
        if (size_varies(own) && own->range.low <= 1 && !sizes_agree(self->table, own, wanted)) {
            formula is_one = size_equal(self->formulas, own, size_constant(self->formulas, 1));
            require_equal(self, size_select(self->formulas, is_one, wanted, own), wanted);
            hlo_instruction *positions =
                build_progression(self, size_constant(self->formulas, 0), 1, wanted);
            hlo_instruction *last = build_size(
                self->builder, size_affine(self->formulas, 1, own, -1), hlo_type_of(positions));
            x->array = take_along(self, masked(self, *x, HLO_LIST(i), NULL), i,
                                  hlo_binary(self->builder, HLO_MINIMUM, positions, last));
        } else {
            require_equal(self, own, wanted);
        }
        *x = fitted(self, x->array, size_list_with(self->formulas, x->sizes, i, wanted));
    }
    return build_at_bounds(self, request, sizes);
}

bounded_list bounded_transpose(const padder *self, bounded_request *request)
{
    return build_at_bounds(self, request,
                           size_list_pick(self->formulas, request->operands.items->sizes,
                                          request->request.attributes.dimensions));
}

bounded_list bounded_reverse(const padder *self, bounded_request *request)
{
    bounded x = request->operands.items[0];
    FOR_EACH (dimension, &request->request.attributes.dimensions) {
        formula size = x.sizes.items[*dimension];
        if (size_varies(size))
            x = take_progression(self, x, *dimension, size_affine(self->formulas, 1, size, -1), -1,
                                 size);
        else
            x.array = hlo_reverse(self->builder, x.array, HLO_LIST(*dimension));
    }
    return one_result(self, x);
}

bounded_list bounded_slice(const padder *self, bounded_request *request)
{
    size_context *formulas = self->formulas;
    bounded *x = request->operands.items;
    size_attributes *given = &request->given;
    hlo_list *strides = &request->request.attributes.strides;
    size_list sizes = {0};
    for (int i = 0; i < x->sizes.count; i++) {
        formula start = given->starts.items[i], limit = given->limits.items[i];
        require_at_most(self, size_constant(formulas, 0), start);
        require_at_most(self, start, limit);
        require_at_most(self, limit, x->sizes.items[i]);
        PUSH(self->memory, &sizes,
             size_divide_up(formulas, size_subtract(formulas, limit, start), strides->items[i]));
        if (size_varies(start)) {
            *x = take_progression(self, *x, i, start, strides->items[i], LAST(&sizes));
            given->starts = size_list_with(formulas, given->starts, i, size_constant(formulas, 0));
            *strides = hlo_list_with(self->memory, *strides, i, 1);
            limit = LAST(&sizes);
        }
        const int64_t end = minimum(size_bound(formulas, limit), hlo_size(x->array, i));
        given->limits = size_list_with(formulas, given->limits, i, size_constant(formulas, end));
    }
    return build_at_bounds(self, request, sizes);
}

/* The size of a dimension with some elements between each two of its own. */
static formula spread_size(const padder *self, formula size, int64_t interior)
{
    return size_maximum(self->formulas, size_affine(self->formulas, interior + 1, size, -interior),
                        size_constant(self->formulas, 0));
}

static hlo_instruction *pad_to(const padder *self, hlo_instruction *x, hlo_instruction *filler,
                               int64_t dimension, int64_t low, int64_t interior, int64_t total)
{
    const hlo_list zeros = hlo_list_repeat(self->memory, 0, hlo_rank(x));
    const int64_t high =
        total - low - maximum(hlo_size(x, dimension) * (interior + 1) - interior, 0);
    const hlo_attributes padding = {
        .padding_low = hlo_list_with(self->memory, zeros, dimension, low),
        .padding_high = hlo_list_with(self->memory, zeros, dimension, high),
        .padding_interior = hlo_list_with(self->memory, zeros, dimension, interior)};
    return low || high || interior
               ? hlo_build(self->builder,
                           &(hlo_request){HLO_PAD, HLO_OPERANDS(x, filler), .attributes = padding})
               : x;
}

/* x[i - offset] where that is live, and `otherwise` elsewhere. */
static bounded shifted_over(const padder *self, bounded x, int64_t dimension, formula offset,
                            formula size, hlo_instruction *otherwise)
{
    hlo_builder *builder = self->builder;
    formula first = size_affine(self->formulas, -1, offset, 0);
    bounded moved = take_progression(self, x, dimension, first, 1, size);
    hlo_instruction *sources = build_progression(self, first, 1, size);
    hlo_instruction *is_below =
        hlo_compare(builder, HLO_LT, sources,
                    build_size(builder, x.sizes.items[dimension], hlo_type_of(sources)));
    hlo_instruction *is_inside = both(builder, is_below, holds_number(builder, sources, HLO_GE, 0));
    is_inside = hlo_broadcast(builder, is_inside, hlo_sizes(moved.array), HLO_LIST(dimension));
    moved.array = hlo_select(builder, is_inside, moved.array, otherwise);
    return moved;
}

bounded pad_dimension(const padder *self, bounded x, hlo_instruction *filler, int64_t dimension,
                      formula low, formula high, int64_t interior)
{
    size_context *formulas = self->formulas;
    formula inner = spread_size(self, x.sizes.items[dimension], interior);
    formula size = size_add(formulas, size_add(formulas, low, high), inner);
    require_at_most(self, size_constant(formulas, 0), size);
    if (size_varies(low)) {
        x = (bounded){
            pad_to(self, x.array, filler, dimension, 0, interior, size_bound(formulas, inner)),
            size_list_with(formulas, x.sizes, dimension, inner)};
        return shifted_over(self, x, dimension, low, size, filler);
    }
    if (size_range_of(formulas, high).high > 0)
        x.array = masked(self, x, HLO_LIST(dimension), filler);
    return (bounded){pad_to(self, x.array, filler, dimension, low->constant, interior,
                            size_bound(formulas, size)),
                     size_list_with(formulas, x.sizes, dimension, size)};
}

bounded_list bounded_pad(const padder *self, bounded_request *request)
{
    bounded x = request->operands.items[0];
    for (int i = 0; i < x.sizes.count; i++)
        x = pad_dimension(self, x, request->operands.items[1].array, i, request->given.low.items[i],
                          request->given.high.items[i],
                          request->request.attributes.padding_interior.items[i]);
    return one_result(self, x);
}

/* The parts up to the first that varies have constant offsets. */
bounded_list bounded_concatenate(const padder *self, bounded_request *request)
{
    size_context *formulas = self->formulas;
    const int64_t dimension = request->request.attributes.dimensions.items[0];
    const bounded_list parts = request->operands;
    unify_all(self, parts, dimension);
    formula total = size_constant(formulas, 0);
    for (request->operands.count = 0; request->operands.count < parts.count && !size_varies(total);)
        total = size_add(formulas, total,
                         parts.items[request->operands.count++].sizes.items[dimension]);
    bounded all = build_at_bounds(self, request,
                                  size_list_with(formulas, parts.items->sizes, dimension, total))
                      .items[0];
    for (int i = request->operands.count; i < parts.count; i++) {
        formula offset = total;
        total = size_add(formulas, total, parts.items[i].sizes.items[dimension]);
        all = fitted(self, all.array, size_list_with(formulas, all.sizes, dimension, total));
        all = shifted_over(self, parts.items[i], dimension, offset, total, all.array);
    }
    return one_result(self, all);
}
