#include "fusion/attention/sweep.h"

#include "fusion/attention/weights.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"
#include "passes/support.h"

#include <math.h>

static sweep begin_sweep(region_rewrite *rewrite, digit_role summed)
{
    return (sweep){rewrite,
                   &rewrite->region,
                   &rewrite->builder,
                   summed == ROLE_KEY ? ROLE_QUERY : ROLE_KEY,
                   summed,
                   rewrite->builder.computation->id_limit,
                   {.memory = rewrite->region.memory},
                   {.memory = rewrite->region.memory}};
}

/* Sinks */

static hlo_instruction *rebuild_member(sweep *self, const region_sink *sink)
{
    return rebuild(self, sink->member, self->region->views[sink->member->id]);
}

/* If an array was widened from bf16, and has only been moved since: the same in bf16. Or NULL. */
static hlo_instruction *narrowed(hlo_builder *builder, hlo_instruction *x)
{
    if (x->opcode == HLO_CONVERT && hlo_type_of(hlo_operand(x, 0)) == HLO_BF16)
        return hlo_operand(x, 0);
    hlo_instruction *inner = hlo_is_free_move(x) ? narrowed(builder, hlo_operand(x, 0)) : NULL;
    if (!inner)
        return NULL;
    const hlo_shape *shape = hlo_shape_with_type(hlo_builder_memory(builder), x->shape, HLO_BF16);
    return hlo_build(builder, &(hlo_request){x->opcode, HLO_OPERANDS(inner), .shape = shape,
                                             .attributes = *x->attributes});
}

static hlo_instruction *build_product(sweep *self, const region_sink *sink, weighting weights)
{
    const hlo_instruction *original = sink->instruction;
    const int side = !sink->dot.query_side;
    hlo_instruction *values =
        rebuild_operand(self, hlo_operand(original, side), sink->dot.operands[side],
                        HLO_LIST(ROLE_BATCH, sink->sums_over, ROLE_FEATURE));
    hlo_instruction *narrow =
        values && hlo_type_of(values) == HLO_F32 && !original->attributes->algorithm
            ? narrowed(self->builder, values)
            : NULL;
    values = narrow ? narrow : values; /* see `weight_parts` */
    return build_dot(self, original, weights.factor ? HLO_F32 : hlo_type_of(original),
                     HLO_OPERANDS(weights.terms, values),
                     HLO_LIST(sink->sums_over == self->summed ? 2 : 1, 1),
                     HLO_MARK_WEIGHTED_VALUES);
}

/* The kernel reduces only floats, so any(p) is count(p) > 0, and all(p) is count(!p) == 0. */
static hlo_instruction *build_vote(hlo_builder *builder, hlo_opcode reducer, hlo_instruction *terms)
{
    if (reducer == HLO_AND)
        terms = hlo_unary(builder, HLO_NOT, terms);
    hlo_instruction *count =
        hlo_reduce(builder, HLO_ADD, hlo_convert(builder, terms, HLO_F32), HLO_LIST(2));
    return hlo_compare(builder, reducer == HLO_AND ? HLO_EQ : HLO_GT, count,
                       hlo_splat_like(builder, count, 0));
}

static hlo_instruction *build_reduction(sweep *self, const region_sink *sink, weighting weights)
{
    hlo_builder *builder = self->builder;
    const hlo_type type = hlo_type_of(sink->instruction);
    if (type == HLO_PRED)
        return build_vote(builder, sink->reducer, weights.terms);
    const bool goes_on = weights.factor || sink->others.count;
    return hlo_reduce(builder, sink->reducer,
                      hlo_convert(builder, weights.terms, goes_on ? HLO_F32 : type), HLO_LIST(2));
}

static hlo_instruction *build_batch_sum(const sweep *self, const region_sink *sink,
                                        hlo_instruction *terms)
{
    hlo_builder *builder = self->builder;
    const int64_t kept = hlo_size(terms, 0) / sink->addends;
    const int64_t rows = hlo_size(terms, 1), columns = hlo_size(terms, 2);
    terms = hlo_reshape(
        builder, hlo_convert(builder, terms, HLO_F32),
        HLO_LIST(kept / sink->addend_stride, sink->addends, sink->addend_stride, rows, columns));
    return hlo_reshape(builder, hlo_reduce(builder, HLO_ADD, terms, HLO_LIST(1)),
                       HLO_LIST(kept, rows, columns));
}

