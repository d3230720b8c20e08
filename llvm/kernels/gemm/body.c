/* The GEMM: a block makes tiles of a dot or convolution, and of its sibling if it has one.
 *
 *     for each turn of the block:
 *         for each step of the depth, or of the turn's split of it, as the pipeline brings it:
 *             accumulators += rows * columns
 *         if the tile is split, hand them in; only the last to do so goes on, with the sum
 *         emit the outputs from the accumulators
 *
 * Whatever is fused before the product is computed on the way into the pipeline, and whatever is
 * fused after it in the epilogue. Where there are epilogue warps, the accumulators are only staged
 * in shared memory, and those warps emit the outputs during the next turn's steps. */
#include "base/integer.h"
#include "kernel/gemm/layout.h"
#include "llvm/formula.h"
#include "llvm/kernels/gemm/early.h"
#include "llvm/kernels/gemm/issuer.h"
#include "llvm/kernels/gemm/live_turns.h"
#include "llvm/kernels/gemm/prefetch.h"
#include "llvm/kernels/gemm/resident.h"
#include "llvm/kernels/gemm/split_k.h"
#include "llvm/kernels/gemm/steps.h"
#include "llvm/kernels/gemm/taps.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/epilogue.h"
#include "llvm/kernels/matrix/raw.h"
#include "llvm/sync.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

typedef struct {
    pipeline *pipeline;
    element_emitter *emitter;
    const gemm_findings *findings;
    const gemm_tiling *tiling;
    int product_count;
    const live_turns *live; /* or NULL */

    /* If any panels are loaded before the wait, each role comes to that by itself: see early.h. */
    unsigned early_panels;
    const kernel_frame *waiting;

    /* With kept columns: the producer's last ones, and for how many steps it has had them. */
    ir_variable kept_column, kept_steps;
} gemm_kernel;

static epilogue locate_live(const gemm_kernel *kernel, expression number)
{
    element_emitter *emitter = kernel->emitter;
    expression firsts[LIVE_AXES];
    locate_live_tile(&kernel->live->tiles, element_index(emitter, number), kernel->pipeline->rank,
                     firsts);
    return (epilogue){&kernel->findings->outputs, .batch = firsts[LIVE_MATRIX],
                      .row = firsts[LIVE_DOWN], .column = firsts[LIVE_ACROSS]};
}

static epilogue locate(const gemm_kernel *kernel, expression number)
{
    element_emitter *emitter = kernel->emitter;
    number = tile_among_phases(emitter, number);
    const tile_place place = locate_in_order(emitter, gemm_tile_order(emitter->kernel), number);
    const gemm_corner corner =
        gemm_corner_at(emitter->indices, emitter->kernel, number, place, kernel->pipeline->rank);
    return (epilogue){&kernel->findings->outputs, .batch = corner.batch, .row = corner.row,
                      .column = corner.column};
}

static gemm_turn describe_turn(const gemm_kernel *kernel, expression turn)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const kernel_config *config = &emitter->kernel->config;
    const int64_t whole = kernel->tiling->whole_tiles / config->cluster,
                  split = kernel->tiling->split_tiles / config->cluster;
    expression zero = index_constant(indices, 0);
    if (split == 0)
        return (gemm_turn){turn, zero, zero, zero};
    expression later = index_affine(indices, 1, turn, -whole);
    gemm_turn described = {.is_split = index_below(indices, later, split * config->splits)};
    later = index_confine(indices, later, split * config->splits);
    const gemm_split part = gemm_split_at(indices, emitter->kernel, later);
    described.split = part.split;
    described.split_number = part.tile;
    const ir_value number =
        element_index(emitter, index_affine(indices, 1, described.split_number, whole));
    described.number = element_variable(
        emitter, element_choose(emitter, described.is_split, number, element_index(emitter, turn)),
        whole + split);
    return described;
}

/* A block of a persistent stage may have to fill panels that it keeps, whatever is chosen. */
static bool may_skip_steps(const gemm_kernel *kernel)
{
    return kernel->findings->guards[0] && !kernel->pipeline->at->kept &&
           (kernel->tiling->engine.unit == UNIT_WGMMA || !kernel->pipeline->planned->has_producer);
}

