#include "kernel/direct/layout.h"

#include "base/integer.h"
#include "hlo/query.h"

#include <math.h>

enum { BANK_CHUNKS = CACHE_LINE_BYTES / CHUNK_BYTES, MOST_FAN_IN = 12 };

/* Where the arrays outgrow L2, so much of the halos has left it before a neighbour reads them. */
static const double missed_halo_share = 0.3;

typedef struct {
    const direct_findings *found;
    const kernel_config *config;
    direct_tiling *tiling;
    plan_kernel *kernel;
} draft;

/* Tiles and panels */

static void cut_tiles(const draft *self)
{
    const direct_findings *found = self->found;
    const kernel_config *config = self->config;
    direct_tiling *tiling = self->tiling;
    const bool is_volume = found->images.dimensions[AXIS_DEEP] != NO_DIMENSION;
    const int sides[] = {is_volume ? 1 : config->depth, is_volume ? config->depth : 1, config->rows,
                         config->columns};
    tiling->tiles = tiling->seats = 1;
    for (int i = 0; i < DIRECT_AXES; i++) {
        const direct_axis *axis = &found->axes[i];
        const bool has_bands = i == AXIS_DOWN && !found->is_gradient;
        tiling->sides[i] = sides[i];
        tiling->counts[i] = ceiling_divide(axis->places, sides[i]);
        tiling->seat_counts[i] = sides[i] / (has_bands ? config->unroll : 1);
        tiling->extents[i] = round_up((int64_t)(sides[i] - 1) * axis->stride + axis->reach,
                                      i == AXIS_ACROSS ? axis->stride : 1);
        tiling->tiles *= tiling->counts[i];
        tiling->seats *= tiling->seat_counts[i];
    }
    tiling->slices = found->groups / config->groups;
    tiling->parts = ceiling_divide(found->inputs, config->features);
    tiling->across = (int)ceiling_divide(found->outputs, (int64_t)FRAGMENT_COLUMNS *
                                                             config->warps_across / config->groups);
    tiling->sums = 4 * config->unroll * tiling->across * found->phases;
}

/* A row is as wide as its natural width, unless that would leave many threads out of each pass. */
static void plan_passes(direct_panel *panel, int width, int threads, int in_flight)
{
    const int chunks = panel->abreast;
    panel->width = 3 * (threads % (width * chunks)) > threads ? 1 : width;
    panel->row_chunks = panel->width * chunks;
    panel->rows = (int)ceiling_divide((int64_t)panel->runs * panel->chunks, panel->row_chunks);
    panel->rows_in_pass = (int)clamp(threads / panel->row_chunks, 1, panel->rows);
    const int64_t passes = ceiling_divide(panel->rows, panel->rows_in_pass);
    panel->trips = (int)ceiling_divide(passes, in_flight);
    panel->passes_in_trip = (int)ceiling_divide(passes, panel->trips);
}

static bool has_chunks_together(const direct_array *array)
{
    return array->minor == array->chunked && !array->has_taps_last;
}

/* How many chunks apart, among the banks, those of a line lie. Neighbouring lanes write them. But a
 * gradient in tf32 reads far more than it writes: two chunks of each of four seats at once, which
 * are adjacent if the errors lie along the seats, and otherwise every other one. */
static int spacing_of_chunks(const draft *self, const direct_array *array, int64_t chunks)
{
    const direct_findings *found = self->found;
    if (found->is_gradient && found->engine.types[0] == HLO_F32 && array->chunked == AXIS_FEATURE)
        return found->factor.chunked == AXIS_ACROSS ? BANK_CHUNKS / 2 : 1;
    const bool is_turned = array == &found->images && self->config->vector;
    return !is_turned && (chunks == 2 || chunks == 4) ? BANK_CHUNKS / (int)chunks : 1;
}

