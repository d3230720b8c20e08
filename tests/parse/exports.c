/* Real exports, which exports/make-exports wrote, against what JAX computes. */
#include "eval/evaluator.h"
#include "hlo/printer.h"
#include "hlo/query.h"
#include "parse/parse.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tools/files.h"

#include <math.h>
#include <stdlib.h>

#define SHAPES(...) .shapes = {(const char *[]){__VA_ARGS__}, COUNT_OF(((char *[]){__VA_ARGS__}))}

static hlo_module *try_export(const char *name, parse_options options, diagnostic *error)
{
    const char *folder = getenv("srcdir");
    const char *path =
        arena_format(test_memory(), "%s/tests/parse/exports/%s", folder ? folder : ".", name);
    source_file source;
    ck_assert_msg(read_file(test_memory(), path, &source, error), "%s", error->message);
    return test_keep(parse_module_with(&source, &options, error));
}

static hlo_module *read_export(const char *name, parse_options options)
{
    diagnostic error = {0};
    hlo_module *module = try_export(name, options, &error);
    ck_assert_msg(module, "%s: %s", error.place, error.message);
    return module;
}

#define READ(name, ...) read_export(name, (parse_options){__VA_ARGS__})

/* An error counts relative to the expected value plus `floor`. */
static const struct {
    const char *name;
    double tolerance, floor;
    parse_options options;
} programs[] = {
    {"names.mlir", 2e-3, 1},
    {"forms.mlir", 1e-5, 1},
    {"forms.generic.mlir", 1e-5, 1},
    {"functions.mlir", 4e-6, 1e-30},
    {"functions_f64.mlir", 2e-14, 1e-300},
    {"composites.mlir", 2e-6, 1},
    {"symbolic.mlir", 1e-6, 1, {SHAPES("x=3,4")}},
    {"platforms.mlir", 1e-6, 1, {.platform_index = "1"}},
    {"names.bytecode", 2e-3, 1},
    {"names.export", 2e-3, 1},
    {"forms.0.9.0.bytecode", 1e-5, 1},
    {"composites.1.14.0.bytecode", 2e-6, 1},
    {"symbolic.export", 1e-6, 1, {SHAPES("b=3", "m=2")}},
    {"platforms.export", 1e-6, 1},
    {"keys.mlir"},
    {"approximate_top_k.mlir"},
    {"ragged_dot.mlir"},
    {"ragged_dot.chlo.mlir"},
    {"cudnn_forward.mlir", 2e-3, 1},
    {"cudnn_forward.hlo", 2e-3, 1},
    {"cudnn_backward.mlir", 4e-3, 1},
    {"cudnn_backward.hlo", 4e-3, 1},
    {"print.mlir", 0, 0, {.drop_callbacks = true}},
    {"print.hlo", 0, 0, {.drop_callbacks = true}},
};

static void expect_close(int program, int result, const hlo_literal *got, const hlo_literal *wanted)
{
    ck_assert(hlo_shape_compatible(got->shape, wanted->shape));
    const int64_t count =
        hlo_element_count(got->shape) * (hlo_is_complex(got->shape->type) ? 2 : 1);
    for (int64_t i = 0; i < count; i++) {
        const double ours = hlo_literal_real(got, i), theirs = hlo_literal_real(wanted, i);
        const double allowed =
            programs[program].tolerance * (fabs(theirs) + programs[program].floor);
        ck_assert_msg(ours == theirs || fabs(ours - theirs) <= allowed,
                      "%s: result %d, number %d is %.17g, not %.17g", programs[program].name,
                      result, (int)i, ours, theirs);
    }
}

TEST_EACH(an_export_computes_what_jax_does, programs)
{
    const char *name = programs[_i].name;
    const hlo_module *values =
        READ(arena_format(test_memory(), "%.*s.values", (int)strcspn(name, "."), name));
    const hlo_literal *const *inputs =
        (const hlo_literal *const *)test_find(values, "inputs")->attributes->literal->elements;
    const hlo_literal *wanted = test_find(values, "results")->attributes->literal;

    const hlo_module *module = read_export(name, programs[_i].options);
    diagnostic error = {0};
    const hlo_literal *evaluated =
        evaluate_computation(test_memory(), module->entry, inputs, &error);
    ck_assert_msg(evaluated, "%s", error.message);
    text printed = {.memory = test_memory()};
    hlo_print_module(module, (hlo_print_options){0}, &printed);
    execution run = EXECUTE(printed.characters, .inputs = inputs);

    ck_assert_int_eq(run.result_count, wanted->shape->elements.count);
    for (int i = 0; i < run.result_count; i++) {
        expect_close(_i, i, run.result_count == 1 ? evaluated : evaluated->elements[i],
                     wanted->elements[i]);
        expect_close(_i, i, run.results[i], wanted->elements[i]);
    }
    execution_release(&run);
}

static const char *fields_of(const hlo_module *module)
{
    const signature interface = signature_of(test_memory(), module);
    text out = {.memory = test_memory()};
    FOR_EACH (array, &interface.arrays) {
        text_format(&out, " %s", array->field);
        if (array->alias >= 0)
            text_format(&out, "=%s", interface.arrays.items[array->alias].field);
    }
    return text_string(&out) + 1;
}

TEST(arrays_have_their_paths_and_aliases)
{
    const hlo_module *module = READ("names.mlir");
    ck_assert_str_eq(module->entry->parameters.items[0]->origin.op_name,
                     "params['layers'][0]['w']");
    ck_assert_str_eq(fields_of(module), "params_layers_0_w cache=out_state_0 x "
                                        "out_logits out_same out_state_0=cache");
}