/* Does any guard choose this matrix of the batch? */
static ir_value is_chosen(const gemm_kernel *kernel, expression batch)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const matrix_outputs *outputs = &kernel->findings->outputs;
    const index_point *first = product_point(indices, outputs, batch, indices->zero, indices->zero);
    ir_value any = ir_integer(emitter->ir, HLO_PRED, false);
    for (int i = 0; i < kernel->product_count; i++) {
        const hlo_instruction *guard = kernel->findings->guards[i];
        const index_point *point = output_point(indices, outputs, guard, first);
        any = ir_or(emitter->ir, any,
                    *element_emit(emitter, hlo_operand(guard, 0), (tile_layout){&point, 1}));
    }
    return is(emitter->ir, sync_ballot(emitter->ir, any), HLO_NE, 0);
}

/* The matrices of a batch follow one another in the codes, and in the tables of scales. */
static void place_scaled(const gemm_kernel *kernel, const epilogue *work, operand_place *origins)
{
    index_context *indices = kernel->emitter->indices;
    for (int i = 0; i < 2; i++) {
        const int64_t lines = kernel->findings->operands[i].lines;
        origins[2 + i] = origins[i];
        origins[2 + i].line =
            index_combine(indices, ceiling_divide(lines, CHUNK_LINES), work->batch,
                          index_divide(indices, i ? work->column : work->row, CHUNK_LINES));
        origins[i].line = index_combine(indices, lines, work->batch, origins[i].line);
    }
}

static main_loop main_loop_for(const gemm_kernel *kernel, const gemm_turn *turn,
                               const epilogue *work)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const kernel_config *config = &emitter->kernel->config;
    const matrix_engine *engine = &kernel->tiling->engine;
    main_loop loop = {.step_count = gemm_step_count(kernel->findings, config),
                      .overlaps_steps = engine->unit == UNIT_WGMMA && !has_short_sums(engine) &&
                                        !config->raw_rows && !config->shared_taps};
    find_steps(emitter, turn, work->batch, &loop);
    if (may_skip_steps(kernel))
        loop.limit = ir_select(emitter->ir, is_chosen(kernel, work->batch), loop.limit, loop.first);
    if (kernel->live) /* the pipeline must take a step */
        loop.limit =
            element_choose(emitter, product_may_be_needed(kernel->live, turn), loop.limit,
                           ir_minimum(emitter->ir, loop.limit, plus(emitter->ir, loop.first, 1)));
    for (int i = 0; i <= kernel->product_count; i++)
        loop.origins[i] =
            (operand_place){work->batch, i ? work->column : work->row, index_constant(indices, 0)};
    for (int i = 1; i <= kernel->product_count; i++) /* a pair's blocks have half of them each */
        loop.origins[i].line = index_combine(indices, config->columns - gemm_loaded_columns(config),
                                             kernel->pipeline->rank, work->column);
    if (kernel->findings->scaled)
        place_scaled(kernel, work, loop.origins);
    const matrix_operand *copied = kernel->tiling->pipeline.panels->operand;
    if (config->raw_rows && !is_packed_along_depth(copied))
        loop.origins->line = index_divide(indices, work->row, copied->packing);
    return loop;
}

/* The grid may be of any size, and a run may leave out turns or steps. So the producer checks that
 * the last lap of the stages had these columns, and all their steps. */
static expression has_kept_columns(const gemm_kernel *kernel, const main_loop *loop,
                                   expression column)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value own = ir_resize(ir, element_index(emitter, column), HLO_U32), none = u32(ir, 0);
    const ir_value is_whole =
        is(ir, ir_subtract(ir, loop->limit, loop->first), HLO_EQ, (double)loop->step_count);
    const ir_value before =
        ir_select(ir, ir_compare(ir, HLO_EQ, own, ir_get(ir, kernel->kept_column)),
                  ir_get(ir, kernel->kept_steps), none);
    ir_set(ir, kernel->kept_column, own);
    ir_set(ir, kernel->kept_steps,
           ir_select(ir, is_whole, plus(ir, before, (double)loop->step_count), none));
    return as_condition(
        emitter, ir_and(ir, is_whole, is(ir, before, HLO_GE, emitter->kernel->config.stages)));
}

static warp_tile *create_tiles(const gemm_kernel *kernel, const pipeline *warp)
{
    const kernel_config *tile = &kernel->emitter->kernel->config;
    warp_tile *tiles = NEW_ARRAY(kernel->emitter->memory, warp_tile, kernel->product_count);
    for (int i = 0; i < kernel->product_count; i++) {
        tiles[i] = warp_tile_create(warp, &kernel->tiling->engine, tile->rows, tile->columns,
                                    tile->warps_across);
        tiles[i].lines_in_word = kernel->tiling->lines_in_word;
    }
    return tiles;
}

