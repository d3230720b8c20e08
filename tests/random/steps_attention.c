/* Attention and its gradient, in the many ways that models spell them.
 *
 * Queries are [batch, head, group, query, feature], keys and values [batch, head, key, feature],
 * and scores [batch, head, group, query, key]. The elements of the first three are at most 4. */
#include "tests/random/steps.h"

enum { QUERY_AXIS = 3, KEY_AXIS = 4, SCORE_RANK = 5 };

typedef struct {
    generator *self;
    hlo_builder *builder;
    hlo_type type, wide;
    int64_t batch, heads, group, queries, keys;
    bool repeats_keys; /* for each head of a group, so that the group is a batch dimension too */
    hlo_instruction *q, *k, *v;

    double scale;
    hlo_instruction *kept, *dropout; /* preds, or NULL */
    hlo_instruction *greatest, *exponentials, *total;
    double error; /* of the weights, relative to their sum */
} attention;

/* Stored as given, with positions before heads, or in any order. */
static hlo_instruction *draw_array(const attention *it, hlo_list sizes)
{
    generator *self = it->self;
    const int rank = sizes.count;
    hlo_list order = hlo_list_range(self->memory, 0, rank);
    if (chance(self, 15))
        order = draw_permutation(self, rank);
    else if (chance(self, 50))
        order =
            hlo_list_copy(self->memory, rank == 4 ? HLO_LIST(0, 2, 1, 3) : HLO_LIST(0, 3, 1, 2, 4));
    const hlo_type stored = chance(self, 8) ? HLO_S8 : it->type;
    value x = pick_shaped(self, stored, hlo_list_pick(self->memory, sizes, order), EXACT);
    x = on_grid(self, as_type(self, x, it->type), 0.5);
    x = tame(self, x, 4 / x.grid);
    return hlo_transpose(it->builder, x.node, hlo_list_inverse(self->memory, order));
}

static hlo_instruction *draw_keys(const attention *it, int64_t width)
{
    hlo_instruction *x = draw_array(it, HLO_LIST(it->batch, it->heads, it->keys, width));
    if (!it->repeats_keys)
        return x;
    return hlo_broadcast(it->builder, x, HLO_LIST(it->batch, it->heads, it->group, it->keys, width),
                         HLO_LIST(0, 1, 3, 4));
}

/* Each query's elements meet a reduce of that query, as in a norm of each head. */
static hlo_instruction *capped_by_first_half(const attention *it, hlo_instruction *x)
{
    hlo_builder *builder = it->builder;
    const hlo_list sizes = hlo_sizes(x);
    hlo_instruction *feature = hlo_iota(builder, HLO_S32, sizes, KEY_AXIS);
    hlo_instruction *half = hlo_splat_like(builder, feature, floor((double)LAST(&sizes) / 2));
    hlo_instruction *cap = hlo_compare(builder, HLO_LT, feature, half);
    cap = hlo_select(builder, cap, x, hlo_splat_like(builder, x, 0));
    cap = hlo_reduce(builder, HLO_ADD, hlo_convert(builder, cap, it->wide), HLO_LIST(KEY_AXIS));
    cap = hlo_convert(builder, hlo_unary(builder, HLO_ABS, cap), it->type);
    return hlo_binary(builder, HLO_MINIMUM, x,
                      hlo_broadcast(builder, cap, sizes, HLO_LIST(0, 1, 2, 3)));
}

static int64_t draw_width(generator *self)
{
    if (self->budget < 200 || chance(self, 20))
        return draw_size(self, self->budget < 2000 ? 24 : 100);
    return DRAW_AMONG(self, int, 16, 16, 32, 32, 48, 64, 64, 80, 128, 256);
}

