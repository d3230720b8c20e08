/* An RMS norm scales each vector by one number, which can just as well scale its products:
 *
 *     (x * r * gain) W   =>   ((x * gain) W) * r        where r = rsqrt(mean(x * x) + epsilon)
 *
 * The product that makes x then stores x * gain too, which the next can copy as it lies, and the
 * sum of the squares in each band of x (kernel/matrix/bands.h). The next adds those up as its
 * prologue, and only its epilogue needs r. */
#include "base/integer.h"
#include "fusion/shaping/rules.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"
#include "kernel/matrix/bands.h"
#include "passes/support.h"

enum { SUMMED_BAND = 64, DEEPEST_EPILOGUE = 8 };

static bool may_change(const hlo_instruction *x)
{
    return !hlo_is_exact(x) && !x->attributes->needed.count && !x->attributes->live_terms.count;
}

/* The factor */

static hlo_instruction *before_constant_steps(hlo_instruction *x)
{
    for (;;) {
        const bool is_binary = hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) && x->operands.count == 2;
        if (x->opcode == HLO_CONVERT || x->opcode == HLO_RESHAPE ||
            (is_binary && hlo_splat_literal(hlo_operand(x, 1))))
            x = hlo_operand(x, 0);
        else
            return x;
    }
}

bool is_statistic(const hlo_instruction *x)
{
    REQUIRE(x->opcode == HLO_BROADCAST);
    x = before_constant_steps(hlo_operand(x, 0));
    return (x->opcode == HLO_RSQRT ? before_constant_steps(hlo_operand(x, 0)) : x)->opcode ==
           HLO_REDUCE;
}

/* Can a product's epilogue make it? What is centred or normalised has to wait for a reduce of all
 * the product's results, and so is made later. */
static bool follows_dot(const hlo_instruction *x, int depth)
{
    if (x->opcode == HLO_DOT || x->attributes->mark == HLO_MARK_STAYS_WITH_PRODUCT)
        return true;
    REQUIRE(depth < DEEPEST_EPILOGUE && x->opcode != HLO_BROADCAST &&
            (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) || hlo_is_free_move(x)));
    FOR_EACH (operand, &x->operands)
        REQUIRE(!is_statistic(*operand));
    FOR_EACH (operand, &x->operands)
        if (follows_dot(*operand, depth + 1))
            return true;
    return false;
}

static hlo_instruction *squared_by(const hlo_instruction *sum)
{
    const hlo_instruction *term = before_constant_steps(hlo_operand(sum, 0));
    return term->opcode == HLO_MULTIPLY && hlo_operand(term, 0) == hlo_operand(term, 1)
               ? hlo_operand(term, 0)
               : NULL;
}

/* Is it a plain sum along the last dimension, which whole bands make up? */
static bool is_sum_of_bands(const hlo_instruction *sum)
{
    hlo_opcode opcode;
    REQUIRE(sum->opcode == HLO_REDUCE && !sum->attributes->mark && may_change(sum) &&
            hlo_simple_reducer(sum->called.items[0], &opcode) && opcode == HLO_ADD &&
            hlo_splat_value(hlo_operand(sum, 1)) == 0 && hlo_type_bits(hlo_type_of(sum)) <= 32);
    const int rank = hlo_rank(hlo_operand(sum, 0));
    return rank < HLO_MAX_RANK && hlo_list_equal(sum->attributes->dimensions, HLO_LIST(rank - 1)) &&
           index_depth(sum) > SHORT_DEPTH && index_depth(sum) % BAND_VECTOR == 0;
}

/* The sum of squares of a product's results, if `factor` is its inverse root, and is the same along
 * the last dimension. Or NULL. */
