/* What the load prepares, and what it leaves to the run. Every program is held to the evaluator. */
#include "tests/support/execute.h"
#include "tests/support/hlo.h"

#include <string.h>

static const preparation *split_of(const execution *run)
{
    return &run->compiled.program.preparations.items[0].split;
}

#define ALL_BUT_THE_FIRST (~UINT64_C(1))
#define ADD "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
#define BY_ROWS "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
#define BY_COLUMNS "lhs_contracting_dims={1}, rhs_contracting_dims={1}"

static execution run_with_weights(const char *hlo, const char *architecture)
{
    execution run = EXECUTE(hlo, .weights = ALL_BUT_THE_FIRST, .architecture = architecture,
                            .whole_numbers = true, .loops = LOOPS_AS_LAUNCHES);
    assert_matches_reference(&run, 1e-2);
    return run;
}

/* clang-format off */
static const struct {
    const char *hlo, *prepared;
    int recipes, launches;
} programs[] = {
    /* A cast that narrows. The transpose is a view, since the depth is last already. */
    {"HloModule m ENTRY e { x = bf16[1,64] parameter(0)  w = f32[24,64] parameter(1)"
     "  t = bf16[64,24] transpose(bf16[24,64] convert(w)), dimensions={1,0}"
     "  ROOT y = bf16[1,24] dot(x, t), " BY_ROWS " }",
     "3072 bytes on the device. The load prepares:\n  bf16[24,64] = convert(w1)\n", 1, 1},

    /* A matrix-vector product gets its depth last, and rows of whole 16 bytes. */
    {"HloModule m ENTRY e { x = f32[1,67] parameter(0)  w = f32[67,9] parameter(1)"
     "  ROOT y = f32[1,9] dot(x, w), " BY_ROWS " }",
     "f32[9,68] = pad(transpose(w1), constant)", 1, 1},

    /* Dequantisation stays in the kernel, which reads its operand in the better order. */
    {"HloModule m ENTRY e { x = f32[1,64] parameter(0)  w = s8[64,8] parameter(1)"
     "  s = f32[8] parameter(2)  b = f32[64,8] broadcast(s), dimensions={1}"
     "  ROOT y = f32[1,8] dot(x, multiply(f32[64,8] convert(w), b)), " BY_ROWS " }",
     "prepares:\n  s8[8,64] = transpose(w1)\n", 1, 1},
    {"HloModule m ENTRY e { x = f32[1,64] parameter(0)  w = s4[64,7] parameter(1)"
     "  ROOT y = f32[1,7] dot(x, f32[64,7] convert(w)), " BY_ROWS " }",
     "224 bytes on the device, with nothing to prepare", 0, 1},

    /* Experts are stacked by where they are put, with no kernel. */
    {"HloModule m ENTRY e { i = s32[] parameter(0)  a = f32[1,8] parameter(1)"
     "  b = f32[1,8] parameter(2)  c = f32[1,8] parameter(3)  zero = s32[] constant(0)"
     "  s = f32[3,8] concatenate(a, b, c), dimensions={0}"
     "  ROOT y = f32[1,8] dynamic-slice(s, i, zero), dynamic_slice_sizes={1,8} }",
     "f32[3,8] = concatenate(w1, w2, w3)", 0, 1},

    /* And by one recipe for all of them, where they need one. */
    {"HloModule m ENTRY e { i = s32[] parameter(0)  a = f32[1,8] parameter(1)"
     "  b = f32[1,8] parameter(2)  c = f32[1,8] parameter(3)  zero = s32[] constant(0)"
     "  s = f16[3,8] convert(concatenate(a, b, c), dimensions={0})"
     "  ROOT y = f16[1,8] dynamic-slice(s, i, zero), dynamic_slice_sizes={1,8} }",
     "f16[3,8] = convert(concatenate(w1, w2, w3))", 1, 1},

    /* Filters get their features last. */
    {"HloModule m ENTRY e { x = f16[2,8,8,32] parameter(0)  w = f16[32,32,3,3] parameter(1)"
     "  ROOT y = f16[2,8,8,32] convolution(x, w), window={size=3x3 pad=1_1x1_1},"
     "    dim_labels=b01f_oi01->b01f }",
     "f16[32,3,3,32] = transpose(w1)", 1, 0},

    /* A low-rank update is merged, and a norm is found once. */
    {ADD "ENTRY e { x = f32[1,16] parameter(0)  w = f32[8,16] parameter(1)"
     "  a = f32[8,2] parameter(2)  b = f32[2,16] parameter(3)"
     "  m = f32[8,16] add(w, f32[8,16] dot(a, b), " BY_ROWS ")"
     "  n = f32[8] reduce(multiply(m, m), f32[] constant(0)), dimensions={1}, to_apply=add"
     "  ROOT y = f32[1,8] multiply(f32[1,8] dot(x, m), " BY_COLUMNS ", f32[1,8] reshape(n)) }",
     "f32[8,16] = add(w1, dot(w2, w3))", 2, 1},

    /* The run rounds the wide product, so the load may not round it again for the sum. */
    {ADD "ENTRY e { x = f32[8,16] parameter(0)  w = s8[8,16] parameter(1)"
     "  s = f32[8] parameter(2)  b = f32[8,16] broadcast(s), dimensions={0}"
     "  m = f32[8,16] multiply(f32[8,16] convert(w), b)"
     "  n = f32[8] reduce(m, f32[] constant(0)), dimensions={1}, to_apply=add"
     "  ROOT y = tuple(add(x, m), n) }",
     "nothing to prepare", 0, 0},

    /* An exact region reads its weight as it stands. */
    {"HloModule m ENTRY e { x = f32[8] parameter(0)  w = f32[8] parameter(1)"
     "  p = f32[8] tanh(w), frontend_attributes={precision=\"exact\"}"
     "  ROOT y = f32[8] add(add(x, w), p) }",
     "nothing to prepare", 0, 0},

    /* A result may depend on weights alone, or be one. */
    {"HloModule m ENTRY e { x = f32[8] parameter(0)  w = f32[8] parameter(1)"
     "  ROOT y = tuple(x, w, exponential(w)) }",
     "f32[8] = exponential(w1)", 1, 0},
};
/* clang-format on */

