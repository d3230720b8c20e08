#include "llvm/kernels/matrix/runs.h"

#include "hlo/query.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"

typedef const index_expression *expression;

carried_values begin_run(element_emitter *emitter, const reduced_run *run, int vector)
{
    const int results = hlo_result_count(run->reduce), count = run->is_of_rows * vector * results;
    ir_value *zeros = NEW_ARRAY(emitter->memory, ir_value, count);
    for (int i = 0; i < count; i++)
        zeros[i] = ir_constant(emitter->ir, hlo_result_shape(run->reduce, i % results)->type, 0);
    return carry_values(emitter, zeros, count);
}

/* Combines every `stride`th of some terms in a tree, whose steps do not all wait for each other. */
static ir_value *combine_terms(element_emitter *emitter, const hlo_instruction *reduce,
                               const ir_value *const *terms, int first, int stride, int count)
{
    if (count == 1) {
        ir_value *own = NEW_ARRAY(emitter->memory, ir_value, hlo_result_count(reduce));
        for (int i = 0; i < hlo_result_count(reduce); i++)
            own[i] = terms[i][first];
        return own;
    }
    const int half = count / 2;
    ir_value *totals = combine_terms(emitter, reduce, terms, first, stride, half);
    reduction_step(
        emitter, reduce, totals,
        combine_terms(emitter, reduce, terms, first + half * stride, stride, count - half));
    return totals;
}

/* Among the lanes that differ in the bits from `lowest` up to `limit`. The first has the result. */
static ir_value *finish_across_lanes(element_emitter *emitter, const hlo_instruction *reduce,
                                     ir_value *totals, int lowest, int limit)
{
    const int results = hlo_result_count(reduce);
    ir_value *others = NEW_ARRAY(emitter->memory, ir_value, results);
    for (int bit = lowest; bit < limit; bit *= 2) {
        for (int i = 0; i < results; i++)
            others[i] = gpu_shuffle_across(emitter->ir, totals[i], u32(emitter->ir, bit));
        reduction_step(emitter, reduce, totals, others);
    }
    ir_value *result = reduction_start(emitter, reduce);
    reduction_step(emitter, reduce, result, totals);
    return result;
}

/* totals[i] are the results that the batch's element `i * stride` belongs to. */
static void store_results(const run_batch *batch, const reduced_run *run, ir_value *const *totals,
                          int count, int stride, expression is_first_lane)
{
    element_emitter *emitter = batch->at->emitter;
    tile_layout layout = {0};
    expressions conditions = {0};
    for (ptrdiff_t i = 0; i < count; i++) {
        PUSH(
            emitter->memory, &layout,
            run_result_point(emitter->indices, batch->outputs, run, batch->made.items[i * stride]));
        PUSH(emitter->memory, &conditions,
             index_both(emitter->indices, is_first_lane, batch->conditions[i * stride]));
    }
    const int results = hlo_result_count(run->reduce);
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, count * results);
    for (int i = 0; i < count * results; i++)
        values[i] = totals[i / results][i % results];
    element_define(emitter, run->reduce, layout, values);
    FOR_EACH (position, &run->positions) {
        const hlo_instruction *output = emitter->kernel->layout->problem.outputs.items[*position];
        element_store(emitter, batch->at->outputs[*position], output->shape, layout,
                      conditions.items, element_emit(emitter, output, layout));
    }
}

ir_value *combine_run(element_emitter *emitter, const reduced_run *run,
                      const ir_value *const *terms, int count)
{
    return combine_terms(emitter, run->reduce, terms, 0, 1, count);
}

