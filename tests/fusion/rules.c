#include "hlo/builder.h"
#include "tests/fusion/fused.h"

#include <string.h>

#define ASSERT_REFUSED(reason, words)                                                    \
    do {                                                                                 \
        const char *given = (reason);                                                    \
        ck_assert_msg(given && strstr(given, words), "got %s", given ? given : "a yes"); \
    } while (0)

static const char ONE_OF_EACH[] =
    SUM "x = f32[64,100] parameter(0)  i = s32[5,1] parameter(1)  u = f32[5,100] parameter(2)"
        "  z = f32[] constant(0)  n = f32[64,100] negate(x)"
        "  rows = f32[64] reduce(n, z), dimensions={1}, to_apply=sum"
        "  columns = f32[100] reduce(x, z), dimensions={0}, to_apply=sum"
        "  few = f32[100] reduce(u, z), dimensions={0}, to_apply=sum  a = f32[5,100] abs(u)"
        "  s = f32[64,100] scatter(x, i, a), update_window_dims={1}, inserted_window_dims={0},"
        "  scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum"
        "  e = f32[64,100] exponential(s)"
        "  c = f32[64,100] custom-call(x), custom_call_target=\"library\"  t = f32[64,100] tanh(c)"
        "  ROOT r = (f32[64], f32[100], f32[100], f32[64,100], f32[64,100]) tuple(rows, columns, "
        "few, e, t)";

TEST(single_instructions_are_told_apart)
{
    const hlo_module *module = test_parse(ONE_OF_EACH);
#define AT(name) test_find(module, name)
    ck_assert_ptr_null(why_not_fusible(AT("n")));
    ASSERT_REFUSED(why_not_fusible(AT("x")), "in memory");
    ASSERT_REFUSED(why_not_fusible(AT("c")), "library call");
    ck_assert_ptr_null(why_not_loop_fusible(AT("rows")));
    const hlo_instruction *scatter = hlo_operand(AT("e"), 0);
    ASSERT_REFUSED(why_not_loop_fusible(scatter), "only be a root");
    ck_assert_ptr_null(why_not_input_fusible(scatter));
    ck_assert_ptr_null(why_not_input_fusible(AT("columns")));
    ASSERT_REFUSED(why_not_input_fusible(AT("n")), "what it writes");
    ck_assert(is_reduction_to_vector(AT("rows")) && !is_reduction_to_vector(AT("few")));
    ck_assert(!is_reduction_fusion(AT("rows")) && is_scatter(scatter) && !is_scatter(AT("e")));
    ck_assert_ptr_null(why_not_multi_output_root(AT("rows")));
    ASSERT_REFUSED(why_not_multi_output_root(scatter), "no other output");
}

TEST(pairs_are_told_apart)
{
    const hlo_module *module = test_parse(ONE_OF_EACH);
    arena *memory = test_memory();
    hlo_instruction *scatter = hlo_operand(AT("e"), 0), *updates = hlo_operand(scatter, 2);
    ck_assert_ptr_null(why_not_into_consumer(memory, AT("n"), AT("rows")));
    ck_assert_ptr_null(why_not_into_consumer(memory, updates, scatter));
    ASSERT_REFUSED(why_not_into_consumer(memory, scatter, AT("e")), "only be a root");
    ASSERT_REFUSED(why_not_into_consumer(memory, AT("c"), AT("t")), "library call");
    ck_assert_ptr_null(why_not_together(memory, AT("rows"), AT("n")));
    ASSERT_REFUSED(why_not_together(memory, updates, scatter), "no other output");
    ck_assert_ptr_null(why_siblings_incompatible(AT("rows"), AT("columns")));
    ASSERT_REFUSED(why_siblings_incompatible(AT("rows"), AT("few")), "do not match");
    ck_assert_ptr_null(why_output_incompatible(AT("n"), AT("rows")));
    ASSERT_REFUSED(why_output_incompatible(updates, AT("n")), "do not match");
}

TEST(one_reduction_among_the_roots_makes_a_reduction_fusion)
{
    const hlo_module *module = fused_by(
        "seed,fuse,fuse-outputs", FUSION_BY_PRIORITY,
        SUM "x = f32[64,100] parameter(0)  z = f32[] constant(0)  n = f32[64,100] negate(x)"
            "  t = f32[64] reduce(n, z), dimensions={1}, to_apply=sum"
            "  ROOT r = (f32[64,100], f32[64]) tuple(n, t)");
    const hlo_instruction *fusion = fusion_with(module, HLO_NEGATE);
    ck_assert(hlo_is_tuple(fusion->shape));
    ck_assert(is_reduction_fusion(fusion) && is_reduction_to_vector(fusion) && !is_scatter(fusion));
}

static const char *layouts_of(const char *other)
{
    const hlo_module *module = test_parse(arena_format(
        test_memory(),
        "f { a = f32[2048,1024] parameter(0)  t = f32[1024,2048] transpose(a), dimensions={1,0}  %s"
        "  ROOT s = f32[1024,2048] add(t, w) }"
        "x = f32[2048,1024] parameter(0)  y = %.*s parameter(1)"
        "  ROOT r = f32[1024,2048] fusion(x, y), kind=kLoop, calls=f",
        other, (int)strcspn(other + 4, " "), other + 4));
    return why_layouts_hinder_reduction(module->entry->root);
}

