/* The steps of a tile on mma.sync and on wgmma.
 *
 * With wgmma, the weights of one step take about as long as its products, and two things hide them
 * (FlashAttention-3, Shah and others, 2024). In ping-pong, the warpgroups take turns to start their
 * products, so that one's run while the other makes weights. With a lookahead, a warpgroup also
 * starts the next step's scores before this step's products, and makes the next weights while those
 * run:
 *
 *     tensor cores    S(1) O(0)   S(1) O(0)   S(2) O(1)   S(2) O(1)
 *     warpgroup 0     start  weights(1)       start  weights(2)
 *     warpgroup 1     weights(0)  start  weights(1)       start */
#include "base/integer.h"
#include "llvm/formula.h"
#include "llvm/kernels/attention/fragments.h"
#include "llvm/kernels/attention/staged.h"
#include "llvm/kernels/lines.h"
#include "llvm/scalar.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

static main_loop loop_over(const attention_tile *tile, step_range steps)
{
    expression zero = tile->emitter->indices->zero;
    main_loop loop = {.step_count =
                          ceiling_divide(tile->found->column_count, tile->config->columns),
                      .first = steps.first,
                      .limit = steps.limit};
    for (int i = 0; i < MAX_PIPELINE_PANELS; i++)
        loop.origins[i] = (operand_place){tile->batch, zero, zero};
    return loop;
}

static operand_place own_origin(const attention_tile *tile)
{
    return (operand_place){tile->batch, tile->first_row, tile->emitter->indices->zero};
}

static bool producer_loads_own(const attention_tile *tile)
{
    return tile->tiling->pipelines[OWN_PIPELINE].has_producer;
}

static void load_step(fragment_sweep *sweep, int pipeline_number, ir_value step, ir_value is_wanted)
{
    element_emitter *emitter = sweep->tile->emitter;
    const main_loop single = loop_over(sweep->tile, (step_range){step, plus(emitter->ir, step, 1)});
    ELEMENT_IF (emitter, as_condition(emitter, is_wanted))
        pipeline_feed(&sweep->pipelines[pipeline_number], &single);
}

/* In the order in which stages become free: with a lookahead, the keys are a step before the
 * values. */
void load_steps(fragment_sweep *sweep, step_range steps)
{
    const attention_tile *tile = sweep->tile;
    ir_builder *ir = tile->emitter->ir;
    const int lag = tile->tiling->separates_values ? tile->config->lookahead : 0;
    const ir_value one = ir_integer(ir, HLO_U32, 1);
    if (producer_loads_own(tile))
        pipeline_feed(&sweep->pipelines[OWN_PIPELINE],
                      &(main_loop){{own_origin(tile), own_origin(tile)}, 1, like(ir, one, 0), one});
    IR_FOR (ir, loop, steps.first, plus(ir, steps.limit, lag), one) {
        loop.unroll = 1;
        element_begin_scope(tile->emitter);
        const ir_value step = loop.counter;
        load_step(sweep, KEY_PIPELINE, step, ir_compare(ir, HLO_LT, step, steps.limit));
        if (tile->tiling->separates_values)
            load_step(sweep, VALUE_PIPELINE, plus(ir, step, -lag),
                      ir_compare(ir, HLO_GE, step, plus(ir, steps.first, lag)));
        element_end_scope(tile->emitter);
    }
}

/* The parts of a step */

void fill_own_rows(fragment_sweep *sweep)
{
    const attention_tile *tile = sweep->tile;
    pipeline *role = &sweep->pipelines[KEY_PIPELINE];
    if (tile->emitter->kernel->most_blocks)
        pipeline_barrier(role);
    for (int i = 0; i < tile->found->scores.count; i++)
        pipeline_fill_own(role, (panel){&tile->tiling->own[i], role->at->shared}, own_origin(tile));
    pipeline_await_own(role);
}

