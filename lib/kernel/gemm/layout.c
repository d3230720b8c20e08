#include "kernel/gemm/layout.h"

#include "base/integer.h"

/* The tiles that are in work at one time then make a rough square, which reads the least. */
enum { BAND_ROWS = 2048 };

void tile_gemm(arena *memory, plan_kernel *kernel, plan_tiling *tiling, const kernel_scope *scope)
{
    const gemm_findings *findings = tiling->analysis.findings;
    const gemm_tile *tile = &findings->tile;
    gemm_tiling *matrix = tiling->gemm = NEW(memory, gemm_tiling);
    pipeline_plan *pipeline = &matrix->pipeline;
    *pipeline = (pipeline_plan){.stages = tile->stages,
                                .warps = tile->warps_down * tile->warps_across,
                                .has_producer = tile->engine.unit == UNIT_WGMMA,
                                .cluster = tile->cluster};
    for (int i = 0; i <= findings->outputs.products.count; i++) {
        panel_plan panel = plan_panel(&findings->operands[i], &tile->engine, i > 0,
                                      i ? tile->columns : tile->rows, tile->depth, scope);
        panel.sharers = i ? tile->cluster : 1;
        add_to_pipeline(memory, kernel, pipeline, panel);
        pipeline->panels[i].swizzles_pairs = pipeline->panels[i].fill != LOAD_TMA &&
                                             !panel.is_depth_minor &&
                                             hlo_type_bytes(panel.type) == 4;
    }
    matrix->band = BAND_ROWS / (tile->rows * tile->cluster);

    /* With a producer the grid is persistent, and the pipeline fills for one tile while the last is
     * stored. Without one, the epilogue can have the pipeline's memory. */
    const int pipeline_bytes = pipeline->stages * pipeline->stage_bytes;
    matrix->staging_offset = pipeline->has_producer ? pipeline_bytes : 0;
    finish_pipeline(
        kernel, pipeline,
        (int)maximum(pipeline_bytes, matrix->staging_offset + pipeline->warps * STAGING_BYTES));
    const int64_t resident = scope->multiprocessors - scope->multiprocessors % tile->cluster;
    kernel->blocks = pipeline->has_producer ? minimum(tile->count, resident) : tile->count;
}
