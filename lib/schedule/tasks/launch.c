/* From a table to a step of the plan: its words, its pointers and its kernel. */
#include "base/integer.h"
#include "hlo/literal.h"
#include "kernel/layout.h"
#include "schedule/tasks/table.h"
#include "schedule/workspace.h"

#include <string.h>

typedef struct {
    VECTOR(task_wait) polls;
    bool is_polled, has_flags;
} polled_row;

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
    uint32_t *loads; /* where each body's are listed */
    map lists;       /* from a list of tasks to the word at which it is */
    VECTOR(plan_tensor_map) tensor_maps;
    map map_numbers;
    const int64_t *starts;
    polled_row *rows;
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

static int position_of(const task_writer *self, buffer_start start)
{
    return *(const int *)MAP_GET(&self->positions, start);
}

static int number_of_map(task_writer *self, mapped_buffer mapped)
{
    void **slot = MAP_SLOT(&self->map_numbers, mapped);
    if (!*slot) {
        *slot = COPY_ARRAY(self->table->memory, &self->tensor_maps.count, 1);
        PUSH(self->memory, &self->tensor_maps, *mapped.map);
        LAST(&self->tensor_maps).operand = position_of(self, mapped.start);
    }
    return *(const int *)*slot;
}

/* Words */

enum { VECTOR_WORDS = WIDEST_ACCESS_BYTES / sizeof(uint32_t) };

static void add_word(task_writer *self, int64_t word)
{
    PUSH(self->table->memory, &self->words, (uint32_t)word);
}

/* Returns where the next word will be. */
static uint32_t align_words(task_writer *self, int multiple)
{
    while (self->words.count % multiple)
        add_word(self, 0);
    return (uint32_t)self->words.count;
}

static uint32_t *words_of_row(const task_writer *self, int number)
{
    return self->words.items + (ptrdiff_t)number * TASK_ROW_WORDS;
}

static uint32_t write_loads(task_writer *self, const task_body *body)
{
    if (!body->staged.count)
        return 0;
    const uint32_t position = align_words(self, VECTOR_WORDS);
    FOR_EACH (staged, &body->staged) {
        const slice_box *box = &staged->box;
        const int64_t load[LOAD_WORDS] = {
            [LOAD_OPERAND] = staged->operand,
            [LOAD_PAGE_OFFSET] = staged->page_offset,
            [LOAD_PAGE_BYTES] = box->down.extent * box->along.extent,
            [LOAD_LAST_OFFSET] = box->line_count * box->line_bytes - WIDEST_ACCESS_BYTES,
            [LOAD_TASK_STEP] = box->down.block_step * box->line_bytes + box->along.block_step,
            [LOAD_PIECE_STEP] = box->down.trip_step * box->line_bytes + box->along.trip_step,
            [LOAD_GAP] = box->line_bytes - box->along.extent,
            [LOAD_RECIPROCAL] = ceiling_divide(INT64_C(1) << 32, box->along.extent)};
        for (int i = 0; i < LOAD_WORDS; i++)
            add_word(self, load[i]);
    }
    return position;
}

static void write_list(task_writer *self, const task_list *list)
{
    void **slot = MAP_SLOT(&self->lists, list);
    if (*slot)
        return;
    *slot = COPY_ARRAY(self->table->memory, &self->words.count, 1);
    for (int i = 0; i < list->count; i += TASKS_IN_WORD)
        add_word(self,
                 list->items[i] | (int64_t)list->items[minimum(i + 1, list->count - 1)] << 16);
}

static void find_polls(task_writer *self)
{
    const task_table *table = self->table;
    self->starts = find_row_starts(table, self->launch);
    self->rows = NEW_ARRAY(table->memory, polled_row, table->rows.count);
    for (int i = 0; self->launch->is_grid && i < table->rows.count; i++)
        FOR_EACH (wait, &table->rows.items[i].waits) {
            if (!needs_poll(table, self->launch, self->starts, i, *wait))
                continue;
            PUSH(table->memory, &self->rows[i].polls, *wait);
            self->rows[wait->row].is_polled = true;
            self->rows[wait->row].has_flags |= wait->tasks != NULL;
            if (wait->tasks)
                write_list(self, wait->tasks);
        }
}

