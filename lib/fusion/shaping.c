/* Recasts the instructions that would make poor kernels as they stand. What this adds is mostly
 * movement, whose index maps cancel once it is fused. */
#include "base/integer.h"
#include "fusion/fusion.h"
#include "fusion/shaping/rules.h"
#include "hlo/visitor.h"

enum { MAX_CONCATENATED = MAX_FUSION_BUFFERS / 2 };

/* Is it a slice that keeps all of its operand but along one dimension, where it has that range? */
static bool is_slice_of(const hlo_instruction *slice, const hlo_instruction *x, int64_t along,
                        int64_t start, int64_t limit)
{
    REQUIRE(slice->opcode == HLO_SLICE && hlo_operand(slice, 0) == x &&
            hlo_list_all_are(slice->attributes->strides, 1));
    for (int i = 0; i < hlo_rank(x); i++)
        REQUIRE(slice->attributes->starts.items[i] == (i == along ? start : 0) &&
                slice->attributes->limits.items[i] == (i == along ? limit : hlo_size(x, i)));
    return true;
}

/* concatenate(x[k:], x[:k]) => (x, x)[k:k + n], whose index is a remainder and needs no branch. The
 * neighbours in a periodic stencil then share their loads. */
static hlo_instruction *roll(hlo_builder *builder, const hlo_instruction *concatenate)
{
    const hlo_instruction *front = hlo_operand(concatenate, 0);
    if (concatenate->operands.count != 2 || front->opcode != HLO_SLICE ||
        hlo_rank(front) == HLO_MAX_RANK)
        return NULL;
    hlo_instruction *x = hlo_operand(front, 0);
    const int along = (int)concatenate->attributes->dimensions.items[0];
    const int64_t size = hlo_size(x, along), shift = front->attributes->starts.items[along];
    if (!is_slice_of(front, x, along, shift, size) ||
        !is_slice_of(hlo_operand(concatenate, 1), x, along, 0, shift))
        return NULL;

    arena *memory = hlo_builder_memory(builder);
    const hlo_list sizes = hlo_sizes(x), before = {sizes.items, along},
                   rest = {sizes.items + along, sizes.count - along};
    hlo_instruction *twice = hlo_broadcast(
        builder, x, hlo_list_join(memory, hlo_list_join(memory, before, HLO_LIST(2)), rest),
        hlo_list_others(memory, sizes.count + 1, HLO_LIST(along)));
    twice = hlo_reshape(builder, twice, hlo_list_with(memory, sizes, along, 2 * size));
    return hlo_slice_along(builder, twice, along, shift, shift + size);
}

/* A concatenation may have more parts than a kernel takes. */
static hlo_instruction *shape_concatenate(void *context, hlo_builder *builder,
                                          hlo_instruction *concatenate)
{
    (void)context;
    if (concatenate->operands.count <= MAX_CONCATENATED)
        return roll(builder, concatenate);
    hlo_instructions parts = concatenate->operands;
    while (parts.count > 1) {
        hlo_instructions joined = {0};
        for (int first = 0; first < parts.count; first += MAX_CONCATENATED) {
            const hlo_instructions some = {parts.items + first,
                                           (int)minimum(parts.count - first, MAX_CONCATENATED)};
            PUSH(hlo_builder_memory(builder), &joined,
                 hlo_concatenate(builder, some, concatenate->attributes->dimensions.items[0]));
        }
        parts = joined;
    }
    return parts.items[0];
}

bool shape_for_kernels(pass_context *pass)
{
    static const hlo_rewriter rules = {.on = {[HLO_DOT] = shape_dot,
                                              [HLO_CONCATENATE] = shape_concatenate,
                                              [HLO_REDUCE] = merge_moments,
                                              [HLO_SCATTER] = shape_scatter}};
    static const hlo_rewriter packed = {.on = {[HLO_DOT] = respell_packed_weights}};
    static const hlo_rewriter powers = {.on = {[HLO_DOT] = multiply_by_powers}};
    static const hlo_rewriter mixtures = {
        .on = {[HLO_DOT] = sum_products_at_once, [HLO_REDUCE] = sum_products_at_once}};
    static const hlo_rewriter turns = {
        .on = {[HLO_PAD] = move_before_transpose, [HLO_SLICE] = move_before_transpose}};
    static const hlo_rewriter strips = {.on = {[HLO_REDUCE] = reduce_by_strips}};
    static const hlo_rewriter cuts = {.on = {[HLO_REDUCE] = cut_reduce_of_product}};
    static const hlo_rewriter norms = {.on = {[HLO_MULTIPLY] = normalise_after_products}};
    static const hlo_rewriter afterwards = {.on = {[HLO_REDUCE] = mark_prologue,
                                                   [HLO_GATHER] = keep_values_with_sort,
                                                   [HLO_DOT] = keep_norm_from_gemms,
                                                   [HLO_WHILE] = mark_kept_terms}};
    static const hlo_rewriter for_loops = {
        .on = {[HLO_REDUCE] = reduce_in_pieces, [HLO_DYNAMIC_UPDATE_SLICE] = stack_by_next_count}};
    static const hlo_rewriter quotients = {
        .on = {[HLO_DIVIDE] = shape_quotient, [HLO_FUSION] = shape_fused_quotients}};
    shaping shaper = {.memory = pass->scratch,
                      .scope = &pass->scope,
                      .keeps_weights = pass->options->keeps_weights,
                      .thin_dots = {.memory = pass->scratch},
                      .prices = {.memory = pass->scratch}};
    const hlo_computations unshaped = launching_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &unshaped)
        TRY(hlo_rewrite(*computation, &packed, &shaper, &pass->changed, pass->error) &&
            hlo_rewrite(*computation, &powers, &shaper, &pass->changed, pass->error) &&
            hlo_rewrite(*computation, &mixtures, &shaper, &pass->changed, pass->error));
    TRY(hlo_rewrite_module(pass->module, &rules, &shaper, &pass->changed, pass->error));
    const hlo_computations computations = launching_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations)
        TRY(hlo_rewrite(*computation, &turns, &shaper, &pass->changed, pass->error) &&
            hlo_rewrite(*computation, &strips, &shaper, &pass->changed, pass->error) &&
            hlo_rewrite(*computation, &for_loops, &shaper, &pass->changed, pass->error) &&
            hlo_rewrite(*computation, &norms, &shaper, &pass->changed, pass->error) &&
            hlo_rewrite(*computation, &afterwards, &shaper, &pass->changed, pass->error) &&
            hlo_rewrite(*computation, &cuts, &shaper, &pass->changed, pass->error) &&
            hlo_rewrite(*computation, &quotients, &shaper, &pass->changed, pass->error));
    return true;
}
