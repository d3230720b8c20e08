/* The forms that the gradient of attention takes. */
#include "tests/kernels/attention_examples.h"
#include "tests/support/test.h"

#define UNMASKED                                                                          \
    "yes = pred[] constant(true)  open = pred[B,Q,K] broadcast(yes), dimensions={}  x = " \
    "f32[B,Q,K] copy(s)\n"

/* Under LATE the first queries have no key, so each head is swept twice. */
static const example joined[] = {
    {"bf16", 1, 64, 88, 32, UNMASKED, BACKWARD, "sm_80", 2, 64},
    {"bf16", 2, 197, 197, 32, UNMASKED, BACKWARD, "sm_90a", 2},
    {"bf16", 2, 128, 300, 32, UNMASKED, BACKWARD, "sm_90a", 2},
    {"bf16", 2, 70, 50, 32, CAUSAL, BACKWARD, "sm_80", 2},
    {"f16", 2, 150, 150, 24, WINDOW, BACKWARD, "sm_80", 2},
    {"f16", 1, 140, 140, 16, LATE("-1e9"), BOTH, "sm_80", 3, 128},
    {"f16", 2, 140, 270, 32, LATE("-1e9"), BACKWARD, "sm_90a", 2, 128},
    {"bf16", 1, 100, 150, 128, CAUSAL, BACKWARD, "sm_90a", 2, 128},
    {"f16", 140, 70, 70, 16, WINDOW, BACKWARD, "sm_90a", 2, 64},
    {"f16", 1, 136, 136, 32, CAUSAL, BACKWARD, "sm_120a", 2, .config = "*load=tma*"},
    {"bf16", 1, 70, 150, 16, CAUSAL, BOTH, "sm_90a", 3, .low = 4, .high = 6, .tolerance = 3e-2},
};

TEST_EACH(one_sweep_makes_all_three_gradients, joined)
{
    example of = joined[_i];
    of.is_unpriced = true;
    run_example(&of);
}

static const example wide[] = {
    {"bf16", 1, 70, 70, 256, CAUSAL, BACKWARD, "sm_90a", 3, .config = "*wgmma*warps=4x2*"},
    {"f16", 1, 40, 40, 144, LATE("-1e9"), BACKWARD, "sm_80", 3, .config = "*warps=?x2*"},
};

TEST_EACH(warps_lie_across_the_gradients_of_wide_keys_and_values, wide)
{
    example of = wide[_i];
    of.is_unpriced = true;
    run_example(&of);
}

/* Neither product of the keys' sweep can borrow its values from a score's panel. */
#define UNSHARED                                                                    \
    GRADIENTS "q2 = T[B,Q,D] parameter(4)  g2 = T[B,Q,D] parameter(5)\n"            \
              "dk2 = T[B,K,D] dot(u, q2), lhs_batch_dims={0}, rhs_batch_dims={0}, " \
              "lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"                \
              "dv2 = T[B,K,D] dot(w, g2), lhs_batch_dims={0}, rhs_batch_dims={0}, " \
              "lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"                \
              "ROOT r = (T[B,K,D], T[B,K,D]) tuple(dk2, dv2) }"

TEST(a_sweep_may_load_six_operands_by_tma)
{
    arena *memory = arena_create();
    execution run = EXECUTE(spell(memory, &(example){"bf16", 1, 136, 136, 64, CAUSAL, UNSHARED}),
                            .architecture = "sm_90a", .config = "*wgmma*");
    ck_assert_int_eq(LAST(&run.program->kernels)->tensor_maps.count, 6);
    assert_matches_reference(&run, 1e-2);
    execution_release(&run);
    arena_destroy(memory);
}

/* As JAX makes it where the scores are asked for in f32. */
#define IN_F32(shape, name)                                                             \
    GRADIENTS "k2 = f32[K,B,D] convert(k)  q2 = f32[B,Q,D] convert(q)\n"                \
              "dq2 = f32[B,Q,D] dot(dqk, k2), lhs_batch_dims={0}, rhs_batch_dims={1}, " \
              "lhs_contracting_dims={2}, rhs_contracting_dims={0}\n"                    \
              "dk2 = f32[B,K,D] dot(dqk, q2), lhs_batch_dims={0}, rhs_batch_dims={0}, " \
              "lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"                    \
              "ROOT r = (" shape ", f32[B,K,D]) tuple(" name ", dk2) }"
