/* In a persistent grid or cluster, a long sum rides on the barrier that comes after it anyway. Each
 * block leaves the total of its piece, and after the barrier every block adds those up for itself:
 *
 *     reduce(x[n])  =>  reduce(reduce(x[pieces, n / pieces]))
 *
 * A launch has no such barrier, so there the last block to arrive adds up the pieces, which takes a
 * fence and an atomic of its own. */
#include "fusion/shaping/rules.h"
#include "hlo/query.h"
#include "index/map.h"

/* Each block takes a shorter sum whole, and more results give the blocks enough to share. */
enum { LEAST_TERMS = 16384, MOST_RESULTS = 4 };

/* Are the dimensions that it keeps all before those that it reduces? */
static bool reduces_rows(const hlo_instruction *reduce)
{
    const hlo_list sizes = hlo_sizes(hlo_operand(reduce, 0));
    bool has_begun = false;
    for (int i = 0; i < sizes.count; i++) {
        const bool is_reduced = hlo_list_find(reduce->attributes->dimensions, i) >= 0;
        REQUIRE(sizes.items[i] == 1 || is_reduced || !has_begun);
        has_begun |= is_reduced && sizes.items[i] > 1;
    }
    return true;
}

/* The like of a reduce along the last dimension of other arrays, which are first reshaped. */
static hlo_instruction *reduce_last(hlo_builder *builder, const hlo_instruction *like,
                                    hlo_instruction *const *arrays, hlo_list sizes)
{
    const int count = hlo_result_count(like);
    hlo_computation *reducer = like->called.items[0];
    hlo_request request = {HLO_REDUCE, .called = {&reducer, 1}, .attributes = *like->attributes};
    request.attributes.dimensions = HLO_LIST(sizes.count - 1);
    for (int i = 0; i < 2 * count; i++)
        PUSH(hlo_builder_memory(builder), &request.operands,
             i < count ? hlo_reshape(builder, arrays[i], sizes) : hlo_operand(like, i));
    return hlo_build(builder, &request);
}

hlo_instruction *reduce_in_pieces(void *context, hlo_builder *builder, hlo_instruction *reduce)
{
    const kernel_scope *scope = ((const shaping *)context)->scope;
    const hlo_list kept = index_sizes(reduce);
    const int64_t depth = index_depth(reduce), results = hlo_list_product(kept);
    if (!scope_is_nested(scope) || !spans_blocks(scope->level) || depth < LEAST_TERMS ||
        results > MOST_RESULTS || kept.count + 2 > HLO_MAX_RANK || !reduces_rows(reduce))
        return NULL;
    for (int i = 0; i < hlo_result_count(reduce); i++)
        if (hlo_is_narrow_float(hlo_result_shape(reduce, i)->type))
            return NULL; /* the pieces' totals would be rounded */
    int64_t pieces = scope->multiprocessors / results;
    while (pieces > 1 && depth % pieces)
        pieces--;
    if (pieces < 2 || 2 * pieces * results < scope->multiprocessors)
        return NULL;

    arena *memory = hlo_builder_memory(builder);
    const hlo_list sizes = hlo_list_join(memory, kept, HLO_LIST(pieces));
    hlo_instruction *totals = reduce_last(builder, reduce, reduce->operands.items,
                                          hlo_list_join(memory, sizes, HLO_LIST(depth / pieces)));
    hlo_instructions arrays = {0};
    for (int i = 0; i < hlo_result_count(reduce); i++)
        PUSH(memory, &arrays,
             hlo_is_tuple(totals->shape) ? hlo_element(builder, totals, i) : totals);
    return reduce_last(builder, reduce, arrays.items, sizes);
}
