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

static panel_element find_in_patch(const direct_block *self, const expression pixel[DIRECT_AXES],
                                   expression along)
{
    index_context *indices = self->indices;
    const direct_findings *found = self->found;
    panel_element element = {.condition = indices->one};
    for (int i = 0; i < DIRECT_AXES; i++) {
        const direct_axis *axis = &found->axes[i];
        expression position = index_combine(indices, axis->stride, self->origin[i],
                                            index_affine(indices, 1, pixel[i], axis->first));
        element.at[i] = within(self, &element, position, axis->pixels);
    }
    element.at[AXIS_FEATURE] = find_feature(self, &element, along, self->config->features,
                                            first_input(self), found->inputs);
    return element;
}

static panel_element find_pixel(const direct_block *self, expression line, expression along)
{
    const int64_t *extents = self->tiling->extents, stride = self->found->axes[AXIS_ACROSS].stride;
    const expression *digits =
        index_delinearize(self->indices, line,
                          HLO_LIST(extents[AXIS_IMAGE], extents[AXIS_DEEP], extents[AXIS_DOWN],
                                   stride, extents[AXIS_ACROSS] / stride))
            ->items;
    const expression pixel[] = {
        digits[AXIS_IMAGE], digits[AXIS_DEEP], digits[AXIS_DOWN],
        index_combine(self->indices, stride, digits[AXIS_ACROSS + 1], digits[AXIS_ACROSS])};
    return find_in_patch(self, pixel, along);
}