static void add_tile(const warp_tile *to, const warp_tile *added)
{
    ir_value *sums = carried_get(to->emitter, to->sums);
    const ir_value *terms = carried_get(to->emitter, added->sums);
    for (int i = 0; i < to->sums.count; i++)
        sums[i] = ir_add(to->emitter->ir, sums[i], terms[i]);
    carried_set(to->emitter, to->sums, sums);
}

/* Copies for a later step go between the parts of this one. All at its end, they would fill the
 * shared-memory port while the tensor cores are idle. */
static void multiply_step(const gemm_kernel *kernel, pipeline_step *step, const warp_tile *tiles,
                          panel left, const panel *rights, bool adds)
{
    if (tiles->engine->unit != UNIT_MMA) {
        multiply_panels(tiles, kernel->product_count, left, rights, adds);
        return;
    }
    if (kernel->findings->scaled) {
        multiply_scaled(tiles, left, rights[0], &kernel->tiling->pipeline.panels[2]);
        return;
    }
    const int parts = warp_part_count(tiles, left);
    for (int part = 0; part < parts; part++) {
        multiply_warp_part(tiles, kernel->product_count, left, rights, part, adds);
        pipeline_start_copies(kernel->pipeline, step, part + 1, (int)maximum(parts - 1, 2));
    }
}

/* Starts a step's products, and waits only for those of the step before. */
static void multiply_overlapped_step(const gemm_kernel *kernel, const warp_tile *tiles, panel left,
                                     const panel *rights)
{
    ir_builder *ir = kernel->emitter->ir;
    const int count = kernel->product_count;
    if (loads_rows(tiles->engine, left.planned)) {
        multiply_in_halves(tiles, count, left, rights);
    } else if (kernel->pipeline->planned->warps > WARPGROUP_WARPS &&
               !kernel->emitter->kernel->config.ping_pong) {
        tensor_await_products(ir, multiply_in_trips(tiles, count, left, rights));
    } else {
        multiply_panels(tiles, count, left, rights, true);
        tensor_await_products(ir, 1);
    }
}

/* Ping-pong. Each warpgroup has a barrier, at which it waits until the other has started all its
 * products. The second opens the first's at the start, and the first closes it at the end. */
static ir_value barrier_of_group(const gemm_kernel *kernel, int ahead)
{
    index_context *indices = kernel->emitter->indices;
    expression group = index_affine(
        indices, 1, index_divide(indices, kernel->pipeline->warp, WARPGROUP_WARPS), ahead);
    return element_index(kernel->emitter, index_affine(indices, 1, index_modulo(indices, group, 2),
                                                       FIRST_TURN_BARRIER));
}

static expression is_in_group(const gemm_kernel *kernel, int group)
{
    index_context *indices = kernel->emitter->indices;
    return index_below(
        indices,
        index_affine(indices, 1, kernel->pipeline->warp, (int64_t)-group * WARPGROUP_WARPS),
        WARPGROUP_WARPS);
}

/* Steps that overlap leave the last one's products running, and its stage taken. */
static void finish_last_step(const gemm_kernel *kernel, const main_loop *loop,
                             const warp_tile *totals)
{
    element_emitter *emitter = kernel->emitter;
    await_tiles(totals, kernel->product_count);
    const ir_value has_steps = ir_compare(emitter->ir, HLO_LT, loop->first, loop->limit);
    ELEMENT_IF (emitter, may_skip_steps(kernel) || loop->taken.live
                             ? as_condition(emitter, has_steps)
                             : emitter->indices->one)
        pipeline_release_last(kernel->pipeline);
}

