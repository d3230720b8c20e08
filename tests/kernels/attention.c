#include "schedule/explain.h"
#include "schedule/workspace.h"
#include "tests/support/execute.h"
#include "tests/support/test.h"

#include <math.h>
#include <string.h>

/* Formulas that make `x` from the scaled scores `s`, the positions `i` and `j`, and the batch `b`.
 */
#define LOW(value) "c = f32[] constant(" value ")  low = f32[B,Q,K] broadcast(c), dimensions={}\n"
#define SHIFTED(name, from, by)                                               \
    name "0 = s32[] constant(" by ")  " name "1 = s32[B,Q,K] broadcast(" name \
         "0), dimensions={}\n" name " = s32[B,Q,K] add(" from ", " name "1)\n"
#define MASKED "x = f32[B,Q,K] select(open, s, low)\n"

#define PLAIN "x = f32[B,Q,K] negate(s)\n"
#define CAUSAL LOW("-1e9") "open = pred[B,Q,K] compare(j, i), direction=LE\n" MASKED

/* The first queries have no key at all, and so take the mean of the values, or NaN. */
#define LATE(filler) \
    LOW(filler)      \
    SHIFTED("last", "i", "-3") "open = pred[B,Q,K] compare(j, last), direction=LT\n" MASKED

#define WINDOW                                                   \
    LOW("-1e30")                                                 \
    SHIFTED("first", "i", "-20")                                 \
    "before = pred[B,Q,K] compare(j, i), direction=LE  after = " \
    "pred[B,Q,K] compare(j, first), direction=GT\n"              \
    "open = pred[B,Q,K] and(before, after)\n" MASKED

/* The first of the batch has no keys, and the others 70 more each. */
#define LENGTHS                                                                           \
    LOW("-1e9")                                                                           \
    "n = s32[B] iota(), iota_dimension=0  step = s32[] constant(70)\n"                    \
    "steps = s32[B] broadcast(step), dimensions={}  length = s32[B] multiply(n, steps)\n" \
    "lengths = s32[B,Q,K] broadcast(length), dimensions={0}\n"                            \
    "open = pred[B,Q,K] compare(j, lengths), direction=LT\n" MASKED

#define ADDED_AND_CAPPED                                                                         \
    LOW("-inf")                                                                                  \
    "closed = pred[B,Q,K] compare(j, i), direction=GT  zeros = f32[B,Q,K] broadcast(zero), "     \
    "dimensions={}\n"                                                                            \
    "bias = f32[B,Q,K] select(closed, low, zeros)  capped = f32[B,Q,K] tanh(s)  x = f32[B,Q,K] " \
    "add(capped, bias)\n"

/* A second mask removes all that the first leaves to the early queries. */
#define TWO_MASKS                                                     \
    LOW("-1e9")                                                       \
    SHIFTED("later", "j", "-9")                                       \
    "kept = pred[B,Q,K] compare(later, b), direction=GT\n"            \
    "open = pred[B,Q,K] compare(j, i), direction=LE  y = f32[B,Q,K] " \
    "select(open, s, low)\n"                                          \
    "x = f32[B,Q,K] select(kept, y, low)\n"

/* A causal mask that is added, so that a score can overtake it. */
#define BIASED(name, scores)                                                               \
    LOW("-1e4")                                                                            \
    "open = pred[B,Q,K] compare(j, i), direction=LE  zeros = f32[B,Q,K] broadcast(zero), " \
    "dimensions={}\n"                                                                      \
    "bias = f32[B,Q,K] select(open, zeros, low) " name " = f32[B,Q,K] add(" scores ", bias)\n"
#define ADDED BIASED("x", "s")
#define ADDED_IN_BF16                                                  \
    BIASED("y", "s")                                                   \
    "bias2 = bf16[B,Q,K] convert(bias)  s2 = bf16[B,Q,K] convert(s)\n" \
    "y2 = bf16[B,Q,K] add(s2, bias2)  x = f32[B,Q,K] convert(y2)\n"

/* The later keys get more than the filler takes, from a term that comes after the mask. */
#define RAMP                                                              \
    "n = f32[K] iota(), iota_dimension=0  ramp = f32[K] multiply(n, n)\n" \
    "ramps = f32[B,Q,K] broadcast(ramp), dimensions={2}  x = f32[B,Q,K] add(y, ramps)\n"
#define ADDED_THEN_RAISED BIASED("y", "s") RAMP
#define SELECTED_THEN_RAISED \
    LOW("-1e4")              \
    "open = pred[B,Q,K] compare(j, i), direction=LE  y = f32[B,Q,K] select(open, s, low)\n" RAMP

/* The members of the batch share a bias. The gradient's `g` takes the next parameter. */
#define LOADED_BIAS                                                                            \
    "bias = T[Q,K] parameter(3)  wide = f32[Q,K] convert(bias)  yes = pred[] constant(true)\n" \
    "open = pred[B,Q,K] broadcast(yes), dimensions={}\n"                                       \
    "biases = f32[B,Q,K] broadcast(wide), dimensions={1,2}  x = f32[B,Q,K] add(s, biases)\n"

