/* Attention for tests, put together from a mask and an ending. */
#pragma once

#include "tests/support/execute.h"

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
    bool is_unpriced;   /* see FORCE_SWEEPS */
} example;

/* The module, with the T, B, Q, K, D and E of its shapes filled in. */
const char *spell(arena *memory, const example *of);

/* Holds it to the reference, and returns what all its launches did. */
hlo2ptx_sim_counters run_example(const example *of);
