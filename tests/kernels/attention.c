#include "schedule/explain.h"
#include "schedule/workspace.h"
#include "tests/kernels/attention_examples.h"
#include "tests/support/test.h"

#include <math.h>
#include <string.h>

static const example examples[] = {
    {"bf16", 2, 70, 90, 32, PLAIN, FORWARD, "sm_80", 1},
    {"bf16", 1, 150, 150, 24, CAUSAL, FORWARD, "sm_90a", 1, 128},
    {"f16", 1, 140, 140, 16, LATE("-1e9"), FORWARD, "sm_80", 1, 128},
    {"f16", 1, 100, 270, 16, LATE("-1e9"), FORWARD, "sm_90a", 1},
    {"f16", 1, 70, 70, 16, LATE("-inf"), FORWARD, "sm_90a", 1},
    {"f16", 1, 20, 40, 16, LATE("-inf"), ZEROED("l"), "sm_80", 1},
    {"f16", 1, 40, 40, 16, LATE("-inf"), ZEROED("l2"), "sm_90a", 1},
    {"bf16", 2, 1, 300, 16, LENGTHS, ZEROED("l2"), "sm_80", 1},
    {"bf16", 1, 8, 20, 16, PLAIN, DAMPED, "sm_80", 1},
    {"f32", 2, 150, 150, 48, WINDOW, FORWARD, "sm_80", 1},
    {"f16", 1, 80, 140, 13, ADDED_AND_CAPPED, FORWARD, "sm_90a", 1},
    {"f16", 1, 80, 200, 16, TWO_MASKS, FORWARD, "sm_80", 1},
    {"f16", 4, 1, 600, 32, LENGTHS, FORWARD, "sm_80", 1},
    {"bf16", 3, 12, 400, 16, LENGTHS, FORWARD, "sm_90a", 1},
    {"f16", 1, 140, 140, 16, LATE("-1e9"), BACKWARD, "sm_80", 3},
    {"f16", 1, 136, 136, 16, CAUSAL, BOTH, "sm_90a", 4},
    {"f16", 1, 70, 70, 16, LATE("-inf"), SAFE_BY_ALL, "sm_80", 1},
    {"bf16", 1, 70, 70, 16, LATE("-inf"), SAFE_BY_ANY, "sm_90a", 1},
    {"f16", 1, 40, 40, 16, CAUSAL, IF_ANY_IS_HIGH, "sm_80", 1},
    {"bf16", 2, 70, 70, 16, LATE("-inf"), SINKS("1"), "sm_90a", 1, .sinks = 1},
    {"bf16", 2, 2, 300, 16, LENGTHS, SINKS("3"), "sm_80", 1, .sinks = 3},
    {"f16", 1, 40, 40, 16, PLAIN, SINKS("1"), "sm_80", 3, .sinks = 1},

    {"f16", 256, 5, 5, 16, CAUSAL, FORWARD, "sm_90a", 1},
    {"f16", 2, 40, 72, 16, CAUSAL, EXTREMES, "sm_80", 1},

    /* The weights are wanted too, so a second sweep stores them. */
    {"f16", 1, 40, 40, 16, CAUSAL, "ROOT r = (T[B,Q,D], T[B,Q,K]) tuple(out, w) }", "sm_80", 2},
};

TEST_EACH(attention_agrees_with_the_reference, examples)
{
    run_example(&examples[_i]);
}

