#include "parse/parse.h"
#include "tests/support/hlo.h"

static const char PLAIN[] =
    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
    "ENTRY e { x = f32[2,3] parameter(0)  z = f32[] constant(0)"
    "          ROOT r = f32[2] reduce(x, z), dimensions={1}, to_apply=sum }";

static const char *const spellings[] = {
    /* As XLA dumps it. */
    "HloModule m, is_scheduled=true, entry_computation_layout={(f32[2,3]{1,0})->f32[2]{0}}\n"
    "%sum.1 (a: f32[], b: f32[]) -> f32[] {\n  %a = f32[] parameter(0)\n  %b = f32[] parameter(1)\n"
    "  ROOT %c = f32[] add(f32[] %a, f32[] %b)\n}\n"
    "ENTRY %e (x: f32[2,3]) -> f32[2] {\n  %x = f32[2,3]{1,0:T(8,128)} parameter(0)\n"
    "  %z = f32[] constant(0)\n  ROOT %r = f32[2]{0} reduce(f32[2,3]{1,0} %x, /*index=1*/f32[] %z),"
    " dimensions={1}, to_apply=%sum.1, statistics={visualizing_index=1}\n}\n",

    /* With names used before they are defined, tabs, comments and accents. */
    "// a sum\r\nENTRY e {\r\n\tROOT r = f32[2] reduce(d\xc3\xa9j\xc3\xa0, z), to_apply=sum,\r\n"
    "\tdimensions = { 1 } /* rows */\r\n\tz = f32[] constant(0.0)\r\n"
    "\td\xc3\xa9j\xc3\xa0 = f32[2, 3] parameter(0)\r\n}\r\n"
    "sum { b = f32[] parameter(1) a = f32[] parameter(0) c = add(a, b) } // no newline",

    /* Nested, as in XLA's tests. */
    "r = reduce(f32[2,3] parameter(0), f32[] constant(0)), dimensions={1},"
    " to_apply={ c = add(f32[] parameter(0), f32[] parameter(1)) }",
};

TEST_EACH(a_module_reads_the_same_however_it_is_spelled, spellings)
{
    test_assert_module(test_parse(spellings[_i]), PLAIN);
}

TEST(metadata_resolves_through_the_stack_frame_tables)
{
    const hlo_module *module = test_parse(
        "HloModule jit_f\n\nFileNames\n1 \"main.py\"\n2 \"model.py\"\n\nFunctionNames\n1 \"f\"\n\n"
        "FileLocations\n1 {file_name_id=1 function_name_id=1 line=9 end_line=9 column=0}\n"
        "2 {file_name_id=2 function_name_id=1 line=4 end_line=4 column=11 end_column=13}\n\n"
        "StackFrames\n1 {file_location_id=1 parent_frame_id=1}\n"
        "2 {file_location_id=2 parent_frame_id=2}\n\n"
        "ENTRY main {\n  w = f32[] parameter(0), metadata={op_name=\"params[\\'w\\']\"}\n"
        "  ROOT y = f32[] negate(w), metadata={op_type=\"neg\" op_name=\"jit(f)/neg\""
        " stack_frame_id=2}\n}\n");
    ck_assert_str_eq(test_find(module, "w")->origin.op_name, "params['w']");
    ck_assert_str_eq(test_find(module, "y")->origin.source_file, "model.py");
    ck_assert_int_eq(test_find(module, "y")->origin.source_line, 4);
}

TEST(the_entry_layout_outranks_the_instructions)
{
    ck_assert_str_eq(
        test_print(test_parse("HloModule m, entry_computation_layout={(s8[2,3]{0,1})->s8[2,3]{1,0}}"
                              " ROOT x = s8[2,3]{1,0} parameter(0)")),
        "x = s8[2,3]{0,1} parameter(0)  ROOT copy = s8[2,3] copy(x)");
}

