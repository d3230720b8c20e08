/* Which of an inner kernel's weights the loader brings to shared memory, and in what pieces. */
#include "base/integer.h"
#include "kernel/row/layout.h"
#include "schedule/tasks/table.h"

enum {
    LEAST_STAGED_BYTES = 512, /* of a piece: less takes longer to stage than to wait for */
    MOST_COPIES = 2,          /* of an array, in all its boxes together */
    COMMON_SHARE = 8,         /* of a page, for what every task reads alike */
};

/* An array that a run sizes may end before its shape does. */
static copyable_operand describe_operand_of_rows(const task_table *table, const plan_kernel *kernel,
                                                 int operand)
{
    const kernel_problem *problem = &kernel->layout->problem;
    const int64_t bytes = hlo_shape_bytes(problem->computation->parameters.items[operand]->shape);
    if (bytes > INT32_MAX / MOST_COPIES || problem->operands[operand].bytes_read < bytes)
        return (copyable_operand){0};
    bool is_weights = true;
    FOR_EACH (row, &table->rows) {
        const plan_step *step = row->step;
        if (step->kernel != kernel)
            continue;
        if (step->buffers.items[operand]->may_end_early ||
            step->buffers.items[operand]->bytes < bytes)
            return (copyable_operand){0};
        is_weights = is_weights && !table_writes(table, step->buffers.items[operand]);
    }
    return (copyable_operand){bytes, is_weights};
}

const copyable_operand *find_copyable_operands(const task_table *table, const plan_kernel *kernel)
{
    if (!kind_is(kernel->layout->problem.kind, KIND_FUSES_HORIZONTALLY))
        return NULL;
    copyable_operand *operands = NEW_ARRAY(table->memory, copyable_operand, kernel->operand_count);
    int64_t weights = 0;
    for (int i = 0; i < kernel->operand_count; i++) {
        operands[i] = describe_operand_of_rows(table, kernel, i);
        weights += operands[i].is_weights ? operands[i].bytes : 0;
    }
    return weights >= LEAST_STAGED_BYTES ? operands : NULL;
}

static int64_t box_bytes(slice_box box)
{
    return box.down.extent * box.along.extent;
}

/* A body's pieces in the making, of one trip each. */
typedef struct {
    arena *memory;
    task_body body;
    const kernel_slices *slices;
    const copyable_operand *operands;
    int page_bytes;
} piece_cutter;

static int64_t bytes_of_trips(const task_body *body, int64_t trips)
{
    int64_t bytes = 0;
    FOR_EACH (staged, &body->staged)
        bytes += box_bytes(join_boxes(staged->box, 1, trips));
    return bytes;
}

/* A run that is shorter than a sector would have L2 serve each sector twice. What all tasks read
 * alike, such as a norm's gain, comes along so that no trip waits for device memory. */
static void stage_operand(piece_cutter *self, int operand, bool is_common)
{
    task_body *body = &self->body;
    slice_box box;
    if (!self->operands[operand].is_weights || !find_slice_box(self->slices, operand, &box) ||
        is_common != (body->kernel->blocks > 1 && !box.down.block_step && !box.along.block_step))
        return;
    box = join_boxes(box, body->slots, 1);
    const int64_t copies = (is_common ? 1 : body->tasks) * body->pieces;
    if ((box.down.extent > 1 && box.along.extent < SECTOR_BYTES) ||
        (body->pieces > 1 && !box.down.trip_step && !box.along.trip_step) ||
        copies * box_bytes(box) > MOST_COPIES * self->operands[operand].bytes ||
        (is_common && box_bytes(box) > self->page_bytes / COMMON_SHARE) ||
        bytes_of_trips(body, 1) + box_bytes(box) > self->page_bytes)
        return;
    PUSH(self->memory, &body->staged, ((paged_operand){operand, .box = box}));
}

