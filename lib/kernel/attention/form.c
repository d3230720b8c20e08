/* Recognises the canonical form that match.h describes. */
#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"

#include <math.h>

static bool has_mark(const hlo_instruction *x, hlo_mark mark)
{
    return x->attributes->mark == mark;
}

static bool has_form(const hlo_instruction *dot, int64_t left_depth, int64_t right_depth)
{
    const hlo_attributes *attributes = dot->attributes;
    REQUIRE(dot->opcode == HLO_DOT);
    for (int side = 0; side < 2; side++)
        REQUIRE(hlo_rank(hlo_operand(dot, side)) == 3 &&
                hlo_list_equal(attributes->batch[side], HLO_LIST(0)) &&
                hlo_list_equal(attributes->contracting[side],
                               HLO_LIST(side ? right_depth : left_depth)));
    return true;
}

bool is_score_dot(const hlo_instruction *dot)
{
    return (has_mark(dot, HLO_MARK_SCORES_BY_QUERY) || has_mark(dot, HLO_MARK_SCORES_BY_KEY)) &&
           has_form(dot, 2, 2);
}

static bool is_weighted_sum(const hlo_instruction *dot)
{
    return has_mark(dot, HLO_MARK_WEIGHTED_VALUES) && (has_form(dot, 2, 1) || has_form(dot, 1, 1));
}

