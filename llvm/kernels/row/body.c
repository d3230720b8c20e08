/* Row and column kernels: a team of threads shares a row, and takes it through any chain of
 * reductions.
 *
 *     for each round:
 *         sweep the row: add up this round's reduces, and store the outputs that are known by now
 *         combine the team's totals
 *
 * Every sweep asks the element emitter for the same points. So, outside the sweep's loop, later
 * ones find the row and all that was made of it in registers.
 *
 * A thread past the end of the row, or past the last row, works on a copy of some other element.
 * So there is no branch but around stores, and all lanes reach the shuffles and the barriers. */
#include "base/integer.h"
#include "kernel/row/layout.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/team.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

/* Some of a thread's rows or columns, each with the condition that it is no copy. */
typedef struct {
    expressions at, exists;
} lines;

typedef struct {
    const kernel_frame *at;
    element_emitter *emitter;
    const kernel_problem *problem;
    const row_findings *found;
    const row_tiling *tiling;

    team threads, cross_threads;
    running_reduces cross_reduces;
    expression group, split;
    lines rows;
    lines rest;           /* the columns that come after a sweep's loop */
    expression first_run; /* in rows that have edges: where it is in memory, counting in runs */
    int round;
    lines first_trip; /* if that was fetched ahead, and so is taken before the first sweep's loop */
} row_kernel;

static void add_line(element_emitter *emitter, lines *all, expression at, expression exists)
{
    PUSH(emitter->memory, &all->at, at);
    PUSH(emitter->memory, &all->exists, exists);
}

/* A thread's columns */

static void add_run(const row_kernel *kernel, lines *columns, expression run)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const int width = kernel->tiling->width;
    expression exists = index_below(indices, run, kernel->tiling->runs);
    run = index_confine(indices, run, kernel->tiling->runs);

    expression first = index_affine(indices, width, run, 0);
    if (kernel->first_run) {
        first = index_combine(indices, width, kernel->first_run, first);
        first = index_combine(indices, -kernel->found->length, kernel->rows.at.items[0], first);
        first = element_alias(emitter, first, kernel->found->length - width + 1);
    }
    for (int lane = 0; lane < width; lane++)
        add_line(emitter, columns, index_affine(indices, 1, first, lane), exists);
}

static lines columns_of_trip(const row_kernel *kernel, expression trip, int vectors)
{
    index_context *indices = kernel->emitter->indices;
    lines columns = {0};
    for (int i = 0; i < vectors; i++)
        add_run(kernel, &columns,
                row_run_of(indices, kernel->tiling, trip, kernel->threads.member,
                           index_constant(indices, i)));
    return columns;
}

/* The edge elements are the first few of the row, up to where memory is aligned, and the last. */
static void add_edges(row_kernel *kernel, lines *columns, expression head)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const row_tiling *tiling = kernel->tiling;
    for (int first = 0; first < tiling->edge_elements; first += tiling->team.count) {
        expression edge = index_affine(indices, 1, kernel->threads.member, first);
        expression exists = index_below(indices, edge, tiling->edge_elements);
        edge = index_confine(indices, edge, tiling->edge_elements);
        expression in_head = index_below(
            indices, index_affine(indices, 1, index_combine(indices, -1, edge, head), -1),
            tiling->width);
        const hlo_type type = kernel->found->length > INT32_MAX ? HLO_U64 : HLO_U32;
        const ir_value early = ir_resize(emitter->ir, element_index(emitter, edge), type);
        const ir_value late =
            ir_add(emitter->ir, early, ir_integer(emitter->ir, type, tiling->runs * tiling->width));
        add_line(emitter, columns,
                 element_variable(emitter, element_choose(emitter, in_head, early, late),
                                  kernel->found->length),
                 exists);
    }
}

