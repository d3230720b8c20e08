#include "kernel/gemm/draft.h"

#include "base/integer.h"
#include "kernel/gemm/resident.h"
#include "kernel/gemm/splits.h"
#include "kernel/layout.h"
#include "kernel/matrix/bands.h"
#include "kernel/matrix/copy_warps.h"
#include "kernel/matrix/gathered.h"

bool has_three_groups(const kernel_config *config)
{
    return config->warps_down == 3 * WARPGROUP_WARPS;
}

static bool is_resident(const draft *self, int number)
{
    return self->config.resident_vectors && number == self->resident;
}

/* What is copied to shared memory for the rows, or for a product's columns. */
static const matrix_operand *copied_operand(const draft *self, int number)
{
    if (self->found->scaled)
        return &self->found->scaled->codes[number];
    return number == 0 && self->config.raw_rows ? &self->found->raw_rows->source
                                                : &self->found->operands[number];
}

/* Rows of codes must be long enough to be swizzled, and as many as the swizzle's period. The sides
 * must be few enough for registers. */
static bool suits_raw_rows(const draft *self)
{
    enum { SHORTEST_ROW_BYTES = 32, SWIZZLED_ROWS = 8, MOST_SIDES = 24 };
    const raw_operand *raw = self->found->raw_rows;
    const kernel_config *config = &self->config;
    REQUIRE(raw && config->unit != UNIT_FMA && config->unit != UNIT_TCGEN05 &&
            hlo_type_bytes(self->engine.types[0]) == 2);
    const panel_plan codes = plan_source_panel(&raw->source, config->rows, config->depth);
    const int fragments = config->rows / config->warps_down / FRAGMENT_ROWS;
    return config->depth % maximum(RAW_CHUNK_DEPTH, 2 * raw->source.field_gap) == 0 &&
           codes.minor * hlo_type_bytes(codes.type) >= SHORTEST_ROW_BYTES &&
           codes.major % SWIZZLED_ROWS == 0 &&
           raw_side_count(raw, fragments, config->depth) <= MOST_SIDES;
}

/* Can an operand of tf32 or of bytes lie along its lines? wgmma has to take it through registers,
 * and tcgen05 wants tf32 in whole rows of 128 bytes. */
static bool turns_operand(const draft *self, int number)
{
    const kernel_config *config = &self->config;
    if (config->unit == UNIT_TCGEN05)
        return self->engine.types[number > 0] == HLO_F32 && !self->found->operands[number].im2col &&
               (number == 0 || gemm_loaded_columns(config) % 32 == 0);
    return config->unit == UNIT_MMA ||
           (number == 0 && config->rows <= config->warps_down * FRAGMENT_ROWS);
}

/* wgmma and tcgen05 read 16-bit types either way round. */
bool suits_producer(const draft *self)
{
    for (int i = 0; i <= self->found->outputs.products.count; i++) {
        if (is_resident(self, i))
            continue;
        const matrix_operand *operand = copied_operand(self, i);
        const hlo_type type = self->engine.types[i > 0];
        const int lines = i ? self->config.columns : self->config.rows;
        REQUIRE(operand->packing || is_copied_as(operand, type, &self->problem->scope));
        REQUIRE(operand->run_bytes == WIDEST_ACCESS_BYTES || has_tensor_map(operand));
        REQUIRE(operand->is_depth_minor || hlo_type_bytes(type) == 2 || turns_operand(self, i));
        REQUIRE(has_tensor_map(operand) || lines <= 128);
    }
    return gemm_tile_count(self->found, &self->config) <= INT32_MAX / 2;
}

/* A team has a stage to itself. Where a block has few steps in all, fewer and larger teams bring
 * them sooner. */
static int most_copy_teams(const draft *self)
{
    const kernel_config *config = &self->config;
    const int64_t turns = ceiling_divide(gemm_tile_count(self->found, config) * config->splits,
                                         self->problem->scope.multiprocessors);
    const int64_t steps =
        turns * ceiling_divide(gemm_step_count(self->found, config), config->splits);
    return (int)clamp(2 * steps - 1, 1, config->stages ? config->stages : MOST_COPY_TEAMS);
}

