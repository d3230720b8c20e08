#include "run/check.h"

#include "base/map.h"
#include "hlo/query.h"
#include "program/steps.h"
#include "run/judge.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_OPERATIONS_SHOWN = 8 };

/* What one rank has found. Each diagnostic keeps its first. */
typedef struct {
    hlo2ptx_runner *runner;
    const plan_step *const *steps; /* for each command */
    int64_t compared;
    diagnostic departure, non_finite, uncompared;
} inspector;

/* A launch of one fusion, which may share its command with others. */
typedef struct {
    const plan_step *step;
    const hlo_instruction *fusion;
    const hlo_literal **arrays; /* its operands, then its results */
} launch;

/* What to say */

static const char *describe_operation(arena *memory, const hlo_instruction *instruction)
{
    const hlo_origin *origin = &instruction->origin;
    text out = {.memory = memory};
    text_format(&out, "%.120s",
                origin->op_name ? origin->op_name : hlo_opcode_name(instruction->opcode));
    if (origin->source_file)
        text_format(&out, " (from %s:%d)", origin->source_file, origin->source_line);
    return printable(memory, out.characters);
}

static void list_operations(arena *memory, const hlo_computation *computation, map *seen,
                            op_names *list)
{
    HLO_FOR_EACH_INSTRUCTION (each, computation) {
        if (each->opcode == HLO_WHILE || each->opcode == HLO_CONDITIONAL ||
            each->opcode == HLO_FUSION) {
            FOR_EACH (callee, &each->called)
                list_operations(memory, *callee, seen, list);
            continue;
        }
        if (each->opcode == HLO_PARAMETER || each->opcode == HLO_TUPLE ||
            each->opcode == HLO_GET_TUPLE_ELEMENT || hlo_is_free_to_repeat(each))
            continue;
        const char *words = describe_operation(memory, each);
        void **slot = map_slot(seen, words, strlen(words));
        if (!*slot)
            PUSH(memory, list, words);
        *slot = each;
    }
}

static const char *spell_index(arena *memory, const hlo_shape *shape, int64_t position)
{
    int64_t *index = NEW_ARRAY(memory, int64_t, shape->sizes.count);
    position /= hlo_is_complex(shape->type) ? 2 : 1;
    for (int i = shape->sizes.count - 1; i >= 0; position /= shape->sizes.items[i--])
        index[i] = position % shape->sizes.items[i];
    text out = {.memory = memory};
    hlo_list_print((hlo_list){index, shape->sizes.count}, "[]", &out);
    return out.characters;
}

static const char *spell_value(arena *memory, const hlo_literal *array, int64_t position)
{
    const hlo_type type = hlo_real_type(array->shape->type);
    if (hlo_is_float(type))
        return arena_format(memory, "%.*g", type == HLO_F64 ? 17 : 9,
                            hlo_literal_real(array, position));
    return hlo_is_signed(type)
               ? arena_format(memory, "%" PRId64, hlo_literal_integer(array, position))
               : arena_format(memory, "%" PRIu64, hlo_literal_bits(array, position));
}

static void report_departure(arena *memory, const launch *one, const char *name,
                             const verdict *found, diagnostic *into)
{
    const hlo_computation *body = one->fusion->called.items[0];
    const hlo_instruction *maker =
        body->root->opcode == HLO_TUPLE ? hlo_operand(body->root, found->result) : body->root;
    const hlo_literal *given = one->arrays[one->fusion->operands.count + found->result];
    diagnose(
        into, maker->origin.where,
        "the kernel %s departs from the reference evaluator in %" PRId64 " element%s. Its %s "
        "from %s has %s at %s, where the evaluator has %s and rounding explains %.2g. It computes",
        name, found->departures, found->departures == 1 ? "" : "s",
        hlo_shape_string(memory, given->shape), describe_operation(memory, maker),
        spell_value(memory, given, found->position),
        spell_index(memory, given->shape, found->position),
        spell_value(memory, found->expected, found->position), found->allowed);
    op_names operations = {0};
    list_operations(memory, body, &(map){.memory = memory}, &operations);
    for (int i = 0; i < operations.count && i < MOST_OPERATIONS_SHOWN; i++)
        diagnostic_append(into, "%s\n    %s", i ? "" : ":", operations.items[i]);
    if (operations.count > MOST_OPERATIONS_SHOWN)
        diagnostic_append(into, "\n    and %d more", operations.count - MOST_OPERATIONS_SHOWN);
}

static void judge_launch(inspector *self, arena *memory, const launch *one, const char *name)
{
    const hlo_literal *const *results = one->arrays + one->fusion->operands.count;
    verdict found = {0};
    diagnostic refusal = {0};
    if (!judge_kernel(memory, one->fusion, one->arrays, results, &found, &refusal) || found.is_open)
        diagnose(&self->uncompared, NOWHERE, "the kernel %s was not compared: %s", name,
                 found.is_open
                     ? "it meets an infinity or a NaN where the manual leaves its results open"
                     : refusal.message);
    else
        self->compared++;
    if (found.departures && !self->departure.failed)
        report_departure(memory, one, name, &found, &self->departure);
    if (found.culprit)
        diagnose(&self->non_finite, found.culprit->origin.where,
                 "%s makes %s in %s from finite values, in the kernel %s",
                 describe_operation(memory, found.culprit),
                 found.made_nan ? "a NaN" : "an infinity",
                 hlo_type_name(hlo_result_shape(found.culprit, 0)->type), name);
}