#define CAPPED \
    LOW("5")   \
    "y = f32[B,Q,K] divide(s, low)  t = f32[B,Q,K] tanh(y)  x = f32[B,Q,K] multiply(t, low)\n"

/* Scores whose rounding errors are far over 1. */
#define ENORMOUS(scaling, by) \
    "c = f32[] constant(" by  \
    ")  cs = f32[B,Q,K] broadcast(c), dimensions={}  x = f32[B,Q,K] " scaling "(s, cs)\n"

/* An exponential that is not the softmax's. */
#define GROWING "x = f32[B,Q,K] exponential(s)\n"

/* The first key is far above the rest. */
#define PEAKED \
    LOW("16")  \
    "first = pred[B,Q,K] compare(j, b), direction=EQ  x = f32[B,Q,K] select(first, low, s)\n"

static const char softmax_before[] =
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
    "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n"
    "all { a = pred[] parameter(0)  b = pred[] parameter(1)  ROOT c = pred[] and(a, b) }\n"
    "any { a = pred[] parameter(0)  b = pred[] parameter(1)  ROOT c = pred[] or(a, b) }\n"
    "ENTRY main {\n"
    "q = T[B,Q,D] parameter(0)  k = T[K,B,D] parameter(1)  v = T[B,K,D] parameter(2)\n"
    "zero = f32[] constant(0)  least = f32[] constant(-inf)  scale = f32[] constant(0.25)\n"
    "b = s32[B,Q,K] iota(), iota_dimension=0  i = s32[B,Q,K] iota(), iota_dimension=1\n"
    "j = s32[B,Q,K] iota(), iota_dimension=2  scales = f32[B,Q,K] broadcast(scale), dimensions={}\n"
    "kq = f32[B,K,Q] dot(k, q), lhs_batch_dims={1}, rhs_batch_dims={0}, lhs_contracting_dims={2}, "
    "rhs_contracting_dims={2}\n"
    "qk = f32[B,Q,K] transpose(kq), dimensions={0,2,1}  s = f32[B,Q,K] multiply(qk, scales)\n";

static const char softmax_after[] =
    "m = f32[B,Q] reduce(x, least), dimensions={2}, to_apply=most\n"
    "ms = f32[B,Q,K] broadcast(m), dimensions={0,1}  d = f32[B,Q,K] subtract(x, ms)\n"
    "e = f32[B,Q,K] exponential(d)  l = f32[B,Q] reduce(e, zero), dimensions={2}, to_apply=sum\n"
    "ls = f32[B,Q,K] broadcast(l), dimensions={0,1}  p = f32[B,Q,K] divide(e, ls)  w = T[B,Q,K] "
    "convert(p)\n"
    "out = T[B,Q,D] dot(w, v), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, "
    "rhs_contracting_dims={1}\n";

#define FORWARD "ROOT r = T[Q,D,B] transpose(out), dimensions={1,2,0} }"

#define WEIGHTED_BY(weights)                                                          \
    "ROOT r = T[B,Q,D] dot(" weights ", v), lhs_batch_dims={0}, rhs_batch_dims={0}, " \
    "lhs_contracting_dims={2}, rhs_contracting_dims={1} }"

/* The mask is applied again to the weights, and perhaps to their sum, as by softmax(x, where=...).
 * A query with no key then gives 0. */
#define ZEROED(sum)                                                                             \
    "none = f32[B,Q,K] broadcast(zero), dimensions={}  e2 = f32[B,Q,K] select(open, e, none)\n" \
    "l2 = f32[B,Q] reduce(e2, zero), dimensions={2}, to_apply=sum\n"                            \
    "ls2 = f32[B,Q,K] broadcast(" sum "), dimensions={0,1}  p2 = f32[B,Q,K] divide(e, ls2)\n"   \
    "kept = f32[B,Q,K] select(open, p2, none)  w2 = T[B,Q,K] convert(kept)\n" WEIGHTED_BY("w2")

/* The weights are divided by something that is 0 where a score is, as past the last key. */
#define DAMPED                                                                               \
    "tiny = f32[B,Q,K] abs(s)  root = f32[B,Q,K] cbrt(tiny)  damped = f32[B,Q,K] divide(p, " \
    "root)\n"                                                                                \
    "w2 = T[B,Q,K] convert(damped)\n" WEIGHTED_BY("w2")

/* The weights fit in f16 after the division, and not before. */
#define MAGNIFIED                                                               \
    "by = f32[] constant(1e5)  bys = f32[B,Q,K] broadcast(by), dimensions={}\n" \
    "large = f32[B,Q,K] multiply(p, bys)  w2 = T[B,Q,K] convert(large)\n"       \
    "out2 = f32[B,Q,D] dot(w2, v), lhs_batch_dims={0}, rhs_batch_dims={0}, "    \
    "lhs_contracting_dims={2}, rhs_contracting_dims={1}\n"                      \
    "back = f32[B,Q,D] broadcast(by), dimensions={}  ROOT r = f32[B,Q,D] divide(out2, back) }"

