#include "kernel/update/layout.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/loop/layout.h"

enum {
    BYTES_IN_FLIGHT = 16, /* for each thread */
    PRIVATE_BLOCK_THREADS = 512,
    PRIVATE_BLOCKS = 2, /* on each multiprocessor */
    MAX_PRIVATE_BYTES = 32 << 10,
    LEAST_UPDATES_PER_MERGE = 4,
};

/* Is each update next to the one before it in the output, as within a window? */
static bool has_adjacent_targets(const hlo_instruction *scatter)
{
    const hlo_instruction *updates = index_update_of(scatter, 0);
    const int minor = hlo_rank(updates) - 1;
    return hlo_list_find(scatter->attributes->indexing.window, minor) >= 0 &&
           hlo_size(updates, minor) > 1;
}

static bool suits_private_copies(const hlo_instruction *scatter, int64_t updates, int64_t blocks)
{
    hlo_opcode opcode;
    uint64_t identity;
    return scatter_may_collide(scatter) && hlo_type_bits(hlo_type_of(scatter)) >= 32 &&
           hlo_shape_bytes(scatter->shape) <= MAX_PRIVATE_BYTES &&
           updates / blocks >= LEAST_UPDATES_PER_MERGE * hlo_element_count(scatter->shape) &&
           hlo_simple_reducer(scatter->called.items[0], &opcode) &&
           hlo_identity_bits(opcode, hlo_type_of(scatter), &identity);
}

void tile_update(arena *memory, plan_kernel *kernel, plan_tiling *tiling, const kernel_scope *scope)
{
    const hlo_instruction *scatter = tiling->analysis.heroes.items[0];
    if (scatter->opcode != HLO_SCATTER) {
        tile_flat(kernel, tiling, scope);
        return;
    }

    /* Atomics coalesce across a warp, and within a thread only as a pair of 16-bit floats. */
    const int64_t updates = tiling->analysis.elements;
    const int element_bytes = hlo_type_bytes(hlo_result_shape(scatter, 0)->type);
    if (scatter_may_collide(scatter) && has_adjacent_targets(scatter))
        tiling->vector = element_bytes == 2 ? 2 : 1;
    tiling->vector = (int)common_divisor(tiling->vector, updates);
    tile_flat(kernel, tiling, scope);

    update_tiling *update = tiling->update = NEW(memory, update_tiling);
    const int64_t vectors = updates / tiling->vector;
    const int64_t private_blocks = minimum((int64_t)PRIVATE_BLOCKS * scope->multiprocessors,
                                           ceiling_divide(vectors, PRIVATE_BLOCK_THREADS));
    update->is_private = suits_private_copies(scatter, updates, private_blocks);
    const int64_t bytes = update->is_private ? 2 * BYTES_IN_FLIGHT : BYTES_IN_FLIGHT;
    update->vectors = (int)clamp(
        minimum(bytes / ((int64_t)tiling->vector * element_bytes),
                vectors / threads_to_fill(scope)),
        1, maximum(1, MAX_UNROLLED_CODE_SIZE / (tiling->vector * tiling->analysis.code_size)));
    if (update->is_private) {
        kernel->threads = PRIVATE_BLOCK_THREADS;
        kernel->shared_bytes = (int)hlo_shape_bytes(scatter->shape);
    }
    const int64_t tiles = ceiling_divide(vectors, (int64_t)kernel->threads * update->vectors);
    update->trips = update->is_private ? ceiling_divide(tiles, private_blocks) : 1;
    kernel->blocks = ceiling_divide(tiles, update->trips);
}
