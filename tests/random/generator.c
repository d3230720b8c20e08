#include "tests/random/generator.h"

#include "fusion/attention/sweep.h"
#include "fusion/strips.h"
#include "hlo/pass.h"
#include "hlo/printer.h"
#include "hlo/query.h"
#include "passes/convolution/forms.h"
#include "schedule/tasks/kernel.h"
#include "target/target.h"
#include "tests/random/steps.h"

#include <string.h>

enum { MAX_RESULTS = 80 };

static const step *const families[] = {elementwise_steps, movement_steps, reduction_steps,
                                       line_steps,        product_steps,  attention_steps,
                                       algebra_steps,     control_steps};

static void start_stream(generator *self, uint64_t number)
{
    self->random = self->recipe->seed;
    self->random = next_random(&self->random) + number * 0x2545f4914f6cdd1d;
}

/* Each module favours a few steps and all but shuns most, so that rare ones meet each other. */
static const step *draw_step(generator *self)
{
    static const int favour[] = {1, 1, 1, 1, 8, 8, 8, 64};
    const step *chosen = NULL;
    int total = 0;
    uint64_t taste = self->taste;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const step *each = families[i]; each->take; each++) {
            const int weight = each->weight * favour[next_random(&taste) % COUNT_OF(favour)];
            if (draw(self, total += weight) < weight)
                chosen = each;
        }
    return chosen;
}

/* A step is often taken again, since like things side by side are what fusion looks for. */
void take_steps(generator *self, int count)
{
    const step *last = NULL;
    for (int i = 0; i < count && !self->builder->error->failed; i++) {
        start_stream(self, (uint64_t)++self->step_count);
        if (chance(self, 30) && self->marks_exact)
            self->builder->origin.frontend_attributes =
                self->builder->origin.frontend_attributes ? NULL : "{" HLO_EXACT_MARK "}";
        if (chance(self, 88) || !last)
            last = draw_step(self);
        last->take(self);
    }
}

static void grow_chain(generator *self, int steps)
{
    const int rank = DRAW_AMONG(self, int, 1, 2, 2, 2, 3, 3, 4);
    give(self, new_input(self, self->main_type, draw_sizes(self, rank, self->budget)));
    take_steps(self, steps);
}

static void grow_around(generator *self, void (*take_hero)(generator *self), int steps)
{
    grow_chain(self, steps % 3);
    start_stream(self, (uint64_t)++self->step_count);
    take_hero(self);
    take_steps(self, steps / 3 % 3);
}

/* Around one of the steps that have kernels of their own, however rare it is otherwise. */
static void grow_around_hero(generator *self, int steps)
{
    const step *family = DRAW_AMONG(self, step *, reduction_steps, reduction_steps, line_steps,
                                    line_steps, product_steps, product_steps, product_steps,
                                    attention_steps, attention_steps, algebra_steps, control_steps);
    int count = 0;
    while (family[count].take)
        count++;
    grow_around(self, family[draw(self, count)].take, steps);
}

/* Short and unconnected, as an optimiser's updates are. */
static void grow_many_chains(generator *self, int count)
{
    scope *entry = self->scope;
    __typeof__(entry->pool) all = {0};
    for (int i = 0; i < count; i++) {
        start_stream(self, (uint64_t)++self->step_count);
        entry->pool.count = 0;
        grow_chain(self, 1 + i % 3);
        FOR_EACH (each, &entry->pool)
            PUSH(self->memory, &all, *each);
    }
    entry->pool = all;
}

/* The signature */

static bool is_aliased(const hlo_module *module, int64_t parameter)
{
    FOR_EACH (alias, &module->aliases)
        if (alias->parameter == parameter)
            return true;
    return false;
}

static hlo_instruction *as_result(generator *self, hlo_module *module, hlo_instruction *x,
                                  int position)
{
    const hlo_shape *shape = hlo_array_shape(self->memory, hlo_type_of(x), hlo_sizes(x));
    if (self->recipe->plain_signature)
        return x;
    if (chance(self, 12))
        shape = hlo_shape_with_layout(self->memory, shape, draw_permutation(self, hlo_rank(x)));
    FOR_EACH (parameter, &module->entry->parameters) {
        const int64_t number = (*parameter)->attributes->number;
        if (hlo_shape_packed_bytes((*parameter)->shape) == hlo_shape_packed_bytes(shape) &&
            !is_aliased(module, number) && chance(self, 60)) {
            PUSH(module->memory, &module->aliases,
                 {hlo_list_copy(module->memory, HLO_LIST(position)), number});
            break;
        }
    }
    return shape->layout.count ? BUILD(self, HLO_COPY, HLO_OPERANDS(x), .shape = shape) : x;
}

