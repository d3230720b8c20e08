#include "kernel/row/layout.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/trace.h"

#include <limits.h>

enum {
    SHORT_ROWS_BLOCK_THREADS = 128,
    BLOCK_THREADS = 256,

    PREFERRED_ELEMENTS = 16, /* for each thread */
    MAX_ELEMENTS = 32,

    LINE_LANES = 8,      /* whose widest accesses cover a cache line */
    SECTOR_LANES = 2,    /* and a sector */
    RESIDENT_BLOCKS = 4, /* on each multiprocessor, that a long kernel aims at */
    LEAST_PIECE_TRIPS = 2,
    LEAST_SPLIT_TRIPS = 8, /* a shorter sweep ends before blocks could meet */
    SPLIT_LENGTH = LEAST_SPLIT_TRIPS * BLOCK_THREADS, /* of columns that come to as many */
};

/* What every choice below looks at. */
typedef struct {
    const hlo_computation *computation;
    const fusion_analysis *analysis;
    const row_findings *found;
    const kernel_scope *scope;
    row_tiling *row;
} problem;

/* The most elements that a thread can keep, going by its code and by its registers. */
static int64_t most_elements(const problem *given)
{
    int64_t words = 0;
    const hlo_instructions parameters = given->computation->parameters;
    for (int i = 0; i < parameters.count; i++)
        if (given->analysis->operands[i].is_streamed)
            words += ceiling_divide(hlo_type_bytes(hlo_type_of(parameters.items[i])), 4);
    FOR_EACH (cross, &given->found->cross_reduces)
        words += 2 * (int64_t)hlo_result_count(*cross);
    const int64_t by_registers = INT64_C(2) * MAX_ELEMENTS / maximum(words, 2);
    return minimum(by_registers, MAX_UNROLLED_CODE_SIZE / given->analysis->code_size);
}

/* Says how many runs a member takes at once, and in how many trips. */
static void divide_into_trips(row_tiling *row, int64_t preferred, int64_t most)
{
    const int64_t needed = ceiling_divide(row->runs, row->team.count);
    row->vectors = (int)(needed <= most ? needed : preferred);
    row->trips = needed <= most ? 0 : row->runs / ((int64_t)row->team.count * row->vectors);
}

int64_t row_swept_elements(const row_tiling *row)
{
    return ceiling_divide(row->trips, row->team.pieces) * row->height * row->vectors * row->width;
}

int64_t row_rest_elements(const row_tiling *row)
{
    const int64_t runs = row->runs - row->trips * row->team.count * row->vectors;
    return row->height * (ceiling_divide(runs, row->team.count) * row->width +
                          ceiling_divide(row->edge_elements, row->team.count));
}

/* The blocks of a resident loop's grid are there already, one to a multiprocessor. A guest should
 * have them all, however little each is given, and gains little from more. */
static bool is_in_grid(const problem *given)
{
    return given->scope->level == SCOPE_GRID;
}

/* How many blocks a multiprocessor should have at once. The totals of a reduce with many results
 * take the registers of one. */
static int resident_blocks(const problem *given)
{
    if (is_in_grid(given))
        return 2;
    FOR_EACH (reduce, &given->analysis->heroes)
        if (hlo_result_count(*reduce) * given->row->height > PREFERRED_ELEMENTS)
            return RESIDENT_BLOCKS - 1;
    return RESIDENT_BLOCKS;
}

/* Long rows that are too few to fill the device are split among blocks. */
static void split_among_blocks(const problem *given)
{
    team_tiling *team = &given->row->team;
    const int64_t wanted = (int64_t)resident_blocks(given) * given->scope->multiprocessors;
    team->groups = ceiling_divide(given->found->rows, (int64_t)team->teams * given->row->height);
    team->pieces = 1;
    if (given->scope->multiprocessors > 1 && row_may_split(given->found) &&
        given->row->trips >= LEAST_SPLIT_TRIPS)
        team->pieces = clamp(wanted / team->groups, 1,
                             given->row->trips / (is_in_grid(given) ? 1 : LEAST_PIECE_TRIPS));
}

