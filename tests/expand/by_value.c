#include "tests/expand/by_value.h"

#include "eval/evaluator.h"
#include "expand/linear_algebra.h"
#include "expand/operations.h"

#include <math.h>

const char *reducer_text(const char *name, const char *type, const char *opcode)
{
    return FORMAT("%s { a = %s[] parameter(0)  b = %s[] parameter(1)  ROOT c = %s[] %s(a, b) }\n",
                  name, type, type, type, opcode);
}

const char *try_expand(hlo_module *module, bool deterministic)
{
    static const hlo_opcode removed[] = {HLO_BATCH_NORM_GRAD,     HLO_BATCH_NORM_INFERENCE,
                                         HLO_BATCH_NORM_TRAINING, HLO_CHOLESKY,
                                         HLO_CUSTOM_CALL,         HLO_FFT,
                                         HLO_RAGGED_DOT,          HLO_RNG,
                                         HLO_RNG_BIT_GENERATOR,   HLO_SCAN,
                                         HLO_SELECT_AND_SCATTER,  HLO_SORT,
                                         HLO_STOCHASTIC_CONVERT,  HLO_TOPK,
                                         HLO_TRIANGULAR_SOLVE};
    diagnostic error = {0};
    pass_context pass = {module,
                         &(pass_options){target_find("sm_80"), .deterministic = deterministic},
                         test_memory(), &error};
    if (!expand_operations(&pass) || !expand_linear_algebra(&pass))
        return FORMAT("%s: %s", error.place, error.message);
    ck_assert(pass.changed);
    test_verify(module);
    for (size_t i = 0; i < COUNT_OF(removed); i++)
        ck_assert_int_eq(test_count(module, removed[i]), 0);
    return NULL;
}

hlo_module *expanded(const char *source)
{
    hlo_module *module = test_parse(source);
    ck_assert_pstr_eq(try_expand(module, false), NULL);
    return module;
}

static int64_t count_reals(const hlo_shape *shape)
{
    return hlo_element_count(shape) * (hlo_is_complex(shape->type) ? 2 : 1);
}

hlo_literal **draw_arguments(const hlo_module *module)
{
    const hlo_instructions parameters = module->entry->parameters;
    hlo_literal **arguments = NEW_ARRAY(test_memory(), hlo_literal *, parameters.count);
    uint64_t state = 1;
    for (int i = 0; i < parameters.count; i++) {
        const hlo_shape *shape = parameters.items[i]->shape;
        arguments[i] = hlo_literal_create(test_memory(), shape);
        for (int64_t j = 0; j < count_reals(shape); j++) {
            state = state * 6364136223846793005 + 1442695040888963407;
            const double unit = ldexp((double)(state >> 11), -53);
            if (hlo_is_unsigned(shape->type))
                hlo_literal_set_bits(arguments[i], j, state >> (64 - hlo_type_bits(shape->type)));
            else
                hlo_literal_set_real(arguments[i], j,
                                     hlo_is_signed(shape->type) ? floor(12 * unit) - 2
                                                                : 2 * unit - 1);
        }
    }
    return arguments;
}

const hlo_literal *evaluate(const hlo_module *module, hlo_literal *const *arguments)
{
    diagnostic error = {0};
    const hlo_literal *result = evaluate_computation(test_memory(), module->entry,
                                                     (const hlo_literal *const *)arguments, &error);
    ck_assert_msg(result, "%s", error.message);
    return result;
}

static void assert_close(const hlo_literal *got, const hlo_literal *expected, double tolerance)
{
    ck_assert(hlo_shape_compatible(got->shape, expected->shape));
    for (int i = 0; i < expected->shape->elements.count; i++)
        assert_close(got->elements[i], expected->elements[i], tolerance);
    if (!hlo_is_array(expected->shape))
        return;
    double largest = 0;
    for (int64_t i = 0; i < count_reals(expected->shape); i++)
        largest = fmax(largest, fabs(hlo_literal_real(expected, i)));
    for (int64_t i = 0; i < count_reals(expected->shape); i++) {
        const double x = hlo_literal_real(got, i), y = hlo_literal_real(expected, i);
        const bool is_close =
            tolerance > 0 && (fabs(x - y) <= tolerance * largest || (isnan(x) && isnan(y)));
        if (!is_close && hlo_literal_bits(got, i) != hlo_literal_bits(expected, i))
            ck_abort_msg("element %d is %.17g, not %.17g", (int)i, x, y);
    }
}

hlo_module *assert_same_values(const char *source, double tolerance, bool deterministic)
{
    hlo_module *module = test_parse(source);
    hlo_literal **arguments = draw_arguments(module);
    const hlo_literal *expected = evaluate(module, arguments);
    ck_assert_pstr_eq(try_expand(module, deterministic), NULL);
    assert_close(evaluate(module, arguments), expected, tolerance);
    return module;
}

double complex element_of(const hlo_literal *array, int64_t position)
{
    if (!hlo_is_complex(array->shape->type))
        return hlo_literal_real(array, position);
    return hlo_literal_real(array, 2 * position) + I * hlo_literal_real(array, 2 * position + 1);
}

void set_element(hlo_literal *array, int64_t position, double complex value)
{
    const bool is_complex = hlo_is_complex(array->shape->type);
    hlo_literal_set_real(array, is_complex ? 2 * position : position, creal(value));
    if (is_complex)
        hlo_literal_set_real(array, 2 * position + 1, cimag(value));
}
