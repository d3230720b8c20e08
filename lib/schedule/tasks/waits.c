/* What each row waits for. Where both rows have slices of all the memory in which they clash, a
 * task waits for only the tasks whose slices meet its own. Otherwise it waits for the whole earlier
 * row. */
#include "base/integer.h"
#include "schedule/tasks/table.h"

enum {
    /* Of a row. One warp polls these for each task, and any more are waits for whole rows. */
    MOST_FLAG_WAITS = WARP_SIZE,

    MOST_AWAITED_TASKS = 16, /* of one row, by one task */
    MOST_POLLED_TURNS = 2,  /* a poll for each task costs more than it saves where there are more */
    MOST_ROUNDS = 8,        /* of a block that takes turns: with more, it meets too many tasks */
    MOST_LIST_WORDS = 4096, /* of all the table, which every block copies when it starts */
};

/* Two buffers that overlap, of which one is written. The earlier row's starts `shift` later. */
typedef struct {
    int64_t own, their, shift;
} clash;

typedef VECTOR(clash) clashes;

/* What the tasks of one body wait for, of another's. With no lists, that is all. */
typedef struct {
    VECTOR(const task_list *) lists;
    bool covers_row;
} task_meeting;

typedef struct {
    task_table *table;
    const task_launch *launch;
    bool *ended; /* for each row, a set of those that have ended once it has */
    bool *known; /* those that have ended before any task of the row at hand starts */

    const kernel_slices **slices; /* by body, once they are asked for */
    map meetings, lists;          /* equal layers share theirs */
    int64_t list_room;            /* in words */
} wait_finder;

/* A body that has taken another configuration than its launch has no use for the scratch memory. */
static int count_used_buffers(const wait_finder *self, const task_row *row)
{
    return self->launch ? kernel_pointer_count(self->launch->bodies.items[row->body].kernel)
                        : row->step->buffers.count;
}

static clashes find_clashes(const wait_finder *self, const task_row *row, const task_row *other)
{
    const plan_step *later = row->step, *earlier = other->step;
    const int own = count_used_buffers(self, row), their = count_used_buffers(self, other);
    clashes found = {0};
    for (int i = 0; i < own; i++)
        for (int j = 0; j < their; j++) {
            const plan_buffer *a = later->buffers.items[i], *b = earlier->buffers.items[j];
            if ((plan_step_writes(later, i) || plan_step_writes(earlier, j)) && share_memory(a, b))
                PUSH(self->table->memory, &found,
                     ((clash){i, j, a->space == SPACE_ARGUMENT ? 0 : b->offset - a->offset}));
        }
    return found;
}

/* Slices */

typedef VECTOR(byte_region) byte_regions;

/* One for each turn of the task's blocks. */
static bool find_regions_of_task(arena *memory, const task_body *body, const kernel_slices *slices,
                                 int position, int64_t task, byte_regions *regions)
{
    const plan_kernel *kernel = body->kernel;
    const int64_t turns = maximum(kernel->blocks, kernel->most_blocks);
    REQUIRE(turns <= MOST_ROUNDS * kernel->blocks);
    for (int64_t round = 0; round * kernel->blocks < turns; round++) {
        const int64_t turn = turn_of_block(kernel, task * body->slots, round);
        if (turn >= turns)
            continue;
        PUSH(memory, regions, (byte_region){0});
        REQUIRE(find_slice_region(slices, position, turn, body->slots, &LAST(regions)));
    }
    return true;
}

/* Those of each task, or NULL. */
static byte_regions *find_regions(wait_finder *self, arena *memory, int number, int64_t position)
{
    const task_body *body = &self->launch->bodies.items[number];
    FOR_EACH (copied, &body->copied)
        if (copied->operand == position)
            return NULL;
    if (!self->slices[number])
        self->slices[number] = trace_slices(self->table->memory, body->kernel);
    byte_regions *regions = NEW_ARRAY(memory, byte_regions, body->tasks);
    for (int64_t task = 0; task < body->tasks; task++)
        if (!find_regions_of_task(memory, body, self->slices[number], (int)position, task,
                                  &regions[task]))
            return NULL;
    return regions;
}

