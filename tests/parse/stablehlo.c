/* What StableHLO allows that JAX's exports do not show, and bad input. */
#include "hlo/query.h"
#include "tests/support/hlo.h"

static const char *constant_module(const char *value, const char *type)
{
    return arena_format(test_memory(),
                        "func.func @main() -> tensor<%s> {\n"
                        "%%c = stablehlo.constant %s : tensor<%s>\n return %%c : tensor<%s> }\n"
                        "{-# dialect_resources: { builtin: { other: \"0x0100000007\",\n"
                        "    \"a.b\": \"0x040000000000803F000000C0\" } } #-}",
                        type, value, type, type);
}

static const char *const constants[][3] = {
    {"dense<[[1, -2], [255, 0x10]]>", "2x2xi8", "{{1, -2}, {-1, 16}}"},
    {"dense<0xFF80>", "bf16", "-inf"},
    {"dense<1.5>", "1000000000000xf32", "broadcast(1.5)"},
    {"dense<(1.0,-2.0)>", "2xcomplex<f32>", "broadcast((1, -2))"},
    {"dense<>", "0x3xui4", "{}"},
    {"dense<\"0x0100FEFF\">", "2xi16", "{1, -2}"},
    {"dense<\"0x003C\">", "5xf16", "broadcast(1)"},
    {"dense<\"0x05\">", "3xi1", "{true, false, true}"},
    {"dense<\"0x000101\">", "3xi1", "{false, true, true}"},
    {"dense_resource<a.b>", "2xf32", "{1, -2}"},
};

TEST_EACH(a_constant_is_read_in_any_form, constants)
{
    const hlo_module *module = test_parse(constant_module(constants[_i][0], constants[_i][1]));
    ck_assert_str_eq(test_expression(module->entry->root), constants[_i][2]);
}

static const char *const bad_constants[][3] = {
    {"dense<[1, 2]>", "3xi32", "2:31: expected 3 elements in dimension 0, but found 2"},
    {"dense<256>", "ui8", "2:31: this value is out of range for u8"},
    {"dense<\"0x010203\">", "2xi16", "2:31: this constant has 3 bytes, but its type has 4"},
    {"dense<[1]>", "1000000000xi64", "2:31: this constant has too few values"},
    {"dense_resource<__elided__>", "2xf32",
     "2:40: this constant's values, '__elided__', were left"},
    {"dense<1>", "4294967296x4294967296xi8", "1:29: this array is too large"},
    {"dense<1>", "2xi33", "1:31: unknown element type 'i33'"},
    {"dense<1>", "2x!quant.any<i8:f32>", "1:31: unknown element type 'quant.any'"},
};

TEST_EACH(a_bad_constant_is_located, bad_constants)
{
    const char *message =
        test_parse_error(constant_module(bad_constants[_i][0], bad_constants[_i][1]));
    ck_assert_msg(strstr(message, bad_constants[_i][2]) == message, "%s", message);
}

/* The body, in which T is a tensor<4xf32>, starts on line 2 and defines %r. */
static const char *main_with(const char *body)
{
    const char *rest = arena_format(test_memory(),
                                    "func.func @main(%%x: T) -> T {\n%s\n return %%r : T }\n"
                                    "func.func private @f(%%x: T) -> T {"
                                    " %%y = stablehlo.tanh %%x : T return %%y : T }",
                                    body);
    text out = {.memory = test_memory()};
    for (; *rest; rest++)
        text_append(&out, *rest == 'T' ? "tensor<4xf32>" : (const char[]){*rest, '\0'});
    return text_string(&out);
}

static const char *const errors[][2] = {
    {"%r = stablehlo.add %x, %y : T", "2:24: %y is not defined"},
    {"%r = stablehlo.abs %x#1 : T", "2:20: %x has only 1 values"},
    {"%x = stablehlo.abs %x : T", "2:1: there is already a value named %x"},
    {"%r = stablehlo.frob %x : T", "2:6: the operation 'stablehlo.frob' is not supported"},
    {"%r = linalg.generic %x", "2:6: 'linalg.generic' is not StableHLO"},
    {"%r = stablehlo.reverse %x : T", "2:6: stablehlo.reverse: needs the attribute dimensions"},
    {"%r = stablehlo.reverse %x, dims = [1] : T",
     "2:6: reverse: dimensions: dimension 1 is out of range for rank 1"},
    {"%r = stablehlo.slice %x [0:3] : (T) -> T",
     "2:6: stablehlo.slice: the result is f32[3], not f32[4]"},
    {"%r = stablehlo.is_finite %x : (T) -> tensor<4xi1>",
     "3:2: result 0 must be f32[4], not pred[4]"},
    {"%r = call @g(%x) : (T) -> T", "2:11: there is no function named 'g'"},
    {"%r = call @f(%x, %x) : (T, T) -> T", "2:6: call: f takes 1 arguments, not 2"},
    {"%r = call @main(%x) : (T) -> T",
     "2:6: call: main calls itself, and recursion is not supported"},
    {"%r:99999999999 = call @f(%x)", "2:1: this number of results is out of range"},
    {"%n = stablehlo.convert %x : (T) -> tensor<4xi32>\n"
     "%r = stablehlo.dynamic_reshape %x, %n : (T, tensor<4xi32>) -> T",
     "3:6: stablehlo.dynamic_reshape: an operand that gives sizes must follow from the shapes of "
     "the parameters, and not from their values"},
};

