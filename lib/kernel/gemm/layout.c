#include "kernel/gemm/layout.h"

#include "base/integer.h"
#include "kernel/gemm/draft.h"
#include "kernel/gemm/phases.h"
#include "kernel/live.h"
#include "kernel/matrix/bands.h"
#include "kernel/matrix/copy_warps.h"
#include "kernel/matrix/runs.h"
#include "kernel/matrix/tma.h"
#include "kernel/matrix/work.h"

#include <math.h>

/* The tiles that are in work at one time then make a rough square, which reads the least. */
enum { RASTERISED_ROWS = 2048 };

/* A level of the tree of splits takes about as long as reading this much does. */
enum { BYTES_WORTH_A_LEVEL = 160 << 10 };

/* Of a thread, for the accumulators of other splits on their way in. */
enum { LOADED_REGISTERS = 96 };

/* ptxas unpacks codes as far ahead as it has registers for. Beside few accumulators these are
 * enough, and leave room for three blocks of four warps. */
enum { UNPACKING_REGISTERS = 168, FEW_ACCUMULATORS = 16 };

/* Blocks that share their loads meet at their start, and wait for each other at their end. */
enum { EXCHANGES_WORTH_A_CLUSTER_BARRIER = 4 };

/* Of a thread in a group with epilogue, prologue or copy warps. One such group leaves 184 for
 * each thread that multiplies, and two leave 168. */
static int producer_registers(const kernel_config *config)
{
    enum { OF_ONE_GROUP = 136, OF_EACH_OF_TWO = 88 };
    if (config->copy_warps)
        return OF_EACH_OF_TWO;
    return !config->epilogue_warps && !config->prologue_warps ? 0
           : config->epilogue_warps < WARPGROUP_WARPS         ? OF_ONE_GROUP
                                                              : OF_EACH_OF_TWO;
}

/* Two slots of sums if there is room, and after them one step's scales. */
static tensor_memory_plan plan_tensor_memory(const gemm_findings *found,
                                             const kernel_config *config,
                                             const pipeline_plan *pipeline)
{
    const int sums = found->outputs.products.count * config->columns;
    const int scales = !found->scaled ? 0
                                      : scale_chunk_count(&found->scaled->engine, config->depth) *
                                            (config->rows + config->columns) / CHUNK_LANES;
    const int slots = 2 * sums + scales <= TENSOR_MEMORY_COLUMNS ? 2 : 1;
    return (tensor_memory_plan){slots * sums + scales, slots, pipeline->warps};
}

/* Might L2 lose the pixels under a wave from one tap to the next? Each of its halves keeps a copy,
 * and the weights and the results take room too. */
static bool wave_overflows_cache(const kernel_problem *problem, const kernel_config *config)
{
    const matrix_operand *operands = problem->findings.gemm->operands;
    const int input = operands->side, sides[] = {config->rows, config->columns};
    const int64_t readers = ceiling_divide(operands[!input].lines, sides[!input]) *
                            (interleaves_phases(problem, config) ? operands->shape.batch_count : 1);
    const int64_t pixels = (int64_t)problem->scope.multiprocessors * sides[input] / readers;
    const int64_t bytes = pixels * features_of_tap(operands->product) *
                          hlo_type_bytes(hlo_type_of(hlo_operand(operands->product, 0)));
    return (double)bytes > problem->scope.target->machine->cache_bytes / 4;
}

/* The features that go through all the taps before the next ones do. It is 0 where they all do, and
 * where anything but TMA and copy warps would have to know the order of the steps. */