/* Between rounds, what does not fit in registers waits in shared memory, as far as that goes. */
static void keep_in_shared_memory(arena *memory, const problem *given, plan_kernel *kernel)
{
    row_tiling *row = given->row;
    const hlo_instructions parameters = given->computation->parameters;
    const bool is_swept_again = given->found->round_count + given->found->ends_with_rows > 1;
    row->kept_at = NEW_ARRAY(memory, int, parameters.count);
    for (int i = 0; i < parameters.count; i++) {
        const int64_t bytes = row->trips * kernel->threads * row->height * row->vectors *
                              row->width * hlo_type_bytes(hlo_type_of(parameters.items[i]));
        row->kept_at[i] = NOT_KEPT;
        if (is_swept_again && bytes && given->found->is_read_in_place[i] &&
            kernel->shared_bytes + bytes <= given->scope->shared_bytes) {
            row->kept_at[i] = kernel->shared_bytes;
            kernel->shared_bytes += (int)round_up(bytes, WIDEST_ACCESS_BYTES);
        }
    }
}

static void finish(arena *memory, const problem *given, plan_kernel *kernel)
{
    row_tiling *row = given->row;
    row->team.totals = row->height;
    split_among_blocks(given);
    kernel->threads = row->team.count * row->team.teams;
    kernel->blocks = row->team.groups * row->team.pieces;
    team_reserve(&row->team, given->analysis->heroes, kernel);

    row->passes = 1;
    if (given->found->cross_reduces.count) {
        const int64_t resident = (int64_t)RESIDENT_BLOCKS * BLOCK_THREADS / kernel->threads;
        row->passes = ceiling_divide(kernel->blocks, resident * given->scope->multiprocessors);
        kernel->blocks = ceiling_divide(kernel->blocks, row->passes);
        row->cross_team = (team_tiling){.count = row->team.teams,
                                        .stride = row->team.count,
                                        .teams = row->team.count,
                                        .totals = row->vectors * row->width,
                                        .groups = 1,
                                        .pieces = kernel->blocks};
        team_reserve(&row->cross_team, given->found->cross_reduces, kernel);
    }
    keep_in_shared_memory(memory, given, kernel);
}

/* The most threads, up to a power of two, whose totals can all pass through half of shared memory.
 */
static int64_t block_that_fits(const problem *given, int64_t threads, hlo_instructions reduces,
                               int64_t totals)
{
    int64_t bytes = 0;
    FOR_EACH (reduce, &reduces)
        for (int i = 0; i < hlo_result_count(*reduce); i++)
            bytes += totals * hlo_type_bytes(team_exchange_type(*reduce, i));
    while (threads > WARP_SIZE && 2 * threads * bytes > given->scope->shared_bytes)
        threads /= 2;
    return threads;
}

static problem pose(arena *memory, const plan_kernel *kernel, plan_tiling *tiling,
                    const kernel_scope *scope)
{
    tiling->row = NEW(memory, row_tiling);
    return (problem){kernel->fusion->called.items[0], &tiling->analysis, tiling->analysis.findings,
                     scope, tiling->row};
}

/* Rows */

/* A row whose length is no multiple of the vector keeps its wide accesses by leaving its ends to
 * single ones. That needs rows that follow one another in memory, and is worth it for long ones. */
static void cut_into_runs(const problem *given, int vector)
{
    row_tiling *row = given->row;
    const int64_t length = given->found->length;
    const hlo_instruction *lead = given->analysis->heroes.items[0];
    const hlo_list reduced = lead->attributes->dimensions;
    bool is_contiguous = given->found->cross_reduces.count == 0;
    FOR_EACH (dimension, &reduced)
        is_contiguous &= *dimension >= hlo_rank(hlo_operand(lead, 0)) - reduced.count;

    row->height = 1;
    row->width = (int)common_divisor(vector, length);
    row->runs = length / row->width;
    if (row->width < vector && is_contiguous && length >= (int64_t)WARP_SIZE * vector) {
        row->width = vector;
        row->runs = (length - (given->found->rows > 1 ? vector - 1 : 0)) / vector;
        row->edge_elements = (int)(length - row->runs * vector);
    }
}

/* One warp is best while it can hold the row, since it needs no barrier. Fewer threads than a warp
 * still have to cover a cache line. */
static int64_t threads_for_row(const problem *given, int64_t preferred, int64_t most)
{
    const int64_t runs = given->row->runs;
    int64_t threads = ceiling_divide(runs, preferred);
    if (runs <= WARP_SIZE * most) {
        const int64_t least = minimum(runs, maximum(LINE_LANES, WARP_SIZE / given->row->width));
        threads = next_power_of_two(clamp(threads, least, WARP_SIZE));
    } else if (row_may_split(given->found) && runs > MAX_ROW_THREADS * most) {
        return BLOCK_THREADS;
    } else {
        threads = minimum(round_up(threads, WARP_SIZE), MAX_ROW_THREADS);
    }
    while (given->found->rows * threads < threads_to_fill(given->scope) &&
           2 * threads <=
               minimum(runs, runs > most * BLOCK_THREADS ? MAX_ROW_THREADS : BLOCK_THREADS))
        threads *= 2;
    return threads;
}

