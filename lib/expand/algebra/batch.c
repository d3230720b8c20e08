#include "expand/algebra/routines.h"

factors for_each_matrix(hlo_builder *builder, matrix_routine *routine, hlo_instructions operands,
                        const void *context)
{
    const int64_t batch = hlo_size(operands.items[0], BATCH);
    if (batch == 1)
        return routine(builder, operands.items, context);

    hlo_builder outside = *builder;
    hlo_loop matrices = begin_loop(builder, "matrices", batch);
    hlo_instruction *all[HLO_MAX_LIBRARY_OPERANDS], *own[HLO_MAX_LIBRARY_OPERANDS];
    for (int i = 0; i < operands.count; i++) {
        all[i] = operands.items[i];
        carry(&matrices, &all[i]);
        own[i] = slice_at(builder, all[i], BATCH, matrices.counter);
    }
    const factors found = routine(builder, own, context);
    factors stacked = {0};
    for (int role = 0; role < HLO_RESULT_ROLE_COUNT; role++) {
        hlo_instruction *one = found.by_role[role], **stack = &stacked.by_role[role];
        if (!one)
            continue;
        *stack = hlo_splat(&outside, hlo_type_of(one),
                           HLO_LIST(batch, hlo_size(one, ROWS), hlo_size(one, COLUMNS)), 0);
        carry(&matrices, stack);
        *stack = update_at(builder, *stack, BATCH, matrices.counter, one);
    }
    end_loop(&matrices);
    return stacked;
}