/* Of two totals, a lane keeps the one that a bit of its number names, and hands over the other. */
static ir_value *trade_totals(const run_batch *batch, const hlo_instruction *reduce, int bit,
                              const ir_value *first, const ir_value *second)
{
    element_emitter *emitter = batch->at->emitter;
    index_context *indices = emitter->indices;
    expression keeps_first =
        index_below(indices, index_modulo(indices, batch->lane, 2L * bit), bit);
    const int results = hlo_result_count(reduce);
    ir_value *kept = NEW_ARRAY(emitter->memory, ir_value, results);
    ir_value *others = NEW_ARRAY(emitter->memory, ir_value, results);
    for (int i = 0; i < results; i++) {
        kept[i] = element_choose(emitter, keeps_first, first[i], second[i]);
        others[i] = gpu_shuffle_across(emitter->ir,
                                       element_choose(emitter, keeps_first, second[i], first[i]),
                                       u32(emitter->ir, bit));
    }
    reduction_step(emitter, reduce, kept, others);
    return kept;
}

void store_among_four(const run_batch *batch, const reduced_run *run, ir_value *totals[4])
{
    element_emitter *emitter = batch->at->emitter;
    const ir_value *lower = trade_totals(batch, run->reduce, 1, totals[0], totals[1]);
    const ir_value *upper = trade_totals(batch, run->reduce, 1, totals[2], totals[3]);
    const ir_value *total = trade_totals(batch, run->reduce, 2, lower, upper);
    ir_value *result = reduction_start(emitter, run->reduce);
    reduction_step(emitter, run->reduce, result, total);
    store_results(batch, run, &result, 1, 1, emitter->indices->one);
}

static void reduce_columns(const run_batch *batch, const reduced_run *run,
                           const ir_value *const *terms)
{
    element_emitter *emitter = batch->at->emitter;
    const int vectors = batch->made.count / batch->vector;
    const int lanes = (int)index_depth(run->reduce) / batch->vector;
    ir_value **totals = NEW_ARRAY(emitter->memory, ir_value *, vectors);
    for (int i = 0; i < vectors; i++) {
        totals[i] = combine_terms(emitter, run->reduce, terms, i * batch->vector, 1, batch->vector);
        totals[i] = finish_across_lanes(emitter, run->reduce, totals[i], 1, lanes);
    }
    store_results(
        batch, run, totals, vectors, batch->vector,
        index_below(emitter->indices, index_modulo(emitter->indices, batch->lane, lanes), 1));
}

static void reduce_rows(const run_batch *batch, const reduced_run *run, carried_values carried,
                        const ir_value *const *terms)
{
    element_emitter *emitter = batch->at->emitter;
    index_context *indices = emitter->indices;
    const ptrdiff_t results = hlo_result_count(run->reduce);
    expression is_first = index_below(indices, batch->number, 1);
    ir_value *so_far = carried_get(emitter, carried);
    ir_value **totals = NEW_ARRAY(emitter->memory, ir_value *, batch->vector);
    for (int i = 0; i < batch->vector; i++) {
        const ir_value *own = combine_terms(emitter, run->reduce, terms, i, batch->vector,
                                            batch->made.count / batch->vector);
        totals[i] = &so_far[i * results];
        reduction_step(emitter, run->reduce, totals[i], own);
        for (int j = 0; j < results; j++)
            totals[i][j] = element_choose(emitter, is_first, own[j], totals[i][j]);
    }
    carried_set(emitter, carried, so_far);
    ELEMENT_IF (
        emitter,
        index_below(indices, index_affine(indices, -1, batch->number, batch->count - 1), 1)) {
        for (int i = 0; i < batch->vector; i++)
            totals[i] = finish_across_lanes(emitter, run->reduce, totals[i], batch->lanes_across,
                                            WARP_SIZE);
        store_results(batch, run, totals, batch->vector, 1,
                      index_below(indices, batch->lane, batch->lanes_across));
    }
}

void reduce_batch(const run_batch *batch, const reduced_run *run, carried_values carried,
                  const ir_value *const *terms)
{
    if (run->is_of_rows)
        reduce_rows(batch, run, carried, terms);
    else
        reduce_columns(batch, run, terms);
}
