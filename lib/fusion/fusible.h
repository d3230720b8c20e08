/* What is fusible: the one module that every fusion pass asks. Each "no" carries its reason: a
 * function named `why_...` returns that, or NULL for yes.
 *
 * It answers in two stages. Rules about an instruction or a pair come first, and cost little. A
 * pair that passes them is merged on trial and analysed: it is fusible if some kind of kernel can
 * run the result, within limits, in less time. So the rules refuse only what could never pay, and
 * are wider than the classic ones of XLA wherever our emitters can do more. */
#pragma once

#include "fusion/merge.h"

enum {
    MAX_FUSION_BUFFERS = 64, /* operands and outputs together */
    MAX_FUSION_INSTRUCTIONS = 768,
    MAX_FUSION_CODE_SIZE = 1536, /* see `kernel_problem` */
    MAX_FUSION_INDEX_SIZE = 256,
    MAX_FUSION_REGISTERS = 160,   /* likewise */
    MAX_DUPLICATES = 32,          /* of one producer */
    MAX_RESHAPE_DUPLICATES = 256, /* which add no code */
};

/* Rules (rules.c). Each takes an instruction of core HLO, fused or not. */

/* Can it be in a fusion at all? A library call, a domain's border or control flow cannot. */
const char *why_not_fusible(const hlo_instruction *instruction);

/* Can its elements be made one at a time, wherever they are wanted? Widened to reductions and
 * products, which a thread can run by itself. A scatter cannot, and so can only be a root. */
const char *why_not_loop_fusible(const hlo_instruction *instruction);

/* Can it be the root of a kernel that is laid out by what it reads: a reduction to a vector, a
 * scatter, or an operation on lines? */
const char *why_not_input_fusible(const hlo_instruction *instruction);

/* A reduction to a vector is a reduce that is deep enough for threads to share. Widened to any of
 * its dimensions, since index maps make them one row. Among several roots one is enough, and
 * elementwise work may come after it. */
bool is_reduction_fusion(const hlo_instruction *instruction);
bool is_reduction_to_vector(const hlo_instruction *instruction); /* fused or not */
bool is_scatter(const hlo_instruction *instruction);             /* fused or not */

/* Do a producer's inputs of the highest rank all lie along one of its dimensions? If not, a
 * reduction reads some of them across memory. Widened to let small ones by, which a cache holds. */
const char *why_layouts_hinder_reduction(const hlo_instruction *producer);

/* A pair as a merge would join them, counting an operand that they share once. Horizontal
 * launches reach their buffers through a table, and have no such limit. */
const char *why_too_many_buffers(arena *memory, const merge *merging);

/* By registers, shared memory or code, as the analysis of a fused computation has them. */
const char *why_too_large(const hlo_computation *computation, const kernel_problem *problem,
                          const kernel_scope *scope);

/* Would the consumer run the producer's window again at each step of its own? Widened to let short
 * ones by, which are straight code whose shared elements are made once. */
const char *why_nested_loop(const hlo_instruction *producer, const hlo_instruction *consumer);

/* Could one set of threads make the results of both? Widened from equal shapes to equal counts of
 * elements, since index maps see through reshapes. */
const char *why_siblings_incompatible(const hlo_instruction *a, const hlo_instruction *b);
const char *why_output_incompatible(const hlo_instruction *producer,
                                    const hlo_instruction *consumer);

const char *why_not_multi_output_root(const hlo_instruction *instruction);

/* All the rules for a producer inside its consumer; and for two with the results of both, where
 * either may feed the other. */
const char *why_not_into_consumer(arena *memory, hlo_instruction *producer,
                                  hlo_instruction *consumer);
const char *why_not_together(arena *memory, hlo_instruction *a, hlo_instruction *b);

/* Trials (fusible.c). These take fusions. */

typedef struct {
    const char *refusal; /* NULL if they are fusible */
    kernel_kind kind;    /* of the result */
    double seconds_saved;
} fusion_verdict;

/* Remembers its trials by the structure of what was tried, so a model's repeated layers are judged
 * once. A fusion never changes once made, so they stay true. */
typedef struct {
    arena *memory;
    const kernel_scope *scope;
    map trials, structures;
    VECTOR(struct known_structure) structure_by_id;
} fusion_judge;

fusion_judge fusion_judge_create(arena *memory, const kernel_scope *scope);

/* A fusion inside all of its consumers, so that it goes away. Only a cheap one is duplicated. */
fusion_verdict judge_into_consumers(fusion_judge *judge, hlo_instruction *producer);

/* The same for a fusion of any cost, on the further condition that fewer bytes move. */
fusion_verdict judge_merger(fusion_judge *judge, hlo_instruction *producer);

/* A fusion that only moves or widens elements inside one consumer, while it stays for the others.
 */
fusion_verdict judge_into_one(fusion_judge *judge, hlo_instruction *producer,
                              hlo_instruction *consumer);

/* Which kind of fusion a producer and one of its consumers make. */
kernel_kind kind_with_producer(fusion_judge *judge, hlo_instruction *producer,
                               hlo_instruction *consumer);

/* Two fusions as one with the outputs of both: siblings, or producer and consumer. The caller sees
 * to it that this makes no cycle. */
fusion_verdict judge_together(fusion_judge *judge, hlo_instruction *a, hlo_instruction *b);
