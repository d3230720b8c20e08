/* A GEMM of a few vectors whose outputs mix the results of a head: see kernel/matrix/bands.h. */
#include "kernel/matrix/bands.h"
#include "base/integer.h"
#include "kernel/gemm/match.h"
#include "kernel/layout.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

/* $M vectors make 3 heads of $D as `y`, from the weights `w` that $W defines. $E ends the program,
 * whose first results are the caches. Inputs are whole numbers, so that all sums are exact. */
static const char heads[] =
    "HloModule m, input_output_alias={ {0}: (0, {}, may-alias), {1}: (1, {}, may-alias) }"
    "put { a = $T[] parameter(0)  ROOT b = $T[] parameter(1) }"
    "put_scale { a = f32[] parameter(0)  ROOT b = f32[] parameter(1) }"
    "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }"
    "ENTRY e { keys = $T[$M,12,3,$D] parameter(0)  other = $O parameter(1)"
    "  x = $T[$M,256] parameter(2)  at = s32[$M,1] parameter(3)  angles = $T[$D] parameter(4)  $W"
    "  y = $T[$M,3,$D] reshape(p)  s = $T[$M,3,$D] broadcast(angles), dimensions={2}  $E }";

#define PRODUCT(w, sizes) \
    "$T[" sizes "] dot(x, " w "), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
#define PLAIN "w = $T[256,$N] parameter(5)  p = " PRODUCT("w", "$M,$N")
#define CODES "c = s4[256,$N] parameter(5)  w = $T[256,$N] convert(c)  p = " PRODUCT("w", "$M,$N")
#define WEIGHTS_FIRST                                                               \
    "w = $T[$N,256] parameter(5)"                                                   \
    "  q = $T[$N,$M] dot(w, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}" \
    "  p = $T[$M,$N] transpose(q), dimensions={1,0}"

#define NINE_HEADS_OF_24                             \
    "w = $T[256,216] parameter(5)  wide = " PRODUCT( \
        "w", "$M,216") "  p = $T[$M,$N] iota(), iota_dimension=0"

#define CACHE "$T[$M,12,3,$D]"
#define ROTATED(y)                                                                             \
    "low = $T[$M,3,$H] slice(" y "), slice={[0:$M], [0:3], [0:$H]}"                            \
    "  high = $T[$M,3,$H] slice(" y "), slice={[0:$M], [0:3], [$H:$D]}"                        \
    "  n = $T[$M,3,$H] negate(high)  turned = $T[$M,3,$D] concatenate(n, low), dimensions={2}" \
    "  t = $T[$M,3,$D] maximum(turned, s)  k = $T[$M,3,$D] add(" y ", t)  "

/* Half of the drawn places are negative, so that a scatter drops them and a slice clamps them. */
#define SCATTER(cache, values)                                                               \
    CACHE " scatter(" cache ", at, " values "), update_window_dims={1,2},"                   \
          " inserted_window_dims={1}, scatter_dims_to_operand_dims={1},"                     \
          " input_batching_dims={0}, scatter_indices_batching_dims={0}, index_vector_dim=1," \
          " to_apply=put  "
#define PAGED(cache, values)                                                                     \
    CACHE " scatter(" cache ", both, " values "), update_window_dims={1,2},"                     \
          " inserted_window_dims={0,1}, scatter_dims_to_operand_dims={0,1}, index_vector_dim=1," \
          " to_apply=put  "
#define PAGES                                                                                    \
    "rows = s32[$M,1] iota(), iota_dimension=0  pages = s32[$M,1] reverse(rows), dimensions={0}" \
    "  both = s32[$M,2] concatenate(pages, at), dimensions={1}  "
#define RESULTS(second, shape) "ROOT r = (" CACHE ", " shape ") tuple(new, " second ")"

static const char rotation[] = ROTATED("y") "new = " SCATTER("keys", "k") RESULTS("other", CACHE);

/* Only the first 24 of each head are rotated. */
static const char partial_rotation[] =
    "low = $T[$M,3,12] slice(y), slice={[0:$M], [0:3], [0:12]}"
    "  high = $T[$M,3,12] slice(y), slice={[0:$M], [0:3], [12:24]}  n = negate(high)"
    "  rest = slice(y), slice={[0:$M], [0:3], [24:$D]}"
    "  turned = $T[$M,3,$D] concatenate(n, low, rest), dimensions={2}  t = maximum(turned, s)"
    "  k = add(y, t)  new = " SCATTER("keys", "k") RESULTS("other", CACHE);