/* More tiles than blocks. Under LATE, the first tile of each member is swept twice. */
static const example configured[] = {
    {"f16", 70, 72, 144, 16, LATE("-1e9"), FORWARD, "sm_90a", 1, .config = "*tile=64x*lookahead=1"},
    {"bf16", 1, 250, 520, 16, WINDOW, FORWARD, "sm_90a", 1,
     .config = "*tile=128x*lookahead=1 ping-pong=1"},
    {"bf16", 1, 200, 200, 16, CAUSAL, FORWARD, "sm_90a", 1, .config = "*tile=192x*ping-pong=1"},
    {"bf16", 2, 64, 1100, 16, LATE("-1e9"), FORWARD, "sm_90a", 1, .config = "*wgmma*split-k=4"},
    {"f16", 3, 3, 1030, 16, LENGTHS, FORWARD, "sm_80", 1, .config = "*16x32*split-k=8"},
    {"bf16", 1, 1, 1030, 32, PLAIN, SINKS("1"), "sm_90a", 1, .sinks = 1,
     .config = "*16x32*split-k=8"},
    {"bf16", 2, 64, 136, 16, LOADED_BIAS, FORWARD, "sm_90a", 1},
    {"bf16", 2, 72, 72, 16, LOADED_BIAS, BIAS_BACKWARD, "sm_90a", 5},
    {"f16", 2, 40, 40, 16, LOADED_BIAS, BIAS_BACKWARD, "sm_80", 5},
    {"f16", 1, 70, 90, 16, CAPPED, FORWARD, "sm_90a", 1, .low = -4, .high = 4, .tolerance = 6e-3},
    {"bf16", 1, 40, 70, 576, PLAIN, LATENT, "sm_90a", 1},
    {"bf16", 1, 20, 40, 576, PLAIN, LATENT, "sm_80", 1},

    /* Raised scores make the maximum outrun its slack. sm_110a has twenty multiprocessors. */
    {"bf16", 1, 270, 300, 32, CAUSAL, FORWARD, "sm_100a", 1, .config = "*tcgen05 tile=256x*"},
    {"f16", 1, 130, 300, 16, SELECTED_THEN_RAISED, FORWARD, "sm_100a", 3,
     .config = "*tcgen05 tile=256x*"},
    {"f16", 1, 40, 300, 16, SELECTED_THEN_RAISED, FORWARD, "sm_100a", 3, .config = "*tcgen05*"},
    {"bf16", 22, 40, 144, 16, LATE("-1e9"), FORWARD, "sm_110a", 1, .config = "*tcgen05*"},
    {"bf16", 2, 72, 72, 16, LOADED_BIAS, BIAS_BACKWARD, "sm_103a", 5, .config = "*tcgen05*"},
    {"f16", 1, 136, 136, 16, CAUSAL, BOTH, "sm_120a", 4, .config = "*load=tma*"},
};

TEST_EACH(each_configuration_agrees_with_the_reference, configured)
{
    run_example(&configured[_i]);
}

/* From 2^41 scores to 2^48, the most that a shape may have. */
static const example longest[] = {
    {"bf16", 32, 1 << 18, 1 << 18, 16, CAUSAL, FORWARD, "sm_90a", 1},
    {"bf16", 1, 1 << 24, 1 << 24, 16, WINDOW, FORWARD, "sm_80", 1},
    {"f16", 3, 3000017, 5000011, 16, CAUSAL, BACKWARD, "sm_80", 3},
};

TEST_EACH(any_number_of_scores_stays_out_of_memory, longest)
{
    const example *of = &longest[_i];
    arena *memory = arena_create();
    execution run =
        compile_for_test(spell(memory, of), (execute_options){.architecture = of->architecture});
    ck_assert_int_le(run.program->kernels.count, of->most_launches);
    ck_assert_int_le(run.program->workspace_bytes, INT64_C(64) * of->batch * of->queries);
    execution_release(&run);
    arena_destroy(memory);
}

static const example overtaken[] = {
    {"bf16", 1, 200, 200, 16, ADDED, FORWARD, "sm_80", 1, .low = -200, .high = 200},
    {"bf16", 1, 512, 512, 16, ADDED, FORWARD, "sm_90a", 3, .low = -200, .high = 200},
    {"f16", 1, 200, 200, 16, ADDED_THEN_RAISED, FORWARD, "sm_90a", 2},
    {"f16", 1, 512, 512, 16, SELECTED_THEN_RAISED, FORWARD, "sm_80", 3},
    {"f16", 1, 512, 512, 16, ADDED_THEN_RAISED, BACKWARD, "sm_80", 5},
};

TEST_EACH(a_score_can_overtake_a_finite_filler, overtaken)
{
    run_example(&overtaken[_i]);
}

