/* How a kernel's work is divided among blocks, threads and registers. These are the tuning choices,
 * kept as data. */
#pragma once

#include "kernel/analysis.h"
#include "kernel/kernel.h"

struct plan_tiling {
    fusion_analysis analysis;
    int vector; /* adjacent elements that a thread takes together */

    union { /* the rest, for the kinds that have more to say: see tilings/ */
#define X(id, name, ...) struct name##_tiling *name;
        KERNEL_KINDS(X)
#undef X
    };
};

/* Fills in all of a kernel that follows from its fusion: the tiling, the launch, the bytes moved.
 */
bool tile_kernel(arena *memory, plan_kernel *kernel, const fusion_analysis *analysis,
                 const kernel_scope *scope, diagnostic *error);

/* A kind's part of that. The tiling has its analysis and the widest vector that is of use. */
#define X(id, name, ...)                                                      \
    void tile_##name(arena *memory, plan_kernel *kernel, plan_tiling *tiling, \
                     const kernel_scope *scope);
KERNEL_KINDS(X)
#undef X

/* A thread repeats the code of one element for each that it holds, up to this much in all. */
enum { MAX_UNROLLED_CODE_SIZE = 3072 };