TEST_EACH(what_depends_only_on_weights_is_prepared, programs)
{
    const char *hlo = programs[_i].hlo;
    if (strncmp(hlo, "HloModule", strlen("HloModule")) != 0)
        hlo = arena_format(test_memory(), "HloModule m\n%s", hlo);
    const execution run = run_with_weights(hlo, "sm_90a");
    const preparation *split = split_of(&run);
    ck_assert_msg(strstr(split->explanation, programs[_i].prepared), "%s", split->explanation);
    ck_assert_int_eq(split->recipes.count, programs[_i].recipes);
    if (programs[_i].launches)
        ck_assert_int_eq(run.total.launches, programs[_i].launches);
}

TEST(weights_are_followed_into_loops_and_branches)
{
    static const char hlo[] =
        "HloModule m\n"
        "odd { s = (f32[1,64], f32[64,64]) parameter(0)  x = get-tuple-element(s), index=0"
        "  w = get-tuple-element(s), index=1  ROOT y = f32[1,64] dot(x, sign(w)), " BY_ROWS " }\n"
        "even { s = (f32[1,64]) parameter(0)  ROOT x = get-tuple-element(s), index=0 }\n"
        "test { s = (f32[3,64,64], s32[], f32[64,64], f32[1,64]) parameter(0)"
        "  i = get-tuple-element(s), index=1  ROOT t = compare(i, s32[] constant(3)), direction=LT "
        "}"
        "body { s = (f32[3,64,64], s32[], f32[64,64], f32[1,64]) parameter(0)"
        "  layers = get-tuple-element(s), index=0  i = get-tuple-element(s), index=1"
        "  w = get-tuple-element(s), index=2  x = get-tuple-element(s), index=3"
        "  zero = s32[] constant(0)  one = s32[] constant(1)"
        "  layer = f32[1,64,64] dynamic-slice(layers, i, zero, zero), dynamic_slice_sizes={1,64,64}"
        "  y = f32[1,64] dot(sign(x), f32[64,64] reshape(layer)), " BY_ROWS
        "  is_odd = compare(i, one), direction=EQ"
        "  z = f32[1,64] conditional(is_odd, tuple(y, w), tuple(y)), true_computation=odd,"
        "    false_computation=even"
        "  ROOT next = tuple(layers, add(i, one), w, z) }\n"
        "ENTRY e { x = f32[1,64] parameter(0)  layers = f32[3,64,64] parameter(1)"
        "  w = f32[64,64] parameter(2)"
        "  end = while(tuple(layers, s32[] constant(0), w, x)), condition=test, body=body"
        "  ROOT y = get-tuple-element(end), index=3 }";
    const execution run = run_with_weights(hlo, NULL);
    const preparation *split = split_of(&run);
    ck_assert_msg(strstr(split->explanation, "f32[3,64,64] = transpose(w1)") &&
                      strstr(split->explanation, "f32[64,64] = transpose(sign(w2))"),
                  "%s", split->explanation);
    ck_assert_int_eq(split->bytes, 4 * 64 * 64 * sizeof(float));
}

