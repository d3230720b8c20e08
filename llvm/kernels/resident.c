/* The resident kernel: a crew of threads runs the steps of a whole loop.
 *
 * A guest is emitted by its own stage, which is told that it is some block of a launch of its own.
 * A block of the crew has room for several such blocks, each with its own threads, shared memory
 * and barrier, and takes the guest's blocks in rounds until all are done. */
#include "schedule/resident.h"
#include "base/integer.h"
#include "hlo/query.h"
#include "llvm/crew.h"
#include "llvm/kernels/frame.h"

typedef const index_expression *expression;

typedef struct {
    const kernel_frame *at;
    ir_builder *ir;
    const resident_loop *loop;
    ir_value block, thread;
    ir_value *coordinates;  /* of the crew, along each cut */
    LLVMValueRef *pointers; /* by array id */
    map *is_filled; /* by `kept_offset`: a variable that says whether the weights are there */
} crew_kernel;

static void emit_steps(const crew_kernel *kernel, const crew_steps *steps);

static ir_value number(const crew_kernel *kernel, int64_t value)
{
    return ir_integer(kernel->ir, HLO_U32, value);
}

/* Guests */

/* How one emitter sees the arrays of which the crew has only its part. */
typedef struct {
    const crew_kernel *kernel;
    element_emitter *emitter;
    expression *coordinates;
} part_view;

static part_view view_of(const crew_kernel *kernel, element_emitter *emitter)
{
    const loop_cuts cuts = kernel->loop->cuts;
    part_view view = {kernel, emitter, NEW_ARRAY(emitter->memory, expression, cuts.count)};
    for (int i = 0; i < cuts.count; i++)
        view.coordinates[i] = element_variable(emitter, kernel->coordinates[i], cuts.items[i].size);
    return view;
}

/* From an offset in the part to one in the whole, or back. */
static expression move_offset(const part_view *view, crew_part part, expression offset,
                              bool to_whole)
{
    index_context *indices = view->emitter->indices;
    const hlo_list whole = part.whole->sizes, own = crew_part_sizes(indices->memory, part);
    const index_point *point = index_delinearize(indices, offset, to_whole ? own : whole);
    expression at[HLO_MAX_RANK];
    for (int i = 0; i < whole.count; i++)
        at[i] = part.cuts.items[i] < 0 ? point->items[i]
                : to_whole             ? view->coordinates[part.cuts.items[i]]
                                       : index_constant(indices, 0);
    return index_linearize(indices, index_point_of(indices, at, whole.count),
                           to_whole ? whole : own);
}

static crew_part part_of_result(arena *memory, const resident_loop *loop, int result)
{
    const hlo_shape *whole = loop->analysis.outputs.items[result]->shape;
    crew_part part = {whole, hlo_list_repeat(memory, -1, whole->sizes.count)};
    for (int i = 0; i < loop->cuts.count; i++)
        if (loop->cuts.items[i].dimensions.items[result] >= 0)
            part.cuts =
                hlo_list_with(memory, part.cuts, loop->cuts.items[i].dimensions.items[result], i);
    return part;
}

/* A guest takes a result to be only its part, and an operand to be whole though a part is kept. */
static expression relocate(void *context, LLVMValueRef array, expression offset)
{
    const part_view *view = context;
    const resident_loop *loop = view->kernel->loop;
    for (int result = 0; result < loop->analysis.outputs.count; result++)
        if (view->kernel->at->outputs[result] == array)
            return move_offset(view, part_of_result(view->emitter->memory, loop, result), offset,
                               true);
    FOR_EACH (copy, &loop->arrays)
        if ((*copy)->part.whole && view->kernel->pointers[(*copy)->id] == array)
            return move_offset(view, (*copy)->part, offset, false);
    return offset;
}

static ir_variable kept_flag(const crew_kernel *kernel, const crew_step *step)
{
    return *(const ir_variable *)*MAP_SLOT(kernel->is_filled, step->kept_offset);
}