/* A piece has as many trips as fit a page. */
static void fill_pages(piece_cutter *self)
{
    task_body *body = &self->body;
    int64_t trips = 1;
    while (trips < body->pieces && bytes_of_trips(body, trips + 1) <= self->page_bytes)
        trips++;
    const int64_t pieces = ceiling_divide(body->pieces, trips);
    body->piece_trips = ceiling_divide(body->pieces, pieces);
    body->pieces = pieces;
    FOR_EACH (staged, &body->staged) {
        staged->box = join_boxes(staged->box, 1, body->piece_trips);
        staged->page_offset = body->page_bytes;
        body->page_bytes += (int)box_bytes(staged->box);
    }
}

static bool cut_pieces(piece_cutter *self)
{
    for (int is_common = 0; is_common <= (self->body.staged.count > 0); is_common++)
        for (int i = 0; i < self->body.kernel->operand_count; i++)
            stage_operand(self, i, is_common);
    REQUIRE(self->body.staged.count);
    fill_pages(self);
    return self->body.page_bytes >= LEAST_STAGED_BYTES;
}

int64_t staged_bytes(const task_body *body)
{
    int64_t bytes = 0;
    FOR_EACH (staged, &body->staged)
        bytes += staged->box.line_count * staged->box.line_bytes;
    return bytes;
}

static void keep_if_more(piece_cutter cutter, int slots, int64_t trips, task_body *best)
{
    cutter.body.slots = slots;
    cutter.body.tasks = ceiling_divide(cutter.body.kernel->blocks, slots);
    cutter.body.pieces = trips;
    if (cut_pieces(&cutter) && 2 * staged_bytes(&cutter.body) > 3 * staged_bytes(best))
        *best = cutter.body;
}

/* One piece is best, and then the most slots, unless the other way stages far more. */
task_body stage_weights(arena *memory, task_body body, const copyable_operand *operands,
                        int page_bytes)
{
    arena *scratch = arena_create();
    const plan_kernel *kernel = body.kernel;
    const piece_cutter whole = {memory, body, trace_slices(scratch, kernel), operands, page_bytes};
    piece_cutter by_trips = whole;
    by_trips.slices = has_separate_trips(kernel) ? trace_slices_by_trips(scratch, kernel) : NULL;
    for (int slots = whole.body.slots; slots > 0; slots--) {
        keep_if_more(whole, slots, 1, &body);
        if (by_trips.slices)
            keep_if_more(by_trips, slots, row_all_trips(kernel->layout->row), &body);
    }
    arena_destroy(scratch);
    return body;
}

static bool is_staged(const task_body *body, int operand)
{
    FOR_EACH (staged, &body->staged)
        if (staged->operand == operand)
            return true;
    return false;
}

/* Does each block read all of it, as a product does its vector? */
static bool is_read_by_all(const kernel_slices *slices, int operand, int64_t bytes)
{
    byte_region region;
    return !find_slice_region(slices, operand, 0, 1, &region) || region.run_bytes >= bytes;
}

/* Otherwise each trip would wait for L2, behind the loader's copies. */
void copy_vectors(arena *memory, task_body *body, const copyable_operand *operands, int slots_bytes)
{
    const plan_kernel *kernel = body->kernel;
    if (!has_separate_trips(kernel) || row_all_trips(kernel->layout->row) < 2)
        return;
    arena *scratch = arena_create();
    const kernel_slices *slices = trace_slices(scratch, kernel);
    for (int i = 0; i < kernel->operand_count; i++) {
        const int64_t bytes = operands[i].bytes;
        if (is_staged(body, i) || kernel->operand_is_written[i] || bytes < LEAST_STAGED_BYTES ||
            bytes % WIDEST_ACCESS_BYTES || !is_read_by_all(slices, i, bytes) ||
            (body->slot_bytes + bytes) * body->slots > slots_bytes)
            continue;
        PUSH(memory, &body->copied, ((copied_operand){i, body->slot_bytes, (int)bytes}));
        body->slot_bytes += (int)bytes;
    }
    arena_destroy(scratch);
}