static void start_scores(const fragment_sweep *sweep, LLVMValueRef own, LLVMValueRef stage)
{
    const attention_tiling *tiling = sweep->tile->tiling;
    for (int i = 0; i < sweep->tile->found->scores.count; i++)
        multiply_panels(&sweep->scores[i], 1, (panel){&tiling->own[i], own},
                        &(panel){&tiling->pipelines[KEY_PIPELINE].panels[i], stage}, false);
}

static step_weights weigh_scores(const fragment_sweep *sweep, expression step)
{
    ir_value *scores[MAX_SWEPT_SCORES];
    for (int i = 0; i < sweep->tile->found->scores.count; i++)
        scores[i] = carried_get(sweep->tile->emitter, sweep->scores[i].sums);
    return weigh_step(sweep->tile, step, scores);
}

typedef struct {
    packed_values of[MAX_SWEPT_PRODUCTS];
} packed_weights;

/* Nothing may be running on the products, since it also corrects them. */
static packed_weights prepare_products(const fragment_sweep *sweep, const step_weights *made)
{
    const attention_tile *tile = sweep->tile;
    ir_builder *ir = tile->emitter->ir;
    packed_weights packed = {0};
    for (int i = 0; i < tile->found->products.count; i++) {
        const warp_tile *product = &sweep->products[i];
        for (int j = 0; j < tile->places.count; j++)
            made->weights[i][j] =
                scalar_convert_unrounded(ir, made->weights[i][j], product->engine->types[0]);
        packed.of[i] = pack_values(product, made->weights[i], tile->config->columns);
        for (int row = 0; row < tile->row_count; row++)
            if (made->corrections[row].llvm &&
                is_scaled_sink(tile->found, tile->found->products.items[i]))
                scale_row(product, row, made->corrections[row]);
    }
    return packed;
}

static void start_products(const fragment_sweep *sweep, const packed_weights *packed,
                           LLVMValueRef stage)
{
    const attention_tiling *tiling = sweep->tile->tiling;
    const attention_findings *found = sweep->tile->found;
    const panel_plan *values = tiling->separates_values
                                   ? tiling->pipelines[VALUE_PIPELINE].panels
                                   : &tiling->pipelines[KEY_PIPELINE].panels[found->scores.count];
    for (int i = 0; i < found->products.count; i++)
        multiply_values(&sweep->products[i], packed->of[i], (panel){&values[i], stage});
}

/* mma.sync */

static void take_steps_together(fragment_sweep *sweep, step_range steps)
{
    const attention_tile *tile = sweep->tile;
    pipeline *role = &sweep->pipelines[KEY_PIPELINE];
    const main_loop loop = loop_over(tile, steps);
    const staging staged =
        begin_staging(tile, element_variable(tile->emitter, steps.first, loop.step_count + 1));
    fill_own_rows(sweep);
    PIPELINE_FOR(role, step, &loop)
    {
        start_scores(sweep, role->at->shared, step.base);
        await_staged(tile, &staged, step.number);
        const step_weights made = weigh_scores(sweep, step.number);
        const packed_weights packed = prepare_products(sweep, &made);
        start_products(sweep, &packed, step.base);
    }
    pipeline_vacate(role);
}

/* Ping-pong. Each warpgroup has a barrier, at which the one before it arrives when it has started
 * its own products. */

static int turn_takers(const attention_tile *tile)
{
    return tile->config->ping_pong && !tile->role->is_producer
               ? tile->role->planned->warps / WARPGROUP_WARPS
               : 1;
}

static ir_value barrier_of_group(const attention_tile *tile, int ahead)
{
    index_context *indices = tile->emitter->indices;
    expression group =
        index_affine(indices, 1, index_divide(indices, tile->role->warp, WARPGROUP_WARPS), ahead);
    return element_index(tile->emitter,
                         index_affine(indices, 1, index_modulo(indices, group, turn_takers(tile)),
                                      FIRST_TURN_BARRIER));
}

static void await_turn(const attention_tile *tile)
{
    if (turn_takers(tile) > 1)
        tensor_await_turn(tile->emitter->ir, barrier_of_group(tile, 0));
}