static int chunk_of_features(const kernel_problem *problem, const kernel_config *config)
{
    const gemm_findings *found = problem->findings.gemm;
    const hlo_instruction *product = found->operands->product;
    if (product->opcode != HLO_CONVOLUTION || index_has_features_first(product) ||
        !config_has_producer(config) || config->raw_rows || config->resident_vectors ||
        found->scaled || product->attributes->live_terms.count ||
        !(config->shared_taps || wave_overflows_cache(problem, config)) ||
        gemm_tap_steps(problem, config))
        return 0;
    for (int i = 0; i <= found->outputs.products.count; i++)
        if (!config->copy_warps && !has_tensor_map(&found->operands[i]))
            return 0;
    const int64_t features = features_of_tap(product);
    const int chunk = config->shared_taps ? found->taps->channels : config->depth;
    return chunk < features && features % chunk == 0 && features < found->operands->depth ? chunk
                                                                                          : 0;
}

static void lay_out_pipeline(arena *memory, plan_kernel *kernel, const kernel_problem *problem,
                             gemm_tiling *gemm)
{
    const gemm_findings *found = problem->findings.gemm;
    const kernel_config *config = &kernel->config;
    pipeline_plan *pipeline = &gemm->pipeline;
    *pipeline = (pipeline_plan){.stages = config->stages,
                                .warps = config->warps_down * config->warps_across,
                                .has_producer = config_has_producer(config),
                                .epilogue_warps = config->epilogue_warps,
                                .prologue_warps = config->prologue_warps,
                                .copy_warps = config->copy_warps,
                                .producer_registers = producer_registers(config),
                                .elects_lane = true,
                                .cluster = config->cluster};
    if (config->resident_vectors)
        gemm->resident = tile_resident(problem, config, &gemm->engine);
    if (config->copy_warps)
        pipeline->copy_teams = copy_teams_of(&(draft){problem, found, gemm->engine, *config});
    const int chunk = chunk_of_features(problem, config);
    for (int i = 0; i <= found->outputs.products.count; i++) {
        panel_plan panel = (config->copy_warps ? plan_copied_panel : plan_panel)(
            &found->operands[i], &gemm->engine, i > 0,
            i ? gemm_loaded_columns(config) : config->rows, config->depth, &problem->scope);
        if (i == 0 && config->raw_rows)
            panel = plan_source_panel(&found->raw_rows->source, config->rows, config->depth);
        if (i == 0 && config->shared_taps) {
            panel = plan_panel(&found->taps->pixels, &gemm->engine, 0,
                               shared_pixel_count(found->taps, config->rows), found->taps->channels,
                               &problem->scope);
            panel.step_depth = config->depth;
        }
        if (found->scaled)
            panel = plan_source_panel(&found->scaled->codes[i], panel.lines, config->depth);
        if (config->resident_vectors && i == gemm->resident.operand)
            panel.fill = LOAD_RESIDENT;
        panel.chunk = chunk;
        panel.is_paired = config->unit == UNIT_TCGEN05 && config->cluster > 1;
        panel.sharers = i && !panel.is_paired ? config->cluster : 1;
        add_to_pipeline(memory, kernel, pipeline, panel);
        const int size = hlo_type_bytes(panel.type);
        pipeline->panels[i].swizzles_pairs |=
            pipeline->panels[i].fill != LOAD_TMA && !(i == 0 && config->raw_rows) &&
            (size == 4 ? !panel.is_depth_minor : size == 8 && config->unit == UNIT_MMA);
    }
    for (int i = 0; found->scaled && i < 2; i++) {
        panel_plan panel =
            plan_scale_panel(found->scaled, i, i ? config->columns : config->rows, config->depth);
        panel.is_paired = pipeline->panels->is_paired;
        add_to_pipeline(memory, kernel, pipeline, panel);
    }
    if (config->raw_rows) {
        gemm->lines_in_word = raw_adjacent_lines(found->raw_rows);
        gemm->tables = plan_side_tables(found->raw_rows, config);
    } else if (has_turned_bytes(pipeline->panels)) {
        gemm->lines_in_word = 2;
    }

    /* A producer fills the pipeline for one tile while the last is stored. Without one, the
     * epilogue can have the pipeline's memory. */
    const int stages_bytes = pipeline->stages * pipeline->stage_bytes;
    const int pipeline_bytes = stages_bytes + gemm->resident.bytes;
    if (config->resident_vectors)
        pipeline->panels[gemm->resident.operand].offset = stages_bytes;
    gemm->staging_offset = pipeline->has_producer ? pipeline_bytes : 0;
    const int staging_bytes = gemm_staged_bytes(found, config, &gemm->engine);
    gemm->tables.offset = (int)maximum(pipeline_bytes, gemm->staging_offset + staging_bytes);
    finish_pipeline(kernel, pipeline, gemm->tables.offset + gemm->tables.bytes);
    if (config->unit == UNIT_TCGEN05)
        add_tensor_memory(kernel, pipeline, plan_tensor_memory(found, config, pipeline));
}

