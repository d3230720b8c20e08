/* A block's elements are given symbolic positions, and followed through the index maps.
 *
 * Which work a block has is not stated here. Each kind's layout has functions for that, which its
 * emitter calls too. Work past the end of an array is left out: a thread there takes a copy of
 * something in its own block's slice. */
#include "base/integer.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "kernel/attention/layout.h"
#include "kernel/gemm/layout.h"
#include "kernel/gemm/phases.h"
#include "kernel/live.h"
#include "kernel/loop/layout.h"
#include "kernel/matrix/bands.h"
#include "kernel/row/layout.h"
#include "kernel/slices/slices.h"

typedef const index_expression *expression;

enum { MOST_POINTS = 32 }; /* of one instruction */

/* What a block needs of an instruction. */
typedef struct {
    touched_points touched;
    bool is_anywhere;
    bool is_placed; /* the kind has said what it reads */
} reach;

typedef struct {
    arena *memory;
    index_context *indices;
    const plan_kernel *kernel;
    const kernel_problem *problem;
    expression block, trip;
    bool is_by_trips;
    reach *reaches; /* by instruction id */
    reach *stores;  /* by output */
} slicer;

/* NULL stands for any point. */
static void add_point(const slicer *self, reach *wanted, const index_point *point)
{
    FOR_EACH (known, &wanted->touched.points)
        if (*known == point)
            return;
    if (point && wanted->touched.points.count < MOST_POINTS)
        PUSH(self->memory, &wanted->touched.points, point);
    else
        wanted->is_anywhere = true;
}

static void want(const slicer *self, const hlo_instruction *array, const index_point *point)
{
    add_point(self, &self->reaches[array->id], point);
}

/* An update that rides puts its elements where its indices say. */
static void store_at(const slicer *self, int number, const index_point *point)
{
    const hlo_instruction *update = update_of_output(self->problem, number);
    want(self, self->problem->outputs.items[number], point);
    add_point(self, &self->stores[number],
              update ? index_target_of(self->indices, update, point).point : point);
}

/* One of `count` positions from `first` on. */
static expression one_of(const slicer *self, expression first, int64_t count)
{
    return index_combine(self->indices, 1, first, index_variable(self->indices, count));
}

/* Leaves out the work past an end. */
static expression below(const slicer *self, expression x, int64_t limit)
{
    return x->high < limit ? x : index_alias(self->indices, x, limit);
}

/* Loops, rows and columns */

/* The elements after the last whole vector have a thread each, and so are out of step. */
static bool place_loop(const slicer *self)
{
    index_context *indices = self->indices;
    const kernel_layout *layout = self->kernel->layout;
    REQUIRE(!layout->loop && self->problem->elements % layout->vector == 0);
    expression thread = flat_thread(indices, self->kernel, self->block,
                                    index_variable(indices, self->kernel->threads));
    thread = below(self, thread, self->problem->elements / layout->vector);
    expression offset = one_of(self, flat_offset(indices, layout->vector, thread), layout->vector);
    for (int i = 0; i < self->problem->outputs.count; i++)
        store_at(self, i,
                 index_delinearize(indices, offset, hlo_sizes(self->problem->outputs.items[i])));
    return true;
}

static void place_row(const slicer *self, expression row, expression column)
{
    index_context *indices = self->indices;
    const kernel_problem *problem = self->problem;
    FOR_EACH (hero, &problem->heroes) {
        self->reaches[(*hero)->id].is_placed = true;
        for (int i = 0; i < (*hero)->operands.count; i++)
            want(self, hlo_operand(*hero, i),
                 i < hlo_result_count(*hero) ? row_term_point(indices, *hero, row, column) : NULL);
    }
    for (int i = 0; i < problem->outputs.count; i++) {
        const hlo_instruction *output = problem->outputs.items[i];
        store_at(self, i,
                 row_point(indices, problem->heroes.items[0],
                           row_extent_of(problem->findings.row, output), output, row, column));
    }
}

static expression column_in_trip(const slicer *self)
{
    index_context *indices = self->indices;
    const row_tiling *tiling = self->kernel->layout->row;
    expression run =
        row_run_of(indices, tiling, self->trip, index_variable(indices, tiling->team.count),
                   index_variable(indices, tiling->vectors));
    run = below(self, run, tiling->runs);
    return one_of(self, index_affine(indices, tiling->width, run, 0), tiling->width);
}

static bool place_rows(const slicer *self)
{
    index_context *indices = self->indices;
    const row_findings *found = self->problem->findings.row;
    const row_tiling *tiling = self->kernel->layout->row;
    REQUIRE(!found->cross_reduces.count && !found->vector_outputs.count);
    expression group = row_block_at(indices, self->kernel, self->block, indices->zero).group;
    expression number =
        row_team_of(indices, tiling, group, index_variable(indices, tiling->team.teams));
    number = below(self, number, found->rows / tiling->height);
    expression column =
        self->is_by_trips ? column_in_trip(self) : index_variable(indices, found->length);
    for (int i = 0; i < tiling->height; i++)
        place_row(self, row_of_team(indices, found, tiling->height, number, i), column);
    return true;
}