static void write_waits_for_row(task_writer *self, int row)
{
    const int64_t blocks = count_busy_blocks(self->table, self->launch, row);
    for (int64_t i = 0; i < count_counters(self->table, self->launch, row); i++) {
        add_word(self, words_of_row(self, row)[TASK_COUNTER] + i * COUNTER_WORDS);
        add_word(self, minimum((i + 1) * self->table->blocks_of_counter, blocks));
    }
}

static void write_waits(task_writer *self, const polled_row *row, uint32_t *words)
{
    words[TASK_WAITS] = align_words(self, WAIT_WORDS);
    FOR_EACH (wait, &row->polls)
        if (wait->tasks) {
            add_word(self, words_of_row(self, wait->row)[TASK_FLAGS]);
            add_word(self, WAIT_FOR_FLAG + *(const int *)MAP_GET(&self->lists, wait->tasks));
            words[TASK_LATER_WAIT_COUNT]++;
        }
    FOR_EACH (wait, &row->polls)
        if (!wait->tasks)
            write_waits_for_row(self, wait->row);
    words[TASK_WAIT_COUNT] = ((uint32_t)self->words.count - words[TASK_WAITS]) / WAIT_WORDS;
    self->tasks->has_long_waits |= words[TASK_WAIT_COUNT] > WARP_SIZE;
}

static uint32_t take_counters(task_writer *self, int64_t count)
{
    const int first = self->tasks->counter_words;
    self->tasks->counter_words += (int)round_up(count, COUNTER_WORDS);
    return (uint32_t)first;
}

static void describe_tasks(task_writer *self, int number, uint32_t *words)
{
    const task_row *row = &self->table->rows.items[number];
    const task_body *body = &self->launch->bodies.items[row->body];
    const polled_row *polled = &self->rows[number];
    words[TASK_COUNT] = (uint32_t)body->tasks;
    words[TASK_START] = (uint32_t)self->starts[number];
    words[TASK_LOADS] = self->loads[row->body];
    words[TASK_LOAD_COUNT] = (uint32_t)body->staged.count;
    words[TASK_PIECES] = (uint32_t)body->pieces;
    words[TASK_BODY] = (uint32_t)row->body;
    if (polled->is_polled)
        words[TASK_COUNTER] = take_counters(
            self, (int64_t)count_counters(self->table, self->launch, number) * COUNTER_WORDS);
    if (polled->has_flags)
        words[TASK_FLAGS] =
            take_counters(self, count_busy_blocks(self->table, self->launch, number));
    self->tasks->has_flags |= polled->has_flags;
    self->tasks->sliced_rows += row->waits_by_slices;
    write_waits(self, polled, words);
}

/* A loop is taken to be entered, and to go round again. A wrong guess has to be waited out, so no
 * branch is guessed. */
static int guess_after(const task_table *table, const task_row *jump)
{
    const int own = (int)(jump - table->rows.items);
    if (jump->jump == JUMP_ON_INDEX)
        return own;
    return jump->jump == JUMP_ALWAYS || jump->target <= own ? jump->target : own + 1;
}

static void write_row(task_writer *self, const task_row *row)
{
    const int number = (int)(row - self->table->rows.items);
    uint32_t words[TASK_ROW_WORDS] = {[TASK_POINTERS] = (uint32_t)self->words.count};
    FOR_EACH (buffer, &row->step->buffers)
        add_word(self, position_of(self, start_of(*buffer)));
    if (row->step->kernel) {
        FOR_EACH (each, &row->step->kernel->tensor_maps)
            add_word(self, number_of_map(self, mapped_buffer_of(row->step, each)));
        describe_tasks(self, number, words);
    } else {
        words[TASK_COUNT] = TASKS_OF_JUMP;
        words[TASK_LOADS] = END_OF_STRETCH;
        words[TASK_BODY] = (uint32_t)(self->table->body_count + row->jump);
        words[TASK_WAITS] = (uint32_t)row->target;
        words[TASK_WAIT_COUNT] = (uint32_t)row->value;
        words[TASK_GUESS] = (uint32_t)guess_after(self->table, row);
        self->tasks->has_jumps = true;
    }
    memcpy(words_of_row(self, number), words, sizeof words);
}

