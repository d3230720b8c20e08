#include "kernel/attention/match.h"

#include "kernel/attention/configs.h"
#include "kernel/matrix/line_reduces.h"
#include "kernel/matrix/work.h"

typedef const index_expression *expression;

typedef struct {
    const kind_search *search;
    attention_findings findings;
    expression batch, row, column, features[MAX_SWEPT_PRODUCTS], column_feature;
    expression row_offset; /* in each of `row_outputs` */
} attention_trace;

/* Operands and outputs */

static const index_point *score_point(const attention_trace *own, int rank)
{
    return index_point_of(own->search->context, (expression[]){own->batch, own->row, own->column},
                          rank);
}

static bool is_same_for_every_key(const attention_trace *own, const hlo_instruction *x)
{
    return !moves_with_variable(own->search->context, x, score_point(own, 3),
                                own->findings.rows_are_queries ? own->column : own->row);
}

/* Are the values the keys, or their first features as in latent attention? Then one panel can serve
 * both, if it is cut into the same strips for each. */
static bool lends_values(const attention_trace *own, int score, int product)
{
    enum { STRIP_FEATURES = 64 };
    index_context *context = own->search->context;
    const attention_findings *found = &own->findings;
    const matrix_operand *keys = &found->keys[score], *values = &found->values[product];
    const hlo_type type = found->product_engines[product].types[1];
    REQUIRE(found->score_engines[score].types[1] == type && keys->parameter == values->parameter &&
            is_copied_as(keys, type, own->search->scope) &&
            is_copied_as(values, type, own->search->scope) &&
            keys->is_depth_minor != values->is_depth_minor);
    REQUIRE(values->lines == keys->depth ||
            (values->lines < keys->depth && keys->is_depth_minor &&
             keys->depth % STRIP_FEATURES == 0 && values->lines % STRIP_FEATURES == 0));
    REQUIRE(!has_wide_products(found) || values->lines % (2 * STRIP_FEATURES) == 0);
    expression feature = index_variable(context, values->lines);
    const operand_source key =
        operand_source_at(context, keys, (operand_place){own->batch, own->column, feature});
    const operand_source value =
        operand_source_at(context, values, (operand_place){own->batch, feature, own->column});
    return key.offset == value.offset && key.condition == value.condition;
}

/* Codes of 8 bits, with the features of a key adjacent, and in whole chunks and fragments. */
static const raw_operand *find_raw_cache(const kind_search *search, const attention_findings *found,
                                         const matrix_operand *operand, const matrix_engine *engine,
                                         bool is_keys)
{
    enum { MOST_SIDES = 16 };
    if (hlo_type_bytes(engine->types[1]) != 2 ||
        is_copied_as(operand, engine->types[1], search->scope) ||
        !scope_has(search->scope, FEATURE_CP_ASYNC) ||
        (is_keys ? operand->depth : operand->lines) % RAW_CHUNK_DEPTH ||
        (!is_keys &&
         (has_wide_products(found) || count_weight_parts(found) > found->products.count)))
        return NULL;
    const raw_operand *raw = find_raw_operand(search->context, search->order, operand, false);
    if (!raw || raw_code_bits(raw) != 8 || raw->source.packing > 1 ||
        (is_keys && !raw->source.is_depth_minor))
        return NULL;
    const int sides =
        is_keys ? raw_side_count(raw, RAW_CHUNK_DEPTH / FRAGMENT_ROWS, (int)operand->depth)
                : raw_side_count(raw, (int)operand->lines / FRAGMENT_ROWS, RAW_CHUNK_DEPTH);
    return sides <= MOST_SIDES ? raw : NULL;
}