static bool take_sink(sweep *self, region_sink *sink, hlo_instruction *made)
{
    REQUIRE(made);
    remember(self, sink->instruction, made);
    PUSH(self->region->memory, &self->sinks, sink);
    return true;
}

static bool add_sink(sweep *self, region_sink *sink, weighting weights)
{
    REQUIRE(weights.terms);
    hlo_instruction *made = sink->kind == SINK_PRODUCT     ? build_product(self, sink, weights)
                            : sink->kind == SINK_REDUCTION ? build_reduction(self, sink, weights)
                            : sink->kind == SINK_BATCH_SUM
                                ? build_batch_sum(self, sink, weights.terms)
                                : weights.terms;
    if (made && (weights.factor || weights.is_kept))
        made = apply_weighting(self->builder, made, weights);
    if (made && !sink->others.count)
        made = hlo_convert(self->builder, made, hlo_type_of(sink->instruction));
    return take_sink(self, sink, made);
}

/* Drafts */

static hlo_instruction *replacement_of(const sweep *self, const region_sink *sink,
                                       hlo_instruction *made)
{
    const int64_t roles[] = {ROLE_BATCH,
                             sink->sums_over == self->summed ? self->kept : self->summed,
                             is_by_score(sink) ? self->summed : ROLE_FEATURE};
    made = view_from_canonical(self->builder, made, sink->view, (hlo_list){roles, hlo_rank(made)},
                               sink->sizes);
    if (sink->others.count)
        made = hlo_reduce(self->builder, sink->reducer, made, sink->others);
    return hlo_convert(self->builder, made, hlo_type_of(sink->instruction));
}

static void finish_sweep(sweep *self)
{
    arena *memory = self->region->memory;
    sweep_draft draft = {self->first_id};
    FOR_EACH (each, &self->sinks) {
        region_sink *sink = *each;
        hlo_instruction *made = MAP_GET(&self->rebuilt, sink->instruction);
        PUSH(memory, &draft.sinks,
             (swept_sink){sink->instruction, made, replacement_of(self, sink, made)});
        sink->is_swept = true;
    }
    draft.id_limit = self->builder->computation->id_limit;
    PUSH(memory, &self->rewrite->drafts, draft);
}

/* If a member is x times a power of two, perhaps converted, gives x as that type and the power.
 * Types with the exponent of f32 round it alike either way. */
static hlo_instruction *rebuild_unscaled(sweep *self, hlo_instruction *member, double *power)
{
    const hlo_type type = hlo_type_of(member);
    hlo_instruction *x = member;
    while (only_reorders(x) || (x->opcode == HLO_CONVERT && hlo_type_of(x) == type))
        x = hlo_operand(x, 0);
    if ((type != HLO_BF16 && type != HLO_F32) || !is_in_region(self->region, x) ||
        x->opcode != HLO_MULTIPLY || hlo_type_of(x) != HLO_F32)
        return NULL;
    int exponent;
    *power = hlo_splat_value(hlo_operand(x, 1));
    if (frexp(*power, &exponent) != 0.5 || *power > 1 || *power < 0x1p-8)
        return NULL;
    hlo_instruction *made = MAP_GET(&self->unscaled, x);
    if (!made)
        made = *MAP_SLOT(&self->unscaled, x) = hlo_convert(
            self->builder, rebuild(self, hlo_operand(x, 0), self->region->views[x->id]), type);
    return made;
}

/* The gradient of the scores has their scale, which is cheaper to apply to a product than to its
 * terms.
 */
static bool add_scaled_product(sweep *self, region_sink *sink)
{
    double power;
    REQUIRE(sink->kind == SINK_PRODUCT && hlo_type_of(sink->instruction) != HLO_F16);
    hlo_instruction *terms = rebuild_unscaled(self, sink->member, &power);
    REQUIRE(terms);
    hlo_instruction *product = build_product(self, sink, (weighting){terms});
    return take_sink(
        self, sink,
        hlo_multiply(self->builder, product, hlo_splat_like(self->builder, product, power)));
}

