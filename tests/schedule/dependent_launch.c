/* Dependent launch. The simulator faults on a load that could have come before the wait. */
#include "tests/support/execute.h"
#include "tests/support/test.h"

#include <string.h>

static const char chain[] =
    "ENTRY e { x = f32[2048] parameter(0)  w = f32[2048] parameter(1)  a = f32[2048] negate(x)"
    "  b = f32[2048] reverse(a), dimensions={0}  ROOT c = f32[2048] multiply(b, w) }";

TEST(a_dependent_kernel_trusts_only_what_the_program_never_writes)
{
    execution run = EXECUTE(chain, "sm_90", FUSION_OFF);
    assert_matches_reference(&run, 0);
    plan_kernel *const *kernels = run.program->kernels.items;
    ck_assert(!kernels[0]->is_dependent_launch && kernels[1]->is_dependent_launch &&
              kernels[2]->is_dependent_launch);
    const char *last = strstr(strstr(run.ptx, ".entry loop_multiply"), "griddepcontrol.wait");
    ck_assert_ptr_nonnull(strstr(last, "ld.global.v4"));
    ck_assert_ptr_nonnull(strstr(last, "ld.global.nc.v4"));
    execution_release(&run);
}

TEST(no_launch_is_dependent_before_sm_90)
{
    execution run = compile_for_test(chain, (execute_options){"sm_89", FUSION_OFF});
    ck_assert_ptr_null(strstr(run.ptx, "griddepcontrol"));
    execution_release(&run);
}
