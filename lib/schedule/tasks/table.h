/* A stretch of steps as the rows of a task kernel, and the launch that runs them. */
#pragma once

#include "base/map.h"
#include "schedule/tasks/kernel.h"

typedef struct {
    const plan_step *step; /* a launch that is no horizontal fusion; or what jumps */
    double runs;           /* in one launch, as estimated */
    int jump, value, target;
    VECTOR(int) waits; /* earlier rows, none of which another implies */
} task_row;

typedef struct {
    arena *memory;
    VECTOR(task_row) rows;
    map kernels, pointers; /* the distinct ones */
    int body_count, pointer_count, words;
    int threads, registers; /* of a block and a thread, for the hungriest inner kernel */
} task_table;

task_table task_table_create(arena *memory);

/* Can a step, with all that it nests, be rows of a table? */
bool can_be_tasks(const plan_step *step);

/* Adds such a step. Counted loops are unrolled, and their trips share all but their rows. */
void add_task_rows(task_table *table, const plan_step *step);

/* Is it within the limits of one kernel? Its words are known only after `find_task_waits`, so until
 * then this allows for a few in each row. */
bool task_table_fits(const task_table *table, int most_pointers);

void find_task_waits(task_table *table);

/* How a table would be launched: on one block, or on a grid that fills the device. */
typedef struct {
    bool is_grid;
    int blocks_each; /* on a multiprocessor */
    int64_t blocks;
    int shared_bytes; /* of a block, for its slots */
} task_launch;

task_launch shape_task_launch(const task_table *table, const kernel_scope *scope, bool is_grid);
task_body body_of(const task_table *table, const task_launch *launch, const plan_kernel *inner);

/* A key that is equal for buffers that start at one address. */
typedef struct {
    int64_t space, place;
} buffer_start;

buffer_start start_of(const plan_buffer *buffer);

/* Does either step write memory that the other uses, as the workspace is packed? */
bool steps_clash(const plan_step *a, const plan_step *b);

/* The launch step of a table, whose kernel and constants are added to the plan (launch.c). `known`
 * lets equal tables share a kernel. */
plan_step *launch_tasks(hlo_module *module, plan *program, map *known, const task_table *table,
                        const task_launch *launch, double seconds);
