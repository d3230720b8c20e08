/* An epilogue by bands: see kernel/matrix/bands.h. */
#include "kernel/matrix/bands.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "llvm/element/ahead.h"
#include "llvm/kernels/matrix/epilogue.h"
#include "llvm/kernels/team.h"
#include "llvm/scalar.h"

typedef const index_expression *expression;

/* A team's band in one section and one round. A warp takes part, or stays out, as a whole. */
typedef struct {
    band_place place;
    expression exists, has_warp_any;
} band_job;

typedef VECTOR(band_job) band_jobs;

struct band_writer {
    const pipeline *pipeline;
    element_emitter *emitter;
    const epilogue *work;
    const band_plan *plan;
    const hlo_shape *staged;
    int64_t tile_vectors, tile_lines, rounds; /* the lines are those of whole bands */
    team_tiling teams;
    team team;
    expression run, has_run; /* of the band, for this lane; one that has none repeats another's */
    band_jobs unrolled;
};

static const index_point *staged_point(const band_writer *self, int product, expression vector,
                                       expression line)
{
    index_context *indices = self->emitter->indices;
    const expression coordinates[] = {index_constant(indices, product), vector, line};
    return index_point_of(indices, coordinates, COUNT_OF(coordinates));
}

/* Raw rows may come in another order: see `warp_tile_line`. */
static expression row_of_sum(const warp_tile *tile, int element)
{
    index_context *indices = tile->emitter->indices;
    if (!tile->lines_in_word)
        return warp_tile_row(tile, element);
    const int fragment = element / FRAGMENT_ELEMENTS / tile->across;
    return warp_tile_line(
        tile, index_affine(indices, 1, tile->row, (int64_t)fragment * tile->row_step),
        index_affine(indices, 2, index_divide(indices, tile->lane, 4), element / 2 % 2));
}

/* In pairs. If an accumulator is converted alone, ptxas takes the main loop's wgmma one by one. */
static const ir_value *round_sums(const band_writer *self, const warp_tile *tile)
{
    ir_value *sums = carried_get(self->emitter, tile->sums);
    for (int i = 0; i < tile->sums.count; i++)
        sums[i] = ir_reinterpret(self->emitter->ir, sums[i], self->staged->type);
    scalar_round(self->emitter->ir, sums, tile->sums.count);
    return sums;
}

/* The sums of a vector that does not exist are left out. Those with one condition go together. */
static void stage_sums(const band_writer *self, int product)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = emitter->indices;
    const warp_tile *tile = &self->work->tiles[product];
    const bool is_row_a_line = has_lines_as_rows(self->work->outputs);
    expression *conditions = NEW_ARRAY(emitter->memory, expression, tile->sums.count);
    const index_point **points = NEW_ARRAY(emitter->memory, const index_point *, tile->sums.count);
    for (int i = 0; i < tile->sums.count; i++) {
        const expression at[] = {row_of_sum(tile, i), warp_tile_column(tile, i)};
        conditions[i] = index_below(indices, at[is_row_a_line], self->tile_vectors);
        points[i] = staged_point(self, product, at[is_row_a_line], at[!is_row_a_line]);
    }
    const ir_value *rounded = round_sums(self, tile);
    for (int first = 0; first < tile->sums.count; first++) {
        expression condition = conditions[first];
        if (!condition || !condition->high)
            continue;
        tile_layout layout = {0};
        VECTOR(ir_value) sums = {0};
        for (int i = first; i < tile->sums.count; i++) {
            if (conditions[i] != condition)
                continue;
            conditions[i] = NULL;
            PUSH(emitter->memory, &layout, points[i]);
            PUSH(emitter->memory, &sums, rounded[i]);
        }
        ELEMENT_IF (emitter, condition)
            element_store(emitter, self->work->staging, self->staged, layout, NULL, sums.items);
    }
}

/* A team with no band of its own reads some other part of the tile, and stores nothing. */
static const index_point *staged_result(const band_writer *self, int product,
                                        const index_point *result)
{
    index_context *indices = self->emitter->indices;
    expression vector, line;
    locate_result(indices, self->work->outputs, result, &vector, &line);
    return staged_point(self, product, index_modulo(indices, vector, self->tile_vectors),
                        index_modulo(indices, line, self->tile_lines));
}

