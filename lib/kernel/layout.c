#include "kernel/layout.h"

#include "base/integer.h"

/* Enough elements for the narrowest array to have the widest accesses, but no more than two such
 * accesses' worth of the widest array: a warp's accesses to that one would leave gaps. */
static int widest_vector(const hlo_computation *computation, const fusion_analysis *analysis)
{
    int64_t narrowest = WIDEST_ACCESS_BYTES, widest = 1;
    const hlo_instructions *sides[] = {&computation->parameters, &analysis->outputs};
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        for (int i = 0; i < sides[side]->count; i++) {
            const hlo_shape *array = sides[side]->items[i]->shape;
            if (side == 0 ? analysis->operands[i].is_streamed
                          : hlo_element_count(array) >= analysis->elements) {
                narrowest = minimum(narrowest, hlo_type_bytes(array->type));
                widest = maximum(widest, hlo_type_bytes(array->type));
            }
        }
    }
    int64_t vector = minimum(WIDEST_ACCESS_BYTES / narrowest, 2 * WIDEST_ACCESS_BYTES / widest);
    while (vector > 1 && vector * analysis->code_size > MAX_UNROLLED_CODE_SIZE)
        vector /= 2;
    return (int)vector;
}

bool tile_kernel(arena *memory, plan_kernel *kernel, const fusion_analysis *analysis,
                 const kernel_scope *scope, diagnostic *error)
{
    const hlo_computation *computation = kernel->fusion->called.items[0];
    plan_tiling *tiling = NEW(memory, plan_tiling);
    tiling->analysis = *analysis;
    tiling->vector = widest_vector(computation, analysis);
    kernel->tiling = tiling;
    kernel->operand_count = computation->parameters.count;
    kernel->output_count = analysis->outputs.count;
    kernel->bytes_moved = analysis->work.bytes;
    switch (analysis->kind) {
#define X(id, name, ...) \
    case KERNEL_##id: tile_##name(memory, kernel, tiling, scope); break;
        KERNEL_KINDS(X)
#undef X
    }

    /* A persistent kernel may have more to give than its scope offers, and checks for itself. */
    if (kernel->shared_bytes > scope->shared_bytes && !scope_is_nested(scope))
        return diagnose(error, kernel->fusion->origin.where,
                        "this needs %d bytes of shared memory, and a block of %s has %d",
                        kernel->shared_bytes, scope->target->architecture, scope->shared_bytes);
    return kernel->blocks <= INT32_MAX ||
           diagnose(error, kernel->fusion->origin.where,
                    "this is too large for one launch: it needs %lld blocks",
                    (long long)kernel->blocks);
}
