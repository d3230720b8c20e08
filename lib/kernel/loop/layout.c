#include "kernel/loop/layout.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "index/access.h"

#include <math.h>
#include <stdlib.h>

typedef const index_expression *expression;

enum {
    BLOCK_THREADS = 256,
    SCHEDULERS = 4, /* of a multiprocessor */
    LONG_CODE_SIZE = 256,
    TALLEST_TILE = 9,
    USUAL_HEIGHT = 4,
    MAX_TILE_ELEMENTS = 48,
    MAX_LOADED_ELEMENTS = 160, /* in one stretch of straight code, for want of registers */
};

/* Each doubling of a register tile has to save this share of the traffic, to pay for its registers
 * and its code. One that takes the whole of a short dimension counts as no taller than usual. */
static const double least_saving = 0.15;

/* Blocks are small while there are too few to go round. */
static int block_for(int64_t threads, const kernel_scope *scope)
{
    const int64_t spread = round_up(ceiling_divide(threads, scope->multiprocessors), WARP_SIZE);
    return (int)minimum(next_power_of_two(spread), minimum(BLOCK_THREADS, scope->threads));
}

/* A tile with this many loads takes some 90 registers. A multiprocessor then holds two of the usual
 * blocks, but three that are a quarter smaller. */
static int block_for_tile(int64_t threads, int64_t loaded_elements, const kernel_scope *scope)
{
    enum { MANY_ELEMENTS = 128 };
    const int block = block_for(threads, scope);
    return block == BLOCK_THREADS && loaded_elements > MANY_ELEMENTS && !scope_is_nested(scope)
               ? block / 4 * 3
               : block;
}

/* A thread for each whole vector, then one for each element that is left. */
int64_t flat_threads(const kernel_problem *problem, int vector)
{
    return problem->elements / vector + problem->elements % vector;
}

kernel_config flat_config(const kernel_problem *problem, int widest_vector)
{
    int vector = widest_vector;
    /* Long work for each element is better spread out than vectorised, until the device is full. */
    const bool is_long = problem->serial_depth > 1 || problem->code_size > LONG_CODE_SIZE;
    const kernel_scope *scope = &problem->scope;
    const int64_t threads_wanted =
        is_long ? threads_to_fill(scope)
        : scope_is_local(scope)
            ? scope->multiprocessors * minimum(scope->threads, SCHEDULERS * WARP_SIZE)
            : WARP_SIZE;
    while (vector > 1 && problem->elements / vector < threads_wanted)
        vector /= 2;
    return (kernel_config){.vector = vector,
                           .threads = block_for(flat_threads(problem, vector), &problem->scope)};
}

void lay_out_flat(plan_kernel *kernel, const kernel_layout *layout)
{
    kernel->threads = kernel->config.threads;
    kernel->blocks =
        ceiling_divide(flat_threads(&layout->problem, layout->vector), kernel->threads);
    hold_elements(&layout->problem, layout->vector, &kernel->work);
    kernel->work.idle_threads =
        kernel->blocks * kernel->threads - flat_threads(&layout->problem, layout->vector);
}

void loop_offsets(index_context *context, const loop_tiling *shape, int vector,
                  const index_expression *thread, const index_expression **offsets)
{
    const int64_t across = shape->stride / vector;
    expression first = index_affine(context, vector, index_modulo(context, thread, across), 0);
    first = index_combine(context, shape->height * shape->stride,
                          index_divide(context, thread, across), first);
    for (int i = 0; i < shape->height * vector; i++)
        offsets[i] = index_affine(context, 1, first, i / vector * shape->stride + i % vector);
}

/* Weighing a register tile: one thread's tile is followed back to memory, as the emitter will
 * follow it. */

typedef struct {
    VECTOR(const index_point *) points;
    double repeats; /* by the loops around them */
} needs;

typedef struct {
    index_context *context;
    expression thread;
    needs *of; /* by instruction id */
    map seen;
    double traffic; /* bytes of the sectors that accesses touch, for each thread */
    double lookups;
    double reread; /* bytes that other blocks take from L2 as well, for each thread */
    int64_t code_size, loaded_elements;
} tile_walk;

