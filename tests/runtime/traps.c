/* Runs that fail a check. checked.hlo says what the program does. */
#include "tests/runtime/fixture.h"

extern const hlo2ptx_program checked_program;

static hlo2ptx_status run_from(hlo2ptx_instance *instance, float start, float *result)
{
    return hlo2ptx_run_host(checked_program.entries[0], instance,
                            (void *[]){(float[]){start, 100}, result});
}

TEST(a_failed_check_names_its_line_and_leaves_the_instance_usable)
{
    hlo2ptx_instance *instance = load(&checked_program, NULL);
    float result = -1;
    ASSERT_FAILS(run_from(instance, 0, &result), HLO2PTX_CHECK_FAILED, "model.py:10");
    ASSERT_FAILS(run_from(instance, 1.5f, &result), HLO2PTX_CHECK_FAILED, "model.py:20");
    ASSERT_FAILS(run_from(instance, 2.5f, &result), HLO2PTX_CHECK_FAILED, "model.py:30");
    ASSERT_FAILS(run_from(instance, 10, &result), HLO2PTX_CHECK_FAILED, "model.py:30");
    ck_assert_float_eq(result, -1);
    ASSERT_OK(run_from(instance, 1, &result));
    ck_assert_float_eq(result, 128);
    hlo2ptx_unload(instance);
}

TEST_LOOP(the_first_failure_is_kept_until_a_wait_reports_it, 2)
{
    hlo2ptx_instance *instance = load(&checked_program, NULL);
    void *x, *y;
    float result;
    ASSERT_OK(hlo2ptx_allocate(instance, &x, 2 * sizeof result));
    ASSERT_OK(hlo2ptx_allocate(instance, &y, sizeof result));
    for (int i = 0; i < 3; i++) {
        const float given[] = {(float[]){3, 0, 1}[i], 100};
        ASSERT_OK(hlo2ptx_copy_to_device(instance, x, given, sizeof given));
        ASSERT_OK(hlo2ptx_run(checked_program.entries[0], instance, (void *[]){x, y}, NULL));
    }
    ASSERT_FAILS(_i ? hlo2ptx_synchronize(instance, NULL)
                    : hlo2ptx_copy_to_host(instance, &result, y, sizeof result),
                 HLO2PTX_CHECK_FAILED, "model.py:20");
    ASSERT_OK(hlo2ptx_copy_to_host(instance, &result, y, sizeof result));
    ck_assert_float_eq(result, 128);
    hlo2ptx_free(instance, x);
    hlo2ptx_free(instance, y);
    hlo2ptx_unload(instance);
}
