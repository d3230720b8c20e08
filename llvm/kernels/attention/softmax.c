#include "llvm/kernels/attention/softmax.h"

#include "hlo/query.h"
#include "kernel/attention/scale.h"
#include "llvm/formula.h"
#include "llvm/kernels/attention/mask.h"
#include "llvm/kernels/attention/paired.h"
#include "llvm/kernels/attention/scores.h"
#include "llvm/kernels/lines.h"
#include "llvm/sync.h"

#include <math.h>

typedef const index_expression *expression;

/* Can each even one be taken together with the next? */
static bool are_in_pairs(const step_scores *scores)
{
    return scores->tile->config->unit == UNIT_TCGEN05 &&
           scores->points.count == scores->tile->places.count;
}

/* Arithmetic */

static ir_value finite_or_zero(ir_builder *ir, ir_value greatest)
{
    return ir_select(ir, is(ir, greatest, HLO_EQ, -INFINITY), like(ir, greatest, 0), greatest);
}

/* The subtraction comes first: a huge finite filler would not survive being scaled. */
ir_value softmax_weight(ir_builder *ir, ir_value x, ir_value greatest)
{
    return fast_exp(ir, ir_subtract(ir, as_f32(ir, x), finite_or_zero(ir, greatest)));
}

ir_value reduce_pair(ir_builder *ir, hlo_opcode reducer, ir_value x, ir_value y)
{
    return (reducer == HLO_ADD       ? ir_add
            : reducer == HLO_MAXIMUM ? ir_maximum
                                     : ir_minimum)(ir, x, y);
}

double reduce_identity(hlo_opcode reducer)
{
    return reducer == HLO_ADD ? 0 : reducer == HLO_MAXIMUM ? -INFINITY : INFINITY;
}

/* Combines a row's values as a tree, whose operations need not wait for one another. */
static ir_value fold_row(const step_scores *scores, hlo_opcode reducer, const ir_value *values,
                         int row)
{
    enum { CHAINS = 4 };
    ir_builder *ir = scores->tile->emitter->ir;
    ir_value chains[CHAINS] = {0};
    for (int i = 0, turn = 0; i < scores->points.count; i++) {
        if (row_of(scores, i) != row)
            continue;
        ir_value *chain = &chains[turn++ % CHAINS];
        const ir_value term = as_f32(ir, values[i]);
        if (reducer == HLO_ADD && chain->llvm && are_in_pairs(scores)) {
            add_pairs(ir, chain, &values[i++]);
            turn++;
            continue;
        }
        *chain = chain->llvm ? reduce_pair(ir, reducer, *chain, term) : term;
    }
    for (int apart = 1; apart < CHAINS; apart *= 2)
        for (int i = 0; i < CHAINS && chains[i + apart].llvm; i += 2 * apart)
            chains[i] = reduce_pair(ir, reducer, chains[i], chains[i + apart]);
    return chains[0].llvm ? chains[0] : ir_real(ir, HLO_F32, reduce_identity(reducer));
}

/* Combines each row's value among its lanes. The rows go in step, so their shuffles overlap. */
static void across_lanes(const attention_tile *tile, hlo_opcode reducer, ir_value *values)
{
    ir_builder *ir = tile->emitter->ir;
    for (int lanes = 1; lanes < tile->lanes_per_row; lanes *= 2)
        for (int row = 0; row < tile->row_count; row++)
            if (tile->row_exists[row]->high)
                values[row] = reduce_pair(ir, reducer, values[row],
                                          gpu_shuffle_across(ir, values[row], u32(ir, lanes)));
}

/* The online softmax */

/* A row's first scores never take the polynomial, which loses a NaN. So they are made NaN where the
 * maximum is, or is infinite. */
static void exponentiate_in_pairs(const step_scores *scores, carried_values bases, ir_value slope,
                                  ir_value *offsets, const ir_value *greatest, ir_value *weights)
{
    enum { FRAGMENT_SCORES = 4 };
    const attention_tile *tile = scores->tile;
    ir_builder *ir = tile->emitter->ir;
    const int share = tile->tiling->polynomial_eighths;
    for (int row = 0; share && row < tile->row_count; row++)
        offsets[row] = times_plus(ir, finite_or_zero(ir, greatest[row]), 0, offsets[row]);
    for (int i = 0; i < bases.count; i += 2) {
        const int fragment = i / FRAGMENT_SCORES % (tile->config->columns / FRAGMENT_COLUMNS);
        for (int j = i; j < i + 2; j++)
            weights[j] = as_f32(ir, ir_get(ir, bases.variables[j]));
        exponentiate_pair(ir, &weights[i], slope, offsets[row_of(scores, i)],
                          fragment * share % 8 >= 8 - share);
    }
}

