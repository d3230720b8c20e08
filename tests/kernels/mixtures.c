/* A mixture of experts in a step of decoding: see expand/routing.c and fusion/matrix/mixtures.c. */
#include "kernel/layout.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

/* Each of $T tokens takes 4 of 32 experts, which makes $R rows. $C gives the groups' sizes as
 * `counts`, and $E ends the program, from the sorted results `y` and the weights `w`. */
static const char layer[] =
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
    "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }"
    "count { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }"
    "put { a = f32[] parameter(0)  ROOT b = f32[] parameter(1) }"
    "less { a = s32[] parameter(0)  b = s32[] parameter(1)  c = s32[] parameter(2)"
    "  d = s32[] parameter(3)  ROOT e = pred[] compare(a, b), direction=LT }"
    "ENTRY e { x = f32[$T,64] parameter(0)  logits = f32[$T,32] parameter(1)"
    "  up = f32[32,64,48] parameter(2)  down = f32[32,64,48] parameter(3)"
    "  zero = f32[] constant(0)  least = f32[] constant(-inf)"
    "  top = f32[$T] reduce(logits, least), dimensions={1}, to_apply=most"
    "  tops = f32[$T,32] broadcast(top), dimensions={0}  below = subtract(logits, tops)"
    "  raised = exponential(below)  total = f32[$T] reduce(raised, zero), dimensions={1}, "
    "to_apply=sum"
    "  totals = f32[$T,32] broadcast(total), dimensions={0}  p = divide(raised, totals)"
    "  best = (f32[$T,4], s32[$T,4]) topk(p), k=4, largest=true"
    "  w = f32[$T,4] get-tuple-element(best), index=0"
    "  chosen = s32[$T,4] get-tuple-element(best), index=1  experts = s32[$R] reshape(chosen)"
    "  rows = s32[$R] iota(), iota_dimension=0"
    "  sorted = (s32[$R], s32[$R]) sort(experts, rows), dimensions={0}, is_stable=true, "
    "to_apply=less"
    "  order = s32[$R] get-tuple-element(sorted), index=1"
    "  four = s32[] constant(4)  fours = s32[$R] broadcast(four), dimensions={}"
    "  tokens = divide(order, fours)"
    "  taken = f32[$R,64] gather(x, tokens), offset_dims={1}, collapsed_slice_dims={0},"
    "    start_index_map={0}, index_vector_dim=1, slice_sizes={1,64}"
    "  none = s32[] constant(0)  nones = s32[32] broadcast(none), dimensions={}"
    "  one = s32[] constant(1)  ones = s32[$R] broadcast(one), dimensions={}  $C"
    "  h = f32[$R,48] ragged-dot(taken, up, counts), lhs_contracting_dims={1},"
    "    rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}  g = abs(h)"
    "  y = f32[$R,64] ragged-dot(g, down, counts), lhs_contracting_dims={1},"
    "    rhs_contracting_dims={2}, lhs_ragged_dims={0}, rhs_group_dims={0}  $E }";

#define COUNTS_OF(keys)                                                                 \
    "counts = s32[32] scatter(nones, " keys ", ones), update_window_dims={},"           \
    " inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, " \
    "to_apply=count"
#define COUNTS COUNTS_OF("experts")
#define ROWS_AT(indices)                                                                   \
    "back = f32[$R,64] gather(y, " indices "), offset_dims={1}, collapsed_slice_dims={0}," \
    " start_index_map={0}, index_vector_dim=1, slice_sizes={1,64}  "
#define GATHERED                                                                  \
    "again = (s32[$R], s32[$R]) sort(order, rows), dimensions={0}, to_apply=less" \
    "  inverse = s32[$R] get-tuple-element(again), index=1  " ROWS_AT("inverse")
#define SCATTER(operands, combiner)                                             \
    " scatter(" operands "), update_window_dims={1}, inserted_window_dims={0}," \
    " scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=" combiner "  "
#define SCATTERED                                                                   \
    "zeros = f32[$R,64] broadcast(zero), dimensions={}  back = f32[$R,64]" SCATTER( \
        "zeros, order, y", "put")
#define SUMMED                                                                                \
    "parts = f32[$T,4,64] reshape(back)  ws = f32[$T,4,64] broadcast(w), dimensions={0,1}"    \
    "  terms = multiply(parts, ws)  mixed = f32[$T,64] reduce(terms, zero), dimensions={1}, " \
    "to_apply=sum  "
#define CONTRACTED                                                                              \
    "parts = f32[$T,4,64] reshape(back)  mixed = f32[$T,64] dot(w, parts), lhs_batch_dims={0}," \
    " rhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_contracting_dims={1}  "