static void find_rest(row_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const row_tiling *tiling = kernel->tiling;
    expression head = index_constant(indices, 0);
    if (tiling->edge_elements && kernel->found->rows > 1) {
        expression start =
            index_affine(indices, kernel->found->length, kernel->rows.at.items[0], 0);
        expression run = index_divide(indices, index_affine(indices, 1, start, tiling->width - 1),
                                      tiling->width);
        kernel->first_run = element_variable(emitter, element_index(emitter, run), run->high + 1);
        head = index_modulo(indices, index_affine(indices, -1, start, 0), tiling->width);
    }
    const int64_t left = tiling->runs - tiling->trips * tiling->team.count * tiling->vectors;
    kernel->rest = columns_of_trip(kernel, index_constant(indices, tiling->trips),
                                   (int)ceiling_divide(left, tiling->team.count));
    add_edges(kernel, &kernel->rest, head);
}

/* Tiles */

/* An array's points at some rows and columns, column by column, and whether each is no copy. */
static tile_layout layout_of(const row_kernel *kernel, row_extent extent,
                             const hlo_instruction *array, const lines *columns,
                             expressions *exists)
{
    element_emitter *emitter = kernel->emitter;
    expression zero = index_constant(emitter->indices, 0),
               yes = index_constant(emitter->indices, 1);
    const lines any = {{&zero, 1}, {&yes, 1}};
    const lines *rows = extent == EACH_COLUMN ? &any : &kernel->rows;
    columns = extent == EACH_ROW ? &any : columns;
    tile_layout layout = {0};
    for (int j = 0; j < columns->at.count; j++) {
        for (int i = 0; i < rows->at.count; i++) {
            PUSH(emitter->memory, &layout,
                 row_point(emitter->indices, kernel->problem->heroes.items[0], extent, array,
                           rows->at.items[i], columns->at.items[j]));
            if (exists)
                PUSH(emitter->memory, exists,
                     index_both(emitter->indices, rows->exists.items[i], columns->exists.items[j]));
        }
    }
    return layout;
}

static tile_layout term_layout(element_emitter *emitter, const hlo_instruction *reduce,
                               const lines *results, const lines *steps)
{
    tile_layout layout = {0};
    FOR_EACH (step, &steps->at)
        FOR_EACH (result, &results->at)
            PUSH(emitter->memory, &layout,
                 row_term_point(emitter->indices, reduce, *result, *step));
    return layout;
}

static void accumulate(const team *threads, const running_reduce *running, const lines *results,
                       const lines *steps)
{
    team_take_steps(threads, running,
                    term_layout(threads->at->emitter, running->reduce, results, steps),
                    steps->exists.items);
}

/* Stores the outputs of an extent that become known at the round in hand. */
static void store_outputs(const row_kernel *kernel, row_extent extent, const lines *columns)
{
    const hlo_instructions outputs = kernel->problem->outputs;
    for (int i = 0; i < outputs.count; i++) {
        const hlo_instruction *output = outputs.items[i];
        if (row_extent_of(kernel->found, output) != extent ||
            (extent != EACH_COLUMN && kernel->found->rounds_before[output->id] != kernel->round))
            continue;
        expressions exists = {0};
        const tile_layout layout = layout_of(kernel, extent, output, columns, &exists);
        frame_store(kernel->at, i, layout, exists.items,
                    element_emit(kernel->emitter, output, layout));
    }
}

static void define_totals(const row_kernel *kernel, row_extent extent, running_reduces reduces)
{
    FOR_EACH (running, &reduces)
        element_define_lines(kernel->emitter, running->reduce,
                             layout_of(kernel, extent, running->reduce, &kernel->rest, NULL),
                             carried_get(kernel->emitter, running->carried));
}

/* What a run may skip, where it chooses the sizes */

static expression span_rows(const row_kernel *kernel, index_spans *spans)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const int stack = kernel->found->stack;
    const int64_t adjacent = (int64_t)kernel->tiling->team.teams * (kernel->tiling->height / stack);
    expression row = add_span(emitter, spans, index_affine(indices, adjacent, kernel->group, 0),
                              minimum(adjacent, kernel->found->rows / stack));
    return index_combine(indices, kernel->found->rows / stack,
                         add_span(emitter, spans, index_constant(indices, 0), stack), row);
}

