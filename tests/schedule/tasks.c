/* Task kernels. The simulator faults on a race between inner kernels, and on a stuck grid. */
#include "hlo/literal.h"
#include "kernel/row/layout.h"
#include "schedule/tasks/table.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <stdlib.h>

#define DOT ", lhs_contracting_dims={1}, rhs_contracting_dims={0}"
#define SUM "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
#define MAX "max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }"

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

/* Each is predicted to be faster in that form, by 12% or more. */
static const struct {
    const char *architecture, *width, *depth_dimension;
    bool are_tasks;
} chains[] = {
    {"sm_80", "768", "1", true},
    {"sm_90a", "768", "1", false},
    {"sm_80", "1536", "0", true},
    {"sm_90a", "1536", "0", false},
};

TEST_EACH(small_products_are_tasks_where_launches_cannot_start_early, chains)
{
    text hlo = {.memory = test_memory()};
    text_append(&hlo, "ENTRY e { x0 = bf16[1,$N] parameter(0)");
    for (int i = 0; i < 24; i++)
        text_format(&hlo,
                    "  w%d = bf16[$N,$N] parameter(%d)  p%d = bf16[1,$N] dot(x%d, w%d),"
                    "    lhs_contracting_dims={1}, rhs_contracting_dims={$D}"
                    "  x%d = bf16[1,$N] tanh(p%d)",
                    i, i + 1, i, i, i, i + 1, i);
    text_append(&hlo, " }");
    execution run =
        compile_for_test(test_fill(test_memory(), text_string(&hlo), "ND", chains[_i].width,
                                   chains[_i].depth_dimension),
                         (execute_options){chains[_i].architecture, .prices_tasks = true});
    ck_assert_int_eq(run.program->kernels.items[0]->tasks != NULL, chains[_i].are_tasks);
    execution_release(&run);
}

/* There are more products than pages, their weights lie both ways, and last slices are short. */
TEST_LOOP(weights_are_staged_in_a_ring_of_pages, COUNT_OF(devices) - 1)
{
    arena *memory = arena_create();
    setenv("HLO2PTX_SIM_ARCH", devices[_i].device, 1);
    setenv("HLO2PTX_SIM_SEED", devices[_i].order, 1);
    text hlo = {.memory = memory};
    text_append(&hlo, "ENTRY e { x0 = f32[1,520] parameter(0)");
    for (int i = 0; i < 6; i++)
        text_format(&hlo,
                    "  w%d = f32[520,520] parameter(%d)  p%d = f32[1,520] dot(x%d, w%d),"
                    "    lhs_contracting_dims={1}, rhs_contracting_dims={%d}"
                    "  x%d = f32[1,520] sine(p%d)",
                    i, i + 1, i, i, i, i < 3, i + 1, i);
    text_append(&hlo, " }");
    execution run = EXECUTE(text_string(&hlo), devices[_i].architecture, .loops = LOOPS_AS_TASKS,
                            .choices = FORCE_LOADER, .low = -0.1, .high = 0.1);
    assert_matches_reference(&run, 1e-5);
    const task_kernel *tasks = only_tasks(&run);
    ck_assert_int_gt(tasks->pages, 1);
    unsigned ways = 0;
    FOR_EACH (body, &tasks->bodies)
        FOR_EACH (staged, &body->staged)
            ways |= 1u << (staged->box.down.extent > 1);
    ck_assert_uint_eq(ways, 3);
    execution_release(&run);
    arena_destroy(memory);
}

