/* A stretch of steps as the rows of a task kernel, and the launch that runs them. */
#pragma once

#include "base/map.h"
#include "schedule/tasks/kernel.h"

/* For all the tasks of an earlier row; or if `own` is not 0, for one: see WAIT_FOR_FLAG. */
typedef struct {
    int row;
    int64_t own, offset, their;
} task_wait;

typedef struct {
    const plan_step *step; /* a launch that is no horizontal fusion; or what jumps */
    double runs;           /* in one launch, as estimated */
    int jump, value, target;
    double crowding; /* the share of the grid that the launches beside it need, if there are any */
    int body;
    VECTOR(task_wait) waits; /* none of which the others imply */
    bool has_flags;
} task_row;

typedef struct {
    arena *memory;
    const kernel_scope *scope;
    VECTOR(task_row) rows;
    map kernels, pointers; /* the distinct ones */
    int body_count, pointer_count, words;
    int threads, registers, shared_bytes; /* the least that a block can do with */
} task_table;

task_table task_table_create(arena *memory, const kernel_scope *scope);

/* Can a step, with all that it nests, be rows of a table? */
bool can_be_tasks(const plan_step *step);

/* Adds such a step. Counted loops are unrolled, and their trips share all but their rows. */
void add_task_rows(task_table *table, const plan_step *step);

/* Is it within the limits of one kernel? Its words are known only after `find_task_waits`, so until
 * then this allows for a few in each row. */
enum { USUAL_WAIT_WORDS = 4 * WAIT_WORDS, LEAST_SLOTS_BYTES = 16384 };
bool task_table_fits(const task_table *table, int most_pointers);

/* A key that is equal for buffers that start at one address. */
typedef struct {
    int64_t space, place;
} buffer_start;

buffer_start start_of(const plan_buffer *buffer);

/* Do they overlap, as the workspace is packed and if the caller's aliases are one memory? */
bool share_memory(const plan_buffer *a, const plan_buffer *b);

/* How a table would be launched: on one block, or with one on each multiprocessor. */
typedef struct {
    bool is_grid;
    int threads;
    int64_t blocks;
    int slots_bytes, page_bytes; /* of shared memory */
    task_bodies bodies;
} task_launch;

/* Also gives each row its body (bodies.c). With `may_configure`, a body on a grid may take another
 * configuration than its launch has. The bodies live in `memory`. */
task_launch shape_task_launch(arena *memory, task_table *table, bool is_grid, bool may_configure);

int64_t staged_bytes(const task_body *body); /* by all its tasks */

/* From the start of a body's tasks to their end, apart from what comes from device memory. */
double body_seconds(const task_table *table, const task_body *body);

/* With no launch, all waits are for whole rows, as those of launches are (waits.c). */
void find_task_waits(task_table *table, const task_launch *launch);

/* An estimate for a table with its waits, as launches if `launch` is NULL (price.c). And one that
 * no launch of it on a grid could beat. */
double price_table(const task_table *table, const task_launch *launch);
double least_grid_seconds(const task_table *table);

/* The launch step of a table, whose kernel and constants are added to the plan (launch.c). `known`
 * lets equal tables share a kernel. */
plan_step *launch_tasks(hlo_module *module, plan *program, map *known, const task_table *table,
                        const task_launch *launch, double seconds);
