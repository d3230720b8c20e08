/* The steps of a tile on tcgen05, after FlashAttention-4 (Zadouri and others, 2026).
 *
 * Tensor memory has two slots for scores, and then the products. A slot's weights are written over
 * its scores. The issuer keeps both slots going, so that one's products run while the other's
 * weights are made:
 *
 *     tensor cores    S0  S1        O0 S0   O1 S1   O0 S0
 *     slot 0              weights         weights
 *     slot 1                  weights             weights
 *
 * A tile of 256 rows has a slot and a warpgroup for each half. In one of 128 rows, which leaves
 * room for more features, the slots take alternate steps, and each warp has 16 rows of both. Either
 * way a tile ends with one more result in each slot, which only says that the products are
 * complete.
 *
 * The products stay in tensor memory. They are corrected there, which is rare, since the softmax
 * lets its reference lag behind the maximum. */
#include "base/integer.h"
#include "llvm/formula.h"
#include "llvm/kernels/attention/fragments.h"
#include "llvm/kernels/attention/staged.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/tensor_memory.h"
#include "llvm/scalar.h"
#include "llvm/sync.h"

typedef const index_expression *expression;

/* Tensor memory */

static int half_count(const attention_tile *tile)
{
    return tile->config->rows / TENSOR_MEMORY_LANES;
}

static ir_value slot_column(const attention_tile *tile, slot_use use, int offset)
{
    ir_builder *ir = tile->emitter->ir;
    return plus(ir, times(ir, use.slot, held_score_columns(tile->found, tile->config)), offset);
}

static ir_value weight_column(const attention_tile *tile, slot_use use, int product)
{
    return slot_column(tile, use, product * tile->config->columns / 2);
}

static ir_value product_column(const attention_tile *tile, ir_value half, int product)
{
    ir_builder *ir = tile->emitter->ir;
    const int first = SCORE_SLOTS * held_score_columns(tile->found, tile->config) +
                      held_features(tile->found, product);
    return plus(ir, times(ir, half, held_features(tile->found, tile->found->products.count)),
                first);
}

/* Where a part of a step's weights starts, or the last ends. The products of the first start while
 * the rest is finished. */
static int part_start(const attention_tile *tile, int part)
{
    enum { SLICE_COLUMNS = 16 };
    const int columns = tile->config->columns;
    if (part != WHOLE_SLOT)
        return part == FIRST_PART ? 0 : columns;
    return (int)round_up(columns * 5 / 8, SLICE_COLUMNS);
}

/* The issuer */

typedef struct {
    fragment_sweep *sweep;
    const attention_tile *tile;
    pipeline *keys, *values, *own;
    step_range steps;
} issuer;

static void issue_scores(const issuer *self, slot_use use, int half, ir_value step)
{
    const attention_tile *tile = self->tile;
    ir_builder *ir = tile->emitter->ir;
    const bool has_own_stage = self->own->planned->has_producer;
    if (half == 0)
        pipeline_take(self->keys);
    for (int i = 0; i < tile->found->scores.count; i++) {
        held_product scores = {
            &tile->tiling->score_engines[i], slot_column(tile, use, i * tile->config->columns),
            .left_row = half * TENSOR_MEMORY_LANES, .adds = ir_integer(ir, HLO_PRED, false)};
        scores.left = (panel){&tile->tiling->own[i], has_own_stage ? pipeline_stage(self->own, 1)
                                                                   : tile->role->at->shared};
        scores.right = (panel){&self->keys->planned->panels[i], pipeline_stage(self->keys, 1)};
        issue_product(tile->role, &scores);
    }
    if (half < half_count(tile) - 1)
        return;
    if (tile->tiling->separates_values || tile->found->products.count == 0)
        pipeline_release(self->keys, 1);
    if (has_own_stage)
        IR_IF (ir, ir_compare(ir, HLO_EQ, plus(ir, step, 1), self->steps.limit))
            pipeline_release(self->own, 1);
}

static void issue_products(const issuer *self, slot_use use, int half, ir_value step, int part)
{
    const attention_tile *tile = self->tile;
    ir_builder *ir = tile->emitter->ir;
    const panel_plan *values =
        &self->values->planned
             ->panels[tile->tiling->separates_values ? 0 : tile->found->scores.count];
    for (int i = 0; i < tile->found->products.count; i++) {
        held_product product = {&tile->tiling->product_engines[i],
                                product_column(tile, u32(ir, half), i)};
        product.left_column = weight_column(tile, use, i);
        product.right = (panel){&values[i], pipeline_stage(self->values, 1)};
        product.first_depth = part_start(tile, part);
        product.depth_limit = part_start(tile, part + 1);
        product.adds = part == FIRST_PART ? ir_compare(ir, HLO_NE, step, self->steps.first)
                                          : ir_integer(ir, HLO_PRED, true);
        issue_product(tile->role, &product);
    }
    if (half == half_count(tile) - 1 && part == WHOLE_SLOT)
        pipeline_release(self->values, 1);
}