int copy_teams_of(const draft *self)
{
    const kernel_config *config = &self->config;
    const matrix_operand *operands = self->found->operands;
    copy_load load = {0};
    for (int i = 0; i <= self->found->outputs.products.count; i++) {
        if (!may_be_copied_by_warps(&operands[i], self->engine.types[i > 0]))
            return 0;
        const panel_plan panel = plan_copied_panel(&operands[i], &self->engine, i > 0,
                                                   i ? config->columns : config->rows,
                                                   config->depth, &self->problem->scope);
        add_copy_load(&panel, &load);
    }
    return count_copy_teams(load, config->warps_down, most_copy_teams(self));
}

/* Beside two warpgroups of copy warps, two that multiply have the registers of a fourth group of
 * epilogue warps. */
static bool suits_copy_warps(const draft *self)
{
    enum { MOST_ACCUMULATORS = 96 };
    const kernel_config *config = &self->config;
    return config->warps_down <= 2 * WARPGROUP_WARPS && copy_teams_of(self) &&
           gemm_accumulator_registers(self->found, config, &self->engine) <= MOST_ACCUMULATORS &&
           (self->found->operands->is_depth_minor || self->engine.types[0] != HLO_F32 ||
            turns_operand(self, 0)) &&
           gemm_tile_count(self->found, config) <= INT32_MAX / 2;
}

/* They leave the producer no registers to copy with, and few for an epilogue. */
static bool suits_three_groups(const draft *self)
{
    const matrix_operand *rows = self->found->operands;
    return rows->im2col && rows->lines > 2 * WARPGROUP_WARPS * FRAGMENT_ROWS &&
           has_tensor_map(rows + 1) && self->problem->computation->parameters.count <= 3 &&
           !self->found->outputs.runs.count;
}

/* Narrow copies, and elements that are computed, each need registers for their addresses. */
bool fits_registers(const draft *self)
{
    enum {
        MOST_ACCUMULATORS = 128,
        MOST_WITH_SPLIT_OPERANDS = 64,
        WITH_MUCH_ELSE = 64,
        MOST_WITH_COMPUTED = 144,
        COMPUTED_BESIDE_FMA = 16
    };
    const int accumulators = gemm_accumulator_registers(self->found, &self->config, &self->engine);
    const int computed = gemm_computed_elements(self->problem, &self->config, &self->engine) *
                         hlo_type_bytes(self->engine.accumulator) / 4;
    bool has_narrow_copies = false;
    for (int i = self->config.raw_rows; i <= self->found->outputs.products.count; i++)
        has_narrow_copies |= !config_has_producer(&self->config) && !is_resident(self, i) &&
                             self->found->operands[i].run_bytes < WIDEST_ACCESS_BYTES;
    if (self->engine.is_bf16x6 && accumulators > MOST_WITH_SPLIT_OPERANDS)
        return false;
    if (self->engine.unit == UNIT_FMA)
        return accumulators <= WITH_MUCH_ELSE && computed <= COMPUTED_BESIDE_FMA;
    if (computed || has_narrow_copies)
        return accumulators <= WITH_MUCH_ELSE && accumulators + 2 * computed <= MOST_WITH_COMPUTED;
    return accumulators <= MOST_ACCUMULATORS;
}

/* Of one stage. */
static int row_bytes(const draft *self)
{
    const kernel_config *config = &self->config;
    const shared_taps *taps = self->found->taps;
    const int bits = config->raw_rows ? raw_code_bits(self->found->raw_rows)
                                      : hlo_type_bits(self->engine.types[0]);
    return bits *
           (config->shared_taps ? shared_pixel_count(taps, config->rows) * taps->channels
                                : config->rows * config->depth) /
           8;
}

static int scale_bytes(const draft *self)
{
    const scaled_operands *scaled = self->found->scaled;
    const kernel_config *config = &self->config;
    return !scaled ? 0
                   : plan_scale_panel(scaled, 0, config->rows, config->depth).bytes +
                         plan_scale_panel(scaled, 1, config->columns, config->depth).bytes;
}

/* Scales that are loaded a round ahead queue behind all the codes that device memory still owes.
 * So where those stream, the producer asks for no more than it takes to keep memory busy. */
static int most_stages_ahead(const draft *self)
{
    enum { MOST_STAGES = 8, STREAMING_BYTES = 64 << 10 };
    const kernel_config *config = &self->config;
    const raw_operand *raw = self->found->raw_rows;
    if (!config->raw_rows || !raw->sides.count || self->found->operands[1].lines > config->columns)
        return MOST_STAGES;
    const int code_bytes = config->rows * config->depth * raw_code_bits(raw) / 8;
    return (int)clamp(STREAMING_BYTES / code_bytes, RAW_ROUND_STEPS, MOST_STAGES);
}

