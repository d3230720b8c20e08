#include "tests/support/execute.h"

#include "parse/parse.h"
#include "ranks/ranks.h"
#include "run/loaded.h"
#include "run/reference.h"
#include "tests/support/weights.h"
#include "tools/device.h"

#include <check.h>
#include <fnmatch.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

static void require(bool succeeded, arena *memory, const diagnostic *error)
{
    if (succeeded)
        return;
    text message = {.memory = memory};
    diagnostic_render(error, "execute", &message);
    ck_abort_msg("%s", message.characters);
}

/* A test need not release what it ran, so a leak checker is shown that it is still in reach. */
static arena *reachable_arena(void)
{
    static arena *keeper;
    if (!keeper)
        keeper = arena_create();
    return *NEW(keeper, arena *) = arena_create();
}

typedef struct {
    arena *memory;
    const char *words, *barred, *liked;
    unsigned number;
    bool is_found;
} config_search;

static int find_config(void *context, const hlo_computation *fusion, const kernel_scope *scope,
                       const char *const *lines, int count)
{
    (void)fusion, (void)scope;
    config_search *search = context;
    for (int i = 0; search->barred && i < count; i++)
        ck_assert_msg(fnmatch(search->barred, lines[i], 0) != 0, "%s is offered", lines[i]);
    VECTOR(int) liked = {0};
    for (int i = 0; search->liked && i < count; i++)
        if (fnmatch(search->liked, lines[i], 0) == 0)
            PUSH(search->memory, &liked, i);
    if (liked.count)
        return liked.items[search->number % (unsigned)liked.count];
    if (!search->words)
        return (int)(search->number % (unsigned)count);
    for (int i = 0; i < count; i++) {
        if (fnmatch(search->words, lines[i], 0) == 0) {
            search->is_found = true;
            return i;
        }
    }
    return 0;
}

execution compile_for_test(const char *hlo, execute_options options)
{
    execution run = {.memory = reachable_arena(), .hlo = hlo};
    const gpu_target *target =
        target_find(options.architecture ? options.architecture : DEFAULT_ARCHITECTURE);
    ck_assert_msg(target, "unknown architecture %s", options.architecture);
    config_search search = {run.memory, .liked = options.liked_config, .words = options.config,
                            .barred = options.barred_config, .number = options.config_number};
    const config_preference preference = {
        .pick =
            options.config || options.liked_config || options.config_number ? find_config : NULL,
        .context = &search,
        .tile = options.tile};
    compile_options settings = {
        .name = "test",
        .architectures = {&target, 1, 1},
        .pipeline = {.passes = {.fusion = options.fusion,
                                .loops = options.loops,
                                .inspects_launches =
                                    !options.prices_tasks && options.loops != LOOPS_AS_TASKS,
                                .forced_forms = options.forms,
                                .forced_choices = options.choices | FORCE_SORTED_GROUPS,
                                .deterministic = options.deterministic,
                                .exact = options.exact,
                                .preference = &preference},
                     .verify_each = true},
    };
    suit_simulator_to(settings.architectures, MOST_TEST_RANKS);
    diagnostic error = {0};
    if (options.weights)
        hlo = with_weights(run.memory, hlo, options.weights, &settings, &error);
    require(hlo, run.memory, &error);
    const source_file source = {"test.hlo", hlo, strlen(hlo)};
    require(compile(run.memory, &source, &settings, &run.compiled, &error), run.memory, &error);
    ck_assert_msg(!options.config || search.is_found, "no configuration has %s", options.config);
    run.program = run.compiled.program.entries.items[0].variants.items[0].program;
    run.ptx = text_string(&run.compiled.program.entries.items[0].variants.items[0].ptx);
    return run;
}

