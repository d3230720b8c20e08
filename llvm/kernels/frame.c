#include "llvm/kernels/frame.h"

#include "kernel/loop/layout.h"
#include "kernel/update/match.h"
#include "llvm/tensor.h"

#include <assert.h>

kernel_frame frame_for(arena *memory, ir_builder *ir, const plan_kernel *kernel,
                       const LLVMValueRef *pointers, ir_value block, ir_value thread,
                       LLVMValueRef shared)
{
    kernel_frame at = {element_emitter_create(memory, ir, kernel, pointers),
                       pointers + kernel->operand_count, .shared = shared};
    at.block = element_variable(at.emitter, block,
                                kernel->most_blocks ? kernel->most_blocks : kernel->blocks);
    at.thread = element_variable(at.emitter, thread, kernel->threads);
    at.scratch = kernel->scratch_bytes ? at.outputs[kernel->output_count] : NULL;
    at.counters = kernel->counter_bytes ? pointers[kernel_pointer_count(kernel) - 1] : NULL;
    at.tensor_maps = pointers + kernel_pointer_count(kernel);
    return at;
}

void emit_body(const kernel_frame *at)
{
#define X(id, name, ...) [KERNEL_##id] = emit_##name##_body,
    static void (*const bodies[])(const kernel_frame *at) = {KERNEL_KINDS(X)};
#undef X
    const kernel_kind kind = at->emitter->kernel->layout->problem.kind;
    if (!kind_is(kind, KIND_AWAITS_LATE))
        frame_await(at);
    bodies[kind](at);
    assert(!frame_is_early(at));
}

ir_value frame_any_thread(const kernel_frame *at, ir_value condition)
{
    ir_builder *ir = at->emitter->ir;
    const block_barrier whole = {ir_integer(ir, HLO_U32, 0), at->emitter->kernel->threads};
    return tensor_any_thread(ir, condition, at->barrier.threads ? at->barrier : whole);
}

ir_value frame_block_count(const kernel_frame *at)
{
    ir_builder *ir = at->emitter->ir;
    return at->is_task ? ir_integer(ir, HLO_U32, at->emitter->kernel->blocks) : gpu_block_count(ir);
}

/* Calls `emit` in the threads from `first` on, each with its own `width` offsets from `start` on.
 */
static void for_some_threads(const kernel_frame *at,
                             void (*emit)(const kernel_frame *at, expressions offsets),
                             int64_t first, int64_t threads, int64_t start, int width)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const index_expression *in_grid = flat_thread(indices, emitter->kernel, at->block, at->thread);
    const index_expression *among_these = index_affine(indices, 1, in_grid, -first);
    ELEMENT_IF (emitter, index_below(indices, among_these, threads)) {
        const index_expression *number =
            element_variable(emitter, element_index(emitter, among_these), threads);
        expressions offsets = {0};
        for (int i = 0; i < width; i++)
            PUSH(emitter->memory, &offsets,
                 index_affine(indices, 1, flat_offset(indices, width, number), start + i));
        ELEMENT_IF (emitter, frame_may_need_any(at, offsets))
            emit(at, offsets);
    }
}

void for_flat_tiles(const kernel_frame *at,
                    void (*emit)(const kernel_frame *at, expressions offsets))
{
    const kernel_layout *layout = at->emitter->kernel->layout;
    const int64_t vectors = layout->problem.elements / layout->vector;
    const int64_t rest = layout->problem.elements % layout->vector;
    for_some_threads(at, emit, 0, vectors, 0, layout->vector);
    if (rest)
        for_some_threads(at, emit, vectors, rest, vectors * layout->vector, 1);
}

const index_expression *frame_may_need(const kernel_frame *at, const index_expression *offset,
                                       index_spans spans)
{
    if (!has_needed_limits(limited_arrays(&at->emitter->kernel->layout->problem)))
        return at->emitter->indices->one;
    made_elements made = {.spans = spans};
    frame_add_outputs(at, offset, &made);
    return may_need_made(at->emitter, &made);
}

const index_expression *frame_may_need_any(const kernel_frame *at, expressions offsets)
{
    index_context *indices = at->emitter->indices;
    const index_expression *any = index_constant(indices, 0);
    for (int first = 0, count; first < offsets.count && !any->low; first += count) {
        const index_expression *start = offsets.items[first];
        for (count = 1; first + count < offsets.count &&
                        offsets.items[first + count] == index_affine(indices, 1, start, count);)
            count++;
        index_spans spans = {0};
        const index_expression *run = add_span(at->emitter, &spans, start, count);
        any = element_either(at->emitter, any, frame_may_need(at, run, spans));
    }
    return any;
}

