#include "passes/sizes/regions.h"

#include "base/integer.h"
#include "hlo/lines.h"
#include "hlo/query.h"
#include "index/map.h"

typedef const size_formula *formula;
typedef const index_expression *expression;

static const region_limit *find_digit(region within, const region_limit *like)
{
    FOR_EACH (each, &within)
        if (each->dimension == like->dimension && each->stride == like->stride &&
            each->period == like->period)
            return each;
    return NULL;
}

static void add_limit(const region_context *context, region *to, region_limit limit)
{
    if (size_varies(limit.size) && limit.size->range.low < limit.period && !find_digit(*to, &limit))
        PUSH(context->memory, to, limit);
}

region region_union(const region_context *context, region x, region y)
{
    region both = {0};
    FOR_EACH (each, &x) {
        const region_limit *other = find_digit(y, each);
        region_limit wider = *each;
        if (other && other->size != each->size)
            wider.size = size_maximum(context->formulas, each->size, other->size);
        if (other)
            add_limit(context, &both, wider);
    }
    return both;
}

/* Of two limits on one digit it keeps the first, which is a mask's: that is a size of the program,
 * where the other may have grown by a window's reach at each layer. */
region region_intersection(const region_context *context, region x, region y)
{
    region common = {0};
    FOR_EACH (each, &x)
        add_limit(context, &common, *each);
    FOR_EACH (each, &y)
        add_limit(context, &common, *each);
    return common;
}

bool regions_are_equal(region x, region y)
{
    FOR_EACH (each, &x)
        REQUIRE(find_digit(y, each) && find_digit(y, each)->size == each->size);
    return x.count == y.count;
}

region region_moved(const region_context *context, region x, hlo_list dimensions)
{
    region moved = {0};
    FOR_EACH (each, &x)
        if (each->dimension < dimensions.count && dimensions.items[each->dimension] >= 0)
            add_limit(context, &moved,
                      (region_limit){dimensions.items[each->dimension], each->stride, each->period,
                                     each->size});
    return moved;
}

static int64_t count_after(hlo_list sizes, int64_t dimension)
{
    return hlo_list_product(
        (hlo_list){sizes.items + dimension + 1, sizes.count - (int)dimension - 1});
}

/* A digit that comes to span several dimensions limits the first of them. */
region region_reshaped(const region_context *context, region x, hlo_list from, hlo_list to)
{
    region reshaped = {0};
    FOR_EACH (each, &x) {
        const int64_t low = each->stride * count_after(from, each->dimension),
                      high = low * each->period;
        int dimension = 0;
        while (dimension + 1 < to.count && count_after(to, dimension) >= high)
            dimension++;
        const int64_t step = to.count ? count_after(to, dimension) : 1, unit = maximum(low, step);
        if (!to.count || step * to.items[dimension] % high || high % unit || unit % step)
            continue;
        formula size = size_divide_up(context->formulas,
                                      size_affine(context->formulas, low, each->size, 0), unit);
        add_limit(context, &reshaped, (region_limit){dimension, unit / step, high / unit, size});
    }
    return reshaped;
}

/* Index maps */

/* The reader made it a run-size, and an expansion may have computed with that. */
static formula apply_to_sizes(const region_context *context, const hlo_instruction *x)
{
    size_context *formulas = context->formulas;
    formula left = size_in(context, hlo_operand(x, 0));
    formula right = left ? size_in(context, hlo_operand(x, 1)) : NULL;
    if (!right || left->range.low < 0 || right->range.low < 0)
        return NULL;
    formula made = x->opcode == HLO_ADD        ? size_add(formulas, left, right)
                   : x->opcode == HLO_MULTIPLY ? size_multiply(formulas, left, right)
                   : x->opcode == HLO_MINIMUM  ? size_minimum(formulas, left, right)
                   : right->range.low == 0     ? NULL
                   : x->opcode == HLO_DIVIDE   ? size_divide(formulas, left, right)
                                               : size_modulo(formulas, left, right);
    return made && made->range.high <= INT32_MAX ? made : NULL;
}

const size_formula *size_in(const region_context *context, const hlo_instruction *x)
{
    while (x->opcode == HLO_BROADCAST || x->opcode == HLO_DOMAIN ||
           (x->opcode == HLO_CONVERT && hlo_type_of(x) == HLO_S64))
        x = hlo_operand(x, 0);
    if (x->opcode == HLO_RUN_SIZE)
        return context->module->run_sizes.items[x->attributes->number];
    if (hlo_rank(x) || hlo_type_of(x) != HLO_S32)
        return NULL;
    switch (x->opcode) {
    case HLO_CONSTANT: return size_constant(context->formulas, (int64_t)hlo_splat_value(x));
    case HLO_ADD:
    case HLO_MULTIPLY:
    case HLO_MINIMUM:
    case HLO_DIVIDE:
    case HLO_REMAINDER: return apply_to_sizes(context, x);
    default: return NULL;
    }
}

/* Of an index that is read from an array, which may be `minimum(..., size)` or the order of a
 * line's live elements. */
