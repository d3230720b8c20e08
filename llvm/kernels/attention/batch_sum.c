#include "llvm/kernels/attention/batch_sum.h"

#include "llvm/kernels/attention/scores.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/epilogue.h"

typedef const index_expression *expression;

static ir_value *make_zeros(const attention_tile *tile, int count)
{
    ir_value *zeros = NEW_ARRAY(tile->emitter->memory, ir_value, count);
    for (int i = 0; i < count; i++)
        zeros[i] = ir_real(tile->emitter->ir, HLO_F32, 0);
    return zeros;
}

void begin_batch_sum(attention_tile *tile)
{
    const int count = tile->config->rows * tile->config->columns / tile->role->threads;
    tile->batch_sums = carry_values(tile->emitter, make_zeros(tile, count), count);
}

static expression slot_of(const attention_tile *tile, expression split)
{
    return index_combine(tile->emitter->indices, tile->config->splits, tile->number, split);
}

void hand_in_batch_sum(const attention_tile *tile)
{
    store_in_slot(tile, slot_of(tile, tile->split), tile->batch_sums);
}

void merge_batch_sums(const attention_tile *tile)
{
    element_emitter *emitter = tile->emitter;
    const int count = tile->batch_sums.count;
    carried_set(emitter, tile->batch_sums, make_zeros(tile, count));
    ELEMENT_FOR (emitter, loop, tile->config->splits) {
        loop.loop.unroll = 1;
        const ir_value *added = load_from_slot(tile, slot_of(tile, loop.trip), count);
        ir_value *sums = carried_get(emitter, tile->batch_sums);
        for (int i = 0; i < count; i++)
            sums[i] = ir_add(emitter->ir, sums[i], added[i]);
        carried_set(emitter, tile->batch_sums, sums);
    }
}

void write_batch_sum(const attention_tile *tile)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const attention_findings *found = tile->found;
    const step_scores scores = lay_out_step(tile, tile->own_step, NULL);
    const ir_value *all = carried_get(emitter, tile->batch_sums);
    ir_value *sums = NEW_ARRAY(emitter->memory, ir_value, scores.points.count);
    expressions offsets = {0}, conditions = {0};
    for (int i = 0; i < scores.points.count; i++) {
        const expression *at = scores.points.items[i]->items;
        expression row = index_combine(indices, found->row_count, tile->summed_batch, at[1]);
        PUSH(emitter->memory, &offsets, index_combine(indices, found->column_count, row, at[2]));
        PUSH(emitter->memory, &conditions,
             index_both(indices, tile->row_exists[row_of(&scores, i)],
                        scores.column_exists.items[i]));
        sums[i] = all[scores.numbers.items[i]];
    }
    FOR_EACH (position, &found->row_outputs.positions) {
        const hlo_instruction *output = emitter->kernel->layout->problem.outputs.items[*position];
        const tile_layout layout = layout_at_offsets(emitter, offsets, hlo_sizes(output));
        define_hero(emitter, &found->row_outputs, output, layout, found->batch_sum, sums);
        element_store(emitter, tile->role->at->outputs[*position], output->shape, layout,
                      conditions.items, element_emit(emitter, output, layout));
    }
}
