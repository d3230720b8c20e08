/* What a body does while those before it still run: as a dependent launch (PTX ISA,
 * "griddepcontrol"), or as a task. */
#include "base/integer.h"
#include "hlo/query.h"
#include "llvm/assembly.h"
#include "llvm/formula.h"
#include "llvm/kernels/frame.h"
#include "llvm/kernels/lines.h"
#include "llvm/tensor.h"

/* L2 serves the whole device, so it does not matter which block asks for what. Those that start
 * first each take an equal piece. */
static void prefetch_start(const kernel_frame *at, LLVMValueRef array, int64_t bytes)
{
    element_emitter *emitter = at->emitter;
    ir_builder *ir = emitter->ir;
    const plan_kernel *kernel = emitter->kernel;
    const int64_t blocks = minimum(kernel->blocks, kernel->layout->problem.scope.multiprocessors);
    const int64_t piece = round_up(ceiling_divide(bytes, blocks), CACHE_LINE_BYTES);
    ELEMENT_IF (emitter, index_below(emitter->indices, at->block, ceiling_divide(bytes, piece))) {
        const ir_value first =
            times(ir, ir_resize(ir, element_index(emitter, at->block), HLO_U32), (double)piece);
        const ir_value left = ir_subtract(ir, like(ir, first, (double)bytes), first);
        tensor_prefetch_bytes(ir, gpu_element_address(ir, array, HLO_U8, first),
                              ir_minimum(ir, left, like(ir, first, (double)piece)));
    }
}

void frame_prefetch_weights(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    const plan_kernel *kernel = emitter->kernel;
    if (!target_has(emitter->ir->target, FEATURE_BULK_PREFETCH))
        return;
    ELEMENT_IF (emitter, index_below(emitter->indices, at->thread, 1))
        for (int i = 0; i < kernel->operand_count; i++) {
            const int64_t bytes = kernel->early_operands[i].prefetched_bytes;
            if (bytes >= CACHE_LINE_BYTES)
                prefetch_start(at, emitter->operands[i], bytes - bytes % WIDEST_ACCESS_BYTES);
        }
}

bool frame_is_early(const kernel_frame *at)
{
    return at->wait && !at->wait->is_emitted;
}

const index_expression *frame_unless_started(const kernel_frame *at,
                                             const index_expression *condition)
{
    element_emitter *emitter = at->emitter;
    if (!at->had_head_start.llvm)
        return condition;
    return index_both(emitter->indices, condition,
                      as_condition(emitter, ir_not(emitter->ir, at->had_head_start)));
}

static tile_layout operand_layout(element_emitter *emitter, const hlo_instruction *instruction,
                                  int operand, tile_layout layout)
{
    tile_layout read = {0};
    map seen = {.memory = emitter->memory};
    FOR_EACH (each, &layout) {
        const index_point *point =
            index_reads_of(emitter->indices, instruction, *each, NULL).items[operand].point;
        if (!MAP_GET(&seen, point))
            PUSH(emitter->memory, &read, point);
        *MAP_SLOT(&seen, point) = &seen;
    }
    return read;
}

static bool is_weights(const plan_kernel *kernel, const hlo_instruction *parameter)
{
    const int64_t number = parameter->attributes->number;
    return !kernel->early_operands[number].is_awaited && !kernel->operand_is_written[number];
}

static bool is_made_of_weights(const plan_kernel *kernel, const hlo_instruction *array,
                               bool *is_visited)
{
    if (is_visited[array->id])
        return true;
    is_visited[array->id] = true;
    FOR_EACH (operand, &array->operands)
        REQUIRE(is_made_of_weights(kernel, *operand, is_visited));
    return array->opcode != HLO_PARAMETER || is_weights(kernel, array);
}

bool frame_has_at_start(const kernel_frame *at, const hlo_instruction *array)
{
    return is_made_of_weights(at->emitter->kernel, array,
                              NEW_ARRAY(at->emitter->memory, bool, array->parent->id_limit));
}

/* It goes only through instructions whose reads do not depend on data. */
static bool fetch_for(element_emitter *emitter, const hlo_instruction *array, tile_layout layout,
                      bool *is_visited)
{
    const plan_kernel *kernel = emitter->kernel;
    REQUIRE(!is_visited[array->id]);
    is_visited[array->id] = true;
    if (array->opcode == HLO_PARAMETER) {
        REQUIRE(is_weights(kernel, array));
        element_fetch_ahead(emitter, array, layout);
        return true;
    }
    REQUIRE(hlo_opcode_is(array->opcode, HLO_ELEMENTWISE) || hlo_is_free_move(array) ||
            array->opcode == HLO_SLICE);
    bool has_fetched = false;
    for (int i = 0; i < array->operands.count; i++)
        has_fetched |= fetch_for(emitter, hlo_operand(array, i),
                                 operand_layout(emitter, array, i, layout), is_visited);
    return has_fetched;
}

bool frame_fetch_weights(const kernel_frame *at, const hlo_instruction *array, tile_layout layout)
{
    return fetch_for(at->emitter, array, layout,
                     NEW_ARRAY(at->emitter->memory, bool, array->parent->id_limit));
}

static bool is_overwritten(const kernel_frame *at, const hlo_instruction *parameter)
{
    for (int i = 0; i < at->emitter->kernel->output_count; i++)
        if (at->outputs[i] == at->emitter->operands[parameter->attributes->number])
            return true;
    return false;
}

void frame_make_early(const kernel_frame *at, const hlo_instruction *output, tile_layout layout)
{
    element_emitter *emitter = at->emitter;
    bool *waits = NEW_ARRAY(emitter->memory, bool, output->parent->id_limit);
    bool *is_last = NEW_ARRAY(emitter->memory, bool, output->parent->id_limit);
    FOR_EACH (each, &emitter->order) {
        const hlo_instruction *x = *each;
        waits[x->id] = x->opcode == HLO_PARAMETER ? is_overwritten(at, x) : index_is_reduction(x);
        FOR_EACH (operand, &x->operands)
            waits[x->id] |= waits[(*operand)->id];
    }
    is_last[output->id] = waits[output->id];
    for (int i = emitter->order.count - 1; i >= 0; i--) {
        const hlo_instruction *x = emitter->order.items[i];
        if (!is_last[x->id] || hlo_is_free_to_repeat(x))
            continue;
        if (waits[x->id]) {
            FOR_EACH (operand, &x->operands)
                is_last[(*operand)->id] |= hlo_opcode_is(x->opcode, HLO_ELEMENTWISE);
        } else if (hlo_type_bits(hlo_type_of(x)) >= 32) {
            const ir_value *values = element_emit(emitter, x, layout);
            for (int j = 0; j < layout.count; j++)
                ISSUE(emitter->ir, "", values[j]);
        }
    }
}

void await_earlier_kernels(ir_builder *ir)
{
    LLVMTypeRef nothing = LLVMVoidTypeInContext(ir->context);
    ir_call(ir, "llvm.nvvm.griddepcontrol.wait", nothing, NULL, 0);
    ir_call(ir, "llvm.nvvm.griddepcontrol.launch.dependents", nothing, NULL, 0);
}

void frame_await(const kernel_frame *at)
{
    if (frame_is_early(at)) {
        at->wait->emit(at, at->wait->context);
        at->wait->is_emitted = true;
    }
    if (!at->emitter->prologue_memory)
        emit_prologue(at);
}

void frame_await_again(const kernel_frame *at)
{
    at->wait->emit(at, at->wait->context);
}