static void remove_unused(hlo_module *module)
{
    const hlo_computations computations = module->computations;
    FOR_EACH (computation, &computations)
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation)
            hlo_remove_if_dead(instruction);
    hlo_instructions *parameters = &module->entry->parameters;
    for (int i = parameters->count - 1; i >= 0; i--)
        if (parameters->items[i]->users.count == 0)
            hlo_remove_instruction(parameters->items[i]);
    module->computations = hlo_reachable_computations(module->memory, module);
}

/* The results are the latest values that nothing used, and a few others. */
static void finish(generator *self, hlo_module *module, text *out)
{
    VECTOR(offer) shown = {0};
    hlo_instructions results = {0};
    for (int i = self->scope->pool.count - 1, seen = 0; i >= 0; i--) {
        const offer *each = &self->scope->pool.items[i];
        start_stream(self, -(uint64_t)each->number - 1);
        const int fate = self->recipe->fates[each->number];
        const bool is_usual = (!each->is_used || chance(self, 12)) && seen++ < MAX_RESULTS;
        if (fate & SHOWN || (is_usual && !(fate & HIDDEN))) {
            PUSH(self->memory, &shown, *each);
            PUSH(self->memory, &results, each->value.node);
        }
    }
    self->builder->origin = (hlo_origin){0};
    module->entry->root = hlo_tuple(self->builder, results);
    remove_unused(module);
    for (int i = 0; i < results.count; i++) {
        start_stream(self, -(uint64_t)shown.items[i].number - 1 - MAX_VALUES);
        results.items[i] = as_result(self, module, results.items[i], i);
    }
    hlo_instruction *draft = module->entry->root;
    module->entry->root = hlo_tuple(self->builder, results);
    hlo_remove_instruction(draft);

    FOR_EACH (each, &self->inputs)
        if (each->parameter->parent)
            text_format(out, "// input %.17g %.17g %.17g seed=%d\n", each->low, each->high,
                        each->spacing, each->seed);
    FOR_EACH (each, &shown)
        text_format(out, "// output %g\n", each->value.error);
}

/* Chance alone seldom brings together wgmma, a small device, a convolution as it is written, and a
 * configuration with a producer. */
static void draw_options_for_producer(generator *self, text *out)
{
    const bool keeps = !self->recipe->plain_options;
    const int order = 1 + (int)draw(self, 999), multiprocessors = 3 + (int)draw(self, 3);
    const int loops = chance(self, 20) ? LOOPS_AS_TASKS : 0;
    text_format(
        out,
        "// options sm_90a fusion=0 exact=0 deterministic=0 separate=0 order=%d loops=%d "
        "multiprocessors=%d tile=0x0 driver=13.0 forms=%x configs=%d choices=0 liked=wgmma\n",
        keeps * order, keeps * loops, keeps * multiprocessors, keeps * (1U << FORM_COUNT),
        keeps * order);
}

void draw_options(generator *self, text *out)
{
    static const char *const architectures[] = {"sm_75",   "sm_80",   "sm_80",  "sm_80",  "sm_86",
                                                "sm_87",   "sm_89",   "sm_90",  "sm_90a", "sm_90a",
                                                "sm_90a",  "sm_90a",  "sm_90a", "sm_100", "sm_120",
                                                "sm_100a", "sm_100a", "sm_120a"};
    const char *architecture = architectures[draw(self, COUNT_OF(architectures))];
    const int fusion = DRAW_AMONG(self, int, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2);
    const bool exact = chance(self, 4), deterministic = chance(self, 20);
    const bool separate = chance(self, 20);
    const int order = chance(self, 70) ? (int)draw(self, 1000) : 0;
    const int multiprocessors = chance(self, 40) ? 2 + (int)draw(self, 5) : 0;
    const int rows = chance(self, 40) ? 32 << draw(self, 4) : 0;
    const int columns = rows ? DRAW_AMONG(self, int, 32, 64, 64, 128, 128, 192, 256) : 0;

    /* The f8 products of sm_89 need a driver for CUDA 12.4. */
    const int capability = target_find(architecture)->capability;
    const bool has_old_driver = capability <= 90 && chance(self, 15) && capability != 89;
    const bool forces = chance(self, 60);
    const unsigned forms = forces ? (unsigned)draw(self, 1U << FORM_COUNT) : 0;
    const unsigned choices = forces * (FORCE_SWEEPS | FORCE_LOADER | FORCE_STRIP_SUMS |
                                       (order % 7 < 4) * FORCE_HEAD_STARTS);
    const bool keeps = !self->recipe->plain_options;
    text_format(out,
                "// options %s fusion=%d exact=%d deterministic=%d separate=%d order=%d loops=%d "
                "multiprocessors=%d tile=%dx%d driver=%s forms=%x configs=%d choices=%x\n",
                architecture, keeps * fusion, keeps && exact, keeps && deterministic,
                keeps && separate, keeps * order,
                keeps * (order % 2) * (int)minimum(order / 2 % 10, LOOPS_AS_TASKS),
                keeps * multiprocessors, keeps * rows, keeps * columns,
                keeps && has_old_driver ? "12.0" : "13.0", keeps ? forms : 0,
                keeps && !rows ? order : 0, keeps * choices);
}

