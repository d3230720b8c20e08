/* Every user of a value sees the same value, whatever is done to the loop that it is in.
 *
 * In each of these, a product has a user that could take it into a multiply-add, and another that
 * could not. The evaluator rounds it for both, and nothing else here rounds, so results are equal.
 */
#include "tests/loops/examples.h"

#define LARGEST "most { x = f32[] parameter(0)  y = f32[] parameter(1)  z = f32[] maximum(x, y) }"

static const char *with_largest(scan_example scan)
{
    return arena_format(test_memory(), LARGEST "\n%s", scan_text(scan));
}

/* A part needs the product at its own position, and all of it for the maximum. */
TEST(a_part_reads_its_position_of_a_product_that_it_also_needs_whole)
{
    const char *hlo = with_largest((scan_example){
        4, "f32[24]", "f32[]", "f32[4,24]", "f32[24]",
        "s = f32[1,24] dynamic-slice(xs, t, zero), dynamic_slice_sizes={1,24}"
        "  x = f32[24] reshape(s)  m = f32[24] multiply(x, w)  a = f32[24] add(m, h)"
        "  top = f32[] reduce(m, ys), dimensions={0}, to_apply=most"
        "  tops = f32[24] broadcast(top), dimensions={}  next_h = f32[24] minimum(a, tops)"
        "  next_ys = f32[] copy(ys)"});
    execution run = EXECUTE(hlo, .loops = LOOPS_IN_THREADS);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(persistent_of(&run)->part_count, 24);
    execution_release(&run);
}

TEST(a_product_that_hoisted_work_shares_with_the_loop_is_made_once)
{
    const char *hlo = with_largest((scan_example){
        4, "f32[24]", "f32[]", "f32[24]", "f32[24]",
        "m = f32[24] multiply(xs, w)  a = f32[24] add(m, h)  low = f32[] constant(-inf)"
        "  top = f32[] reduce(m, low), dimensions={0}, to_apply=most"
        "  tops = f32[24] broadcast(top), dimensions={}  next_h = f32[24] minimum(a, tops)"
        "  next_ys = f32[] copy(ys)"});
    ASSERT_MATCHES_REFERENCE(hlo, 0);
}

/* The dot takes the product's signs, so that its sums are exact. */
TEST(so_is_one_that_a_batched_dot_shares_with_the_loop)
{
    const char *hlo = scan_text((scan_example){
        4, "f32[1,16]", "f32[1,16]", "f32[4,16]", "f32[16,16]",
        "x = f32[1,16] dynamic-slice(xs, t, zero), dynamic_slice_sizes={1,16}"
        "  m = f32[1,16] multiply(x, x)  next_h = f32[1,16] add(m, h)"
        "  left = f32[1,16] sign(m)  right = f32[16,16] sign(w)"
        "  z = f32[1,16] dot(left, right), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  next_ys = f32[1,16] add(ys, z)"});
    execution run = EXECUTE(hlo);
    assert_matches_reference(&run, 0);
    ck_assert_int_gt(run.total.launches, 1);
    execution_release(&run);
}
