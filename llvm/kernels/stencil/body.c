/* The stencil kernel: a thread makes a register tile of a window's results.
 *
 *     for each line of the input under the tile's windows, unless it is padding:
 *         load the line
 *         for each row of the tile whose window has the line:
 *             load that line of the filter, and take its steps for every column
 *     emit the outputs
 *
 * So an element is loaded and converted once for the whole tile. A small window is straight code
 * instead, with all its loads in flight together. */
#include "base/integer.h"
#include "hlo/query.h"
#include "llvm/kernels/stencil/stencil.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

/* The tile */

static const index_point *with_coordinate(index_context *indices, const index_point *point,
                                          int dimension, expression coordinate)
{
    expression coordinates[HLO_MAX_RANK];
    for (int i = 0; i < point->count; i++)
        coordinates[i] = i == dimension ? coordinate : point->items[i];
    return index_point_of(indices, coordinates, point->count);
}

/* The number of a thread's tile along each dimension. A team is fastest, and then the way down.
 * If a team's features have only a few tiles, as in a kernel's gradient, all of those come next. */
static const index_point *locate_tile(const stencil *self, expression thread)
{
    enum { FEW_TILES = 16 };
    index_context *indices = self->indices;
    const plan_kernel *kernel = self->emitter->kernel;
    const int minor = self->found->minor, down = self->found->down.dimension;
    const int team = kernel->config.team;
    hlo_list counts = {kernel->layout->stencil->counts, index_sizes(self->hero).count};
    if (kernel->config.planes)
        return index_delinearize(indices, thread, counts);
    const int64_t teams = counts.items[minor] / team;
    const hlo_list others = hlo_list_with(indices->memory, counts, minor, 1);
    expression of_team = index_divide(indices, thread, team);
    const index_point *tile;
    if (hlo_list_product(others) <= FEW_TILES) {
        tile = index_delinearize(indices, index_modulo(indices, of_team, hlo_list_product(others)),
                                 others);
        tile = with_coordinate(indices, tile, minor,
                               index_divide(indices, of_team, hlo_list_product(others)));
    } else if (down == NO_DIMENSION) {
        return index_delinearize(indices, thread, counts);
    } else {
        const int64_t height = counts.items[down];
        counts = hlo_list_with(indices->memory, counts, minor, teams);
        counts = hlo_list_with(indices->memory, counts, down, 1);
        tile = index_delinearize(indices, index_divide(indices, of_team, height), counts);
        tile = with_coordinate(indices, tile, down, index_modulo(indices, of_team, height));
    }
    return with_coordinate(
        indices, tile, minor,
        index_combine(indices, team, tile->items[minor], index_modulo(indices, thread, team)));
}

/* Where a tile starts: as a variable of its own, whose range shows which reads are never padding.
 */
static expression first_of_tile(const stencil *self, expression number, int64_t side, int64_t size)
{
    element_emitter *emitter = self->emitter;
    const int64_t unit = common_divisor(side, size), last = (size - side) / unit;
    ir_value first = element_index(emitter, index_affine(self->indices, side / unit, number, 0));
    if (size % side)
        first = ir_minimum(emitter->ir, first, ir_integer(emitter->ir, first.type, last));
    return index_affine(self->indices, unit, element_variable(emitter, first, last + 1), 0);
}

static void lay_out_points(stencil *self, expression thread)
{
    index_context *indices = self->indices;
    arena *memory = self->emitter->memory;
    const hlo_list sizes = index_sizes(self->hero);
    const hlo_list sides = {self->emitter->kernel->layout->stencil->sides, sizes.count};
    const index_point *tile = locate_tile(self, thread);
    expression firsts[HLO_MAX_RANK], at[HLO_MAX_RANK];
    for (int i = 0; i < sizes.count; i++)
        firsts[i] = first_of_tile(self, tile->items[i], sides.items[i], sizes.items[i]);

    const int rungs = self->found->sweeps_lines ? self->emitter->kernel->config.rows : 1;
    while (self->rungs.count < rungs)
        PUSH(memory, &self->rungs, (rung){0});
    for (int64_t number = 0; number < hlo_list_product(sides); number++) {
        const index_point *within =
            index_delinearize(indices, index_constant(indices, number), sides);
        expression is_own = indices->one;
        for (int i = 0; i < sizes.count; i++) {
            at[i] = index_combine(indices, 1, firsts[i], within->items[i]);
            if (within->items[i]->low < round_up(sizes.items[i], sides.items[i]) - sizes.items[i])
                is_own = index_both(
                    indices, is_own,
                    index_below(indices, tile->items[i], sizes.items[i] / sides.items[i]));
        }
        PUSH(memory, &self->points, index_point_of(indices, at, sizes.count));
        PUSH(memory, &self->is_own, is_own);
        const int64_t row = rungs > 1 ? within->items[self->found->down.dimension]->low : 0;
        PUSH(memory, &self->rungs.items[row].points, LAST(&self->points));
    }
}

