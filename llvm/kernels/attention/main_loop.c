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
#include "llvm/kernels/attention/column_product.h"
#include "llvm/kernels/attention/quantised.h"
#include "llvm/kernels/attention/staged.h"
#include "llvm/kernels/attention/turns.h"
#include "llvm/kernels/lines.h"
#include "llvm/scalar.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

static main_loop loop_over(const attention_tile *tile, step_range steps)
{
    expression zero = tile->emitter->indices->zero;
    main_loop loop = {.step_count = count_steps(tile), .first = steps.first, .limit = steps.limit};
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
    if (tile->emitter->kernel->most_blocks || tile->found->column_product || tile->found->batch_sum)
        pipeline_barrier(role);
    for (int i = 0; i < tile->found->scores.count; i++)
        pipeline_fill_own(role, (panel){&tile->tiling->own[i], role->at->shared}, own_origin(tile));
    pipeline_await_own(role);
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

/* The words of the upper halves of some f32, which cannot overflow, and then those of the rest. */
static packed_values pack_in_two_parts(const warp_tile *product, const ir_value *weights, int count,
                                       int depth)
{
    ir_builder *ir = product->emitter->ir;
    packed_values both = {0};
    ir_value *parts = NEW_ARRAY(product->emitter->memory, ir_value, count);
    for (int part = 0; part < 2; part++) {
        for (int i = 0; i < count; i++) {
            const ir_value bits = masked(ir, ir_reinterpret(ir, weights[i], HLO_U32), ~ones(16));
            const ir_value upper = ir_reinterpret(ir, bits, HLO_F32);
            parts[i] =
                ir_reinterpret(ir, part ? ir_subtract(ir, weights[i], upper) : upper, HLO_BF16);
        }
        const packed_values words = pack_values(product, parts, depth);
        FOR_EACH (word, &words)
            PUSH(product->emitter->memory, &both, *word);
    }
    return both;
}

static packed_values pack_weights(const fragment_sweep *sweep, const step_weights *made, int number)
{
    const attention_tile *tile = sweep->tile;
    const warp_tile *product = &sweep->products[number];
    ir_value *weights = made->weights[number];
    if (made->are_packed[number])
        return (packed_values){weights, tile->places.count / 2};
    if (tile->found->weight_parts[number] > 1)
        return pack_in_two_parts(product, weights, tile->places.count, tile->config->columns);
    for (int i = 0; i < tile->places.count; i++)
        weights[i] =
            scalar_convert_unrounded(tile->emitter->ir, weights[i], product->engine->types[0]);
    return pack_values(product, weights, tile->config->columns);
}

static void multiply_weights(const fragment_sweep *sweep, int number, packed_values weights,
                             panel values)
{
    const int each = weights.count / sweep->tile->found->weight_parts[number];
    for (int first = 0; first < weights.count; first += each)
        multiply_values(&sweep->products[number], (packed_values){&weights.items[first], each},
                        values);
}

/* Nothing may be running on the products, since it also corrects them. */
static packed_weights prepare_products(const fragment_sweep *sweep, const step_weights *made)
{
    const attention_tile *tile = sweep->tile;
    packed_weights packed = {0};
    for (int i = 0; i < tile->found->products.count; i++) {
        const warp_tile *product = &sweep->products[i];
        packed.of[i] = pack_weights(sweep, made, i);
        for (int row = 0; row < tile->row_count; row++)
            if (made->corrections[row].llvm &&
                is_scaled_sink(tile->found, tile->found->products.items[i]))
                scale_row(product, row, made->corrections[row]);
    }
    return packed;
}

/* mma.sync */

/* The keys of each score, then the values of each product, as the pipeline has their panels. */
static raw_cache *begin_raw_caches(const fragment_sweep *sweep, expression first_step)
{
    const attention_tile *tile = sweep->tile;
    const attention_findings *found = tile->found;
    raw_cache *caches = NEW_ARRAY(tile->emitter->memory, raw_cache, MAX_PIPELINE_PANELS),
              *next = caches;
    if (!tile->config->raw_columns)
        return caches;
    for (int i = 0; i < found->scores.count; i++)
        *next++ = (raw_cache){tile, found->raw_keys[i], &found->keys[i], &sweep->scores[i], true};
    for (int i = 0; i < found->products.count; i++)
        *next++ = (raw_cache){tile, found->raw_values[i], &found->values[i], &sweep->products[i]};
    for (raw_cache *each = caches; each < next; each++)
        if (each->raw)
            begin_raw_cache(each, first_step);
    return caches;
}

static void take_step(const fragment_sweep *sweep, const pipeline_step *step, const staging *staged,
                      const raw_cache *caches)
{
    const attention_tile *tile = sweep->tile;
    const pipeline *role = &sweep->pipelines[KEY_PIPELINE];
    const int score_count = tile->found->scores.count;
    for (int i = 0; i < score_count; i++) {
        const panel own = {&tile->tiling->own[i], role->at->shared},
                    keys = pipeline_panel(role, step, i);
        if (caches[i].raw)
            multiply_raw_keys(&caches[i], step->number, own, keys);
        else
            multiply_panels(&sweep->scores[i], 1, own, &keys, false);
    }
    await_staged(tile, staged, step->number);
    const step_weights made = weigh_scores(sweep, step->number);
    const packed_weights packed = prepare_products(sweep, &made);
    for (int i = 0; i < tile->found->products.count; i++) {
        const panel values = pipeline_panel(role, step, score_count + i);
        if (caches[score_count + i].raw)
            multiply_raw_values(&caches[score_count + i], step->number, packed.of[i], values);
        else
            multiply_weights(sweep, i, packed.of[i], values);
    }
    if (!tile->found->column_product)
        return;
    const column_step across =
        share_weights(tile, step->number, packed.of[tile->found->column_weights],
                      ir_integer(tile->emitter->ir, HLO_U32, 0));
    start_column_product(&across, role->at->shared);
    finish_column_product(&across);
}

static void take_steps_together(fragment_sweep *sweep, step_range steps)
{
    const attention_tile *tile = sweep->tile;
    pipeline *role = &sweep->pipelines[KEY_PIPELINE];
    const main_loop loop = loop_over(tile, steps);
    expression first = element_variable(tile->emitter, steps.first, loop.step_count + 1);
    const staging staged = begin_staging(tile, first);
    const raw_cache *caches = begin_raw_caches(sweep, first);
    fill_own_rows(sweep);
    PIPELINE_FOR(role, step, &loop)
    take_step(sweep, &step, &staged, caches);
    pipeline_vacate(role);
    for (const raw_cache *each = caches; each < caches + MAX_PIPELINE_PANELS; each++)
        if (each->raw && !each->is_keys)
            end_raw_values(each);
}

/* wgmma */

static void start_scores(const fragment_sweep *sweep, LLVMValueRef own, LLVMValueRef stage)
{
    const attention_tiling *tiling = sweep->tile->tiling;
    for (int i = 0; i < sweep->tile->found->scores.count; i++)
        multiply_panels(&sweep->scores[i], 1, (panel){&tiling->own[i], own},
                        &(panel){&tiling->pipelines[KEY_PIPELINE].panels[i], stage}, false);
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
        multiply_weights(sweep, i, packed->of[i], (panel){&values[i], stage});
}

typedef struct {
    fragment_sweep *sweep;
    pipeline *keys, *values; /* which may be one */
    LLVMValueRef own;        /* the base of the tile's own rows */
} consumer;

static void await_tensor_cores(const consumer *self)
{
    if (self->sweep->tile->config->ping_pong)
        await_turn(self->sweep->tile);
}

static void yield_tensor_cores(const consumer *self)
{
    if (self->sweep->tile->config->ping_pong)
        give_turn(self->sweep->tile);
}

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
    await_tensor_cores(self);
    start_scores(self->sweep, self->own, pipeline_stage(self->keys, 1));
    yield_tensor_cores(self);
    await_scores(self, 0);
}

