/* Settles where floats are rounded, once and before fusion.
 *
 * A kernel may skip a rounding, by a multiply-add or by keeping a narrow float in f32. But every
 * user of a value must see the same value, and after fusion has duplicated a value no kernel can
 * tell who its users are. So both liberties are taken here, for values that have one user:
 *
 *     add(multiply(a, b), c)   =>  fma(a, b, c)
 *     sum(multiply(a, b))      =>  the multiply has excess_precision=true
 *     bf16 tanh(add(a, b))     =>  the add has excess_precision=true
 *
 * Likewise, whether a division is rounded correctly must not depend on what is fused with it. */
#include "passes/rounding.h"

#include "base/map.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "index/map.h"
#include "passes/passes.h"
#include "passes/state.h"

#include <math.h>

/* With few output features, the forms of a convolution make columns of its taps or its phases. It
 * must be deep enough to be a GEMM as written too, or it would be far more accurate with no fusion,
 * when no form is tried. */
static bool has_taps_for_columns(arena *memory, const hlo_instruction *product)
{
    enum { FEWEST_COLUMNS = 4, FEWEST_ROWS = 128 };
    REQUIRE(product->opcode == HLO_CONVOLUTION);
    const hlo_attributes *attributes = product->attributes;
    index_matrix matrix;
    return attributes->feature_group_count * attributes->batch_group_count == 1 &&
           hlo_size(hlo_operand(product, 0), attributes->labels[0].feature) > SHORT_DEPTH &&
           index_depth(product) >= LEAST_BESIDE_THIN_SIDE &&
           index_as_matrix(memory, product, &matrix) && matrix.row_count >= FEWEST_ROWS &&
           matrix.column_count * hlo_list_product(attributes->window.sizes) >= FEWEST_COLUMNS;
}

bool is_worth_tf32(arena *memory, const hlo_instruction *product)
{
    enum { FEWEST_MULTIPLY_ADDS = 1 << 21 };
    index_matrix matrix;
    return (is_worth_tiling(memory, product, &matrix) || has_taps_for_columns(memory, product)) &&
           (double)hlo_element_count(product->shape) * (double)index_depth(product) >=
               FEWEST_MULTIPLY_ADDS;
}

/* Operands of one narrow type are multiplied exactly in that. */
bool forbid_tf32(hlo_instruction *product)
{
    const hlo_type sum = hlo_accumulator_type(product), left = hlo_type_of(hlo_operand(product, 0));
    REQUIRE((sum == HLO_F32 || sum == HLO_C64) && !product->attributes->algorithm);
    REQUIRE(!hlo_is_narrow_float(left) || left != hlo_type_of(hlo_operand(product, 1)));
    REQUIRE(product->attributes->precision[0] != HLO_PRECISION_HIGHEST);
    hlo_precision *precision = editable_attributes(product)->precision;
    precision[0] = precision[1] = HLO_PRECISION_HIGHEST;
    return true;
}

/* f8 and f4 are so coarse that skipping a rounding would change what a program means. */
static bool may_skip_rounding(const hlo_instruction *value)
{
    return hlo_is_float(hlo_type_of(value)) && hlo_type_bits(hlo_type_of(value)) >= 16 &&
           value->users.count + hlo_is_root(value) == 1 && !hlo_is_exact(value) &&
           (hlo_is_root(value) || !hlo_products_may_cancel(value->users.items[0]));
}

static hlo_instruction *contract(UNUSED void *context, hlo_builder *builder, hlo_instruction *sum)
{
    for (int side = 0; side < 2 && hlo_operand(sum, 0) != hlo_operand(sum, 1) && !hlo_is_exact(sum);
         side++) {
        const hlo_instruction *product = hlo_operand(sum, side);
        if (product->opcode != HLO_MULTIPLY || !may_skip_rounding(product))
            continue;
        hlo_instruction *terms[2];
        terms[side] = hlo_operand(product, 0);
        terms[!side] = hlo_operand(sum, !side);
        if (sum->opcode == HLO_SUBTRACT)
            terms[1] = hlo_unary(builder, HLO_NEGATE, terms[1]);
        hlo_instruction *fused =
            hlo_ternary(builder, HLO_FMA, terms[side], hlo_operand(product, 1), terms[!side]);
        if (sum->attributes->mark == HLO_MARK_STORED)
            editable_attributes(fused)->mark = HLO_MARK_STORED;
        return fused;
    }
    return NULL;
}

