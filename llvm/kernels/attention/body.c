/* The attention kernel: a block keeps some rows, and sweeps over the columns.
 *
 *     for each step of the columns that the mask leaves:
 *         scores = rows * keys
 *         emit what follows from the scores, in the registers that hold them
 *         if there is a softmax, raise its maximum and scale down all that has been summed
 *         sums += weights; products += weights * values
 *     emit the outputs from the maximum, sums and products
 *
 * A warp has whole rows, so it needs nothing of the others but the panels. */
#include "llvm/kernels/attention/body.h"

#include "base/integer.h"
#include "hlo/builder.h"
#include "llvm/formula.h"
#include "llvm/kernels/attention/mask.h"
#include "llvm/kernels/lines.h"
#include "llvm/scalar.h"
#include "llvm/tensor.h"

#include <math.h>

typedef const index_expression *expression;

/* The scores that a thread has in a step, less those of rows that never exist. */
typedef struct {
    tile_layout points;
    VECTOR(int) elements, rows;
    expressions column_exists;
    expression step;
} step_scores;

static ir_value as_f32(ir_builder *ir, ir_value x)
{
    return ir_reinterpret(ir, x, HLO_F32);
}

/* Its error is far below that of the weights' rounding for the tensor cores. */
static ir_value fast_exp(ir_builder *ir, ir_value x)
{
    return IR_APPLY(ir, "llvm.nvvm.ex2.approx.ftz.f32", HLO_F32, times(ir, as_f32(ir, x), M_LOG2E));
}

/* The subtraction comes first: a huge finite filler would not survive being scaled. */
ir_value softmax_weight(ir_builder *ir, ir_value x, ir_value greatest)
{
    const ir_value base =
        ir_select(ir, is(ir, greatest, HLO_EQ, -INFINITY), like(ir, greatest, 0), greatest);
    return fast_exp(ir, ir_subtract(ir, as_f32(ir, x), base));
}

/* Combines each row's value among its four lanes. The rows go in step, so their shuffles overlap.
 */
static void across_rows(const attention_kernel *kernel,
                        ir_value (*combine)(ir_builder *, ir_value, ir_value), ir_value *values)
{
    ir_builder *ir = kernel->emitter->ir;
    for (int lanes = 1; lanes <= 2; lanes *= 2)
        for (int row = 0; row < kernel->row_count; row++)
            if (kernel->row_exists[row]->high)
                values[row] =
                    combine(ir, values[row], gpu_shuffle_across(ir, values[row], u32(ir, lanes)));
}

static const index_point *point_at(const attention_kernel *kernel, int row, expression column)
{
    return index_point_of(kernel->emitter->indices,
                          (expression[]){kernel->batch, kernel->rows[row], column}, 3);
}

static mask_site site_of(const attention_kernel *kernel)
{
    return (mask_site){kernel->pipeline, kernel->found, kernel->batch, kernel->first_row};
}

/* A step */

static step_scores lay_out_step(const attention_kernel *kernel, expression step)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const attention_findings *found = kernel->found;
    step_scores scores = {.step = step};
    for (int i = 0; i < kernel->scores->sums.count; i++) {
        const int row = row_of_element(kernel->scores, i);
        expression column = index_combine(indices, kernel->config->columns, step,
                                          warp_tile_column(kernel->scores, i));
        expression exists = index_below(indices, column, found->column_count);
        if (kernel->row_exists[row]->high == 0 || exists->high == 0)
            continue;
        PUSH(emitter->memory, &scores.points,
             point_at(kernel, row, index_confine(indices, column, found->column_count)));
        PUSH(emitter->memory, &scores.elements, i);
        PUSH(emitter->memory, &scores.rows, row);
        PUSH(emitter->memory, &scores.column_exists, exists);
    }
    return scores;
}

static void define_scores(const attention_kernel *kernel, const step_scores *scores)
{
    element_emitter *emitter = kernel->emitter;
    const hlo_instructions dots = kernel->found->scores;
    for (int i = 0; i < dots.count; i++) {
        ir_value *values = NEW_ARRAY(emitter->memory, ir_value, scores->points.count);
        for (int j = 0; j < scores->points.count; j++) {
            const ir_variable sum = kernel->scores[i].sums.variables[scores->elements.items[j]];
            values[j] = reduction_finish(emitter->ir, dots.items[i], ir_get(emitter->ir, sum));
        }
        element_define(emitter, dots.items[i], scores->points, values);
    }
}

