/* jax.checkpoint puts an opt-barrier before what it recomputes. Without it, that would be merged or
 * fused with the first computation, and its result kept in memory after all.
 *
 * A barrier that stays has one array, and is there until fusion is done. Small arrays are not worth
 * recomputing. Nor does a loop's body need one: the first computation is in another loop. */
#include "hlo/tuple.h"
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/support.h"

static bool is_worth_a_barrier(const hlo_shape *shape)
{
    enum { LEAST_BYTES = 1 << 20 };
    return hlo_is_array(shape) && !hlo_is_complex(shape->type) &&
           hlo_shape_bytes(shape) >= LEAST_BYTES;
}

static hlo_instruction *split(void *context, hlo_builder *builder, hlo_instruction *barrier)
{
    const pass_context *pass = context;
    if (builder->computation != pass->module->entry)
        return hlo_operand(barrier, 0);
    const hlo_shape_tree tree =
        hlo_tuple_disassemble(pass->scratch, builder, hlo_operand(barrier, 0));
    FOR_EACH (leaf, &tree.leaves)
        if (is_worth_a_barrier((*leaf)->shape))
            (*leaf)->value = hlo_unary(builder, HLO_OPT_BARRIER, (*leaf)->value);
    return hlo_tuple_assemble(builder, &tree);
}

bool split_barriers(pass_context *pass)
{
    static const hlo_rewriter rewriter = {.on[HLO_OPT_BARRIER] = split};
    return hlo_rewrite_module(pass->module, &rewriter, pass, &pass->changed, pass->error);
}

static hlo_instruction *drop(UNUSED void *context, UNUSED hlo_builder *builder,
                             hlo_instruction *barrier)
{
    return hlo_operand(barrier, 0);
}

bool remove_barriers(pass_context *pass)
{
    static const hlo_rewriter rewriter = {.on[HLO_OPT_BARRIER] = drop};
    return hlo_rewrite_module(pass->module, &rewriter, NULL, &pass->changed, pass->error);
}
