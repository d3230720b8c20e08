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
    FOR_EACH (kernel, &run.program->kernels)
        ck_assert((*kernel)->is_dependent_launch);
    const char *last = strstr(strstr(run.ptx, ".entry loop_multiply"), "griddepcontrol.wait");
    ck_assert_ptr_nonnull(strstr(last, "ld.global.v4"));
    ck_assert_ptr_nonnull(strstr(last, "ld.global.nc.v4"));
    execution_release(&run);
}

static const char products[] =
    "ENTRY e { x = bf16[64,128] parameter(0)  v = bf16[128,128] parameter(1)"
    "  w = bf16[128,64] parameter(2)"
    "  a = bf16[64,128] dot(x, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    "  ROOT b = bf16[64,64] dot(a, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} }";

TEST(a_product_asks_for_its_weights_before_it_waits)
{
    execution run = EXECUTE(products, "sm_90a");
    assert_matches_reference(&run, 0.02);
    const plan_kernel *second = LAST(&run.program->kernels);
    int64_t prefetched = 0;
    for (int i = 0; i < second->operand_count; i++)
        prefetched += second->early_operands[i].prefetched_bytes;
    ck_assert_int_eq(prefetched, 128 * 64 * 2);
    const char *code = strstr(run.ptx, second->name), *prefetch = strstr(code, "bulk.prefetch.L2");
    ck_assert(prefetch && prefetch < strstr(code, "griddepcontrol.wait"));
    execution_release(&run);
}

TEST(no_launch_is_dependent_before_sm_90)
{
    execution run = compile_for_test(chain, (execute_options){"sm_89", FUSION_OFF});
    ck_assert_ptr_null(strstr(run.ptx, "griddepcontrol"));
    execution_release(&run);
}