/* A slot has memory for each round. A grid with fewer blocks than it asked for may need more
 * rounds, which then take turns in that memory and fetch their weights each time. */
static void lend_kept_memory(const crew_kernel *kernel, const crew_step *step, ir_value block,
                             ir_value stride, kernel_frame *at)
{
    ir_builder *ir = kernel->ir;
    const ir_value rounds = number(kernel, step->rounds);
    ir_value place = ir_divide(ir, kernel->thread, number(kernel, step->guest->threads));
    place = ir_multiply(ir, place, rounds);
    place = ir_add(ir, place, ir_remainder(ir, ir_divide(ir, block, stride), rounds));
    const ir_value offset = ir_multiply(ir, place, number(kernel, step->kept_bytes));
    at->kept = gpu_element_address(ir, bytes_on(at->emitter, kernel->at->shared, step->kept_offset),
                                   HLO_U8, offset);
    const ir_value are_enough = ir_compare(ir, HLO_GE, ir_multiply(ir, rounds, stride),
                                           number(kernel, step->guest->blocks));
    at->must_fill_kept = ir_not(ir, ir_and(ir, ir_get(ir, kept_flag(kernel, step)), are_enough));
}

static const LLVMValueRef *pointers_of(arena *memory, const crew_kernel *kernel,
                                       const crew_step *step)
{
    LLVMValueRef *pointers = NEW_ARRAY(memory, LLVMValueRef, step->arrays.count);
    for (int i = 0; i < step->arrays.count; i++)
        pointers[i] = kernel->pointers[step->arrays.items[i]->id];
    return pointers;
}

static void emit_guest_block(const crew_kernel *kernel, const crew_step *step, ir_value block,
                             ir_value stride, ir_value thread, LLVMValueRef shared)
{
    const resident_loop *loop = kernel->loop;
    arena *memory = arena_create();
    kernel_frame at = frame_for(memory, kernel->ir, step->guest, pointers_of(memory, kernel, step),
                                block, thread, shared);
    if (step->kept_bytes)
        lend_kept_memory(kernel, step, block, stride, &at);

    part_view view = view_of(kernel, at.emitter);
    at.emitter->relocate = loop->cuts.count ? relocate : NULL;
    at.emitter->relocation = &view;
    at.emitter->unrolls_loops = step->reach == REACH_THREAD;
    emit_body(&at);
    arena_destroy(memory);
}

/* The guest's blocks from `first` on, `stride` apart. */
static void emit_rounds(const crew_kernel *kernel, const crew_step *step, ir_value first,
                        ir_value stride, ir_value thread, LLVMValueRef shared)
{
    const plan_kernel *guest = step->guest;
    if (step->reach != REACH_GRID && guest->blocks == step->slots) {
        emit_guest_block(kernel, step, first, stride, thread, shared);
        return;
    }
    IR_FOR (kernel->ir, round, first, number(kernel, guest->blocks), stride) {
        round.unroll = 1;
        emit_guest_block(kernel, step, round.counter, stride, thread, shared);
        if (guest->shared_bytes)
            gpu_barrier(kernel->ir);
    }
}

static void emit_shared_guest(const crew_kernel *kernel, const crew_step *step)
{
    ir_builder *ir = kernel->ir;
    const plan_kernel *guest = step->guest;
    const ir_value threads = number(kernel, guest->threads);
    const ir_value slot = ir_divide(ir, kernel->thread, threads);
    IR_IF (ir, ir_compare(ir, HLO_LT, slot, number(kernel, step->slots))) {
        ir_value first = slot, stride = number(kernel, step->slots);
        if (step->reach == REACH_GRID) {
            const ir_value blocks = crew_grid_blocks(ir);
            first = ir_add(ir, ir_multiply(ir, slot, blocks), kernel->block);
            stride = ir_multiply(ir, stride, blocks);
        }
        LLVMValueRef shared = NULL;
        if (guest->shared_bytes) {
            const int64_t bytes = round_up(guest->shared_bytes, GUEST_SHARED_ALIGNMENT);
            shared = gpu_element_address(ir, kernel->at->shared, HLO_U8,
                                         ir_multiply(ir, slot, number(kernel, bytes)));
        }
        if (guest->threads < kernel->loop->threads) {
            ir->barrier_number = ir_add(ir, slot, number(kernel, 1)).llvm;
            ir->barrier_threads = guest->threads;
        }
        emit_rounds(kernel, step, first, stride, ir_remainder(ir, kernel->thread, threads), shared);
        ir->barrier_number = NULL;
    }
    if (step->kept_bytes)
        ir_set(ir, kept_flag(kernel, step), ir_integer(ir, HLO_PRED, true));
}

