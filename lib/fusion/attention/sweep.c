#include "fusion/attention/sweep.h"

#include "fusion/attention/interval.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const hlo_instruction *x;
    array_view view;
    hlo_instruction *canonical;
} known_operand;

typedef struct {
    region_rewrite *rewrite;
    score_region *region;
    hlo_builder *builder;
    digit_role kept, summed;
    int first_id; /* of what is built here */

    map rebuilt; /* from members, sinks and other operands */
    VECTOR(known_operand) operands;
    VECTOR(region_sink *) sinks;

    /* With a softmax: its exponential, and what has to wait for its maximum. */
    const hlo_instruction *exponential;
    const bool *is_late;
} sweep;

const bool *find_descendants(arena *memory, const hlo_instruction *source)
{
    bool *is_reached = NEW_ARRAY(memory, bool, source->parent->id_limit);
    VECTOR(const hlo_instruction *) pending = {0};
    PUSH(memory, &pending, source);
    is_reached[source->id] = true;
    while (pending.count) {
        const hlo_instruction *reached = POP(&pending);
        FOR_EACH (user, &reached->users) {
            if (!is_reached[(*user)->id])
                PUSH(memory, &pending, *user);
            is_reached[(*user)->id] = true;
        }
    }
    return is_reached;
}

static sweep begin_sweep(region_rewrite *rewrite, digit_role summed)
{
    return (sweep){rewrite,
                   &rewrite->region,
                   &rewrite->builder,
                   summed == ROLE_KEY ? ROLE_QUERY : ROLE_KEY,
                   summed,
                   rewrite->builder.computation->id_limit,
                   {.memory = rewrite->region.memory}};
}

static hlo_instruction *remember(sweep *self, const hlo_instruction *x, hlo_instruction *canonical)
{
    *MAP_SLOT(&self->rebuilt, x) = canonical;
    return canonical;
}

static hlo_list sizes_of(const sweep *self, int rank)
{
    const int64_t *extents = self->region->extents;
    const int64_t sizes[] = {extents[ROLE_BATCH], extents[self->kept], extents[self->summed]};
    return hlo_list_copy(self->region->memory, (hlo_list){sizes, rank});
}

/* Scores, and what follows from them. Each function gives NULL if the result would have to wait for
 * the softmax that the sweep is still finding. */

static hlo_instruction *rebuild_operand(sweep *self, hlo_instruction *x, array_view view,
                                        hlo_list roles)
{
    if (self->is_late && self->is_late[x->id])
        return NULL;
    FOR_EACH (known, &self->operands)
        if (known->x == x && view_equal(known->view, view))
            return known->canonical;
    const hlo_literal *splat = hlo_splat_literal(x);
    hlo_instruction *canonical = view_to_canonical(self->builder, x, view, roles);
    if (splat)
        canonical = hlo_broadcast(
            self->builder,
            hlo_scalar_bits(self->builder, hlo_type_of(x), hlo_literal_bits(splat, 0)),
            hlo_sizes(canonical), HLO_NO_LIST);
    PUSH(self->region->memory, &self->operands, (known_operand){x, view, canonical});
    return canonical;
}

static hlo_instruction *build_dot(const sweep *self, const hlo_instruction *original, hlo_type type,
                                  hlo_instructions operands, int64_t right_depth, hlo_mark mark)
{
    if (!operands.items[0] || !operands.items[1])
        return NULL;
    hlo_request request = {
        HLO_DOT, operands,
        .shape = hlo_shape_with_type(hlo_builder_memory(self->builder), original->shape, type),
        .attributes = {.batch = {HLO_LIST(0), HLO_LIST(0)},
                       .contracting = {HLO_LIST(2), HLO_LIST(right_depth)},
                       .algorithm = original->attributes->algorithm,
                       .mark = mark}};
    return hlo_build(self->builder, &request);
}

