/* A kernel's entry: one body, or several fused horizontally. */
#include "kernel/registers.h"
#include "llvm/kernels/persistent/body.h"
#include "llvm/kernels/tasks/body.h"

static void await_launches(const kernel_frame *at, const void *context)
{
    (void)context;
    await_earlier_kernels(at->emitter->ir);
}

/* A kernel's body, on some blocks and the first of the launch's threads. */
static void emit_on_blocks(ir_builder *ir, const plan_kernel *kernel, const LLVMValueRef *pointers,
                           ir_value block, const plan_kernel *launched)
{
    arena *memory = arena_create();
    kernel_frame whole = frame_for(memory, ir, kernel, pointers, block, gpu_thread_number(ir),
                                   kernel->shared_bytes ? gpu_shared_memory(ir) : NULL);
    frame_wait wait = {.emit = await_launches, .is_for_each_warp = true};
    const bool has_prologue = kernel->layout && kernel->layout->problem.prologue.reduces.count;
    if (launched->is_dependent_launch && (launched->has_predecessor || has_prologue)) {
        whole.wait = &wait;
        frame_prefetch_weights(&whole);
    } else if (launched->is_dependent_launch) {
        await_earlier_kernels(ir);
    }
    if (kernel->persistent)
        emit_persistent_body(&whole);
    else
        emit_body(&whole);
    arena_destroy(memory);
}

static void bound_registers(ir_builder *ir, const plan_kernel *kernel)
{
    const int blocks = blocks_to_fit(kernel, ir->target->machine);
    if (blocks)
        gpu_fit_blocks(ir, blocks);
}

static void emit_alone(ir_builder *ir, const plan_kernel *kernel)
{
    const int pointer_count = kernel_pointer_count(kernel);
    const int map_count = kernel->tensor_maps.count;
    gpu_begin_mapped_kernel(ir, kernel->name, pointer_count, map_count, kernel->threads);
    bound_registers(ir, kernel);
    LLVMValueRef *pointers = NEW_ARRAY(ir->memory, LLVMValueRef, pointer_count + map_count);
    for (int i = 0; i < pointer_count + map_count; i++)
        pointers[i] = gpu_parameter(ir, i);
    emit_on_blocks(ir, kernel, pointers, gpu_block_number(ir), kernel);
    if (kernel->fewest_registers) /* which overrules a pipeline's wish for all of them */
        bound_registers(ir, kernel);
    gpu_end_kernel(ir);
}

/* Fetches the pointers of one launch from a table that has `count` for each, from `first` on. */
static void fetch_pointers(ir_builder *ir, ir_value launch, int64_t first, int count,
                           LLVMValueRef *pointers)
{
    const ir_value start = ir_multiply(ir, launch, ir_integer(ir, HLO_U32, count));
    for (int i = 0; i < count; i++)
        pointers[i] = gpu_table_entry(ir, ir_add(ir, start, ir_integer(ir, HLO_U32, first + i)));
}

/* All launches of one member share its code. Warps that a member has no use for end at once, and
 * its barriers do not wait for those. */
static void emit_horizontal_fusion(ir_builder *ir, const plan_kernel *all)
{
    gpu_begin_table_kernel(ir, all->name, kernel_pointer_count(all), 0, all->threads);
    bound_registers(ir, all);
    int64_t first_block = 0, first_operand = 0, first_other = all->operand_count;
    FOR_EACH (member, &all->members) {
        const plan_kernel *kernel = member->kernel;
        const int others = kernel_pointer_count(kernel) - kernel->operand_count;
        const ir_value block =
            ir_subtract(ir, gpu_block_number(ir), ir_integer(ir, HLO_U32, first_block));
        const ir_value has_block =
            ir_compare(ir, HLO_LT, block, ir_integer(ir, HLO_U32, member->count * kernel->blocks));
        ir_branch mine = ir_begin_if(ir, has_block);
        IR_IF (ir, ir_compare(ir, HLO_LT, gpu_thread_number(ir),
                              ir_integer(ir, HLO_U32, kernel->threads))) {
            const ir_value blocks = ir_integer(ir, HLO_U32, kernel->blocks);
            const ir_value launch = ir_divide(ir, block, blocks);
            LLVMValueRef *pointers =
                NEW_ARRAY(ir->memory, LLVMValueRef, kernel_pointer_count(kernel));
            fetch_pointers(ir, launch, first_operand, kernel->operand_count, pointers);
            fetch_pointers(ir, launch, first_other, others, pointers + kernel->operand_count);
            emit_on_blocks(ir, kernel, pointers, ir_remainder(ir, block, blocks), all);
        }
        gpu_end_kernel(ir);
        LLVMPositionBuilderAtEnd(ir->builder,
                                 LLVMAppendBasicBlockInContext(ir->context, ir->function, "ended"));
        ir_end_if(ir, &mine);
        first_block += member->count * kernel->blocks;
        first_operand += member->count * kernel->operand_count;
        first_other += member->count * others;
    }
    gpu_end_kernel(ir);
}

void emit_kernel(ir_builder *ir, const plan_kernel *kernel)
{
    if (kernel->tasks)
        emit_task_kernel(ir, kernel);
    else if (kernel->members.count)
        emit_horizontal_fusion(ir, kernel);
    else
        emit_alone(ir, kernel);
}
