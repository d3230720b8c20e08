/* From the totals of a tile of attention to its outputs. */
#include "llvm/formula.h"
#include "llvm/kernels/attention/fragments.h"
#include "llvm/kernels/matrix/epilogue.h"
#include "llvm/tensor.h"

#include <math.h>

typedef const index_expression *expression;

static bool takes_every_weight(const attention_findings *found, const hlo_instruction *sink)
{
    return is_scaled_sink(found, sink) && !found->is_guarded[hlo_operand(sink, 0)->id];
}

/* A row of nothing but -inf has the weights exp(-inf + inf), which are NaN. A select that stands
 * between them and a sink is taken to remove them, as it does if it applies the mask again. */
static void spoil_empty_row(const fragment_sweep *sweep, int row)
{
    const attention_tile *tile = sweep->tile;
    ir_builder *ir = tile->emitter->ir;
    const attention_findings *found = tile->found;
    const ir_value greatest = ir_get(ir, tile->maximum.variables[row]),
                   nan = like(ir, greatest, NAN);
    IR_IF (ir, is(ir, greatest, HLO_EQ, -INFINITY)) {
        for (int i = 0; i < found->reductions.count; i++)
            if (takes_every_weight(found, found->reductions.items[i]))
                ir_set(ir, tile->reductions[i].variables[row], nan);
        for (int i = 0; i < found->products.count; i++)
            if (takes_every_weight(found, found->products.items[i]))
                scale_row(&sweep->products[i], row, nan);
    }
}

static row_values *finish_rows(const fragment_sweep *sweep, int *count)
{
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    const attention_findings *found = tile->found;
    for (int row = 0; found->maximum && row < tile->row_count; row++)
        spoil_empty_row(sweep, row);
    *count = found->reductions.count + (found->maximum != NULL);
    row_values *rows = NEW_ARRAY(emitter->memory, row_values, *count + 1);
    for (int i = 0; i < *count; i++) {
        const bool is_maximum = i == found->reductions.count;
        const hlo_instruction *reduce = is_maximum ? found->maximum : found->reductions.items[i];
        ir_value *values = carried_get(emitter, is_maximum ? tile->maximum : tile->reductions[i]);
        for (int row = 0; row < tile->row_count; row++)
            values[row] = ir_reinterpret(emitter->ir, values[row], hlo_type_of(reduce));
        rows[i] = (row_values){reduce, values};
    }
    return rows;
}

static void write_row(const attention_tile *tile, int row, const row_values *reduces, int count)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const matrix_outputs *outputs = &tile->found->row_outputs;
    expression offset =
        index_combine(indices, tile->found->row_count, tile->batch, tile->rows[row]);
    FOR_EACH (position, &outputs->positions) {
        const hlo_instruction *output = emitter->kernel->layout->problem.outputs.items[*position];
        const tile_layout layout =
            layout_at_offsets(emitter, (expressions){&offset, 1}, hlo_sizes(output));
        for (int i = 0; i < count; i++)
            define_hero(emitter, outputs, output, layout, reduces[i].reduce,
                        &reduces[i].values[row]);
        element_store(emitter, tile->role->at->outputs[*position], output->shape, layout, NULL,
                      element_emit(emitter, output, layout));
    }
}

/* The epilogue takes the warps' parts to be STAGING_BYTES apart. */
LLVMValueRef claim_staging(const attention_tile *tile)
{
    const warp_memory *staging = &tile->tiling->epilogue;
    if (tile->found->staged.count)
        tensor_warp_barrier(tile->emitter->ir);
    return shared_at(tile->emitter, tile->role->at->shared,
                     index_affine(tile->emitter->indices, staging->stride - STAGING_BYTES,
                                  tile->role->warp, staging->offset));
}

void write_outputs(const fragment_sweep *sweep)
{
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const attention_findings *found = tile->found;
    epilogue work = {.batch = tile->batch, .row = tile->first_row, .column = indices->zero};
    work.rows = finish_rows(sweep, &work.row_count);
    for (int row = 0; found->row_outputs.positions.count && row < tile->row_count; row++)
        ELEMENT_IF (emitter, index_both(indices, leads_rows(tile), tile->row_exists[row]))
            write_row(tile, row, work.rows, work.row_count);
    if (found->products.count == 0)
        return;

    work.staging = claim_staging(tile);
    for (int i = 0; i < found->products.count; i++) {
        work.outputs = &found->outputs[i];
        work.tiles = &sweep->products[i];
        emit_epilogue(tile->role, &work);
    }
}
