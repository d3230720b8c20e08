#include "kernel/loop/layout.h"

#include "base/integer.h"
#include "hlo/visitor.h"
#include "index/access.h"

#include <math.h>
#include <stdlib.h>

typedef const index_expression *expression;

enum {
    BLOCK_THREADS = 256,
    LONG_CODE_SIZE = 256,
    TALLEST_STACK = 7,
    USUAL_STACK = 4,
    MAX_TILE_ELEMENTS = 48,
    MAX_LOADED_ELEMENTS = 160, /* in one stretch of straight code, for want of registers */
};

/* A stack has to save this share of the traffic to pay for its registers. */
static const double least_saving = 0.2;

static void launch_threads(plan_kernel *kernel, int64_t threads, const kernel_scope *scope)
{
    const int64_t spread = round_up(ceiling_divide(threads, scope->multiprocessors), WARP_SIZE);
    kernel->threads = (int)minimum(next_power_of_two(spread), BLOCK_THREADS);
    kernel->blocks = ceiling_divide(threads, kernel->threads);
}

/* A thread for each whole vector, then one for each element that is left. */
void tile_flat(plan_kernel *kernel, plan_tiling *tiling, const kernel_scope *scope)
{
    const fusion_analysis *analysis = &tiling->analysis;

    /* Long work for each element is better spread out than vectorised, until the device is full. */
    const bool is_long = analysis->work.serial_steps > 1 || analysis->code_size > LONG_CODE_SIZE;
    const int64_t threads_wanted = is_long ? threads_to_fill(scope) : WARP_SIZE;
    while (tiling->vector > 1 && analysis->elements / tiling->vector < threads_wanted)
        tiling->vector /= 2;
    launch_threads(
        kernel, analysis->elements / tiling->vector + analysis->elements % tiling->vector, scope);
}

void loop_offsets(index_context *context, const loop_tiling *stack, int vector,
                  const index_expression *thread, const index_expression **offsets)
{
    const int64_t across = stack->stride / vector;
    expression first = index_affine(context, vector, index_modulo(context, thread, across), 0);
    first = index_combine(context, stack->height * stack->stride,
                          index_divide(context, thread, across), first);
    for (int i = 0; i < stack->height * vector; i++)
        offsets[i] = index_affine(context, 1, first, i / vector * stack->stride + i % vector);
}

/* Weighing a stack: one thread's tile is followed back to memory, as the emitter will follow it. */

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
    int64_t code_size, loaded_elements;
} weighing;

static void need(weighing *scales, const hlo_instruction *array, const index_point *point,
                 double repeats)
{
    const void *const key[] = {array, point};
    void **slot = MAP_SLOT(&scales->seen, key);
    if (!*slot)
        PUSH(scales->context->memory, &scales->of[array->id].points, point);
    *slot = scales;
    scales->of[array->id].repeats = fmax(scales->of[array->id].repeats, repeats);
}

/* An access takes its own bytes if the next thread's is near, and otherwise a sector. */
static void count_accesses(weighing *scales, const hlo_instruction *array)
{
    const needs *own = &scales->of[array->id];
    index_touch *touches = NEW_ARRAY(scales->context->memory, index_touch, own->points.count);
    for (int i = 0; i < own->points.count; i++)
        touches[i].offset =
            index_linearize(scales->context, own->points.items[i], hlo_sizes(array));
    const index_accesses accesses =
        index_group_accesses(scales->context, array->shape, touches, own->points.count, true);
    const int bytes = hlo_type_bytes(hlo_type_of(array));
    FOR_EACH (access, &accesses) {
        const int64_t gap = llabs(index_stride(access->offset, scales->thread)) * bytes;
        scales->traffic += own->repeats * (double)clamp(gap, sizeof(uint32_t), SECTOR_BYTES);
    }
}

static void follow(weighing *scales, const hlo_instruction *instruction)
{
    const needs *own = &scales->of[instruction->id];
    const bool is_reduction = index_is_reduction(instruction);
    const int steps = is_reduction ? steps_per_trip(instruction) : 1;
    const int64_t trips = is_reduction ? maximum(index_depth(instruction) / steps, 1) : 1;
    expression trip = index_variable(scales->context, trips);
    scales->code_size +=
        (int64_t)own->points.count * steps * (1 + estimate_operations(instruction));
    for (int i = 0; i < own->points.count * steps && scales->code_size <= MAX_UNROLLED_CODE_SIZE;
         i++) {
        expression step =
            is_reduction ? index_affine(scales->context, steps, trip, i % steps) : NULL;
        const index_reads reads =
            index_reads_of(scales->context, instruction, own->points.items[i / steps], step);
        FOR_EACH (read, &reads)
            if (read->condition->high)
                need(scales, read->array, read->point, own->repeats * (double)trips);
    }
}