static int tree_levels(int splits, int fan_in)
{
    int levels = 0;
    for (int64_t nodes = splits; nodes > 1; nodes = ceiling_divide(nodes, fan_in))
        levels++;
    return levels;
}

static void lay_out_splits(plan_kernel *kernel, const gemm_findings *found, gemm_tiling *gemm)
{
    const kernel_config *config = &kernel->config;
    const int splits = splits_in_memory(config);
    gemm->slot_bytes = (int64_t)found->outputs.products.count * config->rows * config->columns *
                       hlo_type_bytes(gemm->engine.accumulator);

    /* A block hands in only what its own warps have summed for their cluster. That is little, so
     * the clusters of a tile meet in one node. */
    const int64_t own_bytes = config->cluster_splits
                                  ? (int64_t)gemm->inbox.owners * gemm->inbox.slot_bytes
                                  : gemm->slot_bytes;
    int64_t least = INT64_MAX;
    for (int levels = 1, fan_in = splits; levels == 1 || fan_in > 2; levels++) {
        fan_in = (int)ceil(pow(splits, 1.0 / levels) - 1e-9);
        const int64_t bytes =
            tree_levels(splits, fan_in) * ((1 + fan_in) * own_bytes + BYTES_WORTH_A_LEVEL);
        if (bytes >= least || (levels > 1 && config->cluster_splits))
            break;
        least = bytes;
        gemm->fan_in = fan_in;
    }
    const int64_t most =
        LOADED_REGISTERS / gemm_accumulator_registers(found, config, &gemm->engine);
    const int members = splits_are_a_pair(config) ? 1 : gemm->fan_in; /* that are read */
    const int64_t trips = ceiling_divide(members, maximum(most, 1));
    gemm->members_at_once = (int)ceiling_divide(members, trips);
    const int64_t slots = gemm->splittable_tiles * splits;
    kernel->scratch_bytes = slots * gemm->slot_bytes;
    kernel->counter_bytes = 2 * slots * gemm->pipeline.warps * (int64_t)sizeof(uint32_t);
    kernel->bytes_moved += 2 * (kernel->scratch_bytes + kernel->counter_bytes);
    kernel->work.handshakes = tree_levels(splits, gemm->fan_in);
    kernel->work.handed_loads = kernel->work.handshakes * (double)(trips - 1);

    /* Accumulators that leave no registers for a member's loads slow those down. */
    const double crowding = most ? 1 : 1.75;
    kernel->work.handed_bytes =
        crowding * kernel->work.handshakes * (double)((1 + members) * own_bytes);
    kernel->work.reread_bytes += 2 * (double)kernel->scratch_bytes;
}

