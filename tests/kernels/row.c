/* Row and column kernels over shapes that reach each of their tilings. */
#include "kernel/row/layout.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

typedef struct {
    const char *whole, *reduced; /* sizes */
    const char *along, *kept;    /* dimensions */
} geometry;

static const geometry geometries[] = {
    {"37,5", "37", "1", "0"},         /* a few lanes for each row */
    {"9,1000", "9", "1", "0"},        /* a warp, or a few */
    {"7,1031", "7", "1", "0"},        /* rows that start at any alignment */
    {"3,17,43", "3", "1,2", "0"},     /* the same, in two dimensions */
    {"2,40003", "2", "1", "0"},       /* too long for registers */
    {"150001", "", "0", ""},          /* a whole array */
    {"300,24", "24", "0", "1"},       /* columns */
    {"5001,7", "7", "0", "1"},        /* that are no whole vector */
    {"9000,3", "3", "0", "1"},        /* of which a thread takes all */
    {"3,500,40", "3,40", "1", "0,2"}, /* in a batch */
    {"4100,32", "32", "0", "1"},      /* long enough to split */
    {"6,5,70", "5", "0,2", "1"},      /* rows in several parts */
};

static const char *const types[] = {"f32", "bf16", "s32", "f64"};

static const char REDUCERS[] =
    "sum { a = $T[] parameter(0)  b = $T[] parameter(1)  ROOT c = $T[] add(a, b) }\n"
    "most { a = $T[] parameter(0)  b = $T[] parameter(1)  ROOT c = $T[] maximum(a, b) }\n"
    "best { a = $T[] parameter(0)  i = s32[] parameter(1)  b = $T[] parameter(2)"
    "  j = s32[] parameter(3)  g = pred[] compare(a, b), direction=GT"
    "  e = pred[] compare(a, b), direction=EQ  l = pred[] compare(i, j), direction=LT"
    "  t = pred[] and(e, l)  p = pred[] or(g, t)  v = $T[] select(p, a, b)"
    "  k = s32[] select(p, i, j)  ROOT r = ($T[], s32[]) tuple(v, k) }\n";

static const char *module_for(const char *body, const geometry *shape, const char *type)
{
    return test_fill(test_memory(), arena_format(test_memory(), "%sENTRY e { %s }", REDUCERS, body),
                     "TWRAK", type, shape->whole, shape->reduced, shape->along, shape->kept);
}

/* Each array is moved once, and blocks exchange a little besides. */
static void assert_one_pass(const execution *run)
{
    int64_t bytes = 0;
    for (int i = 0; i < run->input_count; i++)
        bytes += hlo_shape_bytes(run->inputs[i]->shape);
    for (int i = 0; i < run->result_count; i++)
        bytes += hlo_shape_bytes(run->results[i]->shape);
    const plan_kernel *kernel = run->program->kernels.items[0];
    ck_assert_int_eq(run->total.launches, 1);
    ck_assert_int_ge(run->total.bytes_moved, bytes);
    ck_assert_int_le(run->total.bytes_moved,
                     bytes + 2 * (kernel->scratch_bytes + kernel->counter_bytes));
}

static execution run_geometry(const char *body, int number, int first_type)
{
    const char *type = types[(number + first_type) % COUNT_OF(types)];
    return EXECUTE(module_for(body, &geometries[number], type), .seed = (uint64_t)number);
}

TEST_EACH(a_maximum_and_its_place_are_one_pass, geometries)
{
    execution run = run_geometry(
        "x = $T[$W] parameter(0)  n = s32[$W] parameter(1)  z = $T[] constant(-99)"
        "  last = s32[] constant(99)"
        "  ROOT r = ($T[$R], s32[$R]) reduce(x, n, z, last), dimensions={$A}, to_apply=best",
        _i, 0);
    assert_matches_reference(&run, 0);
    assert_one_pass(&run);
    execution_release(&run);
}

/* Sums of integers are exact in any order, so one element lost or taken twice shows. */
TEST_EACH(sibling_reduces_take_each_element_once, geometries)
{
    execution run = EXECUTE(module_for(
        "x = s16[$W] parameter(0)  w = s32[$W] convert(x)  q = s32[$W] multiply(w, w)"
        "  z = s32[] constant(0)  s = s32[$R] reduce(w, z), dimensions={$A}, to_apply=sum"
        "  t = s32[$R] reduce(q, z), dimensions={$A}, to_apply=sum"
        "  ROOT r = (s32[$R], s32[$R]) tuple(s, t)",
        &geometries[_i], "s32"));
    assert_matches_reference(&run, 0);
    assert_one_pass(&run);
    execution_release(&run);
}

