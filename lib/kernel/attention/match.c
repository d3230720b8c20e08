#include "kernel/attention/match.h"

#include "base/integer.h"
#include "hlo/builder.h"
#include "hlo/query.h"
#include "kernel/attention/configs.h"
#include "kernel/matrix/work.h"

#include <math.h>
typedef const index_expression *expression;

static bool has_mark(const hlo_instruction *x, hlo_mark mark)
{
    return x->attributes->mark == mark;
}

static bool has_form(const hlo_instruction *dot, int64_t right_depth)
{
    const hlo_attributes *attributes = dot->attributes;
    REQUIRE(dot->opcode == HLO_DOT);
    for (int side = 0; side < 2; side++)
        REQUIRE(hlo_rank(hlo_operand(dot, side)) == 3 &&
                hlo_list_equal(attributes->batch[side], HLO_LIST(0)) &&
                hlo_list_equal(attributes->contracting[side], HLO_LIST(side ? right_depth : 2)));
    return true;
}

static bool is_score(const hlo_instruction *dot)
{
    return (has_mark(dot, HLO_MARK_SCORES_BY_QUERY) || has_mark(dot, HLO_MARK_SCORES_BY_KEY)) &&
           has_form(dot, 2);
}

static bool is_weighted_sum(const hlo_instruction *dot)
{
    return has_mark(dot, HLO_MARK_WEIGHTED_VALUES) && has_form(dot, 1);
}

bool is_attention_dot(const hlo_instruction *dot)
{
    return is_score(dot) || is_weighted_sum(dot);
}

hlo_opcode reducer_of(const hlo_instruction *reduce)
{
    return reduce->called.items[0]->root->opcode;
}

const char *why_unfit_for_attention(const hlo_instruction *dot, int64_t features,
                                    const kernel_scope *scope)
{
    matrix_engine engine;
    if (!scope_has(scope, FEATURE_MMA))
        return "the target's tensor cores are not used";
    if (hlo_is_exact(dot))
        return "a part of it is marked exact";
    if (!hlo_is_float(hlo_type_of(dot)) || hlo_accumulator_type(dot) != HLO_F32)
        return "a dot does not sum in f32";
    if (!find_tensor_engine(dot, UNIT_MMA, scope, &engine))
        return "a dot has an f32 operand, and is too small or too precise for tf32";
    if (features * hlo_type_bytes(engine.types[0]) > LONGEST_KEY_BYTES)
        return "a head has more than 576 features, or 288 in f32";
    return NULL;
}

bool is_plain_float_reduce(const hlo_instruction *reduce, hlo_opcode *opcode)
{
    REQUIRE(reduce->opcode == HLO_REDUCE && reduce->operands.count == 2);
    const hlo_type type = hlo_type_of(reduce);
    const hlo_literal *initial = hlo_splat_literal(hlo_operand(reduce, 1));
    REQUIRE((type == HLO_F32 || type == HLO_F16 || type == HLO_BF16) && initial &&
            hlo_simple_reducer(reduce->called.items[0], opcode));
    const double start = hlo_literal_real(initial, 0);
    return *opcode == HLO_ADD       ? start == 0
           : *opcode == HLO_MAXIMUM ? start == -INFINITY
                                    : *opcode == HLO_MINIMUM && start == INFINITY;
}

bool is_linear_in(const hlo_instruction *instruction, int position)
{
    switch (instruction->opcode) {
    case HLO_CONVERT: return is_score_type(hlo_type_of(instruction));
    case HLO_NEGATE:
    case HLO_MULTIPLY: return true;
    case HLO_DIVIDE: return position == 0;
    case HLO_SELECT:
        return position > 0 && hlo_splat_value(hlo_operand(instruction, 3 - position)) == 0;
    default: return false;
    }
}

/* The form */

typedef struct {
    const kind_search *search;
    attention_findings findings;
    bool *is_swept, *is_late; /* by instruction id: is it made from the scores; from a sink? */
    hlo_instructions sinks;
    expression batch, row, column, features[MAX_SWEPT_PRODUCTS];
} attention_trace;

