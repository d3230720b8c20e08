#include "kernel/attention/layout.h"

#include "base/integer.h"

static void add_streams(arena *memory, plan_kernel *kernel, const attention_findings *found,
                        pipeline_plan *pipeline, const kernel_scope *scope)
{
    const attention_tile *tile = &found->tile;
    for (int i = 0; i < found->scores.count; i++) {
        panel_plan keys = plan_panel(&found->keys[i], &tile->score_engines[i], 1, tile->columns,
                                     padded_features(found->keys[i].depth), scope);
        keys.steps_along_lines = true;
        add_to_pipeline(memory, kernel, pipeline, keys);
    }
    for (int i = 0; i < found->products.count; i++) {
        panel_plan values =
            plan_panel(&found->values[i], &tile->product_engines[i], 1,
                       padded_features(found->values[i].lines), tile->columns, scope);
        const int lender = score_sharing_values(found, tile, i, scope);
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
    const attention_tile *tile = &found->tile;
    int64_t words = (found->maximum != NULL) + found->sums.count, used = words;
    for (int i = 0; i < found->products.count; i++) {
        words += padded_features(found->values[i].lines);
        used += padded_features(found->values[i].lines);
    }
    attention->piece_words = (int)round_up(words, SECTOR_BYTES / WORD_BYTES);
    const int64_t rows = found->batch_count * found->row_count * tile->pieces;
    kernel->scratch_bytes = rows * attention->piece_words * WORD_BYTES;
    kernel->counter_bytes = tile->count * WORD_BYTES;
    kernel->bytes_moved += 2 * (rows * used * WORD_BYTES + kernel->counter_bytes);
}

void tile_attention(arena *memory, plan_kernel *kernel, plan_tiling *tiling,
                    const kernel_scope *scope)
{
    const attention_findings *found = tiling->analysis.findings;
    const attention_tile *tile = &found->tile;
    attention_tiling *attention = tiling->attention = NEW(memory, attention_tiling);
    pipeline_plan *pipeline = &attention->pipeline;
    *pipeline = (pipeline_plan){.stages = tile->stages,
                                .warps = tile->warps,
                                .has_producer = tile->score_engines[0].unit == UNIT_WGMMA,
                                .cluster = 1};
    add_streams(memory, kernel, found, pipeline, scope);

    int bytes = pipeline->stages * pipeline->stage_bytes;
    for (int i = 0; i < found->scores.count; i++) {
        attention->own[i] = plan_panel(&found->own[i], &tile->score_engines[i], 0, tile->rows,
                                       padded_features(found->own[i].depth), scope);
        attention->own[i].offset = bytes;
        bytes += attention->own[i].bytes;
    }
    attention->ticket_offset = (int)maximum(bytes, (int64_t)pipeline->warps * STAGING_BYTES);
    finish_pipeline(kernel, pipeline, attention->ticket_offset + BARRIER_BYTES);
    kernel->blocks = tile->count * tile->pieces;
    if (tile->pieces > 1)
        plan_pieces(kernel, found, attention);
}
