#include "program/steps.h"

#include "base/map.h"
#include "hlo/collective.h"
#include "hlo/query.h"

typedef struct {
    arena *memory;
    step_tables tables;
    VECTOR(hlo2ptx_buffer) arguments; /* where each array that the plan numbers lies */
    int listed;                       /* how many of the commands are in a step already */
    map starts;                       /* from an overlapped collective to its command's number */
} step_writer;

static void add_body(step_writer *self, const plan_steps *steps);

static int64_t add_buffer(step_writer *self, const plan_buffer *buffer)
{
    hlo2ptx_buffer row = {buffer->space == SPACE_WORKSPACE ? HLO2PTX_IN_WORKSPACE
                                                           : HLO2PTX_IN_CONSTANTS,
                          buffer->offset};
    if (buffer->space == SPACE_ARGUMENT)
        row = self->arguments.items[buffer->argument];
    row.bytes = buffer->bytes;
    PUSH(self->memory, &self->tables.buffers, row);
    return self->tables.buffers.count - 1;
}

static int64_t number_groups(step_writer *self, hlo_groups groups)
{
    FOR_EACH (known, &self->tables.groups)
        if (hlo_groups_equal(*known, groups))
            return known - self->tables.groups.items;
    PUSH(self->memory, &self->tables.groups, groups);
    return self->tables.groups.count - 1;
}

static void add_transfer(step_writer *self, const hlo_instruction *collective)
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
    PUSH(self->memory, &self->tables.transfers,
         (hlo2ptx_transfer){kinds[collective->opcode], groups, hlo_transfer_type(type),
                            hlo_type_bytes(type), hlo_transfer_reduction(reduction)});
}

static void add_await(step_writer *self, const plan_step *step)
{
    const int *start = MAP_GET(&self->starts, step->awaited);
    PUSH(self->memory, &self->tables.commands,
         (hlo2ptx_command){HLO2PTX_AWAIT_COLLECTIVE, *start, self->tables.buffers.count});
    PUSH(self->memory, &self->tables.origins, step);
    PUSH(self->memory, &self->tables.read_counts, 0);
}

static void add_command(step_writer *self, const plan_step *step)
{
    hlo2ptx_command command = {HLO2PTX_COPY, 0, self->tables.buffers.count, step->buffers.count};
    if (step->kind == STEP_LAUNCH) {
        command.kind = HLO2PTX_LAUNCH;
        command.kernel = step->kernel->number;
        command.spare_multiprocessors = step->spare_multiprocessors;
    } else if (step->kind == STEP_CALL) {
        command.kind = HLO2PTX_CALL;
        command.kernel = self->tables.calls.count;
        PUSH(self->memory, &self->tables.calls, step->call);
    } else if (step->kind == STEP_COLLECTIVE) {
        command.kind = step->is_overlapped ? HLO2PTX_START_COLLECTIVE : HLO2PTX_COLLECTIVE;
        command.kernel = self->tables.transfers.count;
        FOR_EACH (collective, &step->collectives)
            add_transfer(self, *collective);
        *MAP_SLOT(&self->starts, step) = COPY_ARRAY(self->memory, &self->tables.commands.count, 1);
    }
    PUSH(self->memory, &self->tables.commands, command);
    PUSH(self->memory, &self->tables.origins, step);
    int reads = 0;
    while (reads < step->buffers.count && !plan_step_writes(step, reads))
        reads++;
    PUSH(self->memory, &self->tables.read_counts, reads);
    FOR_EACH (buffer, &step->buffers)
        add_buffer(self, *buffer);
}

/* Starts a row of the table of steps, which takes in all that follow until it is ended. */
static int begin_row(step_writer *self, hlo2ptx_step row)
{
    PUSH(self->memory, &self->tables.steps, row);
    return self->tables.steps.count - 1;
}

static void end_row(step_writer *self, int row)
{
    self->tables.steps.items[row].inner_count = self->tables.steps.count - 1 - row;
}

/* Each unbroken run of commands is one row. */
static void end_commands(step_writer *self)
{
    const int pending = self->tables.commands.count - self->listed;
    if (pending)
        begin_row(self, (hlo2ptx_step){
                            .kind = HLO2PTX_COMMANDS, .first = self->listed, .count = pending});
    self->listed += pending;
}

static void add_control(step_writer *self, const plan_step *step, hlo2ptx_step first_row)
{
    end_commands(self);
    const int row = begin_row(self, first_row);
    if (step->kind != STEP_REPEAT)
        self->tables.steps.items[row].first = add_buffer(self, step->buffers.items[0]);
    FOR_EACH (body, &step->bodies)
        add_body(self, body);
    end_row(self, row);
}

static void add_body(step_writer *self, const plan_steps *steps)
{
    const int row = begin_row(self, (hlo2ptx_step){HLO2PTX_BODY});
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        switch (step->kind) {
        case STEP_LAUNCH:
        case STEP_CALL:
        case STEP_COLLECTIVE:
        case STEP_COPY: add_command(self, step); break;
        case STEP_AWAIT: /* a later one covers it */
            if (each == &LAST(steps) || each[1]->kind != STEP_AWAIT)
                add_await(self, step);
            break;
        case STEP_REPEAT:
            add_control(self, step,
                        (hlo2ptx_step){.kind = HLO2PTX_REPEAT, .count = step->trip_count});
            break;
        case STEP_WHILE: add_control(self, step, (hlo2ptx_step){.kind = HLO2PTX_WHILE}); break;
        case STEP_CHOOSE:
            add_control(
                self, step,
                (hlo2ptx_step){.kind = step->is_shortcut ? HLO2PTX_SHORTCUT : HLO2PTX_CHOOSE,
                               .count = step->bodies.count});
            break;
        }
    }
    end_commands(self);
    end_row(self, row);
}

step_tables tabulate_steps(arena *memory, const host_entry *entry, const host_variant *variant)
{
    step_writer self = {.memory = memory, .starts = {.memory = memory}};
    const int result_count = entry->interface.arrays.count - entry->interface.parameter_count;
    int64_t position = 0;
    for (int i = 0; i < entry->weight_of.count - result_count; i++) /* no step reads a weight */
        PUSH(memory, &self.arguments,
             (hlo2ptx_buffer){entry->weight_of.items[i] ? HLO2PTX_IN_WEIGHTS : position++});
    FOR_EACH (offset, &variant->prepared_offsets)
        PUSH(memory, &self.arguments, (hlo2ptx_buffer){HLO2PTX_IN_WEIGHTS, *offset});
    while (position < entry->interface.arrays.count)
        PUSH(memory, &self.arguments, (hlo2ptx_buffer){position++});

    add_body(&self, &variant->program->steps);
    return self.tables;
}