static const char *const errors[][2] = {
    {"", "1:1: expected a computation, but found the end of the file"},
    {"x = f33[] parameter(0)", "1:5: unknown element type 'f33'"},
    {"x = f32[] parameter(0)\ny = f32[] negat(x)", "2:11: unknown opcode 'negat'"},
    {"y = f32[] negate(x)", "1:18: 'x' is not defined"},
    {"y = f32[] call(), to_apply=f", "1:28: there is no computation named 'f'"},
    {"x = f32[] parameter(0) x = f32[] negate(x)",
     "1:24: there is already an instruction named 'x'"},
    {"x = f32[] parameter(0) y = negate(s32[] x)", "1:35: x is s32[] here, but f32[] elsewhere"},
    {"x = f32[] parameter(1)",
     "1:1: parameter 1 is out of turn: the numbers here must be 0 to 0, once each"},
    {"x = f32[2] iota()", "1:1: iota needs the attribute iota_dimension"},
    {"x = f32[2] iota(), axis=0", "1:20: iota has no attribute 'axis'; it has iota_dimension"},
    {"x = f32[2,2]{1,1} parameter(0)", "1:13: this layout does not list each of 2 dimensions once"},
    {"x = s8[] constant(128)", "1:19: this value is out of range for s8"},
    {"x = f32[3] constant({1, 2})", "1:21: expected 3 elements in dimension 0, but found 2"},
    {"x = f32[] parameter(0), metadata={op_name=\"x}", "1:43: this string has no end"},
    {"x = f32[4294967296,4294967296] parameter(0)",
     "1:8: this array is too large: the limit is 2^48 elements"},
    {"x = f32[5000000000] parameter(0)\ny = topk(x), k=5",
     "2:1: topk: cannot order more than the limit of 2147483647 elements along one axis"},
    {"x = f32[1000000000] constant({1})",
     "1:30: this constant has too few values for its 1000000000 elements"},
};

TEST_EACH(an_error_has_its_place_and_cause, errors)
{
    ck_assert_str_eq(test_parse_error(errors[_i][0]), errors[_i][1]);
}

static const char *const too_deep[][3] = {
    {"x = ", "(", "tuples nest deeper"},
    {"x = f32[", "1,", "rank is over the limit"},
    {"x = ", "negate(", "instructions nest deeper"},
    {"", "x = f32[] call(), to_apply={", "instructions nest deeper"},
};

TEST_EACH(nesting_is_limited, too_deep)
{
    text source = {.memory = test_memory()};
    text_append(&source, too_deep[_i][0]);
    for (int i = 0; i < 100000; i++)
        text_append(&source, too_deep[_i][1]);
    ck_assert_ptr_nonnull(strstr(test_parse_error(source.characters), too_deep[_i][2]));
}

TEST(an_inferred_rank_is_limited)
{
    text source = {.memory = test_memory()};
    text_append(&source, "x = f32[1");
    for (int i = 0; i < HLO_MAX_GIVEN_RANK / 2; i++)
        text_append(&source, ",1");
    text_append(&source, "] parameter(0)  y = dot(x, x)");
    ck_assert_ptr_nonnull(strstr(test_parse_error(source.characters), "limits of 64 dimensions"));
}

TEST(row_major_overrules_the_layouts_of_the_entry)
{
    static const char text_of_module[] =
        "ENTRY e { x = f32[5,3]{0,1} parameter(0)  t = f32[3,5]{0,1} transpose(x), dimensions={1,0}"
        "  ROOT r = (f32[3,5]{0,1}, f32[5,3]{0,1}) tuple(t, x) }";
    const source_file source = {"m.hlo", text_of_module, sizeof text_of_module - 1};
    diagnostic error = {0};
    hlo_module *module = parse_module_with(&source, &(parse_options){.row_major = true}, &error);
    test_verify(module);
    ck_assert_str_eq(hlo_shape_string(test_memory(), module->entry->root->shape),
                     "(f32[3,5], f32[5,3])");
    ck_assert_str_eq(hlo_shape_string(test_memory(), test_find(module, "x")->shape), "f32[5,3]");
    hlo_module_destroy(module);
}
