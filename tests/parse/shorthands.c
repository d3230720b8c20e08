/* XLA's rarer operations and its own custom calls, by value. */
#include "tests/parse/evaluated.h"

#include "parse/parse.h"

#define ROW "x = f32[1,8] constant({{1, 2, 3, 4, 5, 6, 7, 8}})  "
#define IDENTITY                                                                        \
    "e = f32[8,8] convert(compare(s32[8,8] iota(), iota_dimension=0, s32[8,8] iota(), " \
    "iota_dimension=1), direction=EQ)  "
#define ALONG_ROW "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
#define AWKWARD \
    "a = f32[5] constant({-0, -nan, 1, inf, -nan})  b = f32[5] constant({0, 1, -nan, nan, nan})  "

static const char *const values[][2] = {
    {AWKWARD "r = compare(a, b), direction=LT, order=TOTAL",
     "pred[5] {true, true, false, true, true}"},
    {AWKWARD "r = compare(a, b), direction=LT, order=TOTAL, type=FLOAT",
     "pred[5] {true, true, false, true, true}"},
    {AWKWARD "r = compare(a, b), direction=LT, order=WEAK",
     "pred[5] {false, false, true, true, false}"},
    {AWKWARD "r = compare(a, b), direction=EQ, order=WEAK",
     "pred[5] {true, false, false, false, true}"},
    {AWKWARD "r = compare(a, b), direction=LE, order=PARTIAL",
     "pred[5] {true, false, false, false, false}"},
    {"x = s32[2,2] constant({{1, 2}, {3, 4}})  t = (s32[], s32[2,2]{0,1}) tuple(s32[] constant(0), "
     "x)"
     "u = ((s32[], s32[2,2]{0,1})) tuple(t)  r = s32[4] bitcast(s32[2,2] %u#0#1)",
     "s32[4] {1, 3, 2, 4}"},
    {"r = c64[] exp2(c64[] constant((3, 0)))", "c64[] (8, 0)"},
    {"r = c64[] log2(c64[] constant((0.25, 0)))", "c64[] (-2, 0)"},
    {"x = s32[2,3] constant({{1, 2, 3}, {4, 5, 6}})"
     "r = s32[2,3] shuffle(x), dimensions={1,0}, mode=rotate, shifts={4,-1}",
     "s32[2,3] {{5, 6, 4}, {2, 3, 1}}"},
    {"x = s32[2] constant({4, 5})  two = s32[] constant(2)"
     "s = s32[2] set-dimension-size(x, two), dimensions={0}"
     "r = s32[1,2] dynamic-reshape(s, s32[] constant(1), two)",
     "s32[1,2] {{4, 5}}"},
    {"s = (s32[], s32[], u32[]) copy-start(s32[] constant(7))  r = s32[] copy-done(s)", "s32[] 7"},

    {ROW IDENTITY "s = f32[1,2] constant({{2, 10}})  z = s8[1,2] constant({{1, 5}})"
                  "r = f32[1,8] dot-general(x, e, s, z), " ALONG_ROW
                  ", block_scaling_config={lhs={scale_idx=2 zero_idx=3}}",
     "f32[1,8] {{0, 2, 4, 6, 0, 10, 20, 30}}"},
    {ROW IDENTITY "s = f32[1,2] constant({{1, -1}})  r = f32[1,8] dot-general(x, e, s), " ALONG_ROW
                  ", block_scaling_config={lhs={scale_idx=2 strides=0x4 steps=0x2}}",
     "f32[1,8] {{1, 2, -3, -4, 5, 6, -7, -8}}"},
    {ROW IDENTITY
     "s = f32[1,4] constant({{1, -1, 2, 9}})  r = f32[1,8] dot-general(x, e, s), " ALONG_ROW
     ", block_scaling_config={lhs={scale_idx=2 block_sizes=1x3}}",
     "f32[1,8] {{1, 2, 3, -4, -5, -6, 14, 16}}"},
    {IDENTITY "x = f32[1,2] constant({{7, 9}})  i = s32[1,2] constant({{0, 2}})"
              "r = f32[1,8] dot-general(x, e, i), " ALONG_ROW
              ", sparsity_config={lhs={sparsity=1x4 dimension=1 stride=2 idx=2}}",
     "f32[1,8] {{7, 0, 0, 0, 0, 9, 0, 0}}"},
    {"x = f8e4m3fn[1,4] constant({{1, 2, 3, 4}})  s = f8e8m0fnu[1,2] constant({{0.5, 4}})"
     "y = bf16[4,1] constant({{1}, {1}, {1}, {2}})"
     "r = f32[1,1] scaled-dot(x, y, s, bf16[] constant(1)), " ALONG_ROW,
     "f32[1,1] {{45.5}}"},
    {"x = f4e2m1fn[1,1,4] constant({{{1, 2, 3, 4}}})  s = f8e4m3fn[1,1,2] constant({{{1.5, 2}}})"
     "r = f32[1,1,1] custom-call(x, x, s, s, f32[] constant(2)),"
     "    custom_call_target=\"__op$block_scaled_dot\"",
     "f32[1,1,1] {{{222.5}}}"},

    {"x = f32[1,4] constant({{3, 9, -1, 9}})"
     "r = (f32[1,3], s32[1,3]) custom-call(x), custom_call_target=\"TopK\"",
     "(f32[1,3], s32[1,3]) ({{9, 9, 3}}, {{1, 3, 0}})"},
    {"x = f32[1,4] constant({{3, 9, -1, 9}})"
     "r = (f32[1,2], s32[1,2]) custom-call(x), custom_call_target=\"TopK\","
     "    backend_config={largest=false}",
     "(f32[1,2], s32[1,2]) ({{-1, 3}}, {{2, 0}})"},
    {"x = f32[2] constant({1, 2})  r = f32[2] custom-call(x), custom_call_target=\"cu_lgamma_ffi\""
     "a = f32[2] abs(r)",
     "f32[2] {0, 0}"},

    /* The last of the known answers that come with Random123. */
    {"r = (u32[], u32[]) custom-call(u32[] constant(320440878), u32[] constant(57701188),"
     "    u32[] constant(608135816), u32[] constant(2242054355)),"
     "    custom_call_target=\"cu_threefry2x32_ffi\"",
     "(u32[], u32[]) (3297917596, 1212020640)"},
    {"a = f32[2,2] constant({{1, 3}, {2, 4}})"
     "r = (f32[2,2], s32[2], s32[2]) custom-call(a), custom_call_target=\"LuDecomposition\"",
     "(f32[2,2], s32[2], s32[2]) ({{2, 4}, {0.5, 1}}, {1, 1}, {1, 0})"},
    {"a = f32[2,1] constant({{3}, {4}})"
     "f = (f32[2,1], f32[1]) custom-call(a), custom_call_target=\"Qr\""
     "q = f32[2,1] custom-call(get-tuple-element(f), index=0, get-tuple-element(f), index=1),"
     "    custom_call_target=\"ProductOfElementaryHouseholderReflectors\"",
     "f32[2,1] {{-0.6}, {-0.8}}"},
    {"a = f32[2,2] constant({{2, 1}, {77, 2}})"
     "f = (f32[2,2], f32[2]) custom-call(a), custom_call_target=\"Eigh\","
     "    backend_config=\"0,1,100,1e-6\"  w = get-tuple-element(f), index=1",
     "f32[2] {1, 3}"},
};

