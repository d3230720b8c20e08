#include "base/integer.h"
#include "hlo/query.h"
#include "llvm/kernels/direct/direct.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

void clear_sums(const direct_block *self)
{
    for (int i = 0; i < self->sums.count; i++)
        ir_set(self->emitter->ir, self->sums.variables[i], ir_real(self->emitter->ir, HLO_F32, 0));
}

/* Places */

void start_tile(direct_block *self, expression tile)
{
    const direct_tiling *tiling = self->tiling;
    const index_point *number =
        index_delinearize(self->indices, tile, (hlo_list){tiling->counts, DIRECT_AXES});
    for (int i = 0; i < DIRECT_AXES; i++)
        self->origin[i] = index_affine(self->indices, tiling->sides[i], number->items[i], 0);
}

expression panel_offset(const direct_block *self, const direct_panel *panel, expression line,
                        expression along)
{
    index_context *indices = self->indices;
    const int chunk = self->found->chunk;
    expression number =
        index_combine(indices, panel->pitch, index_divide(indices, along, chunk), line);
    number = index_combine(indices, self->tiling->stage_chunks, self->stage,
                           index_affine(indices, 1, number, panel->start));
    return index_combine(indices, chunk, number, index_modulo(indices, along, chunk));
}

/* With a stride, a line's pixels are sorted by their remainders, so that one tap's are adjacent. */
expression patch_line(const direct_block *self, const expression pixel[DIRECT_AXES])
{
    index_context *indices = self->indices;
    const int64_t *extents = self->tiling->extents;
    const int stride = self->found->axes[AXIS_ACROSS].stride;
    expression line = indices->zero;
    for (int i = 0; i < AXIS_ACROSS; i++)
        line = index_combine(indices, extents[i], line, pixel[i]);
    line = index_combine(indices, stride, line, index_modulo(indices, pixel[AXIS_ACROSS], stride));
    return index_combine(indices, extents[AXIS_ACROSS] / stride, line,
                         index_divide(indices, pixel[AXIS_ACROSS], stride));
}

const index_point *place_of_seat(const direct_block *self, expression seat)
{
    const direct_tiling *tiling = self->tiling;
    return index_delinearize(self->indices, index_confine(self->indices, seat, tiling->seats),
                             (hlo_list){tiling->seat_counts, DIRECT_AXES});
}

expression is_seat_taken(const direct_block *self, expression seat)
{
    index_context *indices = self->indices;
    const index_point *place = place_of_seat(self, seat);
    expression is_taken = index_below(indices, seat, self->tiling->seats);
    for (int i = 0; i < DIRECT_AXES; i++) {
        expression position = index_combine(indices, 1, self->origin[i], place->items[i]);
        is_taken = index_both(indices, is_taken,
                              index_below(indices, position, self->found->axes[i].places));
    }
    return is_taken;
}

/* What the panels hold */

/* An element of an operand. Where the condition fails, the panel has a zero instead. */
typedef struct {
    expression at[DIRECT_RANK], condition;
} panel_element;

typedef panel_element element_finder(const direct_block *self, expression line, expression along);

static expression within(const direct_block *self, panel_element *element, expression x,
                         int64_t count)
{
    index_context *indices = self->indices;
    element->condition = index_both(indices, element->condition, index_below(indices, x, count));
    return index_confine(indices, x, count);
}

/* A panel has `each` features of every group of the block, from the `first` of the group's `count`.
 */
static expression find_feature(const direct_block *self, panel_element *element, expression along,
                               int each, expression first, int count)
{
    index_context *indices = self->indices;
    expression group = index_combine(indices, self->config->groups, self->slice,
                                     index_divide(indices, along, each));
    expression own = index_combine(indices, 1, first, index_modulo(indices, along, each));
    return index_combine(indices, count, group, within(self, element, own, count));
}

static expression first_input(const direct_block *self)
{
    return index_affine(self->indices, self->config->features, self->part, 0);
}

