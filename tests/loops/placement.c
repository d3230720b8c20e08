/* Where a loop runs when the choice is left to the estimates. */
#include "tests/loops/examples.h"

#include <stdlib.h>

#define STACK(shape, slice)                             \
    "  y = " slice " reshape(next_h)  next_ys = " shape \
    " dynamic-update-slice(ys, y, t, zero, zero)"

TEST(an_elementwise_recurrence_is_a_thread_for_each_element)
{
    execution run = EXECUTE(
        scan_text((scan_example){
            40, "f32[3,100]", "f32[40,3,100]", "f32[40,3,100]", "f32[100]",
            "s = f32[1,3,100] dynamic-slice(xs, t, zero, zero), dynamic_slice_sizes={1,3,100}"
            "  x = f32[3,100] reshape(s)  gate = f32[3,100] broadcast(w), dimensions={1}"
            "  a = f32[3,100] multiply(h, gate)  b = f32[3,100] add(a, x)"
            "  next_h = f32[3,100] tanh(b)" STACK("f32[40,3,100]", "f32[1,3,100]")}),
        .high = 1);
    assert_matches_reference(&run, 1e-5);
    ck_assert_int_eq(persistent_of(&run)->scope, SCOPE_THREAD);
    ck_assert_int_eq(persistent_of(&run)->part_count, 300);
    ck_assert_int_eq(run.total.launches, 1);
    ck_assert_int_eq(run.total.bytes_moved, 4 * (2 * 41 * 300 + 100));
    ck_assert_int_eq(run.program->workspace_bytes, 0);
    ck_assert_ptr_null(strstr(run.ptx, ".local"));
    execution_release(&run);
}

#define NORMALISED(rows, columns, kept, dimension, other)                                      \
    "nought = f32[] constant(0)  square = f32[" rows "," columns "] multiply(h, h)"            \
    "  total = f32[" kept "] reduce(square, nought), dimensions={" dimension "}, to_apply=sum" \
    "  scale = f32[" kept "] rsqrt(total)"                                                     \
    "  wide = f32[" rows "," columns "] broadcast(scale), dimensions={" other "}"              \
    "  unit = f32[" rows "," columns "] multiply(h, wide)"                                     \
    "  next_h = f32[" rows "," columns "] add(unit, w)  next_ys = f32[] add(ys, xs)"

TEST(rows_that_are_reduced_each_have_a_block)
{
    execution run =
        EXECUTE(scan_text((scan_example){20, "f32[6,1000]", "f32[]", "f32[]", "f32[6,1000]",
                                         NORMALISED("6", "1000", "6", "1", "0")}));
    assert_matches_reference(&run, 1e-5);
    ck_assert_int_eq(persistent_of(&run)->scope, SCOPE_BLOCK);
    ck_assert_int_eq(persistent_of(&run)->part_count, 6);
    ck_assert_int_eq(run.total.launches, 1);
    ck_assert_int_eq(run.total.bytes_moved, 4 * (3 * 6000 + 2));
    execution_release(&run);
}

TEST(a_small_loop_with_no_axis_is_one_block)
{
    execution run = EXECUTE(scan_text((scan_example){
        20, "f32[30,50]", "f32[]", "f32[]", "f32[30,50]", NORMALISED("30", "50", "", "0,1", "")}));
    assert_matches_reference(&run, 1e-5);
    ck_assert_int_eq(persistent_of(&run)->scope, SCOPE_BLOCK);
    ck_assert_int_eq(persistent_of(&run)->blocks, 1);
    execution_release(&run);
}