/* Loads the results of the products that some elements of an array are made from. */
static void load_results(const band_writer *self, const hlo_instruction *array, tile_layout layout)
{
    element_emitter *emitter = self->emitter;
    const matrix_outputs *outputs = self->work->outputs;
    for (int i = 0; i < outputs->products.count; i++) {
        const hlo_instruction *product = outputs->products.items[i];
        tile_layout results = {0}, staged = {0};
        FOR_EACH (element, &layout) {
            const index_points read =
                points_read(emitter->indices, outputs, array, *element, product);
            FOR_EACH (result, &read) {
                if (element_recall(emitter, product, *result))
                    continue;
                PUSH(emitter->memory, &results, *result);
                PUSH(emitter->memory, &staged, staged_result(self, i, *result));
            }
        }
        if (results.count == 0)
            continue;
        ir_value *values = element_load(emitter, self->work->staging, self->staged, staged, false);
        for (int j = 0; self->staged->type != hlo_type_of(product) && j < results.count; j++)
            values[j] = reduction_finish(emitter->ir, product, values[j]);
        element_define(emitter, product, results, values);
    }
}

static expression own_element(const band_writer *self, int number)
{
    return index_affine(self->emitter->indices, BAND_VECTOR, self->run, number);
}

static tile_layout own_elements(const band_writer *self, band_place place,
                                const hlo_instruction *output)
{
    tile_layout layout = {0};
    const int64_t each = elements_in_band(self->plan, place.section, output);
    for (int i = 0; i < minimum(each, BAND_VECTOR); i++)
        PUSH(self->emitter->memory, &layout,
             band_point(self->emitter->indices, self->plan, place, output, own_element(self, i)));
    return layout;
}

static tile_layout own_terms(const band_writer *self, band_place place,
                             const hlo_instruction *reduce)
{
    index_context *indices = self->emitter->indices;
    const index_point *result = band_point(indices, self->plan, place, reduce, NULL);
    tile_layout terms = {0};
    for (int i = 0; i < BAND_VECTOR; i++)
        PUSH(self->emitter->memory, &terms,
             index_reads_of(indices, reduce, result, own_element(self, i)).items[0].point);
    return terms;
}

static void reduce_band(const band_writer *self, band_place place, const hlo_instruction *reduce)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = emitter->indices;
    const index_point *result = band_point(indices, self->plan, place, reduce, NULL);
    const tile_layout terms = own_terms(self, place, reduce);
    expression exist[BAND_VECTOR];
    for (int i = 0; i < BAND_VECTOR; i++)
        exist[i] = self->has_run;
    for (int i = 0; i < hlo_result_count(reduce); i++)
        load_results(self, hlo_operand(reduce, i), terms);
    team lanes = self->team;
    running_reduce running = team_start(&lanes, reduce);
    team_take_steps(&lanes, &running, terms, exist);
    team_share(&lanes, (running_reduces){&running, 1});
    element_define_lines(emitter, reduce, (tile_layout){&result, 1},
                         carried_get(emitter, running.carried));
}

/* Every load comes before the first store, so that none waits for one. */
static void write_band(const band_writer *self, band_place place, expression exists)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = emitter->indices;
    const hlo_instructions all = emitter->kernel->layout->problem.outputs;
    FOR_EACH (reduce, &place.section->reduces)
        reduce_band(self, place, *reduce);
    tile_layout *layouts = NEW_ARRAY(emitter->memory, tile_layout, all.count);
    const ir_value **values = NEW_ARRAY(emitter->memory, const ir_value *, all.count);
    FOR_EACH (position, &place.section->positions) {
        const hlo_instruction *output = all.items[*position];
        layouts[*position] = own_elements(self, place, output);
        load_results(self, output, layouts[*position]);
        values[*position] = element_emit(emitter, output, layouts[*position]);
    }
    expression is_first = index_both(indices, exists, index_below(indices, self->team.member, 1));
    exists = index_both(indices, exists, self->has_run);
    FOR_EACH (position, &place.section->positions) {
        expression conditions[BAND_VECTOR];
        for (int i = 0; i < layouts[*position].count; i++)
            conditions[i] = layouts[*position].count > 1 ? exists : is_first;
        frame_store(self->pipeline->at, *position, layouts[*position], conditions,
                    values[*position]);
    }
}

