/* The configurations of row and column kernels. The tile's rows are a thread's adjacent rows, and
 * `vector` and `unroll` its columns. A team's members are `stride` threads apart. */
#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/choose.h"
#include "kernel/live.h"
#include "kernel/row/layout.h"
#include "kernel/trace.h"

#include <limits.h>
#include <math.h>

enum {
    SHORT_ROWS_BLOCK_THREADS = 128,

    PREFERRED_ELEMENTS = 16, /* for each thread */
    MAX_ELEMENTS = 32,
    MAX_PACKED_ELEMENTS = 64,
    TALLEST_ROWS = 4,
    BYTES_IN_FLIGHT = 64, /* for each thread that has several rows */

    LINE_LANES = 8,        /* whose widest accesses cover a cache line */
    SECTOR_LANES = 2,      /* and a sector */
    LEAST_SPLIT_TRIPS = 8, /* a shorter sweep ends before blocks could meet */
    LEAST_TRIPS_EACH = 2,
    SPLIT_LENGTH = LEAST_SPLIT_TRIPS * ROW_BLOCK_THREADS, /* of columns that come to as many */
};

/* Packed weights take few registers, and their loads are wide only in a large tile. */
static bool streams_packed_weights(const kernel_problem *problem)
{
    const row_findings *found = problem->findings.row;
    return found->has_packed_weights && row_may_split(found);
}

static bool has_vectors_of_f32(const kernel_problem *problem)
{
    const row_findings *found = problem->findings.row;
    FOR_EACH (parameter, &problem->computation->parameters)
        if (hlo_type_of(*parameter) == HLO_F32 &&
            hlo_element_count((*parameter)->shape) == found->length * found->stack)
            return true;
    return false;
}

/* A longer run than a word of weights would put the lanes a cache line apart in a vector of f32. */
static int widest_run(const kernel_problem *problem)
{
    return !streams_packed_weights(problem)                              ? problem->vector
           : problem->kind == KERNEL_ROW && !has_vectors_of_f32(problem) ? MAX_ELEMENTS
                                                                         : LINE_LANES;
}

/* The most elements that a thread can keep, going by its code and by its registers. */
static int64_t most_in_all(const kernel_problem *problem)
{
    const row_findings *found = problem->findings.row;
    if (streams_packed_weights(problem)) {
        const double each = problem->traced.operations * found->stack / (double)problem->elements;
        return clamp(lround(MAX_UNROLLED_CODE_SIZE / each), MAX_ELEMENTS, MAX_PACKED_ELEMENTS);
    }
    int64_t words = 0;
    const hlo_instructions parameters = problem->computation->parameters;
    for (int i = 0; i < parameters.count; i++)
        if (problem->operands[i].is_streamed)
            words += ceiling_divide(hlo_type_bytes(hlo_type_of(parameters.items[i])), 4);
    FOR_EACH (cross, &found->cross_reduces)
        words += 2 * (int64_t)hlo_result_count(*cross);
    const int64_t by_registers = INT64_C(2) * MAX_ELEMENTS / maximum(words, 2);
    return maximum(1, minimum(by_registers, MAX_UNROLLED_CODE_SIZE / found->element_code_size));
}

/* The same for one of two partners. */
static int64_t most_elements(const kernel_problem *problem)
{
    return ceiling_divide(most_in_all(problem), row_partners(problem->findings.row));
}

/* A member takes all of its runs at once if it can hold them. */
static int unrolling(int64_t runs, int64_t team, int64_t preferred, int64_t most)
{
    const int64_t needed = ceiling_divide(runs, team);
    return (int)(needed <= most ? needed : preferred);
}

/* The blocks of a persistent grid are there already, one to a multiprocessor. A kernel inside it
 * should have them all, however little each is given, and gains little from more. */
static bool is_in_grid(const kernel_problem *problem)
{
    return problem->scope.level == SCOPE_GRID;
}

/* How many blocks a multiprocessor should have at once. The totals of a reduce with many results
 * take the registers of one. */
