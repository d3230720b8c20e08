#include "tests/kernels/attention_examples.h"
#include "tests/support/test.h"

#define ALL(name, type, value)                                                            \
    name "0 = " type "[] constant(" value ")  " name " = " type "[B,Q,K] broadcast(" name \
         "0), dimensions={}\n"
#define OPEN(left, direction, right) \
    LOW("-inf") "open = pred[B,Q,K] compare(" left ", " right "), direction=" direction "\n" MASKED

#define NEAR                  \
    ALL("reach", "s32", "40") \
    "apart = s32[B,Q,K] subtract(i, j)  far = s32[B,Q,K] abs(apart)\n" OPEN("far", "LT", "reach")

#define CHUNKS                                                                                   \
    ALL("size", "s32", "100")                                                                    \
    "own = s32[B,Q,K] divide(i, size)  other = s32[B,Q,K] divide(j, size)\n" OPEN("other", "EQ", \
                                                                                  "own")

#define WRAPPED                                                            \
    ALL("size", "s32", "192")                                              \
    ALL("two", "s32", "2")                                                 \
    "own = s32[B,Q,K] remainder(i, size)  twice = s32[B,Q,K] multiply(j, " \
    "two)\n" OPEN("twice", "LE", "own")

/* As Flax keeps it. */
#define IN_FLOATS                                                                              \
    ALL("nought", "f32", "0")                                                                  \
    "seen = pred[B,Q,K] compare(j, i), direction=LE  flags = f32[B,Q,K] convert(seen)\n" OPEN( \
        "flags", "NE", "nought")

#define MULTIPLIED                                                                  \
    ALL("one", "f32", "1")                                                          \
    LOW("-1e4")                                                                     \
    "open = pred[B,Q,K] compare(j, i), direction=LE  flags = f32[B,Q,K] "           \
    "convert(open)\n"                                                               \
    "closed = f32[B,Q,K] subtract(one, flags)  bias = f32[B,Q,K] multiply(closed, " \
    "low)\n"                                                                        \
    "capped = f32[B,Q,K] tanh(s)  x = f32[B,Q,K] add(capped, bias)\n"

/* As the transformers library makes it, where no sequences are packed. */
#define GATHER(name, table)                                                           \
    name " = s32[K] gather(" table ", n), offset_dims={}, collapsed_slice_dims={0}, " \
         "start_index_map={0}, index_vector_dim=1, slice_sizes={1}\n" name            \
         "_i = s32[B,Q,K] broadcast(" name "), dimensions={1}  " name                 \
         "_j = s32[B,Q,K] broadcast(" name "), dimensions={2}\n"
#define GATHERED \
    "n = s32[K] iota(), iota_dimension=0\n" GATHER("at", "n") OPEN("at_j", "LE", "at_i")

/* Sequences that grow longer, whose numbers no range can be followed through. */
#define SEGMENTS                                                                                  \
    "n = f32[K] iota(), iota_dimension=0  root = f32[K] cbrt(n)  half = f32[] constant(0.5001)\n" \
    "halves = f32[K] broadcast(half), dimensions={}  less = f32[K] add(root, halves)\n"           \
    "id = s32[K] convert(less)  id_j = s32[B,Q,K] broadcast(id), dimensions={2}\n"                \
    "first = s32[Q] slice(id), slice={[0:Q]}  id_i = s32[B,Q,K] broadcast(first), "               \
    "dimensions={1}\n" OPEN("id_j", "EQ", "id_i")

static const example spellings[] = {
    {"f16", 1, 256, 256, 16, NEAR, FORWARD, "sm_80", 1},
    {"f16", 1, 256, 256, 16, CHUNKS, FORWARD, "sm_80", 1},
    {"f16", 1, 256, 256, 16, WRAPPED, FORWARD, "sm_80", 1},
    {"f16", 1, 256, 256, 16, IN_FLOATS, FORWARD, "sm_80", 1},
    {"f16", 1, 256, 256, 16, MULTIPLIED, FORWARD, "sm_80", 1},
    {"f16", 1, 256, 256, 16, GATHERED, FORWARD, "sm_80", 1},
    {"f16", 1, 70, 2200, 16, SEGMENTS, FORWARD, "sm_80", 2},
    {"bf16", 1, 70, 1030, 16, SEGMENTS, FORWARD, "sm_90a", 2},
};

TEST_EACH(a_mask_skips_keys_however_it_is_written, spellings)
{
    example of = spellings[_i];
    of.tile_rows = 64;
    const uint64_t skipping = run_example(&of).shared_accesses;
    of.mask = PLAIN;
    ck_assert_int_lt(skipping, 0.85 * run_example(&of).shared_accesses);
}