tile_layout layout_at_offsets(element_emitter *emitter, expressions offsets, hlo_list sizes)
{
    tile_layout layout = {0};
    FOR_EACH (offset, &offsets)
        PUSH(emitter->memory, &layout, index_delinearize(emitter->indices, *offset, sizes));
    return layout;
}

/* Where updates of a scatter meet, one of them wins. */
static void store_racing(const kernel_frame *at, int output, const hlo_instruction *scatter,
                         tile_layout targets, const index_expression *const *conditions,
                         const ir_value *values)
{
    element_emitter *emitter = at->emitter;
    for (int first = 0, end = 0; first < targets.count; first = end) {
        while (end < targets.count && conditions[end] == conditions[first])
            end++;
        ELEMENT_IF (emitter, conditions[first])
            for (int i = first; i < end; i++) {
                const index_expression *offset =
                    index_linearize(emitter->indices, targets.items[i], hlo_sizes(scatter));
                gpu_atomic_store(
                    emitter->ir,
                    element_address(emitter, at->outputs[output], hlo_type_of(scatter), offset),
                    values[i]);
            }
    }
}

void frame_store(const kernel_frame *at, int output, tile_layout layout,
                 const index_expression **conditions, const ir_value *values)
{
    element_emitter *emitter = at->emitter;
    const kernel_problem *problem = &emitter->kernel->layout->problem;
    const hlo_instruction *update = update_of_output(problem, output);
    if (!update) {
        element_store(emitter, at->outputs[output], problem->outputs.items[output]->shape, layout,
                      conditions, values);
        return;
    }
    tile_layout targets = {0};
    for (int i = 0; i < layout.count; i++) {
        const index_read target = index_target_of(emitter->indices, update, layout.items[i]);
        PUSH(emitter->memory, &targets, target.point);
        conditions[i] = index_both(emitter->indices, conditions[i], target.condition);
    }
    if (update->opcode == HLO_SCATTER && scatter_may_collide(update))
        store_racing(at, output, update, targets, conditions, values);
    else
        element_store(emitter, at->outputs[output], update->shape, targets, conditions, values);
}

void emit_outputs_at(const kernel_frame *at, expressions offsets,
                     const index_expression *const *conditions)
{
    element_emitter *emitter = at->emitter;
    const hlo_instructions outputs = emitter->kernel->layout->problem.outputs;
    tile_layout *layouts = NEW_ARRAY(emitter->memory, tile_layout, outputs.count);
    const ir_value **values = NEW_ARRAY(emitter->memory, const ir_value *, outputs.count);

    /* Every load comes before the first store, since an output may lie where an operand does. */
    for (int i = 0; i < outputs.count; i++) {
        layouts[i] = layout_at_offsets(emitter, offsets, hlo_sizes(outputs.items[i]));
        values[i] = element_emit(emitter, outputs.items[i], layouts[i]);
    }
    for (int i = 0; i < outputs.count; i++)
        element_store(emitter, at->outputs[i], outputs.items[i]->shape, layouts[i], conditions,
                      values[i]);
}

LLVMValueRef bytes_on(element_emitter *emitter, LLVMValueRef memory, int64_t bytes)
{
    return gpu_element_address(emitter->ir, memory, HLO_U8,
                               ir_integer(emitter->ir, HLO_S64, bytes));
}

static int widest_within(hlo_type type, int count)
{
    int width = WIDEST_ACCESS_BYTES / hlo_type_bytes(type);
    while (width > count)
        width /= 2;
    return width;
}

void load_run(element_emitter *emitter, LLVMValueRef array, hlo_type type,
              const index_expression *offset, int count, ir_value *values)
{
    for (int done = 0, width; done < count; done += width) {
        width = widest_within(type, count - done);
        LLVMValueRef address =
            element_address(emitter, array, type, index_affine(emitter->indices, 1, offset, done));
        gpu_load(emitter->ir, address, type, width, false, values + done);
    }
}

void store_run(element_emitter *emitter, LLVMValueRef array, const index_expression *offset,
               int count, const ir_value *values)
{
    for (int done = 0, width; done < count; done += width) {
        width = widest_within(values->type, count - done);
        LLVMValueRef address = element_address(emitter, array, values->type,
                                               index_affine(emitter->indices, 1, offset, done));
        gpu_store(emitter->ir, address, values + done, width);
    }
}
