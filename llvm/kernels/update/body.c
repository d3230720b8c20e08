/* The update kernel: each thread puts some updates into outputs that already hold the operands. */
#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/loop/layout.h"
#include "kernel/update/layout.h"
#include "llvm/element/reduction.h"
#include "llvm/kernels/frame.h"

static const hlo_instruction *update_of(const kernel_frame *at)
{
    return at->emitter->kernel->layout->problem.heroes.items[0];
}

static void emit_dynamic_update(const kernel_frame *at, expressions offsets)
{
    element_emitter *emitter = at->emitter;
    const hlo_instruction *instruction = update_of(at), *update = index_update_of(instruction, 0);
    const tile_layout layout = layout_at_offsets(emitter, offsets, hlo_sizes(update));
    tile_layout targets = {0};
    FOR_EACH (point, &layout)
        PUSH(emitter->memory, &targets,
             index_target_of(emitter->indices, instruction, *point).point);
    const ir_value *values = element_emit(emitter, update, layout);
    for (int i = 0; i < emitter->kernel->output_count; i++)
        element_store(emitter, at->outputs[i], instruction->shape, targets, NULL, values);
}

/* Scatters */

typedef const index_expression *expression;

/* Some of a thread's updates, which all land or are all dropped. */
typedef struct {
    tile_layout targets;
    const ir_value *const *values; /* for each array */
    int first;                     /* among those */
} landing;

typedef struct {
    element_emitter *emitter;
    const hlo_computation *combiner;
    ir_value update;
} combination;

static ir_value combine_with(void *context, ir_value old)
{
    const combination *combining = context;
    ir_value combined;
    apply_computation(combining->emitter, combining->combiner, (ir_value[]){old, combining->update},
                      &combined);
    return combined;
}

static bool overwrites(const hlo_computation *combiner)
{
    return combiner->root == combiner->parameters.items[1];
}

static void combine_atomically(const kernel_frame *at, LLVMValueRef array, expression offset,
                               ir_value update)
{
    element_emitter *emitter = at->emitter;
    const hlo_computation *combiner = update_of(at)->called.items[0];
    LLVMValueRef address = element_address(emitter, array, update.type, offset);
    hlo_opcode opcode;
    if (overwrites(combiner))
        gpu_atomic_store(emitter->ir, address, update);
    else if (!hlo_simple_reducer(combiner, &opcode) ||
             !gpu_atomic(emitter->ir, opcode, address, update))
        gpu_atomic_update(emitter->ir, address, update.type, combine_with,
                          &(combination){emitter, combiner, update});
}

static void land_atomically(const kernel_frame *at, LLVMValueRef array, const landing *some)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const hlo_instruction *scatter = update_of(at);
    const ir_value *values = some->values[0] + some->first;
    expressions offsets = {0};
    FOR_EACH (target, &some->targets)
        PUSH(emitter->memory, &offsets, index_linearize(indices, *target, hlo_sizes(scatter)));

    hlo_opcode opcode;
    expression first = offsets.items[0];
    if (offsets.count == 2 && offsets.items[1] == index_affine(indices, 1, first, 1) &&
        index_modulo(indices, first, 2)->high == 0 &&
        hlo_simple_reducer(scatter->called.items[0], &opcode) && opcode == HLO_ADD &&
        gpu_atomic_add_pair(emitter->ir, element_address(emitter, array, values->type, first),
                            values))
        return;
    for (int i = 0; i < offsets.count; i++)
        combine_atomically(at, array, offsets.items[i], values[i]);
}

/* No other thread touches the elements, so their old values are still the operands'. */
static void land_alone(const kernel_frame *at, const landing *some)
{
    element_emitter *emitter = at->emitter;
    const hlo_instruction *scatter = update_of(at);
    const int count = index_target_count(scatter);
    ir_value **elements = NEW_ARRAY(emitter->memory, ir_value *, count);
    for (int j = 0; j < count; j++)
        elements[j] = element_emit(emitter, hlo_operand(scatter, j), some->targets);
    ir_value *arguments = NEW_ARRAY(emitter->memory, ir_value, 2 * count);
    for (int i = 0; i < some->targets.count; i++) {
        for (int j = 0; j < count; j++) {
            arguments[j] = elements[j][i];
            arguments[count + j] = some->values[j][some->first + i];
        }
        apply_computation(emitter, scatter->called.items[0], arguments, arguments);
        for (int j = 0; j < count; j++)
            elements[j][i] = arguments[j];
    }

    const hlo_instructions outputs = emitter->kernel->layout->problem.outputs;
    for (int i = 0; i < outputs.count; i++) {
        const int64_t number =
            outputs.items[i] == scatter ? 0 : outputs.items[i]->attributes->number;
        element_store(emitter, at->outputs[i], outputs.items[i]->shape, some->targets, NULL,
                      elements[number]);
    }
}

static void land(const kernel_frame *at, const landing *some)
{
    const plan_kernel *kernel = at->emitter->kernel;
    if (!scatter_may_collide(update_of(at)))
        land_alone(at, some);
    else if (kernel->layout->update->is_private)
        land_atomically(at, at->shared, some);
    else
        for (int i = 0; i < kernel->output_count; i++)
            land_atomically(at, at->outputs[i], some);
}

/* The number of one of a thread's vectors, which is a copy of another unless `exists` holds. */
static expression find_vector(const kernel_frame *at, expression tile, int i, expression *exists)
{
    index_context *indices = at->emitter->indices;
    const kernel_layout *layout = at->emitter->kernel->layout;
    const update_tiling *tiling = layout->update;
    const int64_t across = tiling->stride / layout->vector;
    const int64_t count =
        layout->problem.elements / layout->vector / (across ? tiling->vectors : 1);
    expression number =
        index_combine(indices, at->emitter->kernel->threads,
                      across ? tile : index_affine(indices, tiling->vectors, tile, i), at->thread);
    *exists = index_below(indices, number, count);
    number = index_confine(indices, number, count);
    if (!across)
        return number;
    expression row =
        index_affine(indices, tiling->vectors, index_divide(indices, number, across), i);
    return index_combine(indices, across, row, index_modulo(indices, number, across));
}

