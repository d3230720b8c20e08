/* The direct convolution:
 *
 *     for each part of the input features:
 *         bring the patch and the weights into shared memory
 *         for each column of the window:
 *             load a fragment for each line of the patch under the warp's band
 *             for each tap of the column, and each row of the band: mma.sync
 *     pass the sums through shared memory, and emit the outputs
 *
 * So a pixel comes from L2 once for all taps, and from shared memory once for a column of them. A
 * phase has sums of its own, and takes only its own taps. */
#include "base/integer.h"
#include "hlo/query.h"
#include "llvm/kernels/direct/direct.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

/* Products */

/* Where an operand of one mma.sync starts. */
typedef struct {
    expression input; /* within the part */
    expression line;  /* of the patch, from the seat's own; or else the number of a tap */
    int output;
} corner;

static expression seat_of(const direct_block *self, expression line)
{
    return index_combine(self->indices, FRAGMENT_ROWS, self->warp_down, line);
}

static expression locate_pixel(const direct_block *self, const void *context, expression line,
                               expression depth)
{
    index_context *indices = self->indices;
    const corner *first = context;
    const index_point *place = place_of_seat(self, seat_of(self, line));
    expression pixel[DIRECT_AXES];
    for (int i = 0; i < DIRECT_AXES; i++) {
        const int64_t band = i == AXIS_DOWN ? self->config->unroll : 1;
        pixel[i] = index_affine(indices, band * self->found->axes[i].stride, place->items[i], 0);
    }
    expression input = index_combine(indices, 1, first->input, depth);
    return panel_offset(self, &self->tiling->patch,
                        index_combine(indices, 1, first->line, patch_line(self, pixel)),
                        index_combine(indices, self->config->features, self->group, input));
}

/* A column past the group's last output repeats that one, and its sums are thrown away. The
 * inputs past its last may share a line of zeros. */
static expression locate_weight(const direct_block *self, const void *context, expression line,
                                expression depth)
{
    index_context *indices = self->indices;
    const direct_findings *found = self->found;
    const direct_panel *panel = &self->tiling->factor;
    const corner *first = context;
    expression input = index_combine(indices, 1, first->input, depth);
    expression output =
        index_confine(indices, index_affine(indices, 1, line, first->output), found->outputs);
    output = index_combine(indices, found->outputs, self->group, output);
    const bool has_inputs_along = found->factor.chunked == AXIS_INPUT;
    const int tap_lines = panel->lines / found->taps;
    if (!has_inputs_along)
        input = index_confine(indices, input, tap_lines);
    expression other = has_inputs_along ? output : input;
    return panel_offset(self, panel,
                        found->factor.has_taps_last
                            ? index_combine(indices, found->taps, other, first->line)
                            : index_combine(indices, tap_lines, first->line, other),
                        has_inputs_along ? input : output);
}

/* A column of the patch as the warp's seats see it, for one slice of the inputs. Each line's
 * fragment is loaded when it is first needed. */
typedef struct {
    expression plane, input; /* the first is a tap */
    int pixel;
    ir_value (*lines)[4];
    ir_value *sums;
} patch_column;

static const ir_value *fragment_of_line(const direct_block *self, const patch_column *column,
                                        int line)
{
    index_context *indices = self->indices;
    if (!column->lines[line]->llvm) {
        const expression pixel[] = {
            indices->zero,
            index_affine(indices, self->found->axes[AXIS_DEEP].dilation, column->plane, 0),
            index_constant(indices, line), index_constant(indices, column->pixel)};
        const corner first = {column->input, patch_line(self, pixel)};
        load_direct_fragment(self,
                             (direct_fragment){FRAGMENT_ROWS,
                                               direct_slice(self->found, self->config), true,
                                               locate_pixel, &first},
                             column->lines[line]);
    }
    return column->lines[line];
}