static void give_turn(const attention_tile *tile)
{
    if (turn_takers(tile) > 1)
        tensor_give_turn(tile->emitter->ir, barrier_of_group(tile, 1));
}

static expression is_in_group(const attention_tile *tile, int group)
{
    index_context *indices = tile->emitter->indices;
    return index_below(
        indices, index_affine(indices, 1, tile->role->warp, (int64_t)-group * WARPGROUP_WARPS),
        WARPGROUP_WARPS);
}

void begin_turns(const fragment_sweep *sweep)
{
    if (turn_takers(sweep->tile) > 1)
        ELEMENT_IF (sweep->tile->emitter, is_in_group(sweep->tile, turn_takers(sweep->tile) - 1))
            give_turn(sweep->tile);
}

void end_turns(const fragment_sweep *sweep)
{
    if (turn_takers(sweep->tile) > 1)
        ELEMENT_IF (sweep->tile->emitter, is_in_group(sweep->tile, 0))
            await_turn(sweep->tile);
}

/* wgmma */

typedef struct {
    fragment_sweep *sweep;
    pipeline *keys, *values; /* which may be one */
    LLVMValueRef own;        /* the base of the tile's own rows */
} consumer;

static void pin_all(ir_builder *ir, ir_value *values, int count)
{
    for (int i = 0; i < count; i++)
        values[i] =
            hlo_is_float(values[i].type) ? ir_reinterpret(ir, values[i], HLO_F32) : values[i];
    tensor_pin(ir, values, count);
}

/* `pending` groups of products, which were started after the scores, may go on running. */
static void await_scores(const consumer *self, int pending)
{
    const attention_tile *tile = self->sweep->tile;
    if (tile->config->unit == UNIT_WGMMA)
        tensor_await_products(tile->emitter->ir, pending);
    for (int i = 0; i < tile->found->scores.count; i++) {
        ir_value *sums = carried_get(tile->emitter, self->sweep->scores[i].sums);
        tensor_pin(tile->emitter->ir, sums, self->sweep->scores[i].sums.count);
        carried_set(tile->emitter, self->sweep->scores[i].sums, sums);
    }
    if (self->keys != self->values || tile->found->products.count == 0)
        pipeline_release(self->keys, 1);
}

static void make_scores(const consumer *self)
{
    pipeline_take(self->keys);
    await_turn(self->sweep->tile);
    start_scores(self->sweep, self->own, pipeline_stage(self->keys, 1));
    give_turn(self->sweep->tile);
    await_scores(self, 0);
}

static void make_products(const consumer *self, const packed_weights *packed)
{
    const attention_tile *tile = self->sweep->tile;
    if (tile->found->products.count == 0)
        return;
    if (self->values != self->keys)
        pipeline_take(self->values);
    await_turn(tile);
    start_products(self->sweep, packed, pipeline_stage(self->values, 1));
    give_turn(tile);
    await_tiles(self->sweep->products, tile->found->products.count);
    pipeline_release(self->values, 1);
}

static int age_of_values(const consumer *self)
{
    return self->values == self->keys ? 2 : 1;
}

/* The next step's scores, with this step's products left running. */
static void look_ahead(const consumer *self, const packed_weights *packed)
{
    const attention_tile *tile = self->sweep->tile;
    pipeline_advance(self->keys);
    await_turn(tile);
    start_scores(self->sweep, self->own, pipeline_stage(self->keys, 1));
    if (self->values != self->keys)
        pipeline_take(self->values);
    start_products(self->sweep, packed, pipeline_stage(self->values, age_of_values(self)));
    give_turn(tile);
    await_scores(self, tile->found->products.count);
}

/* Waits for the products that `look_ahead` left running, and for the keys that it takes next. That
 * second wait is a loop, and comes first so that ptxas cannot move the other above the weights. */