static direct_panel add_panel(const draft *self, const direct_array *array, int64_t lines,
                              int64_t chunks, int64_t width)
{
    enum { TOO_MANY = 1 << 14 };
    direct_tiling *tiling = self->tiling;
    const int threads = self->kernel->threads;
    lines = minimum(lines, TOO_MANY);
    width = array->has_taps_last ? self->found->taps : width;
    const bool has_whole_lines = has_chunks_together(array) && chunks <= threads;
    const int64_t spacing = spacing_of_chunks(self, array, chunks);
    const int64_t pitch = chunks == 1 ? lines : round_up(lines - spacing, 2 * spacing) + spacing;
    direct_panel panel = {(int)lines,
                          (int)chunks,
                          tiling->stage_chunks,
                          (int)pitch,
                          .run = 1,
                          .runs = (int)lines,
                          .abreast = has_whole_lines ? (int)chunks : 1};
    const bool is_sparse = !array->copied_from && 2 * self->found->inputs <= self->found->chunk;
    plan_passes(&panel, lines % width ? 1 : (int)width, threads,
                is_sparse ? MOST_IN_FLIGHT : USUAL_IN_FLIGHT);
    tiling->stage_chunks += (int)minimum(pitch * chunks, TOO_MANY);
    return panel;
}

/* The runs of neighbouring threads start in the same few banks, so other chunks go between them. */
static void plan_turning(const draft *self)
{
    const kernel_config *config = self->config;
    const direct_axis *across = &self->found->axes[AXIS_ACROSS];
    direct_tiling *tiling = self->tiling;
    direct_panel *patch = &tiling->patch;
    const int run = patch->run = config->vector, threads = self->kernel->threads;
    tiling->lead = across->first - run * (int)floor_divide(across->first, run);
    tiling->runs_across = (int)ceiling_divide(tiling->lead + tiling->extents[AXIS_ACROSS], run);
    patch->runs =
        (int)ceiling_divide(patch->lines, tiling->extents[AXIS_ACROSS]) * tiling->runs_across;
    const int apart = run / (int)common_divisor(run, across->stride);
    const int spacing = spacing_of_chunks(self, &self->found->images, patch->chunks);
    patch->abreast = (int)common_divisor(patch->chunks, ceiling_divide(apart, spacing));
    const int sparseness = 2 * self->found->inputs <= self->found->chunk ? 2 : 1;
    plan_passes(patch, tiling->runs_across, threads, sparseness * MOST_AHEAD / run);
    patch->is_fetched_ahead = patch->trips == 1 && config->stages > 1;
    if (!patch->is_fetched_ahead)
        plan_passes(patch, tiling->runs_across, threads, sparseness * MOST_IN_FLIGHT / run);
}

static void place_panels(const draft *self)
{
    const direct_findings *found = self->found;
    const direct_array *factor = &found->factor;
    direct_tiling *tiling = self->tiling;
    const int64_t groups = self->config->groups, features = self->config->features;
    const int64_t chunk = found->chunk, outputs = groups * found->outputs;
    const int64_t seats = round_up(tiling->seats, 2 * chunk);
    const int64_t output_chunks = groups * ceiling_divide(found->outputs, chunk);
    const int64_t tap_lines = minimum(features, found->inputs + 1); /* one of zeros will do */
    tiling->patch =
        add_panel(self, &found->images, hlo_list_product((hlo_list){tiling->extents, DIRECT_AXES}),
                  groups * features / chunk, tiling->extents[AXIS_ACROSS]);
    if (self->config->vector)
        plan_turning(self);
    if (factor->chunked == AXIS_INPUT)
        tiling->factor = add_panel(self, factor, found->taps * outputs, features / chunk, outputs);
    else if (factor->chunked == AXIS_ACROSS)
        tiling->factor = add_panel(self, factor, outputs, seats / chunk, 1);
    else if (found->is_gradient)
        tiling->factor = add_panel(self, factor, seats, output_chunks, self->config->columns);
    else
        tiling->factor = add_panel(self, factor, found->taps * tap_lines, output_chunks, tap_lines);
}

