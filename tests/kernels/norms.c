/* Norms before GEMMs of a few vectors: see fusion/matrix/norm.c and kernel/gemm/resident.h. */
#include "kernel/gemm/match.h"
#include "kernel/layout.h"
#include "kernel/row/match.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

/* $E ends the program, from the scaled vectors `n` or their form `h` with the gain. */
static const char layer[] =
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
    "ENTRY e { u = $T[$M,64] parameter(0)  v = $T[64,$K] parameter(1)"
    "  residual = $T[$M,$K] parameter(2)  gain = $T[$K] parameter(3)  w = $T[$N,$K] parameter(4)"
    "  p = $T[$M,$K] dot(u, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    "  x = $T[$M,$K] add(p, residual)  y = f32[$M,$K] convert(x)"
    "  squares = f32[$M,$K] multiply(y, y)  zero = f32[] constant(0)"
    "  s = f32[$M] reduce(squares, zero), dimensions={1}, to_apply=sum  r = f32[$M] rsqrt(s)"
    "  rs = f32[$M,$K] broadcast(r), dimensions={0}  n = f32[$M,$K] multiply(y, rs)"
    "  narrow = $T[$M,$K] convert(n)  gains = $T[$M,$K] broadcast(gain), dimensions={1}"
    "  h = $T[$M,$K] multiply(gains, narrow)  $E }";

#define DOT_OF(a, b, sizes) \
    "$T[" sizes "] dot(" a ", " b "), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
#define VECTORS_FIRST "ROOT o = " DOT_OF("h", "w", "$M,$N")
#define WEIGHTS_FIRST "ROOT o = " DOT_OF("w", "h", "$N,$M")

static const char *layer_with(const char *end, const char *type, const char *vectors,
                              const char *depth, const char *outputs)
{
    return test_fill(test_memory(),
                     test_fill(test_memory(), layer, "ETMKN", end, "$T", "$M", "$K", "$N"), "TMKN",
                     type, vectors, depth, outputs);
}

static bool has_sums_of_bands(const execution *run)
{
    FOR_EACH (kernel, &run->program->kernels) {
        const kernel_problem *problem = (*kernel)->layout ? &(*kernel)->layout->problem : NULL;
        if (problem && problem->kind == KERNEL_GEMM && problem->findings.gemm->outputs.bands)
            return true;
    }
    return false;
}

static const struct {
    const char *end, *vectors, *depth, *outputs, *architecture, *config;
} rides[] = {
    {VECTORS_FIRST, "8", "512", "4104", "sm_90a"},
    {WEIGHTS_FIRST, "9", "520", "4000", "sm_90a", "*tile=128x16*prologue-warps=3 split-k=?"},
    {VECTORS_FIRST, "8", "512", "2000", "sm_90a", "*prologue-warps=3 split-k=* dsmem=*"},
    {VECTORS_FIRST, "8", "64", "8520", "sm_90a", "*tile=64x16*prologue-warps=3"},
    {VECTORS_FIRST, "64", "576", "136", "sm_90a"},
    {VECTORS_FIRST, "32", "1024", "72", "sm_90a", "*unit=mma*"},
    {VECTORS_FIRST, "19", "1056", "136", "sm_80"},
    {WEIGHTS_FIRST, "50", "512", "72", "sm_80", "*split-k=*"},
};

TEST_EACH(an_rms_norm_rides_in_the_gemms_on_either_side, rides)
{
    execution run = EXECUTE(
        layer_with(rides[_i].end, "bf16", rides[_i].vectors, rides[_i].depth, rides[_i].outputs),
        rides[_i].architecture, .config = rides[_i].config);
    assert_matches_reference(&run, 3e-2);
    ck_assert_int_eq(run.total.launches, 2);
    ck_assert(has_sums_of_bands(&run));
    execution_release(&run);
}

/* The residual waits for the norm of the product, so no epilogue can start the next norm's sum. */
TEST(a_norm_after_a_product_shares_one_launch_with_the_next_norm)
{
    execution run = EXECUTE(
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
        "ENTRY e { u = bf16[32,64] parameter(0)  v = bf16[64,2048] parameter(1)"
        "  residual = f32[32,2048] parameter(2)  w = bf16[72,2048] parameter(3)"
        "  p = f32[32,2048] dot(u, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  zero = f32[] constant(0)  pp = multiply(p, p)"
        "  s = f32[32] reduce(pp, zero), dimensions={1}, to_apply=sum  r = rsqrt(s)"
        "  rs = f32[32,2048] broadcast(r), dimensions={0}  n = multiply(p, rs)"
        "  x = add(n, residual)  xx = multiply(x, x)"
        "  t = f32[32] reduce(xx, zero), dimensions={1}, to_apply=sum  q = rsqrt(t)"
        "  qs = f32[32,2048] broadcast(q), dimensions={0}  m = multiply(x, qs)"
        "  h = bf16[32,2048] convert(m)"
        "  ROOT o = bf16[32,72] dot(h, w), lhs_contracting_dims={1}, rhs_contracting_dims={1} }",
        "sm_90a");
    assert_matches_reference(&run, 3e-2);
    ck_assert_int_eq(run.total.launches, 3);
    execution_release(&run);
}

static const struct {
    const char *weights, *summed, *config;
} residuals[] = {
    {"1000,520", "1", NULL},
    {"520,1000", "0", NULL},
    {"520,1000", "0", "column*split-k=*"},
};

