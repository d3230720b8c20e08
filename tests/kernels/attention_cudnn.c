#include "tests/support/execute.h"
#include "tests/support/test.h"

#include <math.h>

#define CUDNN(target, dot)                                                                    \
    ", custom_call_target=\"__cudnn$fmha" target "\", backend_config={\"fmha_scale\": 0.25, " \
    "\"mask_type\": \"NO_MASK\", \"" dot "\": {\"lhs_batch_dimensions\": [\"0\", \"1\"]}}\n"
#define CUDNN_FORWARD                                                                             \
    "ENTRY e { q = bf16[1,1,64,16] parameter(0)  k = bf16[1,1,64,16] parameter(1)"                \
    "  v = bf16[1,1,64,16] parameter(2)  g = bf16[1,1,64,16] parameter(3)"                        \
    "  f = (bf16[1,1,64,16], f32[1,1,64], u8[0]) custom-call(q, k, v)" CUDNN(                     \
        "Softmax",                                                                                \
        "bmm1_dot_dimension_numbers") "  o = bf16[1,1,64,16] get-tuple-element(f), index=0  l = " \
                                      "f32[1,1,64] get-tuple-element(f), index=1"
#define CUDNN_QUERY_GRADIENT(name, keys, k, v)                                                \
    "  all_" name " = (bf16[1,1,64,16], bf16[1,1," keys ",16], bf16[1,1," keys ",16], u8[0])" \
    " custom-call(q, " k ", " v                                                               \
    ", l, g, o)" CUDNN("SoftmaxBackward", "bmm2_grad_gemm2_dot_dimension_numbers") name       \
        " = bf16[1,1,64,16] get-tuple-element(all_" name "), index=0"

/* The first feature of the keys is the same in all of them, and so has no gradient. */
TEST(a_cudnn_gradient_is_right_for_keys_and_values_that_are_off_centre)
{
    arena *memory = arena_create();
    hlo_literal *keys =
        hlo_literal_create(memory, hlo_array_shape(memory, HLO_BF16, HLO_LIST(1, 1, 64, 16)));
    for (int i = 0; i < 64 * 16; i++)
        hlo_literal_set_real(keys, i, i % 16 ? sin(i) / 4 : 4);
    execution run =
        EXECUTE(CUDNN_FORWARD CUDNN_QUERY_GRADIENT("dq", "64", "k",
                                                   "v") " ROOT r = bf16[1,1,64,16] copy(dq) }",
                .inputs = (const hlo_literal *[]){NULL, keys, NULL, NULL}, .low = 4, .high = 6);
    for (int query = 0; query < 64; query++)
        ck_assert_double_eq_tol(hlo_literal_real(run.results[0], 16 * query), 0, 0.02);
    ck_assert_int_le(run.total.launches, 3);
    execution_release(&run);
    arena_destroy(memory);
}

/* Ring attention gives each call a part of the keys, with the result and the logsumexp of all. */
TEST(cudnn_gradients_over_parts_of_the_keys_add_up)
{
#define HALF(name, of, range) \
    "  " name " = bf16[1,1,32,16] slice(" of "), slice={[0:1],[0:1],[" range "],[0:16]}"
    execution run = EXECUTE(
        CUDNN_FORWARD HALF("k0", "k", "0:32") HALF("v0", "v", "0:32") HALF("k1", "k", "32:64")
            HALF("v1", "v", "32:64") CUDNN_QUERY_GRADIENT("whole", "64", "k", "v")
                CUDNN_QUERY_GRADIENT("first", "32", "k0", "v0") CUDNN_QUERY_GRADIENT(
                    "second", "32", "k1", "v1") "  both = bf16[1,1,64,16] add(first, second)  ROOT "
                                                "r = bf16[1,1,64,16] subtract(both, whole) }",
        .low = -1, .high = 1);
    for (int i = 0; i < 64 * 16; i++)
        ck_assert_double_eq_tol(hlo_literal_real(run.results[0], i), 0, 2e-3);
    execution_release(&run);
}
