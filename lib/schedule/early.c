/* Such a kernel first waits for the one before it. ptxas may move a load of read-only data above
 * that wait, so whatever the program writes has to count as written for it. That costs the kernel
 * some freedom in ordering its loads, which only a short one makes up for. */
#include "schedule/early.h"

#include "kernel/layout.h"

enum { MOST_BYTES_MOVED = 32 << 20 };

typedef struct {
    arena *memory;
    plan *program;
    map written_arguments; /* by number */
} starter;

static bool is_written(const starter *starting, const plan_buffer *buffer)
{
    return buffer->space == SPACE_WORKSPACE ||
           (buffer->space == SPACE_ARGUMENT &&
            MAP_GET(&starting->written_arguments, buffer->argument));
}

static void visit_steps(starter *starting, const plan_steps *steps,
                        void (*visit)(starter *starting, const plan_step *step))
{
    FOR_EACH (step, steps) {
        if ((*step)->bodies.count == 0)
            visit(starting, *step);
        FOR_EACH (body, &(*step)->bodies)
            visit_steps(starting, body, visit);
    }
}

static void note_writes(starter *starting, const plan_step *step)
{
    for (int i = 0; i < step->buffers.count; i++)
        for (const plan_buffer *buffer = step->buffers.items[i]; buffer; buffer = buffer->twin)
            if (buffer->space == SPACE_ARGUMENT && plan_step_writes(step, i))
                *MAP_SLOT(&starting->written_arguments, buffer->argument) = starting;
}

/* The others copy asynchronously, or are a whole loop. */
static bool loads_plainly(const plan_kernel *kernel)
{
    FOR_EACH (member, &kernel->members)
        TRY(loads_plainly(member->kernel));
    const kernel_kind kind = kernel->members.count ? KERNEL_LOOP : kernel->tiling->analysis.kind;
    return kind_is(kind, KIND_LOADS_PLAINLY);
}

/* A kernel that reads nothing of an earlier one's has no need to wait, or to start early. */
static void choose(starter *starting, const plan_step *step)
{
    if (step->kind != STEP_LAUNCH || step->kernel->bytes_moved > MOST_BYTES_MOVED ||
        !loads_plainly(step->kernel))
        return;
    for (int i = 0; i < step->kernel->operand_count; i++)
        if (is_written(starting, step->buffers.items[i]) &&
            step != starting->program->steps.items[0])
            starting->program->kernels.items[step->kernel->number]->starts_early = true;
}

static void distrust_operands(starter *starting, const plan_step *launch)
{
    plan_kernel *kernel = (plan_kernel *)launch->kernel;
    bool *flags = COPY_ARRAY(starting->memory, kernel->operand_is_written, kernel->operand_count);
    for (int i = 0; i < kernel->operand_count; i++)
        flags[i] |= is_written(starting, launch->buffers.items[i]);
    kernel->operand_is_written = flags;
}

static void make_safe(starter *starting, const plan_step *step)
{
    if (step->kind != STEP_LAUNCH || !step->kernel->starts_early)
        return;
    if (step->members.count == 0)
        distrust_operands(starting, step);
    FOR_EACH (member, &step->members)
        distrust_operands(starting, *member);
}

void start_kernels_early(arena *memory, plan *program)
{
    if (!device_has(program->device, FEATURE_DEPENDENT_LAUNCH))
        return;
    starter starting = {memory, program, {.memory = memory}};
    visit_steps(&starting, &program->steps, note_writes);
    visit_steps(&starting, &program->steps, choose);
    visit_steps(&starting, &program->steps, make_safe);
}