/* The products of a step, if it has been `weighed`, and the scores of a later one, if that exists.
 */
static void issue_round(const issuer *self, const ir_value *weighed, ir_value later)
{
    const attention_tile *tile = self->tile;
    ir_builder *ir = tile->emitter->ir;
    for (int half = 0; half < half_count(tile); half++) {
        const slot_use use = slot_next(tile->role, 1);
        const bool has_products = weighed && tile->found->products.count;
        if (has_products && half == 0)
            pipeline_take(self->values);
        for (slot_part part = FIRST_PART; part <= WHOLE_SLOT; part++) {
            slot_await_return(tile->role, use, part);
            if (has_products)
                issue_products(self, use, half, *weighed, (int)part);
        }
        IR_IF (ir, ir_compare(ir, HLO_LT, later, self->steps.limit))
            issue_scores(self, use, half, later);
        slot_publish(tile->role, use);
    }
}

void issue_steps(fragment_sweep *sweep, step_range steps)
{
    const attention_tile *tile = sweep->tile;
    ir_builder *ir = tile->emitter->ir;
    const int ahead = SCORE_SLOTS / half_count(tile);
    pipeline values = sweep->pipelines[VALUE_PIPELINE];
    if (!tile->tiling->separates_values)
        values.planned = sweep->pipelines[KEY_PIPELINE].planned;
    const issuer self = {
        sweep, tile, &sweep->pipelines[KEY_PIPELINE], &values, &sweep->pipelines[OWN_PIPELINE],
        steps};
    if (self.own->planned->has_producer) {
        pipeline_take(self.own);
        IR_IF (ir, ir_compare(ir, HLO_GE, steps.first, steps.limit))
            pipeline_release(self.own, 1);
    } else { /* the readers return these when they have filled the rows */
        for (int i = 0; i < ahead; i++)
            issue_round(&self, NULL, steps.limit);
    }
    for (int i = 0; i < ahead; i++)
        issue_round(&self, NULL, plus(ir, steps.first, i));
    IR_FOR (ir, step, steps.first, steps.limit, u32(ir, 1)) {
        step.unroll = 1;
        issue_round(&self, &step.counter, plus(ir, step.counter, ahead));
    }
}

/* The readers */

void place_in_tensor_memory(const attention_tile *tile, warp_tile *fragments)
{
    index_context *indices = tile->emitter->indices;
    const int apart = half_count(tile) == 2 ? TENSOR_MEMORY_LANES : FRAGMENT_ROWS;
    fragments->row_step = FRAGMENT_ROWS;
    fragments->row =
        index_combine(indices, apart, index_divide(indices, tile->role->warp, WARPGROUP_WARPS),
                      index_affine(indices, WARP_SIZE,
                                   index_modulo(indices, tile->role->warp, WARPGROUP_WARPS), 0));
}

static ir_value own_half(const attention_tile *tile)
{
    const int warps = tile->role->planned->warps / half_count(tile);
    return element_index(tile->emitter,
                         index_divide(tile->emitter->indices, tile->role->warp, warps));
}

static slot_use await_next(const attention_tile *tile)
{
    slot_use use = slot_next(tile->role, half_count(tile));
    if (half_count(tile) == SCORE_SLOTS)
        use.slot = own_half(tile);
    slot_await_result(tile->role, use);
    return use;
}

/* The results that carry no scores. */
static void pass_round(const attention_tile *tile)
{
    for (int i = 0; i < SCORE_SLOTS / half_count(tile); i++) {
        const slot_use use = await_next(tile);
        slot_return(tile->role, use, FIRST_PART);
        slot_return(tile->role, use, WHOLE_SLOT);
    }
}

static void scale_held_rows(const attention_tile *tile, const warp_tile *product, ir_value column,
                            const ir_value *corrections)
{
    enum { MOST_FRAGMENTS = 4 };
    element_emitter *emitter = tile->emitter;
    warp_tile part = *product;
    part.across = (int)common_divisor(product->across, MOST_FRAGMENTS);
    part.sums = carry_values(emitter, carried_get(emitter, product->sums),
                             part.down * part.across * FRAGMENT_ELEMENTS);
    ELEMENT_FOR (emitter, loop, product->across / part.across) {
        const ir_value first = times_plus(emitter->ir, element_index(emitter, loop.trip),
                                          part.across * FRAGMENT_COLUMNS, column);
        load_held_tile(tile->role, &part, first);
        for (int row = 0; row < tile->row_count; row++)
            if (corrections[row].llvm)
                scale_row(&part, row, corrections[row]);
        store_held_tile(tile->role, &part, first);
    }
}

typedef struct {
    const fragment_sweep *sweep;
    ir_value has_products; /* a pred: it is not the first */
} held_step;

/* The last step's products ended before these scores did, if they had the same slot. If not, they
 * end before the next result. */
