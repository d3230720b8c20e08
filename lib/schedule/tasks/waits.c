/* What each row waits for. Where two rows divide an array into slices, a task waits for only the
 * tasks whose slices meet its own. Any other clash waits for the whole of the earlier row. */
#include "base/integer.h"
#include "schedule/tasks/table.h"

enum {
    MOST_SPANNED_TASKS = 8,
    MOST_FLAG_WAITS = 16,  /* of a row: past that, a whole row's end stands for all before it */
    MOST_POLLED_TURNS = 2, /* a poll for each task costs more than it saves where there are more */
};

typedef struct {
    task_table *table;
    const task_launch *launch;
    bool *ended; /* for each row, a set of those that have ended once it has */
    bool *known; /* those that have ended before any task of the row at hand starts */
} wait_finder;

static bool clash(const plan_step *a, int i, const plan_step *b, int j)
{
    return (plan_step_writes(a, i) || plan_step_writes(b, j)) &&
           share_memory(a->buffers.items[i], b->buffers.items[j]);
}

static int64_t task_slice(const task_body *body, int position)
{
    const plan_kernel *kernel = body->kernel;
    return position < kernel->operand_count + kernel->output_count &&
                   !body->slices[position].line_bytes
               ? body->slices[position].bytes * body->slots
               : 0;
}

static void add_flag_wait(const wait_finder *self, task_row *row, task_wait wait)
{
    FOR_EACH (known, &row->waits)
        if (known->row == wait.row && known->own == wait.own && known->offset == wait.offset &&
            known->their == wait.their)
            return;
    PUSH(self->table->memory, &row->waits, wait);
}

/* It needs slices that start together, and that between them meet all the earlier row's. So that
 * row has ended once this one has. A wait for each so many bytes of a slice finds all its tasks. */
static bool wait_by_slices(const wait_finder *self, task_row *row, int i, int earlier, int j)
{
    const task_row *other = &self->table->rows.items[earlier];
    const task_body *mine = &self->launch->bodies.items[row->body],
                    *theirs = &self->launch->bodies.items[other->body];
    const plan_buffer *a = row->step->buffers.items[i], *b = other->step->buffers.items[j];
    int64_t own = task_slice(mine, i), their = task_slice(theirs, j);
    REQUIRE(own && their && (a->space == SPACE_ARGUMENT || a->offset == b->offset));
    const int64_t unit = common_divisor(own, their);
    own /= unit;
    their /= unit;
    REQUIRE(theirs->tasks > 1 && own <= MOST_SPANNED_TASKS * their &&
            mine->tasks <= MOST_POLLED_TURNS * self->launch->blocks &&
            mine->tasks * own > (theirs->tasks - 1) * their &&
            maximum(mine->tasks * own, their) <= INT32_MAX);
    for (int64_t offset = 0; offset < own - 1; offset += their)
        add_flag_wait(self, row, (task_wait){earlier, own, offset, their});
    add_flag_wait(self, row, (task_wait){earlier, own, own - 1, their});
    return row->waits.count <= MOST_FLAG_WAITS;
}

static void include(const wait_finder *self, bool *set, int row)
{
    const bool *more = self->ended + (ptrdiff_t)row * self->table->rows.count;
    for (int i = 0; i <= row; i++)
        set[i] |= more[i];
}

static void wait_for(const wait_finder *self, int later, int earlier)
{
    task_row *row = &self->table->rows.items[later], *other = &self->table->rows.items[earlier];
    const int before = row->waits.count;
    bool is_whole = false;
    for (int i = 0; i < row->step->buffers.count; i++)
        for (int j = 0; j < other->step->buffers.count && !is_whole; j++)
            is_whole = clash(row->step, i, other->step, j) &&
                       !(self->launch && wait_by_slices(self, row, i, earlier, j));
    if (is_whole) {
        row->waits.count = before;
        PUSH(self->table->memory, &row->waits, (task_wait){earlier});
        include(self, self->known, earlier);
    } else if (row->waits.count > before) {
        other->has_flags = true;
        FOR_EACH (wait, &other->waits)
            if (!wait->own)
                include(self, self->known, wait->row);
    }
}

/* Going backwards finds the nearest first, so no wait is implied by another. Rows on the two sides
 * of a jump need none. */
void find_task_waits(task_table *table, const task_launch *launch)
{
    const ptrdiff_t count = table->rows.count;
    wait_finder self = {table, launch, NEW_ARRAY(table->memory, bool, count *count)};
    for (int later = 0; later < count; later++) {
        task_row *row = &table->rows.items[later];
        row->waits.count = 0;
        self.known = self.ended + later * count;
        for (int i = later - 1; row->step->kernel && i >= 0 && table->rows.items[i].step->kernel;
             i--)
            if (!self.known[i])
                wait_for(&self, later, i);
        FOR_EACH (wait, &row->waits) {
            include(&self, self.known, wait->row);
            table->words += launch ? WAIT_WORDS + (wait->own ? REACH_WORDS : 0) : 0;
        }
        self.known[later] = true;
        table->words -= launch ? USUAL_WAIT_WORDS : 0;
    }
}