/* Without the first key, they would underflow before it. */
#define RENORMALISED                                                                             \
    "none = f32[B,Q,K] broadcast(zero), dimensions={}  e2 = f32[B,Q,K] select(first, none, e)\n" \
    "l2 = f32[B,Q] reduce(e2, zero), dimensions={2}, to_apply=sum\n"                             \
    "ls2 = f32[B,Q,K] broadcast(l2), dimensions={0,1}  p2 = f32[B,Q,K] divide(e2, ls2)\n"        \
    "w2 = T[B,Q,K] convert(p2)\n" WEIGHTED_BY("w2")

/* PyTorch's safe softmax, and the same with a test that the maximum does not answer. */
#define SAFE(tested, direction, start, reducer, first, second)                                 \
    "bottom = f32[B,Q,K] broadcast(least), dimensions={}  none = f32[B,Q,K] broadcast(zero), " \
    "dimensions={}\n"                                                                          \
    "votes = pred[B,Q,K] compare(" tested "), direction=" direction                            \
    "  start = pred[] constant(" start ")\n"                                                   \
    "vote = pred[B,Q] reduce(votes, start), dimensions={2}, to_apply=" reducer "\n"            \
    "spread = pred[B,Q,K] broadcast(vote), dimensions={0,1}\n"                                 \
    "kept = f32[B,Q,K] select(spread, " first ", " second                                      \
    ")  w2 = T[B,Q,K] convert(kept)\n" WEIGHTED_BY("w2")
#define SAFE_BY_ALL SAFE("x, bottom", "EQ", "true", "all", "none", "p")
#define SAFE_BY_ANY SAFE("x, bottom", "NE", "false", "any", "p", "none")
#define IF_ANY_IS_HIGH SAFE("x, scales", "GT", "false", "any", "p", "none")

/* A softmax with E columns, of which the last are attention sinks. */
#define SINKS(count)                                                                              \
    "z = f32[B," count "] parameter(3)  zs = f32[B,Q," count "] broadcast(z), dimensions={0,2}\n" \
    "x2 = f32[B,Q,E] concatenate(x, zs), dimensions={2}\n"                                        \
    "m2 = f32[B,Q] reduce(x2, least), dimensions={2}, to_apply=most\n"                            \
    "ms2 = f32[B,Q,E] broadcast(m2), dimensions={0,1}  d2 = f32[B,Q,E] subtract(x2, ms2)\n"       \
    "e2 = f32[B,Q,E] exponential(d2)  l2 = f32[B,Q] reduce(e2, zero), dimensions={2}, "           \
    "to_apply=sum\n"                                                                              \
    "ls2 = f32[B,Q,E] broadcast(l2), dimensions={0,1}  p2 = f32[B,Q,E] divide(e2, ls2)\n"         \
    "kept = f32[B,Q,K] slice(p2), slice={[0:B],[0:Q],[0:K]}  w2 = T[B,Q,K] "                      \
    "convert(kept)\n" WEIGHTED_BY("w2")

/* Both are 1 only if a later sweep has the very scores that gave the maximum. */
#define COUNTED                                                                        \
    "hit = pred[B,Q,K] compare(x, ms), direction=EQ  hits = f32[B,Q,K] convert(hit)\n" \
    "count = f32[B,Q] reduce(hits, zero), dimensions={2}, to_apply=sum\n"
#define SQUARED                                                                     \
    COUNTED "squares = f32[B,Q,K] multiply(e, e)\n"                                 \
            "norm = f32[B,Q] reduce(squares, zero), dimensions={2}, to_apply=sum\n" \
            "ROOT r = (f32[B,Q], f32[B,Q]) tuple(count, norm) }"

#define GRADIENTS GRADIENTS_FROM("3")
#define GRADIENTS_FROM(number)                                                                     \
    "g = T[B,Q,D] parameter(" number ")\n"                                                         \
    "dp = f32[B,Q,K] dot(g, v), lhs_batch_dims={0}, rhs_batch_dims={0}, "                          \
    "lhs_contracting_dims={2}, "                                                                   \
    "rhs_contracting_dims={2}\n"                                                                   \
    "terms = f32[B,Q,K] multiply(dp, p)  total = f32[B,Q] reduce(terms, zero), dimensions={2}, "   \
    "to_apply=sum\n"                                                                               \
    "totals = f32[B,Q,K] broadcast(total), dimensions={0,1}  centred = f32[B,Q,K] subtract(dp, "   \
    "totals)\n"                                                                                    \
    "dx = f32[B,Q,K] multiply(centred, p)  none = f32[B,Q,K] broadcast(zero), dimensions={}\n"     \
    "ds = f32[B,Q,K] select(open, dx, none)  dqk = f32[B,Q,K] multiply(ds, scales)  u = T[B,Q,K] " \
    "convert(dqk)\n"                                                                               \
    "dq = T[B,Q,D] dot(u, k), lhs_batch_dims={0}, rhs_batch_dims={1}, lhs_contracting_dims={2}, "  \
    "rhs_contracting_dims={0}\n"                                                                   \
    "dk = T[B,K,D] dot(u, q), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={1}, "  \
    "rhs_contracting_dims={1}\n"                                                                   \
    "dv = T[B,D,K] dot(g, w), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={1}, "  \
    "rhs_contracting_dims={1}\n"
