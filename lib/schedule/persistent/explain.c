#include "schedule/persistent/explain.h"

#include "base/map.h"
#include "hlo/printer.h"
#include "hlo/visitor.h"
#include "passes/loops/region.h"

#include <inttypes.h>
#include <string.h>

enum { INDENT = 2, SECONDS_IN_A_DAY = 86400 };

static text *new_line(int indent, text *out)
{
    text_format(out, "\n%*s", indent, "");
    return out;
}

void explain_heading(const plan_step *step, int body, int indent, text *out)
{
    new_line(indent, out);
    if (step->kind == STEP_REPEAT)
        text_format(out, "%" PRId64 " times:", step->trip_count);
    else if (step->kind == STEP_WHILE)
        text_append(out, body ? "do:" : "while:");
    else
        text_format(out, "in case %d:", body);
}

static const char *runner_of(scope_level scope)
{
    static const char *const names[] = {[SCOPE_GRID] = "the grid",
                                        [SCOPE_CLUSTER] = "the cluster",
                                        [SCOPE_BLOCK] = "the block",
                                        [SCOPE_WARP] = "the warp",
                                        [SCOPE_THREAD] = "each thread"};
    return names[scope];
}

static void explain_inner_kernel(const plan_step *step, text *out)
{
    static const char *const spaces[] = {[SPACE_REGISTERS] = "registers",
                                         [SPACE_SHARED] = "shared memory",
                                         [SPACE_RESULT] = "a result",
                                         [SPACE_SCRATCH] = "device memory"};
    const plan_kernel *inner = step->kernel;
    const device_step *own = &step->device;
    text_format(out, "%s %s ", runner_of(own->scope), step->fusion ? "makes" : "copies");
    hlo_shape_print(inner->fusion->shape, out);
    text_format(out, " into %s", spaces[step->buffers.items[inner->operand_count]->space]);
    if (own->scope != SCOPE_THREAD && step->fusion)
        text_format(out, ": %s, %" PRId64 " x %d threads", kind_name(inner_problem(step)->kind),
                    inner->blocks, inner->threads);
    if (own->kept_bytes)
        text_format(out, ", each keeping %" PRId64 " bytes of weights%s", own->kept_bytes,
                    own->keeps_in_registers ? " in registers" : "");
    if (own->prefetches.count)
        text_append(out, ", and prefetches");
}

static void explain_barrier(scope_level barrier, const char *when, int indent, text *out)
{
    if (barrier != SCOPE_THREAD)
        text_format(new_line(indent, out), "(%s waits%s)", runner_of(barrier), when);
}

static void explain_steps(const plan_steps *steps, int indent, text *out)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        explain_barrier(step->device.entry_barrier, "", indent, out);
        explain_barrier(step->device.barrier, step->kernel ? "" : " before each decision", indent,
                        out);
        if (step->kernel)
            explain_inner_kernel(step, new_line(indent, out));
        for (int i = 0; i < step->bodies.count; i++) {
            explain_heading(step, i, indent, out);
            explain_steps(&step->bodies.items[i], indent + INDENT, out);
        }
    }
}

static void explain_trials(const placement *row, int indent, text *out)
{
    FOR_EACH (trial, &row->trials) {
        text_format(new_line(indent, out), "%s: ", trial->name);
        if (trial->refusal)
            text_format(out, "no, %s", trial->refusal);
        else if (trial->seconds > SECONDS_IN_A_DAY) /* as a deep nest of unknown loops is */
            text_format(out, "estimated %.2g s", trial->seconds);
        else
            text_format(out, "estimated %.1f us", 1e6 * trial->seconds);
    }
}

void explain_placement(const placement *row, int indent, text *out)
{
    text_format(new_line(indent, out), "placement %" PRId64 " chose ", row->number);
    if (row->refusal) {
        text_format(out, "launches, with no trial: %s", row->refusal);
        return;
    }
    text_format(out, "%s, from:", row->trials.items[row->chosen].name);
    explain_trials(row, indent + INDENT, out);
    if (!row->kernel)
        return;
    text_append(new_line(indent, out), "the persistent kernel's steps:");
    FOR_EACH (buffer, &row->kernel->buffers)
        if ((*buffer)->original)
            text_format(new_line(indent + INDENT, out),
                        "the block keeps %soperand %d in shared memory: %" PRId64 " bytes",
                        (*buffer)->part.whole ? "its part of " : "", (*buffer)->original->argument,
                        (*buffer)->bytes);
    explain_steps(&row->kernel->steps, indent + INDENT, out);
}

/* What a persistent kernel has taken in is no longer run as it was placed, so calls are not
 * entered.
 */
static void describe_placements(const hlo_computation *computation, const placement_table *table,
                                map *seen, text *out)
{
    void **slot = MAP_SLOT(seen, computation);
    if (*slot)
        return;
    *slot = seen;
    const hlo_instructions order = hlo_post_order(seen->memory, computation);
    FOR_EACH (instruction, &order) {
        for (int i = 0; is_control(*instruction) && i < (*instruction)->called.count; i++)
            describe_placements((*instruction)->called.items[i], table, seen, out);
        const placement *row = placement_of(table, *instruction);
        if (!row || MAP_GET(seen, row))
            continue;
        *MAP_SLOT(seen, row) = seen;
        explain_placement(row, 0, out);
        text_append(out, "\n");
        if (row->kernel) {
            text_append(out, "\n");
            hlo_print_module(row->kernel->module, (hlo_print_options){0}, out);
        }
    }
}

void print_placements(const hlo_module *module, const placement_table *table, text *out)
{
    if (table->rows.count == 0)
        return;
    text plain = {.memory = arena_create()};
    describe_placements(module->entry, table, &(map){.memory = plain.memory}, &plain);
    for (const char *line = text_string(&plain); *line;) {
        const int length = (int)strcspn(line, "\n");
        text_format(out, "//%s%.*s\n", length ? " " : "", length, line);
        line += length + (line[length] == '\n');
    }
    arena_destroy(plain.memory);
}