static void write_table(task_writer *self)
{
    const int rows = self->table->rows.count;
    while (self->words.count < (rows + 1) * TASK_ROW_WORDS)
        add_word(self, 0);
    words_of_row(self, rows)[TASK_COUNT] = TASKS_OF_JUMP;
    words_of_row(self, rows)[TASK_LOADS] = END_OF_STRETCH;
    self->loads = NEW_ARRAY(self->table->memory, uint32_t, self->launch->bodies.count);
    for (int i = 0; i < self->launch->bodies.count; i++)
        self->loads[i] = write_loads(self, &self->launch->bodies.items[i]);
    find_polls(self);
    FOR_EACH (row, &self->table->rows)
        write_row(self, row);
    self->tasks->table_words = (int)align_words(self, VECTOR_WORDS);
    self->step->buffers.items[0] =
        add_constant(self, self->words.count * (int64_t)sizeof(uint32_t), self->words.items);
}

static void place_pages(task_writer *self)
{
    task_kernel *tasks = self->tasks;
    tasks->table_offset = tasks->pages_offset = self->launch->slots_bytes;
    tasks->page_bytes = self->launch->page_bytes;
    tasks->pages = count_pages(self->table, self->launch);
    if (tasks->pages)
        tasks->table_offset += tasks->pages * tasks->page_bytes + RING_BARRIER_BYTES;
}

/* The kernel */

static plan_kernel describe_kernel(task_writer *self)
{
    const task_kernel *tasks = self->tasks;
    const task_launch *launch = self->launch;
    plan_kernel made = {.operand_count = self->read_count,
                        .output_count = self->step->buffers.count - self->read_count,
                        .threads = launch->threads,
                        .shared_bytes =
                            tasks->table_offset + tasks->table_words * (int)sizeof(uint32_t),
                        .blocks = launch->blocks,
                        .most_blocks = launch->is_grid ? launch->blocks : 0,
                        .is_cooperative = launch->is_grid,
                        .fusion = tasks->bodies.items[0].kernel->fusion,
                        .tasks = tasks};
    made.tensor_maps.items = self->tensor_maps.items;
    made.tensor_maps.count = self->tensor_maps.count;
    FOR_EACH (body, &tasks->bodies)
        PUSH(self->memory, &made.members, (plan_member){body->kernel});
    FOR_EACH (row, &self->table->rows)
        if (row->step->kernel) {
            made.members.items[row->body].count++;
            made.bytes_moved += row->step->kernel->bytes_moved;
        }
    return made;
}

/* The words say neither how a body is configured, nor how it uses shared memory. */
static const plan_kernel *find_kernel(task_writer *self, map *known)
{
    plan_kernel made = describe_kernel(self);
    text key = {.memory = self->table->memory};
    text_format(&key, "%d %d %d %d:", made.operand_count, made.output_count, made.is_cooperative,
                made.shared_bytes);
    FOR_EACH (row, &self->table->rows)
        text_format(&key, "%p", (const void *)row->step->kernel);
    FOR_EACH (body, &self->tasks->bodies) {
        const plan_kernel *inner = body->kernel;
        const kernel_kind kind = inner->layout->problem.kind;
        text_format(&key, "%s %d:", config_line(key.memory, kind, &inner->config),
                    body->has_head_start);
        FOR_EACH (copied, &body->copied)
            text_format(&key, "%d,", copied->operand);
    }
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
        if (!*slot && row->step->kernel) {
            PUSH(self->memory, &self->step->members, COPY_ARRAY(self->memory, row->step, 1));
            LAST(&self->step->members)->kernel =
                self->step->kernel->members.items[row->body].kernel;
        }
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
                        .positions = {.memory = table->memory},
                        .lists = {.memory = table->memory},
                        .map_numbers = {.memory = table->memory}};
    *self.tasks = (task_kernel){.bodies = launch->bodies,
                                .workers = launch->workers,
                                .half_bytes = launch->half_bytes,
                                .row_count = table->rows.count,
                                .blocks_of_counter = table->blocks_of_counter,
                                .counter_words = COUNTER_WORDS,
                                .seconds = seconds};
    self.step->kind = STEP_LAUNCH;
    list_pointers(&self);
    write_table(&self);
    place_pages(&self);
    if (launch->is_grid)
        PUSH(self.memory, &self.step->buffers,
             add_constant(&self, self.tasks->counter_words * (int64_t)sizeof(uint32_t), NULL));
    self.step->kernel = find_kernel(&self, known);
    list_inner_kernels(&self);
    return self.step;
}
