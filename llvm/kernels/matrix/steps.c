#include "llvm/kernels/matrix/steps.h"

#include "llvm/formula.h"

ir_value count_taken_steps(element_emitter *emitter, const step_digits *digits)
{
    ir_builder *ir = emitter->ir;
    if (digits->live)
        return digits->live->count;
    ir_value count = ir_integer(ir, HLO_U32, digits->inner);
    for (int i = 0; i < digits->sizes.count; i++) {
        const int64_t size = digits->sizes.items[i];
        count =
            ir_multiply(ir, count,
                        element_choose(emitter, digits->is_whole[i], ir_integer(ir, HLO_U32, size),
                                       ir_integer(ir, HLO_U32, size - 1)));
    }
    return count;
}

/* A digit has one of two sizes, so each division is by a constant. */
const index_expression *find_taken_step(element_emitter *emitter, const step_digits *digits,
                                        const index_expression *number)
{
    if (digits->live) {
        const ir_value last = plus(emitter->ir, digits->live->count, -1);
        return find_live_tile(emitter, digits->live,
                              ir_minimum(emitter->ir, element_index(emitter, number), last));
    }
    if (digits->sizes.count == 0)
        return number;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const index_expression *step = index_modulo(indices, number, digits->inner);
    ir_value rest = element_index(emitter, index_divide(indices, number, digits->inner));
    int64_t stride = digits->inner;
    for (int i = digits->sizes.count - 1; i >= 0; stride *= digits->sizes.items[i--]) {
        const int64_t size = digits->sizes.items[i];
        const index_expression *is_whole = digits->is_whole[i];
        ir_value digit = ir_remainder(ir, rest, ir_integer(ir, HLO_U32, size));
        ir_value slower = ir_divide(ir, rest, ir_integer(ir, HLO_U32, size));
        if (!is_whole->low) {
            digit = element_choose(emitter, is_whole, digit,
                                   ir_remainder(ir, rest, ir_integer(ir, HLO_U32, size - 1)));
            slower = element_choose(emitter, is_whole, slower,
                                    ir_divide(ir, rest, ir_integer(ir, HLO_U32, size - 1)));
        }
        step = index_combine(indices, stride, element_variable(emitter, digit, size), step);
        rest = slower;
    }
    return step;
}
