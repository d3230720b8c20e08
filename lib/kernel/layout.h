/* How a kernel's work is divided among blocks, threads and registers. These are the tuning choices,
 * kept as data. */
#pragma once

#include "kernel/kernel.h"
#include "kernel/problem.h"

struct kernel_layout {
    kernel_problem problem;
    int vector;     /* adjacent elements that a thread takes together */
    bool overhangs; /* past an edge, a thread reads the elements of others in place of its own */
    int prologue_offset; /* in shared memory, after all that the kind has */

    /* Where sizes are chosen at run time (live.h). Each is 0 if it does not apply. */
    int64_t turns;                 /* the blocks that a shortened grid stands for */
    double small_share;            /* of the blocks, that a small run needs */
    double split_share;            /* up to which a run splits all its tiles, */
    const kernel_work *split_work; /* and the work if the whole did */

    union { /* the rest, for the kinds that have more to say: see their folders */
#define X(id, name, ...) struct name##_tiling *name;
        KERNEL_KINDS(X)
#undef X
    };
};

/* Fills in all of a kernel that follows from its fusion: the tiling, the launch, the bytes moved.
 */
bool tile_kernel(arena *memory, plan_kernel *kernel, const kernel_problem *problem,
                 const kernel_scope *scope, diagnostic *error);

/* The same for any configuration, with no checks; and whether the result could run. */
void lay_out(arena *memory, const kernel_problem *problem, const kernel_config *config,
             plan_kernel *kernel);
bool fits_scope(const plan_kernel *kernel, const kernel_scope *scope);

/* A kind's own functions. It is given a kernel with its configuration and the traced work, and a
 * tiling with its problem. It sets the launch, and adds the rest of the work. */
#define X(id, name, ...)                                                          \
    void list_##name##_configs(const kernel_problem *problem, config_list *list); \
    void lay_out_##name(arena *memory, plan_kernel *kernel, kernel_layout *layout);
KERNEL_KINDS(X)
#undef X

/* Estimates the registers of a thread that holds some elements of each operand that it streams. */
void hold_elements(const kernel_problem *problem, int64_t elements, kernel_work *work);
