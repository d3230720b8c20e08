/* Scales that programs apply in roundabout ways: by a long formula of an exponent, and by a gather
 * that fills in a value for groups that do not exist. */
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <string.h>

static hlo_literal *input_for(arena *memory, const char *hlo, int number)
{
    return hlo_literal_create(memory, test_parse(hlo)->entry->parameters.items[number]->shape);
}

/* Powers of two. The formula ignores a zero's exponent, and takes the power in two halves, so that
 * neither overflows. */

static const char *const halved_powers =
    "ENTRY e { x = bf16[16,64] parameter(0)  q = f4e2m1fn[256,64] parameter(1)\n"
    "bytes = u8[256,2] parameter(2)  biased = s32[256,2] convert(bytes)\n"
    "bias = s32[] constant(127)  biases = s32[256,2] broadcast(bias), dimensions={}\n"
    "exponents = s32[256,2] subtract(biased, biases)  real = $T[256,2] convert(exponents)\n"
    "spread = $T[256,2,32] broadcast(real), dimensions={0,1}  all = $T[256,64] reshape(spread)\n"
    "least = $T[] constant($L)  leasts = $T[256,64] broadcast(least), dimensions={}\n"
    "two = $T[] constant(2)  twos = $T[256,64] broadcast(two), dimensions={}\n"
    "values = $T[256,64] convert(q)  is_nonzero = pred[256,64] convert(values)\n"
    "own = $T[256,64] select(is_nonzero, all, twos)\n"
    "n = $T[256,64] maximum(own, leasts)  half = $T[256,64] divide(n, twos)\n"
    "first = $T[256,64] floor(half)  second = $T[256,64] subtract(n, first)\n"
    "a = $T[256,64] power(twos, first)  b = $T[256,64] power(twos, second)\n"
    "partly = $T[256,64] multiply(values, a)\n"
    "scaled = $T[256,64] multiply(partly, b)  w = bf16[256,64] convert(scaled)\n"
    "ROOT p = f32[16,256] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1} }";

static const struct {
    const char *type, *least, *architecture;
    bool is_product;
} powers[] = {
    {"bf16", "-127", "sm_90a", true},
    {"bf16", "-127", "sm_80", true},
    {"f32", "-127", "sm_90a", true},
    {"bf16", "-126", "sm_90a", false}, /* which differs for one exponent */
};

/* Each result is one weight, and there is one for every code and exponent that do not overflow. */
TEST_EACH(a_long_formula_is_a_product_if_all_its_cases_are, powers)
{
    enum { DEPTH = 64, FIRST_TO_OVERFLOW = 253, HALVES_AND_ZEROS = 9 };
    arena *memory = arena_create();
    const char *hlo = test_fill(memory, halved_powers, "TL", powers[_i].type, powers[_i].least);
    hlo_literal *x = input_for(memory, hlo, 0), *q = input_for(memory, hlo, 1),
                *bytes = input_for(memory, hlo, 2);
    for (int64_t i = 0; i < 16; i++)
        hlo_literal_set_real(x, i * DEPTH + i, 1);
    for (int64_t i = 0; i < hlo_element_count(q->shape); i++)
        hlo_literal_set_bits(q, i, i & (i / DEPTH < FIRST_TO_OVERFLOW ? 15 : HALVES_AND_ZEROS));
    for (int64_t i = 0; i < hlo_element_count(bytes->shape); i++)
        hlo_literal_set_bits(bytes, i, (uint64_t)i / 2);
    execution run =
        EXECUTE(hlo, powers[_i].architecture, .inputs = (const hlo_literal *[]){x, q, bytes},
                .config = powers[_i].is_product ? "*rows=raw*" : NULL);
    assert_matches_reference(&run, 0);
    const bool has_power = strstr(run.ptx, "fma.rn.f32");
    ck_assert(has_power != powers[_i].is_product);
    execution_release(&run);
    arena_destroy(memory);
}

/* Fills, as jnp.take has them. */