/* Conditions */

static bool implies(expression condition, expression part)
{
    return condition == part ||
           (condition->kind == INDEX_BOTH &&
            (implies(condition->operand, part) || implies(condition->other, part)));
}

expression parts_of(index_context *indices, expression condition, expression other, bool are_shared)
{
    if (condition->kind != INDEX_BOTH)
        return implies(other, condition) == are_shared ? condition : indices->one;
    expression first = parts_of(indices, condition->operand, other, are_shared);
    return index_both(indices, first, parts_of(indices, condition->other, other, are_shared));
}

/* Steps */

line_reads without_repeats(arena *memory, index_reads reads)
{
    line_reads found = {.places = NEW_ARRAY(memory, int, reads.count)};
    for (int i = 0; i < reads.count; i++) {
        int place = 0;
        while (place < found.distinct.count &&
               (found.distinct.items[place].point != reads.items[i].point ||
                found.distinct.items[place].condition != reads.items[i].condition))
            place++;
        if (place == found.distinct.count)
            PUSH(memory, &found.distinct, reads.items[i]);
        found.places[i] = place;
    }
    return found;
}

index_reads reads_in(const stencil *self, int operand, tile_layout points, expression first,
                     int steps)
{
    index_reads reads = {0};
    FOR_EACH (point, &points)
        for (int step = 0; step < steps; step++)
            PUSH(self->emitter->memory, &reads,
                 index_reads_of(self->indices, self->hero, *point,
                                index_affine(self->indices, 1, first, step))
                     .items[operand]);
    return reads;
}

ir_value *emit_reads(const stencil *self, int operand, index_reads reads)
{
    if (self->plane)
        return load_staged(self, operand, reads);
    tile_layout layout = {0};
    FOR_EACH (read, &reads)
        PUSH(self->emitter->memory, &layout, read->point);
    return element_emit(self->emitter, hlo_operand(self->hero, operand), layout);
}

/* The input's part in a trip. A convolution's has its zeros already; any other skips its padding.
 */
typedef struct {
    int steps;
    index_reads reads;
    VECTOR(ir_value *) operands;
} line;

static void load_line(const stencil *self, line *input, expression known)
{
    element_emitter *emitter = self->emitter;
    const bool is_filter = self->hero->opcode == HLO_CONVOLUTION;
    for (int i = 0; i < hlo_result_count(self->hero); i++)
        PUSH(emitter->memory, &input->operands, emit_reads(self, i, input->reads));
    for (int i = 0; i < input->reads.count; i++) {
        expression *condition = &input->reads.items[i].condition;
        *condition = parts_of(self->indices, *condition, known, false);
        ir_value *value = &input->operands.items[0][i];
        if (is_filter && *condition != self->indices->zero) {
            *value = element_choose(emitter, *condition, *value,
                                    ir_constant(emitter->ir, value->type, 0));
            *condition = self->indices->one;
        }
    }
}

static void take_steps(const stencil *self, const rung *own, const line *input, expression first)
{
    element_emitter *emitter = self->emitter;
    const int results = hlo_result_count(self->hero);
    const ir_value *weights =
        self->hero->opcode == HLO_CONVOLUTION
            ? emit_reads(self, 1, reads_in(self, 1, own->points, first, input->steps))
            : NULL;
    ir_value *totals = carried_get(emitter, own->totals);
    ir_value *terms = NEW_ARRAY(emitter->memory, ir_value, results + 1);
    for (int step = 0; step < input->steps; step++)
        for (int point = 0; point < own->points.count; point++) {
            const int i = point * input->steps + step;
            for (int j = 0; j < results; j++)
                terms[j] = input->operands.items[j][i];
            if (weights)
                terms[1] = weights[i];
            ir_value *total = totals + (ptrdiff_t)point * results;
            ir_value *next = COPY_ARRAY(emitter->memory, total, results);
            reduction_step(emitter, self->hero, next, terms);
            for (int j = 0; j < results; j++)
                total[j] =
                    element_choose(emitter, input->reads.items[i].condition, next[j], total[j]);
        }
    carried_set(emitter, own->totals, totals);
}

/* The way down, as the loops see it. If they do not sweep lines, there is one of all the steps. */
static stencil_axis swept_axis(const stencil *self)
{
    return self->found->sweeps_lines
               ? self->found->down
               : (stencil_axis){NO_DIMENSION, 1, 1, 1, 1, index_depth(self->hero)};
}

/* With several rungs, the line is found as a row of results and a tap, of which the row may lie
 * outside the tile. */