/* The sums are [phase, row of the band, fragment across, 4]. */
static void take_tap(const direct_block *self, const patch_column *column, int tap, int phase,
                     int first_line)
{
    const direct_findings *found = self->found;
    const int band = self->config->unroll, across = self->tiling->across;
    const int depth = direct_slice(found, self->config);
    corner first = {
        column->input,
        index_affine(self->indices, found->taps / found->axes[AXIS_DEEP].taps, column->plane, tap)};
    for (int i = 0; i < across; i++) {
        ir_value weights[2];
        first.output = i * FRAGMENT_COLUMNS;
        load_direct_fragment(self,
                             (direct_fragment){FRAGMENT_COLUMNS, depth,
                                               found->factor.chunked == AXIS_INPUT, locate_weight,
                                               &first},
                             weights);
        for (int row = 0; row < band; row++) {
            const ir_value *pixels =
                fragment_of_line(self, column, first_line + row * found->axes[AXIS_DOWN].stride);
            ir_value *sums = column->sums + 4 * (ptrdiff_t)((phase * band + row) * across + i);
            if (depth == found->chunk)
                tensor_multiply_half_slice(self->emitter->ir, &found->engine, pixels, *weights,
                                           sums);
            else
                tensor_multiply_warp(self->emitter->ir, &found->engine, pixels, weights, sums);
        }
    }
}

static void take_column(const direct_block *self, patch_column column)
{
    const direct_axis *down = &self->found->axes[AXIS_DOWN], *across = down + 1;
    column.lines = (ir_value(*)[4])NEW_ARRAY(self->emitter->memory, ir_value,
                                             4 * self->tiling->extents[AXIS_DOWN]);
    for (int tap = 0; tap < down->taps * across->taps; tap++)
        for (int phase = 0; phase < self->found->phases; phase++) {
            int line, pixel;
            if (tap_meets_pixel(down, phase / across->phases, tap / across->taps, &line) &&
                tap_meets_pixel(across, phase % across->phases, tap % across->taps, &pixel) &&
                pixel == column.pixel)
                take_tap(self, &column, tap, phase, line);
        }
}

static void multiply_part(const direct_block *self)
{
    element_emitter *emitter = self->emitter;
    const int depth = direct_slice(self->found, self->config);
    ELEMENT_FOR (emitter, plane, self->found->axes[AXIS_DEEP].taps)
        ELEMENT_FOR (emitter, slice, self->config->features / depth) {
            patch_column column = {plane.trip, index_affine(self->indices, depth, slice.trip, 0),
                                   .sums = carried_get(emitter, self->sums)};
            for (; column.pixel < self->found->axes[AXIS_ACROSS].reach; column.pixel++)
                take_column(self, column);
            carried_set(emitter, self->sums, column.sums);
        }
}

static expression begin_part(direct_block *self, expression step)
{
    self->part = step;
    return self->indices->one;
}

/* The epilogue */

static expression staged_offset(const direct_block *self, const expression at[DIRECT_RANK])
{
    expression offset = self->indices->zero;
    for (int i = 0; i < DIRECT_RANK; i++)
        offset = index_combine(self->indices, self->tiling->staged_strides[i], at[i], offset);
    return offset;
}

static expression offset_of_sum(const direct_block *self, expression seat, int fragment,
                                expression output)
{
    index_context *indices = self->indices;
    const direct_axis *down = &self->found->axes[AXIS_DOWN], *across = down + 1;
    const int band = self->config->unroll, phase = fragment / band;
    const index_point *place = place_of_seat(self, seat);
    expression row = index_affine(indices, band, place->items[AXIS_DOWN], fragment % band);
    const expression at[] = {
        place->items[AXIS_IMAGE], place->items[AXIS_DEEP],
        index_affine(indices, down->phases, row, phase / across->phases),
        index_affine(indices, across->phases, place->items[AXIS_ACROSS], phase % across->phases),
        index_combine(indices, self->found->outputs, self->group, output)};
    return staged_offset(self, at);
}

/* A lane has two seats, and two neighbouring outputs of each fragment across. */
static void stage_sums(const direct_block *self, hlo_type type)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const direct_tiling *tiling = self->tiling;
    const int outputs = self->found->outputs;
    const int run = tiling->staged_strides[AXIS_FEATURE] == 1 && outputs % 2 == 0 ? 2 : 1;
    ir_value *sums = carried_get(emitter, self->sums);
    for (int i = 0; i < tiling->sums; i++)
        sums[i] = ir_reinterpret(emitter->ir, sums[i], type);
    for (int first = 0; first < 4 * tiling->across; first += run) {
        expression seat =
            seat_of(self, index_affine(indices, 1, index_divide(indices, self->lane, 4),
                                       first / 2 % 2 * 8L));
        expression output = index_affine(indices, 2, index_modulo(indices, self->lane, 4),
                                         first / 4 * FRAGMENT_COLUMNS + first % 2);
        ELEMENT_IF (emitter, index_both(indices, index_below(indices, seat, tiling->seats),
                                        index_below(indices, output, outputs)))
            for (int i = first; i < tiling->sums; i += 4 * tiling->across)
                store_run(emitter, self->at->shared,
                          offset_of_sum(self, seat, i / (4 * tiling->across), output), run,
                          sums + i);
    }
}