/* The teams take the bands of the tile along one vector, and then along the next. */
static void add_round(const band_writer *self, expression round, band_jobs *jobs)
{
    element_emitter *emitter = self->emitter;
    index_context *indices = emitter->indices;
    const band_plan *plan = self->plan;
    const bool is_row_a_line = has_lines_as_rows(self->work->outputs);
    const expression starts[] = {self->work->row, self->work->column};
    const int64_t across = self->tile_lines / plan->width, count = self->tile_vectors * across;
    expression first = index_affine(indices, self->teams.teams, round, 0);
    expression number = index_combine(indices, 1, first, self->team.number);
    expression vector =
        index_combine(indices, 1, starts[is_row_a_line], index_divide(indices, number, across));
    expression exists = index_both(indices, index_below(indices, number, count),
                                   index_below(indices, vector, plan->vectors));
    expression has_warp_any = index_below(
        indices, index_combine(indices, WARP_SIZE / self->teams.count, self->pipeline->warp, first),
        count);
    expression first_band = index_divide(indices, starts[!is_row_a_line], plan->width);
    expression band = index_combine(indices, 1, first_band, index_modulo(indices, number, across));
    FOR_EACH (section, &plan->sections) {
        expression start = index_affine(indices, 1, first_band, -section->first);
        expression own = number_in_section(indices, section, band);
        expression past_own =
            index_modulo(indices, index_affine(indices, 1, band, -section->first), section->stride);
        expression is_in_section = index_both(indices, index_below(indices, own, section->count),
                                              index_below(indices, past_own, 1));
        expression meets_tile = index_below(indices, index_affine(indices, 1, start, across - 1),
                                            (section->count - 1) * section->stride + across);
        band_job job = {{section, element_confined(emitter, vector, plan->vectors)},
                        index_both(indices, exists, is_in_section),
                        index_both(indices, has_warp_any, meets_tile)};
        job.place.number = element_confined(emitter, own, section->count);
        PUSH(emitter->memory, jobs, job);
    }
}

static void write_bands(const band_writer *self, band_jobs jobs)
{
    FOR_EACH (job, &jobs) {
        element_begin_scope(self->emitter);
        ELEMENT_IF (self->emitter, job->has_warp_any)
            write_band(self, job->place, job->exists);
        element_end_scope(self->emitter);
    }
}

static void fetch_operands(const band_writer *self, band_place place)
{
    element_emitter *emitter = self->emitter;
    const kernel_problem *problem = &emitter->kernel->layout->problem;
    const fetch_plan ahead = begin_fetch_plan(emitter);
    FOR_EACH (reduce, &place.section->reduces)
        for (int i = 0; i < hlo_result_count(*reduce); i++)
            plan_to_fetch(&ahead, hlo_operand(*reduce, i), own_terms(self, place, *reduce));
    FOR_EACH (position, &place.section->positions) {
        const hlo_instruction *output = problem->outputs.items[*position];
        const hlo_instruction *update = update_of_output(problem, *position);
        const tile_layout own = own_elements(self, place, output);
        plan_to_fetch(&ahead, output, own);
        for (int i = 0; update && i < own.count; i++)
            plan_to_fetch_place(&ahead,
                                index_target_of(emitter->indices, update, own.items[i]).point);
    }
    start_fetching(&ahead);
}

const band_writer *begin_band_epilogue(const pipeline *self, const epilogue *work,
                                       hlo_type accumulator)
{
    element_emitter *emitter = self->at->emitter;
    const kernel_config *config = &emitter->kernel->config;
    const matrix_outputs *outputs = work->outputs;
    const int lanes = band_lanes(outputs->bands), runs = outputs->bands->width / BAND_VECTOR;
    band_writer *writer = NEW(emitter->memory, band_writer);
    *writer = (band_writer){self,
                            emitter,
                            work,
                            outputs->bands,
                            .tile_vectors = band_tile_vectors(outputs, config),
                            .tile_lines = banded_lines(outputs, config),
                            .rounds = band_rounds(outputs, config),
                            .teams = {lanes, 1, self->threads / lanes, 1, 1, 1}};
    writer->staged = hlo_array_shape(emitter->memory, staged_type(outputs, accumulator),
                                     HLO_LIST(outputs->products.count, writer->tile_vectors,
                                              staged_line_length(outputs, config)));
    kernel_frame *multipliers = COPY_ARRAY(emitter->memory, self->at, 1);
    multipliers->thread = self->thread;
    writer->team = team_of_thread(multipliers, &writer->teams);
    writer->has_run = index_below(emitter->indices, writer->team.member, runs);
    writer->run =
        runs == lanes ? writer->team.member : element_confined(emitter, writer->team.member, runs);
    for (int i = 0; writer->rounds <= MOST_UNROLLED_ROUNDS && i < writer->rounds; i++)
        add_round(writer, index_constant(emitter->indices, i), &writer->unrolled);
    FOR_EACH (job, &writer->unrolled)
        fetch_operands(writer, job->place);
    return writer;
}

void finish_band_epilogue(const band_writer *self)
{
    element_emitter *emitter = self->emitter;
    for (int i = 0; i < self->work->outputs->products.count; i++)
        stage_sums(self, i);
    pipeline_barrier(self->pipeline);
    write_bands(self, self->unrolled);
    if (self->unrolled.count == 0)
        ELEMENT_FOR (emitter, round, self->rounds) {
            band_jobs jobs = {0};
            add_round(self, round.trip, &jobs);
            write_bands(self, jobs);
        }
    if (emitter->kernel->most_blocks)
        pipeline_barrier(self->pipeline);
}