/* A block sends all but its own share of a tile, and an owner then adds up its slots in turn. */
static void lay_out_inbox(plan_kernel *kernel, gemm_tiling *gemm)
{
    enum { EXCHANGES_WORTH_A_FENCE = 12 };
    const int blocks = kernel->config.cluster_splits;
    const int vectors = gemm->inbox.slot_bytes / (WARP_SIZE * WIDEST_ACCESS_BYTES);
    gemm->inbox_offset = (int)round_up(kernel->shared_bytes, CACHE_LINE_BYTES);
    kernel->shared_bytes = gemm->inbox_offset + gemm->inbox.bytes;
    kernel->work.exchanges +=
        EXCHANGES_WORTH_A_FENCE + blocks * (1.0 / gemm->inbox.slots_at_once + vectors / 2.0);
    kernel->work.sent_bytes = (double)gemm->pipeline.warps * gemm->inbox.slot_bytes * (blocks - 1) /
                              gemm->inbox.summing_blocks;
}

/* Inside a persistent kernel, the operand with more lines is taken to be weights. They are not
 * loaded again if a block has room for those of all its turns. */
static bool may_keep(const plan_kernel *kernel, const kernel_problem *problem,
                     const gemm_tiling *gemm, int panel)
{
    const gemm_findings *found = problem->findings.gemm;
    const int products = found->outputs.products.count;
    REQUIRE(scope_is_nested(&problem->scope));
    REQUIRE((panel == 0) == (found->operands[0].lines > products * found->operands[1].lines));
    const int64_t steps = gemm->steps * ceiling_divide(gemm->turns, problem->scope.multiprocessors);
    return kernel->shared_bytes +
               steps * gemm->pipeline.panels[panel].bytes * (panel ? products : 1) <=
           problem->scope.target->block_shared_bytes;
}

/* A warpgroup's products wait for its conversions, and a step's first for the last step's end. */
static void count_raw_rows(const gemm_findings *found, const kernel_config *config,
                           const matrix_engine *engine, main_loop_work *loop)
{
    enum { SIDE_OPERATIONS = 4 };
    const int sides =
        config->warps_down * config->warps_across * WARP_SIZE *
        raw_side_count(found->raw_rows, config->rows / config->warps_down / FRAGMENT_ROWS,
                       config->depth);
    loop->operations += config->warps_across * config->rows * config->depth / 2.0 *
                            raw_pair_operations(found->raw_rows, engine->types[0]) +
                        sides * SIDE_OPERATIONS;
    loop->lookups += (double)sides / WARP_SIZE;
    loop->has_one_group = config->warps_down == WARPGROUP_WARPS && config->unit == UNIT_WGMMA;
    loop->looked_up_bytes = (double)config->warps_across * config->rows * config->depth *
                            looked_up_bytes(found->raw_rows);
    loop->is_serial = config->unit == UNIT_WGMMA;

    /* Fitted to the predictor, for quantised weights: with 128 sums in each thread, the tensor
     * cores do not wait. */
    if (raw_code_bits(found->raw_rows) < 16)
        loop->covered_share = fmax(gemm_accumulator_registers(found, config, engine) / 64.0 - 1, 0);
}

/* Short sums are added up before the next step's rows are loaded. Two warpgroups that share taps
 * hide each other's loads. */
static void count_loaded_rows(const kernel_config *config, const gemm_tiling *gemm,
                              main_loop_work *loop)
{
    const int warps = gemm->pipeline.warps;
    if (config->shared_taps ? warps > WARPGROUP_WARPS
                            : !loads_rows(&gemm->engine, gemm->pipeline.panels))
        return;
    const double bytes =
        (double)config->rows * config->depth * hlo_type_bytes(gemm->engine.types[0]);
    loop->row_words = bytes / sizeof(uint32_t) / (WARP_SIZE * warps);
    loop->is_serial = has_short_sums(&gemm->engine);
}

/* A skewed vector takes about as many instructions as four plain ones. */
static void count_outputs(const gemm_findings *found, const kernel_config *config,
                          const gemm_tiling *gemm, kernel_work *work)
{
    matrix_outputs outputs = found->outputs;
    const double sums = (double)(gemm->whole_tiles + gemm->split_tiles) * outputs.products.count *
                        config->rows * config->columns;
    if (is_piece_skewed(&outputs, piece_width(&outputs, gemm->engine.accumulator,
                                              config->columns / config->warps_across, false)))
        outputs.vector = outputs.skewed_vector / 4;
    count_epilogue(&outputs, gemm->reduces_fragments ? 0 : sums, work);
}