bool is_attention_dot(const hlo_instruction *dot)
{
    return is_score_dot(dot) || is_weighted_sum(dot);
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

/* What a softmax would subtract: the reduce, or the greater of that and another value. */
static const hlo_instruction *raised_maximum(const hlo_instruction *reduce)
{
    const hlo_instruction *user = reduce->users.count == 1 ? reduce->users.items[0] : NULL;
    return user && !hlo_is_root(reduce) && user->opcode == HLO_MAXIMUM &&
                   hlo_operand(user, 0) == reduce && hlo_operand(user, 1) != reduce
               ? user
               : reduce;
}

static bool is_softmax_difference(const attention_findings *found, const hlo_instruction *x)
{
    const hlo_instruction *greatest = found->maximum;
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

static bool classify_elementwise(const kind_search *search, attention_findings *found,
                                 hlo_instruction *x)
{
    PUSH(search->context->memory, &found->swept, x);
    found->is_swept[x->id] = true;
    if (is_softmax_difference(found, x))
        return x->users.items[0]->opcode == HLO_EXPONENTIAL;
    if (x->opcode == HLO_EXPONENTIAL && is_softmax_difference(found, hlo_operand(x, 0))) {
        REQUIRE(!found->exponential);
        found->exponential = x;
        found->is_scaled[x->id] = true;
        return true;
    }
    for (int i = 0; i < x->operands.count; i++) {
        const int id = hlo_operand(x, i)->id;
        if (!found->is_late[id])
            continue;
        REQUIRE(found->is_scaled[id] && !found->is_scaled[x->id] && is_linear_in(x, i));
        found->is_scaled[x->id] = true;
        found->is_guarded[x->id] = found->is_guarded[id] || x->opcode == HLO_SELECT;
        FOR_EACH (other, &x->operands)
            found->scales_by_scores |= found->is_swept[(*other)->id] && (*other)->id != id;
    }
    return true;
}

static bool classify_sink(const kind_search *search, attention_findings *found, hlo_instruction *x)
{
    arena *memory = search->context->memory;
    const int weights = hlo_operand(x, 0)->id, other = hlo_operand(x, 1)->id;
    REQUIRE(found->is_swept[weights] && !found->is_swept[other] && !found->is_late[other]);
    PUSH(memory, &found->sinks, x);
    found->is_late[x->id] = true;
    hlo_opcode opcode;
    if (hlo_operand(x, 0)->opcode == HLO_RESHAPE) {
        found->batch_sum = x;
        return is_plain_float_reduce(x, &opcode) && opcode == HLO_ADD &&
               hlo_type_of(x) == HLO_F32 && hlo_list_equal(x->attributes->dimensions, HLO_LIST(1));
    }
    if (x->opcode == HLO_DOT && has_form(x, 1, 1)) {
        REQUIRE(!found->column_product);
        found->column_product = x;
        return is_weighted_sum(x) && suits_attention(x, hlo_size(x, 2), search->scope);
    }
    if (x->opcode == HLO_DOT) {
        PUSH(memory, &found->products, x);
        return is_weighted_sum(x) && suits_attention(x, hlo_size(x, 2), search->scope);
    }
    REQUIRE(is_plain_float_reduce(x, &opcode) &&
            hlo_list_equal(x->attributes->dimensions, HLO_LIST(2)));
    REQUIRE(opcode == HLO_ADD || !found->is_late[weights]);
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

/* Does it only split the batch, for a sum over a part of that? */
static bool classify_reshape(attention_findings *found, const hlo_instruction *x)
{
    const hlo_instruction *terms = hlo_operand(x, 0);
    found->is_swept[x->id] = true;
    return hlo_rank(x) == 5 && hlo_rank(terms) == 3 && hlo_size(x, 3) == hlo_size(terms, 1) &&
           hlo_size(x, 4) == hlo_size(terms, 2) && x->users.count == 1 && !hlo_is_root(x) &&
           x->users.items[0]->opcode == HLO_REDUCE;
}

/* Are two arrays of one shape the same elements of a third? */
static bool are_moved_alike(index_context *context, const hlo_instruction *a,
                            const hlo_instruction *b)
{
    REQUIRE(hlo_list_equal(hlo_sizes(a), hlo_sizes(b)));
    const index_point *point = index_any_point(context, hlo_sizes(a));
    index_read reads[] = {{a, point}, {b, point}};
    for (int i = 0; i < 2; i++)
        while (hlo_is_free_move(reads[i].array))
            reads[i] = index_reads_of(context, reads[i].array, reads[i].point, NULL).items[0];
    return reads[0].array == reads[1].array && reads[0].point == reads[1].point;
}

static bool place_column_product(const kind_search *search, attention_findings *found)
{
    const hlo_instruction *weights = hlo_operand(found->column_product, 0);
    const hlo_instruction *rows = hlo_operand(found->column_product, 1);
    const hlo_type type = hlo_type_of(weights);
    REQUIRE(!found->maximum && (type == HLO_F16 || type == HLO_BF16) && hlo_type_of(rows) == type);
    found->column_weights = found->column_score = -1;
    for (int i = 0; i < found->products.count; i++)
        if (hlo_operand(found->products.items[i], 0) == weights &&
            hlo_type_of(hlo_operand(found->products.items[i], 1)) == type)
            found->column_weights = i;
    for (int i = 0; i < found->scores.count; i++)
        if (hlo_type_of(hlo_operand(found->scores.items[i], 1)) == type &&
            are_moved_alike(search->context, hlo_operand(found->scores.items[i], 0), rows))
            found->column_score = i;
    return found->column_weights >= 0 && found->column_score >= 0;
}

static bool classify(const kind_search *search, attention_findings *found, hlo_instruction *x)
{
    bool follows_scores = false;
    FOR_EACH (operand, &x->operands) {
        follows_scores |= found->is_swept[(*operand)->id];
        found->is_late[x->id] |= found->is_late[(*operand)->id];
    }
    if (is_score_dot(x)) {
        PUSH(search->context->memory, &found->scores, x);
        found->is_swept[x->id] = true;
        return !follows_scores && !found->is_late[x->id] &&
               suits_attention(x, index_depth(x), search->scope) &&
               hlo_list_equal(hlo_sizes(x), hlo_sizes(found->scores.items[0])) &&
               has_mark(x, found->scores.items[0]->attributes->mark);
    }
    if (!follows_scores)
        return true;
    if (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE))
        return classify_elementwise(search, found, x);
    if (x->opcode == HLO_RESHAPE)
        return classify_reshape(found, x);
    return (x->opcode == HLO_DOT || x->opcode == HLO_REDUCE) && classify_sink(search, found, x);
}

bool has_canonical_form(const kind_search *search, attention_findings *found)
{
    arena *memory = search->context->memory;
    found->is_swept = NEW_ARRAY(memory, bool, search->computation->id_limit);
    found->is_late = NEW_ARRAY(memory, bool, search->computation->id_limit);
    found->is_scaled = NEW_ARRAY(memory, bool, search->computation->id_limit);
    found->is_guarded = NEW_ARRAY(memory, bool, search->computation->id_limit);
    FOR_EACH (each, &search->order)
        REQUIRE(classify(search, found, *each));
    for (int i = 0; i < search->outputs.count; i++) {
        if (!found->is_swept[search->outputs.items[i]->id])
            continue;
        REQUIRE(!found->is_late[search->outputs.items[i]->id]);
        PUSH(memory, &found->stored, i);
    }
    REQUIRE(!found->maximum == !found->exponential &&
            (!found->stored.count || !found->sinks.count));
    REQUIRE(!found->least_maximum || !found->is_late[found->least_maximum->id]);
    REQUIRE(!found->batch_sum || found->sinks.count == 1);
    REQUIRE(!found->column_product || place_column_product(search, found));
    const hlo_instruction *first = found->scores.items[0];
    found->batch_count = hlo_size(first, 0);
    found->row_count = hlo_size(first, 1);
    found->column_count = hlo_size(first, 2);
    found->rows_are_queries = has_mark(first, HLO_MARK_SCORES_BY_QUERY);
    return found->scores.count <= MAX_SWEPT_SCORES && found->products.count <= MAX_SWEPT_PRODUCTS &&
           found->reductions.count <= MAX_SWEPT_REDUCTIONS &&
           maximum(found->row_count, found->column_count) < INT32_MAX / 2;
}