/* Returns the bytes. A run of whole chunks is padded to an odd number, against bank conflicts. */
static int64_t stage_results(const draft *self, kernel_layout *layout)
{
    const direct_findings *found = self->found;
    direct_tiling *tiling = self->tiling;
    const int bytes = hlo_type_bytes(staged_type(&found->written, HLO_F32));
    const int64_t widest = CHUNK_BYTES / bytes, width = found->axes[AXIS_ACROSS].results;
    int64_t *sides = tiling->staged_sides, *strides = tiling->staged_strides;
    for (int i = 0; i < DIRECT_AXES; i++)
        sides[i] = tiling->sides[i] * found->axes[i].phases;
    const int64_t features = (int64_t)self->config->groups * found->outputs;
    sides[AXIS_FEATURE] = features;

    const bool is_planar = found->made.minor == AXIS_ACROSS;
    const int64_t pixels = hlo_list_product((hlo_list){sides, DIRECT_AXES});
    const int64_t run = is_planar ? round_up(pixels, widest) : features;
    const int64_t pitch = run % (2 * widest) ? run : run + widest;
    tiling->joins_pixels = !is_planar && tiling->slices == 1 && features % widest;
    const int64_t columns = common_divisor(sides[AXIS_ACROSS], width);
    layout->vector = (int)common_divisor(widest, is_planar              ? columns
                                                 : tiling->joins_pixels ? columns * features
                                                                        : features);
    strides[AXIS_FEATURE] = is_planar ? pitch : 1;
    for (int i = AXIS_ACROSS; i >= 0; i--)
        strides[i] = i < AXIS_ACROSS ? strides[i + 1] * sides[i + 1] : is_planar ? 1 : pitch;
    return bytes * pitch * (is_planar ? features : pixels);
}

/* The tree of a gradient's splits */

static int widest_fan_in(int splits)
{
    return (int)greatest_divisor(splits, MOST_FAN_IN);
}

int members_in_flight(int members, int sums)
{
    enum { SPARE_REGISTERS = 80 };
    return (int)greatest_divisor(members, maximum(SPARE_REGISTERS / sums, 1));
}

int splits_for_tree(int64_t limit)
{
    enum { WIDEST_TWO_LEVELS = MOST_FAN_IN * MOST_FAN_IN };
    const int most_levels = limit <= MOST_FAN_IN ? 1 : limit <= WIDEST_TWO_LEVELS ? 2 : 3;
    for (int splits = (int)minimum(limit, (int64_t)WIDEST_TWO_LEVELS * MOST_FAN_IN);; splits--) {
        int rest = splits;
        for (int level = 0; level < most_levels; level++)
            rest /= widest_fan_in(rest);
        if (rest == 1)
            return splits;
    }
}

/* A node has the slot of its first member, and the counter of its second. */
static void plant_tree(const draft *self)
{
    direct_tiling *tiling = self->tiling;
    plan_kernel *kernel = self->kernel;
    const int64_t slot_bytes = (int64_t)kernel->threads * tiling->sums * (int64_t)sizeof(float);
    for (int rest = self->config->splits; rest > 1; rest /= tiling->fan_ins[tiling->levels++]) {
        const int members = tiling->fan_ins[tiling->levels] = widest_fan_in(rest);
        const int trips = members / members_in_flight(members, tiling->sums);
        kernel->work.handshakes++;
        kernel->work.handed_loads += trips - 1;
        kernel->work.handed_bytes += (double)((1 + members) * slot_bytes);
    }
    if (tiling->levels) {
        kernel->scratch_bytes = kernel->blocks * slot_bytes;
        kernel->counter_bytes = kernel->blocks * (int64_t)sizeof(uint32_t);
        kernel->work.reread_bytes += 2 * (double)kernel->scratch_bytes;
    }
}

/* Work */