TEST(symbolic_shapes_take_names_from_the_inner_function)
{
    const hlo_module *module = READ("symbolic.mlir", SHAPES("arg1=9,20"));
    ck_assert(!strncmp(fields_of(module), "params_scale x i ", strlen("params_scale x i ")));
    ck_assert_str_eq(hlo_shape_string(test_memory(), module->entry->root->shape->elements.items[0]),
                     "f32[89,2]");
}

TEST(an_export_ties_sizes_by_its_symbols)
{
    const char *wanted = "(f32[3,7], f32[7], f32[3,1,56])";
    const hlo_module *modules[] = {READ("tied.export", SHAPES("x=3,7")),
                                   READ("tied.export", SHAPES("n=7", "b=3"))};
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        ck_assert_str_eq(hlo_shape_string(test_memory(), modules[i]->entry->root->shape), wanted);
}

TEST(an_instruction_knows_its_line_of_python)
{
    const hlo_instruction *tanh = hlo_operand(hlo_operand(READ("names.mlir")->entry->root, 0), 0);
    ck_assert_str_eq(tanh->origin.op_name, "jit(step)/tanh");
    ck_assert_str_eq(tanh->origin.source_file, "make-exports");
    ck_assert_int_gt(tanh->origin.source_line, 0);
}

TEST(layouts_are_obeyed)
{
    const hlo_computation *entry = READ("layouts.mlir")->entry;
    ck_assert(hlo_list_equal(entry->parameters.items[0]->shape->layout, HLO_LIST(0, 1)));
    ck_assert(hlo_list_equal(entry->root->shape->layout, HLO_LIST(0, 1)));
}

TEST(known_composites_and_calls_become_single_operations)
{
    const hlo_module *module = READ("composites.mlir");
    ck_assert(test_count(module, HLO_ERF) == 1 && test_count(module, HLO_SINH) == 1);
    ck_assert(test_count(module, HLO_TOPK) == 1 && test_count(module, HLO_SORT) == 0);
    module = READ("approximate_top_k.mlir");
    ck_assert(test_count(module, HLO_TOPK) == 2 && test_count(module, HLO_SORT) == 0);
    module = READ("ragged_dot.mlir");
    ck_assert(test_count(module, HLO_RAGGED_DOT) == 1 && test_count(module, HLO_DOT) == 0);
}

TEST(the_mark_of_precision_reaches_into_calls_and_composites)
{
    const hlo_module *module = READ("composites.mlir");
    FOR_EACH (computation, &module->computations)
        HLO_FOR_EACH_INSTRUCTION (each, *computation)
            if (hlo_opcode_is(each->opcode, HLO_ROUNDS))
                ck_assert_int_eq(hlo_is_exact(each), each->opcode != HLO_SINH);
}

TEST(a_callback_with_a_result_is_never_dropped)
{
    ck_assert_int_eq(test_count(READ("print.mlir"), HLO_CUSTOM_CALL), 2);
    ck_assert_int_eq(
        test_count(READ("pure_callback.mlir", .drop_callbacks = true), HLO_CUSTOM_CALL), 1);
}

static const struct {
    const char *name, *message;
    parse_options options;
} refusals[] = {
    {"symbolic.mlir", "x has the symbolic shape f32[b,2*m]; give its sizes with --shape \"x="},
    {"symbolic.mlir", "x is f32[?,?], so --shape cannot give it the sizes '3'", {SHAPES("x=3")}},
    {"symbolic.mlir", "cannot give it the sizes '3,-4'", {SHAPES("x=3,-4")}},
    {"symbolic.mlir", "--shape y=1 names no parameter", {SHAPES("x=3,4", "y=1")}},
    {"symbolic.mlir", "remainder 1 when computing the value of 'm'", {SHAPES("x=3,5")}},
    {"symbolic.mlir", "do not suit this export", {SHAPES("x=1,4")}},
    {"print.hlo", "are for StableHLO", {SHAPES("x=3")}},
    {"platforms.mlir", "give --platform-index N"},
    {"platforms.mlir", "takes a number from 0, not 'cuda'", {.platform_index = "cuda"}},
    {"platforms.mlir", "is for 2 platforms", {.platform_index = "2"}},
    {"names.mlir", "this export is for one platform", {.platform_index = "0"}},
    {"tied.export", "x has the symbolic shape f32[b,n]; give its sizes"},
    {"tied.export", "x has the symbolic shape f32[b,n]; give its sizes", {SHAPES("b=3")}},
    {"tied.export", "b=4 disagrees with another, by which b is 3", {SHAPES("x=3,7", "b=4")}},
    {"tied.export", "do not suit this export", {SHAPES("x=3,7", "y=8")}},
    {"tied.export", "--shape max=1 names no parameter", {SHAPES("x=3,7", "max=1")}},
    {"platforms.export", "is for 2 platforms", {.platform_index = "2"}},
    {"names.proto", "a serialised HLO proto, not HLO or StableHLO text; in JAX, get text"},
};

TEST_EACH(a_refusal_says_what_to_do, refusals)
{
    diagnostic error = {0};
    ck_assert(!try_export(refusals[_i].name, refusals[_i].options, &error));
    ck_assert_msg(strstr(error.message, refusals[_i].message), "%s", error.message);
}