/* Only arithmetic may take an unrounded value: a comparison or a move would show it. The root of a
 * reducer goes to the next step, which is arithmetic too. */
static bool feeds_arithmetic(const hlo_instruction *value)
{
    if (hlo_is_root(value))
        return true;
    const hlo_instruction *user = value->users.items[0];
    if (user->opcode == HLO_CONVERT)
        return hlo_type_of(user) == HLO_F32 || hlo_type_of(user) == HLO_F64;
    return hlo_opcode_is(user->opcode, HLO_ROUNDS) && hlo_opcode_is(user->opcode, HLO_ELEMENTWISE);
}

/* Finds the values by which an element of a loop's state leads, elementwise, to its own next value.
 * Such a recurrence keeps its roundings, for they may be all that stops the error of another
 * operand from growing with each trip. Positions in the state are bits of a mask, modulo 64. */
static void find_recurrences(arena *scratch, const hlo_computation *body, map *recurrent)
{
    const hlo_instructions order = hlo_post_order(scratch, body);
    uint64_t *reads = NEW_ARRAY(scratch, uint64_t, body->id_limit);
    uint64_t *feeds = NEW_ARRAY(scratch, uint64_t, body->id_limit);
    FOR_EACH (each, &order) {
        if (state_position(*each) >= 0)
            reads[(*each)->id] = UINT64_C(1) << state_position(*each) % 64;
        if (hlo_opcode_is((*each)->opcode, HLO_ELEMENTWISE))
            FOR_EACH (operand, &(*each)->operands)
                reads[(*each)->id] |= reads[(*operand)->id];
    }
    for (int i = 0; i < body->root->operands.count; i++)
        feeds[hlo_operand(body->root, i)->id] |= UINT64_C(1) << i % 64;
    for (int i = order.count - 1; i >= 0; i--) {
        hlo_instruction *value = order.items[i];
        if (hlo_opcode_is(value->opcode, HLO_ELEMENTWISE))
            FOR_EACH (operand, &value->operands)
                feeds[(*operand)->id] |= feeds[value->id];
        if (reads[value->id] & feeds[value->id])
            *MAP_SLOT(recurrent, value) = value;
    }
}

static bool is_reduce_by(const hlo_instruction *value, hlo_opcode wanted)
{
    hlo_opcode reducer;
    return value->opcode == HLO_REDUCE && hlo_simple_reducer(value->called.items[0], &reducer) &&
           reducer == wanted;
}

static bool is_long_sum(const hlo_instruction *value)
{
    return is_reduce_by(value, HLO_ADD) && !hlo_is_exact(value) && index_depth(value) > SHORT_DEPTH;
}

typedef struct {
    map recurrent;
    bool rounds_products[SHORT_DEPTH + 1]; /* by depth: does some short sum in the module? */
} kept_roundings;

static bool is_short_sum(const hlo_instruction *value)
{
    return is_reduce_by(value, HLO_ADD) && index_depth(value) <= SHORT_DEPTH;
}

/* A short sum rounds its products, so that equal ones cancel. Squares cannot cancel each other, but
 * their sum may meet another, as in x.x + y.y - 2 x.y, which must be 0 where x is y. */
static void note_rounded_products(const hlo_instruction *sum, kept_roundings *kept)
{
    const hlo_instruction *terms = hlo_operand(sum, 0);
    while (hlo_is_free_move(terms) || terms->opcode == HLO_NEGATE)
        terms = hlo_operand(terms, 0);
    if (terms->opcode == HLO_MULTIPLY && hlo_is_float(hlo_type_of(terms)))
        kept->rounds_products[index_depth(sum)] |= terms != hlo_operand(sum, 0) ||
                                                   hlo_operand(terms, 0) != hlo_operand(terms, 1) ||
                                                   !may_skip_rounding(terms);
}

