/* The compiler as an application's library. */
#include "compiler/compile.h"
#include "program/tables.h"
#include "tests/support/test.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The linker sends the project's own allocations here, and not LLVM's. */
static atomic_long until_failure, held;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void __real_free(void *block), __wrap_free(void *block);

static bool may_allocate(void)
{
    REQUIRE(--until_failure != 0);
    held++;
    return true;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return may_allocate() ? __real_calloc(count, size) : NULL;
}

void *__wrap_malloc(size_t size)
{
    return may_allocate() ? __real_malloc(size) : NULL;
}

void __wrap_free(void *block)
{
    held -= block != NULL;
    __real_free(block);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static const char doubling[] =
    "HloModule m\n"
    "test { x = f32[] parameter(0)  limit = f32[] constant(100)"
    "  ROOT less = pred[] compare(x, limit), direction=LT }\n"
    "body { x = f32[] parameter(0)  ROOT twice = f32[] add(x, x) }\n"
    "ENTRY e { x = f32[] parameter(0)  ROOT y = f32[] while(x), condition=test, body=body }";

static compile_options options_for(arena *memory)
{
    compile_options options = {.name = "doubling", .pipeline.passes.loops = LOOPS_AS_LAUNCHES};
    PUSH(memory, &options.architectures, target_find("sm_80"));
    PUSH(memory, &options.architectures, target_find("sm_90a"));
    return options;
}

static bool compile_all(arena *memory, const char *hlo, const compile_options *options,
                        compilation *result, diagnostic *error)
{
    return compile(memory, &(source_file){"m.hlo", hlo, strlen(hlo)}, options, result, error) &&
           compile_object(memory, options, result, error);
}

TEST(running_out_of_memory_is_an_error_that_leaks_nothing)
{
    int failures = 0;
    for (long number = 1;; number += 1 + number / 16) {
        const long before = held;
        arena *memory = arena_create();
        const compile_options options = options_for(memory);
        compilation result;
        diagnostic error = {0};
        until_failure = number;
        const bool succeeded = compile_all(memory, doubling, &options, &result, &error);
        const bool was_reached = until_failure <= 0;
        until_failure = 0;
        compilation_release(&result);
        arena_destroy(memory);
        const long after = held;
        ck_assert_msg(after == before, "a failure of allocation %ld leaks", number);
        ck_assert_msg(succeeded || strstr(error.message, "memory"), "%s", error.message);
        failures += !succeeded;
        if (!was_reached)
            break;
    }
    ck_assert_int_gt(failures, 30);
}

static void hear(void *heard, const char *words)
{
    text_format(heard, "[%s]", words);
}

static bool hear_dump(void *heard, const char *name, const char *contents, diagnostic *error)
{
    (void)error;
    text_format(heard, "[%s %s]", name, *contents ? "filled" : "empty");
    return true;
}

TEST(the_observer_hears_progress_times_and_dumps)
{
    text heard = {.memory = arena_create()};
    compile_options options = options_for(heard.memory);
    options.listener = (observer){&heard, hear, hear, hear, hear_dump};
    compilation result;
    ck_assert(compile_all(heard.memory, doubling, &options, &result, &(diagnostic){0}));
    const char *const expected[] = {"[reading doubling]", " ms  parsing\n]",
                                    "[sm_80.000.input.hlo filled]", ".kernels.ptx filled]",
                                    "[host.000.object.ll filled]"};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        ck_assert_msg(strstr(heard.characters, expected[i]), "no %s", expected[i]);
    compilation_release(&result);
    arena_destroy(heard.memory);
}

/* With no graph, the runtime interprets the steps of the loop. */
TEST_LOOP(a_program_runs_as_data, 2)
{
    arena *memory = arena_create();
    const compile_options options = options_for(memory);
    compilation result;
    diagnostic error = {0};
    ck_assert(compile(memory, &(source_file){"m.hlo", doubling, strlen(doubling)}, &options,
                      &result, &error));
    const hlo2ptx_program *program = program_as_data(memory, &result.program, NULL, NULL, &error);
    hlo2ptx_options load = HLO2PTX_DEFAULT_OPTIONS;
    load.driver = SIMULATOR_PATH;
    load.no_graphs = _i;
    hlo2ptx_instance *instance;
    ck_assert_int_eq(hlo2ptx_load(program, &instance, &load), HLO2PTX_OK);
    float x = 3, y = 0;
    ck_assert_int_eq(hlo2ptx_run_host(program->entries[0], instance, (void *[]){&x, &y}),
                     HLO2PTX_OK);
    ck_assert_float_eq(y, 192);
    hlo2ptx_unload(instance);
    compilation_release(&result);
    arena_destroy(memory);
}
