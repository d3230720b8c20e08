/* The fusion merger. Instruction fusion leaves a costly fusion that has several users, and a cheap
 * one that some user cannot take. Here the first goes into all its users if fewer bytes then move,
 * and the second into those that gain. */
#include "fusion/fusion.h"

#include "hlo/visitor.h"

/* What fed the producer feeds new fusions now, and so deserves another look. */
static void merge_into(fusion_judge *judge, hlo_instruction *producer, hlo_instruction *consumer,
                       hlo_instructions *pending)
{
    const kernel_kind kind = kind_with_producer(judge, producer, consumer);
    const merge merging = merge_into_consumer(judge->memory, producer, consumer);
    hlo_instruction *merged = merge_commit(&merging, kind);
    FOR_EACH (operand, &merged->operands)
        PUSH(judge->memory, pending, maker_of(*operand));
    PUSH(judge->memory, pending, merged);
}

static bool merge_in(fusion_judge *judge, const hlo_computation *computation)
{
    bool changed = false;
    for (hlo_instructions pending = hlo_post_order(judge->memory, computation); pending.count;) {
        hlo_instruction *producer = POP(&pending);
        if (!producer->parent || producer->opcode != HLO_FUSION)
            continue;
        const bool goes_into_all = !judge_merger(judge, producer).refusal;
        const hlo_instructions consumers = consumers_of(judge->memory, producer);
        FOR_EACH (consumer, &consumers) {
            if (goes_into_all || !judge_into_one(judge, producer, *consumer).refusal) {
                merge_into(judge, producer, *consumer, &pending);
                changed = true;
            }
        }
    }
    return changed;
}

bool merge_fusions(pass_context *pass)
{
    if (pass->options->fusion == FUSION_OFF)
        return true;
    fusion_judge judge = fusion_judge_create(pass->scratch, &pass->scope);
    const hlo_computations computations = launching_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations)
        pass->changed |= merge_in(&judge, *computation);
    return true;
}