static attention draw_attention(generator *self, bool is_decoding)
{
    attention it = {self, self->builder, draw_float_type(self)};
    it.wide = it.type == HLO_F64 ? it.type : HLO_F32;
    it.batch = 1 + chance(self, 30);
    it.heads = 1 + draw(self, 2);
    it.group = chance(self, 30) ? 2 + draw(self, 3) : 1;
    it.repeats_keys = chance(self, 30);
    const int64_t width = draw_width(self), lines = it.batch * it.heads * it.group;
    const int64_t scores = minimum(4 * self->budget, 100000) * 32 / maximum(width, 32) / lines;
    const int64_t side = (int64_t)sqrt((double)scores);
    it.queries = is_decoding ? DRAW_AMONG(self, int, 1, 1, 2, 5, 40) : draw_size(self, side);
    it.keys = is_decoding        ? draw_size(self, minimum(2 * scores / it.queries, 3000))
              : chance(self, 40) ? it.queries
                                 : draw_size(self, side) + 16 * chance(self, 50);
    it.q = draw_array(&it, HLO_LIST(it.batch, it.heads, it.group, it.queries, width));
    if (chance(self, 25))
        it.q = capped_by_first_half(&it, it.q);
    it.k = draw_keys(&it, width);
    it.v = chance(self, 8) ? it.k : draw_keys(&it, chance(self, 80) ? width : draw_width(self));
    it.scale = chance(self, 50) ? 0x1p-5 : 0x1p-3;
    return it;
}

/* Products */

static hlo_instruction *product(const attention *it, hlo_type type, hlo_instruction *x,
                                hlo_list summed_of_x, hlo_instruction *y, hlo_list summed_of_y)
{
    const hlo_list batch = hlo_list_range(it->self->memory, 0, 2 + it->repeats_keys);
    return BUILD(
        it, HLO_DOT, HLO_OPERANDS(x, y), .shape = scalar_shape(it->self, type),
        .attributes = {.batch = {batch, batch}, .contracting = {summed_of_x, summed_of_y}});
}

static hlo_instruction *over_features(const attention *it, hlo_instruction *by_query,
                                      hlo_instruction *by_key)
{
    const hlo_list last = HLO_LIST(hlo_rank(by_key) - 1);
    if (chance(it->self, 75))
        return product(it, it->wide, by_query, HLO_LIST(4), by_key, last);
    hlo_instruction *turned = product(it, it->wide, by_key, last, by_query, HLO_LIST(4));
    return hlo_transpose(it->builder, turned,
                         it->repeats_keys ? HLO_LIST(0, 1, 2, 4, 3) : HLO_LIST(0, 1, 3, 4, 2));
}

static hlo_instruction *over_keys(const attention *it, hlo_type type, hlo_instruction *weights,
                                  hlo_instruction *by_key)
{
    return product(it, type, hlo_convert(it->builder, weights, it->type), HLO_LIST(KEY_AXIS),
                   by_key, HLO_LIST(hlo_rank(by_key) - 2));
}

static hlo_instruction *over_queries(const attention *it, hlo_instruction *weights,
                                     hlo_instruction *by_query)
{
    const hlo_list summed = hlo_list_range(it->self->memory, 2 + it->repeats_keys, KEY_AXIS);
    return product(it, it->type, hlo_convert(it->builder, weights, it->type), summed, by_query,
                   summed);
}

/* Masks. Any of them may leave a query with no key. */

static hlo_instruction *with_number(const attention *it, hlo_opcode opcode, hlo_instruction *x,
                                    double number)
{
    return hlo_binary(it->builder, opcode, x, hlo_splat_like(it->builder, x, number));
}

static hlo_instruction *where(const attention *it, hlo_instruction *kept, hlo_instruction *x,
                              double otherwise)
{
    return kept ? hlo_select(it->builder, kept, x, hlo_splat_like(it->builder, x, otherwise)) : x;
}

