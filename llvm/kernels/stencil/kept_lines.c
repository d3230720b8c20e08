/* The sweep for a filter that streams from memory, as in the gradient of a depthwise kernel.
 *
 * Each rung takes a line of the filter one trip after the rung above it, so the lines are handed
 * down in registers, and each is loaded and converted once. That leaves room for few warps. The
 * loads therefore run a trip ahead of the arithmetic, which hides their wait:
 *
 *     for each line of the input, and one more:
 *         start the loads of that line, and of the filter's
 *         for each rung whose window has the line before: take its steps
 *         hand the filter's lines down, and convert what has arrived */
#include "hlo/query.h"
#include "llvm/kernels/stencil/stencil.h"
#include "llvm/scalar.h"

typedef const index_expression *expression;

typedef struct {
    const stencil *tile;
    int steps;
    line_reads reads[2];
    expression is_input_there; /* and is not all padding */

    /* What the last trip loaded, and before that the filter's earlier lines. */
    ir_variable has_input;
    carried_values input;
    VECTOR(carried_values) weights;
} kept_lines;

/* Starts the loads that some elements are made from, unless their addresses depend on data. */
static void fetch(element_emitter *emitter, index_reads reads, bool *is_visited)
{
    const hlo_instruction *array = reads.items->array;
    if (is_visited[array->id])
        return;
    is_visited[array->id] = true;
    if (array->opcode == HLO_PARAMETER) {
        tile_layout layout = {0};
        FOR_EACH (read, &reads)
            PUSH(emitter->memory, &layout, read->point);
        if (!emitter->kernel->operand_is_written[array->attributes->number])
            element_fetch_ahead(emitter, array, layout);
        return;
    }
    const bool is_move =
        hlo_is_free_move(array) || array->opcode == HLO_SLICE || array->opcode == HLO_PAD;
    const int count =
        hlo_opcode_is(array->opcode, HLO_ELEMENTWISE) ? array->operands.count : is_move;
    for (int i = 0; i < count; i++) {
        index_reads earlier = {0};
        FOR_EACH (read, &reads)
            PUSH(emitter->memory, &earlier,
                 index_reads_of(emitter->indices, array, read->point, NULL).items[i]);
        fetch(emitter, earlier, is_visited);
    }
}

static carried_values carry_zeros(const stencil *tile, line_reads reads)
{
    ir_value *zeros = NEW_ARRAY(tile->emitter->memory, ir_value, reads.distinct.count);
    for (int i = 0; i < reads.distinct.count; i++)
        zeros[i] = ir_constant(tile->emitter->ir, hlo_accumulator_type(tile->hero), 0);
    return carry_values(tile->emitter, zeros, reads.distinct.count);
}

static void take_steps(const kept_lines *self, const rung *own, carried_values line)
{
    element_emitter *emitter = self->tile->emitter;
    const ir_value *input = carried_get(emitter, self->input),
                   *weights = carried_get(emitter, line);
    ir_value *totals = carried_get(emitter, own->totals);
    for (int step = 0; step < self->steps; step++)
        for (int point = 0; point < own->points.count; point++) {
            const int i = point * self->steps + step;
            const ir_value terms[] = {input[self->reads[0].places[i]],
                                      weights[self->reads[1].places[i]]};
            reduction_step(emitter, self->tile->hero, &totals[point], terms);
        }
    carried_set(emitter, own->totals, totals);
}

/* A line of one operand in the type of the totals, with zeros for its padding. */
static ir_value *receive(const kept_lines *self, int operand)
{
    element_emitter *emitter = self->tile->emitter;
    const index_reads reads = self->reads[operand].distinct;
    ir_value *values = emit_reads(self->tile, operand, reads);
    for (int i = 0; i < reads.count; i++) {
        expression is_inside =
            parts_of(emitter->indices, reads.items[i].condition, self->is_input_there, false);
        values[i] = element_choose(emitter, is_inside, values[i],
                                   ir_constant(emitter->ir, values[i].type, 0));
        values[i] = scalar_convert(emitter->ir, values[i], hlo_accumulator_type(self->tile->hero));
    }
    return values;
}

static void take_trip(const kept_lines *self, expression trip)
{
    const stencil *tile = self->tile;
    element_emitter *emitter = tile->emitter;
    index_context *indices = tile->indices;
    const stencil_axis down = tile->found->down;
    for (int i = 0; i < 2 && !tile->plane; i++)
        fetch(emitter, self->reads[i].distinct,
              NEW_ARRAY(emitter->memory, bool, tile->hero->parent->id_limit));
    ELEMENT_IF (emitter, as_condition(emitter, ir_get(emitter->ir, self->has_input))) {
        for (int row = 0; row < tile->rungs.count; row++) {
            const int64_t behind = row * down.stride;
            ELEMENT_IF (emitter, index_below(indices, index_affine(indices, 1, trip, -1 - behind),
                                             down.taps))
                take_steps(self, &tile->rungs.items[row], self->weights.items[behind]);
        }
    }
    for (int i = self->weights.count - 1; i > 0; i--)
        carried_set(emitter, self->weights.items[i],
                    carried_get(emitter, self->weights.items[i - 1]));
    carried_set(emitter, self->input, receive(self, 0));
    carried_set(emitter, self->weights.items[0], receive(self, 1));
    ir_set(emitter->ir, self->has_input, element_condition(emitter, self->is_input_there));
}

/* Takes the same steps of every line, from `first` on. */
static void sweep_down(const stencil *tile, expression first, int steps)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = tile->indices;
    const stencil_axis down = tile->found->down;
    const int64_t reach = (tile->rungs.count - 1) * down.stride, lines = down.taps + reach;
    expression number = index_variable(indices, lines), tap = index_variable(indices, down.taps);
    const index_reads input = reads_of_line(tile, first, steps, number);
    const index_reads weights = reads_in(tile, 1, tile->rungs.items[0].points,
                                         index_combine(indices, down.tap_steps, tap, first), steps);
    kept_lines self = {
        tile,
        steps,
        {without_repeats(emitter->memory, input), without_repeats(emitter->memory, weights)},
        shared_condition(indices, input)};
    self.has_input = ir_local(emitter->ir, ir_integer(emitter->ir, HLO_PRED, false));
    self.input = carry_zeros(tile, self.reads[0]);
    while (self.weights.count <= reach)
        PUSH(emitter->memory, &self.weights, carry_zeros(tile, self.reads[1]));
    ELEMENT_FOR (emitter, each, lines + 1) {
        element_bind(emitter, number,
                     element_index(emitter, index_confine(indices, each.trip, lines)));
        element_bind(emitter, tap,
                     element_index(emitter, index_confine(indices, each.trip, down.taps)));
        take_trip(&self, each.trip);
    }
}

void sweep_keeping_lines(const stencil *self)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = self->indices;
    const stencil_axis down = self->found->down;
    const int steps = self->found->steps, rest = (int)(down.tap_steps % steps);
    const int64_t plane_steps = down.taps * down.tap_steps;
    ELEMENT_FOR (emitter, plane, index_depth(self->hero) / plane_steps) {
        expression first = index_affine(indices, plane_steps, plane.trip, 0);
        ELEMENT_FOR (emitter, piece, down.tap_steps / steps)
            sweep_down(self, index_combine(indices, steps, piece.trip, first), steps);
        if (rest)
            sweep_down(self, index_affine(indices, 1, first, down.tap_steps - rest), rest);
    }
}