/* Of the crews that agree on a result, the first writes it. */
static ir_value is_writer(const crew_kernel *kernel, const crew_array *array)
{
    ir_builder *ir = kernel->ir;
    ir_value is_first = ir_integer(ir, HLO_PRED, true);
    for (int i = 0; i < kernel->loop->cuts.count && array->home == HOME_RESULT; i++)
        if (kernel->loop->cuts.items[i].dimensions.items[array->number] < 0)
            is_first = ir_and(ir, is_first,
                              ir_compare(ir, HLO_EQ, kernel->coordinates[i], number(kernel, 0)));
    return is_first;
}

/* The crew's threads are spread evenly over the slice. Near the operand's end they stay inside it.
 */
static void emit_prefetch(const crew_kernel *kernel, const crew_step *step, crew_prefetch wanted)
{
    arena *memory = arena_create();
    element_emitter *emitter =
        element_emitter_create(memory, kernel->ir, step->guest, pointers_of(memory, kernel, step));
    index_context *indices = emitter->indices;
    const hlo_instruction *array = wanted.slice;
    const int64_t count = hlo_element_count(array->shape), threads = kernel->loop->threads;
    expression own = index_affine(indices, ceiling_divide(count, threads),
                                  element_variable(emitter, kernel->thread, threads), 0);
    const index_point *point =
        index_delinearize(indices, index_confine(indices, own, count), hlo_sizes(array));
    for (; array->opcode != HLO_PARAMETER; array = hlo_operand(array, 0))
        point = index_reads_of(indices, array, point, NULL).items[0].point;
    expression offset =
        index_affine(indices, 1, index_linearize(indices, point, hlo_sizes(array)), wanted.ahead);
    offset = index_confine(indices, offset, hlo_element_count(array->shape));
    ELEMENT_IF (emitter, index_below(indices, own, count))
        crew_prefetch_line(kernel->ir,
                           element_address(emitter, emitter->operands[array->attributes->number],
                                           hlo_type_of(array), offset));
    arena_destroy(memory);
}

static void emit_guest(const crew_kernel *kernel, const crew_step *step)
{
    FOR_EACH (wanted, &step->prefetches)
        emit_prefetch(kernel, step, *wanted);
    IR_IF (kernel->ir, is_writer(kernel, LAST(&step->arrays))) {
        if (step->reach == REACH_THREAD)
            emit_rounds(kernel, step, number(kernel, 0), number(kernel, 1), number(kernel, 0),
                        NULL);
        else
            emit_shared_guest(kernel, step);
    }
}

/* Control flow. All of a crew's threads read the same decision. */

static void emit_barrier(const crew_kernel *kernel, crew_reach barrier)
{
    if (barrier == REACH_GRID)
        crew_grid_barrier(kernel->ir, kernel->at->counters);
    else if (barrier == REACH_BLOCK)
        gpu_barrier(kernel->ir);
}

static ir_value read_decision(const crew_kernel *kernel, const crew_step *step, hlo_type type)
{
    ir_value decision;
    emit_barrier(kernel, step->barrier);
    gpu_load(kernel->ir, kernel->pointers[step->arrays.items[0]->id], type, 1, false, &decision);
    return decision;
}