static void catch_up(const consumer *self, step_weights *made, ir_value has_products,
                     ir_value goes_on)
{
    const attention_tile *tile = self->sweep->tile;
    ir_builder *ir = tile->emitter->ir;
    for (int i = 0; i < tile->found->products.count; i++)
        pin_all(ir, made->weights[i], tile->places.count);
    for (int i = 0; i < tile->found->reductions.count; i++) {
        ir_value *totals = carried_get(tile->emitter, tile->reductions[i]);
        tensor_pin(ir, totals, tile->row_count);
        carried_set(tile->emitter, tile->reductions[i], totals);
    }
    IR_IF (ir, goes_on)
        pipeline_await(self->keys);
    await_tiles(self->sweep->products, tile->found->products.count);
    ELEMENT_IF (tile->emitter, as_condition(tile->emitter, has_products))
        pipeline_release(self->values, age_of_values(self));
}

/* The loop starts and ends between a step's scores and its products, so that the code which makes
 * the weights stands only once. There must be at least one step. */
static void consume_steps(const consumer *self, step_range steps)
{
    fragment_sweep *sweep = self->sweep;
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    const int64_t step_count = ceiling_divide(tile->found->column_count, tile->config->columns);
    const staging staged = begin_staging(tile, element_variable(emitter, steps.first, step_count));
    make_scores(self);

    const ir_variable counter = ir_local(ir, steps.first);
    LLVMBasicBlockRef body = ir_do(ir);
    const ir_value step = ir_get(ir, counter), next = plus(ir, step, 1);
    const ir_value goes_on = ir_compare(ir, HLO_LT, next, steps.limit);
    expression number = element_variable(emitter, step, step_count);
    await_staged(tile, &staged, number);
    step_weights made = weigh_scores(sweep, number);
    if (tile->config->lookahead)
        catch_up(self, &made, ir_compare(ir, HLO_NE, step, steps.first), goes_on);
    packed_weights packed = prepare_products(sweep, &made);
    for (int i = 0; i < tile->found->products.count; i++)
        pin_all(ir, packed.of[i].items, packed.of[i].count);
    if (!tile->config->lookahead)
        make_products(self, &packed);
    IR_IF (ir, goes_on) {
        element_begin_scope(emitter);
        fetch_staged_tiles(tile, element_variable(emitter, next, step_count));
        if (tile->config->lookahead)
            look_ahead(self, &packed);
        else
            make_scores(self);
        element_end_scope(emitter);
        ir_set(ir, counter, next);
        ir_while(ir, body, ir_integer(ir, HLO_PRED, true));
    }
    if (producer_loads_own(tile))
        pipeline_release(&sweep->pipelines[OWN_PIPELINE], 1);
    if (tile->config->lookahead)
        make_products(self, &packed);
}

static void take_steps_as_consumer(fragment_sweep *sweep, step_range steps)
{
    const attention_tile *tile = sweep->tile;
    ir_builder *ir = tile->emitter->ir;
    pipeline *own = &sweep->pipelines[OWN_PIPELINE];
    consumer self = {
        sweep, &sweep->pipelines[KEY_PIPELINE],
        &sweep->pipelines[tile->tiling->separates_values ? VALUE_PIPELINE : KEY_PIPELINE],
        tile->role->at->shared};
    if (producer_loads_own(tile)) {
        pipeline_take(own);
        self.own = pipeline_stage(own, 1);
    } else {
        fill_own_rows(sweep);
    }
    ir_branch has_steps = ir_begin_if(ir, ir_compare(ir, HLO_LT, steps.first, steps.limit));
    element_begin_scope(tile->emitter);
    consume_steps(&self, steps);
    element_end_scope(tile->emitter);
    ir_else(ir, &has_steps);
    element_begin_scope(tile->emitter);
    if (producer_loads_own(tile))
        pipeline_release(own, 1);
    element_end_scope(tile->emitter);
    ir_end_if(ir, &has_steps);
    if (!tile->tiling->is_persistent)
        pipeline_vacate(self.keys);
}

void multiply_steps(fragment_sweep *sweep, step_range steps)
{
    (sweep->tile->role->planned->has_producer ? take_steps_as_consumer
                                              : take_steps_together)(sweep, steps);
}
