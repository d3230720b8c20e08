/* The matrix kernel: a block makes tiles of a dot or convolution, and of its sibling if it has one.
 *
 *     for each tile of the block:
 *         for each step of the depth, as the pipeline brings it:
 *             sums += rows * columns
 *         emit the outputs from the sums
 *
 * Whatever is fused before the product is computed on the way into the pipeline, and whatever is
 * fused after it in the epilogue. */
#include "base/integer.h"
#include "kernel/gemm/layout.h"
#include "llvm/formula.h"
#include "llvm/kernels/matrix/epilogue.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

typedef struct {
    pipeline *pipeline;
    element_emitter *emitter;
    const gemm_findings *findings;
    const gemm_tiling *tiling;
    int product_count;
} product_kernel;

/* A cluster takes tiles one below the other. Its turns go down a band of such rows, then across. */
static epilogue locate(const product_kernel *kernel, expression turn)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const gemm_tile *tile = &kernel->findings->tile;
    const matrix_operand *operands = kernel->findings->operands;
    const int64_t down = ceiling_divide(operands[0].lines, tile->rows) / tile->cluster;
    const int64_t across = ceiling_divide(operands[1].lines, tile->columns);
    const int64_t band = minimum(kernel->tiling->band, down);

    expression in_batch = index_modulo(indices, turn, down * across);
    expression top = index_affine(indices, band, index_divide(indices, in_batch, band * across), 0);
    const ir_value in_band = element_index(emitter, index_modulo(indices, in_batch, band * across));
    ir_value height = like(ir, in_band, (double)band);
    if (down % band)
        height =
            ir_minimum(ir, height, element_index(emitter, index_affine(indices, -1, top, down)));
    const ir_value below_top = ir_remainder(ir, in_band, height);
    expression row =
        element_variable(emitter, ir_add(ir, element_index(emitter, top), below_top), down);
    expression column = element_variable(emitter, ir_divide(ir, in_band, height), across);

    epilogue work = {&kernel->findings->outputs,
                     .batch = index_divide(indices, turn, down * across)};
    work.row = index_affine(indices, tile->rows,
                            index_combine(indices, tile->cluster, row, kernel->pipeline->rank), 0);
    work.column = index_affine(indices, tile->columns, column, 0);
    return work;
}

/* The hardware sums f8 products in fewer bits than f32 has, so each step starts from zero. */
static bool has_short_sums(const matrix_engine *engine)
{
    return engine->accumulator == HLO_F32 && hlo_type_bytes(engine->types[0]) == 1;
}

static main_loop sweep_for(const product_kernel *kernel, const epilogue *work)
{
    const gemm_tile *tile = &kernel->findings->tile;
    main_loop sweep = {.step_count = ceiling_divide(kernel->findings->operands->depth, tile->depth),
                       .overlaps_steps =
                           !has_short_sums(&tile->engine) &&
                           !loads_rows(&tile->engine, kernel->tiling->pipeline.panels)};
    sweep.first = ir_integer(kernel->emitter->ir, HLO_U32, 0);
    sweep.limit = ir_integer(kernel->emitter->ir, HLO_U32, sweep.step_count);
    for (int i = 0; i <= kernel->product_count; i++)
        sweep.origins[i] = (operand_place){work->batch, i ? work->column : work->row,
                                           index_constant(kernel->emitter->indices, 0)};
    return sweep;
}

static warp_tile *create_tiles(const product_kernel *kernel)
{
    const gemm_tile *tile = &kernel->findings->tile;
    warp_tile *tiles = NEW_ARRAY(kernel->emitter->memory, warp_tile, kernel->product_count);
    for (int i = 0; i < kernel->product_count; i++)
        tiles[i] = warp_tile_create(kernel->pipeline, &tile->engine, tile->rows, tile->columns,
                                    tile->warps_across);
    return tiles;
}

static void add_tile(const warp_tile *to, const warp_tile *added)
{
    ir_value *sums = carried_get(to->emitter, to->sums);
    const ir_value *terms = carried_get(to->emitter, added->sums);
    for (int i = 0; i < to->sums.count; i++)
        sums[i] = ir_add(to->emitter->ir, sums[i], terms[i]);
    carried_set(to->emitter, to->sums, sums);
}

/* The sums start as zeros. The first wgmma could overwrite them instead, but ptxas would then keep
 * the last tile's through its epilogue, and spill. */
static warp_tile *multiply(const product_kernel *kernel, const main_loop *sweep)
{
    const int count = kernel->product_count;
    warp_tile *totals = create_tiles(kernel);
    const warp_tile *tiles = has_short_sums(totals->engine) ? create_tiles(kernel) : totals;
    PIPELINE_FOR(kernel->pipeline, step, sweep)
    {
        panel rights[MAX_SIBLING_PRODUCTS];
        for (int i = 0; i < count; i++)
            rights[i] = pipeline_panel(kernel->pipeline, &step, 1 + i);
        multiply_panels(tiles, count, pipeline_panel(kernel->pipeline, &step, 0), rights,
                        tiles == totals);
        if (sweep->overlaps_steps)
            tensor_await_products(kernel->emitter->ir, 1);
        else
            await_tiles(tiles, count);
        for (int i = 0; tiles != totals && i < count; i++)
            add_tile(&totals[i], &tiles[i]);
    }
    if (sweep->overlaps_steps) {
        await_tiles(totals, count);
        pipeline_release_last(kernel->pipeline);
    }
    return totals;
}

static void emit_tile(const product_kernel *kernel, expression turn)
{
    epilogue work = locate(kernel, turn);
    const main_loop sweep = sweep_for(kernel, &work);
    if (kernel->pipeline->is_producer) {
        pipeline_feed(kernel->pipeline, &sweep);
        return;
    }
    work.tiles = multiply(kernel, &sweep);
    if (kernel->tiling->staging_offset == 0)
        pipeline_vacate(kernel->pipeline);
    work.staging =
        shared_at(kernel->emitter, kernel->pipeline->at->shared,
                  index_constant(kernel->emitter->indices, kernel->tiling->staging_offset));
    emit_epilogue(kernel->pipeline, &work);
}

static void emit_tiles(pipeline *self, void *context)
{
    product_kernel *kernel = context;
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const gemm_tile *tile = &kernel->findings->tile;
    kernel->pipeline = self;
    expression first = index_divide(emitter->indices, self->at->block, tile->cluster);
    if (emitter->kernel->blocks == tile->count) {
        emit_tile(kernel, first);
        return;
    }
    const int64_t turns = tile->count / tile->cluster;
    IR_FOR (ir, loop, element_index(emitter, first), ir_integer(ir, HLO_U32, turns),
            ir_integer(ir, HLO_U32, emitter->kernel->blocks / tile->cluster)) {
        loop.unroll = 1;
        element_begin_scope(emitter);
        emit_tile(kernel, element_variable(emitter, loop.counter, turns));
        element_end_scope(emitter);
    }
}

void emit_gemm_body(const kernel_frame *at)
{
    const plan_tiling *tiling = at->emitter->kernel->tiling;
    const gemm_findings *findings = tiling->analysis.findings;
    product_kernel kernel = {NULL, at->emitter, findings, tiling->gemm,
                             findings->outputs.products.count};
    pipeline_run(at, &tiling->gemm->pipeline, emit_tiles, &kernel);
}