static void emit_repeat(const crew_kernel *kernel, const crew_step *step)
{
    ir_builder *ir = kernel->ir;
    const hlo_type type = step->trip_count <= INT32_MAX ? HLO_U32 : HLO_U64;
    IR_FOR (ir, trip, ir_integer(ir, type, 0), ir_integer(ir, type, step->trip_count),
            ir_integer(ir, type, 1)) {
        trip.unroll = (int)maximum(step->unroll, 1);
        emit_steps(kernel, &step->bodies.items[0]);
    }
}

static void emit_while(const crew_kernel *kernel, const crew_step *step)
{
    ir_builder *ir = kernel->ir;
    LLVMBasicBlockRef test = LLVMAppendBasicBlockInContext(ir->context, ir->function, "while");
    LLVMBuildBr(ir->builder, test);
    LLVMPositionBuilderAtEnd(ir->builder, test);
    emit_steps(kernel, &step->bodies.items[0]);
    IR_IF (ir, read_decision(kernel, step, HLO_PRED)) {
        emit_steps(kernel, &step->bodies.items[1]);
        LLVMBuildBr(ir->builder, test);
    }
}

static void emit_choice(const crew_kernel *kernel, const crew_step *step, ir_value choice,
                        int first)
{
    ir_builder *ir = kernel->ir;
    if (first == step->bodies.count - 1) {
        emit_steps(kernel, &LAST(&step->bodies));
        return;
    }
    ir_branch branch = ir_begin_if(ir, ir_compare(ir, HLO_EQ, choice, number(kernel, first)));
    emit_steps(kernel, &step->bodies.items[first]);
    ir_else(ir, &branch);
    emit_choice(kernel, step, choice, first + 1);
    ir_end_if(ir, &branch);
}

static void emit_steps(const crew_kernel *kernel, const crew_steps *steps)
{
    FOR_EACH (each, steps) {
        const crew_step *step = *each;
        emit_barrier(kernel, step->entry_barrier);
        if (step->kind == STEP_REPEAT) {
            emit_repeat(kernel, step);
        } else if (step->kind == STEP_WHILE) {
            emit_while(kernel, step);
        } else if (step->kind == STEP_CHOOSE) {
            emit_choice(kernel, step, read_decision(kernel, step, HLO_U32), 0);
        } else {
            emit_barrier(kernel, step->barrier);
            emit_guest(kernel, step);
        }
    }
}

/* The crew */

static LLVMValueRef locate_array(const crew_kernel *kernel, const crew_array *array, ir_value crew)
{
    ir_builder *ir = kernel->ir;
    const kernel_frame *at = kernel->at;
    switch (array->home) {
    case HOME_SHARED: return bytes_on(at->emitter, at->shared, array->offset);
    case HOME_OPERAND: return at->emitter->operands[array->number];
    case HOME_RESULT: return at->outputs[array->number];
    case HOME_COUNTERS: return bytes_on(at->emitter, at->counters, array->offset);
    case HOME_SCRATCH:
        crew = ir_resize(ir, crew, HLO_S64);
        crew = ir_multiply(ir, crew, ir_integer(ir, HLO_S64, kernel->loop->scratch_bytes));
        return bytes_on(at->emitter, gpu_element_address(ir, at->scratch, HLO_U8, crew),
                        array->offset);
    default: break;
    }
    LLVMValueRef own = crew_private_array(ir, array->bytes);
    if (array->home == HOME_COORDINATE)
        gpu_store(ir, own, &kernel->coordinates[array->number], 1);
    return own;
}

static void declare_kept_flags(const crew_kernel *kernel, const crew_steps *steps)
{
    FOR_EACH (each, steps) {
        const crew_step *step = *each;
        FOR_EACH (body, &step->bodies)
            declare_kept_flags(kernel, body);
        if (step->kept_bytes && !*MAP_SLOT(kernel->is_filled, step->kept_offset)) {
            const ir_variable flag = ir_local(kernel->ir, ir_integer(kernel->ir, HLO_PRED, false));
            *MAP_SLOT(kernel->is_filled, step->kept_offset) =
                COPY_ARRAY(kernel->is_filled->memory, &flag, 1);
        }
    }
}

