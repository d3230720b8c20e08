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

/* The widest block of a task kernel limits the registers of all its inner kernels. */
static int private_threads(const kernel_problem *problem)
{
    return problem->scope.is_for_tasks ? PRIVATE_BLOCK_THREADS / 2 : PRIVATE_BLOCK_THREADS;
}

static int64_t private_blocks(const kernel_problem *problem, int vector)
{
    return minimum((int64_t)PRIVATE_BLOCKS * problem->scope.multiprocessors,
                   ceiling_divide(problem->elements / vector, private_threads(problem)));
}

static bool is_private(const kernel_problem *problem, int vector)
{
    REQUIRE(spans_blocks(problem->scope.level)); /* or else the result is on the chip already */
    return suits_private_copies(problem->heroes.items[0], problem->elements,
                                private_blocks(problem, vector));
}

/* How many parts of concatenations are tested for each update. */
static int count_parts(const kernel_problem *problem)
{
    int parts = 0;
    HLO_FOR_EACH_INSTRUCTION (each, problem->computation)
        if (each->opcode == HLO_CONCATENATE &&
            each->attributes->dimensions.items[0] == hlo_rank(each) - 1)
            parts += each->operands.count;
    return parts;
}

/* A thread that takes the same place in several rows finds its part of a concatenation once. */
static void offer_columns(const kernel_problem *problem, kernel_config config, config_list *list)
{
    enum { TALLEST = 8 };
    const hlo_instruction *updates = index_update_of(problem->heroes.items[0], 0);
    if (config.unroll == 1 || !count_parts(problem) || hlo_rank(updates) < 2)
        return;
    const int64_t row = hlo_size(updates, hlo_rank(updates) - 1);
    config.unroll = (int)common_divisor(TALLEST, problem->elements / row);
    while (config.unroll > 1 &&
           config.unroll * config.vector * problem->code_size > MAX_UNROLLED_CODE_SIZE)
        config.unroll /= 2;
    config.stride = (int)row;
    if (config.unroll > 1 && row % config.vector == 0 && row >= WARP_SIZE && row <= INT32_MAX)
        offer_config(list, config);
}

void list_update_configs(const kernel_problem *problem, config_list *list)
{
    const hlo_instruction *scatter = problem->heroes.items[0];
    if (scatter->opcode != HLO_SCATTER) {
        offer_config(list, flat_config(problem, problem->vector));
        return;
    }

    /* Atomics coalesce across a warp, and within a thread only as a pair of 16-bit floats. */
    const int element_bytes = hlo_type_bytes(hlo_result_shape(scatter, 0)->type);
    int vector = problem->vector;
    if (scatter_may_collide(scatter) && has_adjacent_targets(scatter))
        vector = element_bytes == 2 ? 2 : 1;
    kernel_config config = flat_config(problem, (int)common_divisor(vector, problem->elements));
    int64_t bytes = BYTES_IN_FLIGHT;
    if (is_private(problem, config.vector)) {
        config.threads = private_threads(problem);
        bytes *= 2;
    }
    config.unroll =
        (int)clamp(minimum(bytes / ((int64_t)config.vector * element_bytes),
                           problem->elements / config.vector / threads_to_fill(&problem->scope)),
                   1, maximum(1, MAX_UNROLLED_CODE_SIZE / (config.vector * problem->code_size)));
    offer_columns(problem, config, list);
    do
        offer_config(list, config);
    while (list->wants_all && (config.unroll /= 2));
}

void lay_out_update(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const kernel_problem *problem = &layout->problem;
    const hlo_instruction *scatter = problem->heroes.items[0];
    lay_out_flat(kernel, layout);

    /* A vector that stays together is placed once. */
    if (!scope_is_nested(&problem->scope) &&
        (scatter->opcode != HLO_SCATTER || has_adjacent_targets(scatter)))
        kernel->work.operations -= problem->placing_operations * (1 - 1.0 / layout->vector);
    if (scatter->opcode != HLO_SCATTER)
        return;
    update_tiling *update = layout->update = NEW(memory, update_tiling);
    update->vectors = kernel->config.unroll;
    update->stride = kernel->config.stride;
    update->is_private = is_private(problem, layout->vector);
    const int64_t tiles = ceiling_divide(problem->elements / layout->vector,
                                         (int64_t)kernel->threads * update->vectors);
    update->trips =
        update->is_private ? ceiling_divide(tiles, private_blocks(problem, layout->vector)) : 1;
    kernel->blocks = ceiling_divide(tiles, update->trips);
    kernel->shared_bytes = update->is_private ? (int)hlo_shape_bytes(scatter->shape) : 0;
    hold_elements(problem, (int64_t)layout->vector * update->vectors, &kernel->work);
    kernel->work.idle_threads /= update->vectors;
    kernel->work.loads *= (double)update->trips;

    /* Each atomic takes a turn at its bank of shared memory, or a trip to L2. Lanes that add 1 to
     * the same word of shared memory share their turn. */
    const bool counts = hlo_is_integer(hlo_result_shape(scatter, 0)->type) &&
                        hlo_splat_value(index_update_of(scatter, 0)) == 1;
    if (update->is_private)
        kernel->work.lookups += (double)problem->elements / (counts ? 4 : 1);
    else if (scatter_may_collide(scatter))
        kernel->work.loads++;
    if (!update->is_private && !has_adjacent_targets(scatter))
        kernel->work.scattered_accesses += (double)problem->elements;
}
