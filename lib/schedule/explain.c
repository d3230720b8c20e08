#include "schedule/explain.h"

#include "fusion/fusion.h"
#include "hlo/query.h"
#include "schedule/estimate.h"
#include "schedule/persistent/explain.h"
#include "schedule/report.h"
#include "schedule/tasks/kernel.h"

#include <ctype.h>
#include <inttypes.h>

enum { INDENT = 2, MOST_SOURCES = 12 };

typedef struct {
    text *out;
    arena *scratch;
    const pass_options *options;
    fusion_judge judge;
    map numbers; /* from a fusion to the number of its launch, as text */
    int launch_count, depth;
} explainer;

static text *new_line(const explainer *explaining, int deeper)
{
    text_format(explaining->out, "\n%*s", INDENT * (explaining->depth + deeper), "");
    return explaining->out;
}

static void list_operations(explainer *explaining, const hlo_instruction *fusion)
{
    int counts[HLO_OPCODE_COUNT] = {0};
    HLO_FOR_EACH_INSTRUCTION (each, fusion->called.items[0])
        counts[each->opcode]++;
    counts[HLO_PARAMETER] = counts[HLO_CONSTANT] = 0;
    counts[HLO_TUPLE] = counts[HLO_GET_TUPLE_ELEMENT] = 0;
    text *out = new_line(explaining, 2);
    text_format(out, "makes %s", hlo_shape_string(explaining->scratch, fusion->shape));
    const char *separator = " by ";
    HLO_FOR_EACH_INSTRUCTION (each, fusion->called.items[0]) {
        if (counts[each->opcode] == 0)
            continue;
        text_format(out, "%s%s", separator, hlo_opcode_name(each->opcode));
        if (counts[each->opcode] > 1)
            text_format(out, " x%d", counts[each->opcode]);
        counts[each->opcode] = 0;
        separator = ", ";
    }
}

static void list_sources(explainer *explaining, const hlo_instruction *fusion)
{
    const op_names names = kernel_op_names(explaining->scratch, &(plan_kernel){.fusion = fusion});
    for (int i = 0; i < names.count && i < MOST_SOURCES; i++) {
        text_append(i ? explaining->out : new_line(explaining, 2), i ? ", " : "from ");
        for (const char *at = names.items[i]; *at; at++) /* nothing that could steer a terminal */
            text_format(explaining->out, "%c", iscntrl((unsigned char)*at) ? ' ' : *at);
    }
    if (names.count > MOST_SOURCES)
        text_format(explaining->out, " and %d more", names.count - MOST_SOURCES);
}

static void list_remarks(explainer *explaining, const hlo_instruction *fusion)
{
    const char *last = NULL;
    HLO_FOR_EACH_INSTRUCTION (each, fusion->called.items[0]) {
        if (!each->origin.remark || each->origin.remark == last)
            continue;
        last = each->origin.remark;
        text_append(new_line(explaining, 2), last);
    }
}

static void explain_boundary(explainer *explaining, hlo_instruction *producer,
                             hlo_instruction *consumer)
{
    text *out = new_line(explaining, 2);
    text_format(out, "reads %s: ", (const char *)MAP_GET(&explaining->numbers, producer));
    if (explaining->options->fusion == FUSION_OFF) {
        text_append(out, "fusion is off");
        return;
    }
    const char *alone = judge_into_consumers(&explaining->judge, producer).refusal;
    if (alone && consumers_of(explaining->scratch, producer).count > 1)
        alone = judge_merger(&explaining->judge, producer).refusal;
    const char *together = joining_makes_cycle(producer, consumer)
                               ? "another kernel must come between them"
                               : judge_together(&explaining->judge, producer, consumer).refusal;
    static const char too_late[] = "it became possible only after that pass";
    text_format(out, "%s", alone ? alone : too_late);
    if (together != alone && consumers_of(explaining->scratch, producer).count > 1)
        text_format(out, "; with both as outputs, %s", together ? together : too_late);
}

static void explain_weights(explainer *explaining, const task_kernel *tasks,
                            const plan_kernel *inner)
{
    FOR_EACH (body, &tasks->bodies) {
        if (body->kernel == inner && body->has_head_start)
            text_append(new_line(explaining, 2), "may ask for its weights during the task before");
        if (body->kernel == inner && body->pieces)
            text_format(new_line(explaining, 2),
                        "each of its %" PRId64 " tasks has %" PRId64
                        " x %d bytes of weights staged, in a ring of %d pages",
                        body->tasks, body->pieces, body->page_bytes, tasks->pages);
    }
}

