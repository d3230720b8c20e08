/* A weighted sum of products of one vector each, as of the experts that a token has chosen, is one
 * longer reduction. The weights go with the vectors, in f32, and no product is rounded by itself:
 *
 *     sum over e of w[e] * (x[e] W[e])   =>   sum over e and k of (w[e] * x[e, k]) * W[e, k]
 *
 * The sum then has no launch, and whatever follows it rides in that reduction. */
#include "fusion/matrix/thin.h"
#include "fusion/shaping/rules.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"
#include "passes/support.h"

/* Its terms lie as [sums, parts, width]. */
typedef struct {
    int64_t sums, parts, width;
    hlo_instruction *terms, *weights; /* the second may be NULL, or have an element for each term */
} weighted_sum;

static bool view_along(weighted_sum *sum, hlo_instruction *terms, hlo_list summed)
{
    REQUIRE(summed.count == 1);
    const hlo_list sizes = hlo_sizes(terms);
    const int along = (int)summed.items[0];
    *sum = (weighted_sum){
        hlo_list_product((hlo_list){sizes.items, along}), sizes.items[along],
        hlo_list_product((hlo_list){sizes.items + along + 1, sizes.count - along - 1}), terms};
    return sum->width > 1;
}

static bool is_leading(hlo_list dimensions)
{
    for (int i = 0; i < dimensions.count; i++)
        REQUIRE(dimensions.items[i] == i);
    return true;
}

static bool view_reduce(weighted_sum *sum, const hlo_instruction *reduce)
{
    hlo_opcode opcode;
    return is_plain_float_reduce(reduce, &opcode) && opcode == HLO_ADD &&
           view_along(sum, hlo_operand(reduce, 0), reduce->attributes->dimensions);
}

static bool view_dot(weighted_sum *sum, const hlo_instruction *dot, int side)
{
    const hlo_attributes *given = dot->attributes;
    weighted_sum weights;
    REQUIRE(dot->operands.count == 2 && is_leading(given->batch[0]) &&
            is_leading(given->batch[1]) &&
            view_along(sum, hlo_operand(dot, side), given->contracting[side]) &&
            !view_along(&weights, hlo_operand(dot, !side), given->contracting[!side]));
    sum->weights = weights.terms;
    return weights.sums == sum->sums && hlo_element_count(dot->shape) == sum->sums * sum->width &&
           hlo_list_product((hlo_list){hlo_sizes(dot).items, given->batch[0].count}) == sum->sums;
}

static bool is_same_across(const hlo_instruction *x, int64_t width)
{
    REQUIRE(x->opcode == HLO_BROADCAST);
    const hlo_list sizes = hlo_sizes(x);
    FOR_EACH (each, &x->attributes->dimensions) {
        const int next = (int)*each + 1;
        REQUIRE(sizes.items[*each] == 1 ||
                hlo_list_product((hlo_list){sizes.items + next, sizes.count - next}) % width == 0);
    }
    return true;
}

static bool may_be_skipped(const hlo_instruction *x)
{
    const hlo_type type = hlo_type_of(x);
    return (type == HLO_F32 || type == HLO_BF16 || type == HLO_F16) && x->users.count == 1 &&
           !hlo_is_root(x) && !hlo_is_exact(x);
}

/* The dot that the terms are, but for their weights, which this finds; or NULL. */
static hlo_instruction *find_products(weighted_sum *sum)
{
    for (hlo_instruction *x = sum->terms; hlo_is_array(x->shape) && may_be_skipped(x);) {
        if (x->opcode == HLO_DOT)
            return x;
        const int side = x->opcode == HLO_MULTIPLY && is_same_across(hlo_operand(x, 0), sum->width);
        if (x->opcode == HLO_MULTIPLY && !sum->weights &&
            is_same_across(hlo_operand(x, !side), sum->width))
            sum->weights = hlo_operand(x, !side);
        else if (x->opcode != HLO_CONVERT && x->opcode != HLO_RESHAPE)
            break;
        x = hlo_operand(x, side);
    }
    return NULL;
}

