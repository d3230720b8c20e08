/* A stretch of steps as the rows of a task kernel, and the launch that runs them. */
#pragma once

#include "base/map.h"
#include "schedule/tasks/kernel.h"

/* For each task of a row, one of an earlier row. */
typedef struct {
    const uint16_t *items;
    int count;
} task_list;

typedef struct {
    int row;
    const task_list *tasks; /* or NULL, for all of them */
    bool covers_row;        /* that row has ended once the one that waits has */
} task_wait;

typedef struct {
    const plan_step *step; /* a launch that is no horizontal fusion; or what jumps */
    double runs;           /* in one launch, as estimated */
    int jump, value, target;
    double crowding; /* the share of the grid that the launches beside it need, if there are any */
    int body;
    VECTOR(task_wait) waits; /* none of which the others imply */
    bool waits_by_slices;
} task_row;

typedef struct {
    arena *memory;
    const kernel_scope *scope;
    VECTOR(task_row) rows;
    map kernels, pointers, tensor_maps; /* the distinct ones */
    int body_count, pointer_count, map_count, words;
    int blocks_of_counter;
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
int64_t spare_table_words(const task_table *table);

/* The bytes of shared memory that are left if waits make the table twice as long. */
int room_beside_table(const task_table *table);

/* A key that is equal for buffers that start at one address. */
typedef struct {
    int64_t space, place;
} buffer_start;

buffer_start start_of(const plan_buffer *buffer);

/* Likewise for one of a launch's tensor maps. */
typedef struct {
    buffer_start start;
    const plan_tensor_map *map;
} mapped_buffer;

mapped_buffer mapped_buffer_of(const plan_step *launch, const plan_tensor_map *mapping);

/* Do they overlap, as the workspace is packed and if the caller's aliases are one memory? */
bool share_memory(const plan_buffer *a, const plan_buffer *b);

bool table_writes(const task_table *table, const plan_buffer *buffer);

/* How a table would be launched: on one block, or with one on each multiprocessor. */
typedef struct {
    bool is_grid;
    int threads, workers; /* the others are the loader's */
    int64_t blocks;
    int slots_bytes, half_bytes, page_bytes; /* of shared memory */
    task_bodies bodies;
} task_launch;

/* Also gives each row its body (bodies.c). With `may_configure`, a body on a grid may take another
 * configuration than its launch has. The bodies live in `memory`. */
task_launch shape_task_launch(arena *memory, task_table *table, bool is_grid, bool may_configure);

/* An inner kernel with another configuration. */
plan_kernel *lay_out_again(arena *memory, const plan_kernel *kernel, const kernel_config *config);

/* Shapes a grid with a loader. False if that leaves too few workers, or has nothing to do. */
bool shape_with_loader(arena *memory, task_table *table, bool may_configure, task_launch *launch);

/* Makes of a grid with no loader one whose GEMMs have head starts, for which they may take fewer
 * stages. False if none can (head_starts.c). */
bool shape_with_head_starts(arena *memory, const task_table *table, bool may_configure,
                            task_launch *launch);

/* They have the shared memory that the slots and the table leave. */
int count_pages(const task_table *table, const task_launch *launch);

typedef struct {
    int64_t bytes;   /* if all are there and are read, in each row of the kernel; otherwise 0 */
    bool is_weights; /* no row writes it */
} copyable_operand;

/* One for each operand, or NULL if there are no weights to speak of (pieces.c). */
const copyable_operand *find_copyable_operands(const task_table *table, const plan_kernel *kernel);

/* The first may leave the body fewer slots. The second is for a body that has staged weights. */
task_body stage_weights(arena *memory, task_body body, const copyable_operand *operands,
                        int page_bytes);
void copy_vectors(arena *memory, task_body *body, const copyable_operand *operands,
                  int slots_bytes);
int64_t staged_bytes(const task_body *body); /* by all its tasks */

/* From the start of a body's tasks to their end, apart from what comes from device memory. */
double body_seconds(const task_table *table, const task_body *body);

/* With no launch, all waits are for whole rows, as those of launches are (waits.c). */
void find_task_waits(task_table *table, const task_launch *launch);

/* After that: how many of a row's blocks count at its counters, and how many of those it has. */
int64_t count_busy_blocks(const task_table *table, const task_launch *launch, int row);
int count_counters(const task_table *table, const task_launch *launch, int row);

/* The block of each row's first task, for the waits as they are (starts.c). A wait needs no poll if
 * each task's own block has done what it waits for, on a grid of any size. */
const int64_t *find_row_starts(const task_table *table, const task_launch *launch);
bool needs_poll(const task_table *table, const task_launch *launch, const int64_t *starts, int row,
                task_wait wait);

/* An estimate for a table with its waits, as launches if `launch` is NULL (price.c). */
double price_table(const task_table *table, const task_launch *launch);

/* The least for a grid on which every wait is a poll. It needs no bodies. */
double least_grid_seconds(const task_table *table, double launches_seconds);

/* The launch step of a table, whose kernel and constants are added to the plan (launch.c). `known`
 * lets equal tables share a kernel. */
plan_step *launch_tasks(hlo_module *module, plan *program, map *known, const task_table *table,
                        const task_launch *launch, double seconds);
