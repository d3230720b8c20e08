#include "kernel/transpose/layout.h"

#include "base/integer.h"

enum { BLOCK_THREADS = 256, LONGEST_PATCH_SIDE = 8, BANK_ROW_BYTES = 128, USUAL_SIDE = 16 };

static int widest_element_bytes(const kernel_problem *problem)
{
    int64_t bytes = 1;
    FOR_EACH (hero, &problem->heroes)
        bytes = maximum(bytes, hlo_type_bytes(hlo_type_of(*hero)));
    return (int)bytes;
}

/* The tile is a thread's patch, and the team the patches along a side of the block's tile. */
void list_transpose_configs(const kernel_problem *problem, config_list *list)
{
    const transpose_findings *found = problem->findings.transpose;
    const int64_t element_bytes = widest_element_bytes(problem);
    int64_t vector = minimum(problem->vector, LONGEST_PATCH_SIDE);
    while (vector > 1 && vector * vector * problem->code_size > MAX_UNROLLED_CODE_SIZE)
        vector /= 2;
    kernel_config config = {
        .rows = (int)common_divisor(vector, found->height),
        .columns = (int)common_divisor(minimum(vector, WIDEST_ACCESS_BYTES / element_bytes),
                                       found->width)};
    const int64_t down = found->height / config.rows, across = found->width / config.columns;

    /* A row of the tile has to span the banks. It is longer only if tiles are full, and many. */
    const int64_t least = minimum(BANK_ROW_BYTES / (config.columns * element_bytes), WARP_SIZE);
    const bool is_ample =
        minimum(down, across) >= USUAL_SIDE &&
        found->batch * down * across >= (int64_t)BLOCK_THREADS * problem->scope.multiprocessors;
    for (int i = 0; i <= list->wants_all; i++) {
        config.team = (int)maximum(least, is_ample != i ? USUAL_SIDE : 1);
        offer_config(list, config);
    }
}

void lay_out_transpose(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const transpose_findings *found = layout->problem.findings.transpose;
    const kernel_config *config = &kernel->config;
    transpose_tiling *own = layout->transpose = NEW(memory, transpose_tiling);
    *own = (transpose_tiling){
        .patch_height = config->rows, .patch_width = config->columns, .side = config->team};
    kernel->threads = (int)minimum((int64_t)own->side * own->side, BLOCK_THREADS);
    kernel->blocks = found->batch * ceiling_divide(found->height / own->patch_height, own->side) *
                     ceiling_divide(found->width / own->patch_width, own->side);
    FOR_EACH (hero, &layout->problem.heroes)
        kernel->shared_bytes += transpose_tile_bytes(own, hlo_type_of(*hero));
    hold_elements(&layout->problem, (int64_t)config->rows * config->columns, &kernel->work);
    kernel->work.exchanges = 3;
}