/* A product of f32 or f64 that a sum takes by multiply-adds. */
static bool is_summed_product(const hlo_instruction *value, const kept_roundings *kept)
{
    REQUIRE(value->opcode == HLO_MULTIPLY && !hlo_is_root(value) && may_skip_rounding(value));
    const hlo_instruction *sum = value->users.items[0];
    if (!is_short_sum(sum))
        return is_long_sum(sum);
    return !hlo_is_exact(sum) && value == hlo_operand(sum, 0) &&
           !kept->rounds_products[index_depth(sum)];
}

static hlo_instruction *allow_excess_precision(void *context, UNUSED hlo_builder *builder,
                                               hlo_instruction *value)
{
    kept_roundings *kept = context;
    const bool is_allowed = hlo_is_narrow_float(hlo_type_of(value))
                                ? hlo_opcode_is(value->opcode, HLO_ROUNDS) &&
                                      may_skip_rounding(value) && feeds_arithmetic(value) &&
                                      !MAP_GET(&kept->recurrent, value)
                                : is_summed_product(value, kept);
    if (is_allowed == value->attributes->excess_precision)
        return NULL;
    editable_attributes(value)->excess_precision = is_allowed;
    return value;
}

/* As in a softmax or a sigmoid. The search is short, since those are. */
static bool is_sum_of_exponentials(const hlo_instruction *value, int depth)
{
    enum { DEEPEST = 7 };
    const hlo_opcode opcode = value->opcode;
    if (opcode == HLO_EXPONENTIAL)
        return !hlo_is_exact(value) && (!value->attributes->result_accuracy || hlo_is_rough(value));
    const bool passes_on = opcode == HLO_BROADCAST || opcode == HLO_RESHAPE ||
                           (opcode == HLO_CONVERT && hlo_is_float(hlo_type_of(value))) ||
                           opcode == HLO_ADD || is_reduce_by(value, HLO_ADD);
    FOR_EACH (operand, &value->operands)
        if (passes_on && depth < DEEPEST && is_sum_of_exponentials(*operand, depth + 1))
            return true;
    return false;
}

/* Does a value reach nothing but a rounding to 16 bits or fewer, by way of products? Those pass its
 * relative error on, and make it no larger. */
static bool is_only_seen_narrow(const hlo_instruction *value)
{
    for (; !hlo_is_narrow_float(hlo_type_of(value)); value = value->users.items[0]) {
        REQUIRE(value->users.count == 1 && !hlo_is_root(value));
        const hlo_instruction *user = value->users.items[0];
        REQUIRE(!hlo_is_exact(user) &&
                (user->opcode == HLO_MULTIPLY || hlo_is_free_move(user) ||
                 (user->opcode == HLO_CONVERT && hlo_is_narrow_float(hlo_type_of(user)))));
    }
    return true;
}

/* The exponential in 1 / (1 + exp(x)), if nothing else reads it or the sum. */
static hlo_instruction *exponential_of_sigmoid(const hlo_instruction *division)
{
    const hlo_instruction *sum = hlo_operand(division, 1);
    if (hlo_splat_value(hlo_operand(division, 0)) != 1 || sum->opcode != HLO_ADD ||
        !may_skip_rounding(sum))
        return NULL;
    const int side = hlo_splat_value(hlo_operand(sum, 0)) == 1;
    hlo_instruction *term = hlo_operand(sum, side);
    return term->opcode == HLO_EXPONENTIAL && hlo_splat_value(hlo_operand(sum, !side)) == 1 &&
                   may_skip_rounding(term)
               ? term
               : NULL;
}