static panel_element find_pixel(const direct_block *self, expression line, expression along)
{
    index_context *indices = self->indices;
    const direct_findings *found = self->found;
    const int64_t *extents = self->tiling->extents, stride = found->axes[AXIS_ACROSS].stride;
    const index_point *digits =
        index_delinearize(indices, line,
                          HLO_LIST(extents[AXIS_IMAGE], extents[AXIS_DEEP], extents[AXIS_DOWN],
                                   stride, extents[AXIS_ACROSS] / stride));
    panel_element element = {.condition = indices->one};
    for (int i = 0; i < DIRECT_AXES; i++) {
        const direct_axis *axis = &found->axes[i];
        expression pixel = index_affine(indices, 1, digits->items[i], axis->first);
        if (i == AXIS_ACROSS)
            pixel = index_combine(indices, stride, digits->items[i + 1], pixel);
        pixel = index_combine(indices, axis->stride, self->origin[i], pixel);
        element.at[i] = within(self, &element, pixel, axis->pixels);
    }
    element.at[AXIS_FEATURE] = find_feature(self, &element, along, self->config->features,
                                            first_input(self), found->inputs);
    return element;
}

static panel_element find_weight(const direct_block *self, expression line, expression along)
{
    index_context *indices = self->indices;
    const direct_findings *found = self->found;
    const direct_axis *axes = found->axes;
    const index_point *digits = index_delinearize(
        indices, line,
        HLO_LIST(axes[AXIS_DEEP].taps, axes[AXIS_DOWN].taps, axes[AXIS_ACROSS].taps,
                 self->tiling->factor.lines / found->taps));
    panel_element element = {.condition = indices->one};
    for (int i = AXIS_DEEP; i < DIRECT_AXES; i++) {
        expression tap = digits->items[i - AXIS_DEEP];
        element.at[i] =
            axes[i].is_reversed ? index_affine(indices, -1, tap, axes[i].taps - 1) : tap;
    }
    const bool has_inputs_along = found->factor.chunked == AXIS_INPUT;
    expression input = has_inputs_along ? along : LAST(digits);
    element.at[AXIS_INPUT] =
        within(self, &element, index_combine(indices, 1, first_input(self), input), found->inputs);
    element.at[AXIS_FEATURE] =
        index_combine(indices, (int64_t)self->config->groups * found->outputs, self->slice,
                      has_inputs_along ? LAST(digits) : along);
    return element;
}

static panel_element find_error(const direct_block *self, expression line, expression along)
{
    index_context *indices = self->indices;
    const direct_findings *found = self->found;
    const bool has_seats_along = found->factor.chunked == AXIS_ACROSS;
    expression seat = has_seats_along ? along : line;
    panel_element element = {.condition = is_seat_taken(self, seat)};
    const index_point *place = place_of_seat(self, seat);
    for (int i = 0; i < DIRECT_AXES; i++)
        element.at[i] =
            index_confine(indices, index_combine(indices, 1, self->origin[i], place->items[i]),
                          found->axes[i].places);
    const int each = (int)round_up(found->outputs, has_seats_along ? 1 : found->chunk);
    element.at[AXIS_FEATURE] = find_feature(self, &element, has_seats_along ? line : along, each,
                                            indices->zero, found->outputs);
    return element;
}

/* Filling */

typedef struct {
    const direct_array *array;
    const direct_panel *panel;
    element_finder *find;
} filling;

/* One chunk of a panel. Neighbouring threads take those that are neighbours in memory. */
typedef struct {
    expression line, along, exists;
} panel_chunk;

static panel_chunk chunk_of_thread(const direct_block *self, const direct_panel *panel,
                                   expression thread, expression pass)
{
    index_context *indices = self->indices;
    expression row = index_combine(indices, panel->rows_in_pass, pass,
                                   index_divide(indices, thread, panel->row_chunks));
    expression number =
        index_combine(indices, panel->row_chunks, element_confined(self->emitter, row, panel->rows),
                      index_modulo(indices, thread, panel->row_chunks));
    const bool is_along = panel->has_whole_lines;
    const index_point *digits = index_delinearize(indices, number,
                                                  is_along ? HLO_LIST(panel->lines, panel->chunks)
                                                           : HLO_LIST(panel->chunks, panel->lines));
    return (panel_chunk){digits->items[!is_along],
                         index_affine(indices, self->found->chunk, digits->items[is_along], 0),
                         index_below(indices, row, panel->rows)};
}

static LLVMValueRef shared_address(const direct_block *self, expression offset)
{
    return element_address(self->emitter, self->at->shared, self->found->engine.types[0], offset);
}

