#include "fusion/attention/rebuild.h"

#include "hlo/query.h"
#include "kernel/attention/match.h"

#include <math.h>

hlo_instruction *remember(sweep *self, const hlo_instruction *x, hlo_instruction *canonical)
{
    *MAP_SLOT(&self->rebuilt, x) = canonical;
    return canonical;
}

hlo_list canonical_sizes(const sweep *self, int rank)
{
    const int64_t *extents = self->region->extents;
    const int64_t sizes[] = {extents[ROLE_BATCH], extents[self->kept], extents[self->summed]};
    return hlo_list_copy(self->region->memory, (hlo_list){sizes, rank});
}

static hlo_instruction *resized_splat(hlo_builder *builder, const hlo_instruction *x,
                                      hlo_list sizes)
{
    const uint64_t bits = hlo_literal_bits(hlo_splat_literal(x), 0);
    return hlo_broadcast(builder, hlo_scalar_bits(builder, hlo_type_of(x), bits), sizes,
                         HLO_NO_LIST);
}

/* Scores, and what follows from them */

hlo_instruction *rebuild_operand(sweep *self, hlo_instruction *x, array_view view, hlo_list roles)
{
    if (self->is_late && self->is_late[x->id])
        return NULL;
    FOR_EACH (known, &self->operands)
        if (known->x == x && view_equal(known->view, view))
            return known->canonical;
    hlo_instruction *canonical = view_to_canonical(self->builder, x, view, roles);
    if (hlo_splat_literal(x))
        canonical = resized_splat(self->builder, x, hlo_sizes(canonical));
    PUSH(self->region->memory, &self->operands, (known_operand){x, view, canonical});
    return canonical;
}

