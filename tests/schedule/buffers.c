/* The schedule, updates in place, the workspace, and the verifier that watches over them. */
#include "schedule/explain.h"
#include "schedule/verifier.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"

#include <string.h>

enum { ARRAY_BYTES = 4096 };

static const char CHAIN[] =
    "ENTRY e { x = f32[1024] parameter(0)  a = f32[1024] abs(x)  b = f32[1024] negate(a)"
    "  c = f32[1024] floor(b)  d = f32[1024] sine(c)  ROOT r = f32[1024] add(d, d) }";

static plan *unfused(const char *hlo)
{
    return (plan *)compile_for_test(hlo, (execute_options){.fusion = FUSION_OFF}).program;
}

static plan_buffer *written_by(const plan *program, int step)
{
    return (plan_buffer *)LAST(&program->steps.items[step]->buffers);
}

static void assert_fault(const plan *program, const char *words)
{
    diagnostic error = {0};
    ck_assert(!verify_plan(program, &error));
    ck_assert_msg(strstr(error.message, words), "%s", error.message);
}

TEST(dead_buffers_are_used_again)
{
    ck_assert_int_eq(unfused(CHAIN)->workspace_bytes, 2 * ARRAY_BYTES);
}

/* Depth first, `a` would stay alive beside `b` and `c`, until the second result is made. */
TEST(what_frees_memory_runs_first)
{
    const plan *program =
        unfused("ENTRY e { x = f32[1024] parameter(0)  a = f32[1024] abs(x)  b = f32[1024] sine(a)"
                "  c = f32[1024] floor(b)  u = f32[1024] ceil(c)  v = f32[1024] tanh(a)"
                "  ROOT r = (f32[1024], f32[1024]) tuple(u, v) }");
    ck_assert_int_eq(program->workspace_bytes, 2 * ARRAY_BYTES);
}

/* Each layer's weights are scaled by the same short vector, and are the product's first operand. */
TEST(a_layers_weights_are_converted_only_when_it_comes)
{
    enum { LAYERS = 4, MATRIX_BYTES = 2 * 2048 * 2048 };
    text hlo = {.memory = test_memory()};
    text_append(&hlo, "ENTRY e { x0 = bf16[2048,2048] parameter(0)  s = bf16[2048] parameter(1)"
                      "  b = bf16[2048,2048] broadcast(s), dimensions={0}");
    for (int i = 0; i < LAYERS; i++)
        text_format(&hlo,
                    "  q%d = bf16[2048,2048] parameter(%d)  p%d = bf16[2048,2048] power(q%d, b)"
                    "  x%d = bf16[2048,2048] dot(p%d, x%d), lhs_contracting_dims={1},"
                    " rhs_contracting_dims={0}",
                    i, i + 2, i, i, i + 1, i, i);
    text_append(&hlo, " }");
    execution run = compile_for_test(text_string(&hlo), (execute_options){"sm_90a"});
    ck_assert_int_le(run.program->workspace_bytes, 3 * MATRIX_BYTES + MATRIX_BYTES / 2);
    execution_release(&run);
}

TEST(the_verifier_finds_live_buffers_that_overlap)
{
    const plan *program = unfused(CHAIN);
    written_by(program, 1)->offset = written_by(program, 0)->offset + 16;
    assert_fault(program, "that its launch also uses");

    program = unfused("ENTRY e { x = f32[1024] parameter(0)  a = f32[1024] abs(x)"
                      "  b = f32[1024] negate(x)  ROOT r = f32[1024] add(a, b) }");
    written_by(program, 1)->offset = written_by(program, 0)->offset;
    assert_fault(program, "empty or overwritten");
}

TEST(the_verifier_finds_a_wrong_update_in_place)
{
    const plan *program = unfused("ENTRY e { x = f32[1024] parameter(0)  a = f32[1024] abs(x)"
                                  "  b = f32[1024] negate(a)  ROOT r = f32[1024] add(a, b) }");
    LAST(&program->steps.items[1]->buffers) = written_by(program, 0);
    assert_fault(program, "holds another value");
}

static execution aliased(const char *result, bool separate)
{
    return EXECUTE(arena_format(test_memory(),
                                "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
                                "ENTRY e { x = f32[1024] parameter(0)  ROOT r = f32[1024] %s }",
                                result),
                   .separate_aliases = separate);
}

TEST_LOOP(only_what_reads_its_own_element_works_in_place, 2)
{
    execution run = aliased("negate(x)", _i);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.program->workspace_bytes, 0);
    execution_release(&run);

    run = aliased("reverse(x), dimensions={0}", _i);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.program->workspace_bytes, ARRAY_BYTES);
    execution_release(&run);
}

TEST(an_explanation_gives_the_reason_for_each_boundary)
{
    execution run = compile_for_test(
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT s = f32[] add(a, b) }"
        "ENTRY e { x = f32[64] parameter(0)  i = s32[9,1] parameter(1)  u = f32[9] parameter(2)"
        "  s = f32[64] scatter(x, i, u), update_window_dims={}, inserted_window_dims={0},"
        "  scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum"
        "  ROOT r = f32[64] tanh(s), metadata={op_name=\"jit(f)/tanh\"} }",
        (execute_options){0});
    text out = {.memory = run.memory};
    explain_plan(run.program, &(pass_options){run.program->target}, &out);
    const char *const lines[] = {"512 bytes, estimated", "makes f32[64] by tanh\n",
                                 "from jit(f)/tanh\n", "reads #2: a scatter can only be a root\n"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        ck_assert_msg(strstr(text_string(&out), lines[i]), "%s", text_string(&out));
    execution_release(&run);
}

/* What jax.checkpoint asks for: `again` must be computed from x, and `first` must not be kept. */
TEST_LOOP(a_barrier_keeps_a_large_recomputation_apart, 2)
{
    static const char pattern[] =
        "x = $S parameter(0)  first = $S exponential(x)"
        "  y = $S dot(first, first), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  t = tuple(x, y)  b = opt-barrier(t)  u = $S get-tuple-element(b), index=0"
        "  v = $S get-tuple-element(b), index=1  again = $S exponential(u)"
        "  ROOT r = $S multiply(again, v)";
    execution run =
        compile_for_test(test_fill(test_memory(), pattern, "S", _i ? "f32[512,512]" : "f32[64,64]"),
                         (execute_options){0});
    ck_assert_int_eq(test_count(run.compiled.modules.items[0], HLO_EXPONENTIAL), _i ? 2 : 1);
    execution_release(&run);
}
