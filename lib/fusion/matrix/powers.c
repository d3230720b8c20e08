/* Weights that a program scales by powers of two the long way. JAX's ldexp takes a float apart and
 * puts it together again, in some forty operations for each weight:
 *
 *     formula(values, spread(exponents))   =>   values * spread(2^(exponents + offset))
 *
 * No spelling is recognised. Where the values are those of 4-bit codes and the exponents are bytes,
 * there are only a few thousand cases, and the reference evaluator holds the product to the formula
 * in every one of them. */
#include "base/map.h"
#include "eval/evaluator.h"
#include "fusion/shaping/rules.h"
#include "hlo/query.h"
#include "hlo/range.h"
#include "passes/support.h"

#include <math.h>

enum { SHORTEST_FORMULA = 8, LONGEST_FORMULA = 128, MOST_CASES = 1 << 13, CODE_BITS = 4 };

/* What a formula is a function of. Each element of the first is made from one of the second. */
typedef struct {
    hlo_instruction *spread, *source;
} variable;

typedef struct {
    arena *memory;
    map steps;
    hlo_instructions leaves;
    int length;
    variable codes, exponents;
    const hlo_literal *code_cases; /* all that their source can hold */
    hlo_range exponent_range;
} formula;

/* Finding */

static bool is_code(const hlo_instruction *x)
{
    return hlo_type_bits(hlo_type_of(x)) <= CODE_BITS && hlo_type_of(x) != HLO_PRED;
}

/* A reshape keeps the order of elements, so it may be a step. */
static bool find_leaves(formula *self, hlo_instruction *x)
{
    if (hlo_splat_literal(x) || MAP_GET(&self->steps, x))
        return true;
    *MAP_SLOT(&self->steps, x) = x;
    if (is_code(x) || (x->opcode != HLO_RESHAPE && !hlo_opcode_is(x->opcode, HLO_ELEMENTWISE))) {
        PUSH(self->memory, &self->leaves, x);
        return self->leaves.count <= 2;
    }
    REQUIRE(++self->length <= LONGEST_FORMULA && !hlo_is_exact(x));
    FOR_EACH (operand, &x->operands)
        REQUIRE(find_leaves(self, *operand));
    return true;
}

static bool has_one_argument(const hlo_instruction *x)
{
    return hlo_is_free_move(x) ||
           (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) &&
            (x->operands.count == 1 ||
             (x->operands.count == 2 && hlo_splat_literal(hlo_operand(x, 1)))));
}

static const hlo_instruction *origin_of(const hlo_instruction *x)
{
    while (has_one_argument(x))
        x = hlo_operand(x, 0);
    return x;
}

static bool find_codes(formula *self, hlo_instruction *leaf)
{
    hlo_instruction *source = leaf;
    while (!is_code(source) && has_one_argument(source))
        source = hlo_operand(source, 0);
    while (leaf->users.count == 1 && has_one_argument(leaf->users.items[0]) &&
           MAP_GET(&self->steps, leaf->users.items[0]))
        leaf = leaf->users.items[0];
    self->codes = (variable){leaf, source};
    if (!is_code(source)) {
        REQUIRE(hlo_is_lookup(source) && hlo_operand(source, 0)->opcode == HLO_CONSTANT);
        self->code_cases = hlo_operand(source, 0)->attributes->literal;
        return true;
    }
    const int64_t count = INT64_C(1) << hlo_type_bits(hlo_type_of(source));
    hlo_literal *all = hlo_literal_create(
        self->memory, hlo_array_shape(self->memory, hlo_type_of(source), HLO_LIST(count)));
    for (int64_t code = 0; code < count; code++)
        hlo_literal_set_bits(all, code, (uint64_t)code);
    self->code_cases = all;
    return true;
}

static double count_exponents(const formula *self)
{
    return self->exponent_range.high - self->exponent_range.low + 1;
}

static bool find_exponents(formula *self, hlo_instruction *leaf)
{
    hlo_instruction *source = leaf;
    while (hlo_is_free_move(source) ||
           (source->opcode == HLO_CONVERT && hlo_is_float(hlo_type_of(source))))
        source = hlo_operand(source, 0);
    self->exponents = (variable){leaf, source};
    self->exponent_range = hlo_integer_range(source);
    return origin_of(source) != origin_of(self->codes.source) &&
           hlo_element_count(source->shape) < hlo_element_count(leaf->shape) &&
           count_exponents(self) * (double)hlo_element_count(self->code_cases->shape) <= MOST_CASES;
}