static void correct_products(const void *context, const ir_value *corrections)
{
    const held_step *step = context;
    const fragment_sweep *sweep = step->sweep;
    const attention_tile *tile = sweep->tile;
    ir_builder *ir = tile->emitter->ir;
    ir_value changes = ir_integer(ir, HLO_PRED, false);
    for (int row = 0; row < tile->row_count; row++)
        if (corrections[row].llvm)
            changes = ir_or(ir, changes, is(ir, corrections[row], HLO_NE, 1));
    changes = is(ir, sync_ballot(ir, ir_and(ir, changes, step->has_products)), HLO_NE, 0);
    ELEMENT_IF (tile->emitter, as_condition(tile->emitter, changes)) {
        if (half_count(tile) < SCORE_SLOTS)
            slot_await_result(tile->role, slot_next(tile->role, 0));
        for (int i = 0; i < tile->found->products.count; i++)
            if (is_scaled_sink(tile->found, tile->found->products.items[i]))
                scale_held_rows(tile, &sweep->products[i], product_column(tile, own_half(tile), i),
                                corrections);
    }
}

static void hand_in_weights(const fragment_sweep *sweep, const step_weights *made, slot_use use)
{
    const attention_tile *tile = sweep->tile;
    ir_builder *ir = tile->emitter->ir;
    packed_values packed[MAX_SWEPT_PRODUCTS];
    for (int i = 0; i < tile->found->products.count; i++) {
        const warp_tile *product = &sweep->products[i];
        for (int j = 0; j < tile->places.count; j++)
            made->weights[i][j] =
                scalar_convert_unrounded(ir, made->weights[i][j], product->engine->types[0]);
        packed[i] = pack_values(product, made->weights[i], tile->config->columns);
    }
    for (int part = FIRST_PART; part <= WHOLE_SLOT; part++) {
        for (int i = 0; i < tile->found->products.count; i++)
            store_held_operand(tile->role, &sweep->products[i], packed[i],
                               weight_column(tile, use, i), part_start(tile, part),
                               part_start(tile, part + 1));
        tcgen05_await_stores(ir);
        slot_return(tile->role, use, (slot_part)part);
    }
}

static void weigh_held_step(const fragment_sweep *sweep, expression step, ir_value has_products)
{
    const attention_tile *tile = sweep->tile;
    const slot_use use = await_next(tile);
    ir_value *scores[MAX_SWEPT_SCORES];
    for (int i = 0; i < tile->found->scores.count; i++) {
        load_held_tile(tile->role, &sweep->scores[i],
                       slot_column(tile, use, i * tile->config->columns));
        scores[i] = carried_get(tile->emitter, sweep->scores[i].sums);
    }
    attention_tile weighing = *tile;
    weighing.correct_early = tile->found->products.count ? correct_products : NULL;
    weighing.context = &(held_step){sweep, has_products};
    const step_weights made = weigh_step(&weighing, step, scores);
    hand_in_weights(sweep, &made, use);
}

static void collect_products(const fragment_sweep *sweep, ir_value has_products)
{
    const attention_tile *tile = sweep->tile;
    ir_value corrections[MAX_THREAD_ROWS];
    catch_up_with_maximum(tile, corrections);
    pass_round(tile);
    ELEMENT_IF (tile->emitter, as_condition(tile->emitter, has_products)) {
        for (int i = 0; i < tile->found->products.count; i++) {
            load_held_tile(tile->role, &sweep->products[i],
                           product_column(tile, own_half(tile), i));
            for (int row = 0; row < tile->row_count; row++)
                if (corrections[row].llvm &&
                    is_scaled_sink(tile->found, tile->found->products.items[i]))
                    scale_row(&sweep->products[i], row, corrections[row]);
        }
    }
}

void weigh_held_steps(fragment_sweep *sweep, step_range steps)
{
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    const int64_t step_count = count_steps(tile);
    if (!tile->tiling->pipelines[OWN_PIPELINE].has_producer) {
        fill_own_rows(sweep);
        pass_round(tile);
    }
    const staging staged =
        begin_staging(tile, element_variable(emitter, steps.first, step_count + 1));
    IR_FOR (ir, loop, steps.first, steps.limit, u32(ir, 1)) {
        loop.unroll = 1;
        element_begin_scope(emitter);
        expression step = element_variable(emitter, loop.counter, step_count);
        await_staged(tile, &staged, step);
        weigh_held_step(sweep, step, ir_compare(ir, HLO_NE, loop.counter, steps.first));
        fetch_staged(tile, &staged, index_affine(emitter->indices, 1, step, 1));
        element_end_scope(emitter);
    }
    if (tile->found->staged
            .count) /* the copies for a step past the last must not land in the epilogue */
        tensor_await_copies(ir, 0);
    collect_products(sweep, ir_compare(ir, HLO_LT, steps.first, steps.limit));
    if (!tile->tiling->is_persistent)
        pipeline_vacate(&sweep->pipelines[KEY_PIPELINE]);
}