/* A warp's access to runs of so many bytes, each in other cache lines, as `lookups` counts it. */
static double lookups_of_access(double lane_bytes, double run_bytes)
{
    const double bytes = WARP_SIZE * lane_bytes;
    return 2 * fmax(bytes / fmin(run_bytes, CACHE_LINE_BYTES), 1);
}

/* The bytes of an operand that lie together in memory, of those that a panel has. */
static double bytes_together(const draft *self, const direct_array *array,
                             const direct_panel *panel)
{
    const direct_findings *found = self->found;
    const direct_tiling *tiling = self->tiling;
    const bool is_images = array == &found->images;
    const double bytes = (double)CHUNK_BYTES / found->chunk;
    const double across = (double)(is_images ? tiling->extents : tiling->sides)[AXIS_ACROSS];
    if (array->minor == AXIS_ACROSS)
        return across * bytes;
    const bool is_whole =
        (tiling->slices == 1 || array->has_dense_lines) && (tiling->parts == 1 || !is_images);
    return is_whole ? CACHE_LINE_BYTES : panel->chunks * CHUNK_BYTES;
}

/* What one chunk of a panel takes. Its lookups are those of a whole warp's chunks. */
typedef struct {
    double elements, accesses, lookups;
} chunk_work;

static chunk_work count_chunk(const draft *self, const direct_array *array,
                              const direct_panel *panel)
{
    const direct_findings *found = self->found;
    const bool has_outputs = array->chunked == AXIS_FEATURE && array != &found->images;
    const double elements = array->chunked == AXIS_ACROSS
                                ? found->chunk
                                : fmin(found->chunk, has_outputs ? found->outputs : found->inputs);
    const double apart = has_chunks_together(array) ? elements : 1; /* from one lane to the next */
    const double lookups =
        lookups_of_access(apart * CHUNK_BYTES / found->chunk, bytes_together(self, array, panel));
    const double storing = lookups_of_access(CHUNK_BYTES, CACHE_LINE_BYTES);
    if (array->copied_from && array->piece == found->chunk)
        return (chunk_work){elements, 1, fmax(lookups, storing)};
    const double bytes = (double)CHUNK_BYTES / found->chunk;
    const double gathering =
        array->has_taps_last
            ? 2 + lookups_of_access(bytes, found->taps * bytes)
            : fmax(lookups, 2 * WARP_SIZE * fmin(apart * array->reading.lookups, 1));
    if (!array->copied_from)
        return (chunk_work){elements, elements, elements * gathering + storing};
    const double pieces = ceil(elements / array->piece);
    return (chunk_work){elements, pieces, pieces * fmax(gathering, storing)};
}

/* A warp's load is in the planes of `abreast` features, and a piece of one may straddle lines. */
static void count_turning(const draft *self)
{
    enum { PASS_OPERATIONS = 16, LOAD_OPERATIONS = 2, STORE_OPERATIONS = 3, CHUNK_WORDS = 4 };
    const direct_findings *found = self->found;
    const direct_panel *patch = &self->tiling->patch;
    kernel_work *work = &self->kernel->work;
    main_loop_work *loop = &work->main_loop;
    const double elements = fmin(found->chunk, found->inputs);
    const double words = elements * patch->run * CHUNK_WORDS / found->chunk;
    const double passes = (double)ceiling_divide(patch->rows, patch->rows_in_pass);
    const double lanes =
        passes * (double)round_up((int64_t)patch->rows_in_pass * patch->row_chunks, WARP_SIZE);
    const double picks = found->chunk > CHUNK_WORDS ? fmin(CHUNK_WORDS, elements) : 0;
    const double operations = lanes * (PASS_OPERATIONS + elements * LOAD_OPERATIONS + words +
                                       patch->run * (picks + STORE_OPERATIONS));
    const double together = bytes_together(self, &found->images, patch);
    const double lane_bytes = (double)patch->run * CHUNK_BYTES / found->chunk;
    const double piece = fmin(together, WARP_SIZE * lane_bytes / patch->abreast);
    const double loading = 2 * WARP_SIZE * lane_bytes * (1 / piece + 0.5 / CACHE_LINE_BYTES);
    const double conflicts = (double)patch->run / patch->abreast /
                             (double)common_divisor(patch->run, found->axes[AXIS_ACROSS].stride);
    const double chunks = (double)patch->lines * patch->chunks;
    const double storing = conflicts * lookups_of_access(CHUNK_BYTES, CACHE_LINE_BYTES);
    loop->lookups += (double)patch->runs * patch->chunks / WARP_SIZE *
                     (elements * loading + patch->run * storing);
    const bool has_whole_rows = self->tiling->counts[AXIS_ACROSS] == 1;
    loop->loaded_bytes += chunks * CHUNK_BYTES * elements / found->chunk *
                          (1 + !has_whole_rows * SECTOR_BYTES / together);
    loop->operations += operations;
    const int held = (int)words * patch->passes_in_trip;
    if (patch->is_fetched_ahead) {
        work->registers += held;
    } else {
        work->registers += held / 2;
        loop->computing += operations;
        work->loads += loop->steps * patch->trips;
    }
    work->registers = (int)minimum(work->registers, MOST_THREAD_REGISTERS);
}