/* 3xTF32, with the small terms first: q . k = [q low, q high, q high] . [k high, k low, k high] */
static hlo_instruction *split_for_tf32(hlo_builder *builder, hlo_instruction *x, digit_role role)
{
    x = hlo_convert(builder, x, HLO_F32);
    hlo_instruction *high =
        hlo_build(builder, &(hlo_request){HLO_REDUCE_PRECISION, HLO_OPERANDS(x),
                                          .attributes = {.exponent_bits = 8, .mantissa_bits = 10}});
    hlo_instruction *parts[] = {high, high, high};
    parts[role == ROLE_KEY] = hlo_subtract(builder, x, high);
    return hlo_concatenate(builder, (hlo_instructions){parts, COUNT_OF(parts)}, 2);
}

static hlo_instruction *rebuild_score(sweep *self, const hlo_instruction *dot)
{
    const dot_views *views = &self->region->scores[dot->id];
    hlo_instruction *operands[2];
    for (int i = 0; i < 2; i++) {
        const digit_role role = i == 0 ? self->kept : self->summed;
        const int side = role == ROLE_QUERY ? views->query_side : !views->query_side;
        operands[i] = rebuild_operand(self, hlo_operand(dot, side), views->operands[side],
                                      HLO_LIST(ROLE_BATCH, role, ROLE_FEATURE));
        if (operands[i] && is_split_for_tf32(dot, self->region->scope))
            operands[i] = split_for_tf32(self->builder, operands[i], role);
    }
    return build_dot(self, dot, hlo_type_of(dot), (hlo_instructions){operands, 2}, 2,
                     self->kept == ROLE_QUERY ? HLO_MARK_SCORES_BY_QUERY : HLO_MARK_SCORES_BY_KEY);
}

/* 1 / broadcast(sum), as a broadcast, where the sum is the softmax's and so at least 1. */
static hlo_instruction *reciprocal_of(const sweep *self, hlo_instruction *x)
{
    if (is_in_region(self->region, x))
        return NULL;
    hlo_instruction *known = MAP_GET(&self->rewrite->reciprocals, x);
    if (known || (x->opcode != HLO_BROADCAST && !only_reorders(x)))
        return known;
    hlo_instruction *inner = reciprocal_of(self, hlo_operand(x, 0));
    if (!inner)
        return NULL;
    return hlo_build(self->builder,
                     &(hlo_request){x->opcode, HLO_OPERANDS(inner), .shape = x->shape,
                                    .attributes = *x->attributes});
}

static bool has_several_users(const hlo_instruction *x)
{
    while (x->users.count == 1 && only_reorders(x->users.items[0]))
        x = x->users.items[0];
    return x->users.count > 1;
}

/* An f32 keeps its rounding unless it is a product, or a quotient that will become one. One by a
 * power of two is exact. */
static bool has_rounding_to_skip(const hlo_instruction *x)
{
    if (hlo_is_narrow_float(hlo_type_of(x)))
        return hlo_opcode_is(x->opcode, HLO_ROUNDS);
    REQUIRE(x->opcode == HLO_MULTIPLY || x->opcode == HLO_DIVIDE);
    const hlo_instruction *scaled = hlo_operand(x, 0);
    int exponent;
    return (scaled->opcode == HLO_CONVERT ? hlo_operand(scaled, 0) : scaled)->opcode != HLO_DOT ||
           frexp(hlo_splat_value(hlo_operand(x, 1)), &exponent) != 0.5;
}

/* The users of a value may be in different sweeps, and must all see it rounded alike. But a copy
 * with one user could skip its rounding (passes/rounding.c), unless that user is a convert. */
static hlo_instruction *keep_rounded(const sweep *self, hlo_instruction *copy)
{
    if (!has_rounding_to_skip(copy))
        return copy;
    return hlo_build(self->builder,
                     &(hlo_request){HLO_CONVERT, HLO_OPERANDS(copy), .shape = copy->shape});
}