/* exp(y * scale - m) as exp2(fma(y, scale * log2(e), -m * log2(e))), which is one instruction
 * before the exponential. Rounding the last term moves a row's weights together, by 2^-24 of it, so
 * a warp with a larger maximum than MODERATE subtracts first. */
static void exponentiate(const step_scores *scores, carried_values bases, ir_value scale,
                         const ir_value *greatest, ir_value *weights)
{
    enum { MODERATE = 256 };
    const attention_tile *tile = scores->tile;
    ir_builder *ir = tile->emitter->ir;
    ir_value is_moderate = ir_integer(ir, HLO_PRED, true);
    for (int row = 0; row < tile->row_count; row++)
        if (tile->row_exists[row]->high)
            is_moderate = ir_and(ir, is_moderate,
                                 is(ir, IR_INTRINSIC(ir, "fabs", greatest[row]), HLO_LE, MODERATE));
    const ir_value subtracts_first = is(ir, sync_ballot(ir, ir_not(ir, is_moderate)), HLO_NE, 0);
    IR_IF (ir, subtracts_first) {
        for (int i = 0; i < bases.count; i++) {
            const ir_value base = ir_get(ir, bases.variables[i]);
            const ir_value x = ir_multiply(ir, as_f32(ir, base), scale);
            const ir_value difference =
                ir_subtract(ir, x, finite_or_zero(ir, greatest[row_of(scores, i)]));
            ir_set(ir, bases.variables[i], ir_reinterpret(ir, difference, base.type));
        }
    }
    const ir_value slope =
        times(ir, ir_select(ir, subtracts_first, like(ir, scale, 1), scale), M_LOG2E);
    ir_value offsets[MAX_THREAD_ROWS];
    for (int row = 0; row < tile->row_count; row++)
        offsets[row] =
            ir_select(ir, subtracts_first, like(ir, scale, 0), times(ir, greatest[row], -M_LOG2E));
    if (are_in_pairs(scores)) {
        exponentiate_in_pairs(scores, bases, slope, offsets, greatest, weights);
        return;
    }
    for (int i = 0; i < bases.count; i++)
        weights[i] = fast_exp2(ir, ir_multiply_add(ir, as_f32(ir, ir_get(ir, bases.variables[i])),
                                                   slope, offsets[row_of(scores, i)]));
}

/* The reference follows a maximum that has left it behind by more than the slack. It replaces the
 * maximum in `greatest`, and what it was is returned. */
static const ir_value *move_reference(const attention_tile *tile, ir_value *greatest)
{
    ir_builder *ir = tile->emitter->ir;
    const ir_value *before = carried_get(tile->emitter, tile->reference);
    for (int row = 0; row < tile->row_count; row++) {
        const ir_value stays =
            ir_compare(ir, HLO_LE, greatest[row], plus(ir, before[row], tile->tiling->slack));
        greatest[row] = ir_select(ir, stays, before[row], greatest[row]);
    }
    carried_set(tile->emitter, tile->reference, greatest);
    return before;
}

/* On tcgen05, one of exactly 1 saves a trip to tensor memory. */
static ir_value correction(const attention_tile *tile, ir_value before, ir_value after)
{
    ir_builder *ir = tile->emitter->ir;
    const ir_value weight = softmax_weight(ir, before, after);
    if (tile->config->unit != UNIT_TCGEN05)
        return weight;
    return ir_select(ir, ir_compare(ir, HLO_EQ, before, after), like(ir, weight, 1), weight);
}