static hlo_instruction *sum_of_squares(const hlo_instruction *factor)
{
    if (factor->opcode != HLO_BROADCAST ||
        hlo_list_find(factor->attributes->dimensions, hlo_rank(factor) - 1) >= 0)
        return NULL;
    const hlo_instruction *root = before_constant_steps(hlo_operand(factor, 0));
    if (root->opcode != HLO_RSQRT)
        return NULL;
    hlo_instruction *sum = before_constant_steps(hlo_operand(root, 0));
    return is_sum_of_bands(sum) && squared_by(sum) && follows_dot(squared_by(sum), 0) ? sum : NULL;
}

/* Its way to the products */

static int64_t width_of(const hlo_instruction *x)
{
    return hlo_rank(x) ? hlo_size(x, hlo_rank(x) - 1) : 0;
}

/* Without the factor, values need the range of an f32. */
static bool may_lack_factor(const hlo_instruction *x)
{
    return (hlo_type_of(x) == HLO_F32 || hlo_type_of(x) == HLO_BF16) && may_change(x) &&
           !hlo_is_root(x) && x->users.count;
}

static bool is_linear_in_vectors(const hlo_instruction *user, const hlo_instruction *x)
{
    return user->opcode == HLO_CONVERT ||
           (user->opcode == HLO_RESHAPE && width_of(user) == width_of(x)) ||
           (user->opcode == HLO_MULTIPLY && hlo_operand(user, 0) != hlo_operand(user, 1));
}

static bool sums_along_vectors(const hlo_instruction *dot, const hlo_instruction *vectors)
{
    REQUIRE(dot->opcode == HLO_DOT && dot->operands.count == 2 && may_change(dot) &&
            !is_attention_dot(dot) && hlo_operand(dot, 0) != hlo_operand(dot, 1) &&
            hlo_accumulator_type(dot) == HLO_F32);
    const int side = hlo_operand(dot, 1) == vectors;
    const hlo_list summed = dot->attributes->contracting[side];
    return !dot->attributes->batch[side].count && summed.count == 1 &&
           summed.items[0] == hlo_rank(vectors) - 1;
}

/* What only GEMMs read, if that is all that comes of `scaled`. Or NULL. */
static hlo_instruction *find_vectors(hlo_instruction *scaled)
{
    hlo_instruction *x = scaled;
    while (may_lack_factor(x) && x->users.count == 1 && is_linear_in_vectors(x->users.items[0], x))
        x = x->users.items[0];
    if (!may_lack_factor(x) || hlo_type_of(x) != HLO_BF16)
        return NULL;
    FOR_EACH (user, &x->users)
        if (!sums_along_vectors(*user, x))
            return NULL;
    return x;
}

/* The rewriting */

static hlo_list all_but_last(hlo_list sizes)
{
    return (hlo_list){sizes.items, sizes.count - 1};
}

static void scale_results(hlo_instruction *dot, const hlo_instruction *vectors,
                          const hlo_instruction *factor, diagnostic *error)
{
    hlo_builder builder = hlo_builder_at(dot, error);
    arena *memory = hlo_builder_memory(&builder);
    hlo_instruction *each = hlo_convert(&builder, hlo_operand(factor, 0), HLO_F32);
    each = hlo_broadcast(&builder, each, all_but_last(hlo_sizes(factor)),
                         factor->attributes->dimensions);
    each = hlo_reshape(&builder, each, all_but_last(hlo_sizes(vectors)));
    const int own = hlo_rank(vectors) - 1;
    const int first = hlo_operand(dot, 0) == vectors ? 0 : hlo_rank(dot) - own;
    each =
        hlo_broadcast(&builder, each, hlo_sizes(dot), hlo_list_range(memory, first, first + own));
    hlo_instruction *sums = hlo_build(
        &builder, &(hlo_request){HLO_DOT, dot->operands,
                                 .shape = hlo_array_shape(memory, HLO_F32, hlo_sizes(dot)),
                                 .attributes = *dot->attributes});
    hlo_instruction *results =
        hlo_convert(&builder, hlo_multiply(&builder, sums, each), hlo_type_of(dot));
    if (error->failed)
        return;
    editable_attributes(results)->mark = HLO_MARK_STAYS_WITH_PRODUCT;
    hlo_replace_uses(dot, results);
    hlo_remove_if_dead(dot);
}