TEST_EACH(a_shorthand_has_its_value, values)
{
    ck_assert_str_eq(evaluated(values[_i][0]), values[_i][1]);
}

static const char *const errors[][2] = {
    {ROW "r = f32[1,8] shuffle(x), dimensions={2}, mode=rotate, shifts={1}", "out of range"},
    {ROW "r = f32[8] shuffle(x), dimensions={1}, mode=rotate, shifts={1}",
     "shuffle: the result is f32[1,8], not f32[8]"},
    {ROW IDENTITY "r = f32[1,8] dot-general(x, e, x), " ALONG_ROW, "account for 2 operands, not 3"},
    {ROW IDENTITY
     "s = f32[1,3] constant({{1, 1, 1}})  r = f32[1,8] dot-general(x, e, s), " ALONG_ROW
     ", block_scaling_config={lhs={scale_idx=2}}",
     "f32[1,8] does not divide into the blocks of f32[1,3]"},
    {ROW IDENTITY "r = f32[1,8] dot-general(x, e, x), " ALONG_ROW
                  ", block_scaling_config={lhs={scale_idx=2 twist=1}}",
     "this block scaling or sparsity is not supported"},
    {ROW "r = f32[] custom-call(x, x), custom_call_target=\"TopK\"",
     "TopK: cannot have 2 operands"},
    {ROW "r = f32[1,8] set-dimension-size(x, s32[] constant(7)), dimensions={1}",
     "dynamic dimensions are not supported"},
    {ROW "t = tuple(x)  r = negate(t#1)", "this is no earlier tuple with an element 1"},
    {"r = f32[] negate(t#0)", "this is no earlier tuple with an element 0"},
    {"r = u64[2] rng-get-and-update-state(), delta=4", "keeps no state between runs"},
};

