/* The kinds of kernel, stated once. A kind called NAME has three parts, a file in each layer:
 *
 *     try_NAME         fusion/kinds/    can it run a fused computation, and at what cost?
 *     tile_NAME        plan/tilings/    how its work is divided, as a `struct NAME_tiling`
 *     emit_NAME_body  llvm/kernels/    its code */
#pragma once

/* clang-format off */
#define KERNEL_KINDS(X) /* id, name, how its fusions print; in the order that they are tried */      \
    /* A whole loop, whose own kernels are guests in it. Fusion never makes one: lib/loops does. */ \
    X(RESIDENT, resident, HLO_CUSTOM_FUSION)                                                        \
                                                                                                    \
    /* One of the operations of hlo/lines.h each, with the outputs at the offsets of its results. */\
    X(SCAN, scan, HLO_INPUT_FUSION)                                                                 \
    X(SORT, sort, HLO_INPUT_FUSION)                                                                 \
    X(RADIX, radix, HLO_INPUT_FUSION)                                                               \
    X(FFT, fft, HLO_INPUT_FUSION)                                                                   \
                                                                                                    \
    /* Each thread puts a few elements of the updates of a scatter or dynamic-update-slice into an  \
     * output that already holds the operand. */                                                    \
    X(UPDATE, update, HLO_INPUT_FUSION)                                                             \
                                                                                                    \
    /* A block sweeps over the keys for some queries, with the scores only ever in registers. */    \
    X(ATTENTION, attention, HLO_CUSTOM_FUSION)                                                      \
                                                                                                    \
    /* A block makes a tile of a dot or convolution, and the outputs at the same offsets. */        \
    X(GEMM, gemm, HLO_OUTPUT_FUSION)                                                            \
                                                                                                    \
    /* Each thread makes a few adjacent elements of every output, and runs any reduction itself. */ \
    X(LOOP, loop, HLO_LOOP_FUSION)                                                                  \
                                                                                                    \
    /* Threads share a row: what one element of a reduce reads. Any number of reduces may follow    \
     * one another, so long as each is read only by its own row. */                                 \
    X(ROW, row, HLO_INPUT_FUSION)                                                                   \
                                                                                                    \
    /* The same, for rows that run across memory, so that neighbouring lanes take different ones. */\
    X(COLUMN, column, HLO_INPUT_FUSION)                                                             \
                                                                                                    \
    /* A loop whose transposes pass through shared memory, a tile at a time. */                     \
    X(TRANSPOSE, transpose, HLO_LOOP_FUSION)
/* clang-format on */

typedef enum {
#define X(id, name, printed) KERNEL_##id,
    KERNEL_KINDS(X)
#undef X
} kernel_kind;