static void describe_operands(attention_trace *own)
{
    const kind_search *search = own->search;
    attention_findings *found = &own->findings;
    for (int i = 0; i < found->scores.count; i++) {
        found->own[i] = describe_operand(search->context, search->order, found->scores.items[i], 0);
        found->keys[i] =
            describe_operand(search->context, search->order, found->scores.items[i], 1);
    }
    for (int i = 0; i < found->products.count; i++)
        found->values[i] =
            describe_operand(search->context, search->order, found->products.items[i], 1);
    for (int i = 0; i < found->scores.count; i++) {
        find_grouped_strides(search->context, &found->own[i]);
        find_grouped_strides(search->context, &found->keys[i]);
    }
    for (int i = 0; i < found->products.count; i++)
        find_grouped_strides(search->context, &found->values[i]);
    for (int i = 0; i < found->scores.count; i++)
        find_tensor_engine(found->scores.items[i], UNIT_MMA, search->scope,
                           &found->score_engines[i]);
    if (found->scores.count == 1)
        found->own->reduces = find_line_reduces(search, found->own, found->score_engines->types[0]);
    for (int i = 0; i < found->products.count; i++) {
        const hlo_instruction *product = found->products.items[i];
        matrix_engine *engine = &found->product_engines[i];
        find_tensor_engine(product, UNIT_MMA, search->scope, engine);
        const bool splits = engine->types[0] == HLO_F32 &&
                            hlo_type_of(hlo_operand(product, 0)) == HLO_F32 &&
                            hlo_type_of(hlo_operand(product, 1)) == HLO_BF16;
        found->weight_parts[i] = 1 + splits;
        if (splits)
            *engine = (matrix_engine){UNIT_MMA, {HLO_BF16, HLO_BF16}, HLO_F32};
    }
    for (int i = 0; i < found->scores.count; i++)
        found->raw_keys[i] =
            find_raw_cache(search, found, &found->keys[i], &found->score_engines[i], true);
    for (int i = 0; i < found->products.count; i++) {
        found->raw_values[i] =
            find_raw_cache(search, found, &found->values[i], &found->product_engines[i], false);
        found->lenders[i] = found->scores.count - 1;
        while (found->lenders[i] >= 0 && !lends_values(own, found->lenders[i], i))
            found->lenders[i]--;
    }
    FOR_EACH (each, &found->swept)
        FOR_EACH (operand, &(*each)->operands)
            if (!found->is_swept[(*operand)->id] && !found->is_late[(*operand)->id] &&
                is_same_for_every_key(own, *operand))
                PUSH(search->context->memory, &found->by_query, *operand);
}

/* An output comes from one product, or else has an element for each row. */
static bool assign_outputs(attention_trace *own)
{
    const kind_search *search = own->search;
    attention_findings *found = &own->findings;
    found->row_outputs = begin_outputs(search, found->scores, found->sinks);
    for (int i = 0; i < found->products.count; i++)
        found->outputs[i] =
            begin_outputs(search, (hlo_instructions){&found->products.items[i], 1}, found->sinks);
    if (found->column_product)
        found->column_outputs =
            begin_outputs(search, (hlo_instructions){&found->column_product, 1}, found->sinks);
    const int64_t row_elements = found->batch_sum ? hlo_element_count(found->batch_sum->shape)
                                                  : found->batch_count * found->row_count;
    for (int position = 0; position < search->outputs.count; position++) {
        const hlo_instruction *output = search->outputs.items[position];
        if (found->is_swept[output->id])
            continue;
        matrix_outputs *home = &found->row_outputs;
        for (int i = 0; i < found->products.count; i++)
            home = found->outputs[i].is_product_made[output->id] ? &found->outputs[i] : home;
        if (found->column_product && found->column_outputs.is_product_made[output->id])
            home = &found->column_outputs;
        REQUIRE(home != &found->row_outputs || hlo_element_count(output->shape) == row_elements);
        PUSH(search->context->memory, &home->positions, position);
    }
    for (int i = 0; i < found->products.count; i++)
        REQUIRE(orient_outputs(search, &found->outputs[i]));
    return !found->column_product || orient_outputs(search, &found->column_outputs);
}

/* The trace */

static void trace_tile_operand(trace *tracing, const attention_trace *own,
                               const matrix_operand *operand, expression line, expression depth,
                               hlo_type type)
{
    const trace_account account = is_copied_as(operand, type, own->search->scope) ? UNCHARGED
                                  : operand->side == 0                            ? FOR_ROWS
                                                                                  : FOR_COLUMNS;
    trace_operand(tracing, operand, (operand_place){own->batch, line, depth}, account);
}

/* What is the same for a whole row is made once for a tile, and what is the same for a whole column
 * once for a warp's rows. A formula there has no discount, since it would wait for its loads in
 * every step. */
static void discount_shared_operands(trace *tracing, const attention_findings *found,
                                     const hlo_instruction *x)
{
    double share = found->rows_are_queries && has_instruction(found->by_query, x)
                       ? 1.0 / (double)found->column_count
                       : 1;
    FOR_EACH (staged, &found->staged)
        if (staged->form == STAGED_BY_COLUMN && staged->source == x && x->opcode == HLO_PARAMETER)
            share = 1.0 / FRAGMENT_ROWS;
    FOR_EACH (wanted, &tracing->wanted[x->id])
        wanted->evaluations *= share;
}