static hlo_instruction *draw_simple_mask(const attention *it, hlo_list sizes)
{
    generator *self = it->self;
    hlo_builder *builder = it->builder;
    hlo_instruction *query = hlo_iota(builder, HLO_S32, sizes, QUERY_AXIS);
    hlo_instruction *key = hlo_iota(builder, HLO_S32, sizes, KEY_AXIS);
    const hlo_direction direction = DRAW_AMONG(self, hlo_direction, HLO_GE, HLO_GE, HLO_GE, HLO_GT,
                                               HLO_GT, HLO_LE, HLO_LT, HLO_EQ, HLO_NE);
    switch (draw(self, 10)) {
    case 0: return pick_like(self, (value){hlo_compare(builder, HLO_EQ, query, key)}, 0).node;
    case 1:
        query = pick_indices(self, HLO_LIST(it->batch), it->keys);
        query = hlo_broadcast(builder, query, sizes, HLO_LIST(0));
        break;
    case 2: query = hlo_add(builder, query, pick_indices(self, HLO_NO_LIST, it->keys)); break;
    case 3: key = with_number(it, HLO_SUBTRACT, key, (double)draw(self, it->keys)); break;
    case 4: key = with_number(it, HLO_ADD, key, (double)draw(self, it->queries)); break;
    case 5:
        query = hlo_add(builder, query, hlo_iota(builder, HLO_S32, sizes, draw(self, QUERY_AXIS)));
        break;
    case 6: { /* all see a prefix */
        hlo_instruction *prefix = hlo_splat_like(builder, query, (double)draw(self, it->keys));
        query = hlo_select(builder, hlo_compare(builder, HLO_LT, query, prefix), prefix, query);
        break;
    }
    default: break;
    }
    return hlo_compare(builder, direction, query, key);
}

static hlo_instruction *draw_mask(const attention *it, hlo_list sizes)
{
    hlo_instruction *kept = draw_simple_mask(it, sizes);
    if (chance(it->self, 35))
        kept = hlo_binary(it->builder, chance(it->self, 70) ? HLO_AND : HLO_OR, kept,
                          draw_simple_mask(it, sizes));
    return chance(it->self, 8) ? hlo_unary(it->builder, HLO_NOT, kept) : kept;
}

/* The forward pass */

static hlo_instruction *spread(const attention *it, hlo_instruction *by_query,
                               const hlo_instruction *like)
{
    return hlo_broadcast(it->builder, hlo_convert(it->builder, by_query, hlo_type_of(like)),
                         hlo_sizes(like), hlo_list_range(it->self->memory, 0, KEY_AXIS));
}

static hlo_instruction *sum_over_keys(const attention *it, hlo_instruction *x)
{
    return hlo_reduce(it->builder, HLO_ADD, x, HLO_LIST(KEY_AXIS));
}

/* They are exact, so that a filler which is added rounds them in only one way. */
static hlo_instruction *draw_scores(attention *it)
{
    generator *self = it->self;
    hlo_instruction *scores = over_features(it, it->q, it->k);
    if (chance(self, 15))
        scores = hlo_convert(it->builder,
                             settle(self, (value){hlo_convert(it->builder, scores, it->type),
                                                  16 * (double)hlo_size(it->q, 4), 0.25})
                                 .node,
                             it->wide);
    scores = with_number(it, HLO_MULTIPLY, scores, it->scale);
    if (chance(self, 20)) {
        const value bias = on_grid(self, pick_like(self, (value){scores}, EXACT), 0.125);
        scores = hlo_add(it->builder, scores, tame(self, bias, 4 / bias.grid).node);
    }
    return scores;
}

/* One or two more columns, of values that each head has for itself. */
static hlo_instruction *with_sinks(const attention *it, hlo_instruction *scores)
{
    generator *self = it->self;
    const int64_t count = 1 + chance(self, 25);
    value sinks = pick_shaped(self, it->wide, HLO_LIST(it->heads, count), EXACT);
    sinks = on_grid(self, sinks, 0.125);
    hlo_instruction *columns = hlo_broadcast(
        it->builder, tame(self, sinks, 4 / sinks.grid).node,
        hlo_list_with(self->memory, hlo_sizes(scores), KEY_AXIS, count), HLO_LIST(1, KEY_AXIS));
    return hlo_concatenate(it->builder, HLO_OPERANDS(scores, columns), KEY_AXIS);
}