static hlo_instruction *rebuild(sweep *self, hlo_instruction *x, array_view view);

static hlo_instruction *rebuild_elementwise(sweep *self, hlo_instruction *x)
{
    hlo_instruction *operands[3];
    hlo_instruction *reciprocal =
        x->opcode == HLO_DIVIDE ? reciprocal_of(self, hlo_operand(x, 1)) : NULL;
    for (int i = 0; i < x->operands.count; i++)
        if (!(operands[i] = rebuild(self, i && reciprocal ? reciprocal : hlo_operand(x, i),
                                    self->region->views[x->id])))
            return NULL;
    if (reciprocal)
        return hlo_multiply(self->builder, operands[0], operands[1]);
    const hlo_instructions rebuilt = {operands, x->operands.count};
    if (x->opcode == HLO_EXPONENTIAL && hlo_type_of(x) != HLO_F64 && self->rewrite->is_late[x->id])
        return hlo_build(
            self->builder,
            &(hlo_request){HLO_EXPONENTIAL, rebuilt, .attributes.mark = HLO_MARK_SOFTMAX_WEIGHTS});
    return hlo_build_like(self->builder, x, rebuilt);
}

static hlo_instruction *rebuild(sweep *self, hlo_instruction *x, array_view view)
{
    if (!is_in_region(self->region, x))
        return rebuild_operand(self, x, view, HLO_LIST(ROLE_BATCH, self->kept, self->summed));
    if (only_reorders(x))
        return rebuild(self, hlo_operand(x, 0), self->region->views[x->id]);
    hlo_instruction *copy = MAP_GET(&self->rebuilt, x);
    if (copy)
        return copy;
    copy = x->opcode == HLO_DOT ? rebuild_score(self, x) : rebuild_elementwise(self, x);
    if (copy && has_several_users(x))
        copy = keep_rounded(self, copy);
    const score_ceiling *ceiling = &self->rewrite->ceiling;
    if (copy && x == ceiling->scores)
        copy = state_ceiling(self->builder, ceiling, copy,
                             rebuild(self, ceiling->gate, ceiling->gate_view));
    return remember(self, x, copy);
}

/* The softmax */

/* The element at a point of x, as an array [batch, query], if it is a formula of the sinks that the
 * sweep has so far, each read by its own query. */
static hlo_instruction *rebuild_by_query(sweep *self, const hlo_instruction *x,
                                         const index_point *point,
                                         const index_expression *const *coordinates, int reach)
{
    index_context *indices = self->rewrite->indices;
    const hlo_literal *splat = hlo_splat_literal(x);
    if (splat)
        return hlo_broadcast(
            self->builder,
            hlo_scalar_bits(self->builder, hlo_type_of(x), hlo_literal_bits(splat, 0)),
            sizes_of(self, 2), HLO_NO_LIST);
    FOR_EACH (sink, &self->sinks)
        if ((*sink)->instruction == x && x->opcode == HLO_REDUCE)
            return index_linearize(indices, point, hlo_sizes(x)) ==
                           view_offset(indices, (*sink)->view, coordinates)
                       ? MAP_GET(&self->rebuilt, x)
                       : NULL;
    const bool moves = hlo_is_free_move(x);
    if (reach == 0 || (!moves && !hlo_opcode_is(x->opcode, HLO_ELEMENTWISE)))
        return NULL;
    const index_reads reads = index_reads_of(indices, x, point, NULL);
    hlo_instruction *operands[3];
    for (int i = 0; i < reads.count; i++)
        if (!(operands[i] = rebuild_by_query(self, reads.items[i].array, reads.items[i].point,
                                             coordinates, reach - !moves)))
            return NULL;
    return moves ? operands[0]
                 : hlo_build_like(self->builder, x, (hlo_instructions){operands, reads.count});
}

