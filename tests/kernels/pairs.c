/* Pairs kernels, which visit each unordered pair of some points once. */
#include "base/integer.h"
#include "fusion/strips.h"
#include "kernel/pairs/layout.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"

#include <math.h>
#include <string.h>

/* With a = x[i], b = x[j] and d = a - b, some lines that end in a root. */
static const char *on_pairs(const char *type, int points, const char *lines)
{
    arena *memory = test_memory();
    const char *whole = arena_format(
        memory,
        "sum { x = $T[] parameter(0)  y = $T[] parameter(1)  z = $T[] add(x, y) }\n"
        "least { x = $T[] parameter(0)  y = $T[] parameter(1)  z = $T[] minimum(x, y) }\n"
        "ENTRY e { x = $T[$N] parameter(0)  zero = $T[] constant(0)  one = $T[] constant(1)"
        "  zeros = $T[$N,$N] broadcast(zero), dimensions={}"
        "  ones = $T[$N,$N] broadcast(one), dimensions={}"
        "  i = s32[$N,$N] iota(), iota_dimension=0  j = s32[$N,$N] iota(), iota_dimension=1"
        "  diagonal = compare(i, j), direction=EQ  upper = compare(i, j), direction=LT"
        "  lower = compare(j, i), direction=LE"
        "  a = $T[$N,$N] broadcast(x), dimensions={0}  b = $T[$N,$N] broadcast(x), dimensions={1}"
        "  d = subtract(a, b)  soft = add(multiply(d, d), ones)  %s }",
        lines);
    return test_fill(memory, whole, "TN", type, arena_format(memory, "%d", points));
}

static const char *row_sums(int points, const char *terms)
{
    return on_pairs("f32", points,
                    arena_format(test_memory(),
                                 "ROOT r = reduce(%s, zero), dimensions={1}, to_apply=sum", terms));
}

static const plan_kernel *pairs_kernel_of(const execution *run)
{
    const plan_kernel *found = NULL;
    FOR_EACH (kernel, &run->program->kernels) {
        if ((*kernel)->layout && (*kernel)->layout->problem.kind == KERNEL_PAIRS) {
            ck_assert_ptr_null(found);
            found = *kernel;
        }
    }
    return found;
}

static int occurrences(const char *ptx, const char *word)
{
    int count = 0;
    for (; (ptx = strstr(ptx, word)); ptx++)
        count++;
    return count;
}

static void assert_right_in_strips(const char *hlo, double tolerance, execute_options options)
{
    options.choices = FORCE_STRIP_SUMS;
    execution run = execute(hlo, options);
    ck_assert_ptr_nonnull(pairs_kernel_of(&run));
    assert_matches_reference(&run, tolerance);
    execution_release(&run);
}

/* How many roots a pair takes for its two orders. */
static const struct {
    const char *terms;
    int roots;
} formulas[] = {
    {"multiply(d, rsqrt(soft))", 1},
    {"multiply(b, multiply(d, rsqrt(soft)))", 1},
    {"rsqrt(add(abs(sine(d)), ones))", 1},
    {"rsqrt(add(abs(multiply(d, round-nearest-even(d))), ones))", 1},
    {"rsqrt(add(abs(floor(d)), ones))", 2},
    {"rsqrt(add(maximum(d, zeros), ones))", 2},
    {"rsqrt(add(abs(add(d, soft)), ones))", 2},
    {"rsqrt(add(multiply(a, a), soft))", 2},
};

TEST_EACH(a_pair_shares_what_its_two_orders_have_in_common, formulas)
{
    execution run = EXECUTE(row_sums(150, formulas[_i].terms), .choices = FORCE_STRIP_SUMS,
                            .config = "pairs tile=1 *");
    ck_assert_int_eq(occurrences(run.ptx, "rsqrt.approx"), formulas[_i].roots);
    assert_matches_reference(&run, 1e-4);
    execution_release(&run);
}

/* Whole numbers make many differences +0 in both orders, and infinities on the diagonal. */
static const char *const awkward[] = {
    "clamp(negate(ones), divide(ones, d), ones)",
    "atan2(d, negate(ones))",
    "select(diagonal, zeros, divide(d, f32[150,150] convert(abs(subtract(i, j)))))",
    "divide(d, abs(d))",
    "divide(ones, abs(d))",
    "select(upper, d, soft)",
    "select(lower, multiply(a, d), zeros)",
};

TEST_EACH(zeros_infinities_and_masks_come_out_as_written, awkward)
{
    assert_right_in_strips(row_sums(150, awkward[_i]), 1e-4,
                           (execute_options){.whole_numbers = true});
}