/* Short sums go to tiles of their own, which each step adds to the totals. */
static void multiply_steps(const gemm_kernel *kernel, const main_loop *loop, const epilogue *work,
                           const warp_tile *totals)
{
    ir_builder *ir = kernel->emitter->ir;
    const kernel_config *config = &kernel->emitter->kernel->config;
    const int count = kernel->product_count;
    const warp_tile *tiles =
        has_short_sums(totals->engine) ? create_tiles(kernel, kernel->pipeline) : totals;
    const shared_taps *taps = kernel->findings->taps;
    const expression *first_pixels =
        config->shared_taps
            ? find_first_pixels(taps, tiles, work->row, kernel->tiling->pipeline.panels->lines)
            : NULL;
    if (config->ping_pong)
        tensor_await_turn(ir, barrier_of_group(kernel, 0));
    PIPELINE_FOR(kernel->pipeline, step, loop)
    {
        panel rights[MAX_SIBLING_PRODUCTS];
        for (int i = 0; i < count; i++)
            rights[i] = pipeline_panel(kernel->pipeline, &step, 1 + i);
        const panel left = pipeline_panel(kernel->pipeline, &step, 0);
        if (loop->overlaps_steps) {
            multiply_overlapped_step(kernel, tiles, left, rights);
            continue;
        }
        if (first_pixels)
            multiply_shared_taps(taps, first_pixels, tiles, count, left, rights);
        else
            multiply_step(kernel, &step, tiles, left, rights, tiles == totals);
        await_tiles(tiles, count);
        for (int i = 0; tiles != totals && i < count; i++)
            add_tile(&totals[i], &tiles[i]);
    }
    if (config->ping_pong)
        tensor_give_turn(ir, barrier_of_group(kernel, 1));
    if (loop->overlaps_steps)
        finish_last_step(kernel, loop, totals);
}

/* The sums start as zeros. The first wgmma could overwrite them instead, but ptxas would then keep
 * the last tile's through its epilogue, and spill. */
static warp_tile *multiply(const gemm_kernel *kernel, const main_loop *loop, const epilogue *work)
{
    const kernel_config *config = &kernel->emitter->kernel->config;
    warp_tile *totals = create_tiles(kernel, kernel->pipeline);
    if (config->unit == UNIT_TCGEN05)
        collect_turn(kernel->pipeline, loop, totals);
    else if (config->raw_rows)
        multiply_raw_rows((raw_rows){.tiles = totals,
                                     .tile_count = kernel->product_count,
                                     .raw = kernel->findings->raw_rows,
                                     .operand = kernel->findings->operands,
                                     .origin = {work->batch, work->row},
                                     .depth = config->depth,
                                     .tables = &kernel->tiling->tables},
                          kernel->pipeline, loop);
    else
        multiply_steps(kernel, loop, work, totals);
    return totals;
}

/* The epilogue warps take turns with the pieces of all the warps that multiply. */
static void write_handed_tile(const gemm_kernel *kernel, epilogue work)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    pipeline served = *kernel->pipeline;
    work.tiles = create_tiles(kernel, &served);
    const int each = staged_pieces(&served, &work), pieces = each * served.planned->warps;
    pipeline_await_staging(kernel->pipeline);
    IR_FOR (ir, loop, element_index(emitter, kernel->pipeline->warp), u32(ir, pieces),
            u32(ir, served.planned->epilogue_warps)) {
        loop.unroll = 1;
        element_begin_scope(emitter);
        expression piece = element_variable(emitter, loop.counter, pieces);
        served.warp = index_divide(emitter->indices, piece, each);
        work.tiles = create_tiles(kernel, &served);
        write_staged_piece(&served, &work, index_modulo(emitter->indices, piece, each));
        element_end_scope(emitter);
    }
    pipeline_pass_staging(kernel->pipeline);
}

static void hand_over(const gemm_kernel *kernel, const epilogue *work, ir_value is_handed)
{
    element_emitter *emitter = kernel->emitter;
    pipeline_await_staging(kernel->pipeline);
    stage_tile(kernel->pipeline, work);
    ELEMENT_IF (emitter, as_condition(emitter, is_handed))
        pipeline_pass_staging(kernel->pipeline);
    ELEMENT_IF (emitter, as_condition(emitter, ir_not(emitter->ir, is_handed))) {
        tensor_warp_barrier(emitter->ir);
        ELEMENT_FOR (emitter, piece, staged_pieces(kernel->pipeline, work))
            write_staged_piece(kernel->pipeline, work, piece.trip);
        tensor_warp_barrier(emitter->ir);
    }
}

static expression sum_any_splits(const gemm_kernel *kernel, const gemm_turn *turn,
                                 const warp_tile *tiles)
{
    index_context *indices = kernel->emitter->indices;
    if (kernel->tiling->staging_offset == 0)
        pipeline_vacate(kernel->pipeline);
    if (!kernel->tiling->splittable_tiles)
        return indices->one;
    const split_tile part = {.tiles = tiles,
                             .tile_count = kernel->product_count,
                             .is_split = turn->is_split,
                             .split = turn->split,
                             .number =
                                 index_combine(indices, kernel->emitter->kernel->config.cluster,
                                               turn->split_number, kernel->pipeline->rank)};
    return sum_splits(kernel->pipeline, &part);
}