static void need(tile_walk *walk, const hlo_instruction *array, const index_point *point,
                 double repeats)
{
    const void *const key[] = {array, point};
    void **slot = MAP_SLOT(&walk->seen, key);
    if (!*slot)
        PUSH(walk->context->memory, &walk->of[array->id].points, point);
    *slot = walk;
    walk->of[array->id].repeats = fmax(walk->of[array->id].repeats, repeats);
}

/* The cache lines that one access of a warp touches. A stride cannot tell where a dimension is
 * shorter than the warp, so its lanes are tried. */
static int lines_touched(const tile_walk *walk, expression offset, int element_bytes)
{
    int64_t lines[WARP_SIZE];
    int count = 0;
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        lines[count] = index_at(offset, walk->thread, lane) * element_bytes / CACHE_LINE_BYTES;
        int first = count;
        while (first > 0 && lines[first - 1] != lines[count])
            first--;
        count += first == 0;
    }
    return count;
}

/* The bytes that a block in the middle of the grid takes from L2, for each of its threads. L1
 * serves the neighbours that it reads anyway, but not those of a stencil that are a plane away. */
static double fetched_bytes(const tile_walk *walk, index_accesses accesses, int element_bytes)
{
    map lines = {.memory = walk->context->memory};
    int count = 0;
    const int64_t middle = walk->thread->high / 2 / BLOCK_THREADS * BLOCK_THREADS;
    FOR_EACH (access, &accesses) {
        const int64_t gap = llabs(index_stride(access->offset, walk->thread)) * element_bytes;
        const int64_t step = clamp(CACHE_LINE_BYTES / maximum(gap, 1), 1, WARP_SIZE);
        for (int64_t thread = middle; thread < middle + BLOCK_THREADS; thread += step) {
            const int64_t line =
                index_at(access->offset, walk->thread, thread) * element_bytes / CACHE_LINE_BYTES;
            void **slot = MAP_SLOT(&lines, line);
            count += !*slot;
            *slot = &lines;
        }
    }
    return (double)count * CACHE_LINE_BYTES / BLOCK_THREADS;
}

/* An access takes its own bytes if the next thread's is near, and otherwise a sector. */
static index_accesses count_accesses(tile_walk *walk, const hlo_instruction *array)
{
    const needs *own = &walk->of[array->id];
    index_touch *touches = NEW_ARRAY(walk->context->memory, index_touch, own->points.count);
    for (int i = 0; i < own->points.count; i++)
        touches[i].offset = index_linearize(walk->context, own->points.items[i], hlo_sizes(array));
    const index_accesses accesses =
        index_group_accesses(walk->context, array->shape, touches, own->points.count, true);
    const int bytes = hlo_type_bytes(hlo_type_of(array));
    FOR_EACH (access, &accesses) {
        const int64_t gap = llabs(index_stride(access->offset, walk->thread)) * bytes;
        walk->traffic += own->repeats * (double)clamp(gap, sizeof(uint32_t), SECTOR_BYTES);
        walk->lookups += own->repeats * lines_touched(walk, access->offset, bytes) / WARP_SIZE;
    }
    return accesses;
}

static void count_operand(tile_walk *walk, const hlo_instruction *parameter, operand_use use)
{
    const index_accesses accesses = count_accesses(walk, parameter);
    walk->loaded_elements += walk->of[parameter->id].points.count;
    const double threads = (double)walk->thread->high + 1;
    if (use.is_streamed && use.is_read_apart && threads > BLOCK_THREADS)
        walk->reread += fmax(fetched_bytes(walk, accesses, hlo_type_bytes(hlo_type_of(parameter))) -
                                 (double)use.bytes_read / threads,
                             0);
}

static void follow(tile_walk *walk, const hlo_instruction *instruction)
{
    const needs *own = &walk->of[instruction->id];
    const bool is_reduction = index_is_reduction(instruction);
    const int steps = is_reduction ? steps_per_trip(instruction) : 1;
    const int64_t trips = is_reduction ? maximum(index_depth(instruction) / steps, 1) : 1;
    expression trip = index_variable(walk->context, trips);
    walk->code_size += (int64_t)own->points.count * steps * (1 + estimate_operations(instruction));
    for (int i = 0; i < own->points.count * steps && walk->code_size <= MAX_UNROLLED_CODE_SIZE;
         i++) {
        expression step = is_reduction ? index_affine(walk->context, steps, trip, i % steps) : NULL;
        const index_reads reads =
            index_reads_of(walk->context, instruction, own->points.items[i / steps], step);
        FOR_EACH (read, &reads)
            if (read->condition->high)
                need(walk, read->array, read->point, own->repeats * (double)trips);
    }
}

