/* Tasks whose weights stream: through the loader's pages, or through a producer's stages. And the
 * slices of GEMMs and attention. The simulator faults on a race, and on a stuck grid. */
#include "fusion/attention/sweep.h"
#include "kernel/layout.h"
#include "passes/convolution/forms.h"
#include "schedule/tasks/kernel.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <stdlib.h>
#include <string.h>

#define DOT ", lhs_contracting_dims={1}, rhs_contracting_dims={0}"
#define TURNED ", lhs_contracting_dims={1}, rhs_contracting_dims={1}"
#define SUM "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
#define MAX "max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }"

/* Each run is a process's first, since the simulator reads these once. */
static const struct {
    const char *multiprocessors, *order;
} grids[] = {{"0", "0"}, {"5", "7"}, {"1", "3"}};

static void use_grid(int number)
{
    setenv("HLO2PTX_SIM_MULTIPROCESSORS", grids[number].multiprocessors, 1);
    setenv("HLO2PTX_SIM_SEED", grids[number].order, 1);
}

static const task_kernel *only_tasks(const execution *run)
{
    ck_assert_int_eq(run->total.launches, 1);
    const task_kernel *tasks = run->program->kernels.items[0]->tasks;
    ck_assert_ptr_nonnull(tasks);
    return tasks;
}