/* A stage that the producer has filled may have passed its wait on. */
static void await_beside_producer(const gemm_kernel *kernel, const main_loop *loop,
                                  bool has_multiplied)
{
    if (kernel->early_panels && kernel->pipeline->planned->has_producer &&
        !(has_multiplied && takes_all_steps(loop) && kernel->waiting->wait->is_passed_on))
        frame_await_again(kernel->waiting);
}

/* The epilogue's operands are in flight during the main loop. With raw rows, whose scales must not
 * wait, they are so only while the splits meet. */
static void make_tile_by_bands(const gemm_kernel *kernel, const gemm_turn *turn,
                               const main_loop *loop, epilogue *work)
{
    if (kernel->emitter->kernel->config.raw_rows)
        work->tiles = multiply(kernel, loop, work);
    await_beside_producer(kernel, loop, work->tiles != NULL);
    const band_writer *writer =
        begin_band_epilogue(kernel->pipeline, work, kernel->tiling->engine.accumulator);
    if (!work->tiles)
        work->tiles = multiply(kernel, loop, work);
    ELEMENT_IF (kernel->emitter, sum_any_splits(kernel, turn, work->tiles)) {
        pipeline_await_prologue(kernel->pipeline);
        finish_band_epilogue(writer);
    }
}

/* The warps that multiply keep a block's last tile, since they are more and have nothing else to
 * do. They also keep those that are split, of which only some warps may have the totals. */
static void take_turn(const gemm_kernel *kernel, expression number, ir_value has_next)
{
    element_emitter *emitter = kernel->emitter;
    const gemm_turn turn =
        kernel->live ? describe_live_turn(kernel->live, number) : describe_turn(kernel, number);
    epilogue work = (kernel->live ? locate_live : locate)(kernel, turn.number);
    main_loop loop = main_loop_for(kernel, &turn, &work);
    if (kernel->pipeline->is_producer) {
        if (emitter->kernel->config.kept_columns)
            loop.has_columns = has_kept_columns(kernel, &loop, work.column);
        (kernel->pipeline->is_issuer ? issue_turn : pipeline_feed)(kernel->pipeline, &loop);
        return;
    }
    const ir_value is_handed =
        element_choose(emitter, turn.is_split, ir_integer(emitter->ir, HLO_PRED, false), has_next);
    work.staging = bytes_on(emitter, kernel->pipeline->at->shared, kernel->tiling->staging_offset);
    if (kernel->pipeline->is_epilogue_warp) {
        ELEMENT_IF (emitter, as_condition(emitter, is_handed))
            write_handed_tile(kernel, work);
        return;
    }
    if (work.outputs->bands) {
        make_tile_by_bands(kernel, &turn, &loop, &work);
        return;
    }
    ELEMENT_IF (emitter, index_below(emitter->indices, turn.split, 1))
        prefetch_epilogue(kernel->pipeline, &work);
    work.tiles = multiply(kernel, &loop, &work);
    await_beside_producer(kernel, &loop, true);
    ELEMENT_IF (emitter, sum_any_splits(kernel, &turn, work.tiles)) {
        pipeline_await_prologue(kernel->pipeline);
        work.own_staging = staging_in_inbox(kernel->pipeline);
        if (kernel->pipeline->planned->epilogue_warps)
            hand_over(kernel, &work, is_handed);
        else if (kernel->tiling->reduces_fragments)
            reduce_fragments(kernel->pipeline, &work);
        else
            emit_epilogue(kernel->pipeline, &work);
    }
}

static void take_turn_if_needed(const gemm_kernel *kernel, expression number, ir_value has_next)
{
    ELEMENT_IF (kernel->emitter, kernel->live ? turn_may_be_needed(kernel->live, number)
                                              : kernel->emitter->indices->one)
        take_turn(kernel, number, has_next);
}

static main_loop first_loop(const gemm_kernel *kernel, expression first)
{
    const gemm_turn turn = describe_turn(kernel, first);
    const epilogue work = locate(kernel, turn.number);
    return main_loop_for(kernel, &turn, &work);
}

