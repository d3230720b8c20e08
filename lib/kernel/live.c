#include "kernel/live.h"

#include "sizes/table.h"

#include <math.h>

hlo_instructions limited_arrays(const kernel_problem *problem)
{
    return problem->kind == KERNEL_UPDATE ? problem->heroes : problem->outputs;
}

bool has_needed_limits(hlo_instructions arrays)
{
    FOR_EACH (array, &arrays)
        REQUIRE((*array)->attributes->needed.count);
    return true;
}

bool renumbers_tiles(const plan_kernel *kernel)
{
    const kernel_problem *problem = &kernel->layout->problem;
    return (problem->kind == KERNEL_GEMM || problem->kind == KERNEL_ATTENTION) &&
           !kernel->keeps_tile_order &&
           (has_needed_limits(problem->outputs) || has_needed_limits(problem->heroes));
}

static double share_in_small_run(const hlo_instruction *array)
{
    const hlo_module *module = array->parent->module;
    double share = 1;
    for (int i = 0; module->sizes && i < hlo_limit_count(array->attributes->needed); i++) {
        const hlo_limit limit = hlo_limit_at(array->attributes->needed, i);
        const int64_t size = size_in_small_run(module->sizes, module->run_sizes.items[limit.size]);
        share *= fmin((double)size / (double)limit.period, 1);
    }
    return share;
}

int64_t parts_in_small_run(const kernel_problem *problem, int64_t parts)
{
    const hlo_instructions arrays = limited_arrays(problem);
    double share = 0;
    FOR_EACH (array, &arrays)
        share = fmax(share, share_in_small_run(*array));
    return (int64_t)fmax(ceil(share * (double)parts), 1);
}

/* It makes whole waves for most numbers of resident blocks. */
int64_t most_skippable_blocks(const kernel_scope *scope)
{
    enum { EACH_MULTIPROCESSOR = 24 };
    return (int64_t)EACH_MULTIPROCESSOR * scope->multiprocessors;
}

void shorten_grid(plan_kernel *kernel, kernel_layout *layout)
{
    const kernel_problem *problem = &layout->problem;
    const int64_t most = most_skippable_blocks(&problem->scope);
    const bool works_alone = !kernel->counter_bytes && !config_has_clusters(&kernel->config) &&
                             !problem->prologue.reduces.count;
    if (kind_is(problem->kind, KIND_TAKES_TURNS) && !scope_is_nested(&problem->scope) &&
        works_alone && kernel->blocks > most && kernel->blocks <= INT32_MAX / 2 &&
        has_needed_limits(limited_arrays(problem))) {
        layout->turns = kernel->blocks;
        kernel->blocks = most;
    }
}
