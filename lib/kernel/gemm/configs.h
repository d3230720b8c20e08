/* The configurations of a GEMM: a unit, a tile, and the stages, cluster and splits that suit it. */
#pragma once

#include "kernel/gemm/match.h"

/* The engine of a unit for a problem's products, if there is one. */
bool find_gemm_engine(const kernel_problem *problem, matrix_unit unit, matrix_engine *engine);

/* Those that a block has in its own shared memory. */
static inline int gemm_loaded_columns(const kernel_config *config)
{
    return config->unit == UNIT_TCGEN05 ? config->columns / config->cluster : config->columns;
}

/* The rows or the columns from the start of one tile to that of the next. Tiles overlap where they
 * end with part of a band. */
int gemm_tile_pitch(const gemm_findings *found, const kernel_config *config, bool of_columns);

/* A cluster has tiles for all its blocks, even if some lie past the last row. */
int64_t gemm_tile_count(const gemm_findings *found, const kernel_config *config);
int64_t gemm_step_count(const gemm_findings *found, const kernel_config *config);

/* The registers of a thread that multiplies, for its accumulators and for what it computes. */
int gemm_accumulator_registers(const gemm_findings *found, const kernel_config *config,
                               const matrix_engine *engine);
int gemm_computed_elements(const kernel_problem *problem, const kernel_config *config,
                           const matrix_engine *engine);

/* The shared memory through which the sums pass to the epilogue. After bands, its last vector is
 * for the threads of a split to agree in. */
int gemm_staged_bytes(const gemm_findings *found, const kernel_config *config,
                      const matrix_engine *engine);

/* There is always one, unless the epilogue has reduces. */
bool has_gemm_config(const kernel_problem *problem);
