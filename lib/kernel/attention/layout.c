#include "kernel/attention/layout.h"

#include "base/integer.h"
#include "kernel/matrix/work.h"

#include <math.h>

static void add_streams(arena *memory, plan_kernel *kernel, const attention_findings *found,
                        attention_tiling *attention, const kernel_scope *scope)
{
    pipeline_plan *pipeline = &attention->pipeline;
    const kernel_config *config = &kernel->config;
    for (int i = 0; i < found->scores.count; i++) {
        panel_plan keys = plan_panel(&found->keys[i], &attention->score_engines[i], 1,
                                     config->columns, padded_features(found->keys[i].depth), scope);
        keys.steps_along_lines = true;
        add_to_pipeline(memory, kernel, pipeline, keys);
    }
    for (int i = 0; i < found->products.count; i++) {
        panel_plan values =
            plan_panel(&found->values[i], &attention->product_engines[i], 1,
                       padded_features(found->values[i].lines), config->columns, scope);
        const int lender = score_sharing_values(found, i, scope);
        if (lender >= 0) {
            values.fill = LOAD_BORROWED;
            values.offset = pipeline->panels[lender].offset;
        }
        add_to_pipeline(memory, kernel, pipeline, values);
    }
}

static void plan_pieces(plan_kernel *kernel, const attention_findings *found,
                        attention_tiling *attention)
{
    enum { WORD_BYTES = 4 };
    const kernel_config *config = &kernel->config;
    int64_t words = (found->maximum != NULL) + found->sums.count, used = words;
    for (int i = 0; i < found->products.count; i++) {
        words += padded_features(found->values[i].lines);
        used += padded_features(found->values[i].lines);
    }
    attention->piece_words = (int)round_up(words, SECTOR_BYTES / WORD_BYTES);
    const int64_t rows = found->batch_count * found->row_count * config->splits;
    kernel->scratch_bytes = rows * attention->piece_words * WORD_BYTES;
    kernel->counter_bytes = attention->tile_count * WORD_BYTES;
    kernel->work.handshakes = 1;
    kernel->work.handed_bytes = (double)minimum(config->rows, found->row_count) * (double)used *
                                WORD_BYTES * (1 + config->splits);
    kernel->bytes_moved += 2 * (rows * used * WORD_BYTES + kernel->counter_bytes);
}

/* Of the operations that the trace counts for a score: the exponential is a single instruction. */
static const double approximated_share = 0.7;

/* A mask is taken to close a triangle of the scores, or else a quarter of the keys. */
static double open_share(const attention_findings *found, const kernel_config *config)
{
    if (!found->mask.gate)
        return 1;
    return found->row_count < found->column_count / 2
               ? 0.75
               : fmin(1, 0.5 + 0.5 * maximum(config->rows, config->columns) /
                                   (double)found->column_count);
}

static void count_work(plan_kernel *kernel, const attention_findings *found,
                       const attention_tiling *attention)
{
    enum { OTHER_REGISTERS = 64 };
    const kernel_config *config = &kernel->config;
    kernel_work *work = &kernel->work;
    main_loop_work *loop = &work->main_loop;
    double computed = 0;
    for (int i = 0; i < attention->pipeline.panel_count; i++) {
        const matrix_operand *operand = attention->pipeline.panels[i].operand;
        if (attention->pipeline.panels[i].fill == LOAD_COMPUTED)
            computed += (double)(found->batch_count * operand->lines) * (double)operand->depth;
    }
    for (int i = 0; i < attention->pipeline.panel_count; i++)
        count_panel(&attention->pipeline.panels[i],
                    (element_work){found->computing.operations / fmax(computed, 1)}, loop);
    for (int i = 0; i < found->scores.count; i++)
        count_product(
            config, &attention->score_engines[i],
            (product_size){config->rows, config->columns, padded_features(found->keys[i].depth), 1},
            loop);

    /* All that the trace has counted is for the scores, but for a little in the epilogue. */
    const double scores =
        (double)found->batch_count * (double)found->row_count * (double)found->column_count;
    loop->operations +=
        (double)config->rows * config->columns * approximated_share * work->operations / scores;
    loop->lookups += (double)config->rows * config->columns * work->lookups / scores;
    work->operations = work->scattered_accesses = work->lookups = 0;
    for (int i = 0; i < found->products.count; i++) {
        const int features = padded_features(found->values[i].lines);
        count_product(config, &attention->product_engines[i],
                      (product_size){config->rows, features, config->columns, 0}, loop);
        count_epilogue(&found->outputs[i], (double)kernel->blocks * config->rows * features, work);
    }
    loop->stages = config->stages;
    loop->is_serial = true;
    loop->steps =
        open_share(found, config) *
        (double)ceiling_divide(found->column_count, (int64_t)config->columns * config->splits);
    work->loads = 2;
    work->registers = (int)minimum(OTHER_REGISTERS + attention_tile_registers(found, config), 255);
}

void lay_out_attention(arena *memory, plan_kernel *kernel, plan_tiling *tiling)
{
    const attention_findings *found = tiling->analysis.findings;
    const kernel_scope *scope = &tiling->analysis.scope;
    const kernel_config *config = &kernel->config;
    attention_tiling *attention = tiling->attention = NEW(memory, attention_tiling);
    for (int i = 0; i < 2; i++) {
        attention->score_engines[i] = found->score_engines[i];
        attention->product_engines[i] = found->product_engines[i];
        attention->score_engines[i].unit = attention->product_engines[i].unit = config->unit;
    }
    pipeline_plan *pipeline = &attention->pipeline;
    *pipeline = (pipeline_plan){.stages = config->stages,
                                .warps = config->warps_down,
                                .has_producer = config->unit == UNIT_WGMMA,
                                .cluster = 1};
    add_streams(memory, kernel, found, attention, scope);

    int bytes = pipeline->stages * pipeline->stage_bytes;
    for (int i = 0; i < found->scores.count; i++) {
        attention->own[i] = plan_panel(&found->own[i], &attention->score_engines[i], 0,
                                       config->rows, padded_features(found->own[i].depth), scope);
        attention->own[i].offset = bytes;
        bytes += attention->own[i].bytes;
    }
    attention->ticket_offset = (int)maximum(bytes, (int64_t)pipeline->warps * STAGING_BYTES);
    finish_pipeline(kernel, pipeline, attention->ticket_offset + BARRIER_BYTES);
    attention->tile_count = found->batch_count * ceiling_divide(found->row_count, config->rows);
    kernel->blocks = attention->tile_count * config->splits;
    if (config->splits > 1)
        plan_pieces(kernel, found, attention);
    count_work(kernel, found, attention);
}