/* A table's words are the same whichever operands a body copies, and for many configurations. */
TEST(only_tables_with_equal_bodies_share_a_kernel)
{
    arena *memory = test_memory();
    execution run = compile_for_test(layers(memory, "1"), (execute_options){0});
    hlo_module *module = run.compiled.modules.items[0];
    plan *program = (plan *)run.program;
    task_table table = task_table_create(memory, &program->scope);
    FOR_EACH (step, &program->steps)
        add_task_rows(&table, *step);
    const task_launch launch = shape_task_launch(memory, &table, true, false);
    find_task_waits(&table, &launch);
    map known = {.memory = memory};
    const plan_kernel *first = launch_tasks(module, program, &known, &table, &launch, 0)->kernel;
    for (int change = 0; change < 3; change++) {
        task_launch other = launch;
        task_body *body = other.bodies.items =
            COPY_ARRAY(memory, launch.bodies.items, launch.bodies.count);
        plan_kernel *inner = COPY_ARRAY(memory, body->kernel, 1);
        body->kernel = inner;
        inner->config.unroll += change == 1;
        if (change == 2)
            PUSH(memory, &body->copied, (copied_operand){0});
        const plan_step *made = launch_tasks(module, program, &known, &table, &other, 0);
        ck_assert_int_eq(made->kernel == first, change == 0);
    }
    execution_release(&run);
}

/* With no fusion, these are row and loop kernels whose blocks have slices of several sizes. */
static const char chain_of_rows[] = SUM
    "ENTRY e { x = f32[96,8,24] parameter(0)  zero = f32[] constant(0)"
    "  y = f32[96,8,24] multiply(x, x)  a = f32[96,8] reduce(y, zero), dimensions={2}, to_apply=sum"
    "  b = f32[96,8] sqrt(a)  c = f32[96,8,16] broadcast(b), dimensions={0,1}"
    "  d = f32[96,8,16] negate(c)"
    "  e = f32[96] reduce(d, zero), dimensions={1,2}, to_apply=sum }";

TEST_EACH(a_task_waits_for_the_tasks_whose_slices_it_reads, devices)
{
    setenv("HLO2PTX_SIM_ARCH", devices[_i].device, 1);
    setenv("HLO2PTX_SIM_SEED", devices[_i].order, 1);
    execution run =
        EXECUTE(chain_of_rows, devices[_i].architecture, FUSION_OFF, .loops = LOOPS_AS_TASKS);
    assert_matches_reference(&run, 1e-4);
    ck_assert(only_tasks(&run)->has_flags);
    execution_release(&run);
}

/* Each line of `source` less its maximum: `kept` are the dimensions that number the lines. */
#define CENTRE(name, source, shape, lines, reduced, kept)                                        \
    "  " name "_m = f32[" lines "] reduce(" source ", low), dimensions={" reduced "},"           \
    "    to_apply=max  " name "_b = f32[" shape "] broadcast(" name "_m), dimensions={" kept "}" \
    "  " name " = f32[" shape "] subtract(" name "_b, " source ")"
#define START(shape) MAX "ENTRY e { x = f32[" shape "] parameter(0)  low = f32[] constant(-inf)"

/* clang-format off */
/* The product of $M vectors, in 10 heads whose halves are mixed as by a rotary embedding. */
#define ROTATED                                                                               \
    START("$M,64")                                                                            \
    "  w = f32[160,64] parameter(1)  angles = f32[16] parameter(2)"                           \
    "  p = f32[$M,160] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}"         \
    "  y = f32[$M,10,16] reshape(p)  s = f32[$M,10,16] broadcast(angles), dimensions={2}"     \
    "  l = f32[$M,10,8] slice(y), slice={[0:$M], [0:10], [0:8]}"                              \
    "  h = f32[$M,10,8] slice(y), slice={[0:$M], [0:10], [8:16]}  n = f32[$M,10,8] negate(h)" \
    "  o = f32[$M,10,16] concatenate(n, l), dimensions={2}  t = f32[$M,10,16] multiply(o, s)" \
    "  k = f32[$M,10,16] add(y, t)"
#define RETURNED                                                                        \
    "  z = f32[$M,160] reshape(k)" CENTRE("a", "z", "$M,160", "$M", "1", "0")           \
    "  ROOT both = (f32[$M,10,16], f32[$M,160]) tuple(k, a) }"
