#include "llvm/kernels/attention/mask.h"

#include "base/integer.h"
#include "llvm/element/reduction.h"
#include "llvm/formula.h"
#include "llvm/sync.h"

typedef const index_expression *expression;

/* Both ends are included. They are s64, or preds for a pred. */
typedef struct {
    ir_value low, high;
} range;

typedef struct {
    element_emitter *emitter;
    expression variables[2]; /* a row and a column, which stand for their ranges */
    range ranges[2];
    int budget; /* of instructions, since a formula is walked as a tree */
} box;

enum { LARGEST_FORMULA = 256 };

static range between(ir_builder *ir, int64_t low, int64_t high)
{
    return (range){ir_integer(ir, HLO_S64, low), ir_integer(ir, HLO_S64, high)};
}

static range exactly(ir_builder *ir, ir_value x)
{
    x = x.type == HLO_PRED ? x : ir_resize(ir, x, HLO_S64);
    return (range){x, x};
}

static range choose_range(ir_builder *ir, ir_value condition, range if_true, range if_false)
{
    const ir_value low = ir_select(ir, condition, if_true.low, if_false.low);
    return (range){low, ir_select(ir, condition, if_true.high, if_false.high)};
}

/* Index expressions */

static bool varies(const box *within, expression x)
{
    return mentions_variable(x, within->variables[0]) || mentions_variable(x, within->variables[1]);
}

static range range_of_index(const box *within, expression x)
{
    ir_builder *ir = within->emitter->ir;
    if (!varies(within, x))
        return exactly(ir, element_index(within->emitter, x));
    if (x->kind == INDEX_VARIABLE)
        return within->ranges[x == within->variables[1]];
    if (x->kind == INDEX_SUM) {
        range total = between(ir, x->constant, x->constant);
        FOR_EACH (term, &x->terms) {
            const range atom = range_of_index(within, term->atom);
            const ir_value factor = ir_integer(ir, HLO_S64, term->coefficient);
            const bool rises = term->coefficient > 0;
            total.low = ir_multiply_add(ir, rises ? atom.low : atom.high, factor, total.low);
            total.high = ir_multiply_add(ir, rises ? atom.high : atom.low, factor, total.high);
        }
        return total;
    }
    if (x->kind != INDEX_QUOTIENT && x->kind != INDEX_REMAINDER)
        return between(ir, x->low, x->high);

    const range whole = range_of_index(within, x->operand);
    const ir_value divisor = ir_integer(ir, HLO_S64, x->constant);
    range quotient = {ir_divide(ir, whole.low, divisor)},
          rest = {ir_remainder(ir, whole.low, divisor)};
    quotient.high = ir_divide(ir, whole.high, divisor);
    rest.high = ir_remainder(ir, whole.high, divisor);
    if (x->kind == INDEX_QUOTIENT)
        return quotient;
    return choose_range(ir, ir_compare(ir, HLO_EQ, quotient.low, quotient.high), rest,
                        between(ir, x->low, x->high));
}

/* Instructions */

static range anything(ir_builder *ir, hlo_type type)
{
    if (type == HLO_PRED)
        return (range){ir_integer(ir, HLO_PRED, 0), ir_integer(ir, HLO_PRED, 1)};
    return type == HLO_S32 ? between(ir, INT32_MIN, INT32_MAX) : between(ir, INT64_MIN, INT64_MAX);
}

static range negated(ir_builder *ir, range x)
{
    const ir_value low = ir_not(ir, x.high);
    return (range){low, ir_not(ir, x.low)};
}

/* For an operation that never falls as an operand rises. */
static range at_both_ends(ir_builder *ir, ir_value (*apply)(ir_builder *, ir_value, ir_value),
                          range x, range y)
{
    const ir_value low = apply(ir, x.low, y.low);
    return (range){low, apply(ir, x.high, y.high)};
}

static range compared(ir_builder *ir, hlo_direction direction, range x, range y)
{
    switch (direction) {
    case HLO_LT:
    case HLO_LE: {
        const ir_value always = ir_compare(ir, direction, x.high, y.low);
        return (range){always, ir_compare(ir, direction, x.low, y.high)};
    }
    case HLO_GT: return compared(ir, HLO_LT, y, x);
    case HLO_GE: return compared(ir, HLO_LE, y, x);
    case HLO_NE: return negated(ir, compared(ir, HLO_EQ, x, y));
    default: {
        const range not_above = compared(ir, HLO_LE, x, y);
        return at_both_ends(ir, ir_and, not_above, compared(ir, HLO_GE, x, y));
    }
    }
}

