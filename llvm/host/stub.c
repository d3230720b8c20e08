#include "llvm/host/stub.h"

#include "base/map.h"
#include "hlo/collective.h"
#include "hlo/query.h"

typedef struct {
    ir_builder *ir;
    host_stub stub;
    VECTOR(hlo2ptx_buffer) arguments; /* where each array that the plan numbers lies */
    int submitted;                    /* how many of the commands the code so far has submitted */
    map starts;                       /* from an overlapped collective to its command's number */
} stub_writer;

static void emit_steps(stub_writer *self, const plan_steps *steps);

static int64_t add_buffer(stub_writer *self, const plan_buffer *buffer)
{
    hlo2ptx_buffer row = {buffer->space == SPACE_WORKSPACE ? HLO2PTX_IN_WORKSPACE
                                                           : HLO2PTX_IN_CONSTANTS,
                          buffer->offset};
    if (buffer->space == SPACE_ARGUMENT)
        row = self->arguments.items[buffer->argument];
    row.bytes = buffer->bytes;
    PUSH(self->ir->memory, &self->stub.buffers, row);
    return self->stub.buffers.count - 1;
}

static int64_t number_groups(stub_writer *self, hlo_groups groups)
{
    FOR_EACH (known, &self->stub.groups)
        if (hlo_groups_equal(*known, groups))
            return known - self->stub.groups.items;
    PUSH(self->ir->memory, &self->stub.groups, groups);
    return self->stub.groups.count - 1;
}

static void add_transfer(stub_writer *self, const hlo_instruction *collective)
{
    static const int64_t kinds[HLO_OPCODE_COUNT] = {
        [HLO_ALL_REDUCE] = HLO2PTX_ALL_REDUCE,          [HLO_ALL_GATHER] = HLO2PTX_ALL_GATHER,
        [HLO_REDUCE_SCATTER] = HLO2PTX_REDUCE_SCATTER,  [HLO_ALL_TO_ALL] = HLO2PTX_ALL_TO_ALL,
        [HLO_COLLECTIVE_BROADCAST] = HLO2PTX_BROADCAST, [HLO_COLLECTIVE_PERMUTE] = HLO2PTX_PERMUTE,
    };
    hlo_opcode reduction = HLO_ADD;
    const bool reduces =
        collective->called.count && hlo_simple_reducer(collective->called.items[0], &reduction);
    const hlo_type type = reduces ? hlo_type_of(collective) : HLO_U8;
    const int64_t groups = number_groups(self, collective->attributes->replica_groups);
    PUSH(self->ir->memory, &self->stub.transfers,
         (hlo2ptx_transfer){kinds[collective->opcode], groups, hlo_transfer_type(type),
                            hlo_type_bytes(type), hlo_transfer_reduction(reduction)});
}

static void add_await(stub_writer *self, const plan_step *step)
{
    const int *start = MAP_GET(&self->starts, step->awaited);
    PUSH(self->ir->memory, &self->stub.commands,
         (hlo2ptx_command){HLO2PTX_AWAIT_COLLECTIVE, *start, self->stub.buffers.count});
    PUSH(self->ir->memory, &self->stub.read_counts, 0);
}

static void add_command(stub_writer *self, const plan_step *step)
{
    hlo2ptx_command command = {HLO2PTX_COPY, 0, self->stub.buffers.count, step->buffers.count};
    if (step->kind == STEP_LAUNCH) {
        command.kind = HLO2PTX_LAUNCH;
        command.kernel = step->kernel->number;
    } else if (step->kind == STEP_CALL) {
        command.kind = HLO2PTX_CALL;
        command.kernel = self->stub.calls.count;
        PUSH(self->ir->memory, &self->stub.calls, step->call);
    } else if (step->kind == STEP_COLLECTIVE) {
        command.kind = step->is_overlapped ? HLO2PTX_START_COLLECTIVE : HLO2PTX_COLLECTIVE;
        command.kernel = self->stub.transfers.count;
        FOR_EACH (collective, &step->collectives)
            add_transfer(self, *collective);
        *MAP_SLOT(&self->starts, step) =
            COPY_ARRAY(self->ir->memory, &self->stub.commands.count, 1);
    }
    PUSH(self->ir->memory, &self->stub.commands, command);
    int reads = 0;
    while (reads < step->buffers.count && !plan_step_writes(step, reads))
        reads++;
    PUSH(self->ir->memory, &self->stub.read_counts, reads);
    FOR_EACH (buffer, &step->buffers)
        add_buffer(self, *buffer);
}

/* Both of the runtime's functions for stubs take the runner and two numbers. */
static LLVMValueRef call_runtime(stub_writer *self, const char *name, LLVMTypeRef result,
                                 int64_t first, int64_t second)
{
    ir_builder *ir = self->ir;
    LLVMValueRef arguments[] = {LLVMGetParam(self->stub.function, 0),
                                ir_integer(ir, HLO_S64, first).llvm,
                                ir_integer(ir, HLO_S64, second).llvm};
    return ir_call(ir, name, result, arguments, COUNT_OF(arguments));
}

/* Starts a row of the table of steps, which takes in all that follow until it is ended. */
static int begin_row(stub_writer *self, hlo2ptx_step row)
{
    PUSH(self->ir->memory, &self->stub.steps, row);
    return self->stub.steps.count - 1;
}

static void end_row(stub_writer *self, int row)
{
    self->stub.steps.items[row].inner_count = self->stub.steps.count - 1 - row;
}

