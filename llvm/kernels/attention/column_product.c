#include "llvm/kernels/attention/column_product.h"

#include "llvm/formula.h"
#include "llvm/kernels/matrix/epilogue.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

/* The tiles are taken from the last to the first, which under a causal mask needs every step. */
static expression is_first_visit(const attention_tile *tile)
{
    index_context *indices = tile->emitter->indices;
    const int64_t last_row = (tile->tiling->tiles_down - 1) * tile->config->rows;
    return index_below(indices, index_affine(indices, 1, tile->first_row, -last_row), 1);
}

static expression is_later_visit(const attention_tile *tile)
{
    return index_below(tile->emitter->indices, tile->first_row,
                       (tile->tiling->tiles_down - 1) * tile->config->rows);
}

/* Sums */

static warp_tile create_sums(const attention_tile *tile)
{
    index_context *indices = tile->emitter->indices;
    const int across = column_warps_across(tile->config), down = tile->config->warps_down / across;
    const int features = column_features(tile->found) / across;
    const pipeline one_column = {tile->role->at, &(pipeline_plan){.warps = down},
                                 .warp = index_modulo(indices, tile->role->warp, down),
                                 .lane = tile->role->lane};
    warp_tile sums =
        warp_tile_create(&one_column, &tile->tiling->product_engines[tile->found->column_weights],
                         tile->config->columns, features, 1);
    sums.column = index_affine(indices, features, index_divide(indices, tile->role->warp, down), 0);
    return sums;
}

static expression slot_of(const attention_tile *tile, expression step)
{
    return index_combine(tile->emitter->indices, count_steps(tile), tile->role->at->block, step);
}

void begin_column_sums(const attention_tile *tile, step_range steps)
{
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    if (!tile->found->mask.gate || tile->tiling->tiles_down == 1)
        return;
    ELEMENT_IF (emitter, is_first_visit(tile)) {
        const warp_tile zeros = create_sums(tile);
        ELEMENT_FOR (emitter, loop, count_steps(tile)) {
            loop.loop.unroll = 1;
            const ir_value step = element_index(emitter, loop.trip);
            const ir_value is_early = ir_compare(ir, HLO_LT, step, steps.first);
            const ir_value is_late = ir_compare(ir, HLO_GE, step, steps.limit);
            ELEMENT_IF (emitter, as_condition(emitter, ir_or(ir, is_early, is_late)))
                store_in_slot(tile, slot_of(tile, loop.trip), zeros.sums);
        }
    }
}

static LLVMValueRef fetched_at(const attention_tile *tile, int first)
{
    index_context *indices = tile->emitter->indices;
    const warp_memory *memory = &tile->tiling->epilogue;
    expression bytes =
        index_affine(indices, WIDEST_ACCESS_BYTES, tile->role->lane,
                     memory->offset + first / SLOT_VECTOR * WARP_SIZE * WIDEST_ACCESS_BYTES);
    return shared_at(tile->emitter, tile->role->at->shared,
                     index_combine(indices, memory->stride, tile->role->warp, bytes));
}

void fetch_column_sums(const attention_tile *tile, expression step)
{
    element_emitter *emitter = tile->emitter;
    const int count = fetched_sum_bytes(tile->found, tile->config) / WARP_SIZE / (int)sizeof(float);
    if (count == 0)
        return;
    ELEMENT_IF (emitter, is_later_visit(tile)) {
        for (int i = 0; i < count; i += SLOT_VECTOR)
            tensor_copy(emitter->ir, fetched_at(tile, i),
                        address_in_slot(tile, slot_of(tile, step), count, i), WIDEST_ACCESS_BYTES,
                        ir_integer(emitter->ir, HLO_U32, WIDEST_ACCESS_BYTES));
        tensor_commit_copies(emitter->ir);
    }
}