static const char CHAIN[] = "x = $T[$W] parameter(0)  z = $T[] constant(-99)"
                            "  m = $T[$R] reduce(x, z), dimensions={$A}, to_apply=most"
                            "  b = $T[$W] broadcast(m), dimensions={$K}  d = $T[$W] subtract(b, x)"
                            "  s = $T[$R] reduce(d, z), dimensions={$A}, to_apply=most"
                            "  c = $T[$W] broadcast(s), dimensions={$K}  y = $T[$W] subtract(c, d)"
                            "  ROOT r = ($T[$W], $T[$R]) tuple(y, m)";

TEST_EACH(a_chain_of_reduces_is_right, geometries)
{
    execution run = run_geometry(CHAIN, _i, 1);
    assert_matches_reference(&run, 1e-2);
    execution_release(&run);
}

TEST(a_long_row_waits_in_shared_memory)
{
    execution run = EXECUTE(module_for(CHAIN, &(geometry){"8,18435", "8", "1", "0"}, "f32"),
                            .architecture = "sm_87");
    assert_matches_reference(&run, 1e-6);
    assert_one_pass(&run);
    ck_assert_int_eq(run.program->kernels.items[0]->layout->row->width, 4);
    ck_assert_int_lt(run.total.bytes_requested, 1.1 * (double)run.total.bytes_moved);
    ck_assert_int_eq(run.total.bank_conflicts, 0);
    execution_release(&run);
}

static const struct {
    geometry shape;
    const char *type, *config;
} clustered[] = {{{"3,70001", "3", "1", "0"}, "f32", "*cluster=8 *threads=256*"},
                 {{"2,5,8192", "2", "1,2", "0"}, "bf16", "*cluster=2 *threads=512*"},
                 {{"2,40003", "2", "1", "0"}, "f64", "*cluster=4 *"}};