static void explain_launch(explainer *explaining, const plan_step *step, const char *number)
{
    const plan_kernel *kernel = step->kernel;
    text *out = new_line(explaining, 0);
    text_format(out, "%s %s: %" PRId64 " x %d threads, %" PRId64 " bytes", number, kernel->name,
                kernel->blocks, kernel->threads, kernel->bytes_moved);
    if (step->members.count == 0)
        text_format(out, ", estimated %.1f us",
                    1e6 * estimate_step(step, explaining->options->target));
    if (kernel->tasks)
        text_format(out, ", estimated %.1f us as a table of %d rows", 1e6 * kernel->tasks->seconds,
                    kernel->tasks->row_count);
    if (kernel->tasks && kernel->tasks->sliced_rows)
        text_format(out, ", %d with waits by slices", kernel->tasks->sliced_rows);
    if (kernel->layout)
        text_format(
            out, " as \"%s\"",
            config_line(explaining->scratch, kernel->layout->problem.kind, &kernel->config));
    if (step->spare_multiprocessors)
        text_format(out, ", leaving %d multiprocessors to a collective",
                    step->spare_multiprocessors);

    explaining->depth++;
    for (int i = 0; i < step->members.count; i++) {
        explain_launch(explaining, step->members.items[i],
                       arena_format(explaining->scratch, "%s.%d", number, i + 1));
        if (kernel->tasks)
            explain_weights(explaining, kernel->tasks, step->members.items[i]->kernel);
    }
    explaining->depth--;
    if (step->placement)
        explain_placement(step->placement, INDENT * (explaining->depth + 2), out);
    if (!step->fusion || step->fusion->opcode != HLO_FUSION)
        return;

    hlo_instruction *fusion = (hlo_instruction *)step->fusion;
    *MAP_SLOT(&explaining->numbers, fusion) = (void *)number;
    list_operations(explaining, fusion);
    list_sources(explaining, fusion);
    list_remarks(explaining, fusion);
    map seen = {.memory = explaining->scratch};
    FOR_EACH (operand, &fusion->operands) {
        hlo_instruction *producer = maker_of(*operand);
        void **slot = MAP_SLOT(&seen, producer);
        if (!*slot && MAP_GET(&explaining->numbers, producer))
            explain_boundary(explaining, producer, fusion);
        *slot = producer;
    }
}

static void explain_collective(explainer *explaining, const plan_step *step)
{
    const plan_step *own = step->awaited ? step->awaited : step;
    const int count = own->collectives.count;
    text *out = new_line(explaining, 0);
    text_append(out, step->awaited ? "the end of " : step->is_overlapped ? "the start of " : "");
    text_format(out, "%s %s", hlo_opcode_name(own->collectives.items[0]->opcode),
                hlo_shape_string(explaining->scratch, own->collectives.items[0]->shape));
    if (count > 1)
        text_format(out, ", combined with %d more", count - 1);
}

static void explain_steps(explainer *explaining, const plan_steps *steps)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        if (step->kind == STEP_LAUNCH)
            explain_launch(explaining, step,
                           arena_format(explaining->scratch, "#%d", ++explaining->launch_count));
        else if (step->kind == STEP_COPY)
            text_format(new_line(explaining, 0), "a copy of %" PRId64 " bytes%s",
                        step->buffers.items[0]->bytes,
                        step->joins_alias ? ", unless in place" : "");
        else if (step->kind == STEP_COLLECTIVE || step->kind == STEP_AWAIT)
            explain_collective(explaining, step);
        else if (step->bodies.count == 0)
            text_append(new_line(explaining, 0), "a call out of the program");
        else if (step->placement)
            explain_placement(step->placement, INDENT * explaining->depth, explaining->out);
        for (int i = 0; i < step->bodies.count; i++) {
            explain_heading(step, i, INDENT * explaining->depth, explaining->out);
            explaining->depth++;
            explain_steps(explaining, &step->bodies.items[i]);
            explaining->depth--;
        }
    }
}

void explain_plan(const plan *program, const pass_options *options, text *out)
{
    arena *scratch = arena_create();
    explainer explaining = {
        out, scratch, options, fusion_judge_create(scratch, &program->scope), {.memory = scratch}};
    text_format(out,
                "For %s, with %" PRId64 " bytes of workspace. Times come from the cost model, and "
                "are not measured.",
                program->target->architecture, program->workspace_bytes);
    explain_steps(&explaining, &program->steps);
    text_append(out, "\n");
    arena_destroy(scratch);
}