TEST_LOOP(a_loop_scans_layers_that_are_narrowed_already, 2)
{
    static const char hlo[] =
        "HloModule m\n"
        "test { s = (s32[], f32[3,16,16], f16[1,16]) parameter(0)"
        "  i = get-tuple-element(s), index=0  ROOT t = compare(i, s32[] constant(3)), direction=LT "
        "}"
        "body { s = (s32[], f32[3,16,16], f16[1,16]) parameter(0)  i = get-tuple-element(s), "
        "index=0"
        "  layers = get-tuple-element(s), index=1  x = get-tuple-element(s), index=2"
        "  zero = s32[] constant(0)"
        "  layer = f32[1,16,16] dynamic-slice(layers, i, zero, zero), dynamic_slice_sizes={1,16,16}"
        "  y = f16[1,16] dot(sign(x), f16[16,16] convert(f32[16,16] reshape(layer))), " BY_ROWS
        "  ROOT next = tuple(add(i, s32[] constant(1)), layers, y) }\n"
        "ENTRY e { x = f16[1,16] parameter(0)  layers = f32[3,16,16] parameter(1)"
        "  end = while(tuple(s32[] constant(0), layers, x)), condition=test, body=body"
        "  ROOT y = get-tuple-element(end), index=2 }";
    const execution run = EXECUTE(hlo, .weights = ALL_BUT_THE_FIRST, .whole_numbers = true,
                                  .loops = _i ? LOOPS_IN_BLOCKS : LOOPS_AS_LAUNCHES);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(split_of(&run)->bytes, 3 * 16 * 16 * sizeof(uint16_t));
}

