#include "kernel/gemm/configs.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/choose.h"
#include "kernel/gemm/draft.h"
#include "kernel/gemm/resident.h"
#include "kernel/gemm/splits.h"
#include "kernel/gemm/tiles.h"
#include "kernel/layout.h"
#include "kernel/matrix/bands.h"
#include "kernel/matrix/copy_warps.h"

bool find_gemm_engine(const kernel_problem *problem, matrix_unit unit, matrix_engine *engine)
{
    const gemm_findings *found = problem->findings.gemm;
    const matrix_operand *rows = found->operands;
    const hlo_type accumulator = hlo_accumulator_type(rows->product);
    if (found->scaled) {
        *engine = found->scaled->engine;
        return unit == engine->unit;
    }
    if (unit == UNIT_FMA) {
        REQUIRE(!find_tensor_engine(rows->product, UNIT_MMA, &problem->scope, engine));
        *engine = (matrix_engine){unit, {accumulator, accumulator}, accumulator};
        return true;
    }
    REQUIRE(find_any_tensor_engine(rows->product, unit, &problem->scope, engine));
    if (rows->side == 1)
        *engine = (matrix_engine){
            unit, {engine->types[1], engine->types[0]}, accumulator, engine->is_bf16x6};
    return true;
}

int gemm_tile_pitch(const gemm_findings *found, const kernel_config *config, bool of_columns)
{
    const int lines = of_columns ? config->columns : config->rows;
    if (!found->outputs.bands || has_lines_as_rows(&found->outputs) == of_columns ||
        lines < found->outputs.bands->width)
        return lines;
    return banded_lines(&found->outputs, config);
}

int64_t gemm_tile_count(const gemm_findings *found, const kernel_config *config)
{
    const matrix_operand *operands = found->operands;
    return operands->shape.batch_count *
           round_up(ceiling_divide(operands[0].lines, gemm_tile_pitch(found, config, false)),
                    config->cluster) *
           ceiling_divide(operands[1].lines, gemm_tile_pitch(found, config, true));
}

int64_t gemm_step_count(const gemm_findings *found, const kernel_config *config)
{
    return ceiling_divide(found->operands->depth, config->depth);
}

static int multiplying_threads(const kernel_config *config)
{
    return WARP_SIZE * config->warps_down * config->warps_across;
}

int gemm_accumulator_registers(const gemm_findings *found, const kernel_config *config,
                               const matrix_engine *engine)
{
    const int words = hlo_type_bytes(engine->accumulator) / 4 * (has_short_sums(engine) ? 2 : 1);
    return found->outputs.products.count * words * config->rows * config->columns /
           multiplying_threads(config);
}

int gemm_computed_elements(const kernel_problem *problem, const kernel_config *config,
                           const matrix_engine *engine)
{
    const gemm_findings *found = problem->findings.gemm;
    int elements = 0;
    for (int i = config->raw_rows; !config->resident_vectors && i <= found->outputs.products.count;
         i++)
        if (!found->scaled &&
            !is_copied_as(&found->operands[i], engine->types[i > 0], &problem->scope))
            elements += (i ? config->columns : config->rows) * config->depth;
    return elements / multiplying_threads(config);
}

int gemm_staged_bytes(const gemm_findings *found, const kernel_config *config,
                      const matrix_engine *engine)
{
    if (found->outputs.bands)
        return staged_bands_bytes(&found->outputs, config, engine->accumulator) +
               WIDEST_ACCESS_BYTES;
    if (plan_cluster_inbox(found, config, engine).is_staging)
        return 0;
    return !config->epilogue_warps
               ? config->warps_down * config->warps_across * STAGING_BYTES
               : found->outputs.products.count * config->rows * config->columns *
                     hlo_type_bytes(staged_type(&found->outputs, engine->accumulator));
}

