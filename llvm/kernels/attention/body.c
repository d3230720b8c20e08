/* The attention kernel, which is FlashAttention: a block keeps some rows, and sweeps over the
 * columns.
 *
 *     for each of the block's tiles:                                            tiles.c
 *         for each step of the columns that the mask leaves:                    mask.c
 *             scores = rows * keys                                              main_loop.c
 *             emit the weights, and with a softmax raise its maximum            softmax.c
 *             products = products * correction + weights * values               main_loop.c
 *         with split-KV, merge the totals of the tile's blocks                  split_kv.c
 *         emit the outputs from the maximum, the reductions and the products    outputs.c
 *
 * A sink that sums across tiles is in column_product.c or batch_sum.c.
 * On tcgen05, issuer.c takes the place of main_loop.c.
 * A warp has whole rows of the scores, so it needs nothing of the others but the panels. */
#include "llvm/kernels/attention/batch_sum.h"
#include "llvm/kernels/attention/column_product.h"
#include "llvm/kernels/attention/turns.h"

typedef const index_expression *expression;

void scale_row(const warp_tile *product, int row, ir_value scale)
{
    ir_builder *ir = product->emitter->ir;
    for (int i = 0; i < product->sums.count; i++)
        if (row_of_element(product, i) == row)
            ir_set(ir, product->sums.variables[i],
                   ir_multiply(ir, ir_get(ir, product->sums.variables[i]), scale));
}

expression leads_rows(const attention_tile *tile)
{
    index_context *indices = tile->emitter->indices;
    return index_both(
        indices,
        index_below(indices, index_modulo(indices, tile->role->lane, tile->lanes_per_row), 1),
        index_below(indices, tile->role->warp, tile->config->warps_down));
}

/* Warps that lie across have the same scores, and each has its own features of the products.
 * They are numbered downwards first, as a warpgroup's must be. */
static void create_fragments(fragment_sweep *sweep)
{
    const attention_tile *tile = sweep->tile;
    index_context *indices = tile->emitter->indices;
    const kernel_config *config = tile->config;
    const pipeline one_column = {tile->role->at, &(pipeline_plan){.warps = config->warps_down},
                                 .warp =
                                     index_modulo(indices, tile->role->warp, config->warps_down),
                                 .lane = tile->role->lane};
    for (int i = 0; i < tile->found->scores.count; i++)
        sweep->scores[i] = warp_tile_create(&one_column, &tile->tiling->score_engines[i],
                                            config->rows, config->columns, 1);
    for (int i = 0; i < tile->found->products.count; i++) {
        const int features = warp_features(&tile->found->values[i], config);
        sweep->products[i] = warp_tile_create(&one_column, &tile->tiling->product_engines[i],
                                              config->rows, features, 1);
        sweep->products[i].column = index_affine(
            indices, features, index_divide(indices, tile->role->warp, config->warps_down), 0);
    }
    for (int i = 0; config->unit == UNIT_TCGEN05 && i < tile->found->scores.count; i++)
        place_in_tensor_memory(tile, &sweep->scores[i]);
    for (int i = 0; config->unit == UNIT_TCGEN05 && i < tile->found->products.count; i++)
        place_in_tensor_memory(tile, &sweep->products[i]);
}

static void describe_places(attention_tile *tile, const warp_tile *scores)
{
    tile->row_count = 2 * scores->down;
    tile->lanes_per_row = 4;
    tile->warp_row = scores->row;
    tile->run_step = scores->row_step;
    tile->places.count = 0;
    for (int i = 0; i < scores->sums.count; i++) {
        const int row = row_of_element(scores, i);
        tile->local_rows[row] = warp_tile_row(scores, i);
        PUSH(tile->emitter->memory, &tile->places, (score_place){row, warp_tile_column(scores, i)});
    }
}

static void sweep_tile(void *context, attention_tile *tile, step_range steps)
{
    fragment_sweep *sweep = context;
    if (tile->role->is_producer) {
        (tile->role->is_issuer ? issue_steps : load_steps)(sweep, steps);
        return;
    }
    create_fragments(sweep);
    describe_places(tile, sweep->scores);
    begin_softmax(tile);
    if (tile->found->column_product)
        begin_column_sums(tile, steps);
    (tile->config->unit == UNIT_TCGEN05 ? weigh_held_steps : multiply_steps)(sweep, steps);
}

static void finish_tile(void *context, attention_tile *tile)
{
    const fragment_sweep *sweep = context;
    const bool is_split = tile->config->splits > 1;
    end_softmax(tile);
    ELEMENT_IF (tile->emitter, is_split ? hand_in_split(sweep) : tile->emitter->indices->one) {
        if (tile->found->batch_sum) {
            if (is_split)
                merge_batch_sums(tile);
            write_batch_sum(tile);
        } else {
            if (is_split)
                merge_splits(sweep);
            write_outputs(sweep);
        }
    }
}

static void emit_role(pipeline *role, void *context)
{
    element_emitter *emitter = context;
    const kernel_layout *layout = emitter->kernel->layout;
    attention_tile tile = {emitter, layout->problem.findings.attention, layout->attention,
                           &emitter->kernel->config, role};
    fragment_sweep sweep = {&tile};
    for (int i = 0; i < ATTENTION_PIPELINES; i++)
        sweep.pipelines[i] = pipeline_beside(role, &layout->attention->pipelines[i]);
    begin_turns(&tile);
    take_tiles(&tile, &(tile_work){&sweep, sweep_tile, finish_tile});
    end_turns(&tile);
}

void emit_attention_body(const kernel_frame *at)
{
    pipeline_run(at, at->emitter->kernel->layout->attention->pipelines, emit_role, at->emitter);
}