/* The keys' matrix has another user, which finds it inside the stack. */
TEST(queries_keys_and_values_are_one_product)
{
    static const char hlo[] =
        "HloModule m\n" ADD
        "max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n"
        "ENTRY e { x = f16[128,64] parameter(0)  wq = f16[64,64] parameter(1)"
        "  wk = f16[64,64] parameter(2)  wv = f16[64,64] parameter(3)"
        "  q = f16[128,64] dot(x, wq), " BY_ROWS "  k = f16[128,64] dot(x, wk), " BY_ROWS
        "  v = f16[128,64] dot(x, wv), " BY_ROWS "  s = f32[128,128] dot(q, k), " BY_COLUMNS
        "  top = f32[128] reduce(s, f32[] constant(-inf)), dimensions={1}, to_apply=max"
        "  tops = f32[128,128] broadcast(top), dimensions={0}  e = exponential(subtract(s, tops))"
        "  sum = f32[128] reduce(e, f32[] constant(0)), dimensions={1}, to_apply=add"
        "  sums = f32[128,128] broadcast(sum), dimensions={0}"
        "  y = f16[128,64] dot(f16[128,128] convert(divide(e, sums)), v), " BY_ROWS
        "  ROOT r = tuple(y, wk) }";
    const execution run = EXECUTE(hlo, .weights = ALL_BUT_THE_FIRST, .low = -0.5, .high = 0.5);
    assert_matches_reference(&run, 1e-2);
    ck_assert_str_eq(split_of(&run)->explanation,
                     "24576 bytes on the device. The load prepares:\n"
                     "  f16[192,64] = concatenate(transpose(w1), transpose(w2), transpose(w3))\n");
}

/* It fills the load's first buffer twice, and the small one then starts in the middle of that. */
TEST(a_large_weight_streams_through_both_buffers)
{
    static const char hlo[] =
        "HloModule m ENTRY e { x = f64[5] parameter(0)  w = f64[4500001] parameter(1)"
        "  v = f64[5] parameter(2)  i = s32[5,1] convert(s64[5,1] reshape(s64[5] convert(x)))"
        "  g = f64[5] gather(w, i), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0},"
        "    index_vector_dim=1, slice_sizes={1}"
        "  ROOT y = f64[5] add(g, v) }";
    const hlo_module *places =
        test_parse("ROOT x = f64[5] constant({0, 2097151, 2097152, 4194304, 4500000})");
    const hlo_literal *const inputs[] = {places->entry->root->attributes->literal, NULL, NULL};
    ASSERT_MATCHES_REFERENCE(hlo, 0, .weights = ALL_BUT_THE_FIRST, .inputs = inputs);
}

/* Entries that are only compiled, each on x and a weight w of a megabyte. */
static const preparation *split_entries(const char *first, const char *second)
{
    arena *memory = test_memory();
    const char *const bodies[] = {first, second};
    source_file *sources = NEW_ARRAY(memory, source_file, 2);
    compile_options options = {.name = "both", .pipeline.verify_each = true};
    for (int i = 0; i < 2; i++) {
        const char *hlo = arena_format(
            memory,
            "HloModule m ENTRY e { w = f32[512,512] parameter(0), metadata={op_name=\"w\"} %s }",
            bodies[i]);
        sources[i] = (source_file){"test.hlo", hlo, strlen(hlo)};
        PUSH(memory, &options.entry_names, i ? "second" : "first");
    }
    PUSH(memory, &options.architectures, target_find("sm_80"));
    PUSH(memory, &options.weights.patterns, "w");
    compilation *result = NEW(memory, compilation);
    diagnostic error = {0};
    ck_assert_msg(compile(memory, sources, &options, result, &error), "%s", error.message);
    return &result->program.preparations.items[0].split;
}

#define PREFILL(w) "x = f32[64,512] parameter(1)  ROOT y = f32[64,512] dot(x, " w "), " BY_ROWS
#define DECODE(w) "x = f32[1,512] parameter(1)  ROOT y = f32[1,512] dot(x, " w "), " BY_ROWS

TEST(entries_share_one_form_of_a_weight)
{
    const preparation *split = split_entries(PREFILL("abs(w)"), DECODE("abs(w)"));
    ck_assert_str_eq(split->explanation, "1048576 bytes on the device. The load prepares:\n"
                                         "  f32[512,512] = transpose(abs(w))\n");
}

TEST(work_that_would_leave_two_forms_stays_in_the_run)
{
    const preparation *split = split_entries(PREFILL("tanh(abs(w))"), DECODE("sine(abs(w))"));
    ck_assert_str_eq(split->explanation, "1048576 bytes on the device. The load prepares:\n"
                                         "  f32[512,512] = transpose(abs(w))\n");
}
