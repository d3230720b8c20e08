/* A resident loop: a loop, with all that it nests, as one kernel.
 *
 * The loop is compiled as a program of its own, whose kernels become guests: stages that a crew of
 * threads runs in turn, with barriers where there were launches. If the loop is independent along
 * some axes it is cut there, and each part has its own crew. lib/loops decides all this, and leaves
 * it on a `call` of the loop as it was. */
#pragma once

#include "kernel/layout.h"
#include "schedule/plan.h"

/* Who shares an array, runs a step together, or meets at a barrier. Each thread or block of a
 * larger crew has its own copy of an array with a smaller reach, and runs such a step by itself. */
typedef enum { REACH_THREAD, REACH_BLOCK, REACH_GRID } crew_reach;

typedef enum {
    HOME_REGISTERS,
    HOME_COORDINATE, /* an s32 in registers: the crew's position along cut `number` */
    HOME_SHARED,     /* at `offset` */
    HOME_OPERAND,    /* the kernel's, by `number` */
    HOME_RESULT,     /* the crew's part of the kernel's output `number` */
    HOME_SCRATCH,    /* at `offset` */
    HOME_COUNTERS,   /* at `offset` */
} crew_home;

/* What one crew has of a larger array: its own position along some dimensions. */
typedef struct {
    const hlo_shape *whole; /* NULL if it has all */
    hlo_list cuts;          /* for each dimension: the cut that gives the position, or -1 */
} crew_part;

hlo_list crew_part_sizes(arena *memory, crew_part part);

typedef struct crew_array {
    int id; /* its position in the loop's `arrays` */
    crew_home home;
    int number;
    int64_t offset, bytes;

    /* An operand, of which each block copies a part here at the start; or NULL. */
    const struct crew_array *original;
    crew_part part;
} crew_array;

/* A dynamic-slice in a guest, of an operand or of slices of one. What lies `ahead` elements on from
 * it in that operand is asked into the cache. */
typedef struct {
    const hlo_instruction *slice;
    int64_t ahead;
} crew_prefetch;

typedef struct crew_step crew_step;
typedef VECTOR(crew_step *) crew_steps;

/* As a plan's step. There are no copies, which are guests too. */
struct crew_step {
    plan_step_kind kind;
    const plan_kernel *guest;
    VECTOR(crew_array *) arrays;
    VECTOR(crew_steps) bodies;
    int64_t trip_count;
    int unroll; /* trips of a repeat in one stretch of code */

    crew_reach reach;
    crew_reach barrier;       /* before the guest, or before each read of what a step decides by */
    crew_reach entry_barrier; /* once, before a loop: what only its first trip would need */
    int slots;                /* how many of the guest's blocks one of the crew's runs at once */
    int64_t rounds;           /* and how often, if the launch has all the blocks that it asks for */

    /* Shared memory that outlives a run of the guest: so many bytes for each of its blocks, or
     * none. Steps with the same weights have the same memory. */
    int64_t kept_offset, kept_bytes;
    VECTOR(crew_prefetch) prefetches;
};

/* An axis along which the parts are independent. Each part has one position on it. */
typedef struct {
    int64_t size;
    hlo_list dimensions; /* for each result: where the axis is, or -1 if all parts agree on it */
} loop_cut;

typedef VECTOR(loop_cut) loop_cuts;

typedef struct resident_loop {
    crew_reach crew;
    loop_cuts cuts; /* the last varies fastest from crew to crew */
    int64_t crew_count;
    VECTOR(crew_array *) arrays;
    crew_steps steps;

    /* For each result: the operand whose contents it must hold at the start, or -1. */
    int *starts_from;

    /* The kernel's last operands, after those that the loop had. */
    VECTOR(const hlo_literal *) constants;

    /* The launch. Guests have the start of the shared memory, and the grid's barrier the start of
     * the counters. A grid may be given fewer blocks than it asks for. */
    int64_t blocks;
    int threads, shared_bytes;
    int64_t scratch_bytes, counter_bytes;
    fusion_analysis analysis;
} resident_loop;

enum { GUEST_SHARED_ALIGNMENT = 128 };

/* Adds a line for each step, after a new line and `indent` spaces. */
void explain_resident(const resident_loop *loop, int indent, text *out);