void tile_row(arena *memory, plan_kernel *kernel, plan_tiling *tiling, const kernel_scope *scope)
{
    const problem given = pose(memory, kernel, tiling, scope);
    row_tiling *row = given.row;
    cut_into_runs(&given, tiling->vector);
    const int64_t most = maximum(1, most_elements(&given) / row->width);
    const int64_t preferred = clamp(PREFERRED_ELEMENTS / row->width, 1, most);
    const int64_t threads = threads_for_row(&given, preferred, most);

    /* Cross reduces need all of a row in registers, and gain from blocks that are tall and few. */
    const bool has_cross = given.found->cross_reduces.count;
    const int64_t block =
        minimum(round_up(given.found->rows * threads, WARP_SIZE),
                has_cross ? block_that_fits(&given, MAX_ROW_THREADS, given.found->cross_reduces,
                                            ceiling_divide(row->runs, threads) * row->width)
                          : SHORT_ROWS_BLOCK_THREADS);
    row->team = (team_tiling){.count = (int)threads, .stride = 1, .teams = 1};
    if (threads <= WARP_SIZE || has_cross)
        row->team.teams = (int)maximum(block / threads, 1);
    const int64_t spread =
        ceiling_divide(given.found->rows * row->runs, threads * scope->multiprocessors);
    const bool spreads = is_in_grid(&given) && row_may_split(given.found);
    divide_into_trips(row, spreads ? minimum(preferred, spread) : preferred,
                      has_cross ? INT_MAX : most);
    finish(memory, &given, kernel);
}

/* Columns */

void tile_column(arena *memory, plan_kernel *kernel, plan_tiling *tiling, const kernel_scope *scope)
{
    const problem given = pose(memory, kernel, tiling, scope);
    row_tiling *row = given.row;
    const row_findings *found = given.found;
    const int64_t adjacent = found->adjacent_rows > 1 ? found->adjacent_rows : found->rows;
    const int64_t elements = maximum(1, most_elements(&given));

    /* A thread takes the whole of a short run of rows, which its next column follows in memory. */
    const bool takes_run = adjacent <= TYPICAL_VECTOR && adjacent <= elements;
    row->height = (int)(takes_run ? adjacent : common_divisor(tiling->vector, adjacent));

    /* Narrow blocks, down to a cache line, where wide ones would be too few. */
    const int64_t threads_across = found->rows / row->height;
    int64_t lanes = takes_run ? 1 : minimum(next_power_of_two(adjacent / row->height), WARP_SIZE);
    while (lanes > LINE_LANES && lanes * row->height > WARP_SIZE / 2 &&
           threads_across < lanes * RESIDENT_BLOCKS * scope->multiprocessors)
        lanes /= 2;
    while (is_in_grid(&given) && lanes > SECTOR_LANES && found->length < SPLIT_LENGTH &&
           2 * ceiling_divide(threads_across, lanes) <= scope->multiprocessors)
        lanes /= 2;

    /* Adjacent columns give wide reads of what is the same for all rows, such as the vector in a
     * product. But where a warp's members share cache lines, they would come between those. */
    const int64_t steps = maximum(1, elements / row->height);
    const int64_t widest = takes_run || lanes >= LINE_LANES ? minimum(tiling->vector, steps) : 1;
    row->width = (int)common_divisor(next_power_of_two(widest + 1) / 2, found->length);
    row->runs = found->length / row->width;
    const int64_t most = steps / row->width;
    const int64_t preferred = clamp(LINE_LANES / row->width, 1, most);

    const bool is_few = threads_across < lanes * scope->multiprocessors;
    const int64_t block =
        block_that_fits(&given, is_few && !row_may_split(found) ? MAX_ROW_THREADS : BLOCK_THREADS,
                        tiling->analysis.heroes, row->height);
    const int64_t wanted = ceiling_divide(row->runs, is_few ? minimum(preferred, 2) : preferred);
    const int64_t members = minimum(next_power_of_two(wanted), block / lanes);
    const int64_t teams =
        clamp(next_power_of_two(threads_across), maximum(lanes, WARP_SIZE / members),
              is_few ? maximum(lanes, WARP_SIZE / members) : block / members);
    row->team = (team_tiling){.count = (int)members, .stride = (int)lanes, .teams = (int)teams};
    divide_into_trips(row, preferred, most);
    finish(memory, &given, kernel);
}