static expression may_need_output(const row_kernel *kernel, const hlo_instruction *output,
                                  expression row, expression column, index_spans spans)
{
    const index_point *point = row_point(kernel->emitter->indices, kernel->problem->heroes.items[0],
                                         row_extent_of(kernel->found, output), output, row, column);
    return element_may_need(kernel->emitter, output, point, spans);
}

/* It is the same for all the threads, and all the blocks, that share a group of rows. */
static expression may_need_group(const row_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    const hlo_instructions outputs = kernel->problem->outputs;
    if (kernel->cross_reduces.count || !has_needed_limits(outputs))
        return index_constant(emitter->indices, 1);
    index_spans spans = {0};
    expression any = index_constant(emitter->indices, 0);
    expression row = span_rows(kernel, &spans);
    expression column = add_span(emitter, &spans, any, kernel->found->length);
    FOR_EACH (output, &outputs)
        any = element_either(emitter, any, may_need_output(kernel, *output, row, column, spans));
    return any;
}

/* A thread's trip is of no use if all its terms are masked, and no element that it stores is
 * needed. That is the same in every round, so none looks for what another has not kept. */
static expression may_need_trip(const row_kernel *kernel, expression trip)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const row_tiling *tiling = kernel->tiling;
    bool may_skip = !kernel->cross_reduces.count;
    FOR_EACH (hero, &kernel->problem->heroes)
        may_skip &= has_masked_terms(*hero);
    if (!may_skip)
        return index_constant(indices, 1);
    index_spans spans = {0};
    expression row = span_rows(kernel, &spans), any = index_constant(indices, 0);
    expression run =
        add_span(emitter, &spans, index_affine(indices, tiling->vectors, trip, 0), tiling->vectors);
    run = index_combine(indices, tiling->team.count, run, kernel->threads.member);
    expression column = add_span(emitter, &spans, index_affine(indices, tiling->width, run, 0),
                                 tiling->width + (kernel->first_run ? tiling->width - 1 : 0));
    FOR_EACH (hero, &kernel->problem->heroes)
        any = element_either(
            emitter, any,
            may_need_terms(emitter, *hero, row_term_point(indices, *hero, row, column), spans));
    FOR_EACH (output, &kernel->problem->outputs)
        if (row_extent_of(kernel->found, *output) == EACH_ELEMENT)
            any =
                element_either(emitter, any, may_need_output(kernel, *output, row, column, spans));
    return any;
}

/* Sweeps */

/* Where a thread keeps its tile of a trip. Only that thread reads it, so no barrier is needed. */
static tile_layout kept_layout(const row_kernel *kernel, hlo_type type, int count, expression trip,
                               bool is_private, const hlo_shape **shape)
{
    element_emitter *emitter = kernel->emitter;
    const int64_t width =
        is_private ? 1 : common_divisor(count, WIDEST_ACCESS_BYTES / hlo_type_bytes(type));
    expression thread = is_private ? index_constant(emitter->indices, 0) : kernel->at->thread;
    *shape = hlo_array_shape(
        emitter->memory, type,
        HLO_LIST(trip->high + 1, count / width, is_private ? 1 : emitter->kernel->threads, width));
    tile_layout layout = {0};
    for (int i = 0; i < count; i++) {
        const expression at[] = {trip, index_constant(emitter->indices, i / width), thread,
                                 index_constant(emitter->indices, i % width)};
        PUSH(emitter->memory, &layout, index_point_of(emitter->indices, at, COUNT_OF(at)));
    }
    return layout;
}

