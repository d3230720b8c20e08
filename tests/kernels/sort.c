#include "tests/kernels/lines.h"

#include <math.h>
#include <string.h>

/* Comparators of a key `a`, `b` of type %1$s and of an s32 `i`, `j`. */
#define PARAMETERS                                                                         \
    "a = %1$s[] parameter(0)  b = %1$s[] parameter(1)  i = s32[] parameter(2)  j = s32[] " \
    "parameter(3)  "

static const char rising[] = PARAMETERS "ROOT r = pred[] compare(a, b), direction=LT";
static const char falling[] = PARAMETERS "ROOT r = pred[] compare(b, a), direction=LT";
static const char two_keys[] =
    PARAMETERS "less = pred[] compare(a, b), direction=LT  tie = pred[] compare(a, b), direction=EQ"
               "  then = pred[] compare(i, j), direction=GT  both = pred[] and(tie, then)"
               "  ROOT r = pred[] or(less, both)";
static const char as_jax_does[] =
    PARAMETERS "nan = %1$s[] constant(nan)  zero = %1$s[] constant(0)"
               "  a0 = pred[] compare(a, zero), direction=EQ  a1 = %1$s[] select(a0, zero, a)"
               "  an = pred[] compare(a, a), direction=NE  a2 = %1$s[] select(an, nan, a1)"
               "  b0 = pred[] compare(b, zero), direction=EQ  b1 = %1$s[] select(b0, zero, b)"
               "  bn = pred[] compare(b, b), direction=NE  b2 = %1$s[] select(bn, nan, b1)"
               "  ROOT r = pred[] compare(a2, b2), direction=LT, type=TOTALORDER";

/* An order, but not as a comparison of keys. */
static const char by_difference[] =
    PARAMETERS "x = f64[] convert(a)  y = f64[] convert(b)  d = f64[] subtract(x, y)"
               "  zero = f64[] constant(0)  ROOT r = pred[] compare(d, zero), direction=LT";

static const char *sort_text(const char *comparator, const char *type, int64_t lines,
                             int64_t length, int64_t wanted)
{
    return TEXT("order { %5$s }  ENTRY e { x = %1$s[%2$ld,%3$ld] parameter(0)"
                "  y = s32[%2$ld,%3$ld] parameter(1)"
                "  s = (%1$s[%2$ld,%3$ld], s32[%2$ld,%3$ld]) sort(x, y), dimensions={1},"
                " is_stable=true, to_apply=order"
                "  p = %1$s[%2$ld,%3$ld] get-tuple-element(s), index=0"
                "  q = s32[%2$ld,%3$ld] get-tuple-element(s), index=1"
                "  u = %1$s[%2$ld,%4$ld] slice(p), slice={[0:%2$ld], [0:%4$ld]}"
                "  v = s32[%2$ld,%4$ld] slice(q), slice={[0:%2$ld], [0:%4$ld]}"
                "  ROOT r = (%1$s[%2$ld,%4$ld], s32[%2$ld,%4$ld]) tuple(u, v) }",
                type, lines, length, wanted, TEXT(comparator, type));
}

static const struct {
    const char *comparator, *type;
    int bytes;
} orders[] = {
    {rising, "s32", 4},        {as_jax_does, "bf16", 2},  {falling, "f32", 4},
    {two_keys, "s8", 1},       {by_difference, "s16", 2}, {as_jax_does, "f64", 8},
    {two_keys, "s64", 8},      {falling, "pred", 1},      {by_difference, "f16", 2},
    {rising, "f8e4m3fnuz", 1}, {rising, "u16", 2},
};

TEST_LOOP(a_line_that_fits_is_one_launch, 16)
{
    uint64_t seed = (uint64_t)_i;
    const int kind = _i % (int)COUNT_OF(orders);
    const int64_t length = choose_size(&seed, 2, _i % 2 ? 4096 : 200);
    const int64_t lines = choose_size(&seed, 1, 9000 / length);
    const int64_t wanted = _i % 3 ? length : choose_size(&seed, 1, length / 4 + 1);
    execution run = EXECUTE(
        sort_text(orders[kind].comparator, orders[kind].type, lines, length, wanted), .seed = seed);
    assert_run(&run, 0, 1, lines * (length + wanted) * (orders[kind].bytes + 4), 0);
}