/* A sum that may wrap may be anything. */
static range summed(ir_builder *ir, hlo_opcode opcode, range x, range y)
{
    const range sum = opcode == HLO_ADD ? at_both_ends(ir, ir_add, x, y)
                                        : at_both_ends(ir, ir_subtract, x, (range){y.high, y.low});
    const ir_value is_above_least = is(ir, sum.low, HLO_GE, INT32_MIN);
    return choose_range(ir, ir_and(ir, is_above_least, is(ir, sum.high, HLO_LE, INT32_MAX)), sum,
                        anything(ir, HLO_S32));
}

static range selected(ir_builder *ir, range condition, range if_true, range if_false)
{
    const bool are_preds = if_true.low.type == HLO_PRED;
    range either = {(are_preds ? ir_and : ir_minimum)(ir, if_true.low, if_false.low)};
    either.high = (are_preds ? ir_or : ir_maximum)(ir, if_true.high, if_false.high);
    return choose_range(ir, condition.low, if_true,
                        choose_range(ir, condition.high, either, if_false));
}

static range range_of(box *within, const hlo_instruction *x, const index_point *point)
{
    element_emitter *emitter = within->emitter;
    ir_builder *ir = emitter->ir;
    bool is_fixed = true;
    FOR_EACH (coordinate, point)
        is_fixed &= !varies(within, *coordinate);
    if (is_fixed)
        return exactly(ir, *element_emit(emitter, x, (tile_layout){&point, 1}));
    if (!passes_ranges(x) || --within->budget < 0 ||
        (x->opcode == HLO_IOTA && hlo_type_of(x) == HLO_PRED))
        return anything(ir, hlo_type_of(x));
    if (x->opcode == HLO_IOTA)
        return range_of_index(within, point->items[x->attributes->number]);

    const index_reads reads = index_reads_of(emitter->indices, x, point, NULL);
    range operands[3] = {0};
    for (int i = 0; i < reads.count; i++)
        operands[i] = range_of(within, reads.items[i].array, reads.items[i].point);
    switch (x->opcode) {
    case HLO_AND: return at_both_ends(ir, ir_and, operands[0], operands[1]);
    case HLO_OR: return at_both_ends(ir, ir_or, operands[0], operands[1]);
    case HLO_NOT: return negated(ir, operands[0]);
    case HLO_ADD:
    case HLO_SUBTRACT: return summed(ir, x->opcode, operands[0], operands[1]);
    case HLO_COMPARE: return compared(ir, x->attributes->direction, operands[0], operands[1]);
    case HLO_SELECT: return selected(ir, operands[0], operands[1], operands[2]);
    default: return operands[0];
    }
}

/* The mask */

static const index_point *condition_point(const attention_tile *tile, expression row,
                                          expression column)
{
    index_context *indices = tile->emitter->indices;
    const attention_mask *mask = &tile->found->mask;
    const index_point *point = score_point(tile, row, column);
    for (const hlo_instruction *x = mask->gate; x != mask->condition; x = hlo_operand(x, 0))
        point = index_reads_of(indices, x, point, NULL).items[0].point;
    return point;
}

/* Its low end says that the mask is open throughout, and its high end that it may be somewhere. */
static range openness(const attention_tile *tile, range rows, range columns)
{
    element_emitter *emitter = tile->emitter;
    const attention_findings *found = tile->found;
    box within = {emitter, .ranges = {rows, columns}, .budget = LARGEST_FORMULA};
    within.variables[0] = index_variable(emitter->indices, found->row_count);
    within.variables[1] = index_variable(emitter->indices, found->column_count);
    const range condition =
        range_of(&within, found->mask.condition,
                 condition_point(tile, within.variables[0], within.variables[1]));
    return found->mask.is_open_when ? condition : negated(emitter->ir, condition);
}

static range run_from(ir_builder *ir, ir_value first, int length, int64_t count)
{
    const ir_value last =
        ir_minimum(ir, plus(ir, first, length - 1), like(ir, first, (double)count - 1));
    const ir_value low = ir_resize(ir, first, HLO_S64);
    return (range){low, ir_resize(ir, last, HLO_S64)};
}

static range openness_of_step(const attention_tile *tile, ir_value step)
{
    element_emitter *emitter = tile->emitter;
    const attention_findings *found = tile->found;
    const range rows = run_from(emitter->ir, element_index(emitter, tile->first_row),
                                tile->config->rows, found->row_count);
    return openness(tile, rows,
                    run_from(emitter->ir, times(emitter->ir, step, tile->config->columns),
                             tile->config->columns, found->column_count));
}

ir_value is_step_open(const attention_tile *tile, ir_value step)
{
    return openness_of_step(tile, step).low;
}

