/* What the trials leave behind, and the verifier of the persistent kernels that they make. */
#include "hlo/printer.h"
#include "schedule/explain.h"
#include "schedule/persistent/explain.h"
#include "schedule/verifier.h"
#include "tests/loops/examples.h"

/* Each trip needs all of the last, so there is no axis to cut. */
static const char *centring(const char *shape)
{
    return scan_text((scan_example){
        20, shape, "f32[]", "f32[]", "f32[]",
        test_fill(
            test_memory(),
            "nought = f32[] constant(0)"
            "  total = f32[] reduce(h, nought), dimensions={0,1}, to_apply=sum"
            "  wide = $S broadcast(total), dimensions={}  turned = $S reverse(h), dimensions={0}"
            "  next_h = $S subtract(turned, wide)  next_ys = f32[] add(ys, xs)",
            "S", shape)});
}

static void assert_says(const text *out, const char *words)
{
    ck_assert_msg(strstr(text_string(out), words), "no '%s' in %s", words, text_string(out));
}

static const struct {
    const char *shape;
    loop_placement loops;
    const char *words;
} explanations[] = {
    {"f32[30,50]", LOOPS_BY_COST, "chose one block, from:"},
    {"f32[30,50]", LOOPS_BY_COST, "independent parts: no, no axis of its largest state"},
    {"f32[30,50]", LOOPS_BY_COST, "(the block waits)"},
    {"f32[8192,8192]", LOOPS_BY_COST, "the grid: no, the kernels are long enough"},
    {"f32[300,500]", LOOPS_IN_GRID, "(the grid waits)"},
};

TEST_EACH(each_way_of_running_a_loop_has_an_estimate_or_a_reason, explanations)
{
    execution run = compile_for_test(centring(explanations[_i].shape),
                                     (execute_options){.loops = explanations[_i].loops});
    text out = {.memory = run.memory};
    explain_plan(run.program, &(pass_options){run.program->target}, &out);
    assert_says(&out, "launches: estimated");
    assert_says(&out, explanations[_i].words);
    execution_release(&run);
}

TEST(a_scope_that_cannot_run_a_kernel_says_which)
{
    const char *hlo = scan_text((scan_example){
        20, "f32[64]", "f32[]", "f32[]", "f32[]",
        "z = c64[64] complex(h, h)  spectrum = c64[64] fft(z), fft_type=FFT, fft_length={64}"
        "  next_h = f32[64] real(spectrum)  next_ys = f32[] add(ys, xs)"});
    execution run = compile_for_test(hlo, (execute_options){.loops = LOOPS_IN_THREADS});
    ck_assert_ptr_null(persistent_of(&run));
    text out = {.memory = run.memory};
    explain_plan(run.program, &(pass_options){run.program->target}, &out);
    assert_says(&out, "one thread: no, cannot make a kernel for this dft");
    execution_release(&run);
}

TEST(a_printed_module_shows_the_fusions_of_its_persistent_kernel_and_still_parses)
{
    hlo_module *module = test_parse(centring("f32[30,50]"));
    const pipeline_options options = {{target_find("sm_80")}};
    placement_table placements = {0};
    diagnostic error = {0};
    ck_assert_msg(run_passes_placing(module, "all", &options, &placements, &error), "%s",
                  error.message);
    text out = {.memory = test_memory()};
    hlo_print_module(module, (hlo_print_options){0}, &out);
    print_placements(module, &placements, &out);
    assert_says(&out, "placement=1");
    ck_assert_ptr_nonnull(strstr(strstr(text_string(&out), "// placement 1"), " fusion("));
    ck_assert_int_eq(test_count(test_parse(text_string(&out)), HLO_CALL), 1);
}

/* The verifier */

static void assert_fault(const execution *run, const char *words)
{
    diagnostic error = {0};
    ck_assert(!verify_plan(run->program, &error));
    ck_assert_msg(error.is_internal && strstr(error.message, words), "%s", error.message);
}

/* Takes each barrier away in turn, and returns how many there are. */
static int miss_each_barrier(const execution *run, const plan_steps *steps)
{
    int count = 0;
    FOR_EACH (step, steps) {
        const scope_level barrier = (*step)->device.barrier;
        if (barrier != SCOPE_THREAD) {
            (*step)->device.barrier = SCOPE_THREAD;
            assert_fault(run, "races with an earlier step");
            (*step)->device.barrier = barrier;
            count++;
        }
        FOR_EACH (body, &(*step)->bodies)
            count += miss_each_barrier(run, body);
    }
    return count;
}

TEST_LOOP(a_missing_barrier_is_found, 2)
{
    execution run =
        compile_for_test(centring(_i ? "f32[300,500]" : "f32[30,50]"),
                         (execute_options){.loops = _i ? LOOPS_IN_GRID : LOOPS_IN_BLOCKS});
    ck_assert_int_ge(miss_each_barrier(&run, &persistent_of(&run)->steps), 2);
    execution_release(&run);
}

TEST(buffers_that_overlap_in_shared_memory_are_found)
{
    execution run = compile_for_test(centring("f32[30,50]"), (execute_options){0});
    FOR_EACH (buffer, &persistent_of(&run)->buffers)
        if ((*buffer)->space == SPACE_SHARED)
            (*buffer)->offset = 0;
    assert_fault(&run, "uses some shared memory twice");
    execution_release(&run);
}
