/* Both spellings of erfc, on every 16-bit float. */
#include "eval/evaluator.h"
#include "hlo/builder.h"
#include "hlo/query.h"
#include "parse/parse.h"
#include "tests/passes/rewrite.h"
#include "tools/files.h"

#include <math.h>
#include <stdlib.h>

static hlo_module *spelled(bool is_exported)
{
    if (!is_exported)
        return test_parse("func.func @main(%x: tensor<65536xf32>) -> tensor<65536xf32> {\n"
                          "  %y = chlo.erfc %x : tensor<65536xf32> -> tensor<65536xf32>\n"
                          "  return %y : tensor<65536xf32> }");
    const char *folder = getenv("srcdir");
    const char *path =
        arena_format(test_memory(), "%s/tests/parse/exports/erfc.mlir", folder ? folder : ".");
    source_file source;
    diagnostic error = {0};
    ck_assert_msg(read_file(test_memory(), path, &source, &error), "%s", error.message);
    return test_keep(parse_module_with(&source, &(parse_options){0}, &error));
}

static const struct {
    bool is_exported;
    hlo_type type;
    double ulps;
} cases[] = {{true, HLO_F16, 0.51},
             {true, HLO_BF16, 0.51},
             {false, HLO_F16, 0.51},
             {false, HLO_BF16, 0.51},
             {true, HLO_F32, 8}};

TEST_EACH(erfc_takes_the_shortest_formula_that_is_as_good, cases)
{
    const hlo_type type = cases[_i].type;
    hlo_module *module = spelled(cases[_i].is_exported);
    diagnostic error = {0};
    hlo_builder builder = {module->entry, &error};
    module->entry->root = hlo_convert(&builder, module->entry->root, type);
    ck_assert_ptr_null(try_passes(module, "clean-up,erfc"));
    ck_assert_int_eq(test_count(module, HLO_DIVIDE), type == HLO_F32);

    hlo_literal *x = hlo_literal_create(test_memory(), module->entry->parameters.items[0]->shape);
    hlo_literal *narrow =
        hlo_literal_create(test_memory(), hlo_shape_with_type(test_memory(), x->shape,
                                                              type == HLO_F32 ? HLO_F16 : type));
    for (int bits = 0; bits < 1 << 16; bits++) {
        hlo_literal_set_bits(narrow, bits, (uint64_t)bits);
        hlo_literal_set_real(x, bits, hlo_literal_real(narrow, bits));
    }
    const hlo_literal *y =
        evaluate_computation(test_memory(), module->entry, (const hlo_literal *[]){x}, &error);
    for (int i = 0; i < 1 << 16; i++) {
        const double got = hlo_literal_real(y, i), wanted = erfc(hlo_literal_real(x, i));
        const int exponent = (int)fmax(logb(wanted), type == HLO_F16 ? -14 : -126);
        const double ulp = ldexp(1, exponent - hlo_types[type].format.mantissa_bits);
        if (isnan(wanted) ? !isnan(got) : !(fabs(got - wanted) <= cases[_i].ulps * ulp))
            ck_abort_msg("erfc(%g) is %g, not %g", hlo_literal_real(x, i), wanted, got);
    }
}

TEST(another_coefficient_is_another_function)
{
    hlo_module *module = spelled(true);
    ck_assert_ptr_null(try_passes(module, "clean-up"));
    diagnostic error = {0};
    hlo_builder builder = {module->entry, &error};
    HLO_FOR_EACH_INSTRUCTION (each, module->entry)
        if (each->opcode == HLO_CONSTANT && hlo_splat_value(each) == 12.9772F)
            hlo_replace_uses(each, hlo_scalar(&builder, HLO_F32, 13));
    ck_assert_ptr_null(try_passes(module, "erfc"));
    ck_assert_int_eq(test_count(module, HLO_DIVIDE), 2);
}
