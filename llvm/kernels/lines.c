#include "llvm/kernels/lines.h"

#include "hlo/query.h"
#include "kernel/lines/match.h"
#include "llvm/formula.h"
#include "llvm/scalar.h"

ir_value *line_operands(const kernel_frame *at, int count, expressions offsets)
{
    element_emitter *emitter = at->emitter;
    const hlo_instructions operands = {hero_of(at)->operands.items, count};
    const tile_layout layout = layout_at_offsets(emitter, offsets, hlo_sizes(operands.items[0]));
    element_emit_together(emitter, operands, layout);
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, offsets.count * count);
    for (int operand = 0; operand < count; operand++) {
        const ir_value *made = element_emit(emitter, operands.items[operand], layout);
        for (int i = 0; i < offsets.count; i++)
            values[i * count + operand] = made[i];
    }
    return values;
}

ir_value *line_operand(const kernel_frame *at, int position, expressions offsets)
{
    const hlo_instruction *operand = hlo_operand(hero_of(at), position);
    return element_emit(at->emitter, operand,
                        layout_at_offsets(at->emitter, offsets, hlo_sizes(operand)));
}

static void define_results(const kernel_frame *at, expressions offsets, const ir_value *results)
{
    element_emitter *emitter = at->emitter;
    const int count = hlo_result_count(hero_of(at));
    tile_layout layout = {0};
    VECTOR(ir_value) values = {0};
    for (int i = 0; i < offsets.count; i++) {
        const demands wanted = hero_demands(emitter->indices, emitter->order,
                                            &emitter->kernel->layout->problem, offsets.items[i]);
        FOR_EACH (each, &wanted) {
            PUSH(emitter->memory, &layout, each->point);
            for (int j = 0; j < count; j++)
                PUSH(emitter->memory, &values, results[i * count + j]);
        }
    }
    if (layout.count)
        element_define(emitter, hero_of(at), layout, values.items);
}

static void store_output(const kernel_frame *at, int number, expressions offsets,
                         expressions conditions)
{
    element_emitter *emitter = at->emitter;
    const hlo_instruction *output = emitter->kernel->layout->problem.outputs.items[number];
    const int multiple = output_multiple(hero_of(at), output);
    expressions own_offsets = {0}, own_conditions = {0};
    for (int i = 0; i < offsets.count * multiple; i++) {
        PUSH(emitter->memory, &own_offsets,
             index_affine(emitter->indices, multiple, offsets.items[i / multiple], i % multiple));
        PUSH(emitter->memory, &own_conditions, conditions.items[i / multiple]);
    }
    const tile_layout layout = layout_at_offsets(emitter, own_offsets, hlo_sizes(output));
    element_store(emitter, at->outputs[number], output->shape, layout, own_conditions.items,
                  element_emit(emitter, output, layout));
}

void store_line_results(const kernel_frame *at, expressions offsets, expressions conditions,
                        ir_value *results)
{
    /* An element that cannot exist stands at the offset of another, whose value it must not take.
     */
    const int count = hlo_result_count(hero_of(at));
    expressions kept_offsets = {0}, kept_conditions = {0};
    for (int i = 0; i < offsets.count; i++) {
        if (conditions.items[i]->high == 0)
            continue;
        for (int j = 0; j < count; j++)
            results[kept_offsets.count * count + j] = results[i * count + j];
        PUSH(at->emitter->memory, &kept_offsets, offsets.items[i]);
        PUSH(at->emitter->memory, &kept_conditions, conditions.items[i]);
    }
    define_results(at, kept_offsets, results);
    for (int i = 0; i < at->emitter->kernel->output_count; i++)
        store_output(at, i, kept_offsets, kept_conditions);
}

ir_value live_line_length(const kernel_frame *at)
{
    ir_builder *ir = at->emitter->ir;
    const int64_t length = hlo_lines_of(hero_of(at)).length;
    const hlo_instruction *given = hlo_live_length(hero_of(at));
    if (!given)
        return u32(ir, length);
    const ir_value live = ir_reinterpret(ir, element_emit_scalar(at->emitter, given), HLO_U32);
    return ir_minimum(ir, live, u32(ir, length));
}

void add_line_outputs(const kernel_frame *at, const index_expression *outer,
                      const index_expression *position, made_elements *made)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const hlo_lines lines = hlo_lines_of(hero_of(at));
    outer = outer ? outer : add_span(emitter, &made->spans, indices->zero, lines.outer);
    position =
        position ? position : add_span(emitter, &made->spans, indices->zero, lines.result_length);
    const index_expression *step = index_combine(indices, lines.result_length, outer, position);
    FOR_EACH (output, &emitter->kernel->layout->problem.outputs) {
        const int64_t each = lines.inner * output_multiple(hero_of(at), *output);
        const index_expression *offset =
            add_span(emitter, &made->spans, index_affine(indices, each, step, 0), each);
        add_made(emitter, made, *output, index_delinearize(indices, offset, hlo_sizes(*output)));
    }
}

ir_value needed_line_length(const kernel_frame *at)
{
    live_axis axis = {hlo_lines_of(hero_of(at)).result_length, 1};
    const index_expression *position = index_variable(at->emitter->indices, axis.lines);
    made_elements made = {0};
    add_line_outputs(at, NULL, position, &made);
    limit_axis(at->emitter, &axis, &made, position);
    return end_of_live_tiles(at->emitter->ir, &axis);
}

live_axis find_live_lines(const kernel_frame *at, int64_t each)
{
    live_axis axis = {hlo_lines_of(hero_of(at)).outer * each, 1};
    const index_expression *tile = index_variable(at->emitter->indices, axis.lines);
    made_elements made = {0};
    add_line_outputs(at, index_divide(at->emitter->indices, tile, each), NULL, &made);
    limit_axis(at->emitter, &axis, &made, tile);
    return axis;
}

ir_value load_element(ir_builder *ir, LLVMValueRef array, hlo_type type, ir_value index)
{
    ir_value value;
    gpu_load(ir, gpu_element_address(ir, array, type, index), type, 1, false, &value);
    return value;
}

void store_element(ir_builder *ir, LLVMValueRef array, ir_value index, ir_value value)
{
    gpu_store(ir, gpu_element_address(ir, array, value.type, index), &value, 1);
}

ir_value sum_over_earlier_threads(const kernel_frame *at, LLVMValueRef warp_sums, ir_value x)
{
    element_emitter *emitter = at->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value thread = element_index(emitter, at->thread), zero = like(ir, x, 0);
    const ir_value lane = masked(ir, thread, WARP_SIZE - 1);
    const ir_value warp = ir_divide(ir, thread, u32(ir, WARP_SIZE));
    ir_value sum = x;
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        const ir_value earlier = gpu_shuffle_from(ir, sum, plus(ir, lane, -distance));
        sum = ir_add(ir, sum, ir_select(ir, is(ir, lane, HLO_GE, distance), earlier, zero));
    }
    IR_IF (ir, is(ir, lane, HLO_EQ, WARP_SIZE - 1))
        store_element(ir, warp_sums, warp, sum);
    frame_barrier(at);

    const int warps = emitter->kernel->threads / WARP_SIZE;
    ir_value sums[MAX_BLOCK_THREADS / WARP_SIZE];
    load_run(emitter, warp_sums, x.type, index_constant(emitter->indices, 0), warps, sums);
    for (int i = 0; i + 1 < warps; i++)
        sum = ir_add(ir, sum, ir_select(ir, is(ir, warp, HLO_GT, i), sums[i], zero));
    return ir_subtract(ir, sum, x);
}