/* The weights lie both ways, and neither their trips nor their blocks come out even. */
TEST_EACH(weights_that_outgrow_a_page_come_in_pieces, grids)
{
    use_grid(_i);
    execution run = EXECUTE("ENTRY e { x = f32[1,2600] parameter(0)  g = f32[1,2600] parameter(1)"
                            "  a = f32[2600,136] parameter(2)  b = f32[136,2600] parameter(3)"
                            "  c = f32[130,2600] parameter(4)  n = f32[1,2600] multiply(x, g)"
                            "  p = f32[1,136] dot(n, a)" DOT "  q = f32[1,2600] dot(p, b)" DOT
                            "  r = f32[1,130] dot(q, c)" TURNED " }",
                            "sm_87", .loops = LOOPS_AS_TASKS, .choices = FORCE_LOADER, .low = -1,
                            .high = 1, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    const task_kernel *tasks = only_tasks(&run);
    unsigned ways = 0;
    int64_t pieces = 0, copies = 0;
    FOR_EACH (body, &tasks->bodies) {
        pieces += body->pieces;
        copies += body->copied.count;
        FOR_EACH (staged, &body->staged)
            if (body->pieces > 1)
                ways |= 1u << (staged->box.down.trip_step > 0);
    }
    ck_assert_uint_eq(ways, 3);
    ck_assert_int_gt(pieces, tasks->pages);
    ck_assert_int_gt(copies, 0);
    execution_release(&run);
}

/* Two products on each trip, the second behind a branch; and one after the loop. */
static const char generation[] =
    "test { s = (s32[], f32[1,520], f32[520,520], f32[520,520]) parameter(0)"
    "  i = s32[] get-tuple-element(s), index=0  n = s32[] constant(8)"
    "  ROOT c = pred[] compare(i, n), direction=LT }"
    "taken { s = (f32[1,520], f32[520,520]) parameter(0)"
    "  x = f32[1,520] get-tuple-element(s), index=0  w = f32[520,520] get-tuple-element(s), index=1"
    "  p = f32[1,520] dot(x, w)" TURNED "  ROOT y = f32[1,520] sign(p) }"
    "skipped { x = f32[1,520] parameter(0)  ROOT y = f32[1,520] negate(x) }"
    "body { s = (s32[], f32[1,520], f32[520,520], f32[520,520]) parameter(0)"
    "  i = s32[] get-tuple-element(s), index=0  x = f32[1,520] get-tuple-element(s), index=1"
    "  v = f32[520,520] get-tuple-element(s), index=2  w = f32[520,520] get-tuple-element(s), "
    "index=3"
    "  p = f32[1,520] dot(x, v)" TURNED "  y = f32[1,520] sign(p)"
    "  two = s32[] constant(2)  c = pred[] compare(i, two), direction=NE"
    "  both = (f32[1,520], f32[520,520]) tuple(y, w)"
    "  z = f32[1,520] conditional(c, both, y), true_computation=taken, false_computation=skipped"
    "  j = s32[] add(i, i)"
    "  ROOT t = (s32[], f32[1,520], f32[520,520], f32[520,520]) tuple(j, z, v, w) }"
    "ENTRY e { a = s32[] parameter(0)  x = f32[1,520] parameter(1)  v = f32[520,520] parameter(2)"
    "  w = f32[520,520] parameter(3)  u = f32[24,520] parameter(4)"
    "  f = s32[] constant($F)  i = s32[] maximum(a, f)"
    "  s = (s32[], f32[1,520], f32[520,520], f32[520,520]) tuple(i, x, v, w)"
    "  l = (s32[], f32[1,520], f32[520,520], f32[520,520]) while(s), condition=test, body=body"
    "  y = f32[1,520] get-tuple-element(l), index=1  ROOT r = f32[1,24] dot(y, u)" TURNED " }";

TEST_LOOP(the_loader_goes_past_jumps_and_its_wrong_guesses_are_discarded, 2 * COUNT_OF(grids))
{
    const bool has_trips = _i % 2;
    use_grid(_i / 2);
    execution run = EXECUTE(test_fill(test_memory(), generation, "F", has_trips ? "1" : "8"),
                            "sm_87", .loops = LOOPS_AS_TASKS, .choices = FORCE_LOADER, .low = -1,
                            .high = 1, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    const task_kernel *tasks = only_tasks(&run);
    ck_assert(tasks->has_jumps && tasks->pages);

    /* With no trip, only a guess reads any of the loop's weights. */
    ck_assert_uint_gt(run.total.bytes_moved, sizeof(float[24 + 16][520]));
    execution_release(&run);
}

/* Four bits, a split depth, and vectors that one task writes for the next one's TMA. */
#define QUANTISED(name, source, number)                                                          \
    "  " name "_q = s4[512,512] parameter(" number ")  " name "_w = bf16[512,512] convert(" name \
    "_q)  " name "_p = f32[16,512] dot(" source ", " name "_w)" DOT "  " name                    \
    "_s = f32[16,512] sign(" name "_p)  " name " = bf16[16,512] convert(" name "_s)"

static const char *const products[] = {
    "ENTRY e { x = bf16[16,512] parameter(0)" QUANTISED("a", "x", "1") QUANTISED("b", "a", "2")
        QUANTISED("c", "b", "3") " }",

    /* The first has more tiles than there are multiprocessors, so its blocks take turns. */
    "ENTRY e { x = bf16[1088,16] parameter(0)  w = bf16[16,512] parameter(1)"
    "  v = bf16[512,64] parameter(2)  p = bf16[1088,512] dot(x, w)" DOT
    "  y = f32[1088,64] dot(p, v)" DOT " }",
};

TEST_LOOP(a_task_has_tma_and_wgmma, 2 * COUNT_OF(grids))
{
    const bool takes_turns = _i % 2, has_head_starts = _i > 1 && !takes_turns;
    use_grid(_i / 2);
    execution run = EXECUTE(products[takes_turns], "sm_90a", .loops = LOOPS_AS_TASKS,
                            .config = takes_turns ? "*wgmma tile=64x64*" : "*wgmma*raw*split-k=2",
                            .choices = has_head_starts * FORCE_HEAD_STARTS, .low = -1, .high = 1,
                            .whole_numbers = true);
    assert_matches_reference(&run, 0);
    const task_kernel *tasks = only_tasks(&run);
    FOR_EACH (body, &tasks->bodies)
        ck_assert_int_eq(body->kernel->config.unit, UNIT_WGMMA);
    ck_assert_int_eq(tasks->bodies.items->kernel->most_blocks > 0, takes_turns);
    ck_assert_int_eq(run.program->kernels.items[0]->tensor_maps.count, 2 * tasks->row_count);
    ck_assert_ptr_null(strstr(run.ptx, "setmaxnreg"));
    ck_assert(!takes_turns || tasks->has_flags);
    execution_release(&run);
}

/* The sort between the products has a warp to spare. They have to give up stages. */
static const char sorted_between[] =
    "less { a = f32[] parameter(0)  b = f32[] parameter(1)"
    "  ROOT c = pred[] compare(a, b), direction=LT }"
    "ENTRY e { x = bf16[16,512] parameter(0)  u = bf16[512,512] parameter(1)"
    "  v = bf16[512,64] parameter(2)  w = bf16[64,512] parameter(3)"
    "  p = f32[16,512] dot(x, u)" DOT "  s = f32[16,512] sign(p)  y = bf16[16,512] convert(s)"
    "  q = f32[16,64] dot(y, v)" DOT "  d = f32[16,64] sort(q), dimensions={1}, to_apply=less"
    "  t = f32[16,64] sign(d)  z = bf16[16,64] convert(t)  r = f32[16,512] dot(z, w)" DOT " }";

TEST_EACH(a_gemm_starts_during_the_task_before_it, grids)
{
    use_grid(_i);
    execution run =
        EXECUTE(sorted_between, "sm_90a", .loops = LOOPS_AS_TASKS, .choices = FORCE_HEAD_STARTS,
                .low = -1, .high = 1, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    const task_kernel *tasks = only_tasks(&run);
    int started = 0;
    FOR_EACH (body, &tasks->bodies) {
        ck_assert(body->leaves_half);
        started += body->has_head_start;
    }
    ck_assert_int_eq(started, 3);
    ck_assert_int_gt(tasks->bodies.count, started);
    execution_release(&run);
}

/* Each lane polls a counter of its own, and the simulator does not tell a warp's lanes apart in
 * device memory. So this reads the code. */
TEST(a_barrier_passes_on_what_each_lane_has_acquired)
{
    execution run = compile_for_test(
        products[0], (execute_options){"sm_90a", .loops = LOOPS_AS_TASKS, .config = "*wgmma*"});
    int polls = 0;
    for (const char *poll = run.ptx; (poll = strstr(poll + 1, "@waits bra POLL")); polls++) {
        const char *barrier = strstr(poll, "\tbar."), *fence = strstr(poll, "fence.proxy.async");
        ck_assert(barrier && (!fence || barrier < fence));
    }
    ck_assert_int_gt(polls, 0);
    execution_release(&run);
}

/* Each product is one task, so a barrier would do for any other reader. */
TEST(tma_reads_what_its_own_block_wrote_only_after_a_fence)
{
    use_grid(1);
    execution run = EXECUTE("ENTRY e { x = bf16[64,64] parameter(0)  v = bf16[64,64] parameter(1)"
                            "  w = bf16[64,64] parameter(2)  p = bf16[64,64] dot(x, v)" DOT
                            "  q = f32[64,64] dot(p, w)" DOT " }",
                            "sm_90a", .loops = LOOPS_AS_TASKS, .config = "*wgmma tile=64x64*",
                            .low = -1, .high = 1, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    const task_kernel *tasks = only_tasks(&run);
    FOR_EACH (body, &tasks->bodies)
        ck_assert(body->tasks == 1 && body->kernel->tensor_maps.count);
    ck_assert_int_gt(tasks->counter_words, COUNTER_WORDS);
    execution_release(&run);
}

/* Slices */

/* Four heads of $Q queries, between their three products and the product of their results. */
static const char heads[] =
    SUM MAX "ENTRY e { x = bf16[$Q,64] parameter(0)  y = bf16[128,64] parameter(1)"
            "  wq = bf16[64,256] parameter(2)  wk = bf16[64,256] parameter(3)"
            "  v = bf16[128,4,64] parameter(4)  wo = bf16[256,64] parameter(5)"
            "  fq = bf16[$Q,256] dot(x, wq)" DOT "  q = bf16[$Q,4,64] reshape(fq)"
            "  fk = bf16[128,256] dot(y, wk)" DOT "  k = bf16[128,4,64] reshape(fk)"
            "  s = f32[4,$Q,128] dot(q, k), lhs_batch_dims={1}, rhs_batch_dims={1},"
            "    lhs_contracting_dims={2}, rhs_contracting_dims={2}"
            "  low = f32[] constant(-inf)  zero = f32[] constant(0)"
            "  m = f32[4,$Q] reduce(s, low), dimensions={2}, to_apply=max"
            "  ms = f32[4,$Q,128] broadcast(m), dimensions={0,1}  d = f32[4,$Q,128] subtract(s, ms)"
            "  e = f32[4,$Q,128] exponential(d)  t = f32[4,$Q] reduce(e, zero), dimensions={2}, "
            "to_apply=sum"
            "  ts = f32[4,$Q,128] broadcast(t), dimensions={0,1}  p = f32[4,$Q,128] divide(e, ts)"
            "  n = bf16[4,$Q,128] convert(p)"
            "  o = bf16[4,$Q,64] dot(n, v), lhs_batch_dims={0}, rhs_batch_dims={1},"
            "    lhs_contracting_dims={2}, rhs_contracting_dims={0}"
            "  u = bf16[$Q,4,64] transpose(o), dimensions={1,0,2}  fu = bf16[$Q,256] reshape(u)"
            "  z = f32[$Q,64] dot(fu, wo)" DOT " }";

static const struct {
    const char *queries, *architecture, *config;
    int grid;
} layers[] = {
    {"136", "sm_90a", "*wgmma tile=64x*", 0},
    {"136", "sm_90a", "*wgmma tile=64x*", 1},
    {"40", "sm_80", "gemm*tile=32x32*split-k=2", 0},
    {"40", "sm_80", "gemm*tile=32x32*split-k=2", 1},
};

/* What a kernel's first block has of an array, as a share of it. */
static double first_share(const plan_kernel *kernel, int position)
{
    const kernel_slices *slices = trace_slices(test_memory(), kernel);
    byte_region region;
    if (!find_slice_region(slices, position, 0, 1, &region))
        return 1;
    return (double)(region.runs * region.run_bytes) /
           (double)hlo_shape_bytes(slices->arrays[position].array->shape);
}

TEST_EACH(a_head_waits_only_for_its_own_queries_and_keys, layers)
{
    use_grid(layers[_i].grid);
    execution run =
        EXECUTE(test_fill(test_memory(), heads, "Q", layers[_i].queries), layers[_i].architecture,
                .loops = LOOPS_AS_TASKS, .config = layers[_i].config, .choices = FORCE_SWEEPS,
                .low = -0.4, .high = 0.4);
    assert_matches_reference(&run, 1e-2);
    const task_kernel *tasks = only_tasks(&run);
    ck_assert(tasks->has_flags);
    ck_assert_int_eq(tasks->row_count, 4);
    const plan_kernel *attention = tasks->bodies.items[2].kernel;
    const plan_kernel *last = tasks->bodies.items[3].kernel;
    ck_assert_int_eq(attention->layout->problem.kind, KERNEL_ATTENTION);
    ck_assert_int_eq(attention->config.unit, last->config.unit);
    for (int i = 0; i <= attention->operand_count; i++)
        ck_assert_double_le(first_share(attention, i), 0.25);
    for (int i = 0; i < last->operand_count; i++)
        ck_assert_double_le(first_share(last, i), 1.0 / last->config.splits);
    execution_release(&run);
}

#define CONVOLVE(name, source, kernel)                              \
    "  " name " = bf16[1,40,16,64] convolution(" source ", " kernel \
    "), window={size=3x3 pad=1_1x1_1},"                             \
    "    dim_labels=b01f_01io->b01f"

static const struct {
    const char *architecture, *config;
} convolutions[] = {{"sm_90a", "*wgmma tile=64x64x64 *"}, {"sm_80", "gemm*tile=64x64*stages=?"}};

/* A tile is four lines of the image, and reads one more on each side. */
TEST_LOOP(a_convolution_waits_for_the_tiles_under_its_window, 2 * COUNT_OF(convolutions))
{
    use_grid(_i % 2);
    execution run =
        EXECUTE("ENTRY e { x = bf16[1,40,16,64] parameter(0)  v = bf16[3,3,64,64] parameter(1)"
                "  w = bf16[3,3,64,64] parameter(2)" CONVOLVE(
                    "p", "x", "v") "  y = bf16[1,40,16,64] sign(p)" CONVOLVE("q", "y", "w") " }",
                convolutions[_i / 2].architecture, .loops = LOOPS_AS_TASKS,
                .config = convolutions[_i / 2].config, .low = -1, .high = 1, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    const task_kernel *tasks = only_tasks(&run);
    ck_assert(tasks->has_flags);
    ck_assert_double_le(first_share(LAST(&tasks->bodies).kernel, 0), 5.0 / 40);
    execution_release(&run);
}

/* A narrow convolution, and the gradient of a kernel, whose splits vote at their barrier. */
TEST(a_direct_convolution_is_a_task)
{
    use_grid(1);
    execution run = EXECUTE(
        "ENTRY e { x = bf16[3,24,32,32] parameter(0)  w = bf16[3,3,8,32] parameter(1)"
        "  p = bf16[3,24,32,32] convolution(x, w), window={size=3x3 pad=1_1x1_1},"
        "    dim_labels=b01f_01io->b01f, feature_group_count=4  y = bf16[3,24,32,32] sign(p)"
        "  q = f32[3,3,8,32] convolution(x, y), window={size=24x32 pad=1_1x1_1},"
        "    dim_labels=f01b_i01o->01bf, batch_group_count=4 }",
        "sm_87", .loops = LOOPS_AS_TASKS, .forms = 1U << FORM_COUNT, .low = -1, .high = 1,
        .whole_numbers = true);
    assert_matches_reference(&run, 0);
    FOR_EACH (body, &only_tasks(&run)->bodies)
        ck_assert_int_eq(body->kernel->layout->problem.kind, KERNEL_DIRECT);
    ck_assert_ptr_nonnull(strstr(run.ptx, "barrier.red"));
    execution_release(&run);
}

/* Forty heads of a few queries. A mask with a floor has a block's threads vote at a barrier. */
static const char many_heads[] =
    SUM MAX "ENTRY e { x = bf16[40,8,32] parameter(0)  w = bf16[32,32] parameter(1)"
            "  k = bf16[40,96,32] parameter(2)  v = bf16[40,96,32] parameter(3)"
            "  q = bf16[40,8,32] dot(x, w), lhs_contracting_dims={2}, rhs_contracting_dims={0}"
            "  a = f32[40,8,96] dot(q, k), lhs_batch_dims={0}, rhs_batch_dims={0},"
            "    lhs_contracting_dims={2}, rhs_contracting_dims={2}"
            "  i = s32[40,8,96] iota(), iota_dimension=0  j = s32[40,8,96] iota(), iota_dimension=2"
            "  c = pred[40,8,96] compare(j, i), direction=LT  f = f32[] constant(-1e4)"
            "  fs = f32[40,8,96] broadcast(f), dimensions={}  s = f32[40,8,96] select(c, a, fs)"
            "  low = f32[] constant(-inf)  zero = f32[] constant(0)"
            "  m = f32[40,8] reduce(s, low), dimensions={2}, to_apply=max"
            "  ms = f32[40,8,96] broadcast(m), dimensions={0,1}  d = f32[40,8,96] subtract(s, ms)"
            "  e = f32[40,8,96] exponential(d)"
            "  t = f32[40,8] reduce(e, zero), dimensions={2}, to_apply=sum"
            "  ts = f32[40,8,96] broadcast(t), dimensions={0,1}  p = f32[40,8,96] divide(e, ts)"
            "  n = bf16[40,8,96] convert(p)"
            "  o = f32[40,8,32] dot(n, v), lhs_batch_dims={0}, rhs_batch_dims={0},"
            "    lhs_contracting_dims={2}, rhs_contracting_dims={1} }";

TEST(small_blocks_of_attention_share_a_task)
{
    use_grid(1);
    execution run = EXECUTE(many_heads, "sm_87", .loops = LOOPS_AS_TASKS, .choices = FORCE_SWEEPS,
                            .low = -0.4, .high = 0.4);
    assert_matches_reference(&run, 1e-2);
    ck_assert_ptr_nonnull(strstr(run.ptx, "barrier.red"));
    const task_body *body = &LAST(&only_tasks(&run)->bodies);
    ck_assert_int_eq(body->kernel->layout->problem.kind, KERNEL_ATTENTION);
    ck_assert_int_gt(body->slots, 1);
    execution_release(&run);
}

TEST(regions_meet_only_where_their_runs_do)
{
    const byte_region columns = {.start = 64, .run_bytes = 32, .pitch = 256, .runs = 8};
    ck_assert(regions_may_meet(columns, (byte_region){3 * 256 + 95, 1, 0, 1}));
    ck_assert(regions_may_meet(columns, (byte_region){200, 128, 0, 1}));
    ck_assert(regions_may_meet(columns, (byte_region){0, 80, 512, 2}));
    ck_assert(!regions_may_meet(columns, (byte_region){96, 224, 0, 1}));
    ck_assert(!regions_may_meet(columns, (byte_region){0, 64, 512, 4}));
    ck_assert(!regions_may_meet(columns, (byte_region){8 * 256 + 64, 32, 256, 2}));
}
