/* A dependent kernel asks L2 for the start of its weights, and then waits for the kernels before
 * it. ptxas may move a load of read-only data above that wait, so the kernel must load plainly
 * whatever the program writes. */
#include "schedule/dependent_launch.h"

#include "base/integer.h"
#include "cost/steps.h"
#include "kernel/layout.h"
#include "schedule/dependences.h"

/* Any buffer in the workspace may lie where another has been written. */
static bool is_written(const dependence_graph *graph, const plan_buffer *buffer)
{
    return buffer->space == SPACE_WORKSPACE || storage_of(graph, buffer)->is_written;
}

/* The bytes of an operand that no step writes and the kernel reads all of; otherwise 0. */
static int64_t weight_bytes(const dependence_graph *graph, const plan_step *launch, int operand)
{
    const plan_buffer *buffer = launch->buffers.items[operand];
    const bool is_read_whole =
        launch->kernel->tiling->analysis.operands[operand].bytes_read >= buffer->bytes;
    return is_read_whole && !is_written(graph, buffer) ? buffer->bytes : 0;
}

/* Equal fusions share a kernel, so it must be right for each of its launches. */
static void describe_operands(arena *memory, const dependence_graph *graph, const plan_step *launch,
                              double share_ahead)
{
    plan_kernel *kernel = (plan_kernel *)launch->kernel;
    const bool is_first = !kernel->early_operands;
    if (is_first)
        kernel->early_operands = NEW_ARRAY(memory, early_operand, kernel->operand_count);
    for (int i = 0; i < kernel->operand_count; i++) {
        early_operand *operand = &kernel->early_operands[i];
        const int64_t ahead = (int64_t)(share_ahead * (double)weight_bytes(graph, launch, i));
        operand->is_awaited |= is_written(graph, launch->buffers.items[i]);
        operand->prefetched_bytes = is_first ? ahead : minimum(ahead, operand->prefetched_bytes);
    }
}

/* Each array of weights is prefetched to the same share of its length. */
static void start_early(arena *memory, const plan *program, const dependence_graph *graph,
                        plan_step *step)
{
    const plan_steps launches = step->members.count ? step->members : (plan_steps){&step, 1};
    int64_t weights = 0;
    FOR_EACH (launch, &launches)
        for (int i = 0; i < (*launch)->kernel->operand_count; i++)
            weights += weight_bytes(graph, *launch, i);
    const int64_t ahead = minimum(weights, bytes_between_kernels(program->device));
    FOR_EACH (launch, &launches)
        describe_operands(memory, graph, *launch, (double)ahead / (double)maximum(weights, 1));
    program->kernels.items[step->kernel->number]->is_dependent_launch = true;
}

void choose_dependent_launches(arena *memory, plan *program)
{
    if (!device_has(program->device, FEATURE_DEPENDENT_LAUNCH))
        return;
    arena *scratch = arena_create();
    const dependence_graph graph = find_dependences(scratch, program->steps);
    FOR_EACH (node, &graph.nodes) {
        plan_step *step = (*node)->step;
        if (graph.nodes.count > 1 && step->kind == STEP_LAUNCH && !step->kernel->persistent)
            start_early(memory, program, &graph, step);
    }
    arena_destroy(scratch);
}
