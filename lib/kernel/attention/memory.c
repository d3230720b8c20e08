/* Attention's shared memory:
 *
 *     keys | values | own rows | weights of a product over the rows |
 *     for each warp, staged operands or the epilogue | mailbox | ticket | barriers
 */
#include "base/integer.h"
#include "kernel/attention/configs.h"
#include "kernel/attention/layout.h"

static void add_streams(arena *memory, plan_kernel *kernel, const attention_findings *found,
                        const kernel_scope *scope, attention_tiling *attention)
{
    const kernel_config *config = &kernel->config;
    pipeline_plan *keys = &attention->pipelines[KEY_PIPELINE];
    for (int i = 0; i < found->scores.count; i++) {
        panel_plan panel =
            plan_panel(&found->keys[i], &attention->score_engines[i], 1, config->columns,
                       padded_features(found->keys[i].depth), scope);
        if (config->raw_columns && found->raw_keys[i])
            panel = plan_source_panel(&found->raw_keys[i]->source, panel.lines, panel.depth);
        panel.steps_along_lines = true;
        add_to_pipeline(memory, kernel, keys, panel);
    }
    attention->separates_values = keys->has_producer && found->products.count;
    for (int i = 0; i < found->products.count; i++)
        attention->separates_values &= found->lenders[i] < 0;
    for (int i = 0; i < found->products.count; i++) {
        panel_plan panel =
            plan_panel(&found->values[i], &attention->product_engines[i], 1,
                       warp_features(&found->values[i], config) * config->warps_across,
                       config->columns, scope);
        if (config->raw_columns && found->raw_values[i])
            panel = plan_source_panel(&found->raw_values[i]->source, panel.lines, panel.depth);
        const int lender = found->lenders[i];
        if (lender >= 0) {
            panel.fill = LOAD_BORROWED;
            panel.offset = keys->panels[lender].offset;
        }
        add_to_pipeline(memory, kernel, &attention->pipelines[attention->separates_values], panel);
    }
}

static void add_own_rows(arena *memory, plan_kernel *kernel, const attention_findings *found,
                         const kernel_scope *scope, attention_tiling *attention)
{
    pipeline_plan *own = &attention->pipelines[OWN_PIPELINE];
    for (int i = 0; i < found->scores.count; i++) {
        attention->own[i] =
            plan_panel(&found->own[i], &attention->score_engines[i], 0, kernel->config.rows,
                       padded_features(found->own[i].depth), scope);
        own->has_producer &= attention->own[i].fill == LOAD_CP_ASYNC;
    }
    for (int i = 0; i < found->scores.count; i++)
        add_to_pipeline(memory, kernel, own, attention->own[i]);
    own->stages = 1;
}

/* Only a warp that has no part in the pipeline can wait for copies of its own. Returns its bytes.
 */
static int plan_staged_operands(const attention_findings *found, const kernel_config *config,
                                attention_tiling *attention)
{
    enum { WORD_BYTES = 4 };
    const int rows = config->rows / config->warps_down;
    int bytes = 0;
    for (int i = 0; i < found->staged.count; i++) {
        const staged_operand *staged = &found->staged.items[i];
        const int size = hlo_type_bytes(hlo_type_of(staged->source));
        const bool is_row_major = staged->form == STAGED_ROW_MAJOR;
        attention->staged_offsets[i] = bytes;
        if (staged->form == STAGED_BY_COLUMN) {
            bytes += config->columns * WORD_BYTES;
        } else if (attention->pipelines->has_producer) {
            /* The padding keeps the lines that a warp reads together in different banks. */
            const int line = (is_row_major ? config->columns : rows) * size;
            const int padding =
                is_row_major ? (int)maximum(8 * size, WIDEST_ACCESS_BYTES) : WIDEST_ACCESS_BYTES;
            attention->staged_pitches[i] = (int)round_up(line, 2 * padding) + padding;
            bytes += attention->staged_pitches[i] * (is_row_major ? rows : config->columns);
        } else {
            attention->staged_offsets[i] = -1;
        }
    }
    return bytes;
}

/* A step's weights, and a vector for each thread's corrections. */
static int mailbox_bytes(const attention_findings *found, const kernel_config *config)
{
    if (!shares_weights(config))
        return 0;
    return count_weight_parts(found) * config->rows * config->columns *
               hlo_type_bytes(found->product_engines->types[0]) +
           WARPGROUP_WARPS * WARP_SIZE * WIDEST_ACCESS_BYTES;
}

/* With a producer nothing else keeps the warps in step, so one may be a step ahead. Returns the
 * bytes of the weights. */
static int plan_column_product(const attention_findings *found, const kernel_config *config,
                               const kernel_scope *scope, attention_tiling *attention)
{
    static const matrix_operand in_registers = {.is_depth_minor = false};
    if (!found->column_product)
        return 0;
    attention->column_product.weights =
        plan_panel(&in_registers, &attention->product_engines[found->column_weights], 0,
                   config->columns, config->rows, scope);
    attention->column_product.buffers = 1 + config_has_producer(config);
    return attention->column_product.buffers * attention->column_product.weights.bytes;
}

static panel_plan turned(panel_plan panel)
{
    const int lines = panel.lines;
    panel.lines = panel.depth;
    panel.depth = lines;
    panel.is_depth_minor = !panel.is_depth_minor;
    return panel;
}