void sweep_again(region_rewrite *rewrite, region_sink *const *sinks, int count)
{
    sweep self = begin_sweep(rewrite, sinks[0]->sums_over);
    for (int i = 0; i < count; i++)
        if (!add_scaled_product(&self, sinks[i]))
            add_sink(&self, sinks[i], (weighting){rebuild_member(&self, sinks[i])});
    finish_sweep(&self);
}

/* The softmax */

/* What the softmax subtracts: the greatest score, or the greater of that and some other value. */
static hlo_instruction *add_maximum(sweep *self, region_sink *sink, hlo_instruction *scores)
{
    hlo_instruction *greatest = hlo_reduce(self->builder, HLO_MAXIMUM, scores, HLO_LIST(2));
    if (self->region->least_maximum)
        greatest = hlo_binary(self->builder, HLO_MAXIMUM, greatest,
                              view_to_canonical(self->builder, self->region->least_maximum,
                                                sink->view, HLO_LIST(ROLE_BATCH, ROLE_QUERY)));
    take_sink(self, sink, greatest);
    return greatest;
}

/* exp(x - maximum(x)) */
static bool find_exponential(sweep *self, hlo_instruction *scores, hlo_instruction *greatest)
{
    FOR_EACH (member, &self->region->members) {
        if ((*member)->opcode != HLO_EXPONENTIAL || !(*member)->parent)
            continue;
        const hlo_instruction *difference = hlo_operand(*member, 0);
        while (only_reorders(difference))
            difference = hlo_operand(difference, 0);
        const array_view view = self->region->views[difference->id];
        if (difference->opcode != HLO_SUBTRACT ||
            rebuild(self, hlo_operand(difference, 0), view) != scores ||
            rebuild_statistic(self, hlo_operand(difference, 1), view) != greatest)
            continue;
        hlo_instruction *spread =
            hlo_broadcast(self->builder, greatest, canonical_sizes(self, 3), HLO_LIST(0, 1));
        self->exponential = *member;
        remember(
            self, *member,
            hlo_unary(self->builder, HLO_EXPONENTIAL, hlo_subtract(self->builder, scores, spread)));
        return true;
    }
    return false;
}

/* Looks through converts that keep -inf apart from every number. */
static const hlo_instruction *before_widening(const hlo_instruction *x)
{
    while (x->opcode == HLO_CONVERT && is_score_type(hlo_type_of(hlo_operand(x, 0))) &&
           converts_exactly(hlo_type_of(hlo_operand(x, 0)), hlo_type_of(x)))
        x = hlo_operand(x, 0);
    return x;
}

/* The test of PyTorch's safe softmax costs nothing, and leaves a mask free to skip keys:
 *
 *     all(x == -inf)  =>  maximum(x) == -inf          any(x != -inf)  =>  maximum(x) != -inf */
static hlo_instruction *vote_by_maximum(const sweep *self, hlo_opcode reducer,
                                        const hlo_instruction *terms, hlo_instruction *greatest)
{
    bool is_negated = false;
    for (; terms->opcode == HLO_NOT; terms = hlo_operand(terms, 0))
        is_negated = !is_negated;
    if (self->region->least_maximum || terms->opcode != HLO_COMPARE)
        return NULL;
    const int side = hlo_splat_literal(hlo_operand(terms, 0)) != NULL;
    const hlo_direction direction = reducer == HLO_AND ? HLO_EQ : HLO_NE;
    const hlo_direction opposite = reducer == HLO_AND ? HLO_NE : HLO_EQ;
    if (terms->attributes->direction != (is_negated ? opposite : direction) ||
        hlo_splat_value(hlo_operand(terms, !side)) != -INFINITY ||
        before_widening(hlo_operand(terms, side)) != before_widening(hlo_operand(greatest, 0)))
        return NULL;
    return hlo_compare(self->builder, direction, greatest,
                       hlo_splat_like(self->builder, greatest, -INFINITY));
}

