/* Task kernels. The simulator faults on any race between their inner kernels, and on a grid that is
 * stuck.
 */
#include "schedule/tasks/kernel.h"
#include "tests/support/execute.h"
#include "tests/support/test.h"

#include <stdlib.h>

#define DOT ", lhs_contracting_dims={1}, rhs_contracting_dims={0}"
#define SUM "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"

static const task_kernel *only_tasks(const execution *run)
{
    ck_assert_int_eq(run->total.launches, 1);
    const task_kernel *tasks = run->program->kernels.items[0]->tasks;
    ck_assert_ptr_nonnull(tasks);
    return tasks;
}

/* Six equal layers of a norm, a product and an activation, for $M rows. */
static const char *layers(arena *memory, const char *rows)
{
    text hlo = {.memory = memory};
    text_append(&hlo, SUM "ENTRY e { x0 = f32[$M,192] parameter(0)  zero = f32[] constant(0)");
    for (int i = 0; i < 6; i++)
        text_append(
            &hlo,
            test_fill(memory,
                      "  w$I = f32[192,192] parameter($J)  q$I = f32[$M,192] multiply(x$I, x$I)"
                      "  s$I = f32[$M] reduce(q$I, zero), dimensions={1}, to_apply=sum"
                      "  r$I = f32[$M] rsqrt(s$I)  b$I = f32[$M,192] broadcast(r$I), dimensions={0}"
                      "  n$I = f32[$M,192] multiply(x$I, b$I)  p$I = f32[$M,192] dot(n$I, w$I)" DOT
                      "  x$J = f32[$M,192] tanh(p$I)",
                      "IJM", arena_format(memory, "%d", i), arena_format(memory, "%d", i + 1),
                      rows));
    text_append(&hlo, " }");
    return test_fill(memory, text_string(&hlo), "M", rows);
}

/* The Orin, which is sm_87, has 16 multiprocessors for what was planned for 108. */
static const struct {
    const char *rows, *architecture, *device, *order;
} devices[] = {
    {"1", "sm_90a", "sm_90", "0"},
    {"3", "sm_80", "sm_87", "0"},
    {"1", "sm_80", "sm_87", "7"},
    {"40", "sm_87", "sm_87", "11"},
};

TEST_EACH(equal_layers_share_their_code_on_any_number_of_blocks, devices)
{
    arena *memory = arena_create();
    setenv("HLO2PTX_SIM_ARCH", devices[_i].device, 1);
    setenv("HLO2PTX_SIM_SEED", devices[_i].order, 1);
    execution run = EXECUTE(layers(memory, devices[_i].rows), devices[_i].architecture,
                            .loops = LOOPS_AS_TASKS);
    assert_matches_reference(&run, 1e-4);
    const task_kernel *tasks = only_tasks(&run);
    ck_assert_int_le(2 * tasks->bodies.count, tasks->row_count);
    execution_release(&run);
    arena_destroy(memory);
}

TEST_LOOP(a_loop_that_ends_by_its_data_is_in_the_table, 2)
{
    arena *memory = arena_create();
    setenv("HLO2PTX_SIM_ARCH", "sm_87", 1);
    const char *hlo = test_fill(
        memory,
        "test { s = (s32[], s32[1,96], s32[96,96]) parameter(0)"
        "  i = s32[] get-tuple-element(s), index=0  n = s32[] constant(40)"
        "  ROOT c = pred[] compare(i, n), direction=LT }"
        "body { s = (s32[], s32[1,96], s32[96,96]) parameter(0)"
        "  i = s32[] get-tuple-element(s), index=0  x = s32[1,96] get-tuple-element(s), index=1"
        "  w = s32[96,96] get-tuple-element(s), index=2  y = s32[1,96] dot(x, w)" DOT
        "  j = s32[] add(i, i)  ROOT t = (s32[], s32[1,96], s32[96,96]) tuple(j, y, w) }"
        "ENTRY e { a = s32[] parameter(0)  x = s32[1,96] parameter(1)  w = s32[96,96] parameter(2)"
        "  f = s32[] constant($F)  i = s32[] maximum(a, f)"
        "  s = (s32[], s32[1,96], s32[96,96]) tuple(i, x, w)"
        "  l = (s32[], s32[1,96], s32[96,96]) while(s), condition=test, body=body"
        "  ROOT y = s32[1,96] get-tuple-element(l), index=1 }",
        "F", _i ? "50" : "3");
    execution run = EXECUTE(hlo, .loops = LOOPS_AS_TASKS, .low = -2, .high = 2);
    assert_matches_reference(&run, 0);
    bool jumps = false;
    FOR_EACH (kernel, &run.program->kernels)
        jumps |= (*kernel)->tasks && (*kernel)->tasks->has_jumps;
    ck_assert(jumps);
    execution_release(&run);
    arena_destroy(memory);
}

TEST_LOOP(a_chain_of_tiny_kernels_is_one_block_unless_launches_are_asked_for, 2)
{
    arena *memory = arena_create();
    text hlo = {.memory = memory};
    text_append(&hlo, "less { a = s32[] parameter(0)  b = s32[] parameter(1)"
                      "  ROOT c = pred[] compare(a, b), direction=LT }"
                      "ENTRY e { x0 = s32[24] parameter(0)");
    for (int i = 0; i < 12; i++)
        text_format(&hlo,
                    "  y%d = s32[24] multiply(x%d, x%d)  z%d = s32[24] xor(y%d, x0)"
                    "  x%d = s32[24] sort(z%d), dimensions={0}, to_apply=less",
                    i, i, i, i, i, i + 1, i);
    text_append(&hlo, " }");
    execution run = EXECUTE(text_string(&hlo), .loops = _i ? LOOPS_AS_LAUNCHES : LOOPS_BY_COST,
                            .prices_tasks = true);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, _i ? 12 : 1);
    ck_assert(_i || (only_tasks(&run) && run.program->kernels.items[0]->blocks == 1));
    execution_release(&run);
    arena_destroy(memory);
}