TEST_EACH(a_bad_shorthand_is_refused, errors)
{
    const char *message = test_parse_error(errors[_i][0]);
    ck_assert_msg(strstr(message, errors[_i][1]), "%s", message);
}

static hlo_module *parsed(const char *source, parse_options options)
{
    diagnostic error = {0};
    hlo_module *module =
        parse_module_with(&(source_file){"m", source, strlen(source)}, &options, &error);
    ck_assert_msg(module, "%s", error.message);
    return test_keep(module);
}

static const char *const served[] = {
    ROW "r = f32[3] custom-call(x), custom_call_target=\"TopK\"",
    "func.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
    "  %r = stablehlo.custom_call @ragged_all_to_all(%x) : (tensor<f32>) -> tensor<f32>\n"
    "  return %r : tensor<f32> }",
};

TEST_EACH(a_call_that_the_application_serves_stays_a_call, served)
{
    const parse_options options = {
        .custom_calls = {(const char *[]){"TopK=mine", "ragged_all_to_all=theirs"}, 2}};
    ck_assert_int_eq(test_count(parsed(served[_i], options), HLO_CUSTOM_CALL), 1);
}

static const char *const closures[][2] = {
    {"func.func @main(%w: tensor<9xf32> {jax.const = true}, %x: tensor<f32>) { return }",
     "m:1:17: warning: the first parameter, f32[9], is an array that the function closed over."},
    {"HloModule jit_f\nENTRY main { Arg_0.1 = f32[9] parameter(0)  Arg_1.1 = f32[] parameter(1)"
     "  x.1 = f32[] parameter(2) }",
     "m:2:14: warning: the first 2 parameters are arrays that the function closed over."},
    {"HloModule jit_f\nENTRY main { x.1 = f32[9] parameter(0) }", ""},
    {"HloModule jit_f\nENTRY main { Arg_0.1 = f32[9] parameter(0) }",
     "m:2:14: warning: the first parameter"},
    {"HloModule jit_f\nENTRY main { Arg_0.1 = f32[9] parameter(0)  Arg_1.2 = f32[] parameter(1) }",
     ""},
    {"HloModule cluster_0\nENTRY main { Arg_0.1 = f32[9] parameter(0) }", ""},
};

TEST_EACH(arrays_that_were_closed_over_get_a_warning, closures)
{
    text warnings = {.memory = test_memory()};
    parsed(closures[_i][0], (parse_options){.warnings = &warnings});
    const char *said = text_string(&warnings), *expected = closures[_i][1];
    ck_assert_msg(!strncmp(said, expected, strlen(expected)), "%s", said);
    ck_assert_int_eq(strstr(said, "jax.export") != NULL, *expected != '\0');
}