static void pass_through_shared_memory(const row_kernel *kernel, const lines *columns,
                                       expression trip)
{
    element_emitter *emitter = kernel->emitter;
    FOR_EACH (each, &emitter->kernel->fusion->called.items[0]->parameters) {
        const hlo_instruction *parameter = *each;
        const int offset = kernel->tiling->kept_at[parameter->attributes->number];
        if (offset == NOT_KEPT)
            continue;
        LLVMValueRef array = bytes_on(emitter, kernel->at->shared, offset);
        const tile_layout points = layout_of(kernel, EACH_ELEMENT, parameter, columns, NULL);
        const hlo_shape *shape;
        const tile_layout slots =
            kept_layout(kernel, hlo_type_of(parameter), points.count, trip, false, &shape);
        if (kernel->round == 0)
            element_store(emitter, array, shape, slots, NULL,
                          element_emit(emitter, parameter, points));
        else
            element_define(emitter, parameter, points,
                           element_load(emitter, array, shape, slots, false));
    }
}

/* Weights are read once, before a persistent loop or in the first sweep of its first trip. `turn`
 * counts this block's trips of the sweep, and is NULL for the rest of the columns. */
static void recall_weights(const row_kernel *kernel, const lines *columns, expression turn)
{
    element_emitter *emitter = kernel->emitter;
    const int64_t before = turn ? 0 : row_swept_elements(kernel->tiling) * emitter->kernel->threads;
    const bool is_private = kernel->at->kept_is_private;
    FOR_EACH (weights, &kernel->tiling->weights) {
        const hlo_type type = hlo_type_of(weights->array);
        const int64_t offset = weights->offset + before * hlo_type_bytes(type);
        LLVMValueRef kept = bytes_on(emitter, kernel->at->kept,
                                     is_private ? offset / emitter->kernel->threads : offset);
        const tile_layout points = layout_of(kernel, EACH_ELEMENT, weights->array, columns, NULL);
        const hlo_shape *shape;
        const tile_layout slots =
            kept_layout(kernel, type, points.count,
                        turn ? turn : index_constant(emitter->indices, 0), is_private, &shape);
        if (kernel->round == 0)
            ELEMENT_IF (emitter, as_condition(emitter, kernel->at->must_fill_kept))
                element_store(emitter, kept, shape, slots, NULL,
                              element_emit(emitter, weights->array, points));
        element_define(emitter, weights->array, points,
                       element_load(emitter, kept, shape, slots, false));
    }
}

static void take_columns(const row_kernel *kernel, running_reduces reduces, const lines *columns)
{
    FOR_EACH (running, &reduces)
        accumulate(&kernel->threads, running, &kernel->rows, columns);
    FOR_EACH (cross, &kernel->cross_reduces)
        if (kernel->found->rounds_before[cross->reduce->id] == kernel->round)
            accumulate(&kernel->cross_threads, cross, columns, &kernel->rows);
    store_outputs(kernel, EACH_ELEMENT, columns);
    if (kernel->found->vector_outputs.count && kernel->round == 0) {
        index_context *indices = kernel->emitter->indices;
        expression is_first = index_below(indices, kernel->rows.at.items[0], 1);
        ELEMENT_IF (kernel->emitter, index_both(indices, kernel->rows.exists.items[0], is_first))
            store_outputs(kernel, EACH_COLUMN, columns);
    }
}

static void begin_trip(const row_kernel *kernel, expression trip)
{
    const frame_stream *stream = kernel->at->stream;
    if (stream)
        stream->begin_trip(kernel->at, stream->context, trip);
}

/* The blocks that split a row take its trips in turn, and the last has the rest as well. */
static void sweep(const row_kernel *kernel, running_reduces reduces)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const int64_t trips = kernel->tiling->trips, splits = kernel->tiling->team.splits;
    const int taken = kernel->first_trip.at.count > 0;
    if (taken)
        take_columns(kernel, reduces, &kernel->first_trip);
    const int64_t turns = ceiling_divide(trips, splits) - taken;
    ELEMENT_FOR (emitter, loop, turns) {
        expression turn = index_combine(indices, splits, index_affine(indices, 1, loop.trip, taken),
                                        kernel->split);
        ELEMENT_IF (emitter, index_below(indices, turn, trips)) {
            expression trip =
                splits == 1 ? turn : element_variable(emitter, element_index(emitter, turn), trips);
            begin_trip(kernel, trip);
            ELEMENT_IF (emitter, may_need_trip(kernel, trip)) {
                const lines columns = columns_of_trip(kernel, trip, kernel->tiling->vectors);
                recall_weights(kernel, &columns, loop.trip);
                pass_through_shared_memory(kernel, &columns, loop.trip);
                take_columns(kernel, reduces, &columns);
            }
        }
    }
    if (kernel->rest.at.count)
        ELEMENT_IF (emitter,
                    index_below(indices, index_affine(indices, -1, kernel->split, splits - 1), 1)) {
            begin_trip(kernel, index_constant(indices, trips));
            recall_weights(kernel, &kernel->rest, NULL);
            take_columns(kernel, reduces, &kernel->rest);
        }
}