/* What a thread does for each element of its tile. */
typedef struct {
    double traffic, lookups, reread;
    int64_t loaded_elements; /* by the whole tile */
    bool fits;
} tile_weight;

static tile_weight walk_tile(const kernel_problem *problem, int vector, loop_tiling shape)
{
    arena *scratch = arena_create();
    const hlo_computation *computation = problem->computation;
    const int tile = shape.height * vector;
    tile_walk walk = {index_context_create(scratch),
                      .of = NEW_ARRAY(scratch, needs, computation->id_limit),
                      .seen = {.memory = scratch}};
    walk.thread = index_variable(walk.context, problem->elements / tile);
    expression offsets[MAX_TILE_ELEMENTS];
    loop_offsets(walk.context, &shape, vector, walk.thread, offsets);
    FOR_EACH (output, &problem->outputs) {
        for (int i = 0; i < tile; i++)
            need(&walk, *output, index_delinearize(walk.context, offsets[i], hlo_sizes(*output)),
                 1);
        count_accesses(&walk, *output);
    }
    for (hlo_instructions order = hlo_post_order(scratch, computation); order.count;) {
        const hlo_instruction *instruction = POP(&order);
        if (instruction->opcode == HLO_PARAMETER)
            count_operand(&walk, instruction, problem->operands[instruction->attributes->number]);
        else
            follow(&walk, instruction);
    }
    arena_destroy(scratch);
    return (tile_weight){.traffic = walk.traffic / tile,
                         .lookups = walk.lookups / tile,
                         .reread = walk.reread / tile,
                         .loaded_elements = walk.loaded_elements,
                         .fits = walk.code_size <= MAX_UNROLLED_CODE_SIZE &&
                                 walk.loaded_elements <= MAX_LOADED_ELEMENTS};
}

static tile_weight weigh(const kernel_problem *problem, int vector, loop_tiling shape)
{
    map *weighed = problem->findings.loop->weighed_tiles;
    const int64_t key[] = {vector, shape.height, shape.stride};
    void **slot = MAP_SLOT(weighed, key);
    if (!*slot) {
        const tile_weight weight = walk_tile(problem, vector, shape);
        *slot = COPY_ARRAY(weighed->memory, &weight, 1);
    }
    return *(const tile_weight *)*slot;
}

/* A multiprocessor's link to L2 is half as wide as its L1. */
static double all_traffic(tile_weight weight)
{
    return weight.traffic + 2 * weight.reread;
}

static bool reads_apart(const kernel_problem *problem)
{
    const hlo_instructions parameters = problem->computation->parameters;
    for (int i = 0; i < parameters.count; i++)
        if (problem->operands[i].is_read_apart && hlo_element_count(parameters.items[i]->shape) > 1)
            return true;
    return false;
}

/* A vector of such rows is loaded an element at a time. The lanes of each load then meet in the
 * banks of L1, where a line takes the time of two lookups. */
static bool reads_odd_rows_apart(const kernel_problem *problem)
{
    const hlo_instructions parameters = problem->computation->parameters;
    for (int i = 0; i < parameters.count; i++) {
        const hlo_list sizes = hlo_sizes(parameters.items[i]);
        if (problem->operands[i].is_read_apart && sizes.count > 1 &&
            LAST(&sizes) * hlo_type_bytes(hlo_type_of(parameters.items[i])) % sizeof(uint32_t))
            return true;
    }
    return false;
}

static bool has_threads_to_spare(const kernel_problem *problem, int vector)
{
    return problem->elements / vector >= 2 * threads_to_fill(&problem->scope);
}

/* Only what reads an array at other places than it writes can gain. */
static bool may_share_loads(const kernel_problem *problem, int vector)
{
    return has_threads_to_spare(problem, vector) && reads_apart(problem);
}

/* A tile that takes the whole of a short dimension, such as a filter's taps, is worth a narrower
 * vector. */