static void submit_pending(stub_writer *self)
{
    const int pending = self->stub.commands.count - self->submitted;
    if (!pending)
        return;
    call_runtime(self, "hlo2ptx_stub_submit", LLVMVoidTypeInContext(self->ir->context),
                 self->submitted, pending);
    begin_row(self, (hlo2ptx_step){HLO2PTX_COMMANDS, self->submitted, pending});
    self->submitted += pending;
}

/* Reads the value that a step decides by, and switches on it. */
static LLVMValueRef switch_on_buffer(stub_writer *self, const plan_step *step, int row, int bytes,
                                     LLVMBasicBlockRef otherwise)
{
    const int64_t buffer = add_buffer(self, step->buffers.items[0]);
    self->stub.steps.items[row].first = buffer;
    LLVMValueRef value = call_runtime(self, "hlo2ptx_stub_read",
                                      LLVMInt32TypeInContext(self->ir->context), buffer, bytes);
    return LLVMBuildSwitch(self->ir->builder, value, otherwise, (unsigned)step->bodies.count);
}

static LLVMBasicBlockRef add_block(stub_writer *self, const char *name)
{
    return LLVMAppendBasicBlockInContext(self->ir->context, self->stub.function, name);
}

static void emit_body(stub_writer *self, LLVMBasicBlockRef block, const plan_steps *steps,
                      LLVMBasicBlockRef next)
{
    LLVMPositionBuilderAtEnd(self->ir->builder, block);
    emit_steps(self, steps);
    LLVMBuildBr(self->ir->builder, next);
}

static void emit_repeat(stub_writer *self, const plan_step *step)
{
    ir_builder *ir = self->ir;
    const int row = begin_row(self, (hlo2ptx_step){HLO2PTX_REPEAT, .count = step->trip_count});
    IR_FOR (ir, trip, ir_integer(ir, HLO_S64, 0), ir_integer(ir, HLO_S64, step->trip_count),
            ir_integer(ir, HLO_S64, 1))
        emit_steps(self, &step->bodies.items[0]);
    end_row(self, row);
}

static void emit_while(stub_writer *self, const plan_step *step)
{
    ir_builder *ir = self->ir;
    const int row = begin_row(self, (hlo2ptx_step){HLO2PTX_WHILE});
    LLVMBasicBlockRef test = add_block(self, "while");
    LLVMBasicBlockRef body = add_block(self, "body");
    LLVMBasicBlockRef after = add_block(self, "after");
    LLVMBuildBr(ir->builder, test);
    LLVMPositionBuilderAtEnd(ir->builder, test);
    emit_steps(self, &step->bodies.items[0]);
    LLVMAddCase(switch_on_buffer(self, step, row, 1, body), ir_integer(ir, HLO_S32, 0).llvm, after);
    emit_body(self, body, &step->bodies.items[1], test);
    LLVMPositionBuilderAtEnd(ir->builder, after);
    end_row(self, row);
}

static void emit_choice(stub_writer *self, const plan_step *step)
{
    ir_builder *ir = self->ir;
    const int row = begin_row(self, (hlo2ptx_step){HLO2PTX_CHOOSE, .count = step->bodies.count});
    LLVMBasicBlockRef last = add_block(self, "otherwise");
    LLVMBasicBlockRef after = add_block(self, "after");
    LLVMValueRef choice = switch_on_buffer(self, step, row, sizeof(int32_t), last);
    for (int i = 0; i < step->bodies.count - 1; i++) {
        LLVMBasicBlockRef branch = add_block(self, "branch");
        LLVMAddCase(choice, ir_integer(ir, HLO_S32, i).llvm, branch);
        emit_body(self, branch, &step->bodies.items[i], after);
    }
    emit_body(self, last, &LAST(&step->bodies), after);
    LLVMPositionBuilderAtEnd(ir->builder, after);
    end_row(self, row);
}

static void emit_steps(stub_writer *self, const plan_steps *steps)
{
    const int row = begin_row(self, (hlo2ptx_step){HLO2PTX_BODY});
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        if (step->bodies.count)
            submit_pending(self);
        switch (step->kind) {
        case STEP_LAUNCH:
        case STEP_CALL:
        case STEP_COLLECTIVE:
        case STEP_COPY: add_command(self, step); break;
        case STEP_AWAIT: /* a later one covers it */
            if (each == &LAST(steps) || each[1]->kind != STEP_AWAIT)
                add_await(self, step);
            break;
        case STEP_REPEAT: emit_repeat(self, step); break;
        case STEP_WHILE: emit_while(self, step); break;
        case STEP_CHOOSE: emit_choice(self, step); break;
        }
    }
    submit_pending(self);
    end_row(self, row);
}

host_stub emit_stub(ir_builder *ir, const host_entry *entry, const plan *program)
{
    stub_writer self = {.ir = ir, .starts = {.memory = ir->memory}};
    int64_t position = 0;
    FOR_EACH (weight, &entry->weight_of)
        PUSH(ir->memory, &self.arguments,
             *weight ? (hlo2ptx_buffer){HLO2PTX_IN_WEIGHTS, (*weight)->offset}
                     : (hlo2ptx_buffer){position++});

    LLVMTypeRef runner = LLVMPointerTypeInContext(ir->context, 0);
    const char *name =
        arena_format(ir->memory, "%s.%s", entry->name, program->device->architecture);
    self.stub.function =
        ir_begin_function(ir, name, LLVMVoidTypeInContext(ir->context), &runner, 1);
    LLVMSetLinkage(self.stub.function, LLVMInternalLinkage);
    emit_steps(&self, &program->steps);
    LLVMBuildRetVoid(ir->builder);
    return self.stub;
}