#define CACHED                                                                          \
    "  c = f32[$M,40,10,16] parameter(3)  i = s32[] parameter(4)  j = s32[] constant(0)" \
    "  r = f32[$M,1,10,16] reshape(k)"                                                  \
    "  u = f32[$M,40,10,16] dynamic-update-slice(c, r, j, i, j, j)"                     \
    CENTRE("a", "u", "$M,40,10,16", "$M,40,10", "3", "0,1,2")                           \
    "  ROOT both = (f32[$M,40,10,16], f32[$M,40,10,16]) tuple(u, a) }"
#define IN_PLACE "HloModule m, input_output_alias={ {0}: (3, {}, may-alias) }"

/* Each has a kernel that maps blocks to elements in a way of its own. */
static const struct {
    const char *hlo, *vectors;
    int partner_distance; /* of the first kernel */
    bool updates;
} mappings[] = {
    /* Rows that are stored in another order. */
    {START("12,20,24") CENTRE("a", "x", "12,20,24", "12,20", "2", "0,1")
     "  t = f32[20,12,24] transpose(a), dimensions={1,0,2}  r = f32[40,144] reshape(t)"
     CENTRE("b", "r", "40,144", "40", "1", "0")
     "  ROOT both = (f32[40,144], f32[40,144]) tuple(r, b) }", ""},

    /* Rows with edges, and columns. */
    {START("20,4,133") CENTRE("a", "x", "20,4,133", "20,4", "2", "0,1")
     CENTRE("b", "a", "20,4,133", "20", "1,2", "0")
     "  r = f32[20,19,28] reshape(b)" CENTRE("c", "r", "20,19,28", "20,28", "1", "0,2") " }", ""},

    /* Rows in pairs, alone and in a stack; and those of a product that updates a cache. */
    {ROTATED RETURNED, "1", .partner_distance = 8},
    {ROTATED RETURNED, "2", .partner_distance = 8},
    {IN_PLACE ROTATED CACHED, "1", .partner_distance = 8, .updates = true},
    {IN_PLACE ROTATED CACHED, "2", .partner_distance = 8, .updates = true},
};
/* clang-format on */

/* A wrong slice is a race if a task waits by it, and a wrong number if it is staged. */
TEST_EACH(every_configuration_keeps_to_its_slices, mappings)
{
    enum { CONFIGURATIONS = 5 };
    setenv("HLO2PTX_SIM_ARCH", "sm_87", 1);
    setenv("HLO2PTX_SIM_SEED", "3", 1);
    arena *memory = arena_create();
    const char *hlo = test_fill(memory, mappings[_i].hlo, "M", mappings[_i].vectors);
    bool has_slices = false;
    for (unsigned number = 0; number <= CONFIGURATIONS; number++) {
        execution run =
            EXECUTE(hlo, "sm_87", .loops = LOOPS_AS_TASKS, .config_number = number,
                    .choices = FORCE_LOADER, .low = -9, .high = 9, .whole_numbers = true);
        assert_matches_reference(&run, 0);
        const task_kernel *tasks = only_tasks(&run);
        const kernel_problem *first = &tasks->bodies.items[0].kernel->layout->problem;
        const row_findings *found = first->findings.row;
        ck_assert_int_eq(found->partner_distance, mappings[_i].partner_distance);
        ck_assert_int_eq(first->updates != NULL, mappings[_i].updates);
        has_slices |= tasks->has_flags || tasks->pages;
        execution_release(&run);
    }
    ck_assert(has_slices);
    arena_destroy(memory);
}

static const char *chain_of_sorts(arena *memory)
{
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
    return text_string(&hlo);
}

/* Each sort is one task, which needs only the one before it. */
TEST_EACH(a_chain_of_single_tasks_stays_on_one_block_of_a_grid, devices)
{
    setenv("HLO2PTX_SIM_ARCH", devices[_i].device, 1);
    setenv("HLO2PTX_SIM_SEED", devices[_i].order, 1);
    execution run =
        EXECUTE(chain_of_sorts(test_memory()), devices[_i].architecture, .loops = LOOPS_AS_TASKS);
    assert_matches_reference(&run, 0);
    ck_assert_int_gt(run.program->kernels.items[0]->blocks, 1);
    ck_assert_int_eq(only_tasks(&run)->counter_words, COUNTER_WORDS);
    execution_release(&run);
}