/* The mask is open throughout the step, and all its columns exist. */
static expression is_plain_step(const attention_kernel *kernel, expression step)
{
    element_emitter *emitter = kernel->emitter;
    const attention_findings *found = kernel->found;
    expression is_whole =
        index_below(emitter->indices, step, found->column_count / kernel->config->columns);
    if (!found->mask.gate)
        return is_whole;
    const mask_site site = site_of(kernel);
    const ir_value is_open = is_step_open(&site, element_index(emitter, step));
    return index_both(emitter->indices, is_whole, as_condition(emitter, is_open));
}

/* Emits some instructions, with `filler` in the columns that do not exist. */
static void emit_filled(const attention_kernel *kernel, const step_scores *scores,
                        hlo_instructions wanted, const double *filler,
                        const carried_values *results)
{
    element_emitter *emitter = kernel->emitter;
    const attention_findings *found = kernel->found;
    define_scores(kernel, scores);
    FOR_EACH (each, &found->swept) {
        if (!is_softmax_weight(*each))
            continue;
        ir_value *values = element_emit(emitter, hlo_operand(*each, 0), scores->points);
        for (int i = 0; i < scores->points.count; i++)
            values[i] =
                ir_reinterpret(emitter->ir, fast_exp(emitter->ir, values[i]), hlo_type_of(*each));
        element_define(emitter, *each, scores->points, values);
    }
    for (int i = 0; i < wanted.count; i++) {
        ir_value *values = element_emit(emitter, wanted.items[i], scores->points);
        for (int j = 0; filler && j < scores->points.count; j++)
            values[j] = element_choose(emitter, scores->column_exists.items[j], values[j],
                                       like(emitter->ir, values[j], *filler));
        carried_set(emitter, results[i], values);
    }
}

/* Most steps need neither the mask nor the filler, so there is a copy of the code without them. */
static carried_values *emit_masked(const attention_kernel *kernel, const step_scores *scores,
                                   hlo_instructions wanted, double filler)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const attention_mask *mask = &kernel->found->mask;
    const int count = scores->points.count;
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, count);
    carried_values *results = NEW_ARRAY(emitter->memory, carried_values, wanted.count);
    for (int i = 0; i < wanted.count; i++) {
        for (int j = 0; j < count; j++)
            values[j] = ir_constant(ir, hlo_type_of(wanted.items[i]), 0);
        results[i] = carry_values(emitter, values, count);
    }
    expression is_plain = is_plain_step(kernel, scores->step);
    if (index_is_constant(is_plain)) {
        emit_filled(kernel, scores, wanted, &filler, results);
        return results;
    }
    ir_branch branch = ir_begin_if(ir, element_condition(emitter, is_plain));
    element_begin_scope(emitter);
    const int64_t whole_steps = kernel->found->column_count / kernel->config->columns;
    const step_scores plain = lay_out_step(
        kernel, element_variable(emitter, element_index(emitter, scores->step), whole_steps));
    if (mask->gate) {
        for (int j = 0; j < count; j++)
            values[j] = like(ir, ir_constant(ir, hlo_type_of(mask->gate), 0), mask->open_value);
        element_define(emitter, mask->gate, plain.points, values);
    }
    emit_filled(kernel, &plain, wanted, NULL, results);
    element_end_scope(emitter);
    ir_else(ir, &branch);
    element_begin_scope(emitter);
    emit_filled(kernel, scores, wanted, &filler, results);
    element_end_scope(emitter);
    ir_end_if(ir, &branch);
    return results;
}

static void scale_row(const attention_kernel *kernel, int row, ir_value scale,
                      bool (*is_scaled)(const attention_findings *, const hlo_instruction *sink))
{
    ir_builder *ir = kernel->emitter->ir;
    const attention_findings *found = kernel->found;
    for (int i = 0; i < found->sums.count; i++) {
        const ir_variable sum = kernel->sums[i].variables[row];
        if (is_scaled(found, found->sums.items[i]))
            ir_set(ir, sum, ir_multiply(ir, ir_get(ir, sum), scale));
    }
    for (int i = 0; i < found->products.count; i++) {
        const warp_tile *tile = &kernel->products[i];
        for (int j = 0; is_scaled(found, found->products.items[i]) && j < tile->sums.count; j++)
            if (row_of_element(tile, j) == row)
                ir_set(ir, tile->sums.variables[j],
                       ir_multiply(ir, ir_get(ir, tile->sums.variables[j]), scale));
    }
}