typedef struct {
    tile_layout points;
    expressions conditions;
    VECTOR(ir_value) values;
} result_vectors;

/* The coordinates from the slowest to the fastest, as the first output has them. */
static int coordinate_at(const direct_block *self, int position)
{
    const bool is_planar = self->found->made.minor == AXIS_ACROSS;
    return (position + is_planar * AXIS_FEATURE) % DIRECT_RANK;
}

/* The tile as a box of the results. If it joins pixels, their features count as part of its width.
 */
typedef struct {
    int64_t sides[DIRECT_RANK], sizes[DIRECT_RANK];
    expression origin[DIRECT_RANK];
    int minor;
} result_box;

static result_box box_of_results(const direct_block *self)
{
    index_context *indices = self->indices;
    const direct_findings *found = self->found;
    const int64_t *sides = self->tiling->staged_sides;
    const int64_t joined = self->tiling->joins_pixels ? sides[AXIS_FEATURE] : 1;
    result_box box = {.minor = self->tiling->joins_pixels ? AXIS_ACROSS : found->made.minor};
    for (int i = 0; i < DIRECT_AXES; i++) {
        const int64_t each = i == AXIS_ACROSS ? joined : 1;
        box.sides[i] = each * sides[i];
        box.sizes[i] = each * found->axes[i].results;
        box.origin[i] = index_affine(indices, each * found->axes[i].phases, self->origin[i], 0);
    }
    box.sides[AXIS_FEATURE] = sides[AXIS_FEATURE] / joined;
    box.sizes[AXIS_FEATURE] = found->groups * found->outputs / joined;
    box.origin[AXIS_FEATURE] = index_affine(indices, sides[AXIS_FEATURE], self->slice, 0);
    return box;
}

static void add_vector(const direct_block *self, const result_box *box, expression number,
                       result_vectors *all)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const direct_tiling *tiling = self->tiling;
    const int vector = emitter->kernel->layout->vector;
    const int64_t count = hlo_list_product((hlo_list){box->sides, DIRECT_RANK}) / vector;
    expression exists = index_below(indices, number, count), offset = indices->zero;
    expression rest = element_confined(emitter, number, count), at[DIRECT_RANK];
    for (int position = DIRECT_RANK - 1; position >= 0; position--) {
        const int i = coordinate_at(self, position), unit = i == box->minor ? vector : 1;
        expression digit = index_modulo(indices, rest, box->sides[i] / unit);
        rest = index_divide(indices, rest, box->sides[i] / unit);
        offset = index_combine(indices, i == box->minor ? unit : tiling->staged_strides[i], digit,
                               offset);
        digit = index_combine(indices, 1, index_divide(indices, box->origin[i], unit), digit);
        exists = index_both(indices, exists, index_below(indices, digit, box->sizes[i] / unit));
        at[i] =
            index_affine(indices, unit, element_confined(emitter, digit, box->sizes[i] / unit), 0);
    }

    const hlo_instruction *hero = self->found->made.instruction;
    ir_value values[CHUNK_BYTES];
    load_run(emitter, self->at->shared, staged_type(&self->found->written, HLO_F32), offset, vector,
             values);
    expression first = at[box->minor];
    for (int i = 0; i < vector; i++) {
        expression along = at[box->minor] = index_affine(indices, 1, first, i);
        if (tiling->joins_pixels) {
            at[AXIS_ACROSS] = index_divide(indices, along, tiling->staged_sides[AXIS_FEATURE]);
            at[AXIS_FEATURE] = index_modulo(indices, along, tiling->staged_sides[AXIS_FEATURE]);
        }
        PUSH(emitter->memory, &all->points, direct_point(indices, &self->found->made, at));
        PUSH(emitter->memory, &all->conditions, exists);
        PUSH(emitter->memory, &all->values,
             values[i].type == HLO_F32 ? reduction_finish(emitter->ir, hero, values[i])
                                       : values[i]);
    }
}

/* A staged pixel has a chunk of padding. If it has 2 or 4 of its own, the eight lanes that read
 * together take pixels that are so many apart, and then meet each bank once. */