/* GEMMs and attention */

/* Where the last group is shorter, a tile may be any of its own group's. */
static tile_place place_of_tile(const slicer *self, tile_order order, expression number)
{
    if (has_whole_groups(order))
        return place_in_order(self->indices, order, number);
    expression first = group_in_order(self->indices, order, number).row;
    return (tile_place){below(self, one_of(self, first, order.group), order.down),
                        index_variable(self->indices, order.across)};
}

static expression line_of_tile(const slicer *self, expression first, int64_t count, int64_t lines)
{
    return below(self, one_of(self, first, minimum(count, lines)), lines);
}

static expression nearest_in_range(const slicer *self, expression x)
{
    if (x->kind == INDEX_CLAMP)
        return index_alias(self->indices, x->operand, x->last + 1);
    if (x->kind != INDEX_SUM)
        return x;
    expression sum = index_constant(self->indices, x->constant);
    FOR_EACH (term, &x->terms)
        sum = index_combine(self->indices, term->coefficient, nearest_in_range(self, term->atom),
                            sum);
    return sum;
}

/* A copy reads nothing for a convolution's padding, where a load would be confined to some element.
 * Raw rows have their scales read ahead, and shared taps a halo, so those may read anything. */
static void read_panel(const slicer *self, const matrix_operand *operand, const panel_plan *panel,
                       operand_place place)
{
    const index_read read = operand_read(self->indices, operand, place);
    const index_point *point = read.point;
    if (panel->fill == LOAD_TMA || panel->fill == LOAD_CP_ASYNC) {
        expression coordinates[HLO_MAX_RANK];
        for (int i = 0; i < point->count; i++)
            coordinates[i] = nearest_in_range(self, point->items[i]);
        point = index_point_of(self->indices, coordinates, point->count);
    }
    want(self, read.array, panel->operand == operand ? point : NULL);
}

static void store_products(const slicer *self, const matrix_outputs *outputs, expression batch,
                           expression row, expression column)
{
    const index_point *point = product_point(self->indices, outputs, batch, row, column);
    FOR_EACH (position, &outputs->positions)
        store_at(
            self, *position,
            output_point(self->indices, outputs, self->problem->outputs.items[*position], point));
}

/* A tile that has no band of a section is given the nearest. A team with no band of its own may
 * read the operands of any. */
static void store_bands(const slicer *self, const band_plan *plan, expression vector,
                        expression line)
{
    index_context *indices = self->indices;
    expression band = index_divide(indices, line, plan->width);
    FOR_EACH (section, &plan->sections) {
        expression number = number_in_section(indices, section, band);
        const band_place place = {section, vector, index_alias(indices, number, section->count)};
        FOR_EACH (position, &section->positions) {
            const hlo_instruction *output = self->problem->outputs.items[*position];
            expression element = index_variable(indices, elements_in_band(plan, section, output));
            store_at(self, *position, band_point(indices, plan, place, output, element));
            want(self, output, NULL);
        }
    }
}

static expression depth_of_split(const slicer *self, expression split)
{
    const gemm_findings *found = self->problem->findings.gemm;
    const kernel_config *config = &self->kernel->config;
    const hlo_instruction *product = found->operands->product;
    if (self->kernel->layout->gemm->whole_tiles || product->opcode != HLO_DOT ||
        product->attributes->live_terms.count)
        return index_variable(self->indices, found->operands->depth);
    const int64_t steps = ceiling_divide(gemm_step_count(found, config), config->splits) +
                          steps_read_in_vain(&self->kernel->layout->gemm->pipeline);
    expression first = gemm_first_step(self->indices, self->kernel, split);
    first = index_affine(self->indices, config->depth, first, 0);
    return line_of_tile(self, first, steps * config->depth, found->operands->depth);
}

/* The whole tiles come first. */
static gemm_split tile_of_turn(const slicer *self)
{
    index_context *indices = self->indices;
    const gemm_tiling *tiling = self->kernel->layout->gemm;
    if (!tiling->split_tiles)
        return (gemm_split){self->block, indices->zero};
    if (!tiling->whole_tiles)
        return gemm_split_at(indices, self->kernel, self->block);
    expression later = index_affine(indices, 1, self->block, -tiling->whole_tiles);
    gemm_split turn = gemm_split_at(
        indices, self->kernel, index_alias(indices, later, tiling->turns - tiling->whole_tiles));
    turn.tile =
        index_combine(indices, 1, below(self, self->block, tiling->whole_tiles + 1), turn.tile);
    return turn;
}