/* PyTorch's safe softmax keeps the weights of the queries that have any key. */
static hlo_instruction *has_any_key(const attention *it, hlo_instruction *scores)
{
    hlo_instruction *lowest = hlo_splat_like(it->builder, scores, -INFINITY);
    hlo_instruction *has_one = hlo_reduce(
        it->builder, HLO_OR, hlo_compare(it->builder, HLO_NE, scores, lowest), HLO_LIST(KEY_AXIS));
    return hlo_broadcast(it->builder, has_one, hlo_sizes(scores),
                         hlo_list_range(it->self->memory, 0, KEY_AXIS));
}

/* Returns the weights, less the division if `divides` is not set. With `where=`, JAX's softmax
 * fills with -inf and then zeroes what is masked, NaNs included. */
static hlo_instruction *draw_weights(attention *it, bool divides)
{
    generator *self = it->self;
    hlo_builder *builder = it->builder;
    hlo_instruction *scores = draw_scores(it);
    const hlo_list sizes = hlo_sizes(scores);
    it->error = (32 + sqrt((double)it->keys)) * ulp_of(it->wide);
    it->kept = chance(self, 70) ? draw_mask(it, sizes) : NULL;
    const bool zeroes = it->kept && divides && chance(self, 25);
    const double filler =
        zeroes && chance(self, 60) ? -INFINITY : DRAW_AMONG(self, double, -1e4, -1e9, -1e30);
    if (it->kept && chance(self, 10)) {
        scores = with_number(it, HLO_MULTIPLY, where(it, it->kept, scores, filler), 2);
        it->scale *= 2;
    } else if (it->kept && chance(self, 30)) {
        scores = hlo_add(builder, scores,
                         where(it, it->kept, hlo_splat_like(builder, scores, 0), filler));
    } else {
        if (chance(self, 15)) {
            scores = hlo_unary(builder, HLO_TANH, with_number(it, HLO_MULTIPLY, scores, 0.25));
            scores = with_number(it, HLO_MULTIPLY, scores, 4);
            it->error += 64 * ulp_of(it->wide);
        }
        scores = where(it, it->kept, scores, filler);
    }

    hlo_instruction *all = !zeroes && chance(self, 12) ? with_sinks(it, scores) : scores;
    it->greatest = hlo_reduce(builder, HLO_MAXIMUM, all, HLO_LIST(KEY_AXIS));
    hlo_instruction *weights = hlo_subtract(builder, all, spread(it, it->greatest, all));
    weights = hlo_unary(builder, HLO_EXPONENTIAL, weights);
    it->total =
        sum_over_keys(it, zeroes && chance(self, 50) ? where(it, it->kept, weights, 0) : weights);
    it->exponentials = weights = hlo_slice_along(builder, weights, KEY_AXIS, 0, it->keys);
    if (divides && chance(self, 80))
        weights = hlo_divide(builder, weights, spread(it, it->total, weights));
    else if (divides)
        weights = hlo_multiply(builder, weights,
                               spread(it, with_number(it, HLO_POWER, it->total, -1), weights));
    if (zeroes)
        it->exponentials = NULL;
    if (zeroes && filler == -INFINITY && chance(self, 50))
        return where(it, has_any_key(it, scores), weights, 0);
    return zeroes ? where(it, it->kept, weights, 0) : weights;
}

/* An f32 product may be taken in tf32, which has the precision of f16. */
static double product_ulp(const attention *it)
{
    return ulp_of(it->type == HLO_F32 ? HLO_F16 : it->type);
}

static void give_result(const attention *it, hlo_instruction *x, double bound, double error)
{
    if (hlo_rank(x) == SCORE_RANK && chance(it->self, 50))
        x = hlo_transpose(it->builder, x, HLO_LIST(0, 3, 1, 2, 4));
    give(it->self, (value){x, bound, 1, bound * error});
}

static void attend(attention *it)
{
    generator *self = it->self;
    const bool divides_first = chance(self, 75);
    hlo_instruction *weights = draw_weights(it, divides_first);
    if (chance(self, 10))
        weights = where(it, pick_shaped(self, HLO_PRED, hlo_sizes(weights), 0).node, weights, 0);
    hlo_instruction *result = over_keys(it, divides_first ? it->type : it->wide, weights, it->v);
    if (!divides_first)
        result = hlo_divide(it->builder, result, spread(it, it->total, result));
    if (it->exponentials && chance(self, 15))
        give(self, (value){it->total, (double)it->keys, 1, (double)it->keys * it->error});
    if (divides_first && chance(self, 8))
        give(self, (value){weights, 1, 1, it->error});
    give_result(it, result, 4, it->error + 2 * product_ulp(it));
}

