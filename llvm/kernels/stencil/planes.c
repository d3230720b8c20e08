/* Small planes in shared memory, for a window whose features are first.
 *
 * There a warp's tiles lie in many lines of memory, and its accesses would be narrow and scattered.
 * A block instead takes some whole planes, which are adjacent, and moves them in flat vectors:
 *
 *     make the planes of each operand, into shared memory; wait
 *     take each thread's tile from there, and put its results there too; wait
 *     emit the outputs
 */
#include "hlo/query.h"
#include "llvm/kernels/stencil/stencil.h"

typedef const index_expression *expression;

static const staged_planes *plan_of(const stencil *self, int array)
{
    return &self->emitter->kernel->layout->stencil->staged[array];
}

static const hlo_shape *shared_shape(const stencil *self, int array)
{
    return hlo_array_shape(
        self->emitter->memory, hlo_type_of(stencil_array(self->hero, array)),
        HLO_LIST(self->emitter->kernel->config.planes * plan_of(self, array)->stride));
}

static LLVMValueRef shared_array(const stencil *self, int array)
{
    return bytes_on(self->emitter, self->at->shared, plan_of(self, array)->offset);
}

/* Where some points of the thread's own plane are in shared memory. */
static tile_layout slots_of(const stencil *self, int array, tile_layout points)
{
    const stencil_axis across = self->found->across, down = self->found->down;
    tile_layout slots = {0};
    FOR_EACH (point, &points) {
        expression slot = index_combine(self->indices, plan_of(self, array)->stride, self->plane,
                                        (*point)->items[across.dimensions[array]]);
        if (down.dimension != NO_DIMENSION)
            slot = index_combine(self->indices, across.sizes[array],
                                 (*point)->items[down.dimensions[array]], slot);
        PUSH(self->emitter->memory, &slots, index_point_of(self->indices, &slot, 1));
    }
    return slots;
}

/* A thread's vectors of all the block's planes. One past their end is a copy of the last. */
typedef struct {
    tile_layout points, slots;
    expressions exists;
} flat_share;

static flat_share share_of_thread(const stencil *self, int array)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const staged_planes *planned = plan_of(self, array);
    const hlo_list sizes = index_sizes(stencil_array(self->hero, array));
    const int64_t count = emitter->kernel->config.planes * planned->size,
                  vectors = count / planned->vector;
    expression turn = index_modulo(indices, self->at->block, hlo_list_product(sizes) / count);
    turn = element_variable(emitter, element_index(emitter, turn), hlo_list_product(sizes) / count);
    flat_share share = {0};
    for (int64_t first = 0; first < vectors; first += emitter->kernel->threads) {
        expression number = index_affine(indices, 1, self->at->thread, first);
        expression exists = index_below(indices, number, vectors);
        number = element_confined(emitter, number, vectors);
        for (int i = 0; i < planned->vector; i++) {
            expression offset = index_affine(indices, planned->vector, number, i);
            expression slot = index_combine(indices, planned->stride - planned->size,
                                            index_divide(indices, offset, planned->size), offset);
            PUSH(emitter->memory, &share.slots, index_point_of(indices, &slot, 1));
            PUSH(emitter->memory, &share.points,
                 index_delinearize(indices, index_combine(indices, count, turn, offset), sizes));
            PUSH(emitter->memory, &share.exists, exists);
        }
    }
    return share;
}

void stage_operands(const stencil *self)
{
    const int count = self->hero->opcode == HLO_CONVOLUTION ? 2 : 1;
    flat_share shares[2];
    const ir_value *values[2];
    for (int i = 0; i < count; i++) {
        shares[i] = share_of_thread(self, i);
        values[i] = element_emit(self->emitter, hlo_operand(self->hero, i), shares[i].points);
    }
    for (int i = 0; i < count; i++)
        element_store(self->emitter, shared_array(self, i), shared_shape(self, i), shares[i].slots,
                      shares[i].exists.items, values[i]);
    frame_barrier(self->at);
}

ir_value *load_staged(const stencil *self, int operand, index_reads reads)
{
    arena *memory = self->emitter->memory;
    const line_reads once = without_repeats(memory, reads);
    tile_layout points = {0};
    FOR_EACH (read, &once.distinct)
        PUSH(memory, &points, read->point);
    const ir_value *loaded =
        element_load(self->emitter, shared_array(self, operand), shared_shape(self, operand),
                     slots_of(self, operand, points), false);
    ir_value *values = NEW_ARRAY(memory, ir_value, reads.count);
    for (int i = 0; i < reads.count; i++)
        values[i] = loaded[once.places[i]];
    return values;
}

void stage_results(const stencil *self)
{
    element_store(self->emitter, shared_array(self, STENCIL_RESULTS),
                  shared_shape(self, STENCIL_RESULTS),
                  slots_of(self, STENCIL_RESULTS, self->points), self->is_own.items,
                  element_emit(self->emitter, self->hero, self->points));
}

void emit_staged_outputs(const stencil *self)
{
    element_emitter *emitter = self->emitter;
    frame_barrier(self->at);
    const flat_share share = share_of_thread(self, STENCIL_RESULTS);
    element_define(emitter, self->hero, share.points,
                   element_load(emitter, shared_array(self, STENCIL_RESULTS),
                                shared_shape(self, STENCIL_RESULTS), share.slots, false));
    emit_outputs_at(self->at, offsets_of(self, share.points), share.exists.items);
}