/* Raises the maximum, and gives the emitter the exponential. */
static void run_softmax(const step_scores *scores, ir_value *corrections)
{
    const attention_tile *tile = scores->tile;
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    const attention_findings *found = tile->found;
    const scaled_scores scaled = find_scale(found);
    wanted_values wanted = {hlo_operand(found->maximum, 0), -INFINITY, scaled.base};
    expression is_plain = emit_masked(scores, &wanted, 1);
    const ir_value scale = element_choose(emitter, is_plain, ir_real(ir, HLO_F32, scaled.scale),
                                          ir_real(ir, HLO_F32, 1));

    ir_value *values = carried_get(emitter, wanted.values), greatest[MAX_THREAD_ROWS];
    const ir_value *before = carried_get(emitter, tile->maximum);
    for (int row = 0; row < tile->row_count; row++)
        greatest[row] = fold_row(scores, HLO_MAXIMUM, values, row);
    across_lanes(tile, HLO_MAXIMUM, greatest);
    for (int row = 0; row < tile->row_count; row++)
        greatest[row] = ir_maximum(ir, before[row], ir_multiply(ir, greatest[row], scale));
    carried_set(emitter, tile->maximum, greatest);
    if (tile->tiling->slack > 0)
        before = move_reference(tile, greatest);
    for (int row = 0; row < tile->row_count; row++)
        if (tile->row_exists[row]->high)
            corrections[row] = correction(tile, before[row], greatest[row]);
    if (tile->correct_early)
        tile->correct_early(tile->context, corrections);

    exponentiate(scores, wanted.values, scale, greatest, values);
    for (int i = 0; i < scores->points.count; i++)
        values[i] = ir_reinterpret(ir, values[i], hlo_type_of(found->exponential));
    element_define(emitter, found->exponential, scores->points, values);
}

/* Sinks */

/* In the columns that do not exist the exponential is 0 already. But so are the scores, and a
 * function of those need not be finite. */
static ir_value *emit_scaled(const step_scores *scores, const hlo_instruction *weights)
{
    element_emitter *emitter = scores->tile->emitter;
    ir_value *values = element_emit(emitter, weights, scores->points);
    for (int i = 0; scores->tile->found->scales_by_scores && i < scores->points.count; i++)
        values[i] = element_choose(emitter, scores->column_exists.items[i], values[i],
                                   like(emitter->ir, values[i], 0));
    return values;
}

/* Packing rounds a product's weights, so a last conversion is left to it. */
static const hlo_instruction *terms_of(const hlo_instruction *sink)
{
    const hlo_instruction *terms = hlo_operand(sink, 0);
    const bool is_packed = sink->opcode == HLO_DOT && hlo_type_bits(hlo_type_of(terms)) == 16 &&
                           hlo_type_of(terms) == hlo_type_of(hlo_operand(sink, 1));
    return is_packed && terms->opcode == HLO_CONVERT &&
                   hlo_type_of(hlo_operand(terms, 0)) == HLO_F32
               ? hlo_operand(terms, 0)
               : terms;
}

enum { MAX_SINKS = MAX_SWEPT_REDUCTIONS + MAX_SWEPT_PRODUCTS };

/* Weights that are made on two paths are packed on each, or else all would be held as f32 where
 * those meet. With a lookahead, the last step's words are still in use. */
static const matrix_engine *packs_early_for(const step_scores *scores, int product)
{
    const attention_tile *tile = scores->tile;
    const matrix_engine *engine = &tile->tiling->product_engines[product];
    const bool packs = engine->unit != UNIT_TCGEN05 && hlo_type_bytes(engine->types[0]) == 2 &&
                       !tile->config->lookahead && tile->row_count == 2 &&
                       tile->found->weight_parts[product] == 1 &&
                       scores->points.count == tile->places.count &&
                       !is_scaled_sink(tile->found, tile->found->products.items[product]);
    return packs ? engine : NULL;
}

/* The operand of each reduction, then of each product. */
static void emit_terms(const step_scores *scores, ir_value *terms[MAX_SINKS])
{
    const attention_findings *found = scores->tile->found;
    const int reductions = found->reductions.count, count = reductions + found->products.count;
    wanted_values unscaled[MAX_SINKS];
    int unscaled_count = 0;
    for (int i = 0; i < count; i++) {
        const hlo_instruction *sink =
            i < reductions ? found->reductions.items[i] : found->products.items[i - reductions];
        const hlo_instruction *operand = terms_of(sink);
        terms[i] = is_scaled_sink(found, sink) ? emit_scaled(scores, operand) : NULL;
        if (!terms[i])
            unscaled[unscaled_count++] = (wanted_values){
                operand, i < reductions ? reduce_identity(reducer_of(sink)) : 0, operand,
                i < reductions ? NULL : packs_early_for(scores, i - reductions)};
    }
    if (unscaled_count)
        emit_masked(scores, unscaled, unscaled_count);
    for (int i = 0, next = 0; i < count; i++)
        terms[i] =
            terms[i] ? terms[i] : carried_get(scores->tile->emitter, unscaled[next++].values);
}

