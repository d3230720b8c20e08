/* --check passes right kernels, whatever liberties they take, and names one whose PTX is broken. */
#include "run/check.h"
#include "eval/evaluator.h"
#include "run/judge.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"

#include <string.h>

#define ADD "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
#define ON_LINE_4 ", metadata={op_name=\"f/suspect\" source_file=\"model.py\" source_line=4}\n"

typedef struct {
    diagnostic error;
    text warnings;
    int64_t compared;
} findings;

static void keep_notes(void *warnings, const char *lines)
{
    text_append(warnings, lines);
}

/* Runs on the inputs of an ordinary run, with the first `old` of the PTX changed to `new`. */
static findings checked(const char *hlo, execute_options options, const char *old, const char *new)
{
    execution run = execute(hlo, options);
    if (old) {
        char *place = strstr(run.ptx, old);
        ck_assert_msg(place && strlen(old) == strlen(new), "no %s in the PTX", old);
        for (; *new; new++)
            *place++ = *new;
    }
    findings found = {.warnings = {.memory = test_memory()}};
    const loaded_options settings = {.driver = SIMULATOR_PATH,
                                     .listener = {.context = &found.warnings, .notes = keep_notes}};
    loaded_program loaded;
    ck_assert(loaded_open(&loaded, run.memory, &run.compiled.program, settings, &found.error));
    for (int i = 0; i < run.input_count; i++)
        ck_assert(loaded_write(&loaded, i, run.inputs[i]));
    ck_assert(run_checked(&loaded, &found.compared) == !found.error.failed);
    loaded_close(&loaded);
    execution_release(&run);
    return found;
}

#define SAYS(message, words) ck_assert_msg(strstr(message, words), "it says: %s", message)

static const char *const liberties[] = {
    /* tf32, on sums that cancel. */
    "HloModule m ENTRY e { a = f32[128,128] parameter(0)  b = f32[128,128] parameter(1)\n"
    "ROOT c = dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",

    /* A rounding that is skipped, before a comparison and a difference. */
    "HloModule m ENTRY e { a = bf16[9000] parameter(0)  b = bf16[9000] parameter(1)\n"
    "d = subtract(multiply(a, a), b)  ROOT r = tuple(d, compare(d, a), direction=LT) }",

    /* An approximate function, in a sum of another order. */
    "HloModule m " ADD "ENTRY e { a = f32[8,3000] parameter(0)\n"
    "ROOT r = reduce(sine(a), f32[] constant(0)), dimensions={1}, to_apply=add }",

    /* Two fusions in one launch, one of which works in place. */
    "HloModule m, input_output_alias={{0}: (0, {})} ENTRY e { a = f32[64] parameter(0)\n"
    "b = f32[7] parameter(1)  ROOT r = tuple(exponential(a), tanh(b)) }",
};

TEST_EACH(the_manuals_liberties_pass, liberties)
{
    const findings found = checked(liberties[_i], (execute_options){0}, NULL, NULL);
    ck_assert_msg(!found.error.failed, "%s", found.error.message);
    ck_assert_int_ge(found.compared, _i == 3 ? 2 : 1);
    ck_assert_str_eq(text_string(&found.warnings), "");
}

TEST(the_first_wrong_kernel_is_named_with_its_lines)
{
    const char *hlo = "HloModule m " ADD "ENTRY e { x = f32[8,300] parameter(0)\n"
                      "s = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=add\n"
                      "r = sqrt(abs(s))" ON_LINE_4 "ROOT t = tanh(subtract(r, s)) }";
    const findings found =
        checked(hlo, (execute_options){.fusion = FUSION_OFF}, "sqrt.rn.f32", "rcp.rn.f32 ");
    SAYS(found.error.message, "departs from the reference evaluator in 8 elements");
    SAYS(found.error.message, "It computes:\n    f/suspect (from model.py:4)");
    SAYS(found.error.place, "test.hlo:4:");
}

TEST(an_overflow_is_named_beside_a_mask)
{
    const char *hlo = "HloModule m ENTRY e { x = f16[4] parameter(0)\n"
                      "m = add(x, f16[4] constant({-inf, 0, 0, 0}))\n"
                      "s = multiply(opt-barrier(m), x)" ON_LINE_4 "ROOT d = subtract(s, s) }";
    const findings found = checked(hlo, (execute_options){.low = 300, .high = 400}, NULL, NULL);
    SAYS(found.error.message, "f/suspect (from model.py:4) makes an infinity in f16 from finite");
}

TEST(a_nan_that_reaches_no_result_is_no_error)
{
    const char *hlo = "HloModule m ENTRY e { x = f32[40] parameter(0)\n"
                      "l = log(x)" ON_LINE_4 "ROOT r = select(is-finite(l), l, x) }";
    findings found = checked(hlo, (execute_options){0}, NULL, NULL);
    ck_assert(!found.error.failed && !found.warnings.length);
    found = checked(hlo, (execute_options){.fusion = FUSION_OFF}, NULL, NULL);
    ck_assert(!found.error.failed);
    SAYS(text_string(&found.warnings), "f/suspect (from model.py:4) makes a NaN in f32");
}

/* One result is moved by a share of itself: first within the manual's bounds, and then beyond. */
static const struct {
    const char *body;
    double within, beyond;
} bounds[] = {
    {"ROOT r = exponential(x)", 3e-7, 2e-6},
    {"ROOT r = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=add", 2e-6, 2e-5},
    {"ROOT r = dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}", 9e-4, 2e-3},
    {"ROOT r = dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}, "
     "operand_precision={highest,highest}",
     3e-6, 2e-5},
};

TEST_EACH(the_bounds_are_close, bounds)
{
    arena *memory = test_memory();
    const hlo_module *module = test_parse(arena_format(
        memory,
        "HloModule m " ADD "f { x = f32[2,64] parameter(0) %s }\n"
        "ENTRY e { x = f32[2,64] parameter(0)  ROOT r = fusion(x), kind=kLoop, calls=f }",
        bounds[_i].body));
    const hlo_instruction *fusion = module->entry->root;
    hlo_literal *x = hlo_literal_create(memory, hlo_operand(fusion, 0)->shape);
    for (int i = 0; i < 128; i++)
        hlo_literal_set_real(x, i, 1 + i / 77.0);
    const hlo_literal *operand = x;
    diagnostic error = {0};
    for (int is_beyond = 0; is_beyond < 2; is_beyond++) {
        const hlo_literal *result = evaluate_instruction(memory, fusion, &operand, &error);
        const double share = is_beyond ? bounds[_i].beyond : bounds[_i].within;
        hlo_literal_set_real((hlo_literal *)result, 1, hlo_literal_real(result, 1) * (1 + share));
        verdict found;
        ck_assert(judge_kernel(memory, fusion, &operand, &result, &found, &error));
        ck_assert_int_eq(found.departures, is_beyond);
        ck_assert_int_eq(found.position, is_beyond);
    }
}
