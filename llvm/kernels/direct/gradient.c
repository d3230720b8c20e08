/* The gradient of a direct convolution's kernel:
 *
 *     for each of the block's tiles:
 *         bring the patch and the errors into shared memory
 *         for each slice of the seats, and each fragment of taps and inputs: mma.sync
 *     add up the splits, and emit the outputs
 *
 * Each row of a fragment has an address of its own, so one fragment may hold several taps. */
#include "base/integer.h"
#include "llvm/kernels/direct/direct.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

static int64_t blocks_of_split(const direct_block *self)
{
    return self->tiling->slices * self->tiling->parts;
}

static expression own_split(const direct_block *self)
{
    return index_divide(self->indices, self->at->block, blocks_of_split(self));
}

static expression row_of(const direct_block *self, int fragment, expression line)
{
    expression first = index_affine(self->indices, self->config->unroll, self->warp_down, fragment);
    return index_combine(self->indices, FRAGMENT_ROWS, first, line);
}

static expression output_of(const direct_block *self, int fragment, expression line)
{
    index_context *indices = self->indices;
    expression warp = index_divide(indices, self->at->thread, WARP_SIZE);
    expression half = index_divide(indices, index_modulo(indices, warp, self->config->warps_across),
                                   self->config->groups);
    return index_combine(indices, FRAGMENT_COLUMNS,
                         index_affine(indices, self->tiling->across, half, fragment), line);
}

/* The three taps of a row, and its input within the part. A row past the last repeats another. */
static const index_point *digits_of_row(const direct_block *self, expression row)
{
    const direct_axis *axes = self->found->axes;
    const hlo_list sizes = HLO_LIST(axes[AXIS_DEEP].taps, axes[AXIS_DOWN].taps,
                                    axes[AXIS_ACROSS].taps, self->tiling->tap_rows);
    return index_delinearize(self->indices,
                             index_confine(self->indices, row, hlo_list_product(sizes)), sizes);
}

/* Products */

typedef struct {
    expression slice; /* of the seats */
    int fragment;     /* down, or across */
} corner;

/* Any order will do within a slice. With tf32, a lane takes two neighbours, so that the lanes of
 * one load meet different banks. */
static expression seat_at(const direct_block *self, const corner *first, expression depth)
{
    index_context *indices = self->indices;
    const int chunk = self->found->chunk;
    if (self->found->engine.types[0] == HLO_F32 && self->found->factor.chunked == AXIS_FEATURE)
        depth = index_combine(indices, 2, index_modulo(indices, depth, chunk),
                              index_divide(indices, depth, chunk));
    return index_combine(indices, 2L * chunk, first->slice, depth);
}

static int64_t offset_of_zeros(const direct_block *self)
{
    return (int64_t)self->config->stages * self->tiling->stage_chunks * self->found->chunk;
}

/* An empty seat has errors of zero. It takes zeros for its pixels too, which might be infinite. */
static expression locate_pixel(const direct_block *self, const void *context, expression line,
                               expression depth)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const corner *first = context;
    expression seat = seat_at(self, first, depth), pixel[DIRECT_AXES], shift[DIRECT_AXES];
    const index_point *place = place_of_seat(self, seat);
    const index_point *digits = digits_of_row(self, row_of(self, first->fragment, line));
    for (int i = 0; i < DIRECT_AXES; i++) {
        const direct_axis *axis = &self->found->axes[i];
        expression tap = i == AXIS_IMAGE ? indices->zero : digits->items[i - AXIS_DEEP];
        pixel[i] = index_affine(indices, axis->stride, place->items[i], 0);
        shift[i] = index_affine(indices, axis->dilation, tap, 0);
    }
    expression offset =
        panel_offset(self, &self->tiling->patch,
                     index_combine(indices, 1, patch_line(self, shift), patch_line(self, pixel)),
                     index_combine(indices, self->config->features, self->group, LAST(digits)));
    expression is_taken = is_seat_taken(self, seat);
    if (is_taken->low)
        return offset;
    const ir_value own = element_index(emitter, offset);
    const ir_value zeros = ir_integer(emitter->ir, own.type, offset_of_zeros(self));
    return element_variable(emitter, element_choose(emitter, is_taken, own, zeros),
                            offset_of_zeros(self) + 1);
}