/* Otherwise the next products would compute it, and each norm add up all the residuals. */
static void store_in_epilogue(hlo_instruction *x)
{
    if (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) && !x->attributes->mark)
        editable_attributes(x)->mark = HLO_MARK_ENDS_EPILOGUE;
}

static bool follows_statistic(const hlo_instruction *x, int depth)
{
    REQUIRE(depth < DEEPEST_EPILOGUE &&
            (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) || x->opcode == HLO_RESHAPE));
    FOR_EACH (operand, &x->operands)
        if (is_statistic(*operand) || follows_statistic(*operand, depth + 1))
            return true;
    return false;
}

/* A residual that takes in a norm's results has to wait for that, but must be stored all the same.
 */
void store_input_of_norm(const hlo_instruction *reduce)
{
    hlo_instruction *x =
        before_constant_steps(squared_by(reduce) ? squared_by(reduce) : hlo_operand(reduce, 0));
    if (follows_dot(x, 0))
        store_in_epilogue(x);
    else if (x->opcode == HLO_ADD && x->users.count > 1 && !x->attributes->mark &&
             follows_statistic(x, 0))
        editable_attributes(x)->mark = HLO_MARK_STORED;
}

static void sum_by_bands(hlo_instruction *sum, diagnostic *error)
{
    hlo_builder builder = hlo_builder_at(sum, error);
    hlo_instruction *terms = hlo_convert(&builder, hlo_operand(sum, 0), HLO_F32);
    const int last = hlo_rank(terms) - 1;
    const int64_t band = common_divisor(width_of(terms), SUMMED_BAND);
    const hlo_list sizes =
        hlo_list_join(hlo_builder_memory(&builder), all_but_last(hlo_sizes(terms)),
                      HLO_LIST(width_of(terms) / band, band));
    hlo_instruction *parts =
        hlo_reduce(&builder, HLO_ADD, hlo_reshape(&builder, terms, sizes), HLO_LIST(last + 1));
    hlo_instruction *whole = hlo_reduce(&builder, HLO_ADD, parts, HLO_LIST(last));
    hlo_instruction *result = hlo_convert(&builder, whole, hlo_type_of(sum));
    if (error->failed)
        return;
    editable_attributes(parts)->mark = HLO_MARK_ENDS_EPILOGUE;
    editable_attributes(whole)->mark = HLO_MARK_PROLOGUE;
    hlo_replace_uses(sum, result);
    hlo_remove_if_dead(sum);
}

hlo_instruction *normalise_after_products(void *context, hlo_builder *builder,
                                          hlo_instruction *scaled)
{
    const shaping *shaper = context;
    if (scope_is_nested(shaper->scope) ||
        hlo_element_count(scaled->shape) > MOST_BANDED_VECTORS * width_of(scaled))
        return NULL;
    const int side = !sum_of_squares(hlo_operand(scaled, 0));
    const hlo_instruction *factor = hlo_operand(scaled, side);
    hlo_instruction *sum = sum_of_squares(factor);
    hlo_instruction *vectors = sum ? find_vectors(scaled) : NULL;
    if (!vectors)
        return NULL;
    const hlo_instructions dots = {
        COPY_ARRAY(shaper->memory, vectors->users.items, vectors->users.count),
        vectors->users.count};
    FOR_EACH (dot, &dots)
        scale_results(*dot, vectors, factor, builder->error);
    hlo_instruction *unscaled = hlo_operand(scaled, !side);
    store_in_epilogue(before_constant_steps(squared_by(sum)));
    store_in_epilogue(vectors == scaled ? unscaled : vectors);
    sum_by_bands(sum, builder->error);
    return unscaled;
}