#define BACKWARD GRADIENTS "ROOT r = (T[B,Q,D], T[B,K,D], T[B,D,K]) tuple(dq, dk, dv) }"
#define BOTH GRADIENTS "ROOT r = (T[B,Q,D], T[B,Q,D], T[B,K,D], T[B,D,K]) tuple(out, dq, dk, dv) }"

#define BIAS_BACKWARD                                                    \
    GRADIENTS_FROM("4")                                                  \
    "db = f32[Q,K] reduce(dx, zero), dimensions={0}, to_apply=sum\n"     \
    "by_key = f32[K] reduce(dx, zero), dimensions={0,1}, to_apply=sum\n" \
    "ROOT r = (T[B,Q,D], T[B,K,D], f32[Q,K], f32[K]) tuple(dq, dk, db, by_key) }"

#define EXTREMES                                                        \
    "high = f32[B,Q] reduce(s, least), dimensions={2}, to_apply=most\n" \
    "mean = f32[B,Q] reduce(s, zero), dimensions={2}, to_apply=sum\n"   \
    "ROOT r = (T[B,Q,D], f32[B,Q], f32[B,Q]) tuple(out, high, mean) }"

/* The values are the first features of the keys. */
#define LATENT                                                                 \
    "v2 = T[K,B,512] slice(k), slice={[0:K],[0:B],[0:512]}\n"                  \
    "ROOT r = T[B,Q,512] dot(w, v2), lhs_batch_dims={0}, rhs_batch_dims={1}, " \
    "lhs_contracting_dims={2}, rhs_contracting_dims={0} }"

#define COUNTED_BACKWARD \
    COUNTED GRADIENTS "ROOT r = (f32[B,Q], T[B,Q,D], T[B,K,D]) tuple(count, dq, dk) }"

typedef struct {
    const char *type;
    int batch, queries, keys, features;
    const char *mask, *ending, *architecture;
    int most_launches, tile_rows;
    double low, high; /* of the inputs; -1 and 1 if both are 0 */
    double tolerance; /* if not the type's own */
    int sinks;
    const char *config; /* a glob */
} example;

/* Fills in the T, B, Q, K, D and E of shapes. */
static const char *spell(arena *memory, const example *of)
{
    static const char letters[] = "BQKDE";
    const int sizes[] = {of->batch, of->queries, of->keys, of->features, of->keys + of->sinks};
    text out = {.memory = memory};
    for (const char *at =
             arena_format(memory, "%s%s%s%s", softmax_before, of->mask, softmax_after, of->ending);
         *at; at++) {
        if (at[0] == 'T' && at[1] == '[')
            text_append(&out, of->type);
        else if (strchr(letters, *at) && (at[1] == ',' || at[1] == ']'))
            text_format(&out, "%d", sizes[strchr(letters, *at) - letters]);
        else
            text_append_bytes(&out, at, 1);
    }
    return text_string(&out);
}

static hlo2ptx_sim_counters run_example(const example *of)
{
    arena *memory = arena_create();
    execution run = EXECUTE(spell(memory, of), .architecture = of->architecture,
                            .tile = {of->tile_rows, of->tile_rows}, .config = of->config,
                            .low = of->high ? of->low : -1, .high = of->high ? of->high : 1);
    assert_matches_reference(&run, of->tolerance                   ? of->tolerance
                                   : strcmp(of->type, "bf16") == 0 ? 1e-2
                                                                   : 2e-3);
    const hlo2ptx_sim_counters total = run.total;
    ck_assert_int_le(total.launches, of->most_launches);
    execution_release(&run);
    arena_destroy(memory);
    return total;
}