/* A fill comes before the products of its step, so its copies are not the main loop's instructions.
 * They do compete with other blocks' products for the port of shared memory. */
static void count_fill(const draft *self, const direct_array *array, const direct_panel *panel,
                       double share)
{
    enum { PASS_OPERATIONS = 12, PLACING_OPERATIONS = 12, ACCESS_OPERATIONS = 2 };
    kernel_work *work = &self->kernel->work;
    main_loop_work *loop = &work->main_loop;
    const chunk_work each = count_chunk(self, array, panel);
    const double passes = (double)ceiling_divide(panel->rows, panel->rows_in_pass);
    const double lanes =
        share * passes *
        (double)round_up((int64_t)panel->rows_in_pass * panel->row_chunks, WARP_SIZE);
    const double chunks = share * panel->lines * panel->chunks;
    const double sectors = SECTOR_BYTES / bytes_together(self, array, panel);
    const bool is_unaligned = array->minor == AXIS_ACROSS && array->chunked != AXIS_ACROSS;
    work->operations += loop->steps * (double)work->blocks * lanes *
                        (PASS_OPERATIONS + (panel->width == 1) * PLACING_OPERATIONS +
                         (array->copied_from ? ACCESS_OPERATIONS * each.accesses : 0));
    loop->lookups += chunks / WARP_SIZE * each.lookups;
    loop->loaded_bytes += chunks * CHUNK_BYTES * each.elements / self->found->chunk *
                          (is_unaligned ? 1 + sectors : fmax(sectors, 1));
    if (!array->copied_from) {
        const double computing =
            lanes * each.elements * (ACCESS_OPERATIONS + array->reading.operations);
        loop->operations += computing;
        loop->computing += computing;
        work->loads += share * loop->steps * panel->trips;
    }
}

/* What a warp does for one chunk of the depth. Matrices are 8 by 16 bytes. */
typedef struct {
    double chunks;
    double products, image_matrices, factor_matrices;
    double held_matrices; /* at once */
    double operations;    /* for addresses */
} warp_work;

static double pixels_met(const direct_axis *axis)
{
    return axis->phases > 1 ? axis->reach : axis->taps;
}

static warp_work count_convolution(const draft *self)
{
    const direct_findings *found = self->found;
    const direct_axis *down = &found->axes[AXIS_DOWN];
    const int band = self->config->unroll, chunks = self->config->features / found->chunk;
    const double lines = fmin(band * pixels_met(down), (band - 1) * down->stride + down->reach);
    const double factors = (double)found->taps * self->tiling->across;
    const int slice_chunks = direct_slice(found, self->config) / found->chunk;
    return (warp_work){.chunks = chunks,
                       .products = factors * band,
                       .image_matrices = 2 * lines * pixels_met(&found->axes[AXIS_ACROSS]) *
                                         found->axes[AXIS_DEEP].taps,
                       .factor_matrices = factors,
                       .held_matrices =
                           slice_chunks * (2 * (1 + fmin(band, 2 * down->taps / down->phases)) +
                                           self->tiling->across)};
}

