/* Statistics of heads that no product has taken: those of keys ride with the update of the cache,
 * and those of queries in attention. Inputs are whole numbers, so that their sums are exact. */
#include "kernel/attention/match.h"
#include "kernel/layout.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#define REDUCERS                                                                       \
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }" \
    "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }"

/* From `x` of [$B, $G, $D]: the statistic `s` of each head, and the heads, scaled and then rotated,
 * as `h`. */
#define NORMALISED                                                                                \
    "  zero = f32[] constant(0)  wide = f32[$B,$G,$D] convert(x)  squares = multiply(wide, wide)" \
    "  s = f32[$B,$G] reduce(squares, zero), dimensions={2}, to_apply=sum  r = rsqrt(s)"          \
    "  rs = f32[$B,$G,$D] broadcast(r), dimensions={0,1}  n = multiply(wide, rs)"                 \
    "  low = f32[$B,$G,$H] slice(n), slice={[0:$B], [0:$G], [0:$H]}"                              \
    "  high = f32[$B,$G,$H] slice(n), slice={[0:$B], [0:$G], [$H:$D]}  minus = negate(high)"      \
    "  turned = f32[$B,$G,$D] concatenate(minus, low), dimensions={2}  both = add(n, turned)"     \
    "  h = bf16[$B,$G,$D] convert(both)"

typedef struct {
    const char *batch, *heads, *size, *half, *architecture, *config;
} sizes;

static execution run_with(const char *pattern, const sizes *each)
{
    execution run = EXECUTE(
        test_fill(test_memory(), pattern, "BGDH", each->batch, each->heads, each->size, each->half),
        each->architecture, .config = each->config, .low = -3, .high = 3, .whole_numbers = true);
    assert_matches_reference(&run, 2e-2);
    return run;
}

static const sizes keys[] = {
    {"1", "8", "128", "64", "sm_90a"},
    {"5", "3", "96", "48", "sm_80"},
    {"2", "4", "256", "128", "sm_90a"},
};

TEST_EACH(a_norm_stores_its_heads_and_their_scales_in_caches, keys)
{
    execution run = run_with(
        "HloModule m, input_output_alias={ {0}: (0, {}, may-alias), {1}: (1, {}, may-alias) "
        "}" REDUCERS "put { a = bf16[] parameter(0)  ROOT b = bf16[] parameter(1) }"
        "ENTRY e { cache = bf16[$B,24,$G,$D] parameter(0)  scales = f32[$B,600,$G] parameter(1)"
        "  x = bf16[$B,$G,$D] parameter(2)  at = s32[$B,1] parameter(3)  i = s32[] "
        "parameter(4)" NORMALISED
        "  new = bf16[$B,24,$G,$D] scatter(cache, at, h), update_window_dims={1,2},"
        "    inserted_window_dims={1}, scatter_dims_to_operand_dims={1}, input_batching_dims={0},"
        "    scatter_indices_batching_dims={0}, index_vector_dim=1, to_apply=put"
        "  line = f32[$B,1,$G] reshape(s)  none = s32[] constant(0)"
        "  kept = f32[$B,600,$G] dynamic-update-slice(scales, line, none, i, none)"
        "  ROOT t = (bf16[$B,24,$G,$D], f32[$B,600,$G]) tuple(new, kept) }",
        &keys[_i]);
    ck_assert_int_eq(run.program->kernels.count, 1);
    ck_assert_int_eq(run.program->kernels.items[0]->layout->problem.kind, KERNEL_ROW);
    execution_release(&run);
}

static const sizes queries[] = {
    {"3", "2", "128", "64", "sm_90a"},
    {"2", "5", "256", "128", "sm_80"},
    {"2", "21", "64", "32", "sm_80"},
    {"1", "70", "64", "32", "sm_90a", "*wgmma*"},
};

TEST_EACH(attention_normalises_its_queries, queries)
{
    execution run = run_with(
        REDUCERS
        "ENTRY e { x = bf16[$B,$G,$D] parameter(0)  k = bf16[$B,80,$D] parameter(1)"
        "  v = bf16[$B,80,$D] parameter(2)" NORMALISED
        "  scores = f32[$B,$G,80] dot(h, k), lhs_batch_dims={0}, rhs_batch_dims={0},"
        "    lhs_contracting_dims={2}, rhs_contracting_dims={2}  least = f32[] constant(-inf)"
        "  top = f32[$B,$G] reduce(scores, least), dimensions={2}, to_apply=most"
        "  tops = f32[$B,$G,80] broadcast(top), dimensions={0,1}  below = subtract(scores, tops)"
        "  e = exponential(below)  total = f32[$B,$G] reduce(e, zero), dimensions={2}, to_apply=sum"
        "  totals = f32[$B,$G,80] broadcast(total), dimensions={0,1}  p = divide(e, totals)"
        "  w = bf16[$B,$G,80] convert(p)  ROOT o = bf16[$B,$G,$D] dot(w, v), lhs_batch_dims={0},"
        "    rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1} }",
        &queries[_i]);
    ck_assert_int_eq(run.total.launches, 1);
    ck_assert_ptr_nonnull(
        run.program->kernels.items[0]->layout->problem.findings.attention->own->reduces);
    execution_release(&run);
}