static const example examples[] = {
    {"bf16", 2, 70, 90, 32, PLAIN, FORWARD, "sm_80", 1},
    {"bf16", 1, 150, 150, 24, CAUSAL, FORWARD, "sm_90a", 1, 128},
    {"f16", 1, 140, 140, 16, LATE("-1e9"), FORWARD, "sm_80", 1, 128},
    {"f16", 1, 100, 270, 16, LATE("-1e9"), FORWARD, "sm_90a", 1},
    {"f16", 1, 70, 70, 16, LATE("-inf"), FORWARD, "sm_90a", 1},
    {"f16", 1, 20, 40, 16, LATE("-inf"), ZEROED("l"), "sm_80", 1},
    {"f16", 1, 40, 40, 16, LATE("-inf"), ZEROED("l2"), "sm_90a", 1},
    {"bf16", 2, 1, 300, 16, LENGTHS, ZEROED("l2"), "sm_80", 1},
    {"bf16", 1, 8, 20, 16, PLAIN, DAMPED, "sm_80", 1},
    {"f32", 2, 150, 150, 48, WINDOW, FORWARD, "sm_80", 1},
    {"f16", 1, 80, 140, 13, ADDED_AND_CAPPED, FORWARD, "sm_90a", 1},
    {"f16", 1, 80, 200, 16, TWO_MASKS, FORWARD, "sm_80", 1},
    {"f16", 4, 1, 600, 32, LENGTHS, FORWARD, "sm_80", 1},
    {"bf16", 3, 12, 400, 16, LENGTHS, FORWARD, "sm_90a", 1},
    {"f16", 1, 140, 140, 16, LATE("-1e9"), BACKWARD, "sm_80", 3},
    {"f16", 1, 136, 136, 16, CAUSAL, BOTH, "sm_90a", 4},
    {"f16", 1, 70, 70, 16, LATE("-inf"), SAFE_BY_ALL, "sm_80", 1},
    {"bf16", 1, 70, 70, 16, LATE("-inf"), SAFE_BY_ANY, "sm_90a", 1},
    {"f16", 1, 40, 40, 16, CAUSAL, IF_ANY_IS_HIGH, "sm_80", 1},
    {"bf16", 2, 70, 70, 16, LATE("-inf"), SINKS("1"), "sm_90a", 1, .sinks = 1},
    {"bf16", 2, 2, 300, 16, LENGTHS, SINKS("3"), "sm_80", 1, .sinks = 3},
    {"f16", 1, 40, 40, 16, PLAIN, SINKS("1"), "sm_80", 3, .sinks = 1},

    {"f16", 2, 40, 72, 16, CAUSAL, EXTREMES, "sm_80", 1},

    /* The weights are wanted too, so a second sweep stores them. */
    {"f16", 1, 40, 40, 16, CAUSAL, "ROOT r = (T[B,Q,D], T[B,Q,K]) tuple(out, w) }", "sm_80", 2},
};

TEST_EACH(attention_agrees_with_the_reference, examples)
{
    run_example(&examples[_i]);
}

/* More tiles than blocks. Under LATE, the first tile of each member is swept twice. */
static const example configured[] = {
    {"f16", 70, 72, 144, 16, LATE("-1e9"), FORWARD, "sm_90a", 1, .config = "*tile=64x*lookahead=1"},
    {"bf16", 1, 250, 520, 16, WINDOW, FORWARD, "sm_90a", 1,
     .config = "*tile=128x*lookahead=1 ping-pong=1"},
    {"bf16", 1, 200, 200, 16, CAUSAL, FORWARD, "sm_90a", 1, .config = "*tile=192x*ping-pong=1"},
    {"bf16", 2, 64, 1100, 16, LATE("-1e9"), FORWARD, "sm_90a", 1, .config = "*wgmma*split-k=2"},
    {"bf16", 2, 64, 136, 16, LOADED_BIAS, FORWARD, "sm_90a", 1},
    {"bf16", 2, 72, 72, 16, LOADED_BIAS, BIAS_BACKWARD, "sm_90a", 5},
    {"f16", 2, 40, 40, 16, LOADED_BIAS, BIAS_BACKWARD, "sm_80", 5},
    {"f16", 1, 70, 90, 16, CAPPED, FORWARD, "sm_90a", 1, .low = -4, .high = 4, .tolerance = 6e-3},
    {"bf16", 1, 40, 70, 576, PLAIN, LATENT, "sm_90a", 1},
    {"bf16", 1, 20, 40, 576, PLAIN, LATENT, "sm_80", 1},

    /* Raised scores make the maximum outrun its slack. sm_110a has twenty multiprocessors. */
    {"bf16", 1, 270, 300, 32, CAUSAL, FORWARD, "sm_100a", 1, .config = "*tcgen05 tile=256x*"},
    {"f16", 1, 130, 300, 16, SELECTED_THEN_RAISED, FORWARD, "sm_100a", 3,
     .config = "*tcgen05 tile=256x*"},
    {"f16", 1, 40, 300, 16, SELECTED_THEN_RAISED, FORWARD, "sm_100a", 3, .config = "*tcgen05*"},
    {"bf16", 22, 40, 144, 16, LATE("-1e9"), FORWARD, "sm_110a", 1, .config = "*tcgen05*"},
    {"bf16", 2, 72, 72, 16, LOADED_BIAS, BIAS_BACKWARD, "sm_103a", 5, .config = "*tcgen05*"},
    {"f16", 1, 136, 136, 16, CAUSAL, BOTH, "sm_120a", 4, .config = "*load=tma*"},
};

TEST_EACH(each_configuration_agrees_with_the_reference, configured)
{
    run_example(&configured[_i]);
}

/* From 2^41 scores to 2^48, the most that a shape may have. */
static const example longest[] = {
    {"bf16", 32, 1 << 18, 1 << 18, 16, CAUSAL, FORWARD, "sm_90a", 1},
    {"bf16", 1, 1 << 24, 1 << 24, 16, WINDOW, FORWARD, "sm_80", 1},
    {"f16", 3, 3000017, 5000011, 16, CAUSAL, BACKWARD, "sm_80", 3},
};