static hlo_instruction *rebuild_statistic(sweep *self, const hlo_instruction *x, array_view view)
{
    enum { LONGEST_FORMULA = 5 };
    index_context *indices = self->rewrite->indices;
    const index_expression *coordinates[ROLE_FEATURE];
    for (digit_role role = ROLE_BATCH; role < ROLE_FEATURE; role++)
        coordinates[role] = index_variable(indices, self->region->extents[role]);
    const index_point *point =
        index_delinearize(indices, view_offset(indices, view, coordinates), hlo_sizes(x));
    return rebuild_by_query(self, x, point, coordinates, LONGEST_FORMULA);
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
            hlo_broadcast(self->builder, greatest, sizes_of(self, 3), HLO_LIST(0, 1));
        self->exponential = *member;
        remember(
            self, *member,
            hlo_unary(self->builder, HLO_EXPONENTIAL, hlo_subtract(self->builder, scores, spread)));
        return true;
    }
    return false;
}

/* A product of terms, with those that are known only when the sweep ends taken out.
 *
 * The terms are then rounded at another scale than the program says. That is harmless where the
 * exponent has 8 bits. In f16 they must be sure not to overflow, and be no smaller than written. */
typedef struct {
    hlo_instruction *terms;  /* NULL if there is no such form */
    hlo_instruction *factor; /* f32[batch, query], or NULL for 1 */
    int exponentials;        /* among the terms */
    bool is_guarded;         /* by a select, which removes the factor too where it gives 0 */
    bool passes_f16;
} weighting;

static double magnitude_of(const sweep *self, const hlo_instruction *x)
{
    return greatest_magnitude(x, MAP_GET(&self->rebuilt, self->exponential));
}

static weighting with_factor(const sweep *self, weighting weights, hlo_opcode opcode,
                             hlo_instruction *statistic)
{
    if (!statistic)
        return (weighting){0};
    statistic = hlo_convert(self->builder, statistic, HLO_F32);
    if (!weights.factor && opcode == HLO_DIVIDE)
        weights.factor = hlo_splat_like(self->builder, statistic, 1);
    weights.factor =
        weights.factor ? hlo_binary(self->builder, opcode, weights.factor, statistic) : statistic;
    return weights;
}

/* The greatest term is always 1, so scaled by dropout's 1 / 0.9, say, it would round the same way
 * for every query. The terms keep a power of two, and the factor takes the rest, which is under 1.
 */
static weighting with_mantissa_in_factor(const sweep *self, weighting weights, hlo_opcode opcode,
                                         hlo_instruction **constant)
{
    enum { GREATEST_EXPONENT = 14 }; /* that any type of 16 bits has, either way */
    const bool divides = opcode == HLO_DIVIDE;
    const double value = hlo_splat_value(*constant);
    int exponent;
    const double mantissa = frexp(divides ? 1 / value : value, &exponent);
    if (!isnormal(mantissa) || fabs(mantissa) == 0.5 || abs(exponent) > GREATEST_EXPONENT ||
        hlo_type_bits(hlo_type_of(*constant)) < 16)
        return weights;
    *constant = hlo_splat_like(self->builder, *constant, ldexp(1, divides ? -exponent : exponent));
    return with_factor(self, weights, HLO_MULTIPLY,
                       hlo_splat(self->builder, HLO_F32, sizes_of(self, 2), mantissa));
}

