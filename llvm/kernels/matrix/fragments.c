/* Reduces of a tile's sums where they lie, with no staging. A lane has a quarter of each run of
 * columns, in two rows for each fragment going down. It reduces those by itself, and then four
 * lanes trade their totals. The runs are numbered along one row, and then along the next. */
#include "base/integer.h"
#include "llvm/kernels/matrix/runs.h"
#include "llvm/kernels/matrix/writer.h"

typedef const index_expression *expression;

static void locate_in_fragments(const writer *writing, expression row_number, expression column,
                                expression lines[2])
{
    index_context *indices = writing->emitter->indices;
    const warp_tile *tile = writing->work->tiles;
    lines[0] = index_combine(indices, 1, writing->work->row, warp_tile_row(tile, 0));
    lines[0] =
        index_combine(indices, FRAGMENT_ROWS / 2, index_modulo(indices, row_number, 2), lines[0]);
    lines[0] =
        index_combine(indices, tile->row_step, index_divide(indices, row_number, 2), lines[0]);
    lines[1] = index_combine(indices, 1, writing->work->column, column);
}

/* A run past an edge is not stored, so it may be made of anything. */
static ir_value *reduce_quarter(const writer *writing, const reduced_run *run, int row, int number)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    const warp_tile *tiles = writing->work->tiles;
    const int fragments = (int)index_depth(run->reduce) / FRAGMENT_COLUMNS;
    const int first =
        (row / 2 * tiles->across + number * fragments) * FRAGMENT_ELEMENTS + row % 2 * 2;
    batch_of_sums taken = {0};
    for (int i = 0; i < 2 * fragments; i++) {
        const int element = first + i / 2 * FRAGMENT_ELEMENTS + i % 2;
        expression lines[2];
        locate_in_fragments(writing, index_constant(indices, row), warp_tile_column(tiles, element),
                            lines);
        for (int side = 0; side < 2; side++)
            lines[side] = index_confine(indices, lines[side], writing->counts[side]);
        take_point(writing, lines, indices->one, &taken);
        for (int product = 0; product < writing->product_count; product++)
            PUSH(emitter->memory, &taken.values[product],
                 ir_get(emitter->ir, tiles[product].sums.variables[element]));
    }
    return combine_run(emitter, run, emit_run_terms(writing, &taken, run, NULL), taken.made.count);
}

/* All rows take a run before the next, so that what they share of the columns is soon done with. */
static void reduce_run_in_fragments(const writer *writing, const reduced_run *run)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    const warp_tile *tile = writing->work->tiles;
    const int length = (int)index_depth(run->reduce), rows = 2 * tile->down;
    const int across = tile->across * FRAGMENT_COLUMNS / length, count = rows * across;
    ir_value **totals = NEW_ARRAY(emitter->memory, ir_value *, round_up(count, 4));
    for (int i = 0; i < count; i++)
        totals[i % rows * across + i / rows] = reduce_quarter(writing, run, i % rows, i / rows);
    for (int i = count; i % 4; i++)
        totals[i] = totals[0];
    for (int first = 0; first < count; first += 4) {
        expression own =
            index_affine(indices, 1, index_modulo(indices, writing->pipeline->lane, 4), first);
        expression lines[2];
        locate_in_fragments(
            writing, index_divide(indices, own, across),
            index_combine(indices, length, index_modulo(indices, own, across), tile->column),
            lines);
        batch_of_sums taken = {0};
        if (take_point(writing, lines, index_below(indices, own, count), &taken))
            store_among_four(&(run_batch){.at = writing->pipeline->at,
                                          .outputs = writing->work->outputs,
                                          .lane = writing->pipeline->lane,
                                          .made = taken.made,
                                          .conditions = taken.conditions.items},
                             run, &totals[first]);
    }
}

void reduce_fragments(const pipeline *self, const epilogue *work)
{
    const writer writing = plan_staging(self, work, false);
    element_begin_scope(writing.emitter);
    FOR_EACH (run, &work->outputs->runs)
        reduce_run_in_fragments(&writing, run);
    element_end_scope(writing.emitter);
}