static const struct {
    const char *comparator, *type;
    int bytes;
    int64_t lines, length, wanted;
    int launches;
} long_sorts[] = {
    {as_jax_does, "f32", 4, 1, 40001, 40001, 1 + 4},   /* a count, and a pass for each byte */
    {falling, "s16", 2, 3, 9000, 9000, 1 + 2},         /* the same, in several lines */
    {as_jax_does, "f32", 4, 2, 8192, 8192, 1},         /* the longest that fits */
    {rising, "s32", 4, 2, 17000, 17000, 1 + 2},        /* fewer merges than bytes */
    {by_difference, "s32", 4, 1, 33001, 33001, 1 + 3}, /* no keys */
    {two_keys, "s64", 8, 1, 9000, 2500, 1 + 2},        /* merges that drop what is not wanted */
    {by_difference, "s32", 4, 1, 20000, 10, 2},
};

TEST_EACH(a_long_line_takes_passes, long_sorts)
{
    const __typeof__(*long_sorts) *sort = &long_sorts[_i];
    execution run =
        EXECUTE(sort_text(sort->comparator, sort->type, sort->lines, sort->length, sort->wanted),
                .low = -3000, .high = 3000);
    assert_run(&run, 0, sort->launches,
               2 * sort->launches * sort->lines * sort->length * (sort->bytes + 4), 0.1);
}

static const struct {
    const char *name;
    int bytes;
} top_types[] = {{"f32", 4}, {"bf16", 2}, {"s32", 4}, {"f64", 8}, {"u8", 1}};

/* The integers repeat, far more often than there is room for candidates. */
TEST_LOOP(top_k_reads_its_input_once, 15)
{
    uint64_t seed = (uint64_t)_i;
    const int kind = _i % (int)COUNT_OF(top_types), size = _i % 3;
    const int64_t length = size == 0   ? choose_size(&seed, 16, 256)
                           : size == 1 ? choose_size(&seed, 600, 4096)
                                       : choose_size(&seed, 8193, 30000);
    const int64_t lines = choose_size(&seed, 1, 30000 / length);
    const int64_t k = choose_size(&seed, 1, minimum(length / 8, size ? 400 : 16));
    execution run =
        EXECUTE(TEXT("ENTRY e { x = %1$s[%2$ld,%3$ld] parameter(0)  ROOT t = (%1$s[%2$ld,%4$ld],"
                     " s32[%2$ld,%4$ld]) topk(x), k=%4$ld, largest=%5$s }",
                     top_types[kind].name, lines, length, k, _i % 2 ? "true" : "false"),
                .seed = seed);
    const int64_t kept = size == 2 ? 3 * k * ceiling_divide(length, 4096) : k;
    assert_run(&run, 0, 1 + (size == 2),
               lines * (length * top_types[kind].bytes + kept * (top_types[kind].bytes + 4)), 0);
}

/* JAX's order keeps the zeros as they came, and the NaNs too, each with its own bits. */
TEST_LOOP(zeros_and_nans_keep_their_places_and_bits, 2)
{
    static const uint32_t awkward[] = {0,          0x80000000, 0x7fc00000, 0xffc00001, 0x7f800000,
                                       0xff800000, 1,          0x80000001, 0x3f800000};
    const int64_t length = _i ? 40000 : 300;
    hlo_literal *x = hlo_literal_create(
        test_memory(), hlo_array_shape(test_memory(), HLO_F32, HLO_LIST(1, length)));
    uint64_t seed = 1;
    for (int64_t i = 0; i < length; i++)
        hlo_literal_set_bits(x, i, CHOOSE(&seed, awkward));
    execution run = EXECUTE(sort_text(as_jax_does, "f32", 1, length, length),
                            .inputs = (const hlo_literal *[]){x, NULL});
    assert_matches_reference(&run, 0);

    int64_t next_zero = 0, next_nan = 0;
    for (int64_t i = 0; i < length; i++) {
        const double value = hlo_literal_real(run.results[0], i);
        if (value != 0 && !isnan(value))
            continue;
        int64_t *next = value == 0 ? &next_zero : &next_nan;
        while (value == 0 ? hlo_literal_real(x, *next) != 0 : !isnan(hlo_literal_real(x, *next)))
            ++*next;
        ck_assert_uint_eq(hlo_literal_bits(run.results[0], i), hlo_literal_bits(x, (*next)++));
    }
    execution_release(&run);
}

TEST(a_comparator_that_is_no_order_loses_nothing)
{
    enum { LENGTH = 777 };
    execution run =
        EXECUTE("odd { a = s32[] parameter(0)  b = s32[] parameter(1)  m = s32[] multiply(a, b)"
                "  c = s32[] constant(5)  x = s32[] remainder(m, c)  y = s32[] remainder(a, c)"
                "  ROOT r = pred[] compare(x, y), direction=LT }"
                "ENTRY e { x = s32[777] iota(), iota_dimension=0"
                "  ROOT s = s32[777] sort(x), dimensions={0}, to_apply=odd }");
    bool is_seen[LENGTH] = {0};
    for (int i = 0; i < LENGTH; i++) {
        const uint64_t value = hlo_literal_bits(run.results[0], i);
        ck_assert(value < LENGTH && !is_seen[value]);
        is_seen[value] = true;
    }
    execution_release(&run);
}