/* Two tiles, one below the other, can share their columns if TMA brings them. */
static bool may_cluster(const draft *self)
{
    return unit_is_asynchronous(self->config.unit) && is_all_by_tma(self) && suits_producer(self) &&
           self->found->operands->lines > self->config.rows;
}

/* If a tile takes the stages once round, or a whole fraction of that, each stage always has the
 * same step. A block whose tiles are all below one another then need not load their columns again.
 */
static bool may_keep_columns(const draft *self)
{
    const kernel_config *config = &self->config;
    const matrix_operand *operands = self->found->operands;
    const int64_t multiprocessors = self->problem->scope.multiprocessors;
    return config->unit == UNIT_WGMMA && !config->raw_rows && !config->copy_warps &&
           config->cluster == 1 && !self->found->outputs.bands && config->stages >= 3 &&
           operands->shape.batch_count == 1 && is_all_by_tma(self) &&
           gemm_tile_count(self->found, config) > 2 * multiprocessors &&
           multiprocessors % ceiling_divide(operands[1].lines, config->columns) == 0;
}

/* In ping-pong a warpgroup has the tensor cores to itself for a whole tile, whose stages then wait
 * for the other. That leaves time to load only rows. */
static void offer_schedules(draft self, config_list *list)
{
    offer_splits(self.problem, self.config, list);
    self.config.kept_columns = 1;
    self.config.stages -= (int)(self.config.stages % gemm_step_count(self.found, &self.config));
    if (!may_keep_columns(&self))
        return;
    offer_config(list, self.config);
    self.config.ping_pong = 1;
    if (self.config.warps_down == 2 * WARPGROUP_WARPS && !self.config.epilogue_warps &&
        !self.config.shared_taps)
        offer_config(list, self.config);
}

/* The inbox of a cluster takes room from the stages. wgmma holds two of them at a time, so with no
 * third it would wait for every load. */
static void offer_cluster_splits(draft self, config_list *list)
{
    const cluster_splittings all = list_cluster_splittings(self.problem, &self.config);
    FOR_EACH (each, &all) {
        self.config.cluster_splits = each->blocks;
        self.config.splits = each->blocks * each->clusters;
        self.config.stages = choose_stages(&self);
        const int64_t steps =
            ceiling_divide(gemm_step_count(self.found, &self.config), self.config.splits);
        if (self.config.stages >= (self.config.unit == UNIT_WGMMA && steps > 2 ? 3 : 2))
            offer_config(list, self.config);
    }
}

static void offer_clusters(draft self, config_list *list)
{
    self.config.stages = choose_stages(&self);
    if (self.config.stages < (self.config.epilogue_warps ? 3 : 2))
        return;
    offer_schedules(self, list);
    offer_cluster_splits(self, list);
    self.config.cluster = 2;
    self.config.stages = choose_stages(&self);
    if (!may_cluster(&self))
        return;
    if (self.config.rows > WARPGROUP_WARPS * FRAGMENT_ROWS)
        offer_schedules(self, list);
    else if (gemm_tile_count(self.found, &self.config) <= self.problem->scope.multiprocessors)
        offer_config(list, self.config); /* more tiles than that would rather be taller */
}

/* They are the warps that TMA leaves idle in the producer's group. They are of use to a block that
 * has several tiles, and leave fewer registers to the warps that multiply. Those that add
 * up short sums between their steps are slowed by more than an epilogue takes. */
static bool may_have_epilogue_warps(const draft *self)
{
    const kernel_config *config = &self->config;
    return config->unit == UNIT_WGMMA && is_all_by_tma(self) && !has_short_sums(&self->engine) &&
           !has_three_groups(config) && !self->found->outputs.bands &&
           gemm_tile_count(self->found, config) > self->problem->scope.multiprocessors &&
           !(config->raw_rows && config->rows * config->columns > 128 * 192);
}

/* A long epilogue, such as a GELU's, needs more warps than that to keep up. Threads then start with
 * 128 registers, and ptxas refuses a wgmma whose own operands do not fit in those. An epilogue
 * of many arrays, such as a batch norm's with a residual, would spill. */