const char *generate_trial(arena *memory, const recipe *wanted, int *value_count)
{
    diagnostic error = {0};
    hlo_module *module = hlo_module_create("random");
    module->entry = hlo_computation_create(module, "main");
    scope entry = {{module->entry, &error}};
    generator self = {module->memory, wanted, &entry, &entry.builder};
    text out = {.memory = memory};

    start_stream(&self, 0);
    const bool aims_at_producer = wanted->seed % 16 == 15 && !wanted->element_limit;
    (aims_at_producer ? draw_options_for_producer : draw_options)(&self, &out);
    const int64_t scale = draw(&self, 100);
    self.budget = scale < 35   ? 100
                  : scale < 70 ? 1500
                  : scale < 92 ? 20000
                  : scale < 99 ? 150000
                               : 1200000;
    if (aims_at_producer)
        self.budget = 20000;
    const int steps = 1 + (int)draw(&self, self.budget > 20000 ? 6 : 16);
    if (wanted->element_limit)
        self.budget = minimum(self.budget, wanted->element_limit);
    self.main_type =
        DRAW_AMONG(&self, hlo_type, HLO_F32, HLO_F32, HLO_F32, HLO_F32, HLO_F32, HLO_BF16, HLO_BF16,
                   HLO_BF16, HLO_F16, HLO_F64, HLO_C64, HLO_S32, HLO_S8);
    self.marks_exact = chance(&self, 10) && !wanted->unmarked;
    self.taste = next_random(&self.random);
    const bool is_long = scale < 70 && chance(&self, 8);
    if (aims_at_producer)
        grow_around(&self, feed_producer, steps);
    else if (is_long && chance(&self, 50))
        grow_many_chains(&self, 2 * steps);
    else if (scale >= 35 && chance(&self, 45))
        grow_around_hero(&self, steps);
    else
        grow_chain(&self, is_long ? 4 * steps : steps);
    if (!error.failed)
        finish(&self, module, &out);

    if (error.failed) /* which no parser will take */
        text_format(&out, "the generator failed: %s\n", error.message);
    else
        hlo_print_module(module, (hlo_print_options){0}, &out);
    if (value_count)
        *value_count = self.value_count;
    hlo_module_destroy(module);
    return out.characters;
}

/* Shrinking */

typedef struct {
    arena *memory;
    trial_kind kind;
    const char *const *planted;
    recipe best;
    const char *trial;
    int value_count;
} shrinker;

static bool adopt_if_failing(shrinker *self, const recipe *candidate)
{
    int value_count;
    const char *trial = generate_trial(self->memory, candidate, &value_count);
    REQUIRE(strlen(trial) <= strlen(self->trial));
    REQUIRE(strcmp(trial, self->trial) == 0 ||
            run_trial(self->memory, trial, self->kind, self->planted, NULL));
    self->best = *candidate;
    self->trial = trial;
    self->value_count = value_count;
    return true;
}

/* The first value that is wrong even as the only result is the nearest to the fault. */
static void shrink_results(shrinker *self)
{
    for (int number = 0; number < self->value_count; number++) {
        recipe candidate = self->best;
        for (int i = 0; i < MAX_VALUES; i++)
            candidate.fates[i] = (candidate.fates[i] & CUT) | (i == number ? SHOWN : HIDDEN);
        if (adopt_if_failing(self, &candidate))
            return;
    }
}

static void try_fate(shrinker *self, unsigned char fate)
{
    for (int number = self->value_count - 1; number >= 0; number--) {
        recipe candidate = self->best;
        candidate.fates[number] |= fate;
        if (strcmp(generate_trial(self->memory, &candidate, NULL), self->trial) != 0)
            adopt_if_failing(self, &candidate);
    }
}

const char *shrink_trial(arena *memory, recipe failing, trial_kind kind, const char *const *planted)
{
    shrinker self = {memory, kind, planted, failing};
    self.trial = generate_trial(memory, &failing, &self.value_count);
    const int64_t greatest = failing.element_limit ? failing.element_limit : 200000;
    for (int64_t limit = 8; limit < greatest; limit *= 4) {
        failing.element_limit = limit;
        if (adopt_if_failing(&self, &failing))
            break;
    }
    shrink_results(&self);
    try_fate(&self, HIDDEN);
    try_fate(&self, CUT);
    bool *const switches[] = {&failing.plain_options, &failing.plain_signature,
                              &failing.plain_state, &failing.unmarked};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        failing = self.best;
        *switches[i] = true;
        adopt_if_failing(&self, &failing);
    }
    return self.trial;
}