/* What a softmax would subtract: the reduce, or the greater of that and another value. */
static const hlo_instruction *raised_maximum(const hlo_instruction *reduce)
{
    const hlo_instruction *user = reduce->users.count == 1 ? reduce->users.items[0] : NULL;
    return user && !hlo_is_root(reduce) && user->opcode == HLO_MAXIMUM &&
                   hlo_operand(user, 0) == reduce && hlo_operand(user, 1) != reduce
               ? user
               : reduce;
}

static bool is_softmax_difference(const attention_trace *own, const hlo_instruction *x)
{
    const hlo_instruction *greatest = own->findings.maximum;
    REQUIRE(greatest && x->opcode == HLO_SUBTRACT && x->users.count == 1 && !hlo_is_root(x));
    const hlo_instruction *spread = hlo_operand(x, 1);
    return hlo_operand(x, 0) == hlo_operand(greatest, 0) && spread->opcode == HLO_BROADCAST &&
           hlo_operand(spread, 0) == raised_maximum(greatest) &&
           hlo_list_equal(spread->attributes->dimensions, HLO_LIST(0, 1));
}

/* Is it the maximum in exp(x - maximum(x))? */
static bool starts_softmax(const hlo_instruction *reduce)
{
    FOR_EACH (spread, &raised_maximum(reduce)->users)
        FOR_EACH (difference, &(*spread)->users)
            if ((*difference)->opcode == HLO_SUBTRACT && (*difference)->users.count == 1 &&
                hlo_operand(*difference, 0) == hlo_operand(reduce, 0) &&
                (*difference)->users.items[0]->opcode == HLO_EXPONENTIAL)
                return true;
    return false;
}

static bool classify_elementwise(attention_trace *own, hlo_instruction *x)
{
    attention_findings *found = &own->findings;
    PUSH(own->search->context->memory, &found->swept, x);
    own->is_swept[x->id] = true;
    if (is_softmax_difference(own, x))
        return x->users.items[0]->opcode == HLO_EXPONENTIAL;
    if (x->opcode == HLO_EXPONENTIAL && is_softmax_difference(own, hlo_operand(x, 0))) {
        REQUIRE(!found->exponential);
        found->exponential = x;
        found->is_scaled[x->id] = true;
        return true;
    }
    for (int i = 0; i < x->operands.count; i++) {
        const int id = hlo_operand(x, i)->id;
        if (!own->is_late[id])
            continue;
        REQUIRE(found->is_scaled[id] && !found->is_scaled[x->id] && is_linear_in(x, i));
        found->is_scaled[x->id] = true;
        found->is_guarded[x->id] = found->is_guarded[id] || x->opcode == HLO_SELECT;
        FOR_EACH (other, &x->operands)
            found->scales_by_scores |= own->is_swept[(*other)->id] && (*other)->id != id;
    }
    return true;
}

static bool classify_sink(attention_trace *own, hlo_instruction *x)
{
    arena *memory = own->search->context->memory;
    attention_findings *found = &own->findings;
    const int weights = hlo_operand(x, 0)->id, other = hlo_operand(x, 1)->id;
    REQUIRE(own->is_swept[weights] && !own->is_swept[other] && !own->is_late[other]);
    PUSH(memory, &own->sinks, x);
    own->is_late[x->id] = true;
    hlo_opcode opcode;
    if (x->opcode == HLO_DOT) {
        PUSH(memory, &found->products, x);
        return is_weighted_sum(x) && suits_attention(x, hlo_size(x, 2), own->search->scope);
    }
    REQUIRE(is_plain_float_reduce(x, &opcode) &&
            hlo_list_equal(x->attributes->dimensions, HLO_LIST(2)));
    REQUIRE(opcode == HLO_ADD || !own->is_late[weights]);
    if (opcode != HLO_MAXIMUM || !starts_softmax(x)) {
        PUSH(memory, &found->reductions, x);
        return true;
    }
    REQUIRE(!found->maximum);
    found->maximum = x;
    if (raised_maximum(x) != x)
        found->least_maximum = hlo_operand(raised_maximum(x), 1);
    return true;
}

