#include "passes/sizes/terms.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "index/map.h"

typedef const index_expression *expression;

/* One factor of any term. It is zero outside `steps`. */
typedef struct {
    const region_context *context;
    expression step;
    region steps;
} factor;

static expression digit_at(const region_context *context, region_limit limit,
                           const index_point *point)
{
    return index_limited(context->indices, (hlo_limit){limit.dimension, limit.stride, limit.period},
                         point);
}

static bool is_zero(const hlo_instruction *x)
{
    return hlo_splat_value(x) == 0;
}

static void take_mask(factor *self, const hlo_instruction *select, const index_point *point)
{
    const region where = region_where(self->context, hlo_operand(select, 0));
    FOR_EACH (limit, &where) {
        index_digit digit;
        if (index_is_digit(digit_at(self->context, *limit, point), self->step, &digit))
            PUSH(self->context->memory, &self->steps, {0, digit.stride, digit.period, limit->size});
    }
}

static void follow(factor *self, index_read read, bool is_position);

/* A position of zero is in any low padding. */
static void follow_positions(factor *self, const hlo_instruction *pad, const index_point *point)
{
    for (int i = 0; i < point->count; i++) {
        expression at = point->items[i];
        if (at->kind == INDEX_ELEMENT && at->low == 0 && pad->attributes->padding_low.items[i] > 0)
            follow(self, (index_read){at->array, at->point}, true);
    }
}

static bool keeps_zeros(const hlo_instruction *x, bool is_position)
{
    switch (x->opcode) {
    case HLO_PAD: return is_zero(hlo_operand(x, 1));
    case HLO_SELECT: return is_zero(hlo_operand(x, 2));
    case HLO_MINIMUM: return is_position; /* which is clamped */
    case HLO_CONVERT: return hlo_type_of(x) != HLO_F8E8M0FNU;
    case HLO_CONCATENATE:
    case HLO_DYNAMIC_UPDATE_SLICE: return false;
    case HLO_DOMAIN:
    case HLO_OPT_BARRIER: return hlo_is_array(x->shape);
    default: return hlo_opcode_is(x->opcode, HLO_MOVES);
    }
}

/* Goes back from an element through all that would pass a zero on to it. */
static void follow(factor *self, index_read read, bool is_position)
{
    while (keeps_zeros(read.array, is_position)) {
        const hlo_instruction *x = read.array;
        if (x->opcode == HLO_SELECT)
            take_mask(self, x, read.point);
        else if (x->opcode == HLO_PAD)
            follow_positions(self, x, read.point);
        if (hlo_opcode_is(x->opcode, HLO_MOVES))
            read = *index_reads_of(self->context->indices, x, read.point, NULL).items;
        else
            read.array = hlo_operand(x, x->opcode == HLO_SELECT);
    }
}

static bool has_limit(region within, region_limit sought)
{
    FOR_EACH (each, &within)
        if (each->stride == sought.stride && each->period == sought.period &&
            each->size == sought.size)
            return true;
    return false;
}

/* Each digit lies above or below every other, and its period ends where a granule does. */
static bool may_skip_by(region others, region_limit limit, int64_t depth, int64_t granule)
{
    const int64_t reach = limit.stride * limit.period;
    FOR_EACH (other, &others)
        REQUIRE(other->stride % reach == 0 || limit.stride % (other->stride * other->period) == 0);
    return reach > granule && (reach == depth || reach % granule == 0);
}

/* The values that a digit has in the granules with a live term. A kernel takes at least one. */
static const size_formula *with_granules(size_context *formulas, region_limit limit,
                                         int64_t granule)
{
    const size_formula *size = size_maximum(formulas, limit.size, size_constant(formulas, 1));
    if (limit.stride % granule == 0)
        return size;
    size = size_divide_up(formulas, size_affine(formulas, limit.stride, size, 0), granule);
    return size_divide_up(formulas, size_affine(formulas, granule, size, 0), limit.stride);
}

/* Adds the limit on an operand that is one on the steps, if a dimension has that digit. `first` is
 * what the first result reads, and `any` what any does. */
static void limit_reads(const factor *self, region_limit on_steps, index_read first, index_read any,
                        region *reads)
{
    const region_context *context = self->context;
    expression wanted =
        digit_at(context, on_steps, index_point_of(context->indices, &self->step, 1));
    for (int i = 0; i < first.point->count; i++) {
        index_digit own;
        if (!index_is_digit(first.point->items[i], self->step, &own) ||
            on_steps.stride % own.stride)
            continue;
        const region_limit limit = {i, on_steps.stride / own.stride, on_steps.period,
                                    on_steps.size};
        if (hlo_size(any.array, i) % (limit.stride * limit.period) == 0 &&
            digit_at(context, limit, any.point) == wanted)
            *reads = region_intersection(context, *reads, (region){(region_limit[]){limit}, 1});
    }
}

live_terms find_live_terms(const region_context *context, const hlo_instruction *product)
{
    index_context *indices = context->indices;
    const int64_t depth = index_depth(product), granule = index_term_granule(product);
    live_terms found = {0};
    if (depth > INT32_MAX)
        return found;
    expression step = index_variable(indices, depth);
    const hlo_list sizes = hlo_sizes(product);
    const index_reads any = index_reads_of(indices, product, index_any_point(indices, sizes), step),
                      first = index_reads_of(
                          indices, product, index_delinearize(indices, indices->zero, sizes), step);
    factor sides[] = {{context, step}, {context, step}};
    for (int side = 0; side < 2; side++)
        follow(&sides[side], any.items[side], false);
    FOR_EACH (limit, &sides[0].steps) {
        if (!has_limit(sides[1].steps, *limit) || !may_skip_by(found.steps, *limit, depth, granule))
            continue;
        PUSH(context->memory, &found.steps, *limit);
        region_limit wider = *limit;
        wider.size = with_granules(context->formulas, *limit, granule);
        for (int side = 0; side < 2; side++)
            limit_reads(&sides[side], wider, first.items[side], any.items[side],
                        &found.reads[side]);
    }
    return found;
}
