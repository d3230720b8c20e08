/* Panels in shared memory: where an element lies, and the three ways to fill one. Whatever is past
 * the operand's depth is filled with zeros. So is a line past its last, unless it is computed. */
#pragma once

#include "kernel/matrix/pipeline.h"
#include "llvm/kernels/frame.h"

/* A panel's plan, and the memory that its offset counts from. */
typedef struct {
    const panel_plan *planned;
    LLVMValueRef base;
} panel;

LLVMValueRef panel_address(element_emitter *emitter, panel at, const index_expression *line,
                           const index_expression *depth);

/* The same without the swizzle, which is how wgmma and TMA are told of a place. */
const index_expression *panel_plain_offset(index_context *indices, const panel_plan *planned,
                                           const index_expression *line,
                                           const index_expression *depth);

/* Some threads, filling a panel from its first element in the operand. */
typedef struct {
    panel target;
    operand_place origin;
    const index_expression *thread;
    int threads;
    int turns; /* the patches that each takes; or 0, for as many as fill the panel */
} panel_job;

/* Starts cp.async. Where `is_wanted` fails it reads nothing. */
void panel_copy(element_emitter *emitter, const panel_job *job, const index_expression *is_wanted);

/* The same for the thread's copies from one share of them up to another. */
void panel_copy_some(element_emitter *emitter, const panel_job *job,
                     const index_expression *is_wanted, double from, double to);

/* Rounds to tf32 what the thread has copied itself, once that has arrived. It needs no origin. */
void panel_round_copies(element_emitter *emitter, const panel_job *job);

/* Computing comes in two halves, so that other work can hide the wait for its loads. */
ir_value *panel_compute(element_emitter *emitter, const panel_job *job);
void panel_store(element_emitter *emitter, const panel_job *job, const ir_value *values);

/* Both halves at once, in a loop that holds few elements in registers at a time. */
void panel_compute_in_place(element_emitter *emitter, const panel_job *job);

/* One thread starts TMA. `rank` is its block's among those that share the panel. */
void panel_load(const kernel_frame *at, const panel_job *job, const index_expression *rank,
                LLVMValueRef barrier);

/* Some bytes on from an address in shared memory. */
LLVMValueRef shared_at(element_emitter *emitter, LLVMValueRef base, const index_expression *bytes);
