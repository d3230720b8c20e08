/* From a table to a step of the plan: its words, its pointers and its kernel. */
#include "base/integer.h"
#include "hlo/literal.h"
#include "schedule/tasks/table.h"
#include "schedule/workspace.h"

#include <string.h>

typedef struct {
    arena *memory; /* the module's */
    plan *program;
    const task_table *table;
    const task_launch *launch;
    task_kernel *tasks;
    plan_step *step;
    int read_count;
    map positions; /* from where a buffer starts to its position among the step's */
    VECTOR(uint32_t) words;
} task_writer;

static const plan_buffer *add_constant(task_writer *self, int64_t bytes, const void *data)
{
    plan *program = self->program;
    hlo_literal *literal =
        hlo_literal_create(self->memory, hlo_array_shape(self->memory, HLO_U8, HLO_LIST(bytes)));
    if (data)
        memcpy(literal->data, data, (size_t)bytes);
    plan_buffer *buffer = NEW(self->memory, plan_buffer);
    *buffer = (plan_buffer){.space = SPACE_CONSTANT,
                            .offset = aligned_offset(program->constant_bytes, bytes),
                            .bytes = bytes};
    program->constant_bytes = buffer->offset + bytes;
    PUSH(self->memory, &program->constants, (plan_constant){literal, buffer});
    return buffer;
}

/* Pointers */

/* Of the buffers that start at one address, the longest stands for all. */
static void add_pointer(task_writer *self, const plan_buffer *buffer)
{
    const buffer_start start = start_of(buffer);
    void **slot = MAP_SLOT(&self->positions, start);
    if (!*slot) {
        *slot = COPY_ARRAY(self->table->memory, &self->step->buffers.count, 1);
        PUSH(self->memory, &self->step->buffers, buffer);
    }
    const plan_buffer **known = &self->step->buffers.items[*(const int *)*slot];
    *known = buffer->bytes > (*known)->bytes ? buffer : *known;
}

/* A launch lists what it only reads before what it writes. The table's place is left empty. */
static void list_pointers(task_writer *self)
{
    map written = {.memory = self->table->memory};
    FOR_EACH (row, &self->table->rows)
        for (int i = 0; i < row->step->buffers.count; i++) {
            const buffer_start start = start_of(row->step->buffers.items[i]);
            if (plan_step_writes(row->step, i))
                *MAP_SLOT(&written, start) = &written;
        }
    PUSH(self->memory, &self->step->buffers, NULL);
    for (int are_written = 0; are_written < 2; are_written++) {
        self->read_count = self->step->buffers.count;
        FOR_EACH (row, &self->table->rows)
            FOR_EACH (buffer, &row->step->buffers) {
                const buffer_start start = start_of(*buffer);
                if ((MAP_GET(&written, start) != NULL) == are_written)
                    add_pointer(self, *buffer);
            }
    }
}

/* Words */

static int body_number(task_writer *self, const plan_kernel *inner)
{
    task_kernel *tasks = self->tasks;
    for (int i = 0; i < tasks->bodies.count; i++)
        if (tasks->bodies.items[i].kernel == inner)
            return i;
    PUSH(self->memory, &tasks->bodies, body_of(self->table, self->launch, inner));
    return tasks->bodies.count - 1;
}

static void add_word(task_writer *self, int64_t word)
{
    PUSH(self->table->memory, &self->words, (uint32_t)word);
}

static void write_row(task_writer *self, const task_row *row)
{
    const plan_kernel *inner = row->step->kernel;
    uint32_t words[TASK_ROW_WORDS] = {
        [TASK_BODY] =
            (uint32_t)(inner ? body_number(self, inner) : self->table->body_count + row->jump),
        [TASK_POINTERS] = (uint32_t)self->words.count,
        [TASK_WAIT_COUNT] = (uint32_t)row->value};
    FOR_EACH (buffer, &row->step->buffers) {
        const buffer_start start = start_of(*buffer);
        add_word(self, *(const int *)MAP_GET(&self->positions, start));
    }
    words[TASK_WAITS] = (uint32_t)(inner ? self->words.count : row->target);
    for (int i = 0; self->launch->is_grid && i < row->waits.count; i++) {
        const int body =
            body_number(self, self->table->rows.items[row->waits.items[i]].step->kernel);
        add_word(self, row->waits.items[i]);
        add_word(self, self->tasks->bodies.items[body].tasks);
        words[TASK_WAIT_COUNT]++;
    }
    memcpy(self->words.items + (row - self->table->rows.items) * TASK_ROW_WORDS, words,
           sizeof words);
    self->tasks->has_jumps |= !inner;
}