/* Of the 8 by 8 tiles, 36 are on the diagonal or under it. */
TEST_LOOP(an_added_mask_skips_steps_when_the_scores_are_far_from_its_filler, 3)
{
    example added = {
        "bf16",  1, 512, 512, 16, _i == 2 ? ADDED_IN_BF16 : ADDED, _i ? BACKWARD : FORWARD,
        "sm_80", 5};
    const int64_t skipping = run_example(&added).bytes_requested;
    added.mask = ADDED_THEN_RAISED;
    ck_assert_int_lt(skipping, 0.8 * run_example(&added).bytes_requested);
}

static const example out_of_range[] = {
    {"f16", 1, 40, 200, 16, PLAIN, MAGNIFIED, "sm_80", 2},
    {"f16", 1, 40, 40, 16, PEAKED, RENORMALISED, "sm_90a", 2},
    {"bf16", 1, 40, 40, 16, PEAKED, RENORMALISED, "sm_90a", 1},
};

TEST_EACH(weights_are_narrowed_after_the_division_where_f16_needs_that, out_of_range)
{
    run_example(&out_of_range[_i]);
}

/* The last has a sweep that does not fit in shared memory. */
static const example copied[] = {
    {"bf16", 1, 70, 90, 32, ENORMOUS("multiply", "3e9"), SQUARED, "sm_90a", 3},
    {"bf16", 1, 70, 90, 32, ENORMOUS("divide", "3e-9"), SQUARED, "sm_80", 3},
    {"bf16", 1, 70, 90, 32, GROWING, SQUARED, "sm_80", 3, .low = -2, .high = 2},
    {"f32", 1, 512, 512, 8, CAUSAL, COUNTED_BACKWARD, "sm_90a", 4},
    {"f32", 1, 64, 64, 128, CAUSAL, COUNTED_BACKWARD, "sm_80", 9},
    {"f32", 1, 128, 128, 128, CAUSAL, COUNTED_BACKWARD, "sm_80", 9},
};

TEST_EACH(every_user_of_the_scores_sees_the_same_ones, copied)
{
    run_example(&copied[_i]);
}

#define BY_LOG_OF_SUM                                                                            \
    "finite = pred[B,Q] is-finite(m)  zeros = f32[B,Q] broadcast(zero), dimensions={}\n"         \
    "m2 = f32[B,Q] select(finite, m, zeros)  ms2 = f32[B,Q,K] broadcast(m2), dimensions={0,1}\n" \
    "d2 = f32[B,Q,K] subtract(x, ms2)  e2 = f32[B,Q,K] exponential(d2)\n"                        \
    "l2 = f32[B,Q] reduce(e2, zero), dimensions={2}, to_apply=sum  log = f32[B,Q] log(l2)\n"     \
    "both = f32[B,Q] add(log, m2)  spread = f32[B,Q,K] broadcast(both), dimensions={0,1}\n"      \
    "d3 = f32[B,Q,K] subtract(x, spread)  p2 = f32[B,Q,K] exponential(d3)\n"                     \
    "w2 = T[B,Q,K] convert(p2)\n" WEIGHTED_BY("w2")

TEST(a_softmax_that_cannot_run_online_takes_more_sweeps)
{
    arena *memory = arena_create();
    example of = {"bf16", 32, 2048, 2048, 64, CAUSAL, BY_LOG_OF_SUM, "sm_90a", 3};
    execution run =
        compile_for_test(spell(memory, &of), (execute_options){.architecture = "sm_90a"});
    ck_assert_int_le(run.program->workspace_bytes, INT64_C(64) * of.batch * of.queries);
    execution_release(&run);
    arena_destroy(memory);
    run_example(
        &(example){"bf16", 2, 70, 90, 16, CAUSAL, BY_LOG_OF_SUM, "sm_90a", 3, .is_unpriced = true});
}

/* The gradient of the scores sums to 0 over the keys, or else their mean gets into that of the
 * queries. */