/* A run's tiles are in the plain order, and it may split other ones than the bounds do. */
static bool has_known_turns(const plan_kernel *kernel)
{
    const gemm_tiling *tiling = kernel->layout->gemm;
    return tiling->splittable_tiles == tiling->split_tiles &&
           !interleaves_phases(&kernel->layout->problem, &kernel->config) &&
           !rank_phases(&kernel->layout->problem, &kernel->config).count &&
           !(kernel->keeps_tile_order && tiling->stacked_batches > 1);
}

/* Any of a tile's splits may be the one to store it. */
static bool place_gemm(const slicer *self)
{
    index_context *indices = self->indices;
    const plan_kernel *kernel = self->kernel;
    const gemm_findings *found = self->problem->findings.gemm;
    const gemm_tiling *tiling = kernel->layout->gemm;
    REQUIRE(!found->scaled && !found->guards[0] && !found->outputs.runs.count &&
            has_known_turns(kernel));
    const gemm_split turn = tile_of_turn(self);
    const tile_place place = place_of_tile(self, gemm_tile_order(kernel), turn.tile);
    const gemm_corner corner = gemm_corner_at(indices, kernel, turn.tile, place, indices->zero);
    expression row = line_of_tile(self, corner.row, kernel->config.rows, found->operands->lines);
    expression column =
        line_of_tile(self, corner.column, kernel->config.columns, found->operands[1].lines);
    expression depth = depth_of_split(self, turn.split);
    for (int i = 0; i <= found->outputs.products.count; i++) {
        const matrix_operand *operand = &found->operands[i];
        self->reaches[operand->product->id].is_placed = true;
        read_panel(self, operand, &tiling->pipeline.panels[i],
                   (operand_place){corner.batch, i ? column : row, depth});
    }
    if (kernel->config.resident_vectors) { /* a short split makes as many steps as a long one */
        const matrix_operand *vectors = &found->operands[tiling->resident.operand];
        want(self, hlo_operand(vectors->product, vectors->side), NULL);
    }
    if (!found->outputs.bands)
        store_products(self, &found->outputs, corner.batch, row, column);
    else if (has_lines_as_rows(&found->outputs))
        store_bands(self, found->outputs.bands, column, row);
    else
        store_bands(self, found->outputs.bands, row, column);
    return true;
}

static void read_matrix(const slicer *self, const matrix_operand *operand, expression batch,
                        expression line)
{
    const operand_place place = {batch, line ? line : index_variable(self->indices, operand->lines),
                                 index_variable(self->indices, operand->depth)};
    const index_read read = operand_read(self->indices, operand, place);
    want(self, read.array, read.point);
}

static bool follows_scores(const attention_findings *found, const hlo_instruction *x)
{
    return found->is_swept[x->id] || found->is_late[x->id] || has_instruction(found->scores, x) ||
           has_instruction(found->sinks, x);
}

/* A mask, a bias and the like are also read to find the steps that are open. */
static void read_beside_scores(const slicer *self, const attention_findings *found)
{
    HLO_FOR_EACH_INSTRUCTION (each, self->problem->computation) {
        if (!follows_scores(found, each))
            continue;
        self->reaches[each->id].is_placed = true;
        if (has_instruction(found->scores, each) || has_instruction(found->products, each))
            continue;
        FOR_EACH (operand, &each->operands)
            want(self, *operand, NULL);
    }
}

/* The keys that a split takes depend on the mask, so it is given all of its member's. */
static bool place_attention(const slicer *self)
{
    index_context *indices = self->indices;
    const plan_kernel *kernel = self->kernel;
    const attention_findings *found = self->problem->findings.attention;
    const tile_order order = attention_tile_order(kernel);
    REQUIRE(!found->column_product && !found->batch_sum && !found->stored.count &&
            !(kernel->keeps_tile_order && kernel->layout->attention->batch_period));
    expression job = attention_job_at(indices, kernel, self->block).job;
    const attention_corner corner =
        attention_corner_at(indices, kernel, place_of_tile(self, order, job));
    expression row = line_of_tile(self, corner.row, kernel->config.rows, found->row_count);
    read_beside_scores(self, found);
    for (int i = 0; i < found->scores.count; i++) {
        read_matrix(self, &found->own[i], corner.batch, row);
        read_matrix(self, &found->keys[i], corner.batch, NULL);
    }
    for (int i = 0; i < found->products.count; i++) {
        read_matrix(self, &found->values[i], corner.batch, NULL);
        store_products(self, &found->outputs[i], corner.batch, row,
                       index_variable(indices, found->values[i].lines));
    }
    return true;
}

/* All kinds */