static bool classify(attention_trace *own, hlo_instruction *x)
{
    attention_findings *found = &own->findings;
    bool follows_scores = false;
    FOR_EACH (operand, &x->operands) {
        follows_scores |= own->is_swept[(*operand)->id];
        own->is_late[x->id] |= own->is_late[(*operand)->id];
    }
    if (is_score(x)) {
        PUSH(own->search->context->memory, &found->scores, x);
        own->is_swept[x->id] = true;
        return !follows_scores && !own->is_late[x->id] &&
               suits_attention(x, index_depth(x), own->search->scope) &&
               hlo_list_equal(hlo_sizes(x), hlo_sizes(found->scores.items[0])) &&
               has_mark(x, found->scores.items[0]->attributes->mark);
    }
    if (!follows_scores)
        return true;
    if (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE))
        return classify_elementwise(own, x);
    return (x->opcode == HLO_DOT || x->opcode == HLO_REDUCE) && classify_sink(own, x);
}

static bool has_canonical_form(attention_trace *own)
{
    const kind_search *search = own->search;
    arena *memory = search->context->memory;
    attention_findings *found = &own->findings;
    own->is_swept = NEW_ARRAY(memory, bool, search->computation->id_limit);
    own->is_late = NEW_ARRAY(memory, bool, search->computation->id_limit);
    found->is_scaled = NEW_ARRAY(memory, bool, search->computation->id_limit);
    found->is_guarded = NEW_ARRAY(memory, bool, search->computation->id_limit);
    FOR_EACH (each, &search->order)
        REQUIRE(classify(own, *each));
    for (int i = 0; i < search->outputs.count; i++) {
        if (!own->is_swept[search->outputs.items[i]->id])
            continue;
        REQUIRE(!own->is_late[search->outputs.items[i]->id]);
        PUSH(memory, &found->stored, i);
    }
    REQUIRE(!found->maximum == !found->exponential && (!found->stored.count || !own->sinks.count));
    REQUIRE(!found->least_maximum || !own->is_late[found->least_maximum->id]);
    const hlo_instruction *first = found->scores.items[0];
    found->batch_count = hlo_size(first, 0);
    found->row_count = hlo_size(first, 1);
    found->column_count = hlo_size(first, 2);
    found->rows_are_queries = has_mark(first, HLO_MARK_SCORES_BY_QUERY);
    return found->scores.count <= MAX_SWEPT_SCORES && found->products.count <= MAX_SWEPT_PRODUCTS &&
           found->reductions.count <= MAX_SWEPT_REDUCTIONS &&
           maximum(found->row_count, found->column_count) < INT32_MAX / 2;
}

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
    REQUIRE(values->lines <= WARP_FEATURES || values->lines % (2 * STRIP_FEATURES) == 0);
    expression feature = index_variable(context, values->lines);
    const operand_source key =
        operand_source_at(context, keys, (operand_place){own->batch, own->column, feature});
    const operand_source value =
        operand_source_at(context, values, (operand_place){own->batch, feature, own->column});
    return key.offset == value.offset && key.condition == value.condition;
}