/* Combines a row's values as a tree, whose operations need not wait for one another. */
static ir_value fold_row(element_emitter *emitter,
                         ir_value (*combine)(ir_builder *, ir_value, ir_value), ir_value start,
                         const step_scores *scores, const ir_value *values, int row)
{
    enum { CHAINS = 4 };
    ir_value chains[CHAINS] = {start};
    for (int i = 0, turn = 1; i < scores->points.count; i++) {
        if (scores->rows.items[i] != row)
            continue;
        ir_value *chain = &chains[turn++ % CHAINS];
        const ir_value term = as_f32(emitter->ir, values[i]);
        *chain = chain->llvm ? combine(emitter->ir, *chain, term) : term;
    }
    for (int i = 1; i < CHAINS && chains[i].llvm; i++)
        chains[0] = combine(emitter->ir, chains[0], chains[i]);
    return chains[0];
}

static void run_softmax(const attention_kernel *kernel, const step_scores *scores)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const attention_findings *found = kernel->found;
    ir_value *values =
        carried_get(emitter, *emit_masked(kernel, scores,
                                          HLO_OPERANDS(hlo_operand(found->maximum, 0)), -INFINITY));
    const ir_value *before = carried_get(emitter, kernel->maximum);
    ir_value greatest[MAX_THREAD_ROWS];
    for (int row = 0; row < kernel->row_count; row++)
        greatest[row] = fold_row(emitter, ir_maximum, before[row], scores, values, row);
    across_rows(kernel, ir_maximum, greatest);
    for (int row = 0; row < kernel->row_count; row++)
        if (kernel->row_exists[row]->high)
            scale_row(kernel, row, softmax_weight(ir, before[row], greatest[row]), is_scaled_sink);
    carried_set(emitter, kernel->maximum, greatest);
    if (!found->exponential)
        return;
    for (int i = 0; i < scores->points.count; i++)
        values[i] =
            ir_reinterpret(ir, softmax_weight(ir, values[i], greatest[scores->rows.items[i]]),
                           hlo_type_of(found->exponential));
    element_define(emitter, found->exponential, scores->points, values);
}

/* In the columns that do not exist the exponential is 0 already. But so are the scores, and a
 * function of those need not be finite. */
static ir_value *emit_scaled(const attention_kernel *kernel, const step_scores *scores,
                             const hlo_instruction *weights)
{
    element_emitter *emitter = kernel->emitter;
    ir_value *values = element_emit(emitter, weights, scores->points);
    for (int i = 0; kernel->found->scales_by_scores && i < scores->points.count; i++)
        values[i] = element_choose(emitter, scores->column_exists.items[i], values[i],
                                   like(emitter->ir, values[i], 0));
    return values;
}

/* The operand of each sum, then of each product. */
static ir_value **make_weights(const attention_kernel *kernel, const step_scores *scores)
{
    element_emitter *emitter = kernel->emitter;
    const attention_findings *found = kernel->found;
    const int count = found->sums.count + found->products.count;
    ir_value **weights = NEW_ARRAY(emitter->memory, ir_value *, count);
    hlo_instructions unscaled = {0};
    if (found->maximum) {
        run_softmax(kernel, scores);
        define_scores(kernel, scores);
    }
    for (int i = 0; i < count; i++) {
        const hlo_instruction *sink = i < found->sums.count
                                          ? found->sums.items[i]
                                          : found->products.items[i - found->sums.count];
        if (is_scaled_sink(found, sink))
            weights[i] = emit_scaled(kernel, scores, hlo_operand(sink, 0));
        else
            PUSH(emitter->memory, &unscaled, hlo_operand(sink, 0));
    }
    const carried_values *made = unscaled.count ? emit_masked(kernel, scores, unscaled, 0) : NULL;
    for (int i = 0; made && i < count; i++)
        weights[i] = weights[i] ? weights[i] : carried_get(emitter, *made++);
    return weights;
}