index_reads reads_of_line(const stencil *self, expression first, int steps, expression number)
{
    index_context *indices = self->indices;
    const stencil_axis down = swept_axis(self);
    const bool is_shared = self->rungs.count > 1;
    tile_layout points = {0};
    FOR_EACH (point, &self->rungs.items[0].points)
        PUSH(self->emitter->memory, &points,
             is_shared ? with_coordinate(indices, *point, down.dimension,
                                         index_combine(indices, 1, (*point)->items[down.dimension],
                                                       index_divide(indices, number, down.stride)))
                       : *point);
    expression tap = is_shared ? index_modulo(indices, number, down.stride) : number;
    return reads_in(self, 0, points, index_combine(indices, down.tap_steps, tap, first), steps);
}

expression shared_condition(index_context *indices, index_reads reads)
{
    expression shared = reads.items[0].condition;
    FOR_EACH (read, &reads)
        shared = parts_of(indices, shared, read->condition, true);
    return shared;
}

static void take_trip(const stencil *self, expression first, int steps, expression number)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const stencil_axis down = swept_axis(self);
    const bool is_shared = self->rungs.count > 1;
    line input = {steps, reads_of_line(self, first, steps, number)};
    expression is_needed = shared_condition(indices, input.reads);
    ELEMENT_IF (emitter, is_needed) {
        load_line(self, &input, is_needed);
        for (int row = 0; row < self->rungs.count; row++) {
            expression tap = index_affine(indices, 1, number, -row * down.stride);
            ELEMENT_IF (emitter, index_below(indices, tap, down.taps)) {
                expression inside = is_shared ? element_alias(emitter, tap, down.taps) : tap;
                take_steps(self, &self->rungs.items[row], &input,
                           index_combine(indices, down.tap_steps, inside, first));
            }
        }
    }
}

static void sweep(const stencil *self)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const stencil_axis down = swept_axis(self);
    const int steps = self->found->steps, rest = (int)(down.tap_steps % steps);
    const int64_t plane_steps = down.taps * down.tap_steps;
    ELEMENT_FOR (emitter, plane, index_depth(self->hero) / plane_steps) {
        expression first = index_affine(indices, plane_steps, plane.trip, 0);
        ELEMENT_FOR (emitter, each, down.taps + (self->rungs.count - 1) * down.stride) {
            ELEMENT_FOR (emitter, piece, down.tap_steps / steps)
                take_trip(self, index_combine(indices, steps, piece.trip, first), steps, each.trip);
            if (rest)
                take_trip(self, index_affine(indices, 1, first, down.tap_steps - rest), rest,
                          each.trip);
        }
    }
}

/* The same order with no loop or branch, so that each weight is loaded once for the whole tile. */
static void sweep_straight(const stencil *self)
{
    index_context *indices = self->indices;
    const stencil_axis down = swept_axis(self);
    const int64_t lines = down.taps + (self->rungs.count - 1) * down.stride;
    for (int64_t plane = 0; plane < index_depth(self->hero); plane += down.taps * down.tap_steps)
        for (int64_t number = 0; number < lines; number++) {
            line input = {(int)down.tap_steps,
                          reads_of_line(self, index_constant(indices, plane), (int)down.tap_steps,
                                        index_constant(indices, number))};
            if (shared_condition(indices, input.reads) == indices->zero)
                continue;
            load_line(self, &input, indices->one);
            for (int row = 0; row < self->rungs.count; row++) {
                const int64_t tap = number - row * down.stride;
                if (tap >= 0 && tap < down.taps)
                    take_steps(self, &self->rungs.items[row], &input,
                               index_constant(indices, plane + tap * down.tap_steps));
            }
        }
}

/* LLVM would sink the whole sum of a result that may not be stored past all the loads, whose values
 * would then spill. A narrow total is pinned as the word that holds it. */
static void pin_totals(ir_builder *ir, ir_value *totals, int count)
{
    ir_value *words = COPY_ARRAY(ir->memory, totals, count);
    for (int i = 0; i < count; i++)
        if (hlo_type_bits(totals[i].type) < 32)
            words[i] = ir_resize(ir, totals[i], hlo_is_float(totals[i].type) ? HLO_F32 : HLO_U32);
    tensor_pin(ir, words, count);
    for (int i = 0; i < count; i++)
        totals[i] = ir_resize(ir, words[i], totals[i].type);
}