static void forward(generator *self)
{
    attention it = draw_attention(self, false);
    attend(&it);
}

static void decode(generator *self)
{
    attention it = draw_attention(self, true);
    attend(&it);
}

/* The gradient */

/* Of the result. Few of its elements are not zero, and at most one for each query, since the
 * tolerance grows with their number. */
static hlo_instruction *draw_cotangent(const attention *it, hlo_list sizes, int64_t *most_in_head)
{
    const int64_t width = LAST(&sizes), rows = it->group * it->queries;
    const int64_t wanted = chance(it->self, 70) ? minimum(rows, 3) : rows;
    const int64_t period = maximum(rows * width / wanted - draw(it->self, width), width) + 1;
    *most_in_head = ceiling_divide(rows * width, period);
    hlo_instruction *place = hlo_iota(it->builder, HLO_S32, HLO_LIST(hlo_list_product(sizes)), 0);
    place = with_number(it, HLO_REMAINDER, hlo_reshape(it->builder, place, sizes), (double)period);
    hlo_instruction *chosen = hlo_splat_like(it->builder, place, (double)draw(it->self, period));
    chosen = hlo_compare(it->builder, HLO_EQ, place, chosen);
    return where(it, chosen, draw_array(it, sizes), 0);
}

static void gradient(generator *self)
{
    attention all = draw_attention(self, chance(self, 10)), *it = &all;
    hlo_builder *builder = it->builder;
    hlo_instruction *weights = draw_weights(it, true);
    if (chance(self, 15))
        it->dropout = pick_shaped(self, HLO_PRED, hlo_sizes(weights), 0).node;
    hlo_instruction *dropped = where(it, it->dropout, weights, 0);
    hlo_instruction *result = over_keys(it, it->type, dropped, it->v);
    int64_t terms;
    hlo_instruction *cotangent = draw_cotangent(it, hlo_sizes(result), &terms);

    hlo_instruction *slope = where(it, it->dropout, over_features(it, cotangent, it->v), 0);
    if (it->exponentials && chance(self, 50)) { /* as the division's own derivative gives it */
        slope = hlo_divide(builder, slope, spread(it, it->total, slope));
        hlo_instruction *mean = sum_over_keys(it, hlo_multiply(builder, slope, it->exponentials));
        mean = spread(it, hlo_divide(builder, mean, it->total), slope);
        slope = hlo_multiply(builder, hlo_subtract(builder, slope, mean), it->exponentials);
    } else {
        hlo_instruction *mean = sum_over_keys(it, hlo_multiply(builder, slope, weights));
        slope =
            hlo_multiply(builder, hlo_subtract(builder, slope, spread(it, mean, slope)), weights);
    }
    slope = where(it, chance(self, 70) ? it->kept : NULL, slope, 0);
    slope = with_number(it, HLO_MULTIPLY, slope, it->scale);

    const double error = it->error + 2 * product_ulp(it), steepest = 128 * it->scale;
    if (chance(self, 70))
        give_result(it, result, 4, error);
    give_result(it, over_keys(it, it->type, slope, it->k), steepest, error);
    give_result(it, over_queries(it, slope, it->q), steepest * (double)terms, error);
    if (chance(self, 85))
        give_result(it, over_queries(it, dropped, cotangent), 4 * (double)terms, error);
    if (chance(self, 30)) { /* of a bias */
        const int64_t axis = draw(self, QUERY_AXIS);
        give_result(it, hlo_reduce(builder, HLO_ADD, slope, HLO_LIST(axis)),
                    steepest * (double)hlo_size(slope, axis), error);
    }
}

const step attention_steps[] = {{forward, 4}, {decode, 1}, {gradient, 1}, {0}};