/* Rounding a quotient correctly gains nothing where its divisor is an approximation. */
static hlo_instruction *allow_rough_division(UNUSED void *context, UNUSED hlo_builder *builder,
                                             hlo_instruction *division)
{
    const hlo_type type = hlo_type_of(division);
    if (!hlo_is_float(type) || type == HLO_F64 || hlo_is_exact(division) ||
        division->attributes->result_accuracy ||
        !is_sum_of_exponentials(hlo_operand(division, 1), 0))
        return NULL;
    hlo_instruction *exponential = exponential_of_sigmoid(division);
    const bool is_coarse = exponential && is_only_seen_narrow(division);
    if (is_coarse)
        editable_attributes(exponential)->result_accuracy = HLO_ROUGH_ACCURACY;
    editable_attributes(division)->result_accuracy =
        is_coarse ? HLO_COARSE_ACCURACY : HLO_ROUGH_ACCURACY;
    return division;
}

/* Is it the greatest of some terms in each of a sum's rows, at least wherever that is finite? */
static bool is_row_maximum(const hlo_instruction *shift, const hlo_instruction *terms,
                           const hlo_instruction *sum)
{
    if (shift->opcode == HLO_SELECT && hlo_operand(shift, 0)->opcode == HLO_IS_FINITE &&
        hlo_operand(hlo_operand(shift, 0), 0) == hlo_operand(shift, 1) &&
        hlo_splat_value(hlo_operand(shift, 2)) == 0)
        shift = hlo_operand(shift, 1);
    return is_reduce_by(shift, HLO_MAXIMUM) && hlo_operand(shift, 0) == terms &&
           hlo_splat_value(hlo_operand(shift, 1)) == -INFINITY &&
           hlo_list_equal(shift->attributes->dimensions, sum->attributes->dimensions);
}

const hlo_instruction *shift_of_summed_exponential(arena *memory, const hlo_instruction *term)
{
    if (term->opcode != HLO_EXPONENTIAL || hlo_is_root(term) || !may_skip_rounding(term) ||
        term->attributes->result_accuracy || !is_reduce_by(term->users.items[0], HLO_ADD))
        return NULL;
    const hlo_instruction *difference = hlo_operand(term, 0), *sum = term->users.items[0];
    if (difference->opcode != HLO_SUBTRACT || hlo_operand(difference, 1)->opcode != HLO_BROADCAST)
        return NULL;
    const hlo_instruction *shifts = hlo_operand(difference, 1), *shift = hlo_operand(shifts, 0);
    const hlo_list kept = hlo_list_others(memory, hlo_rank(term), sum->attributes->dimensions);
    return hlo_list_equal(shifts->attributes->dimensions, kept) &&
                   is_row_maximum(shift, hlo_operand(difference, 0), sum)
               ? shift
               : NULL;
}

/* In sum(exp(x - max(x))) one term is 1. Beside that, the small ones need no great accuracy. */
static hlo_instruction *allow_rough_exponential(UNUSED void *context, hlo_builder *builder,
                                                hlo_instruction *term)
{
    if (hlo_type_of(term) != HLO_F32 ||
        !shift_of_summed_exponential(hlo_builder_memory(builder), term))
        return NULL;
    editable_attributes(term)->result_accuracy = HLO_ROUGH_ACCURACY;
    return term;
}

/* Does a small error in an operand make only a small one in each of a few results? */
static bool passes_error_on(const hlo_instruction *user, const hlo_instruction *operand)
{
    REQUIRE(!hlo_is_exact(user));
    switch (user->opcode) {
    case HLO_ADD:
    case HLO_SUBTRACT:
    case HLO_MULTIPLY:
    case HLO_FMA:
    case HLO_NEGATE:
    case HLO_SELECT:
    case HLO_RESHAPE: return true;
    case HLO_BROADCAST:
        return hlo_element_count(user->shape) <= SHORT_DEPTH * hlo_element_count(operand->shape);
    default: return false;
    }
}

/* The value that x is a power of, by a few products; or x itself. */
static hlo_instruction *base_of(hlo_instruction *x, int depth)
{
    enum { DEEPEST = 5 };
    if (x->opcode != HLO_MULTIPLY || hlo_is_exact(x) || depth == DEEPEST)
        return x;
    hlo_instruction *left = base_of(hlo_operand(x, 0), depth + 1);
    return left == base_of(hlo_operand(x, 1), depth + 1) ? left : x;
}

