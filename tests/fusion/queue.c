#include "tests/fusion/fused.h"

/* Two chains, of which the second has far more to gain. */
static const char TWO_CHAINS[] = "x = f32[16] parameter(0)  y = f32[1000000] parameter(1)"
                                 "  a = f32[16] abs(x)  b = f32[16] negate(a)"
                                 "  c = f32[1000000] floor(y)  d = f32[1000000] ceil(c)"
                                 "  ROOT r = (f32[1000000], f32[16]) tuple(d, b)";

TEST(reverse_post_order_meets_consumers_before_producers)
{
    const hlo_module *module = fused_by("seed", FUSION_OFF, TWO_CHAINS);
    fusion_queue *queue = reverse_post_order_queue(test_memory(), module->entry);
    const hlo_opcode expected[] = {HLO_NEGATE, HLO_ABS, HLO_CEIL, HLO_FLOOR};
    fusion_candidate next;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ck_assert(queue->dequeue(queue, &next));
        ck_assert_ptr_eq(next.consumer, fusion_with(module, expected[i]));
        ck_assert(hlo_list_equal(next.operands, HLO_LIST(0)));
    }
    ck_assert(!queue->dequeue(queue, &next));
}

TEST(priority_takes_the_greatest_saving_first)
{
    const hlo_module *module = fused_by("seed", FUSION_OFF, TWO_CHAINS);
    fusion_judge judge = fusion_judge_create(test_memory(), test_scope());
    fusion_queue *queue = priority_queue(&judge, module->entry);
    fusion_candidate next;
    ck_assert(queue->dequeue(queue, &next));
    ck_assert_ptr_eq(next.consumer, fusion_with(module, HLO_CEIL));
    ck_assert(queue->dequeue(queue, &next));
    ck_assert_ptr_eq(next.consumer, fusion_with(module, HLO_NEGATE));
    ck_assert(!queue->dequeue(queue, &next));
}

/* A queue of the test's own, which offers one consumer and writes down what it is told. */
typedef struct {
    fusion_queue interface;
    hlo_instruction *consumer, *producer;
    bool has_offered;
    text notices;
} recorder;

static bool offer_once(fusion_queue *queue, fusion_candidate *next)
{
    recorder *own = (recorder *)queue;
    *next = (fusion_candidate){own->consumer, hlo_list_range(test_memory(), 0, 1)};
    return !own->has_offered && (own->has_offered = true);
}

static void note_before(fusion_queue *queue, hlo_instruction *producer, hlo_instruction *consumer)
{
    recorder *own = (recorder *)queue;
    ck_assert(producer == own->producer && consumer == own->consumer);
    ck_assert(producer->parent && consumer->parent);
    text_append(&own->notices, "before ");
}

static void note_after(fusion_queue *queue, hlo_instruction *fusion, hlo_instruction *producer,
                       hlo_instruction *consumer)
{
    recorder *own = (recorder *)queue;
    ck_assert(producer == own->producer && consumer == own->consumer);
    ck_assert(fusion->parent && !producer->parent && !consumer->parent);
    text_append(&own->notices, "after ");
}

static void note_removed(fusion_queue *queue, hlo_instruction *instruction)
{
    recorder *own = (recorder *)queue;
    text_append(&own->notices, instruction == own->producer ? "producer " : "consumer ");
}

TEST(a_queue_is_told_of_each_step)
{
    const hlo_module *module = fused_by("seed", FUSION_OFF, TWO_CHAINS);
    recorder queue = {{offer_once, note_before, note_after, note_removed},
                      fusion_with(module, HLO_NEGATE),
                      fusion_with(module, HLO_ABS),
                      .notices = {.memory = test_memory()}};
    fusion_judge judge = fusion_judge_create(test_memory(), test_scope());
    ck_assert(fuse_from_queue(&judge, &queue.interface));
    ck_assert_str_eq(text_string(&queue.notices), "before after consumer producer ");
    ck_assert_int_eq(test_count(module, HLO_FUSION), 3);
}