static void count_work(plan_kernel *kernel, const kernel_problem *problem, const gemm_tiling *gemm)
{
    enum { OTHER_REGISTERS = 56, SPLIT_OPERAND_REGISTERS = 96, MOST_VECTORS = 64 };
    const gemm_findings *found = problem->findings.gemm;
    const kernel_config *config = &kernel->config;
    const int products = found->outputs.products.count;
    kernel_work *work = &kernel->work;
    main_loop_work *loop = &work->main_loop;
    loop->has_producer = gemm->pipeline.has_producer;

    /* The pipeline computes one step more than it uses, and holds all the loads of a step. */
    const double again = 1 + 1.0 / (double)gemm->steps;
    double loaded_words = 1;
    for (int i = 0; i <= products; i++) {
        const matrix_operand *operand = &found->operands[i];
        const double elements = (double)(operand->shape.batch_count * operand->lines) *
                                (double)operand->depth * (i ? products : 1);
        const element_work all = found->computing[i > 0];
        if (config->copy_warps && gemm->pipeline.panels[i].fill != LOAD_TMA)
            count_copied_panel(&gemm->pipeline.panels[i], loop);
        else if (!may_keep(kernel, problem, gemm, i) && !(i && config->kept_columns))
            count_panel(&gemm->pipeline.panels[i],
                        (element_work){again * all.operations / elements,
                                       all.scattered_accesses / elements, all.lookups / elements},
                        loop);
        loaded_words =
            fmax(loaded_words, fmin(all.lookups * WARP_SIZE, all.operations / 8) / elements);
    }
    for (int i = 1 + products; i < gemm->pipeline.panel_count; i++)
        count_panel(&gemm->pipeline.panels[i], (element_work){0}, loop);

    /* Two codes of four bits take the time of one of eight. */
    const int depth = config->depth / (found->scaled ? found->scaled->codes->packing : 1);
    const double left_share = config->raw_rows ? raw_code_bits(found->raw_rows) / 16.0 : 1;
    count_product(config, &gemm->engine,
                  (product_size){config->rows, products * config->columns, depth, left_share},
                  loop);
    if (config->raw_rows)
        count_raw_rows(found, config, &gemm->engine, loop);
    else if (config->unit == UNIT_WGMMA)
        count_loaded_rows(config, gemm, loop);
    loop->has_many_epilogue_warps = config->epilogue_warps > WARPGROUP_WARPS;
    loop->has_epilogue_warps = config->epilogue_warps || config->unit == UNIT_TCGEN05;
    loop->operations += config->shared_taps * config->rows * config->depth / 8.0; /* ldmatrix */
    work->opening.warps = config->prologue_warps;
    work->opening.is_beside_loop = config->prologue_warps;
    if (config->resident_vectors)
        count_resident(problem, config, &gemm->resident, work);
    loop->warps = gemm->pipeline.warps;
    loop->has_copy_warps = config->copy_warps;
    loop->is_ping_pong = config->ping_pong;
    loop->stages = config->stages;
    for (int i = 0; i <= products; i++) /* a step is in flight for each team */
        if (gemm->pipeline.panels[i].fill == LOAD_FETCHED)
            loop->stages = (int)minimum(config->stages, 1 + gemm->pipeline.copy_teams);

    /* A block of a persistent grid has whole tiles, and then at most one split. */
    const int64_t steps = gemm_step_count(found, config);
    const double whole = ceil((double)gemm->whole_tiles / problem->scope.multiprocessors),
                 split = gemm->split_tiles > 0;
    loop->steps = (whole * (double)steps + split * (double)ceiling_divide(steps, config->splits)) /
                  (whole + split);

    /* Unless the phases are ranked, a block's first tile may be of the longest. */
    const phase_ranking ranking = rank_phases(problem, config);
    const double mean_steps = loop->steps * gemm_taken_share(problem, config);
    if (ranking.count && gemm->whole_tiles)
        loop->steps = (double)steps * busiest_block_share(&ranking, split ? config->splits : 1) /
                      (whole + split);
    else
        loop->steps *=
            (1 + (whole + split - 1) * gemm_taken_share(problem, config)) / (whole + split);
    loop->spared_steps = fmax(loop->steps - mean_steps, 0);
    work->blocks = gemm->turns * config->cluster;
    count_outputs(found, config, gemm, work);
    if (gemm->split_tiles) {
        work->operations *= (double)work->blocks / (double)(gemm->whole_tiles + gemm->split_tiles);
        work->handshakes /= whole + split;
        work->handed_bytes /= whole + split;
        work->handed_loads /= whole + split;
    }
    work->loads = gemm->pipeline.has_producer ? 1 / (whole + split) : 1;
    if (config->cluster > 1)
        work->exchanges += EXCHANGES_WORTH_A_CLUSTER_BARRIER / (whole + split);
    const bool opens_first =
        problem->prologue.reduces.count && !config->prologue_warps && !config->resident_vectors;
    work->opening.is_beside_loads = !gemm->pipeline.has_producer && !config->resident_vectors;
    /* The weights start early, and the vectors are in L2. */
    if (gemm->streams_once && gemm->pipeline.has_producer && !opens_first &&
        minimum(found->operands[0].lines, found->operands[1].lines) <= MOST_VECTORS)
        work->loads *= cached_load_seconds(problem->scope.target) /
                       problem->scope.target->machine->load_seconds;
    if (found->outputs.bands) {
        count_bands(problem, &found->outputs, config, work);
    } else if (found->outputs.reads_residual) {
        const int columns = config->columns / config->warps_across;
        const int pieces = config->rows / config->warps_down / FRAGMENT_ROWS * columns /
                           piece_width(&found->outputs, gemm->engine.accumulator, columns, false);
        work->loads += pieces * fmax(problem->traced.loads, 1);
    }
    work->registers =
        gemm->pipeline.has_producer
            ? 168
            : OTHER_REGISTERS + gemm->engine.is_bf16x6 * SPLIT_OPERAND_REGISTERS +
                  gemm_accumulator_registers(found, config, &gemm->engine) * 3 / 2 +
                  (int)fmin(loaded_words * gemm_computed_elements(problem, config, &gemm->engine),
                            MOST_THREAD_REGISTERS);
}