/* The tasks of an earlier row that one task waits for. */
typedef struct {
    uint16_t items[MOST_AWAITED_TASKS];
    int count;
} awaited_tasks;

static bool any_may_meet(byte_regions own, byte_regions theirs)
{
    FOR_EACH (a, &own)
        FOR_EACH (b, &theirs)
            if (regions_may_meet(*a, *b))
                return true;
    return false;
}

static bool add_met_tasks(awaited_tasks *awaited, byte_regions own, const byte_regions *theirs,
                          int64_t count)
{
    for (int64_t task = 0; task < count; task++) {
        bool is_new = any_may_meet(own, theirs[task]);
        for (int i = 0; is_new && i < awaited->count; i++)
            is_new = awaited->items[i] != task;
        if (!is_new)
            continue;
        REQUIRE(awaited->count < minimum(MOST_AWAITED_TASKS, count - 1));
        awaited->items[awaited->count++] = (uint16_t)task;
    }
    return true;
}

static const task_list *share_list(wait_finder *self, const uint16_t *tasks, int64_t count)
{
    void **slot = map_slot(&self->lists, tasks, (size_t)count * sizeof *tasks);
    const int64_t words = ceiling_divide(count, TASKS_IN_WORD);
    if (!*slot && words <= self->list_room) {
        const task_list list = {COPY_ARRAY(self->table->memory, tasks, count), (int)count};
        *slot = COPY_ARRAY(self->table->memory, &list, 1);
        self->list_room -= words;
        self->table->words += (int)words;
    }
    return *slot;
}

/* A task that needs fewer than the others repeats its last, or with none takes task 0. So each
 * waits for some task of the row, and thereby for all that the whole row waits for. */
static bool list_awaited(wait_finder *self, arena *scratch, const awaited_tasks *awaited,
                         int64_t count, int64_t their_count, task_meeting *meeting)
{
    int width = 1;
    for (int64_t task = 0; task < count; task++)
        width = (int)maximum(width, awaited[task].count);
    bool *is_awaited = NEW_ARRAY(scratch, bool, their_count);
    uint16_t *tasks = NEW_ARRAY(scratch, uint16_t, count);
    for (int i = 0; i < width; i++) {
        for (int64_t task = 0; task < count; task++) {
            tasks[task] = awaited[task].items[clamp(i, 0, maximum(awaited[task].count - 1, 0))];
            their_count -= !is_awaited[tasks[task]];
            is_awaited[tasks[task]] = true;
        }
        PUSH(self->table->memory, &meeting->lists, share_list(self, tasks, count));
        REQUIRE(LAST(&meeting->lists));
    }
    meeting->covers_row = their_count == 0;
    return true;
}

static bool meet_by_slices(wait_finder *self, arena *scratch, int own, int their, clashes found,
                           task_meeting *meeting)
{
    const int64_t count = self->launch->bodies.items[own].tasks,
                  their_count = self->launch->bodies.items[their].tasks;
    REQUIRE(count <= MOST_POLLED_TURNS * self->launch->blocks && their_count > 1 &&
            their_count <= minimum(MOST_AWAITED_TASKS * count, UINT16_MAX));
    awaited_tasks *awaited = NEW_ARRAY(scratch, awaited_tasks, count);
    FOR_EACH (each, &found) {
        const byte_regions *mine = find_regions(self, scratch, own, each->own);
        const byte_regions *theirs = mine ? find_regions(self, scratch, their, each->their) : NULL;
        REQUIRE(theirs);
        for (int64_t task = 0; task < count; task++) {
            FOR_EACH (region, &mine[task])
                region->start -= each->shift;
            REQUIRE(add_met_tasks(&awaited[task], mine[task], theirs, their_count));
        }
    }
    return list_awaited(self, scratch, awaited, count, their_count, meeting);
}