/* Rounds */

static void store_for_each_row(const row_kernel *kernel)
{
    index_context *indices = kernel->emitter->indices;
    expression first_thread =
        index_combine(indices, kernel->tiling->team.count, kernel->split, kernel->threads.member);
    ELEMENT_IF (kernel->emitter, index_below(indices, first_thread, 1))
        store_outputs(kernel, EACH_ROW, NULL);
}

static void finish_rows(void *context, running_reduces reduces)
{
    const row_kernel *kernel = context;
    define_totals(kernel, EACH_ROW, reduces);
    store_outputs(kernel, EACH_ROW, NULL);
}

static void finish_columns(void *context, running_reduces reduces)
{
    const row_kernel *kernel = context;
    define_totals(kernel, EACH_COLUMN, reduces);
    store_outputs(kernel, EACH_COLUMN, &kernel->rest);
}

static void emit_rounds(row_kernel *kernel)
{
    const row_findings *found = kernel->found;
    for (kernel->round = 0;;) {
        running_reduces reduces = {0};
        FOR_EACH (hero, &kernel->problem->heroes)
            if (found->rounds_before[(*hero)->id] == kernel->round + 1)
                PUSH(kernel->emitter->memory, &reduces, team_start(&kernel->threads, *hero));
        sweep(kernel, reduces);
        store_for_each_row(kernel);
        if (kernel->round++ == found->round_count)
            return;
        if (kernel->tiling->team.is_cluster) {
            team_share_in_cluster(&kernel->threads, reduces, kernel->split);
        } else if (kernel->round < found->round_count || found->ends_with_rows) {
            team_share(&kernel->threads, reduces);
        } else {
            team_conclude(&kernel->threads, reduces, kernel->group, kernel->split, finish_rows,
                          kernel);
            return;
        }
        define_totals(kernel, EACH_ROW, reduces);
    }
}

static void find_rows(row_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const int height = kernel->tiling->height;
    const int64_t count = kernel->found->rows / height;
    expression number = row_team_of(indices, kernel->tiling, kernel->group, kernel->threads.number);
    expression exists = index_below(indices, number, count);
    number = element_variable(emitter,
                              element_index(emitter, index_confine(indices, number, count)), count);
    for (int i = 0; i < height; i++)
        add_line(emitter, &kernel->rows, row_of_team(indices, kernel->found, height, number, i),
                 exists);
}

/* A dependent launch loads a thread's first tile of weights while the kernel before it still runs.
 */
static void fetch_first_tile(row_kernel *kernel)
{
    const row_tiling *tiling = kernel->tiling;
    if (!frame_is_early(kernel->at) || !row_may_fetch_early(kernel->found, tiling))
        return;
    const lines first =
        tiling->trips ? columns_of_trip(kernel, kernel->split, tiling->vectors) : kernel->rest;
    bool has_fetched = false;
    FOR_EACH (hero, &kernel->problem->heroes)
        has_fetched |=
            frame_fetch_weights(kernel->at, hlo_operand(*hero, 0),
                                term_layout(kernel->emitter, *hero, &kernel->rows, &first));
    if (has_fetched && tiling->trips)
        kernel->first_trip = first;
}

static row_kernel begin_kernel(const kernel_frame *at)
{
    const kernel_layout *all = at->emitter->kernel->layout;
    return (row_kernel){at,
                        at->emitter,
                        &all->problem,
                        all->problem.findings.row,
                        all->row,
                        team_of_thread(at, &all->row->team)};
}