static weighting factor_out(sweep *self, hlo_instruction *x, array_view view, int reach)
{
    if (x == self->exponential)
        return (weighting){MAP_GET(&self->rebuilt, x), NULL, 1,
                           .passes_f16 = hlo_type_of(x) == HLO_F16};
    if (!self->is_late[x->id])
        return (weighting){rebuild(self, x, view)};
    if (!is_in_region(self->region, x) || x->opcode == HLO_DOT || reach == 0)
        return (weighting){0};
    view = self->region->views[x->id];
    if (only_reorders(x))
        return factor_out(self, hlo_operand(x, 0), view, reach);
    for (int i = 0; x->operands.count == 2 && i < 2; i++) {
        const hlo_instruction *other = hlo_operand(x, !i);
        if (is_linear_in(x, i) && self->is_late[other->id] && !is_in_region(self->region, other)) {
            const weighting rest = factor_out(self, hlo_operand(x, i), view, reach - 1);
            return with_factor(self, rest, x->opcode, rebuild_statistic(self, other, view));
        }
    }

    weighting whole = {0};
    hlo_instruction *operands[3];
    for (int i = 0; i < x->operands.count; i++) {
        const weighting part = factor_out(self, hlo_operand(x, i), view, reach - 1);
        if (!part.terms || (self->is_late[hlo_operand(x, i)->id] && !is_linear_in(x, i)))
            return (weighting){0};
        operands[i] = part.terms;
        whole.exponentials += part.exponentials;
        whole.passes_f16 |= part.passes_f16;
        whole.is_guarded |= part.is_guarded || (part.factor && x->opcode == HLO_SELECT);
        if (part.factor)
            whole = with_factor(self, whole, HLO_MULTIPLY, part.factor);
    }
    for (int i = 0; i < 2 && (x->opcode == HLO_MULTIPLY || x->opcode == HLO_DIVIDE); i++)
        if (is_linear_in(x, i) && self->is_late[hlo_operand(x, i)->id])
            whole = with_mantissa_in_factor(self, whole, x->opcode, &operands[!i]);
    whole.terms = hlo_build_like(self->builder, x, (hlo_instructions){operands, x->operands.count});
    if (hlo_type_of(x) != HLO_F16)
        return whole;
    whole.passes_f16 = true;
    return magnitude_of(self, whole.terms) <= GREATEST_F16 ? whole : (weighting){0};
}

static weighting rebuild_weights(sweep *self, hlo_instruction *x)
{
    enum { LONGEST_PRODUCT = 8 };
    const weighting weights = factor_out(self, x, self->region->views[x->id], LONGEST_PRODUCT);
    const bool may_underflow =
        weights.passes_f16 && weights.factor && magnitude_of(self, weights.factor) > 1;
    return weights.exponentials == 1 && !may_underflow ? weights : (weighting){0};
}

/* Sinks */

static hlo_instruction *member_of(const region_sink *sink)
{
    return hlo_operand(sink->instruction, sink->dot.query_side);
}

/* A query whose weights are all removed gives 0, though its factor is then 1 / 0 or NaN. That is
 * how a softmax with `where=` treats a row that is wholly masked. */
static hlo_instruction *apply_factor(hlo_builder *builder, hlo_instruction *total,
                                     weighting weights)
{
    hlo_instruction *factor =
        hlo_broadcast(builder, weights.factor, hlo_sizes(total), HLO_LIST(0, 1));
    hlo_instruction *scaled = hlo_multiply(builder, total, factor);
    if (!weights.is_guarded)
        return scaled;
    hlo_instruction *is_empty =
        hlo_compare(builder, HLO_EQ, total, hlo_splat_like(builder, total, 0));
    return hlo_select(builder, is_empty, total, scaled);
}

static bool add_sink(sweep *self, region_sink *sink, weighting weights)
{
    hlo_builder *builder = self->builder;
    hlo_instruction *original = sink->instruction, *made;
    const hlo_type type = hlo_type_of(original);
    REQUIRE(weights.terms);
    if (original->opcode == HLO_DOT) {
        const int side = !sink->dot.query_side;
        hlo_instruction *values =
            rebuild_operand(self, hlo_operand(original, side), sink->dot.operands[side],
                            HLO_LIST(ROLE_BATCH, self->summed, ROLE_FEATURE));
        made = build_dot(self, original, weights.factor ? HLO_F32 : type,
                         HLO_OPERANDS(weights.terms, values), 1, HLO_MARK_WEIGHTED_VALUES);
        REQUIRE(made);
    } else {
        made = hlo_reduce(builder, original == self->region->maximum ? HLO_MAXIMUM : HLO_ADD,
                          hlo_convert(builder, weights.terms, weights.factor ? HLO_F32 : type),
                          HLO_LIST(2));
    }
    if (weights.factor)
        made = hlo_convert(
            builder, apply_factor(builder, hlo_convert(builder, made, HLO_F32), weights), type);
    remember(self, original, made);
    PUSH(self->region->memory, &self->sinks, sink);
    return true;
}