static const task_meeting *find_meeting(wait_finder *self, int own, int their, clashes found)
{
    arena *memory = self->table->memory;
    text key = {.memory = memory};
    text_format(&key, "%d %d:", own, their);
    text_append_bytes(&key, found.items, (size_t)found.count * sizeof *found.items);
    void **slot = map_slot(&self->meetings, key.characters, key.length);
    if (!*slot) {
        task_meeting *meeting = *slot = NEW(memory, task_meeting);
        arena *scratch = arena_create();
        if (!meet_by_slices(self, scratch, own, their, found, meeting))
            meeting->lists.count = 0;
        arena_destroy(scratch);
    }
    return *slot;
}

/* Rows */

static void include(const wait_finder *self, bool *set, int row)
{
    const bool *more = self->ended + (ptrdiff_t)row * self->table->rows.count;
    for (int i = 0; i <= row; i++)
        set[i] |= more[i];
}

static void wait_for(wait_finder *self, int later, int earlier)
{
    arena *memory = self->table->memory;
    task_row *row = &self->table->rows.items[later];
    const task_row *other = &self->table->rows.items[earlier];
    const clashes found = find_clashes(self, row, other);
    if (!found.count)
        return;
    const task_meeting *meeting =
        self->launch ? find_meeting(self, row->body, other->body, found) : &(task_meeting){0};
    if (!meeting->lists.count || row->waits.count + meeting->lists.count > MOST_FLAG_WAITS) {
        PUSH(memory, &row->waits, ((task_wait){earlier, .covers_row = true}));
        include(self, self->known, earlier);
        return;
    }
    FOR_EACH (list, &meeting->lists)
        PUSH(memory, &row->waits, ((task_wait){earlier, *list, meeting->covers_row}));
    row->waits_by_slices = true;
    FOR_EACH (wait, &other->waits)
        if (!wait->tasks)
            include(self, self->known, wait->row);
}

int64_t count_busy_blocks(const task_table *table, const task_launch *launch, int row)
{
    return minimum(launch->bodies.items[table->rows.items[row].body].tasks, launch->blocks);
}

int count_counters(const task_table *table, const task_launch *launch, int row)
{
    return (int)ceiling_divide(count_busy_blocks(table, launch, row), table->blocks_of_counter);
}

static void spread_counters(task_table *table, const task_launch *launch)
{
    table->blocks_of_counter = BLOCKS_OF_COUNTER;
    int words = 0;
    FOR_EACH (row, &table->rows)
        FOR_EACH (wait, &row->waits)
            words += wait->tasks ? 0 : (count_counters(table, launch, wait->row) - 1) * WAIT_WORDS;
    if (words <= spare_table_words(table))
        table->words += words;
    else
        table->blocks_of_counter = ALL_BLOCKS;
}

/* Going backwards finds the nearest first, so no wait is implied by another. Rows on the two sides
 * of a jump need none. */
void find_task_waits(task_table *table, const task_launch *launch)
{
    const ptrdiff_t count = table->rows.count;
    wait_finder self = {.table = table,
                        .launch = launch,
                        .ended = NEW_ARRAY(table->memory, bool, count *count),
                        .slices =
                            NEW_ARRAY(table->memory, const kernel_slices *, table->body_count),
                        .meetings = {.memory = table->memory},
                        .lists = {.memory = table->memory},
                        .list_room = minimum(spare_table_words(table) / 2, MOST_LIST_WORDS)};
    for (int later = 0; later < count; later++) {
        task_row *row = &table->rows.items[later];
        row->waits.count = 0;
        self.known = self.ended + later * count;
        for (int i = later - 1; row->step->kernel && i >= 0 && table->rows.items[i].step->kernel;
             i--)
            if (!self.known[i])
                wait_for(&self, later, i);
        FOR_EACH (wait, &row->waits)
            if (wait->covers_row)
                include(&self, self.known, wait->row);
        self.known[later] = true;
        table->words += launch ? row->waits.count * WAIT_WORDS - USUAL_WAIT_WORDS : 0;
    }
    if (launch)
        spread_counters(table, launch);
}