static int narrowed_for(const kernel_problem *problem, int vector, int64_t height)
{
    while (vector > 2 && (height * vector > MAX_TILE_ELEMENTS ||
                          problem->elements / (height * vector) < threads_to_fill(&problem->scope)))
        vector /= 2;
    return vector;
}

/* Offers a register tile along each dimension, and makes the one with the least traffic the first
 * of the list. One that is finer than a vector gives a run of vectors. */
static void offer_register_tiles(const kernel_problem *problem, int widest, config_list *list)
{
    const hlo_list sizes = hlo_sizes(problem->outputs.items[0]);
    double least = all_traffic(weigh(problem, widest, (loop_tiling){1, widest}));
    int64_t stride = 1;
    for (int i = sizes.count - 1; i >= 0 && stride <= INT32_MAX; stride *= sizes.items[i--]) {
        const int64_t pair = i ? sizes.items[i] * sizes.items[i - 1] : INT64_MAX;
        const int64_t size = pair <= TALLEST_TILE ? pair : sizes.items[i];
        for (int64_t height = size <= TALLEST_TILE ? size : common_divisor(size, USUAL_HEIGHT);
             height > 1; height = height % 2 ? 1 : height / 2) {
            const int vector = narrowed_for(problem, widest, height == size ? height : 1);
            const loop_tiling shape = {(int)height, stride == 1 ? vector : stride};
            const int64_t threads = problem->elements / (height * vector);
            const int64_t in_flight = height == size && height > USUAL_HEIGHT ? USUAL_HEIGHT : 1;
            if (shape.stride % vector || problem->elements % (height * shape.stride) ||
                height * vector > MAX_TILE_ELEMENTS ||
                threads * in_flight < threads_to_fill(&problem->scope))
                continue;
            const tile_weight weight = weigh(problem, vector, shape);
            kernel_config config = {
                .rows = shape.height,
                .stride = (int)shape.stride,
                .vector = vector,
                .threads = block_for_tile(threads, weight.loaded_elements, &problem->scope)};
            const double doublings = log2((double)minimum(height, USUAL_HEIGHT));
            const double traffic = all_traffic(weight) / pow(1 - least_saving, doublings);
            if (traffic < least && weight.fits) {
                const kernel_config beaten = list->configs.items[0];
                list->configs.items[0] = config;
                config = beaten;
                least = traffic;
            }
            if (weight.fits)
                offer_config(list, config);
        }
    }
}

/* Memory hides such work, so half the vector is as fast, with half the code and fewer registers. */
static bool has_long_hidden_work(const kernel_problem *problem, int vector)
{
    enum { HIDDEN_OPERATIONS_PER_BYTE = 8 };
    return vector > 2 && vector * problem->code_size > LONG_CODE_SIZE &&
           !scope_is_nested(&problem->scope) && has_threads_to_spare(problem, vector) &&
           problem->traced.operations < HIDDEN_OPERATIONS_PER_BYTE * (double)problem->traced.bytes;
}

void list_loop_configs(const kernel_problem *problem, config_list *list)
{
    const bool has_odd_bytes =
        problem->vector == WIDEST_ACCESS_BYTES && reads_odd_rows_apart(problem);
    const kernel_config guess = flat_config(problem, problem->vector / (1 + has_odd_bytes));
    offer_config(list, list->wants_all && has_long_hidden_work(problem, guess.vector)
                           ? flat_config(problem, guess.vector / 2)
                           : guess);
    if (!list->wants_all || (scope_is_nested(&problem->scope) && !scope_is_local(&problem->scope)))
        return;
    if (may_share_loads(problem, guess.vector))
        offer_register_tiles(problem, (int)common_divisor(guess.vector, problem->elements), list);
    for (int vector = problem->vector; vector >= 1; vector /= 2)
        offer_config(list, (kernel_config){.vector = vector,
                                           .threads = block_for(flat_threads(problem, vector),
                                                                &problem->scope)});
}

/* The trace takes neighbouring lanes to have neighbouring elements. With a vector each, lanes that
 * read with a stride are that much further apart, and share fewer cache lines. So are lanes that
 * pass the end of a short last dimension. Nor does it see what blocks read of each other's. */