TEST(inputs_and_outputs_fuse)
{
    execution run = EXECUTE(
        "order { a = f32[] parameter(0)  b = f32[] parameter(1)"
        "  ROOT r = pred[] compare(a, b), direction=GT }"
        "ENTRY e { x = bf16[6,5,300] parameter(0)  w = f32[300] parameter(1)"
        "  wide = f32[6,5,300] convert(x)  m = f32[6,5,300] abs(wide)"
        "  s = f32[6,5,300] sort(m), dimensions={2}, to_apply=order"
        "  b = f32[6,5,300] broadcast(w), dimensions={2}  ROOT r = f32[6,5,300] multiply(s, b) }");
    assert_run(&run, 0, 1, 9000 * (2 + 4) + 300 * 4, 0);
}

TEST_LOOP(any_axis_and_any_passengers, 3)
{
    static const char *const sizes[] = {"5,33,3", "9000,2", "2,8200"};
    static const int axes[] = {1, 0, 1};
    ASSERT_MATCHES_REFERENCE(
        TEXT("order { a = c64[] parameter(0)  b = c64[] parameter(1)  i = s8[] parameter(2)"
             "  j = s8[] parameter(3)  x = f64[] parameter(4)  y = f64[] parameter(5)"
             "  ROOT r = pred[] compare(i, j), direction=LT }"
             "ENTRY e { c = c64[%1$s] parameter(0)  k = s8[%1$s] parameter(1)"
             "  v = f64[%1$s] parameter(2)  ROOT s = (c64[%1$s], s8[%1$s], f64[%1$s])"
             " sort(c, k, v), dimensions={%2$d}, is_stable=true, to_apply=order }",
             sizes[_i], axes[_i]),
        0);
}

static const struct {
    const char *read;
    int length, launches; /* the last few are turned round by themselves */
} from_the_end[] = {
    {"ROOT r = s32[4,3000] reverse(q), dimensions={1}", 3000, 1},
    {"ROOT r = s32[4,7] slice(q), slice={[0:4], [2993:3000]}", 7, 2},
    {"t = s32[4,3000] reverse(q), dimensions={1}  ROOT r = s32[4,7] slice(t), slice={[0:4], [0:7]}",
     7, 1},
};

TEST_EACH(a_sort_that_is_read_from_its_end_runs_from_there, from_the_end)
{
    execution run = EXECUTE(TEXT("order { %s }  ENTRY e { x = s32[4,3000] parameter(0)  y = "
                                 "s32[4,3000] iota(), iota_dimension=1"
                                 "  s = (s32[4,3000], s32[4,3000]) sort(x, y), dimensions={1}, "
                                 "is_stable=true, to_apply=order"
                                 "  q = s32[4,3000] get-tuple-element(s), index=1  %s }",
                                 TEXT(rising, "s32"), from_the_end[_i].read));
    assert_run(&run, 0, from_the_end[_i].launches, INT64_C(16) * (3000 + from_the_end[_i].length),
               0.01);
}

static const struct {
    int targets, rows, width, launches;
} scatters[] = {{300, 5000, 24, 5}, {70000, 40000, 1, 8}, {3, 20000, 2, 6}};

/* Sorting and summing by segment. The updates are read twice and written once, and the targets
 * besides in each pass. */
TEST_EACH(a_deterministic_scatter_uses_no_float_atomics, scatters)
{
    const int targets = scatters[_i].targets, rows = scatters[_i].rows, width = scatters[_i].width;
    execution run = EXECUTE(
        TEXT("sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
             "ENTRY e { x = f32[%1$d,%3$d] parameter(0)  i = s32[%2$d] parameter(1)"
             "  u = f32[%2$d,%3$d] parameter(2)  ROOT s = f32[%1$d,%3$d] scatter(x, i, u),"
             " update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},"
             " index_vector_dim=1, to_apply=sum }",
             targets, rows, width),
        .deterministic = true, .low = -2, .high = targets + 1);
    assert_matches_reference(&run, 1e-3);
    ck_assert(!strstr(run.ptx, "global.add.f32"));
    ck_assert_int_le(run.total.launches, scatters[_i].launches);
    ck_assert_int_le(run.total.bytes_moved,
                     4 * (4 * targets * width + 3 * rows * width + 20 * rows));
    execution_release(&run);
}