#define RESIDUAL "ROOT r = add(x, mixed)"

typedef struct {
    int tokens;
    const char *counts, *end, *architecture;
    int launches;
} mixture;

static execution run_mixture(const mixture *each)
{
    arena *memory = test_memory();
    const char *pattern = test_fill(memory, layer, "CETR", each->counts, each->end, "$T", "$R");
    execution run =
        EXECUTE(test_fill(memory, pattern, "TR", arena_format(memory, "%d", each->tokens),
                          arena_format(memory, "%d", 4 * each->tokens)),
                each->architecture, .low = -1, .high = 1, .whole_numbers = true);
    assert_matches_reference(&run, 1e-4);
    return run;
}

static int count_kernels(const execution *run, kernel_kind kind)
{
    int count = 0;
    FOR_EACH (kernel, &run->program->kernels)
        count += (*kernel)->layout && (*kernel)->layout->problem.kind == kind;
    return count;
}

/* At most, the launches are the router's softmax and top-k, and the two products. */
static const mixture unsorted[] = {
    {1, COUNTS, GATHERED SUMMED RESIDUAL, "sm_90a", 3},
    {3, COUNTS, GATHERED CONTRACTED RESIDUAL, "sm_80", 3},
    {1, COUNTS, SCATTERED CONTRACTED RESIDUAL, "sm_80", 3},
    {2, COUNTS, SCATTERED SUMMED RESIDUAL, "sm_90a", 3},
    {2, COUNTS, "ROOT r = f32[$T,64]" SCATTER("x, tokens, y", "sum"), "sm_90a", 4},
};

TEST_EACH(a_few_rows_are_not_sorted_by_expert, unsorted)
{
    execution run = run_mixture(&unsorted[_i]);
    ck_assert_int_eq(count_kernels(&run, KERNEL_SORT), 1);
    ck_assert_int_le(run.total.launches, unsorted[_i].launches);
    execution_release(&run);
}

static const mixture sorted[] = {
    {9, COUNTS, GATHERED SUMMED RESIDUAL},            /* more rows than experts */
    {2, COUNTS_OF("rows"), GATHERED SUMMED RESIDUAL}, /* the groups are not the keys */
    {2, COUNTS, ROWS_AT("order") SUMMED RESIDUAL},    /* the order is not undone */
    {2, COUNTS, GATHERED SUMMED "ROOT r = (f32[$T,64], f32[$R,48]) tuple(mixed, h)"},
};

TEST_EACH(other_rows_are, sorted)
{
    execution run = run_mixture(&sorted[_i]);
    ck_assert_int_gt(count_kernels(&run, KERNEL_SORT), 1);
    execution_release(&run);
}

/* One token is the same in every row, so nothing ties the number of rows to that of the keys. */
TEST(rows_may_outnumber_the_keys)
{
    const mixture padded = {
        1, COUNTS,
        "token = f32[64] reshape(x)  copies = f32[8,64] broadcast(token), dimensions={1}"
        "  z = f32[8,48] ragged-dot(copies, up, counts), lhs_contracting_dims={1},"
        "    rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}  " GATHERED
        "ROOT r = f32[4,48] gather(z, inverse), offset_dims={1}, collapsed_slice_dims={0},"
        "    start_index_map={0}, index_vector_dim=1, slice_sizes={1,48}"};
    execution run = run_mixture(&padded);
    execution_release(&run);
}

TEST(sorted_keys_need_no_counts)
{
    execution run = run_mixture(&(mixture){5, COUNTS, "ROOT r = negate(y)"});
    ck_assert_int_eq(count_kernels(&run, KERNEL_SORT), 2);
    ck_assert_int_eq(count_kernels(&run, KERNEL_UPDATE) + count_kernels(&run, KERNEL_SCAN), 0);
    execution_release(&run);
}

TEST(a_long_order_is_inverted_by_a_scatter)
{
    execution run = EXECUTE(
        "less { a = s32[] parameter(0)  b = s32[] parameter(1)  c = s32[] parameter(2)"
        "  d = s32[] parameter(3)  ROOT e = pred[] compare(a, b), direction=LT }"
        "ENTRY e { keys = s32[700] parameter(0)  rows = s32[700] iota(), iota_dimension=0"
        "  s = (s32[700], s32[700]) sort(keys, rows), dimensions={0}, is_stable=true, to_apply=less"
        "  order = s32[700] get-tuple-element(s), index=1"
        "  ROOT t = (s32[700], s32[700]) sort(order, rows), dimensions={0}, to_apply=less }");
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(count_kernels(&run, KERNEL_SORT), 1);
    execution_release(&run);
}
