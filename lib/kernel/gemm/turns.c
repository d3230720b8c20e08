/* Which work a turn is. The emitter and the slices both take it from here. */
#include "base/integer.h"
#include "kernel/gemm/layout.h"

typedef const index_expression *expression;

static int pitch(const plan_kernel *kernel, bool of_columns)
{
    return gemm_tile_pitch(kernel->layout->problem.findings.gemm, &kernel->config, of_columns);
}

static int64_t tiles_down(const plan_kernel *kernel)
{
    const matrix_operand *rows = kernel->layout->problem.findings.gemm->operands;
    return ceiling_divide(rows->lines, (int64_t)pitch(kernel, false) * kernel->config.cluster);
}

tile_order gemm_tile_order(const plan_kernel *kernel)
{
    const gemm_tiling *tiling = kernel->layout->gemm;
    const matrix_operand *columns = &kernel->layout->problem.findings.gemm->operands[1];
    const int64_t down = tiles_down(kernel) * tiling->stacked_batches;
    return (tile_order){down, ceiling_divide(columns->lines, pitch(kernel, true)),
                        minimum(tiling->group_rows, down)};
}

gemm_corner gemm_corner_at(index_context *indices, const plan_kernel *kernel, expression tile,
                           tile_place place, expression rank)
{
    const kernel_config *config = &kernel->config;
    const tile_order order = gemm_tile_order(kernel);
    const int64_t each = tiles_down(kernel);
    expression outer = index_divide(indices, tile, order.down * order.across);
    expression batch = index_combine(indices, 1, outer, index_divide(indices, place.row, each));
    expression row =
        index_combine(indices, config->cluster, index_modulo(indices, place.row, each), rank);
    row = index_affine(indices, pitch(kernel, false), row, 0);
    return (gemm_corner){batch, row, index_affine(indices, pitch(kernel, true), place.column, 0)};
}

gemm_split gemm_split_at(index_context *indices, const plan_kernel *kernel, expression turn)
{
    const int64_t tiles = kernel->layout->gemm->split_tiles / kernel->config.cluster;
    const int64_t together = maximum(kernel->config.cluster_splits, 1);
    expression group = index_divide(indices, turn, together);
    expression first = index_divide(indices, group, tiles);
    expression split =
        index_combine(indices, together, first, index_modulo(indices, turn, together));
    return (gemm_split){index_modulo(indices, group, tiles), split};
}

expression gemm_first_step(index_context *indices, const plan_kernel *kernel, expression split)
{
    const int64_t steps = gemm_step_count(kernel->layout->problem.findings.gemm, &kernel->config);
    return index_divide(indices, index_affine(indices, steps, split, 0), kernel->config.splits);
}

/* Nothing that decides that turn may come from memory. */
bool gemm_may_load_early(const plan_kernel *kernel)
{
    const kernel_layout *layout = kernel->layout;
    HLO_FOR_EACH_INSTRUCTION (each, layout->problem.computation)
        REQUIRE(!each->attributes->needed.count && !each->attributes->live_terms.count);
    return !layout->problem.findings.gemm->guards[0] && !layout->gemm->pipeline.copy_warps;
}