TEST_LOOP(a_gradient_is_right_for_keys_and_values_that_are_off_centre, 2)
{
    run_example(&(example){"bf16", 1, 70, 150, 16, CAUSAL, BOTH, _i ? "sm_90a" : "sm_80", 4,
                           .low = 4, .high = 6, .tolerance = 3e-2});
}

/* The first is too small for tf32, and the second too thin. In the third, truncating the weights or
 * the values would take 5e-4 from each result. The last has too few features for its scores to be
 * in tf32, which would move them by 0.1. */
static const example in_f32[] = {
    {"f32", 1, 70, 90, 32, CAUSAL, FORWARD, "sm_80", 4, .tolerance = 1e-6},
    {"f32", 8, 2, 2048, 64, PLAIN, FORWARD, "sm_80", 5, .tolerance = 1e-6},
    {"f32", 1, 128, 512, 32, PLAIN, FORWARD, "sm_90a", 1, .low = 1, .high = 2, .tolerance = 6e-5},
    {"f32", 1, 512, 512, 8, PLAIN, FORWARD, "sm_80", 1, .low = 30, .high = 32, .tolerance = 6e-4},
};

TEST_EACH(f32_is_exact_or_else_rounded_to_tf32, in_f32)
{
    run_example(&in_f32[_i]);
}

/* Of the 4 by 4 tiles, a window leaves the diagonal and those just under it. */
TEST(steps_that_the_mask_closes_are_not_loaded)
{
    const hlo2ptx_sim_counters total =
        run_example(&(example){"f16", 1, 256, 256, 16, WINDOW, FORWARD, "sm_80", 1});
    const int panel_bytes = 64 * 16 * 2;
    ck_assert_int_eq(total.bytes_requested, (4 + 2 * 7) * panel_bytes + 256 * 16 * 2);
}

TEST(decoding_shares_the_keys_among_blocks)
{
    arena *memory = arena_create();
    execution run =
        compile_for_test(spell(memory, &(example){"bf16", 8, 4, 8192, 128, PLAIN, FORWARD}),
                         (execute_options){.architecture = "sm_90a"});
    ck_assert_int_ge(LAST(&run.program->kernels)->blocks, 132);
    execution_release(&run);
    arena_destroy(memory);
}

/* A cache of codes, which may lie in pages, with a scale for each key. */
#define QUANTISED(type, cache, pages)                                                         \
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"      \
    "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n" \
    "ENTRY main { q = bf16[$B,$Q,$D] parameter(0)  scales = bf16[$B,$K] parameter(1)\n"       \
    "kc = " type cache " parameter(2)  vc = " type cache " parameter(3)\n" pages              \
    "spread = bf16[$B,$K,$D] broadcast(scales), dimensions={0,1}\n"                           \
    "kw = bf16[$B,$K,$D] convert(kq)  k = bf16[$B,$K,$D] multiply(kw, spread)\n"              \
    "vw = bf16[$B,$K,$D] convert(vq)  v = bf16[$B,$K,$D] multiply(vw, spread)\n"              \
    "zero = f32[] constant(0)  least = f32[] constant(-inf)\n"                                \
    "x = f32[$B,$Q,$K] dot(q, k), lhs_batch_dims={0}, rhs_batch_dims={0}, "                   \
    "lhs_contracting_dims={2}, rhs_contracting_dims={2}\n"                                    \
    "m = f32[$B,$Q] reduce(x, least), dimensions={2}, to_apply=most\n"                        \
    "ms = f32[$B,$Q,$K] broadcast(m), dimensions={0,1}  d = f32[$B,$Q,$K] subtract(x, ms)\n"  \
    "e = f32[$B,$Q,$K] exponential(d)  l = f32[$B,$Q] reduce(e, zero), dimensions={2}, "      \
    "to_apply=sum\n"                                                                          \
    "ls = f32[$B,$Q,$K] broadcast(l), dimensions={0,1}  p = f32[$B,$Q,$K] divide(e, ls)\n"    \
    "w = bf16[$B,$Q,$K] convert(p)\n"                                                         \
    "ROOT r = bf16[$B,$Q,$D] dot(w, v), lhs_batch_dims={0}, rhs_batch_dims={0}, "             \
    "lhs_contracting_dims={2}, rhs_contracting_dims={1} }"
