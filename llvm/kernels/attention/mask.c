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

static const index_point *condition_point(const mask_site *site, expression row, expression column)
{
    index_context *indices = site->pipeline->at->emitter->indices;
    const attention_mask *mask = &site->found->mask;
    const index_point *point = index_point_of(indices, (expression[]){site->batch, row, column}, 3);
    for (const hlo_instruction *x = mask->gate; x != mask->condition; x = hlo_operand(x, 0))
        point = index_reads_of(indices, x, point, NULL).items[0].point;
    return point;
}

/* Its low end says that the mask is open throughout, and its high end that it may be somewhere. */
static range openness(const mask_site *site, range rows, range columns)
{
    element_emitter *emitter = site->pipeline->at->emitter;
    const attention_findings *found = site->found;
    box within = {emitter, .ranges = {rows, columns}, .budget = LARGEST_FORMULA};
    within.variables[0] = index_variable(emitter->indices, found->row_count);
    within.variables[1] = index_variable(emitter->indices, found->column_count);
    const range condition =
        range_of(&within, found->mask.condition,
                 condition_point(site, within.variables[0], within.variables[1]));
    return found->mask.is_open_when ? condition : negated(emitter->ir, condition);
}

static range run_from(ir_builder *ir, ir_value first, int length, int64_t count)
{
    const ir_value last =
        ir_minimum(ir, plus(ir, first, length - 1), like(ir, first, (double)count - 1));
    const ir_value low = ir_resize(ir, first, HLO_S64);
    return (range){low, ir_resize(ir, last, HLO_S64)};
}

static range openness_of_step(const mask_site *site, ir_value step)
{
    element_emitter *emitter = site->pipeline->at->emitter;
    const attention_findings *found = site->found;
    const range rows = run_from(emitter->ir, element_index(emitter, site->first_row),
                                site->pipeline->at->emitter->kernel->config.rows, found->row_count);
    return openness(
        site, rows,
        run_from(emitter->ir,
                 times(emitter->ir, step, site->pipeline->at->emitter->kernel->config.columns),
                 site->pipeline->at->emitter->kernel->config.columns, found->column_count));
}

ir_value is_step_open(const mask_site *site, ir_value step)
{
    return openness_of_step(site, step).low;
}

ir_value emit_mask_floor(element_emitter *emitter, const attention_mask *mask)
{
    enum { VANISHING_GAP = 128 }; /* exp(-104) is already 0 in f32 */
    ir_builder *ir = emitter->ir;
    const ir_value fixed = ir_real(ir, HLO_F32, mask->floor);
    if (!mask->ceiling)
        return fixed;
    const ir_value ceiling = ir_resize(ir, element_emit_scalar(emitter, mask->ceiling), HLO_F32);
    return ir_maximum(ir, fixed, plus(ir, ceiling, VANISHING_GAP));
}

/* Do all the queries that the block meets have a stored maximum above the floor? Lanes share them.
 */
static ir_value are_above_floor(const mask_site *site)
{
    enum { MOST_PER_LANE = 16 };
    element_emitter *emitter = site->pipeline->at->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const attention_findings *found = site->found;
    const bool by_row = found->rows_are_queries;
    const int64_t count =
        by_row ? site->pipeline->at->emitter->kernel->config.rows : found->column_count;
    const int run = (int)minimum(ceiling_divide(count, WARP_SIZE), MOST_PER_LANE);
    expression zero = index_constant(indices, 0);
    const ir_value least = emit_mask_floor(emitter, &found->mask);
    const ir_variable has_low = ir_local(ir, ir_integer(ir, HLO_PRED, false));
    ELEMENT_FOR (emitter, loop, ceiling_divide(count, (int64_t)run * WARP_SIZE)) {
        expression first = index_combine(
            indices, run, index_combine(indices, WARP_SIZE, loop.trip, site->pipeline->lane),
            by_row ? site->first_row : zero);
        tile_layout layout = {0};
        for (int i = 0; i < run; i++) {
            expression query = index_confine(indices, index_affine(indices, 1, first, i),
                                             by_row ? found->row_count : found->column_count);
            PUSH(emitter->memory, &layout,
                 index_point_of(
                     indices,
                     (expression[]){site->batch, by_row ? query : zero, by_row ? zero : query}, 3));
        }
        const ir_value *values = element_emit(emitter, found->mask.maximum, layout);
        for (int i = 0; i < run; i++) {
            const ir_value is_low =
                ir_compare(ir, HLO_LE, ir_resize(ir, values[i], HLO_F32), least);
            ir_set(ir, has_low, ir_or(ir, ir_get(ir, has_low), is_low));
        }
    }
    return is(ir, sync_ballot(ir, ir_get(ir, has_low)), HLO_EQ, 0);
}

void skip_closed_steps(const mask_site *site, main_loop *sweep)
{
    element_emitter *emitter = site->pipeline->at->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value all = sweep->limit, none = sweep->first, last = plus(ir, all, -1);
    const ir_value is_defined_at_zero = ir_integer(ir, HLO_PRED, false);
    const ir_variable first = ir_local(ir, all), limit = ir_local(ir, none);
    ELEMENT_FOR (emitter, loop, ceiling_divide(sweep->step_count, WARP_SIZE)) {
        const ir_value base = times(ir, element_index(emitter, loop.trip), WARP_SIZE);
        const ir_value step =
            ir_minimum(ir, ir_add(ir, base, element_index(emitter, site->pipeline->lane)), last);
        const ir_value lanes = sync_ballot(ir, openness_of_step(site, step).high);
        IR_IF (ir, is(ir, lanes, HLO_NE, 0)) {
            const ir_value lowest =
                ir_add(ir, base, IR_INTRINSIC(ir, "cttz", lanes, is_defined_at_zero));
            const ir_value above = IR_INTRINSIC(ir, "ctlz", lanes, is_defined_at_zero);
            ir_set(ir, first, ir_minimum(ir, ir_get(ir, first), lowest));
            ir_set(ir, limit,
                   ir_minimum(ir, ir_subtract(ir, plus(ir, base, WARP_SIZE), above), all));
        }
    }
    const ir_value end = ir_get(ir, limit), start = ir_minimum(ir, ir_get(ir, first), end);
    const ir_value skips =
        site->found->mask.maximum ? are_above_floor(site) : ir_integer(ir, HLO_PRED, true);
    sweep->first = ir_select(ir, skips, start, none);
    sweep->limit = ir_select(ir, skips, end, all);
}