/* The run */

/* Copies a launch's operands, or else its results, from the device. */
static hlo2ptx_status fetch(const inspector *self, arena *memory, const hlo2ptx_command *command,
                            const launch *one, bool wants_results)
{
    const hlo2ptx_runner *runner = self->runner;
    const plan_step *whole = self->steps[command - runner->variant->commands];
    const int operand_count = one->fusion->operands.count;
    const int end = operand_count + (wants_results ? hlo_result_count(one->fusion) : 0);
    for (int i = wants_results ? operand_count : 0; i < end; i++) {
        const hlo_shape *shape = wants_results ? hlo_result_shape(one->fusion, i - operand_count)
                                               : hlo_operand(one->fusion, i)->shape;
        if (!(one->arrays[i] = hlo_literal_create(memory, shape)))
            return hlo2ptx_fail_for_memory();
        int place = 0;
        while (whole->buffers.items[place] != one->step->buffers.items[i])
            place++;
        PROPAGATE(hlo2ptx_gpu_download(runner->gpu, one->arrays[i]->data,
                                       hlo2ptx_locate(runner, command->first_buffer + place),
                                       (size_t)hlo_shape_bytes(shape), runner->stream));
    }
    return HLO2PTX_OK;
}

/* The operands are fetched first, since a result may take the place of one. */
static hlo2ptx_status inspect_launch(inspector *self, arena *memory, const hlo2ptx_command *command)
{
    const plan_step *step = self->steps[command - self->runner->variant->commands];
    VECTOR(launch) launches = {0};
    for (int i = 0; i == 0 || i < step->members.count; i++) {
        const plan_step *part = step->members.count ? step->members.items[i] : step;
        const hlo_instruction *fusion = part->fusion ? part->fusion : part->kernel->fusion;
        PUSH(memory, &launches,
             (launch){part, fusion, NEW_ARRAY(memory, const hlo_literal *, part->buffers.count)});
        PROPAGATE(fetch(self, memory, command, &LAST(&launches), false));
    }
    PROPAGATE(hlo2ptx_issue(self->runner, command));
    FOR_EACH (each, &launches) {
        PROPAGATE(fetch(self, memory, command, each, true));
        judge_launch(self, memory, each, step->kernel->name);
    }
    return HLO2PTX_OK;
}

static hlo2ptx_status inspect(void *context, const hlo2ptx_command *command)
{
    inspector *self = context;
    const plan_step *step = self->steps[command - self->runner->variant->commands];
    if (command->kind != HLO2PTX_LAUNCH || self->departure.failed)
        return hlo2ptx_issue(self->runner, command);
    if (step->kernel->tasks) {
        diagnose(&self->uncompared, NOWHERE, "the kernel %s was not compared: it is made of tasks",
                 step->kernel->name);
        return hlo2ptx_issue(self->runner, command);
    }
    arena *scratch = arena_create();
    const hlo2ptx_status status = inspect_launch(self, scratch, command);
    arena_destroy(scratch);
    return status;
}

bool has_finite_results(const loaded_program *self)
{
    const signature *interface = &self->entry->interface;
    bool are_finite = true;
    for (int i = interface->parameter_count; i < interface->arrays.count && are_finite; i++) {
        arena *scratch = arena_create();
        const hlo_literal *result = loaded_read(self, scratch, i);
        are_finite = result && is_all_finite(result);
        arena_destroy(scratch);
    }
    return are_finite;
}

static void keep_first(diagnostic *first, const diagnostic *next)
{
    if (!first->failed)
        *first = *next;
}

static bool conclude(const loaded_program *self, const inspector *all)
{
    const observer *listener = &self->options.listener;
    if (all->uncompared.failed)
        observe_warning(listener, "%s", all->uncompared.message);
    keep_first(self->error, &all->departure);
    if (!all->non_finite.failed)
        return !self->error->failed;
    if (self->error->failed || has_finite_results(self))
        observe_warning(listener, "%s", all->non_finite.message);
    else
        keep_first(self->error, &all->non_finite);
    return !self->error->failed;
}

bool run_checked(const loaded_program *self, int64_t *compared)
{
    arena *scratch = arena_create();
    const step_tables tables = tabulate_steps(scratch, self->entry, self->variant);
    inspector *inspectors = NEW_ARRAY(scratch, inspector, self->rank_count), all = {0};
    for (int rank = 0; rank < self->rank_count; rank++) {
        hlo2ptx_runner *runner = self->ranks[rank].instance->runners;
        inspectors[rank] = (inspector){.runner = runner, .steps = tables.origins.items};
        runner->intercept = inspect;
        runner->intercept_context = &inspectors[rank];
    }
    const bool has_run = loaded_run(self);
    if (*self->is_stuck)
        return false;
    for (const inspector *each = inspectors; each < inspectors + self->rank_count; each++) {
        each->runner->intercept = NULL;
        all.compared += each->compared;
        keep_first(&all.departure, &each->departure);
        keep_first(&all.non_finite, &each->non_finite);
        keep_first(&all.uncompared, &each->uncompared);
    }
    arena_destroy(scratch);
    *compared = all.compared;
    return has_run && conclude(self, &all);
}
