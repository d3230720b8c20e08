#include "llvm/kernels/matrix/live_tiles.h"

#include "base/integer.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"

typedef const index_expression *expression;

/* The lines of an axis whose (line / stride) % period is below the run's size of that number. */
typedef struct {
    int64_t stride, period, size;
} line_limit;

typedef VECTOR(line_limit) line_limits;

void add_made(element_emitter *emitter, made_elements *made, hlo_instruction *array,
              const index_point *point)
{
    PUSH(emitter->memory, &made->arrays, array);
    PUSH(emitter->memory, &made->points, point);
}

static bool is_digit_of(expression x, expression line, line_limit *digit)
{
    if (x == line) {
        digit->stride = 1;
        digit->period = line->high + 1;
        return true;
    }
    REQUIRE((x->kind == INDEX_QUOTIENT || x->kind == INDEX_REMAINDER) &&
            is_digit_of(x->operand, line, digit) && digit->period % x->constant == 0);
    digit->stride *= x->kind == INDEX_QUOTIENT ? x->constant : 1;
    digit->period = x->kind == INDEX_QUOTIENT ? digit->period / x->constant : x->constant;
    return true;
}

static line_limits limits_on(element_emitter *emitter, const made_elements *made, int which,
                             expression line)
{
    const hlo_list needed = made->arrays.items[which]->attributes->needed;
    line_limits found = {0};
    for (int i = 0; i < needed.count; i += NEEDED_LIMIT_NUMBERS) {
        line_limit limit = {.size = needed.items[i + 3]};
        if (is_digit_of(limited_digit(emitter, &needed.items[i], made->points.items[which]), line,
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
            is_shared |= other->stride == limit.stride && other->period == limit.period &&
                         other->size == limit.size;
        REQUIRE(is_shared);
    }
    return true;
}

static int64_t tile_count(const live_axis *axis)
{
    return ceiling_divide(axis->lines, axis->tile_lines);
}

/* A tile lies within one value of the digit, or else has several values of one period. */
static void add_digit(element_emitter *emitter, live_axis *axis, line_limit limit)
{
    ir_builder *ir = emitter->ir;
    const int64_t each = axis->tile_lines, reach = limit.stride * limit.period;
    const bool is_within = limit.stride % each == 0;
    live_digit digit = {is_within ? limit.stride / each : 1,
                        is_within ? limit.period : ceiling_divide(reach, each)};
    if (digit.period == 1 || (reach % each && reach < axis->lines))
        return;
    int place = 0;
    FOR_EACH (other, &axis->digits) {
        const bool is_lower = digit.stride % (other->stride * other->period) == 0;
        if (!is_lower && other->stride % (digit.stride * digit.period))
            return;
        place += is_lower;
    }
    const ir_value size = gpu_run_size(ir, limit.size, HLO_S32);
    digit.live = ir_resize(ir,
                           ir_minimum(ir, ir_maximum(ir, size, like(ir, size, 1)),
                                      like(ir, size, (double)limit.period)),
                           HLO_U32);
    if (!is_within)
        digit.live =
            ir_divide(ir, plus(ir, times(ir, digit.live, (double)limit.stride), (double)each - 1),
                      u32(ir, each));
    PUSH(emitter->memory, &axis->digits, digit);
    for (int i = axis->digits.count - 1; i > place; i--)
        axis->digits.items[i] = axis->digits.items[i - 1];
    axis->digits.items[place] = digit;
}

static ir_value count_along(ir_builder *ir, const live_axis *axis)
{
    int64_t unlimited = tile_count(axis);
    ir_value count = u32(ir, 1);
    FOR_EACH (digit, &axis->digits) {
        unlimited /= digit->period;
        count = ir_multiply(ir, count, digit->live);
    }
    return times(ir, count, (double)unlimited);
}

bool count_live_tiles(live_tiles *tiles)
{
    element_emitter *emitter = tiles->emitter;
    const kernel_problem *problem = &emitter->kernel->layout->problem;
    REQUIRE(has_needed_limits(problem->outputs) || has_needed_limits(problem->heroes));
    expression lines[LIVE_AXES];
    for (int i = 0; i < LIVE_AXES; i++) {
        REQUIRE(tiles->axes[i].lines + tiles->axes[i].tile_lines <= INT32_MAX);
        lines[i] = index_variable(emitter->indices, tiles->axes[i].lines);
    }
    made_elements made = {0};
    tiles->list_outputs(tiles, lines, &made);
    REQUIRE(made.arrays.count);
    tiles->count = u32(emitter->ir, 1);
    for (int i = 0; i < LIVE_AXES; i++) {
        live_axis *axis = &tiles->axes[i];
        const line_limits limits = limits_on(emitter, &made, 0, lines[i]);
        FOR_EACH (limit, &limits)
            if (limits_all(emitter, &made, lines[i], *limit))
                add_digit(emitter, axis, *limit);
        axis->count = count_along(emitter->ir, axis);
        tiles->count = ir_multiply(emitter->ir, tiles->count, axis->count);
    }
    return true;
}

/* Spreads out a number whose digits stop at `live`. */
static expression first_line(element_emitter *emitter, const live_axis *axis, ir_value number)
{
    ir_builder *ir = emitter->ir;
    FOR_EACH (digit, &axis->digits) {
        if (digit->stride * digit->period == tile_count(axis))
            break;
        const ir_value periods =
            ir_divide(ir, number, times(ir, digit->live, (double)digit->stride));
        const ir_value dead = ir_subtract(ir, u32(ir, digit->period), digit->live);
        number = ir_multiply_add(ir, periods, times(ir, dead, (double)digit->stride), number);
    }
    return index_affine(emitter->indices, axis->tile_lines,
                        element_variable(emitter, number, tile_count(axis)), 0);
}

void locate_live_tile(const live_tiles *tiles, ir_value number, expression firsts[LIVE_AXES])
{
    ir_builder *ir = tiles->emitter->ir;
    const ir_value down = tiles->axes[LIVE_DOWN].count, across = tiles->axes[LIVE_ACROSS].count;
    const ir_value each = ir_multiply(ir, down, across), group = u32(ir, tiles->group);
    const bool is_one_matrix = tiles->axes[LIVE_MATRIX].lines == 1;
    const ir_value in_matrix = is_one_matrix ? number : ir_remainder(ir, number, each);
    const ir_value in_group = ir_remainder(ir, in_matrix, ir_multiply(ir, group, across));
    const ir_value top =
        ir_multiply(ir, group, ir_divide(ir, in_matrix, ir_multiply(ir, group, across)));
    const ir_value height = ir_minimum(ir, group, ir_subtract(ir, down, top));
    ir_value numbers[] = {is_one_matrix ? u32(ir, 0) : ir_divide(ir, number, each),
                          ir_add(ir, top, ir_remainder(ir, in_group, height)),
                          ir_divide(ir, in_group, height)};
    if (tiles->goes_backwards)
        numbers[LIVE_ACROSS] = ir_subtract(ir, plus(ir, across, -1), numbers[LIVE_ACROSS]);
    for (int i = 0; i < LIVE_AXES; i++)
        firsts[i] = first_line(tiles->emitter, &tiles->axes[i], numbers[i]);
}

expression tile_may_need(const live_tiles *tiles, ir_value number, list_made *list)
{
    element_emitter *emitter = tiles->emitter;
    made_elements made = {0};
    expression lines[LIVE_AXES];
    locate_live_tile(tiles, ir_minimum(emitter->ir, number, plus(emitter->ir, tiles->count, -1)),
                     lines);
    for (int i = 0; i < LIVE_AXES; i++)
        lines[i] = add_span(emitter, &made.spans, lines[i],
                            minimum(tiles->axes[i].tile_lines, tiles->axes[i].lines));
    list(tiles, lines, &made);
    expression any = emitter->indices->zero;
    for (int i = 0; i < made.arrays.count; i++)
        any = element_either(
            emitter, any,
            element_may_need(emitter, made.arrays.items[i], made.points.items[i], made.spans));
    return any;
}