static expression locate_error(const direct_block *self, const void *context, expression line,
                               expression depth)
{
    index_context *indices = self->indices;
    const direct_findings *found = self->found;
    const corner *first = context;
    const bool has_seats_along = found->factor.chunked == AXIS_ACROSS;
    const int64_t each = round_up(found->outputs, has_seats_along ? 1 : found->chunk);
    expression seat = seat_at(self, first, depth);
    expression output = output_of(self, first->fragment, line);
    output = index_combine(indices, each, self->group, index_confine(indices, output, each));
    return panel_offset(self, &self->tiling->factor, has_seats_along ? output : seat,
                        has_seats_along ? seat : output);
}

/* The sums are [fragment down, fragment across, 4]. */
static void multiply_tile(const direct_block *self)
{
    element_emitter *emitter = self->emitter;
    const direct_findings *found = self->found;
    const int across = self->tiling->across, depth = 2 * found->chunk;
    const int64_t slices = ceiling_divide(self->tiling->seats, depth);
    ir_value *errors = NEW_ARRAY(emitter->memory, ir_value, 2 * across);
    ELEMENT_FOR (emitter, slice, slices) {
        slice.loop.unroll = slices % 2 ? 1 : 2;
        ir_value *sums = carried_get(emitter, self->sums);
        for (ptrdiff_t i = 0; i < across; i++)
            load_direct_fragment(self,
                                 (direct_fragment){FRAGMENT_COLUMNS, depth,
                                                   found->factor.chunked == AXIS_ACROSS,
                                                   locate_error, &(corner){slice.trip, (int)i}},
                                 errors + 2 * i);
        for (int down = 0; down < self->config->unroll; down++) {
            ir_value pixels[4];
            load_direct_fragment(self,
                                 (direct_fragment){FRAGMENT_ROWS, depth, false, locate_pixel,
                                                   &(corner){slice.trip, down}},
                                 pixels);
            for (ptrdiff_t i = 0; i < across; i++)
                tensor_multiply_warp(emitter->ir, &found->engine, pixels, errors + 2 * i,
                                     sums + 4 * ((ptrdiff_t)down * across + i));
        }
        carried_set(emitter, self->sums, sums);
    }
}

static expression begin_tile(direct_block *self, expression step)
{
    index_context *indices = self->indices;
    expression tile = index_combine(indices, self->config->splits, step, own_split(self));
    start_tile(self, element_confined(self->emitter, tile, self->tiling->tiles));
    return index_below(indices, tile, self->tiling->tiles);
}

/* The end */

static void write_sums(const direct_block *self)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const direct_findings *found = self->found;
    const direct_tiling *tiling = self->tiling;
    ir_value *sums = carried_get(emitter, self->sums);
    expression group = index_combine(indices, self->config->groups, self->slice, self->group);
    tile_layout points = {0};
    expressions conditions = {0};
    for (int i = 0; i < tiling->sums; i++) {
        expression row =
            row_of(self, i / 4 / tiling->across,
                   index_affine(indices, 1, index_divide(indices, self->lane, 4), i / 2 % 2 * 8L));
        const index_point *digits = digits_of_row(self, row);
        expression input = index_combine(indices, self->config->features, self->part, LAST(digits));
        expression output =
            output_of(self, i / 4 % tiling->across,
                      index_affine(indices, 2, index_modulo(indices, self->lane, 4), i % 2));
        const expression at[] = {index_confine(indices, input, found->inputs), digits->items[0],
                                 digits->items[1], digits->items[2],
                                 index_combine(indices, found->outputs, group,
                                               index_confine(indices, output, found->outputs))};
        expression exists = index_below(indices, row, (int64_t)found->taps * tiling->tap_rows);
        exists = index_both(indices, exists, index_below(indices, input, found->inputs));
        exists = index_both(indices, exists, index_below(indices, output, found->outputs));
        if (!exists->high)
            continue; /* its point may be another's */
        sums[points.count] = reduction_finish(emitter->ir, found->made.instruction, sums[i]);
        PUSH(emitter->memory, &points, direct_point(indices, &found->made, at));
        PUSH(emitter->memory, &conditions, exists);
    }
    write_results(self, points, conditions, sums);
}