static bool take_hero(trace *tracing, hlo_instruction *instruction)
{
    const attention_trace *own = tracing->kind_state;
    const attention_findings *found = &own->findings;
    if (instruction == found->mask.gate) /* only the few steps that it cuts through compute it */
        FOR_EACH (wanted, &tracing->wanted[instruction->id])
            wanted->account = UNCHARGED;
    discount_shared_operands(tracing, found, instruction);
    if (!has_instruction(tracing->result.heroes, instruction))
        return take_line_reduce(tracing, found->own, instruction);
    const index_point *made =
        instruction == found->batch_sum
            ? index_delinearize(tracing->context, own->row_offset, hlo_sizes(instruction))
            : score_point(own, hlo_rank(instruction));
    if (instruction == found->column_product)
        made = product_point(tracing->context, &found->column_outputs, own->batch, own->column,
                             own->column_feature);
    for (int i = 0; i < found->scores.count; i++) {
        if (found->scores.items[i] != instruction)
            continue;
        expression feature = index_variable(tracing->context, index_depth(instruction));
        const hlo_type type = found->score_engines[i].types[0];
        trace_tile_operand(tracing, own, &found->own[i], own->row, feature, type);
        trace_tile_operand(tracing, own, &found->keys[i], own->column, feature, type);
    }
    for (int i = 0; i < found->products.count; i++) {
        if (found->products.items[i] != instruction)
            continue;
        made = product_point(tracing->context, &found->outputs[i], own->batch, own->row,
                             own->features[i]);
        trace_tile_operand(tracing, own, &found->values[i], own->features[i], own->column,
                           found->product_engines[i].types[0]);
    }
    if (!is_score_dot(instruction) && instruction != found->column_product)
        trace_want(tracing,
                   instruction == found->batch_sum ? batch_terms(found)
                                                   : hlo_operand(instruction, 0),
                   (demand){score_point(own, 3), (double)tracing->result.elements, 1, 1,
                            own->column, NULL});
    const demands *wanted = &tracing->wanted[instruction->id];
    if (wanted->count != 1 || wanted->items[0].point != made)
        trace_refuse(tracing, "a result of attention is read at other places than it is made");
    return true;
}

static void trace_row_outputs(trace *tracing, attention_trace *own)
{
    index_context *context = tracing->context;
    const attention_findings *found = &own->findings;
    own->row_offset = found->batch_sum
                          ? index_variable(context, hlo_element_count(found->batch_sum->shape))
                          : index_combine(context, found->row_count, own->batch, own->row);
    FOR_EACH (position, &found->row_outputs.positions) {
        const hlo_instruction *output = own->search->outputs.items[*position];
        trace_output(tracing, output,
                     index_delinearize(context, own->row_offset, hlo_sizes(output)),
                     found->batch_sum ? own->row_offset : own->row);
    }
}

static bool trace_attention(trace *tracing, attention_trace *own)
{
    const kind_search *search = own->search;
    index_context *context = search->context;
    attention_findings *found = &own->findings;
    if (!has_canonical_form(search, found) || !assign_outputs(own))
        return trace_refuse(tracing, "it would not be one sweep of attention");
    own->batch = index_variable(context, found->batch_count);
    own->row = index_variable(context, found->row_count);
    own->column = index_variable(context, found->column_count);
    describe_operands(own);
    if (!found->stored.count)
        found->mask = find_mask(context, found);
    found->openings = estimate_openings(context, found);
    found->staged = find_staged_operands(context, found);
    if (!attention_fits(found, search->scope))
        return trace_refuse(tracing, "its tiles would not fit in registers and shared memory");

    FOR_EACH (score, &found->scores)
        PUSH(context->memory, &tracing->result.heroes, *score);
    FOR_EACH (sink, &found->sinks)
        PUSH(context->memory, &tracing->result.heroes, *sink);
    for (int i = 0; i < found->products.count; i++) {
        own->features[i] = index_variable(context, found->values[i].lines);
        trace_matrix_outputs(tracing, &found->outputs[i], own->batch, own->row, own->features[i]);
    }
    if (found->column_product) {
        own->column_feature = index_variable(context, hlo_size(found->column_product, 2));
        trace_matrix_outputs(tracing, &found->column_outputs, own->batch, own->column,
                             own->column_feature);
    }
    trace_row_outputs(tracing, own);
    FOR_EACH (position, &found->stored)
        trace_output(tracing, search->outputs.items[*position], score_point(own, 3), own->column);
    REQUIRE(trace_back(tracing, 0, search->order.count));
    found->computing_own = tracing->accounts[FOR_ROWS];
    found->computing = tracing->accounts[FOR_COLUMNS];
    return true;
}

/* No other kind is tried, since any would compute each score over and over. */
void match_attention(kind_search *search)
{
    const hlo_instruction *score = NULL;
    FOR_EACH (each, &search->order)
        score = !score && is_score_dot(*each) ? *each : score;
    if (!score)
        return;
    attention_trace *own = NEW(search->context->memory, attention_trace);
    own->search = search;
    trace tracing = trace_begin(search, KERNEL_ATTENTION, hlo_element_count(score->shape));
    tracing.kind_state = own;
    tracing.take_hero = take_hero;
    tracing.result.findings.attention = &own->findings;
    trace_attention(&tracing, own);
    trace_end(search, &tracing);
    search->is_settled = true;
}