static int wanted_blocks(const kernel_problem *problem, const kernel_config *config)
{
    const row_findings *found = problem->findings.row;
    if (is_in_grid(problem))
        return 2;
    FOR_EACH (reduce, &problem->heroes)
        if (hlo_result_count(*reduce) * config->rows * row_set_count(found) > PREFERRED_ELEMENTS)
            return ROW_RESIDENT_BLOCKS - 1;
    return ROW_RESIDENT_BLOCKS;
}

/* Long rows that are too few to fill the device are split among blocks. */
static void offer_splits(const kernel_problem *problem, kernel_config config, config_list *list)
{
    const row_findings *found = problem->findings.row;
    const int64_t trips = row_trips(found, &config);
    const bool may_split = problem->scope.multiprocessors > 1 && row_may_split(found) && trips > 1;
    const int64_t groups = ceiling_divide(found->rows / row_set_count(found),
                                          (int64_t)config.threads / config.team * config.rows);
    const int64_t filling =
        (int64_t)wanted_blocks(problem, &config) * problem->scope.multiprocessors / groups;
    config.splits =
        may_split && (trips >= LEAST_SPLIT_TRIPS || found->has_packed_weights)
            ? (int)clamp(
                  filling, 1,
                  trips / (is_in_grid(problem) || found->has_packed_weights ? 1 : LEAST_TRIPS_EACH))
            : 1;
    offer_config(list, config);
    const int64_t for_small_run =
        minimum(problem->scope.multiprocessors / parts_in_small_run(problem, groups),
                most_skippable_blocks(&problem->scope) / groups);
    const int64_t others[] = {1,
                              filling / 2,
                              filling,
                              2 * filling,
                              maximum(for_small_run, filling),
                              maximum(for_small_run / 4, filling)};
    for (size_t i = 0; may_split && list->wants_all && i < COUNT_OF(others); i++) {
        config.splits = (int)clamp(others[i], 1, trips);
        offer_config(list, config);
    }
}

/* The most threads, up to a power of two, whose totals can all pass through half of shared memory.
 */
static int64_t block_that_fits(const kernel_problem *problem, int64_t threads,
                               hlo_instructions reduces, int64_t totals)
{
    int64_t bytes = 0;
    FOR_EACH (reduce, &reduces)
        for (int i = 0; i < hlo_result_count(*reduce); i++)
            bytes += totals * hlo_type_bytes(team_exchange_type(*reduce, i));
    while (threads > WARP_SIZE && 2 * threads * bytes > problem->scope.shared_bytes)
        threads /= 2;
    return threads;
}

/* Rows */

/* A row whose length is no multiple of the vector keeps its wide accesses by leaving its ends to
 * single ones. That needs rows that follow one another in memory, and is worth it for long ones. */
static int run_width(const kernel_problem *problem)
{
    const row_findings *found = problem->findings.row;
    const hlo_instruction *lead = problem->heroes.items[0];
    const hlo_list reduced = lead->attributes->dimensions;
    bool is_contiguous = found->cross_reduces.count == 0 && row_set_count(found) == 1;
    FOR_EACH (dimension, &reduced)
        is_contiguous &= *dimension >= hlo_rank(hlo_operand(lead, 0)) - reduced.count;
    const int widest = widest_run(problem);
    return is_contiguous && found->length >= (int64_t)WARP_SIZE * widest
               ? widest
               : (int)common_divisor(widest, found->length);
}

/* How many runs a row has, and how many of them a thread should hold, and can. */
typedef struct {
    int width;
    int64_t count, preferred, most;
    int height;    /* adjacent rows of a thread */
    int64_t teams; /* in the whole kernel */
} row_runs;

/* A thread with several rows uses all its loads at once, and so has no need of more. */
static row_runs runs_for(const kernel_problem *problem, int height)
{
    const row_findings *found = problem->findings.row;
    row_runs runs = {.width = run_width(problem),
                     .height = height,
                     .teams = found->rows / row_set_count(found) / height};
    runs.count = row_run_count(found, runs.width);
    runs.most = maximum(1, most_elements(problem) / runs.width);
    runs.preferred = clamp(PREFERRED_ELEMENTS / runs.width, 1, runs.most);
    if (height > 1) {
        const double bytes = (double)problem->traced.bytes / (double)(runs.teams * runs.count);
        const int64_t most = minimum(runs.most, PREFERRED_ELEMENTS / height);
        runs.preferred = runs.most = clamp(lround(BYTES_IN_FLIGHT / bytes), 1, most);
    }
    return runs;
}

