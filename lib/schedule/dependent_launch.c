/* A dependent kernel starts by waiting for the one before it. ptxas may move a load of read-only
 * data above that wait, so whatever the program writes has to count as written for such a kernel.
 * That costs it some freedom in ordering its loads, which only a short one makes up for. */
#include "schedule/dependent_launch.h"

#include "kernel/layout.h"
#include "schedule/dependences.h"

enum { MOST_BYTES_MOVED = 32 << 20 };

/* Any buffer in the workspace may lie where another has been written. */
static bool is_written(const dependence_graph *graph, const plan_buffer *buffer)
{
    return buffer->space == SPACE_WORKSPACE || storage_of(graph, buffer)->is_written;
}

static bool loads_plainly(const plan_kernel *kernel)
{
    FOR_EACH (member, &kernel->members)
        REQUIRE(loads_plainly(member->kernel));
    return kernel->members.count ||
           (kernel->tiling && kind_is(kernel->tiling->analysis.kind, KIND_LOADS_PLAINLY));
}

/* A kernel that reads nothing of an earlier one's has nothing to wait for. */
static bool gains(const dependence_graph *graph, const step_node *node)
{
    const plan_step *step = node->step;
    REQUIRE(step->kind == STEP_LAUNCH && node->id > 0);
    REQUIRE(step->kernel->bytes_moved <= MOST_BYTES_MOVED && loads_plainly(step->kernel));
    for (int i = 0; i < step->kernel->operand_count; i++)
        if (is_written(graph, step->buffers.items[i]))
            return true;
    return false;
}

static void distrust_operands(arena *memory, const dependence_graph *graph, const plan_step *launch)
{
    plan_kernel *kernel = (plan_kernel *)launch->kernel;
    bool *flags = COPY_ARRAY(memory, kernel->operand_is_written, kernel->operand_count);
    for (int i = 0; i < kernel->operand_count; i++)
        flags[i] |= is_written(graph, launch->buffers.items[i]);
    kernel->operand_is_written = flags;
}

void choose_dependent_launches(arena *memory, plan *program)
{
    if (!device_has(program->device, FEATURE_DEPENDENT_LAUNCH))
        return;
    arena *scratch = arena_create();
    const dependence_graph graph = find_dependences(scratch, program->steps);
    FOR_EACH (node, &graph.nodes)
        if (gains(&graph, *node))
            program->kernels.items[(*node)->step->kernel->number]->is_dependent_launch = true;

    /* Equal fusions share a kernel, so it must be safe in each of its launches. */
    FOR_EACH (node, &graph.nodes) {
        const plan_step *step = (*node)->step;
        if (step->kind != STEP_LAUNCH || !step->kernel->is_dependent_launch)
            continue;
        if (step->members.count == 0)
            distrust_operands(memory, &graph, step);
        FOR_EACH (member, &step->members)
            distrust_operands(memory, &graph, *member);
    }
    arena_destroy(scratch);
}
