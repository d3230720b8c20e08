/* The kinds of kernel, stated once. A kind called NAME is a row here, and two folders:
 *
 *     lib/kernel/NAME/     match_NAME         the problem that a fusion poses, or why there is none
 *                          list_NAME_configs  the legal configurations for a problem
 *                          lay_out_NAME       the resources and the counted work of one of them
 *     llvm/kernels/NAME/   emit_NAME_body     its code */
#pragma once

#include "hlo/attributes.h"
#include "target/scope.h"

/* What the rest of the compiler may ask of a kind. */
typedef enum {
    /* Its warps have no roles and its blocks never wait for one another, so it can share a launch.
     */
    KIND_FUSES_HORIZONTALLY = 1 << 0,

    /* Its body calls `frame_await` itself, after it has set up. */
    KIND_AWAITS_LATE = 1 << 1,

    /* Inside a persistent kernel, it can leave its weights in shared memory from trip to trip.
     * schedule/persistent/keep.c must know its layout. */
    KIND_KEEPS_WEIGHTS = 1 << 2,

    /* Its warps are whole and in step at the start, so they can share a prologue (prologue.h). */
    KIND_TAKES_PROLOGUE = 1 << 3,

    /* It can be a task, as can all kinds that nest or fuse horizontally. */
    KIND_RUNS_AS_TASK = 1 << 4,

    /* A block can do the work of several in turn (live.h). */
    KIND_TAKES_TURNS = 1 << 5,

    SIMPLE_KIND = KIND_FUSES_HORIZONTALLY | KIND_TAKES_TURNS,
    REDUCING_KIND = SIMPLE_KIND | KIND_AWAITS_LATE | KIND_KEEPS_WEIGHTS | KIND_TAKES_PROLOGUE,
} kind_trait;

/* A row has the id, the name, how its fusions print, the narrowest scope that can run it, and its
 * traits. Kinds are tried in this order. */
/* clang-format off */
#define KERNEL_KINDS(X)                                                                             \
    /* One of the operations of hlo/lines.h each, with the outputs at the offsets of its results. */\
    X(SCAN, scan, HLO_INPUT_FUSION, SCOPE_WARP, KIND_TAKES_TURNS)                                   \
    X(SORT, sort, HLO_INPUT_FUSION, SCOPE_WARP, KIND_TAKES_TURNS | KIND_TAKES_PROLOGUE)             \
    X(RADIX, radix, HLO_INPUT_FUSION, SCOPE_LAUNCH, 0)                                              \
    X(LU, lu, HLO_INPUT_FUSION, SCOPE_CLUSTER, 0)                                                   \
    X(FFT, fft, HLO_INPUT_FUSION, SCOPE_BLOCK, 0)                                                   \
                                                                                                    \
    /* A block has the pairs of two strips of points, and sums their terms for both. */             \
    X(PAIRS, pairs, HLO_INPUT_FUSION, SCOPE_LAUNCH, 0)                                              \
                                                                                                    \
    /* Each thread puts a few elements of the updates of a scatter or dynamic-update-slice into an  \
     * output that already holds the operand. */                                                    \
    X(UPDATE, update, HLO_INPUT_FUSION, SCOPE_THREAD, SIMPLE_KIND)                                  \
                                                                                                    \
    /* FlashAttention: a block sweeps over the keys for some queries, with an online softmax, and   \
     * the scores are only ever in registers. */                                                    \
    X(ATTENTION, attention, HLO_CUSTOM_FUSION, SCOPE_LAUNCH,                                        \
      KIND_AWAITS_LATE | KIND_RUNS_AS_TASK)                                                         \
                                                                                                    \
    /* A block makes a tile of a dot or convolution, and the outputs at the same offsets. */        \
    X(GEMM, gemm, HLO_OUTPUT_FUSION, SCOPE_CLUSTER,                                                 \
      KIND_KEEPS_WEIGHTS | KIND_AWAITS_LATE | KIND_TAKES_PROLOGUE)                                  \
                                                                                                    \
    /* Each thread makes a register tile of a window that no matrix unit can take. */               \
    X(STENCIL, stencil, HLO_LOOP_FUSION, SCOPE_LAUNCH, SIMPLE_KIND)                                 \
                                                                                                    \
    /* Each thread makes a few adjacent elements of every output, and runs any reduction itself. */ \
    X(LOOP, loop, HLO_LOOP_FUSION, SCOPE_THREAD, SIMPLE_KIND | KIND_TAKES_PROLOGUE)                 \
                                                                                                    \
    /* Threads share a row: what one element of a reduce reads. Any number of reduces may follow    \
     * one another, so long as each is read only by its own row. */                                 \
    X(ROW, row, HLO_INPUT_FUSION, SCOPE_WARP, REDUCING_KIND)                                        \
                                                                                                    \
    /* The same, for rows that run across memory, so that neighbouring lanes take different ones. */\
    X(COLUMN, column, HLO_INPUT_FUSION, SCOPE_WARP, REDUCING_KIND)                                  \
                                                                                                    \
    /* A loop whose transposes pass through shared memory, a tile at a time. */                     \
    X(TRANSPOSE, transpose, HLO_LOOP_FUSION, SCOPE_BLOCK, SIMPLE_KIND)                              \
                                                                                                    \
    /* A narrow convolution, all of whose taps read one patch of the image in shared memory. */     \
    X(DIRECT, direct, HLO_OUTPUT_FUSION, SCOPE_LAUNCH, KIND_RUNS_AS_TASK)
/* clang-format on */

typedef enum {
#define X(id, ...) KERNEL_##id,
    KERNEL_KINDS(X)
#undef X
} kernel_kind;

const char *kind_name(kernel_kind kind);
bool kind_is(kernel_kind kind, kind_trait trait);
bool kind_runs_in(kernel_kind kind, scope_level level);