static void take_step(const attention_kernel *kernel, const pipeline_step *step)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const attention_findings *found = kernel->found;
    const step_scores scores = lay_out_step(kernel, step->number);
    for (int i = 0; i < found->scores.count; i++) {
        const panel own = {&kernel->tiling->own[i], kernel->pipeline->at->shared};
        const panel keys = pipeline_panel(kernel->pipeline, step, i);
        multiply_panels(&kernel->scores[i], 1, own, &keys, false);
    }
    await_tiles(kernel->scores, found->scores.count);
    ir_value *const *weights = make_weights(kernel, &scores);
    for (int i = 0; i < found->products.count; i++) {
        const hlo_type type = kernel->products[i].engine->types[0];
        ir_value *left = NEW_ARRAY(emitter->memory, ir_value, kernel->scores->sums.count);
        for (int j = 0; j < kernel->scores->sums.count; j++)
            left[j] = ir_constant(ir, type, 0);
        for (int j = 0; j < scores.points.count; j++)
            left[scores.elements.items[j]] =
                scalar_convert_unrounded(ir, weights[found->sums.count + i][j], type);
        multiply_values(&kernel->products[i],
                        pack_values(&kernel->products[i], left, kernel->config->columns),
                        pipeline_panel(kernel->pipeline, step, found->scores.count + i));
    }
    for (int i = 0; i < found->sums.count; i++) {
        ir_value *sums = carried_get(emitter, kernel->sums[i]);
        for (int row = 0; row < kernel->row_count; row++)
            sums[row] = fold_row(emitter, ir_add, sums[row], &scores, weights[i], row);
        carried_set(emitter, kernel->sums[i], sums);
    }
    await_tiles(kernel->products, found->products.count);
}

/* The outputs */

static bool takes_every_weight(const attention_findings *found, const hlo_instruction *sink)
{
    return is_scaled_sink(found, sink) && !found->is_guarded[hlo_operand(sink, 0)->id];
}

/* A row of nothing but -inf has the weights exp(-inf + inf), which are NaN. A select that stands
 * between them and a sink is taken to remove them, as it does if it applies the mask again. */
static row_values *finish_rows(const attention_kernel *kernel, int *count)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const attention_findings *found = kernel->found;
    row_values *rows = NEW_ARRAY(emitter->memory, row_values, found->sums.count + 1);
    for (int row = 0; found->exponential && row < kernel->row_count; row++) {
        const ir_value greatest = ir_get(ir, kernel->maximum.variables[row]);
        IR_IF (ir, is(ir, greatest, HLO_EQ, -INFINITY))
            scale_row(kernel, row, like(ir, greatest, NAN), takes_every_weight);
    }
    *count = found->sums.count + (found->maximum != NULL);
    for (int i = 0; i < *count; i++) {
        const bool is_sum = i < found->sums.count;
        const hlo_instruction *reduce = is_sum ? found->sums.items[i] : found->maximum;
        ir_value *values = carried_get(emitter, is_sum ? kernel->sums[i] : kernel->maximum);
        for (int row = 0; row < kernel->row_count; row++)
            values[row] = ir_reinterpret(ir, values[row], hlo_type_of(reduce));
        rows[i] = (row_values){reduce, values};
    }
    return rows;
}

static void write_row(const attention_kernel *kernel, int row, const row_values *reduces, int count)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const matrix_outputs *outputs = &kernel->found->row_outputs;
    expression offset =
        index_combine(indices, kernel->found->row_count, kernel->batch, kernel->rows[row]);
    FOR_EACH (position, &outputs->positions) {
        const hlo_instruction *output = emitter->kernel->tiling->analysis.outputs.items[*position];
        const tile_layout layout =
            layout_at_offsets(emitter, (expressions){&offset, 1}, hlo_sizes(output));
        for (int i = 0; i < count; i++)
            define_hero(emitter, outputs, output, layout, reduces[i].reduce,
                        &reduces[i].values[row]);
        element_store(emitter, kernel->pipeline->at->outputs[*position], output->shape, layout,
                      NULL, element_emit(emitter, output, layout));
    }
}

static void write_outputs(const attention_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const attention_findings *found = kernel->found;
    epilogue work = {.batch = kernel->batch,
                     .row = kernel->first_row,
                     .column = index_constant(indices, 0),
                     .staging = kernel->pipeline->at->shared};
    work.rows = finish_rows(kernel, &work.row_count);
    expression leads = index_below(indices, index_modulo(indices, kernel->pipeline->lane, 4), 1);
    for (int row = 0; found->row_outputs.positions.count && row < kernel->row_count; row++)
        ELEMENT_IF (emitter, index_both(indices, leads, kernel->row_exists[row]))
            write_row(kernel, row, work.rows, work.row_count);
    for (int i = 0; i < found->products.count; i++) {
        work.outputs = &found->outputs[i];
        work.tiles = &kernel->products[i];
        emit_epilogue(kernel->pipeline, &work);
    }
}

/* The sweep */