static bool suits_fourth_group(const draft *self)
{
    enum { LONG_EPILOGUE = 8, WIDEST_WGMMA = 192, MOST_ARRAYS = 4 };
    const kernel_config *config = &self->config;
    const matrix_operand *operands = self->found->operands;
    const int products = self->found->outputs.products.count;
    const double results =
        (double)(operands->shape.batch_count * operands[0].lines) * (double)operands[1].lines;
    const int arrays = self->problem->computation->parameters.count - 1 - products;
    return self->problem->traced.operations >= LONG_EPILOGUE * results && arrays <= MOST_ARRAYS &&
           config->warps_down == 2 * WARPGROUP_WARPS && !config->raw_rows && !config->shared_taps &&
           hlo_type_bytes(self->engine.types[0]) == 2 && products * config->columns <= WIDEST_WGMMA;
}

/* The idle warps can take a prologue instead, which would otherwise hold back the weights. */
static void offer_epilogues(draft self, config_list *list)
{
    if (self.found->may_defer_prologue && self.config.unit == UNIT_WGMMA && is_all_by_tma(&self))
        self.config.prologue_warps = WARPGROUP_WARPS - 1;
    offer_clusters(self, list);
    self.config.prologue_warps = 0;
    self.config.epilogue_warps = WARPGROUP_WARPS - 1;
    if (!may_have_epilogue_warps(&self))
        return;
    offer_clusters(self, list);
    self.config.epilogue_warps += WARPGROUP_WARPS;
    if (suits_fourth_group(&self))
        offer_clusters(self, list);
}

/* The rows pass through registers, beside the sums, so it takes two warpgroups at once to keep the
 * tensor cores busy. One will do where the tiles are few, and wait for L2. One copy has all the
 * pixels. */
static void offer_shared_taps(draft self, config_list *list)
{
    enum { MOST_ACCUMULATORS = 64, MOST_PIXELS = 1024 };
    const shared_taps *taps = self.found->taps;
    kernel_config *config = &self.config;
    const bool has_enough_warps =
        config->warps_down == WARPGROUP_WARPS
            ? gemm_tile_count(self.found, config) <= self.problem->scope.multiprocessors
            : config->warps_down == 2 * WARPGROUP_WARPS;
    if (!taps || config->unit != UNIT_WGMMA || !has_enough_warps || config->raw_rows ||
        has_short_sums(&self.engine) || !is_all_by_tma(&self) ||
        !suits_shared_taps(taps, config->rows, config->columns) ||
        shared_pixel_count(taps, config->rows) > MOST_PIXELS ||
        gemm_accumulator_registers(self.found, config, &self.engine) > MOST_ACCUMULATORS)
        return;
    config->shared_taps = 1;
    config->depth = taps->taps * taps->channels;
    offer_epilogues(self, list);
}

/* Where mma.sync is the best that there is, as it always is for f64, TMA may still feed it. It
 * rounds f32 as it copies. Rows of f64 are as long as its swizzle: see `depth_of_double`. */
static void offer_specialised(draft self, config_list *list)
{
    enum { F64_DEPTH = 16 };
    const kernel_scope *scope = &self.problem->scope;
    const bool is_f64 = self.engine.accumulator == HLO_F64;
    self.config.specialised = 1;
    self.config.depth = is_f64 ? F64_DEPTH : self.config.depth;
    if (scope_has(scope, FEATURE_TMA) && self.config.unit == UNIT_MMA &&
        (is_f64 || best_unit_of(scope->features) == UNIT_MMA) && !self.engine.is_bf16x6 &&
        is_all_by_tma(&self) && suits_producer(&self))
        offer_clusters(self, list);
}

