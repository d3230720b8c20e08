/* Steps whose results depend on a whole line: scans, sorts and top-k. */
#include "hlo/query.h"
#include "tests/random/steps.h"

/* Now and then only one end of it is used, or it is turned round. Equal `draws` give equal uses. */
static hlo_instruction *draw_use(generator *self, hlo_instruction *x, int64_t along, uint64_t draws)
{
    const uint64_t own = self->random;
    self->random = draws;
    if (chance(self, 20))
        x = hlo_reverse(self->builder, x, HLO_LIST(along));
    if (chance(self, 25)) {
        const int64_t length = hlo_size(x, along);
        const int64_t kept = draw_size(self, chance(self, 50) ? minimum(length, 60) : length);
        const int64_t start = chance(self, 50) ? 0 : length - kept;
        x = hlo_slice_along(self->builder, x, along, start, start + kept);
    }
    self->random = own;
    return x;
}

/* Scans */

static void accumulate(generator *self)
{
    int64_t along;
    const value x = pick_lines(self, 0, &along);
    const int rank = hlo_rank(x.node);
    const int64_t length = hlo_size(x.node, along);
    const folding fold = draw_folding(self, x, length);
    const hlo_list none = hlo_list_repeat(self->memory, 0, rank);
    const hlo_list reach = hlo_list_with(self->memory, none, along, length - 1);
    const bool is_reverse = chance(self, 30);
    const hlo_window window = {
        .sizes = hlo_list_with(self->memory, hlo_list_repeat(self->memory, 1, rank), along, length),
        .padding_low = is_reverse ? none : reach,
        .padding_high = is_reverse ? reach : none};
    hlo_instruction *sums =
        fold_by(self, HLO_REDUCE_WINDOW, &fold, &(hlo_attributes){.window = window});
    give(self, moved(draw_use(self, sums, along, next_random(&self->random)), fold.result));
}

static void scan(generator *self)
{
    int64_t along;
    const value x = pick_lines(self, 0, &along);
    const folding fold = draw_folding(self, x, hlo_size(x.node, along));
    const hlo_list others = hlo_list_others(self->memory, hlo_rank(x.node), HLO_LIST(along));
    hlo_instruction *carry =
        hlo_broadcast(self->builder, fold.initial,
                      hlo_list_pick(self->memory, hlo_sizes(x.node), others), HLO_NO_LIST);
    hlo_builder inner = hlo_builder_for_new(self->builder, "next");
    hlo_instruction *item = hlo_parameter(&inner, carry->shape);
    hlo_instruction *next =
        hlo_binary(&inner, fold.opcode, hlo_parameter(&inner, carry->shape), item);
    inner.computation->root = hlo_tuple(&inner, HLO_OPERANDS(next, next));
    hlo_instruction *both =
        BUILD(self, HLO_SCAN, HLO_OPERANDS(fold.x.node, carry), {&inner.computation, 1},
              .attributes = {
                  .dimensions = HLO_LIST(along), .carry_count = 1, .is_reverse = chance(self, 30)});
    for (int i = chance(self, 30); i >= 0; i--)
        give(self, moved(finished(self, &fold, hlo_element(self->builder, both, i)), fold.result));
}

/* y = a y + b, in integers: a combiner of pairs that does not commute. Undeclared, it is a loop. */
static void recurrence(generator *self)
{
    const hlo_type type = DRAW_AMONG(self, hlo_type, HLO_S32, HLO_U32, HLO_U8, HLO_S16, HLO_S64);
    const bool is_declared = chance(self, 80);
    const hlo_list sizes = HLO_LIST(draw_size(self, is_declared ? self->budget : 40));
    hlo_instruction *a = pick_shaped(self, type, sizes, EXACT).node;
    a = hlo_binary(self->builder, HLO_OR, a, hlo_splat_like(self->builder, a, 1));
    hlo_instruction *b = pick_shaped(self, type, sizes, EXACT).node;
    hlo_instruction *start = pick_shaped(self, type, HLO_NO_LIST, EXACT).node;

    hlo_builder inner = hlo_builder_for_new(self->builder, "next");
    for (int i = 0; i < 4; i++)
        hlo_parameter(&inner, scalar_shape(self, type));
    hlo_instruction *const *in = inner.computation->parameters.items;
    hlo_instruction *gain = hlo_multiply(&inner, in[0], in[2]);
    hlo_instruction *y = hlo_add(&inner, hlo_multiply(&inner, in[0], in[3]), in[1]);
    inner.computation->root = hlo_tuple(&inner, HLO_OPERANDS(gain, y, gain, y));
    hlo_instruction *all =
        BUILD(self, HLO_SCAN, HLO_OPERANDS(a, b, start, start), {&inner.computation, 1},
              .attributes = {.dimensions = HLO_LIST(0),
                             .carry_count = 2,
                             .is_reverse = chance(self, 30),
                             .others = is_declared ? ", is_associative=true" : NULL});
    give(self, (value){hlo_element(self->builder, all, DRAW_AMONG(self, int, 1, 1, 1, 0, 3))});
}