#define WHOLE(type) "kq = " type "[$B,$K,$D] copy(kc)  vq = " type "[$B,$K,$D] copy(vc)\n"
#define PAGE(name)                                                             \
    name "p = s8[2,5,16,64] gather(" name "c, table), offset_dims={2,3}, "     \
         "collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=2, " \
         "slice_sizes={1,16,64}  " name "q = s8[2,80,64] reshape(" name "p)\n"

static const char *const quantised[] = {
    QUANTISED("s8", "[$B,$K,$D]", WHOLE("s8")),
    QUANTISED("f8e4m3fn", "[$B,$K,$D]", WHOLE("f8e4m3fn")),
    QUANTISED("s8", "[3,16,64]", "table = s32[2,5,1] parameter(4)\n" PAGE("k") PAGE("v")),
};

TEST_EACH(a_quantised_cache_is_converted_in_registers, quantised)
{
    arena *memory = arena_create();
    execution run = EXECUTE(test_fill(memory, quantised[_i], "BQKD", "2", "12", "80", "64"),
                            .architecture = _i ? "sm_90a" : "sm_80", .config = "*columns=raw*");
    assert_matches_reference(&run, 3e-2);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
    arena_destroy(memory);
}

static bool copies_int8_cache(const char *queries)
{
    arena *memory = arena_create();
    execution run =
        compile_for_test(test_fill(memory, quantised[0], "BQKD", "64", queries, "4096", "128"),
                         (execute_options){.architecture = "sm_90a"});
    const bool copies = run.program->kernels.count > 1;
    execution_release(&run);
    arena_destroy(memory);
    return copies;
}

TEST(a_quantised_cache_is_copied_only_for_many_queries)
{
    ck_assert(!copies_int8_cache("128"));
    ck_assert(copies_int8_cache("512"));
}

/* A thread has so many of their elements that it takes them in several trips. */
static const char *const computing[][2] = {
    {"sm_90a", "*wgmma tile=128x*"}, {"sm_90a", "*wgmma tile=64x*"}, {"sm_80", NULL}};