static bool find_formula(formula *self, hlo_instruction *x)
{
    REQUIRE(find_leaves(self, x) && self->leaves.count == 2 && self->length >= SHORTEST_FORMULA);
    for (int i = 0; i < 2; i++)
        if (find_codes(self, self->leaves.items[i]) && find_exponents(self, self->leaves.items[!i]))
            return true;
    return false;
}

/* All the cases, as a grid with a row for each code and a column for each exponent */

static hlo_instruction *copy_to_grid(hlo_builder *builder, hlo_list grid, map *copies,
                                     const hlo_instruction *x)
{
    hlo_instruction *copy = MAP_GET(copies, x);
    if (copy)
        return copy;
    if (hlo_splat_literal(x)) {
        copy = hlo_scalar_bits(builder, hlo_type_of(x), hlo_literal_bits(hlo_splat_literal(x), 0));
        return hlo_broadcast(builder, copy, grid, (hlo_list){0});
    }
    hlo_instructions operands = {0};
    FOR_EACH (operand, &x->operands)
        PUSH(copies->memory, &operands, copy_to_grid(builder, grid, copies, *operand));
    copy = hlo_is_free_move(x)
               ? operands.items[0]
               : hlo_build(builder, &(hlo_request){x->opcode, operands,
                                                   .shape = hlo_array_shape(copies->memory,
                                                                            hlo_type_of(x), grid),
                                                   .attributes = *x->attributes});
    *MAP_SLOT(copies, x) = copy;
    return copy;
}

/* Of anything that is made from the two sources and nothing else. NULL if it cannot be evaluated.
 */
static const hlo_literal *evaluate_cases(const formula *self, const hlo_instruction *x)
{
    hlo_module *module = hlo_module_create("cases");
    hlo_builder builder = {hlo_computation_create(module, "cases"), &(diagnostic){0}};
    const hlo_list grid =
        HLO_LIST(hlo_element_count(self->code_cases->shape), (int64_t)count_exponents(self));
    hlo_instruction *codes =
        hlo_broadcast(&builder, hlo_constant(&builder, self->code_cases), grid, HLO_LIST(0));
    hlo_instruction *exponents = hlo_iota(&builder, HLO_S64, grid, 1);
    exponents =
        hlo_add(&builder, exponents, hlo_scalar(&builder, HLO_S64, self->exponent_range.low));
    exponents = hlo_convert(&builder, exponents, hlo_type_of(self->exponents.source));

    map copies = {.memory = self->memory};
    *MAP_SLOT(&copies, self->codes.source) = codes;
    *MAP_SLOT(&copies, self->exponents.source) = exponents;
    hlo_instruction *root = copy_to_grid(&builder, grid, &copies, x);
    builder.computation->root = hlo_convert(&builder, root, HLO_F64);
    const hlo_literal *cases =
        builder.error->failed
            ? NULL
            : evaluate_computation(module->memory, builder.computation, NULL, builder.error);
    if (cases)
        cases = hlo_literal_copy(
            self->memory,
            &(hlo_literal){hlo_array_shape(self->memory, HLO_F64, grid), cases->data});
    hlo_module_destroy(module);
    return cases;
}

static bool agree(const hlo_literal *a, const hlo_literal *b)
{
    REQUIRE(a && b);
    for (int64_t i = 0; i < hlo_element_count(a->shape); i++)
        REQUIRE(hlo_literal_bits(a, i) == hlo_literal_bits(b, i) ||
                (isnan(hlo_literal_real(a, i)) && isnan(hlo_literal_real(b, i))));
    return true;
}

/* The offset that the case with the result nearest to 1 suggests, since that has not rounded. */
static bool guess_offset(const formula *self, const hlo_literal *wanted, int *offset)
{
    const hlo_literal *values = evaluate_cases(self, self->codes.spread);
    double nearest = INFINITY;
    for (int64_t i = 0; wanted && values && i < hlo_element_count(wanted->shape); i++) {
        const double result = hlo_literal_real(wanted, i), value = hlo_literal_real(values, i);
        const double exponent = self->exponent_range.low + fmod((double)i, count_exponents(self));
        if (isnormal(value) && fabs(logb(result)) < nearest && fabs(exponent) <= INT16_MAX) {
            nearest = fabs(logb(result));
            *offset = ilogb(result) - ilogb(value) - (int)exponent;
        }
    }
    return isfinite(nearest);
}

/* The product */

