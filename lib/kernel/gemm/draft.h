/* A GEMM's configuration in the making: whether it can run, and with how many stages. */
#pragma once

#include "kernel/gemm/configs.h"

typedef struct {
    const kernel_problem *problem;
    const gemm_findings *found;
    matrix_engine engine;
    kernel_config config;
    int resident; /* the number of the operand that is, where the configuration has one */
} draft;

/* Do three warpgroups multiply? */
bool has_three_groups(const kernel_config *config);

/* Has every operand a tensor map? */
bool is_all_by_tma(const draft *self);

/* Can a producer copy every operand in a form that the unit reads? */
bool suits_producer(const draft *self);

/* The teams that its copy warps would form, or 0 if they cannot bring its operands. */
int copy_teams_of(const draft *self);

/* Have the threads that multiply room for their sums and all else? */
bool fits_registers(const draft *self);

/* Does the tile hold the whole of each reduce in the epilogue? */
bool holds_runs(const draft *self);

/* All of those that the draft needs. Its stages are left to `choose_stages`. */
bool is_legal(const draft *self);

/* As many as are of use and fit, which may be too few to run. */
int choose_stages(const draft *self);