/* Adjacent rows share the work on a product's vector, if there are still enough threads. Sibling
 * products share it already. They take fewer rows where more would need a barrier, or so many
 * registers that some blocks are left for a second wave. */
static int tallest_rows(const kernel_problem *problem)
{
    const row_findings *found = problem->findings.row;
    const int width = run_width(problem);
    if (found->common_lookups == 0 || !row_may_split(found) || found->length % width ||
        scope_is_nested(&problem->scope))
        return 1;
    const int64_t runs = problem->elements / row_set_count(found) / width;
    const int terms = problem->heroes.count * row_partners(found) * width;
    int height = (int)common_divisor(TALLEST_ROWS / row_partners(found), row_set_period(found));
    const bool warps_fill =
        found->rows / TALLEST_ROWS * WARP_SIZE >= threads_to_fill(&problem->scope);
    if (height > 2 && problem->heroes.count > 1 &&
        (height * terms > MAX_PACKED_ELEMENTS || !warps_fill))
        height /= 2;
    while (height > 1 && (runs / height < threads_to_fill(&problem->scope) ||
                          (streams_packed_weights(problem)
                               ? height * width > most_elements(problem)
                               : height * row_set_count(found) * width * problem->code_size >
                                     MAX_UNROLLED_CODE_SIZE)))
        height /= 2;
    return height;
}

/* From a few vectors, as a sum over pairs does. */
static bool computes_terms(const kernel_problem *problem)
{
    for (int i = 0; i < problem->computation->parameters.count; i++)
        REQUIRE(!problem->operands[i].is_streamed);
    return true;
}

/* With cross reduces a multiprocessor has one block, whose teams would all wait at each barrier
 * while none of them loads. So a warp may take up all of a thread's registers to do without, unless
 * it needs them to compute its terms. */
static bool warp_holds_row(const kernel_problem *problem, row_runs runs)
{
    enum { SPARE_REGISTERS = 32 };
    const row_findings *found = problem->findings.row;
    const int64_t each = ceiling_divide(runs.count, WARP_SIZE);
    return each <= runs.most ||
           (found->cross_reduces.count && !scope_is_nested(&problem->scope) &&
            !computes_terms(problem) &&
            each * runs.width * problem->code_size <= 2 * MAX_UNROLLED_CODE_SIZE &&
            row_cross_registers(problem, each * runs.width) + SPARE_REGISTERS <=
                MOST_THREAD_REGISTERS);
}

/* Computed terms may take so many registers that a few blocks are left for a second wave. Where
 * threads work for long, several short waves end closer together. */
static int64_t wanted_threads(const kernel_problem *problem, int64_t threads)
{
    enum { LONG_WORK = 4096, WAVES = 3 }; /* operations that dwarf a barrier */
    const row_findings *found = problem->findings.row;
    const bool is_long = computes_terms(problem) && !scope_is_nested(&problem->scope) &&
                         !found->cross_reduces.count &&
                         problem->traced.operations > 2.0 * LONG_WORK * (double)threads;
    return (is_long ? WAVES : 1) * threads_to_fill(&problem->scope);
}

/* One warp is best while it can hold the row, since it needs no barrier. Fewer threads than a warp
 * still have to cover a cache line. */
static int64_t threads_for_row(const kernel_problem *problem, row_runs runs)
{
    const row_findings *found = problem->findings.row;
    int64_t threads = ceiling_divide(runs.count, runs.preferred);
    if (warp_holds_row(problem, runs) || runs.height > 1) {
        const int64_t least = minimum(runs.count, maximum(LINE_LANES, WARP_SIZE / runs.width));
        threads = next_power_of_two(clamp(threads, least, WARP_SIZE));
    } else if (row_may_split(found) && runs.count > MAX_ROW_THREADS * runs.most) {
        return ROW_BLOCK_THREADS;
    } else {
        threads = minimum(round_up(threads, WARP_SIZE), MAX_ROW_THREADS);
    }
    const int64_t most =
        runs.count > runs.most * ROW_BLOCK_THREADS ? MAX_ROW_THREADS : ROW_BLOCK_THREADS;
    if (problem->prologue.reduces.count && threads == WARP_SIZE && runs.count < 4 * threads)
        return threads; /* a second barrier would cost more than a second warp saves */
    while (runs.teams * threads < wanted_threads(problem, runs.teams * threads) &&
           2 * threads <= minimum(runs.count, most))
        threads *= 2;
    return threads;
}