static void add_terms(const step_scores *scores, int number, const ir_value *terms,
                      const ir_value *corrections)
{
    const attention_tile *tile = scores->tile;
    ir_builder *ir = tile->emitter->ir;
    const hlo_instruction *reduce = tile->found->reductions.items[number];
    for (int row = 0; row < tile->row_count; row++) {
        if (tile->row_exists[row]->high == 0)
            continue;
        const ir_variable total = tile->reductions[number].variables[row];
        const ir_value added = fold_row(scores, reducer_of(reduce), terms, row),
                       before = ir_get(ir, total);
        ir_set(ir, total,
               is_scaled_sink(tile->found, reduce)
                   ? ir_multiply_add(ir, before, corrections[row], added)
                   : reduce_pair(ir, reducer_of(reduce), before, added));
    }
}

/* sum(x * y), where nothing else wants the products and all columns exist: as multiply-adds. */
static bool is_sum_of_products(const attention_tile *tile, const hlo_instruction *reduce)
{
    const hlo_instruction *terms = hlo_operand(reduce, 0);
    return is_scaled_sink(tile->found, reduce) && terms->opcode == HLO_MULTIPLY &&
           hlo_type_of(terms) == HLO_F32 && terms->users.count == 1 &&
           tile->found->column_count % tile->config->columns == 0;
}

static void add_products(const step_scores *scores, int number, const ir_value *corrections)
{
    const attention_tile *tile = scores->tile;
    ir_builder *ir = tile->emitter->ir;
    const hlo_instruction *terms = hlo_operand(tile->found->reductions.items[number], 0);
    const ir_value *left = element_emit(tile->emitter, hlo_operand(terms, 0), scores->points);
    const ir_value *right = element_emit(tile->emitter, hlo_operand(terms, 1), scores->points);
    ir_value *totals = carried_get(tile->emitter, tile->reductions[number]);
    for (int row = 0; row < tile->row_count; row++)
        if (corrections[row].llvm)
            totals[row] = ir_multiply(ir, totals[row], corrections[row]);
    for (int i = 0; i < scores->points.count; i++)
        totals[row_of(scores, i)] =
            ir_multiply_add(ir, left[i], right[i], totals[row_of(scores, i)]);
    carried_set(tile->emitter, tile->reductions[number], totals);
}

static void store_scores(const step_scores *scores)
{
    const attention_tile *tile = scores->tile;
    element_emitter *emitter = tile->emitter;
    expression *conditions = NEW_ARRAY(emitter->memory, expression, scores->points.count);
    for (int i = 0; i < scores->points.count; i++)
        conditions[i] = index_both(emitter->indices, tile->row_exists[row_of(scores, i)],
                                   scores->column_exists.items[i]);
    FOR_EACH (position, &tile->found->stored) {
        const hlo_instruction *output = emitter->kernel->layout->problem.outputs.items[*position];
        element_store(emitter, tile->role->at->outputs[*position], output->shape, scores->points,
                      conditions, element_emit(emitter, output, scores->points));
    }
}

static void add_to_batch_sums(const step_scores *scores)
{
    const attention_tile *tile = scores->tile;
    ir_builder *ir = tile->emitter->ir;
    wanted_values wanted = {batch_terms(tile->found), 0, batch_terms(tile->found)};
    emit_masked(scores, &wanted, 1);
    const ir_value *terms = carried_get(tile->emitter, wanted.values);
    for (int i = 0; i < scores->points.count; i++) {
        const ir_variable sum = tile->batch_sums.variables[scores->numbers.items[i]];
        ir_set(ir, sum, ir_add(ir, ir_get(ir, sum), terms[i]));
    }
}