TEST(sorted_indices_are_not_sorted_again)
{
    execution run = EXECUTE(
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
        "ENTRY e { x = f32[100] parameter(0)  u = f32[9000] parameter(1)"
        "  n = s32[9000] iota(), iota_dimension=0  c = s32[] constant(70)  d = s32[] constant(9)"
        "  cs = s32[9000] broadcast(c), dimensions={}  ds = s32[9000] broadcast(d), dimensions={}"
        "  q = s32[9000] divide(n, cs)  i = s32[9000] subtract(q, ds)"
        "  ROOT s = f32[100] scatter(x, i, u), update_window_dims={}, inserted_window_dims={0},"
        " scatter_dims_to_operand_dims={0}, index_vector_dim=1, indices_are_sorted=true,"
        " to_apply=sum }",
        .deterministic = true);
    assert_matches_reference(&run, 1e-5);
    ck_assert_int_le(run.total.launches, 3);
    execution_release(&run);
}

/* A sampler's threshold: the kth of -sort(-x), for a k of each row that is known to be small. */
TEST_LOOP(a_sort_that_is_read_at_small_indices_is_a_selection, 2)
{
    execution run = EXECUTE(
        TEXT("less { a = f32[] parameter(0)  b = f32[] parameter(1)"
             "  ROOT c = pred[] compare(a, b), direction=LT }"
             "ENTRY e { x = f32[2,20000] parameter(0)  k = s32[2,1] parameter(1)"
             "  n = f32[2,20000] negate(x)  s = f32[2,20000] sort(n), dimensions={1}, to_apply=less"
             "  d = f32[2,20000] negate(s)  low = s32[] constant(%d)  high = s32[] constant(%d)"
             "  i = s32[2,1] clamp(low, k, high)"
             "  ROOT t = f32[2] gather(d, i), offset_dims={}, collapsed_slice_dims={1},"
             " start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0},"
             " index_vector_dim=1, slice_sizes={1,1} }",
             _i ? 19990 : 0, _i ? 30000 : 9),
        .low = -30000, .high = 30000);
    assert_matches_reference(&run, 0);
    ck_assert_int_lt(run.total.bytes_moved, 1.2 * 2 * 20000 * sizeof(float));
    execution_release(&run);
}

/* Bounds on a key, and how many passes its bytes then take. */
static const struct {
    const char *direction;
    int low, high, length, launches;
} small_keys[] = {
    {"LT", 0, 255, 9000, 1 + 1}, {"GT", 0, 255, 9000, 1 + 1},
    {"GT", 0, 256, 9000, 1 + 2}, {"LT", -1, 100, 9000, 1 + 1}, /* by merging */
    {"LT", 0, 256, 700, 1},      {"GT", 3, 65536, 700, 1},
};

TEST_EACH(keys_that_are_known_to_be_small_are_sorted_by_their_low_bytes, small_keys)
{
    const __typeof__(*small_keys) *keys = &small_keys[_i];
    execution run =
        EXECUTE(TEXT("order { " PARAMETERS "ROOT r = pred[] compare(a, b), direction=%2$s }"
                     "ENTRY e { x = s32[%5$d] parameter(0)  low = s32[] constant(%3$d)"
                     "  high = s32[] constant(%4$d)  k = s32[%5$d] clamp(low, x, high)"
                     "  i = s32[%5$d] iota(), iota_dimension=0"
                     "  s = (s32[%5$d], s32[%5$d]) sort(k, i), dimensions={0}, is_stable=true,"
                     " to_apply=order  ROOT r = s32[%5$d] get-tuple-element(s), index=1 }",
                     "s32", keys->direction, keys->low, keys->high, keys->length),
                .low = -40, .high = 1.2 * keys->high);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, keys->launches);
    execution_release(&run);
}

/* None should gather from the first array by all the orders before it, one load after another. */
TEST(a_chain_of_sorts_reads_each_array_once)
{
    enum { SORTS = 12, BYTES = 24 * sizeof(int32_t) };
    text hlo = {.memory = test_memory()};
    text_append(&hlo, "less { a = s32[] parameter(0)  b = s32[] parameter(1)"
                      "  ROOT r = pred[] compare(a, b), direction=LT }"
                      "ENTRY e { x0 = s32[24] parameter(0)");
    for (int i = 0; i < SORTS; i++)
        text_format(&hlo,
                    "  m%1$d = s32[24] multiply(x%1$d, x%1$d)"
                    "  x%2$d = s32[24] sort(m%1$d), dimensions={0}, to_apply=less",
                    i, i + 1);
    text_append(&hlo, "}");
    execution run = EXECUTE(text_string(&hlo), .architecture = "sm_90a");
    assert_matches_reference(&run, 0);
    FOR_EACH (kernel, &run.program->kernels)
        ck_assert_int_le((*kernel)->bytes_moved, 2 * BYTES);
    execution_release(&run);
}
