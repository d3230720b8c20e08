#include "kernel/transpose/layout.h"

#include "base/integer.h"

enum { BLOCK_THREADS = 256, LONGEST_PATCH_SIDE = 8, BANK_ROW_BYTES = 128, USUAL_SIDE = 16 };

void tile_transpose(arena *memory, plan_kernel *kernel, plan_tiling *tiling,
                    const kernel_scope *scope)
{
    const fusion_analysis *analysis = &tiling->analysis;
    const transpose_findings *found = analysis->findings;
    int64_t element_bytes = 1;
    FOR_EACH (hero, &analysis->heroes)
        element_bytes = maximum(element_bytes, hlo_type_bytes(hlo_type_of(*hero)));
    int64_t vector = minimum(tiling->vector, LONGEST_PATCH_SIDE);
    while (vector > 1 && vector * vector * analysis->code_size > MAX_UNROLLED_CODE_SIZE)
        vector /= 2;

    transpose_tiling *own = tiling->transpose = NEW(memory, transpose_tiling);
    own->patch_height = (int)common_divisor(vector, found->height);
    own->patch_width =
        (int)common_divisor(minimum(vector, WIDEST_ACCESS_BYTES / element_bytes), found->width);
    const int64_t down = found->height / own->patch_height,
                  across = found->width / own->patch_width;

    /* A row of the tile has to span the banks. It is longer only if tiles are full, and many. */
    const int64_t least = minimum(BANK_ROW_BYTES / (own->patch_width * element_bytes), WARP_SIZE);
    const int64_t patches = found->batch * down * across;
    const bool is_ample = minimum(down, across) >= USUAL_SIDE &&
                          patches >= (int64_t)BLOCK_THREADS * scope->multiprocessors;
    own->side = (int)maximum(least, is_ample ? USUAL_SIDE : 1);

    kernel->threads = (int)minimum((int64_t)own->side * own->side, BLOCK_THREADS);
    kernel->blocks =
        found->batch * ceiling_divide(down, own->side) * ceiling_divide(across, own->side);
    FOR_EACH (hero, &analysis->heroes)
        kernel->shared_bytes += transpose_tile_bytes(own, hlo_type_of(*hero));
}