/* Cross reduces need all of a row in registers, and gain from blocks that are tall and few. So does
 * the prologue of a small kernel, which each block repeats. */
static void offer_team(const kernel_problem *problem, row_runs runs, int64_t team, int64_t tallest,
                       config_list *list)
{
    const row_findings *found = problem->findings.row;
    const bool has_cross = found->cross_reduces.count;
    const bool shares_prologue =
        problem->prologue.reduces.count && runs.teams * team <= threads_to_fill(&problem->scope);
    const int64_t block =
        minimum(round_up(runs.teams * team, WARP_SIZE),
                has_cross         ? block_that_fits(problem, tallest, found->cross_reduces,
                                                    ceiling_divide(runs.count, team) * runs.width)
                : shares_prologue ? ROW_BLOCK_THREADS
                                  : SHORT_ROWS_BLOCK_THREADS);
    const int64_t teams =
        team <= WARP_SIZE || has_cross || shares_prologue ? maximum(block / team, 1) : 1;
    if (is_in_grid(problem) && row_may_split(found))
        runs.preferred =
            minimum(runs.preferred,
                    ceiling_divide(runs.teams * runs.count, team * problem->scope.multiprocessors));
    offer_splits(problem,
                 (kernel_config){.rows = runs.height,
                                 .threads = (int)(teams * team),
                                 .team = (int)team,
                                 .stride = 1,
                                 .vector = runs.width,
                                 .unroll = unrolling(runs.count, team, runs.preferred,
                                                     has_cross ? INT_MAX : runs.most)},
                 list);
}

static void offer_cross_blocks(const kernel_problem *problem, row_runs runs, int64_t team,
                               config_list *list)
{
    const int64_t registers =
        row_cross_registers(problem, ceiling_divide(runs.count, team) * runs.width);
    for (int64_t block = maximum(team, SHORT_ROWS_BLOCK_THREADS); block <= MAX_ROW_THREADS;
         block *= 2)
        if (registers <= minimum(MOST_THREAD_REGISTERS, MULTIPROCESSOR_REGISTERS / block))
            offer_team(problem, runs, team, block, list);
}

/* A row that has to be swept several times can be spread over the shared memory of a cluster. */
static void offer_clusters(const kernel_problem *problem, row_runs runs, config_list *list)
{
    enum { MOST_BLOCKS = 8 };
    const row_findings *found = problem->findings.row;
    if (!scope_has(&problem->scope, FEATURE_CLUSTER_BARRIER) || scope_is_nested(&problem->scope) ||
        row_may_split(found) || found->cross_reduces.count)
        return;
    for (int team = ROW_BLOCK_THREADS; team <= MAX_ROW_THREADS; team *= 2) {
        kernel_config config = {.rows = runs.height,
                                .threads = team,
                                .team = team,
                                .stride = 1,
                                .vector = runs.width,
                                .unroll = (int)runs.most};
        /* Small shares let a multiprocessor hold several blocks, whose phases then overlap. */
        for (int blocks = MOST_BLOCKS; blocks > 1; blocks /= 2) {
            if (blocks > row_trips(found, &config))
                continue;
            config.cluster = config.splits = blocks;
            offer_config(list, config);
            if (!list->wants_all)
                break;
        }
    }
}

