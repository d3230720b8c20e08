/* The plan: every decision about a program, as plain data. It says which kernels there are, in
 * what order they run, and where each array lies. The back end carries it out. */
#pragma once

#include "kernel/kernel.h"
#include "schedule/call.h"

typedef enum { SPACE_ARGUMENT, SPACE_WORKSPACE, SPACE_CONSTANT } plan_space;

/* Device memory. Every buffer is aligned to 16 bytes, and none is empty. */
typedef struct plan_buffer {
    plan_space space;
    int argument;   /* in SPACE_ARGUMENT: the entry's parameters in order, then its results */
    int64_t offset; /* in the other spaces */
    int64_t bytes;
    const struct plan_buffer *twin; /* of a result: the parameter that may be the same memory */
} plan_buffer;

typedef struct plan_step plan_step;
typedef VECTOR(plan_step *) plan_steps;

typedef enum {
    STEP_LAUNCH,     /* `kernel` on `buffers` */
    STEP_COPY,       /* buffers[0] to buffers[1]; nothing if the caller made them one pointer */
    STEP_CALL,       /* `call` on `buffers`: its operands, then its results */
    STEP_COLLECTIVE, /* `collectives` on `buffers`: the operand of each, then the result of each */
    STEP_AWAIT,      /* the end of `awaited`, whose `buffers` it has */
    STEP_REPEAT,     /* bodies[0], `trip_count` times */
    STEP_WHILE,      /* bodies[0]; then, if the byte in buffers[0] is not 0, bodies[1] and again */
    STEP_CHOOSE,     /* the body that the s32 in buffers[0] names, or the last if it names none */
} plan_step_kind;

struct plan_step {
    plan_step_kind kind;
    const plan_kernel *kernel;
    const plan_call *call;
    VECTOR(const plan_buffer *) buffers;
    VECTOR(plan_steps) bodies;
    int64_t trip_count; /* of a while: the most trips of the program's loop that one round takes */

    /* A copy between a parameter and the result aliased to it, which costs nothing in place. */
    bool joins_alias;

    /* They share a communicator. If overlapped, they run on a second stream until awaited. */
    VECTOR(const hlo_instruction *) collectives;
    bool is_overlapped;
    const plan_step *awaited;

    const hlo_instruction *fusion; /* that a launch stands for; NULL for a copy */
    plan_steps members;            /* the launches that a side-by-side one stands for */
};

/* Does a step with no bodies write its buffer at a position? */
static inline bool plan_step_writes(const plan_step *step, int position)
{
    return position >= (step->kind == STEP_LAUNCH ? step->kernel->operand_count
                        : step->kind == STEP_CALL ? step->call->instruction->operands.count
                                                  : step->buffers.count / 2);
}

typedef struct {
    const hlo_literal *literal; /* its `data` goes to the device as it is, once for each instance */
    const plan_buffer *buffer;
} plan_constant;

typedef struct {
    const device_model *device;
    kernel_scope scope;
    plan_steps steps; /* in order, on one stream */
    VECTOR(plan_kernel *) kernels;
    VECTOR(plan_constant) constants;
    int64_t workspace_bytes, constant_bytes;
    int64_t rank_count;
    const plan_buffer *rank; /* the constant that a load sets to the rank, or NULL */
} plan;

/* Plans a module that the pipeline has run on. The plan lives in the module's arena, and has a
 * launch for each fusion. */
plan *plan_module(hlo_module *module, const pass_options *options, diagnostic *error);