/* Each head has its query, its key and its value together. */
static const char interleaved[] =
    "all = $T[$M,3,3,$D] reshape(wide)"
    "  key = $T[$M,3,1,$D] slice(all), slice={[0:$M], [0:3], [1:2], [0:$D]}"
    "  value = $T[$M,3,1,$D] slice(all), slice={[0:$M], [0:3], [2:3], [0:$D]}"
    "  z = $T[$M,3,$D] reshape(key)  v = $T[$M,3,$D] reshape(value)  " ROTATED(
        "z") "new = " SCATTER("keys", "k") "values = " SCATTER("other",
                                                               "v") "ROOT r = (" CACHE ", " CACHE
                                                                    ", $T[$M,3,3,$D]) tuple(new, "
                                                                    "values, all)";

/* The values are a second product of the same vectors. */
static const char keys_and_values[] = ROTATED("y") PAGES
    "new = " PAGED("keys", "k") "u = $T[256,$N] parameter(6)"
                                "  o = " PRODUCT("u", "$M,$N") "  v = $T[$M,3,$D] reshape(o)"
                                                               "  values = " PAGED("other", "v")
                                                                   RESULTS("values", CACHE);

/* The heads are a query, a key and a value. */
static const char one_product[] =
    "first = s32[1,1] slice(at), slice={[0:1], [0:1]}  i = s32[] reshape(first)"
    "  zero = s32[] constant(0)  z = $T[$M,3,$D] add(y, s)  all = $T[$M,1,3,$D] reshape(z)"
    "  k = $T[$M,1,1,$D] slice(all), slice={[0:$M], [0:1], [1:2], [0:$D]}"
    "  v = $T[$M,1,1,$D] slice(all), slice={[0:$M], [0:1], [2:3], [0:$D]}"
    "  new = " CACHE " dynamic-update-slice(keys, k, zero, i, zero, zero)"
    "  values = " CACHE " dynamic-update-slice(other, v, zero, i, zero, zero)"
    "  ROOT r = (" CACHE ", " CACHE ", $T[$M,3,$D]) tuple(new, values, z)";

/* Each head's greatest result goes to a cache of its own, and is applied before the rotation. */
static const char statistic[] =
    "wide = f32[$M,3,$D] convert(y)  least = f32[] constant(-inf)"
    "  top = f32[$M,3] reduce(wide, least), dimensions={2}, to_apply=most"
    "  tops = f32[$M,3,$D] broadcast(top), dimensions={0,1}"
    "  below = f32[$M,3,$D] subtract(wide, tops)  z = $T[$M,3,$D] convert(below)  " ROTATED(
        "z") "new = " SCATTER("keys",
                              "k") "scales = f32[$M,12,3] scatter(other, at, top), "
                                   "update_window_dims={1},"
                                   " inserted_window_dims={1}, scatter_dims_to_operand_dims={1}, "
                                   "input_batching_dims={0},"
                                   " scatter_indices_batching_dims={0}, index_vector_dim=1, "
                                   "to_apply=put_scale  " RESULTS("scales", "f32[$M,12,3]");

typedef struct {
    const char *end, *weights, *type;
    int vectors, head;
    const char *architecture, *config;
    int updates, band;
} banded;

static const char *number(int value)
{
    return arena_format(test_memory(), "%d", value);
}

static const char *program_of(const banded *each)
{
    const char *pattern =
        test_fill(test_memory(), heads, "WEOTMND", each->weights, each->end,
                  each->end == statistic ? "f32[$M,12,3]" : CACHE, "$T", "$M", "$N", "$D");
    return test_fill(test_memory(), pattern, "TMNDH", each->type, number(each->vectors),
                     number(3 * each->head), number(each->head), number(each->head / 2));
}