/* The estimate of a cross reduce's registers is on the safe side, by up to a half. */
static int64_t tallest_block(const kernel_problem *problem, row_runs runs, int64_t team)
{
    const row_findings *found = problem->findings.row;
    const int64_t registers =
        row_cross_registers(problem, ceiling_divide(runs.count, team) * runs.width);
    const bool spills = 2 * registers * MAX_ROW_THREADS > INT64_C(3) * MULTIPROCESSOR_REGISTERS;
    return found->cross_reduces.count && spills ? MAX_ROW_THREADS / 2 : MAX_ROW_THREADS;
}

/* A team in one block, unless that has to loop over its row and a cluster is cheaper. */
static void offer_guess(const kernel_problem *problem, row_runs runs, int64_t team,
                        config_list *list)
{
    config_list likely = {.memory = list->memory};
    offer_team(problem, runs, team, tallest_block(problem, runs, team), &likely);
    if (row_trips(problem->findings.row, likely.configs.items))
        offer_clusters(problem, runs, &likely);
    double seconds;
    const int best = likely.configs.count > 1 ? cheapest_config(problem, &likely, &seconds) : 0;
    offer_config(list, likely.configs.items[best]);
    if (list->wants_all)
        offer_team(problem, runs, team, MAX_ROW_THREADS, list);
}

void list_row_configs(const kernel_problem *problem, config_list *list)
{
    if (offer_local_teams(problem, list))
        return;
    const row_findings *found = problem->findings.row;
    for (int height = tallest_rows(problem); height >= 1; height /= 2) {
        const row_runs runs = runs_for(problem, height);
        const int64_t guess = threads_for_row(problem, runs);
        offer_guess(problem, runs, guess, list);
        if (!list->wants_all || scope_is_nested(&problem->scope))
            return;
        for (int64_t team = maximum(next_power_of_two(guess) / 4, SECTOR_LANES);
             team <= minimum(minimum(4 * guess, runs.count), MAX_ROW_THREADS); team *= 2) {
            if (found->cross_reduces.count)
                offer_cross_blocks(problem, runs, team, list);
            else
                offer_team(problem, runs, team, MAX_ROW_THREADS, list);
        }
        offer_clusters(problem, runs, list);
    }
}

/* Columns */

/* A warp has `lanes` teams side by side, each with `height` adjacent rows. */
static void offer_lanes(const kernel_problem *problem, int height, int64_t lanes, bool takes_run,
                        config_list *list)
{
    const row_findings *found = problem->findings.row;
    const int64_t threads_across = found->rows / row_set_count(found) / height;

    /* Adjacent columns give wide reads of what is the same for all rows, such as the vector in a
     * product. But where a warp's members share cache lines, they would come between those. */
    const int64_t steps = maximum(1, most_elements(problem) / height);
    const int64_t widest = streams_packed_weights(problem)    ? steps
                           : takes_run || lanes >= LINE_LANES ? minimum(problem->vector, steps)
                                                              : 1;
    const int64_t width = common_divisor(next_power_of_two(widest + 1) / 2, found->length);
    const int64_t runs = found->length / width, most = steps / width;
    const int64_t preferred = clamp(LINE_LANES / width, 1, most);

    const bool is_few = threads_across < lanes * problem->scope.multiprocessors;
    const int64_t block = block_that_fits(
        problem, is_few && !row_may_split(found) ? MAX_ROW_THREADS : ROW_BLOCK_THREADS,
        problem->heroes, (int64_t)height * row_set_count(found));
    const int64_t wanted = ceiling_divide(runs, is_few ? minimum(preferred, 2) : preferred);
    const int64_t team = minimum(next_power_of_two(wanted), block / lanes);
    const int64_t fewest = maximum(lanes, WARP_SIZE / team);
    const int64_t teams =
        clamp(next_power_of_two(threads_across), fewest, is_few ? fewest : block / team);
    offer_splits(problem,
                 (kernel_config){.rows = height,
                                 .threads = (int)(teams * team),
                                 .team = (int)team,
                                 .stride = (int)lanes,
                                 .vector = (int)width,
                                 .unroll = unrolling(runs, team, preferred, most)},
                 list);
}

/* Each part is then loaded into registers of its own. */
static bool concatenates(const kernel_problem *problem)
{
    FOR_EACH (parameter, &problem->computation->parameters)
        FOR_EACH (user, &(*parameter)->users)
            if ((*user)->opcode == HLO_CONCATENATE)
                return true;
    return false;
}