/* Beside a producer, the warps that multiply need not wait until they have their first sums. */
static void start_early(const gemm_kernel *kernel, expression first)
{
    pipeline *self = kernel->pipeline;
    const bool loads = self->is_producer || !self->planned->has_producer;
    if (loads && !self->is_issuer) {
        const main_loop loop = first_loop(kernel, first);
        pipeline_feed_early(self, &loop, kernel->early_panels);
    }
    if (kernel->waiting && (loads || self->is_epilogue_warp))
        frame_await_again(kernel->waiting);
    if (!self->planned->has_producer && !kernel->emitter->kernel->config.resident_vectors)
        emit_prologue(self->at);
}

static void take_turns(const gemm_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const int cluster = emitter->kernel->config.cluster;
    const int64_t turns = kernel->tiling->turns;
    expression first = index_divide(emitter->indices, kernel->pipeline->at->block, cluster);
    if (kernel->early_panels)
        start_early(kernel, first);
    if (emitter->kernel->config.resident_vectors && !kernel->pipeline->is_producer) {
        const main_loop loop = first_loop(kernel, first);
        await_beside_producer(kernel, &loop, false);
        make_resident_vectors(kernel->pipeline, &loop);
    }
    if (!emitter->kernel->most_blocks) {
        take_turn_if_needed(kernel, first, ir_integer(ir, HLO_PRED, false));
        return;
    }
    IR_FOR (
        ir, loop, element_index(emitter, first),
        kernel->live ? kernel->live->count : u32(ir, turns),
        ir_divide(ir, frame_block_count(kernel->pipeline->at), ir_integer(ir, HLO_U32, cluster))) {
        loop.unroll = 1;
        element_begin_scope(emitter);
        const ir_value has_next =
            ir_compare(ir, HLO_LT, ir_add(ir, loop.counter, loop.step), loop.limit);
        take_turn_if_needed(kernel, element_variable(emitter, loop.counter, turns), has_next);
        element_end_scope(emitter);
    }
}

static void play_role(pipeline *self, void *context)
{
    gemm_kernel *kernel = context;
    element_emitter *emitter = kernel->emitter;
    if (self->is_prologue_warp) {
        if (kernel->early_panels)
            frame_await_again(kernel->waiting);
        pipeline_take_prologue(self);
        return;
    }
    kernel->pipeline = self;
    kernel->live = count_live_turns(emitter);
    kernel->kept_column = ir_local(emitter->ir, u32(emitter->ir, 0));
    kernel->kept_steps = ir_local(emitter->ir, u32(emitter->ir, 0));
    const bool is_ping_pong = emitter->kernel->config.ping_pong && !self->is_producer;
    if (is_ping_pong)
        ELEMENT_IF (emitter, is_in_group(kernel, 1))
            tensor_give_turn(emitter->ir, u32(emitter->ir, FIRST_TURN_BARRIER));
    take_turns(kernel);
    if (is_ping_pong)
        ELEMENT_IF (emitter, is_in_group(kernel, 0))
            tensor_await_turn(emitter->ir, u32(emitter->ir, FIRST_TURN_BARRIER));
}

void emit_gemm_head_start(const kernel_frame *at)
{
    const kernel_layout *layout = at->emitter->kernel->layout;
    const gemm_findings *findings = layout->problem.findings.gemm;
    pipeline producer = pipeline_start_ahead(at, &layout->gemm->pipeline);
    const gemm_kernel kernel = {&producer, at->emitter, findings, layout->gemm,
                                findings->outputs.products.count};
    const unsigned panels = find_early_panels(at);
    if (panels) {
        const main_loop loop = first_loop(&kernel, at->block);
        pipeline_feed_early(&producer, &loop, panels);
    }
}

void emit_gemm_body(const kernel_frame *at)
{
    const kernel_layout *layout = at->emitter->kernel->layout;
    const gemm_findings *findings = layout->problem.findings.gemm;
    gemm_kernel kernel = {NULL, at->emitter, findings, layout->gemm,
                          findings->outputs.products.count};
    kernel_frame own = *at;
    kernel.early_panels = find_early_panels(at);
    if (kernel.early_panels || at->emitter->kernel->config.resident_vectors)
        defer_prologue(at);
    if (kernel.early_panels && frame_is_early(at)) {
        kernel.waiting = at;
        at->wait->is_emitted = true;
        own.wait = NULL;
    }
    open_inbox(at);
    pipeline_run(&own, &layout->gemm->pipeline, play_role, &kernel);
    close_inbox(at);
}