/* A gradient may have no rows for the padding after a pixel's inputs. */
static bool is_never_read(const direct_block *self, const filling *fill, expression along)
{
    return self->found->is_gradient && fill->array == &self->found->images &&
           index_modulo(self->indices, along, self->config->features)->low >=
               self->tiling->tap_rows;
}

static void copy_piece(const direct_block *self, const filling *fill, expression line,
                       expression along)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    ir_builder *ir = emitter->ir;
    const hlo_instruction *parameter = fill->array->copied_from;
    const int bytes = fill->array->piece * CHUNK_BYTES / self->found->chunk;
    const panel_element first = fill->find(self, line, along);
    const operand_source source =
        direct_source(indices, fill->array, direct_point(indices, fill->array, first.at));
    const ir_value present =
        element_choose(emitter, index_both(indices, first.condition, source.condition),
                       ir_integer(ir, HLO_U32, bytes), ir_integer(ir, HLO_U32, 0));
    LLVMValueRef from = element_address(emitter, emitter->operands[parameter->attributes->number],
                                        hlo_type_of(parameter), source.offset);
    tensor_copy(ir, shared_address(self, panel_offset(self, fill->panel, line, along)), from, bytes,
                present);
}

static void copy_chunk(const direct_block *self, const filling *fill, panel_chunk chunk)
{
    ELEMENT_IF (self->emitter, chunk.exists)
        for (int i = 0; i < self->found->chunk; i += fill->array->piece) {
            expression along = index_affine(self->indices, 1, chunk.along, i);
            if (!is_never_read(self, fill, along))
                copy_piece(self, fill, chunk.line, along);
        }
}

static void compute_chunks(const direct_block *self, const filling *fill, const panel_chunk *chunks,
                           int count)
{
    element_emitter *emitter = self->emitter;
    const int size = self->found->chunk;
    tile_layout points = {0};
    expressions conditions = {0};
    for (int i = 0; i < count * size; i++) {
        const panel_chunk *chunk = &chunks[i / size];
        const panel_element element =
            fill->find(self, chunk->line, index_affine(self->indices, 1, chunk->along, i % size));
        PUSH(emitter->memory, &points, direct_point(self->indices, fill->array, element.at));
        PUSH(emitter->memory, &conditions, element.condition);
    }
    ir_value *values = element_emit(emitter, fill->array->instruction, points);
    for (int i = 0; i < count * size; i++)
        values[i] = element_choose(emitter, conditions.items[i], values[i],
                                   ir_constant(emitter->ir, values[i].type, 0));
    for (int i = 0; i < count; i++)
        ELEMENT_IF (emitter, chunks[i].exists)
            store_run(emitter, self->at->shared,
                      panel_offset(self, fill->panel, chunks[i].line, chunks[i].along), size,
                      values + (ptrdiff_t)i * size);
}

static void fill_panel(const direct_block *self, filling fill)
{
    element_emitter *emitter = self->emitter;
    const direct_panel *panel = fill.panel;
    const int threads = panel->rows_in_pass * panel->row_chunks;
    const int count = panel->passes_in_trip;
    ELEMENT_IF (emitter, index_below(self->indices, self->at->thread, threads)) {
        expression thread =
            element_variable(emitter, element_index(emitter, self->at->thread), threads);
        ELEMENT_FOR (emitter, loop, panel->trips) {
            panel_chunk chunks[MOST_IN_FLIGHT];
            for (int i = 0; i < count; i++)
                chunks[i] = chunk_of_thread(self, panel, thread,
                                            index_affine(self->indices, count, loop.trip, i));
            for (int i = 0; fill.array->copied_from && i < count; i++)
                copy_chunk(self, &fill, chunks[i]);
            if (!fill.array->copied_from)
                compute_chunks(self, &fill, chunks, count);
        }
    }
}

void fill_factor(const direct_block *self)
{
    const direct_findings *found = self->found;
    fill_panel(self, (filling){&found->factor, &self->tiling->factor,
                               found->is_gradient ? find_error : find_weight});
}

/* Copies go first, so that they are in flight while the other operand is computed. */
static void fill_stage(const direct_block *self)
{
    const direct_array *images = &self->found->images;
    if (!self->config->kept_columns && !images->copied_from)
        fill_factor(self);
    fill_panel(self, (filling){images, &self->tiling->patch, find_pixel});
    if (!self->config->kept_columns && images->copied_from)
        fill_factor(self);
}