static void make_products(const consumer *self, const packed_weights *packed)
{
    const attention_tile *tile = self->sweep->tile;
    if (tile->found->products.count == 0)
        return;
    if (self->values != self->keys)
        pipeline_take(self->values);
    await_tensor_cores(self);
    start_products(self->sweep, packed, pipeline_stage(self->values, 1));
    yield_tensor_cores(self);
    for (int i = 0; i < tile->found->products.count; i++)
        await_tiles(&self->sweep->products[i], 1);
    pipeline_release(self->values, 1);
}

static void make_products_both_ways(const consumer *self, expression step,
                                    const packed_weights *packed)
{
    const attention_tile *tile = self->sweep->tile;
    const column_step across = share_weights(tile, step, packed->of[tile->found->column_weights],
                                             ir_get(tile->emitter->ir, self->keys->taken));
    if (self->values != self->keys)
        pipeline_take(self->values);
    start_products(self->sweep, packed, pipeline_stage(self->values, 1));
    start_column_product(&across, self->own);
    await_tiles(self->sweep->products, tile->found->products.count);
    pipeline_release(self->values, 1);
    finish_column_product(&across);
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
    await_tensor_cores(self);
    start_scores(self->sweep, self->own, pipeline_stage(self->keys, 1));
    if (self->values != self->keys)
        pipeline_take(self->values);
    start_products(self->sweep, packed, pipeline_stage(self->values, age_of_values(self)));
    yield_tensor_cores(self);
    await_scores(self, count_weight_parts(tile->found));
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

/* Where two warpgroups each have half of each product's features, the first makes the weights for
 * both. A message is those, and then with a softmax each row's correction. */

static void send_weights(const attention_tile *tile, const packed_weights *packed,
                         const ir_value *corrections)
{
    packed_values message = {0};
    for (int i = 0; i < tile->found->products.count; i++)
        FOR_EACH (word, &packed->of[i])
            PUSH(tile->emitter->memory, &message, *word);
    for (int row = 0; tile->found->maximum && row < tile->row_count; row++)
        PUSH(tile->emitter->memory, &message,
             corrections[row].llvm ? corrections[row] : ir_real(tile->emitter->ir, HLO_F32, 1));
    send_values(tile, message.items, message.count);
}

static void follow_step(const consumer *self)
{
    const attention_tile *tile = self->sweep->tile;
    const warp_tile *products = self->sweep->products;
    const int each = tile->places.count * hlo_type_bytes(products->engine->types[0]) / 4;
    const int words = each * count_weight_parts(tile->found);
    const int corrections = tile->found->maximum ? tile->row_count : 0;
    ir_value *message = NEW_ARRAY(tile->emitter->memory, ir_value, words + corrections);
    for (int i = 0; i < words + corrections; i++)
        message[i].type = i < words ? HLO_U32 : HLO_F32;
    pipeline_take(self->keys);
    if (self->keys != self->values)
        pipeline_release(self->keys, 1);
    receive_values(tile, message, words + corrections);
    packed_weights packed = {0};
    for (int i = 0, first = 0; i < tile->found->products.count; first += packed.of[i++].count) {
        packed.of[i] = (packed_values){&message[first], each * tile->found->weight_parts[i]};
        for (int row = 0; row < corrections; row++)
            if (is_scaled_sink(tile->found, tile->found->products.items[i]))
                scale_row(&products[i], row, message[words + row]);
    }
    make_products(self, &packed);
}

static void share_totals(const attention_tile *tile, bool sends)
{
    for (int i = -1; i < tile->found->reductions.count; i++) {
        const carried_values totals = i < 0 ? tile->maximum : tile->reductions[i];
        ir_value *values = carried_get(tile->emitter, totals);
        if (sends)
            send_values(tile, values, totals.count);
        else
            receive_values(tile, values, totals.count);
        carried_set(tile->emitter, totals, values);
    }
}

static void follow_steps(const consumer *self, step_range steps)
{
    const attention_tile *tile = self->sweep->tile;
    ir_builder *ir = tile->emitter->ir;
    if (producer_loads_own(tile))
        pipeline_release(&self->sweep->pipelines[OWN_PIPELINE], 1);
    IR_FOR (ir, loop, steps.first, steps.limit, like(ir, steps.first, 1)) {
        loop.unroll = 1;
        element_begin_scope(tile->emitter);
        follow_step(self);
        element_end_scope(tile->emitter);
    }
    share_totals(tile, false);
}

/* The loop starts and ends between a step's scores and its products, so that the code which makes
 * the weights stands only once. There must be at least one step. */
static void consume_steps(const consumer *self, step_range steps)
{
    fragment_sweep *sweep = self->sweep;
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    const int64_t step_count = count_steps(tile);
    const staging staged = begin_staging(tile, element_variable(emitter, steps.first, step_count));
    make_scores(self);

    const ir_variable counter = ir_local(ir, steps.first);
    LLVMBasicBlockRef body = ir_do(ir);
    const ir_value step = ir_get(ir, counter), next = plus(ir, step, 1);
    const ir_value goes_on = ir_compare(ir, HLO_LT, next, steps.limit);
    expression number = element_variable(emitter, step, step_count);
    await_staged(tile, &staged, number);
    fetch_column_sums(tile, number);
    step_weights made = weigh_scores(sweep, number);
    if (tile->config->lookahead)
        catch_up(self, &made, ir_compare(ir, HLO_NE, step, steps.first), goes_on);
    packed_weights packed = prepare_products(sweep, &made);
    for (int i = 0; tile->config->lookahead && i < tile->found->products.count; i++)
        pin_all(ir, packed.of[i].items, packed.of[i].count);
    if (shares_weights(tile->config))
        send_weights(tile, &packed, made.corrections);
    if (tile->found->column_product)
        make_products_both_ways(self, number, &packed);
    else if (!tile->config->lookahead)
        make_products(self, &packed);
    IR_IF (ir, goes_on) {
        element_begin_scope(emitter);
        fetch_staged(tile, &staged, element_variable(emitter, next, step_count));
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
    if (shares_weights(tile->config))
        share_totals(tile, true);
}

static void consume_or_follow(const consumer *self, step_range steps)
{
    const attention_tile *tile = self->sweep->tile;
    element_emitter *emitter = tile->emitter;
    if (!shares_weights(tile->config)) {
        consume_steps(self, steps);
        return;
    }
    ir_branch leads = ir_begin_if(emitter->ir, element_condition(emitter, is_in_group(tile, 0)));
    element_begin_scope(emitter);
    consume_steps(self, steps);
    element_end_scope(emitter);
    ir_else(emitter->ir, &leads);
    element_begin_scope(emitter);
    follow_steps(self, steps);
    element_end_scope(emitter);
    ir_end_if(emitter->ir, &leads);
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
    consume_or_follow(&self, steps);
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
