/* Scatters, in each of the forms that they take. */
#include "kernel/update/layout.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"

#include <string.h>

static const char *rows_scattered(const char *type, const char *combined, const char *rows,
                                  const char *width, const char *count)
{
    return test_fill(test_memory(),
                     "f { a = $T[] parameter(0)  b = $T[] parameter(1)  ROOT c = $T[] $C }"
                     "ENTRY e { x = $T[$R,$W] parameter(0)  i = s32[$N,1] parameter(1)"
                     "  u = $T[$N,$W] parameter(2)  ROOT s = $T[$R,$W] scatter(x, i, u),"
                     "  update_window_dims={1}, inserted_window_dims={0},"
                     "  scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=f }",
                     "TCRWN", type, combined, rows, width, count);
}

static const char *const forms[][5] = {
    {"s32", "add(a, b)", "15", "33", "100"},      {"u64", "maximum(a, b)", "9", "4", "64"},
    {"s8", "add(a, b)", "3", "5", "40"},          {"s8", "multiply(a, b)", "4", "5", "11"},
    {"pred", "or(a, b)", "7", "1", "5"},          {"f32", "minimum(a, b)", "15", "8", "100"},
    {"f8e4m3fn", "maximum(a, b)", "3", "3", "9"}, {"s16", "copy(b)", "15", "6", "100"},
};

TEST_EACH(repeated_and_stray_indices_give_the_reference_result, forms)
{
    const char *const *form = forms[_i];
    ASSERT_MATCHES_REFERENCE(rows_scattered(form[0], form[1], form[2], form[3], form[4]), 0);
}

TEST(sums_of_half_floats_go_in_pairs)
{
    execution run = EXECUTE(rows_scattered("f16", "add(a, b)", "20", "64", "30"));
    assert_matches_reference(&run, 1e-2);
    ck_assert(strstr(run.ptx, "add.noftz.f16x2"));
    execution_release(&run);
}

TEST(a_histogram_is_private_to_each_block)
{
    execution run =
        EXECUTE(rows_scattered("s32", "add(a, b)", "17", "1", "100000"), .architecture = "sm_87");
    assert_matches_reference(&run, 0);
    ck_assert(run.program->kernels.items[0]->layout->update->is_private);
    ck_assert_int_gt(run.total.bytes_requested, 15 * run.total.accesses);
    execution_release(&run);
}

TEST(one_index_for_each_row_is_a_select)
{
    execution run = EXECUTE(
        "f { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
        "ENTRY e { x = f32[50,12,4] parameter(0)  i = s32[50,1,1] parameter(1)"
        "  u = f32[4,50,1] parameter(2)  n = f32[50,12,4] negate(x)"
        "  s = f32[50,12,4] scatter(n, i, u), update_window_dims={0}, inserted_window_dims={1},"
        "  scatter_dims_to_operand_dims={1}, input_batching_dims={0},"
        "  scatter_indices_batching_dims={0}, index_vector_dim=2, to_apply=f"
        "  ROOT r = f32[50,12,4] multiply(s, x) }");
    assert_matches_reference(&run, 1e-6);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

TEST(an_update_at_a_constant_start_is_clamped_and_stored_in_vectors)
{
    execution run = EXECUTE("ENTRY e { x = f32[16,512] parameter(0)  u = f32[4,256] parameter(1)"
                            "  i = s32[] constant(-3)  j = s32[] constant(999)"
                            "  ROOT d = f32[16,512] dynamic-update-slice(x, u, i, j) }");
    assert_matches_reference(&run, 0);
    ck_assert(!strstr(run.ptx, "st.global.b32"));
    execution_release(&run);
}

/* A thread takes one column of several rows. The last block is not full. */
TEST(concatenated_updates_are_taken_by_columns)
{
    ASSERT_MATCHES_REFERENCE(
        "f { a = f32[] parameter(0)  b = f32[] parameter(1)  c = f32[] add(a, b) }\n"
        "ENTRY e { x = f32[16,43] parameter(0)  i = s32[3204,1] parameter(1)"
        "  u = f32[3204,10] parameter(2)  v = f32[33,3204] parameter(3)"
        "  t = f32[3204,33] transpose(v), dimensions={1,0}  c = f32[3204,43] concatenate(u, t), "
        "dimensions={1}"
        "  ROOT s = f32[16,43] scatter(x, i, c), update_window_dims={1}, inserted_window_dims={0},"
        "  scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=f }",
        0, .whole_numbers = true, .config = "update*stride=43*");
}