TEST_EACH(a_cluster_keeps_a_row_that_no_block_could, clustered)
{
    execution run = EXECUTE(module_for(CHAIN, &clustered[_i].shape, clustered[_i].type), "sm_90a",
                            .config = clustered[_i].config, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    assert_one_pass(&run);
    execution_release(&run);
}

static const geometry crossed[] = {{"700,96", "700", "96"},
                                   {"64,64", "64", "64"},
                                   {"130,1300", "130", "1300"},
                                   {"3001,33", "3001", "33"}};

TEST_EACH(column_sums_are_further_outputs_of_a_row_kernel, crossed)
{
    execution run = EXECUTE(
        module_for("x = s32[$W] parameter(0)  z = s32[] constant(0)"
                   "  s = s32[$R] reduce(x, z), dimensions={1}, to_apply=sum"
                   "  b = s32[$W] broadcast(s), dimensions={0}  y = s32[$W] multiply(x, b)"
                   "  u = s32[$A] reduce(y, z), dimensions={0}, to_apply=sum"
                   "  v = s32[$A] reduce(x, z), dimensions={0}, to_apply=sum"
                   "  n = s32[$A] negate(v)  ROOT r = (s32[$W], s32[$A], s32[$A]) tuple(y, u, n)",
                   &crossed[_i], "s32"),
        .architecture = _i == 1 ? "sm_90a" : "sm_87");
    assert_matches_reference(&run, 0);
    assert_one_pass(&run);
    execution_release(&run);
}

/* The second trip finds the counters as the first left them. */
TEST(a_split_reduce_can_run_again)
{
    ASSERT_MATCHES_REFERENCE(
        "sum { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }"
        "more { s = (s32[], s32[], s32[70000]) parameter(0)  i = s32[] get-tuple-element(s), "
        "index=0"
        "  n = s32[] constant(3)  ROOT l = pred[] compare(i, n), direction=LT }"
        "step { s = (s32[], s32[], s32[70000]) parameter(0)  i = s32[] get-tuple-element(s), "
        "index=0"
        "  t = s32[] get-tuple-element(s), index=1  x = s32[70000] get-tuple-element(s), index=2"
        "  b = s32[70000] broadcast(t), dimensions={}  y = s32[70000] xor(x, b)"
        "  z = s32[] constant(0)  u = s32[] reduce(y, z), dimensions={0}, to_apply=sum"
        "  one = s32[] constant(1)  j = s32[] add(i, one)"
        "  ROOT r = (s32[], s32[], s32[70000]) tuple(j, u, x) }"
        "ENTRY e { x = s32[70000] parameter(0)  z = s32[] constant(0)"
        "  s = (s32[], s32[], s32[70000]) tuple(z, z, x)"
        "  w = (s32[], s32[], s32[70000]) while(s), condition=more, body=step"
        "  ROOT t = s32[] get-tuple-element(w), index=1 }",
        0);
}

/* The mean and the sum of squares about it, down the `count` rows of an array. */
static const char *moments_for(const geometry *shape, int count)
{
    return module_for(
        arena_format(test_memory(),
                     "x = f32[$W] parameter(0)  z = f32[] constant(0)  n = f32[] constant(%d)"
                     "  count = f32[$R] broadcast(n), dimensions={}"
                     "  s = f32[$R] reduce(x, z), dimensions={0}, to_apply=sum"
                     "  m = f32[$R] divide(s, count)  b = f32[$W] broadcast(m), dimensions={1}"
                     "  d = f32[$W] subtract(x, b)  q = f32[$W] multiply(d, d)"
                     "  v = f32[$R] reduce(q, z), dimensions={0}, to_apply=sum"
                     "  ROOT r = (f32[$R], f32[$R]) tuple(m, v)",
                     count),
        shape, "f32");
}

/* A mean that was an ulp off would then be many deviations from every element. */
static const float equal_elements[] = {1e30F, 1995262336, 289734.38F};

TEST_EACH(equal_elements_are_their_own_mean_and_have_no_variance, equal_elements)
{
    const double x = equal_elements[_i];
    execution run = EXECUTE(moments_for(&(geometry){"300000,2", "2"}, 300000), .low = x, .high = x);
    ck_assert_double_eq(hlo_literal_real(run.results[0], 0), x);
    ck_assert_double_eq(hlo_literal_real(run.results[1], 0), 0);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

/* With a mean of 10,000 and a variance of 1, a difference of sums would have no correct digit, and
 * a merge of rounded means four. */
TEST(a_variance_takes_one_pass_and_survives_a_large_mean)
{
    execution run =
        EXECUTE(moments_for(&(geometry){"4096,64", "64"}, 4096), .low = 9998.3, .high = 10001.7);
    assert_matches_reference(&run, 1e-6);
    assert_one_pass(&run);
    ck_assert_int_lt(run.total.bytes_requested, 1.1 * (double)run.total.bytes_moved);
    execution_release(&run);
}

/* a + b + 4ab is associative, and every term changes it. */
TEST(a_costly_reducer_crosses_lanes_and_warps_in_loops)
{
    ASSERT_MATCHES_REFERENCE(
        "f { a = s64[] parameter(0)  b = s64[] parameter(1)  p = multiply(a, b)  q = add(p, p)"
        "  r = add(q, q)  s = add(a, b)  ROOT c = s64[] add(s, r) }"
        "ENTRY e { x = s64[9000,4] parameter(0)  z = s64[] constant(0)"
        "  ROOT r = s64[4] reduce(x, z), dimensions={0}, to_apply=f }",
        0);
}

TEST_LOOP(a_short_norm_goes_into_the_products_that_it_feeds, 2)
{
    execution run = EXECUTE(module_for(
        "x = s32[$R] parameter(0)  v = s32[$R,200] parameter(1)  w = s32[70,$R] parameter(2)"
        "  z = s32[] constant(0)  s = s32[] reduce(x, z), dimensions={0}, to_apply=sum"
        "  b = s32[$R] broadcast(s), dimensions={}  n = s32[$R] xor(x, b)"
        "  p = s32[200] dot(n, v), lhs_contracting_dims={0}, rhs_contracting_dims={0}"
        "  q = s32[70] dot(w, n), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  ROOT r = (s32[200], s32[70]) tuple(p, q)",
        &(geometry){.reduced = _i ? "2120" : "301"}, "s32"));
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

TEST(column_sums_fit_the_smallest_shared_memory)
{
    execution run = compile_for_test(
        module_for("x = f64[$W] parameter(0)  z = f64[] constant(0)"
                   "  s = f64[$R] reduce(x, z), dimensions={1}, to_apply=sum"
                   "  b = f64[$W] broadcast(s), dimensions={0}  y = f64[$W] subtract(x, b)"
                   "  ROOT u = f64[$A] reduce(y, z), dimensions={0}, to_apply=sum",
                   &(geometry){"4096,512", "4096", "512"}, "f64"),
        (execute_options){.architecture = "sm_75"});
    ck_assert_int_eq(run.program->kernels.count, 1);
    ck_assert_int_le(run.program->kernels.items[0]->shared_bytes, 64 << 10);
    execution_release(&run);
}

/* A length that is odd has edges, and one that is long is swept in a loop. */
static const char *const reordered_lengths[] = {"256", "333", "20000"};

TEST_EACH(rows_are_written_in_another_order, reordered_lengths)
{
    execution run = EXECUTE(
        test_fill(
            test_memory(),
            "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
            "ENTRY e { x = f32[5,9,$N] parameter(0)  zero = f32[] constant(0)"
            "  s = f32[5,9] reduce(x, zero), dimensions={2}, to_apply=sum"
            "  b = f32[5,9,$N] broadcast(s), dimensions={0,1}  d = f32[5,9,$N] subtract(x, b)"
            "  t = f32[9,5,$N] transpose(d), dimensions={1,0,2}  ROOT r = f32[45,$N] reshape(t) }",
            "N", reordered_lengths[_i]),
        .whole_numbers = true);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}