static void make_windows(stencil *self)
{
    element_emitter *emitter = self->emitter;
    const int results = hlo_result_count(self->hero);
    const ir_value *start = reduction_start(emitter, self->hero);
    FOR_EACH (each, &self->rungs) {
        ir_value *totals = NEW_ARRAY(emitter->memory, ir_value, each->points.count * results);
        for (int i = 0; i < each->points.count * results; i++)
            totals[i] = start[i % results];
        each->totals = carry_values(emitter, totals, each->points.count * results);
    }
    const kernel_config *config = &emitter->kernel->config;
    (config->kept_lines ? sweep_keeping_lines : config->unroll ? sweep_straight : sweep)(self);
    FOR_EACH (each, &self->rungs) {
        ir_value *totals = carried_get(emitter, each->totals);

        if (config->unroll && emitter->kernel->layout->overhangs)
            pin_totals(emitter->ir, totals, each->totals.count);
        for (int i = 0; i < each->totals.count; i++)
            totals[i] = reduction_finish(emitter->ir, self->hero, totals[i]);
        element_define(emitter, self->hero, each->points, totals);
    }
}

expressions offsets_of(const stencil *self, tile_layout points)
{
    expressions offsets = {0};
    FOR_EACH (point, &points)
        PUSH(self->emitter->memory, &offsets,
             index_linearize(self->indices, *point, index_sizes(self->hero)));
    return offsets;
}

static stencil begin_stencil(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    const kernel_problem *problem = &emitter->kernel->layout->problem;
    stencil_findings *found = NEW(emitter->memory, stencil_findings);
    *found = stencil_as_configured(problem, &emitter->kernel->config);
    return (stencil){emitter, emitter->indices, problem->heroes.items[0], found, .at = at};
}

static void emit_block(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    stencil self = begin_stencil(at);
    const int64_t threads = emitter->kernel->layout->stencil->threads;
    expression in_grid =
        index_combine(self.indices, emitter->kernel->threads, at->block, at->thread);
    ELEMENT_IF (emitter, index_below(self.indices, in_grid, threads)) {
        lay_out_points(&self, element_variable(emitter, element_index(emitter, in_grid), threads));
        const expressions offsets = offsets_of(&self, self.points);
        ELEMENT_IF (emitter, frame_may_need_any(at, offsets)) {
            make_windows(&self);
            emit_outputs_at(at, offsets, self.is_own.items);
        }
    }
}

static expression span_planes(const kernel_frame *at, expression block, index_spans *spans)
{
    const plan_kernel *kernel = at->emitter->kernel;
    const int64_t count =
        kernel->config.planes * kernel->layout->stencil->staged[STENCIL_RESULTS].size;
    return add_span(at->emitter, spans, index_affine(at->emitter->indices, count, block, 0), count);
}

static void list_planes(const kernel_frame *at, expression block, made_elements *made)
{
    frame_add_outputs(at, span_planes(at, block, &made->spans), made);
}

static void emit_block_of_planes(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    const plan_kernel *kernel = emitter->kernel;
    stencil self = begin_stencil(at);
    const int64_t tiles = tiles_in_plane(self.found, &kernel->config),
                  busy = kernel->config.planes * tiles;
    index_spans spans = {0};
    expression offset = span_planes(at, at->block, &spans);
    ELEMENT_IF (emitter, frame_may_need(at, offset, spans)) {
        stage_operands(&self);
        ELEMENT_IF (emitter, index_below(self.indices, at->thread, busy)) {
            expression thread = element_variable(emitter, element_index(emitter, at->thread), busy);
            self.plane = index_divide(self.indices, thread, tiles);
            lay_out_points(&self, index_combine(self.indices, busy, at->block, thread));
            make_windows(&self);
            stage_results(&self);
        }
        emit_staged_outputs(&self);
    }
}

/* The last tile along a dimension that they do not divide starts early, and counts as anywhere. */
static void list_tile(const kernel_frame *at, expression thread, made_elements *made)
{
    element_emitter *emitter = at->emitter;
    const kernel_layout *layout = emitter->kernel->layout;
    const stencil self = begin_stencil(at);
    const hlo_list sizes = index_sizes(self.hero);
    const index_point *tile = locate_tile(&self, thread);
    expression offset = self.indices->zero;
    for (int i = 0; i < sizes.count; i++) {
        const int64_t side = layout->stencil->sides[i], size = sizes.items[i];
        expression first = index_affine(self.indices, size % side ? 0 : side, tile->items[i], 0);
        offset = index_combine(self.indices, size, offset,
                               add_span(emitter, &made->spans, first, size % side ? size : side));
    }
    frame_add_outputs(at, offset, made);
}

void emit_stencil_body(const kernel_frame *at)
{
    const plan_kernel *kernel = at->emitter->kernel;
    const block_work of_tiles = {kernel->layout->stencil->threads, kernel->threads, list_tile,
                                 emit_block};
    const block_work of_planes = {kernel->layout->stencil->blocks, 1, list_planes,
                                  emit_block_of_planes};
    frame_take_turns(at, kernel->config.planes ? of_planes : of_tiles);
}