/* Under a causal mask the last queries have the most to do, so they start first. */
static void locate(attention_kernel *kernel)
{
    index_context *indices = kernel->emitter->indices;
    const attention_findings *found = kernel->found;
    const int64_t tiles_down = kernel->tiling->tile_count / found->batch_count;
    kernel->tile = index_divide(indices, kernel->pipeline->at->block, kernel->config->splits);
    kernel->piece = index_modulo(indices, kernel->pipeline->at->block, kernel->config->splits);
    kernel->batch = index_divide(indices, kernel->tile, tiles_down);
    expression down = index_modulo(indices, kernel->tile, tiles_down);
    if (found->rows_are_queries)
        down = index_affine(indices, -1, down, tiles_down - 1);
    down = element_variable(kernel->emitter, element_index(kernel->emitter, down), tiles_down);
    kernel->first_row = index_affine(indices, kernel->config->rows, down, 0);
}

static main_loop plan_sweep(const attention_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const attention_findings *found = kernel->found;
    main_loop sweep = {.step_count = ceiling_divide(found->column_count, kernel->config->columns)};
    sweep.first = ir_integer(ir, HLO_U32, 0);
    sweep.limit = ir_integer(ir, HLO_U32, sweep.step_count);
    expression zero = index_constant(emitter->indices, 0);
    for (int i = 0; i < MAX_PIPELINE_PANELS; i++)
        sweep.origins[i] = (operand_place){kernel->batch, zero, zero};
    if (found->mask.gate) {
        const mask_site site = site_of(kernel);
        skip_closed_steps(&site, &sweep);
    }
    return sweep;
}

/* Takes the block's share of some steps, which the first `pieces` blocks of the tile divide. */
static void take_steps(const attention_kernel *kernel, main_loop sweep, ir_value pieces)
{
    ir_builder *ir = kernel->emitter->ir;
    if (kernel->config->splits > 1) {
        const ir_value start = sweep.first, steps = ir_subtract(ir, sweep.limit, start);
        ir_value *ends[] = {&sweep.first, &sweep.limit};
        for (int i = 0; i < 2; i++) {
            const ir_value piece = plus(ir, element_index(kernel->emitter, kernel->piece), i);
            const ir_value before = ir_multiply(ir, steps, ir_minimum(ir, piece, pieces));
            *ends[i] = ir_add(ir, start, ir_divide(ir, before, pieces));
        }
    }
    if (kernel->pipeline->is_producer) {
        pipeline_feed(kernel->pipeline, &sweep);
        return;
    }
    PIPELINE_FOR(kernel->pipeline, step, &sweep)
    take_step(kernel, &step);
    pipeline_vacate(kernel->pipeline);
}

static ir_value has_row_below_floor(const attention_kernel *kernel)
{
    ir_builder *ir = kernel->emitter->ir;
    ir_value has_one = ir_integer(ir, HLO_PRED, false);
    for (int row = 0; !kernel->pipeline->is_producer && row < kernel->row_count; row++) {
        const ir_value is_low = ir_compare(ir, HLO_LE, ir_get(ir, kernel->maximum.variables[row]),
                                           emit_mask_floor(kernel->emitter, &kernel->found->mask));
        const ir_value exists = element_condition(kernel->emitter, kernel->row_exists[row]);
        has_one = ir_or(ir, has_one, ir_and(ir, is_low, exists));
    }
    return has_one;
}

/* If a query ends with no score above the mask's floor, the steps before and after count after all.
 */
static void take_all_steps(const attention_kernel *kernel)
{
    enum { OPEN_STEPS, STEPS_BEFORE, STEPS_AFTER, PASSES };
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const attention_findings *found = kernel->found;
    const main_loop open = plan_sweep(kernel);
    const ir_value steps = ir_subtract(ir, open.limit, open.first), zero = like(ir, steps, 0);
    const ir_value pieces = ir_minimum(ir, ir_maximum(ir, steps, like(ir, steps, 1)),
                                       like(ir, steps, kernel->config->splits));
    if (!kernel->pipeline->is_producer)
        pipeline_await_own(kernel->pipeline);
    if (!found->maximum || !mask_has_floor(&found->mask)) {
        take_steps(kernel, open, pieces);
        return;
    }
    IR_FOR (ir, pass, zero, like(ir, zero, PASSES), like(ir, zero, 1)) {
        pass.unroll = 1;
        element_begin_scope(emitter);
        const ir_value is_open = is(ir, pass.counter, HLO_EQ, OPEN_STEPS);
        const ir_value is_before = is(ir, pass.counter, HLO_EQ, STEPS_BEFORE);
        main_loop sweep = open;
        sweep.first =
            ir_select(ir, is_open, open.first, ir_select(ir, is_before, zero, open.limit));
        sweep.limit = ir_select(
            ir, is_open, open.limit,
            ir_select(ir, is_before, open.first, like(ir, zero, (double)open.step_count)));
        take_steps(kernel, sweep, pieces);
        const ir_value goes_on = pipeline_any(kernel->pipeline, has_row_below_floor(kernel));
        pass.counter = ir_select(ir, goes_on, pass.counter, like(ir, zero, PASSES));
        element_end_scope(emitter);
    }
}