TEST_EACH(an_error_has_its_place_and_cause, errors)
{
    ck_assert_str_eq(test_parse_error(main_with(errors[_i][0])), errors[_i][1]);
}

TEST(a_function_is_exact_only_where_a_marked_call_runs_it)
{
    const hlo_instruction *plain =
        test_parse(main_with("%y = call @f(%x) {mhlo.frontend_attributes = {precision = \"exact\"}}"
                             " : (T) -> T  %r = call @f(%y) : (T) -> T"))
            ->entry->root;
    ck_assert(!hlo_is_exact(plain->called.items[0]->root));
    ck_assert(hlo_is_exact(hlo_operand(plain, 0)->called.items[0]->root));
}

TEST(comments_aliases_and_a_wider_reducer_are_read)
{
    test_assert_module(
        test_parse(
            "// a sum\r\n#rows = array<i64: 0>\r\n#a = loc(#a)\r\nmodule {\r\n"
            "\tfunc.func @sum(%x: tensor<4xf16> loc(fused<\"m\">[\"x\", #a])) -> tensor<f32> {\n"
            "%zero = \"stablehlo.constant\"() {value = dense<0.0> : tensor<f16> // it's }\n"
            "} : () -> tensor<f16> loc(#a)\n"
            "%r = \"stablehlo.reduce\"(%x, %zero) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):"
            " %c = stablehlo.add %a, %b : tensor<f32> stablehlo.return %c : tensor<f32> })"
            " {dimensions = #rows} : (tensor<4xf16>, tensor<f16>) -> tensor<f32>\n"
            "func.return %r : tensor<f32> } }"),
        "r = reduce(f32[4] convert(f16[4] parameter(0)), f32[] convert(f16[] constant(0))),"
        " dimensions={0}, to_apply={ c = add(f32[] parameter(0), f32[] parameter(1)) }");
}

static const char *const too_deep[][3] = {
    {"func.func @main(%x: ", "tuple<", "tuples nest deeper"},
    {"func.func @main(%x: tensor<", "1x", "rank is over the limit"},
    {"func.func @main() {", "\"stablehlo.case\"() ({", "regions nest deeper"},
    {"func.func @main() attributes {a = ", "[", "never closed"},
};

TEST_EACH(nesting_is_limited, too_deep)
{
    text source = {.memory = test_memory()};
    text_append(&source, too_deep[_i][0]);
    for (int i = 0; i < 100000; i++)
        text_append(&source, too_deep[_i][1]);
    ck_assert_ptr_nonnull(strstr(test_parse_error(source.characters), too_deep[_i][2]));
}

/* Each function calls the next with two sizes, 2 n and 2 n + 1. */
static const char *call_tree(int depth, bool branches)
{
    text source = {.memory = test_memory()};
    text_append(&source, "func.func @main(%x: tensor<1xi8>) {"
                         " call @f0(%x) : (tensor<1xi8>) -> () return }");
    for (int level = 0; level < depth; level++) {
        text_format(&source, "func.func private @f%d(%%x: tensor<?xi8>) {", level);
        text_append(&source, "%z = stablehlo.constant dense<0> : tensor<i8>");
        for (int side = 0; side <= branches; side++)
            text_format(&source,
                        " %%%d = stablehlo.pad %%x, %%z, low = [%d], high = [%d], interior = [%d]"
                        " : tensor<?xi8> call @f%d(%%%d) : (tensor<?xi8>) -> ()",
                        side, side, branches, branches, level + 1, side);
        text_append(&source, " return }");
    }
    text_format(&source, "func.func private @f%d(%%x: tensor<?xi8>) { return }", depth);
    return text_string(&source);
}

TEST(calls_can_neither_nest_nor_expand_without_limit)
{
    ck_assert_ptr_nonnull(strstr(test_parse_error(call_tree(1000, false)), "nest deeper"));
    ck_assert_ptr_nonnull(strstr(test_parse_error(call_tree(40, true)), "expands past the limit"));
}

TEST(a_frame_of_the_users_own_is_preferred_to_a_librarys)
{
    const hlo_module *module = test_parse(
        "#dense = loc(\"dense\"(\"/env/site-packages/flax/linear.py\":9:1))\n"
        "#apply = loc(callsite(\"apply\"(\"/env/site-packages/flax/module.py\":5:1) at #own))\n"
        "#own = loc(callsite(\"f\"(\"model.py\":4:1) at \"main\"(\"model.py\":20:1)))\n"
        "func.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
        "  %0 = stablehlo.abs %x : tensor<f32> loc(\"f/abs\"(callsite(#dense at #dense)))\n"
        "  %1 = stablehlo.negate %0 : tensor<f32> loc(\"f/neg\"(callsite(#dense at #apply)))\n"
        "  return %1 : tensor<f32>\n}");
    const hlo_origin *own = &module->entry->root->origin;
    ck_assert(!strcmp(own->op_name, "f/neg") && !strcmp(own->source_file, "model.py"));
    ck_assert_int_eq(own->source_line, 4);
    ck_assert_int_eq(hlo_operand(module->entry->root, 0)->origin.source_line, 9);
}