/* No tile is split at the bounds, but those of a small run are. */
static void lay_out_small_splits(arena *memory, plan_kernel *kernel, kernel_layout *layout,
                                 int64_t wave)
{
    const gemm_findings *found = layout->problem.findings.gemm;
    const kernel_config *config = &kernel->config;
    gemm_tiling *gemm = layout->gemm, all_split = *gemm;
    plan_kernel split = *kernel;
    all_split.splittable_tiles = all_split.split_tiles = gemm->whole_tiles;
    all_split.whole_tiles = 0;
    all_split.turns *= config->splits;
    all_split.steps = ceiling_divide(gemm->steps, config->splits);
    lay_out_splits(&split, found, &all_split);
    count_work(&split, &layout->problem, &all_split);
    split.work.threads = kernel->threads;
    split.work.shared_bytes = kernel->shared_bytes;
    layout->split_work = COPY_ARRAY(memory, &split.work, 1);

    gemm->splittable_tiles = wave / config->cluster / config->splits * config->cluster;
    layout->split_share = (double)gemm->splittable_tiles / (double)gemm->whole_tiles;
    split = *kernel;
    lay_out_splits(&split, found, gemm);
    kernel->scratch_bytes = split.scratch_bytes;
    kernel->counter_bytes = split.counter_bytes;
    count_work(kernel, &layout->problem, gemm);
    gemm->turns = round_up(gemm->turns, wave / config->cluster);
    kernel->blocks = wave;
    kernel->most_blocks = gemm->turns * config->cluster > wave ? gemm->turns * config->cluster : 0;
}

