/* The order of collectives among kernels. */
#include "tests/ranks/examples.h"

/* K is a launch. A collective is its number of arrays: in brackets if overlapped, with the closing
 * one where it is awaited. */
static const char *outline(const char *source)
{
    execution run = compile_for_test(source, (execute_options){0});
    text out = {.memory = test_memory()};
    FOR_EACH (each, &run.program->steps) {
        const plan_step *step = *each;
        if (step->kind == STEP_COLLECTIVE)
            text_format(&out, "%s%d", step->is_overlapped ? "(" : "", step->collectives.count);
        else if (!step->joins_alias)
            text_append(&out, step->kind == STEP_AWAIT ? ")" : "K");
    }
    execution_release(&run);
    return text_string(&out);
}

static const char *const examples[][2] = {
    /* With nothing to run beside it, a collective needs no second stream. */
    {"x = f32[9] parameter(0)  y = f32[9] negate(x)  s = f32[9] all-reduce(y), to_apply=f"
     "  ROOT r = f32[9] negate(s)",
     "K1K"},

    /* Small ones are combined, though one is ready long before the other. */
    {"x = f32[64,64] parameter(0)  a = f32[64,64] all-reduce(x), to_apply=f"
     "  y = f32[64,64] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
     "  b = f32[256,64] all-gather(y), dimensions={0}  ROOT r = (f32[64,64], f32[256,64]) tuple(a, "
     "b)",
     "K2"},

    /* But not if one needs the other, or they have different groups. */
    {"x = f32[9] parameter(0)  a = f32[9] all-reduce(x), to_apply=f  y = f32[9] multiply(a, x)"
     "  ROOT b = f32[9] all-reduce(y), to_apply=f",
     "1K1"},
    {"x = f32[9] parameter(0)  a = f32[9] all-reduce(x), to_apply=f"
     "  b = f32[9] all-reduce(x), replica_groups=[2,2]<=[4], to_apply=f"
     "  ROOT r = (f32[9], f32[9]) tuple(a, b)",
     "(1(1))"},

    /* The two halves of a halo exchange go together. */
    {"x = f32[9] parameter(0)  a = f32[9] collective-permute(x), source_target_pairs={{0,1},{1,2}}"
     "  b = f32[9] collective-permute(x), source_target_pairs={{1,0},{2,1}}"
     "  ROOT r = f32[9] add(a, b)",
     "2K"},

    /* Independent work goes between a start and its end. */
    {"g = f32[2048,1024] parameter(0)  x = f32[512,512] parameter(1)"
     "  s = f32[2048,1024] all-reduce(g), to_apply=f  u = f32[2048,1024] multiply(s, s)"
     "  y = f32[512,512] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
     "  ROOT r = (f32[2048,1024], f32[512,512]) tuple(u, y)",
     "(1K)K"},

    /* The next layer's weights are gathered while this one is computed. */
    {"x = f32[8192,2048] parameter(0)  u = f32[512,2048] parameter(1)"
     "  v = f32[512,2048] parameter(2)  w = f32[512,2048] parameter(3)"
     "  a = f32[2048,2048] all-gather(u), dimensions={0}"
     "  b = f32[2048,2048] all-gather(v), dimensions={0}"
     "  c = f32[2048,2048] all-gather(w), dimensions={0}"
     "  y = f32[8192,2048] dot(x, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
     "  z = f32[8192,2048] dot(y, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
     "  ROOT r = f32[8192,2048] dot(z, c), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
     "(1(1)K(1)K)K"},
};

TEST_EACH(collectives_are_combined_and_overlapped, examples)
{
    ck_assert_str_eq(outline(module_with("replica_count=4", "f32", SUM, examples[_i][0])),
                     examples[_i][1]);
}

TEST(an_all_reduce_works_in_place)
{
    execution run = EXECUTE(module_with("replica_count=4", "f32", SUM, examples[0][0]));
    ck_assert_int_eq(run.program->workspace_bytes, 48);
    assert_matches_reference(&run, 1e-6);
    execution_release(&run);
}

/* The loop needs the whole chip, and is short beside the collective. */
TEST(a_persistent_grid_leaves_room_for_a_collective_in_flight)
{
    static const char hlo[] =
        "HloModule m, replica_count=2\n"
        "f { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
        "more { t = (s32[], f32[300,500]) parameter(0)  i = get-tuple-element(t), index=0"
        "  ROOT r = compare(i, s32[] constant(2)), direction=LT }\n"
        "step { t = (s32[], f32[300,500]) parameter(0)  i = get-tuple-element(t), index=0"
        "  x = get-tuple-element(t), index=1  y = reverse(x), dimensions={0,1}"
        "  m = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=f"
        "  w = f32[300,500] broadcast(m), dimensions={0}"
        "  ROOT r = tuple(add(i, s32[] constant(1)), add(y, w)) }\n"
        "ENTRY e { g = f32[2048,1024] parameter(0)  x = f32[300,500] parameter(1)"
        "  s = f32[2048,1024] all-reduce(g), to_apply=f  start = tuple(s32[] constant(0), x)"
        "  end = while(start), condition=more, body=step  y = get-tuple-element(end), index=1"
        "  ROOT r = tuple(negate(s), y) }";
    execution run = EXECUTE(hlo, "sm_90", .loops = LOOPS_IN_GRID, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    const plan_step *grid = run.program->steps.items[1];
    ck_assert(run.program->steps.items[0]->is_overlapped && grid->kernel->is_cooperative);
    ck_assert_int_eq(grid->kernel->blocks, 132);
    FOR_EACH (counted, &run.counted.kernels)
        if (strcmp(counted->name, grid->kernel->name) == 0)
            ck_assert_int_eq(counted->blocks, 132 - grid->spare_multiprocessors);
    ck_assert_int_gt(grid->spare_multiprocessors, 0);
    execution_release(&run);
}