/* All the updates and indices of a tile are loaded before the first branch. */
static void scatter_tile(const kernel_frame *at, expression tile)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const hlo_instruction *scatter = update_of(at);
    const kernel_layout *tiling = emitter->kernel->layout;
    expressions offsets = {0}, conditions = {0};
    for (int i = 0; i < tiling->update->vectors; i++) {
        expression exists, vector = find_vector(at, tile, i, &exists);
        for (int lane = 0; lane < tiling->vector; lane++) {
            PUSH(emitter->memory, &conditions, exists);
            PUSH(emitter->memory, &offsets, index_affine(indices, tiling->vector, vector, lane));
        }
    }
    const tile_layout layout =
        layout_at_offsets(emitter, offsets, hlo_sizes(index_update_of(scatter, 0)));
    const ir_value **values =
        NEW_ARRAY(emitter->memory, const ir_value *, index_target_count(scatter));
    for (int j = 0; j < index_target_count(scatter); j++)
        values[j] = element_emit(emitter, index_update_of(scatter, j), layout);
    tile_layout targets = {0};
    for (int i = 0; i < layout.count; i++) {
        const index_read target = index_target_of(indices, scatter, layout.items[i]);
        PUSH(emitter->memory, &targets, target.point);
        conditions.items[i] = index_both(indices, conditions.items[i], target.condition);
    }
    element_emit_start_indices(emitter, hlo_operand(scatter, index_target_count(scatter)), targets);

    for (int first = 0, end = 0; first < layout.count; first = end) {
        while (end < layout.count && end / tiling->vector == first / tiling->vector &&
               conditions.items[end] == conditions.items[first])
            end++;
        ELEMENT_IF (emitter, conditions.items[first])
            land(at, &(landing){{targets.items + first, end - first}, values, first});
    }
}

/* Calls `visit` on each element of the block's private array, in one thread each. */
static void for_private_elements(const kernel_frame *at,
                                 void (*visit)(const kernel_frame *at, expression offset,
                                               ir_value identity))
{
    element_emitter *emitter = at->emitter;
    const hlo_instruction *scatter = update_of(at);
    const int64_t count = hlo_element_count(scatter->shape), threads = emitter->kernel->threads;
    hlo_opcode opcode;
    uint64_t identity;
    hlo_simple_reducer(scatter->called.items[0], &opcode);
    hlo_identity_bits(opcode, hlo_type_of(scatter), &identity);
    ELEMENT_FOR (emitter, loop, ceiling_divide(count, threads)) {
        expression offset = index_combine(emitter->indices, threads, loop.trip, at->thread);
        ELEMENT_IF (emitter, index_below(emitter->indices, offset, count))
            visit(at, offset, ir_constant(emitter->ir, hlo_type_of(scatter), identity));
    }
}

static void clear_private(const kernel_frame *at, expression offset, ir_value identity)
{
    store_run(at->emitter, at->shared, offset, 1, &identity);
}

static void merge_private(const kernel_frame *at, expression offset, ir_value identity)
{
    ir_value total;
    load_run(at->emitter, at->shared, identity.type, offset, 1, &total);
    for (int i = 0; i < at->emitter->kernel->output_count; i++)
        combine_atomically(at, at->outputs[i], offset, total);
}

static expression may_need_tile(const kernel_frame *at, expression tile)
{
    const plan_kernel *kernel = at->emitter->kernel;
    if (kernel->layout->update->stride) /* its updates are not one run */
        return index_constant(at->emitter->indices, 1);
    const int64_t count =
        (int64_t)kernel->threads * kernel->layout->update->vectors * kernel->layout->vector;
    index_spans spans = {0};
    expression offset =
        add_span(at->emitter, &spans, index_affine(at->emitter->indices, count, tile, 0), count);
    return frame_may_need(at, offset, spans);
}

static void emit_scatter(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    const update_tiling *tiling = emitter->kernel->layout->update;
    if (scatter_may_collide(update_of(at)) && index_target_count(update_of(at)) > 1)
        diagnose(emitter->ir->error, update_of(at)->origin.where,
                 "a scatter of several arrays must have unique indices by now");
    if (tiling->is_private) {
        for_private_elements(at, clear_private);
        frame_barrier(at);
    }
    ELEMENT_FOR (emitter, loop, tiling->trips) {
        expression tile =
            index_combine(emitter->indices, emitter->kernel->blocks, loop.trip, at->block);
        ELEMENT_IF (emitter, may_need_tile(at, tile))
            scatter_tile(at, tile);
    }
    if (tiling->is_private) {
        frame_barrier(at);
        for_private_elements(at, merge_private);
    }
}

static void emit_slice(const kernel_frame *at)
{
    for_flat_tiles(at, emit_dynamic_update);
}

void emit_update_body(const kernel_frame *at)
{
    const plan_kernel *kernel = at->emitter->kernel;
    const kernel_layout *layout = kernel->layout;
    const bool is_scatter = update_of(at)->opcode == HLO_SCATTER;
    frame_take_turns(
        at, (block_work){flat_threads(&layout->problem, layout->vector),
                         (int64_t)kernel->threads * (is_scatter ? layout->update->vectors : 1),
                         frame_list_vectors, is_scatter ? emit_scatter : emit_slice});
}