/* Row reductions of the scores themselves ride along, unless the scores wait for them. Whatever
 * uses them is then late too. Returns how many the kernel has to keep. */
static int add_early_reductions(sweep *self, hlo_instruction *greatest)
{
    enum { MOST_TAKEN = MAX_SWEPT_REDUCTIONS / 2 };
    int taken = 0;
    const score_region *region = self->region;
    FOR_EACH (sink, &region->sinks) {
        if (!is_row_statistic(sink) || MAP_GET(&self->rebuilt, sink->instruction) ||
            self->is_late[sink->instruction->id])
            continue;
        const bool *follows = find_descendants(region->memory, sink->instruction);
        bool is_awaited = false;
        FOR_EACH (earlier, &self->sinks)
            is_awaited |= follows[(*earlier)->instruction->id];
        hlo_instruction *terms = is_awaited ? NULL : rebuild_member(self, sink);
        if (!terms)
            continue;
        const bool is_vote = hlo_type_of(terms) == HLO_PRED;
        if (!is_vote ||
            !take_sink(self, sink, vote_by_maximum(self, sink->reducer, terms, greatest))) {
            if (taken == MOST_TAKEN)
                continue;
            taken += add_sink(self, sink, (weighting){terms});
        }
        for (int id = 0; id < region->id_limit; id++)
            self->is_late[id] |= follows[id];
    }
    return taken;
}

/* The later sweeps multiply where the program divides by the softmax's sum, which may have the
 * weight of an attention sink added to it. */
static void prepare_reciprocal(const sweep *self, hlo_instruction *sum)
{
    while (self->region->least_maximum && sum->users.count == 1 &&
           (only_reorders(sum->users.items[0]) || sum->users.items[0]->opcode == HLO_ADD))
        sum = sum->users.items[0];
    *MAP_SLOT(&self->rewrite->reciprocals, sum) =
        hlo_divide(self->builder, hlo_splat_like(self->builder, sum, 1), sum);
}

/* The sums that are linear in the exponential, and one such product. A sink may need the result of
 * another, so those that are refused get a second turn. Returns the sums of the exponential itself.
 */
static hlo_instructions add_weighted_sinks(sweep *self, int room)
{
    bool has_product = false;
    hlo_instructions plain_sums = {0};
    for (int turn = 0; turn < 2; turn++) {
        FOR_EACH (sink, &self->region->sinks) {
            const bool is_sum = is_row_statistic(sink) && sink->reducer == HLO_ADD;
            const bool is_product = sink->kind == SINK_PRODUCT && sink->sums_over == ROLE_KEY;
            if (MAP_GET(&self->rebuilt, sink->instruction) ||
                !(is_sum ? room > 0 : is_product && !has_product))
                continue;
            const weighting weights = rebuild_weights(self, sink->member);
            if (!add_sink(self, sink, weights))
                continue;
            has_product |= is_product;
            room -= is_sum;
            if (is_sum && !weights.factor && !weights.is_kept &&
                hlo_type_of(sink->instruction) == HLO_F32 &&
                weights.terms == MAP_GET(&self->rebuilt, self->exponential))
                PUSH(self->region->memory, &plain_sums, sink->instruction);
        }
    }
    return plain_sums;
}

bool sweep_with_softmax(region_rewrite *rewrite)
{
    score_region *region = &rewrite->region;
    sweep self = begin_sweep(rewrite, ROLE_KEY);
    rewrite->follows_maximum = find_descendants(region->memory, region->maximum);
    self.is_late = COPY_ARRAY(region->memory, rewrite->follows_maximum, region->id_limit);
    hlo_instruction *scores = rebuild_member(&self, region->softmax);
    REQUIRE(scores);
    hlo_instruction *greatest = add_maximum(&self, region->softmax, scores);
    REQUIRE(find_exponential(&self, scores, greatest));

    const int room = MAX_SWEPT_REDUCTIONS - add_early_reductions(&self, greatest);
    const hlo_instructions plain_sums = add_weighted_sinks(&self, room);
    finish_sweep(&self);
    FOR_EACH (sum, &plain_sums)
        prepare_reciprocal(&self, *sum);
    return true;
}