static void count_reads_apart(const kernel_problem *problem, int vector, kernel_work *work)
{
    const hlo_list sizes = hlo_sizes(problem->outputs.items[0]);
    const bool is_odd = reads_odd_rows_apart(problem);
    const bool is_strided = work->lookups * CACHE_LINE_BYTES >= 3 * (double)work->bytes ||
                            (sizes.count && LAST(&sizes) < WARP_SIZE && reads_apart(problem)) ||
                            is_odd;
    if (problem->elements < threads_to_fill(&problem->scope) || scope_is_nested(&problem->scope) ||
        !is_strided)
        return;
    const tile_weight weight = weigh(problem, vector, (loop_tiling){1, vector});
    work->lookups = fmax(work->lookups, (1 + is_odd) * weight.lookups * (double)problem->elements);
    work->reread_bytes += weight.reread * (double)problem->elements;
}

static bool is_exact_division(const hlo_instruction *instruction)
{
    REQUIRE(instruction->opcode == HLO_DIVIDE);
    const hlo_type type = hlo_type_of(instruction);
    return (type == HLO_F32 || type == HLO_F64) && !hlo_is_rough(instruction) &&
           !hlo_is_coarse(instruction);
}

/* Nothing overlaps across a branch. A warp takes alternating parts in turn, unless each thread's
 * vector has them all. An exact division branches to its slow path, and where it ends an output it
 * also holds back the loads of the next. */
static void count_branches(const kernel_problem *problem, int vector, kernel_work *work)
{
    enum { EXCHANGES_WORTH_A_DIVISION = 4 };
    int divisions = 0, last_divisions = 0;
    HLO_FOR_EACH_INSTRUCTION (each, problem->computation)
        divisions += is_exact_division(each);
    FOR_EACH (output, &problem->outputs)
        last_divisions += is_exact_division(*output);
    const bool diverges = problem->period && vector % problem->period;
    work->loads += diverges * problem->alternations + (double)maximum(last_divisions - 1, 0);
    work->exchanges += EXCHANGES_WORTH_A_DIVISION * divisions * vector;
}

/* Where a thread has one element, ptxas loads each of a chain of updates into the same register, so
 * each load waits for the last. */
static int chained_updates(const kernel_problem *problem, int vector)
{
    int count = 0;
    HLO_FOR_EACH_INSTRUCTION (each, problem->computation)
        count += each->opcode == HLO_DYNAMIC_UPDATE_SLICE &&
                 hlo_operand(each, 0)->opcode == HLO_DYNAMIC_UPDATE_SLICE &&
                 hlo_operand(each, 1)->opcode == HLO_PARAMETER;
    return vector == 1 ? count : 0;
}

void lay_out_loop(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const kernel_config *config = &kernel->config;
    lay_out_flat(kernel, layout);
    if (!scope_is_nested(&layout->problem.scope)) {
        count_branches(&layout->problem, config->vector, &kernel->work);
        kernel->work.loads += chained_updates(&layout->problem, config->vector);
    }
    if (config->rows == 0) {
        count_reads_apart(&layout->problem, config->vector, &kernel->work);
        return;
    }
    const int tile = config->rows * config->vector;
    layout->loop = COPY_ARRAY(memory, (&(loop_tiling){config->rows, config->stride}), 1);
    kernel->blocks = ceiling_divide(layout->problem.elements / tile, kernel->threads);
    hold_elements(&layout->problem, tile, &kernel->work);
    kernel->work.idle_threads = kernel->blocks * kernel->threads - layout->problem.elements / tile;

    /* The elements of a tile share their loads, and their indices. */
    const tile_weight own = weigh(&layout->problem, config->vector, *layout->loop);
    const tile_weight alone = weigh(&layout->problem, 1, (loop_tiling){1, 1});
    const double share =
        (double)own.loaded_elements / (tile * fmax((double)alone.loaded_elements, 1));
    kernel->work.lookups = own.lookups * (double)layout->problem.elements;
    kernel->work.reread_bytes += own.reread * (double)layout->problem.elements;
    kernel->work.scattered_accesses *= fmin(share, own.traffic / alone.traffic);
    kernel->work.operations -= (1 - share) * layout->problem.read_operations;
}
