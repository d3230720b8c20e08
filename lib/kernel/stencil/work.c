#include "kernel/stencil/work.h"

#include "base/integer.h"

#include <math.h>

enum { MOST_TOTALS = 64, MOST_REGISTERS = 168 };

/* Lookups of L1, whose rate is fitted to accesses that use whole lines. */
enum { FOR_PART_OF_LINE = 2 };

/* How many elements some neighbouring results read along an axis, under some taps. */
static double reach(stencil_axis axis, int64_t results, int64_t taps)
{
    const int64_t span = (results - 1) * axis.stride + (taps - 1) * axis.dilation;
    return (double)minimum(results * taps, span / common_divisor(axis.stride, axis.dilation) + 1);
}

/* What a thread does in one trip. */
typedef struct {
    double trips;
    double steps, inputs, weights; /* on average */
    double kept;                   /* weights of earlier lines, which are in registers */
} trip_counts;

/* A tile that spans an axis knows its padding when it is compiled, and leaves that out. */
static bool spans(stencil_axis axis, int side)
{
    return axis.dimension != NO_DIMENSION && side >= axis.size && !axis.has_holes;
}

static double share_inside(stencil_axis axis, int side)
{
    if (!spans(axis, side))
        return 1;
    int64_t inside = 0;
    for (int64_t result = 0; result < axis.size; result++)
        for (int64_t tap = 0; tap < axis.taps; tap++) {
            const int64_t place = result * axis.stride + tap * axis.dilation - axis.padding_low;
            inside += place >= 0 && place < axis.sizes[0];
        }
    return (double)inside / (double)(axis.size * axis.taps);
}

static double reach_inside(stencil_axis axis, int side)
{
    const double whole = reach(axis, side, axis.taps);
    return spans(axis, side) ? fmin(whole, (double)axis.sizes[0]) : whole;
}

static trip_counts count_straight_code(const kernel_problem *problem, const kernel_config *config)
{
    const stencil_findings *found = problem->findings.stencil;
    const stencil_axis across = found->across, down = found->down;
    const double terms = (double)config->unroll * config->vector;
    const double under_tap = terms / (double)(across.taps * down.taps);
    return (trip_counts){
        .trips = 1,
        .steps = terms * config->rows * config->columns * share_inside(down, config->rows) *
                 share_inside(across, config->columns),
        .inputs = under_tap / (double)minimum(found->spread[0], config->vector) *
                  reach_inside(down, config->rows) * reach_inside(across, config->columns),
        .weights = hero_of(problem)->opcode != HLO_CONVOLUTION
                       ? 0
                       : terms / (double)minimum(found->spread[1], config->vector)};
}

static trip_counts count_trip(const kernel_problem *problem, const kernel_config *config)
{
    if (config->unroll)
        return count_straight_code(problem, config);
    const stencil_findings configured = stencil_as_configured(problem, config),
                           *found = &configured;
    const stencil_axis across = found->across, down = found->down;
    const hlo_instruction *hero = hero_of(problem);
    const int64_t taps = clamp(found->steps / across.tap_steps, 1, across.taps);
    const double rows_share = reach(down, config->rows, down.taps) / (double)down.taps;
    const double more = found->sweeps_lines ? rows_share : 1;
    const double line = (double)found->steps * config->vector;
    const double weights = line / (double)minimum(found->spread[1], config->vector);
    trip_counts trip = {.trips = (double)index_depth(hero) / found->steps * more,
                        .steps = line * config->columns * config->rows / more,
                        .inputs = line / (double)minimum(found->spread[0], config->vector) *
                                  reach(across, config->columns, taps) / (double)taps * rows_share /
                                  more,
                        .weights = hero->opcode != HLO_CONVOLUTION ? 0
                                   : found->sweeps_lines           ? weights * config->rows / more
                                                                   : weights};
    if (config->kept_lines) {
        const double share = 1 + 1 / (more * (double)down.taps); /* for the trip ahead */
        trip.trips *= share;
        trip.steps /= share;
        trip.weights = weights;
        trip.kept = weights * (config->rows - 1) * (double)down.stride;
    }
    return trip;
}

static int total_words(const kernel_problem *problem, const kernel_config *config)
{
    const hlo_instruction *hero = hero_of(problem);
    const int words = hlo_type_bytes(hlo_result_shape(hero, 0)->type) > 4 ? 2 : 1;
    return config->rows * config->columns * config->vector * hlo_result_count(hero) * words;
}

/* Loads are in flight together. Several rows keep a line's values unpacked between them, and in
 * straight code the lines of the filter too. */