/* Codes of 8 bits, with the features of a key adjacent, and in whole chunks and fragments. */
static const raw_operand *find_raw_cache(const kind_search *search, const matrix_operand *operand,
                                         const matrix_engine *engine, bool is_keys)
{
    enum { MOST_SIDES = 16 };
    if (hlo_type_bytes(engine->types[1]) != 2 ||
        is_copied_as(operand, engine->types[1], search->scope) ||
        !scope_has(search->scope, FEATURE_CP_ASYNC) ||
        (is_keys ? operand->depth : operand->lines) % RAW_CHUNK_DEPTH ||
        (!is_keys && operand->lines > WARP_FEATURES))
        return NULL;
    const raw_operand *raw = find_raw_operand(search->context, search->order, operand);
    if (!raw || raw_code_bits(raw) != 8 || (is_keys && !raw->source.is_depth_minor))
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
    for (int i = 0; i < found->products.count; i++)
        find_tensor_engine(found->products.items[i], UNIT_MMA, search->scope,
                           &found->product_engines[i]);
    for (int i = 0; i < found->scores.count; i++)
        found->raw_keys[i] =
            find_raw_cache(search, &found->keys[i], &found->score_engines[i], true);
    for (int i = 0; i < found->products.count; i++) {
        found->raw_values[i] =
            find_raw_cache(search, &found->values[i], &found->product_engines[i], false);
        found->lenders[i] = found->scores.count - 1;
        while (found->lenders[i] >= 0 && !lends_values(own, found->lenders[i], i))
            found->lenders[i]--;
    }
    FOR_EACH (each, &found->swept)
        FOR_EACH (operand, &(*each)->operands)
            if (!own->is_swept[(*operand)->id] && !own->is_late[(*operand)->id] &&
                is_same_for_every_key(own, *operand))
                PUSH(search->context->memory, &found->by_query, *operand);
}

/* An output comes from one product, or else has an element for each row. */
static bool assign_outputs(attention_trace *own)
{
    const kind_search *search = own->search;
    attention_findings *found = &own->findings;
    found->row_outputs = begin_outputs(search, found->scores, own->sinks);
    for (int i = 0; i < found->products.count; i++)
        found->outputs[i] =
            begin_outputs(search, (hlo_instructions){&found->products.items[i], 1}, own->sinks);
    for (int position = 0; position < search->outputs.count; position++) {
        const hlo_instruction *output = search->outputs.items[position];
        if (own->is_swept[output->id])
            continue;
        matrix_outputs *home = &found->row_outputs;
        for (int i = 0; i < found->products.count; i++)
            home = found->outputs[i].is_product_made[output->id] ? &found->outputs[i] : home;
        REQUIRE(home != &found->row_outputs ||
                hlo_element_count(output->shape) == found->batch_count * found->row_count);
        PUSH(search->context->memory, &home->positions, position);
    }
    for (int i = 0; i < found->products.count; i++)
        REQUIRE(orient_outputs(search, &found->outputs[i]));
    return true;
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
        return false;
    const index_point *made = score_point(own, hlo_rank(instruction));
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
    if (!is_score(instruction))
        trace_want(tracing, hlo_operand(instruction, 0),
                   (demand){score_point(own, 3), (double)tracing->result.elements, 1, 1,
                            own->column, NULL});
    const demands *wanted = &tracing->wanted[instruction->id];
    if (wanted->count != 1 || wanted->items[0].point != made)
        trace_refuse(tracing, "a result of attention is read at other places than it is made");
    return true;
}

static bool trace_attention(trace *tracing, attention_trace *own)
{
    const kind_search *search = own->search;
    index_context *context = search->context;
    attention_findings *found = &own->findings;
    if (!has_canonical_form(own) || !assign_outputs(own))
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
    FOR_EACH (sink, &own->sinks)
        PUSH(context->memory, &tracing->result.heroes, *sink);
    for (int i = 0; i < found->products.count; i++) {
        own->features[i] = index_variable(context, found->values[i].lines);
        trace_matrix_outputs(tracing, &found->outputs[i], own->batch, own->row, own->features[i]);
    }
    expression offset = index_combine(context, found->row_count, own->batch, own->row);
    FOR_EACH (position, &found->row_outputs.positions) {
        const hlo_instruction *output = search->outputs.items[*position];
        trace_output(tracing, output, index_delinearize(context, offset, hlo_sizes(output)),
                     own->row);
    }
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
        score = !score && is_score(*each) ? *each : score;
    if (!score)
        return;
    attention_trace *own = NEW(search->context->memory, attention_trace);
    own->search = search;
    trace tracing = trace_begin(search, KERNEL_ATTENTION, hlo_element_count(score->shape));
    tracing.kind_state = own;
    tracing.take_hero = take_hero;
    tracing.result.findings = &own->findings;
    trace_attention(&tracing, own);
    trace_end(search, &tracing);
    search->is_settled = true;
}
