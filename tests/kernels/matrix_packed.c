/* 4-bit weights that are packed along the depth, or that a loop slices from a stack. Every sum is
 * of whole numbers and exact, so any misplaced code, scale or zero point shows. */
#include "kernel/layout.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <string.h>

#define IN_ORDER "0, 4, 8, 12, 16, 20, 24, 28"
#define INTERLEAVED "0, 16, 4, 20, 8, 24, 12, 28"

/* Words have all their bits drawn, and floats are from -3 to 3. */
static execution run_on_any_words(const char *hlo, execute_options options)
{
    const hlo_instructions parameters = test_parse(hlo)->entry->parameters;
    const hlo_literal **inputs = NEW_ARRAY(test_memory(), const hlo_literal *, parameters.count);
    uint64_t state = 1;
    for (int number = 0; number < parameters.count; number++) {
        const hlo_shape *shape = parameters.items[number]->shape;
        if (hlo_type_bits(shape->type) != 32 || !hlo_is_integer(shape->type))
            continue;
        hlo_literal *words = hlo_literal_create(test_memory(), shape);
        for (int64_t i = 0; i < hlo_element_count(shape); i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            hlo_literal_set_bits(words, i, state >> 32);
        }
        inputs[number] = words;
    }
    options.inputs = inputs;
    options.low = -3;
    options.high = 3;
    options.whole_numbers = true;
    execution run = execute(hlo, options);
    assert_matches_reference(&run, 0);
    return run;
}

static int raw_kernels(const execution *run)
{
    int count = 0;
    FOR_EACH (kernel, &run->program->kernels)
        count += (*kernel)->config.raw_rows;
    return count;
}

/* Each makes c, of $T[5,32,$N], from the repeated words a, the shifts b, and the zero points z. */
#define MASKED                                                                                  \
    "d = $Q[20,8,$N] shift-right-logical(a, b)  m = $Q[20,8,$N] broadcast(mask), dimensions={}" \
    "  e = $Q[20,8,$N] and(d, m)  f = $Q[5,32,$N] reshape(e)"
#define LESS_ZEROS MASKED "  g = s32[5,32,$N] subtract(f, z)  c = $T[5,32,$N] convert(g)"
#define LESS_EIGHT                                                    \
    MASKED "  g = s32[5,32,$N] convert(f)  eight = s32[] constant(8)" \
           "  h = s32[5,32,$N] broadcast(eight), dimensions={}"       \
           "  i = s32[5,32,$N] subtract(g, h)  c = $T[5,32,$N] convert(i)"
#define UNSIGNED MASKED "  c = $T[5,32,$N] convert(f)"
#define WRAPPING                                                                             \
    MASKED "  g = u32[5,32,$N] subtract(f, z)  h = s8[5,32,$N] convert(g)  c = $T[5,32,$N] " \
           "convert(h)"
#define IN_BYTES                                                                          \
    "d = s32[20,8,$N] shift-right-arithmetic(a, b)  n = s8[20,8,$N] convert(d)"           \
    "  low = s8[] constant(15)  m = s8[20,8,$N] broadcast(low), dimensions={}"            \
    "  e = s8[20,8,$N] and(n, m)  f = s8[5,32,$N] reshape(e)  h = s8[5,32,$N] convert(z)" \
    "  g = s8[5,32,$N] subtract(f, h)  c = $T[5,32,$N] convert(g)"
#define SIGNED                                                                     \
    "top = s32[] constant(28)  m = s32[20,8,$N] broadcast(top), dimensions={}"     \
    "  n = s32[20,8,$N] subtract(m, b)  d = s32[20,8,$N] shift-left(a, n)"         \
    "  e = s32[20,8,$N] shift-right-arithmetic(d, m)  f = s32[5,32,$N] reshape(e)" \
    "  c = $T[5,32,$N] convert(f)"

typedef struct {
    const char *words, *type, *formula, *vectors, *lines, *shifts;
    bool is_raw;
} depth_packing;

