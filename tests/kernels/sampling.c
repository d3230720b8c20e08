/* Top-p samplers, which sort the whole vocabulary only in the runs that need it. */
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LINES = 2, LENGTH = 16384, SHUFFLE = 6007 };

/* How many tokens $K keeps, and the logit of the first that it leaves out. */
static const char sampler[] =
    "less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), "
    "direction=LT }"
    "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }"
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
    "count { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }"
    "ENTRY e { logits = f32[$S] parameter(0)  zero = f32[] constant(0)  low = f32[] constant(-inf)"
    "  rising = f32[$S] sort(logits), dimensions={1}, to_apply=less"
    "  s = f32[$S] reverse(rising), dimensions={1}"
    "  m = f32[2] reduce(s, low), dimensions={1}, to_apply=most"
    "  ms = f32[$S] broadcast(m), dimensions={0}  d = f32[$S] subtract(s, ms)"
    "  e = f32[$S] exponential(d)  t = f32[2] reduce(e, zero), dimensions={1}, to_apply=sum"
    "  ts = f32[$S] broadcast(t), dimensions={0}  p = f32[$S] divide(e, ts)"
    "  c = f32[$S] reduce-window($P, zero), window={size=1x16384 pad=0_0x16383_0}, to_apply=sum"
    "  top = f32[] constant(0.9)  tops = f32[$S] broadcast(top), dimensions={}  $K"
    "  ones = s32[$S] convert(keep)  none = s32[] constant(0)"
    "  kept = s32[2] reduce(ones, none), dimensions={1}, to_apply=count"
    "  at = s32[2,1] reshape(kept)"
    "  cut = f32[2] gather(s, at), offset_dims={}, collapsed_slice_dims={1}, start_index_map={1},"
    " operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=1, "
    "slice_sizes={1,1}"
    "  ROOT r = (s32[2], f32[2]) tuple(kept, cut) }";

#define BELOW "keep = pred[$S] compare(c, tops), direction=LT"
#define NOT_ABOVE                                                                          \
    "before = f32[$S] subtract(c, p)  over = pred[$S] compare(tops, before), direction=LT" \
    "  keep = pred[$S] not(over)"
#define AMONG_FIRST                                                        \
    "ranks = s32[16384] iota(), iota_dimension=0  k = s32[] constant(700)" \
    "  ks = s32[16384] broadcast(k), dimensions={}"                        \
    "  few = pred[16384] compare(ranks, ks), direction=LT"                 \
    "  first = pred[$S] broadcast(few), dimensions={1}"                    \
    "  likely = pred[$S] compare(c, tops), direction=LT  keep = pred[$S] and(likely, first)"
#define ABOVE "keep = pred[$S] compare(c, tops), direction=GT"

static const char *sampler_with(const char *mask, const char *summed)
{
    return test_fill(test_memory(), test_fill(test_memory(), sampler, "KPS", mask, summed, "$S"),
                     "S", "2,16384");
}

/* The branch for the whole sort has the second scan. */
static int count_scans(const execution *run)
{
    int scans = 0;
    FOR_EACH (kernel, &run->counted.kernels)
        scans += strncmp(kernel->name, "scan_", strlen("scan_")) == 0;
    return scans;
}

/* The logit of rank i is -i * step, so the first n have 1 - exp(-n * step) of the probability. */
static const struct {
    const char *mask;
    double steps[LINES];
    int extra; /* tokens, where the mask leaves each one's own probability out */
    bool has_graphs, sorts_all;
} runs[] = {
    {BELOW, {0x1p-4, 0x1p-8}, 0, true, false},       {NOT_ABOVE, {0x1p-8, 0x1p-2}, 1, true, false},
    {AMONG_FIRST, {0x1p-4, 0x1p-8}, 0, true, false}, {BELOW, {0x1p-4, 0x1p-9}, 0, true, true},
    {BELOW, {0x1p-4, 0x1p-8}, 0, false, true},
};

TEST_EACH(top_p_sorts_all_only_where_a_nucleus_is_long, runs)
{
    hlo_literal *logits = hlo_literal_create(
        test_memory(), hlo_array_shape(test_memory(), HLO_F32, HLO_LIST(LINES, LENGTH)));
    for (int line = 0; line < LINES; line++)
        for (int64_t i = 0; i < LENGTH; i++)
            hlo_literal_set_real(logits, (int64_t)line * LENGTH + i * SHUFFLE % LENGTH,
                                 (double)-i * runs[_i].steps[line]);
    if (!runs[_i].has_graphs)
        setenv("HLO2PTX_GRAPHS", "off", true);
    execution run = EXECUTE(sampler_with(runs[_i].mask, "p"), "sm_90", .loops = LOOPS_AS_LAUNCHES,
                            .inputs = (const hlo_literal *[]){logits});
    unsetenv("HLO2PTX_GRAPHS");
    for (int line = 0; line < LINES; line++) {
        const int64_t kept = (int64_t)(log(10) / runs[_i].steps[line]) + runs[_i].extra;
        ck_assert_int_eq(hlo_literal_integer(run.results[0], line), kept);
        ck_assert_double_eq(hlo_literal_real(run.results[1], line),
                            (double)-kept * runs[_i].steps[line]);
    }
    ck_assert_int_eq(count_scans(&run), 1 + runs[_i].sorts_all);
    execution_release(&run);
}

/* A count of what comes after the nucleus; and sums that may fall again. */
static const char *const unending[][2] = {{ABOVE, "p"}, {BELOW, "d"}};

TEST_EACH(a_mask_that_may_not_end_gets_no_shortcut, unending)
{
    execution run =
        compile_for_test(sampler_with(unending[_i][0], unending[_i][1]), (execute_options){0});
    FOR_EACH (step, &run.program->steps)
        ck_assert_int_ne((*step)->kind, STEP_CHOOSE);
    execution_release(&run);
}