/* From its bits. It may be subnormal, but must not overflow. */
static hlo_instruction *power_of_two(hlo_builder *builder, hlo_type type, hlo_instruction *exponent,
                                     int offset)
{
    const hlo_float_format format = hlo_types[type].format;
    exponent = hlo_convert(builder, exponent, HLO_S32);
    exponent = hlo_add(builder, exponent, hlo_scalar(builder, HLO_S32, offset + format.bias));
    hlo_instruction *normal = hlo_binary(builder, HLO_SHIFT_LEFT, exponent,
                                         hlo_scalar(builder, HLO_S32, format.mantissa_bits));
    hlo_instruction *half_of_least = hlo_scalar(builder, HLO_S32, 1 << (format.mantissa_bits - 1));
    hlo_instruction *subnormal = hlo_binary(builder, HLO_SHIFT_RIGHT_LOGICAL, half_of_least,
                                            hlo_unary(builder, HLO_NEGATE, exponent));
    hlo_instruction *bits =
        hlo_convert(builder, hlo_binary(builder, HLO_MAXIMUM, normal, subnormal),
                    hlo_integer_type(HLO_UNSIGNED, hlo_type_bits(type)));
    return hlo_bitcast_convert(builder, bits, type);
}

static hlo_instruction *spread_like(hlo_builder *builder, variable model, hlo_instruction *x)
{
    if (model.spread == model.source)
        return x;
    x = spread_like(builder, (variable){hlo_operand(model.spread, 0), model.source}, x);
    return hlo_is_free_move(model.spread) ? hlo_build_like(builder, model.spread, HLO_OPERANDS(x))
                                          : x;
}

/* The greatest exponent of a byte is one too many for a float, though half of its power is not. So
 * a factor of 2 may be taken out. That is cheaper last, but only first does it spare a rounding. */
typedef enum { NEVER_DOUBLED, DOUBLED_LAST, DOUBLED_FIRST, DOUBLINGS } doubling;

static hlo_instruction *before_widening(hlo_instruction *x)
{
    while (!is_code(x) && (x->opcode == HLO_RESHAPE ||
                           (x->opcode == HLO_CONVERT &&
                            converts_exactly(hlo_type_of(hlo_operand(x, 0)), hlo_type_of(x)))))
        x = hlo_operand(x, 0);
    return x;
}

static hlo_instruction *multiply_by_power(hlo_builder *builder, const formula *self, hlo_type type,
                                          int offset, doubling doubled)
{
    hlo_instruction *x = hlo_convert(builder, before_widening(self->codes.spread), type);
    x = hlo_reshape(builder, x, hlo_sizes(self->exponents.spread));
    hlo_instruction *power =
        power_of_two(builder, type, self->exponents.source, offset - (doubled != NEVER_DOUBLED));
    if (doubled == DOUBLED_FIRST)
        x = hlo_multiply(builder, x, hlo_scalar(builder, type, 2));
    x = hlo_multiply(builder, x, spread_like(builder, self->exponents, power));
    return doubled == DOUBLED_LAST ? hlo_multiply(builder, x, hlo_scalar(builder, type, 2)) : x;
}

static hlo_instruction *as_product(hlo_builder *builder, arena *memory, hlo_instruction *x)
{
    formula self = {memory, {.memory = memory}};
    const hlo_type own = hlo_type_of(x);
    if ((own != HLO_BF16 && own != HLO_F16 && own != HLO_F32) || !find_formula(&self, x))
        return NULL;
    const hlo_literal *wanted = evaluate_cases(&self, x);
    int offset = 0;
    if (!guess_offset(&self, wanted, &offset))
        return NULL;
    for (int i = 0; i < (own == HLO_F32 ? 1 : 2) * DOUBLINGS && !builder->error->failed; i++) {
        hlo_instruction *product = multiply_by_power(builder, &self, i < DOUBLINGS ? own : HLO_F32,
                                                     offset, (doubling)(i % DOUBLINGS));
        product = hlo_reshape(builder, hlo_convert(builder, product, own), hlo_sizes(x));
        if (!builder->error->failed && agree(wanted, evaluate_cases(&self, product)))
            return product;
        hlo_remove_if_dead(product);
    }
    return NULL;
}

hlo_instruction *multiply_by_powers(UNUSED void *context, hlo_builder *builder,
                                    hlo_instruction *dot)
{
    arena *scratch = arena_create();
    hlo_instruction *changed = NULL;
    for (int side = 0; side < 2; side++) {
        hlo_instruction *x = hlo_operand(dot, side), *product = NULL;
        while (!(product = as_product(builder, scratch, x)) &&
               (hlo_is_free_move(x) || x->opcode == HLO_CONVERT))
            x = hlo_operand(x, 0);
        if (product) {
            hlo_replace_uses(x, product);
            hlo_remove_if_dead(x);
            changed = dot;
        }
    }
    arena_destroy(scratch);
    return changed;
}