static ir_value emit_floor(element_emitter *emitter, const attention_mask *mask)
{
    enum { VANISHING_GAP = 128 }; /* exp(-104) is already 0 in f32 */
    ir_builder *ir = emitter->ir;
    const ir_value fixed = ir_real(ir, HLO_F32, mask->floor);
    if (!mask->ceiling)
        return fixed;
    const ir_value ceiling = ir_resize(ir, element_emit_scalar(emitter, mask->ceiling), HLO_F32);
    return ir_maximum(ir, fixed, plus(ir, ceiling, VANISHING_GAP));
}

/* A pred: is the maximum that an earlier sweep stored at or below the floor, at any of some points?
 */
static ir_value has_low_maximum(const attention_tile *tile, tile_layout points, ir_value floor)
{
    ir_builder *ir = tile->emitter->ir;
    const ir_value *values = element_emit(tile->emitter, tile->found->mask.maximum, points);
    ir_value has_one = ir_integer(ir, HLO_PRED, false);
    for (int i = 0; i < points.count; i++)
        has_one =
            ir_or(ir, has_one, ir_compare(ir, HLO_LE, ir_resize(ir, values[i], HLO_F32), floor));
    return has_one;
}

static ir_value finds_column_below_floor(const attention_tile *tile, ir_value floor)
{
    enum { RUN = 4, MOST_RUNS = 8 };
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const int64_t count = tile->found->column_count, each = (int64_t)RUN * tile->role->threads;
    const int runs = (int)minimum(ceiling_divide(count, each), MOST_RUNS);
    const ir_variable has_one = ir_local(ir, ir_integer(ir, HLO_PRED, false));
    ELEMENT_FOR (emitter, loop, ceiling_divide(count, runs * each)) {
        expression first = index_combine(indices, runs * each, loop.trip,
                                         index_affine(indices, RUN, tile->role->thread, 0));
        tile_layout points = {0};
        for (int i = 0; i < runs * RUN; i++) {
            expression query = index_affine(indices, 1, first, i / RUN * each + i % RUN);
            PUSH(emitter->memory, &points,
                 score_point(tile, indices->zero, index_confine(indices, query, count)));
        }
        ir_set(ir, has_one, ir_or(ir, ir_get(ir, has_one), has_low_maximum(tile, points, floor)));
    }
    return ir_get(ir, has_one);
}

ir_value finds_query_below_floor(const attention_tile *tile)
{
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    const attention_findings *found = tile->found;
    const ir_value floor = emit_floor(emitter, &found->mask);
    if (!found->maximum && !found->rows_are_queries)
        return finds_column_below_floor(tile, floor);
    ir_value has_one = ir_integer(ir, HLO_PRED, false);
    for (int row = 0; row < tile->row_count; row++) {
        const index_point *point = score_point(tile, tile->rows[row], emitter->indices->zero);
        const ir_value is_low =
            found->maximum ? ir_compare(ir, HLO_LE, ir_get(ir, tile->maximum.variables[row]), floor)
                           : has_low_maximum(tile, (tile_layout){&point, 1}, floor);
        has_one = ir_or(ir, has_one,
                        ir_and(ir, is_low, element_condition(emitter, tile->row_exists[row])));
    }
    return has_one;
}

step_range find_open_steps(const attention_tile *tile)
{
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    const int64_t step_count = ceiling_divide(tile->found->column_count, tile->config->columns);
    const ir_value all = ir_integer(ir, HLO_U32, step_count), none = like(ir, all, 0);
    const ir_value last = plus(ir, all, -1);
    if (!tile->found->mask.gate)
        return (step_range){none, all};
    const ir_value is_defined_at_zero = ir_integer(ir, HLO_PRED, false);
    const ir_variable first = ir_local(ir, all), limit = ir_local(ir, none);
    ELEMENT_FOR (emitter, loop, ceiling_divide(step_count, WARP_SIZE)) {
        const ir_value base = times(ir, element_index(emitter, loop.trip), WARP_SIZE);
        const ir_value step =
            ir_minimum(ir, ir_add(ir, base, element_index(emitter, tile->role->lane)), last);
        const ir_value lanes = sync_ballot(ir, openness_of_step(tile, step).high);
        IR_IF (ir, is(ir, lanes, HLO_NE, 0)) {
            const ir_value lowest =
                ir_add(ir, base, IR_INTRINSIC(ir, "cttz", lanes, is_defined_at_zero));
            const ir_value above = IR_INTRINSIC(ir, "ctlz", lanes, is_defined_at_zero);
            ir_set(ir, first, ir_minimum(ir, ir_get(ir, first), lowest));
            ir_set(ir, limit,
                   ir_minimum(ir, ir_subtract(ir, plus(ir, base, WARP_SIZE), above), all));
        }
    }
    const ir_value end = ir_get(ir, limit);
    return (step_range){ir_minimum(ir, ir_get(ir, first), end), end};
}