/* Blocks that split their rows must meet at the end, when nothing is left to hide that. The other
 * way to fill the device is with blocks that are narrow, down to a sector, and deep. The cheaper of
 * the two becomes the guess. */
static void offer_deep_blocks(const kernel_problem *problem, int height, int64_t lanes,
                              config_list *list)
{
    const row_findings *found = problem->findings.row;
    if (list->configs.items[0].splits == 1 || scope_is_nested(&problem->scope) ||
        streams_packed_weights(problem) || lanes < LINE_LANES)
        return;
    const int64_t threads_across = found->rows / row_set_count(found) / height;
    const int multiprocessors = problem->scope.multiprocessors;
    while (lanes > 2 * SECTOR_LANES && 3 * threads_across < 2 * lanes * multiprocessors)
        lanes /= 2;
    if (3 * threads_across < lanes * multiprocessors)
        lanes /= 2;
    const int64_t block = block_that_fits(problem, MAX_ROW_THREADS, problem->heroes,
                                          (int64_t)height * row_set_count(found));
    const int64_t elements = (concatenates(problem) ? 1 : 2) * most_elements(problem);
    const int64_t team = block / lanes, steps = clamp(elements / height, 1, PREFERRED_ELEMENTS);
    const int64_t each = minimum(steps, ceiling_divide(found->length, team));

    /* Where the rows are few, adjacent columns share a cache line, and so go to adjacent lanes. */
    const int widest = threads_across * height < WARP_SIZE ? 1 : problem->vector;
    const int64_t width =
        common_divisor(next_power_of_two(minimum(widest, each) + 1) / 2, found->length);
    kernel_config both[] = {list->configs.items[0],
                            {.rows = height,
                             .threads = (int)block,
                             .team = (int)team,
                             .stride = (int)lanes,
                             .vector = (int)width,
                             .unroll = (int)(each / width),
                             .splits = 1}};
    const int best = cheapest_config(
        problem, &(config_list){list->memory, .configs = {both, COUNT_OF(both)}}, &(double){0});
    list->configs.items[0] = both[best];
    offer_config(list, both[!best]);
}

void list_column_configs(const kernel_problem *problem, config_list *list)
{
    if (offer_local_teams(problem, list))
        return;
    const row_findings *found = problem->findings.row;
    const int multiprocessors = problem->scope.multiprocessors;
    const int64_t adjacent = common_divisor(
        found->adjacent_rows > 1 ? found->adjacent_rows : found->rows, found->rows / found->stack);
    const int64_t run = common_divisor(adjacent, row_set_period(found));

    /* A thread takes the whole of a short run of rows, which its next column follows in memory. */
    const bool takes_run = adjacent <= TYPICAL_VECTOR && adjacent <= most_elements(problem);
    const int height = (int)(takes_run ? run : common_divisor(widest_run(problem), run));

    /* Narrow blocks, down to a cache line, where wide ones would be too few. */
    const int64_t threads_across = found->rows / row_set_count(found) / height;
    const int64_t most_lanes =
        takes_run
            ? 1
            : minimum(next_power_of_two(ceiling_divide(adjacent / height, row_partners(found))),
                      WARP_SIZE);
    int64_t lanes = most_lanes;
    while (!streams_packed_weights(problem) && lanes > LINE_LANES &&
           lanes * height > WARP_SIZE / 2 &&
           threads_across < lanes * ROW_RESIDENT_BLOCKS * multiprocessors)
        lanes /= 2;
    while (is_in_grid(problem) && lanes > SECTOR_LANES && found->length < SPLIT_LENGTH &&
           2 * ceiling_divide(threads_across, lanes) <= multiprocessors)
        lanes /= 2;
    offer_lanes(problem, height, lanes, takes_run, list);
    offer_deep_blocks(problem, height, most_lanes, list);
    for (lanes = most_lanes;
         list->wants_all && !scope_is_nested(&problem->scope) && lanes >= LINE_LANES / 2;
         lanes /= 2)
        offer_lanes(problem, height, lanes, takes_run, list);
}