TEST_EACH(any_number_of_scores_stays_out_of_memory, longest)
{
    const example *of = &longest[_i];
    arena *memory = arena_create();
    execution run =
        compile_for_test(spell(memory, of), (execute_options){.architecture = of->architecture});
    ck_assert_int_le(run.program->kernels.count, of->most_launches);
    ck_assert_int_le(run.program->workspace_bytes, INT64_C(64) * of->batch * of->queries);
    execution_release(&run);
    arena_destroy(memory);
}

static const example overtaken[] = {
    {"bf16", 1, 200, 200, 16, ADDED, FORWARD, "sm_80", 1, .low = -200, .high = 200},
    {"bf16", 1, 512, 512, 16, ADDED, FORWARD, "sm_90a", 3, .low = -200, .high = 200},
    {"f16", 1, 200, 200, 16, ADDED_THEN_RAISED, FORWARD, "sm_90a", 2},
    {"f16", 1, 512, 512, 16, SELECTED_THEN_RAISED, FORWARD, "sm_80", 3},
    {"f16", 1, 512, 512, 16, ADDED_THEN_RAISED, BACKWARD, "sm_80", 5},
};

TEST_EACH(a_score_can_overtake_a_finite_filler, overtaken)
{
    run_example(&overtaken[_i]);
}

/* Of the 8 by 8 tiles, 36 are on the diagonal or under it. */
TEST_LOOP(an_added_mask_skips_steps_when_the_scores_are_far_from_its_filler, 3)
{
    example added = {
        "bf16",  1, 512, 512, 16, _i == 2 ? ADDED_IN_BF16 : ADDED, _i ? BACKWARD : FORWARD,
        "sm_80", 5};
    const int64_t skipping = run_example(&added).bytes_requested;
    added.mask = ADDED_THEN_RAISED;
    ck_assert_int_lt(skipping, 0.8 * run_example(&added).bytes_requested);
}

static const example out_of_range[] = {
    {"f16", 1, 40, 200, 16, PLAIN, MAGNIFIED, "sm_80", 2},
    {"f16", 1, 40, 40, 16, PEAKED, RENORMALISED, "sm_90a", 2},
    {"bf16", 1, 40, 40, 16, PEAKED, RENORMALISED, "sm_90a", 1},
};

TEST_EACH(weights_are_narrowed_after_the_division_where_f16_needs_that, out_of_range)
{
    run_example(&out_of_range[_i]);
}

/* The last has a sweep that does not fit in shared memory. */
static const example copied[] = {
    {"bf16", 1, 70, 90, 32, ENORMOUS("multiply", "3e9"), SQUARED, "sm_90a", 3},
    {"bf16", 1, 70, 90, 32, ENORMOUS("divide", "3e-9"), SQUARED, "sm_80", 3},
    {"bf16", 1, 70, 90, 32, GROWING, SQUARED, "sm_80", 3, .low = -2, .high = 2},
    {"f32", 1, 512, 512, 8, CAUSAL, COUNTED_BACKWARD, "sm_90a", 4},
    {"f32", 1, 64, 64, 128, CAUSAL, COUNTED_BACKWARD, "sm_80", 9},
    {"f32", 1, 128, 128, 128, CAUSAL, COUNTED_BACKWARD, "sm_80", 9},
};

TEST_EACH(every_user_of_the_scores_sees_the_same_ones, copied)
{
    run_example(&copied[_i]);
}

/* The gradient of the scores sums to 0 over the keys, or else their mean gets into that of the
 * queries. */
TEST_LOOP(a_gradient_is_right_for_keys_and_values_that_are_off_centre, 2)
{
    run_example(&(example){"bf16", 1, 70, 150, 16, CAUSAL, BOTH, _i ? "sm_90a" : "sm_80", 4,
                           .low = 4, .high = 6, .tolerance = 3e-2});
}

/* The first is too small for tf32, and the second too thin. In the third, truncating the weights or
 * the values would take 5e-4 from each result. The last has too few features for its scores to be
 * in tf32, which would move them by 0.1. */
static const example in_f32[] = {
    {"f32", 1, 70, 90, 32, CAUSAL, FORWARD, "sm_80", 4, .tolerance = 1e-6},
    {"f32", 8, 2, 2048, 64, PLAIN, FORWARD, "sm_80", 5, .tolerance = 1e-6},
    {"f32", 1, 128, 512, 32, PLAIN, FORWARD, "sm_90a", 1, .low = 1, .high = 2, .tolerance = 6e-5},
    {"f32", 1, 512, 512, 8, PLAIN, FORWARD, "sm_80", 1, .low = 30, .high = 32, .tolerance = 6e-4},
};

TEST_EACH(f32_is_exact_or_else_rounded_to_tf32, in_f32)
{
    run_example(&in_f32[_i]);
}