static carried_values carry_rows(const attention_kernel *kernel, double start)
{
    ir_value values[MAX_THREAD_ROWS];
    for (int row = 0; row < kernel->row_count; row++)
        values[row] = ir_real(kernel->emitter->ir, HLO_F32, start);
    return carry_values(kernel->emitter, values, kernel->row_count);
}

static void prepare_rows(attention_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const attention_findings *found = kernel->found;
    const kernel_config *tile = kernel->config;
    expression zero = index_constant(indices, 0);
    for (int i = 0; i < found->scores.count; i++) {
        pipeline_fill_own(kernel->pipeline,
                          (panel){&kernel->tiling->own[i], kernel->pipeline->at->shared},
                          (operand_place){kernel->batch, kernel->first_row, zero});
        kernel->scores[i] = warp_tile_create(kernel->pipeline, &kernel->tiling->score_engines[i],
                                             tile->rows, tile->columns, 1);
    }
    for (int i = 0; i < found->products.count; i++)
        kernel->products[i] =
            warp_tile_create(kernel->pipeline, &kernel->tiling->product_engines[i], tile->rows,
                             padded_features(found->values[i].lines), 1);
    kernel->row_count = 2 * kernel->scores->down;
    for (int row = 0; row < kernel->row_count; row++) {
        const int element = row / 2 * kernel->scores->across * FRAGMENT_ELEMENTS + row % 2 * 2;
        expression number =
            index_combine(indices, 1, kernel->first_row, warp_tile_row(kernel->scores, element));
        kernel->rows[row] = index_confine(indices, number, found->row_count);
        kernel->row_exists[row] = index_below(indices, number, found->row_count);

        /* The emitter remembers what these read, so the steps need not read it again. */
        const index_point *point = point_at(kernel, row, zero);
        for (int i = 0; found->rows_are_queries && i < found->by_query.count; i++)
            element_emit(emitter, found->by_query.items[i], (tile_layout){&point, 1});
    }
    kernel->maximum = carry_rows(kernel, -INFINITY);
    for (int row = 0; found->least_maximum && row < kernel->row_count; row++) {
        const index_point *point =
            index_point_of(indices, (expression[]){kernel->batch, kernel->rows[row]}, 2);
        ir_set(emitter->ir, kernel->maximum.variables[row],
               as_f32(emitter->ir,
                      *element_emit(emitter, found->least_maximum, (tile_layout){&point, 1})));
    }
    for (int i = 0; i < found->sums.count; i++)
        kernel->sums[i] = carry_rows(kernel, 0);
}

static void emit_role(pipeline *self, void *context)
{
    attention_kernel *kernel = context;
    element_emitter *emitter = kernel->emitter;
    kernel->pipeline = self;
    locate(kernel);
    if (!self->is_producer)
        prepare_rows(kernel);
    take_all_steps(kernel);
    if (self->is_producer)
        return;

    for (int i = 0; i < kernel->found->sums.count; i++) {
        ir_value *sums = carried_get(emitter, kernel->sums[i]);
        across_rows(kernel, ir_add, sums);
        carried_set(emitter, kernel->sums[i], sums);
    }
    if (kernel->config->splits == 1) {
        write_outputs(kernel);
        return;
    }
    ELEMENT_IF (emitter, hand_in_piece(kernel)) {
        collect_pieces(kernel);
        write_outputs(kernel);
    }
}

void emit_attention_body(const kernel_frame *at)
{
    const plan_tiling *tiling = at->emitter->kernel->tiling;
    attention_kernel kernel = {NULL, at->emitter, tiling->analysis.findings, tiling->attention,
                               &at->emitter->kernel->config};
    pipeline_run(at, &tiling->attention->pipeline, emit_role, &kernel);
}
