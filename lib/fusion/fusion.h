/* The fusion passes, in the order that they run on core HLO. */
#pragma once

#include "fusion/queue.h"
#include "hlo/pass.h"

/* Decides which products may use tf32, and narrows the operands that an algorithm rounds. */
pass_function settle_products;

/* Makes each attention, and its gradient, fusions that never store the scores. */
pass_function find_attention;

/* Makes each dot of block-scaled operands a fusion, where the tensor cores take the scales. */
pass_function fuse_block_scales;

/* Recasts what would make a poor kernel as it stands: thin dots, variances, some scatters, rolls,
 * and concatenations that have too many parts. */
pass_function shape_for_kernels;

/* Makes each sum over all pairs of some points a fusion that computes its own terms. */
pass_function fuse_pairwise_sums;

/* Puts every instruction that computes into a fusion, so that the later passes and the planner meet
 * nothing else. An elementwise instruction joins its users at once if they are all elementwise and
 * in one fusion, which is always a gain and leaves the queue far fewer choices to weigh. */
pass_function seed_fusions;

/* Fuses producers into their consumers, duplicating them where that pays. */
pass_function fuse_instructions;

/* Merges a fusion into all its users where fewer bytes then move, however costly it is. */
pass_function merge_fusions;

/* Joins a fusion with a sibling that reads the same array, or with a producer whose result is also
 * needed elsewhere. */
pass_function fuse_outputs;

/* Takes two trips of a loop at a time, where that spares each a copy of the state. */
pass_function double_buffer_state;

/* Does a consumer depend on its producer by way of a third, so that the two cannot be joined? */
bool joining_makes_cycle(hlo_instruction *producer, const hlo_instruction *consumer);

/* Instruction fusion on one computation, in the order of any queue. True if it fused anything. */
bool fuse_from_queue(fusion_judge *judge, fusion_queue *queue);

/* The computations whose instructions become launches: the entry, and what control flow calls. */
hlo_computations launching_computations(arena *memory, const hlo_module *module);
