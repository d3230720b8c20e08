/* Scatters that are better as something else. */
#include "fusion/merge.h"
#include "fusion/shaping/rules.h"
#include "kernel/update/match.h"
#include "passes/support.h"

/* With one index for each row, every element can ask whether it is the one:
 *
 *     scatter(x, index, update)  =>  select(iota == index, combine(x, update), x)
 *
 * That visits all of x, and so pays only where x has to be computed anyway. It then fuses with its
 * neighbours, as in the gradient of a cross entropy. */

/* An array less its dimensions of size 1, broadcast to `sizes`. The others go to their `places`. */
static hlo_instruction *spread_to(hlo_builder *builder, hlo_instruction *x, const int64_t *places,
                                  hlo_list sizes)
{
    int64_t kept[HLO_MAX_RANK], dimensions[HLO_MAX_RANK];
    int count = 0;
    for (int i = 0; i < hlo_rank(x); i++) {
        if (hlo_size(x, i) > 1) {
            kept[count] = hlo_size(x, i);
            dimensions[count++] = places[i];
        }
    }
    return hlo_broadcast(builder, hlo_reshape(builder, x, (hlo_list){kept, count}), sizes,
                         (hlo_list){dimensions, count});
}

/* Where in the operand each dimension of the indices and of the updates lies. False unless a window
 * is one element where it is indexed, and the whole operand where it is not. */
static bool place_dimensions(arena *memory, const hlo_instruction *scatter, int64_t *of_indices,
                             int64_t *of_updates)
{
    const hlo_indexing *indexing = &scatter->attributes->indexing;
    const hlo_instruction *updates = index_update_of(scatter, 0);
    for (int i = 0; i < indexing->indices_batching.count; i++)
        of_indices[indexing->indices_batching.items[i]] = indexing->operand_batching.items[i];
    const hlo_list batch = hlo_list_others(memory, hlo_rank(updates), indexing->window);
    for (int i = 0; i < batch.count; i++)
        of_updates[batch.items[i]] = of_indices[i + (i >= indexing->index_vector_dimension)];

    const hlo_list windowed =
        hlo_list_others(memory, hlo_rank(scatter),
                        hlo_list_join(memory, indexing->collapsed, indexing->operand_batching));
    for (int dimension = 0; dimension < hlo_rank(scatter); dimension++) {
        if (hlo_list_find(indexing->operand_batching, dimension) >= 0)
            continue;
        const int in_window = hlo_list_find(windowed, dimension);
        const bool is_indexed = hlo_list_find(indexing->start_index_map, dimension) >= 0;
        REQUIRE((in_window < 0 ? 1 : hlo_size(updates, indexing->window.items[in_window])) ==
                (is_indexed ? 1 : hlo_size(scatter, dimension)));
        if (in_window >= 0)
            of_updates[indexing->window.items[in_window]] = dimension;
    }
    return true;
}

static hlo_instruction *scatter_as_select(hlo_builder *builder, const hlo_instruction *scatter)
{
    const hlo_indexing *indexing = &scatter->attributes->indexing;
    const hlo_list sizes = hlo_sizes(scatter);
    hlo_instruction *x = hlo_operand(scatter, 0), *indices = hlo_operand(scatter, 1);
    int64_t of_indices[HLO_MAX_RANK + 1] = {0}, of_updates[HLO_MAX_RANK] = {0};
    if (!(hlo_is_free_to_repeat(x) || hlo_opcode_is(x->opcode, HLO_ELEMENTWISE)) ||
        hlo_windows_in_batch(scatter) > 1 ||
        !place_dimensions(hlo_builder_memory(builder), scatter, of_indices, of_updates))
        return NULL;

    hlo_instruction *is_hit = NULL;
    for (int i = 0; i < indexing->start_index_map.count; i++) {
        const int64_t dimension = indexing->start_index_map.items[i];
        hlo_instruction *index =
            indexing->index_vector_dimension < hlo_rank(indices)
                ? hlo_slice_along(builder, indices, indexing->index_vector_dimension, i, i + 1)
                : indices;
        const bool is_wide =
            hlo_type_bits(hlo_type_of(index)) == 64 || sizes.items[dimension] > INT32_MAX;
        const hlo_type type = is_wide ? HLO_S64 : HLO_S32; /* what wraps is negative, so misses */
        index = spread_to(builder, hlo_convert(builder, index, type), of_indices, sizes);
        hlo_instruction *here =
            hlo_compare(builder, HLO_EQ, index, hlo_iota(builder, type, sizes, dimension));
        is_hit = is_hit ? hlo_binary(builder, HLO_AND, is_hit, here) : here;
    }
    hlo_instruction *update = spread_to(builder, hlo_operand(scatter, 2), of_updates, sizes);
    hlo_instruction *combined =
        apply_scalar_formula(builder, scatter->called.items[0], HLO_OPERANDS(x, update), sizes);
    return is_hit ? hlo_select(builder, is_hit, combined, x) : combined;
}

/* The narrowest atomic is of 16 bits, which would pass the end of an odd number of bytes. Such an
 * array is scattered in a wider type. */
static hlo_instruction *scatter_widely(hlo_builder *builder, const hlo_instruction *scatter)
{
    const hlo_type type = hlo_type_of(scatter), wide = hlo_is_float(type) ? HLO_F32 : HLO_S32;
    if (hlo_type_bytes(type) > 1 || hlo_element_count(scatter->shape) % 2 == 0 ||
        !scatter_may_collide(scatter))
        return NULL;
    hlo_builder inner = hlo_builder_for_new(builder, "widened");
    const hlo_shape *scalar = hlo_array_shape(hlo_builder_memory(builder), wide, HLO_NO_LIST);
    hlo_instruction *arguments[2];
    for (int i = 0; i < 2; i++)
        arguments[i] = hlo_convert(&inner, hlo_parameter(&inner, scalar), type);
    inner.computation->root = hlo_convert(
        &inner, hlo_inline_computation(inner.computation, scatter->called.items[0], arguments),
        wide);

    hlo_instruction *x = hlo_convert(builder, hlo_operand(scatter, 0), wide);
    hlo_instruction *updates = hlo_convert(builder, hlo_operand(scatter, 2), wide);
    hlo_instruction *result =
        hlo_build(builder, &(hlo_request){HLO_SCATTER,
                                          HLO_OPERANDS(x, hlo_operand(scatter, 1), updates),
                                          {&inner.computation, 1},
                                          .attributes = *scatter->attributes});
    return hlo_convert(builder, result, type);
}

hlo_instruction *shape_scatter(UNUSED void *context, hlo_builder *builder, hlo_instruction *scatter)
{
    if (index_target_count(scatter) > 1)
        return NULL;
    hlo_instruction *selected = scatter_as_select(builder, scatter);
    return selected ? selected : scatter_widely(builder, scatter);
}