/* Drafts */

static void finish_sweep(sweep *self)
{
    arena *memory = self->region->memory;
    sweep_draft draft = {self->first_id};
    FOR_EACH (each, &self->sinks) {
        region_sink *sink = *each;
        hlo_instruction *original = sink->instruction, *made = MAP_GET(&self->rebuilt, original);
        const hlo_list roles = {(const int64_t[]){ROLE_BATCH, self->kept, ROLE_FEATURE},
                                hlo_rank(made)};
        PUSH(memory, &draft.sinks,
             (swept_sink){
                 original, made,
                 view_from_canonical(self->builder, made, sink->view, roles, hlo_sizes(original))});
        sink->instruction = NULL;
    }
    draft.id_limit = self->builder->computation->id_limit;
    PUSH(memory, &self->rewrite->drafts, draft);
}

/* The later sweeps multiply where the program divides by the softmax's sum. */
static void prepare_reciprocal(const sweep *self, hlo_instruction *sum)
{
    *MAP_SLOT(&self->rewrite->reciprocals, sum) =
        hlo_divide(self->builder, hlo_splat_like(self->builder, sum, 1), sum);
}

bool sweep_with_softmax(region_rewrite *rewrite)
{
    score_region *region = &rewrite->region;
    sweep self = begin_sweep(rewrite, ROLE_KEY);
    self.is_late = rewrite->is_late = find_descendants(region->memory, region->maximum);
    region_sink *first = region->sinks.items;
    while (first->instruction != region->maximum)
        first++;
    hlo_instruction *scores = rebuild(&self, member_of(first), region->views[member_of(first)->id]);
    REQUIRE(add_sink(&self, first, (weighting){scores}) &&
            find_exponential(&self, scores, MAP_GET(&self.rebuilt, region->maximum)));

    /* A sink may need the result of another, so those that are refused get a second turn. */
    bool has_product = false;
    hlo_instructions plain_sums = {0};
    for (int turn = 0; turn < 2; turn++) {
        FOR_EACH (sink, &region->sinks) {
            const bool is_product = sink->instruction && sink->instruction->opcode == HLO_DOT;
            if (!sink->instruction || MAP_GET(&self.rebuilt, sink->instruction) ||
                sink->sums_over != ROLE_KEY || (is_product && has_product))
                continue;
            const weighting weights = rebuild_weights(&self, member_of(sink));
            has_product |= add_sink(&self, sink, weights) && is_product;
            if (!is_product && !weights.factor && hlo_type_of(sink->instruction) == HLO_F32 &&
                weights.terms == MAP_GET(&self.rebuilt, self.exponential))
                PUSH(region->memory, &plain_sums, sink->instruction);
        }
    }
    finish_sweep(&self);
    FOR_EACH (sum, &plain_sums)
        prepare_reciprocal(&self, *sum);
    return true;
}

void sweep_again(region_rewrite *rewrite, region_sink *const *sinks, int count)
{
    sweep self = begin_sweep(rewrite, sinks[0]->sums_over);
    for (int i = 0; i < count; i++) {
        hlo_instruction *member = member_of(sinks[i]);
        add_sink(&self, sinks[i],
                 (weighting){rebuild(&self, member, rewrite->region.views[member->id])});
    }
    finish_sweep(&self);
}