/* The bytes in each unbroken run of a part. */
static int64_t run_bytes(const crew_array *copy)
{
    const crew_part part = copy->part;
    if (!part.whole)
        return copy->bytes;
    int64_t bytes = hlo_type_bytes(part.whole->type);
    for (int i = part.cuts.count - 1; part.cuts.items[i] < 0; i--)
        bytes *= part.whole->sizes.items[i];
    return bytes;
}

static void copy_operand(const crew_kernel *kernel, const crew_array *copy)
{
    ir_builder *ir = kernel->ir;
    element_emitter *emitter = kernel->at->emitter;
    const hlo_type type = copy->part.whole  ? copy->part.whole->type
                          : copy->bytes % 4 ? HLO_U8
                                            : HLO_U32;
    const int width =
        (int)common_divisor(run_bytes(copy), WIDEST_ACCESS_BYTES) / hlo_type_bytes(type);
    const int64_t runs = copy->bytes / hlo_type_bytes(type) / width;
    IR_FOR (ir, run, kernel->thread, number(kernel, runs), number(kernel, kernel->loop->threads)) {
        element_begin_scope(emitter);
        const part_view view = view_of(kernel, emitter);
        expression to =
            index_affine(emitter->indices, width, element_variable(emitter, run.counter, runs), 0);
        expression from = copy->part.whole ? move_offset(&view, copy->part, to, true) : to;
        ir_value values[WIDEST_ACCESS_BYTES];
        gpu_load(ir, element_address(emitter, kernel->pointers[copy->original->id], type, from),
                 type, width, true, values);
        gpu_store(ir, element_address(emitter, kernel->pointers[copy->id], type, to), values,
                  width);
        element_end_scope(emitter);
    }
}

static void copy_operands(const crew_kernel *kernel)
{
    bool has_copied = false;
    FOR_EACH (array, &kernel->loop->arrays)
        if ((*array)->original) {
            copy_operand(kernel, *array);
            has_copied = true;
        }
    if (has_copied)
        gpu_barrier(kernel->ir);
}

void emit_resident_body(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const resident_loop *loop = emitter->kernel->tiling->analysis.findings;
    crew_kernel kernel = {at,
                          emitter->ir,
                          loop,
                          .coordinates = NEW_ARRAY(emitter->memory, ir_value, loop->cuts.count),
                          .pointers = NEW_ARRAY(emitter->memory, LLVMValueRef, loop->arrays.count),
                          .is_filled = &(map){.memory = emitter->memory}};
    gpu_use_all_registers(emitter->ir);
    kernel.block = element_index(emitter, at->block);
    kernel.thread = element_index(emitter, at->thread);
    expression crew = loop->crew == REACH_THREAD
                          ? index_combine(indices, loop->threads, at->block, at->thread)
                      : loop->crew == REACH_BLOCK ? at->block
                                                  : index_constant(indices, 0);
    ELEMENT_IF (emitter, index_below(indices, crew, loop->crew_count)) {
        const ir_value crew_number = element_index(emitter, crew);
        expression rest = element_variable(emitter, crew_number, loop->crew_count);
        for (int i = loop->cuts.count - 1; i >= 0; i--) {
            const int64_t size = loop->cuts.items[i].size;
            kernel.coordinates[i] = element_index(emitter, index_modulo(indices, rest, size));
            rest = index_divide(indices, rest, size);
        }
        FOR_EACH (array, &loop->arrays)
            kernel.pointers[(*array)->id] = locate_array(&kernel, *array, crew_number);
        declare_kept_flags(&kernel, &loop->steps);
        copy_operands(&kernel);
        emit_steps(&kernel, &loop->steps);
    }
}