/* As GPTQ has them, with groups of 32. A depth of 160 is no whole number of steps. */
static const char *packed_along_depth(depth_packing form)
{
    const char *pattern = test_fill(
        test_memory(),
        "ENTRY e { x = $T[$M,160] parameter(0)  q = $Q[20,$N] parameter(1)"
        "  scales = $T[5,$N] parameter(2)  zeros = $Q[5,32] parameter(3)"
        "  shifts = $Q[8] constant({$S})  mask = $Q[] constant(15)  one = $Q[] constant(1)"
        "  za = $Q[5,32,8] broadcast(zeros), dimensions={0,1}"
        "  zb = $Q[5,32,8] broadcast(shifts), dimensions={2}"
        "  zc = $Q[5,32,8] shift-right-logical(za, zb)"
        "  zm = $Q[5,32,8] broadcast(mask), dimensions={}  zd = $Q[5,32,8] and(zc, zm)"
        "  zo = $Q[5,32,8] broadcast(one), dimensions={}  ze = $Q[5,32,8] add(zd, zo)"
        "  zf = $Q[5,256] reshape(ze)  zg = $Q[5,$N] slice(zf), slice={[0:5], [0:$N]}"
        "  z = $Q[5,32,$N] broadcast(zg), dimensions={0,2}"
        "  a = $Q[20,8,$N] broadcast(q), dimensions={0,2}"
        "  b = $Q[20,8,$N] broadcast(shifts), dimensions={1}  $F"
        "  s = $T[5,32,$N] broadcast(scales), dimensions={0,2}"
        "  w = $T[5,32,$N] multiply(c, s)  y = $T[160,$N] reshape(w)"
        "  ROOT p = f32[$M,$N] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        "FTMQNS", form.formula, "$T", "$M", "$Q", "$N", "$S");
    return test_fill(test_memory(), pattern, "TMQNS", form.type, form.vectors, form.words,
                     form.lines, form.shifts);
}

/* Two are not raw with wgmma: the rows of words are not aligned, and a difference wraps. */
static const depth_packing depth_packings[] = {
    {"s32", "bf16", LESS_ZEROS, "16", "256", IN_ORDER, true},
    {"s32", "f16", LESS_ZEROS, "11", "172", IN_ORDER, true},
    {"u32", "bf16", LESS_EIGHT, "33", "200", IN_ORDER, true},
    {"u32", "f16", UNSIGNED, "4", "136", IN_ORDER, true},
    {"s32", "f16", IN_BYTES, "64", "136", IN_ORDER, true},
    {"s32", "bf16", SIGNED, "9", "132", IN_ORDER, true},
    {"s32", "bf16", LESS_ZEROS, "9", "67", IN_ORDER, false},
    {"s32", "bf16", LESS_ZEROS, "9", "72", INTERLEAVED, true},
    {"u32", "bf16", WRAPPING, "9", "72", IN_ORDER, false},
};

TEST_LOOP(words_along_the_depth_are_raw, 2 * COUNT_OF(depth_packings))
{
    const depth_packing form = depth_packings[_i / 2];
    const char *config = _i % 2 ? "*wgmma*rows=raw*" : "*rows=raw*";
    execution run = run_on_any_words(
        packed_along_depth(form),
        (execute_options){_i % 2 ? "sm_90a" : "sm_80", .config = form.is_raw ? config : NULL});
    execution_release(&run);
}

static const struct {
    const char *vectors, *config;
} tiles[] = {
    {"70", "*wgmma tile=128x256x*rows=raw*"},
    {"40", "*wgmma tile=64x64x64*rows=raw*"},
    {"40", "*tile=128x64x*rows=raw cluster=2*"},
    {"16", "*unit=mma*rows=raw split-k=*"},
};

TEST_EACH(words_along_the_depth_suit_any_tile, tiles)
{
    const depth_packing form = {"s32", "bf16", LESS_ZEROS, tiles[_i].vectors, "232", IN_ORDER};
    execution run = run_on_any_words(packed_along_depth(form),
                                     (execute_options){"sm_90a", .config = tiles[_i].config});
    execution_release(&run);
}

/* Scales for groups of 128 leave room for the deepest steps. */
TEST_LOOP(words_along_the_depth_are_raw_by_choice, 2)
{
    execution run = run_on_any_words(
        "ENTRY e { x = bf16[16,1152] parameter(0)  q = s32[144,520] parameter(1)"
        "  scales = bf16[9,520] parameter(2)  shifts = s32[8] constant({" IN_ORDER "})"
        "  a = s32[144,8,520] broadcast(q), dimensions={0,2}"
        "  b = s32[144,8,520] broadcast(shifts), dimensions={1}"
        "  c = s32[144,8,520] shift-right-arithmetic(a, b)  mask = s32[] constant(15)"
        "  m = s32[144,8,520] broadcast(mask), dimensions={}  d = s32[144,8,520] and(c, m)"
        "  e = s32[9,128,520] reshape(d)  f = bf16[9,128,520] convert(e)"
        "  s = bf16[9,128,520] broadcast(scales), dimensions={0,2}"
        "  g = bf16[9,128,520] multiply(f, s)  w = bf16[1152,520] reshape(g)"
        "  ROOT p = f32[16,520] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        (execute_options){_i ? "sm_90a" : "sm_80"});
    ck_assert_int_eq(raw_kernels(&run), 1);
    execution_release(&run);
}

/* Each makes w, of bf16[128,160], from the slice q of a stack. */
static const struct {
    const char *type, *sizes, *shifts, *formula;
} stacks[] = {
    {"s4", "128,160", IN_ORDER, "w = bf16[128,160] convert(q)"},
    {"u4", "160,128", IN_ORDER,
     "t = u4[128,160] transpose(q), dimensions={1,0}  w = bf16[128,160] convert(t)"},
    {"s32", "128,20", INTERLEAVED,
     "a = s32[128,20,8] broadcast(q), dimensions={0,1}"
     "  b = s32[128,20,8] broadcast(shifts), dimensions={2}"
     "  c = s32[128,20,8] shift-right-arithmetic(a, b)  mask = s32[] constant(15)"
     "  m = s32[128,20,8] broadcast(mask), dimensions={}  d = s32[128,20,8] and(c, m)"
     "  e = s32[128,160] reshape(d)  w = bf16[128,160] convert(e)"},
    {"s32", "16,160", IN_ORDER,
     "a = s32[16,8,160] broadcast(q), dimensions={0,2}"
     "  b = s32[16,8,160] broadcast(shifts), dimensions={1}"
     "  c = s32[16,8,160] shift-right-arithmetic(a, b)  mask = s32[] constant(15)"
     "  m = s32[16,8,160] broadcast(mask), dimensions={}  d = s32[16,8,160] and(c, m)"
     "  e = s32[128,160] reshape(d)  w = bf16[128,160] convert(e)"},
};

#define STATE "(s32[], f32[10,160], bf16[10,128], $Q[3,$W], s32[8,1])"
#define TAKE_STATE                                                                              \
    "p = " STATE " parameter(0)  i = s32[] get-tuple-element(p), index=0"                       \
    "  sum = f32[10,160] get-tuple-element(p), index=1"                                         \
    "  x = bf16[10,128] get-tuple-element(p), index=2"                                          \
    "  stack = $Q[3,$W] get-tuple-element(p), index=3  table = s32[8,1] get-tuple-element(p), " \
    "index=4  shifts = s32[8] reshape(table)"                                                   \
    "  zero = s32[] constant(0)  one = s32[] constant(1)  next = s32[] add(i, one)"

/* The vectors change, or the products of all layers would be one before the loop. */
#define PASS_STATE                                                                                \
    "  other = bf16[10,128] negate(x)  ROOT r = " STATE " tuple(next, new, other, stack, table) " \
    "}"
#define TRIPS                                                                \
    " { p = " STATE " parameter(0)  i = s32[] get-tuple-element(p), index=0" \
    "  n = s32[] constant(3)  ROOT c = pred[] compare(i, n), direction=LT }"

/* The entry loops over `layer`, or over `token`, which does so itself. */
static const char *scanning(size_t stack, const char *body)
{
    return test_fill(
        test_memory(),
        "layers" TRIPS "tokens" TRIPS "layer { " TAKE_STATE
        "  own = $Q[1,$W] dynamic-slice(stack, i, zero, zero), dynamic_slice_sizes={1,$W}"
        "  q = $Q[$W] reshape(own)  $F"
        "  y = f32[10,160] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  twice = f32[10,160] add(sum, sum)  new = f32[10,160] add(twice, y)" PASS_STATE
        "token { " TAKE_STATE "  first = " STATE " tuple(zero, sum, x, stack, table)"
        "  last = " STATE " while(first), condition=layers, body=layer"
        "  new = f32[10,160] get-tuple-element(last), index=1" PASS_STATE
        "ENTRY e { sum = f32[10,160] parameter(0)  x = bf16[10,128] parameter(1)"
        "  stack = $Q[3,$W] parameter(2)  shifts = s32[8] constant({$S})  table = s32[8,1] "
        "reshape(shifts)  zero = s32[] constant(0)"
        "  first = " STATE " tuple(zero, sum, x, stack, table)"
        "  last = " STATE " while(first), condition=tokens, body=$B"
        "  ROOT r = f32[10,160] get-tuple-element(last), index=1 }",
        "QWFSB", stacks[stack].type, stacks[stack].sizes, stacks[stack].formula,
        stacks[stack].shifts, body);
}

/* No kernel moves as many bytes as the whole stack has. */
TEST_LOOP(a_loop_takes_stacked_weights_as_they_are_stored, 4 * COUNT_OF(stacks))
{
    execution run =
        run_on_any_words(scanning((size_t)_i / 4, _i / 2 % 2 ? "token" : "layer"),
                         (execute_options){_i % 2 ? "sm_90a" : "sm_80", .loops = LOOPS_AS_LAUNCHES,
                                           .config = "*rows=raw*"});
    ck_assert_int_eq(raw_kernels(&run), 1);
    FOR_EACH (kernel, &run.program->kernels)
        ck_assert(!(*kernel)->layout ||
                  (*kernel)->layout->problem.traced.bytes < 3L * 128 * 160 / 2);
    execution_release(&run);
}

TEST_LOOP(stacked_weights_are_right_in_one_kernel, 2 * COUNT_OF(stacks))
{
    execution run = run_on_any_words(
        scanning((size_t)_i / 2, "layer"),
        (execute_options){"sm_90a", .loops = _i % 2 ? LOOPS_AS_TASKS : LOOPS_BY_COST});
    execution_release(&run);
}