/* A point past the end of the last strip is a copy of another, which must not count. */
TEST_LOOP(a_nan_or_an_infinity_reaches_only_its_own_pairs, 2)
{
    arena *memory = test_memory();
    hlo_literal *x = hlo_literal_create(memory, hlo_array_shape(memory, HLO_F32, HLO_LIST(131)));
    for (int i = 0; i < 131; i++)
        hlo_literal_set_real(x, i, i == 130 || i == 3 ? _i ? NAN : INFINITY : i % 7);
    assert_right_in_strips(row_sums(131, "select(lower, d, zeros)"), 0,
                           (execute_options){.inputs = (const hlo_literal *[]){x}});
}

static const struct {
    const char *type;
    int points;
    const char *config;
} tilings[] = {
    {"f32", 129, "pairs tile=4 *"},           {"f32", 256, "pairs tile=2 *"},
    {"f32", 385, "pairs tile=1 threads=256"}, {"f32", 513, "pairs tile=8 threads=128"},
    {"f32", 770, "pairs tile=6 threads=256"}, {"f64", 200, "pairs tile=2 *"},
    {"s32", 383, "pairs tile=4 *"},
};

/* The terms have no symmetry, and every sum is exact. */
TEST_EACH(both_sides_the_whole_and_a_minimum_are_one_kernel, tilings)
{
    const char *hlo = on_pairs(tilings[_i].type, tilings[_i].points,
                               "t = select(diagonal, ones, multiply(add(a, soft), d))"
                               "  across = reduce(t, zero), dimensions={1}, to_apply=sum"
                               "  down = reduce(t, one), dimensions={0}, to_apply=sum"
                               "  whole = reduce(soft, one), dimensions={0,1}, to_apply=sum"
                               "  nearest = reduce(t, one), dimensions={1}, to_apply=least"
                               "  ROOT all = tuple(across, down, whole, nearest)");
    assert_right_in_strips(hlo, 0,
                           (execute_options){.config = tilings[_i].config, .whole_numbers = true});
}

TEST(an_exact_sum_shares_no_kernel_with_another)
{
    const char *hlo =
        on_pairs("f32", 130,
                 "plain = reduce(soft, zero), dimensions={1}, to_apply=sum"
                 "  t = multiply(a, b), frontend_attributes={precision=\"exact\"}"
                 "  exact = reduce(t, zero), dimensions={1}, to_apply=sum,"
                 "    frontend_attributes={precision=\"exact\"}"
                 "  k = s32[130,130] multiply(i, j), frontend_attributes={precision=\"exact\"}"
                 "  own = f32[130,130] convert(k), frontend_attributes={precision=\"exact\"}"
                 "  apart = reduce(own, zero), dimensions={1}, to_apply=sum,"
                 "    frontend_attributes={precision=\"exact\"}"
                 "  ROOT all = tuple(plain, exact, apart)");
    ASSERT_MATCHES_REFERENCE(hlo, 0, .choices = FORCE_STRIP_SUMS, .whole_numbers = true);
}

static const char *forces(int batch, int points)
{
    arena *memory = test_memory();
    return test_fill(
        memory,
        "sum { x = f32[] parameter(0)  y = f32[] parameter(1)  z = f32[] add(x, y) }\n"
        "ENTRY e { x = f32[$B,$N,3] parameter(0)  zero = f32[] constant(0)"
        "  ones = f32[$B,$N,$N] broadcast(f32[] constant(1)), dimensions={}"
        "  a = f32[$B,$N,$N,3] broadcast(x), dimensions={0,1,3}"
        "  b = f32[$B,$N,$N,3] broadcast(x), dimensions={0,2,3}  d = subtract(a, b)"
        "  far = reduce(multiply(d, d), zero), dimensions={3}, to_apply=sum  r = add(far, ones)"
        "  square = multiply(r, r)"
        "  w = subtract(divide(ones, multiply(square, r)), divide(ones, multiply(square, square)))"
        "  wide = f32[$B,$N,$N,3] broadcast(w), dimensions={0,1,2}"
        "  ROOT f = reduce(multiply(d, wide), zero), dimensions={2}, to_apply=sum }",
        "BN", arena_format(memory, "%d", batch), arena_format(memory, "%d", points));
}

TEST(forces_in_a_batch_are_right_and_their_powers_share_a_reciprocal)
{
    execution run =
        EXECUTE(forces(2, 140), .choices = FORCE_STRIP_SUMS, .config = "pairs tile=1 *");
    ck_assert_int_eq(occurrences(run.ptx, "rcp.approx"), 1);
    ck_assert_int_eq(occurrences(run.ptx, "atom.") + occurrences(run.ptx, "\tred."), 0);
    assert_matches_reference(&run, 1e-5);
    execution_release(&run);
}