TEST(only_inputs_of_the_highest_rank_have_to_agree)
{
    ASSERT_REFUSED(layouts_of("w = f32[1024,2048] parameter(1)"), "different dimensions");
    ck_assert_ptr_null(layouts_of("b = f32[2048,1024] parameter(1)"
                                  "  w = f32[1024,2048] transpose(b), dimensions={1,0}"));
    ck_assert_ptr_null(layouts_of("b = f32[2097152] parameter(1)  w = f32[1024,2048] reshape(b)"));
}

TEST_LOOP(only_long_windows_make_a_nested_loop, 2)
{
    const char *window = _i ? "size=21 pad=10_10" : "size=3 pad=1_1";
    const hlo_module *module = fused_by(
        "seed", FUSION_OFF,
        arena_format(test_memory(),
                     SUM "x = f32[100] parameter(0)  z = f32[] constant(0)"
                         "  v = f32[100] reduce-window(x, z), window={%s}, to_apply=sum"
                         "  ROOT w = f32[100] reduce-window(v, z), window={%s}, to_apply=sum",
                     window, window));
    const hlo_instruction *outer = module->entry->root;
    ck_assert_int_eq(why_nested_loop(hlo_operand(outer, 0), outer) != NULL, _i);
}

/* Two concatenations of 31 arrays and of 31 + _i, the first of which they share. */
TEST_LOOP(at_most_64_buffers_with_shared_ones_counted_once, 3)
{
    hlo_module *module = hlo_module_create("wide");
    diagnostic error = {0};
    hlo_builder builder = {hlo_computation_create(module, "entry"), &error};
    const hlo_shape *shape = hlo_array_shape(module->memory, HLO_F32, HLO_LIST(4));
    hlo_instruction *parts[64];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = hlo_parameter(&builder, shape);
    hlo_instruction *a = hlo_concatenate(&builder, (hlo_instructions){parts, 31}, 0);
    hlo_instruction *b = hlo_concatenate(&builder, (hlo_instructions){parts + 30, 31 + _i}, 0);
    builder.computation->root = hlo_tuple(&builder, HLO_OPERANDS(a, b));
    const merge merging = merge_together(module->memory, HLO_OPERANDS(a, b));
    ck_assert_int_eq(why_too_many_buffers(module->memory, &merging) != NULL, 61 + _i + 2 > 64);
    hlo_module_destroy(module);
}

TEST(code_registers_and_shared_memory_are_limited)
{
    const hlo_computation *any = test_parse("ROOT x = f32[4] parameter(0)")->entry;
    const kernel_scope *scope = test_scope();
    ck_assert_ptr_null(why_too_large(any, &(kernel_problem){0}, scope));
    ASSERT_REFUSED(why_too_large(any, &(kernel_problem){.code_size = 2000}, scope), "code");
    ASSERT_REFUSED(why_too_large(any, &(kernel_problem){.registers = 200}, scope), "registers");
    ASSERT_REFUSED(why_too_large(any, &(kernel_problem){.shared_bytes = 1 << 20}, scope), "shared");
}

TEST(a_trial_says_which_kind_a_pair_makes_and_what_it_saves)
{
    const hlo_module *module =
        fused_by("seed", FUSION_OFF,
                 SUM "x = f32[512,512] parameter(0)  z = f32[] constant(0)"
                     "  n = f32[512,512] negate(x)  a = f32[512,512] abs(x)"
                     "  s = f32[512] reduce(n, z), dimensions={1}, to_apply=sum"
                     "  t = f32[512] reduce(a, z), dimensions={0}, to_apply=sum"
                     "  ROOT r = (f32[512], f32[512]) tuple(s, t)");
    fusion_judge judge = fusion_judge_create(test_memory(), test_scope());
    hlo_instruction *negate = fusion_with(module, HLO_NEGATE), *abs = fusion_with(module, HLO_ABS);
    ck_assert_int_eq(kind_with_producer(&judge, negate, negate->users.items[0]), KERNEL_ROW);
    ck_assert_int_eq(kind_with_producer(&judge, abs, abs->users.items[0]), KERNEL_COLUMN);
    ck_assert(judge_into_consumers(&judge, negate).seconds_saved > 0);
    ASSERT_REFUSED(judge_into_consumers(&judge, negate->users.items[0]).refusal, "in memory");
}

TEST(what_frees_a_large_array_does_not_wait_for_a_loop)
{
    const hlo_module *module =
        test_parse(SUM "again { s = f32[8192] parameter(0)  ROOT b = pred[] constant(false) }"
                       "trip { s = f32[8192] parameter(0)  ROOT n = f32[8192] negate(s) }"
                       "ENTRY main { x = f32[16384,8192] parameter(0)  z = f32[] constant(0)"
                       "  large = f32[16384,8192] exponential(x)"
                       "  small = f32[8192] reduce(large, z), dimensions={0}, to_apply=sum"
                       "  start = f32[8192] parameter(1)  soon = f32[8192] multiply(small, start)"
                       "  late = f32[8192] while(soon), condition=again, body=trip"
                       "  ROOT both = f32[8192] add(small, late) }");
    ck_assert_ptr_null(why_not_into_consumer(test_memory(), AT("small"), AT("soon")));
    ASSERT_REFUSED(why_not_into_consumer(test_memory(), AT("small"), AT("both")), "through a loop");
}