static warp_work count_gradient(const draft *self)
{
    enum { SEAT_OPERATIONS = 8 };
    const int fragments = self->config->unroll, across = self->tiling->across;
    return (warp_work){
        .chunks = (double)round_up(ceiling_divide(self->tiling->seats, self->found->chunk), 2),
        .products = fragments * across,
        .image_matrices = 2 * fragments,
        .factor_matrices = across,
        .held_matrices = (self->found->chunk < 8 ? 12 : 4) * fragments + 2 * across,
        .operations = SEAT_OPERATIONS + fragments};
}

static void count_products(const draft *self)
{
    enum { MATRIX_BYTES = 8 * CHUNK_BYTES, ADDRESSING = 34 };
    const direct_findings *found = self->found;
    const kernel_config *config = self->config;
    kernel_work *work = &self->kernel->work;
    main_loop_work *loop = &work->main_loop;
    const warp_work warp = found->is_gradient ? count_gradient(self) : count_convolution(self);
    const double chunks = warp.chunks * config->warps_down * config->warps_across;

    /* The rows of a matrix that goes past the end of a line may meet in a bank. */
    const double wrapping = config->columns % 8 ? fmin(1, 7.0 / config->columns) : 0;
    const double matrices = warp.image_matrices + warp.factor_matrices;
    const bool is_tf32 = found->engine.types[0] == HLO_F32;
    const double together = found->is_gradient ? 2 : direct_slice(found, config) / found->chunk;
    const double loads = is_tf32 && found->is_gradient
                             ? matrices
                             : (warp.image_matrices / 2 + warp.factor_matrices) / together;
    loop->multiply_adds = chunks * warp.products * FRAGMENT_ROWS * FRAGMENT_COLUMNS * found->chunk;
    loop->shared_bytes += chunks * MATRIX_BYTES * (matrices + wrapping * warp.image_matrices);
    loop->operations += chunks * WARP_SIZE * (loads + is_tf32 * matrices + warp.operations);
    work->registers =
        (int)fmin(ADDRESSING + self->tiling->sums + warp.held_matrices, MOST_THREAD_REGISTERS);
}

static void count_halos(const draft *self, const kernel_scope *scope)
{
    kernel_work *work = &self->kernel->work;
    double overlap = 1;
    for (int i = 0; i < DIRECT_AXES; i++)
        if (self->tiling->counts[i] > 1)
            overlap *= (double)self->tiling->extents[i] /
                       (double)(self->tiling->sides[i] * self->found->axes[i].stride);
    const double bytes = (double)hlo_shape_bytes(self->found->images.instruction->shape);
    if ((double)work->bytes > scope->target->machine->cache_bytes)
        work->streamed_bytes += missed_halo_share * fmax(overlap - 1, 0) * bytes;
}

static void make_grid_persistent(const draft *self, const kernel_scope *scope)
{
    plan_kernel *kernel = self->kernel;
    kernel->work.threads = kernel->threads;
    kernel->work.shared_bytes = kernel->shared_bytes;
    const int64_t room = (int64_t)resident_blocks(&kernel->work, scope) * scope->multiprocessors;
    const int64_t slices = self->tiling->slices;
    kernel->blocks = slices * clamp(room / slices, 1, self->tiling->tiles);
}