/* As vmap leaves `eye`, which is too small to be taken for terms by its size. */
TEST(a_mask_that_a_few_batches_share_is_made_in_the_kernel)
{
    execution run = compile_for_test(
        "sum { x = f32[] parameter(0)  y = f32[] parameter(1)  z = f32[] add(x, y) }\n"
        "ENTRY e { x = f32[20,1024] parameter(0)  zero = f32[] constant(0)"
        "  i = s32[1024,1024] iota(), iota_dimension=0  j = s32[1024,1024] iota(), iota_dimension=1"
        "  same = compare(i, j), direction=EQ  eye = f32[1024,1024] convert(same)"
        "  a = f32[20,1024,1024] broadcast(x), dimensions={0,1}"
        "  b = f32[20,1024,1024] broadcast(x), dimensions={0,2}  d = subtract(a, b)"
        "  eyes = f32[20,1024,1024] broadcast(eye), dimensions={1,2}  soft = add(abs(d), eyes)"
        "  ROOT r = reduce(log(soft), zero), dimensions={2}, to_apply=sum }",
        (execute_options){0});
    ck_assert_ptr_nonnull(pairs_kernel_of(&run));
    ck_assert(pairs_kernel_of(&run)->layout->problem.findings.pairs->compares_positions);
    execution_release(&run);
}

static const struct {
    int own, other, features;
    const char *results, *config;
} two_sets[] = {
    {129, 300, 2, "on_x, on_y", "pairs tile=4 *"},
    {390, 131, 1, "on_y, on_x, whole", "pairs tile=2 *"},
    {256, 130, 9, "on_x", "pairs tile=1 *"},
    {130, 130, 11, "on_x, on_y", "pairs tile=2 *"},
    {140, 140, 1, "product, on_x", NULL},
};

TEST_EACH(two_sets_of_points_and_long_vectors_have_exact_sums, two_sets)
{
    arena *memory = test_memory();
    const char *hlo =
        test_fill(memory,
                  "sum { x = f32[] parameter(0)  y = f32[] parameter(1)  z = f32[] add(x, y) }\n"
                  "ENTRY e { x = f32[$M,$D] parameter(0)  y = f32[$N,$D] parameter(1)"
                  "  v = f32[$N,2] parameter(2)  zero = f32[] constant(0)"
                  "  a = f32[$M,$N,$D] broadcast(x), dimensions={0,2}"
                  "  b = f32[$M,$N,$D] broadcast(y), dimensions={1,2}  d = subtract(a, b)"
                  "  r = reduce(multiply(d, d), zero), dimensions={2}, to_apply=sum"
                  "  wide = f32[$M,$N,$D] broadcast(r), dimensions={0,1}  t = multiply(d, wide)"
                  "  on_x = reduce(t, zero), dimensions={1}, to_apply=sum"
                  "  on_y = reduce(t, zero), dimensions={0}, to_apply=sum"
                  "  whole = reduce(r, zero), dimensions={0,1}, to_apply=sum"
                  "  each = f32[2,$M,$N] broadcast(r), dimensions={1,2}"
                  "  by = f32[2,$M,$N] broadcast(v), dimensions={2,0}"
                  "  product = reduce(multiply(each, by), zero), dimensions={2}, to_apply=sum"
                  "  ROOT all = tuple($R) }",
                  "MNDR", arena_format(memory, "%d", two_sets[_i].own),
                  arena_format(memory, "%d", two_sets[_i].other),
                  arena_format(memory, "%d", two_sets[_i].features), two_sets[_i].results);
    assert_right_in_strips(hlo, 0,
                           (execute_options){.config = two_sets[_i].config, .whole_numbers = true});
}

/* The reference evaluator would store the terms, so some sums are worked out here. */
TEST(many_strips_are_right)
{
    enum { POINTS = 3000 };
    execution run = EXECUTE(row_sums(POINTS, "multiply(b, exponential(negate(sqrt(soft))))"));
    ck_assert_ptr_nonnull(pairs_kernel_of(&run));
    ck_assert_int_gt(pairs_kernel_of(&run)->layout->problem.findings.pairs->rows.strips, 3);
    for (int i = 0; i < POINTS; i += 49) {
        double sum = 0;
        for (int j = 0; j < POINTS; j++) {
            const double other = hlo_literal_real(run.inputs[0], j);
            sum += other * exp(-hypot(hlo_literal_real(run.inputs[0], i) - other, 1));
        }
        ck_assert_double_eq_tol(hlo_literal_real(run.results[0], i), sum, 1e-3);
    }
    execution_release(&run);
}

static const int many_points[] = {5000, 30000, 1000001};

TEST_EACH(many_points_take_it_in_full_waves_with_a_linear_workspace, many_points)
{
    const int64_t points = many_points[_i];
    execution run = compile_for_test(forces(1, (int)points), (execute_options){0});
    ck_assert_ptr_nonnull(pairs_kernel_of(&run));
    const int64_t tiles = pairs_kernel_of(&run)->blocks;
    const int multiprocessors = pairs_kernel_of(&run)->layout->problem.scope.multiprocessors;
    ck_assert_int_ge(100 * tiles, 93 * round_up(tiles, multiprocessors));
    ck_assert_int_le(run.program->workspace_bytes, 65 * 12 * points);
    execution_release(&run);
}