static void write_table(task_writer *self)
{
    const int vector = WIDEST_ACCESS_BYTES / sizeof(uint32_t);
    while (self->words.count < self->table->rows.count * TASK_ROW_WORDS)
        add_word(self, 0);
    FOR_EACH (row, &self->table->rows)
        write_row(self, row);
    while (self->words.count % vector)
        add_word(self, 0);
    self->tasks->table_words = self->words.count;
    self->step->buffers.items[0] =
        add_constant(self, self->words.count * (int64_t)sizeof(uint32_t), self->words.items);
}

/* The kernel */

static plan_kernel describe_kernel(task_writer *self)
{
    const task_kernel *tasks = self->tasks;
    const task_launch *launch = self->launch;
    plan_kernel made = {.operand_count = self->read_count,
                        .output_count = self->step->buffers.count - self->read_count,
                        .threads = self->table->threads,
                        .shared_bytes =
                            tasks->table_offset + tasks->table_words * (int)sizeof(uint32_t),
                        .blocks = launch->blocks,
                        .most_blocks = launch->is_grid ? launch->blocks : 0,
                        .is_cooperative = launch->is_grid,
                        .fusion = tasks->bodies.items[0].kernel->fusion,
                        .tasks = tasks};
    FOR_EACH (body, &tasks->bodies)
        PUSH(self->memory, &made.members, (plan_member){body->kernel});
    FOR_EACH (row, &self->table->rows)
        if (row->step->kernel) {
            made.members.items[body_number(self, row->step->kernel)].count++;
            made.bytes_moved += row->step->kernel->bytes_moved;
        }
    return made;
}

static const plan_kernel *find_kernel(task_writer *self, map *known)
{
    plan_kernel made = describe_kernel(self);
    text key = {.memory = self->table->memory};
    text_format(&key, "%d %d %d:", made.operand_count, made.output_count, made.is_cooperative);
    text_append_bytes(&key, made.members.items, (size_t)made.members.count * sizeof(plan_member));
    text_append_bytes(&key, self->words.items, (size_t)self->words.count * sizeof(uint32_t));
    void **slot = map_slot(known, key.characters, key.length);
    if (!*slot) {
        made.number = self->program->kernels.count;
        made.name = arena_format(self->memory, "tasks_%d", made.number);
        *slot = COPY_ARRAY(self->memory, &made, 1);
        PUSH(self->memory, &self->program->kernels, *slot);
    }
    return *slot;
}

static void list_inner_kernels(task_writer *self)
{
    map seen = {.memory = self->table->memory};
    FOR_EACH (row, &self->table->rows) {
        void **slot = MAP_SLOT(&seen, row->step);
        if (!*slot && row->step->kernel)
            PUSH(self->memory, &self->step->members, (plan_step *)row->step);
        *slot = &seen;
    }
}

plan_step *launch_tasks(hlo_module *module, plan *program, map *known, const task_table *table,
                        const task_launch *launch, double seconds)
{
    task_writer self = {.memory = module->memory,
                        .program = program,
                        .table = table,
                        .launch = launch,
                        .tasks = NEW(module->memory, task_kernel),
                        .step = NEW(module->memory, plan_step),
                        .positions = {.memory = table->memory}};
    *self.tasks = (task_kernel){
        .row_count = table->rows.count, .table_offset = launch->shared_bytes, .seconds = seconds};
    self.step->kind = STEP_LAUNCH;
    list_pointers(&self);
    write_table(&self);
    if (launch->is_grid)
        PUSH(self.memory, &self.step->buffers,
             add_constant(&self, (table->rows.count + INT64_C(1)) * TASK_COUNTER_BYTES, NULL));
    list_inner_kernels(&self);
    self.step->kernel = find_kernel(&self, known);
    return self.step;
}