hlo_instruction *build_dot(const sweep *self, const hlo_instruction *original, hlo_type type,
                           hlo_instructions operands, hlo_list depths, hlo_mark mark)
{
    if (!operands.items[0] || !operands.items[1])
        return NULL;
    hlo_request request = {
        HLO_DOT, operands,
        .shape = hlo_shape_with_type(hlo_builder_memory(self->builder), original->shape, type),
        .attributes = {.batch = {HLO_LIST(0), HLO_LIST(0)},
                       .contracting = {HLO_LIST(depths.items[0]), HLO_LIST(depths.items[1])},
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
    return build_dot(self, dot, hlo_type_of(dot), (hlo_instructions){operands, 2}, HLO_LIST(2, 2),
                     self->kept == ROLE_QUERY ? HLO_MARK_SCORES_BY_QUERY : HLO_MARK_SCORES_BY_KEY);
}

/* 1 / broadcast(sum), as a broadcast, where the sum is the softmax's. */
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

/* cap * tanh(x), on its way to the softmax. The cap magnifies the error of the tanh. */
static bool is_soft_cap(const sweep *self, const hlo_instruction *x)
{
    enum { HIGHEST_CAP = 64 };
    REQUIRE(x->opcode == HLO_TANH && hlo_type_of(x) != HLO_BF16 &&
            !self->rewrite->follows_maximum[x->id]);
    bool is_capped = false;
    FOR_EACH (user, &x->users) {
        if (!leads_to(self->region->memory, *user, self->region->maximum))
            continue;
        const hlo_instruction *cap =
            hlo_operand(*user, (*user)->operands.count > 1 && hlo_operand(*user, 0) == x);
        REQUIRE((*user)->opcode == HLO_MULTIPLY && fabs(hlo_splat_value(cap)) <= HIGHEST_CAP);
        is_capped = true;
    }
    return is_capped;
}

static hlo_mark approximation_of(const sweep *self, const hlo_instruction *x)
{
    if (hlo_type_of(x) == HLO_F64)
        return HLO_UNMARKED;
    if (x->opcode == HLO_EXPONENTIAL && self->rewrite->follows_maximum[x->id])
        return HLO_MARK_SOFTMAX_WEIGHTS;
    return is_soft_cap(self, x) ? HLO_MARK_SOFT_CAP : HLO_UNMARKED;
}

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
    if (x->opcode == HLO_CONVERT) /* each dot may have its own, and a sweep needs only one */
        FOR_EACH (user, &operands[0]->users)
            if ((*user)->id >= self->first_id && (*user)->opcode == HLO_CONVERT &&
                hlo_type_of(*user) == hlo_type_of(x))
                return *user;
    const hlo_instructions rebuilt = {operands, x->operands.count};
    const hlo_mark mark = approximation_of(self, x);
    return mark == HLO_UNMARKED ? hlo_build_like(self->builder, x, rebuilt)
                                : hlo_build(self->builder, &(hlo_request){x->opcode, rebuilt,
                                                                          .attributes.mark = mark});
}

hlo_instruction *rebuild(sweep *self, hlo_instruction *x, array_view view)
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

/* Statistics */

/* The moves between an operand of a member and some part of its formula, the innermost first. */
typedef struct move_path {
    const hlo_instruction *move;
    const struct move_path *outer;
} move_path;

typedef struct {
    sweep *sweeping;
    array_view view; /* of that operand */
    const index_expression *coordinates[ROLE_FEATURE];
} statistic_search;

/* Moves commute with elementwise instructions, so the same moves bring any part of the formula to
 * the shape of the scores. Its first column then serves. */
static hlo_instruction *rebuild_early_part(const statistic_search *search, hlo_instruction *x,
                                           const index_point *point, const move_path *path)
{
    sweep *self = search->sweeping;
    FOR_EACH (coordinate, point)
        if (mentions_variable(*coordinate, search->coordinates[ROLE_KEY]))
            return NULL;
    for (; path; path = path->outer)
        x = hlo_build(self->builder, &(hlo_request){path->move->opcode, HLO_OPERANDS(x),
                                                    .shape = path->move->shape,
                                                    .attributes = *path->move->attributes});
    x = view_to_canonical(self->builder, x, search->view,
                          HLO_LIST(ROLE_BATCH, ROLE_QUERY, ROLE_KEY));
    return hlo_reshape(self->builder, hlo_slice_along(self->builder, x, 2, 0, 1),
                       canonical_sizes(self, 2));
}

static hlo_instruction *rebuild_by_query(const statistic_search *search, hlo_instruction *x,
                                         const index_point *point, const move_path *path, int reach)
{
    sweep *self = search->sweeping;
    index_context *indices = self->rewrite->indices;
    if (hlo_splat_literal(x))
        return resized_splat(self->builder, x, canonical_sizes(self, 2));
    if (!self->is_late[x->id])
        return is_in_region(self->region, x) ? NULL : rebuild_early_part(search, x, point, path);
    FOR_EACH (sink, &self->sinks)
        if ((*sink)->instruction == x && is_row_statistic(*sink))
            return index_linearize(indices, point, hlo_sizes(x)) ==
                           view_offset(indices, (*sink)->view, search->coordinates)
                       ? MAP_GET(&self->rebuilt, x)
                       : NULL;
    const bool moves = hlo_is_free_move(x) || x->opcode == HLO_SLICE;
    if (reach == 0 || is_in_region(self->region, x) ||
        (!moves && !hlo_opcode_is(x->opcode, HLO_ELEMENTWISE)))
        return NULL;
    const index_reads reads = index_reads_of(indices, x, point, NULL);
    if (moves)
        return rebuild_by_query(search, hlo_operand(x, 0), reads.items[0].point,
                                &(move_path){x, path}, reach);
    hlo_instruction *operands[3];
    for (int i = 0; i < reads.count; i++)
        if (!(operands[i] = rebuild_by_query(search, hlo_operand(x, i), reads.items[i].point, path,
                                             reach - 1)))
            return NULL;
    return hlo_build_like(self->builder, x, (hlo_instructions){operands, reads.count});
}

hlo_instruction *rebuild_statistic(sweep *self, hlo_instruction *x, array_view view)
{
    enum { LONGEST_FORMULA = 10 };
    index_context *indices = self->rewrite->indices;
    statistic_search search = {self, view};
    for (digit_role role = ROLE_BATCH; role < ROLE_FEATURE; role++)
        search.coordinates[role] = index_variable(indices, self->region->extents[role]);
    const index_point *point =
        index_delinearize(indices, view_offset(indices, view, search.coordinates), hlo_sizes(x));
    return rebuild_by_query(&search, x, point, NULL, LONGEST_FORMULA);
}