/* From 0 up to 1, by the SplitMix64 generator. */
static double draw_fraction(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

static int64_t real_count(const hlo_shape *shape)
{
    return hlo_element_count(shape) * (hlo_is_complex(shape->type) ? 2 : 1);
}

static bool is_exact(hlo_type type)
{
    return hlo_is_integer(type) || type == HLO_PRED;
}

static const hlo_literal *draw_array(arena *memory, const hlo_shape *shape,
                                     const execute_options *options, uint64_t *state)
{
    double low = options->low, high = options->high;
    if (low == 0 && high == 0) {
        high = is_exact(shape->type) ? 20 : 2;
        low = -high;
    }
    if (hlo_is_unsigned(shape->type))
        low = fmax(low, 0);
    if (shape->type == HLO_PRED) {
        low = 0;
        high = 1;
    }
    hlo_literal *array = hlo_literal_create(memory, shape);
    for (int64_t i = 0; i < real_count(shape); i++) {
        const double fraction = draw_fraction(state);
        hlo_literal_set_real(array, i,
                             is_exact(shape->type) || options->whole_numbers
                                 ? floor(ceil(low) + fraction * (floor(high) - ceil(low) + 1))
                                 : low + fraction * (high - low));
    }
    return array;
}

static void choose_inputs(execution *run, const execute_options *options)
{
    const signature *interface = &run->compiled.signatures.items[0];
    run->input_count = interface->parameter_count;
    run->result_count = interface->arrays.count - interface->parameter_count;
    run->inputs = NEW_ARRAY(run->memory, const hlo_literal *, interface->arrays.count);
    run->results = run->inputs + run->input_count;
    uint64_t state = options->seed;
    for (int i = 0; i < run->input_count; i++) {
        const hlo_shape *shape = signature_whole_shape(run->memory, &interface->arrays.items[i]);
        const hlo_literal *given = options->inputs ? options->inputs[i] : NULL;
        ck_assert_msg(!given || hlo_shape_compatible(given->shape, shape), "input %d is not %s", i,
                      hlo_shape_string(run->memory, shape));
        run->inputs[i] = given ? given : draw_array(run->memory, shape, options, &state);
    }
}

static bool simulate(execution *run, const loaded_program *loaded)
{
    VECTOR(const hlo_literal *) passed = {0};
    for (int i = 0; i < run->input_count; i++)
        if (!loaded->entry->weight_of.items[i])
            PUSH(run->memory, &passed, run->inputs[i]);
    for (int i = 0; i < passed.count; i++)
        TRY(loaded_write(loaded, i, passed.items[i]));
    TRY(loaded_run(loaded));
    run->counted = loaded_report(loaded, run->memory);
    for (int i = 0; i < passed.count; i++)
        TRY(loaded_check_unchanged(loaded, i, passed.items[i]));
    for (int i = 0; i < run->result_count; i++) {
        run->results[i] = loaded_read(loaded, run->memory, passed.count + i);
        TRY(run->results[i]);
    }
    return true;
}

static hlo2ptx_sim_counters total_of(const report *counted)
{
    hlo2ptx_sim_counters total = {.name = "total"};
    FOR_EACH (kernel, &counted->kernels) {
        total.launches += kernel->launches;
        total.blocks += kernel->blocks;
        total.bytes_moved += kernel->bytes_moved;
        total.accesses += kernel->accesses;
        total.bytes_requested += kernel->bytes_requested;
        total.sectors += kernel->sectors;
        total.shared_accesses += kernel->shared_accesses;
        total.bank_conflicts += kernel->bank_conflicts;
        total.warp_instructions += kernel->warp_instructions;
    }
    return total;
}

execution execute(const char *hlo, execute_options options)
{
    execution run = compile_for_test(hlo, options);
    choose_inputs(&run, &options);
    diagnostic error = {0};
    const loaded_options settings = {
        .driver = SIMULATOR_PATH,
        .separate_aliases = options.separate_aliases,
        .weights_files =
            checkpoint_for(run.memory, run.compiled.program.entries.items, run.inputs)};
    loaded_program loaded;
    const bool succeeded =
        loaded_open(&loaded, run.memory, &run.compiled.program, settings, &error) &&
        simulate(&run, &loaded);
    loaded_close(&loaded);
    require(succeeded, run.memory, &error);
    run.total = total_of(&run.counted);
    return run;
}

void execution_release(execution *run)
{
    compilation_release(&run->compiled);
    arena_destroy(run->memory);
}

static bool agrees(const hlo_literal *got, const hlo_literal *expected, int64_t position,
                   double tolerance)
{
    if (hlo_literal_bits(got, position) == hlo_literal_bits(expected, position))
        return true;
    REQUIRE(!is_exact(got->shape->type));
    const double ours = hlo_literal_real(got, position);
    const double theirs = hlo_literal_real(expected, position);
    if (!isfinite(theirs))
        return isnan(theirs) && isnan(ours);
    return fabs(ours - theirs) <= tolerance * (1 + fabs(theirs));
}

static void compare(const execution *run, int result, const hlo_literal *expected, double tolerance)
{
    const hlo_literal *got = run->results[result];
    const int64_t count = real_count(got->shape);
    int64_t wrong = 0, first = 0;
    for (int64_t i = 0; i < count; i++)
        if (!agrees(got, expected, i, tolerance) && wrong++ == 0)
            first = i;
    ck_assert_msg(wrong == 0,
                  "result %d, %s: %lld of %lld values differ; number %lld is %.17g, expected %.17g",
                  result, hlo_shape_string(run->memory, got->shape), (long long)wrong,
                  (long long)count, (long long)first, wrong ? hlo_literal_real(got, first) : 0,
                  wrong ? hlo_literal_real(expected, first) : 0);
}

void assert_matches_reference(const execution *run, double tolerance)
{
    diagnostic error = {0};
    hlo_module *module = parse_module("test.hlo", run->hlo, strlen(run->hlo), &error);
    const hlo_literal **arrays =
        NEW_ARRAY(run->memory, const hlo_literal *, run->input_count + run->result_count);
    for (int i = 0; i < run->input_count; i++)
        arrays[i] = run->inputs[i];
    require(module && localise_module(module, NULL, &error) &&
                evaluate_arrays(run->memory, module, arrays, &error),
            run->memory, &error);
    for (int i = 0; i < run->result_count; i++)
        compare(run, i, arrays[run->input_count + i], tolerance);
    hlo_module_destroy(module);
}

const char *test_fill(arena *memory, const char *pattern, const char *letters, ...)
{
    const char **words = NEW_ARRAY(memory, const char *, strlen(letters));
    va_list arguments;
    va_start(arguments, letters);
    for (size_t i = 0; letters[i]; i++)
        words[i] = va_arg(arguments, const char *);
    va_end(arguments);

    text filled = {.memory = memory};
    for (const char *at = pattern; *at; at++) {
        if (*at == '$')
            text_append(&filled, words[strchr(letters, *++at) - letters]);
        else
            text_append_bytes(&filled, at, 1);
    }
    return text_string(&filled);
}