static int bytes_of(const pipeline_plan *pipeline)
{
    return pipeline->stages * pipeline->stage_bytes;
}

/* Puts the pipelines one after the other, and returns where they end. */
static int place_pipelines(attention_tiling *attention)
{
    int bytes = 0;
    for (int i = 0; i < ATTENTION_PIPELINES; i++) {
        pipeline_plan *pipeline = &attention->pipelines[i];
        for (int j = 0; j < pipeline->panel_count; j++)
            pipeline->panels[j].offset += bytes;
        bytes += bytes_of(pipeline);
    }
    const pipeline_plan *own = &attention->pipelines[OWN_PIPELINE];
    for (int i = 0; i < own->panel_count; i++)
        attention->own[i] = own->panels[i];
    return bytes;
}

static void link_pipelines(plan_kernel *kernel, attention_tiling *attention, int bytes)
{
    enum { FEW_COPIES_REGISTERS = 56 };
    pipeline_plan *last = attention->pipelines;
    finish_pipeline(kernel, last, bytes);
    bool streams_copies = false;
    for (int i = 0; i < ATTENTION_PIPELINES; i++) {
        pipeline_plan *pipeline = &attention->pipelines[i];
        for (int j = 0; pipeline->has_producer && j < pipeline->panel_count; j++) {
            if (pipeline->panels[j].fill != LOAD_CP_ASYNC)
                continue;
            streams_copies |= i != OWN_PIPELINE;
            attention->pipelines->producer_registers = streams_copies ? 0 : FEW_COPIES_REGISTERS;
        }
        if (i == KEY_PIPELINE || !pipeline->has_producer || pipeline->panel_count == 0)
            continue;
        pipeline->barrier_offset = kernel->shared_bytes;
        kernel->shared_bytes += 2 * pipeline->stages * BARRIER_BYTES;
        last->next = pipeline;
        last = pipeline;
    }
}

void plan_attention_memory(arena *memory, plan_kernel *kernel, const attention_findings *found,
                           const kernel_scope *scope, attention_tiling *attention)
{
    enum { BARRIERS_BYTES = 256, CROWDED_REGISTERS = 192, FEWEST_PRODUCER_REGISTERS = 24 };
    const kernel_config *config = &kernel->config;
    const int warps = config->warps_down * config->warps_across;
    for (int i = 0; i < 2; i++) {
        attention->score_engines[i] = found->score_engines[i];
        attention->product_engines[i] = found->product_engines[i];
        attention->score_engines[i].unit = config->unit;
        attention->product_engines[i].unit = product_unit(found, config, i);
    }
    for (int i = 0; i < ATTENTION_PIPELINES; i++)
        attention->pipelines[i] = (pipeline_plan){.stages = config->stages,
                                                  .warps = warps,
                                                  .has_producer = config_has_producer(config),
                                                  .cluster = 1};
    add_streams(memory, kernel, found, scope, attention);
    add_own_rows(memory, kernel, found, scope, attention);
    const int mailbox = mailbox_bytes(found, config);
    const int weights = plan_column_product(found, config, scope, attention);
    const int staged = (int)round_up(plan_staged_operands(found, config, attention), 128);

    /* What is left goes to an epilogue that can overlap the next tile's loads, then to its rows. */
    pipeline_plan *own = &attention->pipelines[OWN_PIPELINE];
    const int fetched = fetched_sum_bytes(found, config);
    const int for_warp =
        (int)round_up(fetched ? staged + maximum(fetched, STAGING_BYTES)
                              : maximum(staged, found->products.count ? STAGING_BYTES : 0),
                      128);
    int room = scope->shared_bytes - BARRIERS_BYTES - mailbox - weights - warps * for_warp;
    for (int i = 0; i < ATTENTION_PIPELINES; i++)
        room -= bytes_of(&attention->pipelines[i]);
    attention->is_persistent = attention->pipelines->has_producer &&
                               (config->splits == 1 || found->batch_sum) && room >= 0;
    own->stages += attention->is_persistent && own->has_producer && room >= own->stage_bytes;

    attention->column_product.weights.offset = place_pipelines(attention);
    attention->column_product.rows = turned(attention->own[found->column_score]);
    const int bytes = attention->column_product.weights.offset + weights;
    if (attention->is_persistent || found->column_product) {
        attention->staged = attention->epilogue = (warp_memory){bytes, for_warp};
        attention->epilogue.offset += fetched ? staged : 0;
    } else {
        attention->staged = (warp_memory){(int)maximum(bytes, warps * STAGING_BYTES), staged};
        attention->epilogue = (warp_memory){0, STAGING_BYTES};
    }
    attention->mailbox_offset = attention->staged.offset + warps * attention->staged.stride;
    attention->ticket_offset = attention->mailbox_offset + mailbox;
    if (config->unit == UNIT_WGMMA && attention_tile_registers(found, config) >= CROWDED_REGISTERS)
        attention->pipelines->producer_registers = FEWEST_PRODUCER_REGISTERS;
    link_pipelines(kernel, attention, attention->ticket_offset + BARRIER_BYTES);
    if (config->unit == UNIT_TCGEN05)
        add_tensor_memory(kernel, attention->pipelines,
                          (tensor_memory_plan){held_columns(found, config), SCORE_SLOTS,
                                               warps * TENSOR_MEMORY_LANES / config->rows});
}
