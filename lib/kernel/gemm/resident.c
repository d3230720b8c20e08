#include "kernel/gemm/resident.h"

#include "base/integer.h"
#include "kernel/gemm/configs.h"
#include "kernel/matrix/bands.h"
#include "kernel/matrix/pipeline.h"

static bool has_fixed_steps(const kernel_problem *problem)
{
    const gemm_findings *found = problem->findings.gemm;
    REQUIRE(!scope_is_nested(&problem->scope) && !found->scaled && !found->guards[0]);
    HLO_FOR_EACH_INSTRUCTION (each, problem->computation)
        REQUIRE(!each->attributes->needed.count && !each->attributes->live_terms.count);
    return true;
}

int find_resident_operand(const kernel_problem *problem, const kernel_config *config,
                          const matrix_engine *engine)
{
    const gemm_findings *found = problem->findings.gemm;
    const int products = found->outputs.products.count;
    const int own = products == 1 && found->operands[1].lines < found->operands[0].lines;
    const matrix_operand *vectors = &found->operands[own];
    const bool suits =
        (engine->unit == UNIT_MMA || engine->unit == UNIT_WGMMA) &&
        vectors->lines <= minimum(own ? config->columns : config->rows, MOST_BANDED_VECTORS) &&
        vectors->product->opcode == HLO_DOT && vectors->shape.batch_count == 1 &&
        vectors->is_depth_minor && vectors->depth % RESIDENT_RUN == 0 &&
        hlo_type_bytes(engine->types[own]) == 2 && (own || !config->raw_rows) &&
        !is_copied_as(vectors, engine->types[own], &problem->scope) && has_fixed_steps(problem);
    for (int i = config->raw_rows; suits && i <= products; i++)
        if (i != own && !is_copied_as(&found->operands[i], engine->types[i > 0], &problem->scope))
            return -1;
    return suits ? own : -1;
}

bool has_same_steps_in_each_turn(const kernel_problem *problem, const kernel_config *config)
{
    return config->splits == 1 || !config_has_producer(config) ||
           gemm_tile_count(problem->findings.gemm, config) * config->splits <=
               problem->scope.multiprocessors;
}

static int multiplying_warps(const kernel_config *config)
{
    return config->warps_down * config->warps_across;
}

/* A patch shares the loads of a gain among its vectors. */
resident_tiling tile_resident(const kernel_problem *problem, const kernel_config *config,
                              const matrix_engine *engine)
{
    enum { MOST_LINES_IN_PATCH = 8, MOST_STEPS = 1024 };
    const gemm_findings *found = problem->findings.gemm;
    resident_tiling tiling = {find_resident_operand(problem, config, engine)};
    tiling.steps =
        (int)minimum(ceiling_divide(gemm_step_count(found, config), config->splits), MOST_STEPS);
    tiling.lines = tiling.operand ? config->columns : config->rows;
    tiling.runs = tiling.steps * config->depth / RESIDENT_RUN;
    tiling.bytes = tiling.steps * (int)round_up(2L * tiling.lines * config->depth, PANEL_ALIGNMENT);
    const int64_t vectors = found->operands[tiling.operand].lines;
    const int threads = multiplying_warps(config) * WARP_SIZE;
    const int64_t patches_down = maximum(minimum(threads / tiling.runs, vectors),
                                         ceiling_divide(vectors, MOST_LINES_IN_PATCH));
    tiling.lines_in_patch = (int)ceiling_divide(vectors, patches_down);
    tiling.rounds =
        (int)ceiling_divide(ceiling_divide(vectors, tiling.lines_in_patch) * tiling.runs, threads);
    return tiling;
}

/* The loads of a lone round are in flight during the prologue. */
void count_resident(const kernel_problem *problem, const kernel_config *config,
                    const resident_tiling *tiling, kernel_work *work)
{
    const gemm_findings *found = problem->findings.gemm;
    const matrix_operand *vectors = &found->operands[tiling->operand];
    const element_work all = found->computing[tiling->operand];
    work->opening.warps = multiplying_warps(config);
    const double share = (double)tiling->rounds * tiling->lines_in_patch * RESIDENT_RUN *
                         work->opening.warps * WARP_SIZE /
                         (double)(vectors->lines * vectors->depth);
    work->opening.operations += share * all.operations;
    work->opening.lookups += share * all.scattered_accesses;
    work->opening.loads +=
        tiling->rounds - (tiling->rounds == 1 && problem->prologue.reduces.count);
    work->opening.exchanges += 1;
}
