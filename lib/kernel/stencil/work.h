/* What a stencil's thread does and holds, in a configuration. */
#pragma once

#include "hlo/query.h"
#include "kernel/stencil/layout.h"

static inline const hlo_instruction *hero_of(const kernel_problem *problem)
{
    return problem->heroes.items[0];
}

static inline int input_bytes(const kernel_problem *problem)
{
    return hlo_type_bytes(hlo_type_of(hlo_operand(hero_of(problem), 0)));
}

/* Has a thread room for its tile, in registers and in code? */
bool stencil_fits(const kernel_problem *problem, const kernel_config *config);

/* For a kernel that is laid out. */
void count_stencil_work(plan_kernel *kernel);