static int count_registers(const kernel_problem *problem, const kernel_config *config)
{
    enum { ADDRESSING = 28 };
    const stencil_findings configured = stencil_as_configured(problem, config),
                           *found = &configured;
    const trip_counts trip = count_trip(problem, config);
    const bool is_shared = found->sweeps_lines && config->rows > 1;
    const double words = input_bytes(problem) / 4.0;
    if (config->kept_lines)
        return (int)(ADDRESSING + total_words(problem, config) +
                     (trip.kept + trip.inputs + trip.weights) * fmax(words, 1) +
                     (trip.inputs + trip.weights) * fmax(words, 1.0 / config->vector));
    const double planes =
        (double)index_depth(hero_of(problem)) / (double)(found->down.taps * found->down.tap_steps);
    if (config->unroll && is_shared)
        return (
            int)(ADDRESSING + total_words(problem, config) +
                 (trip.weights / planes * fmin(1, (double)config->rows / (double)found->down.taps) +
                  trip.inputs / planes / reach_inside(found->down, config->rows) *
                      hlo_result_count(hero_of(problem))) *
                     fmax(words, 1));
    return (int)(ADDRESSING + total_words(problem, config) +
                 trip.inputs * fmax(words, is_shared) * hlo_result_count(hero_of(problem)) +
                 fmin(trip.weights, found->steps * config->vector) * words / 2);
}

bool stencil_fits(const kernel_problem *problem, const kernel_config *config)
{
    const stencil_findings configured = stencil_as_configured(problem, config),
                           *found = &configured;
    const int tile = config->rows * config->columns * config->vector;
    const trip_counts trip = count_trip(problem, config);
    const double code = (config->unroll ? trip.steps : tile * found->steps) *
                            estimate_operations(hero_of(problem)) +
                        tile * found->epilogue_size +
                        trip.inputs * (found->computing[0] + found->placing[0]);
    return (tile == 1 && !config->kept_lines) ||
           (total_words(problem, config) <= MOST_TOTALS &&
            count_registers(problem, config) <= MOST_REGISTERS && code <= MAX_UNROLLED_CODE_SIZE);
}

/* How many elements one load brings, and how many lines of L1 it costs beyond their bytes. */
static double access_width(const kernel_problem *problem, const kernel_config *config,
                           double *waste)
{
    const stencil_findings *found = problem->findings.stencil;
    const int bytes = input_bytes(problem);
    if (found->across.dimension != found->minor) {
        *waste = fmax(1, 4.0 / (config->vector * bytes));
        return config->vector;
    }
    const double width = (double)common_divisor(common_divisor(config->columns, found->across.size),
                                                WIDEST_ACCESS_BYTES / bytes);
    *waste = fmax(config->columns, 4.0 / bytes) / width;
    return width;
}

/* With the features first, a warp's teams lie in different lines of a plane, or in different
 * planes, so each of its accesses looks up many lines of L1. */
static double lookups_in_planes(const kernel_problem *problem, const kernel_config *config,
                                double loads, double weights, double stores)
{
    const stencil_findings *found = problem->findings.stencil;
    const stencil_axis across = found->across, down = found->down;
    const double share = (double)input_bytes(problem) / CACHE_LINE_BYTES;
    const double teams = fmax(1, (double)WARP_SIZE / config->team);
    const double along = share * WARP_SIZE / teams * config->columns;
    const double apart = share * config->rows * (double)across.size;
    const double input_apart = share * (double)(config->rows * down.stride * across.sizes[0]);
    const double planes = WARP_SIZE / (double)tiles_in_plane(found, config);
    const double input_lines =
        fmax(teams * fmax(along * (double)across.stride, fmin(1, input_apart)),
             planes * fmin(1, share * (double)(down.sizes[0] * across.sizes[0])));
    const double weight_lines = planes * fmin(1, share * (double)index_depth(hero_of(problem)));
    const double result_lines = teams * fmax(along, fmin(1, apart));
    return FOR_PART_OF_LINE *
           (loads * fmin(input_lines, WARP_SIZE) + weights * fmax(weight_lines, 1) +
            stores * fmin(result_lines, WARP_SIZE)) /
           WARP_SIZE;
}

