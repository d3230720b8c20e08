/* What is printed parses back to the same module. */
#include "hlo/printer.h"
#include "tests/support/hlo.h"

static const char *printed(const hlo_module *module)
{
    text out = {.memory = test_memory()};
    hlo_print_module(module, (hlo_print_options){0}, &out);
    return text_string(&out);
}

static const char PRELUDE[] =
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
    "less { a = f32[] parameter(0)  b = f32[] parameter(1)"
    "       ROOT c = pred[] compare(a, b), direction=LT }"
    "same { ROOT a = f32[4,4] parameter(0) }"
    "x = f32[4,4] parameter(0)  zero = f32[] constant(0)  rows = s32[4,1] parameter(1)"
    "  image = f32[2,8,4] parameter(2)  kernel = f32[3,2,6] parameter(3)  p = pred[] parameter(4)";

/* Each as the printer spells it. */
static const char *const operations[] = {
    "f32[4] constant({-0, inf, 1.4013e-45, 3.4028235e+38})",
    "f32[2] constant({-nan, nan(0x1)})",
    "(s4[2], (pred[], c64[])) constant(({-8, 7}, (true, (1, -2.5))))",
    "u64[1,1] constant({{18446744073709551615}})",
    "f32[4,4]{0,1} copy(x)",
    "pred[4,4] compare(x, x), direction=GE, type=TOTALORDER",
    "f32[4,4] exponential(x), result_accuracy={mode=highest}",
    "f32[4,4] exponential(x), mark=softmax_weights",
    "f32[2,2] slice(x), slice={[1:3], [0:4:2]}",
    "f32[4,7] pad(x, zero), padding=1_-1_0x0_0_1",
    "f32[4,4] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}, "
    "operand_precision={highest,default}",
    "f32[2,6,4] convolution(image, kernel), window={size=3 stride=2 rhs_reversal=1 pad=1_0}, "
    "dim_labels=b0f_0io->bf0, feature_group_count=2",
    "f32[4,4] scatter(x, rows, x), update_window_dims={1}, inserted_window_dims={0}, "
    "scatter_dims_to_operand_dims={0}, index_vector_dim=1, unique_indices=true, to_apply=sum",
    "f32[4,4] sort(x), dimensions={0}, is_stable=true, to_apply=less",
    "f32[4,4] conditional(p, x, x), true_computation=same, false_computation=same",
    "f32[4,4] fusion(x), kind=kLoop, calls=same, control-predecessors={zero}",
    "f32[4,4] all-reduce(x), replica_groups={{0,1}}, to_apply=sum",
    "() custom-call(x), custom_call_target=\"a\\\"b\\012\", backend_config={k = \"}\"}",
    "f32[] negate(zero), sharding={replicated}, frontend_attributes={precision=\"exact\"}, "
    "metadata={op_name=\"f/neg\" source_file=\"a b.py\" source_line=3}",
};

TEST_EACH(an_instruction_prints_as_it_was_written, operations)
{
    const char *line = arena_format(test_memory(), "  ROOT r = %s\n", operations[_i]);
    const char *once = printed(test_parse(arena_format(test_memory(), "%s%s", PRELUDE, line)));
    ck_assert_msg(strstr(once, line), "%s", once);
    ck_assert_str_eq(printed(test_parse(once)), once);
}

TEST(the_header_is_kept)
{
    const char *source =
        "HloModule m, input_output_alias={ {0}: (0, {}, must-alias) }, num_partitions=2\n\n"
        "ENTRY e {\n  x = f32[] parameter(0)\n  ROOT t = (f32[]) tuple(x)\n}\n";
    ck_assert_str_eq(printed(test_parse(source)), source);
}

TEST(names_are_made_legal_and_unique)
{
    const hlo_module *module =
        test_parse("a = f32[] parameter(0)  b = f32[] negate(a)  c = f32[] abs(b)  d = sign(c)");
    test_find(module, "a")->name = "0 = }";
    test_find(module, "b")->name = "ROOT";
    test_find(module, "c")->name = "ROOT";
    test_find(module, "d")->name = NULL;
    ck_assert_str_eq(test_print(test_parse(printed(module))),
                     "_0____ = f32[] parameter(0)  ROOT = f32[] negate(_0____)"
                     "  ROOT.1 = f32[] abs(ROOT)  ROOT sign = f32[] sign(ROOT.1)");
}

static const hlo_type narrow_floats[] = {HLO_F4E2M1FN,  HLO_F8E4M3FN, HLO_F8E5M2, HLO_F8E5M2FNUZ,
                                         HLO_F8E8M0FNU, HLO_F16,      HLO_BF16};

TEST_EACH(every_value_of_a_narrow_float_survives, narrow_floats)
{
    const hlo_type type = narrow_floats[_i];
    const int64_t count = INT64_C(1) << hlo_type_bits(type);
    hlo_module *module = test_parse("x = f32[] constant(0)");
    hlo_literal *all =
        hlo_literal_create(module->memory, hlo_array_shape(module->memory, type, HLO_LIST(count)));
    for (int64_t bits = 0; bits < count; bits++)
        hlo_literal_set_bits(all, bits, (uint64_t)bits);
    const hlo_attributes attributes = {.literal = all};
    module->entry->root =
        hlo_add_instruction(module->entry, HLO_CONSTANT, all->shape, NULL, 0, &attributes);
    ck_assert(
        hlo_literal_equal(test_parse(printed(module))->entry->root->attributes->literal, all));
}