static execution run_banded(const banded *each)
{
    execution run = EXECUTE(program_of(each), each->architecture, .config = each->config, .low = -1,
                            .high = 1, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    return run;
}

static const banded rides[] = {
    {rotation, PLAIN, "bf16", 8, 64, "sm_90a", "*wgmma tile=64x64*split-k=?", 1, 64},
    {rotation, PLAIN, "bf16", 8, 64, "sm_90a", "*wgmma tile=64x16*dsmem=*", 1, 64},
    {rotation, PLAIN, "f16", 19, 128, "sm_90a", "*wgmma tile=128x32*", 1, 128},
    {rotation, PLAIN, "bf16", 40, 32, "sm_80", "*split-k=*", 1, 32},
    {rotation, WEIGHTS_FIRST, "bf16", 64, 32, "sm_90a", NULL, 1, 32},
    {rotation, CODES, "bf16", 9, 64, "sm_90a", "*rows=raw*", 1, 64},
    {rotation, CODES, "f16", 16, 64, "sm_80", "*rows=raw*", 1, 64},
    {rotation, PLAIN, "bf16", 12, 64, "sm_100a", "*tcgen05*", 1, 64},
    {keys_and_values, PLAIN, "bf16", 10, 32, "sm_80", NULL, 2, 32},
    {keys_and_values, PLAIN, "f16", 33, 64, "sm_90a", "*wgmma*", 2, 64},
    {one_product, PLAIN, "f16", 8, 40, "sm_90a", NULL, 2, 8},
    {one_product, PLAIN, "f32", 21, 64, "sm_80", NULL, 2, 8},
    {statistic, PLAIN, "bf16", 8, 128, "sm_90a", NULL, 2, 128},
    {statistic, PLAIN, "f16", 27, 32, "sm_80", NULL, 2, 32},

    /* Tiles that overlap, and teams with idle lanes. */
    {rotation, PLAIN, "bf16", 8, 96, "sm_90a", "*wgmma tile=128x16*dsmem=*", 1, 96},
    {rotation, WEIGHTS_FIRST, "f16", 40, 48, "sm_80", "*split-k=*", 1, 48},
    {rotation, CODES, "bf16", 9, 96, "sm_90a", "*rows=raw*", 1, 96},
    {rotation, PLAIN, "bf16", 12, 112, "sm_100a", "*tcgen05*", 1, 112},
    {partial_rotation, PLAIN, "f16", 64, 80, "sm_90a", NULL, 1, 80},
    {partial_rotation, WEIGHTS_FIRST, "bf16", 8, 64, "sm_80", NULL, 1, 64},
    {keys_and_values, PLAIN, "bf16", 10, 80, "sm_80", NULL, 2, 80},
    {statistic, PLAIN, "bf16", 8, 24, "sm_90a", NULL, 2, 24},
    {statistic, PLAIN, "f16", 8, 192, "sm_90a", "*wgmma tile=256x16*", 2, 192},
    {statistic, PLAIN, "bf16", 9, 256, "sm_80", NULL, 2, 256},
    {interleaved, NINE_HEADS_OF_24, "f16", 9, 24, "sm_90a", NULL, 2, 24},
    {interleaved, NINE_HEADS_OF_24, "bf16", 1, 24, "sm_80", NULL, 2, 24},
};

TEST_EACH(the_updates_of_caches_ride_in_a_gemm, rides)
{
    execution run = run_banded(&rides[_i]);
    int updates = 0, widest = 0;
    FOR_EACH (kernel, &run.program->kernels) {
        const kernel_problem *problem = &(*kernel)->layout->problem;
        ck_assert_int_eq(problem->kind, KERNEL_GEMM);
        widest = (int)maximum(widest, problem->findings.gemm->outputs.bands->width);
        for (int i = 0; i < problem->outputs.count; i++)
            updates += update_of_output(problem, i) != NULL;
    }
    ck_assert_int_eq(widest, rides[_i].band);
    ck_assert_int_eq(updates, rides[_i].updates);
    execution_release(&run);
}

/* What reads the cache as it was needs the new key too, so the update has to come after it. */
static const char reads_old_cache[] =
    ROTATED("y") "new = " SCATTER("keys", "k") "ks = " CACHE
                                               " broadcast(y), dimensions={0,2,3}  sum = " CACHE
                                               " add(keys, ks)  " RESULTS("sum", CACHE);

/* Each vector's key is made from another's results. */
static const char mixes_vectors[] = "k = $T[$M,3,$D] reverse(y), dimensions={0}"
                                    "  new = " SCATTER("keys", "k") RESULTS("other", CACHE);

static const banded stays[] = {
    {reads_old_cache, PLAIN, "bf16", 8, 64, "sm_90a"},
    {mixes_vectors, PLAIN, "bf16", 8, 64, "sm_80"},
    {rotation, PLAIN, "bf16", 8, 44, "sm_90a"},
};

TEST_EACH(other_updates_have_their_own_kernels, stays)
{
    execution run = run_banded(&stays[_i]);
    FOR_EACH (kernel, &run.program->kernels)
        if ((*kernel)->layout && (*kernel)->layout->problem.kind == KERNEL_GEMM)
            ck_assert_ptr_null((*kernel)->layout->problem.updates);
    execution_release(&run);
}
