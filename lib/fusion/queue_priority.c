/* A heap of producers by the time that fusing them saves. A step changes the savings of its
 * neighbours only. One that is in the heap keeps its place, and is judged again when it surfaces:
 * otherwise a consumer of n producers would cost n * n trials. */
#include "fusion/queue.h"

#include "base/heap.h"
#include "hlo/visitor.h"

typedef struct {
    hlo_instruction *producer;
    bool is_stale;
} entry;

typedef struct {
    fusion_queue interface;
    fusion_judge *judge;
    heap by_savings;
    VECTOR(entry *) current;  /* by a producer's id: its one entry that counts */
    hlo_instructions waiting; /* to judge before the next dequeue, when the graph is at rest */
} savings_queue;

static entry **entry_of(savings_queue *queue, const hlo_instruction *producer)
{
    while (queue->current.count <= producer->id)
        PUSH(queue->judge->memory, &queue->current, NULL);
    return &queue->current.items[producer->id];
}

static void forget(fusion_queue *interface, hlo_instruction *instruction)
{
    *entry_of((savings_queue *)interface, instruction) = NULL;
}

static void enqueue(savings_queue *queue, hlo_instruction *producer)
{
    if (!producer->parent || *entry_of(queue, producer))
        return;
    const fusion_verdict verdict = judge_into_consumers(queue->judge, producer);
    if (verdict.refusal)
        return;
    entry *added = NEW(queue->judge->memory, entry);
    *added = (entry){producer};
    *entry_of(queue, producer) = added;
    heap_push(queue->judge->memory, &queue->by_savings, verdict.seconds_saved, producer->id, added);
}

static bool dequeue(fusion_queue *interface, fusion_candidate *next)
{
    savings_queue *queue = (savings_queue *)interface;
    FOR_EACH (producer, &queue->waiting)
        enqueue(queue, *producer);
    queue->waiting.count = 0;
    while (queue->by_savings.count) {
        const entry *top = heap_pop(&queue->by_savings);
        if (*entry_of(queue, top->producer) != top)
            continue;
        if (top->is_stale) {
            forget(interface, top->producer);
            enqueue(queue, top->producer);
            continue;
        }
        next->consumer = consumers_of(queue->judge->memory, top->producer).items[0];
        int position = 0;
        while (maker_of(hlo_operand(next->consumer, position)) != top->producer)
            position++;
        next->operands = hlo_list_range(queue->judge->memory, position, position + 1);
        return true;
    }
    return false;
}

static void make_stale(savings_queue *queue, hlo_instruction *producer)
{
    entry *known = *entry_of(queue, producer);
    if (known)
        known->is_stale = true;
    else
        PUSH(queue->judge->memory, &queue->waiting, producer);
}

/* Every producer of the two is about to get another consumer, or to lose one. */
static void before_fusing(fusion_queue *interface, hlo_instruction *producer,
                          hlo_instruction *consumer)
{
    FOR_EACH (operand, &producer->operands)
        make_stale((savings_queue *)interface, maker_of(*operand));
    FOR_EACH (operand, &consumer->operands)
        make_stale((savings_queue *)interface, maker_of(*operand));
}

static void after_fusing(fusion_queue *interface, hlo_instruction *fusion,
                         hlo_instruction *producer, hlo_instruction *consumer)
{
    (void)producer, (void)consumer;
    make_stale((savings_queue *)interface, fusion);
}

fusion_queue *priority_queue(fusion_judge *judge, const hlo_computation *computation)
{
    savings_queue *queue = NEW(judge->memory, savings_queue);
    queue->interface = (fusion_queue){dequeue, before_fusing, after_fusing, forget};
    queue->judge = judge;
    queue->waiting = hlo_post_order(judge->memory, computation);
    return &queue->interface;
}
