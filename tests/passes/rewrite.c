#include "tests/passes/rewrite.h"

#include "compiler/pipeline.h"
#include "eval/evaluator.h"
#include "hlo/number.h"

#include <math.h>

enum { ROUNDS = 12 };

static int64_t real_count(const hlo_shape *shape)
{
    return hlo_element_count(shape) * (hlo_is_complex(shape->type) ? 2 : 1);
}

static void fill(hlo_literal *literal, int *turn, int stride)
{
    static const double numbers[] = {1, -0.0, NAN, 2.5, 0, -INFINITY, -3, INFINITY, 100, -1, 7};
    const hlo_type type = hlo_real_type(literal->shape->type);
    for (int i = 0; i < literal->shape->elements.count; i++)
        fill(literal->elements[i], turn, stride);
    for (int64_t i = 0; hlo_is_array(literal->shape) && i < real_count(literal->shape); i++) {
        const double number = numbers[(size_t)(*turn += stride) % COUNT_OF(numbers)];
        if (hlo_is_float(type) || isfinite(number))
            hlo_literal_set_real(literal, i, number);
        else
            hlo_literal_set_bits(literal, i,
                                 (number < 0 ? hlo_lowest_bits : hlo_highest_bits)(type));
    }
}

static void assert_same(const hlo_literal *got, const hlo_literal *expected)
{
    const hlo_type type = hlo_real_type(got->shape->type);
    for (int i = 0; i < got->shape->elements.count; i++)
        assert_same(got->elements[i], expected->elements[i]);
    for (int64_t i = 0; hlo_is_array(got->shape) && i < real_count(got->shape); i++) {
        const double a = hlo_literal_real(got, i), b = hlo_literal_real(expected, i);
        const bool is_near =
            hlo_is_float(type) && isfinite(b) && b != 0 &&
            fabs(a - b) <= ldexp(fabs(b), 2 - hlo_types[type].format.mantissa_bits);
        if (hlo_literal_bits(got, i) != hlo_literal_bits(expected, i) && !is_near &&
            !(isnan(a) && isnan(b)))
            ck_abort_msg("the passes turn %g into %g", b, a);
    }
}

const char *try_passes(hlo_module *module, const char *passes)
{
    diagnostic error = {0};
    const pipeline_options options = {.passes.target = target_find("sm_80"), .verify_each = true};
    return run_passes(module, passes, &options, &error)
               ? NULL
               : arena_format(test_memory(), "%s", error.message);
}

hlo_module *after_passes(const char *passes, const char *source)
{
    hlo_module *before = test_parse(source), *after = test_parse(source);
    const char *fault = try_passes(after, passes);
    ck_assert_msg(!fault, "%s", fault);
    const hlo_instructions parameters = before->entry->parameters;
    const hlo_literal **arguments = NEW_ARRAY(test_memory(), const hlo_literal *, parameters.count);
    for (int round = 0, turn = 0; round < ROUNDS; round++, turn++) {
        for (int i = 0; i < parameters.count; i++) {
            hlo_literal *argument = hlo_literal_create(test_memory(), parameters.items[i]->shape);
            fill(argument, &turn, 1 + round % 3);
            arguments[i] = argument;
        }
        diagnostic error = {0};
        const hlo_literal *got =
            evaluate_computation(test_memory(), after->entry, arguments, &error);
        const hlo_literal *expected =
            evaluate_computation(test_memory(), before->entry, arguments, &error);
        ck_assert_msg(!error.failed, "%s", error.message);
        assert_same(got, expected);
    }
    return after;
}

const char *rewritten(const char *passes, const char *source)
{
    return test_expression(after_passes(passes, source)->entry->root);
}
