#include "llvm/kernels/attention/mask.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "llvm/element/reduction.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/sync.h"

#include <math.h>

typedef const index_expression *expression;

/* Both ends are included. They are s64, or preds for a pred. */
typedef struct {
    ir_value low, high;
} range;

typedef struct {
    element_emitter *emitter;
    const attention_tile *tile;
    expression variables[2]; /* a row and a column, which stand for their ranges */
    range ranges[2];
    int budget; /* of instructions, since a formula is walked as a tree */
    map scanned;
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

/* An s32 that may wrap may be anything. */
static range unless_wrapped(ir_builder *ir, range x)
{
    const ir_value is_above_least = is(ir, x.low, HLO_GE, INT32_MIN);
    return choose_range(ir, ir_and(ir, is_above_least, is(ir, x.high, HLO_LE, INT32_MAX)), x,
                        anything(ir, HLO_S32));
}

static range difference(ir_builder *ir, range x, range y)
{
    return unless_wrapped(ir, at_both_ends(ir, ir_subtract, x, (range){y.high, y.low}));
}

static range magnitude(ir_builder *ir, range x)
{
    const ir_value zero = like(ir, x.low, 0), below = ir_subtract(ir, zero, x.high);
    range size = {ir_maximum(ir, ir_maximum(ir, x.low, below), zero)};
    size.high = ir_maximum(ir, x.high, ir_subtract(ir, zero, x.low));
    return unless_wrapped(ir, size);
}

static ir_value narrow_quotient(ir_builder *ir, ir_value x, ir_value divisor)
{
    x = ir_resize(ir, x, HLO_S32);
    return ir_resize(ir, ir_divide(ir, x, ir_resize(ir, divisor, HLO_S32)), HLO_S64);
}

/* The divisor is one positive number. */
static range remainders(ir_builder *ir, range x, range divisor)
{
    const range quotient = at_both_ends(ir, narrow_quotient, x, divisor);
    const range whole = at_both_ends(ir, ir_multiply, quotient, divisor);
    const range rest = at_both_ends(ir, ir_subtract, x, whole);
    const range any = {ir_subtract(ir, like(ir, x.low, 0), divisor.low), divisor.low};
    return choose_range(ir, ir_compare(ir, HLO_EQ, quotient.low, quotient.high), rest, any);
}

static range clamped(ir_builder *ir, range least, range x, range most)
{
    return at_both_ends(ir, ir_minimum, at_both_ends(ir, ir_maximum, x, least), most);
}

static range selected(ir_builder *ir, range condition, range if_true, range if_false)
{
    const bool are_preds = if_true.low.type == HLO_PRED;
    range either = {(are_preds ? ir_and : ir_minimum)(ir, if_true.low, if_false.low)};
    either.high = (are_preds ? ir_or : ir_maximum)(ir, if_true.high, if_false.high);
    return choose_range(ir, condition.low, if_true,
                        choose_range(ir, condition.high, either, if_false));
}

/* The warp looks together at the elements for one run of rows or of columns. Gives s32. */
static range scan_run(const box *within, index_read read, int axis, range run)
{
    element_emitter *emitter = within->emitter;
    ir_builder *ir = emitter->ir;
    const kernel_config *config = within->tile->config;
    const ir_value lane = element_index(emitter, within->tile->role->lane);
    const ir_value first = ir_add(ir, run.low, lane), all = u32(ir, -1);
    range found = {0};
    for (int offset = 0; offset < (axis ? config->columns : config->rows); offset += WARP_SIZE) {
        element_begin_scope(emitter);
        element_bind(emitter, within->variables[axis],
                     ir_minimum(ir, plus(ir, first, offset), run.high));
        const ir_value x = ir_resize(
            ir, *element_emit(emitter, read.array, (tile_layout){&read.point, 1}), HLO_S32);
        element_end_scope(emitter);
        found.low = offset ? ir_minimum(ir, found.low, x) : x;
        found.high = offset ? ir_maximum(ir, found.high, x) : x;
    }
    found.low = IR_APPLY(ir, "llvm.nvvm.redux.sync.min", HLO_S32, found.low, all);
    found.high = IR_APPLY(ir, "llvm.nvvm.redux.sync.max", HLO_S32, found.high, all);
    return found;
}

/* Each lane has columns of its own. */
static range scan_runs(const box *within, index_read read, range runs)
{
    element_emitter *emitter = within->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value zero = ir_integer(ir, HLO_S32, 0);
    const ir_variable low = ir_local(ir, zero), high = ir_local(ir, zero);
    const int64_t lanes = minimum(WARP_SIZE, count_steps(within->tile));
    ELEMENT_FOR (emitter, loop, lanes) {
        loop.loop.unroll = 4;
        const ir_value turn = element_index(emitter, loop.trip);
        const range found = scan_run(within, read, 1,
                                     at_both_ends(ir, gpu_shuffle_from, runs, (range){turn, turn}));
        const ir_value lane = element_index(emitter, within->tile->role->lane);
        const ir_value is_own = ir_compare(ir, HLO_GE, lane, turn);
        ir_set(ir, low, ir_select(ir, is_own, found.low, ir_get(ir, low)));
        ir_set(ir, high, ir_select(ir, is_own, found.high, ir_get(ir, high)));
    }
    const ir_value least = ir_get(ir, low);
    return (range){least, ir_get(ir, high)};
}

static range scanned(box *within, index_read read, int axes)
{
    ir_builder *ir = within->emitter->ir;
    range *found = MAP_GET(&within->scanned, read);
    if (found)
        return *found;
    found = *MAP_SLOT(&within->scanned, read) = NEW(within->emitter->memory, range);
    range run = within->ranges[axes == ALONG_COLUMNS];
    run.low = ir_resize(ir, run.low, HLO_U32);
    run.high = ir_resize(ir, run.high, HLO_U32);
    *found = axes == ALONG_COLUMNS ? scan_runs(within, read, run) : scan_run(within, read, 0, run);
    const bool is_pred = hlo_type_of(read.array) == HLO_PRED;
    found->low = is_pred ? is(ir, found->low, HLO_NE, 0) : ir_resize(ir, found->low, HLO_S64);
    found->high = is_pred ? is(ir, found->high, HLO_NE, 0) : ir_resize(ir, found->high, HLO_S64);
    return *found;
}

static range range_of(box *within, const hlo_instruction *x, const index_point *point)
{
    element_emitter *emitter = within->emitter;
    ir_builder *ir = emitter->ir;
    const int axes = varying_axes(point, within->variables);
    if (!isnan(hlo_splat_value(x)))
        return exactly(ir,
                       ir_constant(ir, hlo_type_of(x), hlo_literal_bits(hlo_splat_literal(x), 0)));
    if (axes == 0)
        return exactly(ir, *element_emit(emitter, x, (tile_layout){&point, 1}));
    if (!passes_ranges(x) && is_scanned(within->tile->found, x, axes))
        return scanned(within, (index_read){x, point}, axes);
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
    case HLO_ADD: return unless_wrapped(ir, at_both_ends(ir, ir_add, operands[0], operands[1]));
    case HLO_SUBTRACT: return difference(ir, operands[0], operands[1]);
    case HLO_NEGATE: return difference(ir, between(ir, 0, 0), operands[0]);
    case HLO_ABS: return magnitude(ir, operands[0]);
    case HLO_SIGN: return clamped(ir, between(ir, -1, -1), operands[0], between(ir, 1, 1));
    case HLO_CLAMP: return clamped(ir, operands[0], operands[1], operands[2]);
    case HLO_MINIMUM: return at_both_ends(ir, ir_minimum, operands[0], operands[1]);
    case HLO_MAXIMUM: return at_both_ends(ir, ir_maximum, operands[0], operands[1]);
    case HLO_MULTIPLY:
        return unless_wrapped(ir, at_both_ends(ir, ir_multiply, operands[0], operands[1]));
    case HLO_DIVIDE: return at_both_ends(ir, narrow_quotient, operands[0], operands[1]);
    case HLO_REMAINDER: return remainders(ir, operands[0], operands[1]);
    case HLO_COMPARE: return compared(ir, x->attributes->direction, operands[0], operands[1]);
    case HLO_SELECT: return selected(ir, operands[0], operands[1], operands[2]);
    default: return operands[0];
    }
}