static panel_element find_weight(const direct_block *self, expression line, expression along)
{
    index_context *indices = self->indices;
    const direct_findings *found = self->found;
    const direct_axis *axes = found->axes;
    const bool has_taps_last = found->factor.has_taps_last;
    const int64_t others = self->tiling->factor.lines / found->taps;
    const index_point *halves = index_delinearize(indices, line,
                                                  has_taps_last ? HLO_LIST(others, found->taps)
                                                                : HLO_LIST(found->taps, others));
    expression other = halves->items[!has_taps_last];
    const index_point *digits = index_delinearize(
        indices, halves->items[has_taps_last],
        HLO_LIST(axes[AXIS_DEEP].taps, axes[AXIS_DOWN].taps, axes[AXIS_ACROSS].taps));
    panel_element element = {.condition = indices->one};
    for (int i = AXIS_DEEP; i < DIRECT_AXES; i++) {
        expression tap = digits->items[i - AXIS_DEEP];
        element.at[i] =
            axes[i].is_reversed ? index_affine(indices, -1, tap, axes[i].taps - 1) : tap;
    }
    const bool has_inputs_along = found->factor.chunked == AXIS_INPUT;
    expression input = has_inputs_along ? along : other;
    element.at[AXIS_INPUT] =
        within(self, &element, index_combine(indices, 1, first_input(self), input), found->inputs);
    element.at[AXIS_FEATURE] =
        index_combine(indices, (int64_t)self->config->groups * found->outputs, self->slice,
                      has_inputs_along ? other : along);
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
    const expression *digits =
        index_delinearize(indices, number,
                          HLO_LIST(panel->chunks / panel->abreast, panel->runs, panel->abreast))
            ->items;
    expression chunk = index_combine(indices, panel->abreast, digits[0], digits[2]);
    return (panel_chunk){digits[1], index_affine(indices, self->found->chunk, chunk, 0),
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

static int filling_threads(const direct_panel *panel)
{
    return panel->rows_in_pass * panel->row_chunks;
}

static expression is_filling(const direct_block *self, const direct_panel *panel)
{
    return index_below(self->indices, self->at->thread, filling_threads(panel));
}

/* For a thread that is filling. */
static panel_chunk *chunks_of_trip(const direct_block *self, const direct_panel *panel,
                                   expression trip)
{
    element_emitter *emitter = self->emitter;
    const int count = panel->passes_in_trip;
    expression thread =
        element_variable(emitter, element_index(emitter, self->at->thread), filling_threads(panel));
    panel_chunk *chunks = NEW_ARRAY(emitter->memory, panel_chunk, count);
    for (int i = 0; i < count; i++)
        chunks[i] =
            chunk_of_thread(self, panel, thread, index_affine(self->indices, count, trip, i));
    return chunks;
}

static void fill_panel(const direct_block *self, filling fill)
{
    const direct_panel *panel = fill.panel;
    ELEMENT_IF (self->emitter, is_filling(self, panel))
        ELEMENT_FOR (self->emitter, loop, panel->trips) {
            const panel_chunk *chunks = chunks_of_trip(self, panel, loop.trip);
            for (int i = 0; fill.array->copied_from && i < panel->passes_in_trip; i++)
                copy_chunk(self, &fill, chunks[i]);
            if (!fill.array->copied_from)
                compute_chunks(self, &fill, chunks, panel->passes_in_trip);
        }
}

void fill_factor(const direct_block *self)
{
    const direct_findings *found = self->found;
    fill_panel(self, (filling){&found->factor, &self->tiling->factor,
                               found->is_gradient ? find_error : find_weight});
}

/* A turned patch. The words of a trip are [pass, feature of the chunk, pixels of the run]. */

enum { CHUNK_WORDS = CHUNK_BYTES / sizeof(uint32_t) };

static int words_of_trip(const direct_panel *patch)
{
    return patch->passes_in_trip * patch->run * CHUNK_WORDS;
}

/* The first and last runs of a row may have pixels outside the patch. */
static void pixel_of_run(const direct_block *self, expression run, int number,
                         expression pixel[DIRECT_AXES])
{
    const direct_tiling *tiling = self->tiling;
    const int64_t *extents = tiling->extents;
    const index_point *digits = index_delinearize(
        self->indices, run,
        HLO_LIST(extents[AXIS_IMAGE], extents[AXIS_DEEP], extents[AXIS_DOWN], tiling->runs_across));
    for (int i = 0; i < AXIS_ACROSS; i++)
        pixel[i] = digits->items[i];
    pixel[AXIS_ACROSS] =
        index_affine(self->indices, tiling->patch.run, LAST(digits), number - tiling->lead);
}

static ir_value *fetch_runs(const direct_block *self, const panel_chunk *chunks)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const direct_array *images = &self->found->images;
    const direct_panel *patch = &self->tiling->patch;
    const hlo_instruction *parameter = moved_parameter(images->instruction);
    const int size = self->found->chunk, each = patch->run * CHUNK_WORDS / size;
    ir_value *words = NEW_ARRAY(emitter->memory, ir_value, words_of_trip(patch));
    for (int i = 0; i < words_of_trip(patch); i++)
        words[i] = ir_integer(emitter->ir, HLO_U32, 0);
    for (int i = 0; i < patch->passes_in_trip * size; i++) {
        const panel_chunk *chunk = &chunks[i / size];
        expression pixel[DIRECT_AXES];
        pixel_of_run(self, chunk->line, 0, pixel);
        const panel_element first =
            find_in_patch(self, pixel, index_affine(indices, 1, chunk->along, i % size));
        const operand_source source =
            direct_source(indices, images, direct_point(indices, images, first.at));
        expression exists = index_both(indices, first.condition, source.condition);
        exists = index_both(indices, exists, chunk->exists);
        if (!exists->high)
            continue;
        const ir_value address = element_unchecked_address(
            emitter, emitter->operands[parameter->attributes->number], hlo_type_of(parameter),
            index_unconfine(indices, source.offset, &exists));
        tensor_load_or_zero(emitter->ir, address, each * (int)sizeof(uint32_t),
                            element_condition(emitter, exists), words + (ptrdiff_t)i * each);
    }
    return words;
}

/* One pixel's chunk, from the words of a pass. */
static void turn_pixel(const direct_block *self, const ir_value *words, int number,
                       ir_value chunk[CHUNK_WORDS])
{
    enum { LOWER_HALVES = 0x5410, UPPER_HALVES = 0x7632 };
    ir_builder *ir = self->emitter->ir;
    const ir_value halves = ir_integer(ir, HLO_U32, number % 2 ? UPPER_HALVES : LOWER_HALVES);
    const int run = self->tiling->patch.run;
    for (int i = 0; i < CHUNK_WORDS; i++, words += run)
        chunk[i] =
            self->found->chunk == CHUNK_WORDS
                ? words[number]
                : tensor_pick_bytes(ir, words[number / 2], words[(run + number) / 2], halves);
}

static void store_runs(const direct_block *self, const panel_chunk *chunks, const ir_value *words)
{
    index_context *indices = self->indices;
    const direct_panel *patch = &self->tiling->patch;
    const int64_t width = self->tiling->extents[AXIS_ACROSS];
    for (int i = 0; i < patch->passes_in_trip; i++, words += (ptrdiff_t)patch->run * CHUNK_WORDS)
        for (int number = 0; number < patch->run; number++) {
            expression pixel[DIRECT_AXES];
            pixel_of_run(self, chunks[i].line, number, pixel);
            ir_value chunk[CHUNK_WORDS];
            turn_pixel(self, words, number, chunk);
            expression offset = panel_offset(self, patch, patch_line(self, pixel), chunks[i].along);
            LLVMValueRef address = shared_address(self, offset);
            ELEMENT_IF (self->emitter, index_both(indices, chunks[i].exists,
                                                  index_below(indices, pixel[AXIS_ACROSS], width)))
                gpu_store(self->emitter->ir, address, chunk, CHUNK_WORDS);
        }
}

/* Registers for a patch that is fetched ahead, or none for any other. */
static carried_values make_room_ahead(const direct_block *self)
{
    const direct_panel *patch = &self->tiling->patch;
    const int count = patch->is_fetched_ahead ? words_of_trip(patch) : 0;
    ir_value *zeros = NEW_ARRAY(self->emitter->memory, ir_value, count);
    for (int i = 0; i < count; i++)
        zeros[i] = ir_integer(self->emitter->ir, HLO_U32, 0);
    return carry_values(self->emitter, zeros, count);
}

/* What is fetched ahead stops in its registers, until `store_fetched`. */
static void turn_patch(const direct_block *self, carried_values ahead)
{
    const direct_panel *patch = &self->tiling->patch;
    ELEMENT_IF (self->emitter, is_filling(self, patch))
        ELEMENT_FOR (self->emitter, loop, patch->trips) {
            const panel_chunk *chunks = chunks_of_trip(self, patch, loop.trip);
            const ir_value *words = fetch_runs(self, chunks);
            if (ahead.count)
                carried_set(self->emitter, ahead, words);
            else
                store_runs(self, chunks, words);
        }
}

static void store_fetched(const direct_block *self, carried_values ahead)
{
    const direct_panel *patch = &self->tiling->patch;
    ELEMENT_IF (self->emitter, is_filling(self, patch))
        store_runs(self, chunks_of_trip(self, patch, self->indices->zero),
                   carried_get(self->emitter, ahead));
}

/* Steps */

/* Copies go first, so that they are in flight while the other operand passes through registers. */
static void fill_stage(const direct_block *self, carried_values ahead)
{
    const direct_array *images = &self->found->images;
    const bool is_patch_first =
        self->config->vector ? ahead.count > 0 : images->copied_from != NULL;
    if (!self->config->kept_columns && !is_patch_first)
        fill_factor(self);
    if (self->config->vector)
        turn_patch(self, ahead);
    else
        fill_panel(self, (filling){images, &self->tiling->patch, find_pixel});
    if (!self->config->kept_columns && is_patch_first)
        fill_factor(self);
}

static expression enter_step(direct_block *self, step_starter *begin, expression step)
{
    step = element_alias(self->emitter, step, self->tiling->steps);
    self->stage = index_modulo(self->indices, step, self->config->stages);
    return begin(self, step);
}

/* A trip fills one stage and multiplies the oldest, so that each has its code only once. */
void run_steps(direct_block *self, step_starter *begin, void (*multiply)(const direct_block *self))
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const int64_t steps = self->tiling->steps;
    const int stages = self->config->stages;
    ELEMENT_FOR (emitter, loop, steps + stages - 1) {
        expression oldest = index_affine(indices, 1, loop.trip, 1 - stages);
        const carried_values ahead = make_room_ahead(self);
        ELEMENT_IF (emitter, index_below(indices, loop.trip, steps))
            ELEMENT_IF (emitter, enter_step(self, begin, loop.trip))
                fill_stage(self, ahead);
        tensor_commit_copies(emitter->ir);
        tensor_await_copies(emitter->ir, stages - 1);
        frame_barrier(self->at);
        ELEMENT_IF (emitter, index_below(indices, oldest, steps))
            ELEMENT_IF (emitter, enter_step(self, begin, oldest))
                multiply(self);
        if (ahead.count) {
            self->stage = index_modulo(indices, loop.trip, stages);
            ELEMENT_IF (emitter, index_below(indices, loop.trip, steps))
                store_fetched(self, ahead);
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