TEST(a_task_may_wait_for_more_rows_than_a_warp_has_lanes)
{
    enum { PARTS = 40 };
    arena *memory = arena_create();
    setenv("HLO2PTX_SIM_ARCH", "sm_87", 1);
    setenv("HLO2PTX_SIM_SEED", "5", 1);
    text hlo = {.memory = memory};
    text_append(&hlo, "less { a = s32[] parameter(0)  b = s32[] parameter(1)"
                      "  ROOT c = pred[] compare(a, b), direction=LT }"
                      "ENTRY e { t0 = s32[24] parameter(0)");
    for (int i = 0; i < PARTS; i++)
        text_format(&hlo,
                    "  x%d = s32[24] parameter(%d)"
                    "  s%d = s32[24] sort(x%d), dimensions={0}, to_apply=less",
                    i, i + 1, i, i);
    text_append(&hlo, "  all = s32[960] concatenate(s0");
    for (int i = 1; i < PARTS; i++)
        text_format(&hlo, ", s%d", i);
    text_append(&hlo, "), dimensions={0} }");
    execution run = EXECUTE(text_string(&hlo), .loops = LOOPS_AS_TASKS);
    assert_matches_reference(&run, 0);
    ck_assert(only_tasks(&run)->has_long_waits);
    execution_release(&run);
    arena_destroy(memory);
}

TEST(attention_and_tensor_core_products_give_the_same_bits_in_any_order)
{
    static const char hlo[] =
        SUM MAX "ENTRY e { x = bf16[96,64] parameter(0)  w = bf16[64,64] parameter(1)"
                "  k = bf16[256,64] parameter(2)  v = bf16[256,64] parameter(3)"
                "  q = bf16[96,64] dot(x, w)" DOT
                "  s = f32[96,256] dot(q, k), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
                "  low = f32[] constant(-inf)  zero = f32[] constant(0)"
                "  m = f32[96] reduce(s, low), dimensions={1}, to_apply=max"
                "  ms = f32[96,256] broadcast(m), dimensions={0}  d = f32[96,256] subtract(s, ms)"
                "  e = f32[96,256] exponential(d)"
                "  t = f32[96] reduce(e, zero), dimensions={1}, to_apply=sum"
                "  ts = f32[96,256] broadcast(t), dimensions={0}  p = f32[96,256] divide(e, ts)"
                "  n = bf16[96,256] convert(p)  o = bf16[96,64] dot(n, v)" DOT
                "  y = f32[96,64] dot(o, w)" DOT " }";
    setenv("HLO2PTX_SIM_ARCH", "sm_87", 1);
    execution runs[2];
    for (int i = 0; i < 2; i++) {
        setenv("HLO2PTX_SIM_SEED", i ? "9" : "0", 1);
        runs[i] = EXECUTE(hlo, .loops = LOOPS_AS_TASKS, .low = -0.5, .high = 0.5);
    }
    assert_matches_reference(runs, 1e-2);
    ck_assert_mem_eq(runs[0].results[0]->data, runs[1].results[0]->data, sizeof(float[96][64]));
    unsigned kinds = 0;
    FOR_EACH (body, &only_tasks(runs)->bodies)
        if (body->kernel->config.unit == UNIT_MMA)
            kinds |= 1u << body->kernel->layout->problem.kind;
    ck_assert_uint_eq(kinds, 1u << KERNEL_ATTENTION | 1u << KERNEL_GEMM);
    execution_release(&runs[0]);
    execution_release(&runs[1]);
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
    execution run = EXECUTE(chain_of_sorts(memory), .loops = _i ? LOOPS_AS_LAUNCHES : LOOPS_BY_COST,
                            .prices_tasks = true);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, _i ? 12 : 1);
    ck_assert(_i || (only_tasks(&run) && run.program->kernels.items[0]->blocks == 1));
    execution_release(&run);
    arena_destroy(memory);
}