#define UNROUNDED                                                                      \
    "v2 = f32[B,K,D] convert(v)  ROOT r = f32[B,Q,D] dot(p, v2), lhs_batch_dims={0}, " \
    "rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1} }"

/* tf32 would be ten times further off. */
static const example in_two_parts[] = {
    {"bf16", 1, 150, 150, 96, CAUSAL, IN_F32("f32[B,Q,D]", "dq2"), "sm_90a", 3, .tolerance = 2e-5},
    {"bf16", 1, 150, 150, 96, CAUSAL, IN_F32("f32[B,Q,D]", "dq2"), "sm_80", 3, .tolerance = 2e-5},
    {"bf16", 1, 130, 260, 64, CAUSAL, UNROUNDED, "sm_90a", 1, .tolerance = 2e-5,
     .config = "*lookahead=1*"},
    {"bf16", 1, 96, 96, 256, CAUSAL, IN_F32("T[B,D,K]", "dv"), "sm_90a", 2,
     .config = "*wgmma*warps=4x2*", .is_unpriced = true},
};

TEST_EACH(weights_in_f32_meet_values_in_bf16_as_two_parts, in_two_parts)
{
    run_example(&in_two_parts[_i]);
}

static int count_kernels(example of)
{
    arena *memory = arena_create();
    execution run =
        compile_for_test(spell(memory, &of), (execute_options){.architecture = "sm_90a"});
    const int count = run.program->kernels.count;
    execution_release(&run);
    arena_destroy(memory);
    return count;
}

TEST(one_sweep_is_chosen_where_the_heads_fill_the_device)
{
    ck_assert_int_eq(count_kernels((example){"bf16", 1056, 256, 256, 64, CAUSAL, BACKWARD}), 2);
    ck_assert_int_eq(count_kernels((example){"bf16", 8, 4096, 4096, 64, CAUSAL, BACKWARD}), 3);
}

#define MASKED_BIAS                                                                          \
    LOW("-1e9")                                                                              \
    SHIFTED("last", "i", "-3")                                                               \
    "bias = T[Q,K] parameter(3)  wide = f32[Q,K] convert(bias)\n"                            \
    "biases = f32[B,Q,K] broadcast(wide), dimensions={1,2}  y = f32[B,Q,K] add(s, biases)\n" \
    "open = pred[B,Q,K] compare(j, last), direction=LT  x = f32[B,Q,K] select(open, y, low)\n"

#define OF_BIAS(terms)                                                      \
    GRADIENTS_FROM("4")                                                     \
    "db = f32[Q,K] reduce(" terms ", zero), dimensions={0}, to_apply=sum\n" \
    "narrow = T[Q,K] convert(db)  ROOT r = (T[B,Q,D], T[Q,K]) tuple(dq, narrow) }"

static const example biased[] = {
    {"f16", 3, 75, 141, 16, MASKED_BIAS, OF_BIAS("dx"), "sm_80", 3},
    {"f16", 3, 136, 200, 16, MASKED_BIAS, OF_BIAS("dx"), "sm_90a", 3},
    {"f16", 2, 72, 136, 16, MASKED_BIAS, OF_BIAS("ds"), "sm_90a", 3},
    {"f16", 19, 49, 49, 16, LOADED_BIAS, OF_BIAS("dx"), "sm_90a", 3, .config = "*wgmma*split-k*"},
    {"f16", 19, 20, 30, 16, LOADED_BIAS, OF_BIAS("dx"), "sm_80", 3, .config = "*split-k*"},
};

TEST_EACH(a_shared_bias_has_its_gradient_summed_in_the_sweep, biased)
{
    run_example(&biased[_i]);
}

TEST(the_gradient_of_a_bias_stores_no_scores)
{
    arena *memory = arena_create();
    const example of = {"bf16", 16, 2048, 2048, 64, LOADED_BIAS, OF_BIAS("dx")};
    execution run =
        compile_for_test(spell(memory, &of), (execute_options){.architecture = "sm_90a"});
    ck_assert_int_le(run.program->workspace_bytes, INT64_C(64) * of.batch * of.queries);
    execution_release(&run);
    arena_destroy(memory);
}