/* A tile has whole chunks of scales, which only TMA brings. */
static void offer_scaled(draft self, const tile_form *form, config_list *list)
{
    self.config.depth = (int)maximum(8 * form->depth_bytes / hlo_type_bits(self.engine.types[0]),
                                     CHUNK_SCALES * (int64_t)self.engine.scale_block);
    self.config.specialised = form->unit == UNIT_MMA;
    if (!form->needs_raw_rows && form->rows % CHUNK_LINES == 0 &&
        form->columns % CHUNK_LINES == 0 && holds_runs(&self) && fits_registers(&self))
        offer_clusters(self, list);
}

/* They are for the tiles that a plain producer cannot feed. */
static void offer_copy_warps(draft self, config_list *list)
{
    const kernel_problem *problem = self.problem;
    if (self.config.unit != UNIT_WGMMA || self.config.raw_rows || problem->prologue.reduces.count ||
        self.found->outputs.bands || scope_is_nested(&problem->scope) || suits_producer(&self))
        return;
    self.config.copy_warps = COPY_WARPS;
    if (is_legal(&self))
        offer_clusters(self, list);
}

static void offer_resident_vectors(draft self, config_list *list)
{
    self.config.resident_vectors = 1;
    self.resident = find_resident_operand(self.problem, &self.config, &self.engine);
    if (self.resident < 0 || !is_legal(&self))
        return;
    config_list own = {.memory = list->memory, .wants_all = list->wants_all};
    offer_cluster_splits(self, &own);
    self.config.stages = choose_stages(&self);
    if (self.config.stages >= 2)
        offer_splits(self.problem, self.config, &own);
    FOR_EACH (config, &own.configs)
        if (has_same_steps_in_each_turn(self.problem, config))
            offer_config(list, *config);
}

static void offer_form(const kernel_problem *problem, const tile_form *form, bool raw_rows,
                       config_list *list)
{
    draft self = {.problem = problem, .found = problem->findings.gemm};
    if (!find_gemm_engine(problem, form->unit, &self.engine))
        return;
    const int depth = step_depth_for(&self.engine, self.found->operands->depth, form->depth_bytes);
    self.config = (kernel_config){.unit = form->unit,
                                  .rows = form->rows,
                                  .columns = form->columns,
                                  .depth = depth,
                                  .warps_down = form->warps_down,
                                  .warps_across = form->warps_across,
                                  .cluster = 1,
                                  .splits = 1,
                                  .raw_rows = raw_rows};
    if (self.found->scaled) {
        offer_scaled(self, form, list);
        return;
    }
    offer_resident_vectors(self, list);
    offer_copy_warps(self, list);
    if (!is_legal(&self))
        return;
    offer_epilogues(self, list);
    offer_specialised(self, list);
    offer_shared_taps(self, list);
}

static config_list all_configs(arena *memory, const kernel_problem *problem, bool wants_all)
{
    const gemm_findings *found = problem->findings.gemm;
    config_list all = {.memory = memory, .wants_all = wants_all};
    for (const tile_form *form = tile_forms; form < tile_forms + tile_form_count; form++) {
        if (!tile_form_suits(form, problem))
            continue;
        if (!form->needs_raw_rows)
            offer_form(problem, form, false, &all);
        if (found->raw_rows && !form->is_narrow)
            offer_form(problem, form, true, &all);
    }
    return all;
}

bool has_gemm_config(const kernel_problem *problem)
{
    const gemm_findings *found = problem->findings.gemm;
    arena *scratch = arena_create();
    const bool has_one = (!found->outputs.runs.count && !found->outputs.bands) ||
                         all_configs(scratch, problem, false).configs.count;
    arena_destroy(scratch);
    return has_one;
}

/* The best guess is the cheapest. */
void list_gemm_configs(const kernel_problem *problem, config_list *list)
{
    config_list all = all_configs(list->memory, problem, list->wants_all);
    offer_config(list, all.configs.items[cheapest_config(problem, &all, &(double){0})]);
    for (int i = 0; list->wants_all && i < all.configs.count; i++)
        offer_config(list, all.configs.items[i]);
}
