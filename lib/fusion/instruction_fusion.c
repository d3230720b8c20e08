#include "base/activity.h"
#include "fusion/fusion.h"

static void fuse_into_consumers(fusion_judge *judge, fusion_queue *queue, hlo_instruction *producer)
{
    const hlo_instructions consumers = consumers_of(judge->memory, producer);
    FOR_EACH (consumer, &consumers) {
        if (queue->before_fusing)
            queue->before_fusing(queue, producer, *consumer);
        const kernel_kind kind = kind_with_producer(judge, producer, *consumer);
        const merge merging = merge_into_consumer(judge->memory, producer, *consumer);
        hlo_instruction *fusion = merge_commit(&merging, kind);
        if (queue->after_fusing)
            queue->after_fusing(queue, fusion, producer, *consumer);
        if (queue->removed)
            queue->removed(queue, *consumer);
    }
    if (queue->removed)
        queue->removed(queue, producer);
}

bool fuse_from_queue(fusion_judge *judge, fusion_queue *queue)
{
    const activity outer = current_activity;
    bool changed = false;
    for (fusion_candidate next; queue->dequeue(queue, &next);) {
        FOR_EACH (position, &next.operands) {
            hlo_instruction *producer = maker_of(hlo_operand(next.consumer, (int)*position));
            begin_instruction(hlo_opcode_name(producer->opcode), producer->origin.where);
            if (!judge_into_consumers(judge, producer).refusal) {
                fuse_into_consumers(judge, queue, producer);
                changed = true;
                break;
            }
        }
    }
    current_activity = outer;
    return changed;
}

bool fuse_instructions(pass_context *pass)
{
    if (pass->options->fusion == FUSION_OFF)
        return true;
    fusion_judge judge = fusion_judge_create(pass->scratch, &pass->scope);
    const hlo_computations computations = launching_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations) {
        fusion_queue *queue = pass->options->fusion == FUSION_BY_PRIORITY
                                  ? priority_queue(&judge, *computation)
                                  : reverse_post_order_queue(pass->scratch, *computation);
        pass->changed |= fuse_from_queue(&judge, queue);
    }
    return true;
}