/* Sorting */

/* An order of two scalars. The compiler can take keys from it, unless it is spelled as a negation.
 */
static hlo_instruction *draw_order(generator *self, hlo_builder *inner, hlo_instruction **pair,
                                   bool has_specials)
{
    const hlo_type type = hlo_type_of(pair[0]);
    if (hlo_type_bits(type) >= 16 && !has_specials && !hlo_is_unsigned(type) && chance(self, 15))
        for (int side = 0; side < 2; side++)
            pair[side] = hlo_unary(inner, HLO_ABS, pair[side]);
    const bool is_negated = chance(self, 20), rises = chance(self, 70);
    hlo_attributes order = {.direction =
                                is_negated ? (rises ? HLO_GE : HLO_LE) : (rises ? HLO_LT : HLO_GT)};
    order.total_order = has_specials || (hlo_is_float(type) && chance(self, 50));
    hlo_instruction *verdict =
        hlo_build(inner, &(hlo_request){HLO_COMPARE, {pair, 2}, .attributes = order});
    return is_negated ? hlo_unary(inner, HLO_NOT, verdict) : verdict;
}

static void sort(generator *self)
{
    int64_t along;
    const value keys = with_plain_zeros(self, pick_lines(self, EXACT | REAL, &along));
    const int count = DRAW_AMONG(self, int, 1, 1, 2, 2, 2, 3, 5);
    value arrays[5] = {keys};
    const bool has_specials = add_specials(self, &arrays[0]);
    hlo_instructions operands = {0};
    hlo_builder inner = hlo_builder_for_new(self->builder, "precedes");
    for (int i = 0; i < count; i++) {
        if (i > 0 && chance(self, 40))
            arrays[i].node = hlo_iota(self->builder, HLO_S32, hlo_sizes(keys.node), along);
        else if (i > 0)
            arrays[i] = pick_shaped(self, draw_type(self), hlo_sizes(keys.node), EXACT);
        PUSH(self->memory, &operands, arrays[i].node);
        for (int side = 0; side < 2; side++)
            hlo_parameter(&inner, scalar_shape(self, type_of(arrays[i])));
    }
    hlo_instruction **in = COPY_ARRAY(self->memory, inner.computation->parameters.items, 2 * count);
    hlo_instruction *precedes = draw_order(self, &inner, in, has_specials);
    if (count > 1 && !has_specials && !hlo_is_complex(type_of(arrays[1])) && chance(self, 30)) {
        hlo_instruction *ties = hlo_compare(&inner, HLO_EQ, in[0], in[1]);
        hlo_instruction *next = hlo_compare(&inner, HLO_GT, in[2], in[3]);
        precedes = chance(self, 50) ? hlo_select(&inner, ties, next, precedes)
                                    : hlo_binary(&inner, HLO_OR, precedes,
                                                 hlo_binary(&inner, HLO_AND, ties, next));
    }
    inner.computation->root = precedes;
    const bool may_be_unstable = count == 1 && in[0]->opcode == HLO_PARAMETER;
    hlo_instruction *sorted =
        BUILD(self, HLO_SORT, operands, {&inner.computation, 1},
              .attributes = {.dimensions = HLO_LIST(along),
                             .is_stable = !may_be_unstable || chance(self, 50)});
    const uint64_t use = next_random(&self->random);
    for (int i = count > 1 && chance(self, 30); i < count; i++) {
        hlo_instruction *array = count == 1 ? sorted : hlo_element(self->builder, sorted, i);
        array = draw_use(self, array, along, use);
        give(self, moved(i == 0 && has_specials ? made_finite(self, array, keys.grid) : array,
                         arrays[i]));
    }
}

static void top_k(generator *self)
{
    int64_t along;
    value x = with_plain_zeros(self, pick_lines(self, EXACT | REAL | ARITHMETIC, &along));
    const bool has_specials = add_specials(self, &x);
    const int64_t length = LAST(&x.node->shape->sizes);
    hlo_attributes wanted = {.k = draw_size(self, chance(self, 70) ? minimum(length, 70) : length)};
    wanted.largest = chance(self, 80);
    hlo_instruction *both = BUILD(self, HLO_TOPK, HLO_OPERANDS(x.node), .attributes = wanted);
    hlo_instruction *best = hlo_element(self->builder, both, 0);
    give(self, moved(has_specials ? made_finite(self, best, x.grid) : best, x));
    give(self, (value){hlo_element(self->builder, both, 1)});
}

const step line_steps[] = {{accumulate, 8}, {scan, 2}, {recurrence, 1}, {sort, 7}, {top_k, 4}, {0}};