/* Such a kernel has no loop, and so no split. */
void emit_row_weights(const kernel_frame *at)
{
    row_kernel kernel = begin_kernel(at);
    kernel.group = at->block;
    find_rows(&kernel);
    find_rest(&kernel);
    recall_weights(&kernel, &kernel.rest, NULL);
}

/* Where few warps run, the loads of what is added to a total would each hold up the block. */
static void fetch_for_totals(const row_kernel *kernel)
{
    if (!scope_is_local(&kernel->problem->scope))
        return;
    FOR_EACH (output, &kernel->problem->outputs)
        if (row_extent_of(kernel->found, *output) == EACH_ROW)
            frame_make_early(kernel->at, *output, layout_of(kernel, EACH_ROW, *output, NULL, NULL));
}

static void emit_block(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const kernel_layout *all = emitter->kernel->layout;
    const row_tiling *tiling = all->row;
    row_kernel kernel = begin_kernel(at);
    if (kernel.found->round_count + kernel.found->ends_with_rows > 1 &&
        tiling->team.count > WARP_SIZE)
        gpu_use_all_registers(emitter->ir); /* for the row that it keeps across barriers */
    if (kernel.found->cross_reduces.count) {
        frame_await(at);
        kernel.cross_threads = team_of_thread(at, &tiling->cross_team);
    }
    FOR_EACH (cross, &kernel.found->cross_reduces)
        PUSH(emitter->memory, &kernel.cross_reduces, team_start(&kernel.cross_threads, *cross));

    if (tiling->team.is_cluster)
        tensor_set_cluster(emitter->ir, (int)tiling->team.splits);
    const bool may_skip_wait = frame_is_early(at) && has_needed_limits(all->problem.outputs);
    ELEMENT_FOR (emitter, pass, tiling->passes) {
        const row_block own = row_block_at(indices, emitter->kernel, at->block, pass.trip);
        kernel.group = own.group;
        kernel.split = own.split;
        ELEMENT_IF (emitter, may_need_group(&kernel)) {
            find_rows(&kernel);
            find_rest(&kernel);
            fetch_first_tile(&kernel);
            frame_await(at);
            fetch_for_totals(&kernel);
            emit_rounds(&kernel);
        }

        /* With more rounds, their barriers come between a round's reads and its next writes. */
        if (tiling->passes > 1 && kernel.found->round_count == 1 && team_warps(&tiling->team) > 1)
            frame_barrier(at);
    }
    if (may_skip_wait)
        frame_await_again(at);
    if (kernel.cross_reduces.count)
        team_conclude(&kernel.cross_threads, kernel.cross_reduces, index_constant(indices, 0),
                      at->block, finish_columns, &kernel);
}

static void list_rows(const kernel_frame *at, expression team_number, made_elements *made)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const kernel_problem *problem = &emitter->kernel->layout->problem;
    const row_findings *found = problem->findings.row;
    const int adjacent = emitter->kernel->config.rows;
    expression row =
        add_span(emitter, &made->spans, index_affine(indices, adjacent, team_number, 0), adjacent);
    row = index_combine(indices, found->rows / found->stack,
                        add_span(emitter, &made->spans, indices->zero, found->stack), row);
    expression column = add_span(emitter, &made->spans, indices->zero, found->length);
    FOR_EACH (output, &problem->outputs)
        add_made(emitter, made, *output,
                 row_point(indices, problem->heroes.items[0], row_extent_of(found, *output),
                           *output, row, column));
}

void emit_row_body(const kernel_frame *at)
{
    const kernel_layout *layout = at->emitter->kernel->layout;
    const row_findings *found = layout->problem.findings.row;
    frame_take_turns(at, (block_work){found->rows / layout->row->height, layout->row->team.teams,
                                      list_rows, emit_block});
}

void emit_column_body(const kernel_frame *at)
{
    emit_row_body(at);
}