TEST(a_larger_one_has_the_grid)
{
    execution run =
        EXECUTE(scan_text((scan_example){3, "f32[300,500]", "f32[]", "f32[]", "f32[300,500]",
                                         NORMALISED("300", "500", "", "0,1", "")}));
    assert_matches_reference(&run, 1e-5);
    ck_assert_int_eq(persistent_of(&run)->scope, SCOPE_GRID);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

/* Code for an A100's 108 multiprocessors runs on an H100's 132. */
TEST(a_grid_takes_its_size_from_the_device)
{
    ck_assert_int_eq(setenv("HLO2PTX_SIM_ARCH", "sm_90", true), 0);
    execution run =
        EXECUTE(scan_text((scan_example){3, "f32[300,500]", "f32[]", "f32[]", "f32[300,500]",
                                         NORMALISED("300", "500", "", "0,1", "")}),
                "sm_80");
    assert_matches_reference(&run, 1e-5);
    ck_assert_int_eq(persistent_of(&run)->blocks, 108);
    ck_assert_int_eq(run.total.blocks, 132);
    execution_release(&run);
}

TEST(a_loop_of_long_kernels_stays_a_loop_of_launches)
{
    execution run = compile_for_test(
        scan_text((scan_example){10, "f32[8192,8192]", "f32[]", "f32[]", "f32[8192,8192]",
                                 NORMALISED("8192", "8192", "", "0,1", "")}),
        (execute_options){0});
    ck_assert_ptr_null(persistent_of(&run));
    execution_release(&run);
}

TEST(a_million_trips_are_as_little_code_as_a_hundred)
{
    size_t lengths[2];
    for (int i = 0; i < 2; i++) {
        execution run = compile_for_test(
            scan_text((scan_example){i ? 1000000 : 100, "f32[6,1000]", "f32[]", "f32[]",
                                     "f32[6,1000]", NORMALISED("6", "1000", "6", "1", "0")}),
            (execute_options){.loops = LOOPS_IN_BLOCKS});
        lengths[i] = strlen(run.ptx);
        execution_release(&run);
    }
    ck_assert_int_le(lengths[1], lengths[0] + 16);
}

static const struct {
    const char *type, *architecture;
    double tolerance;
} products[] = {{"f32", "sm_80", 5e-3}, {"bf16", "sm_90a", 5e-2}};

TEST_EACH(a_product_on_tensor_cores_runs_inside_a_grid, products)
{
    arena *memory = test_memory();
    const char *type = products[_i].type, *state = arena_format(memory, "%s[48,264]", type);
    const char *hlo = scan_text((scan_example){
        3, state, "f32[]", "f32[]", arena_format(memory, "%s[264,264]", type),
        arena_format(memory,
                     "z = %s dot(h, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
                     "  next_h = %s tanh(z)  next_ys = f32[] add(ys, xs)",
                     state, state)});
    execution run =
        EXECUTE(hlo, products[_i].architecture, .loops = LOOPS_IN_GRID, .low = -0.2, .high = 0.2);
    assert_matches_reference(&run, products[_i].tolerance);
    ck_assert_int_eq(run.total.launches, 1);
    ck_assert_ptr_nonnull(strstr(run.ptx, "mma.sync"));
    execution_release(&run);
}

/* Each element halves until it is below 1. With `any` alone, all would go on until the last ends.
 */
static const char *halving(bool stands_still)
{
    return arena_format(
        test_memory(),
        "either { x = pred[] parameter(0)  y = pred[] parameter(1)  z = pred[] or(x, y) }"
        "more { x = f32[200] parameter(0)  one = f32[] constant(1)  no = pred[] constant(false)"
        "  ones = f32[200] broadcast(one), dimensions={}  big = pred[200] compare(x, ones), "
        "direction=GE"
        "  any = pred[] reduce(big, no), dimensions={0}, to_apply=either }"
        "step { x = f32[200] parameter(0)  one = f32[] constant(1)  half = f32[] constant(0.5)"
        "  ones = f32[200] broadcast(one), dimensions={}  big = pred[200] compare(x, ones), "
        "direction=%s"
        "  halves = f32[200] broadcast(half), dimensions={}  less = f32[200] multiply(x, halves)"
        "  next = f32[200] select(big, less, x) }"
        "ENTRY e { x = f32[200] parameter(0)  r = f32[200] while(x), condition=more, body=step }",
        stands_still ? "GE" : "NE");
}

TEST_LOOP(trips_differ_by_element_only_if_one_that_is_done_stands_still, 2)
{
    execution run = EXECUTE(halving(_i), .high = 1000);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(persistent_of(&run)->part_count, _i ? 200 : 1);
    execution_release(&run);
}

TEST_LOOP(the_trips_of_a_map_run_at_once, 2)
{
    const char *hlo = scan_text((scan_example){
        50, "f32[]", "f32[50,300]", "f32[50,300]", "f32[]",
        arena_format(
            test_memory(),
            "last = s32[] constant(49)  back = s32[] subtract(last, t)"
            "  x = f32[1,300] dynamic-slice(xs, t, zero), dynamic_slice_sizes={1,300}"
            "  nought = f32[] constant(0)  total = f32[] reduce(x, nought), dimensions={0,1}, "
            "to_apply=sum"
            "  totals = f32[1,300] broadcast(total), dimensions={}  y = f32[1,300] add(x, totals)"
            "  next_h = f32[] copy(h)  next_ys = f32[50,300] dynamic-update-slice(ys, y, %s, zero)",
            _i ? "back" : "t")});
    execution run = EXECUTE(hlo);
    assert_matches_reference(&run, 1e-4);
    ck_assert_int_eq(persistent_of(&run)->part_count, 50);
    execution_release(&run);
}

TEST(the_work_after_a_map_joins_its_trips)
{
    execution run = EXECUTE(
        "ENTRY e { a = f32[70,3,3] parameter(0)"
        "  r = (f32[70,3,3], f32[70,3], f32[70,3,3], f32[70,3,3], s32[70]) custom-call(a),"
        "  custom_call_target=\"cusolver_gesvdj_ffi\", backend_config={compute_uv = true, "
        "full_matrices = true}"
        "  s = get-tuple-element(r), index=1  u = get-tuple-element(r), index=2  v = "
        "get-tuple-element(r), index=3"
        "  scales = f32[70,3,3] broadcast(s), dimensions={0,2}"
        "  back = f32[70,3,3] dot(multiply(u, scales), v), lhs_batch_dims={0}, rhs_batch_dims={0},"
        "  lhs_contracting_dims={2}, rhs_contracting_dims={2}"
        "  ROOT both = tuple(s, subtract(back, a)) }");
    assert_matches_reference(&run, 1e-5);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

TEST_LOOP(a_large_array_that_a_loop_changes_in_part_stays_in_place, 2)
{
    static const char hlo[] =
        "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
        "more { p = (s32[], s32[4096,64]) parameter(0)  t = s32[] get-tuple-element(p), index=0"
        "  n = s32[] constant(9)  go = pred[] compare(t, n), direction=LT }"
        "step { p = (s32[], s32[4096,64]) parameter(0)  t = s32[] get-tuple-element(p), index=0"
        "  x = s32[4096,64] get-tuple-element(p), index=1  one = s32[] constant(1)  u = s32[] "
        "add(t, one)"
        "  row = s32[1,64] dynamic-slice(x, t, one), dynamic_slice_sizes={1,64}"
        "  turned = s32[1,64] reverse(row), dimensions={1}"
        "  y = s32[4096,64] dynamic-update-slice(x, turned, u, one)"
        "  r = (s32[], s32[4096,64]) tuple(u, y) }"
        "ENTRY e { x = s32[4096,64] parameter(0)  zero = s32[] constant(0)"
        "  start = (s32[], s32[4096,64]) tuple(zero, x)"
        "  end = (s32[], s32[4096,64]) while(start), condition=more, body=step"
        "  y = s32[4096,64] get-tuple-element(end), index=1 }";
    execution run = EXECUTE(hlo, .separate_aliases = _i);
    assert_matches_reference(&run, 0);
    ck_assert_ptr_nonnull(persistent_of(&run));
    ck_assert_int_eq(run.total.launches, 1 + _i);
    ck_assert_int_eq(run.total.bytes_moved < 10000, !_i);
    execution_release(&run);
}

TEST_LOOP(a_stencil_runs_in_each_scope, 3)
{
    const char *hlo = scan_text((scan_example){
        5, "f32[12,4]", "f32[]", "f32[]", "f32[]",
        "nought = f32[] constant(0)"
        "  near = f32[12,4] reduce-window(h, nought), window={size=3x3 pad=1_1x1_1}, to_apply=sum"
        "  next_h = f32[12,4] tanh(near)  next_ys = f32[] add(ys, xs)"});
    execution run = EXECUTE(hlo, .loops = (loop_placement)(LOOPS_IN_THREADS + _i));
    assert_matches_reference(&run, 1e-4);
    ck_assert_int_eq(persistent_of(&run)->scope,
                     ((scope_level[]){SCOPE_THREAD, SCOPE_BLOCK, SCOPE_GRID})[_i]);
    execution_release(&run);
}

TEST_LOOP(a_transform_and_a_transpose_can_be_inner_kernels, 2)
{
    const char *hlo = scan_text((scan_example){
        4, "f32[64,64]", "f32[]", "f32[]", "f32[]",
        "z = c64[64,64] complex(h, h)  spectrum = c64[64,64] fft(z), fft_type=IFFT, fft_length={64}"
        "  part = f32[64,64] real(spectrum)  next_h = f32[64,64] transpose(part), dimensions={1,0}"
        "  next_ys = f32[] add(ys, xs)"});
    execution run = EXECUTE(hlo, .loops = _i ? LOOPS_IN_GRID : LOOPS_IN_BLOCKS, .high = 100);
    assert_matches_reference(&run, 1e-4);
    ck_assert_ptr_nonnull(persistent_of(&run));
    execution_release(&run);
}

static const plan_step *prefetching_step(const plan_steps *steps)
{
    FOR_EACH (step, steps) {
        const plan_step *found = (*step)->device.prefetches.count ? *step : NULL;
        FOR_EACH (body, &(*step)->bodies)
            found = found ? found : prefetching_step(body);
        if (found)
            return found;
    }
    return NULL;
}

TEST_LOOP(a_block_asks_ahead_for_its_part_of_a_scanned_input, 2)
{
    const char *hlo = scan_text((scan_example){
        40, "f32[3,100]", "f32[]", "f32[40,3,100]", "f32[]",
        arena_format(
            test_memory(),
            "last = s32[] constant(39)  back = s32[] subtract(last, t)"
            "  s = f32[1,3,100] dynamic-slice(xs, %s, zero, zero), dynamic_slice_sizes={1,3,100}"
            "  x = f32[3,100] reshape(s)  turned = f32[3,100] reverse(h), dimensions={1}"
            "  next_h = f32[3,100] add(turned, x)  next_ys = f32[] add(ys, w)",
            _i ? "back" : "t")});
    execution run = EXECUTE(hlo, .loops = LOOPS_IN_BLOCKS);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(persistent_of(&run)->part_count, 3);
    ck_assert_int_eq(prefetching_step(&persistent_of(&run)->steps)->device.prefetches.items->ahead,
                     (_i ? -4 : 4) * 300);
    ck_assert_ptr_nonnull(strstr(run.ptx, "prefetch.global"));
    execution_release(&run);
}

/* Work that doubled with each level would never end here. */
TEST(a_deep_nest_of_loops_compiles_and_runs)
{
    enum { LEVELS = 40 };
    const char *taken = "t = (s32[], s32[], f32[64]) parameter(0)"
                        "  i = get-tuple-element(t), index=0  n = get-tuple-element(t), index=1";
    const char *nested = "u = tuple(s32[] constant(0), n, x)"
                         "  w = while(u), condition=more, body=level$L"
                         "  y = get-tuple-element(w), index=2";
    arena *memory = test_memory();
    text source = {.memory = memory};
    text_format(&source, "more { %s  ROOT r = compare(i, n), direction=LT }\n", taken);
    const char *inner = "y = negate(x)";
    for (int level = 0; level < LEVELS; level++) {
        text_format(&source,
                    "level%d { %s  x = get-tuple-element(t), index=2  %s"
                    "  ROOT r = tuple(add(i, s32[] constant(1)), n, sine(y)) }\n",
                    level, taken, inner);
        inner = test_fill(memory, nested, "L", arena_format(memory, "%d", level));
    }
    text_format(&source,
                "ENTRY e { n = minimum(s32[] parameter(0), s32[] constant(1))"
                "  x = f32[64] parameter(1)  %s }",
                inner);
    execution run = EXECUTE(source.characters, .low = 1, .high = 2);
    assert_matches_reference(&run, 1e-5);
    ck_assert_ptr_nonnull(persistent_of(&run));
    execution_release(&run);
}