/* The mask */

/* Its low end says that the mask is open throughout, and its high end that it may be somewhere. */
static range openness(const attention_tile *tile, range rows, range columns)
{
    element_emitter *emitter = tile->emitter;
    const attention_findings *found = tile->found;
    box within = {emitter, tile, .ranges = {rows, columns}, .budget = LARGEST_FORMULA,
                  .scanned = {.memory = emitter->memory}};
    within.variables[0] = index_variable(emitter->indices, found->row_count);
    within.variables[1] = index_variable(emitter->indices, found->column_count);
    const index_point *score = score_point(tile, within.variables[0], within.variables[1]);
    const range condition = range_of(&within, found->mask.condition,
                                     condition_point(emitter->indices, &found->mask, score));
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
    ir_builder *ir = tile->emitter->ir;
    const ir_value has_begun = ir_compare(ir, HLO_GE, step, tile->wholly_open.first);
    return ir_and(ir, has_begun, ir_compare(ir, HLO_LT, step, tile->wholly_open.limit));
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

/* A pred: did an earlier sweep store a maximum at or below the floor, at any of some points? */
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

/* Steps that are found 32 at a time, from `base` on, with a bit for each. */
typedef struct {
    ir_variable first, limit;
} found_steps;

static ir_value count_zeros(ir_builder *ir, ir_value lanes, bool are_leading)
{
    const ir_value may_be_undefined = ir_integer(ir, HLO_PRED, false);
    return are_leading ? IR_INTRINSIC(ir, "ctlz", lanes, may_be_undefined)
                       : IR_INTRINSIC(ir, "cttz", lanes, may_be_undefined);
}

static void keep_all(ir_builder *ir, found_steps found, ir_value base, ir_value lanes)
{
    IR_IF (ir, is(ir, lanes, HLO_NE, 0)) {
        const ir_value lowest = ir_add(ir, base, count_zeros(ir, lanes, false));
        const ir_value above = count_zeros(ir, lanes, true);
        ir_set(ir, found.first, ir_minimum(ir, ir_get(ir, found.first), lowest));
        ir_set(ir, found.limit, ir_subtract(ir, plus(ir, base, WARP_SIZE), above));
    }
}

static void keep_last_run(ir_builder *ir, found_steps found, ir_value base, ir_value lanes)
{
    IR_IF (ir, is(ir, lanes, HLO_NE, 0)) {
        const ir_value above = count_zeros(ir, lanes, true);
        const ir_value length = count_zeros(ir, ir_not(ir, ir_shift_left(ir, lanes, above)), true);
        const ir_value limit = ir_subtract(ir, plus(ir, base, WARP_SIZE), above);
        const ir_value first = ir_subtract(ir, limit, length);
        const ir_value goes_on = ir_compare(ir, HLO_EQ, first, ir_get(ir, found.limit));
        ir_set(ir, found.first, ir_select(ir, goes_on, ir_get(ir, found.first), first));
        ir_set(ir, found.limit, limit);
    }
}

step_range find_open_steps(attention_tile *tile)
{
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value all = ir_integer(ir, HLO_U32, count_steps(tile)), none = like(ir, all, 0);
    const ir_value last = plus(ir, all, -1);
    if (!tile->found->mask.gate)
        return (step_range){none, all};
    found_steps open = {ir_local(ir, all)}, wholly = {ir_local(ir, none)};
    open.limit = ir_local(ir, none);
    wholly.limit = ir_local(ir, none);
    ELEMENT_FOR (emitter, loop, ceiling_divide(count_steps(tile), WARP_SIZE)) {
        loop.loop.unroll = 1;
        const ir_value base = times(ir, element_index(emitter, loop.trip), WARP_SIZE);
        const ir_value step =
            ir_minimum(ir, ir_add(ir, base, element_index(emitter, tile->role->lane)), last);
        const range is_open = openness_of_step(tile, step);
        keep_all(ir, open, base, sync_ballot(ir, is_open.high));
        if (!tile->role->is_producer)
            keep_last_run(ir, wholly, base, sync_ballot(ir, is_open.low));
    }
    tile->wholly_open.first = ir_get(ir, wholly.first);
    tile->wholly_open.limit = ir_get(ir, wholly.limit);
    const ir_value end = ir_minimum(ir, ir_get(ir, open.limit), all);
    return (step_range){ir_minimum(ir, ir_get(ir, open.first), end), end};
}