void lay_out_gemm(arena *memory, plan_kernel *kernel, kernel_layout *layout)
{
    const kernel_problem *problem = &layout->problem;
    const gemm_findings *found = problem->findings.gemm;
    const kernel_config *config = &kernel->config;
    gemm_tiling *gemm = layout->gemm = NEW(memory, gemm_tiling);
    find_gemm_engine(problem, config->unit, &gemm->engine);
    lay_out_pipeline(memory, kernel, problem, gemm);
    kernel->needs_setmaxnreg = outgrows_equal_registers(
        kernel, gemm_accumulator_registers(found, config, &gemm->engine) * (1 + config->raw_rows));
    if (config->raw_rows && !gemm->pipeline.has_producer &&
        gemm_accumulator_registers(found, config, &gemm->engine) <= FEW_ACCUMULATORS)
        kernel->fewest_registers = UNPACKING_REGISTERS;
    gemm->reduces_fragments =
        !config->raw_rows && !gemm->lines_in_word && !config->epilogue_warps &&
        may_reduce_fragments(&found->outputs,
                             config->rows * config->columns / (gemm->pipeline.warps * WARP_SIZE));
    gemm->group_rows =
        config->kept_columns ? 1 : RASTERISED_ROWS / (config->rows * config->cluster);
    gemm->stacked_batches = found->gathers_columns ? found->operands->shape.batch_count : 1;
    layout->overhangs = !found->outputs.bands && /* which are never made in place */
                        (found->outputs.crop ||
                         found->operands[0].lines % ((int64_t)config->rows * config->cluster) ||
                         found->operands[1].lines % config->columns);

    const int64_t down =
        found->operands->shape.batch_count *
        ceiling_divide(found->operands->lines, (int64_t)config->rows * config->cluster);
    layout->small_share = (double)parts_in_small_run(problem, down) / (double)down;

    const bool is_persistent = gemm->pipeline.has_producer;
    gemm->streams_once = is_persistent ? found->operands[0].lines <= config->rows ||
                                             found->operands[1].lines <= config->columns
                                       : found->outputs.bands || found->may_defer_prologue ||
                                             config->resident_vectors;
    const int64_t tiles = gemm_tile_count(found, config);
    const int64_t wave =
        problem->scope.multiprocessors - problem->scope.multiprocessors % config->cluster;
    const bool splits_small_runs = is_persistent && !splits_at_bounds(problem, config);
    gemm->inbox = plan_cluster_inbox(found, config, &gemm->engine);
    gemm->split_tiles = config->splits == 1 || splits_small_runs ? 0
                        : is_persistent                          ? tiles % wave
                                                                 : tiles;
    gemm->splittable_tiles = gemm->split_tiles;
    gemm->whole_tiles = tiles - gemm->split_tiles;
    gemm->turns = (gemm->whole_tiles + gemm->split_tiles * config->splits) / config->cluster;
    gemm->steps =
        ceiling_divide(gemm_step_count(found, config), gemm->whole_tiles ? 1 : config->splits);
    kernel->blocks = is_persistent ? minimum(gemm->turns * config->cluster, wave) : gemm->turns;
    if (kernel->blocks < gemm->turns * config->cluster)
        kernel->most_blocks = gemm->turns * config->cluster;
    if (gemm->split_tiles && splits_in_memory(config) > 1)
        lay_out_splits(kernel, found, gemm);
    if (config->cluster_splits)
        lay_out_inbox(kernel, gemm);
    if (splits_small_runs && config->splits > 1)
        lay_out_small_splits(memory, kernel, layout, wave);
    else
        count_work(kernel, problem, gemm);
}