/* Of the 4 by 4 tiles, a window leaves the diagonal and those just under it. */
TEST(steps_that_the_mask_closes_are_not_loaded)
{
    const hlo2ptx_sim_counters total =
        run_example(&(example){"f16", 1, 256, 256, 16, WINDOW, FORWARD, "sm_80", 1});
    const int panel_bytes = 64 * 16 * 2;
    ck_assert_int_eq(total.bytes_requested, (4 + 2 * 7) * panel_bytes + 256 * 16 * 2);
}

TEST(decoding_shares_the_keys_among_blocks)
{
    arena *memory = arena_create();
    execution run =
        compile_for_test(spell(memory, &(example){"bf16", 8, 4, 8192, 128, LENGTHS, FORWARD}),
                         (execute_options){.architecture = "sm_90a"});
    ck_assert_int_ge(LAST(&run.program->kernels)->blocks, 132);
    execution_release(&run);
    arena_destroy(memory);
}

/* A cache of codes, which may lie in pages, with a scale for each key. */
#define QUANTISED(type, cache, pages)                                                         \
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"      \
    "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n" \
    "ENTRY main { q = bf16[2,12,64] parameter(0)  scales = bf16[2,80] parameter(1)\n"         \
    "kc = " type cache " parameter(2)  vc = " type cache " parameter(3)\n" pages              \
    "spread = bf16[2,80,64] broadcast(scales), dimensions={0,1}\n"                            \
    "kw = bf16[2,80,64] convert(kq)  k = bf16[2,80,64] multiply(kw, spread)\n"                \
    "vw = bf16[2,80,64] convert(vq)  v = bf16[2,80,64] multiply(vw, spread)\n"                \
    "zero = f32[] constant(0)  least = f32[] constant(-inf)\n"                                \
    "x = f32[2,12,80] dot(q, k), lhs_batch_dims={0}, rhs_batch_dims={0}, "                    \
    "lhs_contracting_dims={2}, rhs_contracting_dims={2}\n"                                    \
    "m = f32[2,12] reduce(x, least), dimensions={2}, to_apply=most\n"                         \
    "ms = f32[2,12,80] broadcast(m), dimensions={0,1}  d = f32[2,12,80] subtract(x, ms)\n"    \
    "e = f32[2,12,80] exponential(d)  l = f32[2,12] reduce(e, zero), dimensions={2}, "        \
    "to_apply=sum\n"                                                                          \
    "ls = f32[2,12,80] broadcast(l), dimensions={0,1}  p = f32[2,12,80] divide(e, ls)\n"      \
    "w = bf16[2,12,80] convert(p)\n"                                                          \
    "ROOT r = bf16[2,12,64] dot(w, v), lhs_batch_dims={0}, rhs_batch_dims={0}, "              \
    "lhs_contracting_dims={2}, rhs_contracting_dims={1} }"
#define WHOLE(type) "kq = " type "[2,80,64] copy(kc)  vq = " type "[2,80,64] copy(vc)\n"
#define PAGE(name)                                                             \
    name "p = s8[2,5,16,64] gather(" name "c, table), offset_dims={2,3}, "     \
         "collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=2, " \
         "slice_sizes={1,16,64}  " name "q = s8[2,80,64] reshape(" name "p)\n"

static const char *const quantised[] = {
    QUANTISED("s8", "[2,80,64]", WHOLE("s8")),
    QUANTISED("f8e4m3fn", "[2,80,64]", WHOLE("f8e4m3fn")),
    QUANTISED("s8", "[3,16,64]", "table = s32[2,5,1] parameter(4)\n" PAGE("k") PAGE("v")),
};