static bool place_blocks(const slicer *self)
{
    const plan_kernel *kernel = self->kernel;
    REQUIRE((!kernel->most_blocks || kernel->is_specialised) && !kernel->layout->turns &&
            !renumbers_tiles(kernel) && !config_has_clusters(&kernel->config));
    switch (self->problem->kind) {
    case KERNEL_LOOP: return place_loop(self);
    case KERNEL_ROW:
    case KERNEL_COLUMN: return place_rows(self);
    case KERNEL_GEMM: return place_gemm(self);
    case KERNEL_ATTENTION: return place_attention(self);
    default: return false;
    }
}

/* It goes only through instructions whose reads depend on no data. */
static void follow(const slicer *self, const hlo_instruction *instruction)
{
    const reach *wanted = &self->reaches[instruction->id];
    if (wanted->is_placed || (!wanted->touched.points.count && !wanted->is_anywhere))
        return;
    const bool is_plain = hlo_opcode_is(instruction->opcode, HLO_ELEMENTWISE) ||
                          hlo_is_free_move(instruction) || instruction->opcode == HLO_SLICE ||
                          instruction->opcode == HLO_CONCATENATE;
    if (wanted->is_anywhere || !is_plain) {
        FOR_EACH (operand, &instruction->operands)
            want(self, *operand, NULL);
        return;
    }
    FOR_EACH (point, &wanted->touched.points) {
        const index_reads reads = index_reads_of(self->indices, instruction, *point, NULL);
        FOR_EACH (read, &reads)
            want(self, read->array, read->point);
    }
}

static touched_points touched_of(const hlo_instruction *array, reach used)
{
    const hlo_type type = hlo_type_of(array);
    used.touched.array = array;
    if (used.is_anywhere || (hlo_type_bits(type) < 8 && type != HLO_PRED))
        used.touched.points.count = 0;
    return used.touched;
}

static void follow_all(const slicer *self, touched_points *arrays)
{
    const kernel_problem *problem = self->problem;
    for (int i = 0; i < problem->outputs.count; i++)
        if (update_of_output(problem, i))
            FOR_EACH (operand, &update_of_output(problem, i)->operands)
                if (*operand != problem->outputs.items[i])
                    want(self, *operand, NULL);
    const hlo_instructions order = hlo_post_order(self->memory, problem->computation);
    for (int i = order.count - 1; i >= 0; i--)
        follow(self, order.items[i]);
    FOR_EACH (parameter, &problem->computation->parameters)
        *arrays++ = touched_of(*parameter, self->reaches[(*parameter)->id]);
    for (int i = 0; i < problem->outputs.count; i++) {
        const hlo_instruction *update = update_of_output(problem, i);
        arrays[i] = touched_of(update ? update : problem->outputs.items[i], self->stores[i]);
    }
}

static const kernel_slices *trace_blocks(arena *memory, const plan_kernel *kernel, bool is_by_trips)
{
    const kernel_problem *problem = &kernel->layout->problem;
    index_context *indices = index_context_create(memory);
    const slicer self = {
        .memory = memory,
        .indices = indices,
        .kernel = kernel,
        .problem = problem,
        .block = index_variable(indices, maximum(kernel->blocks, kernel->most_blocks)),
        .trip = index_variable(indices, is_by_trips ? row_all_trips(kernel->layout->row) : 1),
        .is_by_trips = is_by_trips,
        .reaches = NEW_ARRAY(memory, reach, problem->computation->id_limit),
        .stores = NEW_ARRAY(memory, reach, problem->outputs.count)};
    const int count = kernel->operand_count + kernel->output_count;
    const kernel_slices slices = {indices, self.block, self.trip,
                                  NEW_ARRAY(memory, touched_points, count), count};
    if (place_blocks(&self))
        follow_all(&self, slices.arrays);
    return COPY_ARRAY(memory, &slices, 1);
}

const kernel_slices *trace_slices(arena *memory, const plan_kernel *kernel)
{
    return trace_blocks(memory, kernel, false);
}

const kernel_slices *trace_slices_by_trips(arena *memory, const plan_kernel *kernel)
{
    return trace_blocks(memory, kernel, true);
}

int64_t turn_of_block(const plan_kernel *kernel, int64_t block, int64_t round)
{
    const bool goes_back = kernel->layout->problem.kind == KERNEL_ATTENTION && round % 2;
    return round * kernel->blocks + (goes_back ? kernel->blocks - 1 - block : block);
}

bool has_separate_trips(const plan_kernel *kernel)
{
    const kernel_problem *problem = &kernel->layout->problem;
    REQUIRE(problem->kind == KERNEL_ROW || problem->kind == KERNEL_COLUMN);
    const row_tiling *tiling = kernel->layout->row;
    return row_may_split(problem->findings.row) && tiling->team.splits == 1 && tiling->trips &&
           !tiling->edge_elements;
}
