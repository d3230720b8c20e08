#include "kernel/live.h"
#include "llvm/kernels/frame.h"

#include "base/integer.h"

#include <assert.h>

typedef const index_expression *expression;

void frame_add_outputs(const kernel_frame *at, expression offset, made_elements *made)
{
    const kernel_problem *problem = &at->emitter->kernel->layout->problem;
    const hlo_instructions arrays = limited_arrays(problem);
    FOR_EACH (array, &arrays) {
        const hlo_list sizes =
            hlo_sizes(problem->kind == KERNEL_UPDATE ? index_update_of(*array, 0) : *array);
        add_made(at->emitter, made, *array, index_delinearize(at->emitter->indices, offset, sizes));
    }
}

void frame_list_vectors(const kernel_frame *at, expression number, made_elements *made)
{
    const kernel_layout *layout = at->emitter->kernel->layout;
    expression first = index_affine(at->emitter->indices, layout->vector, number, 0);
    if (layout->problem.elements % layout->vector == 0)
        frame_add_outputs(at, add_span(at->emitter, &made->spans, first, layout->vector), made);
}

void frame_take_turns(const kernel_frame *at, block_work work)
{
    element_emitter *emitter = at->emitter;
    ir_builder *ir = emitter->ir;
    const plan_kernel *kernel = emitter->kernel;
    if (!kernel->layout->turns) {
        work.emit(at);
        return;
    }
    assert(ceiling_divide(work.units, work.units_each) == kernel->layout->turns);
    frame_await(at);
    live_axis axis = {work.units, work.units_each};
    made_elements made = {0};
    expression unit = index_variable(emitter->indices, work.units);
    work.list(at, unit, &made);
    limit_axis(emitter, &axis, &made, unit);
    IR_FOR (ir, loop, element_index(emitter, at->block), axis.count,
            ir_integer(ir, HLO_U32, kernel->blocks)) {
        loop.unroll = 1;
        element_begin_scope(emitter);
        kernel_frame turn = *at;
        turn.block = find_live_tile(emitter, &axis, loop.counter);
        work.emit(&turn);
        if (kernel->shared_bytes)
            frame_barrier(at);
        element_end_scope(emitter);
    }
}
