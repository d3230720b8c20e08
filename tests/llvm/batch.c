/* One architecture's code in the place of another's. */
#include "llvm/batch.h"
#include "tests/support/hlo.h"

static kernel_batch batch_of(const char *architecture, int number, plan_kernel kernel)
{
    plan *program = NEW(test_memory(), plan);
    program->target = target_find(architecture);
    PUSH(test_memory(), &program->kernels, COPY_ARRAY(test_memory(), &kernel, 1));
    return (kernel_batch){program, number, 0, 1};
}

TEST(only_whole_names_are_changed)
{
    const kernel_batch model = batch_of("sm_80", 1, (plan_kernel){"loop_1"});
    const kernel_batch other = batch_of("sm_90a", 12, (plan_kernel){"loop_20"});
    text out = {.memory = test_memory()};
    append_renamed("loop_1(loop_1_param_0) loop_10 my_loop_1 sin_part1(sin_part1_param_0) "
                   "sin_part10 $L__BB0_1 loop_1",
                   &model, &other, &out);
    ck_assert_str_eq(text_string(&out),
                     "loop_20(loop_20_param_0) loop_10 my_loop_1 sin_part12(sin_part12_param_0) "
                     "sin_part10 $L__BB0_1 loop_20");
}

static const struct {
    const char *model, *other;
    bool may_serve;
} pairs[] = {
    {"sm_80", "sm_90a", true}, {"sm_86", "sm_89", true},  {"sm_90a", "sm_90", false},
    {"sm_89", "sm_80", false}, {"sm_75", "sm_80", false}, {"sm_80", "sm_100", false},
};

TEST_EACH(code_serves_only_where_it_is_valid_and_as_good, pairs)
{
    const kernel_batch model = batch_of(pairs[_i].model, 1, (plan_kernel){"a_0"});
    const kernel_batch other = batch_of(pairs[_i].other, 2, (plan_kernel){"a_1"});
    const kernel_batch first = batch_of(pairs[_i].other, 0, (plan_kernel){"a_1"});
    ck_assert_int_eq(may_serve_for(&model, &other), pairs[_i].may_serve);
    ck_assert(!may_serve_for(&model, &first));
}