static void count_work(const draft *self, const kernel_layout *layout)
{
    enum { THREAD_OPERATIONS = 80, VECTOR_OPERATIONS = 24 };
    const direct_findings *found = self->found;
    const direct_tiling *tiling = self->tiling;
    kernel_work *work = &self->kernel->work;
    const bool only_copies = (self->config->vector ? tiling->patch.is_fetched_ahead
                                                   : found->images.copied_from != NULL) &&
                             found->factor.copied_from;
    work->loads = !only_copies ? 0 : self->config->stages > 1 ? 1 : (double)tiling->steps;
    work->main_loop = (main_loop_work){.unit = UNIT_MMA,
                                       .element_bytes = CHUNK_BYTES / found->chunk,
                                       .stages = self->config->stages,
                                       .warps = self->kernel->threads / WARP_SIZE,
                                       .alternates = true,
                                       .steps = (double)tiling->steps};
    count_products(self);
    if (self->config->vector)
        count_turning(self);
    else
        count_fill(self, &found->images, &tiling->patch, 1);
    if (self->config->kept_columns)
        make_grid_persistent(self, &layout->problem.scope);
    count_fill(self, &found->factor, &tiling->factor,
               (double)self->kernel->blocks / (double)work->blocks);

    count_halos(self, &layout->problem.scope);

    const double threads = (double)work->blocks * self->kernel->threads;
    work->operations += threads * THREAD_OPERATIONS;
    work->at_once = USUAL_IN_FLIGHT;
    if (found->is_gradient) {
        work->closing_operations = tiling->sums * (VECTOR_OPERATIONS / 4.0 + found->epilogue_size);
        return;
    }
    const double elements = (double)layout->problem.elements;
    work->operations += threads * tiling->sums + elements * VECTOR_OPERATIONS / layout->vector;
    const double bytes = hlo_type_bytes(hlo_type_of(layout->problem.outputs.items[0]));
    const int64_t *sides = tiling->staged_sides;
    const double run = found->made.minor == AXIS_ACROSS ? (double)sides[AXIS_ACROSS]
                       : tiling->slices == 1 ? (double)(sides[AXIS_ACROSS] * sides[AXIS_FEATURE])
                                             : (double)sides[AXIS_FEATURE];
    const double staging = (1 + (found->made.minor == AXIS_ACROSS)) * threads * tiling->sums;
    const double storing =
        elements / layout->vector *
        (lookups_of_access(layout->vector * bytes, run * bytes) + layout->vector * bytes / 2);
    work->main_loop.lookups +=
        (staging + storing) / WARP_SIZE / (double)(work->blocks * tiling->steps);
    work->loads += found->written.reads_residual;
    work->exchanges = 2;
}

void lay_out_direct(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const direct_findings *found = layout->problem.findings.direct;
    const kernel_config *config = &kernel->config;
    direct_tiling *tiling = layout->direct = NEW(memory, direct_tiling);
    const draft self = {found, config, tiling, kernel};
    layout->overhangs = true;
    kernel->threads = WARP_SIZE * config->warps_down * config->warps_across;
    cut_tiles(&self);
    place_panels(&self);
    kernel->shared_bytes = config->stages * tiling->stage_chunks * CHUNK_BYTES;
    if (found->is_gradient) {
        tiling->tap_rows = rows_of_tap(found, config->features);
        tiling->steps = ceiling_divide(tiling->tiles, config->splits);
        kernel->blocks = tiling->slices * tiling->parts * config->splits;
        kernel->shared_bytes += CHUNK_BYTES; /* of zeros */
        plant_tree(&self);
    } else {
        tiling->steps = tiling->parts;
        kernel->blocks = tiling->slices * tiling->tiles;
        const int64_t staged = ceiling_divide(stage_results(&self, layout), CHUNK_BYTES);
        const int64_t spacing =
            config->kept_columns ? maximum(staged - tiling->factor.start, 0) : 0;
        tiling->factor.start += (int)spacing;
        kernel->shared_bytes =
            (int)maximum(kernel->shared_bytes + spacing * CHUNK_BYTES, staged * CHUNK_BYTES);
    }
    kernel->work.blocks = kernel->blocks;
    count_work(&self, layout);
    kernel->fewest_registers = kernel->work.registers;
}
