#include "llvm/element/live_axis.h"

#include "base/integer.h"
#include "llvm/formula.h"

typedef const index_expression *expression;

/* The lines whose digit has `digit * pitch < size * unit`, for the run's size of that number. */
typedef struct {
    index_digit digit;
    int64_t size, pitch, unit;
} line_limit;

typedef VECTOR(line_limit) line_limits;

void add_made(element_emitter *emitter, made_elements *made, hlo_instruction *array,
              const index_point *point)
{
    PUSH(emitter->memory, &made->arrays, array);
    PUSH(emitter->memory, &made->points, point);
}

expression may_need_made(element_emitter *emitter, const made_elements *made)
{
    expression any = emitter->indices->zero;
    for (int i = 0; i < made->arrays.count; i++)
        any = element_either(
            emitter, any,
            element_may_need(emitter, made->arrays.items[i], made->points.items[i], made->spans));
    return any;
}

/* Is x at least `digit * pitch / unit`, for some digit of the line? It takes the steepest. */
static bool rises_with_digit(expression x, expression line, line_limit *limit)
{
    if (index_is_digit(x, line, &limit->digit))
        return true;
    if (x->kind == INDEX_QUOTIENT) {
        limit->unit *= x->constant;
        return rises_with_digit(x->operand, line, limit);
    }
    const index_term *steepest = NULL;
    FOR_EACH (term, &x->terms)
        if (term->coefficient > (steepest ? steepest->coefficient : 0) &&
            index_is_digit(term->atom, line, &limit->digit))
            steepest = term;
    REQUIRE(steepest && x->low >= 0);
    limit->pitch = steepest->coefficient;
    int64_t least_rest = x->constant;
    FOR_EACH (term, &x->terms)
        least_rest +=
            term->coefficient * (term->coefficient > 0 ? term->atom->low : term->atom->high);
    return least_rest >= 0 && index_is_digit(steepest->atom, line, &limit->digit);
}

static line_limits limits_on(element_emitter *emitter, const made_elements *made, int which,
                             expression line)
{
    const hlo_list needed = made->arrays.items[which]->attributes->needed;
    line_limits found = {0};
    for (int i = 0; i < hlo_limit_count(needed); i++) {
        const hlo_limit own = hlo_limit_at(needed, i);
        line_limit limit = {.size = own.size, .pitch = 1, .unit = 1};
        if (rises_with_digit(index_limited(emitter->indices, own, made->points.items[which]), line,
                             &limit))
            PUSH(emitter->memory, &found, limit);
    }
    return found;
}

static bool limits_all(element_emitter *emitter, const made_elements *made, expression line,
                       line_limit limit)
{
    for (int i = 1; i < made->arrays.count; i++) {
        const line_limits others = limits_on(emitter, made, i, line);
        bool is_shared = false;
        FOR_EACH (other, &others)
            is_shared |= other->digit.stride == limit.digit.stride &&
                         other->digit.period == limit.digit.period && other->size == limit.size &&
                         other->pitch == limit.pitch && other->unit == limit.unit;
        REQUIRE(is_shared);
    }
    return true;
}

static int64_t tile_count(const live_axis *axis)
{
    return ceiling_divide(axis->lines, axis->tile_lines);
}

/* size * factor / divisor, rounded up, and from 1 to `most`. */
static ir_value scale_size(ir_builder *ir, int64_t number, int64_t factor, int64_t divisor,
                           int64_t most)
{
    const int64_t common = common_divisor(factor, divisor);
    factor /= common;
    divisor /= common;
    const ir_value size = gpu_run_size(ir, number, HLO_S32);
    ir_value live = ir_resize(ir, ir_maximum(ir, size, like(ir, size, 1)),
                              factor > 1 || divisor > INT32_MAX ? HLO_U64 : HLO_U32);
    live = ir_divide(ir, plus(ir, times(ir, live, (double)factor), (double)divisor - 1),
                     like(ir, live, (double)divisor));
    return ir_resize(ir, ir_minimum(ir, live, like(ir, live, (double)most)), HLO_U32);
}

/* A tile lies within one value of the digit, or else has several values of one period. */
static void add_digit(element_emitter *emitter, live_axis *axis, line_limit limit)
{
    ir_builder *ir = emitter->ir;
    const int64_t each = axis->tile_lines, stride = limit.digit.stride,
                  reach = stride * limit.digit.period;
    const bool is_within = stride % each == 0;
    live_digit digit = {is_within ? stride / each : 1,
                        is_within ? limit.digit.period : ceiling_divide(reach, each)};
    if (digit.period == 1 || (reach % each && reach < axis->lines))
        return;
    int place = 0;
    FOR_EACH (other, &axis->digits) {
        const bool is_lower = digit.stride % (other->stride * other->period) == 0;
        if (!is_lower && other->stride % (digit.stride * digit.period))
            return;
        place += is_lower;
    }
    digit.live = scale_size(ir, limit.size, limit.unit, limit.pitch, limit.digit.period);
    if (!is_within)
        digit.live =
            ir_divide(ir, plus(ir, times(ir, digit.live, (double)stride), (double)each - 1),
                      like(ir, digit.live, (double)each));
    PUSH(emitter->memory, &axis->digits, digit);
    for (int i = axis->digits.count - 1; i > place; i--)
        axis->digits.items[i] = axis->digits.items[i - 1];
    axis->digits.items[place] = digit;
}

static void count_along(ir_builder *ir, live_axis *axis)
{
    int64_t unlimited = tile_count(axis);
    ir_value count = ir_integer(ir, HLO_U32, 1);
    FOR_EACH (digit, &axis->digits) {
        unlimited /= digit->period;
        count = ir_multiply(ir, count, digit->live);
    }
    axis->count = times(ir, count, (double)unlimited);
}

void limit_axis(element_emitter *emitter, live_axis *axis, const made_elements *made,
                expression line)
{
    const bool fits = made->arrays.count && axis->lines + axis->tile_lines <= UINT32_MAX;
    const line_limits limits = fits ? limits_on(emitter, made, 0, line) : (line_limits){0};
    FOR_EACH (limit, &limits)
        if (limits_all(emitter, made, line, *limit))
            add_digit(emitter, axis, *limit);
    count_along(emitter->ir, axis);
}

void limit_axis_by(element_emitter *emitter, live_axis *axis, hlo_list limits)
{
    for (int i = 0; i < hlo_limit_count(limits); i++) {
        const hlo_limit limit = hlo_limit_at(limits, i);
        add_digit(emitter, axis, (line_limit){{limit.stride, limit.period}, limit.size, 1, 1});
    }
    count_along(emitter->ir, axis);
}

/* Spreads out a number whose digits stop at `live`. */
expression find_live_tile(element_emitter *emitter, const live_axis *axis, ir_value number)
{
    ir_builder *ir = emitter->ir;
    FOR_EACH (digit, &axis->digits) {
        if (digit->stride * digit->period == tile_count(axis))
            break;
        const ir_value periods =
            ir_divide(ir, number, times(ir, digit->live, (double)digit->stride));
        const ir_value dead = ir_subtract(ir, like(ir, number, (double)digit->period), digit->live);
        number = ir_multiply_add(ir, periods, times(ir, dead, (double)digit->stride), number);
    }
    return element_variable(emitter, number, tile_count(axis));
}

ir_value end_of_live_tiles(ir_builder *ir, const live_axis *axis)
{
    FOR_EACH (digit, &axis->digits)
        if (digit->stride * digit->period == tile_count(axis))
            return times(ir, digit->live, (double)digit->stride);
    return ir_integer(ir, HLO_U32, tile_count(axis));
}