step_weights weigh_step(const attention_tile *tile, expression step, ir_value *const *accumulators)
{
    element_emitter *emitter = tile->emitter;
    const attention_findings *found = tile->found;
    const step_scores scores = lay_out_step(tile, step, accumulators);
    step_weights made = {0};
    if (found->maximum)
        run_softmax(&scores, made.corrections);
    if (found->scales_by_scores || found->stored.count || (found->maximum && found->staged.count))
        define_step(&scores);
    store_scores(&scores);
    if (found->batch_sum)
        add_to_batch_sums(&scores);

    ir_value *terms[MAX_SINKS];
    emit_terms(&scores, terms);
    for (int i = 0; i < found->reductions.count; i++)
        if (is_sum_of_products(tile, found->reductions.items[i]))
            add_products(&scores, i, made.corrections);
        else
            add_terms(&scores, i, terms[i], made.corrections);
    for (int i = 0; i < found->products.count; i++) {
        ir_value *own = terms[found->reductions.count + i];
        made.are_packed[i] = packs_early_for(&scores, i) != NULL;
        if (made.are_packed[i]) {
            made.weights[i] = own;
            continue;
        }
        made.weights[i] = NEW_ARRAY(emitter->memory, ir_value, tile->places.count);
        for (int j = 0; j < tile->places.count; j++)
            made.weights[i][j] = ir_constant(emitter->ir, own->type, 0);
        for (int j = 0; j < scores.points.count; j++)
            made.weights[i][scores.numbers.items[j]] = own[j];
    }
    return made;
}

/* The ends of a sweep */

static carried_values carry_rows(const attention_tile *tile, double start)
{
    ir_value values[MAX_THREAD_ROWS];
    for (int row = 0; row < tile->row_count; row++)
        values[row] = ir_real(tile->emitter->ir, HLO_F32, start);
    return carry_values(tile->emitter, values, tile->row_count);
}

void begin_softmax(attention_tile *tile)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const attention_findings *found = tile->found;
    tile->maximum = carry_rows(tile, -INFINITY);
    for (int i = 0; i < found->reductions.count; i++)
        tile->reductions[i] =
            carry_rows(tile, reduce_identity(reducer_of(found->reductions.items[i])));
    for (int row = 0; row < tile->row_count; row++) {
        expression number = index_combine(indices, 1, tile->first_row, tile->local_rows[row]);
        tile->rows[row] = index_confine(indices, number, found->row_count);
        tile->row_exists[row] = index_below(indices, number, found->row_count);

        /* The emitter remembers what these read, so the steps need not read it again. */
        const index_point *point = score_point(tile, tile->rows[row], indices->zero);
        for (int i = 0; found->rows_are_queries && i < found->by_query.count; i++)
            element_emit(emitter, found->by_query.items[i], (tile_layout){&point, 1});
        if (!found->least_maximum)
            continue;
        point = index_point_of(indices, point->items, 2);
        const ir_value *least =
            element_emit(emitter, found->least_maximum, (tile_layout){&point, 1});
        ir_set(emitter->ir, tile->maximum.variables[row], as_f32(emitter->ir, *least));
    }
    tile->reference = carry_values(emitter, carried_get(emitter, tile->maximum), tile->row_count);
}

void catch_up_with_maximum(const attention_tile *tile, ir_value corrections[MAX_THREAD_ROWS])
{
    ir_builder *ir = tile->emitter->ir;
    for (int row = 0; row < tile->row_count; row++) {
        corrections[row] = (ir_value){0};
        if (tile->tiling->slack == 0)
            continue;
        const ir_value reference = ir_get(ir, tile->reference.variables[row]);
        corrections[row] = correction(tile, reference, ir_get(ir, tile->maximum.variables[row]));
        for (int i = 0; i < tile->found->reductions.count; i++) {
            const ir_variable total = tile->reductions[i].variables[row];
            if (is_scaled_sink(tile->found, tile->found->reductions.items[i]))
                ir_set(ir, total, ir_multiply(ir, ir_get(ir, total), corrections[row]));
        }
    }
}

void end_softmax(const attention_tile *tile)
{
    for (int i = 0; i < tile->found->reductions.count; i++) {
        ir_value *totals = carried_get(tile->emitter, tile->reductions[i]);
        across_lanes(tile, reducer_of(tile->found->reductions.items[i]), totals);
        carried_set(tile->emitter, tile->reductions[i], totals);
    }
}
