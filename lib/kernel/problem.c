#include "kernel/problem.h"

#include "hlo/visitor.h"
#include "kernel/trace.h"

hlo_instructions fusion_outputs(const hlo_computation *computation)
{
    if (computation->root->opcode == HLO_TUPLE)
        return computation->root->operands;
    return (hlo_instructions){.items = (hlo_instruction **)&computation->root, .count = 1};
}

bool may_be_prologue(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_REDUCE && instruction->attributes->mark == HLO_MARK_PROLOGUE;
}

bool is_prologue_reduce(const hlo_instruction *instruction)
{
    REQUIRE(may_be_prologue(instruction));
    HLO_FOR_EACH_INSTRUCTION (other, instruction->parent)
        if (other->opcode == HLO_ARGSORT || (index_is_reduction(other) && !may_be_prologue(other) &&
                                             index_depth(other) > SHORT_DEPTH))
            return true;
    return false;
}

int steps_per_trip(const hlo_instruction *reduction)
{
    enum { USUAL_STEPS = 4, SMALL_WINDOW = 9, MOST_STEPS = 12, LONGEST_FILTER_LINE = 33 };
    int64_t sizes[HLO_MAX_RANK];
    const bool is_filter = reduction->opcode == HLO_CONVOLUTION;
    const hlo_list digits =
        is_filter ? index_step_sizes(reduction, sizes) : reduction->attributes->window.sizes;
    const int64_t depth = index_depth(reduction);
    if (depth <= (digits.count ? SMALL_WINDOW : SHORT_DEPTH))
        return (int)depth;

    /* The fastest digits of the step, whole: a line of the window, with any few features. */
    int64_t steps = 1;
    for (int i = digits.count - 1; i >= 0; steps *= digits.items[i--])
        if (steps * digits.items[i] > (is_filter && steps == 1 ? LONGEST_FILTER_LINE : MOST_STEPS))
            break;
    return steps > 1 ? (int)steps : USUAL_STEPS;
}

const int *contiguous_dimensions(arena *memory, const hlo_computation *computation)
{
    const kind_search search = {index_context_create(memory), computation,
                                hlo_post_order(memory, computation), fusion_outputs(computation)};
    const hlo_instruction *output = search.outputs.items[0];
    const index_point *point = index_any_point(search.context, hlo_sizes(output));
    trace tracing = trace_begin(&search, KERNEL_LOOP, hlo_element_count(output->shape));
    trace_output(&tracing, output, point, NULL);
    trace_back(&tracing, 0, search.order.count);

    int *along = NEW_ARRAY(memory, int, computation->parameters.count);
    for (int i = 0; i < computation->parameters.count; i++) {
        const hlo_instruction *parameter = computation->parameters.items[i];
        along[i] = NO_DIMENSION;
        FOR_EACH (wanted, &tracing.wanted[parameter->id]) {
            const index_expression *offset =
                index_linearize(search.context, wanted->point, hlo_sizes(parameter));
            for (int dimension = 0; dimension < point->count; dimension++)
                if (stride_along(offset, point->items[dimension]) == 1)
                    along[i] = dimension;
        }
    }
    return along;
}

kernel_problem analyze_fusion(arena *memory, const hlo_computation *computation,
                              const kernel_scope *scope)
{
    kind_search search = {
        index_context_create(memory), computation, hlo_post_order(memory, computation),
        fusion_outputs(computation),  scope,       {.refusal = "no kind of kernel fits"}};
#define X(id, name, ...)                                               \
    if (!search.is_settled && kind_runs_in(KERNEL_##id, scope->level)) \
        match_##name(&search);
    KERNEL_KINDS(X)
#undef X
    return search.best;
}