/* With one vector, both norms are the prologue of the next product. */
TEST_EACH(a_reduction_stores_the_residual_that_its_prologue_makes, residuals)
{
    execution run = EXECUTE(
        test_fill(test_memory(),
                  "HloModule m, input_output_alias={ {1}: (1, {}, may-alias) }"
                  "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
                  "ENTRY e { p = f32[1,520] parameter(0)  residual = f32[1,520] parameter(1)"
                  "  w = f32[$W] parameter(2)  zero = f32[] constant(0)  pp = multiply(p, p)"
                  "  s = f32[1] reduce(pp, zero), dimensions={1}, to_apply=sum  r = rsqrt(s)"
                  "  rs = f32[1,520] broadcast(r), dimensions={0}  n = multiply(p, rs)"
                  "  x = add(n, residual)  xx = multiply(x, x)"
                  "  t = f32[1] reduce(xx, zero), dimensions={1}, to_apply=sum  q = rsqrt(t)"
                  "  qs = f32[1,520] broadcast(q), dimensions={0}  h = multiply(x, qs)"
                  "  o = f32[1,1000] dot(h, w), lhs_contracting_dims={1}, rhs_contracting_dims={$C}"
                  "  ROOT both = (f32[1,1000], f32[1,520]) tuple(o, x) }",
                  "WC", residuals[_i].weights, residuals[_i].summed),
        "sm_90a", .config = residuals[_i].config);
    assert_matches_reference(&run, 1e-4);
    const kernel_problem *problem = &run.program->kernels.items[0]->layout->problem;
    ck_assert_int_eq(problem->prologue.reduces.count, 2);
    ck_assert_int_eq(problem->findings.row->vector_outputs.count, 1);
    execution_release(&run);
}

/* Vectors that could overflow, that something else reads, or that are not linear in the factor. */
static const char *const kept[][2] = {
    {VECTORS_FIRST, "f16"},
    {"o = " DOT_OF("h", "w", "$M,$N") "  ROOT t = ($T[$M,$N], f32[$M,$K]) tuple(o, n)", "bf16"},
    {"q = $T[$M,$K] multiply(h, h)  ROOT o = " DOT_OF("q", "w", "$M,$N"), "bf16"},
};

TEST_EACH(other_norms_are_applied_as_written, kept)
{
    execution run = compile_for_test(layer_with(kept[_i][0], kept[_i][1], "8", "512", "200"),
                                     (execute_options){"sm_90a"});
    ck_assert(!has_sums_of_bands(&run));
    execution_release(&run);
}

/* The vectors are far off centre, which only a norm that subtracts before the product survives. */
static const char layer_norm[] =
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
    "ENTRY e { x = $T[$M,$K] parameter(0)  gain = $T[$K] parameter(1)  stored = $W[$N,$K] "
    "parameter(2)"
    "  w = $T[$N,$K] convert(stored)  near = f32[$M,$K] convert(x)  centre = f32[] constant(512)"
    "  centres = f32[$M,$K] broadcast(centre), dimensions={}  y = f32[$M,$K] add(near, centres)"
    "  zero = f32[] constant(0)  count = f32[] constant($K)"
    "  counts = f32[$M] broadcast(count), dimensions={}"
    "  total = f32[$M] reduce(y, zero), dimensions={1}, to_apply=sum"
    "  mean = f32[$M] divide(total, counts)  means = f32[$M,$K] broadcast(mean), dimensions={0}"
    "  d = f32[$M,$K] subtract(y, means)  squares = f32[$M,$K] multiply(d, d)"
    "  s = f32[$M] reduce(squares, zero), dimensions={1}, to_apply=sum  r = f32[$M] rsqrt(s)"
    "  rs = f32[$M,$K] broadcast(r), dimensions={0}  n = f32[$M,$K] multiply(d, rs)"
    "  narrow = $T[$M,$K] convert(n)  gains = $T[$M,$K] broadcast(gain), dimensions={1}"
    "  h = $T[$M,$K] multiply(gains, narrow)  " VECTORS_FIRST " }";

static const struct {
    const char *type, *weights, *vectors, *depth, *outputs, *architecture, *config;
} residents[] = {
    {"f16", "f16", "8", "256", "136", "sm_90a", "*wgmma*vectors=resident"},
    {"bf16", "bf16", "5", "520", "200", "sm_90a", "*wgmma*vectors=resident split-k=? dsmem=?"},
    {"f16", "f16", "11", "520", "72", "sm_90a", "*wgmma*vectors=resident split-k=?"},
    {"f16", "f16", "8", "64", "8520", "sm_90a", "*tile=64x16*vectors=resident"},
    {"f16", "s4", "8", "512", "128", "sm_90a", "*wgmma*rows=raw*vectors=resident*"},
    {"f16", "f16", "9", "136", "136", "sm_80", "*vectors=resident"},
    {"bf16", "bf16", "8", "768", "72", "sm_80", "*vectors=resident split-k=*"},
};

TEST_EACH(a_gemm_normalises_its_own_vectors, residents)
{
    const char *hlo =
        test_fill(test_memory(), layer_norm, "TWMKN", residents[_i].type, residents[_i].weights,
                  residents[_i].vectors, residents[_i].depth, residents[_i].outputs);
    execution run = EXECUTE(hlo, residents[_i].architecture, .config = residents[_i].config);
    assert_matches_reference(&run, *residents[_i].type == 'f' ? 1e-2 : 3e-2);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}