/* The block of a split that has the same slice and part as this one. */
static expression block_of(const direct_block *self, expression split)
{
    const int64_t each = blocks_of_split(self);
    return index_combine(self->indices, each, split,
                         index_modulo(self->indices, self->at->block, each));
}

static expression slot_of(const direct_block *self, expression split, int sum)
{
    index_context *indices = self->indices;
    expression row = index_affine(indices, self->tiling->sums, block_of(self, split), sum);
    return index_combine(indices, self->emitter->kernel->threads, row,
                         index_affine(indices, 4, self->at->thread, 0));
}

static expression is_last_to_arrive(const direct_block *self, expression split, int members)
{
    element_emitter *emitter = self->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value last = ir_integer(ir, HLO_U32, members - 1);
    const ir_variable is_last = ir_local(ir, ir_integer(ir, HLO_PRED, false));
    frame_barrier(self->at);
    ELEMENT_IF (emitter, index_below(self->indices, self->at->thread, 1)) {
        LLVMValueRef counter =
            element_address(emitter, self->at->counters, HLO_U32, block_of(self, split));
        ir_set(ir, is_last, ir_compare(ir, HLO_EQ, gpu_count(ir, counter, last), last));
    }
    return as_condition(emitter, frame_any_thread(self->at, ir_get(ir, is_last)));
}

/* As many members are in flight together as there are registers for. */
static void add_members(const direct_block *self, expression first, int gap, int members)
{
    element_emitter *emitter = self->emitter;
    const int count = self->tiling->sums, together = members_in_flight(members, count);
    clear_sums(self);
    ELEMENT_FOR (emitter, loop, members / together) {
        ir_value *sums = carried_get(emitter, self->sums), terms[4];
        for (int member = 0; member < together; member++) {
            expression number = index_affine(self->indices, together, loop.trip, member);
            expression split = index_combine(self->indices, gap, number, first);
            for (int i = 0; i < count; i++) {
                if (i % 4 == 0)
                    load_run(emitter, self->at->scratch, HLO_F32, slot_of(self, split, i), 4,
                             terms);
                sums[i] = ir_add(emitter->ir, sums[i], terms[i % 4]);
            }
        }
        carried_set(emitter, self->sums, sums);
    }
}

/* The members of a node are `gap` splits apart. The last to arrive adds them up in their order, so
 * the bits are the same on every run, and goes on in the place of the first. */
static void climb_tree(const direct_block *self, int level, int gap)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    if (level == self->tiling->levels) {
        write_sums(self);
        return;
    }
    const int members = self->tiling->fan_ins[level], span = members * gap;
    expression own = index_affine(indices, gap, index_divide(indices, own_split(self), gap), 0);
    expression first = index_affine(indices, span, index_divide(indices, own_split(self), span), 0);
    const ir_value *sums = carried_get(emitter, self->sums);
    for (int i = 0; i < self->tiling->sums; i += 4)
        store_run(emitter, self->at->scratch, slot_of(self, own, i), 4, sums + i);
    ELEMENT_IF (emitter, is_last_to_arrive(self, index_affine(indices, 1, first, gap), members)) {
        add_members(self, first, gap, members);
        climb_tree(self, level + 1, span);
    }
}

void emit_direct_gradient(direct_block *self)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const ir_value zero = ir_constant(emitter->ir, self->found->engine.types[0], 0);
    ELEMENT_IF (emitter, index_below(indices, self->at->thread, self->found->chunk))
        store_run(emitter, self->at->shared,
                  index_affine(indices, 1, self->at->thread, offset_of_zeros(self)), 1, &zero);
    self->part = index_modulo(indices, index_divide(indices, self->at->block, self->tiling->slices),
                              self->tiling->parts);
    run_steps(self, begin_tile, multiply_tile);
    climb_tree(self, 0, 1);
}
