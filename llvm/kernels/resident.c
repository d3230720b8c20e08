/* The resident kernel: a crew of threads runs the steps of a whole loop.
 *
 * A guest is emitted by its own stage, which is told that it is some block of a launch of its own.
 * A block of the crew has room for several such blocks, each with its own threads, shared memory
 * and barrier, and takes the guest's blocks in rounds until all are done. */
#include "plan/resident.h"
#include "base/integer.h"
#include "hlo/query.h"
#include "llvm/crew.h"
#include "llvm/kernels/stage.h"

typedef const index_expression *expression;

typedef struct {
    const stage *at;
    ir_builder *ir;
    const resident_loop *loop;
    ir_value block, thread;
    ir_value *coordinates;  /* of the crew, along each cut */
    LLVMValueRef *pointers; /* by array id */
    map *holders; /* by `kept_offset`: the guest's block whose weights are there, in this slot */
} crew_kernel;

static void emit_steps(const crew_kernel *kernel, const crew_steps *steps);

static ir_value number(const crew_kernel *kernel, int64_t value)
{
    return ir_integer(kernel->ir, HLO_U32, value);
}

/* Guests */

/* How one guest's emitter sees the results, of which the crew has only its part. */
typedef struct {
    const crew_kernel *kernel;
    element_emitter *emitter;
    expression *coordinates;
} part_view;

static expression offset_in_whole(void *context, LLVMValueRef array, expression offset)
{
    const part_view *view = context;
    const resident_loop *loop = view->kernel->loop;
    index_context *indices = view->emitter->indices;
    for (int result = 0; result < loop->analysis.outputs.count; result++) {
        if (view->kernel->at->outputs[result] != array)
            continue;
        const hlo_list whole = hlo_sizes(loop->analysis.outputs.items[result]);
        hlo_list part = whole;
        expression at[HLO_MAX_RANK] = {0};
        for (int i = 0; i < loop->cuts.count; i++) {
            const int64_t dimension = loop->cuts.items[i].dimensions.items[result];
            if (dimension >= 0) {
                part = hlo_list_with(indices->memory, part, dimension, 1);
                at[dimension] = view->coordinates[i];
            }
        }
        const index_point *within = index_delinearize(indices, offset, part);
        for (int i = 0; i < whole.count; i++)
            at[i] = at[i] ? at[i] : within->items[i];
        return index_linearize(indices, index_point_of(indices, at, whole.count), whole);
    }
    return offset;
}

/* A grid with fewer blocks than it asked for has several of a guest's take turns in one slot, and
 * each then finds the weights of another. */
static void lend_kept_memory(const crew_kernel *kernel, const crew_step *step, ir_value block,
                             stage *at)
{
    ir_builder *ir = kernel->ir;
    const ir_variable *holder = *MAP_SLOT(kernel->holders, step->kept_offset);
    const ir_value slot = ir_divide(ir, kernel->thread, number(kernel, step->guest->threads));
    const ir_value offset = ir_multiply(ir, slot, number(kernel, step->kept_bytes));
    at->kept = gpu_element_address(ir, bytes_on(at->emitter, kernel->at->shared, step->kept_offset),
                                   HLO_U8, offset);
    at->must_fill_kept = ir_compare(ir, HLO_NE, ir_get(ir, *holder), block);
    ir_set(ir, *holder, block);
}

static void emit_guest_block(const crew_kernel *kernel, const crew_step *step, ir_value block,
                             ir_value thread, LLVMValueRef shared)
{
    const resident_loop *loop = kernel->loop;
    arena *memory = arena_create();
    LLVMValueRef *pointers = NEW_ARRAY(memory, LLVMValueRef, step->arrays.count);
    for (int i = 0; i < step->arrays.count; i++)
        pointers[i] = kernel->pointers[step->arrays.items[i]->id];
    stage at = stage_for(memory, kernel->ir, step->guest, pointers, block, thread, shared);
    if (step->kept_bytes)
        lend_kept_memory(kernel, step, block, &at);

    part_view view = {kernel, at.emitter, NEW_ARRAY(memory, expression, loop->cuts.count)};
    for (int i = 0; i < loop->cuts.count; i++)
        view.coordinates[i] =
            element_variable(at.emitter, kernel->coordinates[i], loop->cuts.items[i].size);
    at.emitter->relocate = loop->cuts.count ? offset_in_whole : NULL;
    at.emitter->relocation = &view;
    at.emitter->unrolls_loops = step->reach == REACH_THREAD;
    emit_stage(&at);
    arena_destroy(memory);
}

/* The guest's blocks from `first` on, `stride` apart. */
static void emit_rounds(const crew_kernel *kernel, const crew_step *step, ir_value first,
                        ir_value stride, ir_value thread, LLVMValueRef shared)
{
    const plan_kernel *guest = step->guest;
    if (step->reach != REACH_GRID && guest->blocks == step->slots) {
        emit_guest_block(kernel, step, first, thread, shared);
        return;
    }
    IR_FOR (kernel->ir, round, first, number(kernel, guest->blocks), stride) {
        round.unroll = 1;
        emit_guest_block(kernel, step, round.counter, thread, shared);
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

static void emit_guest(const crew_kernel *kernel, const crew_step *step)
{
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
    const stage *at = kernel->at;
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

/* No block of a guest has a slot's kept memory at first. */
static void declare_holders(const crew_kernel *kernel, const crew_steps *steps)
{
    FOR_EACH (each, steps) {
        const crew_step *step = *each;
        FOR_EACH (body, &step->bodies)
            declare_holders(kernel, body);
        if (step->kept_bytes && !*MAP_SLOT(kernel->holders, step->kept_offset)) {
            const ir_variable holder = ir_local(kernel->ir, number(kernel, step->guest->blocks));
            *MAP_SLOT(kernel->holders, step->kept_offset) =
                COPY_ARRAY(kernel->holders->memory, &holder, 1);
        }
    }
}

static void copy_operand(const crew_kernel *kernel, const crew_array *copy)
{
    ir_builder *ir = kernel->ir;
    const hlo_type word = copy->bytes % 4 ? HLO_U8 : HLO_U32;
    const int64_t width = common_divisor(copy->bytes, WIDEST_ACCESS_BYTES);
    const int count = (int)width / hlo_type_bytes(word);
    const ir_value first = ir_multiply(ir, kernel->thread, number(kernel, width));
    IR_FOR (ir, offset, first, number(kernel, copy->bytes),
            number(kernel, width * kernel->loop->threads)) {
        ir_value words[WIDEST_ACCESS_BYTES];
        LLVMValueRef from = kernel->pointers[copy->original->id], to = kernel->pointers[copy->id];
        gpu_load(ir, gpu_element_address(ir, from, HLO_U8, offset.counter), word, count, true,
                 words);
        gpu_store(ir, gpu_element_address(ir, to, HLO_U8, offset.counter), words, count);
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

void emit_resident_stage(const stage *at)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const resident_loop *loop = emitter->kernel->tiling->analysis.findings;
    crew_kernel kernel = {at,
                          emitter->ir,
                          loop,
                          .coordinates = NEW_ARRAY(emitter->memory, ir_value, loop->cuts.count),
                          .pointers = NEW_ARRAY(emitter->memory, LLVMValueRef, loop->arrays.count),
                          .holders = &(map){.memory = emitter->memory}};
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
        declare_holders(&kernel, &loop->steps);
        copy_operands(&kernel);
        emit_steps(&kernel, &loop->steps);
    }
}