static formula greatest_element(const region_context *context, expression x)
{
    const hlo_instruction *array = x->array;
    while (array->opcode == HLO_RESHAPE)
        array = hlo_operand(array, 0);
    const bool is_order = array->opcode == HLO_ARGSORT && hlo_live_length(array);
    formula size =
        is_order || array->opcode == HLO_MINIMUM ? size_in(context, LAST(&array->operands)) : NULL;
    if (size && is_order)
        size = size_affine(context->formulas, 1, size, -1);
    return size ? size_maximum(context->formulas, size, size_constant(context->formulas, x->low))
                : size_constant(context->formulas, x->high);
}

/* A region of a result, whose positions are variables. */
typedef struct {
    const region_context *context;
    region made;
    hlo_list sizes;
    const index_point *point;
} result_region;

static formula greatest_position(const result_region *result, expression variable)
{
    size_context *formulas = result->context->formulas;
    FOR_EACH (each, &result->made)
        if (result->point->items[each->dimension] == variable &&
            each->stride * each->period == result->sizes.items[each->dimension])
            return size_affine(formulas, each->stride, each->size, -1);
    return size_constant(formulas, variable->high);
}

/* No value of x in the region is greater. */
static formula greatest_value(const result_region *result, expression x)
{
    size_context *formulas = result->context->formulas;
    formula total = size_constant(formulas, x->constant);
    switch (x->kind) {
    case INDEX_VARIABLE: return greatest_position(result, x);
    case INDEX_ELEMENT: return greatest_element(result->context, x);
    case INDEX_QUOTIENT: return size_divide(formulas, greatest_value(result, x->operand), total);
    case INDEX_CLAMP:
        return size_maximum(formulas, greatest_value(result, x->operand),
                            size_constant(formulas, x->first));
    case INDEX_SUM:
        FOR_EACH (term, &x->terms)
            total = size_combine(formulas, term->coefficient,
                                 term->coefficient > 0 ? greatest_value(result, term->atom)
                                                       : size_constant(formulas, term->atom->low),
                                 total);
        return total;
    default: return size_constant(formulas, x->high);
    }
}

static region region_of_read(const result_region *result, const index_read *read)
{
    const hlo_list sizes = index_sizes(read->array);
    region taken = {0};
    for (int i = 0; i < sizes.count; i++) {
        const int count = taken.count;
        FOR_EACH (each, &result->made)
            if (result->point->items[each->dimension] == read->point->items[i] &&
                sizes.items[i] == result->sizes.items[each->dimension])
                add_limit(result->context, &taken,
                          (region_limit){i, each->stride, each->period, each->size});
        if (taken.count == count)
            add_limit(
                result->context, &taken,
                (region_limit){i, 1, sizes.items[i],
                               size_affine(result->context->formulas, 1,
                                           greatest_value(result, read->point->items[i]), 1)});
    }
    return taken;
}

int regions_read(const region_context *context, const hlo_instruction *instruction, region made,
                 region *reads)
{
    const hlo_list sizes = index_sizes(instruction);
    const result_region result = {context, made, sizes, index_any_point(context->indices, sizes)};
    expression step = index_is_reduction(instruction)
                          ? index_variable(context->indices, index_depth(instruction))
                          : NULL;
    const index_reads all = index_reads_of(context->indices, instruction, result.point, step);
    for (int i = 0; i < all.count; i++)
        reads[i] = region_of_read(&result, &all.items[i]);
    return all.count;
}

/* Masks */

/* iota < size */
static region region_below(const region_context *context, const hlo_instruction *test)
{
    const hlo_instruction *positions = hlo_operand(test, 0);
    formula size = size_in(context, hlo_operand(test, 1));
    region below = {0};
    if (size && positions->opcode == HLO_IOTA && test->attributes->direction == HLO_LT &&
        hlo_size(positions, positions->attributes->number) <= INT32_MAX)
        add_limit(context, &below,
                  (region_limit){positions->attributes->number, 1,
                                 hlo_size(positions, positions->attributes->number), size});
    return below;
}

static region where_within(const region_context *context, const hlo_instruction *x, int *budget)
{
    if (x->opcode == HLO_COMPARE)
        return region_below(context, x);
    const bool is_followed = x->opcode == HLO_AND || x->opcode == HLO_BROADCAST ||
                             x->opcode == HLO_DOMAIN || x->opcode == HLO_RESHAPE ||
                             x->opcode == HLO_TRANSPOSE;
    if (!is_followed || --*budget < 0)
        return (region){0};
    const region first = where_within(context, hlo_operand(x, 0), budget);
    switch (x->opcode) {
    case HLO_AND:
        return region_intersection(context, first,
                                   where_within(context, hlo_operand(x, 1), budget));
    case HLO_BROADCAST: return region_moved(context, first, x->attributes->dimensions);
    case HLO_RESHAPE:
        return region_reshaped(context, first, hlo_sizes(hlo_operand(x, 0)), hlo_sizes(x));
    case HLO_TRANSPOSE:
        return region_moved(context, first,
                            hlo_list_inverse(context->memory, x->attributes->dimensions));
    default: return first;
    }
}

region region_where(const region_context *context, const hlo_instruction *condition)
{
    enum { MOST_FOLLOWED = 64 }; /* since a condition is walked as a tree */
    return where_within(context, condition, &(int){MOST_FOLLOWED});
}