static const char *const filled_groups =
    "ENTRY e { x = bf16[9,128] parameter(0)  q = u8[128,80] parameter(1)\n"
    "scales = bf16[5,80] parameter(2)  zeros = s32[5,80] parameter(3)  g = s32[128] parameter(4)\n"
    "first = s32[] constant(0)  firsts = s32[128] broadcast(first), dimensions={}\n"
    "last = s32[] constant($L)  lasts = s32[128] broadcast(last), dimensions={}\n"
    "above = pred[128] compare(g, firsts), direction=GE\n"
    "below = pred[128] compare(g, lasts), direction=LE  exists = pred[128] and(above, below)\n"
    "rows = pred[128,80] broadcast(exists), dimensions={0}\n"
    "s = bf16[128,80] gather(scales, g), $G  z = s32[128,80] gather(zeros, g), $G\n"
    "filler = bf16[] constant($F)  fillers = bf16[128,80] broadcast(filler), dimensions={}\n"
    "three = s32[] constant(3)  threes = s32[128,80] broadcast(three), dimensions={}\n"
    "scale = bf16[128,80] select(rows, s, fillers)  zero = s32[128,80] $Z\n"
    "codes = s32[128,80] convert(q)  centred = s32[128,80] subtract(codes, zero)\n"
    "real = bf16[128,80] convert(centred)  w = bf16[128,80] multiply(real, scale)\n"
    "p = f32[9,80] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
    "ROOT results = tuple(p$R) }";

typedef struct {
    const char *filler, *zero;
    int least, greatest; /* of the indices */
    const char *last;    /* that is not filled */
} fill;

static const fill fills[] = {
    {"nan", "select(rows, z, threes)", 0, 4, "4"},
    {"nan", "select(rows, z, threes)", 0, 5, "4"},
    {"nan", "copy(z)", 0, 4, "4"},
    {"-2", "select(rows, z, threes)", -2, 7, "4"},
    {"-2", "select(rows, z, threes)", -2, 7, "6"}, /* some are clamped */
};

static execution run_fill(arena *memory, fill own, const char *results, execute_options options)
{
    const char *hlo =
        test_fill(memory, filled_groups, "FZLRG", own.filler, own.zero, own.last, results,
                  "offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0},"
                  " index_vector_dim=1, slice_sizes={1,80}");
    hlo_literal *g = input_for(memory, hlo, 4);
    for (int i = 0; i < hlo_element_count(g->shape); i++)
        hlo_literal_set_real(g, i, own.least + i * 7 % (own.greatest - own.least + 1));
    options.inputs = (const hlo_literal *[]){NULL, NULL, NULL, NULL, g};
    options.whole_numbers = true;
    execution run = execute(hlo, options);
    assert_matches_reference(&run, 0);
    return run;
}

TEST_LOOP(a_fill_is_one_more_group, 2 * COUNT_OF(fills))
{
    arena *memory = arena_create();
    execution run =
        run_fill(memory, fills[_i / 2], "",
                 (execute_options){_i % 2 ? "sm_90a" : "sm_80", .config = "*rows=raw*"});
    ck_assert_ptr_nonnull(strstr(run.ptx, "ldmatrix.sync.aligned.m8n8.x4.trans"));
    execution_release(&run);
    arena_destroy(memory);
}

/* Sorted codes would be a second form of a weight, which each run might have to make. */
TEST_LOOP(codes_are_sorted_only_for_all_their_readers, 2)
{
    enum { ALL_BUT_VECTORS = 0x1e };
    arena *memory = arena_create();
    execution run = run_fill(memory, fills[3], _i ? ", q" : "",
                             (execute_options){"sm_90a", .weights = ALL_BUT_VECTORS});
    const char *prepared = run.compiled.program.preparations.items[0].split.explanation;
    ck_assert_int_eq(strstr(prepared, "= reduce(") != NULL, !_i);
    execution_release(&run);
    arena_destroy(memory);
}