/* A trip fills one stage and multiplies the oldest, so that each has its code only once. */
void run_steps(direct_block *self, step_starter *begin, void (*multiply)(const direct_block *self))
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const int64_t steps = self->tiling->steps;
    const int stages = self->config->stages;
    ELEMENT_FOR (emitter, loop, steps + stages - 1)
        for (int multiplies = 0; multiplies < 2; multiplies++) {
            expression step = index_affine(indices, 1, loop.trip, multiplies ? 1 - stages : 0);
            ELEMENT_IF (emitter, index_below(indices, step, steps)) {
                step = element_alias(emitter, step, steps);
                self->stage = index_modulo(indices, step, stages);
                ELEMENT_IF (emitter, begin(self, step))
                    (multiplies ? multiply : fill_stage)(self);
            }
            if (!multiplies) {
                tensor_commit_copies(emitter->ir);
                tensor_await_copies(emitter->ir, stages - 1);
            }
            frame_barrier(self->at);
        }
}

/* Fragments */

/* ldmatrix cannot turn elements of 32 bits, so a lane loads those itself. */
void load_direct_fragment(const direct_block *self, direct_fragment fragment, ir_value *words)
{
    ir_builder *ir = self->emitter->ir;
    index_context *indices = self->indices;
    const int chunk = self->found->chunk, down = fragment.lines / 8;
    const int count = down * fragment.depth / chunk;
    const bool is_tf32 = self->found->engine.types[0] == HLO_F32;
    if (is_tf32 && !fragment.is_depth_minor) {
        for (int i = 0; i < count; i++) {
            expression line =
                index_affine(indices, 1, index_divide(indices, self->lane, 4), i % down * 8L);
            expression depth = index_affine(indices, 1, index_modulo(indices, self->lane, 4),
                                            (int64_t)(i / down) * chunk);
            gpu_load(ir, shared_address(self, fragment.locate(self, fragment.context, line, depth)),
                     HLO_U32, 1, false, &words[i]);
        }
    } else {
        expression matrix = index_modulo(indices, index_divide(indices, self->lane, 8), count);
        expression line = index_affine(indices, 8, index_modulo(indices, matrix, down), 0);
        expression depth = index_affine(indices, chunk, index_divide(indices, matrix, down), 0);
        expression *rows = fragment.is_depth_minor ? &line : &depth;
        *rows = index_combine(indices, 1, *rows, index_modulo(indices, self->lane, 8));
        tensor_load_some_matrices(
            ir, shared_address(self, fragment.locate(self, fragment.context, line, depth)),
            !fragment.is_depth_minor, count, words);
    }
    for (int i = 0; is_tf32 && i < count; i++)
        words[i] = tensor_round_to_tf32(ir, words[i]);
}

/* Outputs */

void write_results(const direct_block *self, tile_layout points, expressions conditions,
                   ir_value *values)
{
    element_emitter *emitter = self->emitter;
    const matrix_outputs *written = &self->found->written;
    const hlo_instruction *hero = self->found->made.instruction;
    const hlo_instructions outputs = emitter->kernel->layout->problem.outputs;
    element_define(emitter, hero, points, values);
    tile_layout *layouts = NEW_ARRAY(emitter->memory, tile_layout, outputs.count);
    const ir_value **made = NEW_ARRAY(emitter->memory, const ir_value *, outputs.count);
    for (int i = 0; i < outputs.count; i++) {
        for (int j = 0; j < points.count; j++) {
            const index_point *point =
                output_point(self->indices, written, outputs.items[i], points.items[j]);
            const index_points read =
                points_read(self->indices, written, outputs.items[i], point, hero);
            FOR_EACH (each, &read)
                element_remember(emitter, hero, *each, &values[j]);
            PUSH(emitter->memory, &layouts[i], point);
        }
        made[i] = element_emit(emitter, outputs.items[i], layouts[i]);
    }
    for (int i = 0; i < outputs.count; i++)
        element_store(emitter, self->at->outputs[i], outputs.items[i]->shape, layouts[i],
                      conditions.items, made[i]);
}