static ir_value *load_sums(const attention_tile *tile, expression step, int count)
{
    ir_builder *ir = tile->emitter->ir;
    if (fetched_sum_bytes(tile->found, tile->config) == 0)
        return load_from_slot(tile, slot_of(tile, step), count);
    ir_value *values = NEW_ARRAY(tile->emitter->memory, ir_value, count);
    tensor_await_copies(ir, 0);
    for (int i = 0; i < count; i += SLOT_VECTOR)
        gpu_load(ir, fetched_at(tile, i), HLO_F32, SLOT_VECTOR, false, &values[i]);
    return values;
}

/* Weights */

/* Rows past the last may have any weights, which must not reach the sums. */
static void store_slice(const column_step *self, int fragment, int slice, const ir_value *packed)
{
    const attention_tile *tile = self->tile;
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    ir_value words[LEFT_WORDS];
    for (int i = 0; i < LEFT_WORDS; i++)
        words[i] = element_choose(emitter, tile->row_exists[2 * fragment + i % 2], packed[i],
                                  like(ir, packed[i], 0));
    expression lane = tile->role->lane;
    if (target_has(ir->target, FEATURE_STMATRIX)) {
        expression row = index_combine(
            indices, 1, index_modulo(indices, lane, FRAGMENT_ROWS),
            index_affine(indices, 1, tile->warp_row, (int64_t)fragment * tile->run_step));
        expression column =
            index_affine(indices, FRAGMENT_COLUMNS, index_divide(indices, lane, FRAGMENT_ROWS),
                         (int64_t)slice * 2 * FRAGMENT_COLUMNS);
        tensor_store_matrices(ir, panel_address(emitter, self->weights, column, row), words);
        return;
    }
    for (int i = 0; i < LEFT_WORDS; i++) {
        expression column = index_affine(indices, 2, index_modulo(indices, lane, 4),
                                         (int64_t)(2 * slice + i / 2) * FRAGMENT_COLUMNS);
        expression row = tile->local_rows[2 * fragment + i % 2];
        gpu_store(ir, panel_address(emitter, self->weights, column, row), &words[i], 1);
    }
}

column_step share_weights(const attention_tile *tile, expression step, packed_values weights,
                          ir_value steps_taken)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const panel_plan *planned = &tile->tiling->column_product.weights;
    const int buffers = tile->tiling->column_product.buffers, down = tile->row_count / 2;
    expression buffer =
        element_variable(emitter, masked(emitter->ir, steps_taken, (uint64_t)buffers - 1), buffers);
    LLVMValueRef base = shared_at(emitter, tile->role->at->shared,
                                  index_affine(indices, planned->bytes, buffer, 0));
    const column_step self = {tile, step, create_sums(tile), {planned, base}};
    for (int i = 0; i < weights.count / LEFT_WORDS; i++)
        store_slice(&self, i % down, i / down, &weights.items[(ptrdiff_t)i * LEFT_WORDS]);
    if (tile->config->unit == UNIT_WGMMA)
        tensor_publish_shared(emitter->ir);
    return self;
}

void start_column_product(const column_step *self, LLVMValueRef own)
{
    const attention_tile *tile = self->tile;
    element_emitter *emitter = tile->emitter;
    ELEMENT_IF (emitter, is_later_visit(tile))
        carried_set(emitter, self->sums.sums, load_sums(tile, self->step, self->sums.sums.count));
    pipeline_barrier(tile->role);
    multiply_panels(&self->sums, 1, self->weights,
                    &(panel){&tile->tiling->column_product.rows, own}, true);
}

void finish_column_product(const column_step *self)
{
    const attention_tile *tile = self->tile;
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    await_tiles(&self->sums, 1);
    expression past_first_row = index_affine(indices, 1, tile->first_row, -1);
    ELEMENT_IF (emitter, index_below(indices, past_first_row, tile->found->row_count))
        store_in_slot(tile, slot_of(tile, self->step), self->sums.sums);
    ELEMENT_IF (emitter, index_below(indices, tile->first_row, 1)) {
        expression row = index_affine(indices, tile->config->columns, self->step, 0);
        LLVMValueRef staging = claim_staging(tile);
        emit_epilogue(tile->role, &(epilogue){&tile->found->column_outputs, &self->sums,
                                              tile->batch, row, indices->zero, staging});
    }
}