static expression spread_over_banks(const direct_block *self, const result_box *box)
{
    index_context *indices = self->indices;
    const int vector = self->emitter->kernel->layout->vector;
    const int64_t chunks = box->sides[AXIS_FEATURE] / vector;
    if (box->minor != AXIS_FEATURE || (chunks != 2 && chunks != 4) ||
        self->tiling->staged_strides[AXIS_ACROSS] != (chunks + 1) * vector)
        return self->at->thread;
    const int64_t runs = self->emitter->kernel->threads / (8 * chunks);
    const index_point *digits =
        index_delinearize(indices, self->at->thread, HLO_LIST(runs, chunks, 8 / chunks, chunks));
    const expression turned[] = {digits->items[0], digits->items[2], digits->items[1],
                                 digits->items[3]};
    return index_linearize(indices, index_point_of(indices, turned, COUNT_OF(turned)),
                           HLO_LIST(runs, 8 / chunks, chunks, chunks));
}

/* A thread has several vectors at once where each would wait for a residual. */
static void write_tile(const direct_block *self)
{
    const plan_kernel *kernel = self->emitter->kernel;
    const result_box box = box_of_results(self);
    const int64_t passes = ceiling_divide(hlo_list_product((hlo_list){box.sides, DIRECT_RANK}),
                                          (int64_t)kernel->layout->vector * kernel->threads);
    const bool is_short = self->found->epilogue_size * kernel->layout->vector * USUAL_IN_FLIGHT <=
                          MAX_UNROLLED_CODE_SIZE;
    const int64_t trips = ceiling_divide(
        passes, self->found->written.reads_residual && is_short ? USUAL_IN_FLIGHT : 1);
    const int64_t count = ceiling_divide(passes, trips);
    expression thread =
        element_variable(self->emitter, element_index(self->emitter, spread_over_banks(self, &box)),
                         kernel->threads);
    ELEMENT_FOR (self->emitter, loop, trips) {
        result_vectors all = {0};
        for (int i = 0; i < count; i++) {
            expression pass = index_affine(self->indices, count, loop.trip, i);
            add_vector(self, &box, index_combine(self->indices, kernel->threads, pass, thread),
                       &all);
        }
        write_results(self, all.points, all.conditions, all.values.items);
    }
}

static void emit_convolution(direct_block *self)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const direct_tiling *tiling = self->tiling;
    const int64_t in_turn = emitter->kernel->blocks / tiling->slices;
    self->part = self->stage = indices->zero;
    if (self->config->kept_columns)
        fill_factor(self);
    ELEMENT_FOR (emitter, turn, ceiling_divide(tiling->tiles, in_turn)) {
        expression tile = index_combine(indices, in_turn, turn.trip,
                                        index_divide(indices, self->at->block, tiling->slices));
        ELEMENT_IF (emitter, index_below(indices, tile, tiling->tiles)) {
            start_tile(self,
                       element_variable(emitter, element_index(emitter, tile), tiling->tiles));
            clear_sums(self);
            run_steps(self, begin_part, multiply_part);
            stage_sums(self, staged_type(&self->found->written, HLO_F32));
            frame_barrier(self->at);
            write_tile(self);
            if (in_turn < tiling->tiles)
                frame_barrier(self->at);
        }
    }
}

/* Neighbouring blocks take the slices of one tile, and so the rest of each cache line. */
void emit_direct_body(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const plan_kernel *kernel = emitter->kernel;
    const direct_tiling *tiling = kernel->layout->direct;
    expression warp = index_divide(indices, at->thread, WARP_SIZE);
    ir_value *zeros = NEW_ARRAY(emitter->memory, ir_value, tiling->sums);
    for (int i = 0; i < tiling->sums; i++)
        zeros[i] = ir_real(emitter->ir, HLO_F32, 0);
    direct_block self = {at,
                         emitter,
                         indices,
                         kernel->layout->problem.findings.direct,
                         &kernel->config,
                         tiling,
                         .slice = index_modulo(indices, at->block, tiling->slices),
                         .lane = index_modulo(indices, at->thread, WARP_SIZE),
                         .group = index_modulo(indices, warp, kernel->config.groups),
                         .warp_down = index_divide(indices, warp, kernel->config.warps_across),
                         .sums = carry_values(emitter, zeros, tiling->sums)};
    (self.found->is_gradient ? emit_direct_gradient : emit_convolution)(&self);
}