/* The traffic for each element, or infinity if the tile is too much for a thread. */
static double weigh(const hlo_computation *computation, const plan_tiling *tiling,
                    loop_tiling stack)
{
    arena *scratch = arena_create();
    const int tile = stack.height * tiling->vector;
    weighing scales = {index_context_create(scratch),
                       .of = NEW_ARRAY(scratch, needs, computation->id_limit),
                       .seen = {.memory = scratch}};
    scales.thread = index_variable(scales.context, tiling->analysis.elements / tile);
    expression offsets[MAX_TILE_ELEMENTS];
    loop_offsets(scales.context, &stack, tiling->vector, scales.thread, offsets);
    FOR_EACH (output, &tiling->analysis.outputs) {
        for (int i = 0; i < tile; i++)
            need(&scales, *output,
                 index_delinearize(scales.context, offsets[i], hlo_sizes(*output)), 1);
        count_accesses(&scales, *output);
    }
    for (hlo_instructions order = hlo_post_order(scratch, computation); order.count;) {
        const hlo_instruction *instruction = POP(&order);
        if (instruction->opcode == HLO_PARAMETER) {
            count_accesses(&scales, instruction);
            scales.loaded_elements += scales.of[instruction->id].points.count;
        } else {
            follow(&scales, instruction);
        }
    }
    arena_destroy(scratch);
    const bool fits =
        scales.code_size <= MAX_UNROLLED_CODE_SIZE && scales.loaded_elements <= MAX_LOADED_ELEMENTS;
    return fits || stack.height == 1 ? scales.traffic / tile : INFINITY;
}

/* Only what reads an array at other places than it writes can gain. */
static bool may_gain(const hlo_computation *computation, const fusion_analysis *analysis)
{
    for (int i = 0; i < computation->parameters.count; i++)
        if (analysis->operands[i].reads_elsewhere &&
            hlo_element_count(computation->parameters.items[i]->shape) > 1)
            return true;
    return false;
}

/* Tries a stack along each dimension. One that is finer than a vector gives a run of vectors. */
static loop_tiling choose_stack(const hlo_computation *computation, const plan_tiling *tiling,
                                const kernel_scope *scope)
{
    const fusion_analysis *analysis = &tiling->analysis;
    const hlo_list sizes = hlo_sizes(analysis->outputs.items[0]);
    loop_tiling best = {1, tiling->vector};
    if (scope_is_nested(scope) || analysis->elements % tiling->vector ||
        analysis->elements / tiling->vector < 2 * threads_to_fill(scope) ||
        !may_gain(computation, analysis))
        return best;

    double least = (1 - least_saving) * weigh(computation, tiling, best);
    int64_t stride = 1;
    for (int i = sizes.count - 1; i >= 0; stride *= sizes.items[i--]) {
        const int64_t size = sizes.items[i];
        for (int64_t height = size <= TALLEST_STACK ? size : common_divisor(size, USUAL_STACK);
             height > 1; height = height % 2 ? 1 : height / 2) {
            const loop_tiling stack = {(int)height, stride == 1 ? tiling->vector : stride};
            if (stack.stride % tiling->vector || analysis->elements % (height * stack.stride) ||
                height * tiling->vector > MAX_TILE_ELEMENTS ||
                analysis->elements / (height * tiling->vector) < threads_to_fill(scope))
                continue;
            const double traffic = weigh(computation, tiling, stack);
            if (traffic < least) {
                least = traffic;
                best = stack;
            }
        }
    }
    return best;
}

void tile_loop(arena *memory, plan_kernel *kernel, plan_tiling *tiling, const kernel_scope *scope)
{
    tile_flat(kernel, tiling, scope);
    const loop_tiling stack = choose_stack(kernel->fusion->called.items[0], tiling, scope);
    if (stack.height == 1)
        return;
    tiling->loop = COPY_ARRAY(memory, &stack, 1);
    launch_threads(kernel, tiling->analysis.elements / ((int64_t)stack.height * tiling->vector),
                   scope);
}