TEST_EACH(a_quantised_cache_is_converted_in_registers, quantised)
{
    execution run =
        EXECUTE(quantised[_i], .architecture = _i ? "sm_90a" : "sm_80", .config = "*columns=raw*");
    assert_matches_reference(&run, 3e-2);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

/* A thread has so many of their elements that it takes them in several trips. */
static const char *const computing[][2] = {
    {"sm_90a", "*wgmma tile=128x*"}, {"sm_90a", "*wgmma tile=64x*"}, {"sm_80", NULL}};

TEST_EACH(queries_are_computed_where_they_are_used, computing)
{
    const char *hlo =
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
        "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n"
        "ENTRY main { p = bf16[150,80] parameter(0)  k = bf16[72,80] parameter(1)"
        "  v = bf16[72,16] parameter(2)  zero = f32[] constant(0)  least = f32[] constant(-inf)"
        "  q = bf16[150,80] abs(p)"
        "  x = f32[150,72] dot(q, k), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
        "  m = f32[150] reduce(x, least), dimensions={1}, to_apply=most"
        "  ms = f32[150,72] broadcast(m), dimensions={0}  d = f32[150,72] subtract(x, ms)"
        "  e = f32[150,72] exponential(d)  l = f32[150] reduce(e, zero), dimensions={1}, "
        "to_apply=sum"
        "  ls = f32[150,72] broadcast(l), dimensions={0}  n = f32[150,72] divide(e, ls)"
        "  w = bf16[150,72] convert(n)"
        "  ROOT r = bf16[150,16] dot(w, v), lhs_contracting_dims={1}, rhs_contracting_dims={0} }";
    execution run = EXECUTE(hlo, .architecture = computing[_i][0], .config = computing[_i][1],
                            .low = -1, .high = 1);
    assert_matches_reference(&run, 1e-2);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

/* One query is too few for tf32, but these need none. */
TEST(queries_and_keys_that_were_widened_are_multiplied_as_they_were)
{
    execution run = EXECUTE(
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
        "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n"
        "ENTRY main { q = bf16[1,32] parameter(0)  k = bf16[32,200] parameter(1)"
        "  v = bf16[200,32] parameter(2)  zero = f32[] constant(0)  least = f32[] constant(-inf)"
        "  wide_q = f32[1,32] convert(q)  wide_k = f32[32,200] convert(k)"
        "  turned = f32[200,32] transpose(wide_k), dimensions={1,0}"
        "  x = f32[1,200] dot(wide_q, turned), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
        "  m = f32[1] reduce(x, least), dimensions={1}, to_apply=most"
        "  ms = f32[1,200] broadcast(m), dimensions={0}  d = f32[1,200] subtract(x, ms)"
        "  e = f32[1,200] exponential(d)  l = f32[1] reduce(e, zero), dimensions={1}, to_apply=sum"
        "  ls = f32[1,200] broadcast(l), dimensions={0}  p = f32[1,200] divide(e, ls)"
        "  w = bf16[1,200] convert(p)"
        "  ROOT r = bf16[1,32] dot(w, v), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        .low = -1, .high = 1);
    assert_matches_reference(&run, 1e-2);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

TEST(scores_that_are_stored_come_with_a_reason_and_a_warning)
{
    arena *memory = arena_create();
    execution run = compile_for_test(
        spell(memory, &(example){"bf16", 1, 1 << 18, 1 << 18, 640, PLAIN, FORWARD}),
        (execute_options){0});
    text out = {.memory = memory};
    explain_plan(run.program, &(pass_options){run.program->target}, &out);
    ck_assert_ptr_nonnull(
        strstr(text_string(&out), "not fused as attention: a head has more than 576"));
    const char *warning = describe_oversized_workspace(memory, run.program);
    ck_assert_ptr_nonnull(warning);
    ck_assert_ptr_nonnull(strstr(warning, "no GPU of sm_80"));
    ck_assert_ptr_nonnull(strstr(warning, "262144,262144]"));
    execution_release(&run);
    arena_destroy(memory);
}

/* As torch.export writes it. */
TEST(attention_that_is_spelled_in_f32_multiplies_in_its_own_type)
{
    execution run = EXECUTE(
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
        "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }\n"
        "ENTRY main { q = f16[40,32] parameter(0)  k = f16[40,32] parameter(1)"
        "  v = f16[40,32] parameter(2)  zero = f32[] constant(0)  least = f32[] constant(-inf)"
        "  c = f32[] constant(0.42)  cs = f32[40,32] broadcast(c), dimensions={}"
        "  q2 = f32[40,32] convert(q)  k2 = f32[40,32] convert(k)  v2 = f32[40,32] convert(v)"
        "  q3 = f32[40,32] multiply(q2, cs)  k3 = f32[40,32] multiply(k2, cs)"
        "  x = f32[40,40] dot(q3, k3), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
        "  m = f32[40] reduce(x, least), dimensions={1}, to_apply=most"
        "  ms = f32[40,40] broadcast(m), dimensions={0}  d = f32[40,40] subtract(x, ms)"
        "  e = f32[40,40] exponential(d)  l = f32[40] reduce(e, zero), dimensions={1}, to_apply=sum"
        "  ls = f32[40,40] broadcast(l), dimensions={0}  p = f32[40,40] divide(e, ls)"
        "  o = f32[40,32] dot(p, v2), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  ROOT r = f16[40,32] convert(o) }",
        .low = -1, .high = 1);
    assert_matches_reference(&run, 2e-3);
    ck_assert_int_eq(run.total.launches, 1);
    ck_assert_ptr_null(strstr(run.ptx, "tf32"));
    execution_release(&run);
}

/* The attention kernel approximates freely. */
TEST(a_function_that_asks_for_accuracy_is_not_taken_in)
{
    arena *memory = arena_create();
    static const char accurate[] = "x = f32[B,Q,K] tanh(s), result_accuracy={mode=highest}\n";
    execution run = compile_for_test(
        spell(memory, &(example){"f16", 1, 64, 64, 16, accurate, FORWARD}), (execute_options){0});
    ck_assert_ptr_null(strstr(run.ptx, "attention"));
    execution_release(&run);
    run = compile_for_test(spell(memory, &(example){"f16", 1, 64, 64, 16, PLAIN, FORWARD}),
                           (execute_options){0});
    ck_assert_ptr_nonnull(strstr(run.ptx, "attention"));
    execution_release(&run);
    arena_destroy(memory);
}