/* Is it a batch of one vector times one matrix, with a member for each part of each sum? */
static bool has_vector_for_each_part(const weighted_sum *sum, const hlo_instruction *dot, int *side)
{
    const hlo_attributes *given = dot->attributes;
    const int64_t parts = sum->sums * sum->parts;
    REQUIRE(dot->operands.count == 2 && !is_attention_dot(dot) && index_depth(dot) > SHORT_DEPTH &&
            hlo_accumulator_type(dot) == HLO_F32 && is_leading(given->batch[0]) &&
            is_leading(given->batch[1]) &&
            hlo_list_product((hlo_list){hlo_sizes(dot).items, given->batch[0].count}) == parts);
    *side = hlo_element_count(hlo_operand(dot, 1)->shape) == parts * index_depth(dot);
    return hlo_element_count(hlo_operand(dot, *side)->shape) == parts * index_depth(dot) &&
           hlo_rank(hlo_operand(dot, 0)) + hlo_rank(hlo_operand(dot, 1)) < HLO_MAX_RANK;
}

static hlo_instruction *weigh(hlo_builder *builder, const weighted_sum *sum,
                              hlo_instruction *vectors)
{
    vectors = hlo_convert(builder, vectors, HLO_F32);
    if (!sum->weights)
        return vectors;
    const int64_t copies = hlo_element_count(sum->weights->shape) / (sum->sums * sum->parts);
    hlo_instruction *each =
        hlo_reshape(builder, sum->weights, HLO_LIST(sum->sums, sum->parts, copies));
    each = hlo_reshape(builder, hlo_slice_along(builder, each, 2, 0, 1),
                       HLO_LIST(sum->sums, sum->parts));
    each = hlo_convert(builder, each, HLO_F32);
    return hlo_multiply(builder, vectors,
                        hlo_broadcast(builder, each, hlo_sizes(vectors), HLO_LIST(0, 1)));
}

static hlo_instruction *as_one_reduction(hlo_builder *builder, const weighted_sum *sum,
                                         const hlo_instruction *dot, int side)
{
    arena *memory = hlo_builder_memory(builder);
    const int batch = dot->attributes->batch[0].count;
    hlo_instruction *operands[2];
    hlo_request request = {HLO_DOT,
                           {operands, 2},
                           .shape = hlo_shape_with_type(memory, dot->shape, HLO_F32),
                           .attributes.batch = {HLO_LIST(0), HLO_LIST(0)}};
    for (int i = 0; i < 2; i++) {
        const hlo_list sizes = hlo_sizes(hlo_operand(dot, i));
        operands[i] =
            hlo_reshape(builder, hlo_operand(dot, i),
                        hlo_list_join(memory, HLO_LIST(sum->sums, sum->parts),
                                      (hlo_list){sizes.items + batch, sizes.count - batch}));
        hlo_list *summed = &request.attributes.contracting[i];
        *summed = hlo_list_range(memory, 1, 2);
        FOR_EACH (dimension, &dot->attributes->contracting[i])
            *summed = hlo_list_join(memory, *summed, HLO_LIST(*dimension - batch + 2));
    }
    operands[side] = weigh(builder, sum, operands[side]);
    hlo_instruction *whole = hlo_build(builder, &request);
    if (builder->error->failed)
        return whole;
    hlo_instruction *reduce = dot_as_reduce(builder, whole);
    hlo_remove_if_dead(whole);
    return reduce;
}

hlo_instruction *sum_products_at_once(void *context, hlo_builder *builder, hlo_instruction *total)
{
    shaping *shaper = context;
    weighted_sum sum;
    if (scope_is_nested(shaper->scope) || hlo_is_exact(total) ||
        !(total->opcode == HLO_REDUCE ? view_reduce(&sum, total)
                                      : hlo_accumulator_type(total) == HLO_F32 &&
                                            (view_dot(&sum, total, 1) || view_dot(&sum, total, 0))))
        return NULL;
    int side;
    hlo_instruction *dot = find_products(&sum);
    if (!dot || !has_vector_for_each_part(&sum, dot, &side) || !is_cheaper_as_reduce(shaper, dot))
        return NULL;
    hlo_instruction *result = as_one_reduction(builder, &sum, dot, side);
    return hlo_reshape(builder, hlo_convert(builder, result, hlo_type_of(total)), hlo_sizes(total));
}
