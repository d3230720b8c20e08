/* Which block takes each row's first task. As a rule that is the one after the block that had the
 * last task of the row before. But where each task needs only the task with its own number of an
 * earlier row, it goes to the same block, whose barrier then does the work of a fence and a poll.
 */
#include "schedule/tasks/table.h"

static int64_t count_tasks(const task_table *table, const task_launch *launch, int row)
{
    return launch->bodies.items[table->rows.items[row].body].tasks;
}

/* TMA reads through L2, and a barrier does not bring the other warps' stores that far. The fence of
 * an announcement does. */
static bool may_follow(const task_table *table, const task_launch *launch, int row, task_wait wait)
{
    REQUIRE(!table->rows.items[row].step->kernel->tensor_maps.count);
    if (!wait.tasks)
        return count_tasks(table, launch, row) == 1 && count_tasks(table, launch, wait.row) == 1;
    for (int i = 0; i < wait.tasks->count; i++)
        REQUIRE(wait.tasks->items[i] == i);
    return true;
}

/* A row has one follower, so that others which need it run beside that one. Only the nearest of a
 * row's waits is followed, since the others have probably ended by then. */
const int64_t *find_row_starts(const task_table *table, const task_launch *launch)
{
    int64_t *starts = NEW_ARRAY(table->memory, int64_t, table->rows.count), next = 0;
    bool *has_follower = NEW_ARRAY(table->memory, bool, table->rows.count);
    for (int i = 0; i < table->rows.count; i++) {
        const task_row *row = &table->rows.items[i];
        const task_wait *nearest = row->waits.count ? row->waits.items : NULL;
        if (nearest && !has_follower[nearest->row] && may_follow(table, launch, i, *nearest)) {
            has_follower[nearest->row] = true;
            starts[i] = starts[nearest->row];
        } else if (row->step->kernel) {
            starts[i] = next;
            next = (next + count_tasks(table, launch, i)) % launch->blocks;
        }
    }
    return starts;
}

bool needs_poll(const task_table *table, const task_launch *launch, const int64_t *starts, int row,
                task_wait wait)
{
    return starts[row] != starts[wait.row] || !may_follow(table, launch, row, wait);
}