/* 1 / x^k => (1 / x)^k, so that all the powers of x share one reciprocal. Its error is as if x had
 * been rounded once more. Wherever x or 1 / x is subnormal, the power is infinite or 0 anyway. */
static hlo_instruction *invert_power(hlo_builder *builder, map *inverses, hlo_instruction *power,
                                     const hlo_instruction *base)
{
    const hlo_instruction *const key[] = {power, base};
    hlo_instruction *inverse = MAP_GET(inverses, key);
    if (inverse)
        return inverse;
    if (power == base) {
        inverse = hlo_divide(builder, hlo_splat_like(builder, power, 1), power);
        editable_attributes(inverse)->result_accuracy = HLO_COARSE_ACCURACY;
    } else {
        hlo_instruction *left = invert_power(builder, inverses, hlo_operand(power, 0), base);
        inverse = hlo_multiply(builder, left,
                               invert_power(builder, inverses, hlo_operand(power, 1), base));
    }
    return *MAP_SLOT(inverses, key) = inverse;
}

static void roughen_reciprocal(pass_context *pass, map *inverses, hlo_instruction *division)
{
    hlo_instruction *divisor = hlo_operand(division, 1), *base = base_of(divisor, 0);
    pass->changed = true;
    if (base == divisor) {
        editable_attributes(division)->result_accuracy = HLO_ROUGH_ACCURACY;
        return;
    }
    hlo_builder builder = hlo_builder_at(division, pass->error);
    hlo_replace_uses(division, invert_power(&builder, inverses, divisor, base));
    hlo_remove_if_dead(division);
}

/* The terms of a pair potential are polynomials in reciprocals, whose correct rounding takes a
 * branch each and is lost in the roundings of the sum. Other quotients may be exact, and stay so.
 */
static void allow_rough_reciprocals(pass_context *pass, const hlo_computation *computation)
{
    arena *scratch = pass->scratch;
    const hlo_instructions order = hlo_post_order(scratch, computation);
    bool *is_only_summed = NEW_ARRAY(scratch, bool, computation->id_limit);
    hlo_instructions reciprocals = {0};
    for (int i = order.count - 1; i >= 0; i--) {
        hlo_instruction *value = order.items[i];
        bool is_hidden = hlo_type_of(value) == HLO_F32 && !hlo_is_root(value);
        FOR_EACH (user, &value->users)
            is_hidden = is_hidden && (is_long_sum(*user) ? hlo_operand(*user, 0) == value
                                                         : is_only_summed[(*user)->id] &&
                                                               passes_error_on(*user, value));
        is_only_summed[value->id] = is_hidden;
        if (is_hidden && value->opcode == HLO_DIVIDE && !hlo_is_exact(value) &&
            !value->attributes->result_accuracy && hlo_splat_value(hlo_operand(value, 0)) == 1)
            PUSH(scratch, &reciprocals, value);
    }
    map inverses = {.memory = scratch};
    FOR_EACH (reciprocal, &reciprocals)
        roughen_reciprocal(pass, &inverses, *reciprocal);
}

bool settle_rounding(pass_context *pass)
{
    static const hlo_rewriter contraction = {.on = {[HLO_ADD] = contract,
                                                    [HLO_SUBTRACT] = contract,
                                                    [HLO_EXPONENTIAL] = allow_rough_exponential,
                                                    [HLO_DIVIDE] = allow_rough_division}};
    static const hlo_rewriter precision = {.otherwise = allow_excess_precision};
    TRY(hlo_rewrite_module(pass->module, &contraction, NULL, &pass->changed, pass->error));

    kept_roundings kept = {.recurrent.memory = pass->scratch};
    const hlo_computations computations = hlo_reachable_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations) {
        allow_rough_reciprocals(pass, *computation);
        HLO_FOR_EACH_INSTRUCTION (each, *computation) {
            if (each->opcode == HLO_WHILE)
                find_recurrences(pass->scratch, each->called.items[1], &kept.recurrent);
            else if (is_short_sum(each))
                note_rounded_products(each, &kept);
        }
    }
    return hlo_rewrite_module(pass->module, &precision, &kept, &pass->changed, pass->error);
}