/* Threads read shared memory, and wait for device memory only once, for their flat vectors. */
static void count_staging(plan_kernel *kernel, double accesses)
{
    enum { VECTOR_OPERATIONS = 12, FOR_SHARED_ACCESS = 3 }; /* with its bank conflicts */
    const kernel_problem *problem = &kernel->layout->problem;
    const stencil_findings *found = problem->findings.stencil;
    const stencil_tiling *tiling = kernel->layout->stencil;
    const double planes = (double)kernel->blocks * kernel->config.planes;

    /* The share of the loads that are not adjacent in memory after all, as behind a transpose. */
    const double scattered = found->reading.scattered_accesses /
                             ((double)problem->elements * (double)index_depth(hero_of(problem)));
    kernel_work *work = &kernel->work;
    for (int array = 0; array < STENCIL_ARRAYS; array++) {
        const staged_planes *staged = &tiling->staged[array];
        const double elements = planes * (double)staged->size;
        work->operations += elements * ((double)VECTOR_OPERATIONS / staged->vector +
                                        (array == STENCIL_RESULTS ? 0 : found->computing[array]));
        accesses += 4 * elements / staged->vector;
        if (array == 0 || (array == 1 && found->streams_filter)) {
            work->scattered_accesses += scattered * elements;
            work->lookups += FOR_PART_OF_LINE * scattered * elements;
        }
    }
    work->lookups += FOR_SHARED_ACCESS * accesses / WARP_SIZE;
    work->loads = 1;
    work->exchanges = 2;
}

void count_stencil_work(plan_kernel *kernel)
{
    const kernel_problem *problem = &kernel->layout->problem;
    const double threads = (double)kernel->layout->stencil->threads;
    enum {
        THREAD_OPERATIONS = 60,
        TRIP_OPERATIONS = 16,
        ACCESS_OPERATIONS = 2,
        LOADS_IN_FLIGHT = 48
    };
    const stencil_findings *found = problem->findings.stencil;
    const kernel_config *config = &kernel->config;
    const hlo_instruction *hero = hero_of(problem);
    const trip_counts trip = count_trip(problem, config);
    const double tile = config->rows * config->columns * config->vector;
    double waste;
    const double width = access_width(problem, config, &waste);
    const double weight_accesses =
        trip.weights * (double)minimum(found->spread[1], config->vector) / config->vector;
    const double arithmetic = trip.steps * estimate_operations(hero) *
                              (found->streams_filter || config->unroll ? arithmetic_share() : 1);
    kernel_work *work = &kernel->work;
    work->operations =
        threads * (THREAD_OPERATIONS + tile * (found->epilogue_size + 1) +
                   trip.trips * (TRIP_OPERATIONS + arithmetic + trip.kept +
                                 trip.inputs * (found->computing[0] +
                                                (ACCESS_OPERATIONS + found->placing[0]) / width) +
                                 trip.weights * found->computing[1] +
                                 weight_accesses * (1 + found->placing[1])));

    work->at_once = tile;
    work->registers = count_registers(problem, config);
    if (config->planes) {
        work->operations *= (double)kernel->blocks * kernel->threads / threads;
        count_staging(kernel,
                      threads * (trip.trips * (trip.inputs / width + trip.weights) + tile / width));
        return;
    }

    const double reads = (double)problem->elements * (double)index_depth(hero) *
                         (hero->opcode == HLO_CONVOLUTION ? 2 : 1);
    const double share = threads * trip.trips * (trip.inputs * waste + trip.weights) / reads;
    if (found->across.dimension == found->minor)
        work->lookups +=
            threads * lookups_in_planes(problem, config, trip.trips * trip.inputs / width,
                                        trip.trips * trip.weights, tile / width);
    else
        work->lookups += share * (found->reading.lookups +
                                  (FOR_PART_OF_LINE - 1) * found->reading.scattered_accesses);
    work->scattered_accesses += share / waste * found->reading.scattered_accesses;

    /* A block's neighbours read its edges too. */
    const int64_t rows =
        minimum(maximum(kernel->threads / config->team, 1) * config->rows, found->down.size);
    const int64_t columns = minimum(
        (int64_t)config->columns * (found->across.dimension == found->minor ? config->team : 1),
        found->across.size);
    const double fetched = reach(found->down, rows, found->down.taps) / (double)rows *
                           reach(found->across, columns, found->across.taps) / (double)columns *
                           (double)problem->elements * input_bytes(problem);
    work->reread_bytes += fmax(0, fetched - (double)hlo_shape_bytes(hlo_operand(hero, 0)->shape));

    /* After the first wave, half of the trips find their lines in a cache, unless the filter
     * streams too. */
    const double first = fmin(1, (double)threads_to_fill(&problem->scope) / threads);
    const double missing = found->streams_filter ? 1 : (1 + first) / 2;

    /* A row's weights are loaded in a branch of its own, unless they are kept. */
    const bool waits_again =
        found->streams_filter && !config->kept_lines && !config->unroll && config->rows > 1;
    work->loads = fmax(work->loads, 1 + trip.trips * missing * (waits_again ? 1.5 : 1));
    if (config->unroll) /* ptxas has room for only so many loads in flight */
        work->loads =
            fmax(work->loads, 1 + (trip.inputs / width + weight_accesses) / LOADS_IN_FLIGHT);
    work->loads_ahead = config->kept_lines;
}
