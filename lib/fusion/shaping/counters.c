/* A loop of launches counts its trips in device memory, and the step that adds 1 must wait for all
 * that read the count. The last of those stacks the trip's output, so the addition would be a
 * launch of its own at the end of every trip. Let the stacking find its place from the next count
 * instead:
 *
 *     update(ys, y, t)  =>  update(ys, y, next - 1)
 *
 * The addition is then free to share an earlier launch. */
#include "fusion/shaping/rules.h"
#include "hlo/query.h"

/* The next value of some state that only ever has a constant added to it; or NULL. */
static hlo_instruction *next_count(const hlo_instruction *count)
{
    const hlo_instruction *root = count->parent->root;
    if (count->opcode != HLO_GET_TUPLE_ELEMENT || hlo_operand(count, 0)->opcode != HLO_PARAMETER ||
        root->opcode != HLO_TUPLE || count->attributes->number >= root->operands.count)
        return NULL;
    hlo_instruction *next = hlo_operand(root, (int)count->attributes->number);
    return next->opcode == HLO_ADD && hlo_operand(next, 0) == count &&
                   hlo_operand(next, 1)->opcode == HLO_CONSTANT
               ? next
               : NULL;
}

hlo_instruction *stack_by_next_count(void *context, hlo_builder *builder, hlo_instruction *update)
{
    if (scope_is_nested(((const shaping *)context)->scope) || !hlo_is_stacking(update))
        return NULL;
    for (int i = 2; i < update->operands.count; i++) {
        hlo_instruction *next = next_count(hlo_operand(update, i));
        if (!next)
            continue;
        hlo_instruction **operands =
            COPY_ARRAY(hlo_builder_memory(builder), update->operands.items, update->operands.count);
        operands[i] = hlo_subtract(builder, next, hlo_operand(next, 1));
        return hlo_build_like(builder, update,
                              (hlo_instructions){operands, update->operands.count});
    }
    return NULL;
}