TEST_EACH(queries_are_computed_where_they_are_used, computing)
{
    const char *hlo =
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
        "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n"
        "ENTRY main { p = bf16[150,80] parameter(0)  k = bf16[72,80] parameter(1)"
        "  v = bf16[72,16] parameter(2)  zero = f32[] constant(0)  least = f32[] constant(-inf)"
        "  q = bf16[150,80] abs(p)"
        "  x = f32[150,72] dot(q, k), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
        "  m = f32[150] reduce(x, least), dimensions={1}, to_apply=most"
        "  ms = f32[150,72] broadcast(m), dimensions={0}  d = f32[150,72] subtract(x, ms)"
        "  e = f32[150,72] exponential(d)  l = f32[150] reduce(e, zero), dimensions={1}, "
        "to_apply=sum"
        "  ls = f32[150,72] broadcast(l), dimensions={0}  n = f32[150,72] divide(e, ls)"
        "  w = bf16[150,72] convert(n)"
        "  ROOT r = bf16[150,16] dot(w, v), lhs_contracting_dims={1}, rhs_contracting_dims={0} }";
    execution run = EXECUTE(hlo, .architecture = computing[_i][0], .config = computing[_i][1],
                            .low = -1, .high = 1);
    assert_matches_reference(&run, 1e-2);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

/* One query is too few for tf32, but these need none. */
TEST(queries_and_keys_that_were_widened_are_multiplied_as_they_were)
{
    execution run = EXECUTE(
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
        "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n"
        "ENTRY main { q = bf16[1,32] parameter(0)  k = bf16[32,200] parameter(1)"
        "  v = bf16[200,32] parameter(2)  zero = f32[] constant(0)  least = f32[] constant(-inf)"
        "  wide_q = f32[1,32] convert(q)  wide_k = f32[32,200] convert(k)"
        "  turned = f32[200,32] transpose(wide_k), dimensions={1,0}"
        "  x = f32[1,200] dot(wide_q, turned), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
        "  m = f32[1] reduce(x, least), dimensions={1}, to_apply=most"
        "  ms = f32[1,200] broadcast(m), dimensions={0}  d = f32[1,200] subtract(x, ms)"
        "  e = f32[1,200] exponential(d)  l = f32[1] reduce(e, zero), dimensions={1}, to_apply=sum"
        "  ls = f32[1,200] broadcast(l), dimensions={0}  p = f32[1,200] divide(e, ls)"
        "  w = bf16[1,200] convert(p)"
        "  ROOT r = bf16[1,32] dot(w, v), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        .low = -1, .high = 1);
    assert_matches_reference(&run, 1e-2);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

TEST(scores_that_are_stored_come_with_a_reason_and_a_warning)
{
    arena *memory = arena_create();
    execution run = compile_for_test(
        spell(memory, &(example){"bf16", 1, 1 << 18, 1 << 18, 640, PLAIN, FORWARD}),
        (execute_options){0});
    text out = {.memory = memory};
    explain_plan(run.program, &(pass_options){run.program->target}, &out);
    ck_assert_ptr_nonnull(
        strstr(text_string(&out), "not fused as attention: a head has more than 576"));
    const char *warning = describe_oversized_workspace(memory, run.program);
    ck_assert_ptr_nonnull(warning);
    ck_assert_ptr_nonnull(strstr(warning, "no GPU of sm_80"));
    ck_assert_ptr_nonnull(strstr(warning, "262144,262144]"));
    execution_release(&run);
    arena_destroy(memory);
}

/* As torch.export writes it. */
TEST(attention_that_is_spelled_in_f32_multiplies_in_its_own_type)
{
    execution run = EXECUTE(
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
        "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n"
        "ENTRY main { q = f16[40,32] parameter(0)  k = f16[40,32] parameter(1)"
        "  v = f16[40,32] parameter(2)  zero = f32[] constant(0)  least = f32[] constant(-inf)"
        "  c = f32[] constant(0.42)  cs = f32[40,32] broadcast(c), dimensions={}"
        "  q2 = f32[40,32] convert(q)  k2 = f32[40,32] convert(k)  v2 = f32[40,32] convert(v)"
        "  q3 = f32[40,32] multiply(q2, cs)  k3 = f32[40,32] multiply(k2, cs)"
        "  x = f32[40,40] dot(q3, k3), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
        "  m = f32[40] reduce(x, least), dimensions={1}, to_apply=most"
        "  ms = f32[40,40] broadcast(m), dimensions={0}  d = f32[40,40] subtract(x, ms)"
        "  e = f32[40,40] exponential(d)  l = f32[40] reduce(e, zero), dimensions={1}, to_apply=sum"
        "  ls = f32[40,40] broadcast(l), dimensions={0}  p = f32[40,40] divide(e, ls)"
        "  o = f32[40,32] dot(p, v2), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  ROOT r = f16[40,32] convert(o) }",
        .low = -1, .high = 1);
    assert_matches_reference(&run, 2e-3);
    ck_assert_int_eq(run.total.launches, 1);
    ck_assert_ptr_null(strstr(run.ptx, "tf32"));
    execution_release(&run);
}

/* The attention kernel approximates freely. */
TEST(a_function_that_asks_for_accuracy_is_not_taken_in)
{
    arena *memory = arena_create();
    static const char accurate[] = "x = f32[B,Q,K] tanh(s), result_accuracy={mode=highest}\n";
    execution run = compile_for_test(
        spell(memory, &(example){"f16", 1, 64, 64, 16, accurate, FORWARD}), (execute_options){0});
    ck_assert_ptr_null(strstr(run.ptx, "attention"));
    execution_release(&run);
    run = compile_for_test(spell(memory, &(example){"f16", 1, 64, 64, 16, PLAIN, FORWARD}),
                           (execute_options){0});
    ck_assert_ptr_nonnull(strstr(run.ptx, "attention"));
    execution_release(&run);
    arena_destroy(memory);
}