/* A producer runs as far ahead as there is room, into the next tile. A computed step is in
 * registers while the one before it is multiplied, and gains nothing from a third stage. What
 * copy warps have in flight needs room in L1, which is what the stages leave. */
int choose_stages(const draft *self)
{
    enum { WITH_CP_ASYNC = 4, WITH_COPY_WARPS = 4, BARRIERS_BYTES = 1024 };
    const kernel_config *config = &self->config;
    const bool has_producer = config_has_producer(config);
    const int staging = gemm_staged_bytes(self->found, config, &self->engine);
    const int room =
        self->problem->scope.shared_bytes - (has_producer ? staging + BARRIERS_BYTES : 0) -
        plan_cluster_inbox(self->found, config, &self->engine).bytes -
        (config->raw_rows ? plan_side_tables(self->found->raw_rows, config).bytes : 0) -
        (config->resident_vectors ? tile_resident(self->problem, config, &self->engine).bytes : 0);
    const int bits = hlo_type_bits(self->engine.types[0]);
    const int column_bytes = self->found->outputs.products.count * gemm_loaded_columns(config) *
                             config->depth * bits / 8;
    const int stage_bytes =
        !is_resident(self, 0) * row_bytes(self) + !is_resident(self, 1) * column_bytes;
    const int64_t steps = ceiling_divide(gemm_step_count(self->found, config), config->splits);
    const int64_t wanted = config->copy_warps ? WITH_COPY_WARPS
                           : has_producer     ? most_stages_ahead(self)
                           : gemm_computed_elements(self->problem, config, &self->engine)
                               ? 2
                               : clamp(steps + 1, 2, WITH_CP_ASYNC);
    return (int)minimum(wanted, room / (stage_bytes + scale_bytes(self)));
}

bool is_all_by_tma(const draft *self)
{
    for (int i = 0; i <= self->found->outputs.products.count; i++)
        REQUIRE(has_tensor_map(copied_operand(self, i)));
    return true;
}

/* A tile that overlaps the one before must still start where its copies are aligned. */
static bool holds_bands(const draft *self)
{
    const matrix_outputs *outputs = &self->found->outputs;
    const int pitch = banded_lines(outputs, &self->config);
    if (pitch == band_tile_lines(outputs, &self->config))
        return true;
    REQUIRE(pitch && !self->found->scaled);
    const bool are_rows = has_lines_as_rows(outputs);
    for (int i = !are_rows; i <= (are_rows ? 0 : outputs->products.count); i++) {
        const matrix_operand *copied = copied_operand(self, i);
        const int bits = i == 0 && self->config.raw_rows ? raw_code_bits(self->found->raw_rows)
                                                         : hlo_type_bits(self->engine.types[i > 0]);
        REQUIRE(!copied->group && !copied->run_lines &&
                (copied->is_depth_minor || pitch * bits % (8 * WIDEST_ACCESS_BYTES) == 0));
    }
    return true;
}

/* A run must lie within one piece of the epilogue, whose rows must be in order. A band must lie
 * within one tile. */
bool holds_runs(const draft *self)
{
    const matrix_outputs *outputs = &self->found->outputs;
    if (outputs->bands)
        return holds_bands(self) && gemm_staged_bytes(self->found, &self->config, &self->engine) <=
                                        self->problem->scope.shared_bytes / 2;
    const int width = piece_width(outputs, self->engine.accumulator,
                                  self->config.columns / self->config.warps_across, false);
    FOR_EACH (run, &outputs->runs)
        REQUIRE(run->is_of_rows ? !self->config.raw_rows : width % index_depth(run->reduce) == 0);
    return true;
}

bool is_legal(const draft *self)
{
    if (self->config.copy_warps)
        return holds_runs(self) && suits_copy_warps(self);
    return (!self->config.raw_rows || suits_raw_rows(self)) && holds_runs(self) &&
           fits_registers(self) && (!has_three_groups(&self->config) || suits_three_groups(self)) &&
           (!unit_is_asynchronous(self->config.unit) || suits_producer(self));
}
